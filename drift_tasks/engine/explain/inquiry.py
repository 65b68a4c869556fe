"""Works out the causes of one chunk's alerts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from drift_tasks.config import Monitor
from drift_tasks.config.parts import PERFORMANCE
from drift_tasks.engine.explain.bins import TIME_OF_DAY, BinnedRows, Bins, Profile, mark_of
from drift_tasks.engine.explain.causes import RELATIONS, Causes, Harm, Pair, Slice, Split
from drift_tasks.engine.explain.conditions import Axis, axes_of
from drift_tasks.engine.explain.relations import changed_pairs
from drift_tasks.engine.explain.sampling import explained_columns, weekdays_of
from drift_tasks.engine.explain.slices import Locator
from drift_tasks.engine.explain.symptoms import Expectation
from drift_tasks.engine.kinds import KINDS
from drift_tasks.engine.records import SIGNS, Row
from drift_tasks.errors import DataError

if TYPE_CHECKING:
    from drift_tasks.engine.explain.explainer import Explainer

_MOST_ROWS, _FEWEST_ROWS = 10_000, 2_000
_SEARCHED_PAIRS, _FEWEST_COLUMNS = 10_000, 10
"""Of an alerting column and another. Only a table of over 100 columns has more."""
_SEARCHED_VALUES = 50_000
"""When many columns alert at once, each is searched on fewer rows."""
_LEAST_LEAD = 10
_OF_STEPS, _NEARLY_ALL = ("new_code_rate", "extra_digits_rate", "round_rate"), 0.9


@dataclass
class Inquiry:
    monitor: Monitor
    known: "Explainer"
    profiles: Mapping[str, Any]
    """Those in force."""
    sample: BinnedRows
    n_rows: int
    """Of the whole chunk."""
    notable: list[Row]

    def causes(self) -> Causes:
        causes = Causes({one.feature: one for one in self._slices()}, self._pairs())
        with suppress(DataError):  # one of the model's columns cannot be read, as its measurements say
            causes.harms.extend(self._harms())
            causes.splits.extend(self._splits())
        return causes

    @cached_property
    def _alerts(self) -> list[Row]:
        """The most severe first."""
        return sorted(
            (row for row in self.notable if row["status"] == "alert"), key=lambda row: -(row["severity"] or 0)
        )

    @cached_property
    def _columns(self) -> list[str]:
        return list(filter(self.sample.has, explained_columns(self.sample.rows.roles)))

    @cached_property
    def _metrics_of(self) -> dict[str, set[str]]:
        """The metrics that alert on each column."""
        found, roles = defaultdict(set), self.sample.rows.roles
        names = self.profiles.keys() & {*self._columns, *roles.unstructured, *roles.keys_and_dates}
        for row in self._alerts:
            if row["metric"] not in PERFORMANCE and row["feature"] in names:
                found[row["feature"]].add(row["metric"])
        return found

    @cached_property
    def _searched(self) -> tuple[BinnedRows, list[Axis]]:
        """The rows that slices are looked for in, and what conditions can be put on."""
        size = min(max(_SEARCHED_VALUES // max(len(self._metrics_of), 1), _FEWEST_ROWS), _MOST_ROWS)
        rows = self.sample.rows
        sample = BinnedRows(rows.sample(size), self.known.bins)
        inputs = [name for name in self._columns if name not in rows.roles.outputs]
        return sample, list(axes_of(self.monitor, sample, inputs, sample.add_hours(self.monitor)))

    def _slices(self) -> Iterator[Slice]:
        most = max(_SEARCHED_PAIRS // max(len(self._columns), 1), _FEWEST_COLUMNS)
        for place, name in enumerate(self._metrics_of):
            yield self.slice_of(name) if place < most else Slice(name, "unknown", "too many columns alert")

    def leads(self) -> list[Slice]:
        """The slices that stand out in columns which do not alert, the clearest first."""
        quiet = [name for name in self._columns if name in self.profiles and name not in self._metrics_of]
        found = (one for one in map(self.slice_of, quiet) if one.strength >= _LEAST_LEAD)
        return sorted(found, key=lambda one: -one.strength)

    def slice_of(self, name: str) -> Slice:
        """The column need not alert."""
        (sample, axes), roles, kinds = self._searched, self.sample.rows.roles, self.sample.rows.roles.watched
        metrics_of, metrics = self._metrics_of, self._metrics_of.get(name, set())
        suspects = {name for name in metrics_of if kinds[name] == "continuous" and metrics_of[name] - RELATIONS}
        emptied = {name for name, metrics in metrics_of.items() if "missing_rate" in metrics}
        broken = {name for name in suspects if metrics_of[name] & set(SIGNS) - RELATIONS} - self._on_other_steps
        # One fault often breaks several columns in the same rows. That they mark each other's rows says nothing.
        alike = emptied if name in emptied else set()
        others = [axis for axis in axes if axis.name != name and not {name, axis.name} <= broken]
        others = [axis.without_missing() if axis.name in alike else axis for axis in others]
        has_medians = kinds[name] == "continuous" and name not in roles.personal and metrics != {"missing_rate"}
        locator = Locator(name, self.n_rows, others, suspects, sample.numbers(name) if has_medians else None)
        if name in self._columns:
            found = locator.of_values(sample, self._normal(name, self._partners - alike), metrics)
        else:
            marked = KINDS[kinds[name]].marked(sample.rows, name, self.profiles[name], metrics)
            found = locator.of_marked(marked)
        is_overall = any(row["feature"] == name and not row["segment"] for row in self._alerts)
        return found if is_overall or found.scope != "everywhere" else Slice(name, "unknown", "only segments alert")

    @cached_property
    def _on_other_steps(self) -> set[str]:
        """The columns in which nearly all values are new ones, as after a revaluation. That marks no rows."""
        return {row["feature"] for row in self._alerts if row["metric"] in _OF_STEPS and row["value"] > _NEARLY_ALL}

    @cached_property
    def _partners(self) -> set[str]:
        """The columns that can tell what to expect of another."""
        return {axis.name for axis in self._searched[1] if axis.name == TIME_OF_DAY or self._holds(axis.name)}

    def _normal(self, name: str, partners: set[str]) -> Expectation:
        known, profile = self.known, self.profiles[name]
        if not self._holds(name):
            bins = Bins.of_profile(profile)
            return Expectation(bins, bins.count(profile), profile, None, 0.0)
        links = (link.towards(name) for link in known.links if name in (link.x, link.y))
        kept = [link for link in links if link.x in partners]
        return Expectation(known.bins[name], known.counts[name], profile, kept, known.variation[name])

    def _holds(self, name: str) -> bool:
        """Whether what the baseline kept about the column is still its normal."""
        profile: Profile | None = self.profiles.get(name)
        return name in self.known.bins and (profile is None or self.known.marks.get(name) == mark_of(profile))

    def _pairs(self) -> list[Pair]:
        known = self.known
        if RELATIONS.isdisjoint(row["metric"] for row in self._alerts):
            return []
        places = [place for place, name in enumerate(known.correlated) if self.sample.has(name) and self._holds(name)]
        names, usual = [known.correlated[place] for place in places], known.correlations[np.ix_(places, places)]
        return changed_pairs(self.sample, names, usual, known.links, known.counts) if len(names) > 1 else []

    def _harms(self) -> Iterator[Harm]:
        features = self.sample.rows.roles.features
        drifting = [name for name in self._metrics_of if name in features and name in self.known.bins]
        harms = (model.harm(self.sample, drifting, self.known.counts) for model in self.known.models)
        return (harm for harm in harms if harm and harm.by_feature)

    def _splits(self) -> Iterator[Split]:
        if self._has_new_version():  # what that does worse is due to neither inputs nor concept
            return
        weekday = weekdays_of(self.monitor, self.sample.rows)[0]
        of_whole = {row["metric"]: row for row in self.notable if not row["segment"]}
        for model in self.known.models:
            metric = f"realized_{model.measure}"
            if metric not in of_whole or metric not in self.known.usual:
                continue
            row, before = of_whole[metric], self.known.usual[metric][weekday]
            if np.isfinite(before) and (
                split := model.split(self.sample, before, row["value"], row["n_rows"], weekday)
            ):
                is_concept = bool(self._alerts) and split.concept.low > 0
                if is_concept and (surprise := model.surprise(self._searched[0])):
                    split = replace(split, rows=Locator("", self.n_rows, self._searched[1], set()).of_errors(surprise))
                yield split

    def _has_new_version(self) -> bool:
        name = self.sample.rows.roles.version
        if not (name and name in self.known.bins):
            return False
        return not self.known.counts[name][self.sample.places(name)].all()
