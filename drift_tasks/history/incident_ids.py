"""The ids that incidents have been given. Incidents are worked out anew after every run, and their ids must stay."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from typing import Protocol

import sqlalchemy as sa

from drift_tasks.config.monitor import short_hash
from drift_tasks.history.tables import incident_ids

_LENGTH = 8


class Span(Protocol):
    @property
    def subject(self) -> str: ...
    @property
    def first_seen(self) -> datetime: ...
    @property
    def last_seen(self) -> datetime: ...


@dataclass(frozen=True)
class Issued:
    """A row of `drift_incident_ids`: an id, and the alerts that it last stood for."""

    id: str
    subject: str
    first_seen: datetime
    last_seen: datetime


def new_id(name: str, subject: str, first_seen: datetime, attempt: int = 0) -> str:
    return short_hash([name, subject, first_seen.timestamp(), attempt])[:_LENGTH]


def issued(connection: sa.Connection, name: str) -> dict[str, Issued]:
    query = sa.select(*incident_ids.c["id", "subject", "first_seen", "last_seen"]).filter_by(monitor=name)
    return {row.id: Issued(*row) for row in connection.execute(query)}


def ids_of(incidents: Sequence[Span], known: Iterable[Issued]) -> list[list[str]]:
    """For each incident, the ids that stand for any of its time, its own first. Those of a subject are oldest first.

    When incidents merge or split, an id stays with the latest part, which is the one that people are dealing with.
    """
    places = defaultdict(list)
    for place, incident in enumerate(incidents):
        places[incident.subject].append(place)
    unchanged = {(one.subject, one.first_seen, one.last_seen): place for place, one in enumerate(incidents)}
    found: list[list[str]] = [[] for _ in incidents]
    for one in sorted(known, key=lambda one: (-one.last_seen.timestamp(), one.first_seen, one.id)):
        own = places[one.subject]
        while own and incidents[own[-1]].first_seen > one.last_seen:
            own.pop()
        # After a change of `chunk`, an incident's long chunk may reach back over an earlier incident.
        if (same := unchanged.get((one.subject, one.first_seen, one.last_seen))) is not None:
            found[same].append(one.id)
        elif own and incidents[own[-1]].last_seen >= one.first_seen:
            found[own[-1]].append(one.id)
    return found


def assign(connection: sa.Connection, name: str, incidents: Sequence[Span]) -> list[list[str]]:
    """Like `ids_of`, with a new id for each incident that has none. The monitor's lock must be held."""
    known = issued(connection, name)
    found = ids_of(incidents, known.values())
    for incident, ids in zip(incidents, found, strict=True):
        if not ids:
            candidates = (new_id(name, incident.subject, incident.first_seen, attempt) for attempt in count())
            ids.append(next(one for one in candidates if one not in known))
        current = Issued(ids[0], incident.subject, incident.first_seen, incident.last_seen)
        if current.id not in known:
            connection.execute(incident_ids.insert().values(monitor=name, **vars(current)))
        elif current != known[current.id]:
            connection.execute(incident_ids.update().filter_by(monitor=name, id=current.id).values(vars(current)))
        known[current.id] = current
    return found
