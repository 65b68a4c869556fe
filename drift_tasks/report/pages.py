"""The overview, a monitor and a feature as HTML, for Airflow and for the standalone report alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from markupsafe import Markup

from drift_tasks.alerts.digest import listing
from drift_tasks.history import page_queries, queries
from drift_tasks.history.spreadsheet import to_csv
from drift_tasks.history.store import History
from drift_tasks.report import findings, timeline
from drift_tasks.report.charts import distributions, relations, series
from drift_tasks.report.charts.heat_map import heat_map
from drift_tasks.report.fates import Fate
from drift_tasks.report.markup import render
from drift_tasks.report.selection import Selection
from drift_tasks.report.state import State, states_of
from drift_tasks.report.timeline import Tally, Track, is_performance
from drift_tasks.report.view import MOST_CHUNKS, USUAL_CHUNKS, View

_FEATURES_ON_A_PAGE = 25
_WORST_FEATURES = 4
_MOST_CELLS = 4
_MOST_INCIDENTS = 50
_MOST_BASELINES = 10
_RELATIONS = ("reconstruction_error", "domain_classifier")


def overview(
    history: History, monitors: Sequence[Any], now: datetime, home: str, fates: Mapping[str, Fate | None] | None = None
) -> Markup:
    """These rows of `queries.monitors`, most urgent first."""
    states = states_of(history, monitors, now, fates)
    names: dict[str, dict[str, None]] = {monitor.name: {} for monitor in monitors}
    for row in sorted(queries.incidents(history, open_only=True), key=lambda row: -row.severity):
        names.get(row.monitor, {})[findings.incident_name(row)] = None
    removed = {state.monitor.name for state in states if state.badges[0].kind == "removed"}
    incidents = {monitor: listing(list(found)) for monitor, found in names.items() if found and monitor not in removed}
    return render(
        "overview.html", states=sorted(states, key=lambda state: state.urgency), incidents=incidents, home=home
    )


def csv_pieces(selection: Selection, **wanted: str | None) -> Iterator[str]:
    """The measurements of the chunks on screen. The byte order mark tells Excel that the text is UTF-8."""
    yield "\ufeff" + to_csv(queries.STORED_MEASUREMENT.empty_table())
    for table in page_queries.measurement_slices(selection.history, selection.monitor.name, selection.chunks, **wanted):
        yield to_csv(table).partition("\n")[2]


@dataclass
class MonitorPages:
    """Every view of one selection."""

    selection: Selection
    now: datetime
    link: Callable[[View], str | None]
    """The address of a view, or None if there is no such page."""
    home: str | None = None
    """The overview's address. Without one there is no server, and so no choice of dates or chunk and no paging."""
    fates: Mapping[str, Fate | None] | None = None

    def render(self, view: View) -> Markup:
        tallies = [tally for tally in self.selection.tallies if tally.segment == view.segment]
        columns = timeline.columns_worst_first(tallies)
        related = [tally for tally in self.selection.tallies if view.feature in ("", tally.feature)]
        shared = {
            "view": view,
            "link": self.link,
            "home": self.home,
            "selection": self.selection,
            "state": self._state,
            "columns": columns,
            "segments": timeline.worst_first(related, "segment"),
            "ranges": {30: "30", USUAL_CHUNKS: str(USUAL_CHUNKS), 365: "365", MOST_CHUNKS: "All"},
        }
        if not tallies or (view.feature and view.feature not in columns):
            return render("nothing.html", **shared)
        if view.feature:
            return render("feature.html", **shared, **self._feature(view, tallies))
        return render("monitor.html", **shared, **self._monitor(view, tallies, columns), **self._records)

    @cached_property
    def _state(self) -> State:
        return states_of(self.selection.history, [self.selection.monitor], self.now, self.fates)[0]

    @cached_property
    def _incidents(self) -> queries.Rows:
        return queries.incidents(self.selection.history, self.selection.monitor.name)

    @cached_property
    def _records(self) -> dict[str, Any]:
        selection = self.selection
        start, end = selection.chunks[0].chunk_start, selection.chunks[-1].chunk_start
        begun = [row for row in self._incidents if row.first_seen <= end]
        still_open = sorted((row for row in begun if not row.resolved_at), key=lambda row: -row.severity)
        past = [row for row in begun if row.resolved_at and row.last_seen >= start]
        used = {chunk.baseline_id for chunk in selection.chunks}
        baselines = [row for row in queries.baselines(selection.history, selection.monitor.name) if row.id in used]
        return {
            "open": findings.describe_incidents(selection, still_open[:_MOST_INCIDENTS]),
            "past": findings.describe_incidents(selection, past[:_MOST_INCIDENTS]),
            "n_open": len(still_open),
            "n_past": len(past),
            "baselines": baselines[::-1][:_MOST_BASELINES],
            "span_text": timeline.span_text,
            "moment_text": timeline.moment_text,
        }

    def _monitor(self, view: View, tallies: list[Tally], columns: Mapping[str, int]) -> dict[str, Any]:
        size = _FEATURES_ON_A_PAGE if self.home else len(columns) + 1
        first = min(view.page - 1, max(len(columns) - 1, 0) // size) * size
        shown = list(columns)[first : first + size]
        worst = [name for name in shown[:_WORST_FEATURES] if columns[name]]
        measures = timeline.performance_checks(tallies)
        cells = [cell for _, cell in measures if cell]

        track = self.selection.track(view.segment, {"", *shown, *cells})
        scored = track.by_check()
        reference = self.selection.reference_track(view.segment, {"", *worst, *cells[:_MOST_CELLS]}).by_check()
        heat, rows = heat_map(track, shown)
        whole = [metric for metric in _metrics_of("", tallies) if metric not in _RELATIONS]
        drawn = [check for check in measures if not check[1] or check[1] in cells[:_MOST_CELLS]]
        return {
            "heat_map": heat,
            "row_links": [self._behind(view, *row) for row in rows],
            "paging": {"first": first, "last": first + len(shown), "page": first // size + 1},
            "readings": findings.readings(scored, reference, [measure for measure, cell in measures if not cell]),
            "performance": {check: series.performance_chart(scored, reference, *check) for check in drawn},
            "n_cells": len(cells),
            "relations": {
                metric: series.metric_chart(scored, reference, metric, "")
                for metric in _RELATIONS
                if scored[metric, ""].points
            },
            "blame": self._blame(view, scored["reconstruction_error", ""]),
            "worst": {
                (name, metric): series.metric_chart(scored, reference, metric, name)
                for name in worst
                for metric in _metrics_of(name, tallies)[:1]
            },
            "whole": {metric: series.metric_chart(scored, reference, metric, "") for metric in whole},
        }

    def _behind(self, view: View, check: str, feature: str) -> str | None:
        """Where a row of the heat map leads: to an address, or to the id of a section of the same page."""
        if feature:
            return self.link(view.but(feature=feature))
        if check == "reconstruction_error" and self.home:
            return f"{self.link(view.but(page=view.page))}#relations"
        return "relations" if check in _RELATIONS else "performance" if check.endswith(" performance") else "checks"

    def _blame(self, view: View, track: Track) -> dict[str, Any] | None:
        slot = track.focus(view.chunk, [point.chunk for point in track.points if point.value is not None])
        if slot is None or slot.key is None:
            return None
        shares = self.selection.summaries(view.segment, "", [slot.key]).get(slot.key, {}).get("contributions")
        return {"slot": slot, "figure": shares and relations.contributions(shares, slot.key in track.alerting())}

    def _feature(self, view: View, tallies: list[Tally]) -> dict[str, Any]:
        selection, name = self.selection, view.feature
        track = selection.track(view.segment, [name])
        scored, reference = track.by_check(), selection.reference_track(view.segment, [name]).by_check()
        summaries = selection.summaries(view.segment, name)
        shapes = None
        if (slot := track.focus(view.chunk, summaries)) and slot.key is not None:
            usual, alerting = selection.reference_summary(view.segment, name, slot.key), track.alerting()
            shapes = {
                "over_time": distributions.over_time(track, summaries, usual),
                "comparison": distributions.comparison(slot, summaries[slot.key], usual, slot.key in alerting),
                "slot": slot,
                "choices": {one: one.key in alerting for one in reversed(track.slots) if one.key in summaries},
                "notes": findings.notes_on(track, slot.key),
            }
        own = [row for row in self._incidents if row.name == name and not row.resolved_at]
        return {
            "open": findings.describe_incidents(selection, own),
            "shapes": shapes,
            "metrics": {
                metric: series.metric_chart(scored, reference, metric, name) for metric in _metrics_of(name, tallies)
            },
        }


def _metrics_of(feature: str, tallies: Sequence[Tally]) -> list[str]:
    own = (tally for tally in tallies if tally.feature == feature and not is_performance(tally.metric))
    return list(timeline.worst_first(own, "metric"))
