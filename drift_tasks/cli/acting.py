"""The commands of whoever is on call: incidents, and what to do about them."""

import getpass
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from drift_tasks.cli.options import DEFAULT_DB, Db, Format, Formatted, Name, Stored, stored_monitor
from drift_tasks.cli.terminal import print_rows, say
from drift_tasks.errors import ConfigError

if TYPE_CHECKING:
    from drift_tasks.history.actions import Action

IncidentId = Annotated[str, typer.Argument(metavar="ID", help="From the message, or from drift incidents.")]
Note = Annotated[str, typer.Option(metavar="TEXT", help="Why, for whoever looks next.")]
By = Annotated[str | None, typer.Option(metavar="NAME", show_default="your login", help="Who does it.")]
Undo = Annotated[bool, typer.Option("--undo", help="Take the last one back.")]


def incidents(
    name: Name,
    only_open: Annotated[bool, typer.Option("--open", help="Leave out those that are over.")] = False,
    db: Db = DEFAULT_DB,
    format: Formatted = Format.table,
) -> None:
    """List a monitor's incidents, the open ones first."""
    from drift_tasks.alerts.actions import actions_by_incident
    from drift_tasks.alerts.items import label
    from drift_tasks.history import queries

    with stored_monitor(db, name) as stored:
        found = queries.incidents(stored.history, name, open_only=only_open)
        recorded = actions_by_incident(stored.history, name)
        rows = []
        for row in sorted(found, key=lambda row: row.resolved_at is not None):
            own = recorded.get(row.id, [])
            done = "; ".join(action.describe(stored.zone, with_note=True) for action in own if not action.is_undone)
            rows.append({**row._asdict(), "what": label(f"{row.kind}:{row.name}"), "actions": done})
    if format is Format.table:
        shown = {"first_seen": "since", "last_seen": "last alert", "n_chunks": "chunks", "actions": "actions"}
        _print(rows, {"id": "id", "state": "state", "what": "what", **shown}, format, stored)
    else:
        about = ["id", "state", "kind", "name", "first_seen", "last_seen", "resolved_at", "snoozed_until"]
        _print(rows, {key: key for key in [*about, "n_chunks", "severity", "actions"]}, format, stored)
    if not rows:
        say(f"{name} has no {'open ' if only_open else ''}incidents.")


def ack(
    name: Name, incident: IncidentId, note: Note = "", by: By = None, undo: Undo = False, db: Db = DEFAULT_DB
) -> None:
    """Say that someone is on an incident. Its reminders stop."""
    from drift_tasks.alerts.actions import acknowledge

    with stored_monitor(db, name) as stored:
        if undo:
            return _undo_on_incident(stored, name, incident, "ack", by)
        action = acknowledge(stored.history, name, incident, by=_author(by), note=note)
    return say(
        f"Incident {action.incident_id} is {action.describe(stored.zone)}. "
        "People still hear if it gets much worse, and when it ends."
    )


def snooze(
    name: Name,
    incident: IncidentId,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="The first window to hear of again.")] = None,
    note: Note = "",
    by: By = None,
    undo: Undo = False,
    db: Db = DEFAULT_DB,
) -> None:
    """Hear nothing of an incident until a date, unless it ends."""
    from drift_tasks.alerts import actions
    from drift_tasks.config.schedule import parse_moment

    if not (until or undo):
        raise typer.BadParameter("say until when, such as --until 2026-04-01")
    with stored_monitor(db, name) as stored:
        if undo:
            return _undo_on_incident(stored, name, incident, "snooze", by)
        moment = parse_moment("--until", str(until), stored.zone)
        action = actions.snooze(stored.history, name, incident, moment, by=_author(by), note=note)
    return say(f"Incident {action.incident_id} is {action.describe(stored.zone)}.")


def accept(
    name: Name,
    column: Annotated[str, typer.Argument(metavar="COLUMN", help="A column, or a check such as row_count.")],
    since: Annotated[
        str | None,
        typer.Option("--from", metavar="DATE", show_default="the start of its incident", help="When the change began."),
    ] = None,
    note: Note = "",
    by: By = None,
    undo: Undo = False,
    db: Db = DEFAULT_DB,
) -> None:
    """Make a column's behaviour since a date its new normal. Past alerts stay."""
    from drift_tasks.alerts import actions
    from drift_tasks.config.schedule import local_time, parse_moment

    with stored_monitor(db, name) as stored:
        if undo:
            recorded = actions.actions_of(stored.history, name)
            action = _undo(stored, name, recorded, lambda one: one.name == column, f"acceptance of {column!r}", by)
            return say(
                f"The next live run scores the recent windows again. To score all now, run the monitor with "
                f"--start {shlex.quote(local_time(action.as_of, stored.zone))}."
            )
        moment = parse_moment("--from", since, stored.zone) if since is not None else None
        action = actions.accept(stored.history, name, column, moment, by=_author(by), note=note)
    assert action.since
    start, end = (local_time(edge, stored.zone) for edge in (action.since, action.as_of))
    return say(
        f"Accepted: from {end} on, {action.name} is compared with how it has been since {start}. Past alerts stay."
    )


def actions(name: Name, db: Db = DEFAULT_DB, format: Formatted = Format.table) -> None:
    """List who acknowledged, snoozed or accepted what, and when."""
    from drift_tasks.alerts.actions import actions_of

    with stored_monitor(db, name) as stored:
        rows = [action._asdict() for action in actions_of(stored.history, name)]
    keys = ["created_at", "author", "kind", "incident_id", "name", "since", "until", "undone_by", "undone_at", "note"]
    _print(rows, {key: key for key in keys}, format, stored)
    if not rows:
        say(f"Nobody has acted on {name}.")


def _undo_on_incident(stored: Stored, name: str, incident_id: str, kind: str, by: str | None) -> None:
    from drift_tasks.alerts.actions import actions_of, find_incident

    incident = find_incident(stored.history, name, incident_id)
    own = actions_of(stored.history, name, incident)
    _undo(stored, name, own, lambda one: one.kind == kind, f"{kind} of incident {incident.id}", by)


def _undo(
    stored: Stored, name: str, among: list["Action"], is_meant: Callable[["Action"], bool], what: str, by: str | None
) -> "Action":
    from drift_tasks.alerts.actions import undo

    meant = [action for action in among if is_meant(action) and not action.is_undone]
    if not meant:
        raise ConfigError(f"{name} has no {what} to undo. To list what was done: drift actions {name}")
    action = undo(stored.history, name, meant[-1].id, by=_author(by))
    say(f"Undone: {action.describe(stored.zone)}.")
    return action


def _author(by: str | None) -> str:
    try:
        return getpass.getuser() if by is None else by
    except KeyError, OSError:  # a container's user may have no name
        raise ConfigError("cannot tell who you are; pass --by NAME") from None


def _print(rows: list[dict[str, Any]], headers: dict[str, str], format: Format, stored: Stored) -> None:
    import pyarrow as pa

    print_rows(pa.table({header: [row[key] for row in rows] for key, header in headers.items()}), format, stored.zone)
