"""Sends queued messages: at least once, oldest first, and tracked for each channel."""

import logging
from collections.abc import Callable, Collection, Mapping
from typing import Any

import sqlalchemy as sa

from drift_tasks.alerts.digest import Digest
from drift_tasks.config import Monitor
from drift_tasks.history import database
from drift_tasks.history.secrets import scrub
from drift_tasks.history.store import History
from drift_tasks.history.tables import deliveries, digests, now

log = logging.getLogger(__name__)

Channel = Callable[[Digest], object]
TO = " to "
"""Each recipient of a channel has a queue of their own, named "<channel> to <a hash of the address>"."""

# A channel may refuse one message for good. After so many tries that message lets later ones pass.
_PATIENCE = 10


class DeliveryError(RuntimeError):
    """A channel failed. Its messages stay queued for a retry or the next run."""


def deliver(history: History, monitor: Monitor, channels: Mapping[str, Channel]) -> int:
    """Send all that is queued for these channels, and return how many messages went. One failure stops no other."""
    _hand_over(history, monitor, list(channels))
    n_sent = 0
    problems: dict[str, str] = {}
    for channel, send in channels.items():
        for digest_id in _pending(history, str(monitor.name), channel):
            # The lock keeps two runs from sending one message, and a killed task gives it up at once.
            with database.holding(history.engine, f"{monitor.name} to {channel}"):
                attempt = _attempt(history, digest_id, channel, send)
            if attempt is None:
                continue
            attempts, error = attempt
            if error is None:
                n_sent += 1
                continue
            problems[channel] = f"{channel}: {error}"
            if attempts < _PATIENCE:
                break
    if problems:
        raise DeliveryError(f"could not send the alert, which stays queued. {'; '.join(problems.values())}")
    return n_sent


def _hand_over(history: History, monitor: Monitor, channels: Collection[str]) -> None:
    """What is queued for a recipient who is no longer listed, as after a typo, goes to those who have not had it."""
    own = deliveries.c.digest_id.in_(sa.select(digests.c.id).filter_by(monitor=monitor.name))
    unsent = sa.select(deliveries).where(own, deliveries.c.sent_at.is_(None), deliveries.c.channel.not_in(channels))
    with history.writing(monitor) as connection:
        for old in connection.execute(unsent).all():
            heirs = {one for one in channels if one.partition(TO)[0] == old.channel.partition(TO)[0]}
            if heirs:
                heirs -= set(connection.scalars(sa.select(deliveries.c.channel).filter_by(digest_id=old.digest_id)))
                connection.execute(deliveries.delete().filter_by(digest_id=old.digest_id, channel=old.channel))
            for heir in heirs:
                connection.execute(deliveries.insert().values(digest_id=old.digest_id, channel=heir, attempts=0))


def _pending(history: History, name: str, channel: str) -> list[str]:
    query = _queue_of(name, channel).where(deliveries.c.sent_at.is_(None)).order_by(digests.c.created_at)
    with history.reading() as connection:
        return list(connection.scalars(query))


def _queue_of(name: str, channel: str) -> sa.Select[Any]:
    queued = sa.select(digests.c.id).join(deliveries, deliveries.c.digest_id == digests.c.id)
    return queued.where(digests.c.monitor == name, deliveries.c.channel == channel)


def _attempt(history: History, digest_id: str, channel: str, send: Channel) -> tuple[int, str | None] | None:
    """The number of tries so far and this one's error, or None if another run has sent the message meanwhile."""
    delivery = {"digest_id": digest_id, "channel": channel}
    with history.reading() as connection:
        before = connection.scalar(sa.select(deliveries.c.attempts).filter_by(sent_at=None, **delivery))
        if before is None:
            return None
        stored = connection.execute(digests.select().filter_by(id=digest_id)).one()
        later = _queue_of(stored.monitor, channel).where(digests.c.created_at > stored.created_at)
        is_overtaken = connection.scalar(later.where(deliveries.c.sent_at.is_not(None)).limit(1))
    digest = Digest.model_validate(stored.content)
    error = _send(digest, channel, send)
    if error and is_overtaken:  # the channel works, so it is something in this message that it refuses
        error = _send(digest.brief(), channel, send)
    outcome = {"attempts": before + 1, "error": error, "sent_at": None if error else now()}
    with database.writing(history.engine, stored.monitor) as connection:
        connection.execute(deliveries.update().filter_by(**delivery).values(outcome))
    return before + 1, error


def _send(digest: Digest, channel: str, send: Channel) -> str | None:
    try:
        send(digest)
    except Exception as failure:  # only its scrubbed text goes on: a traceback would quote a webhook's address
        error = scrub(f"{type(failure).__name__}: {failure}")
        log.warning("Could not send to %s: %s", channel, error)
        return error
    log.info("Sent to %s: %s", channel, digest.subject)
    return None
