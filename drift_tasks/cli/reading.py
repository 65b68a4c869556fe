"""The commands that show what history holds."""

from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import typer

from drift_tasks.cli.options import DEFAULT_DB, Db, End, Format, Formatted, Name, Start, stored_monitor
from drift_tasks.cli.terminal import print_rows, say
from drift_tasks.engine.wording import counted

_TABLE_ROWS = 100
_HEADERS = {
    "chunk_start": "chunk",
    "segment": "segment",
    "metric": "metric",
    "feature": "feature",
    "n_rows": "rows",
    "value": "value",
    "lower_threshold": "lower",
    "upper_threshold": "upper",
    "status": "status",
    "note": "note",
}


class Status(StrEnum):
    ok = "ok"
    alert = "alert"
    no_data = "no_data"
    error = "error"


Ranking = Literal["alerts", "performance"]
Only = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Keep only this one. May be repeated.")]


def history(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Without it, list the monitors.")] = None,
    db: Db = DEFAULT_DB,
    format: Formatted = Format.table,
    start: Start = None,
    end: End = None,
    metric: Only = None,
    feature: Only = None,
    segment: Only = None,
    status: Annotated[list[Status] | None, typer.Option(help="Keep only this one. May be repeated.")] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=0, show_default=f"{_TABLE_ROWS} in a table", help="Only the latest rows; 0 for all."),
    ] = None,
) -> None:
    """Print a monitor's measurements."""
    from drift_tasks.history import queries

    if name is None:
        return _list_monitors(db, format)
    wanted = {"metric": metric, "feature": feature, "segment": segment, "status": [one.value for one in status or []]}
    filters = {column: values for column, values in wanted.items() if values}
    if limit is None:
        limit = _TABLE_ROWS if format is Format.table else 0
    with stored_monitor(db, name) as stored:
        latest = limit + 1 if limit else None  # one more shows whether there are earlier ones
        rows = queries.measurements(stored.history, name, *stored.span(start, end), latest=latest, **filters)  # type: ignore[arg-type]
    n_rows = len(rows)
    rows = rows.slice(1) if n_rows == latest else rows
    if format is Format.table:
        rows = rows.select(list(_HEADERS)).rename_columns(list(_HEADERS.values()))
    print_rows(rows, format, stored.zone)
    if not n_rows:
        say("No measurements match." if filters or start or end else "There are no measurements yet.")
    elif len(rows) < n_rows:
        say(f"Only the latest {counted(len(rows), 'row')}. Narrow them down, or pass --limit 0 for all.")
    return None


def rank(
    name: Name,
    db: Db = DEFAULT_DB,
    by: Annotated[Ranking, typer.Option(help="How often they alert, or how they move with the model.")] = "alerts",
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="The performance metric to rank by.")] = None,
    start: Start = None,
    end: End = None,
    format: Formatted = Format.table,
) -> None:
    """Rank a monitor's features, worst first."""
    from drift_tasks.config.parts import PERFORMANCE
    from drift_tasks.engine.explain import priority
    from drift_tasks.history import queries

    with stored_monitor(db, name) as stored:
        ranked_by = ("segment", "chunk_start", "chunk_index", "metric", "feature", "status", "value", "baseline_id")
        rows = queries.measurements(stored.history, name, *stored.span(start, end), columns=ranked_by, segment="")
        baseline_id = rows["baseline_id"][-1].as_py() if len(rows) else ""
        reference = queries.reference_measurements(stored.history, name, baseline_id, PERFORMANCE)
    by_performance = metric or by == "performance"
    ranked = priority.by_performance(rows, metric, reference) if by_performance else priority.by_alerts(rows)
    print_rows(ranked, format, stored.zone)
    if not len(ranked):
        say("There is nothing to rank.")


def report(
    name: Name,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", dir_okay=False, show_default="NAME.html", help="The file to write.")
    ] = None,
    db: Db = DEFAULT_DB,
    start: Start = None,
    end: End = None,
    segment: Annotated[
        str | None, typer.Option(metavar="NAME", help="Report on this segment, such as region=north, in full.")
    ] = None,
) -> None:
    """Write a monitor's charts as one self-contained HTML page."""
    from drift_tasks.report.html import write_report

    output = output or Path(f"{name}.html")
    with stored_monitor(db, name) as stored:
        write_report(stored.history, name, output, *stored.span(start, end), segment=segment)
    say(f"Wrote {output}.")


def _list_monitors(db: str, format: Format) -> None:
    import pyarrow as pa

    from drift_tasks.history import queries
    from drift_tasks.history.store import History
    from drift_tasks.report.state import states_of

    with History(db, create=False) as opened:
        monitors = queries.monitors(opened)
        states = states_of(opened, monitors, datetime.now(UTC))
    columns = ["name", "schedule", "timezone", "last_window_end", "open_incidents", "failure"]
    listed = {column: [getattr(monitor, column) for monitor in monitors] for column in columns}
    listed["failure"] = [state.problem if state.badges[0].kind == "broken" else None for state in states]
    rows = pa.table(listed).add_column(5, "state", pa.array([state.badges[0].text for state in states], pa.string()))
    print_rows(rows, format, ZoneInfo("UTC"))
    say(f"{counted(len(monitors), 'monitor')}. Times are in UTC.")
