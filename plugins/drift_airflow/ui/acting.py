"""The forms that acknowledge, snooze and accept an incident, and undo that."""

from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Form, Response
from fastapi.responses import RedirectResponse

from drift_airflow.ui.access import Visible, VisibleDep
from drift_airflow.ui.responses import HEADERS, message, monitor_path
from drift_tasks.alerts import actions
from drift_tasks.config.periods import to_utc
from drift_tasks.errors import ConfigError
from drift_tasks.report.view import View, read_count, read_day

router = APIRouter()
Field = Annotated[str, Form()]


@router.post("/monitors/{name}/incidents/{incident_id}/{verb}")
def act(
    name: str,
    incident_id: str,
    verb: Literal["ack", "snooze", "accept", "undo"],
    visible: VisibleDep,
    token: Field = "",
    note: Field = "",
    until: Field = "",
    action: Field = "",
) -> Response:
    monitor = visible.monitor(name)
    back = f"{monitor_path(name)}?{View(incident=incident_id).query}"
    # Not an HTTPException, whose 403 would send a browser to log in again.
    if not visible.may_edit(monitor):
        return message("Nothing was changed", "You need the right to edit this monitor's DAG.", 403, back)
    if not visible.is_own_token(monitor, token):
        return message("Nothing was changed", "The request did not come from this page. Load it again.", 403, back)
    try:
        _perform(visible, monitor, incident_id, verb, note, until, action)
    except ConfigError as error:
        return message("Nothing was changed", str(error), 400, back)
    return RedirectResponse(f"{back}#act", 303, HEADERS)


def _perform(visible: Visible, monitor: Any, incident_id: str, verb: str, note: str, until: str, action: str) -> None:
    history, name, by = visible.history, monitor.name, visible.user.get_name()
    incident = actions.find_incident(history, name, incident_id)
    if verb == "undo":
        actions.undo(history, name, read_count(action), by=by)
    elif incident.resolved_at:  # as when two people press a button, or one presses it twice
        raise ConfigError(f"This incident is {incident.state} already.")
    elif verb == "ack":
        actions.acknowledge(history, name, incident.id, by=by, note=note)
    elif verb == "snooze":
        actions.snooze(
            history, name, incident.id, to_utc(read_day(until), ZoneInfo(monitor.timezone)), by=by, note=note
        )
    elif actions.can_accept(incident):
        actions.accept(history, name, incident.name, incident.first_seen, by=by, note=note)
    else:
        raise ConfigError("A fault or a loss of performance cannot be accepted.")
