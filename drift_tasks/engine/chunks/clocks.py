"""Columns that only tell the time: counters and parts of the date. As features they would drift every day."""

import re
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_BLOCKS, _FEWEST_ROWS = 10, 100
_NEARLY_ALL = 0.98
_ZONE_HOURS = 14
_CALENDAR_NAME = re.compile("year|yr|quarter|month|mnth|week|day", re.IGNORECASE)


class Clock:
    """The times of some rows, against which their numbers are held."""

    def __init__(self, times: pa.ChunkedArray, timezone: str) -> None:
        self._order = pc.sort_indices(times).to_numpy()[: len(times) - times.null_count]
        local = times.take(self._order).cast(pa.timestamp("us", timezone))
        # The columns may have been worked out in another zone.
        clocks = [pc.add(local, pa.scalar(timedelta(hours=hours))) for hours in (0, -_ZONE_HOURS, _ZONE_HOURS)]
        parts = (pc.year, pc.quarter, pc.month, pc.iso_week, pc.day, pc.day_of_year, pc.day_of_week)
        *self._parts, weekday = (np.array([part(clock).to_numpy() for clock in clocks]) for part in parts)
        self._parts += [weekday, weekday + 1, (weekday + 1) % 7, (weekday + 1) % 7 + 1]
        self._days = len(np.unique(self._parts[5][0]))

    def told_by(self, name: str, values: np.ndarray) -> str | None:
        """Why the column is no feature, if it is none. Within a day or two, the hour would pass for a counter."""
        values = values[self._order]
        if len(values) < _FEWEST_ROWS or self._days < 3:
            return None
        are_whole = (values == np.rint(values)).mean() >= _NEARLY_ALL
        if are_whole and any((values == part).any(axis=0).mean() >= _NEARLY_ALL for part in self._parts):
            # A constant 1 in January is none.
            by_chance = len(np.unique(values)) < 3 and not _CALENDAR_NAME.search(name)
            return None if by_chance else "is a part of the date"
        blocks = np.sort(values[: len(values) // _BLOCKS * _BLOCKS].reshape(_BLOCKS, -1))
        lower, upper = blocks[:, blocks.shape[1] // 4], blocks[:, -blocks.shape[1] // 4]
        return (
            "rises with time, like a counter"
            if (lower[2:] > upper[:-2]).all() and (lower[1:] >= upper[:-1]).all()
            else None
        )
