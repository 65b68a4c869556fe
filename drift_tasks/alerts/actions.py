"""Acknowledging, snoozing and accepting. They need only history, and what they refuse changes nothing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from drift_tasks.alerts.tracking import stored_chunks, update_incidents
from drift_tasks.config.alerts import Alerts
from drift_tasks.config.schedule import local_time
from drift_tasks.engine.records import Summary
from drift_tasks.errors import ConfigError, suggestion
from drift_tasks.history import actions, database, incident_ids, listing, queries, tables
from drift_tasks.history.actions import NEVER_ACCEPTED, Action
from drift_tasks.history.incident_ids import Issued
from drift_tasks.history.rollup import MULTIVARIATE, due_to_muted, split_subject, subject_of
from drift_tasks.history.store import History
from drift_tasks.history.tables import chunks, now, results

_LONGEST_NOTE, _LONGEST_AUTHOR = 1_000, 200
_LEAST_SHARE = 1 / 4
"""Of a rise in reconstruction error. A column that has changed shares the blame with those that it moved with."""


def find_incident(history: History, name: str, incident_id: str) -> Any:
    """Its row of `drift_incidents`. The id of an incident that has merged into another finds that one."""
    queries.monitor(history, name)
    with history.reading() as connection:
        return _find(connection, name, incident_id)


def actions_of(history: History, name: str, incident: Any = None) -> list[Action]:
    """Oldest first, with those that were undone. Given a row of `drift_incidents`, those that bear on it."""
    if incident is not None:
        return actions_by_incident(history, name).get(incident.id, [])
    with history.reading() as connection:
        return actions.recorded(connection, name)


def actions_by_incident(history: History, name: str) -> dict[str, list[Action]]:
    """By the id of each incident."""
    with history.reading() as connection:
        recorded, found = actions.recorded(connection, name), _with_ids(connection, name)

    def closes(action: Action, incident: Any) -> bool:
        is_open = incident.first_seen < action.as_of <= (incident.resolved_at or action.as_of)
        return is_open and action.accepts(f"{incident.kind}:{incident.name}")

    return {row.id: [one for one in recorded if one.incident_id in ids or closes(one, row)] for row, ids in found}


def can_accept(incident: Any) -> bool:
    return incident.resolved_at is None and incident.kind not in NEVER_ACCEPTED


def acknowledge(history: History, name: str, incident_id: str, *, by: str, note: str = "") -> Action:
    """Someone is on it: no more reminders. People still hear if it gets much worse, and when it ends."""
    with _acting(history, name) as (connection, _):
        return _record(connection, name, "ack", by, note, incident_id=_find(connection, name, incident_id).id)


def snooze(history: History, name: str, incident_id: str, until: datetime, *, by: str, note: str = "") -> Action:
    """Nothing but its end is told of the windows before `until`. If it goes on after that, people are reminded."""
    with _acting(history, name) as (connection, zone):
        incident, latest = _find(connection, name, incident_id), _latest_end(connection, name)
        if incident.resolved_at:
            raise ConfigError(f"incident {incident.id} has been over since {local_time(incident.resolved_at, zone)}")
        if until <= latest:
            raise ConfigError(f"the windows up to {local_time(latest, zone)} are scored already; snooze until later")
        return _record(connection, name, "snooze", by, note, incident_id=incident.id, until=until)


def accept(history: History, name: str, column: str, since: datetime | None, *, by: str, note: str = "") -> Action:
    """The column's behaviour from `since` to the latest window is its normal for the windows after that.

    Without `since`, it is the start of the column's open incident.
    `column` may also be a check of whole chunks, such as row_count. The next run learns the normal from the source.
    """
    with _acting(history, name) as (connection, zone):
        latest = _latest_end(connection, name)
        own = sa.select(*chunks.c["id", "baseline_id", "window_start", "chunk_start"]).filter_by(monitor=name)
        own = own.where(chunks.c.n_rows > 0).order_by(*chunks.c["window_end", "chunk_start"])
        scored = connection.execute(own).all()
        if not scored:
            raise ConfigError(f"{name} has scored no rows yet")
        given, column = column, _acceptable(connection, name, column, scored[-1].id)
        since = since or _start_of_incident(connection, name, given)
        span = [chunk for chunk in scored if chunk.chunk_start >= since]
        if not span:
            raise ConfigError(
                f"{name} has scored no rows from {local_time(since, zone)} on, so there is nothing to accept. "
                f"Its latest window ends at {local_time(latest, zone)}."
            )
        fixed = sa.select(tables.baselines.c.reference_end).filter_by(
            monitor=name, id=span[-1].baseline_id, rolling=False
        )
        first = min(scored[0].window_start, scored[0].chunk_start, connection.scalar(fixed) or latest)
        if since < first:
            raise ConfigError(f"the windows of {name} begin at {local_time(first, zone)}; accept from then or later")
        accepted = [column, *(one.name for one in actions.in_force(connection, name) if one.name)]
        driven = [] if column in _checks(connection, span[-1].id) else _driven(connection, span, accepted)
        described = {"name": column, "since": since, "driven": driven, "baseline_id": span[-1].baseline_id}
        return _record(connection, name, "accept", by, note, **described)


def undo(history: History, name: str, action_id: int, *, by: str) -> Action:
    """The windows that were judged by an acceptance are scored again by the next live run."""
    with _acting(history, name) as (connection, _):
        action = next((one for one in actions.recorded(connection, name) if one.id == action_id), None)
        if action is None:
            raise ConfigError(f"{name} has no action {action_id}")
        if action.is_undone:
            raise ConfigError(f"{action.undone_by} has undone that already")
        author, moment = _author(by), now()
        connection.execute(tables.actions.update().filter_by(id=action_id).values(undone_by=author, undone_at=moment))
        if action.kind == "accept":
            judged = chunks.update().filter_by(monitor=name).where(chunks.c.window_start >= action.as_of)
            connection.execute(judged.values(is_stale=True))
        return action._replace(undone_by=author, undone_at=moment)


@contextmanager
def _acting(history: History, name: str) -> Iterator[tuple[sa.Connection, ZoneInfo]]:
    listed = queries.monitor(history, name)
    with database.writing(history.engine, name) as connection:
        yield connection, ZoneInfo(listed.timezone)
        update_incidents(connection, name, stored_chunks(connection, name), Alerts(**listed.alerts or {}))


def _record(connection: sa.Connection, name: str, kind: str, by: str, note: str, /, **described: Any) -> Action:
    values = {"kind": kind, "author": _author(by), "note": _line("note", note, _LONGEST_NOTE), **described}
    values |= {"monitor": name, "created_at": now(), "as_of": _latest_end(connection, name)}
    insert = tables.actions.insert().values(values).returning(*tables.actions.c[Action._fields])
    return Action(*connection.execute(insert).one())


def _author(by: str) -> str:
    if author := _line("name", by, _LONGEST_AUTHOR):
        return author
    raise ConfigError("an action needs the name of who took it")


def _line(what: str, text: str, longest: int) -> str:
    if len(text) > longest:
        raise ConfigError(f"the {what} has {len(text):,} characters, and may have {longest:,}")
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())


def _latest_end(connection: sa.Connection, name: str) -> datetime:
    if latest := listing.latest_end(connection, name):
        return latest
    raise ConfigError(f"{name} has no results yet")


def _with_ids(connection: sa.Connection, name: str) -> list[tuple[Any, list[str]]]:
    """Each incident's row, and all its ids."""
    rows = connection.execute(tables.incidents.select().filter_by(monitor=name).order_by("first_seen")).all()
    spans = [Issued(row.id, f"{row.kind}:{row.name}", row.first_seen, row.last_seen) for row in rows]
    return list(zip(rows, incident_ids.ids_of(spans, incident_ids.issued(connection, name).values()), strict=True))


