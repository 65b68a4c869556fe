"""Rows cut into chunks: what a metric is given. They point into the columns and copy nothing until asked."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.decoding import Categories
from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.samples import ALL_ROWS, Totals

SLOTS = 48
_FEW = 2  # all columns are kept of such rows, though a metric may need only some


class Periods(NamedTuple):
    """Chunks that are calendar periods, by their number in the results."""

    calendar: np.ndarray
    """The day of the month, weekday and hour at which each starts; 0 for what is finer than the period."""
    hours: np.ndarray
    """How long each is."""
    covered: np.ndarray
    """The share of each that lies between its first row and its last."""
    rows_by_slot: np.ndarray
    """The rows in each of its SLOTS equal parts."""


class Sizes(NamedTuple):
    """How much some rows of each chunk amount to."""

    n: np.ndarray
    weight: np.ndarray
    effective_n: np.ndarray
    """The rows of equal weight that would give as steady a mean: (Σw)²/Σw² (Kish 1965)."""


@dataclass(frozen=True)
class Rows:
    columns: Columns
    roles: Roles
    positions: np.ndarray | slice
    """Where the rows are in the columns, chunk after chunk."""
    offsets: np.ndarray
    """Where each chunk starts among these rows, and where the last one ends."""
    index: np.ndarray
    """Each chunk's number in the results."""
    is_reference: bool
    periods: Periods | None = None
    totals: Totals | None = None
    """If the rows are a sample: the source's exact counts, by the chunks' numbers."""
    profiles: Mapping[str, Any] = field(default_factory=dict)
    """While whole rows are fitted: those that the pass over the columns has made of the reference."""

    _shared: dict[Any, Any] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return int(self.offsets[-1])

    @property
    def n_chunks(self) -> int:
        return len(self.index)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def total_sizes(self) -> np.ndarray:
        """The rows that each chunk has in the source, of which `sizes` were drawn."""
        return self.sizes if self.totals is None else self.totals.rows[self.index]

    @cached_property
    def spans(self) -> list[slice]:
        return [slice(start, end) for start, end in pairwise(self.offsets.tolist())]

    @property
    def chunk(self) -> np.ndarray:
        """The chunk of each row, counted from 0 among these chunks."""
        return np.repeat(np.arange(self.n_chunks, dtype=np.int32), self.sizes)

    def numbers(self, name: str) -> np.ndarray:
        return self.columns.numbers(name)[self.positions]

    def categories(self, name: str) -> Categories:
        column = self.columns.categories(name)
        return column._replace(codes=column.codes[self.positions])

    def targets(self) -> np.ndarray:
        """As numbers. Before any label has arrived there is no such column."""
        name = str(self.roles.target)
        return self.numbers(name) if name in self.columns.types else np.full(len(self), np.nan)

    def weights(self) -> np.ndarray | None:
        """How much each row counts in performance, or None if all count alike."""
        return usable_weights(self.numbers(self.roles.weight)) if self.roles.weight else None

    def counts_at_all(self) -> np.ndarray | bool:
        weights = self.weights()
        return True if weights is None else weights > 0

    def count(self, chosen: np.ndarray) -> np.ndarray:
        """How many rows of each chunk are chosen."""
        return np.array([np.count_nonzero(chosen[span]) for span in self.spans])

    def sizes_of(self, chosen: np.ndarray) -> Sizes:
        if (weights := self.weights()) is None:
            n = self.count(chosen)
            return Sizes(n, n, n)
        weights = weights * chosen
        total, squares = np.array([(weights[span].sum(), weights[span] @ weights[span]) for span in self.spans]).T
        return Sizes(self.count(weights > 0), total, np.where(total > 0, total**2 / squares, 0))

    def once[Shared](self, work: Callable[..., Shared], *arguments: Any) -> Shared:
        """`work(rows, *arguments)`, done once for all the metrics that need it. Dicts count by identity."""
        key = (work, *(id(argument) if isinstance(argument, dict) else argument for argument in arguments))
        if key not in self._shared:
            self._shared[key] = work(self, *arguments)
        return self._shared[key]

    def forget(self) -> None:
        self._shared.clear()

    def take(self, places: np.ndarray) -> Rows:
        """The same chunks with only these rows. `places` must be in rising order."""
        positions = places + self.positions.start if isinstance(self.positions, slice) else self.positions[places]
        return replace(
            self, positions=narrowed(positions, self.columns.n_rows), offsets=np.searchsorted(places, self.offsets)
        )

    def sampled(self, column: str = ALL_ROWS) -> Rows:
        """Those that are a fair sample of all rows, or of their segment of this column, with their totals."""
        if (sample := self.columns.sample) is None:
            return self
        rows = self.take(np.flatnonzero(sample.strata_by(column)[self.positions] >= 0))
        return replace(rows, totals=sample.totals_of(column, rows.positions, rows.chunk, rows.n_chunks))

    def only_chunks(self, chunks: Sequence[int] | np.ndarray) -> Rows:
        kept = self.take(np.concatenate([np.arange(*self.offsets[chunk : chunk + 2]) for chunk in chunks]))
        return replace(
            kept, offsets=np.append(kept.offsets[np.asarray(chunks)], [len(kept)]), index=self.index[np.asarray(chunks)]
        )

    def sample(self, limit: int) -> Rows:
        """At most this many rows, the same ones every time."""
        return self if len(self) <= limit else self.take(_spread(len(self), limit))

    def thinned(self, limit: int) -> Rows:
        """At most this many rows of each chunk."""
        if self.sizes.max() <= limit:
            return self
        return self.take(np.concatenate([span.start + _spread(span.stop - span.start, limit) for span in self.spans]))

    def in_stored_order(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows' positions in rising order, and the chunk of each."""
        positions, chunk = self.positions, self.chunk.astype(np.min_scalar_type(self.n_chunks))
        if isinstance(positions, slice):
            return np.arange(positions.start, positions.stop, dtype=np.min_scalar_type(self.columns.n_rows)), chunk
        if (positions[1:] > positions[:-1]).all():
            return positions, chunk
        order = np.argsort(positions, kind="stable")
        return positions[order], chunk[order]


def usable_weights(values: np.ndarray) -> np.ndarray:
    """A row whose weight is missing, negative or infinite does not count."""
    return np.where(np.isfinite(values) & (values > 0), values, 0.0)


def narrowed(positions: np.ndarray, n_rows: int) -> np.ndarray:
    """Half the size, where size counts for more than the little that they are slower to look up."""
    return positions.astype(np.int32, copy=False) if 2**21 < n_rows < 2**31 else positions


def in_memory(rows: Rows) -> Rows:
    """The same rows in the same order, in columns that hold no others."""
    return next(_gather([rows]))


def gather_on_the_way(rows: Rows) -> None:
    """Has the pass over the columns keep these rows, if they are few. `gathered` then reads nothing for them."""
    if 0 < _FEW * len(rows) < rows.columns.rows_to_gather:
        rows.columns.fill(in_memory(rows).columns)


def gathered(several: Sequence[Rows]) -> Iterator[Rows]:
    """The same rows in the same order, in memory where they are few. As many as fit share one pass over the columns."""
    batch: list[Rows] = []
    for rows in several:
        room = rows.columns.rows_to_gather
        is_few = len(rows) < room
        if not is_few or sum(map(len, batch)) + len(rows) > room:
            yield from _gather(batch)
            batch = []
        if is_few:
            batch.append(rows)
        else:
            yield rows
    yield from _gather(batch)


def _gather(batch: list[Rows]) -> Iterator[Rows]:
    if not batch:
        return
    each = [np.r_[rows.positions] for rows in batch]
    positions, places = np.unique(np.concatenate(each), return_inverse=True)
    columns = batch[0].columns.only(positions)
    for rows, own in zip(batch, np.split(places, np.cumsum(list(map(len, each)))[:-1]), strict=True):
        yield replace(rows, columns=columns, positions=own)


def _spread(n: int, limit: int) -> np.ndarray:
    """One random place from each of `limit` equal runs: no cycle in the data can fall in step with that."""
    if n <= limit:
        return np.arange(n)
    edges = np.arange(limit + 1) * n // limit
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])
