"""The largest gap between two cumulative distributions."""

import numpy as np
from scipy.special import kolmogorov

from drift_tasks.engine.metrics.base import DriftMetric, Scores
from drift_tasks.engine.noise import Distance, Numbers, held_out
from drift_tasks.engine.numeric import NumericChunks, NumericProfile, runs_of

_FINER = 8


class KolmogorovSmirnov(DriftMetric):
    names = ("kolmogorov_smirnov",)
    kinds = ("continuous",)

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1

    def blind_to(self, lower: np.ndarray, upper: np.ndarray, usual: Numbers) -> tuple[np.ndarray, str]:
        return upper > 0.87, "a shift of 3 sd"  # which parts two normal distributions by 2Φ(1.5) − 1

    def score(self, column: NumericChunks) -> Scores:
        reference = column.reference
        gap, mean_gap = _largest_and_mean_gaps(column)
        unit, growth = held_out(column.n, reference.n, column.is_reference)
        z = gap * growth / np.sqrt(unit)
        p_value = kolmogorov(z + np.sqrt(unit) / 6 + (z - 1) * unit / 4)  # Vrbik's correction for small samples
        # The moments of Kolmogorov's distribution. Ties lower its mean, by Siegmund's correction for a discrete walk.
        ties = np.sqrt(reference.tie_chance)
        noise = Distance(
            evidence=(gap * growth) ** 2,
            mean=unit * ((0.8687 - 0.583 * ties) ** 2 + 0.0678),
            sd=unit * 0.53,
            shape=1.226,
            effect=1 / (2 * np.pi),
            at_most_one=True,
            beyond_variation=column.stuck & (not reference.gets_stuck),
        )
        lean = mean_gap * growth * 2 * np.sqrt(np.pi)  # a normal's small shift of d sd raises its mean rank by d/(2√π)
        return Scores(gap, column.n, noise, p_value=np.where(gap == 0, 1, p_value), lean=lean)


def _largest_and_mean_gaps(column: NumericChunks) -> tuple[np.ndarray, np.ndarray]:
    (largest, mean), filled = np.full((2, len(column.n)), np.nan), np.flatnonzero(column.n)
    if len(filled):
        largest[filled], mean[filled] = _probed(column, filled)
    return np.where(largest < 1e-15, 0, largest), mean


def _gaps(reference: NumericProfile, values: np.ndarray, ranks: np.ndarray, n: Numbers) -> tuple[np.ndarray, ...]:
    """How far a chunk's distribution is above the reference's at each of its values, and below it just before."""
    below, up_to = reference.below_and_up_to(values)
    return (ranks + 1) / n - up_to, below - ranks / n


def _probed(column: NumericChunks, filled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Exact, but searches the reference only for every so many values, and more finely where the maximum can be."""
    n, first = column.n[filled], column.starts[filled]
    best, mean, stride = np.zeros(len(n)), None, np.maximum(np.sqrt(n).astype(int) // 6, 1)
    chunk, low, high = np.arange(len(n)), np.zeros_like(n), n - 1
    while len(chunk):
        probes = (high - low + stride[chunk] - 1) // stride[chunk] + 1
        (span, place), starts = runs_of(probes), np.cumsum(probes) - probes
        chunk = chunk[span]
        rank = np.minimum(low[span] + place * stride[chunk], high[span])
        above, under = _gaps(column.reference, column.values[first[chunk] + rank], rank, n[chunk])
        np.maximum.at(best, chunk[starts], np.maximum.reduceat(np.maximum(above, under), starts))
        if mean is None:
            mean = np.add.reduceat(under - above, starts) / (2 * probes)
        if stride.max() == 1:
            break

        # Both distributions only rise, so between two probes a gap can grow by no more than the values skipped.
        skipped = (np.diff(rank) - 1) * (place[1:] > 0)
        bound = np.maximum(above[:-1], under[1:]) + skipped / n[chunk[:-1]]
        may_be_larger = np.flatnonzero((bound > best[chunk[:-1]] + 1e-15) & (skipped > 0))
        chunk, low, high = chunk[may_be_larger], rank[may_be_larger] + 1, rank[may_be_larger + 1] - 1
        stride = np.where(stride < _FINER**2 / 2, 1, stride // _FINER)
    assert mean is not None
    return best, mean
