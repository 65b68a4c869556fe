"""A categorical column: the reference's levels, and chunks that are counted once for all metrics."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pyarrow as pa

from drift_tasks.engine.decoding import Categories, positions_in
from drift_tasks.engine.rows import Rows
from drift_tasks.errors import DataError

MAX_LEVELS = 1_000_000
EXACT_LEVELS = 256
"""With more levels than this, the rare ones are pooled."""
_COMMON_SHARE, _COMMON_ROWS = 0.005, 20
# Pooled by a hash of the label. Pooling by rank would set apart the levels that were merely lucky in the reference,
# and their return to normal would look like drift.
_POOLS = 64
_BLOCK = 262_144  # numpy widens codes to 8 bytes, so a whole chunk would take several times its size


@dataclass(frozen=True)
class CategoricalProfile:
    levels: pa.Array
    """Commonest first; equally common ones in the order of their labels."""
    counts: np.ndarray
    n_rows: int
    """Missing values included."""

    @classmethod
    def of(cls, column: Categories, name: str) -> "CategoricalProfile":
        counts = np.bincount(column.codes, minlength=len(column.levels) + 1)[:-1]
        if (distinct := np.count_nonzero(counts)) > MAX_LEVELS:
            raise DataError(f"column {name!r} has {distinct:,} categories; the limit is {MAX_LEVELS:,}. Ignore it")
        table = pa.table({"level": column.levels, "count": counts})
        table = table.sort_by([("count", "descending"), ("level", "ascending")]).slice(0, distinct)
        return cls(table["level"].combine_chunks(), table["count"].to_numpy(), len(column.codes))

    @cached_property
    def n(self) -> int:
        return int(self.counts.sum())

    @property
    def is_pooled(self) -> bool:
        return len(self.levels) > EXACT_LEVELS

    @cached_property
    def named(self) -> list[str]:
        """The levels that have a cell of their own. After them come the pools, or else one cell for unseen levels."""
        common = np.count_nonzero(self.counts >= max(_COMMON_SHARE * self.n, _COMMON_ROWS))
        return (self.levels[:common] if self.is_pooled else self.levels).to_pylist()

    @cached_property
    def cell_of_level(self) -> np.ndarray:
        own = np.arange(len(self.named))
        return np.append(own, self.cells_of_rare(self.levels[len(own) :]))

    def cells_of_rare(self, levels: pa.Array) -> np.ndarray:
        if not self.is_pooled:
            return np.full(len(levels), len(self.named))
        hashes = np.fromiter(map(crc32, levels.cast(pa.binary()).to_pylist()), np.int64, len(levels))
        return len(self.named) + hashes % _POOLS

    @cached_property
    def cells(self) -> np.ndarray:
        return np.bincount(self.cell_of_level, self.counts, len(self.named) + (_POOLS if self.is_pooled else 1))


class Unseen(NamedTuple):
    """For each chunk, the levels that the reference does not have."""

    rows: np.ndarray
    levels: np.ndarray
    commonest: dict[int, str]
    commonest_rows: np.ndarray


class CategoricalChunks:
    def __init__(self, column: Categories, rows: Rows, reference: CategoricalProfile | None, name: str) -> None:
        self._column = Categories(column.codes[rows.positions], column.levels)
        self._rows = rows
        self.is_reference = rows.is_reference
        self.reference = reference = reference or CategoricalProfile.of(self._column, name)
        places = positions_in(column.levels, reference.levels)
        self._is_unseen = places == len(reference.levels)

        width = len(reference.cells) + 1  # the last is for missing values
        cell_of_code = np.append(reference.cell_of_level, 0)[places]
        cell_of_code[self._is_unseen] = reference.cells_of_rare(column.levels.filter(pa.array(self._is_unseen)))
        cell_of_code = np.append(cell_of_code, width - 1)
        counts = np.zeros((rows.n_chunks, width), np.int64)
        for chunk, span in enumerate(rows.spans):
            for start in range(span.start, span.stop, _BLOCK):
                codes = self._column.codes[start : min(start + _BLOCK, span.stop)]
                counts[chunk] += np.bincount(cell_of_code.take(codes), minlength=width)
        self.cells = counts[:, :-1]
        self.sizes = rows.sizes
        self.n = self.sizes - counts[:, -1]
        self.n_infinite = np.zeros_like(self.n)

    @cached_property
    def unseen(self) -> Unseen:
        unseen = Unseen(np.zeros_like(self.n), np.zeros_like(self.n), {}, np.zeros_like(self.n))
        if self._is_unseen.any() and not self.is_reference:
            is_unseen = np.append(self._is_unseen, False)
            for chunk, span in enumerate(self._rows.spans):
                codes = self._column.codes[span]
                codes, counts = np.unique(codes[is_unseen[codes]], return_counts=True)
                if len(codes):
                    unseen.rows[chunk], unseen.levels[chunk] = counts.sum(), len(codes)
                    unseen.commonest[chunk] = self._column.levels[codes[counts.argmax()]].as_py()
                    unseen.commonest_rows[chunk] = counts.max()
        return unseen

    def rows_of_own_levels(self) -> np.ndarray:
        """For each chunk, the rows whose level no other chunk has."""
        codes, chunk = self._column.codes, self._rows.chunk
        first, last = np.zeros((2, len(self._column.levels) + 1), np.int32)
        last[codes], first[codes[::-1]] = chunk, chunk[::-1]
        own = np.flatnonzero((first == last)[:-1])
        return np.bincount(first[own], np.bincount(codes, minlength=len(first))[own], len(self.n))
