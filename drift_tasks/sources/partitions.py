"""Which partitions can hold the rows of a span."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from drift_tasks.config.periods import Window, hull, to_utc

CALENDAR_KEYS = ("year", "month", "day", "hour")
DATE_KEYS = (*CALENDAR_KEYS, "week", "date", "dt", "ds")
_VALUE = re.compile(r"((?:19|20|21)\d\d)(?:[-_]?(\d\d)(?:[-_]?(\d\d)(?:[-_T ]?(\d\d)|[T ]\d\d:.*)?)?)?")
_UTC = ZoneInfo("UTC")


def local_ends(span: Window, timezone: str) -> tuple[datetime, datetime]:
    """The span's first and last wall-clock time. Partitions are cut in the source's zone or in UTC, so both count."""
    ends = [
        moment.astimezone(zone).replace(tzinfo=None)
        for moment in (span.start, max(span.start, span.end - timedelta(microseconds=1)))
        for zone in (ZoneInfo(timezone), _UTC)
    ]
    return min(ends), max(ends)


def span_of_folder(keys: Mapping[str, str], partition: str, timezone: str) -> Window | None:
    """The times that a folder with these keys can hold, if they tell. Keys are in lower case."""
    partition = partition.lower()
    try:
        if partition in CALENDAR_KEYS and "year" in keys:  # year=2026/month=3/day=2
            depth = next((at for at, key in enumerate(CALENDAR_KEYS) if key not in keys), len(CALENDAR_KEYS))
            parts = [int(keys[key]) for key in CALENDAR_KEYS[: min(depth, CALENDAR_KEYS.index(partition) + 1)]]
        elif match := _VALUE.fullmatch(keys.get(partition, "")):
            parts = [int(part) for part in match.groups() if part]
        else:
            return None
        year, month, day, hour = (*parts, *(1, 1, 1, 0)[len(parts) :])
        start = datetime(year, month, day, hour)
        ends = (
            datetime(year + 1, 1, 1),
            datetime(year + month // 12, month % 12 + 1, 1),
            start + timedelta(days=1),
            start + timedelta(hours=1),
        )
    except ValueError, OverflowError:
        return None
    zones = ZoneInfo(timezone), _UTC
    return hull(Window(to_utc(start, zone), to_utc(ends[len(parts) - 1], zone)) for zone in zones)
