"""`drift init`: fills in a monitor's settings from its data, and says what it found."""

from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import yaml

from drift_tasks.cli.checking import advised_sample
from drift_tasks.cli.guessing import guess_calendar, guess_roles, guess_timestamp, guess_unstructured, period_markers
from drift_tasks.cli.terminal import say
from drift_tasks.config import Monitor, Window
from drift_tasks.config.schedule import describe, local_time
from drift_tasks.engine.chunks.roles import infer_features
from drift_tasks.engine.wording import counted
from drift_tasks.errors import ConfigError, DataError, suggestion
from drift_tasks.sources.connections import EnvironmentConnections
from drift_tasks.sources.partitions import DATE_KEYS, span_of_folder
from drift_tasks.sources.sources import Scan, read, rows_by_time

_SAMPLE_ROWS = 100_000
_PARTITIONS = ("dt", "ds", "date", "hour", "day", "month")
_COMMENTS = {
    "reference": "The data that counts as normal. Its end is excluded.",
    "prediction": "The model's output.",
    "target": "What really happened.",
    "features": "The columns to watch, and how each is compared.",
    "keys_and_dates": "Only their nulls and repeats are watched.",
}


def complete(settings: dict[str, Any]) -> dict[str, str]:
    """Add what the user has not given. Returns the start and the end of a first run."""
    untimed = Monitor(**settings | {"timestamp": None})
    first_rows, own = _read(untimed, optional=DATE_KEYS).to_table(1000), _read(untimed).to_table(1).column_names
    # The dates in the names of folders, and columns that are named as a table's partitions are.
    dates = [name for name in first_rows.column_names if name not in own or name.lower() in ("dt", "ds")]
    _add_roles(settings, first_rows, dates)
    _add_partition(settings, [name for name in dates if name != settings["timestamp"]])
    rest = _add_calendar(settings)
    _add_features(settings, rest)
    # A training set may have keys of its own, and a batch at the gate has no partition yet.
    settings["keys_and_dates"] = [name for name in settings["keys_and_dates"] if name in own and name not in dates]
    return _bounds(rest, settings["timezone"])


def _read(monitor: Monitor, columns: list[str] | None = None, span: Window | None = None, **options: Any) -> Scan:
    assert monitor.source
    return read(monitor, monitor.source, EnvironmentConnections(), span, columns, **options)


def _sample_reference(monitor: Monitor, n_rows: int) -> pa.Table:
    source = (monitor.reference and monitor.reference.source) or monitor.source
    own = monitor.model_copy(update={"source": source})
    sample = _read(own, span=monitor.reference_window, may_lack_timestamp=source != monitor.source).to_table(n_rows)
    if not (sample.num_rows and sample.num_columns):
        raise DataError("the data has no rows")
    return sample


def _add_roles(settings: dict[str, Any], first_rows: pa.Table, dates: list[str]) -> None:
    sample = _sample_reference(Monitor(**settings | {"timestamp": None}), 1000)
    names = sample.column_names
    given: dict[str, str] = {role: settings[role] for role in ("prediction", "score", "target") if role in settings}
    problems = [
        f"--{role}: the data has no column {column!r}.{suggestion(column, names)}"
        for role, column in given.items()
        if column not in names
    ]
    if problems:
        raise ConfigError(*problems)
    settings["timestamp"] = settings.get("timestamp") or _guess_timestamp(
        first_rows, dates, settings.get("timestamp_format")
    )
    settings |= guess_roles(sample, given)
    roles = [role for role in ("timestamp", "prediction", "score", "target") if role in settings]
    say(f"Roles: {', '.join(f'{role} = {settings[role]}' for role in roles)}.")


def _guess_timestamp(rows: pa.Table, dates: list[str], format: str | None) -> str:
    """A partition's date serves only if the rows have no time of their own."""
    with suppress(DataError):
        return guess_timestamp(rows.drop_columns(dates), format)
    return guess_timestamp(rows, format)


def _add_partition(settings: dict[str, Any], dates: list[str]) -> None:
    """One that follows the timestamp in every row. The day of loading does so too, until a row comes late."""
    if "partition" in settings["source"] or not dates:
        return
    monitor, timestamp = Monitor(**settings), settings["timestamp"]

    def follows(name: str, group: dict[str, Any]) -> bool:
        span = span_of_folder({key.lower(): str(group.get(key)) for key in dates}, name, monitor.timezone)
        return bool(span and span.start <= group[f"{timestamp}_min"] and group[f"{timestamp}_max"] < span.end)

    names = [name for usual in _PARTITIONS for name in dates if name.lower() == usual]
    for batch in _read(monitor, dates, tallies=True):
        groups = pa.table(batch).group_by([name for name in dates if name in batch.column_names])
        ends = groups.aggregate([(timestamp, "min"), (timestamp, "max")]).to_pylist()
        if not (names := [name for name in names if all(follows(name, group) for group in ends)]):
            return
    if names:
        settings["source"]["partition"] = names[0]
        say(f"Partition: {names[0]}. A run reads only those of its window.")


def _add_calendar(settings: dict[str, Any]) -> Window:
    """Returns the span of the rows that are not the reference."""
    monitor = Monitor(**settings)
    assert monitor.source
    if not (counts := rows_by_time(monitor, monitor.source, EnvironmentConnections())):
        raise DataError(f"no row has a time in {monitor.timestamp!r}")
    calendar = guess_calendar(counts, monitor.zone, settings.get("schedule"))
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


def _bounds(span: Window, timezone: str) -> dict[str, str]:
    return {key: local_time(getattr(span, key), ZoneInfo(timezone)).replace(" ", "T") for key in ("start", "end")}


def _add_features(settings: dict[str, Any], rest: Window) -> None:
    monitor = Monitor(**settings)
    sample = _sample_reference(monitor, _SAMPLE_ROWS)
    unstructured = guess_unstructured(sample.drop_columns(list({*monitor.role_columns} & {*sample.column_names})))
    settings |= unstructured
    for key, names in unstructured.items():
        say(f"{key.capitalize()}: {', '.join(names)}.")
    features, keys_and_dates, notes = infer_features(monitor := Monitor(**settings), sample)
    features = {name: kind for name, kind in features.items() if name not in monitor.unstructured}
    categorical = sample.select([name for name, kind in features.items() if kind == "categorical"])
    for name in period_markers(categorical, lambda names: _read(monitor, names, rest)):
        del features[name]
        notes.append(f"Column {name!r} is left out: its only value in the reference never occurs again.")
    if not (features or unstructured):
        raise DataError("no column can be a feature", *notes)
    settings |= {"features": list(features), "keys_and_dates": keys_and_dates}
    for kind in ("continuous", "categorical"):
        settings[kind] = [name for name, inferred in features.items() if inferred == kind]
    say(f"Features: {len(settings['continuous'])} continuous, {len(settings['categorical'])} categorical.")
    for note in notes:
        say(note)


def as_yaml(settings: dict[str, Any]) -> str:
    last, lines = ("features", "continuous", "categorical", "keys_and_dates"), []
    for key in [*(key for key in Monitor.model_fields if key not in last), *last]:
        if value := settings.get(key):
            lines += [f"\n# {_COMMENTS[key]}\n"] if key in _COMMENTS else []
            flow = None if isinstance(value, dict | list) else False
            lines.append(yaml.safe_dump({key: value}, default_flow_style=flow, sort_keys=False, allow_unicode=True))
    return "".join(lines)
