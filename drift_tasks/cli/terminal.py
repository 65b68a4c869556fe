"""Data goes to stdout, messages to stderr, and users' text stays text in both."""

import json
import logging
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import typer
from rich.console import Console
from rich.text import Text
from typer.core import TyperGroup

from drift_tasks.cli.options import Format
from drift_tasks.errors import DriftError

if TYPE_CHECKING:
    import pyarrow as pa

messages = Console(stderr=True)
_STATUS_STYLES = {"alert": "bold red", "error": "bold magenta", "no_data": "yellow"}
_LEAST_ROOM = 30


class Commands(TyperGroup):
    """Ends a failed command with its cause and exit code 1."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except DriftError as error:
            say(f"Error: {error}", "red")
        except Exception as error:
            if ctx.params["verbose"] or _is_typers(error):
                raise
            from drift_tasks.history.secrets import scrub

            cause = getattr(error, "orig", None) or error  # the driver's words, without SQLAlchemy's
            say(f"Error: {type(cause).__name__}: {scrub(str(cause))}", "red")
        raise typer.Exit(1)


def _is_typers(error: Exception) -> bool:
    """A usage error, an exit or a closed pipe."""
    return hasattr(error, "exit_code") or isinstance(error, typer.Abort | BrokenPipeError)


class _Log(logging.Handler):
    """Several steps give the same warning, since in Airflow each has a log of its own. Here they share one."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        from drift_tasks.steps.messages import gist

        message = record.getMessage()
        if record.levelno < logging.WARNING:
            say(message, "dim")
        elif gist(message) not in self._seen:
            self._seen.add(gist(message))
            say(f"Warning: {message}", "yellow")


def show_log(verbose: bool) -> None:
    logger = logging.getLogger("drift_tasks")
    logger.setLevel(logging.INFO if verbose else logging.WARNING)
    logger.handlers = [_Log()]


def say(message: str, style: str = "") -> None:
    messages.print(Text("\n".join(map(_printable, message.splitlines())), style), soft_wrap=True)


def show(sentence: str) -> None:
    """A sentence that is part of a command's result."""
    print("\n".join(map(_printable, sentence.split("\n"))))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]], zone: ZoneInfo | None = None) -> None:
    """Columns that are empty in every row are left out. Only the last one wraps, and in a pipe nothing does."""
    columns = [
        _column(header, values, zone)
        for header, values in zip(headers, zip(*rows, strict=True), strict=False)
        if any(value not in (None, "") for value in values)
    ]
    console = Console()
    for *cells, last in zip(*columns, strict=True):
        last.rstrip()
        lines = [Text("  ").join([*cells, last])]
        if console.is_terminal and last and lines[0].cell_len > console.width:
            lines = _wrapped(Text("  ").join([*cells, Text()]), last, console)
        for line in lines:
            line.rstrip()
            console.print(line, soft_wrap=True)


def _column(header: str, values: Sequence[Any], zone: ZoneInfo | None) -> list[Text]:
    styles = _STATUS_STYLES if header == "status" else {}
    cells = [Text(header, "bold"), *(Text(_cell(value, zone), styles.get(value, "")) for value in values)]
    width = max(cell.cell_len for cell in cells)
    numeric = any(isinstance(value, int | float) for value in values)
    for cell in cells:
        cell.align("right" if numeric else "left", width)
    return cells


def _wrapped(start: Text, last: Text, console: Console) -> list[Text]:
    """The last cell goes on beside the others if there is room, and else below them."""
    if console.width - start.cell_len >= _LEAST_ROOM:
        first, *rest = last.wrap(console, console.width - start.cell_len)
        return [start + first, *(Text(" " * start.cell_len) + line for line in rest)]
    return [start, *(Text("    ", "dim") + line for line in last.wrap(console, console.width - 4))]


def print_rows(rows: "pa.Table", format: Format, zone: ZoneInfo | None = None) -> None:
    from drift_tasks.history.spreadsheet import to_csv

    if format is Format.table:
        print_table(rows.column_names, [list(row.values()) for row in rows.to_pylist()], zone)
    elif format is Format.csv:
        sys.stdout.write(to_csv(rows))
    else:
        records = (record for batch in rows.to_batches(10_000) for record in batch.to_pylist())
        sys.stdout.write("[")
        for number, record in enumerate(records):
            sys.stdout.write((",\n" if number else "\n") + json.dumps(record, default=datetime.isoformat))
        sys.stdout.write("\n]\n")


def _cell(value: Any, zone: ZoneInfo | None) -> str:
    from drift_tasks.config.schedule import local_time

    if isinstance(value, datetime):
        return local_time(value, zone or ZoneInfo("UTC"))
    if isinstance(value, float) and abs(value) < 1000:
        return f"{value:.4g}"
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) < 1e12 else f"{value:.4g}"
    return "" if value is None else _printable(str(value))


def _printable(text: str) -> str:
    """An escape code in a column's name must not reach the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
