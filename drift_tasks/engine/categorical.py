"""A categorical column: the reference's levels, and chunks that are counted once for all metrics."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pyarrow as pa

from drift_tasks.engine.chunks import privacy
from drift_tasks.engine.chunks.decoding import Categories, commonest_first, positions_in
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.errors import DataError

MAX_LEVELS = 1_000_000
EXACT_LEVELS = 256
"""With more levels than this, the rare ones are pooled."""
_COMMON_SHARE, _COMMON_ROWS = 0.005, 20
# Pooled by a hash of the label. Pooling by rank would set apart the levels that were merely lucky in the reference,
# and their return to normal would look like drift.
_POOLS = 64
_FEW_NEW_LEVELS, _NAMED_LEVELS = 10, 3
_BLOCK = 262_144  # numpy widens codes to 8 bytes, so a whole chunk would take several times its size


@dataclass(frozen=True)
class CategoricalProfile:
    keys: np.ndarray
    """Of the levels, commonest first."""
    counts: np.ndarray
    n_rows: int
    """Missing values included."""
    names: list[str | None]
    """Of the levels that have a cell of their own, or None for one that is not to be shown."""
    pools: np.ndarray
    """Of the other levels. Their cells come next; without any, one cell for unseen levels does."""

    @classmethod
    def of(cls, column: Categories, name: str, is_personal: bool) -> CategoricalProfile:
        order, counts = commonest_first(column)
        if len(order) > MAX_LEVELS:
            raise DataError(f"column {name!r} has {len(order):,} categories; the limit is {MAX_LEVELS:,}. Ignore it")
        return cls.of_levels(column.levels.take(order), column.keys[order], counts, len(column.codes), is_personal)

    @classmethod
    def of_levels(
        cls, levels: pa.Array, keys: np.ndarray, counts: np.ndarray, n_rows: int, is_personal: bool
    ) -> CategoricalProfile:
        apart = len(levels)
        if apart > EXACT_LEVELS:
            apart = int(np.count_nonzero(counts >= max(_COMMON_SHARE * counts.sum(), _COMMON_ROWS)))
        names = [
            privacy.name_of(level, key) if privacy.is_shared(count, len(levels)) and not is_personal else None
            for level, key, count in zip(levels[:apart].to_pylist(), keys[:apart].tolist(), counts, strict=False)
        ]
        return cls(keys, counts, n_rows, names, _pools_of(levels[apart:]))

    @cached_property
    def n(self) -> int:
        return int(self.counts.sum())

    @property
    def is_pooled(self) -> bool:
        return len(self.keys) > EXACT_LEVELS

    @cached_property
    def cell_of_level(self) -> np.ndarray:
        return np.append(np.arange(len(self.names)), len(self.names) + self.pools.astype(np.int64))

    def cells_of_unseen(self, levels: pa.Array) -> np.ndarray:
        pools = _pools_of(levels).astype(np.int64) if self.is_pooled else np.zeros(len(levels), np.int64)
        return len(self.names) + pools

    @cached_property
    def cells(self) -> np.ndarray:
        return np.bincount(self.cell_of_level, self.counts, len(self.names) + (_POOLS if self.is_pooled else 1))


def _pools_of(levels: pa.Array) -> np.ndarray:
    hashes = np.fromiter(map(crc32, levels.cast(pa.binary()).to_pylist()), np.int64, len(levels))
    return (hashes % _POOLS).astype(np.uint8)


class Unseen(NamedTuple):
    """For each chunk, the levels that the reference does not have."""

    rows: np.ndarray
    levels: np.ndarray
    named: dict[int, dict[str, int]]
    """The rows of the few commonest, where their names may be shown."""
    commonest_rows: np.ndarray


class CategoricalChunks:
    def __init__(self, column: Categories, rows: Rows, reference: CategoricalProfile | None, name: str) -> None:
        """`column` has the codes of these rows only."""
        self._column = column
        self.rows, self.name = rows, name
        self.is_reference = rows.is_reference
        self._is_personal = name in rows.roles.personal
        self.reference = reference = reference or CategoricalProfile.of(self._column, name, self._is_personal)
        places = positions_in(column.keys, reference.keys)
        self._is_unseen = places == len(reference.keys)

        width = len(reference.cells) + 1  # the last is for missing values
        cell_of_code = np.append(reference.cell_of_level, 0)[places]
        cell_of_code[self._is_unseen] = reference.cells_of_unseen(column.levels.filter(pa.array(self._is_unseen)))
        cell_of_code = np.append(cell_of_code, width - 1)
        counts = np.zeros((rows.n_chunks, width), np.int64)
        for chunk, span in enumerate(rows.spans):
            for start in range(span.start, span.stop, _BLOCK):
                codes = self._column.codes[start : min(start + _BLOCK, span.stop)]
                counts[chunk] += np.bincount(cell_of_code.take(codes), minlength=width)
        self.cells = counts[:, :-1]
        self.sizes = rows.sizes
        self.n = self.sizes - counts[:, -1]

    @cached_property
    def unseen(self) -> Unseen:
        unseen = Unseen(np.zeros_like(self.n), np.zeros_like(self.n), {}, np.zeros_like(self.n))
        if self._is_unseen.any() and not self.is_reference:
            is_unseen = np.append(self._is_unseen, False)
            for chunk, span in enumerate(self.rows.spans):
                codes = self._column.codes[span]
                codes, counts = np.unique(codes[is_unseen[codes]], return_counts=True)
                if len(codes):
                    unseen.rows[chunk], unseen.levels[chunk] = counts.sum(), len(codes)
                    unseen.commonest_rows[chunk] = counts.max()
                    if named := self._named_unseen(codes, counts, self.sizes[chunk]):
                        unseen.named[chunk] = named
        return unseen

    def _named_unseen(self, codes: np.ndarray, counts: np.ndarray, n_rows: int) -> dict[str, int]:
        """One of a few new levels is a category. One of very many may be a person's value, unless it is common."""
        if self._is_personal:
            return {}
        are_few = len(counts) <= _FEW_NEW_LEVELS and not self.reference.is_pooled
        shown = np.flatnonzero(are_few | (counts >= max(_COMMON_SHARE * n_rows, _COMMON_ROWS)))
        levels, keys = self._column.levels, self._column.keys
        # Ties go by their labels, since codes follow the order of the rows.
        found = sorted((-int(counts[at]), levels[codes[at]].as_py(), int(keys[codes[at]])) for at in shown)
        return {name: -count for count, level, key in found[:_NAMED_LEVELS] if (name := privacy.name_of(level, key))}

    def rows_of_own_levels(self) -> np.ndarray:
        """For each chunk, the rows whose level no other chunk has."""
        if not self.reference.is_pooled:
            return self.cells[:, np.count_nonzero(self.cells, axis=0) == 1].sum(axis=1)
        codes, chunk = self._column.codes, self.rows.chunk
        first, last = np.zeros((2, len(self._column.levels) + 1), np.int32)
        last[codes], first[codes[::-1]] = chunk, chunk[::-1]
        own = np.flatnonzero((first == last)[:-1])
        return np.bincount(first[own], np.bincount(codes, minlength=len(first))[own], len(self.n))
