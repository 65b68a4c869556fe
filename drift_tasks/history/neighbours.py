"""Keeps the verdicts that rest on earlier chunks true, in whatever order chunks arrive. The lock must be held."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from drift_tasks.config import Monitor, Window
from drift_tasks.engine.records import MEASUREMENT
from drift_tasks.engine.thresholds.neighbours import REACH, metrics_with_neighbours, restated
from drift_tasks.engine.thresholds.series import Series
from drift_tasks.history import bulk
from drift_tasks.history.accepted import is_accepted
from drift_tasks.history.tables import chunks, reference_results, results


def judge_again(connection: sa.Connection, monitor: Monitor, window: Window) -> set[int]:
    """The window's chunks, and later ones for as long as that changes any. Returns the ids of those that changed."""
    if not metrics_with_neighbours(monitor):
        return set()
    own = sa.select(*chunks.c["id", "baseline_id"]).filter_by(monitor=monitor.name, chunking=str(monitor.chunking))
    start, order = chunks.c.window_start, chunks.c["window_start", "chunk_index"]
    before = connection.execute(own.where(start < window.start).order_by(*map(sa.desc, order)).limit(REACH)).all()[::-1]
    inside = connection.execute(own.where(start == window.start).order_by(*order)).all()
    later = own.where(start > window.start).order_by(*order).limit(REACH)
    changed: set[int] = set()
    done, batch = 0, [*inside, *connection.execute(later)]
    while found := _judge(connection, monitor, before, batch):
        changed |= found
        done, before = done + REACH, [*before, *batch][-REACH:]
        batch = list(connection.execute(later.offset(done)))
    return changed


def _judge(connection: sa.Connection, monitor: Monitor, before: Sequence[Any], batch: Sequence[Any]) -> set[int]:
    changes, unsettled = [], {chunk.id for chunk in batch}
    for baseline_id, alike in groupby([*before, *batch], lambda chunk: chunk.baseline_id):
        ids = [chunk.id for chunk in alike]
        if unsettled.isdisjoint(ids):
            continue
        rows = _read(connection, monitor, results.c.chunk_id, results.c.chunk_id.in_(ids))
        rows = rows.set_column(0, "chunk_index", pc.index_in(rows["chunk_index"], pa.array(ids)))
        rows = rows.filter(~is_accepted(connection, monitor, ids))
        stored = reference_results.c
        of_baseline = (stored.monitor == monitor.name) & (stored.baseline_id == baseline_id)
        reference = partial(_read, connection, monitor, stored.chunk_index, of_baseline)
        for place, verdict in restated(monitor, reference, rows, len(set(ids) - unsettled)).items():
            index, metric, feature = (column[place].as_py() for column in rows.columns[:3])
            changes.append({"of_chunk_id": ids[index], "of_metric": metric, "of_feature": feature, **verdict._asdict()})
    if changes:
        row: dict[str, Any] = {name: sa.bindparam(f"of_{name}") for name in ("chunk_id", "metric", "feature")}
        connection.execute(results.update().filter_by(segment="", **row), changes)
    return {change["of_chunk_id"] for change in changes}


def _read(
    connection: sa.Connection, monitor: Monitor, chunk: sa.Column[Any], condition: sa.ColumnElement[bool]
) -> pa.Table:
    columns = chunk.table.c
    query = sa.select(chunk.label("chunk_index"), *columns[("metric", "feature", *Series._fields[1:])])
    query = query.where(condition, columns.segment == "", columns.metric.in_(metrics_with_neighbours(monitor)))
    return bulk.fetch(connection, query, MEASUREMENT)
