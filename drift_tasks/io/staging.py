"""Keeps a run's rows between its tasks, in a local folder or an object store.

One write makes one data file of checksummed columns, and then an index for each piece that says where its columns
are. A piece exists once its index does.
"""

import copy
import json
import uuid
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from drift_tasks.buffers import as_arrow, as_numpy
from drift_tasks.config import Window
from drift_tasks.config.periods import microseconds
from drift_tasks.errors import ConfigError
from drift_tasks.io.columns import common_schema
from drift_tasks.io.piece import Piece, checksum, read_sealed, seal
from drift_tasks.io.sources import Reading
from drift_tasks.io.stores import open_store, shown

_BUFFER_BYTES = 12 * 2**20


class Staging:
    """One run's folder."""

    def __init__(self, url: str, options: Mapping[str, Any] | None = None) -> None:
        self._store, folder = open_store(url, options)
        self._folder = folder.rstrip("/")
        self._is_local = isinstance(self._store, LocalFileSystem)

    def below(self, name: str) -> "Staging":
        """A folder within this one."""
        inner = copy.copy(self)
        inner._folder = self._path(name)
        return inner

    def write(self, reading: Reading, windows: Mapping[str, Window | None]) -> dict[str, int]:
        """In one pass, stage a piece for each window (None is every row), and return their numbers of rows."""
        return self.write_pieces(_split(reading, windows), windows, reading.empty_schema)

    def write_pieces(
        self, batches: Iterable[tuple[str, pa.RecordBatch]], names: Iterable[str], empty_schema: pa.Schema
    ) -> dict[str, int]:
        """Stage each batch in the piece that it names."""
        data_name = f"{uuid.uuid4().hex}.data"
        written = [self._path(data_name)]
        try:
            self._make_folder()
            with self._store.open(written[0], "wb") as file:
                writer = _Writer(file, names)
                writer.write_all(batches)
            for name, blocks in writer.blocks.items():
                schema = common_schema(writer.schemas[name] or [empty_schema]).serialize().to_pybytes().hex()
                index = {"data": data_name, "schema": schema, "blocks": [_describe(*block) for block in blocks]}
                self.put(name, json.dumps(index).encode())
                written.append(self._path(name))
        except BaseException as error:
            for path in reversed(written):
                with suppress(Exception):  # the first error is the one to report
                    self._store.rm_file(path)
            if isinstance(error, PermissionError | NotADirectoryError) or "bucket does not exist" in str(error):
                raise ConfigError(f"nothing can be staged in {shown(self._folder)}: {error}") from None
            raise
        pa.default_memory_pool().release_unused()  # what comes next is mostly numpy, which cannot use it
        return {name: sum(rows for rows, _, _ in blocks) for name, blocks in writer.blocks.items()}

    def open(self, *names: str, spelled: Iterable[str] = ()) -> Piece:
        """The pieces as one dataset. A column that differs from one in `spelled` only by case takes that name."""
        return Piece(self._store, [self._path(name) for name in names], spelled)

    def has(self, name: str) -> bool:
        return self._store.exists(self._path(name))

    def put(self, name: str, content: bytes) -> None:
        """Store a few bytes, whole or not at all."""
        if not self._is_local:
            self._store.pipe_file(self._path(name), seal(content))
            return
        self._make_folder()
        draft = Path(self._path(f"{uuid.uuid4().hex}.draft"))
        try:
            draft.write_bytes(seal(content))
            draft.replace(self._path(name))
        finally:
            draft.unlink(missing_ok=True)

    def get(self, name: str) -> bytes:
        return read_sealed(self._store, self._path(name))

    def remove(self) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            self._store.rm(self._folder, recursive=True)

    def _path(self, name: str) -> str:
        return f"{self._folder}/{quote(name, safe='')}"

    def _make_folder(self) -> None:
        if self._is_local:  # object stores have no folders, and would try to make the bucket
            Path(self._folder).mkdir(mode=0o770, parents=True, exist_ok=True)


def _split(reading: Reading, windows: Mapping[str, Window | None]) -> Iterator[tuple[str, pa.RecordBatch]]:
    spans = {name: (microseconds(span.start), microseconds(span.end)) for name, span in windows.items() if span}
    names, bounds = list(spans), np.array(list(spans.values()), np.int64)
    whole = [name for name in windows if name not in spans]
    for batch in reading:
        yield from ((name, _compact(batch)) for name in whole)
        if not spans:
            continue
        times = as_numpy(batch.column(reading.timestamp), np.int64)
        order = np.argsort(times, kind="stable")
        cuts = np.searchsorted(times[order], bounds)
        for position in np.flatnonzero(cuts[:, 1] > cuts[:, 0]):
            rows = order[slice(*cuts[position])]
            yield names[position], _compact(batch if len(rows) == len(batch) else batch.take(as_arrow(np.sort(rows))))


def _compact(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A few rows need not carry the dictionary of a whole file."""
    for position, kind in enumerate(batch.schema.types):
        if pa.types.is_dictionary(kind) and len(batch.column(position).dictionary) > len(batch):
            values = batch.column(position).dictionary_decode().dictionary_encode()
            batch = batch.set_column(position, batch.schema.names[position], values)
    return batch


def _describe(rows: int, names: list[str], places: np.ndarray) -> list[Any]:
    return [rows, dict(zip(names, places.tolist(), strict=True))]


class _Writer:
    """Gathers batches into blocks, and appends those to the data file while the next batches are read."""

    def __init__(self, file: IO[bytes], names: Iterable[str]) -> None:
        self._file = file
        self._offset = 0
        self._known: dict[pa.Schema, tuple[pa.Schema, list[str]]] = {}  # one copy, however many blocks have it
        self.blocks: dict[str, list[tuple[int, list[str], np.ndarray]]] = {name: [] for name in names}
        self.schemas: dict[str, dict[pa.Schema, None]] = {name: {} for name in self.blocks}

    def write_all(self, batches: Iterable[tuple[str, pa.RecordBatch]]) -> None:
        with ThreadPoolExecutor(1) as pool:
            writing: Future[None] = pool.submit(self._flush, {})
            pending: dict[str, list[list[pa.RecordBatch]]] = {}
            size = 0
            for name, batch in batches:
                runs = pending.setdefault(name, [])
                if not runs or runs[-1][0].schema != batch.schema:
                    runs.append([])
                runs[-1].append(batch)
                size += batch.get_total_buffer_size() + 500 * batch.num_columns  # small arrays are mostly overhead
                if size >= _BUFFER_BYTES * (1 if len(pending) == 1 else 4):  # many pieces make small blocks
                    writing.result()
                    writing, pending, size = pool.submit(self._flush, pending), {}, 0
            writing.result()
        self._flush(pending)

    def _flush(self, pending: dict[str, list[list[pa.RecordBatch]]]) -> None:
        while pending:
            name, runs = pending.popitem()
            for run in runs:
                table = pa.Table.from_batches(run)
                schema, names = self._known.setdefault(table.schema, (table.schema, table.column_names))
                places = np.array([self._append(column) for column in table.columns], np.int64)
                self.blocks[name].append((table.num_rows, names, places))
                self.schemas[name][schema] = None

    def _append(self, column: pa.ChunkedArray) -> tuple[int, int, int]:
        batch = pa.RecordBatch.from_arrays(
            column.chunks if column.num_chunks == 1 else [column.combine_chunks()], ["values"]
        )
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as stream:
            stream.write_batch(batch)
        content = memoryview(sink.getvalue())
        self._file.write(content)
        self._offset += len(content)
        return self._offset - len(content), len(content), checksum(content)
