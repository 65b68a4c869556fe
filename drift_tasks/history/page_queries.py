"""What only the pages read. Each query touches the chunks and columns that are on screen, or adds up in SQL."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from drift_tasks.history import queries
from drift_tasks.history.queries import Rows, all_rows
from drift_tasks.history.store import History
from drift_tasks.history.tables import (
    baselines,
    chunks,
    incidents,
    reference_results,
    reference_summaries,
    results,
    summaries,
)
from drift_tasks.history.windows import overlapping

_TROUBLE = results.c.status.in_(["alert", "error"])
_CHUNKS_IN_A_SLICE = 30


def recent_chunks(history: History, names: Collection[str], n_windows: int) -> dict[str, Rows]:
    """The chunks of each monitor's last windows, oldest first."""
    own = chunks.c.monitor == sa.bindparam("name")
    starts = sa.select(chunks.c.window_start).where(own).distinct().order_by(chunks.c.window_start.desc())
    fields = ("window_start", "window_end", "chunk_start", "chunk_end", "n_rows", "troubles")
    query = sa.select(*chunks.c[fields]).where(own, chunks.c.window_start.in_(starts.limit(n_windows).correlate(None)))
    query = query.order_by(chunks.c.window_end, chunks.c.window_start.desc(), chunks.c.chunk_start)
    with history.reading() as connection:
        return {name: connection.execute(query, {"name": name}).all() for name in names}


def open_or_accepted(history: History, names: Collection[str]) -> Rows:
    """The incidents of these monitors that bear on their state."""
    bears = incidents.c.resolved_at.is_(None) | (incidents.c.state == "accepted")
    return all_rows(history, incidents.select().where(incidents.c.monitor.in_(names), bears).order_by("name"))


def latest_chunks(history: History, name: str, start: datetime | None, end: datetime | None, count: int) -> Rows:
    """The last chunks that reach into [start, end), oldest first."""
    fields = ("id", "window_start", "window_end", "chunk_start", "chunk_end", "baseline_id", "troubles")
    query = (
        sa.select(*chunks.c[fields], baselines.c.rolling)
        .outerjoin(baselines, (baselines.c.monitor == chunks.c.monitor) & (baselines.c.id == chunks.c.baseline_id))
        .where(chunks.c.monitor == name, *overlapping(start, end))
        .order_by(chunks.c.chunk_start.desc(), chunks.c.chunk_index.desc())
    )
    return all_rows(history, query.limit(count))[::-1]


def chunk_bounds(history: History, name: str) -> Rows:
    """The start and end of every chunk, oldest first."""
    query = sa.select(*chunks.c["chunk_start", "chunk_end"]).filter_by(monitor=name)
    return all_rows(history, query.order_by(*chunks.c["chunk_start", "chunk_index"]))


def tallies(history: History, chunk_ids: Collection[int]) -> Rows:
    """For each segment, metric and feature: how many rows alert or are errors, and the highest severity."""
    check = results.c["segment", "metric", "feature"]
    query = sa.select(*check, sa.func.count().filter(_TROUBLE), sa.func.max(results.c.severity))
    return all_rows(history, query.where(results.c.chunk_id.in_(chunk_ids)).group_by(*check))


def points(
    history: History, chunk_ids: Collection[int], segment: str, fields: Sequence[str], features: Collection[str]
) -> Rows:
    """The chunk's id and these fields, for every row of these features."""
    query = sa.select(*results.c[("chunk_id", *fields)]).filter_by(segment=segment)
    return all_rows(history, query.where(results.c.chunk_id.in_(chunk_ids), results.c.feature.in_(features)))


def reference_chunks(history: History, name: str, baseline_id: str) -> Rows:
    """The index, start and end of each chunk of a baseline's reference."""
    stored = reference_results
    query = sa.select(*stored.c["chunk_index", "chunk_start", "chunk_end"]).distinct().order_by(stored.c.chunk_index)
    return all_rows(history, query.filter_by(monitor=name, baseline_id=baseline_id, segment=""))


def reference_points(
    history: History, name: str, baseline_id: str, segment: str, fields: Sequence[str], features: Collection[str]
) -> Rows:
    """As `points`, with the reference chunk's index for an id."""
    stored = reference_results
    query = sa.select(*stored.c[("chunk_index", *fields)]).where(stored.c.feature.in_(features))
    return all_rows(history, query.filter_by(monitor=name, baseline_id=baseline_id, segment=segment))


def chunk_summaries(history: History, chunk_ids: Collection[int], segment: str, features: Collection[str]) -> Rows:
    """The `chunk_id`, `feature` and `data` of these features' summaries."""
    query = sa.select(*summaries.c["chunk_id", "feature", "data"]).filter_by(segment=segment)
    return all_rows(history, query.where(summaries.c.chunk_id.in_(chunk_ids), summaries.c.feature.in_(features)))


def whole_references(
    history: History, name: str, baseline_ids: Collection[str], segment: str, features: Collection[str]
) -> Rows:
    """The `baseline_id`, `feature` and `data` of these features' summaries in the whole reference."""
    stored = reference_summaries
    query = sa.select(*stored.c["baseline_id", "feature", "data"])
    query = query.filter_by(monitor=name, segment=segment, chunk_index=None)
    return all_rows(history, query.where(stored.c.baseline_id.in_(baseline_ids), stored.c.feature.in_(features)))


def troubles_in(history: History, chunk_ids: Collection[int]) -> Rows:
    """The alert and error rows of these chunks: those of the whole data, then the worst."""
    query = sa.select(results).where(results.c.chunk_id.in_(chunk_ids), _TROUBLE)
    return all_rows(history, query.order_by(results.c.segment != "", results.c.severity.desc().nulls_last()))


def segment_troubles(history: History, chunk_ids: Collection[int]) -> Rows:
    """The chunk, segment, metric, feature and status of each alert and error within a segment."""
    query = sa.select(*results.c["chunk_id", "segment", "metric", "feature", "status"])
    return all_rows(history, query.where(results.c.chunk_id.in_(chunk_ids), results.c.segment != "", _TROUBLE))


def first_error(history: History, name: str, chunk_start: datetime) -> str | None:
    """Why a column of the chunk that starts then could not be scored."""
    query = sa.select(results.c.note).join(chunks, results.c.chunk_id == chunks.c.id)
    query = query.where(chunks.c.monitor == name, chunks.c.chunk_start == chunk_start, results.c.status == "error")
    return next((row.note for row in all_rows(history, query.order_by(results.c.feature == "").limit(1))), None)


def measurement_slices(
    history: History, name: str, shown: Rows, **wanted: str | Collection[str] | None
) -> Iterator[pa.Table]:
    """`queries.measurements` for the given `latest_chunks`, a few chunks at a time so that memory stays small."""
    starts = sorted({chunk.chunk_start for chunk in shown})
    for place in range(0, len(starts), _CHUNKS_IN_A_SLICE):
        part = starts[place : place + _CHUNKS_IN_A_SLICE]
        table = queries.measurements(history, name, part[0], part[-1] + datetime.resolution, **wanted)  # type: ignore[arg-type]
        yield table.filter(pc.field("chunk_start") >= part[0])
