"""Which windows a run has to score, and which rows each of them needs."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from drift_tasks.config import Monitor, Window
from drift_tasks.config.schedule import periods_before, scored_span


@dataclass(frozen=True)
class Job:
    """One window to score. Nothing in it depends on the run that scores it."""

    window: Window
    rows: Window
    """The span of the chunks that end in the window."""
    rolling: Window | None
    """The span of its reference, if that rolls."""


def jobs_for(monitor: Monitor, windows: Iterable[Window]) -> list[Job]:
    """The jobs of the windows, which are in order. A window in which no chunk ends has none."""
    spans = {window: rows for window in windows if (rows := scored_span(monitor, window))}
    count = monitor.reference and monitor.reference.rolling
    if not (count and spans):
        return [Job(window, rows, None) for window, rows in spans.items()]
    references = periods_before(monitor, [rows.start for rows in spans.values()], count)
    return [Job(window, rows, rolling) for (window, rows), rolling in zip(spans.items(), references, strict=True)]


def labels_as_of(monitor: Monitor, window: Window, horizon: datetime) -> datetime:
    """Labels count until the lookback is over, so a late backfill sees what the daily runs saw."""
    return min(horizon, window.end + monitor.labels.lookback) if monitor.labels else horizon


def awaiting_labels(monitor: Monitor, stored: list[Window], unseen: Window) -> list[Window]:
    """The stored windows that may have gained labels in the span since the run before."""
    assert monitor.labels
    return [window for window in stored if unseen.start - monitor.labels.lookback < window.end <= unseen.end]
