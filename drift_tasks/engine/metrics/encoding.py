"""Rows as matrices of numbers, a cache-sized block at a time, for the metrics that look at many columns at once."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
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

_BLOCK_VALUES = 400_000
_MIN_BLOCK_ROWS = 2_048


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

    def decoded(columns: Columns, name: str) -> tuple[np.ndarray, np.ndarray | None]:
        if name not in known:
            return columns.numbers(name), None
        codes, _, keys = columns.categories(name)
        return codes, np.append(positions_in(keys, known[name]), [-1])

    def run(columns: list[Any], number: int, group: int, positions: np.ndarray, chunk: np.ndarray) -> Outcome:
        where, chunk = _in_chunk_order(positions, chunk)
        values = np.empty((len(names), len(chunk)))
        for name, (column, places), centre, out in zip(names, columns, centres[group], values, strict=True):
            if places is None:
                np.subtract(_at(column, where), centre, out=out)
            else:
                tables[group][name].take(places.take(_at(column, where)), out=out, mode="wrap")
        return work(EncodedBlock(number, group, values, chunk))

    def jobs() -> Iterator[Callable[[], Outcome]]:
        rows, start, numbers = groups[0], 0, count()
        stored = [group.in_stored_order() for group in groups]
        for piece in rows.columns.pieces(names):
            # Unless it is all the rows, the threads are busy with the piece before.
            columns = thread_map(partial(decoded, piece), names, piece.n_rows if piece is rows.columns else 0)
            for group, (positions, chunk) in enumerate(stored):
                first, last = positions.searchsorted(np.array([start, start + piece.n_rows], positions.dtype))
                for at in range(first, last, size):
                    block = slice(at, min(at + size, last))
                    places = positions[block].astype(np.intp) - start
                    yield partial(run, columns, next(numbers), group, places, chunk[block].astype(np.intp))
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


def _at(column: np.ndarray, where: slice | np.ndarray) -> np.ndarray:
    return column[where] if isinstance(where, slice) else column.take(where)  # twice as quick as an index


def _in_chunk_order(positions: np.ndarray, chunk: np.ndarray) -> tuple[slice | np.ndarray, np.ndarray]:
    if (chunk[1:] < chunk[:-1]).any():
        order = np.argsort(chunk, kind="stable")
        return positions[order], chunk[order]
    is_run = positions[-1] - positions[0] + 1 == len(positions)
    return slice(positions[0], positions[-1] + 1) if is_run else positions, chunk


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
