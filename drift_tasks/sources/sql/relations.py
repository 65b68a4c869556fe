"""Reads a span of a table or a query, and asks the database for nothing beyond it."""

import re
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial

import numpy as np
import pyarrow as pa

from drift_tasks.buffers import as_numpy
from drift_tasks.config import Window
from drift_tasks.config.periods import microseconds
from drift_tasks.sources.columns import filterable, folded, respell
from drift_tasks.sources.nesting import columns_in, fields_in, offered
from drift_tasks.sources.selection import ALL_TIME, TALLY, Trace
from drift_tasks.sources.sql import spans
from drift_tasks.sources.sql.dialect import Batches, Column, Dialect, kind_of_value
from drift_tasks.sources.sql.values import json_fields, to_array

# Strings, quoted names and comments are matched so that they are passed over.
_ENDS = re.compile(
    r"""'(?:[^']|'')*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*.*?\*/|\$\$.*?\$\$|(?<![\w:"\])]):(start|end)\b""", re.DOTALL
)


class Relation:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect, self.source, self.selection = dialect, dialect.source, dialect.selection
        self.table = dialect.table(self.source.table) if self.source.table else None
        self._has_local_times = False
        described = dialect.describe(f"select * from {self._rows(self.selection.reach)} {dialect.no_rows}")
        names = [column.name for column in described]
        self.columns = {column.name: column for column in described}
        self.unique = [self.columns[name] for name, count in Counter(names).items() if count == 1]
        known = {column.name: column for column in dialect.hidden_columns} | self.columns
        partition = self.selection.partition_in(known)
        self._partition = self.typed(known[partition]) if partition else None
        self._nested = [column for column in self.unique if self._has_wanted_fields(column)]
        nested = {column.name for column in self._nested}
        unnamed = nested - respell(nested, self.selection.expected).keys()
        unnamed |= self.selection.unnamed_dates([partition] if partition else [])
        where = f"the table {self.source.table}" if self.table else "the query"
        self.chosen = self.selection.choose([name for name in names if name not in unnamed], where)
        timestamp = self.selection.timestamp_in(self.chosen)
        self.time = self.typed(self.columns[timestamp]) if timestamp else None
        self._has_local_times = bool(self.time and self.time.kind in ("naive", "date", "text"))

    @property
    def fetched(self) -> list[Column]:
        """The timestamp is the first."""
        names = [*([self.time.name] if self.time else []), *self.chosen, *(column.name for column in self._nested)]
        return [self.columns[name] for name in dict.fromkeys(names)]

    def read(self) -> Iterator[pa.RecordBatch]:
        selection, window = self.selection, self.selection.window
        if not self.fetched:
            return
        if selection.counts_undated and self.time and not (self._partition or self._names_ends()):
            query = self.select(["count(*)"], None, f"{self.dialect.quote(self.time.name)} is null")
            [(selection.undated,)] = self.dialect.rows(query)
        conditions = []
        key = selection.ranged_key_in(self.chosen)
        if selection.key_range and key and self.typed(self.columns[key]).kind == "number":
            conditions.append(spans.between(self.dialect, self.columns[key], *selection.key_range))
        survey = partial(self._survey, selection.watched) if self.time and window and selection.watched else None
        surveyed = self.dialect.aside(survey or (lambda: None))
        if window and window.start == window.end:
            pass  # only the survey was asked for
        elif selection.tallies:
            keys = list(map(self.dialect.selected, self.fetched[1:]))
            names = [*(self.chosen[column.name] for column in self.fetched), TALLY]
            for batch in self.dialect.grouped(self.buckets(window, 15, keys, ["count(*)"]), 1 + len(names)):
                yield selection.keep(batch.remove_column(1).rename_columns(names))
        elif selection.sampling and self.time:
            from drift_tasks.sources.sql.sampling import read_sample

            yield from read_sample(self, selection.sampling)
        else:
            yield from map(selection.keep, self.fetch(selection.reach, conditions))
        surveyed()

    def select(self, values: Sequence[str], span: Window | None, *conditions: str, rows: str = "") -> str:
        """Of the rows near the span. `rows` names them another way."""
        picked = [f"({_as_written(self.source.where)})"] if self.source.where else []
        if span and self.time and not self.selection.since:
            picked.append(spans.near(self.dialect, self.time, span))
        if span and self._partition:
            picked.append(spans.in_partitions(self.dialect, self._partition, span))
        listed = ", ".join(f"{value} as drift_{position}" for position, value in enumerate(values))
        where = " and ".join([*picked, *conditions])
        return f"select {listed} from {rows or self._rows(span)}{' where ' if where else ''}{where}"

    def fetch(self, span: Window | None, conditions: Sequence[str], more: dict[str, str] | None = None) -> Batches:
        """The chosen columns under their new names, and more expressions under theirs."""
        fetched, more = self.fetched, more or {}
        values = [*map(self.dialect.selected, fetched), *more.values()]
        query = self.select(values, span, *conditions)
        if self.selection.most_rows:
            batches = self.dialect.batches(self.dialect.limited(query, self.selection.most_rows), len(values))
        else:
            batches = self.dialect.fetch(query, len(values), self.time, self.table, self.unique)
        with closing(batches):
            for batch in batches:
                arrays = dict(zip([*(column.name for column in fetched), *more], batch.columns, strict=True))
                columns = {given: arrays[name] for name, given in self.chosen.items()}
                for column in self._nested:
                    columns = columns | self._fields(column, arrays[column.name]) | columns
                columns |= {name: arrays[name] for name in more}
                yield pa.RecordBatch.from_arrays(list(map(filterable, columns.values())), list(columns))

    def buckets(self, span: Window | None, minutes: int, keys: Sequence[str], aggregates: Sequence[str]) -> str:
        """The first time, the last time, the keys and the aggregates of each bucket. The database sends few rows."""
        assert self.time
        time, groups = self.dialect.selected(self.time), [*self.dialect.bucket(self.time, minutes), *keys]
        rows = f"{self.dialect.for_buckets(self.table)} source" if self.table else ""
        query = self.select([f"min({time})", f"max({time})", *keys, *aggregates], span, rows=rows)
        return f"{query} group by {', '.join(groups)}"

    def typed(self, column: Column) -> Column:
        """With its kind, from one of its values where the driver tells none."""
        if column.kind:
            return column
        name = self.dialect.quote(column.name)
        query = f"select {name} from {self._rows(self.selection.reach)} where {name} is not null"
        rows = list(self.dialect.rows(self.dialect.limited(query, 1)))
        return column._replace(kind=kind_of_value(rows[0][0] if rows else None))

    def _survey(self, span: Window) -> None:
        if not self.dialect.hash:  # only reading the rows tells of a change
            self.selection.traces.append(Trace(microseconds(span.start), microseconds(span.end), uuid.uuid4().hex))
            return
        marks = ["count(*)", *self.dialect.marks(self.fetched, self.table)]
        # Every zone's hours begin on a quarter.
        if rows := list(self.dialect.rows(self.buckets(span, 15, [], marks))):
            firsts, lasts = (self.selection.parse(to_array([row[end] for row in rows])) for end in (0, 1))
            ends = zip(as_numpy(firsts, np.int64).tolist(), as_numpy(lasts, np.int64).tolist(), rows, strict=True)
            self.selection.traces += [
                Trace(first, last, f"{first} {last} {tuple(row)[2:]}") for first, last, row in ends
            ]

    def _rows(self, span: Window | None) -> str:
        if self.table:
            return f"{self.table.name} source"
        span = span or ALL_TIME
        local = spans.wall_clock(span, self.selection.timezone)
        ends = dict(zip(("start", "end"), local if self._has_local_times else (span.start, span.end), strict=True))
        query = _ENDS.sub(lambda one: self.dialect.literal(ends[one[1]]) if one[1] else one[0], str(self.source.query))
        return f"({_as_written(query)}) source"

    def _names_ends(self) -> bool:
        return any(_ENDS.findall(self.source.query or ""))

    def _has_wanted_fields(self, column: Column) -> bool:
        """Text counts as JSON only where the monitor names a field of it."""
        own, expected = folded(column.name), set(map(folded, self.selection.expected))
        if self.selection.columns is None and column.kind in ("json", "struct") and own not in expected:
            return True
        wanted = self.selection.expected if self.selection.columns is None else self.selection.columns
        fields = (name for name in wanted if folded(name).startswith(f"{own}.") and name not in self.columns)
        return column.kind in ("json", "struct", "text", None) and any(fields)

    def _fields(self, column: Column, values: pa.Array) -> dict[str, pa.Array]:
        selection = self.selection
        if pa.types.is_struct(values.type):
            names = offered((path for path, _ in fields_in([pa.field(column.name, values.type)])), selection.expected)
            arrays = dict(columns_in([column.name], [values]))
            return {given: arrays[name] for name, given in selection.choose_fields(names).items()}
        fields = json_fields(column.name, values)
        lists = {".".join(path): found for path, found in fields.items()}
        names = [name for name in offered(fields, selection.expected) if any(one is not None for one in lists[name])]
        return {given: to_array(lists[name]) for name, given in selection.choose_fields(names).items()}


def _as_written(sql: str) -> str:
    """The line break ends a comment."""
    return re.sub(r";\s*(--[^\n']*\s*)*$", "", sql) + "\n"
