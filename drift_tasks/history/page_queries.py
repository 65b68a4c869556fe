"""What only the pages read. Each query touches the chunks and columns that are on screen, or adds up in SQL."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from drift_tasks.history import queries
from drift_tasks.history.queries import Rows, all_rows
from drift_tasks.history.store import History
from drift_tasks.history.tables import baselines, chunks, reference_results, results, summaries
from drift_tasks.history.windows import overlapping

_TROUBLE = results.c.status.in_(["alert", "error"])
_CHUNKS_IN_A_SLICE = 30


def recent_windows(history: History, names: Collection[str], count: int) -> dict[str, Rows]:
    """The last windows of each monitor, oldest first, with the totals of their chunks."""
    query = (
        sa.select(
            chunks.c.window_start,
            chunks.c.window_end,
            sa.func.min(chunks.c.chunk_start).label("chunk_start"),
            sa.func.max(chunks.c.chunk_end).label("chunk_end"),
            *(sa.func.sum(chunks.c[name]).label(name) for name in ("n_rows", "n_alerts", "n_errors")),
        )
        .where(chunks.c.monitor == sa.bindparam("name"))
        .group_by(chunks.c.window_start, chunks.c.window_end)
        .order_by(chunks.c.window_end.desc(), chunks.c.window_start)
        .limit(count)
    )
    with history.reading() as connection:
        return {name: connection.execute(query, {"name": name}).all()[::-1] for name in names}


def latest_chunks(history: History, name: str, start: datetime | None, end: datetime | None, count: int) -> Rows:
    """The last chunks that reach into [start, end), oldest first."""
    fields = ("id", "window_start", "window_end", "chunk_start", "chunk_end", "baseline_id")
    query = (
        sa.select(*chunks.c[fields], baselines.c.rolling)
        .outerjoin(baselines, (baselines.c.monitor == chunks.c.monitor) & (baselines.c.id == chunks.c.baseline_id))
        .where(chunks.c.monitor == name, *overlapping(start, end))
        .order_by(chunks.c.chunk_start.desc(), chunks.c.chunk_index.desc())
    )
    return all_rows(history, query.limit(count))[::-1]


def tallies(history: History, chunk_ids: Collection[int]) -> Rows:
    """For each segment, metric and feature: how many rows alert or are errors, and the highest severity."""
    check = results.c["segment", "metric", "feature"]
    query = sa.select(*check, sa.func.count().filter(_TROUBLE), sa.func.max(results.c.severity))
    return all_rows(history, query.where(results.c.chunk_id.in_(chunk_ids)).group_by(*check))


def points(
    history: History, chunk_ids: Collection[int], segment: str, features: Collection[str], fields: Sequence[str]
) -> Rows:
    """The chunk's id and these fields, for every row of these features."""
    query = sa.select(*results.c[("chunk_id", *fields)]).filter_by(segment=segment)
    return all_rows(history, query.where(results.c.chunk_id.in_(chunk_ids), results.c.feature.in_(features)))


def reference_points(
    history: History, name: str, baseline_id: str, segment: str, features: Collection[str], fields: Sequence[str]
) -> Rows:
    """As `points`, with the reference chunk's index for an id, and last its start and end."""
    stored = reference_results
    query = sa.select(*stored.c[("chunk_index", *fields, "chunk_start", "chunk_end")])
    query = query.filter_by(monitor=name, baseline_id=baseline_id, segment=segment)
    return all_rows(history, query.where(stored.c.feature.in_(features)).order_by(stored.c.chunk_index))


def chunk_summaries(history: History, chunk_ids: Collection[int], segment: str, feature: str) -> dict[int, Any]:
    """A feature's summary in each of these chunks that has one."""
    query = sa.select(*summaries.c["chunk_id", "data"]).filter_by(segment=segment, feature=feature)
    return {row.chunk_id: row.data for row in all_rows(history, query.where(summaries.c.chunk_id.in_(chunk_ids)))}


def troubles_at(history: History, name: str, chunk_starts: Collection[datetime]) -> Rows:
    """The alert and error rows of the chunks that start at these times: those of the whole data, then the worst."""
    query = (
        sa.select(chunks.c.chunk_start, results)
        .join_from(chunks, results, results.c.chunk_id == chunks.c.id)
        .where(chunks.c.monitor == name, chunks.c.chunk_start.in_(chunk_starts), _TROUBLE)
    )
    return all_rows(history, query.order_by(results.c.segment != "", results.c.severity.desc().nulls_last()))


def measurement_slices(history: History, name: str, shown: Rows, **wanted: str | None) -> Iterator[pa.Table]:
    """`queries.measurements` for the given `latest_chunks`, a few chunks at a time so that memory stays small."""
    starts = sorted({chunk.chunk_start for chunk in shown})
    for place in range(0, len(starts), _CHUNKS_IN_A_SLICE):
        part = starts[place : place + _CHUNKS_IN_A_SLICE]
        table = queries.measurements(history, name, part[0], part[-1] + datetime.resolution, **wanted)  # type: ignore[arg-type]
        yield table.filter(pc.field("chunk_start") >= part[0])
