"""Verdicts that rest on the chunks before. They change a measurement's status, note and span, and nothing else.

They need only measurements, so history can work them out again whenever an earlier chunk or its labels arrive.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.config import Monitor
from drift_tasks.config.parts import Limits, Threshold
from drift_tasks.engine.records import CHECKSUMMED, MEASUREMENT, Verdict
from drift_tasks.engine.thresholds.lasting import DISTANCES, MEASURES, is_rolling, lasting_drift, lasting_loss
from drift_tasks.engine.thresholds.pooling import SPANS
from drift_tasks.engine.thresholds.recent import LEARNED_FROM, confirm_drift, excuse_close_calls
from drift_tasks.engine.thresholds.series import CHECK, Check, Series, by_check
from drift_tasks.engine.thresholds.stale import tell_copies
from drift_tasks.engine.thresholds.trend import RECENT, along_trend

REACH = max(SPANS[-1], RECENT + 1, LEARNED_FROM) - 1
"""How many chunks before it a verdict reads."""
CLOSE_CALLS = ("wild_chunk", "near_limit")
"""The doubts that earlier chunks can settle."""


def followed_metrics(monitor: Monitor) -> list[str]:
    """Those whose series of the whole data are pooled, held against their trend, or searched for copies."""
    names = [
        CHECKSUMMED,
        *([] if is_rolling(monitor) else ["row_count", *DISTANCES]),
        *(MEASURES if monitor.target else ()),
    ]
    rules = {metric: _rule(monitor, metric) for metric in names}
    return [name for name, rule in rules.items() if rule == "calibrated" or (_worse_by(rule) and name in MEASURES)]


@np.errstate(all="ignore")
def restated(
    monitor: Monitor,
    reference: Callable[[], pa.Table],
    table: pa.Table,
    first_chunk: int = 0,
    accepted: pc.Expression | None = None,
) -> dict[int, Verdict]:
    """The verdicts that change, by their row in the table. Chunks before the first keep those that they have.

    The reference is seldom asked for. Rows of an `accepted` normal cannot be held against it, and are not pooled.
    """
    references = cache(lambda: {check: series for check, _, series in by_check(reference())})
    followed, changes = followed_metrics(monitor), {}
    numbered = table.append_column("place", pa.array(np.arange(len(table))))
    parts = [numbered] if accepted is None else [numbered.filter(~accepted), numbered.filter(accepted)]
    for part, can_pool in zip(parts, (True, False), strict=False):
        for check, places, given in by_check(part):
            (segment, metric, _), settled = check, int(given.chunk_index.searchsorted(first_chunk))
            series = given.unsettled(settled)
            excuse_close_calls(series, settled)
            confirm_drift(series, settled)
            if can_pool and not segment and metric in followed:
                _follow(monitor, check, references, series, settled)
            for place in np.flatnonzero((series.span > 0) | (given.span > 0)).tolist():
                if series.verdict(place) != given.verdict(place):
                    changes[part["place"][places[place]].as_py()] = series.verdict(place)
    return changes


def _follow(
    monitor: Monitor, check: Check, references: Callable[[], dict[Check, Series]], series: Series, settled: int
) -> None:
    def usual() -> tuple[Series | None, int]:
        return references().get(check), sum(other[1] in DISTANCES for other in references())

    if (metric := check[1]) in DISTANCES:
        lasting_drift(monitor, metric, usual, series, settled)
    elif metric in MEASURES:
        lasting_loss(monitor, metric, _worse_by(_rule(monitor, metric)), references().get(check), series, settled)
    elif metric == CHECKSUMMED:
        tell_copies(lambda: references().get(check), is_rolling(monitor), series, settled)
    else:
        along_trend(series, settled)


def with_neighbours(
    monitor: Monitor, reference: pa.Table, table: pa.Table, accepted: pc.Expression | None = None
) -> pa.Table:
    metrics = pa.array(followed_metrics(monitor), pa.string())

    def is_followed(rows: pa.Table) -> pa.ChunkedArray:
        return pc.and_(pc.is_in(rows["metric"], metrics), pc.equal(rows["segment"], ""))

    def read(rows: pa.Table, chosen: pa.ChunkedArray) -> pa.Table:
        return rows.select([*CHECK, *Series._fields]).filter(chosen)

    is_close = pc.is_in(table["doubt"], pa.array(CLOSE_CALLS))
    is_far = pc.and_(pc.is_in(table["metric"], table["metric"].filter(is_close)), pc.equal(table["status"], "alert"))
    chosen = pc.or_(pc.or_(is_followed(table), is_close), is_far)
    changes = restated(monitor, lambda: read(reference, is_followed(reference)), read(table, chosen), 0, accepted)
    if not changes:
        return table
    is_changed = np.zeros(len(table), bool)
    is_changed[np.flatnonzero(chosen)[list(changes)]] = True
    for name in Verdict._fields:
        values = pa.array([getattr(changes[place], name) for place in sorted(changes)], MEASUREMENT.field(name).type)
        column = pc.replace_with_mask(table[name].combine_chunks(), pa.array(is_changed), values)
        table = table.set_column(table.schema.get_field_index(name), table.field(name), column)
    return table


def _rule(monitor: Monitor, metric: str) -> Threshold:
    """If a metric is listed more than once, any rule of the user's own stands for all its columns."""
    own = (choice.threshold or monitor.threshold for choice in monitor.metrics or [] if choice.metric == metric)
    return max(own, key=lambda rule: rule != "calibrated", default=monitor.threshold)


def _worse_by(rule: Threshold) -> float | None:
    return rule.worse_by if isinstance(rule, Limits) else None