def _find(connection: sa.Connection, name: str, incident_id: str) -> Any:
    incident_id = incident_id.strip().lower()
    for row, ids in _with_ids(connection, name):
        if incident_id in (row.id, *ids):
            return row
    if incident_id not in incident_ids.issued(connection, name):
        raise ConfigError(f"{name} has no incident {incident_id!r}. To list them: drift incidents {name}")
    raise ConfigError(f"incident {incident_id} is gone: its windows were scored again or pruned, or it was muted")


def _start_of_incident(connection: sa.Connection, name: str, column: str) -> datetime:
    """If the column has several, the change that began last is the one that it shows now."""
    starts = sa.select(sa.func.max(tables.incidents.c.first_seen))
    if start := connection.scalar(starts.filter_by(monitor=name, name=column, resolved_at=None)):
        return start
    raise ConfigError(f"{column!r} has no open incident, so say from when to accept it, with --from")


def _subjects(connection: sa.Connection, chunk_id: int) -> list[tuple[str, str]]:
    query = sa.select(*results.c["metric", "feature", "segment"]).filter_by(chunk_id=chunk_id)
    return [split_subject(subject_of(row.metric, row.feature, "ok", row.segment)) for row in connection.execute(query)]


def _checks(connection: sa.Connection, chunk_id: int) -> set[str]:
    return {about for kind, about in _subjects(connection, chunk_id) if kind == "chunk"}


def _acceptable(connection: sa.Connection, name: str, column: str, chunk_id: int) -> str:
    """The column or check that is meant. A segment stands for its column."""
    kinds = {about: kind for kind, about in _subjects(connection, chunk_id)}
    troubles = connection.execute(sa.select(chunks.c.troubles).filter_by(id=chunk_id)).scalar_one()
    kinds = {about: kind for kind, about in map(split_subject, troubles)} | kinds
    segments = connection.execute(
        sa.select(*tables.incidents.c["name", "kind"]).filter_by(monitor=name, kind="segment")
    )
    kinds = dict(segments.all()) | kinds
    if column not in kinds:
        raise ConfigError(f"{name} watches no column or check {column!r}.{suggestion(column, kinds)}")
    if f"error:{column}" in troubles:
        raise ConfigError(f"{column!r} cannot be scored, so it has no behaviour to accept. Mend it, or ignore it.")
    if kinds[column] == "performance":
        raise ConfigError("a loss of performance cannot be accepted. Snooze its incident, or move the reference.")
    return column.partition("=")[0] if kinds[column] == "segment" else column


def _driven(connection: sa.Connection, span: Sequence[Any], accepted: list[str]) -> list[str]:
    """The checks of whole rows, but for those that mostly alert because of other columns than the accepted ones."""
    ids = [chunk.id for chunk in span]
    alerts, summaries = defaultdict(list), defaultdict(list)
    for row in connection.execute(results.select().where(results.c.chunk_id.in_(ids)).filter_by(status="alert")):
        alerts[row.chunk_id].append(row._mapping)
    stored = tables.summaries
    for row in connection.execute(stored.select().where(stored.c.chunk_id.in_(ids)).filter_by(feature="")):
        summaries[row.chunk_id].append(Summary(row.segment, None, "", row.data))
    repeats = {one: due_to_muted(rows, summaries[one], accepted, _LEAST_SHARE) for one, rows in alerts.items()}
    driven = []
    for metric in MULTIVARIATE:
        alerting = [one for one, rows in alerts.items() if any(row["metric"] == metric for row in rows)]
        if 2 * sum(subject_of(metric, "", "alert") in repeats[one] for one in alerting) >= len(alerting):
            driven.append(metric)
    return driven
