"""How columns go together in the reference, as counts of pairs of bins. That is all that stands in for its rows."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from drift_tasks.engine.explain.bins import BinnedRows, crossed

_SCREENED_ROWS, _NARROW = 2_500, 16
_CANDIDATES, _PARTNERS = 6, 5
_SURE = 5
"""Standard errors."""
_PRIOR_ROWS, _UNSEEN_ROWS, _SWEEPS = 2, 0.05, 2


class Link(NamedTuple):
    x: str
    y: str
    strength: float
    """Their mutual information, less what chance gives."""
    counts: np.ndarray
    """Indexed [x bin, y bin]."""

    def towards(self, name: str) -> Link:
        return self if name == self.y else Link(self.y, self.x, self.strength, self.counts.T)


def find_links(sample: BinnedRows, names: Sequence[str]) -> list[Link]:
    """The pairs that depend on each other, closest first. The work grows with the columns, not with their pairs."""
    if len(names) < 2:
        return []
    places = [sample.places(name) for name in names]
    n, sizes = len(sample), [sample.bins[name].size for name in names]
    n_log_n = xlogy(np.arange(n + 1), np.arange(n + 1))
    margins = [(n_log_n[counts].sum(), np.count_nonzero(counts) - 1) for counts in map(np.bincount, places)]
    links = []
    for x, y in _candidates(np.array([each[:: n // _SCREENED_ROWS + 1] for each in places], np.float32)):
        counts = crossed(places[x], places[y], (sizes[x], sizes[y]))
        g = 2 * (n_log_n[counts].sum() - margins[x][0] - margins[y][0] + n_log_n[n])
        freedom = margins[x][1] * margins[y][1]
        if freedom and g > freedom + _SURE * (2 * freedom) ** 0.5:
            links.append(Link(names[x], names[y], float(g - freedom) / (2 * n), counts.astype(np.uint16)))
    return sorted(links, key=lambda link: -link.strength)


def _candidates(places: np.ndarray) -> list[tuple[int, int]]:
    """All pairs of a few columns. Of many, those whose bins, or distances from the middle one, correlate the most."""
    width, n = places.shape
    if width <= _NARROW:
        return list(combinations(range(width), 2))
    centred = places - places.mean(axis=1, keepdims=True)
    sides = [centred, abs(centred) - abs(centred).mean(axis=1, keepdims=True)]
    sides = [side / np.maximum(np.linalg.norm(side, axis=1, keepdims=True), 1e-9) for side in sides]
    closeness = np.maximum.reduce([abs(one @ other.T) for one in sides for other in sides])
    np.fill_diagonal(closeness, -1)
    least = 4 / np.sqrt(n)
    closest = np.argsort(-closeness, axis=1, kind="stable")[:, :_CANDIDATES].tolist()
    pairs = {(min(x, y), max(x, y)) for x, ys in enumerate(closest) for y in ys if closeness[x, y] >= least}
    return sorted(pairs)


def main_partner(sample: BinnedRows, links: Sequence[Link]) -> tuple[str, np.ndarray]:
    """Of links that lead to one column: the partner whose own change moves it the most, and to which shares."""

    def moved(link: Link) -> tuple[float, str, np.ndarray]:
        shares = _expected(sample, link).sum(axis=0) / len(sample)
        return abs(shares - link.counts.sum(axis=0) / link.counts.sum()).sum(), link.x, shares

    return max(map(moved, links[:_PARTNERS]), key=lambda one: one[0])[1:]


def _expected(sample: BinnedRows, link: Link) -> np.ndarray:
    """The link's counts for these rows, had only the partner changed."""
    overall = link.counts.sum(axis=0) + _UNSEEN_ROWS
    counts = link.counts + _PRIOR_ROWS * overall / overall.sum()
    sizes = np.bincount(sample.places(link.x), minlength=len(counts))
    return counts / counts.sum(axis=1, keepdims=True) * sizes[:, None]


def chances(sample: BinnedRows, usual: np.ndarray, links: Sequence[Link]) -> np.ndarray:
    """For each row, the chance of each bin of a column, given the row's other columns and nothing else changed.

    `usual` holds the column's counts, and the links lead to it, closest first. The chances are raked to the counts of
    each link in turn (Deming and Stephan 1940), so that partners which say the same thing count once.
    """
    from scipy.sparse import csr_array

    overall = main_partner(sample, links)[1] if links else (usual + _UNSEEN_ROWS) / (usual + _UNSEEN_ROWS).sum()
    found, steps = np.tile(overall.astype(np.float32), (len(sample), 1)), []
    for link in reversed(links[:_PARTNERS]):
        places, wanted = sample.places(link.x), _expected(sample, link)
        sizes = wanted.sum(axis=1, keepdims=True)
        for _ in range(_SWEEPS + 2):  # all links have to agree on the totals, though one partner's mix has moved those
            wanted *= overall / wanted.sum(axis=0)
            wanted *= sizes / np.maximum(wanted.sum(axis=1, keepdims=True), 1e-30)
        members = csr_array(
            (np.ones(len(places), np.float32), places, np.arange(len(places) + 1)), (len(places), len(wanted))
        )
        # The reference says nothing of a partner's bin that it hardly has.
        steps.append((places, members.T, wanted, link.counts.sum(axis=1) < 2 * _PRIOR_ROWS))
    for places, members, wanted, is_unknown in steps * (_SWEEPS if len(steps) > 1 else 1):
        factors = (wanted / np.maximum(members @ found, 1e-12)).astype(np.float32)
        factors[is_unknown] = 1
        found *= factors[places]
        found /= np.einsum("ij->i", found)[:, None]
    return found
