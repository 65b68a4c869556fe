"""Measures that are a weighted mean of one term for each row or query, or a ratio of two such means."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.metrics.base import Scores, State
from drift_tasks.engine.metrics.performance.base import FEWEST_ROWS, Performance
from drift_tasks.engine.noise import Level, allowing_for_skew, largest_plausible

_TERMS_FOR_MOMENTS = 1_000_000


class Means(NamedTuple):
    """For each chunk."""

    value: np.ndarray
    n: np.ndarray
    effective_n: np.ndarray
    """As in `Sizes`."""
    largest: np.ndarray | float = 0.0
    """The size of the largest term."""


class Moments(NamedTuple):
    """Of one term, over the reference."""

    mean: float
    variance: float
    skewness: float
    plausible: float
    """The largest size that a term can be expected to reach."""


class Terms(NamedTuple):
    values: np.ndarray
    """NaN for one that is left out."""
    weights: np.ndarray | None
    offsets: np.ndarray
    """Where each chunk's start."""
    divisors: np.ndarray | None = None
    """For a ratio: the terms of its denominator."""

    def means(self) -> Means:
        chunks = (self._usable(slice(*span)) for span in pairwise(self.offsets.tolist()))
        sums = np.array([_sums(*chunk) for chunk in chunks]).reshape(-1, 6)
        total, divisor, n, weight, squares, largest = sums.T
        return Means(total / divisor, n.astype(int), weight**2 / squares, largest * weight / divisor)

    def moments(self) -> np.ndarray:
        """A ratio R of a to b varies as the mean of (a − R·b)/mean(b) does (Cochran 1977, section 2.11)."""
        values, weights, divisors = self._usable(slice(None, None, len(self.values) // _TERMS_FOR_MOMENTS + 1))
        if not len(values):
            return np.full(4, np.nan)
        scale = 1.0 if divisors is None else np.average(divisors, weights=weights)
        mean = np.average(values, weights=weights) / scale
        pulls = (values - mean * (1 if divisors is None else divisors)) / scale
        if weights is not None:
            pulls *= weights / np.sqrt(np.mean(weights**2))
        squares = pulls * pulls
        skewness = squares @ pulls / len(pulls) / squares.mean() ** 1.5
        return np.array([mean, squares.mean(), skewness, largest_plausible(abs(values / scale), len(values))])

    def _usable(self, span: slice) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        usable = np.isfinite(self.values[span])
        if self.weights is not None:
            usable &= self.weights[span] > 0
        kept = slice(None) if usable.all() else usable
        weights, divisors = (None if part is None else part[span][kept] for part in (self.weights, self.divisors))
        return self.values[span][kept], weights, divisors


def _sums(values: np.ndarray, weights: np.ndarray | None, divisors: np.ndarray | None) -> list[float]:
    def weighted(terms: np.ndarray) -> float:
        return terms.sum() if weights is None else terms @ weights

    weight, squares = (len(values), len(values)) if weights is None else (weights.sum(), weights @ weights)
    largest = max(values.max(initial=0), -values.min(initial=0))
    return [weighted(values), weight if divisors is None else weighted(divisors), len(values), weight, squares, largest]


class MeanOfTerms(Performance):
    """Realized only. A subclass says what the terms are."""

    def terms(self, rows: Rows) -> Terms:
        raise NotImplementedError

    def effect(self, usual: Moments) -> float:
        """The change that counts like a shift of one standard deviation."""
        return usual.mean

    def rows_and_notes(self, rows: Rows, means: Means) -> tuple[np.ndarray, dict[int, str]]:
        return means.n, self.left_out(rows, means.n)

    def fit(self, reference: Rows) -> State:
        return {f"{self.name} moments": self.terms(reference).moments()}

    def score(self, state: State, rows: Rows) -> list[Scores]:
        usual, means = Moments(*state[f"{self.name} moments"]), self.terms(rows).means()
        variance = usual.variance / means.effective_n
        noise = Level(
            allowing_for_skew(variance, usual.skewness, means.effective_n),
            self.effect(usual),
            step=np.minimum(means.largest, usual.plausible) / means.effective_n,
        )
        n, notes = self.rows_and_notes(rows, means)
        return [Scores(means.value, n, noise, sampling_error=np.sqrt(variance), notes=notes, min_rows=FEWEST_ROWS)]
