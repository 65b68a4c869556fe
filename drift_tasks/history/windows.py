"""Stored windows. The functions that write expect the monitor's lock to be held."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from drift_tasks.config import Monitor, Window
from drift_tasks.config.schedule import in_repeated_hour
from drift_tasks.engine.explain.causes import CAUSES_BY_LABELS
from drift_tasks.engine.records import Summary
from drift_tasks.history import bulk, readings, tables
from drift_tasks.history.fingerprints import Fingerprint
from drift_tasks.history.neighbours import judge_again
from drift_tasks.history.rollup import MISSING_DATA, MULTIVARIATE, ROLLUP_COLUMNS, due_to_muted, roll_up, subject_of
from drift_tasks.history.tables import chunks, now, outbox, results


@dataclass(frozen=True)
class StoredWindow:
    window: Window
    chunking: str
    rows: Window
    """The span that its chunks cover. A chunk may be longer than the window in which it ends."""
    baseline_id: str
    fingerprint: Fingerprint
    is_stale: bool


def stored(connection: sa.Connection, name: str, span: Window | None, run_id: str | None) -> list[StoredWindow]:
    order = ("window_start", "window_end", "chunking")
    query = sa.select(*chunks.c[(*order, "chunk_start", "baseline_id", "n_rows", "fingerprint", "is_stale")])
    query = query.filter_by(monitor=name, **({"run_id": run_id} if run_id else {}))
    if span:
        query = query.where(chunks.c.window_start < span.end, chunks.c.window_end > span.start)
    found = []
    for (start, end, chunking), group in groupby(
        connection.execute(query.order_by(*order, "chunk_start")), attrgetter(*order)
    ):
        first, *rest = group
        fingerprint = Fingerprint(**first.fingerprint or {"n_rows": sum(chunk.n_rows for chunk in [first, *rest])})
        rows = Window(min(start, first.chunk_start), end)
        found.append(
            StoredWindow(Window(start, end), chunking, rows, first.baseline_id, fingerprint, bool(first.is_stale))
        )
    return found


def update(connection: sa.Connection, monitor: Monitor, window: Window, **values: Any) -> None:
    connection.execute(chunks.update().filter_by(**_own(monitor, window)).values(values))


def _own(monitor: Monitor, window: Window) -> dict[str, Any]:
    return {
        "monitor": monitor.name,
        "window_start": window.start,
        "window_end": window.end,
        "chunking": str(monitor.chunking),
    }


def overlapping(start: datetime | None, end: datetime | None) -> list[sa.ColumnElement[bool]]:
    """Conditions for the chunks that reach into [start, end)."""
    conditions = [chunks.c.chunk_start < end] if end else []
    if start:  # a chunk cut by size ends at its last row, which may also be its first
        conditions += [chunks.c.chunk_end >= start, (chunks.c.chunk_end > start) | (chunks.c.chunk_start >= start)]
    return conditions


def delete_chunks(connection: sa.Connection, name: str, *conditions: sa.ColumnElement[bool]) -> int:
    doomed = sa.select(chunks.c.id).filter_by(monitor=name).where(*conditions)
    if connection.scalar(doomed.limit(1)) is None:
        return 0
    for table in (results, tables.summaries, tables.readings):
        connection.execute(table.delete().where(table.c.chunk_id.in_(doomed)))
    return connection.execute(chunks.delete().filter_by(monitor=name).where(*conditions)).rowcount


def replace(
    connection: sa.Connection,
    monitor: Monitor,
    window: Window,
    table: pa.Table,
    summaries: Sequence[Summary],
    marks: dict[str, Any],
    notify: bool,
    all_overlapping: bool,
) -> None:
    name, own = str(monitor.name), _own(monitor, window)
    rows_of, summaries_of = defaultdict(list), defaultdict(list)
    for row in table.select(["chunk_index", *ROLLUP_COLUMNS]).to_pylist():
        rows_of[row["chunk_index"]].append(row)
    for summary in summaries:
        summaries_of[summary.chunk_index].append(summary)
    new = []
    for bounds in _bounds(table, window):
        rows = rows_of[bounds["chunk_index"]]
        excused = due_to_muted(rows, summaries_of[bounds["chunk_index"]], monitor.alerts.mute)
        if in_repeated_hour(bounds["chunk_start"], bounds["chunk_end"], monitor.zone)[1]:
            excused.add(MISSING_DATA)  # times without an offset put its rows in the hour before
        new.append({**own, **marks, "stored_at": now(), **bounds, **roll_up(rows, excused)})

    doomed = sa.and_(*(chunks.c[key] == value for key, value in own.items()))
    # Periods need not line up with windows: a month that ends in this week leaves the next month alone.
    start, end = (new[0]["chunk_start"], new[-1]["chunk_end"]) if new and monitor.chunking.period else astuple(window)
    if all_overlapping:
        doomed |= sa.and_(*overlapping(start, end))
    elif monitor.chunking.period:  # the very same chunk, which another schedule put in another window
        is_same = chunks.c.chunk_start.in_([chunk["chunk_start"] for chunk in new])
        doomed |= (chunks.c.chunking == own["chunking"]) & is_same
    delete_chunks(connection, name, chunks.c.chunk_end >= min(start, window.start), doomed)
    if not new:
        return
    ids: dict[int, int] = dict(
        connection.execute(chunks.insert().returning(chunks.c.chunk_index, chunks.c.id), new).all()
    )
    _insert_rows(connection, ids, table, summaries)
    changed = judge_again(connection, monitor, window)
    _roll_up_again(connection, name, changed - set(ids.values()), notify)
    _roll_up_again(connection, name, changed & set(ids.values()), notify=False)
    if notify:
        _post(
            connection, name, connection.execute(sa.select(*chunks.c["chunk_start", "troubles"]).filter_by(**own)).all()
        )


def replace_targets(
    connection: sa.Connection,
    monitor: Monitor,
    window: Window,
    table: pa.Table,
    summaries: Sequence[Summary],
    notify: bool,
) -> None:
    stored = connection.execute(sa.select(chunks).filter_by(**_own(monitor, window))).all()
    ids = {chunk.chunk_index: chunk.id for chunk in stored}
    table = table.filter(table["needs_target"])
    features = set(table["feature"].to_pylist()) - {""}
    connection.execute(results.delete().where(results.c.chunk_id.in_(ids.values()), results.c.needs_target))
    connection.execute(
        tables.summaries.delete().where(
            tables.summaries.c.chunk_id.in_(ids.values()),
            tables.summaries.c.feature.in_(features) | (tables.summaries.c.segment == CAUSES_BY_LABELS),
        )
    )
    of_labels = tables.readings.delete().filter_by(needs_target=True)
    connection.execute(of_labels.where(tables.readings.c.chunk_id.in_(ids.values())))
    by_labels = (CAUSES_BY_LABELS, readings.READINGS_BY_LABELS)
    summaries = [one for one in summaries if one.feature in features or one.segment in by_labels]
    _insert_rows(connection, ids, table, summaries)
    changed = judge_again(connection, monitor, window, results.c.needs_target)
    _roll_up_again(connection, str(monitor.name), {*ids.values(), *changed}, notify)


def _roll_up_again(connection: sa.Connection, name: str, ids: set[int], notify: bool) -> None:
    """After labels or neighbours have changed some of their rows."""
    news = []
    for chunk in connection.execute(sa.select(chunks).where(chunks.c.id.in_(ids))).all() if ids else ():
        rows = (
            connection.execute(sa.select(*results.c[tuple(ROLLUP_COLUMNS)]).filter_by(chunk_id=chunk.id))
            .mappings()
            .all()
        )
        excusable = {MISSING_DATA, *(subject_of(metric, "", "alert") for metric in MULTIVARIATE)}
        excusable |= {
            subject_of(row["metric"], row["feature"], "alert") for row in rows if row["metric"] == "association"
        }
        rollup = roll_up(rows, excusable - set(chunk.troubles))  # neither has a bearing on those
        connection.execute(chunks.update().filter_by(id=chunk.id).values(rollup))
        # Only what has changed is news: the rest may come from a silent backfill.
        news.append((chunk.chunk_start, [subject for subject in rollup["troubles"] if subject not in chunk.troubles]))
    if notify:
        _post(connection, name, news)


def _bounds(table: pa.Table, window: Window) -> list[dict[str, Any]]:
    edges = table.group_by("chunk_index", use_threads=False).aggregate([("chunk_start", "min"), ("chunk_end", "max")])
    return [
        {
            "chunk_index": edge["chunk_index"],
            "chunk_start": edge["chunk_start_min"] or window.start,
            "chunk_end": edge["chunk_end_max"] or window.end,
        }
        for edge in edges.sort_by("chunk_index").to_pylist()
    ]


def _insert_rows(connection: sa.Connection, ids: dict[int, int], table: pa.Table, summaries: Sequence[Summary]) -> None:
    """Rows of a chunk that is not stored, because another window has replaced it, are left out."""
    indexes, chunk_ids = pa.array(ids.keys(), pa.int64()), pa.array(ids.values(), pa.int64())
    readings.insert(connection, ids, summaries)
    summaries = [summary for summary in summaries if not readings.are_readings(summary)]
    for target, rows in ((results, table), (tables.summaries, bulk.summary_table(summaries))):
        chunk_id = chunk_ids.take(pc.index_in(rows["chunk_index"], indexes))
        bulk.insert(connection, target, rows.append_column("chunk_id", chunk_id).filter(chunk_id.is_valid()))


def _post(connection: sa.Connection, name: str, news: Sequence[Any]) -> None:
    """Each piece of news is a chunk's start and its subjects."""
    if entries := [{"chunk_start": start, "subjects": list(found)} for start, found in news if found]:
        connection.execute(outbox.insert().values(monitor=name, posted_at=now()), entries)
