"""Copies parts of a monitor's history into an empty one, with the same ids."""

from collections.abc import Collection

import sqlalchemy as sa

from drift_tasks.config import Monitor, Window
from drift_tasks.history import database, tables
from drift_tasks.history.store import History

_BATCH_ROWS = 1_000


def copy_chunks(history: History, copy: History, monitor: Monitor, windows: Collection[Window]) -> None:
    """The chunks of these windows without their results, and what is needed to tell of them."""
    name, chunks, reference = str(monitor.name), tables.chunks, tables.reference_results
    with history.reading() as source, database.writing(copy.engine, name) as target:
        own = source.execute(chunks.select().filter_by(monitor=name, chunking=str(monitor.chunking))).mappings()
        if rows := [dict(row) for row in own if Window(row["window_start"], row["window_end"]) in windows]:
            target.execute(chunks.insert(), rows)
        for table in (tables.actions, tables.incident_ids):
            copy_rows(source, target, table, table.c.monitor == name)
        copy_rows(source, target, reference, reference.c.monitor == name, reference.c.segment == "")


def copy_baselines(history: History, copy: History, name: str) -> None:
    """All that has been fitted, so that scoring in the copy reads no reference again."""
    with history.reading() as source, database.writing(copy.engine, name) as target:
        for table in (tables.baselines, tables.fits, tables.normals):
            copy_rows(source, target, table, table.c.monitor == name)


def copy_rows(source: sa.Connection, target: sa.Connection, table: sa.Table, *where: sa.ColumnElement[bool]) -> None:
    for rows in source.execute(table.select().where(*where)).mappings().partitions(_BATCH_ROWS):
        target.execute(table.insert(), list(map(dict, rows)))
