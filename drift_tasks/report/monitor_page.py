"""A monitor as a whole, or one of its segments."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from drift_tasks.history.rollup import MULTIVARIATE
from drift_tasks.report import cards, health, timeline
from drift_tasks.report.charts.heat_map import heat_map
from drift_tasks.report.incidents import incidents_in, repeats_last, tell
from drift_tasks.report.selection import Selection
from drift_tasks.report.site import Site
from drift_tasks.report.timeline import Track
from drift_tasks.report.versions import versions
from drift_tasks.report.view import FEATURES_ON_A_PAGE, View

_WORST_FEATURES = 4
_MOST_CELLS = 4
_MOST_INCIDENTS = 50
_MOST_BASELINES = 10


def content(selection: Selection, site: Site, view: View, columns: Mapping[str, int]) -> dict[str, Any]:
    """`columns` are those that have a page, worst first."""
    tallies = selection.tallies[view.segment]
    first = min(view.page - 1, max(len(columns) - 1, 0) // FEATURES_ON_A_PAGE) * FEATURES_ON_A_PAGE
    shown = list(columns)[first : first + FEATURES_ON_A_PAGE]
    worst = [name for name in shown[:_WORST_FEATURES] if columns[name]]
    measures = timeline.performance_checks(tallies)
    cells = [cell for _, cell in measures if cell]
    whole = timeline.metrics_of("", tallies)

    track = selection.track(view.segment, {"", *shown, *cells})
    heat, rows = heat_map(track, shown)
    incidents = incidents_in(selection, view.segment)
    still_open, past = ([one for one in incidents if one.is_open == wanted] for wanted in (True, False))
    told = tell(selection, [*still_open[:_MOST_INCIDENTS], *past[:_MOST_INCIDENTS]], view.segment)

    def of_worst(name: str) -> cards.Card:
        card = cards.metric(track, timeline.metrics_of(name, tallies)[0], name)
        return replace(
            card, title=name, meaning=f"{card.title}. {card.meaning}".strip(), link=site.link(view.but(feature=name))
        )

    return {
        "open": repeats_last([one for one in told if not one.ended]),
        "past": [one for one in told if one.ended],
        "n_open": len(still_open),
        "n_past": len(past),
        "readings": health.readings(track, {one.row.name for one in still_open}),
        "heat_map": heat,
        "row_links": [_behind(site, view, *row) for row in rows],
        "paging": {"first": first, "last": first + len(shown), "page": first // FEATURES_ON_A_PAGE + 1},
        "performance": [
            *(cards.performance(track, *check) for check in measures if check[1] in ("", *cells[:_MOST_CELLS])),
            *_harm(selection, track, view.segment),
        ],
        "n_hidden_cells": len(cells[_MOST_CELLS:]),
        "versions": None if view.segment else versions(selection),
        "relations": [
            *cards.changed_pair(selection, site, view),
            *(cards.metric(track, metric) for metric in MULTIVARIATE if metric in whole),
            *cards.blame(selection, site, view),
        ],
        "worst": list(map(of_worst, worst)),
        "whole": [cards.metric(track, metric) for metric in whole if metric not in MULTIVARIATE],
        "baselines": [] if view.segment else selection.baselines[:_MOST_BASELINES],
    }


def _behind(site: Site, view: View, check: str, feature: str) -> dict[str, str | None]:
    """Where a row of the heat map leads: to an address, to a section of this page, or to both."""
    if feature:
        return {"address": site.link(view.but(feature=feature))}
    if check in MULTIVARIATE:
        return {"address": site.link(view.but(page=view.page)), "section": "relations"}
    return {"section": "performance" if check in (f"{source}_performance" for source in timeline.SOURCES) else "checks"}


def _harm(selection: Selection, track: Track, segment: str) -> list[cards.Card]:
    """Of the last chunk with an alert."""
    last = selection.last_troubled(segment)
    return cards.harm(selection.causes([last])[last], track.scored[last], segment) if last else []
