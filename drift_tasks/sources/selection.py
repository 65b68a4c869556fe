"""The rows and columns that a read asks for."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from drift_tasks.buffers import as_arrow, as_mask, as_numpy
from drift_tasks.config import Window
from drift_tasks.config.periods import microseconds
from drift_tasks.errors import ConfigError, DataError, suggestion
from drift_tasks.personal import identifies
from drift_tasks.sources.columns import MAX_COLUMNS, respell
from drift_tasks.sources.partitions import DATE_KEYS
from drift_tasks.sources.strata import Sampling, Stratum
from drift_tasks.timestamps import has_day_and_month, parse_timestamps

TALLY = "\1rows"
ALL_TIME = Window(datetime(1900, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC))


class Trace(NamedTuple):
    """A cheap sign of some rows, such as those of one file. Its mark changes when they do."""

    first: int
    """The earliest of their times, in microseconds."""
    last: int
    mark: str


@dataclass
class RowFilter:
    """Readers skip what they can, and `keep` decides. It also notes what was missing."""

    columns: Sequence[str] | None = None
    """None for all."""
    named: list[str] = field(default_factory=list)
    """How the monitor spells the columns."""
    keys: Sequence[str] = ()
    """Columns whose every digit counts, and which therefore never become floats."""
    categories: Sequence[str] = ()
    """Columns whose values are names, so that 1.10 is not 1.1."""
    optional: Sequence[str] = ()
    """Columns that are read if the source has them."""
    key_range: tuple[int, int] | None = None
    """Rows whose first key is a number outside this half-open range may be skipped."""
    texts: Sequence[str] = ()
    """Columns that stay as they are written, and whose values may be long."""
    window: Window | None = None
    since: datetime | None = None
    """Without a window: partitions before this may be skipped."""
    partition: str | None = None
    timestamp: str | None = None
    timezone: str = "UTC"
    """Of the stored times that have no offset."""
    instants_timezone: str = "UTC"
    """Of the stored times whose type makes them instants, though it carries no zone."""
    format: str | None = None
    day_first: Callable[[], bool | None] = lambda: None
    keep_undated: bool = False
    """Only without a window."""
    may_lack_timestamp: bool = False
    """As a training set does. `timestamp` then becomes None."""
    edges: list[int] | None = None
    """Where the rows will be parted, in microseconds. If given, a reader may leave rows between two in place."""
    watched: Window | None = None
    """A reader leaves traces of all the rows in this span, also of those outside the window."""

    most_rows: int | None = None
    """A database may stop after so many, and need not sort them."""
    tallies: bool = False
    """A database groups the rows by the columns and by quarter of an hour or so, and counts them under TALLY."""
    sampling: Sampling | None = None
    counts_undated: bool = False
    """Whether a database is asked for its rows without a time, which may take a scan of the whole table."""

    strata: list[Stratum] = field(default_factory=list)
    holds_instants: bool = False
    """Whether the file or table being read has such a type."""
    met_instants: bool = False
    """Whether any times were of such a type, or of one with a zone."""
    traces: list[Trace] = field(default_factory=list)
    parsed: list[int] = field(default_factory=list)
    """The earliest and the latest of each batch of times that was parsed."""
    undated: int = 0
    remarks: dict[str, str] = field(default_factory=dict)
    """A sentence for the log, by column."""
    found: set[str] = field(default_factory=set)
    others: set[str] = field(default_factory=set)
    """The source's columns that were not asked for."""

    @property
    def expected(self) -> list[str]:
        return [*filter(None, [self.timestamp]), *self.named, *(self.columns or []), *self.optional]

    @property
    def reach(self) -> Window | None:
        """The span whose partitions are read."""
        return self.window or (Window(self.since, ALL_TIME.end) if self.since else None)

    def choose(self, available: Sequence[str], where: str) -> dict[str, str]:
        """The columns to read from a file or table, as {its name: the name to give it}."""
        if len(available) > MAX_COLUMNS:
            raise DataError(f"{where} has {len(available):,} columns; the limit is {MAX_COLUMNS:,}")
        if self.may_lack_timestamp and self.timestamp and not (self.found or respell(available, [self.timestamp])):
            self.remarks[self.timestamp] = f"The reference has no column {self.timestamp!r}, so it is cut by rows."
            self.columns = self.columns and [name for name in self.columns if name != self.timestamp]
            self.timestamp = None
        timestamp = [self.timestamp] if self.timestamp else []
        chosen = respell(available, [*timestamp, *(self.named if self.columns is None else self.columns)])
        chosen = respell([name for name in available if name not in chosen], self.optional) | chosen
        if self.columns is None:
            chosen = {name: chosen.get(name, name.strip()) for name in available if name.strip()}
            self.named = list(dict.fromkeys([*self.named, *chosen.values()]))  # later files follow the first
        if self.timestamp and self.timestamp not in chosen.values():
            hint = suggestion(self.timestamp, available) or about_header(available)
            raise DataError(f"{where} has no column {self.timestamp!r}, the timestamp.{hint}")
        counts = Counter(chosen[name] for name in available if name in chosen)
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise DataError(*(f"{where} has more than one column named {name!r}" for name in repeated))
        self.others.update(name for name in available if name not in chosen)
        self.found.update(chosen.values())
        return chosen

    def choose_fields(self, available: Sequence[str]) -> dict[str, str]:
        """Like `choose`, for the fields that a batch of one column turns out to have."""
        chosen = respell(available, self.expected if self.columns is None else self.columns)
        if self.columns is None:
            chosen = {name: chosen.get(name, name) for name in available}
        self.others.update(name for name in available if name not in chosen)
        self.found.update(chosen.values())
        return chosen

    def partition_in(self, available: Collection[str]) -> str | None:
        """The source's own spelling of the partition, if one is set."""
        found = respell(available, filter(None, [self.partition]))
        if self.partition and not found:
            hint = suggestion(self.partition, available)
            raise ConfigError(f"partition: the source has no folder key or column {self.partition!r}.{hint}")
        return next(iter(found), None)

    def unnamed_dates(self, keys: Collection[str]) -> set[str]:
        """Those of a source's partition keys that are left out: as features, dates would drift every day."""
        dates = {key for key in keys if key.lower() in (*DATE_KEYS, (self.partition or "").lower())}
        return dates - respell(dates, self.expected).keys()

    def timestamp_in(self, chosen: dict[str, str]) -> str | None:
        return next((found for found, name in chosen.items() if name == self.timestamp), None)

    def ranged_key_in(self, chosen: dict[str, str]) -> str | None:
        return next((found for found, name in chosen.items() if self.key_range and name == self.keys[0]), None)

    def parse(self, column: pa.Array) -> pa.Array:
        assert self.timestamp
        day_first = self.day_first() if self.format is None and has_day_and_month(column) else None
        timezone = self.instants_timezone if self.holds_instants else self.timezone
        self.met_instants |= self.holds_instants or bool(pa.types.is_timestamp(column.type) and column.type.tz)
        times = parse_timestamps(column, self.timestamp, timezone, self.format, day_first=day_first)
        if (self.watched or self.partition) and times.null_count < len(times):
            micros = as_numpy(times.drop_null(), np.int64)
            self.parsed += [int(micros.min()), int(micros.max())]
        return times

    def trace(self, mark: str) -> None:
        """Leave a trace of the rows whose times were parsed since the last one."""
        if self.parsed:
            self.traces.append(Trace(min(self.parsed), max(self.parsed), mark))
            self.parsed.clear()

    def wants(self, times: pa.Array) -> np.ndarray:
        dated = as_mask(times.is_valid())
        if self.window is None:
            return dated | self.keep_undated
        micros = as_numpy(times, np.int64)
        inside = (micros >= microseconds(self.window.start)) & (micros < microseconds(self.window.end))
        return dated & inside

    def dated(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The rows with their timestamp in UTC."""
        position = batch.schema.get_field_index(self.timestamp)
        return batch.set_column(position, self.timestamp, self.parse(batch.column(position)))

    def keep(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The wanted rows, with their timestamp in UTC."""
        if self.timestamp is None:
            return batch
        batch = self.dated(batch)
        times = batch.column(self.timestamp)
        self.undated += times.null_count
        wanted = self.wants(times)
        return batch if wanted.all() else batch.filter(as_arrow(wanted))


def about_header(names: Sequence[str]) -> str:
    """A sentence that lists the columns, unless the file lacks a header and these are someone's values."""
    if any(identifies(name) or re.fullmatch(r"[-+]?\d[-\d.,:/T +Z]{2,}", name.strip()) for name in names):
        return " Its first row looks like data; add a header."
    return f" Its columns are {str(list(names[:20]))[1:-1][:400]}."
