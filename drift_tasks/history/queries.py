"""What pages, reports and the command line read. Times are in UTC, and `start` and `end` keep overlapping chunks."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from drift_tasks.engine.records import MEASUREMENT, PUBLIC_COLUMNS
from drift_tasks.errors import ConfigError, suggestion
from drift_tasks.history import bulk, tables
from drift_tasks.history.store import History
from drift_tasks.history.windows import overlapping

Rows = Sequence[sa.Row[Any]]

_MOMENT = MEASUREMENT.field("chunk_start").type
_OF_WINDOWS = [("baseline_id", pa.string()), ("window_start", _MOMENT), ("window_end", _MOMENT)]
STORED_MEASUREMENT = pa.schema([*map(MEASUREMENT.field, PUBLIC_COLUMNS), *_OF_WINDOWS])
_WITH_IDS = pa.schema([*MEASUREMENT, *_OF_WINDOWS, ("id", pa.int64()), ("chunk_id", pa.int64())])
_CHUNK_ORDER = tables.chunks.c["chunk_start", "chunk_index"]
_CHUNK_FIELDS = [column for column in tables.chunks.c if column.name not in ("troubles", "unscored", "fingerprint")]


def monitors(history: History) -> Rows:
    """Every monitor, with `last_window_end`, `last_stored_at` and `open_incidents`."""
    listed, chunks, incidents = tables.monitors, tables.chunks, tables.incidents
    latest = sa.select(chunks).where(chunks.c.monitor == listed.c.name).order_by(chunks.c.chunk_end.desc()).limit(1)
    still_open = sa.select(sa.func.count()).where(
        incidents.c.monitor == listed.c.name, incidents.c.resolved_at.is_(None)
    )
    query = sa.select(
        listed,
        latest.with_only_columns(chunks.c.window_end).label("last_window_end"),
        latest.with_only_columns(chunks.c.stored_at).label("last_stored_at"),
        still_open.label("open_incidents"),
    )
    return all_rows(history, query.order_by(listed.c.name))


def monitor(history: History, name: str) -> sa.Row[Any]:
    """One row of `monitors`. An unknown name is refused with the nearest known one."""
    known = {row.name: row for row in monitors(history)}
    if name not in known:
        raise ConfigError(f"the history has no monitor {name!r}.{suggestion(name, known)}")
    return known[name]


def chunks(history: History, name: str, start: datetime | None = None, end: datetime | None = None) -> Rows:
    """Each chunk's bounds, baseline, `n_rows`, `status`, `n_alerts` and `n_errors`, oldest first."""
    query = sa.select(*_CHUNK_FIELDS).filter_by(monitor=name).where(*overlapping(start, end))
    return all_rows(history, query.order_by(*_CHUNK_ORDER))


def measurements(
    history: History,
    name: str,
    start: datetime | None = None,
    end: datetime | None = None,
    *,
    columns: Sequence[str] = tuple(STORED_MEASUREMENT.names),
    latest: int | None = None,
    **wanted: str | Collection[str] | None,
) -> pa.Table:
    """The rows of `drift_measurements`, oldest first. Filter by `segment`, `feature`, `metric` or `status`.

    With `latest`, only so many of the last rows, for which only the last chunks are read.
    """
    chunks, results = tables.chunks, tables.results
    in_range = [chunks.c.monitor == name, *overlapping(start, end)]
    order = ["segment", "metric", "feature"]
    own = [column for column in results.c if column.name in {"chunk_id", *columns, *order}]
    shared = [chunks.c[column] for column in columns if column not in results.c]
    row_query = sa.select(*own).join(chunks, chunks.c.id == results.c.chunk_id)
    # What a chunk's rows share is fetched once: parsing times for each row would cost more than all the rest.
    with history.reading() as connection:
        if latest:
            ordered = sa.select(chunks.c.chunk_start).join(results, chunks.c.id == results.c.chunk_id)
            ordered = ordered.where(*in_range, *_matching(results, wanted)).order_by(chunks.c.chunk_start.desc())
            if since := connection.scalar(ordered.offset(latest - 1).limit(1)):
                in_range.append(chunks.c.chunk_start >= since)
        chunk_query = sa.select(chunks.c.id, *shared).where(*in_range).order_by(*_CHUNK_ORDER)
        of_chunks = bulk.fetch(connection, chunk_query, _WITH_IDS)
        rows = bulk.fetch(connection, row_query.where(*in_range, *_matching(results, wanted)), _WITH_IDS)
    rows = rows.append_column("position", pc.index_in(rows["chunk_id"], of_chunks["id"]))
    rows = rows.sort_by([(column, "ascending") for column in ["position", *order]])
    rows = rows.slice(max(len(rows) - latest, 0)) if latest else rows
    return pa.table(
        {
            column: rows[column] if column in results.c else of_chunks[column].take(rows["position"])
            for column in columns
        }
    )


def baselines(history: History, name: str) -> Rows:
    """A monitor's baselines without their state, in the order of fitting."""
    described = [column for column in tables.baselines.c if column.name != "state"]
    return all_rows(history, sa.select(*described).filter_by(monitor=name).order_by(tables.baselines.c.fitted_at))


def reference_measurements(history: History, name: str, baseline_id: str, metrics: Collection[str]) -> pa.Table:
    """These metrics in the chunks of a baseline's reference."""
    stored = tables.reference_results
    query = sa.select(*stored.c["segment", "chunk_index", "chunk_start", "metric", "value"])
    query = query.filter_by(monitor=name, baseline_id=baseline_id).where(stored.c.metric.in_(metrics))
    with history.reading() as connection:
        return bulk.fetch(connection, query, MEASUREMENT)


def reference_summaries(history: History, name: str, baseline_id: str, feature: str, segment: str = "") -> Rows:
    """A feature's summary (`data`) in the whole reference, where `chunk_index` is None, and then in each chunk."""
    stored = tables.reference_summaries
    query = sa.select(*stored.c["chunk_index", "data"])
    query = query.filter_by(monitor=name, baseline_id=baseline_id, feature=feature, segment=segment)
    return all_rows(history, query.order_by(stored.c.chunk_index.nulls_first()))


def incidents(history: History, name: str | None = None, *, open_only: bool = False) -> Rows:
    """The incidents of one monitor or of all, newest first."""
    stored = tables.incidents
    query = sa.select(stored).where(*_matching(stored, {"monitor": name}))
    if open_only:
        query = query.where(stored.c.resolved_at.is_(None))
    return all_rows(
        history, query.order_by(stored.c.first_seen.desc(), stored.c.severity.desc(), *stored.c["name", "kind"])
    )


def _matching(table: sa.Table, wanted: dict[str, Any]) -> list[sa.ColumnElement[bool]]:
    return [
        table.c[column] == value if isinstance(value, str) else table.c[column].in_(value)
        for column, value in wanted.items()
        if value is not None
    ]


def all_rows(history: History, query: sa.Select[Any]) -> Rows:
    with history.reading() as connection:
        return connection.execute(query).all()
