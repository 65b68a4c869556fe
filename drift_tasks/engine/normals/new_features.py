"""Features that the reference lacks. The baseline lists them, and they learn their normal later."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from drift_tasks.config import Monitor
from drift_tasks.config.parts import MetricChoice
from drift_tasks.engine.baseline import Baseline
from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.dataset import as_rows
from drift_tasks.engine.chunks.roles import Roles, infer_roles
from drift_tasks.engine.metrics import build
from drift_tasks.engine.metrics.base import ColumnMetric
from drift_tasks.engine.plan import default_metrics
from drift_tasks.engine.thresholds.limits import Tolerance

_NO_VALUES = "the reference has no values of this column"


def absent_from(monitor: Monitor, reference: Any) -> list[str]:
    """The listed features that are no column of the reference, unless that is all of them."""
    listed = [name for name in monitor.features or [] if name not in monitor.ignore]
    absent = [name for name in listed if name not in (*as_rows(reference).schema.names, *monitor.role_columns)]
    return absent if len(absent) < len(listed) else []


def fit_with_new_features(monitor: Monitor, reference: Any, current: Any) -> Baseline:
    """Like `monitor.fit`. A listed feature that only the current rows have is new; one that neither has is an error."""
    new = [name for name in absent_from(monitor, reference) if name in as_rows(current).schema.names]
    if not new:
        return monitor.fit(reference)
    fitted = _leaving_out(monitor, new).fit(reference).fit
    reasons = {f"column {name}": _NO_VALUES for name in new}
    learned = {group: replace(one, unfitted=one.unfitted | reasons) for group, one in fitted.learned.items()}
    notes = [f"The reference has no column {name!r}, which learns its normal from its first windows." for name in new]
    whole = replace(fitted, settings=monitor.fit_settings(), learned=learned, notes=[*fitted.notes, *notes])
    baseline = with_features(Baseline(monitor, whole), current, new)
    for one in learned.values():  # a metric of whole rows may have a check for each feature
        one.tolerances.update({check.key: Tolerance() for check in baseline.plan.checks if check.feature in new})
    return Baseline(monitor, baseline.fit)


def lacking(baseline: Baseline) -> list[str]:
    """The features of which the reference has no values."""
    wholes = [learned.profiles for (segment, _), learned in baseline.fit.learned.items() if not segment]
    return [name for name in baseline.fit.roles.features if not any(name in one and one[name].n for one in wholes)]


def with_features(baseline: Baseline, rows: Any, names: list[str]) -> Baseline:
    """The baseline with these features, of the kinds that the rows show, and with the usual metrics for those."""
    if not names:
        return baseline
    monitor, own = baseline.monitor, baseline.fit.roles
    alone = Monitor(features=names, **_declared(monitor, names))
    found, _ = infer_roles(alone, Columns(as_rows(rows), names))
    roles = replace(
        own,
        features=own.features | found.features,
        families=own.families | found.families,
        personal=[*own.personal, *found.personal],
    )
    more = [one for one in default_metrics(monitor, roles) if isinstance(build(MetricChoice(metric=one)), ColumnMetric)]
    return baseline.amended(roles=roles, default_metrics=list(dict.fromkeys([*baseline.fit.default_metrics, *more])))


def without_features(roles: Roles, names: Collection[str]) -> Roles:
    return replace(roles, features={name: kind for name, kind in roles.features.items() if name not in names})


def _declared(monitor: Monitor, names: Collection[str]) -> dict[str, Any]:
    """What the monitor says about the kinds of these columns."""
    return {
        "categorical": [name for name in monitor.categorical if name in names],
        "continuous": [name for name in monitor.continuous if name in names],
        "personal": {name: value for name, value in monitor.personal.items() if name in names},
    }


def _leaving_out(monitor: Monitor, names: Collection[str]) -> Monitor:
    def others(columns: Collection[str] | None) -> list[str]:
        return [name for name in columns or [] if name not in names]

    declared = _declared(monitor, others([*monitor.categorical, *monitor.continuous, *monitor.personal]))
    choices = [
        choice.model_copy(update={"columns": others(choice.columns) or None})
        for choice in monitor.metrics or []
        if not choice.columns or others(choice.columns)
    ]
    return monitor.model_copy(update={"features": others(monitor.features), "metrics": choices or None, **declared})
