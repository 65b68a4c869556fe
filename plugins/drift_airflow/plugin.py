"""Adds the drift pages to Airflow's UI. Every Airflow process imports this, so the pages load on first request."""

import asyncio
from importlib import import_module
from typing import Any
from urllib.parse import quote

from airflow.sdk.plugins_manager import AirflowPlugin

from drift_airflow.links import ROUTE, app_path
from drift_airflow.timetable import MonitorTimetable

_ICON = "data:image/svg+xml," + quote(
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke-width="2" stroke-linecap="round">'
    '<path stroke="#8b97ab" d="M1 20c5 0 4-15 8-15s3 15 8 15"/>'
    '<path stroke="#f07c2b" d="M7 20c5 0 4-15 8-15s3 15 8 15"/></svg>'
)


async def pages(scope: Any, receive: Any, send: Any) -> None:
    # In a thread, because the same event loop answers the heartbeats of running tasks.
    module = await asyncio.to_thread(import_module, "drift_airflow.ui.app")
    await module.app(scope, receive, send)


def _view(destination: str, route: str, path: str) -> dict[str, Any]:
    return {"name": "Drift", "icon": _ICON, "destination": destination, "url_route": route, "href": app_path() + path}


_APPS: list[Any] = [{"name": "Drift", "app": pages, "url_prefix": f"/{ROUTE}"}]
_VIEWS: list[Any] = [
    _view("nav", ROUTE, "/") | {"nav_top_level": True},
    _view("dag", f"{ROUTE}-charts", "/dags/{DAG_ID}"),
]


class DriftPlugin(AirflowPlugin):
    name = "drift"
    fastapi_apps = _APPS
    external_views = _VIEWS
    timetables = [MonitorTimetable]
