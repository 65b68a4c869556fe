"""Keeps `drift_incidents` true to the stored chunks and to what people did."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from drift_tasks.alerts.incidents import Chunk, Incident, find_incidents
from drift_tasks.config.alerts import Alerts
from drift_tasks.history import actions, incident_ids, tables
from drift_tasks.history.rollup import split_subject


def stored_chunks(connection: sa.Connection, name: str) -> list[Chunk]:
    query = sa.select(*tables.chunks.c[Chunk._fields]).filter_by(monitor=name)
    return [Chunk(*row) for row in connection.execute(query.order_by("window_end", "chunk_start", "chunk_index"))]


def update_incidents(connection: sa.Connection, name: str, chunks: Sequence[Chunk], settings: Alerts) -> list[Incident]:
    """The monitor's lock must be held."""
    done = actions.in_force(connection, name)
    incidents = find_incidents(chunks, settings, done)
    for incident, ids in zip(incidents, incident_ids.assign(connection, name, incidents), strict=True):
        incident.id, incident.actions = ids[0], [action for action in done if action.incident_id in ids]
    connection.execute(tables.incidents.delete().filter_by(monitor=name))
    if rows := [_row(incident, chunks[-1].window_end) for incident in incidents]:
        connection.execute(tables.incidents.insert().values(monitor=name), rows)
    return incidents


def _row(incident: Incident, latest_end: datetime) -> dict[str, Any]:
    kind, name = split_subject(incident.subject)
    until = incident.snoozed_until
    if incident.resolved_at:
        state = "accepted" if incident.accepted else "resolved"
    else:
        state = "snoozed" if until and until > latest_end else "acknowledged" if incident.acknowledged else "open"
    return {
        "id": incident.id,
        "kind": kind,
        "name": name,
        "first_seen": incident.first_seen,
        "last_seen": incident.last_seen,
        "resolved_at": incident.resolved_at,
        "n_chunks": len(incident.chunks),
        "severity": max(map(incident.severity, incident.chunks)),
        "state": state,
        "snoozed_until": until if state == "snoozed" else None,
    }
