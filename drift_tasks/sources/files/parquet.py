"""Reads Parquet a few pages at a time, skipping the row groups that lie outside the window."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from drift_tasks.buffers import as_arrow, as_numpy
from drift_tasks.config.periods import microseconds
from drift_tasks.scratch import scratch_folder
from drift_tasks.sources.columns import filterable, is_list, rows_at_a_time
from drift_tasks.sources.files.row_groups import InPlace, RowGroup, open_parquet
from drift_tasks.sources.nesting import assemble, columns_in, fields_in, offered
from drift_tasks.sources.selection import RowFilter

# Each column that is read in place opens the file anew, which takes the longer the more columns the file has.
_IN_PLACE_ROWS, _IN_PLACE_ROWS_A_COLUMN = 20_000, 500
_IN_PLACE_ROW_BYTES = 128  # of lists and texts. Rows in place are read in large parts
_COLUMNS_AT_ONCE, _LARGE_GROUP_BYTES = 200, 256 * 2**20


def read_parquet(
    file: IO[bytes], path: str, version: str | None, name: str, partitions: dict[str, pa.Array], selection: RowFilter
) -> Iterator[pa.RecordBatch | InPlace]:
    """`version` is that of a local file, from before it was opened."""
    metadata = pq.read_metadata(file)
    fields = list(fields_in(metadata.schema.to_arrow_schema()))
    stored = {".".join(path): kind for path, kind in fields}
    names = offered((path for path, _ in fields), selection.expected)
    names = [column for column in names if not column.startswith("__index_level_") or column in selection.named]
    chosen = selection.choose([*names, *(key for key in partitions if key not in stored)], name)
    columns = [column for column in chosen if column in stored]
    # Coded text comes in batches of other sizes, which the bands of a wide file could not match.
    coded = [column for column in _repetitive_text(metadata) if column in columns and len(columns) <= _COLUMNS_AT_ONCE]
    parquet = open_parquet(file, metadata, coded, len(columns))
    timestamp = selection.timestamp_in(chosen)
    # Spark and Hive write instants as INT96, which Arrow reads as times without a zone.
    selection.holds_instants = timestamp in stored and _is_int96(parquet, timestamp, stored[str(timestamp)])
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
    # Times and keys are copied in any case: the first have to be parsed, and the second are joined to labels.
    always_copied = {selection.timestamp, *selection.keys}
    staying = {chosen[column]: column for column in columns if chosen[column] not in always_copied}
    large = max(_IN_PLACE_ROWS, _IN_PLACE_ROWS_A_COLUMN * metadata.num_columns)
    bulky = [column for column in columns if is_list(stored[column]) or chosen[column] in selection.texts]
    for group in groups:  # one at a time, or Arrow keeps the finished ones in memory
        row_bytes = _row_bytes(metadata.row_group(group), bulky)
        if (
            version
            and row_bytes <= _IN_PLACE_ROW_BYTES
            and timestamp
            and len(columns) <= _COLUMNS_AT_ONCE
            and selection.edges is not None
            and metadata.row_group(group).num_rows >= large
        ):
            row_group = RowGroup(path, version, group, staying, coded)
            if rows := _in_place(parquet, row_group, stored, partitions, chosen, selection):
                yield rows
                continue
        for batch in _batches(parquet, group, columns, row_bytes):
            yield selection.keep(assemble(batch, partitions, chosen))


def _row_bytes(group: pq.RowGroupMetaData, columns: list[str]) -> float:
    """What these lists and texts take in memory, as far as the footer tells."""
    prefixes = tuple(f"{column}." for column in columns)
    chunks = map(group.column, range(group.num_columns if columns else 0))
    own = (chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes))
    return sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in own) / max(group.num_rows, 1)


def _batches(parquet: pq.ParquetFile, group: int, columns: list[str], row_bytes: float) -> Iterator[pa.RecordBatch]:
    """Arrow holds megabytes for each column that it reads, so a large and very wide group goes by way of files."""
    size = rows_at_a_time(len(columns), row_bytes)
    if len(columns) <= _COLUMNS_AT_ONCE or parquet.metadata.row_group(group).total_byte_size < _LARGE_GROUP_BYTES:
        yield from parquet.iter_batches(size, [group], columns)
        return
    with scratch_folder() as folder, ExitStack() as stack:
        bands = []
        for first in range(0, len(columns), _COLUMNS_AT_ONCE // 2):
            some, file = columns[first : first + _COLUMNS_AT_ONCE // 2], f"{folder}/{first}"
            with pa.ipc.new_stream(file, parquet.read_row_groups([], some).schema) as writer:
                for batch in parquet.iter_batches(size, [group], some):
                    writer.write_batch(batch)
            bands.append(pa.ipc.open_stream(stack.enter_context(pa.OSFile(file))))
        pa.default_memory_pool().release_unused()
        for parts in zip(*bands, strict=True):
            found = dict(pair for part in parts for pair in columns_in(part.column_names, part.columns))
            yield pa.RecordBatch.from_arrays([found[column] for column in columns], columns)


def _in_place(
    parquet: pq.ParquetFile,
    group: RowGroup,
    types: dict[str, pa.DataType],
    partitions: dict[str, pa.Array],
    chosen: dict[str, str],
    selection: RowFilter,
) -> InPlace | None:
    """The group's wanted rows, if they are most of it and no edge parts them. Else it would be read too often."""
    assert selection.timestamp and selection.edges is not None
    copied = {column: given for column, given in chosen.items() if given not in group.columns}
    stored = [column for column in copied if column in types]
    batches = parquet.iter_batches(rows_at_a_time(len(stored)), [group.number], stored)
    rows = pa.concat_batches([selection.dated(assemble(batch, partitions, copied)) for batch in batches])
    times = rows.column(selection.timestamp)
    wanted = selection.wants(times)
    kept = None if wanted.all() else as_arrow(wanted)
    rows = rows if kept is None else rows.filter(kept)
    micros = as_numpy(rows.column(selection.timestamp), np.int64)
    if 2 * len(micros) < len(times) or np.ptp(np.searchsorted(selection.edges, [micros.min(), micros.max()], "right")):
        return None
    selection.undated += times.null_count
    empty = parquet.read_row_groups([], list(group.columns.values()))
    found = dict(columns_in(empty.column_names, [column.combine_chunks() for column in empty.columns]))
    kinds = {given: filterable(found[column]).type for given, column in group.columns.items()}
    kinds |= dict(zip(rows.schema.names, rows.schema.types, strict=True))
    schema = pa.schema({given: kinds[given] for given in chosen.values()})
    return InPlace(group, rows, kept, schema)


