"""The routes. Airflow leaves a plugin's routes public, so the whole application asks for its login."""

import hashlib
import logging
from datetime import datetime, timezone
from mimetypes import guess_type
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import AccessView
from airflow.api_fastapi.core_api.security import GetUserDep, get_user
from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse, StreamingResponse
from markupsafe import Markup
from sqlalchemy.exc import DBAPIError
from starlette.exceptions import HTTPException

from drift_airflow.links import ROUTE, airflow_path, app_path
from drift_airflow.ui.access import Visible, VisibleDep, dag_id_of
from drift_tasks.errors import ConfigError
from drift_tasks.history.database import NoHistoryError
from drift_tasks.report import pages
from drift_tasks.report.markup import ASSETS, POLICY, render
from drift_tasks.report.selection import Selection
from drift_tasks.report.view import View

log = logging.getLogger(__name__)

_HOME = f"{app_path()}/"
_FILES = {name: file.read_bytes() for name, file in ASSETS.items()}
_STATIC = f"{_HOME}static/{hashlib.sha256(b''.join(_FILES.values())).hexdigest()[:12]}/"
_HEADERS = {
    "Content-Security-Policy": f"{POLICY}; script-src 'self'; form-action 'self'; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

app = FastAPI(dependencies=[Depends(get_user)], openapi_url=None, redirect_slashes=False)


@app.get("/")
def overview(visible: VisibleDep) -> Response:
    return _page(
        "Monitors", pages.overview(visible.history, visible.monitors, _now(), _HOME, visible.fates(visible.monitors))
    )


@app.get("/dags/{dag_id}")
def dag_tab(dag_id: str, visible: VisibleDep) -> Response:
    own = [monitor for monitor in visible.monitors if dag_id_of(monitor) == dag_id]
    if not own:
        text = "If this DAG has drift tasks, their charts appear here after its first run."
        return _message("No drift results for this DAG", text, 200)
    if len(own) == 1:
        return RedirectResponse(f"{_HOME}monitors/{own[0].name}", headers=_HEADERS)
    return _page(dag_id, pages.overview(visible.history, own, _now(), _HOME, visible.fates(own)))


@app.get("/open/{name}")
def entrance(name: str, user: GetUserDep, visible: VisibleDep) -> Response:
    """Where links from messages and tasks lead: inside Airflow's UI if that shows the user plugins, else outside it."""
    address = f"{_HOME}monitors/{visible.monitor(name).name}"
    if get_auth_manager().is_authorized_view(access_view=AccessView.PLUGINS, user=user):
        address = f"{airflow_path()}/plugin/{ROUTE}{address}"  # the UI frames the path that follows a view's route
    return RedirectResponse(address, headers=_HEADERS)


@app.get("/monitors/{name}")
def monitor(name: str, request: Request, visible: VisibleDep) -> Response:
    view, selection = _select(visible, name, request)
    fates = visible.fates([selection.monitor])
    return _page(
        name, pages.MonitorPages(selection, _now(), lambda other: f"?{other.query}", _HOME, fates).render(view)
    )


@app.get("/monitors/{name}/measurements.csv")
def download(name: str, request: Request, visible: VisibleDep) -> Response:
    view, selection = _select(visible, name, request)
    pieces = pages.csv_pieces(selection, segment=view.segment, feature=view.feature or None)
    headers = _HEADERS | {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(pieces, media_type="text/csv", headers=headers)


@app.get("/static/{version}/{name}")
def static(version: str, name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404, "There is no such file.")
    headers = _HEADERS | {"Cache-Control": "private, max-age=31536000, immutable"}
    return Response(_FILES[name], media_type=guess_type(name)[0], headers=headers)


@app.exception_handler(HTTPException)
def refused(request: Request, error: HTTPException) -> Response:
    if error.status_code in (401, 403):  # a program sees the status, and a browser goes on to log in
        back = urlencode({"next": f"{request.url.path}?{request.url.query}".removesuffix("?")})
        headers = _HEADERS | {"Refresh": f"0; url={airflow_path()}/api/v2/auth/login?{back}"}
        return Response("Log in to Airflow to see this page.", error.status_code, headers, "text/plain")
    return _message("This page cannot be shown", error.detail, error.status_code)


@app.exception_handler(NoHistoryError)
def no_history(request: Request, error: NoHistoryError) -> Response:
    return _page("Monitors", render("overview.html", states=[]))


@app.exception_handler(ConfigError)
@app.exception_handler(ConnectionError)
@app.exception_handler(DBAPIError)
def unavailable(request: Request, error: Exception) -> Response:
    log.error("The drift history cannot be read: %s", getattr(error, "orig", error))
    text = "Check the connection drift_history and its database. The API server's log has the cause."
    return _message("The history cannot be read", text, 503)


def _select(visible: Visible, name: str, request: Request) -> tuple[View, Selection]:
    found = visible.monitor(name)
    try:
        view = View.from_query(request.query_params)
    except ConfigError as error:
        raise HTTPException(400, str(error)) from None
    return view, Selection(visible.history, found, *view.span(ZoneInfo(found.timezone)), view.n_chunks)


def _message(heading: str, text: Any, status: int) -> Response:
    return _page(heading, render("message.html", heading=heading, text=text, home=_HOME), status)


def _page(title: str, content: Markup, status: int = 200) -> Response:
    return HTMLResponse(render("page.html", title=title, content=content, static=_STATIC), status, _HEADERS)


def _now() -> datetime:
    return datetime.now(timezone.utc)
