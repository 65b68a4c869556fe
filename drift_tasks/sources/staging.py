"""Keeps a run's rows between its tasks, in a local folder or an object store.

One write makes one data file of checksummed columns, and then an index for each piece that says where its columns
are, in a line of JSON for each block. A piece exists once its index does. The index may also point to row groups that
were left in their files.
"""

import copy
import json
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from drift_tasks.buffers import as_arrow, as_numpy
from drift_tasks.config import Window
from drift_tasks.config.periods import microseconds
from drift_tasks.errors import ConfigError
from drift_tasks.sources.columns import common_schema
from drift_tasks.sources.files.row_groups import InPlace
from drift_tasks.sources.files.stray_words import settled
from drift_tasks.sources.piece import Piece, StagingError, checksum, read_sealed, seal
from drift_tasks.sources.sources import Scan
from drift_tasks.sources.stores import open_store, shown
from drift_tasks.sources.writer import Part, Writer


class Staging:
    """One run's folder."""

    def __init__(self, url: str, options: Mapping[str, Any] | None = None) -> None:
        self._store, folder = open_store(url, options)
        self._folder = folder.rstrip("/")
        self._is_local = isinstance(self._store, LocalFileSystem)

    def below(self, name: str) -> Staging:
        """A folder within this one."""
        return self._at(self._path(name))

    def siblings(self) -> list[Staging]:
        """The other folders beside this one."""
        parent = self._folder.rpartition("/")[0]
        try:
            paths = sorted(
                entry["name"] for entry in self._store.ls(parent, detail=True) if entry["type"] == "directory"
            )
        except FileNotFoundError, NotADirectoryError:
            return []
        return [self._at(path.rstrip("/")) for path in paths if path.rstrip("/") != self._folder]

    @property
    def name(self) -> str:
        return self._folder.rpartition("/")[2]

    def write(self, reading: Scan, windows: Mapping[str, Window | None], in_place: bool = False) -> dict[str, int]:
        """In one pass, stage a piece for each window (None is every row), and return their numbers of rows.

        `in_place` spares copying large local files. Workers that share no folder might not see those.
        """
        parts = _split(reading, windows, in_place and self._is_local)
        return self.write_pieces(parts, windows, reading.empty_schema, lambda name: reading.facts_of(windows[name]))

    def write_pieces(
        self,
        parts: Iterable[tuple[str, Part]],
        names: Iterable[str],
        empty_schema: pa.Schema,
        facts_of: Callable[[str], dict[str, Any]] = lambda name: {},
    ) -> dict[str, int]:
        """Stage each part in the piece that it names."""
        data_name = f"{uuid.uuid4().hex}.data"
        written = [self._path(data_name)]
        try:
            self._make_folder()
            with self._store.open(written[0], "wb") as file:
                writer = Writer(file, names)
                writer.write_all(parts)
            for name, blocks in writer.blocks.items():
                schema = common_schema(writer.schemas[name] or [empty_schema]).serialize().to_pybytes().hex()
                head = json.dumps({"data": data_name, "schema": schema, **facts_of(name)})
                self.put(name, "\n".join([head, *blocks]).encode())
                written.append(self._path(name))
        except BaseException:
            for path in reversed(written):
                with suppress(Exception):  # the first error is the one to report
                    self._store.rm_file(path)
            with self._explaining():
                raise
        pa.default_memory_pool().release_unused()  # what comes next is mostly numpy, which cannot use it
        return writer.rows

    def open(self, *names: str, spelled: Iterable[str] = ()) -> Piece:
        """The pieces as one dataset. A column that differs from one in `spelled` only by case takes that name."""
        return Piece(self._store, [self._path(name) for name in names], spelled)

    def has(self, name: str) -> bool:
        return self._store.exists(self._path(name))

    def discard(self, name: str) -> None:
        if self.has(name):
            with suppress(FileNotFoundError):
                self._store.rm_file(self._path(name))

    def version(self, name: str) -> int:
        """Differs each time that the piece is staged."""
        return checksum(self.get(name))

    def put(self, name: str, content: bytes) -> None:
        """Store a few bytes, whole or not at all."""
        with self._explaining():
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

    def note(self, name: str) -> str | None:
        """Text that was put there, unless it is missing or damaged."""
        with suppress(StagingError, NotADirectoryError):
            return self.get(name).decode()
        return None

    def remove(self) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            self._store.rm(self._folder, recursive=True)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if isinstance(error, PermissionError | NotADirectoryError) or "bucket does not exist" in str(error):
                raise ConfigError(f"nothing can be staged in {shown(self._folder)}: {error}") from None
            raise

    def _at(self, folder: str) -> Staging:
        other = copy.copy(self)
        other._folder = folder
        return other

    def _path(self, name: str) -> str:
        return f"{self._folder}/{quote(name, safe='')}"

    def _make_folder(self) -> None:
        if self._is_local:  # object stores have no folders, and would try to make the bucket
            Path(self._folder).mkdir(mode=0o700, parents=True, exist_ok=True)


def _split(reading: Scan, windows: Mapping[str, Window | None], in_place: bool) -> Iterator[tuple[str, Part]]:
    spans = {name: (microseconds(span.start), microseconds(span.end)) for name, span in windows.items() if span}
    names, bounds = list(spans), np.array(list(spans.values()), np.int64)
    whole = [name for name in windows if name not in spans]
    for batch in reading.rows(np.unique(bounds).tolist() if in_place else None):
        if isinstance(batch, InPlace):
            first = batch.copied.column(reading.timestamp)[0].value
            inside = [name for name, (start, end) in spans.items() if start <= first < end]
            yield from ((name, batch) for name in whole + inside)
            continue
        yield from ((name, _compact(settled(batch))) for name in whole)
        if not spans:
            continue
        times = as_numpy(batch.column(reading.timestamp), np.int64)
        order = np.argsort(times, kind="stable")
        cuts = np.searchsorted(times[order], bounds)
        for position in np.flatnonzero(cuts[:, 1] > cuts[:, 0]):
            rows = order[slice(*cuts[position])]
            own = batch if len(rows) == len(batch) else batch.take(as_arrow(np.sort(rows)))
            yield names[position], _compact(settled(own))


def _compact(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A few rows need not carry the dictionary of a whole file."""
    for position, kind in enumerate(batch.schema.types):
        if pa.types.is_dictionary(kind) and len(batch.column(position).dictionary) > len(batch):
            values = batch.column(position).dictionary_decode().dictionary_encode()
            batch = batch.set_column(position, batch.schema.names[position], values)
    return batch
