"""Nested plain data as bytes: JSON, with arrays and Arrow tables beside it in one compressed blob. Never pickle."""

import json
import struct
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from drift_tasks.errors import DataError

_HEADER = struct.Struct("<8sQQ")  # the mark, and the lengths of the JSON and of everything once unpacked
_MARK = b"DRIFT\x00\x00\x01"


def pack(tree: Any) -> bytes:
    """Dataclasses become dicts, and tuples lists."""
    sink = pa.BufferOutputStream()
    blob = pa.CompressedOutputStream(sink, "zstd")

    def place(write: Any, content: Any) -> list[int]:
        blob.write(bytes(-blob.tell() % 8))
        start = blob.tell()
        write(content)
        return [start, blob.tell()]

    def write_table(table: pa.Table) -> None:
        blob.write(_table_bytes(table))

    def encode(item: Any) -> Any:
        if is_dataclass(item):
            return {field.name: getattr(item, field.name) for field in fields(item)}
        if isinstance(item, np.generic):
            return item.item()
        if isinstance(item, np.ndarray):
            return {"\0array": place(blob.write, item.tobytes()), "type": item.dtype.str, "shape": item.shape}
        if isinstance(item, pa.Array):
            return {"\0column": place(write_table, pa.table({"values": item}))}
        return {"\0table": place(write_table, item)}

    text = json.dumps(tree, default=encode, separators=(",", ":")).encode()
    arrays = blob.tell()
    blob.write(text)
    blob.close()
    return b"".join([_HEADER.pack(_MARK, len(text), arrays + len(text)), sink.getvalue()])


def unpack(data: bytes) -> Any:
    if len(data) < _HEADER.size or bytes(data[: len(_MARK)]) != _MARK:
        raise DataError("these bytes were not written by to_bytes()")
    _, text_length, length = _HEADER.unpack_from(data)
    try:
        blob = pa.decompress(memoryview(data)[_HEADER.size :], length, "zstd")
    except OSError:
        raise DataError("the stored bytes are damaged") from None

    def decode(item: dict[str, Any]) -> Any:
        if "\0array" in item:
            return np.frombuffer(blob[slice(*item["\0array"])], item["type"]).reshape(item["shape"])
        if "\0column" in item:
            return pa.ipc.open_stream(blob[slice(*item["\0column"])]).read_all()["values"].combine_chunks()
        if "\0table" in item:
            return pa.ipc.open_stream(blob[slice(*item["\0table"])]).read_all()
        return item

    return json.loads(blob[length - text_length :].to_pybytes(), object_hook=decode)


class Unparsed:
    """Dataclasses of plain JSON data, which stay text until they are first read."""

    def __init__(self, kind: type, text: str) -> None:
        self._kind, self._text = kind, text

    @staticmethod
    def text_of(items: Iterable[Any]) -> str:
        return json.dumps(list(items), default=vars, separators=(",", ":"), ensure_ascii=False)

    @cached_property
    def _items(self) -> list[Any]:
        return [self._kind(**fields) for fields in json.loads(self._text)]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)


def _table_bytes(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()
