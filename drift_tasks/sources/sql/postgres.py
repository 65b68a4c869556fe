"""Reads Postgres through ADBC, which turns a binary COPY into Arrow with no Python object in between."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any

import adbc_driver_manager as adbc
import adbc_driver_postgresql
import psycopg
import pyarrow as pa
from psycopg.conninfo import make_conninfo

from drift_tasks.sources.columns import respell
from drift_tasks.sources.sql.dialect import HASHES, Batches, Column, Dialect, Kind, Table, find_table, name_parts

_BATCH_BYTES = 16 * 2**20
_LOCK_WAIT = timedelta(minutes=1)  # then the task frees its slot, and retries
_KINDS: dict[str, Kind] = {"timestamptz": "aware", "timestamp": "naive", "date": "date", "bool": "boolean"}
_KINDS.update(dict.fromkeys(("text", "varchar", "bpchar"), "text"), json="json", jsonb="json")
_NUMBERS = ("int2", "int4", "int8", "float4", "float8", "numeric")
_KINDS.update(dict.fromkeys(_NUMBERS, "number"))
_KINDS.update(dict.fromkeys(("vector", "halfvec", *(f"_{name}" for name in _NUMBERS)), "list"))
_CASTS = {"numeric": "float8", "money": "numeric::float8", "_numeric": "float8[]", "vector": "real[]"}
_CASTS |= {"halfvec": "real[]", "bpchar": "text", "json": "text", "jsonb": "text"}
_FIRST_USER_OID = 16_384
# Plans that return a table's rows in the order in which they are stored, whatever the window.
_STORED_ORDER = {"synchronize_seqscans": "off", "max_parallel_workers_per_gather": "0", "enable_indexscan": "off"}
# Else the planner may sort all rows on disk to put them in a few buckets.
_FEW_GROUPS = {"enable_sort": "off"}
_TABLES = """
    select nspname, relname, relkind in ('r', 'p'), pg_table_is_visible(c.oid), array(
        select attname::text from pg_index i, unnest(indkey) with ordinality k(number, place), pg_attribute
        where indrelid = c.oid and indisprimary and attrelid = c.oid and attnum = number and place <= indnkeyatts
        order by place
    )
    from pg_class c join pg_namespace n on n.oid = relnamespace where relkind in ('r', 'p', 'v', 'm', 'f')"""


def connect(options: dict[str, Any]) -> psycopg.Connection:
    """The server converts its text, whatever its own encoding."""
    return psycopg.connect(make_conninfo(**{"connect_timeout": 30, **options, "client_encoding": "UTF8"}))


def type_name(oid: int) -> str:
    """Of a built-in type. An array's starts with _, as in the catalog."""
    info = psycopg.postgres.types.get(oid)
    return "" if info is None else info.name if info.oid == oid else f"_{info.name}"


def kind_of_oid(oid: int) -> Kind:
    return _KINDS.get(type_name(oid), "other")


