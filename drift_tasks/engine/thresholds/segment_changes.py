"""Segments that appear or stop. They have no reference or no values, so no metric would tell of them."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from drift_tasks.config import Monitor
from drift_tasks.engine.chunks.chunking import ChunkLayout
from drift_tasks.engine.chunks.groups import MIN_SEGMENT_ROWS, Group
from drift_tasks.engine.records import MEASUREMENT, SEGMENT_ROWS
from drift_tasks.engine.wording import counted


def segment_changes(
    monitor: Monitor, layout: ChunkLayout, groups: list[Group], reference: pa.Table, small: list[str], alpha: float
) -> pa.Table:
    """An alert for each chunk in which a segment is new, or absent beyond what chance explains."""
    usual: dict[str, Counter[int]] = defaultdict(Counter)
    for row in reference.group_by(["segment", "chunk_index"]).aggregate([("n_rows", "max")]).to_pylist():
        usual[row["segment"]][row["chunk_index"]] = row["n_rows_max"]
    whole = np.zeros(len(layout.offsets) - 1, np.int64)
    for group in (group for group in groups if not group.segment):
        whole[group.rows.index] = group.rows.sizes
    alerts = [
        {
            "monitor": monitor.name or "",
            "segment": group.segment,
            "chunk_index": chunk,
            "chunk_start": None if layout.starts is None else int(layout.starts[chunk]),
            "chunk_end": None if layout.ends is None else int(layout.ends[chunk]),
            "n_rows": n_rows,
            "metric": SEGMENT_ROWS,
            "feature": next(name for name in monitor.segments if group.segment.startswith(f"{name}=")),
            "value": n_rows,
            "status": "alert",
            "note": note,
            "severity": 2.0,
            "needs_target": False,
        }
        for group in groups
        if group.segment and group.segment not in small
        for chunk, n_rows, note in _changes(group, whole, usual.get(group.segment), usual[""], alpha)
    ]
    return pa.Table.from_pylist(alerts, MEASUREMENT)


def _changes(
    group: Group, whole: np.ndarray, usual: Counter[int] | None, usual_whole: Counter[int], alpha: float
) -> Iterator[tuple[int, int, str]]:
    """The rows of the whole data are given for each chunk, and so are the reference's."""
    sizes = zip(group.rows.index.tolist(), group.rows.sizes.tolist(), strict=True)
    if usual is None:
        yield from ((chunk, n, f"new, with {counted(n, 'row')}") for chunk, n in sizes if n >= MIN_SEGMENT_ROWS)
        return
    # If m rows are expected, none come with the chance exp(−m). A segment that pauses in the reference may do so again.
    share, sure = usual.total() / usual_whole.total(), -np.log(alpha)
    if all(usual[chunk] or share * n < sure for chunk, n in usual_whole.items()):
        for chunk, n in sizes:
            if n == 0 and (expected := share * whole[chunk]) >= sure:
                yield chunk, 0, f"no rows, where about {expected:,.0f} are usual"
