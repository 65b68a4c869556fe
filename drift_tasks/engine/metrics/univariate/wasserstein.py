"""The area between two cumulative distributions, in the column's own unit."""

from functools import lru_cache

import numpy as np

from drift_tasks.engine.metrics.base import DriftMetric, Scores
from drift_tasks.engine.noise import Distance, allowing_for_skew, held_out
from drift_tasks.engine.numeric import NumericChunks, NumericProfile

_BLOCK = 65_536
_FENCE = 10
"""Values further out than this many times the range of the middle 98 % count as being at the fence."""


class Wasserstein(DriftMetric):
    names = ("wasserstein",)
    kinds = ("continuous",)

    def score(self, column: NumericChunks) -> Scores:
        reference = column.reference
        area = _areas(reference, column.each)

        # One wild value would drown out any shift, so alerts rest on the area inside the fences.
        low, high = reference.quantile(np.array([0.01, 0.99]))
        reach = _FENCE * (high - low) or np.inf
        low, high = low - reach, high + reach
        wild = (column.quantiles[:, 0] < low) | (column.quantiles[:, -1] > high)
        if reference.values[0] < low or reference.values[-1] > high:
            reference = NumericProfile(reference.values.clip(low, high), reference.counts, reference.n_rows)
            wild[:] = True
        inside = area.copy()
        inside[wild] = _areas(reference, [column.each[chunk].clip(low, high) for chunk in np.flatnonzero(wild)])
        outside = np.maximum(area - inside, 0)

        # Far out, the area is the difference of the means. The rest of it adds about a constant.
        unit, growth = held_out(column.n, reference.n, column.is_reference)
        variance, shares = reference.moment(2), reference.cdf[1:-1]
        rest = max(0, 0.75 * (np.sqrt(shares * (1 - shares)) @ np.diff(reference.values)) ** 2 - variance)
        of_means = allowing_for_skew(variance * unit, reference.skewness, column.n)
        noise = Distance(
            evidence=(inside * growth) ** 2,
            mean=of_means + rest * unit,
            sd=np.sqrt(2) * of_means,
            shape=0.5,
            effect=variance,
            outer=outside,
        )
        return Scores(area, column.n, noise)


def _areas(reference: NumericProfile, chunks: list[np.ndarray]) -> np.ndarray:
    """The same area taken sideways: a chunk's i-th value against the i-th slice of the reference's quantiles.

    Where the value is outside its slice's range, that is its distance from the slice's mean. Few are inside.
    """
    areas = np.array([0.0 if len(values) else np.nan for values in chunks])
    if np.isnan(areas).all():
        return areas
    median = reference.quantiles[10]
    centred = reference.values - median
    integral = np.cumulative_sum(centred * reference.counts, include_initial=True) / reference.n

    @lru_cache(maxsize=1)
    def slices(n: int, start: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each slice's mean, how far from that it can reach, and its ends with the integral up to each."""
        shares = np.arange(start, min(start + _BLOCK, n) + 1) / n
        integrals = np.interp(shares, reference.cdf, integral)
        means = np.diff(integrals) * n
        steps = np.diff(means, prepend=-np.inf, append=np.inf)
        ends = np.stack([shares[:-1], shares[1:], integrals[:-1], integrals[1:]])
        return means, np.maximum(steps[:-1], steps[1:]), ends

    candidates = []
    for chunk, values in enumerate(chunks):
        for start in range(0, len(values), _BLOCK):
            means, reach, ends = slices(len(values), start)
            points = values[start : start + _BLOCK] - median
            distances = np.abs(points - means)
            areas[chunk] += distances.sum() / len(values)
            near = (distances < reach).nonzero()[0]
            candidates.append((np.full(len(near), chunk), points[near], ends[:, near]))

    # Inside a slice, the mean lets the parts below and above the value cancel. Twice the smaller part is owed.
    owner, points, (first, last, before, after) = (
        np.concatenate(part, axis=-1) for part in zip(*candidates, strict=True)
    )
    place = centred.searchsorted(points)
    crossing = reference.cdf[place]
    below = points * (crossing - first) - (integral[place] - before)
    above = (after - integral[place]) - points * (last - crossing)
    owed = 2 * np.minimum(below, above) * ((first < crossing) & (crossing < last))
    return np.maximum(areas + np.bincount(owner, owed, len(chunks)), 0)
