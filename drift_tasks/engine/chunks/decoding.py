"""Values of any Arrow type, in the two forms that metrics use: numbers and coded categories."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.config.monitor import as_label
from drift_tasks.errors import DataError

_CODED_AT_ONCE = 1_000_000
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"


class Categories(NamedTuple):
    codes: np.ndarray
    """Positions in `levels`. A missing value has the code len(levels)."""
    levels: pa.Array
    keys: np.ndarray
    """A hash of each level. Baselines know levels by these, and so need not hold their names."""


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


def is_number(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return pc.match_substring_regex(text, _NUMBER)


def numbers_of(parts: Iterable[pa.ChunkedArray], n_rows: int, name: str, among_words: bool = False) -> np.ndarray:
    """With `among_words`, text that is no number is missing."""
    if among_words:
        texts = (part.cast(pa.string()) for part in parts)
        parts = (pc.if_else(is_number(text), text, None) for text in texts)
    return end_to_end((_floats(part, name) for part in parts), n_rows, np.float64)


def end_to_end(parts: Iterable[np.ndarray], n_rows: int, dtype: type) -> np.ndarray:
    """Holds one part at a time. A part that is the whole is not copied."""
    whole: np.ndarray = np.empty(0, dtype)
    start = 0
    for part in parts:
        if len(part) == n_rows:
            return part
        if not len(whole):  # Arrow uses its memory again; numpy would have the kernel clear new pages for each column
            whole = np.frombuffer(pa.allocate_buffer(n_rows * whole.itemsize), dtype)
        whole[start : start + len(part)] = part
        start += len(part)
    return whole


def _floats(column: pa.ChunkedArray, name: str) -> np.ndarray:
    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string())  # the direct cast is a digit off, which would break ties with plain floats
    try:
        return column.cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        raise DataError(f"column {name!r} should hold numbers, but its type is {column.type}") from None


def categories_of(parts: Iterable[pa.ChunkedArray], n_rows: int, name: str, as_numbers: bool = False) -> Categories:
    """Levels are text, and 1, 1.0 and "1" are one category. With `as_numbers`, so are "2.50" and 2.5."""
    runs = [_coded(run, name) for run in _joined(parts)]
    if sum(run.null_count for run in runs) == n_rows:
        return Categories(np.zeros(n_rows, np.int32), pa.array([], pa.string()), np.zeros(0, np.uint64))
    coded = runs[0] if len(runs) == 1 else pa.concat_arrays(runs)
    del runs
    labels = _spell(coded.dictionary)
    if as_numbers:
        labels = pc.replace_substring_regex(labels, r"^(-?\d+\.\d+?)0+$", r"\1")
    plain = _plainly(labels)
    if plain is not labels and pc.count_distinct(plain) != pc.count_distinct(labels):
        labels = plain
    spelled = labels.dictionary_encode()
    levels = spelled.dictionary
    codes = coded.indices.cast(pa.int32())
    codes = (codes.fill_null(len(spelled)) if codes.null_count else codes).to_numpy()
    if len(levels) < len(spelled):  # NaN among the values, or two that are spelled alike
        codes = np.append(spelled.indices.fill_null(len(levels)).to_numpy(), np.int32(len(levels)))[codes]
    return Categories(codes, levels, keys_of(levels, name))


def keys_of(levels: pa.Array, name: str) -> np.ndarray:
    """SipHash of each level, keyed by its column's name. The keys are part of the stored format."""
    from pandas.util import hash_array

    key = hashlib.sha256(name.encode()).hexdigest()[:16]
    return hash_array(_plainly(levels).to_numpy(zero_copy_only=False), hash_key=key, categorize=False)


def _plainly(labels: pa.Array) -> pa.Array:
    """Text as its number or boolean would be spelled. One word makes text of a whole column of those in a CSV file."""
    differs = pc.match_substring_regex(labels, r"^(-?\d+\.0|True|TRUE|False|FALSE)$")
    if not differs.true_count:
        return labels
    return pc.if_else(differs, pc.utf8_lower(pc.replace_substring(labels, ".0", "")), labels)


def _joined(parts: Iterable[pa.ChunkedArray]) -> Iterator[pa.ChunkedArray]:
    """Text takes several times the memory of its codes, but each run that is coded has to list its levels anew."""
    chunks, n_rows = [], 0
    for part in parts:
        chunks += part.chunks
        n_rows += len(part)
        if n_rows >= _CODED_AT_ONCE:
            yield pa.chunked_array(chunks)
            chunks, n_rows = [], 0
    if n_rows:
        yield pa.chunked_array(chunks)


def _coded(column: pa.ChunkedArray, name: str) -> pa.Array:
    if family(column.type) in ("other", "empty"):
        if column.null_count < len(column):
            raise DataError(f"column {name!r} should hold categories, but its type is {column.type}")
        return pa.nulls(len(column))
    if column.type == pa.uuid():
        column = column.cast(pa.binary(16))
    return column.dictionary_encode().combine_chunks()


def _spell(values: pa.Array) -> pa.Array:
    if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        numbers = _floats(pa.chunked_array([values]), "")
        return pa.array([as_label(number) for number in numbers.tolist()], pa.string(), mask=np.isnan(numbers))
    if pa.types.is_fixed_size_binary(values.type):
        return pa.array([value.hex() for value in values.to_pylist()], pa.string())
    return values.cast(pa.string())


def positions_in(keys: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Where each key is among the known ones; len(known) for one that is not."""
    return pc.index_in(keys, value_set=pa.array(known)).fill_null(len(known)).to_numpy()


def commonest_first(column: Categories) -> tuple[np.ndarray, np.ndarray]:
    """The codes that occur and their counts. Equally common ones go in the order of their labels."""
    counts = np.bincount(column.codes, minlength=len(column.levels) + 1)[:-1]
    table = pa.table({"level": column.levels, "count": counts})
    order = pc.sort_indices(table, [("count", "descending"), ("level", "ascending")]).to_numpy()
    order = order[: np.count_nonzero(counts)].astype(np.intp)
    return order, counts[order]
