"""Which pairs of continuous columns changed their correlation."""

from collections.abc import Sequence

import numpy as np

from drift_tasks.engine.explain.bins import BinnedRows, Bins, crossed
from drift_tasks.engine.explain.causes import Pair
from drift_tasks.engine.explain.dependence import Link

FOLLOWED_PAIRS = 10
_CLOSE = 0.3
_LEAST_CHANGE, _SURE, _SHOWN_PAIRS = 0.1, 5, 3
_FEWEST_ROWS = 10


def correlations(columns: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Pearson's, each over the rows that have both values. NaN where there is none."""
    values = np.array(columns, float)
    present = np.isfinite(values)
    if present.size and present.all():
        values -= values.mean(axis=1, keepdims=True)
        products = values @ values.T
        spreads, n = np.outer(products.diagonal(), products.diagonal()), values.shape[1]
    else:
        values[~present] = 0
        values -= present * (values.sum(axis=1) / np.maximum(present.sum(axis=1), 1))[:, None]
        counted = present.astype(float)
        n, sums = counted @ counted.T, values @ counted.T
        products = values @ values.T - sums * sums.T / n
        squares = values**2 @ counted.T - sums**2 / n
        spreads = squares * squares.T
    return np.where((n >= _FEWEST_ROWS) & (spreads > 0), np.clip(products / np.sqrt(spreads), -1, 1), np.nan)


def closest_pairs(names: Sequence[str], usual: np.ndarray) -> list[tuple[str, str]]:
    return [(names[x], names[y]) for x, y in _largest(np.where(abs(usual) >= _CLOSE, abs(usual), 0), FOLLOWED_PAIRS)]


def changed_pairs(
    sample: BinnedRows, names: Sequence[str], usual: np.ndarray, links: Sequence[Link], counts: dict[str, np.ndarray]
) -> list[Pair]:
    """`usual` has the reference's correlations of these columns, and `counts` each one's rows by bin."""
    columns = [sample.numbers(name) for name in names]
    now = correlations(columns)
    n = np.isfinite(columns).sum(axis=1)
    # Fisher's z has the variance 1/(n − 3).
    z = abs(np.arctanh(0.999 * now) - np.arctanh(0.999 * usual)) * np.sqrt(np.maximum(np.minimum.outer(n, n) - 3, 0))
    changes = np.where((z > _SURE) & (abs(now - usual) >= _LEAST_CHANGE), abs(now - usual), 0)
    pairs = []
    for first, second in _largest(changes, _SHOWN_PAIRS):
        if changes[first, second] < changes.max() / 3:
            break
        x, y = names[first], names[second]
        before = next((link.towards(x).counts for link in links if {link.x, link.y} == {x, y}), None)
        if before is None and abs(usual[first, second]) < _LEAST_CHANGE:  # as good as independent
            before = np.outer(counts[y], counts[x]) / counts[x].sum()
        bins = sample.bins[y], sample.bins[x]
        after = crossed(sample.places(y), sample.places(x), (bins[0].size, bins[1].size))
        pairs.append(
            Pair(
                x,
                y,
                round(float(usual[first, second]), 3),
                round(float(now[first, second]), 3),
                _drawn(bins[1])[0],
                _drawn(bins[0])[0],
                None if before is None else _in_drawn_bins(before, *bins),
                _in_drawn_bins(after, *bins),
            )
        )
    return pairs


def _largest(matrix: np.ndarray, most: int) -> list[tuple[int, int]]:
    upper = np.triu(matrix, 1).ravel()
    places = np.flatnonzero(upper)
    return [divmod(place, len(matrix)) for place in places[np.argsort(-upper[places], kind="stable")[:most]].tolist()]


def _drawn(bins: Bins) -> tuple[list[float], np.ndarray]:
    """The edges of bins that have a width, and a matrix that adds the column's own bins up into those."""
    marks = bins.marks
    edges = marks[np.append(np.nextafter(marks[:-1], np.inf) < marks[1:], True)]
    places = np.clip(edges.searchsorted(np.append(marks, np.inf)) - 1, 0, max(len(edges) - 2, 0))
    return edges.tolist(), np.eye(max(len(edges) - 1, 1))[places]


def _in_drawn_bins(counts: np.ndarray, y: Bins, x: Bins) -> list[list[int]]:
    return np.rint(_drawn(y)[1].T @ counts[:-1, :-1] @ _drawn(x)[1]).astype(int).tolist()
