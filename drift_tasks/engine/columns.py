"""Columns of any Arrow type, in the two forms that metrics use: numbers and coded categories."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.config.monitor import as_label
from drift_tasks.engine.dataset import Dataset
from drift_tasks.errors import DataError, suggestion

# A staged data set of up to this many values is loaded whole, and a table of up to this many keeps what it decodes.
_LOADED_VALUES = 15_000_000
_CACHED_VALUES = 100_000_000
_VALUES_IN_A_PIECE = 4_000_000


class Categories(NamedTuple):
    codes: np.ndarray
    """Positions in `levels`. A missing value has the code len(levels)."""
    levels: pa.Array


def family(kind: pa.DataType) -> str:
    """What a user would call the type: number, boolean, text, time, empty or other."""
    if pa.types.is_dictionary(kind):
        return family(kind.value_type)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "number"
    if kind in (pa.string(), pa.large_string(), pa.string_view(), pa.uuid()):
        return "text"
    if pa.types.is_temporal(kind):
        return "time"
    return {pa.bool_(): "boolean", pa.null(): "empty"}.get(kind, "other")


class Columns:
    """Decodes a table's columns on demand."""

    def __init__(self, data: pa.Table | Dataset, wanted: Sequence[str] | None = None) -> None:
        names = data.schema.names
        self.types = dict(zip(names, data.schema.types, strict=True))
        if len(self.types) < len(names):
            repeated = sorted({name for name in names if names.count(name) > 1})
            raise DataError(f"more than one column is named {', '.join(map(repr, repeated))}")
        self.n_rows = data.num_rows
        used = [name for name in wanted or names if name in self.types]
        if used and not isinstance(data, pa.Table) and self.n_rows * len(used) <= _LOADED_VALUES:
            data = pa.table({name: data.column(name) for name in used})
        self.refused: dict[str, str] = {}
        """Why a column that is there must not be read."""
        self._data = data
        self._keeps = isinstance(data, pa.Table) and self.n_rows * len(used) <= _CACHED_VALUES
        self._decoded: dict[tuple[Callable[..., Any], str], Any] = {}

    def raw(self, name: str) -> pa.ChunkedArray:
        self._require(name)
        return self._data.column(name)

    def numbers(self, name: str) -> np.ndarray:
        """Floats, with NaN for a missing value. The array may be the caller's own, so it must not be changed."""
        return self._decode(_numbers, name)

    def categories(self, name: str) -> Categories:
        return self._decode(categories_of, name)

    def pieces(self, names: Sequence[str]) -> Iterator["Columns"]:
        """Consecutive runs of rows, each small enough to decode all these columns at once."""
        if self._keeps:
            yield self
            return
        for name in names:
            self._require(name)
        if isinstance(self._data, pa.Table):
            step = max(1, _VALUES_IN_A_PIECE // len(names))
            yield from (Columns(self._data.select(names).slice(at, step)) for at in range(0, self.n_rows, step))
        else:
            yield from map(Columns, self._data.parts(names))

    def _require(self, name: str) -> None:
        if name not in self.types:
            raise DataError(f"column {name!r} is missing.{suggestion(name, self.types)}")
        if name in self.refused:
            raise DataError(self.refused[name])

    def _decode(self, decode: Callable[[pa.ChunkedArray, str], Any], name: str) -> Any:
        self._require(name)
        if (decode, name) in self._decoded:
            return self._decoded[decode, name]
        decoded = decode(self.raw(name), name)
        if self._keeps:
            self._decoded[decode, name] = decoded
        elif decode is categories_of:  # Arrow would hold on to what decoding took, and numpy cannot use that
            pa.default_memory_pool().release_unused()
        return decoded


def _numbers(column: pa.ChunkedArray, name: str) -> np.ndarray:
    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string())  # the direct cast is a digit off, which would break ties with plain floats
    try:
        return column.cast(pa.float64(), safe=False).to_numpy()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise DataError(f"column {name!r} should hold numbers, but its type is {column.type}") from None


def categories_of(column: pa.ChunkedArray, name: str) -> Categories:
    """Levels are text, spelled so that 1, 1.0 and "1" are one category."""
    if column.null_count == len(column):
        return Categories(np.zeros(len(column), np.int32), pa.array([], pa.string()))
    if family(column.type) == "other":
        raise DataError(f"column {name!r} should hold categories, but its type is {column.type}")
    if column.type == pa.uuid():
        column = column.cast(pa.binary(16))
    coded = column.dictionary_encode().combine_chunks()
    spelled = _spell(coded.dictionary).dictionary_encode()
    levels = spelled.dictionary
    codes = coded.indices.cast(pa.int32())
    codes = (codes.fill_null(len(spelled)) if codes.null_count else codes).to_numpy()
    if len(levels) < len(spelled):  # NaN among the values, or two that are spelled alike
        codes = np.append(spelled.indices.fill_null(len(levels)).to_numpy(), np.int32(len(levels)))[codes]
    return Categories(codes, levels)


def _spell(values: pa.Array) -> pa.Array:
    if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        numbers = _numbers(pa.chunked_array([values]), "")
        return pa.array([as_label(number) for number in numbers.tolist()], pa.string(), mask=np.isnan(numbers))
    if pa.types.is_fixed_size_binary(values.type):
        return pa.array([value.hex() for value in values.to_pylist()], pa.string())
    return values.cast(pa.string())


def positions_in(levels: pa.Array, known: pa.Array) -> np.ndarray:
    """Where each level is among the known ones; len(known) for one that is not."""
    return pc.index_in(levels, value_set=known).fill_null(len(known)).to_numpy()
