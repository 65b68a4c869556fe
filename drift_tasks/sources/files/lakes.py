"""Reads the current snapshot of a Delta or Iceberg table, through the format's own library."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

import fsspec
import numpy as np
import pyarrow as pa

from drift_tasks.buffers import as_numpy
from drift_tasks.config import Source, Window
from drift_tasks.config.periods import microseconds
from drift_tasks.errors import ConfigError
from drift_tasks.sources.files.finding import FoundFiles
from drift_tasks.sources.nesting import assemble, fields_in, offered
from drift_tasks.sources.selection import ALL_TIME, RowFilter, Trace
from drift_tasks.sources.sql import spans
from drift_tasks.sources.sql.dialect import Column, Dialect, kind_of_arrow
from drift_tasks.sources.stores import object_store_options, shown
from drift_tasks.timestamps import by_quarter_hour

Mark = tuple[Any, Any, str]
"""A file's earliest and latest time as it stores them, or None, and what changes with its rows."""


def read_table(
    store: fsspec.AbstractFileSystem, found: FoundFiles, source: Source, selection: RowFilter
) -> Iterator[pa.RecordBatch]:
    if found.table_format == "delta":
        _require("deltalake", "delta", source)
        return _Delta(store, found.root, source, selection).read()
    _require("pyiceberg", "iceberg", source)
    from drift_tasks.sources.files.iceberg import table_in_folder

    return _Iceberg(table_in_folder(store, found.root), source, selection).read()


def read_through_catalog(source: Source, settings: dict[str, Any], selection: RowFilter) -> Iterator[pa.RecordBatch]:
    _require("pyiceberg", "iceberg", source)
    from drift_tasks.sources.files.iceberg import table_in_catalog

    return _Iceberg(table_in_catalog(source, settings), source, selection).read()


def _require(package: str, extra: str, source: Source) -> None:
    if not find_spec(package):
        raise ConfigError(
            f"{shown(source.location)} is a table in the {extra.title()} format, which needs the "
            f"package {package}. Install the extra {extra!r}."
        )


class _Table(Dialect):
    """Both libraries take their filters as SQL, and skip the files that cannot match."""

    schema: pa.Schema
    partition_columns: list[str]

    def scan(self, columns: Sequence[str], time: Column | None, condition: str | None) -> Iterator[pa.RecordBatch]:
        """Earlier days first, as far as the files allow, so that a rewrite of the table changes no baseline."""
        raise NotImplementedError

    def files(self, time: Column, condition: str | None) -> list[Mark]:
        raise NotImplementedError

    def read(self) -> Iterator[pa.RecordBatch]:
        selection, fields = self.selection, list(fields_in(self.schema))
        paths = {".".join(path): path for path, _ in fields}
        names = offered(paths.values(), selection.expected)
        dates = selection.unnamed_dates([*self.partition_columns, *filter(None, [selection.partition_in(names)])])
        chosen = selection.choose([name for name in names if name not in dates], shown(self.source.location))
        timestamp = selection.timestamp_in(chosen)
        time = self._column(timestamp) if timestamp and timestamp in self.schema.names else None
        if selection.watched and selection.window:
            self._trace(time, selection.watched)
        if chosen and not (selection.window and selection.window.start == selection.window.end):
            columns = list(dict.fromkeys(paths[name][0] for name in chosen))
            for batch in self.scan(columns, time, self.condition(time, selection.reach)):
                yield selection.keep(assemble(batch, {}, chosen))

    def condition(self, time: Column | None, span: Window | None) -> str | None:
        if span is None:
            return None
        partition = self.selection.partition_in(self.schema.names)
        parts = [spans.in_partitions(self, self._column(partition), span)] if partition else []
        parts += [spans.near(self, time, span)] if time and time.kind != "text" and self.selection.window else []
        return " and ".join(parts) or None

    def _trace(self, time: Column | None, span: Window) -> None:
        column = time if time and time.kind != "text" else Column("", None)  # text is not in the order of time
        marks = self.files(column, self.condition(time, span))
        always = microseconds(ALL_TIME.start), microseconds(ALL_TIME.end)
        self.selection.traces += [Trace(*always, mark) for first, last, mark in marks if None in (first, last)]
        if bounded := [one for one in marks if None not in one[:2]]:
            bounds = (pa.array([one[end] for one in bounded]).cast(column.type) for end in (0, 1))
            firsts, lasts = (as_numpy(self.selection.parse(one), np.int64).tolist() for one in bounds)
            self.selection.traces += map(Trace, firsts, lasts, [one[2] for one in bounded], strict=True)

    def _column(self, name: str) -> Column:
        type = self.schema.field(name).type
        return Column(name, kind_of_arrow(type), type)


