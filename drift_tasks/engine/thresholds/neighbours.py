"""Verdicts that rest on the chunks before. They change a measurement's status and note, and nothing else.

They need only measurements, so history can work them out again whenever an earlier chunk or its labels arrive.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.config import Monitor
from drift_tasks.config.parts import Limits, Threshold
from drift_tasks.engine.records import Verdict
from drift_tasks.engine.thresholds.lasting import DISTANCES, MEASURES, lasting_drift, lasting_loss
from drift_tasks.engine.thresholds.pooling import SPANS
from drift_tasks.engine.thresholds.series import Series, by_check
from drift_tasks.engine.thresholds.trend import RECENT, along_trend

REACH = max(SPANS[-1] - 1, RECENT)
"""How many chunks before it a verdict reads."""


def metrics_with_neighbours(monitor: Monitor) -> list[str]:
    if monitor.reference and monitor.reference.rolling:  # its reference is the chunks before
        return []
    names = ["row_count", *DISTANCES, *(MEASURES if monitor.target else ())]
    rules = {metric: _rule(monitor, metric) for metric in names}
    return [name for name, rule in rules.items() if rule == "calibrated" or (_worse_by(rule) and name in MEASURES)]


@np.errstate(all="ignore")
def restated(
    monitor: Monitor, reference: Callable[[], pa.Table], table: pa.Table, first_chunk: int = 0
) -> dict[int, Verdict]:
    """The verdicts that change, by their row in the table. Chunks before the first keep those that they have.

    Both tables hold the whole data's rows of `metrics_with_neighbours`. The reference is seldom asked for.
    """
    references = cache(lambda: {check: series for check, _, series in by_check(reference())})
    changes: dict[int, Verdict] = {}
    for check, places, series in by_check(table):
        metric, settled = check[0], int(series.chunk_index.searchsorted(first_chunk))
        usual = partial(lambda check: references().get(check), check)
        if metric in DISTANCES:
            found = lasting_drift(monitor, metric, usual, series, settled)
        elif metric in MEASURES:
            found = lasting_loss(monitor, metric, _worse_by(_rule(monitor, metric)), usual(), series, settled)
        else:
            found = along_trend(series, settled)
        changes |= {int(places[place]): new for place, new in found.items() if new != series.verdict(place)}
    return changes


def with_neighbours(monitor: Monitor, reference: pa.Table, table: pa.Table) -> pa.Table:
    metrics = pa.array(metrics_with_neighbours(monitor), pa.string())

    def places_in(rows: pa.Table) -> np.ndarray:
        return np.flatnonzero(pc.and_(pc.is_in(rows["metric"], metrics), pc.equal(rows["segment"], "")))

    def read(rows: pa.Table) -> pa.Table:
        return rows.select(["metric", "feature", *Series._fields]).take(places_in(rows))

    changes = restated(monitor, partial(read, reference), read(table)) if len(table) else {}
    if not changes:
        return table
    chosen = np.zeros(len(table), bool)
    chosen[places_in(table)[list(changes)]] = True
    for name in Verdict._fields:
        values = pa.array([getattr(changes[place], name) for place in sorted(changes)])
        column = pc.replace_with_mask(table[name].combine_chunks(), pa.array(chosen), values)
        table = table.set_column(table.schema.get_field_index(name), table.field(name), column)
    return table


def _rule(monitor: Monitor, metric: str) -> Threshold:
    """If a metric is listed more than once, any rule of the user's own stands for all its columns."""
    own = (choice.threshold or monitor.threshold for choice in monitor.metrics or [] if choice.metric == metric)
    return max(own, key=lambda rule: rule != "calibrated", default=monitor.threshold)


def _worse_by(rule: Threshold) -> float | None:
    return rule.worse_by if isinstance(rule, Limits) else None
