"""A chunk whose rows are those of an earlier one, as when the table behind them was not refreshed."""

from collections.abc import Callable

import numpy as np

from drift_tasks.engine.noise import MOST_ODD
from drift_tasks.engine.thresholds.pooling import FEWEST_REFERENCE_CHUNKS
from drift_tasks.engine.thresholds.series import Series

_LOOKED_BACK = 7


def tell_copies(reference: Callable[[], Series | None], rolls: bool, series: Series, settled: int) -> None:
    """A reference that `rolls` is the chunks before these. A fixed one may be these very chunks."""
    before = usual.checksum if rolls and (usual := reference()) else np.zeros(0)
    checksums = np.append(before, series.checksum)
    is_quiet = (series.status != "alert") & ~(series.span > 0)
    for place in (settled + np.flatnonzero(is_quiet[settled:])).tolist():
        same = checksums[: len(before) + place][::-1][:_LOOKED_BACK] == series.checksum[place]
        if same.any() and (usual := reference()) and _seldom_repeat(usual.checksum):
            back = int(same.argmax()) + 1
            which = "the chunk before" if back == 1 else "an earlier chunk"
            series.restate(place, "alert", f"stale: the rows repeat those of {which}, but for their times", back + 1)


def _seldom_repeat(checksums: np.ndarray) -> bool:
    """Whether a copy would be news. It is not where, say, each Sunday has the rows of its Saturday."""
    known = checksums[np.isfinite(checksums)]
    return len(known) >= FEWEST_REFERENCE_CHUNKS and len(known) - len(np.unique(known)) <= MOST_ODD * len(known)
