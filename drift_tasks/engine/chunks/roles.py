"""What each column is for and of which type, as the monitor declares it or the reference suggests."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.config import Monitor
from drift_tasks.config.parts import Kind, Problem
from drift_tasks.engine.chunks import privacy
from drift_tasks.engine.chunks.clocks import Clock
from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.dataset import as_rows
from drift_tasks.engine.chunks.decoding import commonest_first, family, numbers_of
from drift_tasks.engine.chunks.unstructured import guess_kind, holds_lists_of_numbers
from drift_tasks.engine.parallel import thread_map
from drift_tasks.engine.problems import PROBLEMS
from drift_tasks.engine.problems.base import Outputs
from drift_tasks.engine.problems.classes import Classes, infer_problem
from drift_tasks.errors import DataError, suggestion
from drift_tasks.personal import quoted
from drift_tasks.timestamps import parse_timestamps

_TABULAR = ("continuous", "categorical")
MAX_CODES = 39
"""An integer column with more distinct values than this is continuous."""
_INSPECTED_ROWS, _SPACED_ROWS = 500_000, 2_000

_IDENTIFIER, _DATES = "looks like an identifier", "holds dates or times"
_ROWS_TO_TELL_AN_IDENTIFIER = 50
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[_ .])(id|key|index))$|[a-z]I[dD]$")
_FRACTION = r"^[-+]?\d*\.\d"
_NUMBER = r"^[-+]?\d*\.?\d+([eE][-+]?\d+)?$"
_DATE = r"^(\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4})([T ]\d.*)?$"


@dataclass(frozen=True)
class Roles:
    features: dict[str, Kind]
    """Those that hold a number or a category, and so can be used together by metrics of whole rows."""
    outputs: dict[str, Kind] = field(default_factory=dict)
    """The prediction, the scores and the target."""
    families: dict[str, str] = field(default_factory=dict)
    """Whether each column held numbers, text or booleans in the reference."""
    problem: Problem | None = None
    classes: Classes | None = None
    prediction: str | None = None
    scores: list[str] = field(default_factory=list)
    """One for a binary model; else one for each class, in the order of the classes."""
    target: str | None = None
    weighted: bool = False
    """Whether estimates recalibrate for each chunk."""
    segments: list[str] = field(default_factory=list)
    """The segment columns that have no other role. They are watched in the whole data."""
    personal: list[str] = field(default_factory=list)
    """The columns whose values are counted, and never stored or shown."""
    timestamp: str | None = None
    version: str | None = None
    group: str | None = None
    weight: str | None = None
    unstructured: dict[str, Kind] = field(default_factory=dict)
    """Texts and embeddings. Only the metrics of their own kind look at them."""
    keys_and_dates: list[str] = field(default_factory=list)
    """No features, but every row of the reference has them, so their nulls are watched."""
    known: list[str] | None = None
    """All the reference's columns, if the features are those that have no other role."""

    @property
    def kinds(self) -> dict[str, Kind]:
        return self.features | self.outputs

    @property
    def watched(self) -> dict[str, Kind]:
        others: dict[str, Kind] = dict.fromkeys(self.keys_and_dates, "presence")
        return self.kinds | self.unstructured | others | dict.fromkeys(self.segments, "categorical")

    @property
    def model_outputs(self) -> list[str]:
        return [name for name in self.outputs if name != self.target]


def wanted_columns(monitor: Monitor) -> list[str] | None:
    """The columns that fitting reads, or None for all."""
    return None if monitor.features is None else list(dict.fromkeys([*monitor.role_columns, *monitor.features]))


def is_training_set(monitor: Monitor, columns: Columns) -> bool:
    """Whether these are the rows of a reference that has a source of its own, and no times."""
    return bool(monitor.reference and monitor.reference.source) and monitor.timestamp not in columns.types


def infer_features(monitor: Monitor, data: Any) -> tuple[dict[str, Kind], list[str]]:
    """Each feature's type, and a sentence for each column that is left out."""
    features, left_out = _features(monitor, Columns(as_rows(data), wanted_columns(monitor)))
    return features, _about(left_out)


