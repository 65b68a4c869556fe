"""Values that stand well apart from the chunk's own others. That tells even where days differ by nature."""

import numpy as np

from drift_tasks.engine.explain.symptoms import FEWEST_ROWS, Expectation, Fault
from drift_tasks.engine.numeric import NumericProfile

_IN_SDS, _IN_SPREADS = 0.9, 2.5
_SMOOTH = 0.9
_TAIL = 3
"""The degrees of freedom of Student's t, for the steps from one row to the next."""
_SWITCH, _CLEAR = 2, 6
"""Log likelihood ratios: the cost of one jump, and what all must gain."""
_STRAY = 0.01


def jump(column: np.ndarray, expected: np.ndarray, normal: Expectation, order: np.ndarray | None) -> Fault | None:
    """`order` puts the rows in the order of their times."""
    assert isinstance(normal.profile, NumericProfile)
    has_value, marks = np.isfinite(column), normal.bins.marks
    if has_value.sum() < 6 * FEWEST_ROWS or len(marks) < 2 or not normal.profile.sd:
        return None
    middles = np.concatenate([marks[:1], (marks[1:] + marks[:-1]) / 2, marks[-1:]])
    likely = expected[:, :-1] @ middles / expected[:, :-1].sum(axis=1)
    rows = np.flatnonzero(has_value) if order is None else order[has_value[order]]
    both, least = (column[rows], (column - likely)[rows]), _IN_SDS * normal.profile.sd
    residuals, steps = min(both, key=_spread), min(map(np.diff, both), key=_spread)
    is_smooth = order is not None and _spread(steps) < _SMOOTH * _spread(residuals) + least / 100
    is_high = _between_jumps(steps, least) if is_smooth else None
    if is_high is None and (is_high := _above_a_gap(residuals, least)) is None:
        return None
    is_apart = np.zeros(len(column), bool)
    is_apart[rows] = is_high == (is_high.mean() < 0.5)
    return Fault.marked(is_apart, _STRAY, has_value)


def _between_jumps(steps: np.ndarray, least: float) -> np.ndarray | None:
    """In a smooth series: the rows from each jump up to the next jump down, for the likeliest height of the jumps."""
    sizes, scale = abs(steps), max(_spread(steps), least / 20)
    places = np.flatnonzero(sizes > max(least / 2, 1.5 * scale))
    heights = np.sort(sizes[sizes > max(least, 3 * scale)])
    if not len(heights):
        return None
    heights = np.unique(np.quantile(heights, np.linspace(0, 1, 15)))[:, None]
    losses = [np.log1p(((sizes[places] - height) / scale) ** 2 / _TAIL) for height in (0, heights)]
    gains = (_TAIL + 1) / 2 * (losses[0] - losses[1]) - _SWITCH
    gains = gains[np.maximum(gains, 0).sum(axis=1).argmax()]
    # Viterbi: the best gain so far that ends low or high, and the jumps that lead there.
    best, came = [0.0, 0.0], []
    for is_up, gain in zip((steps[places] > 0).tolist(), gains.tolist(), strict=True):
        came.append(best[not is_up] + gain > best[is_up])
        best[is_up] = max(best[is_up], best[not is_up] + gain)
    if max(best) < _CLEAR:
        return None
    is_high, switches = best[1] > best[0], np.zeros(len(steps) + 1, bool)
    for place, has_come in zip(places[::-1].tolist(), came[::-1], strict=True):
        if has_come and (steps[place] > 0) == is_high:
            is_high, switches[place + 1] = not is_high, True
    return np.logical_xor.accumulate(switches) ^ is_high


def _above_a_gap(residuals: np.ndarray, least: float) -> np.ndarray | None:
    """At the cut that leaves the least variance on its two sides (Otsu 1979), on values that no stray one stretches."""
    values = np.sort(residuals)
    values = np.clip(values, *values[[len(values) // 50, -1 - len(values) // 50]])
    below = np.arange(1, len(values))
    layout = int(((values - values.mean()).cumsum()[:-1] ** 2 / (below * (len(values) - below))).argmax()) + 1
    low, high = values[:layout], values[layout:]
    is_wide = np.median(high) - np.median(low) >= max(least, _IN_SPREADS * _spread(max(low, high, key=len)))
    return residuals >= high[0] if is_wide else None


def _spread(values: np.ndarray) -> float:
    """The median absolute deviation, as a standard deviation."""
    return float(1.48 * np.median(abs(values - np.median(values))))
