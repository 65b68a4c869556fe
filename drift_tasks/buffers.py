"""Between Arrow and numpy through their buffers: pyarrow's own conversions import pandas, which is slow to load."""

import numpy as np
import pyarrow as pa


def as_numpy(array: pa.Array, dtype: type) -> np.ndarray:
    """A view of a fixed-width array. What stands in the place of a null is undefined."""
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * np.dtype(dtype).itemsize)


def as_mask(flags: pa.Array) -> np.ndarray:
    """A boolean array that has no nulls."""
    return as_numpy(flags.cast(pa.uint8()), np.bool_)


def as_arrow(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    """Numbers or booleans, null where `valid` is false."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    validity = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, pa.py_buffer(data)])


def as_text(texts: list[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.Array.from_buffers(
        pa.string(), len(texts), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    )
