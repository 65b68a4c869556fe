"""Where the pages are shown: by Airflow's API server, or in a file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from drift_tasks.report.fates import Fate
from drift_tasks.report.timeline import Track
from drift_tasks.report.view import View


@dataclass(frozen=True)
class Site:
    now: datetime
    link: Callable[[View], str | None]
    """The address of a view, or None if there is no such page."""
    home: str | None = None
    """The overview's address. Without one there is no server, and so no choice of dates and no buttons."""
    fates: Mapping[str, Fate | None] | None = None
    failure_links: Callable[[Any], Mapping[str, str]] = lambda monitor: {}
    """By their text, the addresses of a broken monitor's run and log."""
    token: str | None = None
    """What a form must send back. None if the reader may not act."""

    def choosable(self, track: Track, focus: int) -> list[int]:
        """The chunks that a page has to carry. A server can be asked for another."""
        return [key for key in track.scored if key == focus or not self.home]
