"""The commands that trim and export history, and the one that describes monitor files to editors."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from drift_tasks.cli.options import DEFAULT_DB, Db, Name, stored_monitor
from drift_tasks.cli.terminal import say
from drift_tasks.engine.wording import counted
from drift_tasks.errors import ConfigError


def prune(
    name: Name,
    before: Annotated[str, typer.Option(metavar="DATE", help="Windows that ended by then are deleted.")],
    db: Db = DEFAULT_DB,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Delete a monitor's old results. The baseline in force stays."""
    from drift_tasks.config.schedule import local_time, parse_moment
    from drift_tasks.history import maintenance

    with stored_monitor(db, name) as stored:
        moment = parse_moment("--before", before, stored.zone)
        ends = [one.window.end for one in stored.history.windows(name)]
        doomed = sum(end <= moment for end in ends)
        if doomed and not yes:
            share = f"{doomed:,} of the {counted(len(ends), 'window')} of {name}"
            typer.confirm(f"Delete {share}, up to {local_time(moment, stored.zone)}?", abort=True, err=True)
        say(f"Deleted {counted(maintenance.prune(stored.history, name, moment), 'chunk')}.")


def delete(
    name: Name, db: Db = DEFAULT_DB, yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False
) -> None:
    """Delete a monitor's results, baselines, incidents and messages."""
    from drift_tasks.history import maintenance

    with stored_monitor(db, name) as stored:
        if not yes:
            windows = counted(len(stored.history.windows(name)), "window")
            typer.confirm(f"Delete {name}, with its baselines and the results of {windows}?", abort=True, err=True)
        say(f"Deleted {name} and its {counted(maintenance.delete(stored.history, name), 'chunk')}.")


def export(
    name: Name,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", dir_okay=False, show_default="NAME-history.parquet", help="The file to write."),
    ] = None,
    db: Db = DEFAULT_DB,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write all of a monitor's measurements to a Parquet file."""
    from drift_tasks.history import maintenance

    output = output or Path(f"{name}-history.parquet")
    if output.suffix in (".csv", ".json"):
        raise ConfigError(f"export writes Parquet; use: drift history {name} --format {output.suffix[1:]} > {output}")
    if output.exists() and not force:
        raise ConfigError(f"{output} exists; choose another --output, or pass --force")
    with stored_monitor(db, name) as stored:
        say(f"Wrote {counted(maintenance.export(stored.history, name, output), 'row')} to {output}.")


def schema() -> None:
    """Print the JSON Schema of monitor files, for completion in editors."""
    from drift_tasks.config import Monitor
    from drift_tasks.engine.metrics import NAMES

    described = Monitor.model_json_schema()
    entry = described["properties"]["metrics"]["anyOf"][0]["items"]
    entry["anyOf"].insert(0, {"enum": sorted(NAMES)})
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    json.dump({**dialect, **described, "required": ["name", "source", "timestamp", "reference"]}, sys.stdout, indent=2)
    sys.stdout.write("\n")
