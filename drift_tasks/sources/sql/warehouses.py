"""Trino, Snowflake, BigQuery, Databricks and Redshift."""

from collections.abc import Iterator, Sequence
from typing import Any

from drift_tasks.sources.columns import rows_at_a_time
from drift_tasks.sources.sql.dialect import (
    HASHES,
    PAGE_ROWS,
    Batches,
    Column,
    Dialect,
    Kind,
    Table,
    kind_named,
    kind_of_arrow,
)

_MASK = HASHES - 1
# By the codes in the connector's FIELD_TYPES.
_SNOWFLAKE_TYPES = "fixed real text date timestamp variant timestamp_ltz timestamp_tz timestamp_ntz object variant"
_SNOWFLAKE_TYPES += " binary time boolean geography geometry vector map"


class Trino(Dialect):
    aware_literal = "timestamp '{} UTC'"
    hash = f"bitwise_and(from_big_endian_64(xxhash64(to_utf8(array_join(array[{{}}], '|', 'N')))), {_MASK})"

    def selected(self, column: Column) -> str:
        name = self.quote(column.name)
        if column.kind == "json":  # a row keeps the names of its fields
            return f"json_format(cast({name} as json))"
        return f"at_timezone({name}, 'UTC')" if column.kind == "aware" else name

    def to_hash(self, column: Column) -> str:
        return f"cast({self.quote(column.name)} as varchar)"

    def marks(self, columns: Sequence[Column], table: Table | None) -> list[str]:
        """Trino's checksum also takes rows, arrays and maps."""
        names = ", ".join(self.quote(column.name) for column in columns if column.kind != "other")
        return [f"to_hex(checksum(row({names})))"]


class Snowflake(Dialect):
    aware_literal, naive_literal = "'{} +00:00'::timestamp_tz", "'{}'::timestamp_ntz"
    hash = f"bitand(hash({{}}), {_MASK})"

    def kind_of(self, type: Any) -> Kind:
        return kind_named(dict(enumerate(_SNOWFLAKE_TYPES.split())).get(type, ""))

    def batches(self, query: str, width: int) -> Batches:
        with self.executing(query) as cursor:
            for table in cursor.fetch_arrow_batches():
                yield from table.to_batches()


class BigQuery(Dialect):
    """Its connection is a google.cloud.bigquery.Client."""

    naive_literal = "datetime '{}'"
    no_rows = "where false limit 0"
    hidden_columns = (Column("_PARTITIONDATE", "date"), Column("_PARTITIONTIME", "aware"))
    hour = "timestamp_trunc(timestamp({}), hour)"
    hash = f"(farm_fingerprint(to_json_string(struct({{}}))) & {_MASK})"

    def quote(self, name: str) -> str:
        return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"

    def selected(self, column: Column) -> str:
        name = self.quote(column.name)
        return f"to_json_string({name})" if column.kind == "json" else name

    def describe(self, query: str) -> list[Column]:
        def kind(field: Any) -> Kind:
            if field.mode == "REPEATED":
                return "list"
            return "aware" if field.field_type == "TIMESTAMP" else kind_named(field.field_type)

        return [Column(field.name, kind(field)) for field in self.connection.query(query).result().schema]

    def rows(self, query: str) -> Iterator[Sequence[Any]]:
        return (row.values() for row in self.connection.query(query).result(page_size=PAGE_ROWS))

    def batches(self, query: str, width: int) -> Batches:
        yield from self.connection.query(query).result().to_arrow_iterable()


class Databricks(Dialect):
    quote_mark = "`"
    naive_literal = "timestamp_ntz '{}'"
    hash = f"(xxhash64({{}}) & {_MASK})"

    def to_hash(self, column: Column) -> str:
        """A struct or an array may hold a map, which Spark does not hash."""
        name = self.quote(column.name)
        return f"to_json({name})" if column.kind in ("struct", "list") else name

    def describe(self, query: str) -> list[Column]:
        """The cursor's description does not tell a time with a zone from one without."""
        with self.executing(query) as cursor:
            return [Column(field.name, kind_of_arrow(field.type)) for field in cursor.fetchall_arrow().schema]

    def batches(self, query: str, width: int) -> Batches:
        with self.executing(query) as cursor:
            while (table := cursor.fetchmany_arrow(rows_at_a_time(width))).num_rows:
                yield from table.to_batches()


class Redshift(Dialect):
    """It has no binary COPY, and none of Postgres' hashes."""

    aware_literal = "timestamptz '{}+00:00'"
    hash = "strtol(left(md5({}), 12), 16)"
    _SUPER = 4000

    def kind_of(self, type: Any) -> Kind:
        from drift_tasks.sources.sql.postgres import kind_of_oid

        return "json" if type == self._SUPER else kind_of_oid(type)

    def selected(self, column: Column) -> str:
        name = self.quote(column.name)
        return f"json_serialize({name})" if column.type == self._SUPER else name

    def hashed(self, columns: Sequence[Column]) -> str:
        values = (self.selected(one) + ("::int" if one.kind == "boolean" else "") for one in columns)
        return self.hash.format(" || '|' || ".join(f"coalesce({value}::varchar, 'N')" for value in values))

    def rows(self, query: str) -> Iterator[Sequence[Any]]:
        """Through a cursor on the server, or the driver would hold all rows."""
        with self.executing(f"declare drift_rows cursor for {query}") as cursor:
            while cursor.execute(f"fetch forward {PAGE_ROWS} from drift_rows") and (some := cursor.fetchall()):
                yield from some
            cursor.execute("close drift_rows")
