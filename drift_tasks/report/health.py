"""Is the model hurt? A value is called usual only if enough rows have shown that."""

import math
from collections.abc import Collection
from statistics import fmean
from typing import NamedTuple

from drift_tasks.config.parts import LOSSES
from drift_tasks.engine.thresholds.pooling import SPANS
from drift_tasks.engine.wording import counted, number
from drift_tasks.report.glossary import describe
from drift_tasks.report.labels import expected_range, sentence_case
from drift_tasks.report.state import Sign
from drift_tasks.report.timeline import SOURCES, Point, Track, measure_of

_FEWEST_ROWS = 300  # the least that any measure of performance recommends
_WITHOUT_BETTER = ("bias", "confusion_matrix")


class LatestValue(NamedTuple):
    """The latest estimated or realized value of a measure."""

    label: str
    verdict: Sign
    basis: str
    """Its dates and rows, or why there is no value."""
    value: str = ""
    usual: str = ""
    expected: str = ""


def readings(track: Track, open_names: Collection[str]) -> list[LatestValue]:
    """For realized values and for estimates: the first measure that is in trouble, else the main one.

    `open_names` are those of the open incidents.
    """
    found = []
    for source in SOURCES:
        checks = (track.of(f"{source}_{measure}") for measure in track.measures)
        each = [_reading(check, f"{source}_performance" in open_names) for check in checks if check.points]
        found += sorted(each, key=lambda one: (one.verdict.kind != "alert", not one.value))[:1]
    return found


def _reading(track: Track, has_incident: bool) -> LatestValue:
    slots, by_chunk = track.scored, {point.chunk: point for point in track.points}
    points = [by_chunk[key] for key in slots if key in by_chunk]
    is_realized = points[-1].metric.startswith("realized_")
    label, noun = describe(points[-1].metric).title, "label" if is_realized else "row"
    # Labels come late, so an earlier chunk may speak for a realized value. An estimate has no such excuse.
    is_lost = points[-1].status == "error" or (not is_realized and points[-1].value is None)
    if is_lost or not (pool := _pool(points)):
        why = points[-1].note or "no value in these chunks"
        return LatestValue(label, Sign("no_data", "Unknown"), sentence_case(why))
    values, sizes = [point.value or 0 for point in pool], [point.n_rows or 1 for point in pool]
    value, n_rows = sum(one * size for one, size in zip(values, sizes, strict=True)) / sum(sizes), sum(sizes)
    first, last = slots[pool[0].chunk], slots[pool[-1].chunk]
    basis = f"{last.title}, {counted(n_rows, noun)}"
    if len(pool) > 1:
        basis = f"{first.label} to {last.label}, {counted(n_rows, noun)} pooled over {len(pool)} chunks"
    usuals = [point.value for point in track.reference.points if point.value is not None] if track.reference else []
    usual = fmean(usuals) if usuals else None

    alerts = [point for point in pool if point.status == "alert"]
    if alerts and (has_incident or alerts[-1] is pool[-1]):
        verdict = Sign("alert", _direction(alerts[-1], value, usual))
    elif n_rows < _FEWEST_ROWS:
        return LatestValue(label, Sign("no_data", f"Too few {noun}s"), f"{basis}; {_FEWEST_ROWS} are needed")
    elif pool[-1].cannot_tell or not _is_within(value, usual, pool):
        verdict = Sign("no_data", "Cannot tell")
    else:
        verdict = Sign("no_data", "In range, incident open") if has_incident else Sign("ok", "As usual")
    expected = expected_range(pool[0].lower_threshold, pool[0].upper_threshold, 3) if len(pool) == 1 else ""
    return LatestValue(label, verdict, basis, number(value), "" if usual is None else number(usual), expected)


def _pool(points: list[Point]) -> list[Point]:
    """The last judged chunks: those behind the last verdict if it is an alert, else enough to hold one."""
    valued = [place for place, point in enumerate(points) if point.status in ("ok", "alert")]
    valued = valued or [place for place, point in enumerate(points) if point.cannot_tell]
    if not valued:
        return []
    last = points[valued[-1]]
    span = (last.span or 1) if last.status == "alert" else SPANS[-1]
    pool = [points[place] for place in valued if place > valued[-1] - span]
    while last.status != "alert" and sum(point.n_rows or 0 for point in pool[1:]) >= _FEWEST_ROWS:
        pool.pop(0)
    return pool


def _is_within(value: float, usual: float | None, pool: list[Point]) -> bool:
    """Small chunks have wide limits. Those of a mean of k chunks are narrower by √k."""
    lowers = [point.lower_threshold for point in pool if point.lower_threshold is not None]
    uppers = [point.upper_threshold for point in pool if point.upper_threshold is not None]
    if len(pool) == 1 or not (lowers or uppers):
        return bool(lowers or uppers)
    if usual is None:
        usual = (fmean(lowers) + fmean(uppers)) / 2 if lowers and uppers else value
    limits = lowers if value < usual else uppers
    is_better = _direction(pool[-1], value, usual) == "Better"
    return is_better or not limits or abs(value - usual) <= abs(fmean(limits) - usual) / math.sqrt(len(pool))


def _direction(point: Point, value: float, usual: float | None) -> str:
    measure = measure_of(point.metric)
    if point.is_outside:
        is_high = point.is_above
    elif usual is None:  # only a loss is pooled
        return "Worse"
    else:
        is_high = value > usual
    if measure in _WITHOUT_BETTER or (measure == "roc_auc" and usual is not None and usual < 0.5):
        return "Too high" if is_high else "Too low"
    return "Worse" if is_high == (measure in LOSSES) else "Better"
