"""SQLite, DuckDB, MySQL, and the databases that only SQLAlchemy knows."""

import marshal
import sys
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from typing import Any

import sqlalchemy as sa
import xxhash

from drift_tasks.config import Source, Window
from drift_tasks.sources.columns import respell, rows_at_a_time
from drift_tasks.sources.selection import RowFilter
from drift_tasks.sources.sql.dialect import (
    HASHES,
    Batches,
    Column,
    Dialect,
    Kind,
    Table,
    find_table,
    kind_named,
    name_parts,
    text_bucket,
)

# The types' codes in MySQL's protocol.
_TIMESTAMP = 7
_MYSQL_KINDS: dict[int, Kind] = {_TIMESTAMP: "naive", 12: "naive", 10: "date", 14: "date", 245: "json"}
_MYSQL_KINDS.update(dict.fromkeys((0, 1, 2, 3, 4, 5, 8, 9, 13, 246), "number"))
_MYSQL_KINDS.update(dict.fromkeys((15, 247, 249, 250, 251, 252, 253, 254), "text"))


class Sqlite(Dialect):
    aware_literal, naive_literal, date_literal = "'{}'", "'{}'", "'{}'"
    hash, checksum = "drift_hash({})", "sum({} % 1000003)"  # not every build has mod

    def prepare(self) -> None:
        self.connection.create_function("drift_hash", -1, _hash, deterministic=True)

    def quote(self, name: str) -> str:
        """SQLite takes an unknown name in double quotes for a string."""
        return "`" + name.replace("`", "``") + "`"

    def table(self, name: str) -> Table:
        schema = "".join(f"{self.quote(part)}." for part, _ in name_parts(name)[:-1])
        types = dict(self.connection.execute(f"select name, type from {schema}sqlite_master where type != 'index'"))
        found = find_table(name, list(types))
        key = self.connection.execute("select name from pragma_table_info(?) where pk order by pk", [found])
        is_stored = types[found] == "table"
        order = [self.quote(column) for (column,) in key] or (["_rowid_"] if is_stored else [])
        return Table(schema + self.quote(found), is_stored, order)

    def bucket(self, column: Column, minutes: int) -> list[str]:
        time = self.quote(column.name)
        return [f"substr({time}, 1, 8)"] if column.kind == "number" else text_bucket(time, minutes)


class DuckDb(Dialect):
    aware_literal = "timestamptz '{}+00:00'"
    hash, hashes_any_type = f"(hash(hash({{}})) % {HASHES})::bigint", True

    def prepare(self) -> None:
        # Else a condition would mean something else on each worker.
        self.connection.execute("set timezone = ?", [self.selection.timezone])
        self.connection.execute("set enable_progress_bar = false")

    def selected(self, column: Column) -> str:
        return self.quote(column.name) + ("::text" if column.kind == "other" else "")

    def bucket(self, column: Column, minutes: int) -> list[str]:
        if column.kind in ("aware", "naive"):
            return [f"epoch_ms({self.quote(column.name)}) // {60_000 * minutes}"]
        return super().bucket(column, minutes)

    def describe(self, query: str) -> list[Column]:
        described = self.connection.execute(query).description
        kinds = ("other" if str(type).startswith("MAP") else kind_named(str(type)) for _, type, *_ in described)
        return [Column(name, kind) for (name, *_), kind in zip(described, kinds, strict=True)]  # type: ignore[arg-type]

    def rows(self, query: str) -> Iterator[Sequence[Any]]:
        return (row for batch in self.batches(query, 1) for row in zip(*batch.to_pydict().values(), strict=True))

    def batches(self, query: str, width: int) -> Batches:
        size = 2048 if self.selection.texts else rows_at_a_time(width)
        yield from self.connection.sql(query).to_arrow_reader(size)


