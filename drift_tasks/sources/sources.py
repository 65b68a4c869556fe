"""Reads the rows of a window from files or a database."""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from drift_tasks.config import Monitor, Window
from drift_tasks.config.monitor import short_hash
from drift_tasks.config.periods import microseconds
from drift_tasks.config.source import Place, Source
from drift_tasks.errors import suggestion
from drift_tasks.sources.columns import common_schema, conform
from drift_tasks.sources.connections import Connections
from drift_tasks.sources.files.conditions import meeting, words_in
from drift_tasks.sources.files.row_groups import InPlace
from drift_tasks.sources.files.stray_words import settled
from drift_tasks.sources.patience import impatiently
from drift_tasks.sources.selection import ALL_TIME, TALLY, RowFilter
from drift_tasks.sources.stores import shown
from drift_tasks.timestamps import ZONED, by_quarter_hour, find_day_first

Batches = Generator[pa.RecordBatch]


def read(
    monitor: Monitor,
    source: Source,
    connections: Connections,
    window: Window | None = None,
    columns: Sequence[str] | None = None,
    **options: Any,
) -> Scan:
    """The window's rows, with the timestamp and these columns. None stands for all rows, or all columns.

    The options are fields of `RowFilter`.
    """
    named = [*monitor.role_columns, *(monitor.features or []), *monitor.ignore, *monitor.categorical]
    named += [*monitor.continuous, *(name for choice in monitor.metrics or [] for name in choice.columns or [])]
    selection = RowFilter(
        columns=columns,
        named=named,
        keys=monitor.labels.key if monitor.labels else (),
        categories=[*monitor.categorical, *monitor.segments],
        texts=list(monitor.unstructured),
        window=window,
        timestamp=monitor.timestamp,
    )
    return Scan(monitor, source, connections, replace(selection, **options))


class Scan:
    """Batches in an order that is the same on every read. Their schemas differ where those of the files do.

    `undated`, `absent`, `notes` and versions are known once the batches have been read.
    """

    def __init__(self, monitor: Monitor, source: Source, connections: Connections, selection: RowFilter) -> None:
        self._source, self._connections, self._timezone = source, connections, monitor.timezone
        self._condition = source.where if source.path else None  # a database applies its own
        self._selection = replace(
            selection,
            optional=[*selection.optional, *words_in(self._condition or "")],
            partition=source.partition,
            timezone=source.timezone or monitor.timezone,
            instants_timezone=source.timezone or "UTC",
            format=monitor.time_format(source),
            day_first=cache(self._find_day_first),
        )
        self.timestamp = selection.timestamp

    def __iter__(self) -> Batches:
        return self.rows()

    def rows(self, edges: list[int] | None = None) -> Generator[pa.RecordBatch | InPlace]:
        """Given the times at which the rows will be parted, a large row group between two is only pointed to."""
        selection = self._selection
        selection.strata = []
        selection.undated, selection.traces, selection.edges = 0, [], None if self._condition else edges
        batches = self._scan(selection)
        if self._condition:
            batches = meeting(self._condition, batches, self._timezone)
        with closing(batches):
            yield from (batch for batch in batches if batch.num_rows)

    def version_of(self, span: Window) -> str | None:
        """Changes when the span's rows do, and at times when they do not. None for a span that was not watched."""
        watched = self._selection.watched
        if watched is None or span.start < watched.start or span.end > watched.end:
            return None
        start, end = microseconds(span.start), microseconds(span.end)
        return short_hash(sorted(one.mark for one in self._selection.traces if one.first < end and one.last >= start))

    def facts_of(self, span: Window | None) -> dict[str, Any]:
        """What the span's rows do not show: the exact counts behind a sample, and whether times were instants."""
        start, end = microseconds((span or ALL_TIME).start), microseconds((span or ALL_TIME).end)
        strata = [one.describe() for one in self._selection.strata if start <= one.start < end]
        return {"strata": strata, "instants": self.timestamp if self._selection.met_instants else None}

    @property
    def undated(self) -> int:
        """The rows of the whole source that have no timestamp, and so belong to no window."""
        return self._selection.undated

    @property
    def absent(self) -> list[str]:
        """The wanted columns that the source does not have."""
        selection = self._selection
        is_unseen = selection.reach and not (selection.found or selection.others)  # no partition was in reach
        return [] if is_unseen else [name for name in selection.columns or [] if name not in selection.found]

    @property
    def others(self) -> set[str]:
        """The source's columns that were not asked for."""
        return self._selection.others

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
        return pa.schema({name: ZONED if name == self.timestamp else pa.null() for name in names})

    def to_table(self, limit: int | None = None) -> pa.Table:
        """The rows, or the first of them, in memory."""
        batches, rows = [], 0
        self._selection.most_rows = limit
        with closing(self.rows()) as stream:
            for batch in stream:
                batches.append(settled(batch))
                rows += batch.num_rows
                if limit is not None and rows >= limit:
                    break
        schema = common_schema([batch.schema for batch in batches] or [self.empty_schema])
        return pa.Table.from_batches([_conform(batch, schema) for batch in batches], schema).slice(0, limit)

    def _scan(self, selection: RowFilter) -> Batches:
        source = self._source
        if source.path is not None:
            from drift_tasks.sources.files.folders import read_files

            options = self._connections.storage_options(source.conn_id) if source.conn_id else None
            return impatiently(read_files(source, options, selection), source.timeout)
        from drift_tasks.sources.sql.databases import database_of, read_database

        return impatiently(read_database(source, database_of(source, self._connections), selection), source.timeout)

    def _find_day_first(self) -> bool | None:
        """Asks the whole source, so that 01/09/2026 means the same in every window."""
        assert self.timestamp
        with closing(self._scan(RowFilter(columns=[self.timestamp], keys=[self.timestamp]))) as batches:
            answers = (find_day_first(batch.column(0)) for batch in batches if batch.num_columns)
            return next((answer for answer in answers if answer is not None), None)


def rows_by_time(
    monitor: Monitor, source: Source, connections: Connections, span: Window | None = None
) -> Counter[datetime]:
    """How many rows each quarter of an hour has. A database counts them itself."""
    counts: Counter[int] = Counter()
    for batch in read(monitor, source, connections, span, [], tallies=True):
        counts.update(by_quarter_hour(batch[monitor.timestamp], batch[TALLY] if TALLY in batch.column_names else None))
    return Counter({datetime.fromtimestamp(start / 1e6, UTC): rows for start, rows in counts.items()})


def _conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    columns = dict(zip(batch.column_names, batch.columns, strict=True))
    return pa.RecordBatch.from_arrays(
        [conform(columns.get(field.name), field.type, batch.num_rows) for field in schema], schema=schema
    )


def place_of(source: Source, connections: Connections) -> Place:
    if source.path is not None:
        return Place(short_hash([source.conn_id, shown(source.location)]), short_hash(shown(source.path)))
    from drift_tasks.sources.sql.databases import database_of

    database = database_of(source, connections)
    address = [database.host, database.port, database.name, database.scope]
    return Place(short_hash(address), short_hash(Path(database.name or "").name))
