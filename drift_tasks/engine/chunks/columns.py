"""A table's columns, decoded on demand and kept if they are few enough."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from drift_tasks.engine.chunks.dataset import Dataset
from drift_tasks.engine.chunks.decoding import Categories, categories_of, numbers_of
from drift_tasks.errors import DataError, suggestion
from drift_tasks.samples import sample_of

# Up to this many values, what is decoded is kept. A table is in memory anyway, and its floats need no copy.
_KEPT_VALUES, _KEPT_VALUES_OF_A_TABLE = 15_000_000, 100_000_000
_GATHERED_VALUES, _GATHERED_ROWS = 30_000_000, 2_000_000
_VALUES_IN_A_PIECE = 4_000_000
_BATCH_BYTES = 8_000_000


class Columns:
    def __init__(self, data: pa.Table | Dataset, wanted: Sequence[str] | None = None) -> None:
        names = data.schema.names
        self.types = dict(zip(names, data.schema.types, strict=True))
        if len(self.types) < len(names):
            repeated = sorted({name for name in names if names.count(name) > 1})
            raise DataError(f"more than one column is named {', '.join(map(repr, repeated))}")
        self.n_rows = data.num_rows
        self.sample = sample_of(data)
        self.refused: dict[str, str] = {}
        """Why a column that is there must not be read."""
        self.numbered: set[str] = set()
        """Text that stands for numbers. As a category it is spelled as they are; as numbers, a word is missing."""
        self.withheld: dict[str, np.ndarray] = {}
        """For a column, which of all the data's rows read as missing once decoded."""
        self._data = data
        self._positions: np.ndarray | None = None
        self._decoded: dict[tuple[Callable[..., Any], str], Any] = {}
        self._filled: list[Columns] = []
        used = [name for name in wanted or names if name in self.types]
        self._keeps = self.n_rows * len(used) <= (
            _KEPT_VALUES_OF_A_TABLE if isinstance(data, pa.Table) else _KEPT_VALUES
        )
        self._width = max(len(used), 1)

    def holds_instants(self, name: str) -> bool:
        """Whether the source stores these times with a zone. Staged times are all in UTC, so they carry a mark."""
        field = self._data.schema.field(name)
        is_zoned = isinstance(self._data, pa.Table) and getattr(field.type, "tz", None)
        return bool(is_zoned) or (field.metadata or {}).get(b"stored") == b"instants"

    @property
    def rows_to_gather(self) -> int:
        """How many rows `only` can hold; 0 if all are held anyway."""
        return 0 if self._keeps else min(_GATHERED_VALUES // self._width, _GATHERED_ROWS)

    def only(self, positions: np.ndarray) -> Columns:
        """These rows, which are in rising order. Each column is read once, and kept."""
        for sample in self._filled:
            if np.array_equal(sample._positions, positions):
                return sample
        some = copy.copy(self)
        some._positions = positions if self._positions is None else self._positions[positions]
        some.n_rows, some._keeps, some._decoded = len(positions), True, {}
        some._filled = []
        return some

    def fill(self, sample: Columns) -> None:
        """From now on, hand this result of `only` its rows of each column that is decoded. It need not read those."""
        if sample not in self._filled:
            self._filled.append(sample)

    def parts(self, name: str) -> Iterator[pa.ChunkedArray]:
        """A table's column in one part, and that of any other data set in many."""
        self._require(name)
        return self._chosen(self._stored(name))

    def batches(self, name: str) -> Iterator[pa.Array]:
        """A column of large values, a few megabytes at a time. Nothing is kept."""
        self._require(name)
        # A take from all of a table's arrays at once would join them first.
        stored = (array for part in self._stored(name) for array in getattr(part, "chunks", [part]))
        for array in (array for part in self._chosen(stored) for array in part.chunks if len(array)):
            step = max(1, int(len(array) * min(_BATCH_BYTES / max(array.nbytes, 1), 1)))
            yield from (array.slice(start, step) for start in range(0, len(array), step))

    def _stored(self, name: str) -> Iterable[pa.Array | pa.ChunkedArray]:
        return [self._data[name]] if isinstance(self._data, pa.Table) else self._data.arrays(name)

    def _chosen(self, parts: Iterable[pa.Array | pa.ChunkedArray]) -> Iterator[pa.ChunkedArray]:
        start = 0
        for part in parts:
            if self._positions is not None:
                first, last = self._positions.searchsorted([start, start + len(part)])
                part, start = part.take(self._positions[first:last] - start), start + len(part)
            yield part if isinstance(part, pa.ChunkedArray) else pa.chunked_array([part])
            if self._positions is not None and last == len(self._positions):
                return

    def raw(self, name: str) -> pa.ChunkedArray:
        chunks = [chunk for part in self.parts(name) for chunk in part.chunks]
        return pa.chunked_array(chunks, self.types[name])

    def numbers(self, name: str) -> np.ndarray:
        """Floats, with NaN for a missing value. The array may be the caller's own, so it must not be changed."""
        values = self._decode(numbers_of, name, name in self.numbered)
        return np.where(self._is_withheld(name), np.nan, values) if name in self.withheld else values

    def categories(self, name: str) -> Categories:
        column = self._decode(categories_of, name, name in self.numbered)
        if name not in self.withheld:
            return column
        return column._replace(codes=np.where(self._is_withheld(name), np.int32(len(column.levels)), column.codes))

    def pieces(self, names: Sequence[str]) -> Iterator[Columns]:
        """Consecutive runs of rows, each small enough to decode all these columns at once."""
        if self._keeps:
            yield self
            return
        for name in names:
            self._require(name)
        if isinstance(self._data, pa.Table):
            step = max(1, _VALUES_IN_A_PIECE // len(names))
            tables: Iterator[pa.Table] = (
                self._data.select(names).slice(at, step) for at in range(0, self.n_rows, step)
            )
        else:
            tables = self._data.parts(names)
        for piece in map(Columns, tables):
            piece.numbered = self.numbered
            yield piece

    def _is_withheld(self, name: str) -> np.ndarray:
        return self.withheld[name] if self._positions is None else self.withheld[name][self._positions]

    def _require(self, name: str) -> None:
        if name not in self.types:
            raise DataError(f"column {name!r} is missing.{suggestion(name, self.types)}")
        if name in self.refused:
            raise DataError(self.refused[name])

    def _decode(self, decode: Callable[..., Any], name: str, *options: Any) -> Any:
        self._require(name)
        if (decode, name) in self._decoded:
            return self._decoded[decode, name]
        decoded = decode(self.parts(name), self.n_rows, name, *options)
        for sample in self._filled:
            at, is_coded = sample._positions, decode is categories_of
            sample._decoded[decode, name] = decoded._replace(codes=decoded.codes[at]) if is_coded else decoded[at]
        if self._keeps:
            self._decoded[decode, name] = decoded
        elif decode is categories_of:  # Arrow would hold on to what decoding took, and numpy cannot use that
            pa.default_memory_pool().release_unused()
        return decoded