class Postgres(Dialect):
    aware_literal = "timestamptz '{}+00:00'"
    hash, hashes_any_type = f"(hash_record_extended(row({{}}), 0) & {HASHES - 1})", True

    def prepare(self) -> None:
        connection = self.connection
        self._address = make_conninfo(connection.info.dsn, password=connection.info.password or None)
        self._surveying = ThreadPoolExecutor(1)
        lock_timeout = min(self.source.timeout, _LOCK_WAIT) // timedelta(milliseconds=1)
        self._settings = {"lock_timeout": str(lock_timeout), "jit": "off"}  # compiling takes longer than it saves
        # One snapshot, which is older than that of the rows, so that the traces may be taken while those are read.
        connection.read_only, connection.isolation_level = True, psycopg.IsolationLevel.REPEATABLE_READ
        connection.execute(_setting(self._settings | _FEW_GROUPS))

    def close(self) -> None:
        self._surveying.shutdown()
        super().close()

    def table(self, name: str) -> Table:
        *qualifiers, wanted = (part for part, _ in name_parts(name))

        def in_schema(tables: list[Any]) -> dict[str, Any]:
            schemas = respell({row[0] for row in tables}, qualifiers[-1:])
            return {row[1]: row for row in tables if (row[0] in schemas if qualifiers else row[3])}

        alike = self.connection.execute(f"{_TABLES} and lower(relname) = lower(%s)", [wanted]).fetchall()
        tables = in_schema(alike) or in_schema(self.connection.execute(_TABLES).fetchall())
        schema, found, is_stored, _, key = tables[find_table(name, list(tables))]
        return Table(
            ".".join(map(self.quote, [*qualifiers[:-1], schema, found])), is_stored, list(map(self.quote, key))
        )

    def describe(self, query: str) -> list[Column]:
        described = self.connection.execute(query).description
        names = {entry.type_code: type_name(entry.type_code) for entry in described}
        if added := [oid for oid in names if oid >= _FIRST_USER_OID]:  # by an extension, such as pgvector
            names.update(self.connection.execute("select oid, typname from pg_type where oid = any(%s)", [added]))
        types = [names[entry.type_code] for entry in described]
        return [Column(one.name, _KINDS.get(type, "other"), type) for one, type in zip(described, types, strict=True)]

    def selected(self, column: Column) -> str:
        name = self.quote(column.name)
        if column.kind in ("aware", "naive", "date"):  # Arrow has no infinity
            return f"case when isfinite({name}) then {name} end"
        if column.type == "numeric" and respell([column.name], self.selection.keys):
            return f"{name}::text"
        cast = _CASTS.get(column.type, "text" if column.kind == "other" else None)
        return f"{name}::{cast}" if cast else name

    def to_hash(self, column: Column) -> str:
        return self.selected(column)

    def bucket(self, column: Column, minutes: int) -> list[str]:
        if column.kind not in ("aware", "naive"):
            return super().bucket(column, minutes)
        origin = "timestamptz '2000-01-01Z'" if column.kind == "aware" else "timestamp '2000-01-01'"
        return [f"date_bin(interval '{minutes} minutes', {self.quote(column.name)}, {origin})"]

    def for_buckets(self, table: Table) -> str:
        """The planner expects a bucket for each distinct time, and so no gain from parallel workers.

        A union with no rows hides the table's statistics from it.
        """
        rows = f"select xmin, * from {table.name}"
        return f"({rows} union all {rows} where false)" if table.is_stored else table.name

    def marks(self, columns: Sequence[Column], table: Table | None) -> list[str]:
        """A table's row names the transaction that last wrote it, which is cheaper than its values."""
        return ["sum(hash_array(array[xmin]))"] if table and table.is_stored else super().marks(columns, table)

    def aside(self, work: Callable[[], None]) -> Callable[[], object]:
        """In a thread, which then gives up the connection and its locks. The rows come through another."""

        def run() -> None:
            with self.connection:
                work()

        return self._surveying.submit(run).result

    def fetch(
        self, query: str, width: int, time: Column | None, table: Table | None, columns: Sequence[Column]
    ) -> Batches:
        if table and table.is_stored and not (table.key or self.selection.sampling):
            return self._copy(query, self._settings | _STORED_ORDER)
        ties = table.key if table and table.key else [self.hashed(columns)]
        return self.batches(f"{query} order by {', '.join([*([self.quote(time.name)] if time else []), *ties])}", width)

    def batches(self, query: str, width: int) -> Batches:
        return self._copy(query, self._settings)

    def grouped(self, query: str, width: int) -> Batches:
        return self._copy(query, self._settings | _FEW_GROUPS)

    def _copy(self, query: str, settings: dict[str, str]) -> Batches:
        with adbc_driver_postgresql.connect(self._address) as database, adbc.AdbcConnection(database) as connection:
            connection.set_autocommit(False)  # one transaction, so that the settings hold behind a pooler too
            list(_run(connection, _setting({"transaction_read_only": "on", **settings})))
            yield from _run(connection, query)


def _setting(settings: dict[str, str]) -> str:
    return "select " + ", ".join(f"set_config('{name}', '{value}', true)" for name, value in settings.items())


def _run(connection: adbc.AdbcConnection, query: str) -> Iterator[pa.RecordBatch]:
    with adbc.AdbcStatement(connection) as statement:
        statement.set_options(
            **{adbc_driver_postgresql.StatementOptions.BATCH_SIZE_HINT_BYTES.value: str(_BATCH_BYTES)}
        )
        statement.set_sql_query(query)
        stream, _ = statement.execute_query()
        with pa.RecordBatchReader.from_stream(stream) as reader:
            yield from reader
