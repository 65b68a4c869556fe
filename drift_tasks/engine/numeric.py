"""A continuous column: the reference's distribution, and chunks that are sorted once for all metrics."""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np

from drift_tasks.engine.rows import Rows

EXACT_VALUES = 100_000
"""A reference with more distinct values is kept as a grid of ranks."""
_GRID = 16_384
_BINS = 20
_STUCK_ROWS = 10
STEPS = np.linspace(0, 1, 21)


@dataclass(frozen=True)
class NumericProfile:
    values: np.ndarray
    """Finite, distinct and rising."""
    counts: np.ndarray
    n_rows: int
    """Missing values included."""
    ever_stuck: bool = False

    @classmethod
    def of(cls, chunks: "NumericChunks") -> "NumericProfile":
        ordered = np.sort(chunks.values) if len(chunks.n) > 1 else chunks.values
        is_new = np.ones(len(ordered), bool)
        np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:])
        if np.count_nonzero(is_new) <= EXACT_VALUES:
            starts = np.flatnonzero(is_new)
            values, counts = ordered[starts], np.diff(starts, append=len(ordered))
        else:
            values, counts = _rank_grid(ordered, is_new)
        return cls(values, counts, int(chunks.sizes.sum()), bool(chunks.stuck.any()))

    @cached_property
    def n(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def cdf(self) -> np.ndarray:
        """The share of the reference below each value, and then 1."""
        return np.append(0, np.cumsum(self.counts)) / self.n

    def below_and_up_to(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = np.searchsorted(self.values, points)
        return self.cdf[places], self.cdf[places + (self.values.take(places, mode="clip") == points)]

    def quantile(self, shares: np.ndarray | float) -> np.ndarray:
        return self.values.take(np.searchsorted(self.cdf[1:], shares), mode="clip")

    @cached_property
    def quantiles(self) -> np.ndarray:
        return self.quantile(STEPS)

    @cached_property
    def deviations(self) -> np.ndarray:
        centred = self.values - self.quantiles[10]
        return centred - centred @ self.counts / self.n

    def moment(self, power: int) -> float:
        return float(reduce(np.multiply, [self.deviations] * power) @ self.counts / self.n)  # ** is far slower

    @cached_property
    def sd(self) -> float:
        return float(np.sqrt(self.moment(2) * self.n / max(self.n - 1, 1)))

    @property
    def skewness(self) -> float:
        return self.moment(3) / self.sd**3 if self.sd**3 else 0.0

    @cached_property
    def bin_edges(self) -> np.ndarray:
        """Each edge begins a bin. What is outside the range, and a value that fills a bin, get bins of their own."""
        ends = self.quantile(np.linspace(0, 1, _BINS + 1)[1:])
        common = self.values[self.counts >= self.n / _BINS]
        return np.unique(np.concatenate([self.values[:1], common, np.nextafter(ends, np.inf)]))

    @cached_property
    def cells(self) -> np.ndarray:
        ranks = np.rint(self.cdf[np.searchsorted(self.values, self.bin_edges)] * self.n)
        return np.diff(ranks, prepend=0, append=self.n)


def _rank_grid(ordered: np.ndarray, is_new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Runs of neighbouring values, each replaced by its mean. Ties stay whole, and the tails stay fine."""
    n = len(ordered)
    tail = np.geomspace(1, n / 256, 256).astype(np.int64)
    ranks = np.concatenate([np.arange(_GRID) * n // _GRID, tail, n - tail])
    tied = ~(is_new[ranks] & is_new.take(ranks + 1, mode="clip"))
    around_ties = [np.searchsorted(ordered, ordered[ranks[tied]], side) for side in ("left", "right")]
    edges = np.sort(np.concatenate([ranks[~tied], *around_ties, [n]]))
    edges = edges[np.diff(edges, prepend=-1) > 0]
    counts = np.diff(edges)
    means = np.add.reduceat(ordered, edges[:-1]) / counts
    return np.clip(means, ordered[edges[:-1]], ordered[edges[1:] - 1]), counts


class NumericChunks:
    """The finite values of each chunk in rising order, end to end in one array."""

    def __init__(self, column: np.ndarray, rows: Rows, reference: NumericProfile | None) -> None:
        values = column[rows.positions].copy() if isinstance(rows.positions, slice) else column[rows.positions]
        for span in rows.spans:
            values[span].sort()
        self.is_reference = rows.is_reference
        self.sizes = rows.sizes
        self.n = self.sizes.copy()
        self.n_infinite = np.zeros_like(self.n)
        filled = np.flatnonzero(self.sizes)
        whole = np.isfinite(values[rows.offsets[filled]]) & np.isfinite(values[rows.offsets[filled + 1] - 1])
        if not whole.all():
            for chunk in filled[~whole]:
                low, high, missing = values[rows.spans[chunk]].searchsorted([np.finfo(float).min, np.inf, np.nan])
                self.n[chunk], self.n_infinite[chunk] = high - low, low + missing - high
            values = values[np.isfinite(values)]
        self.values = values
        self.offsets = np.append(0, np.cumsum(self.n))
        self.reference = reference or NumericProfile.of(self)

    @cached_property
    def each(self) -> list[np.ndarray]:
        return [self.values[start:end] for start, end in pairwise(self.offsets.tolist())]

    @cached_property
    def quantiles(self) -> np.ndarray:
        """A row of 21 for each chunk, from its minimum to its maximum; NaN for an empty chunk."""
        quantiles = np.full((len(self.n), len(STEPS)), np.nan)
        filled = self.n > 0
        ranks = (self.n[filled, None] - 1) * np.arange(len(STEPS)) / (len(STEPS) - 1)
        below, above = (
            self.values[self.offsets[:-1][filled, None] + f(ranks).astype(int)] for f in (np.floor, np.ceil)
        )
        quantiles[filled] = below + (above - below) * (ranks % 1)
        return quantiles

    @property
    def stuck(self) -> np.ndarray:
        return (self.n >= _STUCK_ROWS) & (self.quantiles[:, 0] == self.quantiles[:, -1])

    @cached_property
    def cells(self) -> np.ndarray:
        """How many values of each chunk fall in each of the reference's bins."""
        ranks = np.array([values.searchsorted(self.reference.bin_edges) for values in self.each])
        return np.diff(ranks, prepend=0, append=self.n[:, None])

    @cached_property
    def mean_and_sd(self) -> tuple[np.ndarray, np.ndarray]:
        # Taken around the median, so that a constant column gives exactly its value and 0.
        medians = self.quantiles[:, 10]
        sums = np.zeros((2, len(self.n)))
        for chunk, values in enumerate(self.each):
            centred = values - medians[chunk]
            sums[:, chunk] = centred.sum(), centred @ centred
        shift = sums[0] / self.n
        variance = np.where(self.n > 1, np.maximum(sums[1] - self.n * shift**2, 0) / (self.n - 1), np.nan)
        return medians + shift, np.sqrt(variance)
