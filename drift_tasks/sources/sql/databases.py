"""Connects to a source's database, and tells lasting faults from those that a retry may cure."""

import re
from collections.abc import Generator
from pathlib import Path

import pyarrow as pa
import sqlalchemy as sa

from drift_tasks.config.source import Source
from drift_tasks.errors import ConfigError
from drift_tasks.personal import without_contacts
from drift_tasks.sources.connections import Connections
from drift_tasks.sources.selection import Selection
from drift_tasks.sources.sql.dialects import MySqlRelation, SqliteRelation
from drift_tasks.sources.sql.relations import Relation
from drift_tasks.sql_urls import parse_url

# Drivers agree on no error class, and Postgres gives no code for a failed connection.
_LASTING_WORDS = re.compile(
    "authentication failed|no password supplied|no pg_hba.conf entry|does not exist|permission denied|access denied"
    "|no such (table|column|function)|syntax|unrecognized token|incomplete input|unknown (column|database)"
    r"|invalid (connection option|\w+ value)"
    "|ambiguous column|not a database|unable to open|malformed|readonly"
    r"|\]: ERROR: +(?!cancel|deadlock|could not|out of|terminat)",
    re.IGNORECASE,
)
_LASTING_STATES = ("0A", "21", "22", "25006", "28", "3D", "3F", "42", "54")


def read_database(source: Source, url: sa.URL, selection: Selection) -> Generator[pa.RecordBatch, None, None]:
    kind = Relation
    errors: tuple[type[Exception], ...] = (sa.exc.DBAPIError,)
    if url.get_backend_name() == "postgresql":
        from drift_tasks.sources.sql import postgres

        kind, errors = postgres.PostgresRelation, errors + postgres.ERRORS
    elif url.get_backend_name() in ("mysql", "mariadb"):
        kind = MySqlRelation
    elif url.get_backend_name() == "sqlite":
        kind = SqliteRelation
    # With SQLite's positional parameters, SQLAlchemy would take a %(word)s in a query's text for one.
    style = {"paramstyle": "named"} if url.get_backend_name() == "sqlite" else {}
    try:
        engine = sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True, **style)
    except (sa.exc.ArgumentError, ImportError) as error:
        raise ConfigError(f"the source's database, of the kind {url.drivername}, cannot be used: {error}") from None
    try:
        with engine.connect() as connection:
            yield from kind(connection, source, selection).read()
    except errors as error:
        raise _explained(getattr(error, "orig", error), url) from None


def database_url(source: Source, connections: Connections) -> sa.URL:
    address = source.url.get_secret_value() if source.url else connections.sql_url(str(source.conn_id))
    url = parse_url(address, "the source's")
    if url.get_backend_name() == "sqlite" and "uri" not in url.query:
        file = source.resolve(url.database or "") if source.url else Path(url.database or "")
        if not file.is_file():  # SQLite would make an empty one
            raise ConfigError(f"there is no SQLite database at {file}")
        return url.set(database=str(file))
    return url


def _explained(error: BaseException, url: sa.URL) -> Exception:
    reason = " ".join(str(error).split("\nLINE")[0].split("Query was:")[0].split())
    state = getattr(error, "sqlstate", None)
    if state:
        is_lasting = state.startswith(_LASTING_STATES)
    else:
        is_lasting = bool(_LASTING_WORDS.search(reason)) or type(error).__name__ in ("ProgrammingError", "DataError")
    for password in filter(None, [url.password, url.query.get("password")]):
        reason = reason.replace(str(password), "***")
    return (ConfigError if is_lasting else ConnectionError)(
        f"the source's database cannot be read: {without_contacts(reason[:500])}"
    )
