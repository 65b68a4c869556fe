"""What every step of one run is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from drift_tasks.config import Monitor, Window
from drift_tasks.config.schedule import windows_in

if TYPE_CHECKING:
    from sqlalchemy import URL

    from drift_tasks.io.connections import Connections

Handover = dict[str, Any]
"""What one step passes to the next: small, JSON-safe, and free of data and secrets."""


@dataclass(frozen=True, kw_only=True)
class Run:
    monitor: Monitor
    span: Window
    """From `config.schedule.resolve_span`. The run scores the windows that end in it."""
    run_id: str
    """The same for every step and retry. Windows already stored under it are not scored again."""
    history_url: "str | URL"
    staging_url: str
    """A folder or fsspec URL that every step can reach. Each run works in a folder of its own below it."""
    connections: "Connections"
    staging_conn_id: str | None = None
    dag_id: str | None = None
    notify: bool = True
    """False for a backfill, which records and does not page."""
    refit: bool = False
    """Fit a new baseline, once for this run id."""
    resume: bool = False
    """Also skip the windows that other runs stored with the same baseline."""
    on_window: Callable[[Window], None] = lambda window: None
    """Called when a window is done, to show progress."""

    @cached_property
    def windows(self) -> list[Window]:
        return windows_in(self.monitor, self.span)
