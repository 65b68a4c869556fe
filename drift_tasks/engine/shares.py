"""A column's cell counts as shares, worked out once for the metrics that compare shares."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from drift_tasks.engine.categorical import CategoricalChunks
from drift_tasks.engine.noise import held_out
from drift_tasks.engine.numeric import NumericChunks

_DENSE_ROWS = 15


class Padded(NamedTuple):
    """Shares that can be judged: where a cell expects few rows, a row or two would swing any divergence.

    Such a cell gets the same padding on both sides. `mean`, `sd` and `shape` describe Σ(q − p)²/p of the padded shares.
    """

    reference: np.ndarray
    chunks: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    shape: np.ndarray


class Shares(NamedTuple):
    reference: np.ndarray
    chunks: np.ndarray
    weight: np.ndarray
    """n/(n + N), as a column."""
    padded: Padded


_done: WeakKeyDictionary[NumericChunks | CategoricalChunks, Shares] = WeakKeyDictionary()


def shares_of(column: NumericChunks | CategoricalChunks) -> Shares:
    if column not in _done:
        n, total = column.n[:, None], column.reference.n
        chunks = column.cells / n
        _done[column] = Shares(column.reference.cells / total, chunks, n / (n + total), _padded(column, chunks))
    return _done[column]


def _padded(column: NumericChunks | CategoricalChunks, q: np.ndarray) -> Padded:
    reference = column.reference
    counts = reference.cells - column.cells * column.is_reference
    p = counts / counts.sum(axis=1, keepdims=True)
    if isinstance(column, CategoricalChunks) and not (column.is_reference or column.reference.is_pooled):
        p[:, -1] = np.count_nonzero(reference.counts == 1) / reference.n  # Good-Turing: the chance of a new level
    unit = held_out(column.n, reference.n, column.is_reference)[0]
    expected = p / unit[:, None]
    padding = np.maximum(_DENSE_ROWS - expected, 0) * unit[:, None]

    # The cumulants of a weighted Pearson statistic: a normal quadratic form, plus the terms of Poisson counts.
    expected[:, -1] = np.maximum(expected[:, -1], 1)  # even a constant column may have a stray row
    inverse = 1 / np.maximum(expected, _DENSE_ROWS)
    r = expected * inverse
    r2 = r * r
    r3 = r2 * r
    p1, p2, p3 = ((power * p).sum(axis=1) for power in (r, r2, r3))
    poisson = r * inverse * (1 - p)
    variance = 2 * (r2.sum(axis=1) - 2 * p2 + p1**2) + poisson.sum(axis=1)
    third = 8 * (r3.sum(axis=1) - 3 * p3 + 3 * p2 * p1 - p1**3) + (poisson * (22 * r + inverse)).sum(axis=1)
    mean = r.sum(axis=1) - p1
    return Padded(p + padding, q + padding, unit * mean, unit * np.sqrt(variance), 4 * variance**3 / third**2)
