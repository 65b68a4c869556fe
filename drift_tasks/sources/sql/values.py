"""Python's values, as drivers and JSON give them, in Arrow."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import pyarrow as pa

from drift_tasks.sources.nesting import MOST_KEYS


def to_batches(rows: list[Sequence[Any]]) -> Iterator[pa.RecordBatch]:
    columns: list[Sequence[Any]] = list(zip(*rows, strict=True))
    names = list(map(str, range(len(columns))))
    mixed = [position for position, values in enumerate(columns) if _is_mixed(values)]
    for position in mixed:  # SQLite's import writes '' for a missing number
        columns[position] = [None if value == "" else value for value in columns[position]]
    # Text among numbers gets batches of its own, so that it changes the column's type only in its own window.
    start = 0
    for _, run in groupby(range(len(rows)), lambda row: [isinstance(columns[at][row], str) for at in mixed]):
        stop = start + len(list(run))
        yield pa.RecordBatch.from_arrays([to_array(values[start:stop]) for values in columns], names)
        start = stop


def to_array(values: Sequence[Any]) -> pa.Array:
    try:
        array = pa.array(values)
        if not isinstance(array.type, pa.BaseExtensionType):  # as for UUIDs
            return array
    except pa.ArrowInvalid, pa.ArrowTypeError, OverflowError, UnicodeError:  # JSON may hold half a surrogate pair
        pass
    return pa.array([None if value is None else str(value).encode(errors="replace").decode() for value in values])


def json_fields(name: str, texts: pa.Array) -> dict[tuple[str, ...], list[Any]]:
    """The values of a column of JSON, by their paths. An object's own are None, and so are those of other text."""
    fields: dict[tuple[str, ...], list[Any]] = {}

    def add(path: tuple[str, ...], row: int, value: Any) -> None:
        values = fields.get(path) or fields.setdefault(path, [None] * len(texts))
        if not isinstance(value, dict):
            values[row] = value
        elif len(fields) <= MOST_KEYS:
            for key, child in value.items():
                add((*path, key), row, child)

    for row, text in enumerate(texts.to_pylist()):
        try:
            add((name,), row, json.loads(text) if isinstance(text, str) else text)
        except ValueError, RecursionError:
            continue
    return fields if len(fields) <= MOST_KEYS else {}


def _is_mixed(values: Iterable[Any]) -> bool:
    kinds = set(map(type, values)) - {type(None)}
    return str in kinds and len(kinds) > 1
