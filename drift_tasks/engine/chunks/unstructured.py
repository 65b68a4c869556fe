"""Texts and vectors, decoded a batch at a time: a column of them may be larger than memory."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.config.parts import Kind
from drift_tasks.engine.chunks.decoding import family
from drift_tasks.errors import DataError

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_INSPECTED_ROWS, _FEWEST_TEXTS, _FEWEST_DIMENSIONS = 1_000, 50, 8
_THREE_WORDS = r"\pL{2}\S*\s+\S*\pL\S*\s+\S*\pL{2}|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{6}"


def texts_of(batch: pa.Array, name: str) -> pa.Array:
    if batch.null_count == len(batch):
        return pa.nulls(len(batch), pa.large_string())
    if family(batch.type) != "text" or batch.type == pa.uuid():
        raise DataError(f"column {name!r} should hold text, but its type is {batch.type}")
    return _decoded(batch).cast(pa.large_string())


def lists_of(batch: pa.Array, name: str) -> pa.Array:
    """Lists of 32-bit floats. Text such as [0.1, 0.2], as CSV files and pgvector give it, is read too."""
    if batch.null_count == len(batch):
        return pa.nulls(len(batch), pa.large_list(pa.float32()))
    if family(batch.type) == "text":
        return _parsed(_decoded(batch))
    if not holds_lists_of_numbers(batch.type):
        raise DataError(f"column {name!r} should hold lists of numbers, but its type is {batch.type}")
    return _relisted(batch, batch.flatten().cast(pa.float32(), safe=False))


def holds_lists_of_numbers(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return is_list and family(kind.value_type) in ("number", "empty")


def guess_kind(column: pa.ChunkedArray) -> Kind | None:
    """Whether it looks like free text or like embeddings."""
    values = column[:_INSPECTED_ROWS].drop_null().combine_chunks()
    is_text = family(values.type) == "text" and values.type != pa.uuid()
    if not len(values) or not (is_text or holds_lists_of_numbers(values.type)):
        return None
    values = _decoded(values)
    if not is_text or _share(pc.match_substring_regex(values, rf"^\s*[\[{{]\s*{_NUMBER}[\s,]")) > 0.9:
        lengths = pc.list_value_length(lists_of(values, "")).to_numpy()
        usual = np.median(lengths)
        return "embedding" if usual >= _FEWEST_DIMENSIONS and np.mean(lengths == usual) > 0.9 else None
    distinct = values.unique()
    is_varied = len(distinct) >= max(_FEWEST_TEXTS, len(values) / 4)
    return "text" if is_varied and _share(pc.match_substring_regex(distinct, _THREE_WORDS)) > 0.6 else None


def _parsed(texts: pa.Array) -> pa.Array:
    texts = pc.ascii_trim(pc.replace_substring(texts, ",", " "), "[]{}() \r\n")
    lists = pc.ascii_split_whitespace(texts)
    lists = pc.if_else(pc.equal(texts, ""), pa.scalar([], lists.type), lists)
    items = lists.flatten()
    try:
        return _relisted(lists, items.cast(pa.float32()))
    except pa.ArrowInvalid:  # only the vectors that have such an item are lost
        numbers = pc.if_else(pc.match_substring_regex(items, f"^{_NUMBER}$"), items, None)
        return _relisted(lists, numbers.cast(pa.float32()))


def _relisted(lists: pa.Array, items: pa.Array) -> pa.Array:
    """With other items. A cast of the lists would take in all that a slice was cut from."""
    ends = np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy(), dtype=np.int64)
    return pa.LargeListArray.from_arrays(np.append([0], ends), items, mask=lists.is_null())


def _decoded(batch: pa.Array) -> pa.Array:
    return batch.dictionary_decode() if pa.types.is_dictionary(batch.type) else batch


def _share(flags: pa.Array) -> float:
    return flags.true_count / len(flags)
