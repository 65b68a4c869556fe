"""Reads Postgres through ADBC, which turns a binary COPY into Arrow with no Python object in between."""

from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime
from typing import Any

import adbc_driver_manager as adbc
import adbc_driver_postgresql
import pyarrow as pa
import sqlalchemy as sa
from psycopg.conninfo import make_conninfo
from sqlalchemy.dialects.postgresql.base import PGDialect

from drift_tasks.buffers import as_text
from drift_tasks.config.source import Source
from drift_tasks.io.relations import Kind, Relation
from drift_tasks.io.selection import Selection

ERRORS = (adbc.Error, OSError, pa.ArrowInvalid)  # once rows stream, errors come through Arrow
_BATCH_BYTES = 16 * 2**20
_NUMBERS = ("int2", "int4", "int8", "float4", "float8", "numeric")
_KINDS: dict[str, Kind] = {"timestamptz": "aware", "timestamp": "naive", "date": "date"}
_KINDS |= {"text": "text", "varchar": "text", "bpchar": "text"}
_KINDS.update(dict.fromkeys(_NUMBERS, "number"))
_AS_THEY_ARE = {*_KINDS, "bool"} - {"numeric", "bpchar"}
# Plans that return a table's rows in the order in which they are stored, whatever the window.
_STORED_ORDER = {"synchronize_seqscans": "off", "max_parallel_workers_per_gather": "0", "enable_indexscan": "off"}


class PostgresRelation(Relation):
    def __init__(self, connection: sa.Connection, source: Source, selection: Selection) -> None:
        connection.execution_options(postgresql_readonly=True)
        super().__init__(connection, source, selection)
        self._names: list[str] = []
        self._types: dict[str, str] = {}
        self._settings = {"transaction_read_only": "on"}

    def describe(self) -> list[str]:
        with self.connection.execute(self.no_rows()) as result:
            described: Any = result.cursor.description
        self._types = {entry.name: entry.type_display for entry in described}
        self._names = [entry.name for entry in described]
        return self._names

    def kind_of(self, name: str) -> Kind:
        return _KINDS.get(self._type(name), "other")

    def selected(self, name: str, role: str) -> sa.ColumnElement:
        column: sa.ColumnElement = sa.column(name)
        kind = self._type(name)
        if kind == "numeric" and role not in self.selection.keys:
            return sa.cast(column, sa.Double).label(None)
        if kind == "money":
            return sa.cast(sa.cast(column, sa.Numeric), sa.Double).label(None)
        if kind in ("timestamptz", "timestamp", "date"):  # Arrow has no infinity
            return sa.case((sa.func.isfinite(column), column)).label(None)
        return column if kind in _AS_THEY_ARE else sa.cast(column, sa.Text).label(None)

    def bound(self, value: Any) -> sa.ColumnElement:
        """COPY takes no parameters, so the value is bound to a setting, which the planner and indexes can use."""
        name = f"drift.bound{len(self._settings)}"
        self._settings[name] = str(value)
        kinds: dict[type, Any] = {int: sa.BigInteger(), str: sa.Text(), date: sa.Date()}
        kind = sa.DateTime(timezone=bool(value.tzinfo)) if isinstance(value, datetime) else kinds[type(value)]
        return sa.cast(sa.func.current_setting(name), kind)

    def fetch(self, statement: sa.Select, names: list[str], timestamp: str | None) -> Iterator[pa.RecordBatch]:
        time: list[sa.ColumnElement] = [sa.column(timestamp)] if timestamp else []
        if self.primary_key:
            statement = statement.order_by(*time, *map(sa.column, self.primary_key))
        elif self.is_stored:
            self._settings |= _STORED_ORDER
        else:
            # Not by their values, which would sort the rows of a day into chunks that differ.
            unique = [name for name, count in Counter(self._names).items() if count == 1]
            row = [self.selected(name, "") for name in unique]
            statement = statement.order_by(*time, sa.func.hash_record_extended(sa.func.row(*row), 0))
        dialect = PGDialect(paramstyle="named")  # in which % is not doubled
        query = str(statement.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))
        url = self.connection.engine.url
        self.connection.close()
        _, options = self.connection.dialect.create_connect_args(url)
        address = make_conninfo(**{name: value for name, value in options.items() if name != "context"})
        with adbc_driver_postgresql.connect(address) as database, adbc.AdbcConnection(database) as connection:
            connection.set_autocommit(False)  # one transaction, so that the settings hold behind a pooler too
            for name, value in self._settings.items():
                list(_run(connection, "select set_config($1, $2, true)", name, value))
            yield from _run(connection, query)

    def _type(self, name: str) -> str:
        kind = self._types[name]
        return kind if kind.endswith("[]") else kind.partition("(")[0]


def _run(connection: adbc.AdbcConnection, query: str, *parameters: str) -> Iterator[pa.RecordBatch]:
    with adbc.AdbcStatement(connection) as statement:
        statement.set_options(
            **{adbc_driver_postgresql.StatementOptions.BATCH_SIZE_HINT_BYTES.value: str(_BATCH_BYTES)}
        )
        statement.set_sql_query(query)
        if parameters:
            values = pa.RecordBatch.from_arrays([as_text([value]) for value in parameters], [""] * len(parameters))
            statement.bind(values)
        stream, _ = statement.execute_query()
        with pa.RecordBatchReader.from_stream(stream) as reader:
            yield from reader
