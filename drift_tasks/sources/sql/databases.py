"""Connects to a source's database, and tells lasting faults from those that a retry may cure."""

import re
from contextlib import closing
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import sqlalchemy as sa

from drift_tasks.config.source import Source
from drift_tasks.errors import ConfigError, DriftError
from drift_tasks.personal import without_contacts
from drift_tasks.sources.connections import Connections, Database
from drift_tasks.sources.selection import Selection
from drift_tasks.sources.sql.dialect import Batches, Dialect
from drift_tasks.sources.sql.relations import Relation
from drift_tasks.sql_urls import parse_url

# By name, so that a run imports only its own.
_DIALECTS = {
    "postgresql": "postgres:Postgres",
    "sqlite": "servers:Sqlite",
    "duckdb": "servers:DuckDb",
    **dict.fromkeys(("mysql", "mariadb"), "servers:MySql"),
    **dict.fromkeys(("trino", "presto", "athena", "awsathena"), "warehouses:Trino"),
    "snowflake": "warehouses:Snowflake",
    "bigquery": "warehouses:BigQuery",
    "databricks": "warehouses:Databricks",
    "redshift": "warehouses:Redshift",
}
_LAST_REDSHIFT_VERSION = 89_999  # it calls itself Postgres 8.0
# Drivers agree on no error class, and Postgres gives no code for a failed connection.
_LASTING_WORDS = re.compile(
    "authentication failed|no password supplied|no pg_hba.conf entry|does(n't| not) exist|permission denied"
    "|access denied|no such (table|column|function)|syntax|unrecognized token|incomplete input"
    r"|unknown (column|database)|invalid (connection option|\w+ value|access token|_grant)|incorrect username"
    "|jwt token is invalid|unauthorized|forbidden|(error|status.code=?) ?40[13]|(table_or_view|schema)_not_found"
    "|unresolved_column|ambiguous column|not a (valid duckdb )?database|unable to open|malformed|readonly"
    r"|\]: ERROR: +(?!cancel|deadlock|could not|out of|terminat)|'C': '(28|3D|42)",
    re.IGNORECASE,
)
_LASTING_STATES = ("0A", "21", "22", "25006", "28", "3D", "3F", "42", "54")
_LASTING_CLASSES = {
    *("ProgrammingError", "DataError", "NotSupportedError"),  # of every DB-API
    *("TrinoUserError", "TrinoAuthError"),
    *("BadRequest", "Unauthorized", "NotFound", "DefaultCredentialsError", "MalformedError"),  # Google's
}
_PASSING_WORDS = re.compile("rate ?limit|too many|lock wait|(token|session).{0,20}expired", re.IGNORECASE)


def read_database(source: Source, database: Database, selection: Selection) -> Batches:
    try:
        with closing(_open(database, source, selection)) as dialect:
            yield from Relation(dialect).read()
    except (DriftError, MemoryError):
        raise
    except Exception as error:
        raise _explained(getattr(error, "orig", error), database) from None


def database_of(source: Source, connections: Connections) -> Database:
    found = source.url.get_secret_value() if source.url else connections.database(str(source.conn_id))
    if isinstance(found, Database):
        return found
    url = parse_url(found, "the source's")
    kind = url.get_backend_name()
    if kind in ("sqlite", "duckdb") and "uri" not in url.query:
        file = source.resolve(url.database or "") if source.url else Path(url.database or "")
        if not file.is_file():  # SQLite would make an empty one
            raise ConfigError(f"there is no {'SQLite' if kind == 'sqlite' else 'DuckDB'} database at {file}")
        url = url.set(database=str(file))
    secrets = [str(value) for value in (url.password, url.query.get("password")) if value]
    connect = partial(_connect, url)
    # The user and the options may choose the schema.
    return Database(kind, connect, url.host, url.port, url.database, [url.username, url.query.get("options")], secrets)


def _connect(url: sa.URL) -> Any:
    if url.get_backend_name() == "postgresql":
        from drift_tasks.sources.sql.postgres import connect

        _, options = url.get_dialect()().create_connect_args(url)
        return connect({name: value for name, value in options.items() if name != "context"})
    if url.get_backend_name() == "duckdb":
        import duckdb

        return duckdb.connect(str(url.database), read_only=True, config={"autoinstall_known_extensions": False})
    try:
        engine = sa.create_engine(url, poolclass=sa.NullPool)
    except (sa.exc.ArgumentError, ImportError) as error:
        raise ConfigError(f"the source's database, of the kind {url.drivername}, cannot be used: {error}") from None
    pooled = engine.raw_connection()
    connection: Any = pooled.driver_connection
    pooled.detach()
    return connection._client if url.get_backend_name() == "bigquery" else connection


def _open(database: Database, source: Source, selection: Selection) -> Dialect:
    kind, connection = database.kind, database.connect()
    try:
        if kind == "postgresql" and connection.info.server_version <= _LAST_REDSHIFT_VERSION:
            kind = "redshift"
        if kind in _DIALECTS:
            return resolve_name(f"{__package__}.{_DIALECTS[kind]}")(connection, source, selection)
        from drift_tasks.sources.sql.servers import Other

        try:
            return Other(connection, source, selection, sa.URL.create(kind).get_dialect()(paramstyle="named"))  # type: ignore[call-arg]
        except (sa.exc.NoSuchModuleError, ImportError):
            return Dialect(connection, source, selection)
    except BaseException:
        connection.close()
        raise


def _explained(error: BaseException, database: Database) -> Exception:
    reason = " ".join(re.split(r"\nLINE|Query was:|== SQL", str(error))[0].split())
    state = getattr(error, "sqlstate", None)
    classes = {kind.__name__ for kind in type(error).__mro__}
    if isinstance(state, str) and state[:2] not in ("08", "HY", "n/"):
        is_lasting = state.startswith(_LASTING_STATES)
    else:
        is_lasting = bool(_LASTING_WORDS.search(reason) or classes & _LASTING_CLASSES)
    # Those of a hook that finds its connection's settings wrong. Arrow's, while rows stream, are ValueErrors too.
    is_lasting |= type(error).__name__ in ("AirflowException", "ValueError", "TypeError", "FileNotFoundError")
    is_lasting |= isinstance(error, ImportError)
    for secret in sorted(database.secrets, key=len, reverse=True):
        reason = reason.replace(" ".join(secret.split()), "***")
    return (ConfigError if is_lasting and not _PASSING_WORDS.search(reason) else ConnectionError)(
        f"the source's database cannot be read: {without_contacts(reason[:500]) or type(error).__name__}"
    )
