"""Turns what runs have stored into incidents and messages. Nothing is sent from here."""

import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from drift_tasks.alerts.composing import FEW_ROWS, compose
from drift_tasks.alerts.digest import Digest, Item, shorten
from drift_tasks.alerts.incidents import Chunk, Incident
from drift_tasks.alerts.news import Change, Notice, find_news
from drift_tasks.alerts.tracking import stored_chunks, update_incidents
from drift_tasks.alerts.unscored import find_unscored, take_unscored
from drift_tasks.config import Monitor, Window
from drift_tasks.config.schedule import CATCH_UP, recheck_start
from drift_tasks.history import listing, tables
from drift_tasks.history.rollup import BROKEN, FAULTS, MISSING_DATA, is_muted, split_subject
from drift_tasks.history.secrets import scrub
from drift_tasks.history.store import History
from drift_tasks.history.tables import deliveries, digests, monitors, notices, now, outbox

# An entry outlives its alert step, because a run that finishes late can make it the start of a new incident.
_OUTBOX_LIFETIME = timedelta(days=3)
_BROKEN_ID = "broken"


@dataclass(frozen=True)
class Outcome:
    digest: Digest | None
    """The run's message, also if an earlier try wrote it."""
    is_new: bool
    drifting: list[str]
    """The columns and checks whose alerts in this run belong to an incident, new or not."""
    faults: list[str]
    """The same for missing data and for columns that cannot be scored."""
    unconfirmed: list[str]
    """Those that alert, and have not yet done so as often as `alerts.after` asks."""
    late: list[str]
    """Those that labels have made alert in the windows before, which were still waiting for theirs."""
    n_chunks: int
    has_rows: bool
    blocks: bool
    """Whether the windows of its span, and not those that it caught up on, should stop a gate."""
    unscored: list[Window]
    """The gaps that a live run leaves behind it."""


def announce(
    history: History,
    monitor: Monitor,
    run_id: str,
    channels: Collection[str],
    *,
    notify: bool,
    page_url: str | None = None,
    span: Window | None = None,
    is_live: bool = False,
) -> Outcome:
    """Bring the incidents up to date. With `notify`, queue one message for the channels if there is news.

    The run answers for the windows that it stored, and for all that end in its `span`, whichever run stored them.
    A live run also tells of the recent windows that silent runs have stored, and of those that none has.
    """
    name = str(monitor.name)
    with history.writing(monitor) as connection:
        listing.note_alert_settings(connection, monitor)
        chunks = stored_chunks(connection, name)
        incidents = update_incidents(connection, name, chunks, monitor.alerts)
        in_span = [chunk for chunk in chunks if span and span.start < chunk.window_end <= span.end]
        own_ids = {chunk.id for chunk in in_span} | {chunk.id for chunk in chunks if chunk.run_id == run_id}
        own = [chunk for chunk in chunks if chunk.id in own_ids]
        listed = listing.ensure(connection, monitor)
        live_span = span if is_live and listed.live_since else None
        _clear_failure(connection, listed, live_span)
        unscored = find_unscored(connection, monitor, listed.live_since, live_span) if live_span else []
        changes, gap_items = [], []
        if notify:
            adopted = _adopt(connection, monitor, listed, chunks, live_span) if live_span else []
            changes = _take_news(connection, monitor, chunks, incidents, adopted)
            gap_items = take_unscored(connection, monitor, unscored)
        if changes or gap_items:
            digest = _compose(
                connection, monitor, changes, incidents, own, more_items=gap_items, run_id=run_id, url=page_url
            )
            _queue(connection, digest, channels)
        latest = sa.select(digests.c.content).filter_by(monitor=name, run_id=run_id).order_by(sa.desc("created_at"))
        content = connection.scalar(latest.limit(1))

    confirmed = _subjects_in(own, incidents)
    found = list(map(split_subject, confirmed))
    alerting = {subject for chunk in own for subject in chunk.troubles if not is_muted(subject, monitor.alerts.mute)}
    return Outcome(
        digest=Digest.model_validate(content) if content else None,
        is_new=bool(changes or gap_items),
        drifting=sorted({name for kind, name in found if kind not in FAULTS}),
        faults=sorted({name for kind, name in found if kind in FAULTS}),
        unconfirmed=sorted({split_subject(subject)[1] for subject in alerting.difference(confirmed)}),
        late=_by_late_labels(monitor, incidents, span, confirmed),
        n_chunks=len(own),
        has_rows=any(MISSING_DATA not in (*chunk.troubles, *chunk.unscored) for chunk in own),
        blocks=_blocks(in_span, incidents) or any(_has_null_outputs(chunk, monitor) for chunk in in_span),
        unscored=unscored,
    )


