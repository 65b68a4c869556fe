"""One incident: what changed, since when, in which rows, whether the model is hurt, and what to do about it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple

from drift_tasks.alerts import actions
from drift_tasks.alerts.evidence import rose
from drift_tasks.engine.explain.causes import RELATIONS, Causes
from drift_tasks.engine.wording import number
from drift_tasks.report import cards, health
from drift_tasks.report.glossary import describe
from drift_tasks.report.incidents import WITHOUT_SLICE, ShownIncident, in_words, incidents_in, repeats_last, tell
from drift_tasks.report.labels import digits_for, expected_range
from drift_tasks.report.selection import Selection
from drift_tasks.report.site import Site
from drift_tasks.report.timeline import is_performance, measure_of
from drift_tasks.report.view import View

_MOST_FINDINGS = 6
_MOST_OTHERS = 8
_USUAL_SNOOZE = timedelta(days=7)
_NOT_IN_A_DISTRIBUTION = ("missing_rate", "far_rate", "round_rate", "extra_digits_rate", "association")


class FindingLine(NamedTuple):
    words: str
    segment: str
    expected: str


def content(selection: Selection, site: Site, view: View) -> dict[str, Any] | None:
    """None if the incident has no alert in the selection."""
    incidents = incidents_in(selection)
    incident = next((one for one in incidents if one.row.id == view.incident and one.chunks), None)
    if incident is None:
        return None
    row, last = incident.row, incident.chunks[-1]
    others = [one for one in incidents if one is not incident and last in one.chunks]
    told, *others_told = tell(selection, [incident, *others[:_MOST_OTHERS]], "")
    lead = told.findings[0] if told.findings else None
    feature = lead.feature if lead and not is_performance(lead.metric) else ""
    there = View(segment=lead.segment if lead else "", feature=feature)
    causes = selection.causes([last.id])[last.id]
    segments = list(dict.fromkeys(one.segment for one in told.findings))
    found = causes.slices.get(feature) if row.kind not in WITHOUT_SLICE else None
    findings = _findings(told.findings)
    today = site.now.astimezone(selection.zone).date()
    return {
        "incident": told,
        "row": row,
        "last_alert": next(slot.title for slot in selection.slots if slot.key == last.id),
        "findings": findings[:_MOST_FINDINGS],
        "n_more_findings": len(findings[_MOST_FINDINGS:]),
        "slice": found if found and (found.scope == "slice" or not there.segment) else None,
        "is_overall": "" in segments,
        "alerting_segments": [segment for segment in segments if segment and row.kind != "segment"],
        "proof": _proof(selection, site, replace(there, chunk=view.chunk or last.id), incident, lead),
        "there": there,
        "others": repeats_last(others_told),
        "n_others": len(others),
        **_model(selection, there, incidents, incident, causes),
        "actions": actions.actions_of(selection.history, selection.monitor.name, row),
        "can_accept": actions.can_accept(row),
        "snooze_until": today + _USUAL_SNOOZE,
    }


def _findings(rows: Sequence[Any]) -> list[FindingLine]:
    """Each thing once. Segments speak only if all rows together do not alert."""
    found: dict[tuple[str, str], FindingLine] = {}
    for row in [row for row in rows if not row.segment] or rows:
        digits = digits_for([row.value, row.lower_threshold, row.upper_threshold])
        title, words = describe(row.metric).title, in_words(row)
        limits_decided = row.value is not None and not row.span
        expected = expected_range(row.lower_threshold, row.upper_threshold, digits) if limits_decided else ""
        if expected:
            is_named = words.lower().startswith(title.lower())
            expected = (
                f"Expected {expected}" if is_named else f"{title}: {number(row.value, digits)}, expected {expected}"
            )
        found.setdefault((words, row.segment), FindingLine(words, row.segment, expected))
    return list(found.values())


def _proof(selection: Selection, site: Site, view: View, incident: ShownIncident, lead: Any) -> list[cards.Card]:
    """The one picture that shows the change, and then the metric that alerted."""
    if incident.row.kind == "segment":  # it shows among the values of its column
        view = replace(view, segment="")
    metric, feature = (lead.metric, lead.feature) if lead else ("row_count", "")
    track = selection.track(view.segment, [feature])
    if is_performance(metric):
        return [cards.performance(track, measure_of(metric), feature)]
    over_time = [cards.metric(track, metric, feature)] if (metric, feature) in track.checks else []
    if metric in RELATIONS and lead.status == "alert" and (feature or rose(lead)):
        pair = cards.changed_pair(selection, site, view, [incident.chunks[-1].id])
        return [*(pair or ([] if feature else cards.blame(selection, site, view))), *over_time]
    has_shape = feature and lead.status == "alert" and metric not in _NOT_IN_A_DISTRIBUTION
    return [*cards.comparison(selection, site, view), *over_time] if has_shape else over_time


def _model(
    selection: Selection, view: View, incidents: list[ShownIncident], incident: ShownIncident, causes: Causes
) -> dict[str, Any]:
    """How the model did while the incident lasted, on the rows where it alerts."""
    row, last = incident.row, incident.chunks[-1]
    during = {chunk.id for chunk in selection.chunks if row.first_seen <= chunk.chunk_start <= last.chunk_start}
    track = selection.track(view.segment, [""])
    # An alert may rest on earlier chunks. Without one, those must not pass for the incident's.
    earlier = {chunk.id for chunk in selection.chunks if chunk.chunk_start < row.first_seen}
    alerting = {point.metric for point in track.points if point.chunk in during and point.status == "alert"}
    points = [one for one in track.points if one.chunk in during or (one.chunk in earlier and one.metric in alerting)]
    track = replace(track, points=points)
    alongside = {one.row.name for one in incidents if any(chunk.id in during for chunk in one.chunks)}
    is_of_model = row.kind == "performance"
    splits = [one for one in causes.splits if last.id in track.of(f"realized_{one.measure}").alerting()]
    return {
        "readings": health.readings(track, alongside),
        "harms": [harm for harm in causes.harms[:1] if view.feature in harm.by_feature],
        "harm_cards": cards.harm(causes, track.scored[last.id], view.segment) if is_of_model else [],
        "splits": splits[:1] if is_of_model and not view.segment else [],
    }
