"""A model's versions. Each has its own normal for what it outputs, and all answer to one standard of performance.

A version's rows are measured as the segment `column=value`.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from drift_tasks.config import Monitor
from drift_tasks.config.parts import PERFORMANCE
from drift_tasks.engine.chunks.chunking import ChunkLayout
from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.groups import MIN_SEGMENT_ROWS, Group, GroupFit, split_by, weekdays_of
from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.measuring import Findings, measure
from drift_tasks.engine.metrics.base import ColumnMetric, Unscored
from drift_tasks.engine.plan import Check, Plan
from drift_tasks.errors import ConfigError, DataError

LEARNING = "new version: it has no normal of its own yet"
_FEWEST_CHUNKS = 7
_ON_A_SCALE = ("realized_log_loss", "realized_brier_score", "realized_calibration_error")
_IN_AN_ORDER = ("realized_roc_auc", "realized_average_precision")

Normals = Mapping[tuple[str, str], GroupFit]


def is_own(check: Check, roles: Roles) -> bool:
    """Whether it depends on the scale of the model's outputs, so that only a version's own normal can judge it."""
    metric = check.metric
    if isinstance(metric, ColumnMetric):
        return check.feature in roles.model_outputs and metric.needs_values
    return metric.name in _ON_A_SCALE or (metric.name in PERFORMANCE and not check.needs_target)


def versions_in(rows: Rows, known: Normals) -> dict[str, Rows]:
    """The rows of each version that has any."""
    name = rows.roles.version
    if not (name and name in rows.columns.types):
        return {}
    return split_by(name, rows.sampled(), [segment for segment, _ in known], key="version")


def groups_to_fit(monitor: Monitor, layout: ChunkLayout, rows: Rows) -> list[Group]:
    """A version that has only just begun cannot show how its chunks vary, so it counts as new."""
    fewest = min(_FEWEST_CHUNKS, rows.n_chunks // 2)
    versions = {
        segment: part
        for segment, part in versions_in(rows, {}).items()
        if len(part) >= MIN_SEGMENT_ROWS and np.count_nonzero(part.sizes) >= fewest
    }
    return [Group(*key, part, GroupFit()) for key, part in _parts(monitor, layout, versions).items()]


def groups_to_score(monitor: Monitor, layout: ChunkLayout, rows: Rows, plan: Plan, learned: Normals) -> list[Group]:
    return [
        Group(segment, weekday, part, normal_of(segment, weekday, rows.roles, plan, learned), why)
        for (segment, weekday), part in _parts(monitor, layout, versions_in(rows, learned)).items()
        for why in [None if ("", weekday) in learned else Unscored("no_data", f"the reference has no {weekday}")]
    ]


def normal_of(segment: str, weekday: str, roles: Roles, plan: Plan, learned: Normals) -> GroupFit:
    """What judges a version. Its realized performance is held against the reference's, unless that has the version."""
    whole, own = learned.get(("", weekday), GroupFit()), learned.get((segment, weekday))
    if own is None:
        checks = (check for check in plan.checks if is_own(check, roles))
        keys = (f"column {one.feature}" if isinstance(one.metric, ColumnMetric) else one.metric.name for one in checks)
        own = GroupFit(unfitted=dict.fromkeys(keys, LEARNING))
    return GroupFit(
        own.profiles, whole.state | own.state, whole.unfitted | own.unfitted, whole.tolerances | own.tolerances
    )


def _parts(monitor: Monitor, layout: ChunkLayout, versions: dict[str, Rows]) -> dict[tuple[str, str], Rows]:
    """Versions come and go, so a chunk without rows of one is nothing to tell of."""
    parts = weekdays_of(monitor, layout, versions)
    return {key: rows.only_chunks(np.flatnonzero(rows.sizes)) for key, rows in parts.items() if len(rows)}


