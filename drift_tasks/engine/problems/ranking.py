"""Models that put the rows of a query in order. Tied rows count as the mean over all their orders."""

from functools import cached_property

import numpy as np

from drift_tasks.engine.problems.base import ProblemType


class Ranking(ProblemType):
    metrics = ("realized_ndcg", "realized_mrr")


class Lists:
    """Queries, each with its rows from the highest score down. Every measure gives a value for each query."""

    def __init__(self, query: np.ndarray, score: np.ndarray, relevance: np.ndarray) -> None:
        """Queries are numbered from 0, and none is skipped."""
        order = np.lexsort((-score, query))
        self._query, self._relevance, score = query[order], relevance[order], score[order]
        is_first = np.diff(self._query, prepend=-1) != 0
        self._rank = np.arange(len(order)) - np.flatnonzero(is_first)[self._query] + 1
        starts_a_tie = is_first | (np.diff(score, prepend=np.nan) != 0)
        self._tie, self._tie_starts = np.cumsum(starts_a_tie) - 1, np.flatnonzero(starts_a_tie)

    def ndcg(self, k: float) -> np.ndarray:
        """With the relevance as the gain (Järvelin and Kekäläinen 2002), and ties as in McSherry and Najork 2008."""
        discount = (self._rank <= k) / np.log2(self._rank + 1)
        best = self._sum(discount * self._relevance[np.lexsort((-self._relevance, self._query))])
        return self._sum(discount * self._mean_of_tie(self._relevance)) / np.where(best > 0, best, 1)

    def mrr(self, k: float) -> np.ndarray:
        """Among t tied rows of which r are relevant, the first of those is j-th with the chance C(t−j, r−1)/C(t, r)."""
        from scipy.special import betaln

        def log_choose(n: np.ndarray, chosen: np.ndarray) -> np.ndarray:
            return -np.log1p(n) - betaln(n - chosen + 1, chosen + 1)

        is_relevant = self._relevance > 0
        before: np.ndarray = np.cumsum(is_relevant) - is_relevant
        place, start = np.arange(len(before)), self._tie_starts[self._tie]
        t, r, j = self._tied, np.bincount(self._tie, is_relevant)[self._tie], place - start + 1
        can_be = (before[start] == before[place - self._rank + 1]) & (r > 0) & (j <= t - r + 1) & (self._rank <= k)
        chance = np.zeros(len(place))
        chance[can_be] = np.exp(log_choose((t - j)[can_be], r[can_be] - 1) - log_choose(t[can_be], r[can_be]))
        return self._sum(chance / self._rank)

    def precision_at_k(self, k: float) -> np.ndarray:
        return self._hits(k) / k

    def recall_at_k(self, k: float) -> np.ndarray:
        """NaN for a query with nothing to find."""
        return self._hits(k) / self._sum(self._relevance > 0)

    def _hits(self, k: float) -> np.ndarray:
        return self._sum((self._rank <= k) * self._mean_of_tie(self._relevance > 0))

    @cached_property
    def _tied(self) -> np.ndarray:
        return np.bincount(self._tie)[self._tie]

    def _mean_of_tie(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._tie, values)[self._tie] / self._tied

    def _sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._query, values)
