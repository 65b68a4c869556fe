"""Trino, Snowflake, BigQuery, Databricks and Redshift."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa

from drift_tasks.sources.columns import rows_at_a_time
from drift_tasks.sources.sql.dialect import HASHES, Batches, Column, Dialect, Kind, Table, kind_named, kind_of_arrow

_MASK = HASHES - 1
# By the codes in the connector's FIELD_TYPES.
_SNOWFLAKE_TYPES = "fixed real text date timestamp variant timestamp_ltz timestamp_tz timestamp_ntz object variant"
_SNOWFLAKE_TYPES += " binary time boolean geography geometry vector map"


class Trino(Dialect):
    aware_literal = "timestamp '{} UTC'"

    def selected(self, column: Column) -> str:
        name = self.quote(column.name)
        if column.kind == "json":  # a row keeps the names of its fields
            return f"json_format(cast({name} as json))"
        return f"at_timezone({name}, 'UTC')" if column.kind == "aware" else name

    def hashed(self, columns: Sequence[Column]) -> str:
        texts = ", ".join(f"cast({self.quote(column.name)} as varchar)" for column in columns)
        return f"bitwise_and(from_big_endian_64(xxhash64(to_utf8(array_join(array[{texts}], '|', 'N')))), {_MASK})"

    def marks(self, columns: Sequence[Column], table: Table | None) -> list[str]:
        """Trino's checksum also takes rows, arrays and maps."""
        names = ", ".join(self.quote(column.name) for column in columns if column.kind != "other")
        return [f"to_hex(checksum(row({names})))"]


class Snowflake(Dialect):
    aware_literal, naive_literal = "'{} +00:00'::timestamp_tz", "'{}'::timestamp_ntz"

    def kind_of(self, type: Any) -> Kind:
        return kind_named(dict(enumerate(_SNOWFLAKE_TYPES.split())).get(type, ""))

    def hashed(self, columns: Sequence[Column]) -> str:
        return f"bitand(hash({', '.join(self.quote(column.name) for column in columns)}), {_MASK})"

    def batches(self, query: str, width: int) -> Batches:
        with closing(self.cursor()) as cursor:
            cursor.execute(query)
            for table in cursor.fetch_arrow_batches():
                yield from table.to_batches()


class BigQuery(Dialect):
    """Its connection is a google.cloud.bigquery.Client."""

    naive_literal = "datetime '{}'"
    no_rows = "where false limit 0"
    hidden_columns = (Column("_PARTITIONDATE", "date"), Column("_PARTITIONTIME", "aware"))

    def quote(self, name: str) -> str:
        return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"

    def selected(self, column: Column) -> str:
        name = self.quote(column.name)
        return f"to_json_string({name})" if column.kind == "json" else name

    def hashed(self, columns: Sequence[Column]) -> str:
        names = ", ".join(self.quote(column.name) for column in columns)
        return f"(farm_fingerprint(to_json_string(struct({names}))) & {_MASK})"

    def hour_of(self, column: Column) -> str:
        return f"{'timestamp' if column.kind == 'aware' else 'datetime'}_trunc({self.quote(column.name)}, hour)"

    def describe(self, query: str) -> list[Column]:
        def kind(field: Any) -> Kind:
            if field.mode == "REPEATED":
                return "list"
            return "aware" if field.field_type == "TIMESTAMP" else kind_named(field.field_type)

        return [Column(field.name, kind(field)) for field in self.connection.query(query).result().schema]

    def rows(self, query: str, at_a_time: int = 10_000) -> Iterator[Sequence[Any]]:
        return (row.values() for row in self.connection.query(query).result(page_size=at_a_time))

    def batches(self, query: str, width: int) -> Batches:
        yield from self.connection.query(query).result().to_arrow_iterable()


class Databricks(Dialect):
    quote_mark = "`"
    naive_literal = "timestamp_ntz '{}'"

    def hashed(self, columns: Sequence[Column]) -> str:
        """A struct or an array may hold a map, which Spark does not hash."""
        values = (
            self.quote(one.name) if self.is_hashable(one) else f"to_json({self.quote(one.name)})" for one in columns
        )
        return f"(xxhash64({', '.join(values)}) & {_MASK})"

    def describe(self, query: str) -> list[Column]:
        """The cursor's description does not tell a time with a zone from one without."""
        with closing(self.cursor()) as cursor:
            cursor.execute(query)
            return [Column(field.name, kind_of_arrow(field.type)) for field in cursor.fetchall_arrow().schema]

    def batches(self, query: str, width: int) -> Batches:
        with closing(self.cursor()) as cursor:
            cursor.execute(query)
            table: pa.Table
            while (table := cursor.fetchmany_arrow(rows_at_a_time(width))).num_rows:
                yield from table.to_batches()


class Redshift(Dialect):
    """It has no binary COPY, and none of Postgres' hashes."""

    aware_literal = "timestamptz '{}+00:00'"
    _SUPER = 4000

    def kind_of(self, type: Any) -> Kind:
        from drift_tasks.sources.sql.postgres import kind_of_oid

        return "json" if type == self._SUPER else kind_of_oid(type)

    def selected(self, column: Column) -> str:
        name = self.quote(column.name)
        return f"json_serialize({name})" if column.type == self._SUPER else name

    def hashed(self, columns: Sequence[Column]) -> str:
        values = (self.selected(one) + ("::int" if one.kind == "boolean" else "") for one in columns)
        joined = " || '|' || ".join(f"coalesce({value}::varchar, 'N')" for value in values)
        return f"strtol(left(md5({joined}), 12), 16)"

    def rows(self, query: str, at_a_time: int = 10_000) -> Iterator[Sequence[Any]]:
        """Through a cursor on the server, or the driver would hold all rows."""
        with closing(self.cursor()) as cursor:
            cursor.execute(f"declare drift_rows cursor for {query}")
            while cursor.execute(f"fetch forward {at_a_time} from drift_rows") and (some := cursor.fetchall()):
                yield from some
            cursor.execute("close drift_rows")
