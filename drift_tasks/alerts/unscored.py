"""Tells, once, of the windows that live runs should have scored and could not."""

from datetime import datetime

import sqlalchemy as sa

from drift_tasks.alerts.digest import Item
from drift_tasks.config import Monitor, Window
from drift_tasks.config.periods import gaps
from drift_tasks.config.schedule import CATCH_UP, describe, local_time
from drift_tasks.history import windows
from drift_tasks.history.tables import notices

_SUBJECT = "unscored:windows"
_MOST_LINES = 7


def find_unscored(connection: sa.Connection, monitor: Monitor, since: datetime, span: Window) -> list[Window]:
    """The spans from `since` on that lack results, or whose results are of rows that have changed."""
    stored = windows.stored(connection, str(monitor.name), Window(since, span.end), None)
    if not stored:
        return []
    sound = (one.rows for one in stored if not (one.is_stale and one.window.end > span.start - CATCH_UP))
    return gaps(sound, Window(since, max(one.window.end for one in stored)))


def take_unscored(connection: sa.Connection, monitor: Monitor, unscored: list[Window]) -> list[Item]:
    """An item for the gaps that people have not heard of, which from now on count as told."""
    told = {"monitor": monitor.name, "subject": _SUBJECT}
    known = list(connection.scalars(sa.select(notices.c.chunk_start).filter_by(**told)))
    # A gap is known by its end, which stays where it is while a backfill fills it from the start.
    new = [gap for gap in unscored if gap.end not in known]
    if not new:
        return []
    connection.execute(
        notices.insert().values(severity=1, resolved=True, **told), [{"chunk_start": gap.end} for gap in new]
    )
    start, end = (local_time(moment, monitor.zone) for moment in (new[0].start, new[-1].end))
    lines = [f"Cannot tell whether {describe(gap, monitor.zone)} was all right." for gap in new[:_MOST_LINES]]
    lines.append(
        f"A run catches up on the last {CATCH_UP.days} days, and its log names any of those that it could not score. "
        f"To score them all, run the monitor with start {start} and end {end}."
    )
    return [Item(state="opened", kind="unscored", title="Some windows were not scored", lines=lines)]
