"""Puts changes into words, grouped so that one cause reads as one item."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import time, timedelta

from drift_tasks.alerts.causes import Explained, cause_lines, harm_of
from drift_tasks.alerts.digest import SMALL_CHUNK, STATE_LABELS, Finding, Item, State, listing, shorten
from drift_tasks.alerts.evidence import Evidence, rose
from drift_tasks.alerts.incidents import Chunk
from drift_tasks.config import Monitor
from drift_tasks.config.parts import LOSSES
from drift_tasks.engine.wording import number
from drift_tasks.history.rollup import BREAK, FAULTS, MULTIVARIATE, QUALITY, split_subject

_MOST_LINES = 8
_MOST_FINDINGS = 50
_LINE_LENGTH = 300

_TITLES = {
    "broken": "The monitor is broken",
    "missing_data": "No data arrived",
    "error": "Cannot score {}",
    "performance": "Model performance changed",
    "improvement": "Model performance improved",
    "missing_rate": "Missing values in {}",
    "unseen_rate": "New categories in {}",
    "out_of_range_rate": "Values out of range in {}",
    "break": "Suspect values in {}",
    "drift": "Drift in {}",
    "segment": "Segments appeared or stopped: {}",
    "multivariate": "The relation between columns changed",
    "less_error": "Reconstruction error fell",
    "chunk": "Unusual {}",
}
_RESOLVED_TITLES = {
    "broken": "The monitor works again",
    "missing_data": "Data arrives again",
    "error": "Scoring works again for {}",
    "normal": "No more alerts for {}",
    "withdrawn": "The alert for {}",
    "accepted": "The change in {}",
}
_LABELS = {
    "missing_rate": "missing values in {}",
    "unseen_rate": "new categories in {}",
    "out_of_range_rate": "values out of range in {}",
    "break": "suspect values in {}",
    "drift": "drift in {}",
    "error": "errors in {}",
    "segment": "the segment {}",
}


def make_items(gathered: Sequence[Evidence], monitor: Monitor, page_url: str | None) -> list[Item]:
    """Worst first. There is at most one item for each state and title, which bounds the size of a message."""
    by_state: dict[State, list[Evidence]] = defaultdict(list)
    for evidence in sorted(gathered, key=lambda one: (-harm_of(one.name, one.causes), -one.severity)):
        by_state[evidence.change.state].append(evidence)
    groups = [(cause, group) for alike in by_state.values() for cause, group in _by_cause(alike).items()]
    return [_item(cause, group, monitor, page_url) for cause, group in sorted(groups, key=lambda pair: _rank(pair[1]))]


def label(subject: str) -> str:
    """An incident in a few words."""
    kind, name = split_subject(subject)
    return _LABELS[kind].format(name) if kind in _LABELS else name.replace("_", " ")


def period(chunks: Sequence[Chunk], monitor: Monitor) -> str:
    """The days that the chunks cover, or the hours if they are not whole days."""
    if monitor.chunking.period:
        start, end = min(chunk.chunk_start for chunk in chunks), max(chunk.chunk_end for chunk in chunks)
    else:
        start, end = min(chunk.window_start for chunk in chunks), max(chunk.window_end for chunk in chunks)
    start, end = start.astimezone(monitor.zone), end.astimezone(monitor.zone)
    if start.time() == end.time() == time():
        first, last = start.date(), end.date() - timedelta(days=1)
        return str(first) if first == last else f"{first} to {last}"
    return f"{start:%Y-%m-%d %H:%M} to {end:{'' if start.date() == end.date() else '%Y-%m-%d '}%H:%M}"


def _by_cause(alike: list[Evidence]) -> dict[str, list[Evidence]]:
    """Broken values explain their column's drift, and a column's drift explains a multivariate alert."""
    cause_of = {one.name: one.kind for one in reversed(alike) if one.kind in (*QUALITY, BREAK)}
    cause_of |= {one.name: "drift" for one in alike if one.kind == "drift" and one.name not in cause_of}
    groups = defaultdict(list)
    for one in sorted(alike, key=lambda one: {"drift": 1, "segment": 2, "chunk": 3}.get(one.kind, 0)):
        if one.change.withdraws:
            cause = "withdrawn"
        elif one.change.state == "resolved" and one.change.incident and one.change.incident.accepted:
            cause = "accepted"
        elif one.change.state == "resolved":
            cause = one.kind if one.kind in FAULTS else "normal"
        elif one.kind == "chunk" and one.name in MULTIVARIATE:
            fell = one.name == "reconstruction_error" and one.findings and not any(map(rose, one.findings))
            cause = cause_of.get(one.suspect or next(iter(cause_of), ""), "less_error" if fell else "multivariate")
        elif one.kind == "performance" and one.findings and all(map(_is_better, one.findings)):
            cause = "improvement"
        elif one.kind == "segment":
            cause = cause_of.get(one.name.partition("=")[0], "segment")
        else:
            cause = cause_of[one.name] if one.kind == "drift" else one.kind
        groups[cause].append(one)
    return groups


def _is_better(finding: Finding) -> bool:
    measure, value = finding.metric.partition("_")[2], finding.value
    limit = finding.lower_threshold if measure in LOSSES else finding.upper_threshold
    if value is None or limit is None or measure in ("bias", "confusion_matrix"):
        return False
    if measure in LOSSES:
        return value < limit
    return value > limit and not (measure == "roc_auc" and limit < 0.5)  # reversed scores get worse as it rises


def _rank(group: list[Evidence]) -> tuple[int, bool, bool, float]:
    first = group[0]
    urgency = max(list(STATE_LABELS).index(first.change.state), 1)  # new and worse are equally urgent
    return urgency, first.kind not in FAULTS, first.kind != "performance", -max(one.severity for one in group)


def _item(cause: str, group: list[Evidence], monitor: Monitor, page_url: str | None) -> Item:
    first = group[0]
    state = first.change.state
    names = list(dict.fromkeys(one.name for one in group))
    if cause == "withdrawn":
        in_title = list(dict.fromkeys(_plain_name(one) for one in group))
        rescored = period([chunk for one in group for chunk in one.change.withdraws], monitor)
        lines = [f"{rescored} was scored again, as its rows or the settings changed, and no longer shows this."]
    elif cause == "accepted":
        actions = {
            action.id: action for one in group if (action := one.change.incident and one.change.incident.accepted)
        }
        in_title = list(dict.fromkeys(str(action.name) for action in actions.values()))
        lines = [action.describe(monitor.zone, with_note=True) for action in actions.values()]
    elif cause == "normal":
        in_title = list(dict.fromkeys(_plain_name(one) for one in group))
        each = [f"{label(one.change.subject)} ({_when([one], monitor)})" for one in group]
        lines = each if len(group) > 1 else []
    else:
        in_title = list(dict.fromkeys(_plain_name(one) for one in group if one.kind == first.kind))
        lines = [line for one in group for line in _lines(one)]
    lines = [shorten(line, _LINE_LENGTH) for line in lines]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [f"and {len(lines) - _MOST_LINES + 1} more"]
    lines += cause_lines([Explained(one.findings, one.causes) for one in group])
    slices = (one.causes.slices.get(one.name) for one in group)
    findings = sorted((finding for one in group for finding in one.findings), key=lambda finding: -finding.severity)
    return Item(
        state=state,
        kind=first.kind,
        title=(_RESOLVED_TITLES if state == "resolved" else _TITLES)[cause].format(listing(in_title)),
        when="" if cause in ("normal", "withdrawn") and lines else _when(group, monitor),
        lines=lines,
        names=names,
        where={rows.feature: rows.where for rows in slices if rows and rows.where},
        findings=findings[:_MOST_FINDINGS],
        is_withdrawn=cause == "withdrawn",
        is_accepted=cause == "accepted",
        incidents=[incident_id for one in group for incident_id in one.change.incident_ids],
        url=f"{page_url}?incident={first.change.incident.id}" if page_url and first.change.incident else None,
    )


def _plain_name(evidence: Evidence) -> str:
    return evidence.name if evidence.kind in _LABELS else label(evidence.change.subject)


def _when(group: list[Evidence], monitor: Monitor) -> str:
    incidents = [one.change.incident for one in group if one.change.incident]
    if not incidents:
        return "" if group[0].kind == "broken" else "after scoring again"
    if all(incident.resolved_at for incident in incidents):
        span = period([chunk for incident in incidents for chunk in incident.chunks], monitor)
        return f"alerted {span}" if group[0].change.state == "resolved" else f"{span}, now over"
    earliest = min(incidents, key=lambda incident: incident.first_seen)
    return f"since {period(earliest.chunks[:1], monitor).partition(' to ')[0]}"


def _lines(evidence: Evidence) -> list[str]:
    """One line for a column, however many metrics and segments agree; one for each metric of performance."""
    by_lead = defaultdict(list)
    for finding in evidence.findings:
        of_model = evidence.kind == "performance"
        by_lead[f"{finding.metric} {finding.feature}".strip() if of_model else evidence.name].append(finding)
    return [
        _what(lead, found[0]) + ("" if evidence.kind == "segment" else _where(found)) for lead, found in by_lead.items()
    ]


def _what(lead: str, finding: Finding) -> str:
    note = shorten("; ".join(part for part in finding.note.split("; ") if not part.startswith(SMALL_CHUNK)), 200)
    if not note and finding.value is not None:
        note = f"{finding.metric} {number(finding.value)}"
    # The note of a whole chunk's metric names it already.
    return f"{shorten(lead, 60)}: {note}" if finding.feature or finding.status == "error" else note


def _where(findings: list[Finding]) -> str:
    first, *others = dict.fromkeys(finding.segment for finding in findings)
    if first:
        return f" (in {shorten(first, 60)}" + (f"; also {listing(others)})" if others else " only)")
    return f" (overall and in {listing(others)})" if others else ""
