"""`results.plot()`: the pages' charts, from results in memory."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import plotly.graph_objects as go
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.errors import ConfigError, suggestion
from drift_tasks.report import timeline
from drift_tasks.report.charts import distributions, relations, series
from drift_tasks.report.charts.heat_map import heat_map
from drift_tasks.report.charts.stack import stack
from drift_tasks.report.charts.style import Figure
from drift_tasks.report.glossary import Entry, describe, describe_measure
from drift_tasks.report.timeline import POINT_FIELDS, Point, ShownChunk, Tally, Track

if TYPE_CHECKING:
    from drift_tasks.engine.results import Results

KINDS = ("heatmap", "metric", "performance", "distribution", "comparison", "contributions", "scatter")
_MOST_PANELS = 12
_MOST_ROWS = 40
_MOST_DOTS = 2000
Names = str | Sequence[str] | None
Panels = list[tuple[str, Figure]]


def plot(
    results: "Results",
    kind: str | None = None,
    *,
    metric: Names = None,
    feature: Names = None,
    chunk: int | None = None,
    segment: str = "",
) -> go.Figure:
    """A Plotly figure. With no `kind`: the metrics over time if a metric or feature is named, else the heat map.

    `chunk` is a `chunk_index`, for the kinds that show one chunk. The default is the last that alerts, or the last.
    """
    kind = kind or ("metric" if metric or feature else "heatmap")
    _require("kind", [kind], KINDS)
    panels = getattr(_Plots(results, _listed(metric), _listed(feature), chunk, segment), kind)()
    if not panels:
        raise ConfigError(f"these results have nothing for a {kind} plot with this choice of metric and feature")
    return go.Figure(stack(panels)).update_layout(template="none", paper_bgcolor="white", font_color="#1f2633")


class _Plots:
    """One method for each kind."""

    def __init__(self, results: "Results", metrics: list[str], features: list[str], chunk: int | None, segment: str):
        if not len(results.table):
            raise ConfigError("these results have no chunks to plot")
        self.results, self.features, self.chunk, self.segment = results, features, chunk, segment
        tallies = _tallies(results.table)
        _require("segment", [segment], {tally.segment for tally in tallies})
        _require("metric", metrics, {tally.metric for tally in tallies})
        _require("feature", features, {*(tally.feature for tally in tallies), *results.baseline.features} - {""})
        if chunk is not None and chunk not in (indexes := results.table["chunk_index"].unique().to_pylist()):
            raise ConfigError(f"there is no chunk {chunk!r}; chunk_index runs from {min(indexes)} to {max(indexes)}")
        self.tallies = [
            tally
            for tally in tallies
            if tally.segment == segment
            and (not metrics or tally.metric in metrics)
            and (not features or tally.feature in features)
        ]
        self.columns = features or list(timeline.columns_worst_first(self.tallies))

    def heatmap(self) -> Panels:
        shown = self.features or self.columns[:_MOST_ROWS]
        title = (
            "Drift by feature" if shown == self.columns else f"The worst {len(shown)} of {len(self.columns)} features"
        )
        hidden = set(self.columns) - set(shown)
        track = self._track(self.results, [tally for tally in self.tallies if tally.feature not in hidden])
        return [(title, heat_map(track, shown)[0])] if track.points else []

    def metric(self) -> Panels:
        worst = sorted(self.tallies, key=lambda tally: (-tally.troubles, -(tally.severity or 0)))
        shown = worst if self.features else worst[:_MOST_PANELS]
        track = self._with_reference(shown)
        panels = [
            (_title(describe(tally.metric), tally.feature), series.metric_chart(track.of(tally.metric, tally.feature)))
            for tally in shown
        ]
        if len(shown) < len(worst):
            panels[0] = f"{panels[0][0]} (the worst {len(shown)} of {len(worst)} charts follow)", panels[0][1]
        return panels

    def performance(self) -> Panels:
        track = self._with_reference([tally for tally in self.tallies if timeline.is_performance(tally.metric)])
        chosen = timeline.performance_checks(self.tallies)
        return [
            (_title(describe_measure(measure), cell), series.performance_chart(track, measure, cell))
            for measure, cell in chosen
        ]

    def distribution(self) -> Panels:
        return [
            (name, distributions.over_time(self._feature_track(name), summaries, self._reference_summary(name)))
            for name in self.features or self.columns[:_MOST_PANELS]
            if distributions.can_draw_over_time(summaries := self._summaries(self.results, name))
        ]

    def comparison(self) -> Panels:
        panels = []
        for name in self.features or self.columns[:_MOST_PANELS]:
            track, summaries = self._feature_track(name), self._summaries(self.results, name)
            if distributions.can_draw(summaries) and (chunk := self._focus(track, summaries)) is not None:
                charts = distributions.comparison(track, summaries, {chunk: self._reference_summary(name)})
                panels.append((name, charts.at(chunk)))
        return panels

    def contributions(self) -> Panels:
        track, summaries = self._reconstruction_track(), self._summaries(self.results, "")
        if (chunk := self._focus(track, summaries)) is None:
            return []
        figure = relations.contributions(track, summaries, [chunk]).at(chunk)
        title = (
            "Share of the rise in reconstruction error"
            if figure["data"][0]["x"]
            else "Reconstruction error did not rise"
        )
        return [(f"{title}, {track.scored[chunk].title}", figure)]

    def scatter(self) -> Panels:
        """With no features named, the two behind most of the reconstruction error."""
        sample = self.results.baseline.sample
        if sample is None or self.results.data is None:
            raise ConfigError("a scatter needs rows: fit and score frames in this process, then plot those results")
        if self.segment:
            raise ConfigError("a scatter shows whole chunks; leave segment out")
        track = self._reconstruction_track()
        chunk = self._focus(track, track.scored)
        assert chunk is not None
        numeric = [name for name, kind in self.results.baseline.features.items() if kind == "continuous"]
        shares = self._summaries(self.results, "").get(chunk, {}).get("contributions", {})
        names = self.features or sorted(numeric, key=lambda name: -shares.get(name, 0))[:2]
        rows = self.results.chunk_rows(chunk)
        if len(set(names)) != 2 or not set(names) <= set(numeric) & set(rows.column_names):
            raise ConfigError(f"a scatter needs two continuous features, as in feature={numeric[:2]}")
        figure = relations.scatter(_dots(sample.select(names)), _dots(rows.select(names)), track.scored[chunk].title)
        return [(f"{names[1]} against {names[0]}", figure)]

    def _track(self, results: "Results", tallies: list[Tally]) -> Track:
        table = results.table
        bounds = table.group_by("chunk_index").aggregate([("chunk_start", "min"), ("chunk_end", "max")])
        bounds = bounds.sort_by("chunk_index").select(["chunk_index", "chunk_start_min", "chunk_end_max"])
        slots = timeline.slots_of([ShownChunk(*row) for row in _rows(bounds)], results.baseline.monitor.zone)
        checks = {(tally.metric, tally.feature) for tally in tallies}
        features = pa.array({feature for _, feature in checks}, pa.string())
        table = table.filter((pc.field("segment") == self.segment) & pc.field("feature").isin(features))
        points = map(Point._make, _rows(table.select(["chunk_index", *POINT_FIELDS])))
        return Track(slots, [point for point in points if (point.metric, point.feature) in checks])

    def _with_reference(self, tallies: list[Tally]) -> Track:
        reference = self._track(self.results.baseline.reference, tallies)
        return replace(self._track(self.results, tallies), reference=reference)

    def _feature_track(self, name: str) -> Track:
        return self._track(self.results, [tally for tally in self.tallies if tally.feature == name])

    def _reconstruction_track(self) -> Track:
        return self._track(self.results, [Tally(self.segment, "reconstruction_error", "", 0, None)])

    def _focus(self, track: Track, among: Collection[Any]) -> int | None:
        return track.focus(self.chunk, among) if self.chunk is None or self.chunk in among else None

    def _summaries(self, results: "Results", name: str) -> dict[Any, Any]:
        return {
            one.chunk_index: one.data for one in results.summaries if (one.segment, one.feature) == (self.segment, name)
        }

    def _reference_summary(self, name: str) -> Any:
        return self._summaries(self.results.baseline.reference, name).get(None)


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])


def _require(what: str, names: list[str], known: Collection[str]) -> None:
    choices = f" Choose from {', '.join(map(repr, sorted(known)[:20]))}" + (", …" if len(known) > 20 else ".")
    if unknown := [name for name in names if name not in known]:
        raise ConfigError(
            *(f"there is no {what} {name!r}.{suggestion(str(name), known) or choices}" for name in unknown)
        )


def _tallies(table: pa.Table) -> list[Tally]:
    check = ["segment", "metric", "feature"]
    table = table.append_column("trouble", pc.is_in(table["status"], pa.array(["alert", "error"])))
    totals = table.group_by(check, use_threads=False).aggregate([("trouble", "sum"), ("severity", "max")])
    return [Tally(*row) for row in _rows(totals.select([*check, "trouble_sum", "severity_max"]))]


def _rows(table: pa.Table) -> list[tuple[Any, ...]]:
    return list(zip(*table.to_pydict().values(), strict=True))


def _dots(rows: pa.Table) -> dict[str, list[float]]:
    kept = rows.take(np.linspace(0, len(rows), min(len(rows), _MOST_DOTS), endpoint=False).astype(int))
    return {name: kept[name].cast(pa.float64(), safe=False).to_pylist() for name in rows.column_names}


def _title(entry: Entry, feature: str) -> str:
    return f"{feature}: {entry.title}" if feature else entry.title
