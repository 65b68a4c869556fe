"""Turns Airflow connections into databases and file systems, through the hooks of their providers."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowException, AirflowNotFoundException

from drift_tasks.errors import ConfigError

if TYPE_CHECKING:
    from sqlalchemy import URL

    from drift_tasks.sources.connections import Database

_SCHEMES = {"aws": "s3", "google_cloud_platform": "gs", "wasb": "abfs", "adls": "abfs"}
_KINDS = {"postgres": "postgresql", "gcpbigquery": "bigquery", "google_cloud_platform": "bigquery"}
# Extras that say which data a table's name means.
_SCOPE = ("account", "database", "catalog", "project", "http_path")


class AirflowConnections:
    def database(self, conn_id: str) -> "Database | URL":
        """The hook connects, so its keys, tokens and options apply as in any other task."""
        from drift_tasks.sources.connections import Database, NoProviderError
        from drift_tasks.sources.faults import secrets_among

        connection = find_connection(conn_id)
        kind, extra = _KINDS.get(str(connection.conn_type), str(connection.conn_type)), connection.extra_dejson
        if kind == "sqlite":
            return self.sql_url(conn_id)
        try:
            hook = sql_hook(connection)
        except NoProviderError:
            if kind != "duckdb" or connection.password or not connection.host:
                raise
            from sqlalchemy import URL

            return URL.create("duckdb", database=connection.host)  # a file needs no provider
        scope = [connection.login, extra.get("options"), *(extra[key] for key in _SCOPE if key in extra)]
        secrets = [*filter(None, [connection.password]), *secrets_among(extra)]
        connect = partial(_connect, kind, hook)
        return Database(kind, connect, connection.host, connection.port, connection.schema or None, scope, secrets)

    def sql_url(self, conn_id: str) -> "URL":
        """For the history, which SQLAlchemy writes."""
        connection = find_connection(conn_id)
        hook = sql_hook(connection)
        url = hook.get_sqlalchemy_engine().url
        if connection.conn_type != "postgres":
            return url
        # The hook leaves extras such as sslmode out of its URL, though its own connections use them.
        extras = connection.extra_dejson.items()
        return url.update_query_dict(
            {key: str(value) for key, value in extras if key not in hook.ignored_extra_options}
        )

    def storage_options(self, conn_id: str) -> dict[str, Any]:
        from airflow.sdk.io import get_fs, has_fs

        connection = find_connection(conn_id)
        if connection.conn_type == "generic" and connection.extra_dejson.keys() & {"uri", "type"}:  # an Iceberg catalog
            return connection.extra_dejson
        if connection.conn_type not in _SCHEMES:
            raise ConfigError(
                f"the connection {conn_id!r} has the type {connection.conn_type}; "
                f"an object store needs one of {', '.join(_SCHEMES)}, "
                "and an Iceberg catalog needs generic, with a uri or a type among its extras"
            )
        scheme = _SCHEMES[connection.conn_type]
        if not has_fs(scheme):
            raise _no_provider(connection)
        return dict(get_fs(scheme, conn_id).storage_options)


def find_connection(conn_id: str) -> Connection:
    try:
        return Connection.get(conn_id)
    except AirflowNotFoundException:
        raise ConfigError(f"Airflow has no connection named {conn_id!r}") from None


def sql_hook(connection: Connection) -> Any:
    try:
        hook = connection.get_hook(
            hook_params={"use_legacy_sql": False} if connection.conn_type == "gcpbigquery" else None
        )
    except AirflowException as error:
        if "Unknown hook type" in str(error):
            raise _no_provider(connection) from None
        raise
    if connection.conn_type == "google_cloud_platform":
        from airflow.providers.google.cloud.hooks.bigquery import BigQueryHook

        return BigQueryHook(gcp_conn_id=connection.conn_id, use_legacy_sql=False)
    if connection.conn_type == "databricks":  # the type's own hook is that of the jobs API
        from airflow.providers.databricks.hooks.databricks_sql import DatabricksSqlHook

        return DatabricksSqlHook(connection.conn_id)
    if not hasattr(hook, "get_sqlalchemy_engine"):
        raise ConfigError(
            f"the connection {connection.conn_id!r} has the type {connection.conn_type}, which is no database"
        )
    return hook


def _connect(kind: str, hook: Any) -> Any:
    if kind == "bigquery":
        from google.cloud.bigquery import QueryJobConfig

        client = hook.get_client(project_id=hook.project_id, location=hook.location)
        client.default_query_job_config = QueryJobConfig(labels=hook.labels or {}, priority=hook.priority)
        return client
    if kind == "postgresql":
        from psycopg.conninfo import conninfo_to_dict

        from drift_tasks.sources.sql.postgres import connect

        # The hook may give psycopg 2, and rows come through a connection of their own, so only its settings are kept.
        with closing(hook.get_conn()) as own:
            settings = conninfo_to_dict(getattr(own, "dsn", None) or own.info.dsn)
            settings |= {"password": own.info.password or None}
        return connect(settings)
    if kind == "duckdb" and hasattr(hook, "get_database") and not hook.get_database().startswith(("md:", ":memory:")):
        if not Path(hook.get_database()).is_file():  # DuckDB would make an empty one
            raise ConfigError(f"there is no DuckDB database at {hook.get_database()}")
        hook = type(hook)(duckdb_conn_id=hook.get_conn_id(), read_only=True)  # a writer would lock out other tasks
    return hook.get_conn()


def _no_provider(connection: Connection) -> ConfigError:
    from drift_tasks.sources.connections import NoProviderError

    return NoProviderError(
        f"the connection {connection.conn_id!r} has the type {connection.conn_type}, "
        "and no installed Airflow provider knows that type"
    )
