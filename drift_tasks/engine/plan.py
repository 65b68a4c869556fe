"""Which metric runs on which column, and under which threshold."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from drift_tasks.config import Monitor
from drift_tasks.config.parts import Limits, MetricChoice, Threshold
from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.kinds import KINDS
from drift_tasks.engine.metrics import build, quality
from drift_tasks.engine.metrics.base import ColumnMetric, Metric, RowMetric
from drift_tasks.engine.problems import PROBLEMS
from drift_tasks.errors import ConfigError, suggestion


class Check(NamedTuple):
    """One metric of one feature: a row of the results for each chunk."""

    metric: Metric
    feature: str
    rule: Threshold
    needs_target: bool
    is_guard: bool = False
    """Nobody asked for it, so it leaves a row only when it finds something."""

    @property
    def key(self) -> tuple[str, str]:
        return self.metric.name, self.feature

    @property
    def is_default_sign(self) -> bool:
        return self.is_guard and self.metric.is_sign

    @property
    def is_of_segments(self) -> bool:
        """Whether it leaves a row for each segment."""
        return self.metric.suits_segments and not self.is_guard

    def watches(self, segment: str) -> bool:
        return not segment or (self.metric.suits_segments and not self.is_default_sign)


@dataclass(frozen=True)
class Plan:
    checks: list[Check]

    def alpha(self, monitor: Monitor, roles: Roles, n_segments: int, chunks_per_run: float) -> float:
        """Each check's part of the false-alarm budget. `n_segments` counts the whole data."""
        calibrated = [check for check in self.checks if check.rule == "calibrated" and not check.is_guard]
        parts = sum(
            one.metric.budget_parts * (1 if one.feature in roles.segments else n_segments) for one in calibrated
        )
        return monitor.false_alarm_rate / max(parts * chunks_per_run, 1)

    def by_column(self) -> dict[str, list[Check]]:
        columns: dict[str, list[Check]] = {}
        for check in self.checks:
            if isinstance(check.metric, ColumnMetric):
                columns.setdefault(check.feature, []).append(check)
        return columns

    def by_row_metric(self) -> list[tuple[RowMetric, list[Check]]]:
        metrics: dict[int, tuple[RowMetric, list[Check]]] = {}
        for check in self.checks:
            if isinstance(check.metric, RowMetric):
                metrics.setdefault(id(check.metric), (check.metric, []))[1].append(check)
        return list(metrics.values())


def default_metrics(monitor: Monitor, roles: Roles) -> list[str]:
    """The metrics that run without being asked for. A baseline stores them, so a new release cannot change its rows."""
    names = ["label_coverage"] if monitor.labels else []
    if monitor.metrics:
        return [name for name in names if all(choice.metric != name for choice in monitor.metrics)]
    present = set(roles.watched.values())
    names += [name for kind in KINDS if kind in present for name in KINDS[kind].metrics]
    names += ["reconstruction_error", *quality.defaults(monitor)]
    names += PROBLEMS[roles.problem].metrics if roles.problem else ()
    metrics = (build(MetricChoice(metric=name)) for name in dict.fromkeys(names))
    return [metric.name for metric in metrics if not (isinstance(metric, RowMetric) and metric.unsuited(roles))]


def make_plan(monitor: Monitor, roles: Roles, defaults: list[str]) -> Plan:
    checks, problems = [], []
    for choice in [*(monitor.metrics or []), *(MetricChoice(metric=name) for name in defaults)]:
        try:
            checks += _checks(choice, choice.threshold or monitor.threshold, roles)
        except ConfigError as error:
            problems += error.problems
    checks = [check._replace(is_guard=check.metric.is_sign and check.metric.name in defaults) for check in checks]
    # Segments that stop have a check of their own.
    checks = [
        one for one in checks if not one.is_guard or (one.rule == "calibrated" and one.feature not in roles.segments)
    ]

    repeated = sorted({name for (name, _), count in Counter(check.key for check in checks).items() if count > 1})
    problems += [f"metrics: {name} is listed twice for the same columns" for name in repeated]
    if problems or not checks:
        raise ConfigError(*problems or ["there is nothing to measure: no metric suits any of the columns"])
    # Whatever `metrics` lists, a model that stops answering, or a key that is gone, must not pass for healthy.
    nulls, taken = build(MetricChoice(metric="missing_rate")), {check.key for check in checks}
    guards = [
        Check(nulls, name, "calibrated", False, is_guard=True) for name in [*roles.model_outputs, *roles.keys_and_dates]
    ]
    return Plan(checks + [guard for guard in guards if guard.key not in taken])


def _checks(choice: MetricChoice, rule: Threshold, roles: Roles) -> list[Check]:
    metric = build(choice)
    if isinstance(rule, Limits) and rule.worse_by and not metric.better():
        if choice.threshold:
            raise ConfigError(f"metrics: {metric.name} takes no worse_by, which is for measures of performance")
        rule = "calibrated"
    for name in choice.columns or []:
        if isinstance(metric, RowMetric) and name in roles.unstructured:
            raise ConfigError(f"metrics: {metric.name} does not suit {name!r}, which is {roles.unstructured[name]}")
        if name not in (roles.kinds if isinstance(metric, RowMetric) else roles.watched):
            raise ConfigError(f"metrics: {metric.name}: {name!r} is not a feature.{suggestion(name, roles.kinds)}")
    if isinstance(metric, RowMetric):
        metric = metric.model_copy(update={"chosen": choice.columns})
        if reason := metric.unsuited(roles):
            raise ConfigError(f"metrics: {metric.name} {reason}")
        if choice.columns and metric.columns(roles) != choice.columns:
            raise ConfigError(f"metrics: {metric.name} takes no columns")
        return [Check(metric, feature, rule, metric.reads_target(roles)) for feature in metric.features(roles)]

    assert isinstance(metric, ColumnMetric)
    kinds = roles.watched
    features = [*roles.features, *roles.unstructured]
    arrivals = list(dict.fromkeys([*features, *roles.model_outputs, *roles.segments]))
    names = (
        choice.columns
        or {
            "features": features,
            "arrivals": arrivals,
            "keys": roles.keys_and_dates,
            "all": [name for name in kinds if name not in roles.keys_and_dates],
        }[metric.covers]
    )
    suited = [name for name in names if kinds[name] in metric.kinds]
    if unsuited := [name for name in choice.columns or [] if name not in suited]:
        raise ConfigError(f"metrics: {metric.name} does not suit {unsuited[0]!r}, which is {kinds[unsuited[0]]}")
    return [Check(metric, name, rule, name == roles.target) for name in suited]
