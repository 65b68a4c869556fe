"""A ranker's performance: the mean of a measure over a chunk's queries."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.metrics.performance.means import MeanOfTerms, Means, Moments, Terms
from drift_tasks.engine.problems.ranking import Lists
from drift_tasks.engine.wording import counted


class Queries(NamedTuple):
    """Those whose rows all have a score and a relevance. Half a list would be ranked better or worse than the whole."""

    lists: Lists
    weights: np.ndarray | None
    """The mean of each one's rows' weights."""
    offsets: np.ndarray
    rows: np.ndarray
    """Of each chunk, in those queries."""
    partial: np.ndarray
    """Each chunk's queries that are left out though they have some labels."""


class Ranked(MeanOfTerms):
    names = ("realized_ndcg", "realized_mrr")

    k: int | None = Field(default=None, ge=1)
    """Look at only so many rows from the top of each query."""

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1

    def unsuited(self, roles: Roles) -> str | None:
        if roles.problem != "ranking":
            return "needs problem: ranking, and group"
        return None if roles.target else "needs target"

    def effect(self, usual: Moments) -> float:
        return 0.2  # as for other shares

    def terms(self, rows: Rows) -> Terms:
        queries = rows.once(_queries)
        return Terms(getattr(queries.lists, self.measure)(self.k or np.inf), queries.weights, queries.offsets)

    def rows_and_notes(self, rows: Rows, means: Means) -> tuple[np.ndarray, dict[int, str]]:
        queries = rows.once(_queries)
        return queries.rows, self.left_out(rows, queries.rows) | {
            chunk: f"{counted(queries.partial[chunk], 'group')} left out, in which some rows lack a score or a target"
            for chunk in np.flatnonzero(queries.partial).tolist()
        }


class RankedAtK(Ranked):
    names = ("realized_precision_at_k", "realized_recall_at_k")

    k: int = Field(default=10, ge=1)


def _queries(rows: Rows) -> Queries:
    roles, weights = rows.roles, rows.weights()
    codes, levels, _ = rows.categories(str(roles.group))
    score, relevance = rows.numbers(str([*roles.scores, roles.prediction][0])), rows.targets()
    keys, query = np.unique(rows.chunk.astype(np.int64) * (len(levels) + 1) + codes, return_inverse=True)
    chunk = keys // (len(levels) + 1)
    is_whole = np.bincount(query, ~(np.isfinite(score + relevance) & (relevance >= 0) & (codes < len(levels)))) == 0
    partial = np.bincount(chunk[~is_whole & (np.bincount(query, np.isfinite(relevance)) > 0)], minlength=rows.n_chunks)
    if weights is not None:
        weights = np.bincount(query, weights) / np.bincount(query)
        is_whole &= weights > 0
        weights = weights[is_whole]
    kept = is_whole[query]
    lists = Lists((np.cumsum(is_whole) - 1)[query[kept]], score[kept], relevance[kept])
    return Queries(
        lists, weights, chunk[is_whole].searchsorted(np.arange(rows.n_chunks + 1)), rows.count(kept), partial
    )
