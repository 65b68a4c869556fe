"""Connects to a source's database and picks its dialect."""

from contextlib import closing
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import sqlalchemy as sa

from drift_tasks.config.source import Source
from drift_tasks.errors import ConfigError, DriftError
from drift_tasks.sources.connections import Connections, Database
from drift_tasks.sources.faults import explained
from drift_tasks.sources.selection import RowFilter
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


def read_database(source: Source, database: Database, selection: RowFilter) -> Batches:
    try:
        with closing(_open(database, source, selection)) as dialect:
            yield from Relation(dialect).read()
    except DriftError, MemoryError:
        raise
    except Exception as error:
        raise explained(error, "the source's database", database.secrets) from None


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


def _open(database: Database, source: Source, selection: RowFilter) -> Dialect:
    kind, connection = database.kind, database.connect()
    try:
        if kind == "postgresql" and connection.info.server_version <= _LAST_REDSHIFT_VERSION:
            kind = "redshift"
        if kind in _DIALECTS:
            return resolve_name(f"{__package__}.{_DIALECTS[kind]}")(connection, source, selection)
        from drift_tasks.sources.sql.servers import Other

        try:
            return Other(connection, source, selection, sa.URL.create(kind).get_dialect()(paramstyle="named"))  # type: ignore[call-arg]
        except sa.exc.NoSuchModuleError, ImportError:
            return Dialect(connection, source, selection)
    except BaseException:
        connection.close()
        raise
