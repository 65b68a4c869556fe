"""A continuous column whose values are only counted in bins. As float32 it sorts nearly twice as fast."""

import numpy as np

from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.numeric import FLOAT32, NumericChunks, NumericProfile

_RARE_TIES = 1e-4
_STEPS_IN_A_BIN = 1_000


class RoundedChunks(NumericChunks):
    """Its counts are exact. Its quantiles, which are drawn and never judged, have seven digits."""

    def __init__(self, values: np.ndarray, rows: Rows, reference: NumericProfile, kept_values: int, name: str) -> None:
        self._exact = values
        super().__init__(values.astype(np.float32), rows, reference, kept_values, name)

    @staticmethod
    def suits(reference: NumericProfile) -> bool:
        """Whether few values will round to the edge of a bin, and seven digits can draw the column."""
        if not reference.n or reference.tie_chance > _RARE_TIES or len(reference.common_values):
            return False
        quantiles = reference.quantiles.astype(np.float32)
        return bool((np.diff(quantiles) > _STEPS_IN_A_BIN * FLOAT32 * abs(quantiles[1:])).all())

    def count_below(self, points: np.ndarray) -> np.ndarray:
        """Rounding keeps the order, so only a value that rounds to the same as a point can be on its wrong side."""
        rounded = points.astype(np.float32)
        below = super().count_below(rounded)
        is_in_doubt = self.values.take(self.starts[:, None] + below, mode="clip") == rounded
        for chunk, place in np.argwhere(is_in_doubt):
            below[chunk, place] = np.count_nonzero(self._exact[self.rows.spans[chunk]] < points[place])
        return below
