"""Reads a table or a query of any database that SQLAlchemy knows."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any, Literal
from zoneinfo import ZoneInfo

import pyarrow as pa
import sqlalchemy as sa

from drift_tasks.config.periods import microseconds
from drift_tasks.config.source import Source
from drift_tasks.errors import ConfigError, suggestion
from drift_tasks.io.columns import respell, rows_at_a_time
from drift_tasks.io.selection import Selection
from drift_tasks.timestamps import EPOCH_GUESS, MICROSECONDS

Kind = Literal["aware", "naive", "date", "number", "text", "other"]
_NAME_PART = r'"((?:[^"]|"")+)"|`([^`]+)`|([^.]+)'


class Relation:
    def __init__(self, connection: sa.Connection, source: Source, selection: Selection) -> None:
        self.connection, self.selection = connection, selection
        self.where = f"the table {source.table}" if source.table else "the query"
        self.primary_key: list[str] = []
        self.is_stored = False
        self.rows: sa.FromClause
        if source.table:
            self.rows = self._find_table(source.table)
        else:
            # The line break ends a comment. SQLAlchemy would take :word for a parameter.
            query = re.sub(r";\s*(--[^\n']*\s*)*$", "", str(source.query)).replace(":", r"\:")
            self.rows = sa.text(f"{query}\n").columns().subquery("source")

    def read(self) -> Iterator[pa.RecordBatch]:
        selection = self.selection
        chosen = selection.choose(self.describe(), self.where)
        if not chosen:
            return
        statement = sa.select(*(self.selected(name, chosen[name]) for name in chosen)).select_from(self.rows)
        timestamp = selection.timestamp_in(chosen)
        if timestamp and selection.window:
            time: sa.ColumnElement = sa.column(timestamp)
            count = sa.select(sa.func.count()).select_from(self.rows).where(time.is_(None))
            selection.undated += self.connection.scalar(count) or 0
            statement = statement.where(self._near_window(time, self.kind_of(timestamp)))
        if selection.key_range and (key := selection.ranged_key_in(chosen)) and self.kind_of(key) == "number":
            statement = statement.where(self._between(sa.column(key), *selection.key_range))
        for batch in self.fetch(statement, list(chosen), timestamp):
            yield selection.keep(batch.rename_columns(list(chosen.values())))

    def describe(self) -> list[str]:
        with self.connection.execute(self.no_rows()) as result:
            return list(result.keys())

    def no_rows(self) -> sa.Select:
        return sa.select(sa.text("*")).select_from(self.rows).where(sa.false())

    def selected(self, name: str, role: str) -> sa.ColumnElement:
        return sa.column(name)

    def bound(self, value: Any) -> sa.ColumnElement:
        return sa.literal(value)

    def kind_of(self, name: str) -> Kind:
        sample: sa.Select = (
            sa.select(sa.column(name)).select_from(self.rows).where(sa.column(name).is_not(None)).limit(1)
        )
        match self.connection.scalar(sample):
            case datetime() as moment:
                return "aware" if moment.tzinfo else "naive"
            case date():
                return "date"
            case int() | float() | Decimal():
                return "number"
            case str():
                return "text"
        return "other"

    def fetch(self, statement: sa.Select, names: list[str], timestamp: str | None) -> Iterator[pa.RecordBatch]:
        """By time, and rows of one time by their key. Those without one are ordered here, by their content."""
        key: list[sa.ColumnElement] = [sa.column(name) for name in self.primary_key]
        if self.is_stored and not key and self.connection.dialect.name == "sqlite":
            key = [sa.literal_column("_rowid_")]
        statement = statement.order_by(*([sa.column(timestamp)] if timestamp else []), *key)
        size = rows_at_a_time(8 * len(names))  # Python objects are large
        with self.connection.execution_options(yield_per=size).execute(statement) as result:
            rows: Iterator[Sequence[Any]] = iter(result)
            if timestamp and not key:
                # Not by their values, which would sort the rows of a day into chunks that differ.
                ties = groupby(rows, itemgetter(names.index(timestamp)))
                rows = chain.from_iterable(sorted(tie, key=_scrambled) for _, tie in ties)
            while some := list(islice(rows, size)):
                yield from _to_batches(some, names)

    def _find_table(self, name: str) -> sa.FromClause:
        *qualifiers, table = (
            "".join(part).replace('""', '"').strip() for part in re.findall(_NAME_PART, name) or [name]
        )
        schema = ".".join(qualifiers) or None
        inspector = sa.inspect(self.connection)
        if schema:
            schema = next(iter(respell(inspector.get_schema_names(), [schema])), schema)
        if not inspector.has_table(table, schema):
            known = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
            if not (found := respell(known, [table])):
                raise ConfigError(f"the source's database has no table {name!r}.{suggestion(table, known)}")
            [table] = found
        self.is_stored = table in inspector.get_table_names(schema)
        if self.is_stored:
            self.primary_key = inspector.get_pk_constraint(table, schema)["constrained_columns"]
        return sa.table(table, schema=schema).alias("source")

    def _between(self, column: sa.ColumnElement, low: Any, high: Any) -> sa.ColumnElement[bool]:
        return (column >= self.bound(low)) & (column < self.bound(high))

    def _near_window(self, time: sa.ColumnElement, kind: Kind) -> sa.ColumnElement[bool]:
        """True of the window's rows, and of few others. The exact cut is made later, as it is for files."""
        assert self.selection.window
        start, end, format = self.selection.window.start, self.selection.window.end, self.selection.format

        between = partial(self._between, time)
        if kind == "aware":
            return between(start, end)
        if kind in ("naive", "date"):
            low, high = _local_span(start, end, self.selection.timezone)
            return between(low, high) if kind == "naive" else between(low.date(), (high + timedelta(days=1)).date())
        if kind == "number" and (format is None or format in MICROSECONDS):
            factors = [MICROSECONDS[format]] if format else MICROSECONDS.values()
            first, last = microseconds(start) - 1e6, microseconds(end) + 1e6
            ranges = [between(int(first / factor), int(last / factor)) for factor in factors]
            if format is None:  # numbers that are no epoch, such as 20260109 and 20260109120000
                limits = [int(limit / factor) for factor in factors for limit in EPOCH_GUESS]
                ranges += [time < self.bound(limits[0]), time >= self.bound(limits[-1])]
                ranges += [between(low, high) for low, high in zip(limits[1:-1:2], limits[2::2], strict=True)]
            return sa.or_(*ranges)
        if kind == "text" and (format is None or format.startswith(("%Y-%m-%d", "%F"))):
            days = (start - timedelta(days=1)).date().isoformat(), (end + timedelta(days=2)).date().isoformat()
            return between(*days) | time.not_like(self.bound("____-__-__%"))
        return time.is_not(None)


