"""Short ways to read a source whose timestamp is called `at`."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from drift_tasks.config import Monitor, Window
from drift_tasks.sources.connections import EnvironmentConnections
from drift_tasks.sources.sources import read


def moment(day, hour=0):
    """In January 2026, in UTC."""
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day - 1, hours=hour)


def days(first, last=None):
    return Window(moment(first), moment((last or first) + 1))


def reading(source, window=None, columns=None, **settings):
    source = source if isinstance(source, dict) else {"path": str(source)}
    monitor = Monitor(**{"source": source, "timestamp": "at", **settings})
    return read(monitor, monitor.source, EnvironmentConnections(), window, columns)


def values(source, window=None, columns=None, **settings):
    return reading(source, window, columns, **settings).to_table().to_pydict()


def execute(url, script):
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    with engine.begin() as connection:
        for statement in script.split(";"):
            connection.exec_driver_sql(statement.replace("%", "%%") if engine.name == "postgresql" else statement)
