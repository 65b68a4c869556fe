"""Standard SQL over a DB-API connection. Each database overrides what it spells or sends another way."""

import hashlib
import re
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from drift_tasks.config import Source, Window
from drift_tasks.errors import ConfigError, suggestion
from drift_tasks.sources.columns import respell, rows_at_a_time
from drift_tasks.sources.selection import RowFilter
from drift_tasks.sources.sql.values import to_batches

Kind = Literal["aware", "naive", "date", "number", "text", "boolean", "json", "struct", "list", "other"]
Batches = Generator[pa.RecordBatch]

HASHES = 2**48
HASHED_COLUMNS = 100
PAGE_ROWS = 10_000
_NAME_PART = r'"((?:[^"]|"")+)"|`([^`]+)`|\[([^\]]+)\]|([^.]+)'
_TYPE_NAMES: dict[str, Kind] = {
    r"array|list|vector|.*\[\d*\]$": "list",
    r"struct|record": "struct",
    r"json|variant|object|super|row|map": "json",
    r"timestamp.*with (local )?time zone|timestamp_?l?tz": "aware",
    r"timestamp|datetime": "naive",
    r"date": "date",
    r"u?(tiny|small|big|huge)?int(eger|\d*)\b|float|double|real|decimal|(big)?numeric|number|fixed": "number",
    r"n?(var)?char|text|string": "text",
    r"bool": "boolean",
}


class Column(NamedTuple):
    name: str
    kind: Kind | None
    """None if only its values tell."""
    type: Any = None
    """As the driver calls it."""


class Table(NamedTuple):
    name: str
    """Quoted."""
    is_stored: bool = False
    """Whether it is known to be no view."""
    key: Sequence[str] = ()
    """Expressions that give its rows an order."""


class Dialect:
    """Each {} stands for a value or an expression."""

    quote_mark = '"'
    aware_literal = "timestamp '{}+00:00'"
    naive_literal = "timestamp '{}'"
    date_literal = "date '{}'"
    no_rows = "where 1 = 0"
    hidden_columns: Sequence[Column] = ()
    """Those that `select *` leaves out."""
    hour = "date_trunc('hour', {})"
    hash = ""
    """Of a list of values: a whole number that is spread evenly below HASHES. Empty if the database has none."""
    hashes_any_type = False
    checksum = "sum(mod({}, 1000003))"
    """Of the rows' hashes."""

    def __init__(self, connection: Any, source: Source, selection: RowFilter) -> None:
        self.connection, self.source, self.selection = connection, source, selection
        self.prepare()

    def prepare(self) -> None:
        """Set up the session."""

    def close(self) -> None:
        self.connection.close()

    def quote(self, name: str) -> str:
        return self.quote_mark + name.replace(self.quote_mark, 2 * self.quote_mark) + self.quote_mark

    def literal(self, value: date | int) -> str:
        """Times and numbers of our own making. Drivers agree on no style of parameters, and COPY takes none."""
        if isinstance(value, datetime) and value.tzinfo:
            return self.aware_literal.format(value.astimezone(UTC).replace(tzinfo=None))
        if isinstance(value, date):
            return (self.naive_literal if isinstance(value, datetime) else self.date_literal).format(value)
        return str(int(value))

    def table(self, name: str) -> Table:
        """A plain word stays unquoted, so that the database folds its case as in any query."""
        parts = name_parts(name)
        return Table(".".join(part if is_plain else self.quote(part) for part, is_plain in parts))

    def selected(self, column: Column) -> str:
        """The column, in a type that the driver can send."""
        return self.quote(column.name)

    def near(self, column: Column, span: Window) -> str | None:
        """A condition for a time of a type that only this database has."""
        return None

    def hashed(self, columns: Sequence[Column]) -> str:
        return self.hash.format(", ".join(map(self.to_hash, columns)))

    def to_hash(self, column: Column) -> str:
        """The column, in a type that the hash takes."""
        return self.quote(column.name)

    def telling(self, columns: Sequence[Column]) -> list[Column]:
        """Those to hash where rows only have to be told apart."""
        return [one for one in columns if self.hashes_any_type or one.kind not in ("json", "struct", "list", "other")]

    def marks(self, columns: Sequence[Column], table: Table | None) -> list[str]:
        """Aggregates that change when any value of these columns does."""
        known = [column for column in columns if self.hashes_any_type or column.kind != "other"]
        groups = (known[first : first + HASHED_COLUMNS] for first in range(0, len(known), HASHED_COLUMNS))
        return [self.checksum.format(self.hashed(group)) for group in groups]

    def bucket(self, column: Column, minutes: int) -> list[str]:
        """What rows of about one time have in common. Those of a bucket must be in order of time when sorted."""
        time = self.quote(column.name)
        if column.kind in ("aware", "naive"):
            return [self.hour.format(time), f"floor(extract(minute from {time}) / {minutes})"]
        if column.kind == "number":  # 20260109, epochs by 100 s, and 20260109120000 by 10 minutes
            steps = {10**8: 1, 10**11: 100, 10**13: 10**5, 10**14: 10**3, 10**17: 10**8}
            cases = " ".join(f"when {time} < {limit} then {step}" for limit, step in steps.items())
            return [f"floor({time} / case {cases} else {10**11} end)"]
        return text_bucket(time, minutes) if column.kind == "text" else [time]

    def for_buckets(self, table: Table) -> str:
        """The table, as a query that groups its rows by time should name it."""
        return table.name

    def limited(self, query: str, n_rows: int) -> str:
        return f"{query} limit {n_rows}"

    def cursor(self) -> Any:
        return self.connection.cursor()

    @contextmanager
    def executing(self, query: str) -> Iterator[Any]:
        with closing(self.cursor()) as cursor:
            cursor.execute(query)
            yield cursor

    def rows(self, query: str) -> Iterator[Sequence[Any]]:
        with self.executing(query) as cursor:
            while some := cursor.fetchmany(PAGE_ROWS):
                yield from (tuple(row.values()) if isinstance(row, Mapping) else row for row in some)

    def describe(self, query: str) -> list[Column]:
        with self.executing(query) as cursor:
            cursor.fetchall()
            return [Column(entry[0], self.kind_of(entry[1]), entry[1]) for entry in cursor.description]

    def kind_of(self, type: Any) -> Kind | None:
        return kind_named(type) if isinstance(type, str) else None

    def aside(self, work: Callable[[], None]) -> Callable[[], object]:
        """Do work that must see no later state than the rows will. The result waits for it."""
        work()
        return lambda: None

    def fetch(
        self, query: str, width: int, time: Column | None, table: Table | None, columns: Sequence[Column]
    ) -> Batches:
        """The query's rows by time, which is its first column. Ties go by the table's key, or else by a hash.

        Not by their values, which would sort the rows of a day into chunks that differ.
        """
        ties = list(table.key if table else [])
        if not ties and self.hash and (telling := self.telling(columns)):
            ties = [self.hashed(telling[:HASHED_COLUMNS])]
        order = [*([self.quote(time.name)] if time else []), *ties]
        query += f" order by {', '.join(order)}" if order else ""
        if ties or not time:
            return self.batches(query, width)
        equal_times = groupby(self.rows(query), itemgetter(0))
        return _batched(chain.from_iterable(sorted(tie, key=_scrambled) for _, tie in equal_times), width)

    def batches(self, query: str, width: int) -> Batches:
        return _batched(self.rows(query), width)

    def grouped(self, query: str, width: int) -> Batches:
        """Like `batches`, for a query that makes a few groups of many rows."""
        return self.batches(query, width)


