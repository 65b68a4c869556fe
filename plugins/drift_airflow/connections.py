"""Turns Airflow connections into what SQLAlchemy and fsspec need."""

from typing import TYPE_CHECKING, Any

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowException, AirflowNotFoundException

from drift_tasks.errors import ConfigError

if TYPE_CHECKING:
    from sqlalchemy import URL

_SCHEMES = {"aws": "s3", "google_cloud_platform": "gs", "wasb": "abfs", "adls": "abfs"}


class AirflowConnections:
    def sql_url(self, conn_id: str) -> "URL":
        connection = find_connection(conn_id)
        try:
            hook = connection.get_hook()
        except AirflowException:
            raise _no_provider(connection) from None
        if not hasattr(hook, "get_sqlalchemy_engine"):
            raise ConfigError(f"the connection {conn_id!r} has the type {connection.conn_type}, which is no database")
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
        if connection.conn_type not in _SCHEMES:
            raise ConfigError(
                f"the connection {conn_id!r} has the type {connection.conn_type}; "
                f"an object store needs one of {', '.join(_SCHEMES)}"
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


def _no_provider(connection: Connection) -> ConfigError:
    return ConfigError(
        f"the connection {connection.conn_id!r} has the type {connection.conn_type}, "
        "and no installed Airflow provider knows that type"
    )
