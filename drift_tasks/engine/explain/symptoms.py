"""What each row shows of a change, as a grade."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from drift_tasks.engine.explain.bins import Bins, Profile
from drift_tasks.engine.explain.dependence import Link

FEWEST_ROWS = 5
CUTS = np.array([0.004, 0.03, 0.15, 0.5, 0.85, 0.97, 0.996])
"""The ranks that part the grades of a shift."""
SURE = 8
"""The most that one row can speak for or against a fault, as a log likelihood ratio."""
_USUAL = np.diff(CUTS, prepend=0, append=1)
_UNLIKELY = 1e-3
_RATES = np.array([0, 0.001, 0.003, 0.01, 0.02, 0.035, *np.arange(0.05, 0.96, 0.05), 0.98, 1])


class Expectation(NamedTuple):
    """What the baseline knows of a column."""

    bins: Bins
    counts: np.ndarray
    profile: Profile
    links: list[Link] | None
    """Those that lead to it, closest first; None if that is not known."""
    variation: float
    """The squared Hellinger distance that its chunks keep from the whole reference by nature."""


@dataclass(frozen=True)
class Symptom:
    grades: np.ndarray
    counted: np.ndarray
    """The rows that could show it. A missing value, for one, cannot be in another unit."""
    by_luck = 1
    """What fitting two sets of rows apart gains by chance."""

    @property
    def size(self) -> int:
        raise NotImplementedError

    def fitted(self, counts: np.ndarray) -> np.ndarray:
        """For rows with these counts by grade: the log of how much likelier each grade is than it usually is."""
        raise NotImplementedError

    @property
    def leads(self) -> np.ndarray:
        """How much each grade speaks for being in a slice, before any is known."""
        return self.fitted(self.counts())

    def counts(self, rows: np.ndarray | bool = True) -> np.ndarray:
        return np.bincount(self.grades[rows & self.counted], minlength=self.size)


@dataclass(frozen=True)
class Fault(Symptom):
    """One way in which values break. Any set of rows has some rate of broken ones."""

    by_rate: np.ndarray
    """Log likelihood ratios, indexed [rate, grade]."""
    is_of_nulls: bool = False

    @classmethod
    def of(cls, evidence: np.ndarray, counted: np.ndarray) -> Fault:
        """From the log of how much likelier each row's value is if it is broken than if it is not."""
        evidence = np.clip(np.nan_to_num(evidence), -SURE, SURE)
        grades = np.unique(np.rint(2 * evidence), return_inverse=True)[1]
        ratios = np.exp(np.bincount(grades, evidence) / np.bincount(grades))
        return cls(grades, counted, np.log1p(_RATES[:, None] * (ratios - 1)))

    @classmethod
    def marked(cls, is_marked: np.ndarray, usually: np.ndarray | float, counted: np.ndarray) -> Fault:
        """Broken rows are marked, and so are others with these chances."""
        return cls.of(np.where(is_marked, -np.log(usually), -SURE), counted)

    @property
    def size(self) -> int:
        return self.by_rate.shape[1]

    def fitted(self, counts: np.ndarray) -> np.ndarray:
        return self.by_rate[(counts @ self.by_rate.T).argmax(axis=-1)]

    @property
    def leads(self) -> np.ndarray:
        return np.tanh(self.by_rate[-1] / 4)

    def rate(self, rows: np.ndarray | bool = True) -> float:
        return float(_RATES[(self.by_rate @ self.counts(rows)).argmax()])

    def evidence(self, rows: np.ndarray | bool = True) -> float:
        return float((self.by_rate @ self.counts(rows)).max())


class Shift(Symptom):
    """Any change at all: the grades part each row's rank among the values that it could have had."""

    size, by_luck = len(_USUAL), len(_USUAL) - 1

    @classmethod
    def of(cls, places: np.ndarray, expected: np.ndarray, is_ordered: bool) -> Shift:
        """By quantile residuals (Dunn and Smyth 1996)."""
        has_value, expected = places < expected.shape[1] - 1, expected[:, :-1]
        places, random = places * has_value, np.random.default_rng(0)
        if not is_ordered:
            places, expected = _by_gain(places, expected, has_value, random.random(len(places)) < 0.5)
        running, row = expected.cumsum(axis=1), np.arange(len(places))
        below = running[row, places] - random.random(len(places)) * expected[row, places]
        return cls(CUTS.searchsorted(below / np.maximum(running[:, -1], 1e-30)), has_value)

    def fitted(self, counts: np.ndarray) -> np.ndarray:
        return np.log((counts / _USUAL + 1) / (counts.sum(axis=-1, keepdims=True) + 1))

    def distance(self, rows: np.ndarray | bool = True) -> tuple[float, int]:
        """Hellinger's from the usual, squared, and the number of rows. By chance, 8n times that is chi-squared."""
        n = int((counts := self.counts(rows)).sum())
        return float(1 - np.sqrt(counts / n * _USUAL).sum()) if n else 0.0, n

    def by_chance(self, n: int) -> float:
        return float(chdtri(self.size - 1, _UNLIKELY) / (8 * max(n, 1)))

    def shows(self, rows: np.ndarray | bool = True) -> bool:
        distance, n = self.distance(rows)
        return distance > self.by_chance(n) and n >= FEWEST_ROWS


def _by_gain(
    places: np.ndarray, expected: np.ndarray, has_value: np.ndarray, half: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Levels in the order of their gains among the other half of the rows. By a row's own half, luck would count."""
    ranks, ordered = np.empty_like(places), np.empty_like(expected)
    for own, other in ((half, ~half & has_value), (~half, half & has_value)):
        gains = (np.bincount(places[other], minlength=expected.shape[1]) + 1) / (expected[other].sum(axis=0) + 1)
        order = np.argsort(gains, kind="stable")
        ranks[own], ordered[own] = np.argsort(order)[places[own]], expected[own][:, order]
    return ranks, ordered


def natural_variation(by_chunk: np.ndarray) -> float:
    """From a column's counts, indexed [chunk, bin]: the distance that nine chunks in ten keep within."""
    by_chunk = by_chunk[:, :-1][by_chunk[:, :-1].sum(axis=1) > 0]
    if len(by_chunk) < 2:
        return 0.0
    n, usual = by_chunk.sum(axis=1, keepdims=True), by_chunk.sum(axis=0) / by_chunk.sum()
    distances = 1 - np.sqrt(by_chunk / n * usual).sum(axis=1)
    by_chance = np.minimum(1 / (8 * n), usual / 2).sum(axis=1)
    return max(float(np.quantile(distances - by_chance, 0.9)), 0.0)
