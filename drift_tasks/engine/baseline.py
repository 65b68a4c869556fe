"""The immutable result of fitting, which scores new data and is stored as plain arrays and JSON."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.config import Monitor, Window
from drift_tasks.config.parts import Kind, Problem
from drift_tasks.engine import first_format, versions
from drift_tasks.engine.chunks.chunking import ChunkLayout, chunks_per_run, cut_batch, cut_window
from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.dataset import as_rows
from drift_tasks.engine.chunks.groups import GroupFit, groups_to_score, is_version, profiles_of
from drift_tasks.engine.chunks.notes import about_added, about_chunks
from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.explain.explainer import Explainer
from drift_tasks.engine.explain.sampling import sample_of
from drift_tasks.engine.judging import judge
from drift_tasks.engine.kinds import KINDS
from drift_tasks.engine.measuring import Measured
from drift_tasks.engine.plan import Check, Plan, make_plan
from drift_tasks.engine.problems.classes import Classes
from drift_tasks.engine.records import ORDER, Summary
from drift_tasks.engine.results import Results
from drift_tasks.engine.storage import Unparsed, pack, unpack
from drift_tasks.engine.thresholds.limits import Tolerance
from drift_tasks.engine.thresholds.neighbours import with_neighbours
from drift_tasks.engine.thresholds.segment_changes import segment_changes
from drift_tasks.engine.thresholds.variation import Variation
from drift_tasks.engine.wording import counted
from drift_tasks.errors import ConfigError

log = logging.getLogger(__name__)

FORMAT_VERSION = 2

MoreSummaries = Callable[[list[Measured]], list[Summary]]


@dataclass(frozen=True)
class Fit:
    """All that fitting found. Its fields, and those of its parts, are the stored format."""

    settings: dict[str, Any]
    """The monitor's `fit_settings` at the time. It may be judged by others since."""
    roles: Roles
    default_metrics: list[str]
    learned: dict[tuple[str, str], GroupFit]
    """By segment and weekday; each is "" if it does not apply."""
    small_segments: list[str]
    alpha: float
    """Each check's part of the false-alarm budget."""
    n_rows: int
    min_chunk_sizes: dict[str, int]
    notes: list[str]
    table: pa.Table
    summaries: Iterable[Summary]
    """Scoring reads none of them, and with many segments they are most of the stored text."""
    explainer: Explainer = field(default_factory=Explainer)


