"""What a `conn_id` stands for."""

import json
import os
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from drift_tasks.errors import ConfigError

if TYPE_CHECKING:
    from sqlalchemy import URL


class Connections(Protocol):
    def sql_url(self, conn_id: str) -> "str | URL":
        """A SQLAlchemy URL."""

    def storage_options(self, conn_id: str) -> dict[str, Any]:
        """The arguments of an fsspec file system."""


class EnvironmentConnections:
    """Connections in AIRFLOW_CONN_<ID> variables, as a URI or as JSON, so that one setting serves Airflow too."""

    def sql_url(self, conn_id: str) -> str:
        uri = _uri(conn_id)
        # Airflow writes a SQLite file as the host, or as an absolute path after an empty host.
        if uri.startswith("sqlite://") and not uri.startswith("sqlite:////"):
            return "sqlite:///" + unquote(uri.removeprefix("sqlite://"))
        return uri

    def storage_options(self, conn_id: str) -> dict[str, Any]:
        try:
            uri = urlsplit(_uri(conn_id))
        except ValueError:
            raise ConfigError(f"the connection {conn_id!r} is not a URI; percent-encode its password") from None
        extra = dict(parse_qsl(uri.query))
        if uri.scheme not in ("aws", "s3"):
            return extra
        options = {
            "key": unquote(uri.username or "") or extra.get("aws_access_key_id"),
            "secret": unquote(uri.password or "") or extra.get("aws_secret_access_key"),
            "token": extra.get("aws_session_token"),
            "profile": extra.get("profile_name"),
            "endpoint_url": extra.get("endpoint_url"),
            "client_kwargs": "region_name" in extra and {"region_name": extra["region_name"]},
        }
        return {name: value for name, value in options.items() if value}


def _uri(conn_id: str) -> str:
    variable = f"AIRFLOW_CONN_{conn_id.upper()}"
    value = os.environ.get(variable, "").strip()
    if not value:
        raise ConfigError(f"the connection {conn_id!r} is not defined; outside Airflow, set the variable {variable}")
    if not value.startswith("{"):
        return value
    try:
        fields = {name: part for name, part in json.loads(value).items() if part}
        extra = json.loads(fields["extra"]) if isinstance(fields.get("extra"), str) else fields.get("extra", {})
        kind = fields["conn_type"].replace("_", "-")
    except (ValueError, KeyError):
        raise ConfigError(f"{variable} is neither a URI nor JSON with a conn_type") from None

    def part(name: str, lead: str = "") -> str:
        return lead + quote(str(fields[name]), safe="") if name in fields else ""

    user = part("login") + part("password", ":")
    place = part("host") + part("port", ":") + part("schema", "/")
    return f"{kind}://{user and user + '@'}{place}{'?' + urlencode(extra) if extra else ''}"