class _Delta(_Table):
    def __init__(self, store: fsspec.AbstractFileSystem, root: str, source: Source, selection: RowFilter) -> None:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaProtocolError, TableNotFoundError

        options = object_store_options(store, is_given=bool(source.conn_id))
        try:
            table = DeltaTable(source.location if "://" in source.location else root, storage_options=options)
        except (TableNotFoundError, DeltaProtocolError) as error:
            raise ConfigError(f"{shown(source.location)} cannot be read as a Delta table: {str(error)[:300]}") from None
        super().__init__(table, source, selection)
        self.schema = pa.schema(table.schema().to_arrow())
        self.partition_columns = table.metadata().partition_columns

    def scan(self, columns: Sequence[str], time: Column | None, condition: str | None) -> Iterator[pa.RecordBatch]:
        from deltalake import QueryBuilder

        in_order = QueryBuilder({"datafusion.execution.target_partitions": "1"}).register("source", self.connection)
        query = f"select {', '.join(map(self.quote, columns))} from source where {condition or 'true'}"
        cuts = list(map(self.literal, self._cuts(time))) if time else []
        name = self.quote(time.name) if time else ""
        for low, high in pairwise([None, *cuts, None]):
            ends = [*([f"{name} >= {low}"] if low else []), *([f"{name} < {high}"] if high else [])]
            yield from pa.RecordBatchReader.from_stream(in_order.execute(" and ".join([query, *ends])))

    def files(self, time: Column, condition: str | None) -> list[Mark]:
        if time.name and "deletionVectors" in (self.connection.protocol().reader_features or ()):
            self._count_rows(time, condition)  # a delete leaves their files as they are
        return self._added(time)

    def _cuts(self, time: Column) -> Iterator[date]:
        """Times within the window that no file straddles, a day or more apart."""
        window = self.selection.window
        if not window or time.kind not in ("aware", "naive", "date"):
            return
        files = sorted(one[:2] for one in self._added(time) if None not in one[:2])
        starts = self.selection.parse(pa.array([first for first, _ in files]).cast(time.type)).to_pylist()
        covered_until, day = None, window.start.date()
        for (first, last), start in zip(files, starts, strict=True):
            if covered_until is not None and first > covered_until and start.date() > day and start < window.end:
                yield first
                day = start.date()
            covered_until = last if covered_until is None else max(last, covered_until)

    def _added(self, time: Column) -> list[Mark]:
        added = pa.table(self.connection.get_add_actions(flatten=True))

        def bound(end: str) -> list[Any]:
            names = [name for name in (f"partition.{time.name}", f"{end}.{time.name}") if name in added.schema.names]
            return added[names[0]].to_pylist() if names else [None] * len(added)

        return list(zip(bound("min"), bound("max"), added["path"].to_pylist(), strict=True))

    def _count_rows(self, time: Column, condition: str | None) -> None:
        counts: Counter[int] = Counter()
        for batch in self.scan([time.name], None, condition):
            counts.update(by_quarter_hour(self.selection.parse(batch.column(0)).drop_null()))
        self.selection.traces += [Trace(start, start, f"{start} {count}") for start, count in counts.items()]


class _Iceberg(_Table):
    def prepare(self) -> None:
        self.schema = self.connection.schema().as_arrow()
        self.partition_columns = [field.name for field in self.connection.spec().fields]

    def literal(self, value: date | int) -> str:
        moment = value.astimezone(UTC) if isinstance(value, datetime) and value.tzinfo else value
        return f"'{moment.isoformat()}'" if isinstance(moment, date) else str(moment)

    def scan(self, columns: Sequence[str], time: Column | None, condition: str | None) -> Iterator[pa.RecordBatch]:
        from pyiceberg.io.pyarrow import ArrowScan

        table, scan = self.connection, self.connection.scan(condition or "true", tuple(columns))
        reader = ArrowScan(table.metadata, table.io, scan.projection(), scan.row_filter)

        def place(task: Any) -> tuple[Any, ...]:
            first = self._bound(time, task.file.lower_bounds)
            return first is None, first, task.file.file_path

        # A file at a time, or the library would hold them all.
        for task in sorted(scan.plan_files(), key=place):
            yield from reader.to_record_batches([task])

    def files(self, time: Column, condition: str | None) -> list[Mark]:
        return [
            (
                self._bound(time, task.file.lower_bounds),
                self._bound(time, task.file.upper_bounds),
                str([task.file.file_path, *sorted(one.file_path for one in task.delete_files)]),
            )
            for task in self.connection.scan(condition or "true").plan_files()
        ]

    def _bound(self, time: Column | None, bounds: dict[int, bytes] | None) -> Any:
        from pyiceberg.conversions import from_bytes

        field = self.connection.schema().find_field(time.name) if time and time.name else None
        if not (time and field and (stored := (bounds or {}).get(field.field_id))):
            return None
        value = from_bytes(field.field_type, stored)
        return np.int32(value) if time.kind == "date" else value
