"""Sends queued messages: at least once, oldest first, and tracked for each channel."""

import logging
from collections.abc import Callable, Mapping

import sqlalchemy as sa

from drift_tasks.alerts.digest import Digest
from drift_tasks.config import Monitor
from drift_tasks.history import database
from drift_tasks.history.secrets import scrub
from drift_tasks.history.store import History
from drift_tasks.history.tables import deliveries, digests, now

log = logging.getLogger(__name__)

Channel = Callable[[Digest], object]

# A channel may refuse one message for good. After so many tries that message lets later ones pass,
# and once one of those has arrived it is given up.
_PATIENCE = 10


class DeliveryError(RuntimeError):
    """A channel failed. Its messages stay queued for a retry or the next run."""


def deliver(history: History, monitor: Monitor, channels: Mapping[str, Channel]) -> int:
    """Send all that is queued for these channels, and return how many messages went. One failure stops no other."""
    n_sent = 0
    problems: dict[str, str] = {}
    for channel, send in channels.items():
        for digest_id in _pending(history, str(monitor.name), channel):
            # The lock keeps two runs from sending one message, and a killed task gives it up at once.
            with database.writing(history.engine, f"{monitor.name} to {channel}") as connection:
                attempt = _attempt(connection, digest_id, channel, send)
            if attempt is None:
                continue
            attempts, error = attempt
            if error is None:
                n_sent += 1
                problems.pop(channel, None)
                continue
            problems[channel] = f"{channel}: {error}"
            if attempts < _PATIENCE:
                break
    if problems:
        raise DeliveryError(f"could not send the alert, which stays queued. {'; '.join(problems.values())}")
    return n_sent


def _pending(history: History, name: str, channel: str) -> list[str]:
    own = sa.select(digests.c.id).join(deliveries, deliveries.c.digest_id == digests.c.id)
    own = own.where(digests.c.monitor == name, deliveries.c.channel == channel)
    with history.reading() as connection:
        newest = sa.func.max(digests.c.created_at)
        last_arrived = connection.scalar(own.with_only_columns(newest).where(deliveries.c.sent_at.is_not(None)))
        unsent = own.where(deliveries.c.sent_at.is_(None))
        if last_arrived:
            unsent = unsent.where((deliveries.c.attempts < _PATIENCE) | (digests.c.created_at > last_arrived))
        return list(connection.scalars(unsent.order_by(digests.c.created_at)))


def _attempt(connection: sa.Connection, digest_id: str, channel: str, send: Channel) -> tuple[int, str | None] | None:
    """The number of tries so far and this one's error, or None if another run has sent the message meanwhile."""
    delivery = {"digest_id": digest_id, "channel": channel}
    before = connection.scalar(sa.select(deliveries.c.attempts).filter_by(sent_at=None, **delivery))
    if before is None:
        return None
    digest = Digest.model_validate(connection.scalar(sa.select(digests.c.content).filter_by(id=digest_id)))
    error = None
    try:
        send(digest)
        log.info("Sent to %s: %s", channel, digest.subject)
    except Exception as failure:  # only its scrubbed text goes on: a traceback would quote a webhook's address
        error = scrub(f"{type(failure).__name__}: {failure}")
        log.warning("Could not send to %s: %s", channel, error)
    outcome = {"attempts": before + 1, "error": error, "sent_at": None if error else now()}
    connection.execute(deliveries.update().filter_by(**delivery).values(outcome))
    return before + 1, error
