"""`drift init`: a first monitor for files or a table."""

import os
import re
import shlex
import sys
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from zoneinfo import ZoneInfo

import typer

from drift_tasks.cli.checking import advised_sample
from drift_tasks.cli.terminal import say
from drift_tasks.engine.wording import counted
from drift_tasks.errors import ConfigError, DataError, suggestion

if TYPE_CHECKING:
    import pyarrow as pa

    from drift_tasks.config import Monitor, Window
    from drift_tasks.sources.sources import Reading

_SAMPLE_ROWS = 100_000
_PARTITIONS = ("dt", "ds", "date", "hour", "day", "month")  # the first two are so named in tables too
_COMMENTS = {
    "reference": "The data that counts as normal. Its end is excluded.",
    "prediction": "The model's output.",
    "target": "What really happened.",
    "features": "The columns to watch, and how each is compared.",
}


class Schedule(str, Enum):
    hourly = "hourly"
    daily = "daily"
    weekly = "weekly"
    monthly = "monthly"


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
        schedule=schedule and schedule.value,
        reference=reference and {"source": source_of(reference)},
        prediction=prediction,
        score=score,
        target=target,
    )
    _add_roles(settings)
    _add_partition(settings)
    rest = _add_calendar(settings)
    _add_features(settings, rest)
    for source in filter(None, [settings["source"], settings["reference"].get("source")]):
        if "path" in source:
            source["path"] = _seen_from(output.parent, source["path"])
        elif relative := re.fullmatch(r"((?:sqlite|duckdb):///)([^/].*)", source.get("url", "")):
            source["url"] = relative[1] + _seen_from(output.parent, relative[2])
    if output == Path("-"):
        sys.stdout.write(_as_yaml(settings))
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(_as_yaml(settings), encoding="utf-8")
    file = shlex.quote(str(output))
    dates = "--start {start} --end {end}".format(**_bounds(rest, timezone))
    say(f"Wrote {output}. Look it over, then:\n  drift check {file}\n  drift run {file} {dates}")


