"""How a monitor is doing, at a glance."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from drift_tasks.alerts.digest import listing, shorten
from drift_tasks.config import Monitor
from drift_tasks.config.schedule import next_edge
from drift_tasks.engine.wording import counted
from drift_tasks.history import page_queries
from drift_tasks.history.queries import Rows
from drift_tasks.history.rollup import FAULTS, MISSING_DATA, is_muted, split_subject
from drift_tasks.history.store import History
from drift_tasks.report.fates import Fate, fate_of_file
from drift_tasks.report.glossary import incident_title, is_check
from drift_tasks.report.timeline import moment_text, span_text

STRIP_LENGTH = 30
_MOST_MISSED = 10
_MOST_CAUSES = 3
_SHORTEST_GRACE, _LONGEST_GRACE = timedelta(hours=1), timedelta(days=1)
_URGENCY = ("broken", "stopped", "alert", "error", "no_data", "handled", "waiting", "ok", "finished", "removed")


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
    failed_at: str = ""
    """If a run's failure is the problem."""
    causes: Sequence[str] = ()
    """Its open incidents in words."""

    @property
    def urgency(self) -> int:
        return _URGENCY.index(self.badges[0].kind)

    @property
    def needs_attention(self) -> bool:
        return self.urgency < _URGENCY.index("handled")


class _Window(NamedTuple):
    window_start: datetime
    window_end: datetime
    chunk_start: datetime
    chunk_end: datetime
    outcome: Sign


def states_of(
    history: History, monitors: Sequence[Any], now: datetime, fates: Mapping[str, Fate | None] | None = None
) -> list[State]:
    """`fates` holds what Airflow knows of the monitors that have a DAG of their own."""
    names, known = [monitor.name for monitor in monitors], fates or {}
    chunks, incidents = page_queries.recent_chunks(history, names, STRIP_LENGTH), defaultdict(list)
    for row in page_queries.open_or_accepted(history, names):
        incidents[row.monitor].append(row)
    return [
        _state(
            history,
            one,
            chunks[one.name],
            incidents[one.name],
            now,
            known[one.name] if one.name in known else fate_of_file(one),
        )
        for one in monitors
    ]


def standing_of(incident: Any, zone: ZoneInfo) -> Sign:
    """For a row of `queries.incidents`."""
    if incident.snoozed_until:
        return Sign("handled", f"Snoozed until {moment_text(incident.snoozed_until, zone)}")
    kind = {"open": "alert", "acknowledged": "handled"}.get(incident.state, "ok")
    return Sign(kind, incident.state.capitalize())


def urgency_of(incident: Any) -> tuple[float, ...]:
    """What nobody has seen to comes first. Then faults, which often explain the rest, and then a hurt model."""
    is_consequence = incident.kind == "error" and is_check(incident.name)  # mostly of a column that cannot be read
    later = incident.state != "open", incident.kind not in FAULTS, is_consequence, incident.kind != "performance"
    return *later, -incident.severity


def _state(history: History, monitor: Any, chunks: Rows, incidents: Rows, now: datetime, fate: Fate | None) -> State:
    zone = ZoneInfo(monitor.timezone)
    windows = _windows(chunks, (monitor.alerts or {}).get("mute", ()), [one for one in incidents if one.resolved_at])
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
    still_open = [one for one in incidents if not one.resolved_at]
    badges += _incident_badges(still_open)
    if not badges:
        words = {"ok": "Healthy", "alert": "Alert, no incident", "error": "Errors", "no_data": "No data"}
        kind = windows[-1].outcome.kind if windows else "waiting"
        badges = [Sign("ok", "Change accepted") if kind == "handled" else Sign(kind, words.get(kind, "No results yet"))]
    failed_at = moment_text(monitor.failed_at, zone) if monitor.failed_at and not fate else ""
    causes = _causes(history, monitor.name, still_open)
    return State(monitor, badges, problem, last_window, strip[-STRIP_LENGTH:], failed_at, causes)


def _incident_badges(still_open: Rows) -> list[Sign]:
    counts = Counter(incident.state for incident in still_open)
    badges = [Sign("alert", counted(counts["open"], "open incident"))] if counts["open"] else []
    return badges + [
        Sign("handled", f"{counts[state]} {state}") for state in ("acknowledged", "snoozed") if counts[state]
    ]


def _causes(history: History, name: str, still_open: Rows) -> list[str]:
    """One phrase for the incidents of each kind."""
    alike = defaultdict(list)
    for row in sorted(still_open, key=urgency_of):
        alike[row.kind, row.name if row.kind in ("chunk", "performance") else ""].append(row)
    phrases = []
    for (kind, _), rows in list(alike.items())[:_MOST_CAUSES]:
        phrase = incident_title(kind, *(row.name for row in rows))
        why = page_queries.first_error(history, name, rows[0].last_seen) if kind == "error" else None
        phrases.append(f"{phrase}: {shorten(why, 150)}" if why else phrase)
    n_more = sum(map(len, list(alike.values())[_MOST_CAUSES:]))
    return phrases + [counted(n_more, "other incident")] * bool(n_more)


def _missed(monitor: Any, last: _Window, now: datetime) -> list[datetime]:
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


def _windows(chunks: Rows, mute: Sequence[str], accepted: Rows) -> list[_Window]:
    windows = []
    for bounds, group in groupby(chunks, lambda chunk: (chunk.window_start, chunk.window_end)):
        own = list(group)
        span = own[0].chunk_start, max(chunk.chunk_end for chunk in own)
        windows.append(_Window(*bounds, *span, _outcome(own, mute, accepted)))
    return windows


def _strip(windows: Sequence[_Window], zone: ZoneInfo) -> list[Sign]:
    cells, scored_until = [], None
    for window in windows:
        start = min(window.window_start, window.chunk_start)
        if scored_until and start > scored_until:
            cells.append(Sign("missed", f"Not scored: {span_text(scored_until, start, zone)}"))
        kind, text = window.outcome
        cells.append(Sign(kind, f"{span_text(window.window_start, window.window_end, zone)}: {text}"))
        scored_until = window.window_end
    return cells


def _outcome(chunks: Rows, mute: Sequence[str], accepted: Rows) -> Sign:
    """Of one window. What is muted or has been accepted is no trouble."""
    found = {(subject, chunk.chunk_start) for chunk in chunks for subject in chunk.troubles}
    heard = {(subject, start) for subject, start in found if not is_muted(subject, mute)}
    spans = [(f"{one.kind}:{one.name}", one.first_seen, one.last_seen) for one in accepted]
    troubles = {
        split_subject(subject)
        for subject, start in heard
        if not any(subject == own and first <= start <= last for own, first, last in spans)
    }
    if errors := sorted(name for kind, name in troubles if kind == "error"):
        return Sign("error", f"cannot score {listing(errors)}")
    if not any(chunk.n_rows for chunk in chunks):
        return Sign("ok", "no data, which is muted") if is_muted(MISSING_DATA, mute) else Sign("no_data", "no data")
    if troubles:
        return Sign("alert", f"alerts for {listing(sorted({name for _, name in troubles}))}")
    if heard:
        return Sign("handled", "alerts that were accepted")
    return Sign("ok", "only muted alerts" if found else "no alert")


def _roughly(duration: timedelta) -> str:
    return f"{duration.days:,} days" if duration.days >= 2 else f"{max(duration // timedelta(hours=1), 2)} hours"
