"""The answers at the top of a page: what changed, since when, and how the model is doing."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from drift_tasks.alerts.digest import SMALL_CHUNK, shorten
from drift_tasks.engine.thresholds.pooling import is_pooled
from drift_tasks.engine.wording import number
from drift_tasks.history import page_queries
from drift_tasks.history.rollup import subject_of
from drift_tasks.report.charts.series import Checks
from drift_tasks.report.selection import Selection
from drift_tasks.report.timeline import Point, Track, is_performance, moment_text

_KINDS = {
    "drift": "drift",
    "break": "suspect values",
    "missing_rate": "missing values",
    "unseen_rate": "new categories",
    "out_of_range_rate": "out of range",
    "error": "cannot be scored",
    "segment": "segment appeared or stopped",
}


class Incident(NamedTuple):
    name: str
    kind: str
    since: str
    resolved: str
    n_chunks: int
    evidence: str
    feature: str
    segment: str
    """With `feature`, where to look."""


class Reading(NamedTuple):
    """The last estimated or realized value of a measure."""

    label: str
    value: str
    usual: str
    when: str
    verdict: str
    alerts: bool


def describe_incidents(selection: Selection, rows: Sequence[Any]) -> list[Incident]:
    """Rows of `queries.incidents`, each with what its last alerting chunk says."""
    evidence: dict[Any, Any] = {}
    for one in page_queries.troubles_at(selection.history, selection.monitor.name, {row.last_seen for row in rows}):
        evidence.setdefault((one.chunk_start, subject_of(one.metric, one.feature, one.status, one.segment)), one)
    incidents = []
    for row in rows:
        found = evidence.get((row.last_seen, f"{row.kind}:{row.name}"))
        words = "" if found is None else _evidence(found)
        incidents.append(
            Incident(
                name=incident_name(row),
                kind=_KINDS.get(row.kind, ""),
                since=moment_text(row.first_seen, selection.zone),
                resolved=moment_text(row.resolved_at, selection.zone) if row.resolved_at else "",
                n_chunks=row.n_chunks,
                evidence="no rows arrived" if row.kind == "missing_data" else words,
                feature=found.feature if found and not is_performance(found.metric) else "",
                segment=found.segment if found else "",
            )
        )
    return incidents


def incident_name(row: Any) -> str:
    return row.name.replace("_", " ") if row.kind in ("performance", "missing_data") else row.name


def readings(scored: Checks, reference: Checks, measures: Sequence[str]) -> list[Reading]:
    """For estimates and for realized values: the first measure that alerts in its last chunk, else the main one."""
    found = []
    for source in ("estimated", "realized"):
        lasts = []
        for measure in measures:
            track = scored[f"{source}_{measure}", ""]
            valued = {point.chunk: point for point in track.points if point.value is not None}
            lasts += [(slot, valued[slot.key]) for slot in track.slots if slot.key in valued][-1:]
        if not lasts:
            continue
        slot, point = max(lasts, key=lambda pair: pair[1].status == "alert")
        usual = [one.value for one in reference[point.metric, ""].points if one.value is not None]
        found.append(
            Reading(
                label=point.metric.replace("_", " ", 1).capitalize(),
                value=number(point.value or 0),
                usual=number(fmean(usual)) if usual else "",
                when=slot.title,
                verdict=_verdict(point),
                alerts=point.status == "alert",
            )
        )
    return found


def notes_on(track: Track, chunk: int) -> list[str]:
    """What the metrics say about one chunk, alerts first and each thing once."""
    points = sorted((point for point in track.points if point.chunk == chunk), key=lambda point: point.status)
    return list(dict.fromkeys(part for point in points for part in point.note.split("; ") if part))


def _evidence(row: Any) -> str:
    what = "; ".join(part for part in row.note.split("; ") if not part.startswith(SMALL_CHUNK))
    if row.value is not None and (not what or is_performance(row.metric)) and not is_pooled(what):
        what = f"{row.metric} {row.feature} {number(row.value)}, {_side(row)} its threshold"
    asides = [f"in {shorten(row.segment, 60)}"] * bool(row.segment) + [SMALL_CHUNK] * (SMALL_CHUNK in row.note)
    return shorten(what, 160) + (f" ({', '.join(asides)})" if asides else "")


def _verdict(point: Point) -> str:
    if point.status != "alert":
        return "As usual"
    return "Lastingly worse" if is_pooled(point.note) else f"{_side(point).capitalize()} threshold"


def _side(point: Point) -> str:
    is_low = point.value is not None and point.lower_threshold is not None and point.value < point.lower_threshold
    return "below" if is_low else "above"
