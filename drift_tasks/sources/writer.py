"""Writes the data file of staged pieces: blocks of rows, each column an Arrow stream with a checksum."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from drift_tasks.sources.files.row_groups import InPlace, RowGroup
from drift_tasks.sources.piece import KEPT, checksum

Part: TypeAlias = pa.RecordBatch | InPlace

_BUFFER_BYTES = 12 * 2**20
# A column of a block takes some 30 µs to write and to read, however short it is.
_COLUMN_BYTES, _MOST_BUFFER_BYTES = 64 * 2**10, 64 * 2**20


class Written(NamedTuple):
    rows: int
    names: list[str]
    places: np.ndarray
    group: RowGroup | None = None

    def describe(self) -> list[Any]:
        return [self.rows, dict(zip(self.names, self.places.tolist(), strict=True)), self.group and vars(self.group)]


class Writer:
    """Gathers batches into blocks, and appends those to the data file while the next batches are read."""

    def __init__(self, file: IO[bytes], names: Iterable[str]) -> None:
        self._file = file
        self._offset = 0
        self._known: dict[pa.Schema, tuple[pa.Schema, list[str]]] = {}  # one copy, however many blocks have it
        self.blocks: dict[str, list[Written]] = {name: [] for name in names}
        self.schemas: dict[str, dict[pa.Schema, None]] = {name: {} for name in self.blocks}

    def write_all(self, parts: Iterable[tuple[str, Part]]) -> None:
        with ThreadPoolExecutor(1) as pool:
            writing: Future[None] = pool.submit(self._flush, {})
            pending: dict[str, list[list[Part]]] = {}
            size = 0
            for name, part in parts:
                runs = pending.setdefault(name, [])
                if not runs or not _continues(runs[-1][0], part):
                    runs.append([])
                runs[-1].append(part)
                batch = part.copied if isinstance(part, InPlace) else part
                size += batch.get_total_buffer_size() + 500 * batch.num_columns  # small arrays are mostly overhead
                wanted = max(_BUFFER_BYTES, _COLUMN_BYTES * batch.num_columns * len(pending))
                if size >= min(wanted, _MOST_BUFFER_BYTES):
                    writing.result()
                    writing, pending, size = pool.submit(self._flush, pending), {}, 0
            writing.result()
        self._flush(pending)

    def _flush(self, pending: dict[str, list[list[Part]]]) -> None:
        while pending:
            name, runs = pending.popitem()
            for run in runs:
                first = run[0]
                schema, names = self._known.setdefault(first.schema, (first.schema, first.schema.names))
                self.schemas[name][schema] = None
                self.blocks[name].append(self._point(first) if isinstance(first, InPlace) else self._copy(run, names))

    def _copy(self, batches: list[pa.RecordBatch], names: list[str]) -> Written:
        table = pa.Table.from_batches(batches)
        columns = (column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns)
        return Written(table.num_rows, names, self._append(columns))

    def _point(self, rows: InPlace) -> Written:
        columns = dict(zip(rows.copied.column_names, rows.copied.columns, strict=True))
        columns |= {} if rows.kept is None else {KEPT: rows.kept}
        return Written(rows.num_rows, list(columns), self._append(columns.values()), rows.group)

    def _append(self, columns: Iterable[pa.Array]) -> np.ndarray:
        """The offset, length and checksum of each."""
        places = []
        for column in columns:
            batch = pa.RecordBatch.from_arrays([column], ["values"])
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as stream:
                stream.write_batch(batch)
            content = memoryview(sink.getvalue())
            self._file.write(content)
            places.append((self._offset, len(content), checksum(content)))
            self._offset += len(content)
        return np.array(places, np.int64)


def _continues(earlier: Part, part: Part) -> bool:
    return not isinstance(earlier, InPlace) and not isinstance(part, InPlace) and earlier.schema == part.schema
