"""Signs that one level of a categorical column is broken, which the variation of its other levels may drown."""

import numpy as np

from drift_tasks.engine.categorical import CategoricalChunks
from drift_tasks.engine.metrics.base import ColumnSign, Scores, State
from drift_tasks.engine.metrics.quality.signs import ODD_CHUNKS
from drift_tasks.engine.noise import SHARE, Level, share_level
from drift_tasks.engine.records import NEAR
from drift_tasks.engine.wording import change, label, percent

_DEPENDABLE_ROWS, _STEADY_CHUNKS = 6, 20
_JUMP_SDS, _LEAST_JUMP = 5, 0.05
_SCHEDULED = 0.06
"""How much scheduled rows vary, as a share of the variance that chance gives."""


def _shares(column: CategoricalChunks) -> np.ndarray:
    """Of the levels that have a cell of their own, indexed [chunk, level]."""
    return column.cells[:, : len(column.reference.names)] / column.n[:, None]


def _are_scheduled(shares: np.ndarray) -> np.ndarray:
    """Which levels are there because they must be, not by chance, as in a table with a row for each shop and day."""
    usual = np.median(shares, axis=0)
    is_steady = (shares.min(axis=0) > 0.9 * usual) & (len(shares) >= _STEADY_CHUNKS)
    return is_steady & (usual @ is_steady > 0.9)


def _named(name: str | None) -> str:
    return label(name) if name else "a usual value"


class LostRate(ColumnSign):
    """The reference's share of the levels that are absent, though a chunk of this size always has them."""

    names = ("lost_rate",)
    kinds = ("categorical",)

    def fit(self, column: CategoricalChunks) -> State:
        """For each level, the size from which a chunk is sure to have it."""
        shares, n = np.sort(_shares(column)[column.n > 0], axis=0), np.median(column.n[column.n > 0])
        least, usual = shares[int(ODD_CHUNKS * len(shares))], np.median(shares, axis=0)
        sure = np.where(least > usual / 3, _DEPENDABLE_ROWS / np.minimum(least, 0.6 * usual), np.inf)
        return {"sure": np.where(_are_scheduled(shares), np.minimum(sure, 0.9 * n), sure)}

    def read(self, state: State, column: CategoricalChunks) -> Scores:
        reference = column.reference
        is_lost = (_shares(column) == 0) & (column.n[:, None] >= state["sure"])
        rate = np.where(column.n > 0, is_lost @ reference.counts[: len(reference.names)] / reference.n, np.nan)

        def explain(chunk: int, before: float) -> str:
            lost = np.flatnonzero(is_lost[chunk])
            which = _named(reference.names[lost[0]] if len(lost) else None)
            others = f" and {len(lost) - 1:,} more" if len(lost) > 1 else ""
            return f"no rows of {which}{others}, usually {percent(rate[chunk])}"

        return Scores(rate, column.n, share_level(column.n, effect=0, beyond_chance=True), explain=explain)


class LevelShare(ColumnSign):
    """The gain of the level that is furthest beyond its own variation: a default, or levels mixed up."""

    names = ("level_share",)
    kinds = ("categorical",)

    def fit(self, column: CategoricalChunks) -> State:
        shares = _shares(column)[column.n > 0]
        angles = SHARE.forward(shares)
        usual = np.median(angles, axis=0)
        # Of the upper half: a twentieth of a normal lies 1.645 sd above its median.
        sd = (np.quantile(angles, 0.95, axis=0) - usual) / 1.645 * (1 + 4 / len(angles))
        return {"usual": usual, "sd": sd, "row_variance": 0.25 * (_SCHEDULED if _are_scheduled(shares).any() else 1)}

    def read(self, state: State, column: CategoricalChunks) -> Scores:
        shares, usual, names = _shares(column), SHARE.back(state["usual"]), column.reference.names
        if not names:
            return Scores(0 / column.n, column.n, Level(0.0, includes_variation=True))
        sd = np.sqrt(state["sd"] ** 2 + state["row_variance"] * (1 / column.n[:, None] + 1 / column.reference.n))
        limits = np.maximum(SHARE.back(state["usual"] + _JUMP_SDS * sd) - usual, _LEAST_JUMP)
        level = ((shares - usual) / limits).argmax(axis=1)
        share, limit = (each[np.arange(len(level)), level] for each in (shares, limits))
        gain = share - usual[level]
        gain[gain < NEAR * limit] = 0  # so that the usual value is 0, whichever level is nearest to its limit

        def explain(chunk: int, before: float) -> str:
            return f"rows with {_named(names[level[chunk]])}: {change(usual[level[chunk]], share[chunk], True)}"

        return Scores(gain, column.n, Level(0.0, effect=1, least_reach=limit, includes_variation=True), explain=explain)
