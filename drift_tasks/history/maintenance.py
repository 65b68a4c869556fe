"""Pruning, deleting and exporting."""

from datetime import datetime
from pathlib import Path

import pyarrow.parquet as pq
import sqlalchemy as sa

from drift_tasks.history import baselines, database, listing, queries, tables
from drift_tasks.history.store import History
from drift_tasks.history.tables import chunks, deliveries, digests, fits, incidents, notices
from drift_tasks.history.windows import delete_chunks

_CHUNKS_AT_ONCE = 50


def prune(history: History, name: str, before: datetime) -> int:
    """Delete the windows that ended by `before`, and what only they needed. Returns how many chunks went.

    Baselines in force, undelivered messages and the notices of open incidents all stay.
    """
    queries.monitor(history, name)
    with database.writing(history.engine, name) as connection:
        deleted = delete_chunks(connection, name, chunks.c.window_end <= before)
        connection.execute(incidents.delete().filter_by(monitor=name).where(incidents.c.resolved_at <= before))
        if (listed := listing.get(connection, name)) and listed.live_since:  # or the next run would fill the gap
            first_kept = connection.scalar(sa.select(sa.func.min(chunks.c.window_start)).filter_by(monitor=name))
            listing.update(connection, name, live_since=first_kept and max(listed.live_since, min(before, first_kept)))
        _prune_notices(connection, name)
        _prune_baselines(connection, name, before)
        _prune_digests(connection, name, before)
        _prune_tolerances(connection, name)
    return deleted


def delete(history: History, name: str) -> int:
    """Delete all that history has of a monitor. Returns how many chunks that was."""
    queries.monitor(history, name)
    with database.writing(history.engine, name) as connection:
        deleted = delete_chunks(connection, name)
        own_digests = sa.select(digests.c.id).filter_by(monitor=name)
        connection.execute(deliveries.delete().where(deliveries.c.digest_id.in_(own_digests)))
        for table in tables.metadata.tables.values():
            if "monitor" in table.c:
                connection.execute(table.delete().filter_by(monitor=name))
        connection.execute(tables.monitors.delete().filter_by(name=name))
    return deleted


def export(history: History, name: str, file: Path) -> int:
    """Write a monitor's measurements to a Parquet file, a few chunks at a time. Returns how many rows there are."""
    queries.monitor(history, name)
    starts = sorted({chunk.chunk_start for chunk in queries.chunks(history, name)})[::_CHUNKS_AT_ONCE]
    n_rows = 0
    with pq.ParquetWriter(file, queries.STORED_MEASUREMENT) as writer:
        for start, end in zip(starts, [*starts[1:], None], strict=False):
            rows = queries.measurements(history, name, start, end)
            writer.write_table(rows)
            n_rows += len(rows)
    return n_rows


def _prune_notices(connection: sa.Connection, name: str) -> None:
    oldest = sa.select(sa.func.min(chunks.c.chunk_start)).filter_by(monitor=name).scalar_subquery()
    connection.execute(notices.delete().filter_by(monitor=name, resolved=True).where(notices.c.chunk_start < oldest))


def _prune_baselines(connection: sa.Connection, name: str, before: datetime) -> None:
    stored = tables.baselines
    unused = sa.select(stored.c.id).filter_by(monitor=name)
    unused = unused.where(stored.c.id.not_in(sa.select(chunks.c.baseline_id).filter_by(monitor=name)))
    rolled_past = unused.where(stored.c.rolling, stored.c.reference_end < before)
    connection.execute(fits.delete().filter_by(monitor=name).where(fits.c.baseline_id.in_(rolled_past)))
    in_force = sa.select(fits.c.baseline_id).filter_by(monitor=name)
    baselines.delete(connection, name, list(connection.scalars(unused.where(stored.c.id.not_in(in_force)))))


def _prune_tolerances(connection: sa.Connection, name: str) -> None:
    used = sa.select(tables.readings.c.tolerances_key).join(chunks, chunks.c.id == tables.readings.c.chunk_id)
    tolerances = tables.normals.delete().filter_by(monitor=name).where(tables.normals.c.key.startswith("tolerances/"))
    connection.execute(tolerances.where(tables.normals.c.key.not_in(used.where(chunks.c.monitor == name))))


def _prune_digests(connection: sa.Connection, name: str, before: datetime) -> None:
    undelivered = sa.select(deliveries.c.digest_id).where(deliveries.c.sent_at.is_(None))
    done = (digests.c.monitor == name, digests.c.created_at < before, digests.c.id.not_in(undelivered))
    connection.execute(deliveries.delete().where(deliveries.c.digest_id.in_(sa.select(digests.c.id).where(*done))))
    connection.execute(digests.delete().where(*done))
