"""Conditions that are true of a span's rows, and of few others. The exact cut is made later, as it is for files."""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from drift_tasks.config.periods import Window, microseconds, to_utc
from drift_tasks.errors import ConfigError
from drift_tasks.sources.partitions import local_ends
from drift_tasks.sources.sql.dialect import Column, Dialect
from drift_tasks.timestamps import EPOCH_GUESS, MICROSECONDS

_DAY = timedelta(days=1)
_LISTED_DAYS = 100
_CLOCK_CHANGE = timedelta(hours=2)


def near(dialect: Dialect, column: Column, span: Window) -> str:
    if own := dialect.near(column, span):
        return own
    name, format = dialect.quote(column.name), dialect.selection.format
    low, high = wall_clock(span, dialect.selection.timezone)
    if column.kind == "aware":
        return between(dialect, column, span.start, span.end)
    if column.kind == "naive":
        return between(dialect, column, low, high)
    if column.kind == "date":
        return between(dialect, column, low.date(), (high - timedelta(microseconds=1)).date() + _DAY)
    if column.kind == "number" and (format is None or format in MICROSECONDS):
        factors = [MICROSECONDS[format]] if format else list(MICROSECONDS.values())
        first, last = microseconds(span.start) - 1e6, microseconds(span.end) + 1e6
        ranges = [between(dialect, column, int(first / factor), int(last / factor)) for factor in factors]
        if format is None:  # numbers that are no epoch, such as 20260109 and 20260109120000
            limits = [int(limit / factor) for factor in factors for limit in EPOCH_GUESS]
            ranges += [f"{name} < {limits[0]}", f"{name} >= {limits[-1]}"]
            ranges += [between(dialect, column, *ends) for ends in zip(limits[1:-1:2], limits[2::2], strict=True)]
        return f"({' or '.join(ranges)})"
    if column.kind == "text" and (format is None or format.startswith(("%Y-%m-%d", "%F"))):
        days = f"{name} >= '{(span.start - _DAY).date()}' and {name} < '{(span.end + 2 * _DAY).date()}'"
        return f"({days} or {name} not like '____-__-__%')"
    return f"{name} is not null"


def in_partitions(dialect: Dialect, column: Column, span: Window) -> str:
    """For a column that holds each row's day."""
    name, zone = dialect.quote(column.name), dialect.selection.timezone
    first, last = (moment.date() for moment in local_ends(span, zone))
    end = last + _DAY
    match column.kind:
        case "date":
            return between(dialect, column, first, end)
        case "naive":
            return between(dialect, column, datetime.combine(first, time()), datetime.combine(end, time()))
        case "aware":
            start = min(to_utc(first, ZoneInfo(one)) for one in (zone, "UTC"))
            return between(dialect, column, start, max(span.end, to_utc(end, ZoneInfo("UTC"))))
        case "number":
            return between(dialect, column, int(f"{first:%Y%m%d}"), int(f"{end:%Y%m%d}"))
        case "text":
            digits = f"{name} >= '{first:%Y%m%d}' and {name} < '{end:%Y%m%d}'"
            if (end - first).days <= _LISTED_DAYS:  # at a year's end, that range would take in all dates with dashes
                days = ", ".join(f"'{first + number * _DAY:%Y%m%d}'" for number in range((end - first).days))
                digits = f"{name} in ({days})"
            return f"(({name} >= '{first}' and {name} < '{end}') or ({digits}))"
    raise ConfigError(f"partition: the column {column.name!r} holds no dates")


def between(dialect: Dialect, column: Column, low: date | int, high: date | int) -> str:
    name = dialect.quote(column.name)
    return f"({name} >= {dialect.literal(low)} and {name} < {dialect.literal(high)})"


def wall_clock(span: Window, timezone: str) -> tuple[datetime, datetime]:
    """The local times of the span's ends, with room where the clock changes."""
    zone = ZoneInfo(timezone)

    def local(moment: datetime, room: timedelta) -> datetime:
        before, after = ((moment + step).astimezone(zone).utcoffset() for step in (-_CLOCK_CHANGE, _CLOCK_CHANGE))
        return moment.astimezone(zone).replace(tzinfo=None) + (room if before != after else timedelta(0))

    return local(span.start, -_CLOCK_CHANGE), local(span.end, _CLOCK_CHANGE)
