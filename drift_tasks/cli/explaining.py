"""The commands that print the causes of a window's alerts, and a model's versions side by side."""

from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any

import typer

from drift_tasks.cli.options import (
    DEFAULT_DB,
    Db,
    End,
    Format,
    Formatted,
    MonitorFile,
    Name,
    Staging,
    Start,
    load_monitor,
    stored_monitor,
)
from drift_tasks.cli.running import local_run
from drift_tasks.cli.terminal import print_rows, say, show
from drift_tasks.errors import ConfigError

if TYPE_CHECKING:
    from drift_tasks.config import Monitor
    from drift_tasks.history.queries import Rows
    from drift_tasks.history.store import History


def explain(
    file: MonitorFile,
    end: Annotated[
        str | None,
        typer.Option(metavar="DATE", show_default="the latest", help="Explain the last window that ended by then."),
    ] = None,
    all_columns: Annotated[
        bool, typer.Option("--all-columns", help="Read the window's rows again, and search the quiet columns too.")
    ] = False,
    db: Db = DEFAULT_DB,
    format: Formatted = Format.table,
    staging: Staging = None,
) -> None:
    """Print the causes of a window's alerts: which rows, which relation, how harmful, and why performance fell."""
    import pyarrow as pa

    from drift_tasks.config import Window
    from drift_tasks.config.schedule import describe
    from drift_tasks.engine.explain import telling
    from drift_tasks.history import causes
    from drift_tasks.steps import explaining

    monitor = load_monitor(file)
    with stored_monitor(db, str(monitor.name)) as stored:
        chunks = _window(stored.history, monitor, end)
        with stored.history.reading() as connection:
            found, alerts = (
                causes.of_chunks(connection, [chunk.id for chunk in chunks]),
                causes.alerts(connection, chunks),
            )
        records = [one for chunk in chunks for one in telling.records(found.get(chunk.id), alerts.get(chunk.id, []))]
        window = Window(chunks[0].window_start, chunks[0].window_end)
        if all_columns:
            with local_run(monitor, window, db, staging) as run:
                in_a_copy = replace(run, history_url=f"sqlite:///{run.staging_url}/copy.db")
                records += explaining.leads(in_a_copy, stored.history, sum(chunk.n_rows for chunk in chunks))
            records.sort(key=lambda one: one["chunk_start"])
    if format is not Format.table:
        return print_rows(pa.Table.from_pylist(records, telling.CAUSE), format)
    for (start, until), alike in groupby(records, lambda one: (one["chunk_start"], one["chunk_end"])):
        show(f"{monitor.name}, {describe(Window(start, until), monitor.zone)}")
        for record in alike:
            _print(record)
    if not records:
        unchecked = any(chunk.status in ("error", "no_data") for chunk in chunks)
        nothing = "no alerts, and no rows stand out" if all_columns else "no alerts to explain"
        caution = " Not all of it could be checked." * unchecked
        show(f"{monitor.name}, {describe(window, monitor.zone)}: {nothing}.{caution}")
        if not all_columns:
            say("If you suspect it all the same, --all-columns searches its rows.", "dim")
    return None


def versions(
    name: Name, db: Db = DEFAULT_DB, start: Start = None, end: End = None, format: Formatted = Format.table
) -> None:
    """Compare a model's versions side by side: their rows, alerts and mean performance."""
    from drift_tasks.engine.versions import side_by_side
    from drift_tasks.history import causes, queries

    with stored_monitor(db, name) as stored:
        settings = [one.description["settings"] for one in queries.baselines(stored.history, name)]
        column = settings[-1].get("version") if settings else None
        with stored.history.reading() as connection:
            segments = causes.versions(connection, name, column) if column else []
        rows = queries.measurements(stored.history, name, *stored.span(start, end), segment=segments)
    print_rows(side_by_side(rows, column), format, stored.zone)
    if not len(rows):
        say(f"{name} has no results of a version{' in that time' if start or end else ' yet'}.")


def _window(history: "History", monitor: "Monitor", end: str | None) -> "Rows":
    """The chunks of the last window that ended by then, which must have been scored."""
    from drift_tasks.config import Window
    from drift_tasks.config.schedule import local_time, parse_moment, windows_in
    from drift_tasks.history import causes
    from drift_tasks.steps.plan import jobs_for

    moment = parse_moment("--end", end, monitor.zone) if end else None
    with history.reading() as connection:
        chunks = causes.last_window(connection, monitor, moment)
    if not chunks:
        raise ConfigError(f"{monitor.name} has no scored window{f' that ended by {end}' if end else ''}. Run it first.")
    last = chunks[0].window_end
    if moment and last < moment and jobs_for(monitor, windows_in(monitor, Window(last, moment))):
        raise ConfigError(
            f"the last window that ended by {end} is not scored. Run it first, or pass "
            f"--end '{local_time(last, monitor.zone)}' for the last one that is."
        )
    return chunks


def _print(record: dict[str, Any]) -> None:
    show("")
    segment = f" in {record['segment']}" if record["segment"] else ""
    show(f"{record['feature'] or record['metric']}{segment}: {record['note']}")
    show(f"  {record['cause']}")
    if record["where"]:
        show(f"  SQL: {record['where']}")
