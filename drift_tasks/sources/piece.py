"""The staged rows of a window, read a column or a part at a time."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any

import fsspec
import numpy as np
import pyarrow as pa
import xxhash
from fsspec.implementations.local import LocalFileSystem

from drift_tasks.buffers import as_numpy
from drift_tasks.samples import StratifiedSample
from drift_tasks.sources.columns import common_schema, conform, respell
from drift_tasks.sources.files.row_groups import RowGroup
from drift_tasks.sources.strata import STRATUM, sample_from
from drift_tasks.timestamps import is_text

_PART_BYTES = 32 * 2**20
_TEXT_BYTES = 32

KEPT = ""
"""In a block with a row group, the column that says which of its rows belong. No column of a source has this name."""


class StagingError(OSError):
    """Staged data is missing or damaged. A retry cures that, by staging it again."""


@dataclass(frozen=True)
class Block:
    rows: int
    columns: dict[str, list[int]]
    """The offset, length and checksum of each column's Arrow stream."""
    group: RowGroup | None
    """Where its other columns are."""
    data_path: str
    index_path: str


def checksum(content: bytes | memoryview) -> int:
    return xxhash.xxh3_64_intdigest(content) >> 1  # fits a signed integer


def seal(content: bytes) -> bytes:
    return checksum(content).to_bytes(8, "big") + content


def read_sealed(store: fsspec.AbstractFileSystem, path: str) -> bytes:
    try:
        content = store.cat_file(path)
    except FileNotFoundError:
        raise StagingError(f"the staged file {path} is missing") from None
    if seal(content[8:]) != content:
        raise _discard(store, path)
    return content[8:]


def _discard(store: fsspec.AbstractFileSystem, path: str, why: str = "is damaged") -> StagingError:
    with suppress(FileNotFoundError):
        store.rm_file(path)
    return StagingError(f"the staged data of {path} {why}; it is discarded, so that a retry stages it again")