class Baseline:
    """What is normal for one monitor. Made by `Monitor.fit`."""

    def __init__(self, monitor: Monitor, fit: Fit, sample: pa.Table | None = None) -> None:
        self.monitor = monitor
        self.sample = sample
        """Some reference rows for scatter plots, after a fit in memory. They are not stored."""
        self.fit = fit

    @cached_property
    def id(self) -> str:
        """A hash of the settings and of all that was learned from the reference."""
        digest = hashlib.sha256(self.monitor.settings_hash.encode())
        digest.update(self._packed)
        return digest.hexdigest()[:16]

    @property
    def n_rows(self) -> int:
        return self.fit.n_rows

    @property
    def problem(self) -> Problem | None:
        return self.fit.roles.problem

    @property
    def features(self) -> dict[str, Kind]:
        return dict(self.fit.roles.features)

    @property
    def columns(self) -> list[str]:
        """The columns that scoring reads."""
        return list(dict.fromkeys([*self.monitor.role_columns, *self.features, *self.fit.roles.keys_and_dates]))

    @property
    def known_columns(self) -> list[str] | None:
        """The reference's columns, if the features were not listed."""
        return self.fit.roles.known and [*self.fit.roles.known, *self.features]

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(check.metric.name for check in self.plan.checks))

    @property
    def notes(self) -> list[str]:
        return list(self.fit.notes)

    @property
    def min_chunk_sizes(self) -> dict[str, int]:
        return dict(self.fit.min_chunk_sizes)

    @property
    def personal(self) -> list[str]:
        """The columns whose values are counted, and never stored or shown."""
        return list(self.fit.roles.personal)

    @property
    def never_null(self) -> list[str]:
        """The model's outputs that every row of the reference has."""
        wholes = [learned.profiles for (segment, _), learned in self.fit.learned.items() if not segment]
        outputs = self.fit.roles.model_outputs
        return [name for name in outputs if all(name in each and each[name].n == each[name].n_rows for each in wholes)]

    @cached_property
    def check_alpha(self) -> float:
        """The chance of a false alarm that each calibrated threshold is set for."""
        fit = self.fit
        if self.monitor.fit_settings() == fit.settings:
            return fit.alpha
        chunks = fit.table.group_by("chunk_index").aggregate([("chunk_start", "min")]).sort_by("chunk_index")
        starts = chunks["chunk_start_min"].cast(pa.int64()).to_numpy() if self._is_timed else None
        n_segments = len({segment for segment, _ in fit.learned if not is_version(segment, fit.roles)})
        return self.plan.alpha(self.monitor, fit.roles, n_segments, chunks_per_run(self.monitor, starts))

    @cached_property
    def learned(self) -> dict[tuple[str, str], GroupFit]:
        """What was learned, under the monitor's budget of today."""
        budget = self.check_alpha, self.fit.alpha
        if budget[0] == budget[1]:
            return self.fit.learned
        return {
            group: replace(
                learned,
                tolerances={check: tolerance.for_budget(*budget) for check, tolerance in learned.tolerances.items()},
            )
            for group, learned in self.fit.learned.items()
        }

    @property
    def _is_timed(self) -> bool:
        return not self.fit.table["chunk_start"].null_count

    def usual_rows(self, duration: timedelta) -> float:
        """How many rows the reference has in so much time. One without times counts as a chunk in any."""
        if not self._is_timed:
            return self.n_rows / len(self.fit.table["chunk_index"].unique())
        first, last = pc.min(self.fit.table["chunk_start"]).as_py(), pc.max(self.fit.table["chunk_end"]).as_py()
        return self.n_rows * duration / max(last - first, duration)

    @property
    def reference(self) -> Results:
        """The reference's own chunks, scored."""
        return Results(self, self.fit.table, list(self.fit.summaries), self.notes)

    @cached_property
    def plan(self) -> Plan:
        plan = make_plan(self.monitor, self.fit.roles, self.fit.default_metrics)
        if self.monitor.fit_settings().get("threshold") == self.fit.settings.get("threshold"):
            return plan
        # The default signs are fitted only under thresholds that let them run.
        fitted = {metric for learned in self.fit.learned.values() for metric, _ in learned.tolerances}
        return Plan([check for check in plan.checks if not check.is_default_sign or check.metric.name in fitted])

    def score(
        self,
        data: Any,
        window: Window | None = None,
        *,
        targets_only: bool = False,
        share: tuple[int, int] = (0, 1),
        only: Collection[tuple[str, str]] | None = None,
        explain: bool = False,
        more_summaries: MoreSummaries | None = None,
    ) -> Results:
        """Measure new data: a pandas frame, or anything that offers an Arrow stream.

        With a `window`, only the chunks that end in it are scored. `targets_only` gives just the rows that labels
        can change, `only` those of the checks with these keys, and `share=(i, n)` the i-th of n parts of the work, for
        `Results.combine`. With `explain`, the causes of alerts are worked out at once, and come among the summaries.
        """
        data = as_rows(data)
        layout, rows = self._cut(Columns(data, self.columns), window)
        notes = self._cautions(layout, rows.columns)
        if window is None:  # the pipeline has told these already
            for note in notes:
                log.warning(note)
        checks = [check for check in self.plan.checks if check.needs_target or not targets_only]
        checks = [check for check in checks if only is None or check.key in only]
        is_main, explainer = share[0] == 0 and not targets_only and only is None, self.fit.explainer
        sample = sample_of(rows) if explain or (is_main and explainer.followed) else None
        table, summaries = self._measure(checks, layout, rows, share, is_main, more_summaries)
        table = with_neighbours(self.monitor, self.fit.table, table)
        if is_main and sample is not None:
            summaries += explainer.follow(sample)
        if explain and sample is not None:
            summaries += explainer.explain(self.monitor, table, rows, sample, profiles_of(self.fit.learned))
        return Results(self, table, summaries, notes, (data, layout) if isinstance(data, pa.Table) else None, explain)

    def explained(self, results: Results, data: Any, window: Window | None = None) -> Results:
        """The results that this data has given, with the causes of their alerts among the summaries."""
        if not results.lacks_causes:
            return results
        rows, profiles = self._rows_of(results, data, window), profiles_of(self.fit.learned)
        causes = self.fit.explainer.explain(self.monitor, results.table, rows, sample_of(rows), profiles)
        return replace(results, summaries=results.summaries + causes, is_explained=True)

    def leads(self, results: Results, data: Any, window: Window | None = None) -> list[dict[str, Any]]:
        """The slices of this data that stand out in columns which do not alert in its results."""
        rows, profiles = self._rows_of(results, data, window), profiles_of(self.fit.learned)
        return self.fit.explainer.leads(self.monitor, results.table, rows, profiles)

    def _rows_of(self, results: Results, data: Any, window: Window | None) -> Rows:
        columns = Columns(as_rows(data), self.columns)
        return self._rows(columns, results.source[1] if results.source else cut_window(self.monitor, columns, window))

    def score_batch(self, data: Any, moment: datetime) -> Results:
        """Measure all the rows as one chunk, whatever their number and times. The moment tells the weekday."""
        columns = Columns(as_rows(data), self.columns)
        layout = cut_batch(columns.n_rows, moment)
        checks = [check for check in self.plan.checks if not check.metric.reads_times]
        table, summaries = self._measure(checks, layout, self._rows(columns, layout), (0, 1), of_segments=True)
        return Results(self, table, summaries, about_chunks(layout, self.fit.min_chunk_sizes))

    def _measure(
        self,
        checks: list[Check],
        layout: ChunkLayout,
        rows: Rows,
        share: tuple[int, int],
        of_segments: bool,
        more_summaries: MoreSummaries | None = None,
    ) -> tuple[pa.Table, list[Summary]]:
        fit = self.fit
        groups = groups_to_score(self.monitor, layout, rows, self.learned, fit.small_segments)
        of_versions = versions.groups_to_score(self.monitor, layout, rows, self.plan, self.learned)
        found = versions.measure_all(Plan(checks), rows, groups, of_versions, share)
        table = judge(self.monitor, self.check_alpha, layout, found.measured)
        # The reference's results tell which segments it has.
        if of_segments and self.monitor.segments and any(check.is_of_segments for check in self.plan.checks):
            changes = segment_changes(self.monitor, layout, groups, fit.table, fit.small_segments, self.check_alpha)
            table = pa.concat_tables([table, changes]).sort_by(ORDER) if len(changes) else table
        return table, found.summaries + (more_summaries(found.measured) if more_summaries else [])

    def learned_of(self, segment: str, weekday: str) -> GroupFit:
        """What judges one group's rows."""
        if is_version(segment, self.fit.roles):
            return versions.normal_of(segment, weekday, self.fit.roles, self.plan, self.learned)
        return self.learned[segment, weekday]

    def with_versions(self, data: Any) -> Baseline:
        """A baseline in which the model's new versions have their own normal, learned from this data."""
        from drift_tasks.engine.normals.new_versions import graft, learn, new_versions

        if not self.monitor.version:
            raise ConfigError("with_versions needs version, the column that names the model's version")
        amended, normal = self, learn(self, data)
        for segment in new_versions(self, data):
            amended = graft(amended, normal, segment)
        return Baseline(self.monitor, amended.fit, self.sample)

    def amended(self, **fields: Any) -> Baseline:
        """A copy with other values for these fields of its fit, under the same id."""
        other = Baseline(self.monitor, replace(self.fit, **fields), self.sample)
        vars(other)["id"] = self.id
        return other

    def for_labels(self) -> Baseline:
        """Only what `score(targets_only=True)` needs, which is a small part."""
        fit, checks = self.fit, {check.key for check in self.plan.checks if check.needs_target}
        unneeded = {check.metric.name for check in self.plan.checks} - {metric for metric, _ in checks}
        learned = {
            group: GroupFit(
                {name: profile for name, profile in one.profiles.items() if name == self.monitor.target},
                {key: state for key, state in one.state.items() if key.partition(" ")[0] not in unneeded},
                one.unfitted,
                {check: tolerance for check, tolerance in one.tolerances.items() if check in checks},
            )
            for group, one in fit.learned.items()
        }
        table = fit.table.filter(fit.table["needs_target"]).combine_chunks()
        return Baseline(
            self.monitor,
            replace(
                fit, learned=learned, table=table, summaries=[], explainer=fit.explainer.for_labels(self.monitor.target)
            ),
        )

    def inspect(self, data: Any, window: Window | None = None) -> list[str]:
        """Cut the data without scoring it. Returns what a person should know, and raises what `score` would refuse."""
        layout, rows = self._cut(Columns(as_rows(data), [self.monitor.timestamp or "", *self.monitor.segments]), window)
        groups_to_score(self.monitor, layout, rows, self.fit.learned, self.fit.small_segments)
        return self._cautions(layout, rows.columns)

    def _cut(self, columns: Columns, window: Window | None) -> tuple[ChunkLayout, Rows]:
        layout = cut_window(self.monitor, columns, window)
        return layout, self._rows(columns, layout)

    def _rows(self, columns: Columns, layout: ChunkLayout) -> Rows:
        index = np.arange(len(layout.offsets) - 1)
        return Rows(columns, self.fit.roles, layout.positions, layout.offsets, index, False, layout.periods)

    def _cautions(self, layout: ChunkLayout, columns: Columns) -> list[str]:
        keys = self.monitor.labels.key if self.monitor.labels else []
        excused = {*columns.types, self.monitor.target, *keys, *self.fit.roles.optional}
        absent = [name for name in self.columns if name not in excused]
        notes = [f"Missing from the data: {', '.join(map(repr, absent))}."] if absent and columns.n_rows else []
        notes += about_added(self.monitor, self.known_columns, columns.types)
        return notes + about_chunks(layout, self.fit.min_chunk_sizes)

    @cached_property
    def _packed(self) -> bytes:
        fit = vars(self.fit) | {"summaries": Unparsed.text_of(self.fit.summaries)}
        fit["learned"] = [
            [
                *group,
                {
                    **vars(learned),
                    "tolerances": [[*check, tolerance] for check, tolerance in learned.tolerances.items()],
                },
            ]
            for group, learned in self.fit.learned.items()
        ]
        return pack({"format": FORMAT_VERSION, "name": self.monitor.name, "fit": fit})

    def to_bytes(self) -> bytes:
        return self._packed

    @classmethod
    def from_bytes(cls, data: bytes, monitor: Monitor | None = None, *, stored_id: str | None = None) -> Baseline:
        """Without a monitor, the stored settings make one. Give it if one of its metrics cannot be imported by name."""
        stored = unpack(data)
        if stored["format"] > FORMAT_VERSION:
            raise ConfigError(f"the baseline has format {stored['format']}, from a newer release; upgrade, or refit")
        if stored["format"] == 1:
            stored = first_format.upgraded(stored)

            data = pack(stored)
        fit, roles = stored["fit"], stored["fit"]["roles"]
        fit["roles"] = Roles(**roles | {"classes": roles["classes"] and Classes(**roles["classes"])})
        kinds = fit["roles"].watched
        fit["learned"] = {(segment, weekday): _restored(one, kinds) for segment, weekday, one in fit["learned"]}
        fit["summaries"] = Unparsed(Summary, fit["summaries"])
        if "explainer" in fit:
            fit["explainer"] = Explainer.restore(fit["explainer"])
        baseline = cls(monitor or Monitor(name=stored["name"], **fit["settings"]), Fit(**fit))
        vars(baseline).update({"id": stored_id} if stored_id else {"_packed": bytes(data)})
        return baseline

    def __repr__(self) -> str:
        kinds = list(self.features.values())
        others = "".join(f", {count} {kind}" for kind, count in Counter(self.fit.roles.unstructured.values()).items())
        chunks = len(self.fit.table["chunk_index"].unique())
        lines = [
            f"Baseline {self.monitor.name or self.id}: {counted(self.n_rows, 'row')} in {counted(chunks, 'chunk')}",
            f"  features: {kinds.count('continuous')} continuous, {kinds.count('categorical')} categorical{others}",
            *([f"  model: {self.problem}"] if self.problem else []),
            f"  metrics: {', '.join(self.metrics)}",
        ]
        return "\n".join(lines + [f"  {note}" for note in self.notes])


def _restored(stored: dict[str, Any], kinds: dict[str, Kind]) -> GroupFit:
    profiles = {name: KINDS[kinds[name]].restore(profile) for name, profile in stored["profiles"].items()}
    tolerances = {
        (metric, feature): Tolerance(
            **tolerance | {"variation": tolerance.get("variation") and Variation(*tolerance["variation"])}
        )
        for metric, feature, tolerance in stored["tolerances"]
    }
    return GroupFit(profiles, stored["state"], stored["unfitted"], tolerances)
