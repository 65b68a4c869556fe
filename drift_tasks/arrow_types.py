"""Types that other libraries give to Arrow, and that Arrow's own functions cannot work with."""

import pyarrow as pa


def workable(kind: pa.DataType) -> pa.DataType:
    """Polars' text views cannot be filtered, and pandas' narrow codes overflow when chunks' levels are merged."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), workable(kind.value_type), kind.ordered)
    return pa.large_string() if kind == pa.string_view() else kind