def infer_roles(monitor: Monitor, columns: Columns) -> tuple[Roles, list[str]]:
    features, left_out = _features(monitor, columns)
    notes = _about(left_out)
    problem = infer_problem(monitor, columns)
    outputs, scores, classes, remarks = PROBLEMS[problem].outputs(monitor, columns) if problem else Outputs({}, [])
    notes += remarks
    segments = [name for name in monitor.segments if name not in features | outputs]
    families = {name: family(columns.types[name]) for name in [*features, *outputs, *segments] if name in columns.types}
    categories = [name for name in dict.fromkeys([*features, *monitor.segments]) if features.get(name) != "continuous"]
    verdicts = thread_map(lambda name: _is_personal(monitor, columns, name), categories, columns.n_rows)
    personal = [name for name, verdict in zip(categories, verdicts, strict=True) if verdict]
    if personal:
        notes.append(f"The values of {', '.join(map(repr, personal))} look personal; they are counted, and not shown.")
    personal += [name for name in monitor.text if monitor.personal.get(name)]
    roles = Roles(
        features=features,
        outputs=outputs,
        families=families,
        problem=problem,
        classes=classes,
        prediction=monitor.prediction,
        scores=scores,
        target=monitor.target,
        weighted=monitor.estimator == "weighted",
        segments=segments,
        personal=personal,
        timestamp=monitor.timestamp,
        version=monitor.version,
        group=monitor.group,
        weight=monitor.weight,
        unstructured=monitor.unstructured,
        keys_and_dates=[name for name in _keys_and_dates(monitor, columns, left_out) if name not in families],
        known=list(columns.types) if monitor.features is None else None,
    )
    return roles, notes


def _keys_and_dates(monitor: Monitor, columns: Columns, left_out: dict[str, str]) -> list[str]:
    keys = [*(monitor.labels.key if monitor.labels else []), monitor.group, monitor.weight]
    names = [*keys, *(name for name, why in left_out.items() if why in (_IDENTIFIER, _DATES))]
    taken = {monitor.timestamp, *monitor.ignore, *monitor.unstructured}
    return [
        name
        for name in dict.fromkeys(filter(None, names))
        if name in columns.types and name not in taken and not any(batch.null_count for batch in columns.batches(name))
    ]


def _about(left_out: dict[str, str]) -> list[str]:
    return [f"Column {name!r} is left out: it {why}." for name, why in left_out.items()]


def _is_personal(monitor: Monitor, columns: Columns, name: str) -> bool:
    if name in monitor.personal:
        return monitor.personal[name]
    column = _inspected(columns, name).categories(name)
    order, counts = commonest_first(column)
    return privacy.has_personal_levels(name, column.levels.take(order), counts)


def _features(monitor: Monitor, columns: Columns) -> tuple[dict[str, Kind], dict[str, str]]:
    """With the reason why each other column is none."""
    _require_named_columns(monitor, columns)
    taken = {*monitor.ignore, *monitor.unstructured, *(monitor.role_columns if monitor.features is None else [])}
    names = [name for name in (columns.types if monitor.features is None else monitor.features) if name not in taken]
    numbers = filter(None, [*monitor.continuous, monitor.weight])
    declared = dict.fromkeys(numbers, "continuous") | dict.fromkeys(monitor.categorical, "categorical")
    declared |= {name: "categorical" for name, is_personal in monitor.personal.items() if is_personal}
    listed = monitor.features is not None

    clock, spaced = None, np.linspace(0, columns.n_rows - 1, min(columns.n_rows, _SPACED_ROWS)).astype(int)
    if monitor.timestamp and monitor.timestamp in columns.types and not listed and columns.n_rows:
        times = columns.only(spaced).raw(monitor.timestamp)
        clock = Clock(
            parse_timestamps(times, monitor.timestamp, monitor.timezone, monitor.timestamp_format), monitor.timezone
        )

    def kind_of(name: str) -> str:
        kind = declared.get(name) or _kind(columns, name, listed)
        if clock and name not in declared and family(columns.types[name]) == "number" and kind in _TABULAR:
            kind = clock.told_by(name, columns.numbers(name)[spaced]) or kind

        # A continuous column's values are stored, and a categorical one's need not be.
        is_guessed = kind == "continuous" and name not in monitor.personal
        return "categorical" if is_guessed and _holds_personal_numbers(columns, name) else kind

    verdicts = thread_map(kind_of, names, columns.n_rows)
    features: dict[str, Any] = {name: kind for name, kind in zip(names, verdicts, strict=True) if kind in _TABULAR}
    left_out = {name: why for name, why in zip(names, verdicts, strict=True) if name not in features}
    if listed and left_out:
        raise DataError(
            *(f"features: Column {name!r} cannot be monitored: it {why}." for name, why in left_out.items())
        )
    return features, left_out


