"""The windows of a monitor's schedule, and which of them a run scores."""

import logging
from bisect import bisect_right
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from drift_tasks.config.monitor import SCHEDULE_PERIODS, Monitor
from drift_tasks.config.periods import Window, period_end, period_start, read_moment, to_utc
from drift_tasks.errors import ConfigError

log = logging.getLogger(__name__)

MAX_WINDOWS = 20_000
CATCH_UP = timedelta(days=31)
"""How far before its own windows a live run scores those that were missed."""
_CRON_LINES = {"hourly": "0 * * * *", "daily": "0 0 * * *", "weekly": "0 0 * * 1", "monthly": "0 0 1 * *"}
_TICK = timedelta(microseconds=1)
_LARGEST_CLOCK_CHANGE = timedelta(hours=3)


def cron_line(monitor: Monitor) -> str:
    """The schedule as a cron line, to be read in the monitor's time zone."""
    return _CRON_LINES.get(monitor.schedule, monitor.schedule)


def resolve_span(
    monitor: Monitor,
    *,
    run_after: datetime,
    start: str | date | None = None,
    end: str | date | None = None,
    interval: tuple[datetime, datetime] | None = None,
    partition_date: datetime | None = None,
) -> Window:
    """The span of a run, however it was started. The run scores the windows that end in it.

    The first that is given decides: start or end, the data interval, the partition date, and last `run_after`.
    `run_after` also serves as the clock, so that every task and every retry of a run gets the same answer.
    """
    zone = monitor.zone
    now = to_utc(run_after, zone) - monitor.delay  # windows are due that long after their end
    if start:
        span = Window(parse_moment("start", start, zone), parse_moment("end", end, zone) if end else now)
    elif end:
        span = last_window(monitor, parse_moment("end", end, zone))
    elif interval and interval[0] < interval[1]:
        # A timetable that knows nothing of the delay runs too early for its interval. Score what became due in it.
        early = monitor.delay if now < interval[1] <= now + monitor.delay else timedelta(0)
        span = Window(to_utc(interval[0], zone) - early, to_utc(interval[1], zone) - early)
    elif partition_date and not interval:
        first = _edge_before(monitor, to_utc(partition_date, zone))
        span = Window(first, next_edge(monitor, first))
        span = last_window(monitor, now) if now < span.end <= now + monitor.delay else span
    else:  # a trigger timetable's interval is a single moment
        span = last_window(monitor, to_utc(interval[1], zone) - monitor.delay if interval else now)

    asked = describe(span, zone)
    if start and end and span.start >= span.end:
        raise ConfigError(f"{asked} is empty: end must be later than start (end is excluded)")
    finished = Window(span.start, min(span.end, now))
    # A DAG that runs more often than its monitor's schedule has runs with nothing to score, and that is no fault.
    if (start or span.end > now) and not windows_in(monitor, finished):
        due = local_time(next_edge(monitor, span.start), zone)
        reason = "has not finished" if next_edge(monitor, span.start) > now else f"does not end in {asked}"
        if monitor.delay and next_edge(monitor, span.start) > now:
            reason = f"is not due until {local_time(next_edge(monitor, span.start) + monitor.delay, zone)} (delay)"
        raise ConfigError(f"nothing to score: the window that ends at {due} ({monitor.timezone}) {reason}")
    if span.end > now:
        log.warning("Only the finished windows of %s are scored.", asked)
    return finished


def windows_in(monitor: Monitor, span: Window) -> list[Window]:
    """The scheduled windows that end in the span, so that spans which touch share no window and miss none."""
    if span.start >= span.end:
        return []
    return [Window(start, end) for start, end in pairwise(_edges(monitor, span))]


def last_window(monitor: Monitor, moment: datetime) -> Window:
    """The latest window that has finished at the moment."""
    end = _edge_before(monitor, moment)
    return Window(_edge_before(monitor, end - _TICK), end)


def next_edge(monitor: Monitor, moment: datetime) -> datetime:
    """The end of the window that holds the moment."""
    reach = timedelta(hours=1)
    while not (later := _edges(monitor, Window(moment, moment + reach))[1:]):
        reach *= 4
    return later[0]


