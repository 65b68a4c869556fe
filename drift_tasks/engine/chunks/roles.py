"""What each column is for and of which type, as the monitor declares it or the reference suggests."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from drift_tasks.config import Monitor
from drift_tasks.config.parts import Kind, Problem
from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.dataset import as_rows
from drift_tasks.engine.chunks.decoding import family
from drift_tasks.engine.chunks.features import DATES, IDENTIFIER, about_features, find_features, is_personal
from drift_tasks.engine.parallel import thread_map
from drift_tasks.engine.problems import PROBLEMS
from drift_tasks.engine.problems.base import Outputs
from drift_tasks.engine.problems.classes import Classes, infer_problem
from drift_tasks.errors import DataError, suggestion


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
    """No features, but their nulls and repeats are watched."""
    optional: list[str] = field(default_factory=list)
    """Those of them that the monitor does not list. New data may lack them."""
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


def infer_features(monitor: Monitor, data: Any) -> tuple[dict[str, Kind], list[str], list[str]]:
    """Each feature's type, the keys and dates, and what a person should know of the columns."""
    columns = Columns(as_rows(data), wanted_columns(monitor))
    _require_named_columns(monitor, columns)
    features, left_out = find_features(monitor, columns)
    return features, _keys_and_dates(monitor, columns, left_out), about_features(columns, features, left_out)


def infer_roles(monitor: Monitor, columns: Columns) -> tuple[Roles, list[str]]:
    _require_named_columns(monitor, columns)
    features, left_out = find_features(monitor, columns)
    notes = about_features(columns, features, left_out)
    problem = infer_problem(monitor, columns)
    outputs, scores, classes, remarks = PROBLEMS[problem].outputs(monitor, columns) if problem else Outputs({}, [])
    notes += remarks
    segments = [name for name in monitor.segments if name not in features | outputs]
    families = {name: family(columns.types[name]) for name in [*features, *outputs, *segments] if name in columns.types}
    categories = [name for name in dict.fromkeys([*features, *monitor.segments]) if features.get(name) != "continuous"]
    verdicts = thread_map(lambda name: is_personal(monitor, columns, name), categories, columns.n_rows)
    personal = [name for name, verdict in zip(categories, verdicts, strict=True) if verdict]
    if personal:
        notes.append(f"The values of {', '.join(map(repr, personal))} look personal; they are counted, and not shown.")
    personal += [name for name in monitor.text if monitor.personal.get(name)]
    found_keys = [name for name in _keys_and_dates(monitor, columns, left_out) if name not in families]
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
        keys_and_dates=[*monitor.keys_and_dates, *found_keys],
        optional=found_keys,
        known=list(columns.types) if monitor.features is None else None,
    )
    return roles, notes


def _keys_and_dates(monitor: Monitor, columns: Columns, left_out: dict[str, str]) -> list[str]:
    """Those that the monitor does not list, and that every row has."""
    keys = [*(monitor.labels.key if monitor.labels else []), monitor.group, monitor.weight]
    names = [*keys, *(name for name, why in left_out.items() if why in (IDENTIFIER, DATES))]
    taken = {monitor.timestamp, *monitor.keys_and_dates, *monitor.ignore, *monitor.unstructured}
    return [
        name
        for name in dict.fromkeys(filter(None, names))
        if name in columns.types and name not in taken and not any(batch.null_count for batch in columns.batches(name))
    ]


def _require_named_columns(monitor: Monitor, columns: Columns) -> None:
    named: dict[str, Sequence[str | None]] = {
        "timestamp": [None if is_training_set(monitor, columns) else monitor.timestamp],
        "features": monitor.features or [],
        "keys_and_dates": monitor.keys_and_dates,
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