class MySql(Dialect):
    """A TIMESTAMP is an instant, which the server would spell in the zone of the session."""

    quote_mark = "`"
    aware_literal = "timestamp '{}'"
    hour = "left({}, 13)"
    hash, hashes_any_type = "cast(conv(left(md5(concat_ws('|', {})), 12), 16, 10) as signed)", True

    def cursor(self) -> Any:
        """One that streams tuples, whichever the connection would give. MySQL's own connector does so unasked."""
        cursors = sys.modules.get(type(self.connection).__module__.partition(".")[0] + ".cursors")
        return self.connection.cursor(*([cursors.SSCursor] if cursors and hasattr(cursors, "SSCursor") else []))

    def kind_of(self, type: Any) -> Kind:
        return _MYSQL_KINDS.get(type, "other")

    def table(self, name: str) -> Table:
        qualifiers = [part for part, _ in name_parts(name)[:-1]]
        if qualifiers:
            qualifiers = [*respell([row[0] for row in self.rows("show databases")], qualifiers)] or qualifiers
        schema = "".join(map(self.quote, qualifiers))
        types = dict(map(tuple, self.rows(f"show full tables{schema and ' from '}{schema}")))  # type: ignore[arg-type]
        found = find_table(name, list(types))
        table = f"{schema}{schema and '.'}{self.quote(found)}"
        key = [self.quote(row[4]) for row in self.rows(f"show keys from {table} where key_name = 'PRIMARY'")]
        return Table(table, types[found] == "BASE TABLE", key)

    def selected(self, column: Column) -> str:
        name = self.quote(column.name)
        if column.type != _TIMESTAMP or not respell([column.name], [self.selection.timestamp or ""]):
            return name
        self.selection.holds_instants = True
        return (
            f"timestampadd(microsecond, 1000000 * nullif(unix_timestamp({name}), 0), timestamp '1970-01-01 00:00:00')"
        )

    def near(self, column: Column, span: Window) -> str | None:
        if column.type != _TIMESTAMP:
            return None
        room = timedelta(hours=2 if self.selection.instants_timezone == "UTC" else 24)
        low, high = (max(int(one.timestamp()), 1) for one in (span.start - room, span.end + room))
        return f"{self.quote(column.name)} between from_unixtime({low}) and from_unixtime({high})"

    def to_hash(self, column: Column) -> str:
        return f"coalesce(cast({self.quote(column.name)} as binary), 'N')"

    def marks(self, columns: Sequence[Column], table: Table | None) -> list[str]:
        return [f"sum(crc32(concat_ws('|', {', '.join(map(self.to_hash, columns))})))"]


class Other(Dialect):
    """SQLAlchemy's dialect spells the names, the times and the limit."""

    def __init__(self, connection: Any, source: Source, selection: RowFilter, spelling: sa.Dialect) -> None:
        super().__init__(connection, source, selection)
        self._spelling = spelling

    def quote(self, name: str) -> str:
        return self._spelling.identifier_preparer.quote_identifier(name)

    def literal(self, value: date | int) -> str:
        if isinstance(value, datetime) and self._spelling.name == "mssql":  # the one form that no language misreads
            return f"'{value.isoformat()}'"
        return self._compiled(sa.literal(value))

    def limited(self, query: str, n_rows: int) -> str:
        first = self._compiled(sa.select(sa.text("*")).select_from(sa.text("(drift_query) first_rows")).limit(n_rows))
        return first.replace("drift_query", query)

    def bucket(self, column: Column, minutes: int) -> list[str]:
        if column.kind not in ("aware", "naive"):
            return [self.quote(column.name)] if column.kind == "text" else super().bucket(column, minutes)
        time: sa.ColumnElement = sa.literal_column(self.quote(column.name))
        *hour, minute = (self._compiled(sa.extract(part, time)) for part in ("year", "month", "day", "hour", "minute"))
        return [*hour, f"floor({minute} / {minutes})"]

    def _compiled(self, clause: sa.ClauseElement) -> str:
        return str(clause.compile(dialect=self._spelling, compile_kwargs={"literal_binds": True}))


def _hash(*values: Any) -> int:
    """Marshal is many times as fast as repr, and its version 2 gives equal values the same bytes."""
    return xxhash.xxh3_64_intdigest(marshal.dumps(values, 2)) % HASHES
