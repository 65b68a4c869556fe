"""Verdicts that rest on the chunks before. They change a measurement's status and note, and nothing else.

They need only measurements, so history can work them out again whenever an earlier chunk or its labels arrive.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.config import Monitor
from drift_tasks.config.parts import Limits, Threshold
from drift_tasks.engine.records import Row, Verdict
from drift_tasks.engine.thresholds.pooling import POOLED, SPANS, pooled
from drift_tasks.engine.thresholds.trend import RECENT, along_trend

REACH = max(SPANS[-1] - 1, RECENT)
"""How many chunks before it a verdict reads."""
READ = ["value", "lower_threshold", "upper_threshold", "n_rows", "status", "note"]


def metrics_with_neighbours(monitor: Monitor) -> list[str]:
    if monitor.reference and monitor.reference.rolling:  # its reference is the chunks before
        return []
    rules = {metric: _rule(monitor, metric) for metric in ["row_count", *(POOLED if monitor.target else ())]}
    return [metric for metric, rule in rules.items() if rule == "calibrated" or (_worse_by(rule) and metric in POOLED)]


def verdicts(
    monitor: Monitor, metric: str, reference: Sequence[Row], rows: Sequence[Row], settled: int = 0
) -> list[Verdict]:
    """For one metric's rows of the whole data, oldest first. The settled ones keep the verdicts that they have."""
    if metric not in POOLED:
        return along_trend(rows, settled)
    return pooled(monitor, metric, _worse_by(_rule(monitor, metric)), reference, rows, settled)


def with_neighbours(monitor: Monitor, reference: pa.Table, table: pa.Table) -> pa.Table:
    changes: dict[int, Verdict] = {}
    for metric in metrics_with_neighbours(monitor) if len(table) else ():
        (_, usual), (places, rows) = _series(reference, metric), _series(table, metric)
        found = zip(places, rows, verdicts(monitor, metric, usual, rows), strict=True)
        changes |= {place: verdict for place, row, verdict in found if verdict.status != row["status"]}
    chosen = pa.array(np.isin(np.arange(len(table)), list(changes)))
    for name in Verdict._fields if changes else ():
        values = pa.array([getattr(changes[place], name) for place in sorted(changes)])
        column = pc.replace_with_mask(table[name].combine_chunks(), chosen, values)
        table = table.set_column(table.schema.get_field_index(name), table.field(name), column)
    return table


def _series(table: pa.Table, metric: str) -> tuple[list[int], list[Row]]:
    places = pc.indices_nonzero(pc.and_(pc.equal(table["metric"], metric), pc.equal(table["segment"], "")))
    return places.to_pylist(), table.select(READ).take(places).to_pylist()


def _rule(monitor: Monitor, metric: str) -> Threshold:
    own = (choice.threshold for choice in monitor.metrics or [] if choice.metric == metric)
    return next(own, None) or monitor.threshold


def _worse_by(rule: Threshold) -> float | None:
    return rule.worse_by if isinstance(rule, Limits) else None
