"""The commands that set up a monitor."""

import os
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from drift_tasks.cli.options import MonitorFile, Staging, load_monitor
from drift_tasks.cli.terminal import say
from drift_tasks.errors import ConfigError

Schedule = Literal["hourly", "daily", "weekly", "monthly"]


def _option(help: str, panel: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel=panel)


def init(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A file, folder or glob. With --conn-id or --url, a table.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", dir_okay=False, show_default="NAME.yaml", help="The file to write; - prints it."
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    name: Annotated[str | None, typer.Option(show_default="that of DATA", help="The monitor's name.")] = None,
    reference: Annotated[
        str | None, typer.Option(metavar="DATA", show_default="the first periods", help="The data that is normal.")
    ] = None,
    schedule: Annotated[Schedule | None, typer.Option(show_default="by the number of rows")] = None,
    timezone: Annotated[str, typer.Option(help="Where days begin, such as Europe/Berlin.")] = "UTC",
    conn_id: Annotated[str | None, _option("Of the database or object store.", "Source", "CONNECTION")] = None,
    url: Annotated[str | None, _option("Of the database, without a password.", "Source", "URL")] = None,
    where: Annotated[str | None, _option("Picks the rows.", "Source", "CONDITION")] = None,
    partition: Annotated[str | None, _option("A date column or folder key.", "Source")] = None,
    timestamp: Annotated[str | None, _option("When each row was scored.", "Columns (guessed if not given)")] = None,
    prediction: Annotated[str | None, _option("The model's output.", "Columns (guessed if not given)")] = None,
    score: Annotated[str | None, _option("The predicted probability.", "Columns (guessed if not given)")] = None,
    target: Annotated[str | None, _option("What really happened.", "Columns (guessed if not given)")] = None,
    timestamp_format: Annotated[str | None, _option("Such as %d/%m/%Y.", "If the file is ambiguous", "PATTERN")] = None,
    delimiter: Annotated[str | None, _option("Between a CSV file's cells.", "If the file is ambiguous", "MARK")] = None,
    decimal: Annotated[str | None, _option("A point or a comma.", "If the file is ambiguous", "MARK")] = None,
    encoding: Annotated[str | None, _option("Such as cp1252.", "If the file is ambiguous", "NAME")] = None,
) -> None:
    """Write a monitor for files or a table, with the inferred roles and types spelled out."""
    from drift_tasks.cli.drafting import as_yaml, complete

    is_table = bool(url or (conn_id and "://" not in data))
    if url and (re.search(r"://[^/@]*:.*@|[?&](password|pwd|token)=", url, re.IGNORECASE)):
        raise ConfigError("--url holds a password, which would be written to the file. Use --conn-id.")
    name = name or _name_of(data.rpartition(".")[2] if is_table or data.startswith("iceberg://") else data)
    output = output or Path(f"{name}.yaml")
    if output.exists() and not force:
        raise ConfigError(f"{output} exists; choose another --output, or pass --force")
    spelling = _given(delimiter=delimiter, decimal=decimal, encoding=encoding)

    def source_of(place: str) -> dict[str, Any]:
        if is_table and not (place != data and ("://" in place or "*" in place or Path(place).exists())):
            return _given(conn_id=conn_id, url=url, table=place)
        return _given(path=place, conn_id=conn_id if "://" in place and not is_table else None) | spelling

    settings = _given(
        name=name,
        source=source_of(data) | _given(where=where, partition=partition),
        timestamp=timestamp,
        timestamp_format=timestamp_format,
        timezone=timezone,
        schedule=schedule,
        reference=reference and {"source": source_of(reference)},
        prediction=prediction,
        score=score,
        target=target,
    )
    dates = "--start {start} --end {end}".format(**complete(settings))
    for source in filter(None, [settings["source"], settings["reference"].get("source")]):
        if "path" in source:
            source["path"] = _seen_from(output.parent, source["path"])
        elif relative := re.fullmatch(r"((?:sqlite|duckdb):///)([^/].*)", source.get("url", "")):
            source["url"] = relative[1] + _seen_from(output.parent, relative[2])
    if output == Path("-"):
        sys.stdout.write(as_yaml(settings))
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(as_yaml(settings), encoding="utf-8")
    file = shlex.quote(str(output))
    say(f"Wrote {output}. Look it over, then:\n  drift check {file}\n  drift run {file} {dates}")


def check(
    file: MonitorFile,
    end: Annotated[
        str | None,
        typer.Option(
            metavar="DATE", show_default="now", help="With a rolling reference, try the window that ends then."
        ),
    ] = None,
    staging: Staging = None,
) -> None:
    """Validate a monitor against its data, and advise on its chunk size."""
    from drift_tasks.cli.checking import try_monitor

    try_monitor(load_monitor(file), end, staging)
    say(f"{file} is valid.", "green")


def _given(**settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


def _name_of(data: str) -> str:
    """The last part of the path that is not a pattern."""
    parts = [part for part in Path(data).absolute().parts if not re.search(r"[*?\[]", part)]
    return re.sub(r"[^A-Za-z0-9_-]+", "_", parts[-1].partition(".")[0]).strip("_-")[:100] or "monitor"


def _seen_from(folder: Path, path: str) -> str:
    return path if "://" in path or Path(path).is_absolute() else Path(os.path.relpath(path, folder)).as_posix()
