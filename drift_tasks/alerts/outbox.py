"""Turns what runs have stored into incidents and messages. Nothing is sent from here."""

import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from drift_tasks.alerts import evidence
from drift_tasks.alerts.digest import Digest, Item, shorten
from drift_tasks.alerts.incidents import Chunk, Incident, find_incidents
from drift_tasks.alerts.items import label, make_items, period
from drift_tasks.alerts.news import Change, Notice, find_news
from drift_tasks.config import Monitor, Window
from drift_tasks.history import tables
from drift_tasks.history.rollup import BROKEN, FAULTS, split_subject
from drift_tasks.history.secrets import scrub
from drift_tasks.history.store import History
from drift_tasks.history.tables import deliveries, digests, monitors, notices, now, outbox

# An entry outlives its alert step, because a run that finishes late can make it the start of a new incident.
_OUTBOX_LIFETIME = timedelta(days=3)


@dataclass(frozen=True)
class Outcome:
    digest: Digest | None
    """The run's message, also if an earlier try wrote it."""
    is_new: bool
    drifting: list[str]
    """The columns and checks whose alerts in this run belong to an incident, new or not."""
    faults: list[str]
    """The same for missing data and for columns that cannot be scored."""


def announce(
    history: History,
    monitor: Monitor,
    run_id: str,
    channels: Collection[str],
    *,
    notify: bool,
    page_url: str | None = None,
    span: Window | None = None,
) -> Outcome:
    """Bring the incidents up to date. With `notify`, queue one message for the channels if there is news.

    The run answers for the windows that it stored, and for all that end in its `span`, whichever run stored them.
    """
    name = str(monitor.name)
    with history.writing(monitor) as connection:
        query = sa.select(*tables.chunks.c[Chunk._fields]).filter_by(monitor=name)
        chunks = [Chunk(*row) for row in connection.execute(query.order_by("chunk_start", "chunk_index"))]
        incidents = find_incidents(chunks, monitor.alerts)
        _store_incidents(connection, name, incidents)
        own = [
            chunk for chunk in chunks if chunk.run_id == run_id or (span and span.start < chunk.window_end <= span.end)
        ]
        _clear_failure(connection, name)
        changes = _take_news(connection, monitor, chunks, incidents) if notify else []
        if changes:
            described = [change.evidence for change in changes if change.evidence]
            digest = _compose(connection, monitor, changes, incidents, described or own, run_id=run_id, url=page_url)
            _queue(connection, digest, channels)
        latest = sa.select(digests.c.content).filter_by(monitor=name, run_id=run_id).order_by(sa.desc("created_at"))
        content = connection.scalar(latest.limit(1))

    own_ids = {chunk.id for chunk in own}
    found = [split_subject(one.subject) for one in incidents if any(chunk.id in own_ids for chunk in one.chunks)]
    return Outcome(
        digest=Digest.model_validate(content) if content else None,
        is_new=bool(changes),
        drifting=sorted({name for kind, name in found if kind not in FAULTS}),
        faults=sorted({name for kind, name in found if kind in FAULTS}),
    )


def announce_failure(
    history: History,
    monitor: Monitor,
    run_id: str,
    error: str,
    channels: Collection[str],
    *,
    notify: bool,
    page_url: str | None = None,
) -> None:
    """Record that the monitor broke. With `notify`, queue a message, unless people know that it is broken."""
    name, reason = str(monitor.name), scrub(error)
    with history.writing(monitor) as connection:
        connection.execute(monitors.update().filter_by(name=name).values(failure=reason, failed_at=now()))
        known = {"monitor": name, "subject": BROKEN, "resolved": False}
        if not notify or connection.scalar(sa.select(notices.c.id).filter_by(**known)):
            return
        connection.execute(notices.insert().values(chunk_start=now(), severity=1, **known))
        lines = [shorten(line.removeprefix("- "), 500) for line in reason.splitlines() if line.strip()]
        item = Item(state="opened", kind="broken", title="The monitor is broken", when=f"run {run_id}", lines=lines)
        digest = Digest(id=uuid.uuid4().hex, monitor=name, run_id=run_id, period="", items=[item], url=page_url)
        _queue(connection, digest, channels)