def name_parts(name: str) -> list[tuple[str, bool]]:
    """The parts of a table's name, and whether each is a plain word that was written without quotes."""
    found = re.findall(_NAME_PART, name) or [(name,)]
    words = ["".join(spellings).replace('""', '"').strip() for spellings in found]
    return [
        (word, bool(re.fullmatch(r"[A-Za-z_]\w*", one[-1].strip()))) for word, one in zip(words, found, strict=True)
    ]


def find_table(name: str, known: Sequence[str]) -> str:
    """The table's own spelling of the last part of its name."""
    wanted = name_parts(name)[-1][0]
    if not (found := respell(known, [wanted])):
        raise ConfigError(f"the source's database has no table {name!r}.{suggestion(wanted, known)}")
    return next(iter(found))


def kind_named(type: str) -> Kind:
    return next((kind for pattern, kind in _TYPE_NAMES.items() if re.match(pattern, type, re.IGNORECASE)), "other")


def kind_of_arrow(type: pa.DataType) -> Kind:
    if pa.types.is_timestamp(type):
        return "aware" if type.tz else "naive"
    return kind_named(str(type).removeprefix("large_").removeprefix("fixed_size_").replace("map", "other"))


def kind_of_value(value: Any) -> Kind:
    match value:
        case datetime():
            return "aware" if value.tzinfo else "naive"
        case date():
            return "date"
        case int() | float() | Decimal():
            return "number"
    return "text" if isinstance(value, str) else "other"


def text_bucket(text: str, minutes: int) -> list[str]:
    """Of an ISO time, the minute or the ten minutes, and the offset."""
    has_offset = " or ".join(f"{text} like '{end}'" for end in ("%+__:__", "%-__:__", "%:__%+____", "%:__%-____"))
    return [
        f"case when {text} like '____-__-__%' then substring({text}, 1, {15 if minutes > 1 else 16}) else {text} end",
        f"case when {has_offset} then substring({text}, length({text}) - 5) end",
    ]


def _batched(rows: Iterator[Sequence[Any]], width: int) -> Batches:
    size = 256  # until it shows how large the rows are
    while some := list(islice(rows, size)):
        for batch in to_batches(some):
            yield batch
        size = rows_at_a_time(8 * width, 8 * batch.nbytes / batch.num_rows)  # Python objects are large


def _scrambled(row: Sequence[Any]) -> bytes:
    return hashlib.blake2b(repr(row).encode(), digest_size=8).digest()
