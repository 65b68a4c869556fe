"""Many rows at once, between Arrow and the database."""

import io
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import sqlalchemy as sa

from drift_tasks.engine.records import Summary
from drift_tasks.history.database import to_json

_BATCH_ROWS = 50_000


def insert(connection: sa.Connection, table: sa.Table, rows: pa.Table, **constants: str) -> None:
    """Append the columns of `rows` that the table has, and the constants. Postgres gets them through COPY."""
    given = dict(zip(rows.column_names, rows.columns, strict=True))
    given |= {name: pa.repeat(value, len(rows)) for name, value in constants.items()}
    rows = pa.table({column.name: _without_nul(given[column.name]) for column in table.columns})
    for batch in rows.to_batches(_BATCH_ROWS):
        if len(batch):
            (_insert_many if connection.engine.name == "sqlite" else _copy)(connection, table, batch)


def summary_table(summaries: Sequence[Summary]) -> pa.Table:
    return pa.table(
        {
            "chunk_index": pa.array([summary.chunk_index for summary in summaries], pa.int64()),
            "segment": pa.array([summary.segment for summary in summaries], pa.string()),
            "feature": pa.array([summary.feature for summary in summaries], pa.string()),
            "data": pa.array([to_json(summary.data) for summary in summaries], pa.string()),
        }
    )


def fetch(connection: sa.Connection, query: sa.Select[Any], schema: pa.Schema) -> pa.Table:
    """The query's rows, typed by the schema's fields of the same names."""
    fields = [schema.field(column.name) for column in query.selected_columns]
    columns = list(zip(*connection.execute(query).all(), strict=True)) or [() for _ in fields]
    return pa.table(columns, schema=pa.schema(fields))


def _without_nul(column: Any) -> Any:
    """Postgres cannot store a NUL character, and a category's name may hold one."""
    return pc.replace_substring(column, "\0", "\ufffd") if pa.types.is_string(column.type) else column


def _copy(connection: sa.Connection, table: sa.Table, batch: pa.RecordBatch) -> None:
    text = io.BytesIO()
    pyarrow.csv.write_csv(batch, text)  # quotes every string and leaves nulls empty, as COPY expects
    driver: Any = connection.connection.driver_connection
    with driver.cursor() as cursor:
        names = ", ".join(batch.schema.names)
        with cursor.copy(f"copy {table.name} ({names}) from stdin (format csv, header, encoding 'utf8')") as copy:
            copy.write(text.getbuffer())


def _insert_many(connection: sa.Connection, table: sa.Table, batch: pa.RecordBatch) -> None:
    columns = [
        pc.strftime(column, "%Y-%m-%d %H:%M:%S") if pa.types.is_timestamp(column.type) else column
        for column in batch.columns
    ]
    rows = list(zip(*(column.to_pylist() for column in columns), strict=True))
    places = ", ".join("?" * len(columns))
    connection.exec_driver_sql(f"insert into {table.name} ({', '.join(batch.schema.names)}) values ({places})", rows)
