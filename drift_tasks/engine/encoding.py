"""Rows as matrices of numbers, a cache-sized block at a time, for the metrics that look at many columns at once."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Any, NamedTuple, TypeVar

import numpy as np

from drift_tasks.engine.columns import Columns
from drift_tasks.engine.decoding import positions_in
from drift_tasks.engine.parallel import thread_map, thread_stream
from drift_tasks.engine.rows import Rows

Outcome = TypeVar("Outcome")
Encoding = dict[str, dict[str, Any]]
"""For each column `{"centre": x}`, which is subtracted, or `{"keys": …, "numbers": …}`.

`numbers` has one for each level, then one for an unseen level, then one for a missing value.
"""

_BLOCK_VALUES = 400_000
_MIN_BLOCK_ROWS = 2_048


class Block(NamedTuple):
    number: int
    values: np.ndarray
    """A row for each column, so that each is filled with one copy."""
    chunk: np.ndarray
    """The chunk of each data row, in rising order."""

    def sum_by_chunk(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chunks in this block, and for each the sums over its rows, which are the last axis."""
        starts = np.flatnonzero(np.diff(self.chunk, prepend=-1))
        return self.chunk[starts], np.add.reduceat(values, starts, axis=-1)


def map_blocks(
    rows: Rows, encoding: Encoding, work: Callable[[Block], Outcome], min_blocks: int = 1
) -> Iterator[Outcome]:
    size = min(max(_BLOCK_VALUES // len(encoding), _MIN_BLOCK_ROWS), max(1, -(-len(rows) // min_blocks)))

    def run(number: int, fillers: list[Callable[..., Any]], positions: np.ndarray, chunk: np.ndarray) -> Outcome:
        where: slice | np.ndarray = positions
        if (chunk[1:] < chunk[:-1]).any():
            order = np.argsort(chunk, kind="stable")
            where, chunk = positions[order], chunk[order]
        elif positions[-1] - positions[0] + 1 == len(positions):
            where = slice(positions[0], positions[-1] + 1)
        values = np.empty((len(fillers), len(chunk)))
        for fill, out in zip(fillers, values, strict=True):
            fill(where, out)
        return work(Block(number, values, chunk))

    def jobs() -> Iterator[Callable[[], Outcome]]:
        numbers = count()
        for piece in rows.pieces(list(encoding)):
            prepare = partial(_filler, piece.columns, encoding)
            is_whole = piece.columns is rows.columns  # else the threads are busy with the piece before
            fillers = thread_map(prepare, list(encoding), len(piece.positions) if is_whole else 0)
            for start in range(0, len(piece.positions), size):
                block = slice(start, start + size)
                yield partial(run, next(numbers), fillers, piece.positions[block], piece.chunk[block])

    return thread_stream(lambda job: job(), jobs(), size * len(encoding) if len(rows) > size else 0)


def _filler(columns: Columns, encoding: Encoding, name: str) -> Callable[[slice | np.ndarray, np.ndarray], Any]:
    how = encoding[name]
    if "centre" in how:
        values = columns.numbers(name)
        return lambda where, out: np.subtract(values[where], how["centre"], out=out)
    codes, _, keys = columns.categories(name)
    numbers = how["numbers"][np.append(positions_in(keys, how["keys"]), -1)]
    return lambda where, out: numbers.take(codes[where], out=out, mode="clip")


def matrix(rows: Rows, encoding: Encoding) -> np.ndarray:
    """All the rows, in their own order, with a column for each column. For samples, not for whole data sets."""
    values = np.empty((len(encoding), len(rows)), np.float32)
    column = np.empty(len(rows))
    for place, name in enumerate(encoding):
        _filler(rows.columns, encoding, name)(rows.positions, column)
        values[place] = column
    return values.T
