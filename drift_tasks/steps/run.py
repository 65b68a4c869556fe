"""What every step of one run is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from drift_tasks.config import Monitor, Window
from drift_tasks.config.schedule import windows_in

if TYPE_CHECKING:
    from sqlalchemy import URL

    from drift_tasks.engine.baseline import Baseline
    from drift_tasks.history.origins import Origin
    from drift_tasks.sources.connections import Connections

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
    origin: "Origin | None" = None
    ends_at: datetime | None = None
    """The end of the monitor's last window, if its schedule has one."""
    catch_up: bool = False
    """True for a live run, which also scores the windows that were missed, and recent ones whose rows have changed."""
    notify: bool = True
    """False for a backfill, which records and does not page."""
    refit: bool = False
    """Fit a new baseline, once for this run id."""
    resume: bool = False
    """Also skip the windows that other runs stored with the same baseline."""
    replace: bool = False
    """Store the windows also in place of results that would be kept: of rows that are gone, or cut another way."""
    owner: str = ""
    """Noted with the staged rows, so that a later run can ask `has_ended` about it."""
    has_ended: Callable[[str], bool] = lambda owner: False
    on_window: Callable[[Window], None] = lambda window: None
    """Called when a window is done, to show progress."""
    loaded: dict[str, "Baseline"] = field(default_factory=dict, init=False, compare=False)
    """The baseline that was last used, by its id, for steps that share a process."""

    @cached_property
    def windows(self) -> list[Window]:
        return windows_in(self.monitor, self.span)
