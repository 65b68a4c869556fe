"""How a monitor's rows are sampled, and how the exact counts travel with the staged sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from drift_tasks.config import Monitor, Window
from drift_tasks.config.periods import USUAL_LENGTH, period_end
from drift_tasks.config.schedule import last_window, next_edge
from drift_tasks.errors import ConfigError
from drift_tasks.samples import StratifiedSample, Totals

STRATUM = "\1"
"""Leads the names of the staged columns that hold each row's strata. No column of a source has such a name."""


@dataclass(frozen=True)
class Sampling:
    monitor: Monitor
    size: int
    """Rows a window."""

    def __post_init__(self) -> None:
        monitor, chunking = self.monitor, self.monitor.chunking
        if not (chunking.period or chunking.count == 1):
            raise ConfigError("sample counts rows by period, so it cannot be used with chunks by size or count")
        if monitor.group:
            raise ConfigError("sample would cut a ranking's groups apart; use where to pick whole groups")
        if chunking.period and monitor.reference and monitor.reference.rolling:
            window = last_window(monitor, datetime(2026, 1, 15, tzinfo=UTC))  # any shows their length
            if USUAL_LENGTH[chunking.period] > 1.5 * (window.end - window.start):
                raise ConfigError("sample with a rolling reference needs chunks that are no longer than a window")

    @property
    def segments(self) -> list[str]:
        return self.monitor.segments

    @property
    def hashed(self) -> list[str] | None:
        """The columns that may decide whether a row is drawn. None for any."""
        return self.monitor.features and [*self.monitor.role_columns, *self.monitor.features]

    @property
    def unhashed(self) -> list[str]:
        """A target that is filled in later must not change the sample."""
        return [*self.monitor.ignore, *self.monitor.unstructured, *filter(None, [self.monitor.target])]

    def chunks(self, span: Window) -> list[Window]:
        period, edges = self.monitor.chunking.period, [span.start]
        while edges[-1] < span.end:
            end = period_end(edges[-1], period, self.monitor.zone) if period else next_edge(self.monitor, edges[-1])
            edges.append(min(end, span.end))
        return [Window(start, end) for start, end in pairwise(edges)]

    def size_for(self, chunk: Window) -> float:
        """Its part of its window's sample."""
        window = last_window(self.monitor, next_edge(self.monitor, chunk.start))
        return self.size * min((chunk.end - chunk.start) / max(window.end - window.start, timedelta(minutes=1)), 1)


class Stratum:
    """A chunk's rows, or those of one of its segments."""

    def __init__(self, number: int, start: int, columns: list[str]) -> None:
        self.number, self.start, self.columns = number, start, columns
        self.rows, self.rate = 0, 0.0
        self.nulls, self.drawn_nulls = np.zeros((2, len(columns)), np.int64)

    def add(self, rows: int, nulls: np.ndarray) -> None:
        self.rows += rows
        self.nulls += nulls

    def describe(self) -> dict[str, Any]:
        """As JSON, for a piece's index."""
        nulls, drawn = (dict(zip(self.columns, one.tolist(), strict=True)) for one in (self.nulls, self.drawn_nulls))
        return {"number": self.number, "rows": self.rows, "nulls": nulls, "drawn_nulls": drawn}


def sample_from(
    described: Sequence[dict[str, Any]], numbers: dict[str, np.ndarray], names: dict[str, str]
) -> StratifiedSample:
    """Given the strata, each row's numbers of them, and the columns' staged names by their present ones."""
    strata = sorted(described, key=itemgetter("number"))
    known, rows = (np.array([one[key] for one in strata], np.int64) for key in ("number", "rows"))
    counted = {name: staged for name, staged in names.items() if all(staged in one["nulls"] for one in strata)}

    def by_column(key: str) -> dict[str, np.ndarray]:
        return {name: np.array([one[key][staged] for one in strata], np.int64) for name, staged in counted.items()}

    return StratifiedSample(
        {column: np.where(own < 0, -1, known.searchsorted(own)) for column, own in numbers.items()},
        Totals(rows, by_column("nulls"), by_column("drawn_nulls")),
    )
