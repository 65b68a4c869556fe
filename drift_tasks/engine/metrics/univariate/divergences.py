"""Distances between the shares of a column's categories or bins: chi-squared, Jensen-Shannon, Hellinger and PSI."""

from typing import ClassVar

import numpy as np
from scipy.special import chdtrc

from drift_tasks.engine.categorical import CategoricalChunks
from drift_tasks.engine.metrics.base import DriftMetric, Scores
from drift_tasks.engine.noise import Distance, Numbers
from drift_tasks.engine.numeric import NumericChunks
from drift_tasks.engine.shares import shares_of

Column = NumericChunks | CategoricalChunks

_PSI_FLOOR = 1e-4


class Divergence(DriftMetric):
    """For small differences all of these are a multiple of Σ(q − p)²/p, so they share one account of their noise."""

    reads_only_bins = True
    multiple: ClassVar[float] = 1.0
    is_root: ClassVar[bool] = False

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1 if self.is_root else np.inf

    def terms(self, p: np.ndarray, q: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Each cell's part, for the reference's shares p and a chunk's q. `weight` is n/(n + N)."""
        raise NotImplementedError

    def score(self, column: Column) -> Scores:
        total = self.total(column)
        return Scores(np.sqrt(np.minimum(total, 1)) if self.is_root else total, column.n, self.noise(column, total))

    def total(self, column: Column) -> np.ndarray:
        shares = shares_of(column)
        total = self.terms(shares.reference, shares.chunks, shares.weight).sum(axis=1)
        return np.where(column.n > 0, np.maximum(total, 0), np.nan)

    def noise(self, column: Column, total: np.ndarray, times: Numbers = 1.0) -> Distance:
        padded = shares_of(column).padded
        evidence = self.terms(padded.reference, padded.chunks, shares_of(column).weight).sum(axis=1)

        return Distance(
            evidence=evidence,
            mean=self.multiple * padded.mean,
            sd=self.multiple * padded.sd,
            shape=padded.shape,
            effect=self.multiple,
            is_root=self.is_root,
            inner=np.maximum(total - evidence, 0),  # from sparse cells
            times=times,
            at_most_one=self.is_root,
        )


class JensenShannon(Divergence):
    names = ("jensen_shannon",)
    multiple = 1 / (8 * np.log(2))
    is_root = True

    def terms(self, p: np.ndarray, q: np.ndarray, weight: np.ndarray) -> np.ndarray:
        middle = (p + q) / 2
        return (np.where(p > 0, p * np.log2(p / middle), 0) + np.where(q > 0, q * np.log2(q / middle), 0)) / 2


class Hellinger(Divergence):
    names = ("hellinger",)
    multiple = 1 / 8
    is_root = True

    def terms(self, p: np.ndarray, q: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return (np.sqrt(p) - np.sqrt(q)) ** 2 / 2


class PopulationStability(Divergence):
    names = ("psi",)

    def terms(self, p: np.ndarray, q: np.ndarray, weight: np.ndarray) -> np.ndarray:
        p, q = np.maximum(p, _PSI_FLOOR), np.maximum(q, _PSI_FLOOR)
        return (q - p) * np.log(q / p)


class ChiSquared(Divergence):
    """The test of homogeneity, with Yates's correction when there are two categories."""

    names = ("chi2",)
    kinds = ("categorical",)
    std_p_value = 0.05

    def terms(self, p: np.ndarray, q: np.ndarray, weight: np.ndarray) -> np.ndarray:
        pooled = p + weight * (q - p)
        return np.where(pooled > 0, (q - p) ** 2 / pooled, 0)

    def score(self, column: Column) -> Scores:
        assert isinstance(column, CategoricalChunks)
        reference, shares = column.reference, shares_of(column)
        size = reference.n * shares.weight[:, 0]
        levels = np.count_nonzero(reference.cells + column.cells, axis=1)
        if not reference.is_pooled:  # unseen levels share a cell, which changes the degrees of freedom only
            levels += np.maximum(column.unseen.levels - 1, 0)
        total = self.total(column)
        gap = np.abs(shares.chunks - shares.reference).max(axis=1) * size
        total *= np.where((levels == 2) & (gap > 0), np.maximum(1 - 0.5 / gap, 0) ** 2, 1)
        statistic = total * size
        p_value = np.where(levels > 1, chdtrc(levels - 1, statistic), 1)
        return Scores(statistic, column.n, self.noise(column, total, times=size), p_value=p_value)
