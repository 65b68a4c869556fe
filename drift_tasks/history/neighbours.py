"""Keeps the verdicts that rest on earlier chunks true, in whatever order chunks arrive. The lock must be held."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from drift_tasks.config import Monitor, Window
from drift_tasks.engine.thresholds.neighbours import REACH, READ, metrics_with_neighbours, verdicts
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
    changed, unsettled = set(), {chunk.id for chunk in batch}
    for baseline_id, alike in groupby([*before, *batch], lambda chunk: chunk.baseline_id):
        ids = [chunk.id for chunk in alike]
        if unsettled.isdisjoint(ids):
            continue
        rows = _by_metric(connection, monitor, results.c.chunk_id, results.c.chunk_id.in_(ids))
        stored = reference_results.c
        of_baseline = (stored.monitor == monitor.name) & (stored.baseline_id == baseline_id)
        reference = _by_metric(connection, monitor, stored.chunk_index, of_baseline) if monitor.target else {}
        for metric, by_id in rows.items():
            series = [by_id[one] for one in ids if one in by_id]
            settled = sum(row["chunk_id"] not in unsettled for row in series)
            usual = list(reference.get(metric, {}).values())
            for row, verdict in zip(series, verdicts(monitor, metric, usual, series, settled), strict=True):
                if verdict != (row["status"], row["note"]):
                    which = results.update().filter_by(chunk_id=row["chunk_id"], feature="", segment="", metric=metric)
                    connection.execute(which.values(verdict._asdict()))
                    changed.add(row["chunk_id"])
    return changed


def _by_metric(
    connection: sa.Connection, monitor: Monitor, chunk: sa.Column[Any], condition: sa.ColumnElement[bool]
) -> dict[str, dict[int, Any]]:
    columns = chunk.table.c
    query = sa.select(chunk, *columns[("metric", *READ)]).filter_by(feature="", segment="").order_by(chunk)
    found: dict[str, dict[int, Any]] = defaultdict(dict)
    for row in connection.execute(
        query.where(columns.metric.in_(metrics_with_neighbours(monitor)), condition)
    ).mappings():
        found[row["metric"]][row[chunk.name]] = row
    return found
