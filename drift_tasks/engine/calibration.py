"""From a classifier's scores to probabilities, by isotonic regression on the labelled reference."""

import numpy as np

from drift_tasks.engine.boosting import map_chunk_samples, sample_size, tell_apart, tree_encoding
from drift_tasks.engine.encoding import matrix
from drift_tasks.engine.metrics.base import NothingToLearn, State
from drift_tasks.engine.outcomes import classes_in, is_scored, scored_classes, scores_in
from drift_tasks.engine.rows import Rows

_CALIBRATION_ROWS = 1_000_000
_WEIGHTED_ROWS = 100_000
_CHUNK_ROWS = 10_000
_FEWEST_ROWS = 100


def labelled(reference: Rows, limit: int) -> Rows:
    """A sample of the rows that have a score and a label."""
    usable = reference.once(is_scored) & (reference.once(classes_in, reference.roles.target) >= 0)
    if not usable.any():
        raise NothingToLearn("the reference has no rows with a score and a label")
    return (reference if usable.all() else reference.take(np.flatnonzero(usable))).sample(limit)


def fit_calibration(reference: Rows) -> State:
    rows = labelled(reference, _CALIBRATION_ROWS)
    true = rows.once(classes_in, rows.roles.target)
    pairs = list(zip(rows.once(scores_in), scored_classes(rows), strict=True))
    curves = [_isotonic(score, true == number) for score, number in pairs]
    if not rows.roles.weighted:
        return {"curves": curves}
    encoding = tree_encoding(rows, [*rows.roles.features, *rows.roles.scores])
    sample = rows.sample(sample_size(_WEIGHTED_ROWS, encoding))
    return {
        "curves": curves,
        "encoding": encoding,
        "rows": matrix(sample, encoding),
        "scores": sample.once(scores_in),
        "true": sample.once(classes_in, rows.roles.target),
    }


def chances(fitted: State, rows: Rows) -> list[np.ndarray]:
    scores = rows.once(scores_in)
    found = [np.interp(score, *curve) for score, curve in zip(scores, fitted["curves"], strict=True)]
    if "rows" not in fitted or rows.is_reference:
        return found

    def recalibrate(chunk: int, new: np.ndarray) -> None:
        if len(new) < _FEWEST_ROWS:
            return
        old, span = fitted["rows"], rows.spans[chunk]
        is_new = tell_apart(old, new, fitted["encoding"], folds=2, trees=30, learning_rate=0.15, num_leaves=15)
        odds = is_new[: len(old)] / (1 - is_new[: len(old)].clip(max=0.999))
        for place, number in enumerate(scored_classes(rows)):
            curve = _isotonic(fitted["scores"][place], fitted["true"] == number, odds)
            found[place][span] = np.interp(scores[place][span], *curve)

    map_chunk_samples(rows, fitted["encoding"], sample_size(_CHUNK_ROWS, fitted["encoding"]), recalibrate)
    return found


def _isotonic(score: np.ndarray, positive: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The corners of the fitted curve: their scores, and their probabilities."""
    from scipy.optimize import isotonic_regression

    order = np.argsort(score)
    score = score[order]
    weights = np.ones(len(order)) if weights is None else weights[order]
    starts = np.flatnonzero(np.diff(score, prepend=-np.inf))
    totals = np.add.reduceat(weights, starts)
    fit = isotonic_regression(np.add.reduceat(positive[order] * weights, starts) / totals, weights=totals)
    corners = np.unique([fit.blocks[:-1], fit.blocks[1:] - 1])
    return np.array([score[starts[corners]], fit.x[corners]])
