"""The rows and columns that a read asks for."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from drift_tasks.buffers import as_arrow, as_mask, as_numpy
from drift_tasks.config import Window
from drift_tasks.config.periods import microseconds
from drift_tasks.errors import DataError, suggestion
from drift_tasks.io.columns import MAX_COLUMNS, respell
from drift_tasks.timestamps import has_day_and_month, parse_timestamps


@dataclass
class Selection:
    """Readers skip what they can, and `keep` decides. It also notes what was missing."""

    columns: Sequence[str] | None = None
    """None for all."""
    named: list[str] = field(default_factory=list)
    """How the monitor spells the columns."""
    keys: Sequence[str] = ()
    """Columns whose every digit counts, and which therefore never become floats."""
    key_range: tuple[int, int] | None = None
    """Rows whose first key is a number outside this half-open range may be skipped."""
    window: Window | None = None
    timestamp: str | None = None
    timezone: str = "UTC"
    format: str | None = None
    day_first: Callable[[], bool | None] = lambda: None
    keep_undated: bool = False
    """Only without a window."""
    edges: list[int] | None = None
    """Where the rows will be parted, in microseconds. If given, a reader may leave rows between two in place."""
    undated: int = 0
    remarks: dict[str, str] = field(default_factory=dict)
    """A sentence for the log, by column."""
    found: set[str] = field(default_factory=set)
    others: set[str] = field(default_factory=set)
    """The source's columns that were not asked for."""

    @property
    def expected(self) -> list[str]:
        return [*filter(None, [self.timestamp]), *self.named, *(self.columns or [])]

    def choose(self, available: Sequence[str], where: str) -> dict[str, str]:
        """The columns to read from a file or table, as {its name: the name to give it}."""
        if len(available) > MAX_COLUMNS:
            raise DataError(f"{where} has {len(available):,} columns; the limit is {MAX_COLUMNS:,}")
        timestamp = [self.timestamp] if self.timestamp else []
        chosen = respell(available, [*timestamp, *(self.named if self.columns is None else self.columns)])
        if self.columns is None:
            chosen = {name: chosen.get(name, name.strip()) for name in available if name.strip()}
            self.named = list(dict.fromkeys([*self.named, *chosen.values()]))  # later files follow the first
        if self.timestamp and self.timestamp not in chosen.values():
            hint = suggestion(self.timestamp, available) or f" Its columns are {str(list(available[:20]))[1:-1][:400]}."
            raise DataError(f"{where} has no column {self.timestamp!r}, the timestamp.{hint}")
        counts = Counter(chosen[name] for name in available if name in chosen)
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise DataError(*(f"{where} has more than one column named {name!r}" for name in repeated))
        self.others.update(name for name in available if name not in chosen)
        self.found.update(chosen.values())
        return chosen

    def timestamp_in(self, chosen: dict[str, str]) -> str | None:
        return next((found for found, name in chosen.items() if name == self.timestamp), None)

    def ranged_key_in(self, chosen: dict[str, str]) -> str | None:
        return next((found for found, name in chosen.items() if self.key_range and name == self.keys[0]), None)

    def parse(self, column: pa.Array) -> pa.Array:
        assert self.timestamp
        day_first = self.day_first() if self.format is None and has_day_and_month(column) else None
        return parse_timestamps(column, self.timestamp, self.timezone, self.format, day_first=day_first)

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
