"""Reads the rows of a window from files or a database."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache

import pyarrow as pa

from drift_tasks.config import Monitor, Window
from drift_tasks.config.source import Source
from drift_tasks.errors import suggestion
from drift_tasks.io.columns import common_schema, conform
from drift_tasks.io.connections import Connections
from drift_tasks.io.row_groups import InPlace
from drift_tasks.io.selection import Selection
from drift_tasks.timestamps import UTC, find_day_first

Batches = Generator[pa.RecordBatch, None, None]


def read(
    monitor: Monitor,
    source: Source,
    connections: Connections,
    window: Window | None = None,
    columns: Sequence[str] | None = None,
) -> "Reading":
    """The window's rows, with the timestamp and these columns. None stands for all rows, or all columns."""
    named = [*monitor.role_columns, *(monitor.features or []), *monitor.ignore, *monitor.categorical]
    named += [*monitor.continuous, *(name for choice in monitor.metrics or [] for name in choice.columns or [])]
    selection = Selection(
        columns=columns,
        named=named,
        keys=monitor.labels.key if monitor.labels else (),
        window=window,
        timestamp=monitor.timestamp,
        timezone=monitor.timezone,
        format=monitor.timestamp_format,
    )
    return Reading(source, connections, selection)


class Reading:
    """Batches in an order that is the same on every read. Their schemas differ where those of the files do.

    `undated`, `absent` and `notes` are known once the batches have been read.
    """

    def __init__(self, source: Source, connections: Connections, selection: Selection) -> None:
        self._source = source
        self._connections = connections
        self._selection = replace(selection, day_first=cache(self._find_day_first))
        self.timestamp = selection.timestamp

    def __iter__(self) -> Batches:
        return self.rows()

    def rows(self, edges: list[int] | None = None) -> Generator[pa.RecordBatch | InPlace, None, None]:
        """Given the times at which the rows will be parted, a large row group between two is only pointed to."""
        self._selection.undated, self._selection.edges = 0, edges
        with closing(self._scan(self._selection)) as batches:
            yield from (batch for batch in batches if batch.num_rows)

    @property
    def undated(self) -> int:
        """The rows of the whole source that have no timestamp, and so belong to no window."""
        return self._selection.undated

    @property
    def absent(self) -> list[str]:
        """The wanted columns that the source does not have."""
        return [name for name in self._selection.columns or [] if name not in self._selection.found]

    @property
    def notes(self) -> list[str]:
        others = sorted(self._selection.others)
        notes = [f"The source has no column {name!r}.{suggestion(name, others)}" for name in self.absent[:20]]
        if len(self.absent) > 20:
            notes.append(f"The source lacks {len(self.absent) - 20} more columns.")
        if self.undated:
            rows = "1 row of the source has" if self.undated == 1 else f"{self.undated:,} rows of the source have"
            notes.append(f"{rows} no time in {self.timestamp!r}; such rows are left out.")
        return notes + list(self._selection.remarks.values())

    @property
    def empty_schema(self) -> pa.Schema:
        """The columns of a window that has no rows."""
        names = [*filter(None, [self.timestamp]), *(self._selection.columns or [])]
        return pa.schema({name: UTC if name == self.timestamp else pa.null() for name in names})

    def to_table(self, limit: int | None = None) -> pa.Table:
        """The rows, or the first of them, in memory."""
        batches, rows = [], 0
        with closing(self.rows()) as stream:
            for batch in stream:
                batches.append(batch)
                rows += batch.num_rows
                if limit is not None and rows >= limit:
                    break
        schema = common_schema([batch.schema for batch in batches] or [self.empty_schema])
        return pa.Table.from_batches([_conform(batch, schema) for batch in batches], schema).slice(0, limit)

    def _scan(self, selection: Selection) -> Batches:
        if self._source.path is not None:
            from drift_tasks.io.files import read_files

            return read_files(self._source, self._connections, selection)
        from drift_tasks.io.databases import read_database

        return read_database(self._source, self._connections, selection)

    def _find_day_first(self) -> bool | None:
        """Asks the whole source, so that 01/09/2026 means the same in every window."""
        assert self.timestamp
        with closing(self._scan(Selection(columns=[self.timestamp], keys=[self.timestamp]))) as batches:
            answers = (find_day_first(batch.column(0)) for batch in batches if batch.num_columns)
            return next((answer for answer in answers if answer is not None), None)


def _conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    columns = dict(zip(batch.column_names, batch.columns, strict=True))
    return pa.RecordBatch.from_arrays(
        [conform(columns.get(field.name), field.type, batch.num_rows) for field in schema], schema=schema
    )
