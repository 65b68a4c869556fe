"""A column's distribution in a few numbers for each chunk: enough to draw it, and to say what changed."""

from typing import Any

import numpy as np

from drift_tasks.engine.categorical import CategoricalChunks
from drift_tasks.engine.numeric import NumericChunks
from drift_tasks.engine.wording import change, label, number, percent

_SHOWN_LEVELS = 12
_LANDMARKS = {"5th percentile": 1, "lower quartile": 5, "upper quartile": 15, "95th percentile": 19}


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


class CategoricalSketch:
    def __init__(self, column: CategoricalChunks) -> None:
        reference = column.reference
        shown = [place for place, name in enumerate(reference.names) if name is not None]
        self._levels = [name for name in reference.names if name is not None]
        self._before = reference.counts[shown] / reference.n
        self._chunks = column.cells[:, shown] / column.n[:, None]
        self._unseen_share = column.unseen.rows / column.n
        self.can_be_drawn = bool(shown)
        self._new = column.unseen.commonest
        self._new_share = column.unseen.commonest_rows / column.n

    def of_reference(self) -> dict[str, Any]:
        return {"shares": dict(zip(self._levels[:_SHOWN_LEVELS], self._before.tolist(), strict=False))}

    def of_chunk(self, chunk: int) -> dict[str, Any]:
        """The reference's commonest levels, and any other that has become as common."""
        row = self._chunks[chunk]
        shares = dict(zip(self._levels, row[:_SHOWN_LEVELS].tolist(), strict=False))
        for place in np.flatnonzero(row[_SHOWN_LEVELS:] >= 0.05) + _SHOWN_LEVELS:
            shares[self._levels[place]] = float(row[place])
        if chunk in self._new and self._new_share[chunk] >= 0.01:
            shares[self._new[chunk]] = float(self._new_share[chunk])
        return {"shares": shares}

    def what_changed(self, chunk: int, usual: float) -> str:
        after = self._chunks[chunk]
        moves = [
            (abs(after[place] - self._before[place]), f"{label(self._levels[place])} {self._change(place, after)}")
            for place in np.argsort(-abs(np.sqrt(after) - np.sqrt(self._before)))[: 1 if len(after) == 2 else 2]
        ]
        if chunk in self._new:
            share = self._new_share[chunk]
            moves.append((2 * share, f"new category {label(self._new[chunk])}, {percent(share)} of rows"))
        elif share := self._unseen_share[chunk]:
            moves.append((share, f"new values in {percent(share)} of rows"))
        moves.sort(reverse=True)
        told = [text for size, text in moves[:2] if size >= moves[0][0] / 4]
        return ", ".join(told) or "the mix of its values changed"

    def _change(self, place: int, after: np.ndarray) -> str:
        return change(self._before[place], after[place], as_percent=True)


def sketch_of(column: NumericChunks | CategoricalChunks) -> NumericSketch | CategoricalSketch:
    return NumericSketch(column) if isinstance(column, NumericChunks) else CategoricalSketch(column)
