"""Columns that only tell the time: counters and parts of the date. As features they would drift every day."""

import re
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.engine.chunks.columns import Columns

_BLOCKS, _FEWEST_ROWS = 10, 100
_NEARLY_ALL = 0.98
_ZONE_HOURS = 14
_CALENDAR_NAME = re.compile("year|yr|quarter|month|mnth|week|day", re.IGNORECASE)


class Clock:
    """The times of some rows, against which their numbers are held."""

    def __init__(self, rows: Columns, times: pa.ChunkedArray, timezone: str) -> None:
        self._rows, self._order = rows, pc.sort_indices(times).to_numpy()[: len(times) - times.null_count]
        earliest = self._order[: len(self._order) // _BLOCKS * 2]
        self._earliest, self._earliest_order = rows.only(np.sort(earliest)), earliest.argsort().argsort()
        local = times.take(self._order).cast(pa.timestamp("us", timezone))
        # The columns may have been worked out in another zone.
        clocks = [pc.add(local, pa.scalar(timedelta(hours=hours))) for hours in (0, -_ZONE_HOURS, _ZONE_HOURS)]
        parts = (pc.year, pc.quarter, pc.month, pc.iso_week, pc.day, pc.day_of_year, pc.day_of_week)
        *self._parts, weekday = (np.array([part(clock).to_numpy() for clock in clocks]) for part in parts)
        self._parts += [weekday, weekday + 1, (weekday + 1) % 7, (weekday + 1) % 7 + 1]
        self._days = len(np.unique(self._parts[5][0]))

    def told_by(self, name: str) -> str | None:
        """Why the column is no feature, if it is none. Within a day or two, the hour would pass for a counter."""
        if len(self._order) < _FEWEST_ROWS or self._days < 3 or self._is_ruled_out(name):
            return None
        values = self._rows.numbers(name)[self._order]
        are_whole = (values == np.rint(values)).mean() >= _NEARLY_ALL
        if are_whole and any((values == part).any(axis=0).mean() >= _NEARLY_ALL for part in self._parts):
            # A constant 1 in January is none.
            by_chance = len(np.unique(values)) < 3 and not _CALENDAR_NAME.search(name)
            return None if by_chance else "is a part of the date"
        lower, upper = _quartiles(values, _BLOCKS)
        rises = (lower[2:] > upper[:-2]).all() and (lower[1:] >= upper[:-1]).all()
        return "rises with time, like a counter" if rises else None

    def _is_ruled_out(self, name: str) -> bool:
        """By the first two blocks, as most columns are. Rows that are stored in order of time are read no further."""
        values = self._earliest.numbers(name)[self._earliest_order]
        lower, upper = _quartiles(values, 2)
        n_fractions = np.count_nonzero(values != np.rint(values))
        return bool(n_fractions > (1 - _NEARLY_ALL) * len(self._order) and not lower[1] >= upper[0])


def _quartiles(values: np.ndarray, n_blocks: int) -> tuple[np.ndarray, np.ndarray]:
    blocks = np.sort(values[: len(values) // n_blocks * n_blocks].reshape(n_blocks, -1))
    return blocks[:, blocks.shape[1] // 4], blocks[:, -blocks.shape[1] // 4]
