"""A column that has lost its negative values: to a filter, a floor at 0, or a minus that was not read."""

import numpy as np

from drift_tasks.engine.metrics.base import ColumnSign, Scores, State
from drift_tasks.engine.noise import SHARE, share_level
from drift_tasks.engine.numeric import NumericChunks
from drift_tasks.engine.wording import percent

_STEADY_SDS, _FEWEST_CHUNKS, _EXPECTED_ROWS = 4, 7, 15


class LostNegativesRate(ColumnSign):
    """The usual share of negative values, in a chunk that has none."""

    names = ("lost_negatives_rate",)

    def fit(self, column: NumericChunks) -> State:
        filled = column.n > 0
        if column.reference.values[0] >= 0 or filled.sum() < _FEWEST_CHUNKS:
            return {"usual": 0.0}
        angles = SHARE.forward(column.count_below(np.zeros(1))[filled, 0] / column.n[filled])
        return {"usual": float(SHARE.back(angles.mean())) if angles.mean() > _STEADY_SDS * angles.std() else 0.0}

    def read(self, state: State, column: NumericChunks) -> Scores:
        is_lost = (column.quantiles[:, 0] >= 0) & (column.n * state["usual"] >= _EXPECTED_ROWS)
        # A column that has risen past 0, as a temperature does in spring, has drifted.
        has_risen = column.quantiles[:, 15] > column.reference.quantiles[19]
        rate = np.where(column.n > 0, state["usual"] * (is_lost & ~has_risen), np.nan)
        return Scores(
            rate,
            column.n,
            share_level(column.n, effect=0, beyond_chance=True),
            explain=lambda chunk, _: f"no negative values, usually {percent(rate[chunk])}",
        )
