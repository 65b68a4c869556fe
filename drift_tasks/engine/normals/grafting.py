"""A normal that is learned from later rows than the reference's, and takes the place of part of a baseline.

Some checks are fitted on those rows, which gives a small baseline of their own. Grafting puts what that has learned
into the monitor's baseline, whose other checks stay exactly as they were.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from drift_tasks.config import Window
from drift_tasks.engine.baseline import Baseline
from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.groups import GroupFit
from drift_tasks.engine.fitting import fit_plan
from drift_tasks.engine.metrics.base import ColumnMetric, RowMetric
from drift_tasks.engine.metrics.quality.association import Partnership
from drift_tasks.engine.normals.new_features import lacking, with_features, without_features
from drift_tasks.engine.plan import Check, Plan
from drift_tasks.engine.thresholds.limits import Tolerance
from drift_tasks.errors import DataError, NoReferenceError
from drift_tasks.samples import total_rows

_ASSOCIATION, _UNRELATED = "association", "unrelated"
_LASTING = 0.3
"""The share of a normal's chunks in which a relation must be broken to count as gone. Fewer are odd days."""
_OWN_RANGE_CHUNKS, _OWN_VARIATION_CHUNKS = 7, 14
"""With fewer chunks, the reference tells better than they do how much a check varies from one to the next."""


def name_of(check: Check) -> str:
    """The column that a check is about, or else its metric."""
    return check.feature if isinstance(check.metric, ColumnMetric) else check.metric.name


def checks_of(baseline: Baseline, names: Collection[str]) -> list[Check]:
    return [check for check in baseline.plan.checks if name_of(check) in names]


def learn(baseline: Baseline, rows: Any, names: Collection[str], fewest_rows: int = 0) -> Baseline:
    """The checks of these columns and metrics, fitted on the rows."""
    if total_rows(rows) < fewest_rows:
        raise NoReferenceError("the source has dropped some of those rows")
    absent = lacking(baseline)
    baseline = with_features(baseline, rows, [name for name in names if name in absent])
    checks = checks_of(baseline, names)
    is_whole = any(not isinstance(check.metric, ColumnMetric) for check in checks)
    read = baseline.columns if is_whole else [*baseline.monitor.role_columns, *names]
    roles = without_features(baseline.fit.roles, set(absent) - set(names))
    fitted = fit_plan(baseline.monitor, Columns(rows, read), roles, baseline.fit.default_metrics, Plan(checks), [])
    for name in _out_of_step(baseline, rows, set(names) - set(absent), len(fitted.fit.table["chunk_index"].unique())):
        for learned in fitted.fit.learned.values():
            learned.state[f"{_UNRELATED} {name}"] = True
    return Baseline(baseline.monitor, replace(fitted.fit, summaries=[]))


def learn_without(baseline: Baseline, reference: Any, metric: str, left_out: Collection[str]) -> Baseline:
    """A metric of whole rows, fitted again on the baseline's own reference without some of its features."""
    if 2 * total_rows(reference) < baseline.n_rows:
        raise NoReferenceError("the source has dropped the reference's rows")
    roles = without_features(baseline.fit.roles, {*left_out, *lacking(baseline)})
    [check] = checks_of(baseline, [metric])
    assert isinstance(check.metric, RowMetric)
    others = [name for name in check.metric.columns(baseline.fit.roles) if name in roles.kinds]
    narrowed = check.metric.model_copy(update={"chosen": others})
    if reason := narrowed.unsuited(roles) if others else "needs a feature":
        raise DataError(f"{metric} {reason}")
    plan, columns = Plan([check._replace(metric=narrowed)]), Columns(reference, baseline.columns)
    fitted = fit_plan(baseline.monitor, columns, roles, baseline.fit.default_metrics, plan, [])
    return Baseline(baseline.monitor, replace(fitted.fit, summaries=[]))


def graft(baseline: Baseline, normal: Baseline, names: Collection[str]) -> Baseline:
    """The baseline, with what `learn` found for these columns and metrics in place of its own."""
    new = [name for name in lacking(baseline) if name in names]
    if new:
        own, theirs = baseline.fit.roles, normal.fit.roles
        roles = replace(
            own,
            features=own.features | {name: theirs.features[name] for name in new},
            families=own.families | {name: theirs.families[name] for name in new},
            personal=[*own.personal, *(name for name in new if name in theirs.personal)],
        )
        defaults = list(dict.fromkeys([*baseline.fit.default_metrics, *normal.fit.default_metrics]))
        baseline = baseline.amended(roles=roles, default_metrics=defaults)
    checks, n_chunks = checks_of(baseline, names), _chunks_by_weekday(normal)
    learned = {}
    for group, old in baseline.fit.learned.items():
        own_checks = [check for check in checks if check.watches(group[0])]
        if found := normal.fit.learned.get(group):
            tolerances = {}
            for check in (check for check in own_checks if check.key in found.tolerances):
                tolerance = found.tolerances[check.key].for_budget(baseline.fit.alpha, normal.fit.alpha)
                usual = None if name_of(check) in new else old.tolerances.get(check.key)
                tolerances[check.key] = borrowing(tolerance, usual, check, n_chunks[group[1]])
            learned[group] = _merged(old, replace(found, tolerances=tolerances), own_checks)
        else:
            learned[group] = _unlearned(old, own_checks, "its new normal has too few such rows")
    unrelated = {
        name for name in names if any(f"{_UNRELATED} {name}" in one.state for one in normal.fit.learned.values())
    }
    learned = {group: _without_relations(one, unrelated) for group, one in learned.items()}
    return baseline.amended(learned=learned, small_segments=_settled_segments(baseline, normal, names))


