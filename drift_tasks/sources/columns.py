"""Columns whose spelling or type differs from one file to the next."""

from collections.abc import Collection, Iterable

import pyarrow as pa

from drift_tasks.arrow_types import workable
from drift_tasks.errors import DataError

MAX_COLUMNS = 10_000
_BATCH_CELLS, _BATCH_BYTES = 2**21, 32 * 2**20


def rows_at_a_time(n_columns: int, row_bytes: float = 1) -> int:
    """Pass `row_bytes` where rows may hold lists or long texts."""
    usual = min(max(_BATCH_CELLS // max(n_columns, 1), 1024), 2**17)
    return min(usual, max(int(_BATCH_BYTES / max(row_bytes, 1)), 16))


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def respell(found: Collection[str], names: Iterable[str]) -> dict[str, str]:
    """For each name, the found one that equals it, or else differs only in case and spaces: {found: name}."""
    names, exact = dict.fromkeys(names), set(found)
    alike: dict[str, list[str]] = {}
    for name in found:
        if name not in names:
            alike.setdefault(folded(name), []).append(name)
    spellings = {}
    for name in names:
        candidates = [name] if name in exact else alike.pop(folded(name), [])
        if len(candidates) > 1:
            raise DataError(f"the column {name!r} could be {' or '.join(map(repr, candidates))}; spell it exactly")
        if candidates:
            spellings[candidates[0]] = name
    return spellings


def folded(name: str) -> str:
    return " ".join(name.split()).casefold()


def common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Every column, with a type that holds the values of all its versions."""
    kinds: dict[str, pa.DataType] = {}
    for schema in schemas:
        for name, kind in zip(schema.names, schema.types, strict=True):
            kinds[name] = _common_type(kinds.get(name, kind), kind)
    return pa.schema(kinds)


def _common_type(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other or pa.types.is_null(other):
        return one
    if pa.types.is_null(one):
        return other
    one, other = (kind.value_type if pa.types.is_dictionary(kind) else kind for kind in (one, other))
    if all(pa.types.is_integer(kind) and kind != pa.uint64() for kind in (one, other)):
        return pa.int64()
    if all(_is_number(kind) for kind in (one, other)):
        return pa.float64()
    if all(pa.types.is_timestamp(kind) or pa.types.is_date(kind) for kind in (one, other)):
        return pa.timestamp("us")
    if is_list(one) and is_list(other):
        return pa.list_(_common_type(one.value_type, other.value_type))
    if pa.types.is_nested(one) or pa.types.is_nested(other):
        return pa.null()
    return pa.string()


def _is_number(kind: pa.DataType) -> bool:
    return any(test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)) or (
        kind == pa.bool_()
    )


def conform(values: pa.Array | None, kind: pa.DataType, rows: int) -> pa.Array:
    """The values in their column's common type. A file that lacks the column gives nulls."""
    if values is not None and values.type == kind:
        return values
    if values is None or pa.types.is_null(kind) or pa.types.is_null(values.type):
        return pa.nulls(rows, kind)
    if is_list(kind) and pa.types.is_null(kind.value_type):
        return pa.nulls(rows, kind)
    return values.cast(kind, safe=False)


def filterable(values: pa.Array) -> pa.Array:
    kind = workable(values.type)
    if "_view" in str(kind):  # bytes or lists, which are no features
        return pa.nulls(len(values), pa.binary())
    return values if kind == values.type else values.cast(kind)
