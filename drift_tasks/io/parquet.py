"""Reads Parquet a few pages at a time, skipping the row groups that lie outside the window."""

import json
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from drift_tasks.buffers import as_arrow, as_numpy
from drift_tasks.config.periods import microseconds
from drift_tasks.io.columns import assemble, rows_at_a_time
from drift_tasks.io.selection import Selection

_BUFFER_BYTES = 64 * 2**20  # shared by the columns of a remote file, for which each read is a request


def read_parquet(
    file: IO[bytes], name: str, partitions: dict[str, pa.Array], selection: Selection
) -> Iterator[pa.RecordBatch]:
    metadata = pq.read_metadata(file)
    stored = metadata.schema.to_arrow_schema().names
    offered = [column for column in stored if not column.startswith("__index_level_") or column in selection.named]
    chosen = selection.choose([*offered, *(key for key in partitions if key not in stored)], name)
    columns = [column for column in chosen if column in stored]
    parquet = pq.ParquetFile(
        file,
        metadata=metadata,
        read_dictionary=[column for column in _repetitive_text(metadata) if column in columns],
        pre_buffer=False,
        buffer_size=_BUFFER_BYTES // max(len(columns), 16) if not isinstance(file, pa.OSFile) else 2**16,
        page_checksum_verification=True,
    )
    timestamp = selection.timestamp_in(chosen)
    groups = list(range(metadata.num_row_groups))
    if (key := selection.ranged_key_in(chosen)) and key in stored:
        groups = [group for group in groups if not _lacks_keys(_statistics(parquet, group, key), selection)]
    if selection.window and timestamp and timestamp in stored:
        groups = [group for group in groups if not _skip(parquet, group, timestamp, selection)]
    elif selection.window and timestamp:
        times = selection.parse(partitions[timestamp])
        if not selection.wants(times).any():
            selection.undated += times.null_count * metadata.num_rows
            return
    for group in groups:  # one at a time, or Arrow keeps the finished ones in memory
        for batch in parquet.iter_batches(rows_at_a_time(len(columns)), [group], columns):
            yield selection.keep(assemble(batch, partitions, chosen))


def _repetitive_text(metadata: pq.FileMetaData) -> Iterator[str]:
    """Columns with few distinct values, which stay coded: spelling them out costs more than reading them."""
    if metadata.num_rows < 10_000:
        return
    first = metadata.row_group(0)
    for position in range(metadata.num_columns):
        column = first.column(position)
        is_text = metadata.schema.column(position).logical_type.type == "STRING"
        if is_text and column.has_dictionary_page and column.total_uncompressed_size < 3 * first.num_rows:
            yield column.path_in_schema


def _statistics(parquet: pq.ParquetFile, group: int, name: str) -> pq.Statistics | None:
    try:
        statistics = parquet.metadata.row_group(group).column(parquet.reader.column_name_idx(name)).statistics
    except KeyError:  # a list or a struct
        return None
    return statistics if statistics is not None and statistics.has_min_max and statistics.has_null_count else None


def _lacks_keys(statistics: pq.Statistics | None, selection: Selection) -> bool:
    assert selection.key_range
    if statistics is None or statistics.logical_type.type not in ("NONE", "INT") or type(statistics.min) is not int:
        return False
    return statistics.max < selection.key_range[0] or statistics.min >= selection.key_range[1]


def _skip(parquet: pq.ParquetFile, group: int, timestamp: str, selection: Selection) -> bool:
    """Whether a row group has no wanted row, by its statistics or else by its timestamps alone."""
    assert selection.window
    statistics = _statistics(parquet, group, timestamp)
    if statistics is not None and (span := _span(statistics, selection)):
        outside = span[1] < microseconds(selection.window.start) or span[0] >= microseconds(selection.window.end)
        selection.undated += statistics.null_count if outside else 0
        return outside
    undated = 0
    for batch in parquet.iter_batches(rows_at_a_time(1), [group], [timestamp]):
        times = selection.parse(batch.column(0))
        if selection.wants(times).any():
            return False
        undated += times.null_count
    selection.undated += undated
    return True


def _span(statistics: pq.Statistics, selection: Selection) -> list[int] | None:
    """The first and last time of a row group, if its type is one whose order is that of time."""
    ends = np.array([statistics.min_raw, statistics.max_raw])
    logical = json.loads(statistics.logical_type.to_json())
    if logical["Type"] == "Timestamp":
        unit = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}[logical["timeUnit"]]
        times = as_arrow(ends).cast(pa.timestamp(unit, "UTC" if logical["isAdjustedToUTC"] else None))
    elif logical["Type"] == "Date":
        times = as_arrow(ends.astype(np.int32)).cast(pa.date32())
    elif logical["Type"] in ("None", "Int") and ends.dtype.kind == "i" and ends[1] < 2 * ends[0]:  # one epoch unit
        if "%" in (selection.format or ""):
            return None
        times = as_arrow(ends)
    else:
        return None
    return as_numpy(selection.parse(times), np.int64).tolist()
