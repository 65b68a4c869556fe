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
from drift_tasks.engine.thresholds.lasting import DISTANCES, is_rolling
from drift_tasks.engine.thresholds.neighbours import CLOSE_CALLS, REACH, followed_metrics, restated
from drift_tasks.engine.thresholds.pooling import SUSPECT
from drift_tasks.engine.thresholds.series import CHECK, Series
from drift_tasks.history import bulk
from drift_tasks.history.accepted import is_accepted
from drift_tasks.history.tables import chunks, reference_results, results

Condition = sa.ColumnElement[bool]
EVERY_ROW = sa.true()


def judge_again(connection: sa.Connection, monitor: Monitor, window: Window, among: Condition = EVERY_ROW) -> set[int]:
    """The window's chunks, and later ones for as long as that changes any. Returns the ids of those that changed.

    `among` picks the rows that are new.
    """
    if is_rolling(monitor):  # its reference is the chunks before, and scoring has looked at them
        return set()
    own = sa.select(*chunks.c["id", "baseline_id"]).filter_by(monitor=monitor.name, chunking=str(monitor.chunking))
    start, order = chunks.c.window_start, chunks.c["window_start", "chunk_index"]
    before = connection.execute(own.where(start < window.start).order_by(*map(sa.desc, order)).limit(REACH)).all()[::-1]
    inside = connection.execute(own.where(start == window.start).order_by(*order)).all()
    later = own.where(start > window.start).order_by(*order).limit(REACH)
    changed: set[int] = set()
    done, batch = 0, [*inside, *connection.execute(later)]
    while found := _judge(connection, monitor, before, batch, among):
        changed |= found
        done, before = done + REACH, [*before, *batch][-REACH:]
        batch = list(connection.execute(later.offset(done)))
    return changed


def _judge(
    connection: sa.Connection, monitor: Monitor, before: Sequence[Any], batch: Sequence[Any], among: Condition
) -> set[int]:
    changes, unsettled = [], {chunk.id for chunk in batch}
    for baseline_id, alike in groupby([*before, *batch], lambda chunk: chunk.baseline_id):
        ids = [chunk.id for chunk in alike]
        n_settled = len(set(ids) - unsettled)
        latest = results.c.chunk_id.in_(ids[max(n_settled - 1, 0) :])
        if n_settled == len(ids) or not (checks := _in_question(connection, monitor, latest & among)):
            continue
        # Each name goes once, where a list of all the checks could pass the database's limit on parameters.
        names = (results.c[name].in_({check[place] for check in checks}) for place, name in enumerate(CHECK))
        rows = _read(connection, results.c.chunk_id, results.c.chunk_id.in_(ids), *names)
        rows = rows.set_column(0, "chunk_index", pc.index_in(rows["chunk_index"], pa.array(ids)))
        stored = reference_results.c
        of_baseline = (stored.monitor == monitor.name) & (stored.baseline_id == baseline_id)
        reference = partial(_read, connection, stored.chunk_index, of_baseline, _is_followed(stored, monitor))
        for place, verdict in restated(
            monitor, reference, rows, n_settled, is_accepted(connection, monitor, ids)
        ).items():
            check = {f"of_{name}": rows[name][place].as_py() for name in CHECK}
            changes.append({"of_chunk_id": ids[rows["chunk_index"][place].as_py()], **check, **verdict._asdict()})
    if changes:
        row: dict[str, Any] = {name: sa.bindparam(f"of_{name}") for name in ("chunk_id", *CHECK)}
        connection.execute(results.update().filter_by(**row), changes)
    return {change["of_chunk_id"] for change in changes}


def _in_question(connection: sa.Connection, monitor: Monitor, rows: Condition) -> Sequence[Any]:
    """The checks whose verdicts in these rows, or in the next chunk, earlier chunks may change. Most have none."""
    row = results.c
    is_suspect = row.metric.not_in(DISTANCES) | (row.p_value < SUSPECT) | (row.status == "alert")
    is_followed = _is_followed(row, monitor) & is_suspect
    query = sa.select(*row[CHECK]).where(rows, is_followed | row.doubt.in_(CLOSE_CALLS)).distinct()
    return connection.execute(query).all()


def _is_followed(row: Any, monitor: Monitor) -> Condition:
    return (row.segment == "") & row.metric.in_(followed_metrics(monitor))


def _read(connection: sa.Connection, chunk: sa.Column[Any], *conditions: Condition) -> pa.Table:
    query = sa.select(chunk.label("chunk_index"), *chunk.table.c[(*CHECK, *Series._fields[1:])])
    return bulk.fetch(connection, query.where(*conditions), MEASUREMENT)