class Piece:
    """An `engine.dataset.Dataset` over one or more staged pieces, one after the other."""

    def __init__(self, store: fsspec.AbstractFileSystem, index_paths: Sequence[str], spelled: Iterable[str]) -> None:
        self._store = store
        self._blocks: list[Block] = []
        self._footers: dict[str, Any] = {}
        self._counts: list[dict[str, Any]] = []
        schemas, instants = [], set()
        for path in index_paths:
            index, *blocks = map(json.loads, read_sealed(store, path).splitlines())
            data_path = f"{path.rpartition('/')[0]}/{index['data']}"
            for block in blocks:
                group = RowGroup(**block["group"]) if "group" in block else None
                self._blocks.append(Block(block["rows"], block["columns"], group, data_path, path))
            schemas.append(pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(index["schema"]))))
            self._counts += index.get("strata", [])
            instants.add(index.get("instants"))
        stored = common_schema(schemas)
        self._strata = [name for name in stored.names if name.startswith(STRATUM)]
        stored = pa.schema(field for field in stored if field.name not in self._strata)
        spellings = respell(stored.names, spelled)
        self._stored_as = {spellings.get(name, name): name for name in stored.names}
        self.schema = pa.schema(
            pa.field(name, field.type, metadata={"stored": "instants"} if field.name in instants else None)
            for name, field in zip(self._stored_as, stored, strict=True)
        )
        self.num_rows = sum(block.rows for block in self._blocks)

    @cached_property
    def drawn_sample(self) -> StratifiedSample | None:
        if not self._strata:
            return None
        stored = {name: self._stored([(block, name) for block in self._blocks]) for name in self._strata}
        numbers = {
            name.removeprefix(STRATUM): np.concatenate([as_numpy(part, np.int64) for part in parts])
            for name, parts in stored.items()
        }
        return sample_from(self._counts, numbers, self._stored_as)

    def column(self, name: str) -> pa.ChunkedArray:
        return pa.chunked_array(list(self.arrays(name)), self.schema.field(name).type)

    def arrays(self, name: str) -> Iterator[pa.Array]:
        for is_in_place, blocks in groupby(self._blocks, lambda block: bool(self._in_place(block, [name]))):
            if is_in_place:
                yield from (table.column(0).chunk(0) for block in blocks for table in self._tables(block, [name]))
            else:  # all at once, since an object store answers many requests as quickly as one
                yield from self._copies([(block, name) for block in blocks])

    def parts(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """Parts of one fixed size, so that sums over them do not depend on how the rows were read."""
        size = self._part_rows(names)
        rest = None
        for table in (table for block in self._blocks for table in self._tables(block, names)):
            rest = table if rest is None else pa.concat_tables([rest, table])
            while rest.num_rows >= size:
                yield rest.slice(0, size)
                rest = rest.slice(size)
        if rest is not None and rest.num_rows:
            yield rest

    def _part_rows(self, names: Sequence[str]) -> int:
        """A power of two, as the size of a row group often is: a part that spans two has to be copied."""
        row_bytes = sum(_TEXT_BYTES if is_text(self.schema.field(name).type) else 8 for name in names)
        return 1 << min(max((_PART_BYTES // row_bytes).bit_length() - 1, 10), 18)

    def _tables(self, block: Block, names: Sequence[str]) -> Iterator[pa.Table]:
        in_place = self._in_place(block, names)
        others = [name for name in names if name not in in_place]
        copies = dict(zip(others, self._copies([(block, name) for name in others]), strict=True))
        if not in_place:
            yield pa.Table.from_arrays(list(copies.values()), others)
            return
        kinds, start = [self.schema.field(name).type for name in in_place], 0
        for batch in self._from_file(block, in_place):
            columns = {name: values.slice(start, batch.num_rows) for name, values in copies.items()}
            for name, kind, values in zip(in_place, kinds, batch.columns, strict=True):
                columns[name] = conform(values, kind, batch.num_rows)
            yield pa.Table.from_arrays([columns[name] for name in names], list(names))
            start += batch.num_rows

    def _in_place(self, block: Block, names: Sequence[str]) -> list[str]:
        return [name for name in names if block.group and self._stored_as[name] in block.group.columns]

    def _from_file(self, block: Block, names: list[str]) -> Iterator[pa.RecordBatch]:
        assert block.group
        kept, start = next(self._stored([(block, KEPT)])), 0
        try:
            stored = [self._stored_as[name] for name in names]
            for batch in block.group.read(stored, self._part_rows(names), self._footers):
                yield batch if kept is None else batch.filter(kept.slice(start, batch.num_rows))
                start += batch.num_rows
        except (OSError, pa.ArrowException) as error:
            why = f"points to {block.group.path}, which cannot be read as before ({str(error)[:300]!r})"
            raise _discard(self._store, block.index_path, why) from None

    def _copies(self, wanted: list[tuple[Block, str]]) -> Iterator[pa.Array]:
        stored = self._stored([(block, self._stored_as[name]) for block, name in wanted])
        for (block, name), values in zip(wanted, stored, strict=True):
            yield conform(values, self.schema.field(name).type, block.rows)

    def _stored(self, wanted: list[tuple[Block, str]]) -> Iterator[pa.Array | None]:
        places = [(block, block.columns.get(name)) for block, name in wanted]
        contents = self._fetch([(block.data_path, place[0], place[1]) for block, place in places if place])
        for block, place in places:
            yield self._decode(block, next(contents), place[2]) if place else None

    def _fetch(self, ranges: list[tuple[str, int, int]]) -> Iterator[bytes | pa.Buffer | Exception]:
        """The bytes at each path, offset and length, or the error that reading them gave."""
        if not isinstance(self._store, LocalFileSystem):
            paths, starts = [path for path, _, _ in ranges], [start for _, start, _ in ranges]
            yield from self._store.cat_ranges(paths, starts, [start + length for _, start, length in ranges])
            return
        for path, in_file in groupby(ranges, itemgetter(0)):  # fsspec would open the file for every range
            try:
                with pa.OSFile(path) as file:
                    for _, start, length in in_file:
                        file.seek(start)
                        yield file.read_buffer(length)
            except OSError as error:
                yield error

    def _decode(self, block: Block, content: bytes | pa.Buffer | Exception, expected: int) -> pa.Array:
        if isinstance(content, Exception) and not self._is_lost(block):
            raise content
        if isinstance(content, Exception) or checksum(content) != expected:
            raise _discard(self._store, block.index_path)
        return pa.ipc.open_stream(pa.BufferReader(content)).read_next_batch().column(0)

    def _is_lost(self, block: Block) -> bool:
        """Whether the block lies past the end of its file, which an object store answers with an error."""
        end = max(offset + length for offset, length, _ in block.columns.values())
        try:
            return self._store.size(block.data_path) < end
        except FileNotFoundError:
            return True
