"""What SQLite and MySQL need beyond standard SQL."""

from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from drift_tasks.config import Window
from drift_tasks.sources.sql.relations import MARKED_COLUMNS, Bind, Kind, Relation

_MYSQL_TIMESTAMP = 7  # the type's code in the protocol
_CLOCK_CHANGE = timedelta(hours=2)


class _BucketedAsText(Relation):
    def bucket(self, timestamp: str, kind: Kind) -> list[sa.ColumnElement]:
        """The first eight digits of a number. Of an ISO time, the ten minutes and the offset."""
        text = sa.cast(sa.column(timestamp), sa.Text)
        if kind == "number":
            return [sa.func.substr(text, 1, 8)]
        has_offset = text.like("%+__:__") | text.like("%-__:__") | text.like("%:__%+____") | text.like("%:__%-____")
        minutes = sa.case((text.like("____-__-__%"), sa.func.substr(text, 1, 15)), else_=text)
        return [minutes, sa.case((has_offset, sa.func.substr(text, -6)))]


class SqliteRelation(_BucketedAsText):
    def key(self) -> list[sa.ColumnElement]:
        return super().key() or ([sa.literal_column("_rowid_")] if self.is_stored else [])

    def marks(self, names: list[str]) -> list[sa.ColumnElement]:
        """SQLite has no hash. A number counts as itself, and a text by its length and its ends."""

        def as_number(column: sa.ColumnElement) -> sa.ColumnElement:
            ends = 128 * sa.func.unicode(column) + sa.func.unicode(sa.func.substr(column, -1))
            number = sa.case((sa.func.typeof(column) == "text", 16384 * sa.func.length(column) + ends), else_=column)
            return sa.func.coalesce(number, -0.618)

        return [sa.func.total(as_number(sa.column(name))) for name in names[:MARKED_COLUMNS]]


class MySqlRelation(_BucketedAsText):
    """A TIMESTAMP is an instant, which the server would spell in the zone of the session."""

    def describe(self) -> list[str]:
        with self.connection.execute(self.no_rows()) as result:
            described: Any = result.cursor.description
        self._instants = {name for name, kind, *_ in described if kind == _MYSQL_TIMESTAMP}
        return [name for name, *_ in described]

    def selected(self, name: str, role: str) -> sa.ColumnElement:
        if name not in self._instants or role != self.selection.timestamp:
            return sa.column(name)
        self.selection.holds_instants = True
        since_1970 = 1_000_000 * sa.func.nullif(sa.func.unix_timestamp(sa.column(name)), 0)
        start = sa.cast(sa.literal(datetime(1970, 1, 1)), sa.DateTime)
        return sa.func.timestampadd(sa.text("microsecond"), since_1970, start).label(None)

    def near(self, span: Window, timestamp: str, kind: Kind, bound: Bind) -> sa.ColumnElement[bool]:
        if timestamp not in self._instants:
            return super().near(span, timestamp, kind, bound)
        room = _CLOCK_CHANGE if self.selection.instants_timezone == "UTC" else timedelta(days=1)
        low, high = (sa.func.from_unixtime(max(one.timestamp(), 1)) for one in (span.start - room, span.end + room))
        return sa.column(timestamp).between(low, high)

    def marks(self, names: list[str]) -> list[sa.ColumnElement]:
        return [sa.func.sum(sa.func.crc32(sa.func.concat_ws("|", *map(sa.column, names))))]
