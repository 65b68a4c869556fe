"""From a classifier's scores to probabilities, by isotonic regression on the labelled reference.

The weighted estimator fits the curve again for each chunk, on reference rows weighted to resemble the chunk. That is
the idea of PAPE (arXiv 2401.08348).
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.metrics.base import NothingToLearn, State
from drift_tasks.engine.metrics.boosting import map_chunk_samples, sample_size, tree_encoding
from drift_tasks.engine.metrics.encoding import matrix
from drift_tasks.engine.parallel import by_blocks
from drift_tasks.engine.problems.outcomes import classes_in, is_scored, scored_classes, scores_in

_CALIBRATION_ROWS = 1_000_000
_HELD_CHANCES = 10_000_000
_WEIGHTED_ROWS = 100_000
_CHUNK_ROWS = 10_000
_FEWEST_ROWS = 100
_BINS, _SWEEPS, _PRIOR_ROWS = 20, 4, 5


def labelled(reference: Rows, limit: int) -> Rows:
    """A sample of the rows that have a score and a label."""
    usable = reference.once(is_scored) & (reference.once(classes_in, reference.roles.target) >= 0)
    usable &= reference.counts_at_all()
    if not usable.any():
        raise NothingToLearn("the reference has no rows with a score and a label")
    return (reference if usable.all() else reference.take(np.flatnonzero(usable))).sample(limit)


def fit_calibration(reference: Rows) -> State:
    rows = labelled(reference, _CALIBRATION_ROWS)
    true = rows.once(classes_in, rows.roles.target)
    pairs = list(zip(rows.once(scores_in), scored_classes(rows), strict=True))
    curves = [_isotonic(score, true == number, rows.weights()) for score, number in pairs]
    if not rows.roles.weighted:
        return {"curves": curves}
    encoding = tree_encoding(rows, [*rows.roles.features, *rows.roles.scores])
    sample = rows.sample(sample_size(_WEIGHTED_ROWS, encoding))
    values = matrix(sample, encoding)
    edges = [_bin_edges(column, how) for column, how in zip(values.T, encoding.values(), strict=True)]
    return {
        "curves": curves,
        "encoding": encoding,
        "edges": edges,
        "bins": _bins(values, edges).astype(np.uint8),
        "scores": sample.once(scores_in),
        "true": sample.once(classes_in, rows.roles.target),
        "weights": sample.weights(),
    }


def chances(fitted: State, rows: Rows) -> Callable[[int], np.ndarray]:
    """Each row's probability by the place of a scored class. Many rows times many classes are not kept."""
    own_curves = _curves_of_chunks(fitted, rows) if "bins" in fitted and not rows.is_reference else {}

    def of_class(place: int) -> np.ndarray:
        score = rows.numbers(rows.roles.scores[place])
        found = by_blocks(lambda block: np.interp(block, *fitted["curves"][place]), score)
        for chunk, curves in own_curves.items():
            found[rows.spans[chunk]] = np.interp(score[rows.spans[chunk]], *curves[place])
        return found

    n_classes = len(rows.roles.scores)
    return cache(of_class) if n_classes == 1 or n_classes * len(rows) <= _HELD_CHANCES else of_class


def _curves_of_chunks(fitted: State, rows: Rows) -> dict[int, list[np.ndarray]]:
    old = fitted["bins"].astype(np.intp)

    def recalibrate(chunk: int, new: np.ndarray) -> list[np.ndarray]:
        if len(new) < _FEWEST_ROWS:
            return []
        weights = _density_ratio(old, _bins(new, fitted["edges"]))
        if rows.roles.weight:
            weights *= fitted["weights"]
        pairs = zip(fitted["scores"], scored_classes(rows), strict=True)
        return [_isotonic(score, fitted["true"] == number, weights) for score, number in pairs]

    found = map_chunk_samples(rows, fitted["encoding"], sample_size(_CHUNK_ROWS, fitted["encoding"]), recalibrate)
    return {chunk: curves for chunk, curves in enumerate(found) if curves}


def _bin_edges(values: np.ndarray, how: State) -> np.ndarray:
    if "keys" in how:
        return np.arange(len(how["keys"]) + 1)
    finite = values[np.isfinite(values)]
    quantiles = np.quantile(finite, np.linspace(0, 1, _BINS + 1)[1:-1]) if len(finite) else []
    return np.unique([*quantiles, np.inf])  # NaN sorts after the last, into a bin of its own


def _bins(values: np.ndarray, edges: list[np.ndarray]) -> np.ndarray:
    return np.array([ends.searchsorted(column) for column, ends in zip(values.T, edges, strict=True)])


def _density_ratio(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """A weight for each reference row, under which each column's bins hold about as many rows as in the chunk.

    The weight is a product of one factor for each column, found by raking. A prior keeps sparse bins' factors near 1.
    """
    weights = np.full(old.shape[1], new.shape[1] / old.shape[1])
    wanted = [np.bincount(bins, minlength=256) for bins in new]
    factors = np.ones((len(old), 256))
    for _ in range(_SWEEPS):
        for bins, target, factor in zip(old, wanted, factors, strict=True):
            better = (target + _PRIOR_ROWS) / (np.bincount(bins, weights, 256) / factor + _PRIOR_ROWS)
            weights *= (better / factor)[bins]
            factor[:] = better
    return weights


def _isotonic(score: np.ndarray, positive: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The corners of the fitted curve: their scores, and their probabilities."""
    from scipy.optimize import isotonic_regression

    order = np.argsort(score)
    score = score[order]
    weights = np.ones(len(order)) if weights is None else weights[order]
    starts = np.flatnonzero(np.diff(score, prepend=-np.inf))
    totals = np.add.reduceat(weights, starts)
    shares = np.add.reduceat(positive[order] * weights, starts) / totals
    # Some scores fall with the chance: points, or the other class's probability.
    low, high = (np.average(half) if len(half) else 0 for half in np.array_split(positive[order], 2))
    falls = low - high > 3 / np.sqrt(len(order)) * np.sqrt(low + high)
    fit = isotonic_regression(shares, weights=totals, increasing=not falls)

    corners = np.unique([fit.blocks[:-1], fit.blocks[1:] - 1])
    return np.array([score[starts[corners]], fit.x[corners]])