def alerts_in(baseline: Baseline, names: Collection[str], rows: Any, window: Window) -> bool:
    """Whether the checks of these columns and metrics alert or fail on all the rows of some chunk in the window."""
    table = baseline.score(rows, window, only={check.key for check in checks_of(baseline, names)}).table
    return bool(len(table.filter(pc.field("status").isin(["alert", "error"]) & (pc.field("segment") == ""))))


def still_learning(baseline: Baseline, names: Collection[str], why: str) -> Baseline:
    """The baseline, with checks of these columns that say why they cannot tell."""
    checks = checks_of(baseline, names)
    return baseline.amended(learned={key: _unlearned(old, checks, why) for key, old in baseline.fit.learned.items()})


def _relations(learned: GroupFit) -> dict[str, list[set[str]]]:
    """For each column, the two columns of each relation that `association` holds it to. It is judged by the first."""
    stored = learned.state.get(_ASSOCIATION, {})
    return {
        name: [{one.own.column, one.partner.column} for one in map(Partnership.restored, each)]
        for name, each in stored.items()
    }


def _out_of_step(baseline: Baseline, rows: Any, names: Collection[str], n_chunks: int) -> set[str]:
    """Those of the columns whose change has broken a relation, so that their partners would alert for ever."""
    pairs = {
        feature: each[0]
        for learned in baseline.fit.learned.values()
        for feature, each in _relations(learned).items()
        if each[0].intersection(names)
    }
    if not pairs:
        return set()
    table = baseline.score(rows, only={check.key for check in checks_of(baseline, [_ASSOCIATION])}).table
    alerts = Counter(table.filter((pc.field("status") == "alert") & (pc.field("segment") == ""))["feature"].to_pylist())
    broken = [feature for feature, count in alerts.items() if count >= _LASTING * n_chunks]
    return {name for feature in broken for name in pairs.get(feature, set()).intersection(names)}


def _without_relations(learned: GroupFit, names: Collection[str]) -> GroupFit:
    if not (names and _ASSOCIATION in learned.state):
        return learned
    kept = {
        feature: [
            one for one, pair in zip(learned.state[_ASSOCIATION][feature], pairs, strict=True) if pair.isdisjoint(names)
        ]
        for feature, pairs in _relations(learned).items()
        if pairs[0].isdisjoint(names)
    }
    return replace(learned, state=learned.state | {_ASSOCIATION: kept})


def _reason_key(check: Check) -> str:
    return f"column {check.feature}" if isinstance(check.metric, ColumnMetric) else check.metric.name


def _unlearned(old: GroupFit, checks: list[Check], why: str) -> GroupFit:
    return replace(old, unfitted=old.unfitted | dict.fromkeys(map(_reason_key, checks), why))


def _merged(old: GroupFit, new: GroupFit, checks: list[Check]) -> GroupFit:
    renewed = set(map(_reason_key, checks))
    return replace(
        old,
        profiles=old.profiles | new.profiles,
        state=old.state | new.state,
        unfitted={key: why for key, why in old.unfitted.items() if key not in renewed} | new.unfitted,
        tolerances=old.tolerances | new.tolerances,
    )


def borrowing(tolerance: Tolerance, usual: Tolerance | None, check: Check, n_chunks: int) -> Tolerance:
    """A tolerance with a new usual value, and with the old day-to-day variation while it has too few chunks."""
    if usual and check.metric.is_sign and n_chunks >= _OWN_RANGE_CHUNKS and usual.mean == tolerance.mean == 0:
        return replace(tolerance, total_n=tolerance.total_n + usual.total_n)  # neither has any such row
    if usual is None or n_chunks >= _OWN_VARIATION_CHUNKS or not np.isfinite(usual.mean):
        return tolerance
    # A normal of k chunks is itself off by their variation over k, which adds to that of the chunk being judged.
    growth = 1 + 1 / n_chunks
    variation = usual.variation and usual.variation._replace(unit=usual.variation.unit * growth)
    borrowed = replace(usual, margin=usual.margin * growth, variation=variation)
    if getattr(check.metric, "is_drift", False) or not np.isfinite(tolerance.mean):
        return borrowed
    own = {name: getattr(tolerance, name) for name in ("mean", "centre", "usual_n", "total_n")}
    wider = tolerance if tolerance.margin > borrowed.margin else borrowed
    return replace(wider, sd=np.fmax(tolerance.sd, usual.sd), spread=np.fmax(tolerance.spread, usual.spread), **own)


def _chunks_by_weekday(normal: Baseline) -> Mapping[str, int]:
    """At least so many chunks stand behind each group of a weekday, or of "" if weekdays are not told apart."""
    n_chunks = len(normal.fit.table["chunk_index"].unique())
    weekdays = {weekday for _, weekday in normal.fit.learned}
    return Counter(dict.fromkeys(weekdays, max(n_chunks // len(weekdays), 1)))


def _settled_segments(baseline: Baseline, normal: Baseline, names: Collection[str]) -> list[str]:
    """An accepted segment column's segments that came or went are no news. Like small ones, they are not judged."""
    before, after = ({segment for segment, _ in one.fit.learned} for one in (baseline, normal))
    columns = tuple(f"{name}=" for name in names if name in baseline.monitor.segments)
    changed = sorted(segment for segment in before ^ after if segment.startswith(columns))
    return [*baseline.fit.small_segments, *changed]
