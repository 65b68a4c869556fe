"""The immutable result of fitting, which scores new data and is stored as plain arrays and JSON."""

import hashlib
import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from drift_tasks.config import Monitor, Window
from drift_tasks.engine.categorical import CategoricalProfile
from drift_tasks.engine.cautions import about_chunks
from drift_tasks.engine.chunking import Cut, cut_window
from drift_tasks.engine.classes import Classes, Problem
from drift_tasks.engine.columns import Columns
from drift_tasks.engine.dataset import as_rows
from drift_tasks.engine.groups import Learned, groups_to_score
from drift_tasks.engine.judging import judge
from drift_tasks.engine.measuring import measure
from drift_tasks.engine.numeric import NumericProfile
from drift_tasks.engine.plan import Plan, make_plan
from drift_tasks.engine.records import Summary
from drift_tasks.engine.results import Results
from drift_tasks.engine.roles import Kind, Roles
from drift_tasks.engine.rows import Rows
from drift_tasks.engine.storage import pack, unpack
from drift_tasks.engine.thresholds import Habit
from drift_tasks.engine.wording import counted
from drift_tasks.errors import ConfigError

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Fit:
    """All that fitting found. Its fields, and those of its parts, are the stored format."""

    roles: Roles
    default_metrics: list[str]
    learned: dict[tuple[str, str], Learned]
    """By segment and weekday; each is "" if it does not apply."""
    small_segments: list[str]
    alpha: float
    """Each check's part of the false-alarm budget."""
    n_rows: int
    min_chunk_sizes: dict[str, int]
    notes: list[str]
    table: pa.Table
    summaries: list[Summary]


