"""Incidents as a page tells them. All that is said of one comes from the chunks and the segment on screen."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from drift_tasks.alerts.digest import SMALL_CHUNK, listing, shorten
from drift_tasks.engine.explain.causes import Pair, Slice
from drift_tasks.engine.explain.telling import sentence
from drift_tasks.engine.wording import counted, number
from drift_tasks.history.rollup import MULTIVARIATE
from drift_tasks.report.glossary import describe, incident_title
from drift_tasks.report.selection import Selection
from drift_tasks.report.state import Sign, standing_of, urgency_of
from drift_tasks.report.timeline import is_performance, moment_text

WITHOUT_SLICE = ("performance", "segment", "error")
"""The kinds whose feature is no column that changed, even if a column of that name has."""


class ShownIncident(NamedTuple):
    row: Any
    """Of `queries.incidents`."""
    chunks: list[Any]
    """Those on screen in which it alerted, oldest first."""
    is_open: bool
    """At the last chunk on screen."""


class IncidentText(NamedTuple):
    """An incident in words."""

    id: str
    kind: str
    name: str
    title: str
    standing: Sign
    since: str
    extent: str
    ended: str
    evidence: str
    rows: str
    """Where in the rows that alert lay, if in a part of them."""
    findings: list[Any]
    """The rows of `page_queries.troubles_in` behind its last alert."""
    pairs: list[Pair]
    """The columns whose correlation had changed then, if it is an incident of whole rows."""


def incidents_in(selection: Selection, segment: str = "", names: Collection[str] | None = None) -> list[ShownIncident]:
    """All, or those about these names. The open ones first, most urgent first; then the others, newest first."""
    found = []
    last = selection.chunks[-1].chunk_start
    for row in (row for row in selection.incidents if names is None or row.name in names):
        troubled = selection.troubled(f"{row.kind}:{row.name}", segment)
        chunks = [chunk for chunk in troubled if row.first_seen <= chunk.chunk_start <= row.last_seen]
        ends_later = row.resolved_at is None or (row.resolved_at > last and not selection.is_up_to_date)
        is_open = row.first_seen <= last and ends_later
        if chunks or (is_open and not segment):
            found.append(ShownIncident(row, chunks, is_open))
    still_open = sorted((one for one in found if one.is_open), key=lambda one: urgency_of(one.row))
    return still_open + [one for one in found if not one.is_open]


def tell(selection: Selection, incidents: Sequence[ShownIncident], segment: str) -> list[IncidentText]:
    last = {incident.chunks[-1].id for incident in incidents if incident.chunks}
    findings = selection.findings(last)
    selection.causes(last)  # in one query
    return [_tell(selection, one, segment, findings[one.chunks[-1].id] if one.chunks else {}) for one in incidents]


def _tell(
    selection: Selection, incident: ShownIncident, segment: str, findings: Mapping[str, list[Any]]
) -> IncidentText:
    row, chunks, is_open = incident
    found = [one for one in findings.get(f"{row.kind}:{row.name}", ()) if segment in ("", one.segment)]
    last, lead = (chunks[-1].id, found[0]) if found else (0, None)
    pairs = selection.changed_pairs(last, lead.segment) if lead and lead.metric in MULTIVARIATE else []
    where = selection.causes([last])[last].slices.get(lead.feature) if lead and row.kind not in WITHOUT_SLICE else None
    title, evidence = incident_title(row.kind, row.name), _evidence(found, segment)
    if lead and row.kind == "segment":
        title = f"Segment {row.name} {'appeared' if lead.value else 'stopped'}"
    if lead and pairs:
        title = f"The relation of {pairs[0].x} and {pairs[0].y} changed"
        evidence = f"{evidence}; in all segments together, {sentence(pairs[0])}" if lead.segment else sentence(pairs[0])
    began_earlier = row.first_seen < selection.chunks[0].chunk_start
    since = moment_text(chunks[0].chunk_start if segment else row.first_seen, selection.zone)
    return IncidentText(
        id=row.id,
        kind=row.kind,
        name=row.name,
        title=title,
        standing=Sign("alert", "Open then") if is_open and row.resolved_at else standing_of(row, selection.zone),
        since=since + (" or earlier" if segment and began_earlier else ""),
        extent=counted(len(chunks), "chunk") + (" in these dates" if began_earlier else ""),
        ended=moment_text(row.resolved_at, selection.zone) if row.resolved_at and not is_open else "",
        evidence="no rows arrived" if row.kind == "missing_data" else evidence,
        rows=rows_affected(where, segment) if where and where.scope == "slice" else "",
        findings=found,
        pairs=pairs,
    )


def repeats_last(told: Sequence[IncidentText]) -> list[IncidentText]:
    """One missing column stops several checks, which must not crowd out the other news."""
    first = {one.evidence: one.id for one in reversed(told)}
    return sorted(told, key=lambda one: one.kind == "error" and first[one.evidence] != one.id)


def rows_affected(found: Slice, segment: str) -> str:
    return f"Rows affected{', in all segments together' if segment else ''}: {sentence(found)}"


def words_of(measurement: Any) -> str:
    """What its note says, without the warning about few rows."""
    return "; ".join(part for part in measurement.note.split("; ") if not part.startswith(SMALL_CHUNK))


def in_words(finding: Any) -> str:
    words = words_of(finding)
    if not words and finding.value is not None:
        words = f"{describe(finding.metric).title} {number(finding.value)}"
    if is_performance(finding.metric):  # the engine's notes go by a measure's technical name
        words = words.replace(finding.metric.replace("_", " "), describe(finding.metric).title, 1)
        return f"{finding.feature}: {words}" if finding.feature else words
    return words


def _evidence(findings: Sequence[Any], segment: str) -> str:
    if not findings:
        return ""
    first = findings[0]
    others = list(dict.fromkeys(one.segment for one in findings if one.segment != first.segment))
    where = f"in {shorten(first.segment, 60)}" + (f"; also {listing(others)}" if others else " only")
    asides = [where] * (first.segment != segment) + [SMALL_CHUNK] * (SMALL_CHUNK in first.note)
    return shorten(in_words(first), 200) + (f" ({', '.join(asides)})" if asides else "")
