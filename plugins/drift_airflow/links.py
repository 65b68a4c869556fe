"""Addresses of the drift pages. They respect a sub-path in `[api] base_url`."""

from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from airflow.sdk import BaseOperatorLink, conf

if TYPE_CHECKING:
    from airflow.sdk.types import TaskInstanceKey

ROUTE = "drift"


def airflow_path() -> str:
    return urlsplit(_base_url()).path


def app_path() -> str:
    """Where the API server serves the pages."""
    return f"{airflow_path()}/{ROUTE}"


def page_url(monitor_name: str) -> str | None:
    """The monitor's page for use in a message, or None if `[api] base_url` names no host."""
    return _entrance(monitor_name) if urlsplit(_base_url()).netloc else None


class MonitorLink(BaseOperatorLink):
    """The button on a task that opens its monitor's page."""

    name = "Drift charts"

    def get_link(self, operator: Any, *, ti_key: "TaskInstanceKey") -> str:
        return _entrance(operator.monitor.name)


def _entrance(monitor_name: str) -> str:
    return f"{_base_url()}/{ROUTE}/open/{monitor_name}"


def _base_url() -> str:
    return (conf.get("api", "base_url", fallback=None) or "").rstrip("/")
