"""The routes. Airflow leaves a plugin's routes public, so the whole application asks for its login."""

import logging
from datetime import UTC, datetime
from mimetypes import guess_type
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import AccessView
from airflow.api_fastapi.core_api.security import get_user
from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import RedirectResponse, StreamingResponse
from sqlalchemy.exc import DBAPIError
from starlette.exceptions import HTTPException

from drift_airflow.links import ROUTE, airflow_path
from drift_airflow.ui import acting
from drift_airflow.ui.access import Visible, VisibleDep, dag_id_of
from drift_airflow.ui.fates import failure_links
from drift_airflow.ui.responses import FILES, HEADERS, HOME, message, monitor_path, page
from drift_tasks.alerts.actions import find_incident
from drift_tasks.errors import ConfigError
from drift_tasks.history.database import NoHistoryError
from drift_tasks.report import downloads, pages
from drift_tasks.report.markup import render
from drift_tasks.report.selection import Selection
from drift_tasks.report.site import Site
from drift_tasks.report.view import View

log = logging.getLogger(__name__)

app = FastAPI(dependencies=[Depends(get_user)], openapi_url=None, redirect_slashes=False)
app.include_router(acting.router)


@app.get("/")
def overview(visible: VisibleDep) -> Response:
    return page("Monitors", pages.overview(visible.history, visible.monitors, _site(visible, visible.monitors)))


@app.get("/dags/{dag_id}")
def dag_tab(dag_id: str, visible: VisibleDep) -> Response:
    own = [monitor for monitor in visible.monitors if dag_id_of(monitor) == dag_id]
    if not own:
        text = "If this DAG has drift tasks, their charts appear here after its first run."
        return message("No drift results for this DAG", text, 200)
    if len(own) == 1:
        return RedirectResponse(monitor_path(own[0].name), headers=HEADERS)
    return page(dag_id, pages.overview(visible.history, own, _site(visible, own)))


@app.get("/open/{name}")
def entrance(name: str, request: Request, visible: VisibleDep, incident: str = "") -> Response:
    """Where links from messages and tasks lead: inside Airflow's UI if that shows the user plugins, else outside it."""
    address = f"{monitor_path(visible.monitor(name).name)}?{View(incident=incident).query}".removesuffix("?")
    is_phone = "Mobi" in request.headers.get("User-Agent", "")  # Airflow's navigation would take a fifth of its width
    if not is_phone and get_auth_manager().is_authorized_view(access_view=AccessView.PLUGINS, user=visible.user):
        address = f"{airflow_path()}/plugin/{ROUTE}{address}"  # the UI frames the path that follows a view's route
    return RedirectResponse(address, headers=HEADERS)


@app.get("/monitors/{name}")
def monitor(name: str, request: Request, visible: VisibleDep) -> Response:
    view, selection = _select(visible, name, request)
    found = selection.monitor
    token = visible.token(found) if view.incident and visible.may_edit(found) else None
    return page(name, pages.MonitorPages(selection, _site(visible, [found], token)).render(view))


@app.get("/monitors/{name}/measurements.csv")
def download(name: str, request: Request, visible: VisibleDep) -> Response:
    view, selection = _select(visible, name, request)
    pieces = downloads.csv_pieces(selection, view.segment, view.feature or None)
    headers = HEADERS | {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(pieces, media_type="text/csv", headers=headers)


@app.get("/static/{version}/{name}")
def static(version: str, name: str) -> Response:
    if name not in FILES:
        raise HTTPException(404, "There is no such file.")
    headers = HEADERS | {"Cache-Control": "private, max-age=31536000, immutable"}
    return Response(FILES[name], media_type=guess_type(name)[0], headers=headers)


@app.exception_handler(HTTPException)
def refused(request: Request, error: HTTPException) -> Response:
    if error.status_code in (401, 403):  # a program sees the status, and a browser goes on to log in
        back = urlencode({"next": f"{request.url.path}?{request.url.query}".removesuffix("?")})
        headers = HEADERS | {"Refresh": f"0; url={airflow_path()}/api/v2/auth/login?{back}"}
        return Response("Log in to Airflow to see this page.", error.status_code, headers, "text/plain")
    return message("This page cannot be shown", error.detail, error.status_code)


@app.exception_handler(NoHistoryError)
def no_history(request: Request, error: NoHistoryError) -> Response:
    return page("Monitors", render("overview.html", states=[]))


@app.exception_handler(ConfigError)
@app.exception_handler(ConnectionError)
@app.exception_handler(DBAPIError)
def unavailable(request: Request, error: Exception) -> Response:
    log.error("The drift history cannot be read: %s", getattr(error, "orig", error))
    text = "Check the connection drift_history and its database. The API server's log has the cause."
    return message("The history cannot be read", text, 503)


def _select(visible: Visible, name: str, request: Request) -> tuple[View, Selection]:
    found = visible.monitor(name)
    try:
        view = View.from_query(request.query_params)
    except ConfigError as error:
        raise HTTPException(400, str(error)) from None
    if not view.incident:
        return view, Selection(visible.history, found, *view.span(ZoneInfo(found.timezone)), view.n_chunks)
    try:
        incident = find_incident(visible.history, name, view.incident)
    except ConfigError:  # an old message may name one that is gone, which its page then says
        return view, Selection(visible.history, found, None, None, 1)
    return View(incident=incident.id, chunk=view.chunk), Selection.around(visible.history, found, incident)


def _site(visible: Visible, monitors: list[Any], token: str | None = None) -> Site:
    now = datetime.now(UTC)
    return Site(now, lambda view: f"?{view.query}", HOME, visible.fates(monitors), failure_links, token)
