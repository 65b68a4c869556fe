"""Users' own metrics: a function of the reference and a chunk, or a class with `fit` and `score`."""

import json
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pyarrow as pa

from drift_tasks.config.parts import MetricChoice
from drift_tasks.engine.chunks import privacy
from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.metrics.base import REGISTRY, RowMetric, Scores, State
from drift_tasks.engine.noise import Level
from drift_tasks.errors import ConfigError, DataError
from drift_tasks.personal import without_contacts

_KEPT_ROWS = 50_000
_FITTED_ROWS = 1_000_000


def custom_metric(choice: MetricChoice) -> Custom:
    code = choice.metric
    try:
        code = resolve_name(code) if isinstance(code, str) else code
        name = code.__name__
        built = code(**choice.options) if isinstance(code, type) else code
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise ConfigError(f"metrics: cannot load {choice.metric!r}: {error}") from None
    if name in REGISTRY:
        raise ConfigError(f"metrics: {name} is the name of a built-in metric; rename yours")
    if not isinstance(code, type):
        return Function(name=name, code=code, options=choice.options)
    if not (hasattr(built, "fit") and hasattr(built, "score")):
        raise ConfigError(f"metrics: the class {name} needs fit(reference) and score(state, chunk)")
    return Fitted(name=name, code=built)


def state_key(name: str, features: list[str]) -> str:
    """Apart from the keys of built-in metrics, and from that of the same code on other columns."""
    return f"own {name} of {sorted(features)}"


class Custom(RowMetric):
    """It is given pandas frames of the monitor's columns or, if `columns` is set, a series of each column in turn."""

    code: Any
    options: dict[str, Any] | None = None

    @property
    def bounds(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def reads_target(self, roles: Roles) -> bool:
        return roles.target in self.columns(roles)

    def features(self, roles: Roles) -> list[str]:
        return self.chosen or [""]

    def columns(self, roles: Roles) -> list[str]:
        return self.chosen or list(roles.kinds)

    def table(self, rows: Rows) -> pa.Table:
        def column(name: str) -> pa.Array | pa.ChunkedArray:
            if name == rows.roles.target and name not in rows.columns.types:
                return pa.nulls(len(rows))
            whole = rows.columns.raw(name)
            return whole[rows.positions] if isinstance(rows.positions, slice) else whole.take(rows.positions)

        return pa.table({name: column(name) for name in self.columns(rows.roles)})

    def value(self, state: Any, feature: str, chunk: Any, left_out: int | None) -> Any:
        raise NotImplementedError

    def score(self, state: State, rows: Rows) -> list[Scores]:
        table, features = self.table(rows), self.features(rows.roles)
        values = np.full((len(features), rows.n_chunks), np.nan)
        for chunk in np.flatnonzero(rows.sizes).tolist():
            for place, feature in enumerate(features):
                given = state[state_key(self.name, features)], feature, _frame(table[rows.spans[chunk]], feature)
                value = self.guarded(self.value, *given, chunk if rows.is_reference else None)
                values[place, chunk] = np.nan if value is None else self.guarded(float, value)
        return [Scores(value, rows.sizes, Level(None)) for value in values]

    def guarded(self, call: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return call(*arguments)
        except Exception as error:
            raise DataError(f"{self.name} failed: {type(error).__name__}: {without_contacts(str(error))}") from error


class Function(Custom):
    """`function(reference, chunk, **options)`. The baseline keeps a sample of the reference for it."""

    def fit(self, reference: Rows) -> State:
        sample = reference.sample(_KEPT_ROWS)
        return {
            state_key(self.name, self.features(reference.roles)): {"rows": self.table(sample), "chunk": sample.chunk}
        }

    def table(self, rows: Rows) -> pa.Table:
        """Since the sample is stored, personal values are pseudonyms in it, and so in the chunks too."""
        categories = [name for name, kind in rows.roles.features.items() if kind == "categorical"]
        return privacy.masked(super().table(rows), categories, rows.roles.personal)

    def value(self, state: Any, feature: str, chunk: Any, left_out: int | None) -> Any:
        others = state["chunk"] != left_out
        reference = state["rows"] if left_out is None or not others.any() else state["rows"].filter(others)
        return self.code(_frame(reference, feature), chunk, **self.options or {})


class Fitted(Custom):
    """`fit(reference)` returns anything that JSON can hold, which `score(state, chunk)` is given."""

    def fit(self, reference: Rows) -> State:
        table = self.table(reference.sample(_FITTED_ROWS))
        states = {name: self.guarded(self.code.fit, _frame(table, name)) for name in self.features(reference.roles)}
        stored = self.guarded(lambda: json.dumps(states, default=lambda array: array.tolist()))
        return {state_key(self.name, list(states)): stored}

    def value(self, state: Any, feature: str, chunk: Any, left_out: int | None) -> Any:
        return self.code.score(json.loads(state)[feature], chunk)


def _frame(table: pa.Table, feature: str) -> Any:
    return table[feature].to_pandas() if feature else table.to_pandas()