def _repetitive_text(metadata: pq.FileMetaData) -> Iterator[str]:
    """Columns that the file holds as codes, and which stay coded: spelling them out costs more than reading them."""
    if metadata.num_rows < 10_000:
        return
    first = metadata.row_group(0)
    for position in range(metadata.num_columns):
        column = first.column(position)
        is_text = metadata.schema.column(position).logical_type.type == "STRING"
        if is_text and column.has_dictionary_page:
            codes = column.total_compressed_size - (column.data_page_offset - column.dictionary_page_offset)
            if codes < 3 * first.num_rows:
                yield column.path_in_schema


def _is_int96(parquet: pq.ParquetFile, name: str | None, kind: pa.DataType) -> bool:
    is_time = pa.types.is_timestamp(kind)
    return is_time and parquet.schema.column(parquet.reader.column_name_idx(name)).physical_type == "INT96"


def _statistics(parquet: pq.ParquetFile, group: int, name: str) -> pq.Statistics | None:
    try:
        statistics = parquet.metadata.row_group(group).column(parquet.reader.column_name_idx(name)).statistics
    except KeyError:  # a list or a struct
        return None
    return statistics if statistics is not None and statistics.has_min_max and statistics.has_null_count else None


def _lacks_keys(statistics: pq.Statistics | None, selection: RowFilter) -> bool:
    assert selection.key_range
    if statistics is None or statistics.logical_type.type not in ("NONE", "INT") or type(statistics.min) is not int:
        return False
    return statistics.max < selection.key_range[0] or statistics.min >= selection.key_range[1]


def _skip(parquet: pq.ParquetFile, group: int, timestamp: str, selection: RowFilter) -> bool:
    """Whether a row group has no wanted row, by its statistics or else by its timestamps alone."""
    assert selection.window
    statistics = _statistics(parquet, group, timestamp)
    if statistics is not None and (span := _span(statistics, selection)):
        outside = span[1] < microseconds(selection.window.start) or span[0] >= microseconds(selection.window.end)
        selection.undated += statistics.null_count if outside else 0
        return outside
    undated = 0
    for batch in parquet.iter_batches(rows_at_a_time(1), [group], [timestamp]):
        times = selection.parse(dict(columns_in(batch.column_names, batch.columns))[timestamp])
        if selection.wants(times).any():
            return False
        undated += times.null_count
    selection.undated += undated
    return True


def _span(statistics: pq.Statistics, selection: RowFilter) -> list[int] | None:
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