def measure_all(
    plan: Plan, rows: Rows, groups: list[Group], versions: list[Group], share: tuple[int, int] = (0, 1)
) -> Findings:
    """`measure` for the groups of the whole data and its segments, and for those of the versions."""
    roles, columns = rows.roles, rows.columns
    if not (roles.version and groups):
        return measure(plan, columns, groups, share)
    segments = list(dict.fromkeys(group.segment for group in versions))
    own = [check for check in plan.checks if is_own(check, roles)]
    shared = [check for check in plan.checks if not is_own(check, roles)]
    ranked = [check for check in shared if check.metric.name in _IN_AN_ORDER and len(segments) > 1]
    found = [measure(Plan([check for check in shared if check not in ranked]), columns, groups, share)]
    if ranked and share[0] == 0:
        even = _on_one_scale(rows)
        found.append(
            measure(Plan(ranked), even, [replace(one, rows=replace(one.rows, columns=even)) for one in groups])
        )
    of_versions = Plan(own + [check for check in shared if check.metric.name in PERFORMANCE])
    for segment in segments:
        found.append(_measure_one(of_versions, columns, [one for one in versions if one.segment == segment], share))
    if not (segments or rows.is_reference) and share[0] == 0:
        is_missing = len(rows) and roles.version not in columns.types
        why = (
            Unscored("error", f"column {roles.version!r} is missing.") if is_missing else Unscored("no_data", "no rows")
        )
        for whole in (group for group in groups if not group.segment):
            found[0].skip(whole, own, why)
    return Findings([one for each in found for one in each.measured], [one for each in found for one in each.summaries])


def _measure_one(plan: Plan, columns: Columns, groups: list[Group], share: tuple[int, int]) -> Findings:
    """As if the version were the whole data, since segments are not watched for signs of breakage."""
    segment = groups[0].segment
    found = measure(plan, columns, [replace(group, segment="") for group in groups], share)
    return Findings(
        [each._replace(group=replace(each.group, segment=segment)) for each in found.measured],
        [replace(summary, segment=segment) for summary in found.summaries],
    )


def _on_one_scale(rows: Rows) -> Columns:
    """The model's columns, with each score as its rank in its version and chunk. Two scales together rank badly."""
    from scipy.stats import rankdata

    roles, columns = rows.roles, rows.columns
    names = filter(None, [roles.target, roles.weight])
    table = {name: columns.raw(name) for name in names if name in columns.types and name not in columns.refused}
    versions = split_by(str(roles.version), replace(rows, totals=None), [], key="version").values()
    places = [np.r_[version.positions][span] for version in versions for span in version.spans]
    for name in roles.scores:
        try:
            scores, ranks = columns.numbers(name), np.full(columns.n_rows, np.nan)
        except DataError:  # its checks will say what is wrong
            return columns
        for part in (part[np.isfinite(scores[part])] for part in places):
            ranks[part] = (rankdata(scores[part]) - 0.5) / max(len(part), 1)
        table[name] = pa.chunked_array([ranks])
    return Columns(pa.table(table))


def side_by_side(table: pa.Table, column: str | None) -> pa.Table:
    """For each version: when it ran, its rows, and each measure of performance, as the mean over its chunks."""
    if not column:
        raise ConfigError("the monitor has no version, the column that names the model's version")
    rows = table.filter(pa.compute.starts_with(table["segment"], f"{column}=")).to_pandas()
    rows["version"] = rows["segment"].str.removeprefix(f"{column}=")
    chunks = rows.groupby(["version", "chunk_start", "chunk_index"], dropna=False, as_index=False)["n_rows"].max()
    totals = {"first": ("chunk_start", "min"), "last": ("chunk_start", "max"), "n_rows": ("n_rows", "sum")}
    found = chunks.groupby("version").agg(**totals)
    found["alerts"] = (rows["status"] == "alert").groupby(rows["version"]).sum()
    rows = rows[rows["metric"].isin(PERFORMANCE) & (rows["feature"] == "") & rows["status"].isin(["ok", "alert"])]
    for metric, of_metric in sorted(rows.groupby("metric"), key=lambda pair: not pair[0].startswith("realized_")):
        sums = (
            of_metric.assign(total=of_metric["value"] * of_metric["n_rows"])
            .groupby("version")[["total", "n_rows"]]
            .sum()
        )
        found[metric] = sums["total"] / sums["n_rows"]
    return pa.Table.from_pandas(found.reset_index().sort_values(["first", "version"]), preserve_index=False)
