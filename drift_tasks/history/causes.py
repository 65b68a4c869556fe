"""The stored causes of alerts."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import sqlalchemy as sa

from drift_tasks.engine.explain.causes import CAUSES, CAUSES_BY_LABELS, CORRELATIONS, Causes
from drift_tasks.history.tables import reference_summaries, summaries


def of_chunks(connection: sa.Connection, chunk_ids: Collection[int]) -> dict[int, Causes]:
    """By the id of each chunk that has any."""
    stored = defaultdict(list)
    for chunk_id, data in connection.execute(_query(chunk_ids, CAUSES, CAUSES_BY_LABELS)):
        stored[chunk_id].append(data)
    return {chunk_id: Causes.from_stored(data) for chunk_id, data in stored.items()}


def correlations(connection: sa.Connection, chunk_ids: Collection[int], x: str, y: str) -> dict[int, float]:
    """A pair's correlation by chunk id: in all if it is among the reference's closest, else where it changed."""
    return _of_pair(connection.execute(_query(chunk_ids, CORRELATIONS)), x, y)


def reference_correlations(connection: sa.Connection, name: str, baseline_id: str, x: str, y: str) -> dict[int, float]:
    """A pair's correlation by the index of a reference chunk, if it is among the closest."""
    query = sa.select(*reference_summaries.c["chunk_index", "data"])
    query = query.filter_by(monitor=name, baseline_id=baseline_id, feature="", segment=CORRELATIONS)
    return _of_pair(connection.execute(query), x, y)


def _query(chunk_ids: Collection[int], *segments: str) -> sa.Select[Any]:
    query = sa.select(*summaries.c["chunk_id", "data"]).order_by(summaries.c.feature)
    return query.where(summaries.c.chunk_id.in_(chunk_ids), summaries.c.segment.in_(segments))


def _of_pair(rows: Iterable[Any], x: str, y: str) -> dict[int, float]:
    return {chunk: value for chunk, data in rows for *pair, value in data["pairs"] if set(pair) == {x, y}}
