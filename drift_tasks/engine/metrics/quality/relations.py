"""Which columns move together within a chunk, and how closely.

Values are ranked within their own chunk, so that a season which moves a whole day leaves its relations alone.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.engine.chunks.decoding import commonest_first, positions_in
from drift_tasks.engine.chunks.rows import Rows

_ROWS_OF_A_LEVEL = 10
_INDICATED_LEVELS, _MOST_LEVELS = 3, 256
_VARYING_ROWS = 8


class Side(NamedTuple):
    """One of the two things in a relation."""

    column: str
    keys: np.ndarray | None = None
    """Of a categorical column's levels. Rows of other levels are left out."""
    numbers: np.ndarray | None = None
    """What each of those levels counts as."""
    is_lagged: bool = False
    """It is the value of the row before, in time."""


class Grid:
    """Some rows of each chunk, in order of time, as arrays indexed [chunk, row]. NaN fills the rest."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self._is_filled = np.arange(max(rows.sizes.max(), 1)) < rows.sizes[:, None]
        self._ranks: dict[str, np.ndarray] = {}

    @cached_property
    def _times(self) -> np.ndarray:
        """Only their order counts."""
        if self.rows.roles.timestamp not in self.rows.columns.types:
            return np.zeros(len(self.rows))
        times = self.rows.columns.raw(str(self.rows.roles.timestamp)).take(np.r_[self.rows.positions])
        times = times.cast(times.type.value_type) if pa.types.is_dictionary(times.type) else times
        return pc.rank(times, tiebreaker="dense").to_numpy().astype(float)

    @cached_property
    def _places(self) -> np.ndarray:
        """Where each cell's row is. Rows of one time are scrambled, since a source may send them in any order."""
        places = np.zeros(self._is_filled.shape, np.int64)
        places[self._is_filled] = np.r_[self.rows.positions]
        times = np.full(places.shape, np.inf)
        times[self._is_filled] = self._times
        return np.take_along_axis(places, np.argsort(times + _scrambler(len(places.T)), axis=1), axis=1)

    def of(self, side: Side) -> np.ndarray:
        if side.keys is not None and side.numbers is not None:
            codes, _, keys = self.rows.columns.categories(side.column)
            places = np.append(positions_in(keys, side.keys), [-1])
            numbers = np.append(side.numbers, [np.nan]).astype(np.float32)[places]
            return np.where(self._is_filled, numbers[codes[self._places]], np.nan)
        if side.column not in self._ranks:
            self._ranks[side.column] = _centred_ranks(self._numbers(side.column))
        ranks = self._ranks[side.column]
        return np.pad(ranks[:, :-1], [(0, 0), (1, 0)], constant_values=np.nan) if side.is_lagged else ranks

    def _numbers(self, name: str) -> np.ndarray:
        values = np.full(self._is_filled.shape, np.nan)
        if name == self.rows.roles.timestamp:
            values[self._is_filled] = self._times
            return np.sort(values, axis=1)
        return np.where(self._is_filled, self.rows.columns.numbers(name)[self._places], values)

    def levels(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The keys of the levels that are common enough to learn from, and each cell's place among them, or -1."""
        column = self.rows.categories(name)
        order, counts = commonest_first(column)
        order = order[counts >= _ROWS_OF_A_LEVEL][:_MOST_LEVELS]
        place_of = np.full(len(column.keys) + 1, -1)
        place_of[order] = np.arange(len(order))
        codes = self.rows.columns.categories(name).codes[self._places]
        return column.keys[order], np.where(self._is_filled, place_of[codes], -1)

    def plain_sides(self, names: Sequence[str]) -> Iterator[Side]:
        """Those that need no fitting: a number's ranks, and whether a row has one of a column's commonest levels."""
        for name in names:
            if self.rows.roles.kinds.get(name) != "categorical":
                yield Side(name)
                continue
            keys, _ = self.levels(name)
            for place in range(min(len(keys) - 1, _INDICATED_LEVELS)):
                yield Side(name, keys, np.arange(len(keys)) == place)

    def best_side(self, name: str, partner: Side) -> Side:
        """Counting each level as the partner's mean gives the largest correlation: the correlation ratio."""
        if self.rows.roles.kinds[name] != "categorical":
            return Side(name)
        (keys, places), values = self.levels(name), self.of(partner)
        used = (places >= 0) & ~np.isnan(values)
        sums, counts = (np.bincount(places[used], weights, len(keys)) for weights in (values[used], None))
        return Side(name, keys, (sums / counts).astype(np.float32))


def _scrambler(n: int) -> np.ndarray:
    """Numbers under 1 in no order, which are the same for a row however wide the grid is."""
    return np.random.default_rng(0).random(n)


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    """From -0.5 to 0.5 in each chunk. Ties share their mean rank."""
    order = np.argsort(values, axis=1) + np.arange(0, values.size, values.shape[1])[:, None]
    ordered = values.take(order)
    is_first = np.ones(values.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=is_first[:, 1:])
    middles = np.arange(values.shape[1], dtype=np.float32) + 0.5
    if not is_first.all():
        starts = np.flatnonzero(is_first)
        lengths = np.diff(starts, append=values.size)
        middles = np.repeat((starts % values.shape[1] + lengths / 2).astype(np.float32), lengths).reshape(values.shape)
    ranks, is_missing = np.empty(values.shape, np.float32), np.isnan(values)
    ranks.ravel()[order] = middles
    ranks /= values.shape[1] - is_missing.sum(axis=1, keepdims=True, dtype=np.float32)
    ranks[is_missing] = np.nan
    return ranks - 0.5


def correlation(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each chunk Pearson's r, and the rows that have both values. NaN where few rows make all the variance."""
    both = np.array([one, other])
    is_missing = np.isnan(one + other)
    n = one.shape[1] - np.count_nonzero(is_missing, axis=1)
    np.copyto(both, 0, where=is_missing)
    both -= both.sum(axis=2, keepdims=True) / n[:, None].astype(np.float32)
    np.copyto(both, 0, where=is_missing)
    product = np.einsum("ij,ij->i", *both)
    np.square(both, out=both)
    squares = both.sum(axis=2)
    varying = squares**2 / np.einsum("kij,kij->ki", both, both)  # Kish's effective number of rows
    is_known = (varying.min(axis=0) >= _VARYING_ROWS) & (squares.min(axis=0) > 1e-6)
    return np.stack([np.where(is_known, product / np.sqrt(squares.prod(axis=0)), np.nan), n])


def rough_correlations(grid: Grid, names: Sequence[str], partners: Sequence[Side]) -> np.ndarray:
    """The size of each column's correlation with each partner, over all chunks at once, less what chance gives."""

    def standardized(side: Side) -> np.ndarray:
        values = grid.of(side)
        known = ~np.isnan(values)
        values = np.where(known, values, 0)
        values -= values.sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True, dtype=np.float32), 1)
        values *= known
        return values.ravel() / (np.linalg.norm(values) or 1)

    matrix = np.array([standardized(side) for side in partners])
    place_of = {side.column: place for place, side in enumerate(partners) if side.keys is None}
    products = matrix @ matrix.T
    squares = np.empty((len(names), len(partners)))
    for name, row in zip(names, squares, strict=True):
        if grid.rows.roles.kinds[name] == "categorical":
            keys, places = grid.levels(name)
            order = np.argsort(places.ravel(), kind="stable")
            edges = places.ravel()[order].searchsorted(np.arange(len(keys) + 1))
            sums = np.add.reduceat(matrix.take(order, axis=1), edges[:-1], axis=1)
            row[:] = (sums**2 / np.diff(edges)).sum(axis=1) - (len(keys) - 1) / len(grid.rows)
        else:
            row[:] = (products[place_of[name]] if name in place_of else matrix @ standardized(Side(name))) ** 2
    return np.sqrt(np.maximum(squares, 0))
