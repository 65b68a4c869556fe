"""Calendar periods in a time zone. Every moment passed in or out is aware, and those returned are in UTC."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

Period = Literal["hour", "day", "week", "month", "quarter", "year"]

USUAL_LENGTH: dict[Period, timedelta] = {
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(days=7),
    "month": timedelta(days=30),
    "quarter": timedelta(days=91),
    "year": timedelta(days=365),
}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}


@dataclass(frozen=True, order=True)
class Window:
    """A span of time that includes its start and excludes its end."""

    start: datetime
    end: datetime

    def overlaps(self, other: Window) -> bool:
        return self.start < other.end and other.start < self.end


def hull(spans: Iterable[Window | None]) -> Window | None:
    """The shortest span that holds all of these."""
    given = [span for span in spans if span]
    return Window(min(span.start for span in given), max(span.end for span in given)) if given else None


def gaps(spans: Iterable[Window], within: Window) -> list[Window]:
    """The parts of `within` that none of the spans covers."""
    found, covered_until = [], within.start
    for span in sorted(span for span in spans if span.overlaps(within)):
        if span.start > covered_until:
            found.append(Window(covered_until, span.start))
        covered_until = max(covered_until, span.end)
    return [*found, Window(covered_until, within.end)] if covered_until < within.end else found


def read_moment(value: object) -> datetime:
    """A date or time as people write it, with no offset unless it has one. A date is its midnight."""
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a date such as 2026-04-01 or 2026-04-01T06:00") from None
    if not 1900 <= moment.year < 9000:
        raise ValueError(f"the year {moment.year} is out of range")
    return moment


def to_utc(moment: date | datetime, zone: ZoneInfo) -> datetime:
    """A date means its local midnight, and a time without an offset means local time."""
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    aware = moment if moment.tzinfo else moment.replace(tzinfo=zone)
    return datetime.fromtimestamp(0, UTC) + (aware - datetime.fromtimestamp(0, UTC))


def microseconds(moment: datetime) -> int:
    return (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)


def period_start(moment: datetime, period: Period, zone: ZoneInfo) -> datetime:
    """The start of the period that holds the moment. Weeks start on Monday."""
    local = to_utc(moment, zone).astimezone(zone)
    if period == "hour":
        return to_utc(local.replace(minute=0, second=0, microsecond=0), zone)
    day = local.date()
    if period == "week":
        day -= timedelta(days=day.weekday())
    elif period in _MONTHS:
        day = day.replace(month=day.month - (day.month - 1) % _MONTHS[period], day=1)
    return to_utc(day, zone)


def period_end(moment: datetime, period: Period, zone: ZoneInfo) -> datetime:
    """The end of the period that holds the moment."""
    # One and a half usual lengths land in the next period, whatever the month or the clock change.
    return period_start(period_start(moment, period, zone) + USUAL_LENGTH[period] * 1.5, period, zone)
