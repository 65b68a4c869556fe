"""What a `conn_id` stands for."""

import json
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from drift_tasks.errors import ConfigError

if TYPE_CHECKING:
    from sqlalchemy import URL

_FOR_THE_HOOK = re.compile(r"[?&](iam|redshift|cursor|aws_conn_id|azure_conn_id|sqlalchemy_\w+|__extra__)=")


class NoProviderError(ConfigError):
    """No installed Airflow provider knows a connection's type."""


@dataclass(frozen=True)
class Database:
    """A way to connect, and where it leads."""

    kind: str
    """As SQLAlchemy names its dialect."""
    connect: Callable[[], Any] = field(repr=False)
    """Gives a DB-API connection."""
    host: str | None
    port: int | None
    name: str | None
    scope: list[Any] = field(repr=False)
    """What else may decide which table a name means, such as the user."""
    secrets: list[str] = field(repr=False)


class Connections(Protocol):
    def database(self, conn_id: str) -> "Database | str | URL":
        """Or its SQLAlchemy URL."""

    def storage_options(self, conn_id: str) -> dict[str, Any]:
        """The arguments of an fsspec file system."""


class EnvironmentConnections:
    """Connections in AIRFLOW_CONN_<ID> variables, as a URI or as JSON, so that one setting serves Airflow too."""

    def database(self, conn_id: str) -> "Database | str | URL":
        """Through Airflow's provider, unless the URI says all that there is to say. Airflow is slow to import."""
        uri = _uri(conn_id)
        kind, _, rest = uri.partition("://")
        # Airflow writes a SQLite file as the host, or as an absolute path after an empty host.
        if kind == "sqlite":
            return uri if rest.startswith("//") else f"sqlite:///{unquote(rest)}"
        if "+" in kind or (kind in ("postgres", "postgresql") and not _FOR_THE_HOOK.search(rest)):
            return uri
        from importlib.metadata import entry_points

        [providers] = entry_points(group="drift_tasks", name="connections")
        try:
            with _airflow_aside():
                found = providers.load()().database(conn_id)
        except NoProviderError:
            return f"duckdb:///{unquote(rest).rstrip('/')}" if kind == "duckdb" else uri
        return replace(found, connect=_airflow_aside()(found.connect)) if isinstance(found, Database) else found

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


@contextmanager
def _airflow_aside() -> Iterator[None]:
    """Airflow takes over the root logger at its import, and logs to standard output, which holds our results."""
    handlers, level = logging.root.handlers[:], logging.root.level
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        logging.root.handlers, logging.root.level = handlers, level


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
    except ValueError, KeyError:
        raise ConfigError(f"{variable} is neither a URI nor JSON with a conn_type") from None

    def part(name: str, lead: str = "") -> str:
        return lead + quote(str(fields[name]), safe="") if name in fields else ""

    user = part("login") + part("password", ":")
    place = part("host") + part("port", ":") + part("schema", "/")
    return f"{kind}://{user and user + '@'}{place}{'?' + urlencode(extra) if extra else ''}"
