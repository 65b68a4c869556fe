"""A new version's normal, learned from later rows than the reference's."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from drift_tasks.config import Window
from drift_tasks.engine.baseline import Baseline
from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.dataset import as_rows
from drift_tasks.engine.chunks.groups import is_version
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.fitting import fit_plan
from drift_tasks.engine.normals.grafting import borrowing
from drift_tasks.engine.normals.new_features import lacking, without_features
from drift_tasks.engine.plan import Check, Plan
from drift_tasks.engine.versions import is_own, versions_in
from drift_tasks.errors import NoReferenceError


def new_versions(baseline: Baseline, data: Any) -> list[str]:
    """The segments of the data's versions that the baseline has no normal for."""
    fit = baseline.fit
    columns = Columns(as_rows(data), [str(fit.roles.version)])
    rows = Rows(columns, fit.roles, slice(0, columns.n_rows), np.array([0, columns.n_rows]), np.zeros(1, int), False)
    return sorted(versions_in(rows, fit.learned).keys() - {segment for segment, _ in fit.learned})


def learn(baseline: Baseline, data: Any, before: Baseline | None = None) -> Baseline:
    """The checks that each version has its own normal for, fitted on the data. It must be no less than `before` had."""
    fit = baseline.fit
    roles, columns = without_features(fit.roles, set(lacking(baseline))), Columns(as_rows(data), baseline.columns)
    if before and columns.n_rows < before.n_rows:
        raise NoReferenceError("the source has dropped some of those rows")
    fitted = fit_plan(baseline.monitor, columns, roles, fit.default_metrics, Plan(_own_checks(baseline)), [])
    return Baseline(baseline.monitor, replace(fitted.fit, summaries=[]))


def graft(baseline: Baseline, normal: Baseline, segment: str) -> Baseline:
    """The baseline, with what `learn` found for one version. How much chunks vary is borrowed while they are few."""
    fit, chunks = baseline.fit, _chunks_by_version(baseline)
    incumbent = max(chunks, key=chunks.__getitem__, default="")
    groups = {weekday: found for (name, weekday), found in normal.fit.learned.items() if name == segment}
    n_chunks, learned = max(_chunks_by_version(normal)[segment] // max(len(groups), 1), 1), dict(fit.learned)
    for weekday, found in groups.items():
        usual = fit.learned[incumbent, weekday].tolerances if (incumbent, weekday) in fit.learned else {}
        tolerances = {
            check.key: borrowing(
                tolerance.for_budget(fit.alpha, normal.fit.alpha), usual.get(check.key), check, n_chunks
            )
            for check in _own_checks(baseline)
            if (tolerance := found.tolerances.get(check.key))
        }
        learned[segment, weekday] = replace(found, tolerances=tolerances)
    return baseline.amended(learned=learned)


def alerts_in(baseline: Baseline, segment: str, rows: Any, window: Window) -> bool:
    """Whether the version's own normal finds anything."""
    table = baseline.score(rows, window, only={check.key for check in _own_checks(baseline)}).table
    return bool(len(table.filter(pc.field("status").isin(["alert", "error"]) & (pc.field("segment") == segment))))


def _own_checks(baseline: Baseline) -> list[Check]:
    return [check for check in baseline.plan.checks if is_own(check, baseline.fit.roles)]


def _chunks_by_version(baseline: Baseline) -> Counter[str]:
    segments = baseline.fit.table.group_by(["segment", "chunk_index"], use_threads=False).aggregate([])["segment"]
    return Counter(segment for segment in segments.to_pylist() if is_version(segment, baseline.fit.roles))
