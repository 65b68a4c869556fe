"""The stored causes of alerts."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from drift_tasks.config import Monitor
from drift_tasks.engine.explain.causes import CAUSES, CAUSES_BY_LABELS, CORRELATIONS, Causes
from drift_tasks.engine.records import Row
from drift_tasks.history.tables import chunks, reference_summaries, results, summaries


def of_chunks(connection: sa.Connection, chunk_ids: Collection[int]) -> dict[int, Causes]:
    """By the id of each chunk that has any."""
    stored: dict[int, list[Any]] = defaultdict(list)
    for row in connection.execute(_query(chunk_ids, CAUSES, CAUSES_BY_LABELS)):
        stored[row.chunk_id].append(row.data)
    return {chunk_id: Causes.from_stored(data) for chunk_id, data in stored.items()}


def last_window(connection: sa.Connection, monitor: Monitor, by: datetime | None) -> Sequence[sa.Row[Any]]:
    """The chunks of the last stored window that ended by then, as the monitor cuts them."""
    own = sa.select(chunks).filter_by(monitor=monitor.name, chunking=str(monitor.chunking))
    ends = own.with_only_columns(sa.func.max(chunks.c.window_end)).where(chunks.c.window_end <= by if by else sa.true())
    last = connection.scalar(ends)
    return connection.execute(own.filter_by(window_end=last).order_by(chunks.c.chunk_start)).all() if last else []


def alerts(connection: sa.Connection, of: Sequence[sa.Row[Any]]) -> dict[int, list[Row]]:
    """The alerting measurements of each of these chunks, by its id."""
    bounds = chunks.c["chunk_index", "chunk_start", "chunk_end"]
    query = sa.select(results, *bounds).join(chunks, chunks.c.id == results.c.chunk_id)
    found: dict[int, list[Row]] = defaultdict(list)
    for row in connection.execute(query.where(chunks.c.id.in_([one.id for one in of]), results.c.status == "alert")):
        found[row.chunk_id].append(row._mapping)
    return found


def versions(connection: sa.Connection, name: str, column: str) -> Sequence[str]:
    """The segments that stand for a model's versions."""
    query = sa.select(results.c.segment).distinct().join(chunks, chunks.c.id == results.c.chunk_id)
    return connection.scalars(
        query.where(chunks.c.monitor == name, results.c.segment.startswith(f"{column}=", autoescape=True))
    ).all()


def correlations(connection: sa.Connection, chunk_ids: Collection[int], x: str, y: str) -> dict[int, float]:
    """A pair's correlation by chunk id: in all if it is among the reference's closest, else where it changed."""
    return _of_pair(connection.execute(_query(chunk_ids, CORRELATIONS)), x, y)


def reference_correlations(connection: sa.Connection, name: str, baseline_id: str, x: str, y: str) -> dict[int, float]:
    """A pair's correlation by the index of a reference chunk, if it is among the closest."""
    query = sa.select(*reference_summaries.c["chunk_index", "data"])
    query = query.filter_by(monitor=name, baseline_id=baseline_id, feature="", segment=CORRELATIONS)
    return _of_pair(connection.execute(query), x, y)


def _query(chunk_ids: Collection[int], *segments: str) -> sa.Select[Any]:
    query = sa.select(*summaries.c["chunk_id", "data"]).order_by(*summaries.c["segment", "feature"])
    return query.where(summaries.c.chunk_id.in_(chunk_ids), summaries.c.segment.in_(segments))


def _of_pair(rows: Iterable[Any], x: str, y: str) -> dict[int, float]:
    return {chunk: value for chunk, data in rows for *pair, value in data["pairs"] if set(pair) == {x, y}}