def recheck_start(monitor: Monitor, moment: datetime) -> datetime:
    """The windows that end after this, and by the moment, are the recent ones whose rows may still change."""
    last = last_window(monitor, moment)
    usual = timedelta(days=7 if last.end - last.start > timedelta(hours=20) else 1)
    return moment - (usual if monitor.recheck is None else monitor.recheck)


def in_repeated_hour(start: datetime, end: datetime, zone: ZoneInfo) -> tuple[bool, bool]:
    """Whether a span lies in an hour that the clock shows twice: in its first showing, and in its second."""
    ends = [moment.astimezone(zone) for moment in (start, max(start, end - _TICK))]
    twice = all(local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset() for local in ends)
    return twice and not any(local.fold for local in ends), twice and all(local.fold for local in ends)


def scored_span(monitor: Monitor, window: Window) -> Window | None:
    """The rows that a window scores: those of the period chunks that end in it. None if no chunk does."""
    period = monitor.chunking.period
    if period is None:
        return window
    start, end = (period_start(moment, period, monitor.zone) for moment in (window.start, window.end))
    return Window(start, end) if start < end else None


def periods_before(monitor: Monitor, moments: list[datetime], count: int) -> list[Window]:
    """For each of the moments, which are in order, the span of the last `count` windows that had finished."""
    first = _edge_before(monitor, moments[0])
    for _ in range(count):
        first = _edge_before(monitor, first - _TICK)
    edges = _edges(monitor, Window(first, moments[-1]), limit=MAX_WINDOWS + count)
    places = (bisect_right(edges, moment) - 1 for moment in moments)
    return [Window(edges[place - count], edges[place]) for place in places]


def describe(span: Window, zone: ZoneInfo) -> str:
    return f"{local_time(span.start, zone)} to {local_time(span.end, zone)}"


def local_time(moment: datetime, zone: ZoneInfo) -> str:
    local = moment.astimezone(zone)
    return f"{local:%Y-%m-%d}" if local.time() == time() else f"{local:%Y-%m-%d %H:%M}"


def parse_moment(name: str, value: str | date, zone: ZoneInfo) -> datetime:
    try:
        return to_utc(read_moment(value), zone)
    except ValueError as error:
        raise ConfigError(f"{name}: {error}") from None


def _edge_before(monitor: Monitor, moment: datetime) -> datetime:
    return _edges(monitor, Window(moment, moment))[0]


def _edges(monitor: Monitor, span: Window, limit: int = MAX_WINDOWS) -> list[datetime]:
    """Where windows meet, from the last such moment at or before the span's start to the last at or before its end."""
    around = _period_edges if monitor.schedule in SCHEDULE_PERIODS else _cron_edges
    edges = sorted(set(islice(around(monitor, span), 2 * limit)))
    edges = edges[bisect_right(edges, span.start) - 1 : bisect_right(edges, span.end)]
    if len(edges) > limit + 1:
        raise ConfigError(f"{describe(span, monitor.zone)} holds more than the limit of {MAX_WINDOWS:,} windows a run")
    return edges


def _period_edges(monitor: Monitor, span: Window) -> Iterator[datetime]:
    period = SCHEDULE_PERIODS[monitor.schedule]
    edge = period_start(span.start, period, monitor.zone)
    while edge <= span.end:
        yield edge
        edge = period_end(edge, period, monitor.zone)


def _cron_edges(monitor: Monitor, span: Window) -> Iterator[datetime]:
    """The moments around the span at which Airflow fires the line, in no strict order."""
    from croniter import CroniterBadDateError, croniter

    zone = monitor.zone
    start, end = (moment.astimezone(zone).replace(tzinfo=None) for moment in (span.start, span.end))
    cron = croniter(monitor.schedule, start - _LARGEST_CLOCK_CHANGE)
    every_hour = cron.expanded[1] == ["*"]
    try:
        local = cron.get_prev(datetime)
        while local <= end + _LARGEST_CLOCK_CHANGE:
            # When clocks change, a local time has two readings. A line with fixed hours fires at the later one.
            readings = [to_utc(local.replace(fold=fold), zone) for fold in (0, 1)]
            yield from set(readings) if every_hour else [max(readings)]
            local = cron.get_next(datetime)
    except CroniterBadDateError:
        raise ConfigError(f"schedule: the cron line {monitor.schedule!r} never fires") from None
