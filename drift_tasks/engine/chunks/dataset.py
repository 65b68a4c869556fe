"""The rows that the engine reads: a table in memory, or anything that can hand out columns and parts."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa

from drift_tasks.arrow_types import workable
from drift_tasks.errors import DataError


@runtime_checkable
class Dataset(Protocol):
    """Rows too many to hold at once. Both methods keep one row order, and may be called from several threads."""

    @property
    def schema(self) -> pa.Schema: ...

    @property
    def num_rows(self) -> int: ...

    def arrays(self, name: str) -> Iterator[pa.Array]:
        """One column, some thousands of rows at a time."""

    def parts(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """These columns, some thousands of rows at a time."""


def as_rows(data: Any) -> pa.Table | Dataset:
    if hasattr(data, "iloc"):
        return _from_pandas(data.to_frame() if data.ndim == 1 else data)
    if hasattr(data, "__arrow_c_stream__"):
        table = pa.table(data)
        columns = [column.cast(workable(column.type)) for column in table.columns]
        return pa.table(columns, table.column_names) if columns else table
    if isinstance(data, Dataset):
        return data
    raise DataError(f"expected a pandas frame or an object that offers an Arrow stream, not {type(data).__name__}")


def _from_pandas(frame: Any) -> pa.Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()  # a named index is often the timestamp
    return pa.Table.from_arrays([_to_arrow(column) for _, column in frame.items()], [str(name) for name in frame])


def _to_arrow(column: Any) -> pa.Array | pa.ChunkedArray:
    if column.dtype == np.dtype(float):
        return pa.array(column.to_numpy())  # no copy: the engine takes NaN as missing
    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    if hasattr(column, "cat") and hasattr(column.cat.categories, "closed"):  # the intervals of pandas.cut
        column = column.cat.rename_categories(str)

    try:
        return pa.array(column)
    except pa.ArrowException, OverflowError:  # Python objects of mixed types, or of none that Arrow has
        return pa.array(column.astype("string"))
