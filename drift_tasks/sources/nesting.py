"""Fields of structs and JSON objects, as columns named like request.inputs.age."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pyarrow as pa

from drift_tasks.buffers import as_arrow
from drift_tasks.sources.columns import filterable, folded

MOST_KEYS = 1_000
"""An object with more keys is a mapping of data, such as one by user, and stays whole."""


def fields_in(
    fields: Iterable[pa.Field], parent: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], pa.DataType]]:
    """The path and type of each field, a struct before those in it."""
    for field in fields:
        yield (path := (*parent, field.name)), field.type
        if pa.types.is_struct(field.type):
            yield from fields_in(field.type, path)


def offered(paths: Iterable[tuple[str, ...]], expected: Collection[str]) -> list[str]:
    """The columns that these fields make. An object that the monitor names, as under `ignore`, stays one column."""
    paths = list(paths)
    parents = {path[:-1] for path in paths}
    if len(parents) <= 1:
        return [name for (name,) in paths]
    known = set(map(folded, expected))
    named = {path for path in paths if folded(".".join(path)) in known}
    return [
        ".".join(path)
        for path in paths
        if path in named or not (path in parents or any(path[:depth] in named for depth in range(1, len(path))))
    ]


def columns_in(names: Iterable[str], arrays: Iterable[pa.Array], parent: str = "") -> Iterator[tuple[str, pa.Array]]:
    """Each column and each field of one. Where a struct is null, so are its fields."""
    for name, values in zip(names, arrays, strict=True):
        yield parent + name, values
        if pa.types.is_struct(values.type):
            yield from columns_in([field.name for field in values.type], values.flatten(), f"{parent}{name}.")


def assemble(batch: pa.RecordBatch, constants: dict[str, pa.Array], chosen: dict[str, str]) -> pa.RecordBatch:
    """The chosen columns under their new names. Those that the batch lacks repeat a constant."""
    columns = dict(columns_in(batch.column_names, batch.columns))
    for name in chosen.keys() - columns.keys():
        columns[name] = constants[name].take(as_arrow(np.zeros(batch.num_rows, np.int32)))
    return pa.RecordBatch.from_arrays([filterable(columns[name]) for name in chosen], list(chosen.values()))