def _given(**settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


def _name_of(data: str) -> str:
    """The last part of the path that is not a pattern."""
    parts = [part for part in Path(data).absolute().parts if not re.search(r"[*?\[]", part)]
    return re.sub(r"[^A-Za-z0-9_-]+", "_", parts[-1].partition(".")[0]).strip("_-")[:100] or "monitor"


def _read(
    monitor: "Monitor", columns: list[str] | None = None, span: "Window | None" = None, **options: Any
) -> "Reading":
    from drift_tasks.sources.connections import EnvironmentConnections
    from drift_tasks.sources.sources import read

    assert monitor.source
    return read(monitor, monitor.source, EnvironmentConnections(), span, columns, **options)


def _sample_reference(monitor: "Monitor", n_rows: int) -> "pa.Table":
    source = (monitor.reference and monitor.reference.source) or monitor.source
    own = monitor.model_copy(update={"source": source})
    sample = _read(own, span=monitor.reference_window, may_lack_timestamp=source != monitor.source).to_table(n_rows)
    if not (sample.num_rows and sample.num_columns):
        raise DataError("the data has no rows")
    return sample


def _add_roles(settings: dict[str, Any]) -> None:
    from drift_tasks.cli.guessing import guess_roles
    from drift_tasks.config import Monitor

    sample = _sample_reference(Monitor(**settings | {"timestamp": None}), 1000)
    names = sample.column_names
    given = {role: settings[role] for role in ("prediction", "score", "target") if role in settings}
    problems = [
        f"--{role}: the data has no column {column!r}.{suggestion(column, names)}"
        for role, column in given.items()
        if column not in names
    ]
    if problems:
        raise ConfigError(*problems)
    settings["timestamp"] = settings.get("timestamp") or _guess_timestamp(settings)
    settings |= guess_roles(name for name in names if name not in given.values()) | given
    roles = [role for role in ("timestamp", "prediction", "score", "target") if role in settings]
    say(f"Roles: {', '.join(f'{role} = {settings[role]}' for role in roles)}.")


def _first_rows(settings: dict[str, Any], n_rows: int, **changes: Any) -> "pa.Table":
    """Of the source, with the folders' keys that are dates."""
    from drift_tasks.config import Monitor
    from drift_tasks.sources.partitions import DATE_KEYS

    return _read(Monitor(**settings | changes), optional=DATE_KEYS).to_table(n_rows)


def _guess_timestamp(settings: dict[str, Any]) -> str:
    """A partition's date serves only if the rows have no time of their own."""
    from drift_tasks.cli.guessing import guess_timestamp

    sample, format = _first_rows(settings, 1000, timestamp=None), settings.get("timestamp_format")
    partitions = [name for name in sample.column_names if name.lower() in _PARTITIONS[:2]]
    if "path" in settings["source"]:
        own = _read_names(settings)
        partitions += [name for name in sample.column_names if name not in own and name not in partitions]
    with suppress(DataError):
        return guess_timestamp(sample.drop_columns(partitions), format)
    return guess_timestamp(sample, format)


def _read_names(settings: dict[str, Any]) -> list[str]:
    """The source's columns, without the folders' dates."""
    from drift_tasks.config import Monitor

    return _read(Monitor(**settings | {"timestamp": None})).to_table(1).column_names


def _add_partition(settings: dict[str, Any]) -> None:
    """A folder's date, or a column named as partitions are, if it follows the timestamp in the first rows."""
    from drift_tasks.sources.partitions import DATE_KEYS, span_of_folder

    source, timestamp = settings["source"], settings["timestamp"]
    if "partition" in source:
        return
    sample = _first_rows(settings, _SAMPLE_ROWS)
    keys = [name for name in sample.column_names if name.lower() in DATE_KEYS and name != timestamp]
    own = _read_names(settings) if keys else []
    ends = sample.group_by(keys).aggregate([(timestamp, "min"), (timestamp, "max")]).to_pylist() if keys else []

    def follows(name: str, row: dict[str, Any]) -> bool:
        span = span_of_folder({key.lower(): str(row[key]) for key in keys}, name, settings["timezone"])
        return bool(span and span.start <= row[f"{timestamp}_min"] and row[f"{timestamp}_max"] < span.end)

    for name in (name for usual in _PARTITIONS for name in keys if name.lower() == usual):
        if (name not in own or name.lower() in _PARTITIONS[:2]) and all(follows(name, row) for row in ends):
            source["partition"] = name
            say(f"Partition: {name}. A run reads only those of its window.")
            return


def _add_calendar(settings: dict[str, Any]) -> "Window":
    """Returns the span of the rows that are not the reference."""
    from drift_tasks.cli.guessing import calendar_of, guess_calendar
    from drift_tasks.config import Monitor, Window
    from drift_tasks.config.schedule import describe
    from drift_tasks.sources.connections import EnvironmentConnections
    from drift_tasks.sources.sources import rows_by_time

    monitor = Monitor(**settings)
    assert monitor.source
    if not (counts := rows_by_time(monitor, monitor.source, EnvironmentConnections())):
        raise DataError(f"no row has a time in {monitor.timestamp!r}")
    schedule = settings.get("schedule")
    calendar = calendar_of(counts, schedule, monitor.zone) if schedule else guess_calendar(counts, monitor.zone)
    settings["schedule"], rest = calendar.schedule, calendar.span
    found = f"{counted(counts.total(), 'row')} from {describe(rest, monitor.zone)}"
    say(f"{found}. Schedule: {calendar.schedule}, with about {counted(calendar.usual_rows, 'row')} a window.")
    if size := advised_sample(monitor.source, calendar.usual_rows):
        settings["source"]["sample"] = size
        say(f"Sample: {counted(size, 'row')} a window. Rows and nulls are still counted exactly.")
    if "reference" not in settings:
        reference = calendar.reference()
        settings["reference"], rest = _bounds(reference, timezone=monitor.timezone), Window(reference.end, rest.end)
        say(f"Reference: {describe(reference, monitor.zone)}.")
    return Window(rest.start, calendar.finished_until) if calendar.finished_until > rest.start else rest


def _bounds(span: "Window", timezone: str) -> dict[str, str]:
    from drift_tasks.config.schedule import local_time

    return {key: local_time(getattr(span, key), ZoneInfo(timezone)).replace(" ", "T") for key in ("start", "end")}


def _add_features(settings: dict[str, Any], rest: "Window") -> None:
    from drift_tasks.cli.guessing import guess_unstructured, period_markers
    from drift_tasks.config import Monitor
    from drift_tasks.engine.chunks.roles import infer_features

    monitor = Monitor(**settings)
    sample = _sample_reference(monitor, _SAMPLE_ROWS)
    unstructured = guess_unstructured(sample.drop_columns(list({*monitor.role_columns} & {*sample.column_names})))
    settings |= unstructured
    for key, names in unstructured.items():
        say(f"{key.capitalize()}: {', '.join(names)}.")
    features, notes = infer_features(monitor := Monitor(**settings), sample)
    features = {name: kind for name, kind in features.items() if name not in monitor.unstructured}
    categorical = sample.select([name for name, kind in features.items() if kind == "categorical"])
    for name in period_markers(categorical, lambda names: _read(monitor, names, rest)):
        del features[name]
        notes.append(f"Column {name!r} is left out: its only value in the reference never occurs again.")
    if not (features or unstructured):
        raise DataError("no column can be a feature", *notes)
    settings["features"] = list(features)
    for kind in ("continuous", "categorical"):
        settings[kind] = [name for name, inferred in features.items() if inferred == kind]
    say(f"Features: {len(settings['continuous'])} continuous, {len(settings['categorical'])} categorical.")
    for note in notes:
        say(note)


def _seen_from(folder: Path, path: str) -> str:
    return path if "://" in path or Path(path).is_absolute() else Path(os.path.relpath(path, folder)).as_posix()


def _as_yaml(settings: dict[str, Any]) -> str:
    import yaml

    from drift_tasks.config import Monitor

    order = [key for key in Monitor.model_fields if key not in ("features", "continuous", "categorical")]
    lines = []
    for key in [*order, "features", "continuous", "categorical"]:
        if value := settings.get(key):
            lines += [f"\n# {_COMMENTS[key]}\n"] if key in _COMMENTS else []
            flow = None if isinstance(value, dict | list) else False
            lines.append(yaml.safe_dump({key: value}, default_flow_style=flow, sort_keys=False, allow_unicode=True))
    return "".join(lines)
