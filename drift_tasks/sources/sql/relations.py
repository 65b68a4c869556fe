"""Reads a table or a query of any database that SQLAlchemy knows."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any, Literal
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from drift_tasks.buffers import as_numpy
from drift_tasks.config import Window
from drift_tasks.config.periods import microseconds
from drift_tasks.config.source import Source
from drift_tasks.errors import ConfigError, suggestion
from drift_tasks.sources.columns import respell, rows_at_a_time
from drift_tasks.sources.selection import Selection, Trace
from drift_tasks.timestamps import EPOCH_GUESS, MICROSECONDS

Kind = Literal["aware", "naive", "date", "number", "text", "other"]
Bind = Callable[[Any], sa.ColumnElement]
MARKED_COLUMNS = 200
_NAME_PART = r'"((?:[^"]|"")+)"|`([^`]+)`|([^.]+)'


class Relation:
    def __init__(self, connection: sa.Connection, source: Source, selection: Selection) -> None:
        self.connection, self.selection = connection, selection
        self.where = f"the table {source.table}" if source.table else "the query"
        self.primary_key: list[str] = []
        self.is_stored = False
        self.picked = [sa.text(f"({_as_written(source.where)})")] if source.where else []
        self.rows: sa.FromClause
        if source.table:
            self.rows = self._find_table(source.table)
        else:
            self.rows = sa.text(_as_written(str(source.query))).columns().subquery("source")

    def read(self) -> Iterator[pa.RecordBatch]:
        selection = self.selection
        chosen = selection.choose(self.describe(), self.where)
        if not chosen:
            return
        statement = self.select(*(self.selected(name, chosen[name]) for name in chosen))
        timestamp, buckets = selection.timestamp_in(chosen), None
        if timestamp and selection.window:
            time: sa.ColumnElement = sa.column(timestamp)
            kind = self.kind_of(timestamp)
            selection.undated += self.connection.scalar(self.select(sa.func.count()).where(time.is_(None))) or 0
            if selection.watched:
                buckets = self._buckets(timestamp, kind, list(chosen), selection.watched)
            statement = statement.where(self.near(selection.window, timestamp, kind, self.bound))
        if selection.key_range and (key := selection.ranged_key_in(chosen)) and self.kind_of(key) == "number":
            statement = statement.where(_between(self.bound, sa.column(key), *selection.key_range))
        surveyed = self.survey(buckets)
        for batch in self.fetch(statement, list(chosen), timestamp):
            yield selection.keep(batch.rename_columns(list(chosen.values())))
        self._trace(surveyed())

    def survey(self, statement: sa.Select | None) -> Callable[[], Sequence[Any]]:
        """Must see no later state than the rows do, so that a row which comes in between shows next time."""
        rows = [] if statement is None else self.connection.execute(statement).all()
        return lambda: rows

    def select(self, *columns: Any) -> sa.Select:
        return sa.select(*columns).select_from(self.rows).where(*self.picked)

    def bucket(self, timestamp: str, kind: Kind) -> list[sa.ColumnElement]:
        """What rows of about one time have in common. Those of a bucket must be in order of time when sorted."""
        return [sa.column(timestamp)]

    def marks(self, names: list[str]) -> list[sa.ColumnElement]:
        """Aggregates that change when values of these columns do."""
        return [sa.func.count(sa.column(name)) for name in names[:MARKED_COLUMNS]]

    def _buckets(self, timestamp: str, kind: Kind, names: list[str], span: Window) -> sa.Select:
        """The first time, the last time and the marks of each bucket. The database sends few rows."""
        time = self.selected(timestamp, str(self.selection.timestamp))
        statement = self.select(sa.func.min(time), sa.func.max(time), sa.func.count(), *self.marks(names))
        return statement.where(self.near(span, timestamp, kind, sa.literal)).group_by(*self.bucket(timestamp, kind))

    def _trace(self, rows: Sequence[Any]) -> None:
        if rows:
            firsts, lasts = (self.selection.parse(_to_array([row[end] for row in rows])) for end in (0, 1))
            ends = zip(as_numpy(firsts, np.int64).tolist(), as_numpy(lasts, np.int64).tolist(), rows, strict=True)
            self.selection.traces += [Trace(first, last, str(tuple(row))) for first, last, row in ends]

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

    def key(self) -> list[sa.ColumnElement]:
        return [sa.column(name) for name in self.primary_key]

    def fetch(self, statement: sa.Select, names: list[str], timestamp: str | None) -> Iterator[pa.RecordBatch]:
        """By time, and rows of one time by their key. Those without one are ordered here, by their content."""
        key = self.key()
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

    def near(self, span: Window, timestamp: str, kind: Kind, bound: Bind) -> sa.ColumnElement[bool]:
        """True of the span's rows, and of few others. The exact cut is made later, as it is for files."""
        time: sa.ColumnElement = sa.column(timestamp)
        start, end, format = span.start, span.end, self.selection.format
        between = partial(_between, bound, time)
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
                ranges += [time < bound(limits[0]), time >= bound(limits[-1])]
                ranges += [between(low, high) for low, high in zip(limits[1:-1:2], limits[2::2], strict=True)]
            return sa.or_(*ranges)
        if kind == "text" and (format is None or format.startswith(("%Y-%m-%d", "%F"))):
            days = (start - timedelta(days=1)).date().isoformat(), (end + timedelta(days=2)).date().isoformat()
            return between(*days) | time.not_like(bound("____-__-__%"))
        return time.is_not(None)


def _as_written(sql: str) -> str:
    """The line break ends a comment. SQLAlchemy would take :word for a parameter."""
    return re.sub(r";\s*(--[^\n']*\s*)*$", "", sql).replace(":", r"\:") + "\n"


def _between(bound: Bind, column: sa.ColumnElement, low: Any, high: Any) -> sa.ColumnElement[bool]:
    return (column >= bound(low)) & (column < bound(high))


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
