"""From a monitor and its reference to a baseline."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from drift_tasks.config import Monitor
from drift_tasks.engine import versions
from drift_tasks.engine.baseline import Baseline, Fit
from drift_tasks.engine.chunks.chunking import ChunkLayout, chunks_per_run, cut_reference
from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.dataset import as_rows
from drift_tasks.engine.chunks.groups import (
    LATER,
    MIN_SEGMENT_ROWS,
    Group,
    GroupFit,
    groups_to_fit,
    is_version,
    profiles_of,
    segments_of,
)
from drift_tasks.engine.chunks.notes import about_chunks
from drift_tasks.engine.chunks.roles import Roles, infer_roles, wanted_columns
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.explain.explainer import Explainer
from drift_tasks.engine.explain.sampling import sample_of
from drift_tasks.engine.judging import judge
from drift_tasks.engine.measuring import Measured, measure
from drift_tasks.engine.metrics import check_choices
from drift_tasks.engine.metrics.base import Scores
from drift_tasks.engine.plan import Plan, default_metrics, make_plan
from drift_tasks.engine.records import Summary
from drift_tasks.engine.thresholds.limits import Tolerance, learn_tolerances
from drift_tasks.engine.thresholds.variation import MIN_CHUNKS
from drift_tasks.engine.wording import counted
from drift_tasks.errors import DataError

log = logging.getLogger(__name__)

_ADVISED_CHUNKS = 6
_SAMPLE_ROWS = 2_000


def fit(monitor: Monitor, reference: Any) -> Baseline:
    check_choices(monitor)
    data = as_rows(reference)
    columns = Columns(data, wanted_columns(monitor))
    if not columns.n_rows:
        raise DataError("the reference has no rows")
    roles, notes = infer_roles(monitor, columns)
    defaults = default_metrics(monitor, roles)
    plan = make_plan(monitor, roles, defaults)
    layout, rows = _cut(monitor, columns, roles)
    sample = sample_of(rows)
    fitted = _fit(monitor, layout, rows, defaults, plan, notes)
    explainer = Explainer.fit(
        monitor, sample, profiles_of(fitted.learned), {check.metric.name for check in plan.checks}, fitted.table
    )
    fitted = replace(fitted, explainer=explainer, summaries=[*fitted.summaries, *explainer.follow(sample)])
    for note in fitted.notes:
        log.warning(note)
    return Baseline(monitor, fitted, sample=_sample(data, rows))


def fit_plan(
    monitor: Monitor, columns: Columns, roles: Roles, defaults: list[str], plan: Plan, notes: list[str]
) -> Baseline:
    """What some of a baseline's checks learn from other rows."""
    fitted = _fit(monitor, *_cut(monitor, columns, roles), defaults, plan, notes)
    for learned in fitted.learned.values():
        learned.state |= {f"{LATER} {name}": True for name in learned.profiles}
    return Baseline(monitor, fitted)


def _cut(monitor: Monitor, columns: Columns, roles: Roles) -> tuple[ChunkLayout, Rows]:
    layout = cut_reference(monitor, columns)
    rows = Rows(
        columns, roles, layout.positions, layout.offsets, np.arange(len(layout.offsets) - 1), True, layout.periods
    )
    if not len(rows):
        raise DataError(f"the reference has {counted(columns.n_rows, 'row')}, which is less than one chunk")
    return layout, rows


def _fit(monitor: Monitor, layout: ChunkLayout, rows: Rows, defaults: list[str], plan: Plan, notes: list[str]) -> Fit:
    roles = rows.roles
    segments = segments_of(monitor, rows)
    small = [name for name, part in segments.items() if name and len(part) < MIN_SEGMENT_ROWS]
    segments = {name: part for name, part in segments.items() if name not in small}
    groups = groups_to_fit(monitor, layout, segments)
    of_versions = versions.groups_to_fit(monitor, layout, rows)
    found = versions.measure_all(plan, rows, groups, of_versions)
    if monitor.by_weekday:
        found.summaries += _summaries_of_all_weekdays(plan, segments)

    alpha = plan.alpha(monitor, roles, len(segments), chunks_per_run(monitor, layout.starts))
    _learn_tolerances(found.measured, alpha)
    min_rows: dict[str, int] = {}
    for group, check, scores in found.measured:
        if isinstance(scores, Scores) and scores.min_rows and not group.segment:
            min_rows[check.metric.name] = max(scores.min_rows, min_rows.get(check.metric.name, 0))

    notes = (
        notes
        + _about_the_reference(monitor, groups + of_versions, small)
        + about_chunks(layout, min_rows, "reference chunk")
    )
    learned = {(group.segment, group.weekday): group.learned for group in groups + of_versions}
    table = judge(monitor, alpha, layout, found.measured)
    return Fit(
        monitor.fit_settings(),
        roles,
        defaults,
        learned,
        small,
        alpha,
        int(segments[""].total_sizes.sum()),
        min_rows,
        notes,
        table,
        found.summaries,
    )


@np.errstate(all="ignore")
def _learn_tolerances(measured: list[Measured], alpha: float) -> None:
    """What one metric does on a segment's other columns and weekdays tells how much each may vary."""
    pools: dict[tuple[str, str], list[tuple[Measured, Scores]]] = {}
    for each in measured:
        each.group.learned.tolerances[each.check.key] = Tolerance()
        if isinstance(each.scores, Scores):
            pools.setdefault((each.group.segment, each.check.metric.name), []).append((each, each.scores))
    for pool in pools.values():
        tolerances = learn_tolerances([(scores, each.group.rows.sizes) for each, scores in pool], alpha)
        for (each, _), tolerance in zip(pool, tolerances, strict=True):
            each.group.learned.tolerances[each.check.key] = tolerance


def _summaries_of_all_weekdays(plan: Plan, segments: dict[str, Rows]) -> list[Summary]:
    one_each = Plan([checks[0] for checks in plan.by_column().values()])
    groups = [
        Group(name, "", replace(rows, offsets=rows.offsets[[0, -1]], index=rows.index[:1]), GroupFit())
        for name, rows in segments.items()
    ]
    summaries = measure(one_each, segments[""].columns, groups).summaries
    return [summary for summary in summaries if summary.chunk_index is None]


def _about_the_reference(monitor: Monitor, groups: list[Group], small: list[str]) -> list[str]:
    whole = [group for group in groups if not group.segment]
    of_versions = [group for group in groups if is_version(group.segment, group.rows.roles)]
    unfitted = {name: why for group in [*of_versions[:1], whole[0]] for name, why in group.learned.unfitted.items()}
    notes = [f"{name} cannot be computed: {why}." for name, why in unfitted.items()]
    if small:
        names = ", ".join(small[:5]) + (", …" if len(small) > 5 else "")
        notes.append(
            f"{counted(len(small), 'segment')} with under {MIN_SEGMENT_ROWS} rows will not be scored: {names}."
        )
    fewest = min(group.rows.n_chunks for group in whole)
    if fewest < _ADVISED_CHUNKS:
        effect = "allow for sampling noise only" if fewest < MIN_CHUNKS else "are uncertain"
        notes.append(
            f"Too few reference chunks: {fewest}{' for a weekday' if monitor.by_weekday else ''}, so thresholds "
            f"{effect}. At least {_ADVISED_CHUNKS} are recommended."
        )
    return notes


def _sample(data: Any, rows: Rows) -> pa.Table | None:
    if not isinstance(data, pa.Table):
        return None
    return data.select(list(rows.roles.features)).take(np.r_[rows.sample(_SAMPLE_ROWS).positions])
