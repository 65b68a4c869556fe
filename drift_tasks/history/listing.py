"""A monitor's row in `drift_monitors`. The functions that write expect the monitor's lock to be held."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from drift_tasks.config import Monitor
from drift_tasks.history.origins import Origin, owner_after
from drift_tasks.history.tables import chunks, monitors


def get(connection: sa.Connection, name: str | None) -> sa.Row[Any] | None:
    return connection.execute(monitors.select().filter_by(name=name)).first()


def update(connection: sa.Connection, name: str | None, /, **values: Any) -> None:
    connection.execute(monitors.update().filter_by(name=name).values(values))


def ensure(connection: sa.Connection, monitor: Monitor) -> sa.Row[Any]:
    if listed := get(connection, monitor.name):
        return listed
    return connection.execute(
        monitors.insert().values(name=monitor.name, **_schedule(monitor)).returning(monitors)
    ).one()


def register(
    connection: sa.Connection, monitor: Monitor, dag_id: str | None, origin: Origin | None, ends_at: datetime | None
) -> None:
    known = ensure(connection, monitor).origin
    values = _schedule(monitor) | ({"dag_id": dag_id, "ends_at": ends_at} if dag_id else {})
    if origin:
        values["origin"] = owner_after(known and Origin(**known), origin, monitor)._asdict()
    update(connection, monitor.name, **values)


def begin_live(connection: sa.Connection, monitor: Monitor, start: datetime) -> None:
    """Live runs answer for the windows that end from then on.

    That includes the last one before the first of those runs, which a backfill may have taken from the scheduler.
    """
    if ensure(connection, monitor).live_since is None:
        earlier = latest_end(connection, monitor.name, chunks.c.window_end <= start)
        update(connection, monitor.name, live_since=earlier or start)


def note_alert_settings(connection: sa.Connection, monitor: Monitor) -> None:
    """For those who have only history. The channels stay out of it."""
    rules = monitor.alerts.model_dump(include={"after", "resolve_after", "remind_every", "mute"})
    update(connection, monitor.name, alerts=rules)


def latest_end(connection: sa.Connection, name: str | None, *conditions: sa.ColumnElement[bool]) -> datetime | None:
    return connection.scalar(sa.select(sa.func.max(chunks.c.window_end)).filter_by(monitor=name).where(*conditions))


def _schedule(monitor: Monitor) -> dict[str, Any]:
    return {
        "schedule": monitor.schedule,
        "timezone": monitor.timezone,
        "delay_seconds": int(monitor.delay.total_seconds()),
    }