def _clear_failure(connection: sa.Connection, name: str) -> None:
    """Only a window stored since the failure shows that the monitor works."""
    last_stored = sa.select(sa.func.max(tables.chunks.c.stored_at)).filter_by(monitor=name).scalar_subquery()
    recovered = monitors.update().filter_by(name=name).where(monitors.c.failed_at < last_stored)
    connection.execute(recovered.values(failure=None, failed_at=None))


def _store_incidents(connection: sa.Connection, name: str, incidents: Sequence[Incident]) -> None:
    connection.execute(tables.incidents.delete().filter_by(monitor=name))
    rows = [
        {
            **dict(zip(("kind", "name"), split_subject(incident.subject), strict=True)),
            "first_seen": incident.first_seen,
            "last_seen": incident.last_seen,
            "resolved_at": incident.resolved_at,
            "n_chunks": len(incident.chunks),
            "severity": max(map(incident.severity, incident.chunks)),
        }
        for incident in incidents
    ]
    if rows:
        connection.execute(tables.incidents.insert().values(monitor=name), rows)


def _take_news(
    connection: sa.Connection, monitor: Monitor, chunks: Sequence[Chunk], incidents: Sequence[Incident]
) -> list[Change]:
    """The changes that people have not heard of, which from now on count as told."""
    name = monitor.name
    posted = connection.execute(sa.select(*outbox.c["subjects", "chunk_start"]).filter_by(monitor=name))
    live = {(subject, start) for subjects, start in posted for subject in subjects}
    connection.execute(outbox.delete().filter_by(monitor=name).where(outbox.c.posted_at < now() - _OUTBOX_LIFETIME))
    sent = sa.select(*notices.c[Notice._fields]).filter_by(monitor=name)
    if connection.scalar(sa.select(monitors.c.failure).filter_by(name=name)) is not None:
        sent = sent.where(notices.c.subject != BROKEN)
    changes = find_news(chunks, incidents, [Notice(*row) for row in connection.execute(sent)], live, monitor.alerts)

    closed = [notice.id for change in changes for notice in change.closes]
    connection.execute(notices.update().where(notices.c.id.in_(closed)).values(resolved=True))
    told = [
        {
            "subject": change.subject,
            "chunk_start": change.incident.last_seen,
            "severity": change.incident.severity(change.evidence or change.incident.chunks[-1]),
            "resolved": change.incident.resolved_at is not None,
        }
        for change in changes
        if change.incident
    ]
    if told:
        connection.execute(notices.insert().values(monitor=name), told)
    return changes


def _compose(
    connection: sa.Connection,
    monitor: Monitor,
    changes: Sequence[Change],
    incidents: Sequence[Incident],
    chunks: Sequence[Chunk],
    **given: Any,
) -> Digest:
    name = str(monitor.name)
    active = {change.subject for change in changes if change.state != "resolved"}
    # "Resolved" beside "New" for one column would only confuse.
    shown = [change for change in changes if change.state != "resolved" or change.subject not in active]
    items = make_items(evidence.gather(connection, shown), monitor)
    still_open = [one.subject for one in incidents if not one.resolved_at and one.subject not in active]
    newest = max(chunks, key=lambda chunk: chunk.chunk_start, default=None)
    return Digest(
        id=uuid.uuid4().hex,
        monitor=name,
        period=period(chunks, monitor) if chunks else "",
        items=items,
        performance=evidence.estimated_performance(connection, name, newest) if newest else "",
        still_open=[label(subject) for subject in still_open],
        drift_began=any(item.state == "opened" and item.kind not in FAULTS for item in items),
        **given,
    )


def _queue(connection: sa.Connection, digest: Digest, channels: Collection[str]) -> None:
    described = {"id": digest.id, "monitor": digest.monitor, "run_id": digest.run_id, "created_at": now()}
    connection.execute(digests.insert().values(content=digest.model_dump(mode="json"), **described))
    for channel in channels:
        connection.execute(deliveries.insert().values(digest_id=digest.id, channel=channel, attempts=0))
