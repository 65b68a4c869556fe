"""Numbers. Their profile and chunks are in `engine.numeric`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.dealing import dealt
from drift_tasks.engine.chunks.decoding import family
from drift_tasks.engine.kinds.base import ColumnKind, GroupColumn
from drift_tasks.engine.numeric import NumericChunks, NumericProfile
from drift_tasks.engine.rounded import RoundedChunks
from drift_tasks.engine.wording import change, counted, number

_LANDMARKS = {"5th percentile": 1, "lower quartile": 5, "upper quartile": 15, "95th percentile": 19}


class Continuous(ColumnKind):
    metrics = ("kolmogorov_smirnov", "missing_rate")

    def summarize(self, columns: Columns, name: str, parts: Sequence[GroupColumn]) -> Iterator[NumericChunks]:
        each = dealt(columns.numbers(name), [part.hand for part in parts])
        return (_chunks(next(each), part, name) for part in parts)

    def restore(self, stored: dict[str, Any]) -> NumericProfile:
        return NumericProfile(**stored)

    def sketch(self, column: NumericChunks) -> NumericSketch:
        return NumericSketch(column)

    def notes(self, column: NumericChunks) -> dict[int, str]:
        return {
            chunk: f"{counted(column.n_infinite[chunk], 'infinite value')}, counted as missing"
            for chunk in np.flatnonzero(column.n_infinite).tolist()
        }

    def is_another_column(self, columns: Columns, name: str, profile: NumericProfile | None) -> bool:
        return family(columns.types[name]) != "number"


def _chunks(values: np.ndarray, part: GroupColumn, name: str) -> NumericChunks:
    if part.reads_only_bins and part.profile and len(values) and RoundedChunks.suits(part.profile):
        rounded = RoundedChunks(values, part.rows, part.profile, part.kept_values, name)
        if not rounded.n_infinite.any():  # which may be finite values that are too large for it
            return rounded
    return NumericChunks(values, part.rows, part.profile, part.kept_values, name)


class NumericSketch:
    def __init__(self, column: NumericChunks) -> None:
        self._before = column.reference.quantiles.tolist()
        self._chunks = column.quantiles.tolist()
        self._stuck = column.stuck
        self.can_be_drawn = True

    def of_reference(self) -> dict[str, Any]:
        return {"quantiles": self._before}

    def of_chunk(self, chunk: int) -> dict[str, Any]:
        return {"quantiles": self._chunks[chunk]}

    def what_changed(self, chunk: int, usual: float) -> str:
        before, after = self._before, self._chunks[chunk]
        if self._stuck[chunk]:
            return f"stuck at {number(after[10])}; the median was {number(before[10])}"
        name, step = max(_LANDMARKS.items(), key=lambda mark: abs(after[mark[1]] - before[mark[1]]))
        furthest, median = abs(after[step] - before[step]), abs(after[10] - before[10])
        if not furthest and not median:
            return f"same percentiles, but other shares of each value; range {number(after[0])} to {number(after[-1])}"
        told = [f"median {change(before[10], after[10])}"] if median >= furthest / 10 else []
        if furthest > 2 * median:
            told.append(f"{name} {change(before[step], after[step])}")
        return ", ".join(told)
