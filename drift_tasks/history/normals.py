"""What was learned from other rows than the reference's. It is stored, since the source may drop those rows."""

import sqlalchemy as sa

from drift_tasks.config import Monitor
from drift_tasks.history.store import History
from drift_tasks.history.tables import normals


def load(history: History, monitor: Monitor, key: str) -> bytes | None:
    with history.reading() as connection:
        return _state(connection, monitor, key)


def has(history: History, monitor: Monitor, key: str) -> bool:
    with history.reading() as connection:
        return bool(connection.scalar(sa.select(normals.c.key).filter_by(monitor=monitor.name, key=key)))


def starting_with(history: History, monitor: Monitor, prefix: str) -> dict[str, bytes]:
    """By the rest of their keys."""
    query = sa.select(*normals.c["key", "state"]).filter_by(monitor=monitor.name)
    with history.reading() as connection:
        rows = connection.execute(query.where(normals.c.key.startswith(prefix, autoescape=True)))
        return {key.removeprefix(prefix): state for key, state in rows}


def save(history: History, monitor: Monitor, key: str, state: bytes) -> bytes:
    """Returns what is stored afterwards. That is another run's if that was first."""
    with history.writing(monitor) as connection:
        if (first := _state(connection, monitor, key)) is not None:
            return first
        connection.execute(normals.insert().values(monitor=monitor.name, key=key, state=state))
    return state


def _state(connection: sa.Connection, monitor: Monitor, key: str) -> bytes | None:
    return connection.scalar(sa.select(normals.c.state).filter_by(monitor=monitor.name, key=key))