class Baseline:
    """What is normal for one monitor. Made by `Monitor.fit`."""

    def __init__(self, monitor: Monitor, fit: Fit, sample: pa.Table | None = None) -> None:
        self.monitor = monitor
        self.sample = sample
        """Some reference rows for scatter plots, after a fit in memory. They are not stored."""
        self._fit = fit

    @cached_property
    def id(self) -> str:
        """A hash of the settings and of all that was learned from the reference."""
        return hashlib.sha256(self.monitor.settings_hash.encode() + self._packed).hexdigest()[:16]

    @property
    def n_rows(self) -> int:
        return self._fit.n_rows

    @property
    def problem(self) -> Problem | None:
        return self._fit.roles.problem

    @property
    def features(self) -> dict[str, Kind]:
        return dict(self._fit.roles.features)

    @property
    def columns(self) -> list[str]:
        """The columns that scoring reads."""
        return list(dict.fromkeys([*self.monitor.role_columns, *self.features]))

    @property
    def notes(self) -> list[str]:
        return list(self._fit.notes)

    @property
    def min_chunk_sizes(self) -> dict[str, int]:
        return dict(self._fit.min_chunk_sizes)

    @property
    def check_alpha(self) -> float:
        """The chance of a false alarm that each calibrated threshold is set for."""
        return self._fit.alpha

    @property
    def reference(self) -> Results:
        """The reference's own chunks, scored."""
        return Results(self, self._fit.table, self._fit.summaries, self.notes)

    @cached_property
    def _plan(self) -> Plan:
        return make_plan(self.monitor, self._fit.roles, self._fit.default_metrics)

    def score(
        self, data: Any, window: Window | None = None, *, targets_only: bool = False, share: tuple[int, int] = (0, 1)
    ) -> Results:
        """Measure new data: a pandas frame, or anything that offers an Arrow stream.

        With a `window`, only the chunks that end in it are scored. `targets_only` gives just the rows that labels
        can change, and `share=(i, n)` the i-th of n parts of the work, for `Results.combine`.
        """
        data = as_rows(data)
        cut, rows = self._cut(Columns(data, self.columns), window)
        notes = self._cautions(cut, rows.columns)
        if window is None:  # the pipeline has told these already
            for note in notes:
                log.warning(note)
        plan = Plan([check for check in self._plan.checks if check.needs_target or not targets_only])
        groups = groups_to_score(self.monitor, cut, rows, self._fit.learned, self._fit.small_segments)
        found = measure(plan, rows.columns, groups, share)
        table = judge(self.monitor, self._fit.alpha, cut, found.measured)
        return Results(self, table, found.summaries, notes, (data, cut) if isinstance(data, pa.Table) else None)

    def inspect(self, data: Any, window: Window | None = None) -> list[str]:
        """Cut the data without scoring it. Returns what a person should know, and raises what `score` would refuse."""
        cut, rows = self._cut(Columns(as_rows(data), [self.monitor.timestamp or "", *self.monitor.segments]), window)
        groups_to_score(self.monitor, cut, rows, self._fit.learned, self._fit.small_segments)
        return self._cautions(cut, rows.columns)

    def _cut(self, columns: Columns, window: Window | None) -> tuple[Cut, Rows]:
        cut = cut_window(self.monitor, columns, window)
        index = np.arange(len(cut.offsets) - 1)
        return cut, Rows(columns, self._fit.roles, cut.positions, cut.offsets, index, is_reference=False)

    def _cautions(self, cut: Cut, columns: Columns) -> list[str]:
        keys = self.monitor.labels.key if self.monitor.labels else []
        absent = [name for name in self.columns if name not in {*columns.types, self.monitor.target, *keys}]
        notes = [f"Missing from the data: {', '.join(map(repr, absent))}."] if absent and columns.n_rows else []
        return notes + about_chunks(cut, self._fit.min_chunk_sizes)

    @cached_property
    def _packed(self) -> bytes:
        fit = dict(vars(self._fit))
        fit["learned"] = [
            [*group, {**vars(learned), "habits": [[*check, habit] for check, habit in learned.habits.items()]}]
            for group, learned in self._fit.learned.items()
        ]
        settings = self.monitor.fit_settings() | {"name": self.monitor.name}
        return pack({"format": FORMAT_VERSION, "settings": settings, "fit": fit})

    def to_bytes(self) -> bytes:
        return self._packed

    @classmethod
    def from_bytes(cls, data: bytes, monitor: Monitor | None = None) -> "Baseline":
        """Without a monitor, the stored settings make one. Give it if one of its metrics cannot be imported by name."""
        stored = unpack(data)
        if stored["format"] > FORMAT_VERSION:
            raise ConfigError(f"the baseline has format {stored['format']}, from a newer release; upgrade, or refit")
        fit, roles = stored["fit"], stored["fit"]["roles"]
        fit["roles"] = Roles(**roles | {"classes": roles["classes"] and Classes(**roles["classes"])})
        fit["learned"] = {(segment, weekday): _learned(learned) for segment, weekday, learned in fit["learned"]}
        fit["summaries"] = [Summary(**summary) for summary in fit["summaries"]]
        baseline = cls(monitor or Monitor(**stored["settings"]), Fit(**fit))
        vars(baseline)["_packed"] = bytes(data)
        return baseline

    def __repr__(self) -> str:
        kinds = list(self.features.values())
        chunks = len(self._fit.table["chunk_index"].unique())
        lines = [
            f"Baseline {self.monitor.name or self.id}: {counted(self.n_rows, 'row')} in {counted(chunks, 'chunk')}",
            f"  features: {kinds.count('continuous')} continuous, {kinds.count('categorical')} categorical",
            *([f"  model: {self.problem}"] if self.problem else []),
            f"  metrics: {', '.join(dict.fromkeys(check.metric.name for check in self._plan.checks))}",
        ]
        return "\n".join(lines + [f"  {note}" for note in self.notes])


def _learned(stored: dict[str, Any]) -> Learned:
    profiles = {
        name: (CategoricalProfile if "levels" in profile else NumericProfile)(**profile)
        for name, profile in stored["profiles"].items()
    }
    habits = {(metric, feature): Habit(**habit) for metric, feature, habit in stored["habits"]}
    return Learned(profiles, stored["state"], stored["unfitted"], habits)
