"""Connecting, locking and keeping the schema current."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pydantic_core
import sqlalchemy as sa

from drift_tasks.errors import ConfigError
from drift_tasks.sql_urls import parse_url

SCHEMA_VERSION = "0002"
VERSION_TABLE = "drift_schema_version"
_LOCK_SPACE = 0x64726674  # keeps our advisory locks apart from those of other programs
_SQLITE_WAIT_SECONDS = 600
# What no retry cures. Postgres gives no error code for a failed connection, only these words.
_LASTING_FAULT = re.compile(
    "authentication failed|no password supplied|does not exist|permission denied|already exists"
    "|not a database|unable to open|readonly"
)


class NoHistoryError(ConfigError):
    """No monitor has written to this database yet."""


def to_json(value: Any) -> str:
    """Postgres refuses NaN and Infinity in JSON."""
    return pydantic_core.to_json(value, inf_nan_mode="null").decode()


def make_engine(address: str | sa.URL, create: bool) -> sa.Engine:
    url = parse_url(address, "the history")
    backend = url.get_backend_name()
    if backend == "postgresql":
        return sa.create_engine(
            url,
            pool_pre_ping=True,
            hide_parameters=True,
            json_serializer=to_json,
            isolation_level="READ COMMITTED",  # a writer that waited for a lock must see what its holder wrote
            # Prepared statements do not survive PgBouncer, which many Airflow installations use.
            connect_args={"prepare_threshold": None},
        )
    if backend != "sqlite":
        raise ConfigError(f"history needs Postgres or SQLite, not {backend}")
    if url.database in (None, "", ":memory:"):
        raise ConfigError("history in SQLite needs a file, as in sqlite:///history.db")
    file = Path(str(url.database)).expanduser()
    if not create and not file.exists():
        raise NoHistoryError(f"there is no history at {file}; run a monitor first")
    file.parent.mkdir(parents=True, exist_ok=True)
    if not file.exists():
        with suppress(OSError):  # connecting says it better
            file.touch(mode=0o600)
    return sa.create_engine(
        url.set(database=str(file)),
        hide_parameters=True,
        json_serializer=to_json,
        connect_args={"timeout": _SQLITE_WAIT_SECONDS},
    )


@contextmanager
def reading(engine: sa.Engine) -> Iterator[sa.Connection]:
    """A transaction whose queries all see the same state."""
    with engine.connect() as connection:
        if engine.name == "sqlite":
            connection.exec_driver_sql("begin")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        yield connection


@contextmanager
def writing(engine: sa.Engine, lock: str) -> Iterator[sa.Connection]:
    """A transaction that waits for others with the same lock (on SQLite, for all). A killed process frees its lock."""
    with engine.begin() as connection:
        if engine.name == "sqlite":
            connection.exec_driver_sql("begin immediate")
        else:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK_SPACE, zlib.crc32(lock.encode()) >> 1)))
        yield connection


@contextmanager
def holding(engine: sa.Engine, lock: str) -> Iterator[None]:
    """A lock that holds up nobody else, however long it is held. A killed process frees it."""
    if engine.name == "sqlite":  # whose only lock is that of a whole file
        file = f"{engine.url.database}-locks/{zlib.crc32(lock.encode()):08x}"
        engine = make_engine(sa.URL.create("sqlite", database=file), create=True)
    try:
        with writing(engine, lock):
            yield
    finally:
        if engine.name == "sqlite":
            engine.dispose()


def ensure_schema(engine: sa.Engine, create: bool) -> None:
    """Migrate if need be. A current schema costs two small queries, no lock and no import of Alembic."""
    try:
        with reading(engine) as connection:
            version = _stored_version(connection)
        if version is None and not create:
            raise NoHistoryError(f"there is no history in the database {engine.url.database}; run a monitor first")
        if version != SCHEMA_VERSION:
            _migrate(engine)
        if version == "0001" and engine.name == "sqlite":
            _make_private(engine)
    except sa.exc.DBAPIError as error:
        reason = str(error.orig).partition("\n")[0]
        if not _LASTING_FAULT.search(reason):
            raise
        raise ConfigError(f"cannot use the history database {engine.url.database}: {reason}") from None


def _stored_version(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    version = connection.scalar(sa.text(f"select version_num from {VERSION_TABLE}"))
    if version and version > SCHEMA_VERSION:
        raise ConfigError(
            f"the history was written by a newer release (schema {version}; this one knows {SCHEMA_VERSION}). "
            "Upgrade airflow-provider-drift."
        )
    return version


def _migrate(engine: sa.Engine) -> None:
    from alembic import command
    from alembic.config import Config

    if engine.name == "sqlite":  # so that the file gives back the room of spent baselines and pruned windows
        with engine.connect() as connection:
            connection.exec_driver_sql("pragma auto_vacuum = full")
    with writing(engine, "the schema") as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "drift_tasks.history:migrations")
        command.upgrade(config, "head")


def _make_private(engine: sa.Engine) -> None:
    """Files of the first format were readable by all, and their free pages hold what the migration took out."""
    with engine.connect() as connection:
        connection.exec_driver_sql("vacuum")
    with suppress(PermissionError):  # another user's file
        Path(str(engine.url.database)).chmod(0o600)
