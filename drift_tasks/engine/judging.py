"""Verdicts, laid out as measurements."""

import numpy as np
import pyarrow as pa

from drift_tasks.config import Monitor
from drift_tasks.engine.chunks.chunking import ChunkLayout
from drift_tasks.engine.measuring import Measured
from drift_tasks.engine.metrics.base import Unscored
from drift_tasks.engine.records import MEASUREMENT
from drift_tasks.engine.verdicts import ALERT, DOUBTS, ERROR, NEAR_LIMIT, NO_DATA, NUMBERS, STATUSES, Verdicts


@np.errstate(all="ignore")
def judge(monitor: Monitor, alpha: float, layout: ChunkLayout, measured: list[Measured]) -> pa.Table:
    """`alpha` is each check's part of the false-alarm budget. Rows go by segment, chunk, metric and feature."""
    measured = [each for each in measured if not _is_silent(each)]
    if not measured:
        return MEASUREMENT.empty_table()
    measured = sorted(measured, key=lambda each: (each.group.segment, *each.check.key))
    # Times without an offset put the rows of both showings of an hour in the first.
    shown_first, shown_again = layout.in_repeated_hour(monitor)
    found = Verdicts(monitor, alpha, measured, shown_first)
    owner, chunk, numbers = found.owner, found.chunk, found.numbers
    status, doubt, notes = found.status, found.doubt, found.notes
    n_rows = np.where(np.array([each.check.needs_target for each in measured])[owner], found.n, found.sizes)

    empty = found.sizes == 0
    status[empty], doubt[empty], notes[empty], numbers[:, empty] = NO_DATA, 0, "no rows", np.nan
    numbers[0, empty & np.array([each.check.metric.counts_rows for each in measured])[owner]] = 0
    notes[empty & shown_again[chunk]] = (
        "no rows: the clock repeats this hour, and times without an offset count in the first"
    )
    segment = np.unique([each.group.segment for each in measured], return_inverse=True)[1][owner]
    order = np.argsort(segment * len(layout.offsets) + chunk, kind="stable")
    is_guard = np.array([each.check.is_guard for each in measured])[owner]
    is_read_later = (doubt == NEAR_LIMIT) | np.isfinite(numbers[NUMBERS.index("checksum")])
    order = order[(~is_guard | (status == ALERT) | (status == ERROR) | is_read_later)[order]]
    owner, chunk, numbers = owner[order], chunk[order], numbers[:, order]
    of_check = {
        "monitor": [monitor.name or ""] * len(measured),
        "segment": [each.group.segment for each in measured],
        "metric": [each.check.metric.name for each in measured],
        "feature": [each.check.feature for each in measured],
        "needs_target": [each.check.needs_target for each in measured],
    }
    of_check["partner"] = [getattr(each.scores, "partner", None) for each in measured]
    columns = {name: pa.array(values, MEASUREMENT.field(name).type).take(owner) for name, values in of_check.items()}
    columns |= {name: pa.array(row, mask=~np.isfinite(row)) for name, row in zip(NUMBERS, numbers, strict=True)}
    for name, moments in (("chunk_start", layout.starts), ("chunk_end", layout.ends)):
        kind = MEASUREMENT.field(name).type
        columns[name] = pa.nulls(len(chunk), kind) if moments is None else pa.array(moments[chunk], kind)
    columns |= {"chunk_index": chunk, "n_rows": n_rows[order], "note": pa.array(notes[order], pa.string())}
    columns["status"] = pa.array(STATUSES).take(status[order])
    columns |= {"doubt": pa.array(DOUBTS).take(doubt[order]), "span": pa.nulls(len(chunk), pa.int64())}
    return pa.table(columns, MEASUREMENT)


def _is_silent(each: Measured) -> bool:
    """A sign that nobody asked for, and that cannot alert. Other checks tell of its column's errors."""
    if not each.check.is_default_sign:
        return False
    if isinstance(each.scores, Unscored):
        return True
    return not each.scores.can_alert(each.check.metric.upper_only).any()