def _subjects_in(chunks: Sequence[Chunk], incidents: Sequence[Incident]) -> list[str]:
    ids = {chunk.id for chunk in chunks}
    return [one.subject for one in incidents if any(chunk.id in ids for chunk in one.chunks)]


def _blocks(chunks: Sequence[Chunk], incidents: Sequence[Incident]) -> bool:
    """Drift that only earlier chunks prove is told, but these chunks are within their limits and may be used."""
    ids = {chunk.id for chunk in chunks}
    return any(
        one.severity(chunk) > 1 or not one.is_drift for one in incidents for chunk in one.chunks if chunk.id in ids
    )


def _by_late_labels(monitor: Monitor, incidents: Sequence[Incident], span: Window | None, own: list[str]) -> list[str]:
    if not (monitor.labels and span):
        return []
    subjects = {"performance:realized_performance", "chunk:label_coverage", f"drift:{monitor.target}"}.difference(own)
    since = span.start - monitor.labels.lookback
    alerting = (one for one in incidents if any(since < chunk.window_end <= span.start for chunk in one.chunks))
    return sorted({split_subject(one.subject)[1] for one in alerting if one.subject in subjects})


def _has_null_outputs(chunk: Chunk, monitor: Monitor) -> bool:
    """These stop a gate at once, however many chunks `alerts.after` waits for."""
    subjects = (f"missing_rate:{name}" for name in [monitor.prediction, *monitor.score_columns])
    return any(subject in chunk.troubles and not is_muted(subject, monitor.alerts.mute) for subject in subjects)


def _adopt(
    connection: sa.Connection, monitor: Monitor, listed: Any, chunks: Sequence[Chunk], span: Window
) -> list[Chunk]:
    """The chunks that a live run answers for, also if a backfill or `drift run` got to their rows first."""
    told_until = min(listed.told_until or listed.live_since, span.start)
    since = recheck_start(monitor, max(told_until, span.start - CATCH_UP))
    listing.update(connection, monitor.name, told_until=max(listed.told_until or span.end, span.end))
    return [chunk for chunk in chunks if max(since, listed.live_since) <= chunk.window_end <= span.end]


def announce_failure(
    history: History,
    monitor: Monitor,
    run_id: str,
    error: str,
    channels: Collection[str],
    *,
    notify: bool,
    page_url: str | None = None,
    span: Window | None = None,
    is_backfill: bool = False,
) -> None:
    """Record that the monitor broke, if the run was of its latest window. With `notify`, queue a message.

    Of a broken monitor people hear once, and of any other failed run once for that run.
    """
    name, reason = str(monitor.name), scrub(error)
    with history.writing(monitor) as connection:
        listed, latest = listing.ensure(connection, monitor), listing.latest_end(connection, name)
        end = span.end if span else latest
        title, ids = "The monitor is broken", [_BROKEN_ID]
        if is_backfill or (latest and end and end < latest):
            title, ids = "A run over past windows failed", []
            is_known = connection.scalar(sa.select(digests.c.id).filter_by(monitor=name, run_id=run_id))
        else:
            end = max(filter(None, [end, listed.failed_window_end]), default=None)
            listing.update(
                connection, name, failure=reason, failed_at=now(), failed_window_end=end, failed_run_id=run_id
            )
            known = {"monitor": name, "subject": BROKEN, "resolved": False}
            is_known = connection.scalar(sa.select(notices.c.id).filter_by(**known))
            if notify and not is_known:
                connection.execute(
                    notices.insert().values(chunk_start=now(), severity=1, incident_id=_BROKEN_ID, **known)
                )
        if notify and not is_known:
            lines = [shorten(line.removeprefix("- "), 500) for line in reason.splitlines() if line.strip()]
            item = Item(state="opened", kind="broken", title=title, when=f"run {run_id}", lines=lines, incidents=ids)
            digest = Digest(id=uuid.uuid4().hex, monitor=name, run_id=run_id, period="", items=[item], url=page_url)
            _queue(connection, digest, channels)


