"""What a reader has chosen to look at, and how an address spells it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from datetime import date, datetime, timedelta
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from drift_tasks.config.periods import to_utc
from drift_tasks.errors import ConfigError

USUAL_CHUNKS = 120
MOST_CHUNKS = 2000
FEATURES_ON_A_PAGE = 25


@dataclass(frozen=True)
class View:
    segment: str = ""
    feature: str = ""
    """Empty for the monitor as a whole."""
    first: date | None = None
    last: date | None = None
    """Included."""
    latest: int = USUAL_CHUNKS
    """How many chunks to show when no date is given."""
    chunk: int | None = None
    page: int = 1
    """Of the heat map's features."""
    incident: str = ""
    """An incident's id. Its page has its own dates and segment."""

    @classmethod
    def from_query(cls, query: Mapping[str, str]) -> View:
        readers = {"first": read_day, "last": read_day, "latest": read_count, "chunk": read_count, "page": read_count}
        given: dict[str, Any] = {field.name: query[field.name] for field in fields(cls) if query.get(field.name)}
        given |= {name: read(given[name]) for name, read in readers.items() if name in given}
        view = cls(**given)
        if view.first and view.last and view.first > view.last:
            raise ConfigError(f"The first day, {view.first}, is after the last, {view.last}.")
        if "\0" in view.segment + view.feature + view.incident:
            raise ConfigError("A name in the address holds a NUL character.")
        return view

    @property
    def query(self) -> str:
        chosen = {field.name: value for field in fields(self) if (value := getattr(self, field.name)) != field.default}
        return urlencode(chosen)

    @property
    def n_chunks(self) -> int:
        return MOST_CHUNKS if self.first or self.last else min(self.latest, MOST_CHUNKS)

    def span(self, zone: ZoneInfo) -> tuple[datetime | None, datetime | None]:
        start = to_utc(self.first, zone) if self.first else None
        return start, to_utc(self.last + timedelta(days=1), zone) if self.last else None

    def but(self, **changes: Any) -> View:
        """Another view of the same dates and segment."""
        return replace(self, **{"chunk": None, "page": 1, "incident": "", **changes})


def read_day(text: str) -> date:
    try:
        if 1900 <= (day := date.fromisoformat(text)).year < 9000:
            return day
    except ValueError:
        pass
    raise ConfigError(f"{text[:40]!r} is not a date such as 2026-04-01.")


def read_count(text: str) -> int:
    if not text.isdecimal() or len(text) > 12 or int(text) < 1:
        raise ConfigError(f"{text[:40]!r} is not a whole number from 1 up.")
    return int(text)
