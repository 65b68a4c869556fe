"""How a monitor is doing, at a glance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from drift_tasks.config import Monitor
from drift_tasks.config.schedule import next_edge
from drift_tasks.history import page_queries
from drift_tasks.history.queries import Rows
from drift_tasks.history.store import History
from drift_tasks.report.fates import Fate, fate_of_file
from drift_tasks.report.timeline import moment_text, span_text

STRIP_LENGTH = 30
_MOST_MISSED = 10
_SHORTEST_GRACE, _LONGEST_GRACE = timedelta(hours=1), timedelta(days=1)
_URGENCY = ("broken", "stopped", "alert", "error", "no_data", "waiting", "ok", "finished", "removed")


class Sign(NamedTuple):
    """A badge, or a cell of the strip. `kind` is its CSS class."""

    kind: str
    text: str


@dataclass(frozen=True)
class State:
    monitor: Any
    """A row of `queries.monitors`."""
    badges: list[Sign]
    problem: str
    """Why the monitor is broken or counts as stopped."""
    last_window: str
    strip: list[Sign]

    @property
    def urgency(self) -> int:
        return _URGENCY.index(self.badges[0].kind)


def states_of(
    history: History, monitors: Sequence[Any], now: datetime, fates: Mapping[str, Fate | None] | None = None
) -> list[State]:
    """`fates` holds what Airflow knows of the monitors that have a DAG of their own."""
    windows = page_queries.recent_windows(history, [monitor.name for monitor in monitors], STRIP_LENGTH)
    known = fates or {}
    return [
        state_of(one, windows[one.name], now, known[one.name] if one.name in known else fate_of_file(one))
        for one in monitors
    ]


def state_of(monitor: Any, windows: Rows, now: datetime, fate: Fate | None = None) -> State:
    """`windows` are those of `page_queries.recent_windows`."""
    zone = ZoneInfo(monitor.timezone)
    strip = _strip(windows, zone)
    last_window = span_text(windows[-1].window_start, windows[-1].window_end, zone) if windows else ""
    if fate and fate.kind == "removed":
        advice = f"{fate.why} To delete its history, run: drift delete {monitor.name}"
        return State(monitor, [Sign("removed", "Removed")], advice, last_window, strip[-STRIP_LENGTH:])
    badges, problem = [], ""
    is_finished = monitor.ends_at is not None and monitor.ends_at + _LONGEST_GRACE < now
    if fate or monitor.failure:
        badges, problem = [Sign("broken", "Broken")], fate.why if fate else monitor.failure
    elif is_finished:
        badges = [Sign("finished", "Finished")]
    if windows and not is_finished and (missed := _missed(monitor, windows[-1], now)):
        strip += [Sign("missed", f"Not scored: due {moment_text(due, zone)}") for due in missed]
        badges = badges or [Sign("stopped", "Stopped")]
        problem = problem or (
            f"The next result was due on {moment_text(missed[0], zone)}, {_roughly(now - missed[0])} ago. "
            "Check that its DAG is unpaused and that its runs finish."
        )
    if count := monitor.open_incidents:
        badges.append(Sign("alert", f"{count} open incident{'s' * (count > 1)}"))
    elif not badges and not windows:
        badges = [Sign("waiting", "No results yet")]
    elif not badges:
        kind = _outcome(windows[-1]).kind
        words = {"ok": "Healthy", "alert": "Alert, no incident", "error": "Errors", "no_data": "No data"}
        badges = [Sign(kind, words[kind])]
    return State(monitor, badges, problem, last_window, strip[-STRIP_LENGTH:])


def _missed(monitor: Any, last: Any, now: datetime) -> list[datetime]:
    """When the first few overdue results were due. A monitor that has just stored old windows has not stopped."""
    schedule = Monitor(schedule=monitor.schedule, timezone=monitor.timezone)
    # Chunks longer than a window leave runs with nothing to store. The extra is for months of unequal length.
    idle = timedelta(0)
    if last.chunk_start < last.window_start:
        idle = (last.chunk_end - last.chunk_start) * 1.11
    due = next_edge(schedule, last.window_end + idle)
    grace = min(max((last.window_end - last.window_start) / 2, _SHORTEST_GRACE), _LONGEST_GRACE)
    delay = timedelta(seconds=monitor.delay_seconds or 0)
    if monitor.last_stored_at > due + delay and now < next_edge(schedule, monitor.last_stored_at) + delay + grace:
        return []
    missed: list[datetime] = []
    while due + delay + grace < now and len(missed) < _MOST_MISSED:
        missed.append(due + delay)
        due = next_edge(schedule, due + idle)
    return missed


def _strip(windows: Rows, zone: ZoneInfo) -> list[Sign]:
    cells, scored_until = [], None
    for window in windows:
        start = min(window.window_start, window.chunk_start)
        if scored_until and start > scored_until:
            cells.append(Sign("missed", f"Not scored: {span_text(scored_until, start, zone)}"))
        kind, text = _outcome(window)
        cells.append(Sign(kind, f"{span_text(window.window_start, window.window_end, zone)}: {text}"))
        scored_until = window.window_end
    return cells


def _outcome(window: Any) -> Sign:
    if window.n_errors:
        return Sign("error", f"{window.n_errors} measurements failed")
    if not window.n_rows:
        return Sign("no_data", "no data")
    return Sign("alert", f"{window.n_alerts} measurements alert") if window.n_alerts else Sign("ok", "no alert")


def _roughly(duration: timedelta) -> str:
    return f"{duration.days:,} days" if duration.days >= 2 else f"{max(duration // timedelta(hours=1), 2)} hours"
