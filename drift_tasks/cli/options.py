"""The arguments and options that several commands share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple
from zoneinfo import ZoneInfo

import typer

from drift_tasks.errors import ConfigError

if TYPE_CHECKING:
    from drift_tasks.config import Monitor
    from drift_tasks.history.store import History

DEFAULT_DB = "drift.db"


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def _as_url(db: str) -> str:
    if re.search(r"(^|[\s;])(host(addr)?|dbname|user|password|service|server|pwd)\s*=", db, re.IGNORECASE):
        # It would become the name of a SQLite file, password and all.
        raise ConfigError(
            "the history is given as a connection string; write a URL such as postgresql://user@host/database"
        )
    return db if ":/" in db or "@" in db else f"sqlite:///{db}"


MonitorFile = Annotated[Path, typer.Argument(metavar="MONITOR.yaml", help="The monitor's file.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="The monitor's name.")]
Db = Annotated[
    str,
    typer.Option(envvar="DRIFT_DB_URL", metavar="URL", callback=_as_url, help="The history: a URL or a SQLite file."),
]
Start = Annotated[str | None, typer.Option(metavar="DATE", help="A date or time, in the monitor's time zone.")]
End = Annotated[str | None, typer.Option(metavar="DATE", help="Like --start, and excluded.")]
Formatted = Annotated[Format, typer.Option("--format", help="How to print the rows.")]
Staging = Annotated[
    Path | None,
    typer.Option(
        envvar="DRIFT_STAGING_DIR",
        file_okay=False,
        exists=True,
        show_default="the temporary folder",
        help="Where extracted rows are kept meanwhile.",
    ),
]


def load_monitor(file: Path) -> "Monitor":
    from drift_tasks.config import Monitor
    from drift_tasks.engine.metrics import check_choices

    monitor = Monitor.from_yaml(file)
    problems = []
    for check in (Monitor.require_pipeline_settings, check_choices):
        try:
            check(monitor)
        except ConfigError as error:
            problems += [f"{file.name}: {problem}" for problem in error.problems]
    if problems:
        raise ConfigError(*problems)
    return monitor


class Stored(NamedTuple):
    history: "History"
    zone: ZoneInfo

    def span(self, start: str | None, end: str | None) -> tuple[datetime | None, datetime | None]:
        from drift_tasks.config.schedule import parse_moment

        first = parse_moment("--start", start, self.zone) if start else None
        last = parse_moment("--end", end, self.zone) if end else None
        if first and last and first >= last:
            raise ConfigError("--end must be later than --start (end is excluded)")
        return first, last


@contextmanager
def stored_monitor(db: str, name: str) -> Iterator[Stored]:
    """The history, which must exist and know the monitor."""
    from drift_tasks.history import queries
    from drift_tasks.history.store import History

    with History(db, create=False) as history:
        yield Stored(history, ZoneInfo(queries.monitor(history, name).timezone))
