"""Rates from confusion matrices, indexed [true, predicted], whether their counts are observed or expected."""

from collections.abc import Callable

import numpy as np

# Each takes a class's hits, its true rows, its predicted rows, and all rows.
_RATES: dict[str, Callable[..., np.ndarray]] = {
    "precision": lambda hits, true, predicted, n: hits / predicted,
    "recall": lambda hits, true, predicted, n: hits / true,
    "specificity": lambda hits, true, predicted, n: (n - true - predicted + hits) / (n - true),
    "f1": lambda hits, true, predicted, n: 2 * hits / (true + predicted),
}
RATES = ("accuracy", *_RATES)


def rate_by_class(name: str, matrices: np.ndarray, binary: bool) -> np.ndarray:
    """The values that the metric is the mean of, on the last axis. NaN where a denominator is 0."""
    return _from_margins(name, _margins(matrices), binary)


def mean_of_defined(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, axis=-1) / np.isfinite(values).sum(axis=-1)


def rate_variance(name: str, matrix: np.ndarray, binary: bool) -> float:
    """The sampling variance for one row."""
    return cell_variance(rate_influences(name, matrix, binary), matrix / matrix.sum())


def rate_influences(name: str, matrix: np.ndarray, binary: bool) -> np.ndarray:
    """How much a row of each cell pulls on a rate, by the delta method. It depends on them through three margins."""
    shares = matrix / matrix.sum()
    margins, step = _margins(shares), 1e-7
    nudges = step * np.eye(margins.size).reshape(-1, *margins.shape)
    up, down = (mean_of_defined(_from_margins(name, margins + sign * nudges, binary)) for sign in (1, -1))
    by_hits, by_true, by_predicted = np.nan_to_num((up - down) / (2 * step)).reshape(margins.shape)
    return np.diag(by_hits) + by_true[:, None] + by_predicted


def cell_variance(values: np.ndarray, shares: np.ndarray) -> float:
    """The variance of a value that depends on which cell a row falls in."""
    return float((shares * (values - (shares * values).sum()) ** 2).sum())


def _margins(matrices: np.ndarray) -> np.ndarray:
    return np.stack([matrices.diagonal(axis1=-2, axis2=-1), matrices.sum(axis=-1), matrices.sum(axis=-2)], axis=-2)


def _from_margins(name: str, margins: np.ndarray, binary: bool) -> np.ndarray:
    hits, true, predicted = np.moveaxis(margins, -2, 0)
    n = true.sum(axis=-1, keepdims=True)
    if name == "accuracy":
        return hits.sum(axis=-1, keepdims=True) / n
    rates = _RATES[name](hits, true, predicted, n)
    return np.where(np.isfinite(rates), rates, np.nan)[..., 1 if binary else 0 :]
