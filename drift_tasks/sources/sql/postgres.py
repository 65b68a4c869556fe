"""Reads Postgres through ADBC, which turns a binary COPY into Arrow with no Python object in between."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from typing import Any

import adbc_driver_manager as adbc
import adbc_driver_postgresql
import pyarrow as pa
import sqlalchemy as sa
from psycopg.conninfo import make_conninfo
from sqlalchemy.dialects.postgresql.base import PGDialect

from drift_tasks.buffers import as_text
from drift_tasks.config.source import Source
from drift_tasks.sources.selection import Selection
from drift_tasks.sources.sql.relations import Kind, Relation

ERRORS = (adbc.Error, OSError, pa.ArrowInvalid)  # once rows stream, errors come through Arrow
_BATCH_BYTES = 16 * 2**20
_LOCK_WAIT = timedelta(minutes=1)  # then the task frees its slot, and retries
_NUMBERS = ("int2", "int4", "int8", "float4", "float8", "numeric")
_KINDS: dict[str, Kind] = {"timestamptz": "aware", "timestamp": "naive", "date": "date"}
_KINDS |= {"text": "text", "varchar": "text", "bpchar": "text"}
_KINDS.update(dict.fromkeys(_NUMBERS, "number"))
_AS_THEY_ARE = {*_KINDS, "bool"} - {"numeric", "bpchar"}
# Plans that return a table's rows in the order in which they are stored, whatever the window.
_STORED_ORDER = {"synchronize_seqscans": "off", "max_parallel_workers_per_gather": "0", "enable_indexscan": "off"}


class PostgresRelation(Relation):
    def __init__(self, connection: sa.Connection, source: Source, selection: Selection) -> None:
        # One snapshot, which is older than that of the rows, so that the traces may be taken while those are read.
        connection.execution_options(postgresql_readonly=True, isolation_level="REPEATABLE READ")
        lock_timeout = f"{min(source.timeout, _LOCK_WAIT) // timedelta(milliseconds=1)}"
        settings = {"lock_timeout": lock_timeout, "jit": "off"}  # compiling the survey takes longer than it saves
        connection.execute(sa.select(*(sa.func.set_config(name, value, True) for name, value in settings.items())))
        super().__init__(connection, source, selection)
        self._surveying = ThreadPoolExecutor(1)
        self._names: list[str] = []
        self._types: dict[str, str] = {}
        self._settings = {"transaction_read_only": "on", "lock_timeout": lock_timeout}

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

    def bucket(self, timestamp: str, kind: Kind) -> list[sa.ColumnElement]:
        time: sa.ColumnElement = sa.column(timestamp)
        if kind in ("aware", "naive"):  # every zone's hours begin on a quarter
            origin = "timestamptz '2000-01-01Z'" if kind == "aware" else "timestamp '2000-01-01'"
            return [sa.func.date_bin(sa.text("interval '15 minutes'"), time, sa.text(origin))]
        return [sa.func.left(sa.cast(time, sa.Text), sa.text("8")) if kind == "number" else time]

    def marks(self, names: list[str]) -> list[sa.ColumnElement]:
        """A table's row names the transaction that last wrote it, which is cheaper than its values."""
        row = [sa.literal_column("xmin")] if self.is_stored else [self.selected(name, "") for name in names]
        return [sa.func.sum(sa.func.hash_record(sa.func.row(*row)))]

    def bound(self, value: Any) -> sa.ColumnElement:
        """COPY takes no parameters, so the value is bound to a setting, which the planner and indexes can use."""
        name = f"drift.bound{len(self._settings)}"
        self._settings[name] = str(value)
        kinds: dict[type, Any] = {int: sa.BigInteger(), str: sa.Text(), date: sa.Date()}
        kind = sa.DateTime(timezone=bool(value.tzinfo)) if isinstance(value, datetime) else kinds[type(value)]
        return sa.cast(sa.func.current_setting(name), kind)

    def survey(self, statement: sa.Select | None) -> Callable[[], Sequence[Any]]:
        """In a thread, which then gives up the connection and its locks. The rows come through another."""

        def run() -> Sequence[Any]:
            with self.connection:
                return [] if statement is None else self.connection.execute(statement).all()

        return self._surveying.submit(run).result

    def read(self) -> Iterator[pa.RecordBatch]:
        with self._surveying:
            yield from super().read()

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