def _require_named_columns(monitor: Monitor, columns: Columns) -> None:
    named: dict[str, Sequence[str | None]] = {
        "timestamp": [None if is_training_set(monitor, columns) else monitor.timestamp],
        "features": monitor.features or [],
        "categorical": monitor.categorical,
        "continuous": monitor.continuous,
        "text": monitor.text,
        "embeddings": monitor.embeddings,
        "personal": list(monitor.personal),
        "prediction": [monitor.prediction],
        "score": monitor.score_columns,
        "target": [None if monitor.labels else monitor.target],
        "group": [monitor.group],
        "weight": [monitor.weight],
        "version": [monitor.version],
        "segments": monitor.segments,
    }
    wanted = wanted_columns(monitor)
    problems = [
        f"{key}: the reference has no column {name!r}.{suggestion(name, columns.types)}"
        for key, names in named.items()
        for name in names
        if name and name not in columns.types and (wanted is None or name in wanted)
    ]
    if problems:
        raise DataError(*problems)


def _kind(columns: Columns, name: str, listed: bool) -> str:
    """The column's type, or why it is no feature. A column that `features` lists is never taken for an identifier."""
    kind = columns.types[name]
    if family(kind) == "time":
        return _DATES
    if holds_lists_of_numbers(kind):
        return "holds lists of numbers; list it under embeddings to use them"
    if family(kind) == "other":
        return f"has the type {kind}"
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "continuous"
    if pa.types.is_integer(kind):
        return _integer_kind(_inspected(columns, name), name, listed)
    if family(kind) != "text" or listed:
        return "categorical"
    codes, levels, _ = _inspected(columns, name).categories(name)
    sizes = np.bincount(codes, minlength=len(levels) + 1)[:-1]
    if len(levels) and pc.all(pc.match_substring_regex(levels[:100], _DATE)).as_py():
        return _DATES
    unique = sizes.sum() >= _ROWS_TO_TELL_AN_IDENTIFIER and np.count_nonzero(sizes) > 0.95 * sizes.sum()
    if not unique:
        return "categorical"
    if guessed := guess_kind(pa.chunked_array([levels])):
        return f"holds {'free text; list it under text' if guessed == 'text' else 'vectors; list it under embeddings'}"
    if pc.mean(pc.match_substring_regex(levels[:1000], _FRACTION)).as_py() < 0.5:
        return _IDENTIFIER
    strays = levels.filter(pc.invert(pc.match_substring_regex(levels, _NUMBER)))
    if len(strays):
        return f"holds numbers, but also text such as {quoted(strays[0].as_py())}"
    return "holds numbers as text; list it under continuous to use them"


def _integer_kind(columns: Columns, name: str, listed: bool) -> str:
    values = columns.raw(name).drop_null().to_numpy()
    ordered = np.sort(values)
    distinct = 1 + np.count_nonzero(ordered[1:] != ordered[:-1])
    if distinct <= MAX_CODES and (distinct <= 2 or distinct <= len(values) / 2):
        return "categorical"
    if listed:
        return "continuous"
    counts_up = distinct == len(values) >= _ROWS_TO_TELL_AN_IDENTIFIER and (
        np.array_equal(values, ordered) or int(ordered[-1]) - int(ordered[0]) < 2 * len(values)
    )
    return _IDENTIFIER if counts_up or _IDENTIFIER_NAME.search(name) else "continuous"


def _holds_personal_numbers(columns: Columns, name: str) -> bool:
    if family(columns.types[name]) != "number":
        return False
    first = next(columns.parts(name))[:1000]
    values = numbers_of([first], len(first), name)
    if 2 * np.count_nonzero(values < 1e5) > np.count_nonzero(np.isfinite(values)):  # as nearly always
        return False
    values = _inspected(columns, name).numbers(name)
    values = values[np.isfinite(values)]
    return privacy.has_personal_numbers(name, np.unique(values), len(values))


def _inspected(columns: Columns, name: str) -> Columns:
    if columns.n_rows <= _INSPECTED_ROWS:
        return columns
    # Runs of rows from all over the data, since a take would first join the whole column.
    column, run = columns.raw(name), _INSPECTED_ROWS // 100
    runs = [column.slice(columns.n_rows // 100 * part, run) for part in range(100)]
    return Columns(pa.table({name: pa.chunked_array([chunk for part in runs for chunk in part.chunks], column.type)}))
