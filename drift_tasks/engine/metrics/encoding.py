"""Rows as matrices of numbers, a cache-sized block at a time, for the metrics that look at many columns at once."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, groupby
from typing import Any, NamedTuple

import numpy as np

from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.decoding import positions_in
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.parallel import thread_map, thread_stream

Encoding = dict[str, dict[str, Any]]
"""For each column `{"centre": x}`, which is subtracted, or `{"keys": …, "numbers": …}`.

`numbers` has one for each level, then one for an unseen level, then one for a missing value.
"""

Sums = tuple[np.ndarray, np.ndarray]
"""Some chunks, and for each the sums over its rows, which merge by adding."""

_BLOCK_VALUES, _FETCHED_VALUES = 400_000, 2_000_000
_MIN_BLOCK_ROWS = 2_048

Decoded = tuple[np.ndarray, np.ndarray | None]
"""A column's numbers; or its codes, and where each code's level is among the known ones."""


class _Block(NamedTuple):
    group: int
    places: np.ndarray
    """Of its rows in the piece, in the order of their chunks."""
    chunk: np.ndarray


class EncodedBlock(NamedTuple):
    number: int
    group: int
    values: np.ndarray
    """A row for each column, so that each is filled with one copy."""
    chunk: np.ndarray
    """The chunk of each data row, in rising order."""

    def sum_by_chunk(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chunks in this block, and for each the sums over its rows, which are the last axis."""
        starts = np.flatnonzero(np.diff(self.chunk, prepend=-1))
        return self.chunk[starts], np.add.reduceat(values, starts, axis=-1)


def map_blocks[Outcome](
    groups: Sequence[Rows], encodings: Sequence[Encoding], work: Callable[[EncodedBlock], Outcome], min_blocks: int = 1
) -> Iterator[Outcome]:
    """One pass over the columns for all the groups, each of which has its own encoding of the same ones."""
    names = list(encodings[0])
    coded = [name for name in names if "keys" in encodings[0][name]]
    # Levels are looked up once, among those of all groups. Each group then only has to index a table.
    known = {name: np.unique(np.concatenate([encoding[name]["keys"] for encoding in encodings])) for name in coded}
    tables = [{name: _table(encoding[name], known[name]) for name in coded} for encoding in encodings]
    centres = [np.array([[how.get("centre", 0.0)] for how in encoding.values()]) for encoding in encodings]
    size = min(max(_BLOCK_VALUES // len(names), _MIN_BLOCK_ROWS), max(1, -(-len(groups[0]) // min_blocks)))

    def decoded(columns: Columns, name: str) -> Decoded:
        if name not in known:
            return columns.numbers(name), None
        codes, _, keys = columns.categories(name)
        return codes, np.append(positions_in(keys, known[name]), [-1])

    def run(columns: list[Decoded], number: int, group: int, where: slice, chunk: np.ndarray) -> Outcome:
        values = np.empty((len(names), len(chunk)))
        for name, (column, places), centre, out in zip(names, columns, centres[group], values, strict=True):
            if places is None:
                np.subtract(column[where], centre, out=out)
            else:
                tables[group][name].take(places.take(column[where]), out=out, mode="wrap")
        return work(EncodedBlock(number, group, values, chunk))

    def jobs() -> Iterator[Callable[[], Outcome]]:
        rows, start, numbers = groups[0], 0, count()
        stored = [group.in_stored_order() for group in groups]
        for piece in rows.columns.pieces(names):
            # Unless it is all the rows, the threads are busy with the piece before.
            columns = thread_map(partial(decoded, piece), names, piece.n_rows if piece is rows.columns else 0)
            blocks = _blocks(stored, start, start + piece.n_rows, size)
            for block, (own, where) in _as_runs(blocks, columns):
                yield partial(run, own, next(numbers), block.group, where, block.chunk)
            start += piece.n_rows

    return thread_stream(lambda job: job(), jobs(), size * len(names) if len(groups[0]) > size else 0)


def sum_blocks(
    groups: Sequence[Rows],
    encodings: Sequence[Encoding],
    work: Callable[[EncodedBlock], Sums],
    n_sums: int,
    min_blocks: int = 1,
) -> list[np.ndarray]:
    """For each group, the totals of `work` over its blocks, indexed [sum, chunk]."""
    totals = [np.zeros((n_sums, rows.n_chunks)) for rows in groups]
    for group, (chunks, sums) in map_blocks(groups, encodings, lambda block: (block.group, work(block)), min_blocks):
        totals[group][:, chunks] += sums
    return totals


def _table(how: dict[str, Any], known: np.ndarray) -> np.ndarray:
    """The numbers of the known levels, of an unseen one, and of a missing value."""
    table = np.full(len(known) + 2, how["numbers"][-2])
    table[known.searchsorted(how["keys"])], table[-1] = how["numbers"][:-2], how["numbers"][-1]
    return table


def _blocks(stored: list[tuple[np.ndarray, np.ndarray]], start: int, end: int, size: int) -> Iterator[_Block]:
    """Of each group's rows from one position to another, given `Rows.in_stored_order`."""
    for group, (positions, chunks) in enumerate(stored):
        first, last = positions.searchsorted(np.array([start, end], positions.dtype))
        for at in range(first, last, size):
            block = slice(at, min(at + size, last))
            places, chunk = positions[block].astype(np.intp) - start, chunks[block].astype(np.intp)
            if (chunk[1:] < chunk[:-1]).any():
                order = np.argsort(chunk, kind="stable")
                places, chunk = places[order], chunk[order]
            yield _Block(group, places, chunk)


def _as_runs(blocks: Iterator[_Block], columns: list[Decoded]) -> Iterator[tuple[_Block, tuple[list[Decoded], slice]]]:
    """Each block, with columns in which its rows are one run.

    Scattered rows are fetched for many blocks at once, while their column is in the cache.
    """
    for is_run, alike in groupby(blocks, lambda block: bool((np.diff(block.places) == 1).all())):
        if is_run:
            yield from ((block, (columns, slice(block.places[0], block.places[-1] + 1))) for block in alike)
            continue
        for batch in _batches(alike, _FETCHED_VALUES // len(columns)):
            places = np.concatenate([block.places for block in batch])
            fetched, start = [(column.take(places), levels) for column, levels in columns], 0
            for block in batch:
                yield block, (fetched, slice(start, start := start + len(block.places)))


def _batches(blocks: Iterator[_Block], n_rows: int) -> Iterator[list[_Block]]:
    batch, room = [], n_rows
    for block in blocks:
        batch.append(block)
        if (room := room - len(block.places)) <= 0:
            yield batch
            batch, room = [], n_rows
    if batch:
        yield batch


def matrix(rows: Rows, encoding: Encoding) -> np.ndarray:
    """All the rows, in their own order, with a column for each column. For samples, not for whole data sets."""
    values = np.empty((len(encoding), len(rows)), np.float32)
    for place, (name, how) in enumerate(encoding.items()):
        if "centre" in how:
            values[place] = rows.numbers(name) - how["centre"]
        else:
            codes, _, keys = rows.categories(name)
            values[place] = how["numbers"][np.append(positions_in(keys, how["keys"]), [-1])][codes]
    return values.T
