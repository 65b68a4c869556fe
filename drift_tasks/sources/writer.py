"""Writes the data file of staged pieces: blocks of rows, each column an Arrow stream with a checksum."""

import json
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO

import pyarrow as pa

from drift_tasks.sources.files.row_groups import InPlace
from drift_tasks.sources.piece import KEPT, checksum

type Part = pa.RecordBatch | InPlace

_BUFFER_BYTES = 12 * 2**20
# A column of a block takes some 30 µs to write and to read, however short it is.
_COLUMN_BYTES, _MOST_BUFFER_BYTES = 64 * 2**10, 64 * 2**20


class Writer:
    """Gathers batches into blocks, and appends those to the data file while the next batches are read."""

    def __init__(self, file: IO[bytes], names: Iterable[str]) -> None:
        self._file = file
        self._offset = 0
        self._known: dict[pa.Schema, pa.Schema] = {}  # one copy, however many pieces have it
        self.blocks: dict[str, list[str]] = {name: [] for name in names}
        """Each piece's, as JSON, which takes less room than objects would."""
        self.rows = dict.fromkeys(self.blocks, 0)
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
                self._write_block(name, run)

    def _write_block(self, piece: str, run: list[Part]) -> None:
        first = run[0]
        table = pa.Table.from_batches([first.copied] if isinstance(first, InPlace) else run)
        columns = {name: self._append(one) for name, one in zip(table.column_names, table.columns, strict=True)}
        block = {"rows": table.num_rows, "columns": columns}
        if isinstance(first, InPlace):
            block["group"] = vars(first.group)
            columns |= {} if first.kept is None else {KEPT: self._append(first.kept)}
        self.blocks[piece].append(json.dumps(block))
        self.rows[piece] += table.num_rows
        self.schemas[piece][self._known.setdefault(first.schema, first.schema)] = None

    def _append(self, column: pa.Array | pa.ChunkedArray) -> list[int]:
        """Its offset, length and checksum."""
        table, sink = pa.Table.from_arrays([column], ["values"]).combine_chunks(), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
        content = memoryview(sink.getvalue())
        self._file.write(content)
        self._offset += len(content)
        return [self._offset - len(content), len(content), checksum(content)]


def _continues(earlier: Part, part: Part) -> bool:
    return not isinstance(earlier, InPlace) and not isinstance(part, InPlace) and earlier.schema == part.schema
