"""A continuous column: the reference's distribution, and chunks that are sorted once for all metrics."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from typing import NamedTuple

import numpy as np

from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.rank_grid import counted_values

EXACT_VALUES = 100_000
"""A reference with more distinct values is kept as a grid of ranks."""
_BINS = 20
_STUCK_ROWS, _RARELY = 10, 0.01
_MANY_CHUNKS, _FEW_POINTS = 32, 30
_SAMPLED = 250
_COMMON = 0.005
FLOAT32 = 2e-7
"""How far a value may be off, as a share of it, if it has been a float32 on its way."""


STEPS = np.linspace(0, 1, 21)


@dataclass(frozen=True)
class NumericProfile:
    values: np.ndarray
    """Finite, distinct and rising."""
    counts: np.ndarray
    """In the narrowest type that holds them, so products of two need a cast."""
    n_rows: int
    """Missing values included."""
    gets_stuck: bool = False
    """Whether it is usual for a chunk to hold one value only."""

    @classmethod
    def of(cls, sorted_chunks: list[np.ndarray], n_rows: int, kept_values: int) -> NumericProfile:
        values, counts = counted_values(sorted_chunks, kept_values)
        return cls(values, counts.astype(np.min_scalar_type(counts.max(initial=0)), copy=False), n_rows)

    @cached_property
    def n(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def cdf(self) -> np.ndarray:
        """The share of the reference below each value, and then 1."""
        if len(self.values) == self.n:
            return _even_shares(self.n)
        return np.cumulative_sum(self.counts, include_initial=True) / self.n

    @cached_property
    def tie_chance(self) -> float:
        """That two of the reference's rows have the same value."""
        if len(self.values) == self.n:
            return 1 / self.n
        return float(np.square(self.counts, dtype=float).sum()) / self.n**2

    def below_and_up_to(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if _FEW_POINTS * len(points) < len(self.values):
            places = self.values.searchsorted(points)
        else:
            places = _as_integers(self.values).searchsorted(_as_integers(points))
        return self.cdf[places], self.cdf[places + (self.values.take(places, mode="clip") == points)]

    @cached_property
    def common_values(self) -> np.ndarray:
        """Those that many rows have, and that rounding cannot make of a neighbour."""
        places = np.flatnonzero(self.counts >= max(math.ceil(_COMMON * self.n), 2))
        common = self.values[places]
        near = (self.values.searchsorted(common + side * 2 * FLOAT32 * abs(common)) for side in (1, -1))
        return common[np.subtract(*near) == 1]

    def quantile(self, shares: np.ndarray | float) -> np.ndarray:
        return self.values.take(np.searchsorted(self.cdf[1:], shares), mode="clip")

    @cached_property
    def quantiles(self) -> np.ndarray:
        return self.quantile(STEPS)

    @property
    def mean(self) -> float:
        """Taken around the median, so that a constant column gives exactly its value. NaN without values."""
        if not self.n:
            return np.nan
        return float(self.quantiles[10] + (self.values - self.quantiles[10]) @ self.counts / self.n)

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
        common = self.values[self.counts >= math.ceil(self.n / _BINS)]
        return np.unique(np.concatenate([self.values[:1], common, np.nextafter(ends, np.inf)]))

    @cached_property
    def cells(self) -> np.ndarray:
        ranks = np.rint(self.cdf[np.searchsorted(self.values, self.bin_edges)] * self.n)
        return np.diff(ranks, prepend=0, append=self.n)


def _as_integers(values: np.ndarray) -> np.ndarray:
    """In the same order. numpy searches them three times as fast, since they have no NaN to look out for."""
    bits = np.add(values, 0.0, dtype=float).view(np.int64)  # −0 becomes 0
    bits ^= (bits >> 63) & (2**63 - 1)  # IEEE 754 gives a negative number a sign and a size, which must be reversed
    return bits


@lru_cache(maxsize=64)
def _even_shares(n: int) -> np.ndarray:
    """All columns without ties share them."""
    return np.arange(n + 1) / n


def _sorted_by_chunk(values: np.ndarray, rows: Rows) -> np.ndarray:
    values = np.require(values, requirements="W")
    if len(values) and not np.ptp(rows.sizes):
        values.reshape(rows.n_chunks, -1).sort()
    else:
        for span in rows.spans:
            values[span].sort()
    return values


class EvenRanks(NamedTuple):
    """Values at even ranks of each chunk, end to end."""

    values: np.ndarray
    chunk: np.ndarray
    n: np.ndarray

    def mean(self, of_values: np.ndarray) -> np.ndarray:
        """NaN for an empty chunk."""
        sums, filled = np.zeros(len(self.n)), self.n > 0
        sums[filled] = np.add.reduceat(of_values, (self.n.cumsum() - self.n)[filled], dtype=float)
        return sums / self.n


def runs_of(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths laid end to end: the run of each element, and its place in that run."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]


@lru_cache(maxsize=2)
def _even_ranks(sizes: tuple[int, ...]) -> EvenRanks:
    """The ranks themselves, which all columns without nulls share."""
    n = np.minimum(sizes, _SAMPLED)
    chunk, place = runs_of(n)
    return EvenRanks(((place + 0.5) * (sizes / n)[chunk]).astype(int), chunk, n)


class NumericChunks:
    """The finite values of each chunk."""

    def __init__(
        self, values: np.ndarray, rows: Rows, reference: NumericProfile | None, kept_values: int, name: str = ""
    ) -> None:
        """It may sort `values` in place. Without a `reference`, they are one, of which so many values are kept."""
        self.rows, self.name, self.is_reference, self.sizes = rows, name, rows.is_reference, rows.sizes
        self.values = _sorted_by_chunk(values, rows)
        """Each chunk in rising order, end to end. That leaves −∞ at its start, and ∞ and then NaN at its end."""
        self.starts, self.n, self.n_infinite = rows.offsets[:-1].copy(), rows.sizes.copy(), np.zeros_like(rows.sizes)
        filled = np.flatnonzero(rows.sizes)
        ends = self.values[[rows.offsets[filled], rows.offsets[filled + 1] - 1]]
        bounds = np.array([np.finfo(values.dtype).min, np.inf, np.nan], values.dtype)
        for chunk in filled[~np.isfinite(ends).all(axis=0)]:
            first, last, numbers = self.values[rows.spans[chunk]].searchsorted(bounds)
            self.starts[chunk] += first
            self.n[chunk], self.n_infinite[chunk] = last - first, first + numbers - last
        self.each = [
            self.values[start : start + n] for start, n in zip(self.starts.tolist(), self.n.tolist(), strict=True)
        ]
        self.reference = reference or NumericProfile.of(self.each, len(rows), kept_values)
        if reference is None and self.stuck.mean() > _RARELY:
            self.reference = replace(self.reference, gets_stuck=True)
        if reference is not None and len(self.values):
            self._restore(reference.common_values)

    def _restore(self, common: np.ndarray) -> None:
        """A common value that rounding has moved a hair would count as all its rows' moving."""
        if not len(common):
            return
        slack = np.minimum(FLOAT32 * abs(common), 0.25)
        first, end = np.split(self.starts[:, None] + self.count_below(np.append(common - slack, common + slack)), 2, 1)
        lowest, highest = (self.values.take(places, mode="clip") for places in (first, end - 1))
        for chunk, place in np.argwhere((first < end) & ((lowest != common) | (highest != common))):
            self.values[first[chunk, place] : end[chunk, place]] = common[place]

    @cached_property
    def quantiles(self) -> np.ndarray:
        """A row of 21 for each chunk, from its minimum to its maximum; NaN for an empty chunk."""
        quantiles, filled = np.full((len(self.n), len(STEPS)), np.nan), self.n > 0
        ranks = (self.n[filled, None] - 1) * np.arange(len(STEPS)) / (len(STEPS) - 1)
        below, above = (
            self.values[self.starts[filled, None] + rounded(ranks).astype(int)] for rounded in (np.floor, np.ceil)
        )
        quantiles[filled] = below + (above - below) * (ranks % 1)
        return quantiles

    @cached_property
    def sample(self) -> EvenRanks:
        ranks, chunk, n = _even_ranks(tuple(self.n.tolist()))
        return EvenRanks(self.values.take(self.starts.repeat(n) + ranks), chunk, n)

    @property
    def stuck(self) -> np.ndarray:
        return (self.n >= _STUCK_ROWS) & (self.quantiles[:, 0] == self.quantiles[:, -1])

    @cached_property
    def cells(self) -> np.ndarray:
        """How many values of each chunk fall in each of the reference's bins."""
        return np.diff(self.count_below(self.reference.bin_edges), prepend=0, append=self.n[:, None])

    def count_below(self, points: np.ndarray) -> np.ndarray:
        """For each chunk and point. All chunks are bisected in step: a call for each would fight over the GIL."""
        if len(self.n) < _MANY_CHUNKS:
            return np.array([values.searchsorted(points) for values in self.each])
        before = self.starts[:, None] - 1
        last, last_below = before + self.n[:, None], before.repeat(len(points), axis=1)
        for power in reversed(range(int(self.n.max()).bit_length())):
            tried = np.minimum(last_below + (1 << power), last)
            np.copyto(last_below, tried, where=self.values.take(tried, mode="clip") < points)
        return last_below - before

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