def _local_span(start: datetime, end: datetime, zone: str) -> tuple[datetime, datetime]:
    """Wall-clock times around the window, with room for a change of the clock."""
    low, high = (moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None) for moment in (start, end))
    room = timedelta(hours=0 if zone == "UTC" else 2)
    return low - room, high + room


def _scrambled(row: Sequence[Any]) -> bytes:
    return hashlib.blake2b(repr(row).encode(), digest_size=8).digest()


def _to_batches(rows: list[Sequence[Any]], names: list[str]) -> Iterator[pa.RecordBatch]:
    columns: list[Sequence[Any]] = list(zip(*rows, strict=True))
    mixed = [position for position, values in enumerate(columns) if _is_mixed(values)]
    for position in mixed:  # SQLite's import writes '' for a missing number
        columns[position] = [None if value == "" else value for value in columns[position]]
    # Text among numbers gets batches of its own, so that it changes the column's type only in its own window.
    start = 0
    for _, run in groupby(range(len(rows)), lambda row: [isinstance(columns[at][row], str) for at in mixed]):
        stop = start + len(list(run))
        yield pa.RecordBatch.from_arrays([_to_array(values[start:stop]) for values in columns], names)
        start = stop


def _is_mixed(values: Iterable[Any]) -> bool:
    kinds = set(map(type, values)) - {type(None)}
    return str in kinds and len(kinds) > 1


def _to_array(values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        return pa.array([None if value is None else str(value) for value in values])
