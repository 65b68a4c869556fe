"""The sentence of a message on estimated performance. It reassures only where there is reason to."""

from collections.abc import Collection
from statistics import mean
from typing import Any

import sqlalchemy as sa

from drift_tasks.alerts.incidents import Chunk
from drift_tasks.config import Monitor
from drift_tasks.config.parts import LOSSES, MAIN_PERFORMANCE, PERFORMANCE
from drift_tasks.engine import wording
from drift_tasks.history.tables import reference_results, results

_ESTIMATES = [name for name in PERFORMANCE if name.startswith("estimated_")]
_RANKS = {f"estimated_{name}": place for place, name in enumerate(MAIN_PERFORMANCE)}
_FAR_WORSE, _FAR_BETTER = 2, 4
"""An estimate whose error has grown or shrunk by such a factor has moved, whatever its limits say."""


def estimated_performance(
    connection: sa.Connection, monitor: Monitor, chunk: Chunk, told: Collection[str], is_hurt: bool
) -> str:
    """On the chunk's two main estimates. Those in `told` have a line of their own, with their usual value."""
    query = sa.select(*results.c["metric", "value", "status"]).filter_by(chunk_id=chunk.id, feature="", segment="")
    query = query.where(results.c.metric.in_(_ESTIMATES), results.c.value.is_not(None))
    rows = sorted(
        connection.execute(query),
        key=lambda row: (row.status != "alert", _RANKS.get(row.metric, len(_RANKS)), row.metric),
    )[:2]
    if not rows or (is_hurt and rows[0].status != "alert"):  # what really happened outranks a hopeful estimate
        return ""
    usual = {row.metric: None if row.metric in told else _usual(connection, monitor, chunk, row.metric) for row in rows}
    if rows[0].status == "alert":
        verdict = "is outside its usual range"
    elif any(row.status != "ok" for row in rows):
        verdict = "cannot be judged, as its limits are too wide"
    elif any(_is_far(row, usual[row.metric]) for row in rows):
        verdict = "has moved far without an alert, so do not rely on it"
    else:
        verdict = "does not alert"
    shown = (f"{metric.removeprefix('estimated_')} {_from_usual(usual[metric], value)}" for metric, value, _ in rows)
    return f"Estimated performance {verdict}: {', '.join(shown)}."


def _from_usual(usual: float | None, value: float) -> str:
    if usual is None or wording.number(usual) == wording.number(value):
        return wording.number(value)
    return wording.change(usual, value)


def _usual(connection: sa.Connection, monitor: Monitor, chunk: Chunk, metric: str) -> float | None:
    """The mean of the reference's chunks, or of those of the same weekday if the limits go by that."""
    query = sa.select(*reference_results.c["chunk_start", "value"]).where(reference_results.c.value.is_not(None))
    query = query.filter_by(monitor=monitor.name, baseline_id=chunk.baseline_id, feature="", segment="", metric=metric)
    weekday = chunk.chunk_start.astimezone(monitor.zone).weekday()
    values = [
        value
        for start, value in connection.execute(query)
        if not monitor.by_weekday or start.astimezone(monitor.zone).weekday() == weekday
    ]
    return mean(values) if values else None


def _is_far(row: Any, usual: float | None) -> bool:
    measure = row.metric.removeprefix("estimated_")
    if usual is None or measure not in (*LOSSES, *MAIN_PERFORMANCE):
        return False
    before, after = (usual, row.value) if measure in LOSSES else (1 - usual, 1 - row.value)
    matters = measure in LOSSES or abs(after - before) > 0.05
    return bool(matters and (after > _FAR_WORSE * before or before > _FAR_BETTER * after))