def _clear_failure(connection: sa.Connection, listed: Any, live_span: Window | None) -> None:
    """Only the window that failed, or a later one, shows that the monitor works."""
    if listed.failed_at is None:
        return
    stored_since = listing.latest_end(connection, listed.name, tables.chunks.c.stored_at > listed.failed_at)
    ends = [end for end in (stored_since, live_span.end if live_span else None) if end]
    if any(end >= (listed.failed_window_end or end) for end in ends):
        listing.update(
            connection, listed.name, failure=None, failed_at=None, failed_window_end=None, failed_run_id=None
        )


def _take_news(
    connection: sa.Connection,
    monitor: Monitor,
    chunks: Sequence[Chunk],
    incidents: Sequence[Incident],
    adopted: Sequence[Chunk],
) -> list[Change]:
    """The changes that people have not heard of, which from now on count as told."""
    name = monitor.name
    posted = connection.execute(sa.select(*outbox.c["subjects", "chunk_start"]).filter_by(monitor=name))
    live = {(subject, start) for subjects, start in posted for subject in subjects}
    live |= {(subject, chunk.chunk_start) for chunk in adopted for subject in chunk.troubles}
    connection.execute(outbox.delete().filter_by(monitor=name).where(outbox.c.posted_at < now() - _OUTBOX_LIFETIME))
    sent = sa.select(*notices.c[Notice._fields]).filter_by(monitor=name)
    if connection.scalar(sa.select(monitors.c.failure).filter_by(name=name)) is not None:
        sent = sent.where(notices.c.subject != BROKEN)
    changes = find_news(chunks, incidents, [Notice(*row) for row in connection.execute(sent)], live, monitor.alerts)

    closed = [notice.id for change in changes for notice in change.closes]
    connection.execute(notices.update().where(notices.c.id.in_(closed)).values(resolved=True))
    if told := [notice for change in changes if (notice := change.as_told())]:
        connection.execute(notices.insert().values(monitor=name), told)
    return changes


def _compose(
    connection: sa.Connection,
    monitor: Monitor,
    changes: Sequence[Change],
    incidents: Sequence[Incident],
    own: Sequence[Chunk],
    **given: Any,
) -> Digest:
    told = connection.execute(sa.select(*notices.c[Notice._fields]).filter_by(monitor=monitor.name))
    digest = compose(connection, monitor, changes, incidents, own, [Notice(*row) for row in told], **given)
    if digest.has_few_rows:
        warning = {"monitor": monitor.name, "subject": FEW_ROWS}
        connection.execute(notices.insert().values(chunk_start=now(), severity=1, resolved=True, **warning))
    return digest


def _queue(connection: sa.Connection, digest: Digest, channels: Collection[str]) -> None:
    described = {"id": digest.id, "monitor": digest.monitor, "run_id": digest.run_id, "created_at": now()}
    connection.execute(digests.insert().values(content=digest.model_dump(mode="json"), **described))
    for channel in channels:
        connection.execute(deliveries.insert().values(digest_id=digest.id, channel=channel, attempts=0))
