"""What a baseline keeps to explain alerts with, and the explaining. It holds counts, and no row."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.config import Monitor
from drift_tasks.config.parts import PERFORMANCE
from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.explain import relations
from drift_tasks.engine.explain.bins import TIME_OF_DAY, Bins, Profile, Sample, crossed, mark_of
from drift_tasks.engine.explain.causes import CAUSES, CAUSES_BY_LABELS, CORRELATIONS, RELATIONS, Causes, Slice, Split
from drift_tasks.engine.explain.conditions import axes_of
from drift_tasks.engine.explain.dependence import Link, find_links
from drift_tasks.engine.explain.harm import LossModel
from drift_tasks.engine.explain.losses import explained_measures
from drift_tasks.engine.explain.slices import locate
from drift_tasks.engine.explain.symptoms import Normal, natural_variation
from drift_tasks.engine.parallel import single_threaded_blas
from drift_tasks.engine.records import SEGMENT_ROWS, SIGNS, Row, Summary

_REFERENCE_VALUES, _CHUNK_VALUES, _WINDOW_VALUES = 1_500_000, 600_000, 8_000_000
_MOST_ROWS, _FEWEST_ROWS, _SEARCHED_ROWS, _CORRELATED_ROWS = 100_000, 5_000, 10_000, 4_000
_SEARCHED_VALUES = 50_000
"""When many columns alert at once, each is searched on fewer rows."""
_MOST_CORRELATED_COLUMNS = 500
_SOMEWHAT_WORSE = 0.25
"""Of the way to the threshold."""


def sample_of(rows: Rows) -> Rows:
    """Call it before the rows are measured: the sample then takes its values from that pass over the columns."""
    width, fair = max(len(rows.roles.watched), 1), rows.sampled()
    if not len(fair):
        return fair
    size = min(max((_REFERENCE_VALUES if rows.is_reference else _CHUNK_VALUES) // width, _FEWEST_ROWS), _MOST_ROWS)
    size_of_many = max(_WINDOW_VALUES // width // rows.n_chunks, _FEWEST_ROWS // 2)
    sample = fair.sample(size) if rows.is_reference else fair.thinned(min(size, size_of_many))
    if not rows.columns.rows_to_gather:
        return sample
    positions, places = np.unique(np.r_[sample.positions], return_inverse=True)
    sample = replace(sample, columns=rows.columns.only(positions), positions=places)
    rows.columns.fill(sample.columns)
    return sample


@dataclass(frozen=True)
class Explainer:
    """That of a baseline of format 1 is empty."""

    bins: dict[str, Bins] = field(default_factory=dict)
    counts: dict[str, np.ndarray] = field(default_factory=dict)
    marks: dict[str, int] = field(default_factory=dict)
    """Of each column's profile. Once a column has another normal, what is kept here about it no longer holds."""
    variation: dict[str, float] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    correlated: list[str] = field(default_factory=list)
    correlations: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    models: list[LossModel] = field(default_factory=list)
    usual: dict[str, list[float]] = field(default_factory=dict)
    """The reference's value of each realized metric, by `_weekdays`."""

    @classmethod
    @np.errstate(all="ignore")
    def fit(
        cls, monitor: Monitor, rows: Rows, profiles: Mapping[str, Any], metrics: set[str], table: pa.Table
    ) -> "Explainer":
        """From the reference's `sample_of` and its measurements."""
        roles, sample = rows.roles, Sample(rows, {})
        names = [name for name in _columns(roles) if sample.has(name)]
        names += [TIME_OF_DAY] * (sample.add_hours(monitor) is not None)
        by_chunk, chunk = {}, rows.chunk.astype(np.intp)
        for name in names:
            column = sample.column(name)
            bins = sample.bins[name] = (
                Bins.of_numbers(column) if isinstance(column, np.ndarray) else Bins.of_levels(column)
            )
            by_chunk[name] = crossed(chunk, sample.places(name), (rows.n_chunks, bins.size))
        features = [name for name in names if name in roles.features]
        correlated = [name for name in features if sample.bins[name].is_ordered][:_MOST_CORRELATED_COLUMNS]
        if len(correlated) < 2 or RELATIONS.isdisjoint(metrics):
            correlated = []
        with single_threaded_blas():
            links = find_links(sample, [name for name in names if name not in roles.personal])
            usual = (
                relations.correlations([sample.numbers(name) for name in correlated])
                if correlated
                else np.zeros((0, 0))
            )
        weekdays = _weekdays(monitor, rows)
        models = (LossModel.fit(sample, features, measure, weekdays) for measure in explained_measures(roles, metrics))
        return cls(
            sample.bins,
            {name: counts.sum(axis=0) for name, counts in by_chunk.items()},
            {name: mark_of(profiles[name]) for name in names if name in profiles},
            {name: natural_variation(counts) for name, counts in by_chunk.items()},
            links,
            correlated,
            usual.astype(np.float32),
            list(filter(None, models)),
            _usual_performance(table, weekdays),
        )

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> "Explainer":
        stored["bins"] = {name: Bins(**bins) for name, bins in stored["bins"].items()}
        stored["links"] = [Link(*link) for link in stored["links"]]
        stored["models"] = [LossModel.restore(model) for model in stored["models"]]
        return cls(**stored)

    def for_labels(self, target: str | None) -> "Explainer":
        """Only what explains the alerts that labels bring."""
        links = [link for link in self.links if target in (link.x, link.y)]
        return replace(self, links=links, correlated=[], correlations=np.zeros((0, 0)))

    @property
    def followed(self) -> list[tuple[str, str]]:
        return relations.closest_pairs(self.correlated, self.correlations)

    @np.errstate(all="ignore")
    def follow(self, rows: Rows) -> list[Summary]:
        """Each chunk's correlations of the reference's closest pairs, so that charts show the time before an alert."""
        sample = Sample(rows.thinned(_CORRELATED_ROWS) if len(rows) else rows, {})
        pairs = [pair for pair in self.followed if all(map(sample.has, pair))]
        if not pairs:
            return []
        names = list(dict.fromkeys(name for pair in pairs for name in pair))
        values, summaries = np.array([sample.numbers(name) for name in names]), []
        for index, span in zip(rows.index.tolist(), sample.rows.spans, strict=True):
            now = relations.correlations(values[:, span])
            found = [[x, y, round(float(now[names.index(x), names.index(y)]), 3)] for x, y in pairs]
            if found := [one for one in found if one[2] == one[2]]:
                summaries.append(Summary(CORRELATIONS, index, "", {"pairs": found}))
        return summaries

    @np.errstate(all="ignore")
    def explain(
        self, monitor: Monitor, table: pa.Table, rows: Rows, sample: Rows, profiles: Mapping[str, Any]
    ) -> list[Summary]:
        """The causes of the table's alerts, from the rows that gave it, their `sample_of` and the profiles in force."""
        if not (notable := self.notable(table)):
            return []
        errors = table.filter((pc.field("status") == "error") & (pc.field("feature") != "")).to_pylist()
        sample.columns.refused |= {row["feature"]: row["note"] for row in errors}
        sizes, summaries = rows.sampled().total_sizes.tolist(), []
        for (chunk, by_labels), found in notable.items():
            causes = self._causes(monitor, sample.only_chunks([chunk]), sizes[chunk], found, profiles)
            summaries += causes.to_summaries(CAUSES_BY_LABELS if by_labels else CAUSES, chunk)
        return summaries

    def _causes(
        self, monitor: Monitor, rows: Rows, n_rows: int, notable: list[Row], profiles: Mapping[str, Any]
    ) -> Causes:
        alerts = [row for row in notable if row["status"] == "alert"]
        sample, metrics_of = Sample(rows, self.bins), defaultdict(set)
        names = list(filter(sample.has, (name for name in _columns(rows.roles) if name in profiles)))
        for row in alerts:
            if row["metric"] not in PERFORMANCE and row["feature"] in names:
                metrics_of[row["feature"]].add(row["metric"])
        overall = {row["feature"] for row in alerts if not row["segment"]}
        with single_threaded_blas():
            slices = {one.feature: one for one in self._slices(monitor, rows, n_rows, metrics_of, overall, profiles)}
            pairs = []
            names = [name for name in self.correlated if sample.has(name) and self._holds(name, profiles)]
            if len(names) > 1 and any(row["metric"] in RELATIONS for row in alerts):
                places = [self.correlated.index(name) for name in names]
                before = self.correlations[np.ix_(places, places)]
                pairs = relations.changed_pairs(sample, names, before, self.links, self.counts)
        drifting = [name for name in metrics_of if name in rows.roles.features and name in self.bins]
        harms = [model.harm(sample, drifting, self.counts) for model in self.models]
        return Causes(
            slices,
            pairs,
            [one for one in harms if one and one.by_feature],
            list(self._splits(sample, notable, _weekdays(monitor, rows)[0])),
        )

    def _slices(
        self,
        monitor: Monitor,
        rows: Rows,
        n_rows: int,
        metrics_of: dict[str, set[str]],
        overall: set[str],
        profiles: Mapping[str, Any],
    ) -> Iterator[Slice]:
        if not metrics_of:
            return
        size = min(max(_SEARCHED_VALUES // len(metrics_of), _FEWEST_ROWS // 2), _SEARCHED_ROWS)
        roles, sample = rows.roles, Sample(rows.sample(size), self.bins)
        inputs = [name for name in _columns(roles) if name not in roles.outputs and sample.has(name)]
        hours = sample.add_hours(monitor)
        axes = list(axes_of(monitor, sample, inputs, hours))
        partners = {name for name in inputs if self._holds(name, profiles)} | (
            set() if hours is None else {TIME_OF_DAY}
        )
        suspects = {name for name in metrics_of if roles.watched[name] == "continuous"}
        emptied = {name for name, metrics in metrics_of.items() if "missing_rate" in metrics}
        broken = {name for name in suspects if not metrics_of[name].isdisjoint(SIGNS)}
        for name, metrics in metrics_of.items():
            # One fault often breaks several columns in the same rows. That they mark each other's rows says nothing.
            alike = emptied if name in emptied else set()
            others = [axis for axis in axes if axis.name != name and not {name, axis.name} <= broken]
            others = [axis.without_missing() if axis.name in alike else axis for axis in others]
            found = locate(
                name, sample, n_rows, self._normal(name, partners - alike, profiles), metrics, others, suspects
            )
            if found.scope == "everywhere" and name not in overall:
                found = Slice(name, "unknown", "only segments alert")
            yield found

    def _normal(self, name: str, partners: set[str], profiles: Mapping[str, Any]) -> Normal:
        profile: Profile = profiles[name]
        if not self._holds(name, profiles):
            bins = Bins.of_profile(profile)
            return Normal(bins, bins.count(profile), profile, None, 0.0)
        links = [link.towards(name) for link in self.links if name in (link.x, link.y)]
        links = [link for link in links if link.x in partners]
        return Normal(self.bins[name], self.counts[name], profile, links, self.variation[name])

    def _holds(self, name: str, profiles: Mapping[str, Any]) -> bool:
        return name in self.bins and (name not in profiles or self.marks.get(name) == mark_of(profiles[name]))

    def _splits(self, sample: Sample, notable: list[Row], weekday: int) -> Iterator[Split]:
        version = sample.rows.roles.version
        if (
            version in self.bins
            and sample.has(version)
            and (sample.places(version) == self.bins[version].size - 2).any()
        ):
            return  # what a new version does worse is neither of the two
        for model in self.models:
            metric = f"realized_{model.measure}"
            row = next((row for row in notable if (row["metric"], row["segment"]) == (metric, "")), None)
            before = self.usual[metric][weekday] if metric in self.usual else np.nan
            if (
                row
                and np.isfinite(before)
                and (split := model.split(sample, before, row["value"], row["n_rows"], weekday))
            ):
                yield split

    def notable(self, table: pa.Table) -> dict[tuple[int, bool], list[Row]]:
        """The measurements that call for causes: alerts, and performance on its way to one.

        They go by chunk and by whether they need labels. Those are explained apart, as they are if labels come late.
        """
        is_explained = (pc.field("feature") != "") | pc.field("metric").isin([*PERFORMANCE, *RELATIONS])
        is_notable = (pc.field("status") == "alert") & is_explained & (pc.field("metric") != SEGMENT_ROWS)
        is_split = pc.field("metric").isin(pa.array([f"realized_{one.measure}" for one in self.models], pa.string()))
        is_notable |= is_split & (pc.field("segment") == "") & (pc.field("severity") > _SOMEWHAT_WORSE)
        found = defaultdict(list)
        for row in table.filter(is_notable).to_pylist():
            found[row["chunk_index"], row["needs_target"]].append(row)
        return found


def _weekdays(monitor: Monitor, rows: Rows) -> np.ndarray:
    """That of each chunk, or 0 for all unless each weekday has a normal of its own."""
    return rows.periods.calendar[rows.index, 1] if monitor.by_weekday and rows.periods else np.zeros(rows.n_chunks, int)


def _usual_performance(table: pa.Table, weekdays: np.ndarray) -> dict[str, list[float]]:
    table = table.filter(pc.field("needs_target") & (pc.field("segment") == "") & pc.field("value").is_valid())
    usual = {}
    for metric in PERFORMANCE.intersection(table["metric"].unique().to_pylist()):
        rows = table.filter(pc.field("metric") == metric)
        chunk, value, n = (rows[name].to_numpy() for name in ("chunk_index", "value", "n_rows"))
        usual[metric] = (np.bincount(weekdays[chunk], value * n, 7) / np.bincount(weekdays[chunk], n, 7)).tolist()
    return dict(sorted(usual.items()))


def _columns(roles: Roles) -> list[str]:
    """Those of numbers or levels. Each version has its own normal for the model's outputs."""
    own = roles.model_outputs if roles.version else []
    return [name for name in dict.fromkeys([*roles.kinds, *roles.segments, roles.version]) if name and name not in own]
