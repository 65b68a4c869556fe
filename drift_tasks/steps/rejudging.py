"""Stored windows under other thresholds, without their rows: what scoring keeps for that, and how it is used."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from drift_tasks.config import Monitor, Window
from drift_tasks.config.periods import microseconds
from drift_tasks.engine.explain.causes import CAUSES, CAUSES_BY_LABELS
from drift_tasks.engine.records import MEASUREMENT, ORDER, Summary
from drift_tasks.history import bulk, copying, database, normals, readings, tables
from drift_tasks.history.accepted import is_accepted
from drift_tasks.history.rollup import MISSING_DATA, ROLLUP_COLUMNS, due_to_muted, roll_up
from drift_tasks.history.store import History

if TYPE_CHECKING:
    from drift_tasks.engine.baseline import Baseline
    from drift_tasks.engine.measuring import Measured

_ROWS_AT_ONCE = 100_000
_STORED = pa.schema([*MEASUREMENT, ("chunk_id", pa.int64())])


def keeping_readings(history: History, baseline: "Baseline") -> Callable[[Sequence["Measured"]], list[Summary]]:
    """Stores the baseline's tolerances, and returns what turns its scores into readings that name them."""
    from drift_tasks.engine.readings import readings_of, tolerances_key, tolerances_only

    key = f"tolerances/{tolerances_key(baseline)}"
    if not normals.has(history, baseline.monitor, key):
        normals.save(history, baseline.monitor, key, tolerances_only(baseline).to_bytes())
    return lambda measured: readings.as_summaries(readings_of(measured), key)


def with_readings(history: History, monitor: Monitor, windows: Collection[Window]) -> set[Window]:
    """Those of the windows whose chunks all have readings, or no rows."""
    chunks, stored = tables.chunks, tables.readings
    lacks = (chunks.c.n_rows > 0) & ~sa.exists().where(stored.c.chunk_id == chunks.c.id)
    query = sa.select(*chunks.c["window_start", "window_end"]).filter_by(monitor=monitor.name).where(lacks)
    with history.reading() as connection:
        return set(windows) - {Window(*row) for row in connection.execute(query)}


def copy_results(
    history: History, copy: History, monitor: Monitor, windows: Collection[Window], to_judge: Collection[Window]
) -> None:
    """The results of those of the copy's chunks that lie in the windows, as the monitor judges and mutes them."""
    from drift_tasks.engine.baseline import Baseline

    @cache
    def tolerances(key: str) -> Baseline:
        return Baseline.from_bytes(normals.load(history, monitor, key) or b"", monitor)

    def group_of(chunk: Any) -> tuple[str, bool]:
        return chunk.baseline_id, Window(chunk.window_start, chunk.window_end) in to_judge

    with history.reading() as source, database.writing(copy.engine, str(monitor.name)) as target:
        chunks = target.execute(tables.chunks.select().order_by("window_start", "chunk_index")).all()
        chunks = [chunk for chunk in chunks if Window(chunk.window_start, chunk.window_end) in windows]
        for (_, is_outdated), group in groupby(chunks, group_of):
            alike = list(group)
            table = (
                _judged(source, alike, tolerances)
                if is_outdated
                else pa.concat_tables(_needed(stored) for _, stored in _batches(source, alike))
            )
            ids = pa.array([chunk.id for chunk in alike], pa.int64())
            bulk.insert(target, tables.results, table.append_column("chunk_id", ids.take(table["chunk_index"])))
            _roll_up(source, target, monitor, alike, table)


def _needed(table: pa.Table) -> pa.Table:
    """Messages and the verdicts that look back read no other rows."""
    is_troubled = pc.field("status").isin(["alert", "error"]) | pc.field("doubt").is_valid()
    return table.filter((pc.field("segment") == "") | is_troubled)


def _batches(source: sa.Connection, chunks: Sequence[Any]) -> Iterator[tuple[dict[int, int], pa.Table]]:
    """Some chunks at a time: their places by their ids, and their measurements, numbered by those places."""
    results, start, size = tables.results, 0, 1
    while start < len(chunks):
        places = {chunk.id: place for place, chunk in enumerate(chunks[start : start + size], start)}
        rows = bulk.fetch(source, results.select().where(results.c.chunk_id.in_(places)), _STORED)
        index = pa.array(places.values(), pa.int64()).take(pc.index_in(rows["chunk_id"], pa.array(places, pa.int64())))
        rows = rows.append_column("chunk_index", index)
        for name in ("chunk_start", "chunk_end"):
            moments = pa.array([getattr(chunk, name) for chunk in chunks], MEASUREMENT.field(name).type)
            rows = rows.append_column(name, moments.take(index))
        yield places, rows.append_column("monitor", pa.repeat(chunks[0].monitor, len(rows))).select(MEASUREMENT.names)
        start, size = start + size, min(max(_ROWS_AT_ONCE * size // max(len(rows), 1), 1), 1_000)


def _judged(source: sa.Connection, chunks: Sequence[Any], tolerances: Callable[[str], "Baseline"]) -> pa.Table:
    """The chunks of one baseline."""
    from drift_tasks.engine.chunks.chunking import ChunkLayout
    from drift_tasks.engine.readings import Reading, judged_again, with_stored
    from drift_tasks.engine.thresholds.neighbours import with_neighbours

    starts, ends = (
        np.array([microseconds(getattr(one, name)) for one in chunks]) for name in ("chunk_start", "chunk_end")
    )
    cut = ChunkLayout(slice(0, 0), np.cumsum([0, *(chunk.n_rows for chunk in chunks)]), starts, ends)
    parts, baseline = [], None
    for places, stored in _batches(source, chunks):
        found: dict[str, dict[int, list[Reading]]] = defaultdict(lambda: defaultdict(list))
        for one in readings.of_chunks(source, places):
            found[one.tolerances_key][places[one.chunk_id]] += map(Reading._make, one.unpacked())
        for key, some in found.items():
            baseline = tolerances(key)
            stored = with_stored(judged_again(baseline, cut, some), some, stored)
        parts.append(_needed(stored))
    table = pa.concat_tables(parts).sort_by(ORDER)
    if baseline is None:
        return table
    apart = is_accepted(source, baseline.monitor, [chunk.id for chunk in chunks])
    return with_neighbours(baseline.monitor, baseline.fit.table, table, apart)


def _roll_up(
    source: sa.Connection, target: sa.Connection, monitor: Monitor, chunks: Sequence[Any], table: pa.Table
) -> None:
    troubled = defaultdict(list)
    rows = table.filter(pc.field("status").isin(["alert", "error"])).select(["chunk_index", *ROLLUP_COLUMNS])
    for row in rows.to_pylist():
        troubled[row["chunk_index"]].append(row)
    stored = tables.summaries
    is_told = (stored.c.feature == "") | stored.c.segment.in_([CAUSES, CAUSES_BY_LABELS])
    for place, chunk in enumerate(chunks):
        if MISSING_DATA in (*chunk.troubles, *chunk.unscored):
            continue
        troubles = {}
        if alerts := troubled.get(place):
            copying.copy_rows(source, target, stored, stored.c.chunk_id == chunk.id, is_told)
            found = target.execute(stored.select().filter_by(chunk_id=chunk.id, feature=""))
            excused = due_to_muted(
                alerts, [Summary(one.segment, None, "", one.data) for one in found], monitor.alerts.mute
            )
            troubles = roll_up([row | {"n_rows": chunk.n_rows} for row in alerts], excused)["troubles"]
        if troubles != chunk.troubles:
            target.execute(tables.chunks.update().filter_by(id=chunk.id).values(troubles=troubles))
