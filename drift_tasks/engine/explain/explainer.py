"""What a baseline keeps to explain alerts with, and the explaining. It holds counts, and no row."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.config import Monitor
from drift_tasks.config.parts import PERFORMANCE
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.explain import relations, telling
from drift_tasks.engine.explain.bins import TIME_OF_DAY, BinnedRows, Bins, crossed, mark_of
from drift_tasks.engine.explain.causes import CAUSES, CAUSES_BY_LABELS, CORRELATIONS, RELATIONS
from drift_tasks.engine.explain.dependence import Link, find_links
from drift_tasks.engine.explain.harm import LossModel
from drift_tasks.engine.explain.inquiry import Inquiry
from drift_tasks.engine.explain.losses import explained_measures
from drift_tasks.engine.explain.sampling import counted_part, explained_columns, sample_of, weekdays_of
from drift_tasks.engine.explain.symptoms import natural_variation
from drift_tasks.engine.parallel import single_threaded_blas
from drift_tasks.engine.records import SEGMENT_ROWS, Row, Summary

_CORRELATED_ROWS = 2_000
_MOST_CORRELATED_COLUMNS = 500
_SOMEWHAT_WORSE = 0.25
"""Of the way to the threshold."""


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
    """The reference's value of each realized metric, by `weekdays_of`."""

    @classmethod
    @np.errstate(all="ignore")
    def fit(
        cls, monitor: Monitor, rows: Rows, profiles: Mapping[str, Any], metrics: set[str], table: pa.Table
    ) -> Explainer:
        """From the reference's `sample_of` and its measurements."""
        roles, sample = rows.roles, BinnedRows(counted_part(rows), {})
        names = [name for name in explained_columns(roles) if sample.has(name)]
        names += [TIME_OF_DAY] * (sample.add_hours(monitor) is not None)
        sample.bins.update({name: Bins.of(sample.column(name)) for name in names})
        chunk = sample.rows.chunk.astype(np.intp)
        by_chunk = {
            name: crossed(chunk, sample.places(name), (rows.n_chunks, sample.bins[name].size)) for name in names
        }
        features = [name for name in names if name in roles.features]
        correlated = [name for name in features if sample.bins[name].is_ordered][:_MOST_CORRELATED_COLUMNS]
        if len(correlated) < 2 or RELATIONS.isdisjoint(metrics):
            correlated = []
        weekdays = weekdays_of(monitor, rows)
        performance = _usual_performance(table, weekdays)
        if any(value < 0.5 for value in performance.get("realized_roc_auc", ())):  # scores that fall with the chance
            metrics = metrics - {"realized_roc_auc", "estimated_roc_auc"}
        watches_columns, labelled = not metrics <= {*PERFORMANCE, "missing_rate"}, BinnedRows(rows, sample.bins)
        with single_threaded_blas():
            links = find_links(sample, [name for name in names if name not in roles.personal and watches_columns])
            usual = relations.correlations(np.reshape([sample.numbers(name) for name in correlated], (-1, len(sample))))
            models = [LossModel.fit(labelled, features, one, weekdays) for one in explained_measures(roles, metrics)]
        return cls(
            sample.bins,
            {name: counts.sum(axis=0) for name, counts in by_chunk.items()},
            {name: mark_of(profiles[name]) for name in names if name in profiles},
            {name: natural_variation(counts) for name, counts in by_chunk.items()},
            links,
            correlated,
            usual.astype(np.float32),
            list(filter(None, models)),
            performance,
        )

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> Explainer:
        stored["bins"] = {name: Bins(**bins) for name, bins in stored["bins"].items()}
        stored["links"] = [Link(*link) for link in stored["links"]]
        stored["models"] = [LossModel.restore(model) for model in stored["models"]]
        return cls(**stored)

    def for_labels(self, target: str | None) -> Explainer:
        """Only what explains the alerts that labels bring."""
        links = [link for link in self.links if target in (link.x, link.y)]
        return replace(self, links=links, correlated=[], correlations=np.zeros((0, 0)))

    @property
    def followed(self) -> list[tuple[str, str]]:
        return relations.closest_pairs(self.correlated, self.correlations)

    @np.errstate(all="ignore")
    def follow(self, rows: Rows) -> list[Summary]:
        """Each chunk's correlations of the reference's closest pairs, so that charts show the time before an alert."""
        sample = BinnedRows(rows.thinned(_CORRELATED_ROWS) if len(rows) else rows, {})
        pairs = [pair for pair in self.followed if all(map(sample.has, pair))]
        if not pairs:
            return []
        names = list(dict.fromkeys(name for pair in pairs for name in pair))
        values, summaries = np.array([sample.numbers(name) for name in names]), []
        with single_threaded_blas():
            matrices = [relations.correlations(values[:, span]) for span in sample.rows.spans]
        for index, now in zip(rows.index.tolist(), matrices, strict=True):
            found = ((x, y, float(now[names.index(x), names.index(y)])) for x, y in pairs)
            if known := [[x, y, round(value, 3)] for x, y, value in found if np.isfinite(value)]:
                summaries.append(Summary(CORRELATIONS, index, "", {"pairs": known}))
        return summaries

    @np.errstate(all="ignore")
    def explain(
        self, monitor: Monitor, table: pa.Table, rows: Rows, sample: Rows, profiles: Mapping[str, Any]
    ) -> list[Summary]:
        """The causes of the table's alerts, from the rows that gave it, their `sample_of` and the profiles in force."""
        if not (notable := self.notable(table)):
            return []
        _refuse_errors(table, sample)
        sizes, summaries = rows.sampled().total_sizes.tolist(), []
        with single_threaded_blas():
            for (chunk, by_labels), found in notable.items():
                own = BinnedRows(sample.only_chunks([chunk]), self.bins)
                causes = Inquiry(monitor, self, profiles, own, sizes[chunk], found).causes()
                summaries += causes.to_summaries(CAUSES_BY_LABELS if by_labels else CAUSES, chunk)
        return summaries

    @np.errstate(all="ignore")
    def leads(self, monitor: Monitor, table: pa.Table, rows: Rows, profiles: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Records of the slices that stand out in columns which do not alert. `rows` gave the table."""
        sample, sizes, found = sample_of(rows), rows.sampled().total_sizes.tolist(), []
        _refuse_errors(table, sample)
        with single_threaded_blas():
            for chunk in np.flatnonzero(sample.sizes).tolist():
                own = table.filter(pc.field("chunk_index") == chunk)
                alerts = own.filter(pc.field("status") == "alert").to_pylist()
                inquiry = Inquiry(
                    monitor, self, profiles, BinnedRows(sample.only_chunks([chunk]), self.bins), sizes[chunk], alerts
                )
                found += [telling.lead(own.slice(0, 1).to_pylist()[0], one) for one in inquiry.leads()]
        return found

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


def _refuse_errors(table: pa.Table, sample: Rows) -> None:
    """A column that could not be measured is no part of a cause."""
    errors = table.filter((pc.field("status") == "error") & (pc.field("feature") != "")).to_pylist()
    sample.columns.refused |= {row["feature"]: row["note"] for row in errors}


def _usual_performance(table: pa.Table, weekdays: np.ndarray) -> dict[str, list[float]]:
    table = table.filter(pc.field("needs_target") & (pc.field("segment") == "") & pc.field("value").is_valid())
    usual = {}
    for metric in PERFORMANCE.intersection(table["metric"].unique().to_pylist()):
        rows = table.filter(pc.field("metric") == metric)
        chunk, value, n = (rows[name].to_numpy() for name in ("chunk_index", "value", "n_rows"))
        usual[metric] = (np.bincount(weekdays[chunk], value * n, 7) / np.bincount(weekdays[chunk], n, 7)).tolist()
    return dict(sorted(usual.items()))
