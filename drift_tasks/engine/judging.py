"""Scores held against their thresholds, and laid out as measurements."""

from typing import get_args

import numpy as np
import pyarrow as pa

from drift_tasks.config import Monitor
from drift_tasks.engine.chunks.chunking import ChunkLayout
from drift_tasks.engine.measuring import Measured
from drift_tasks.engine.metrics.base import Scores, Unscored
from drift_tasks.engine.noise import Level
from drift_tasks.engine.records import CANNOT_TELL, MEASUREMENT, NEAR, WILD_CHUNK, Doubt
from drift_tasks.engine.thresholds.lasting import is_rolling
from drift_tasks.engine.thresholds.limits import band, on_wild_days
from drift_tasks.engine.wording import change

_STATUSES = ("ok", "alert", "no_data", "error")
_OK, _ALERT, _NO_DATA, _ERROR = range(4)
_DOUBTS = (None, *get_args(Doubt))
_WIDE_LIMITS, _OTHER_LABELS, _NO_REFERENCE, _WILD_CHUNK, _NEAR_LIMIT = range(1, len(_DOUBTS))
_CLEAR = 2  # the severity from which nothing excuses a sign
_NUMBERS = ("value", "lower_threshold", "upper_threshold", "sampling_error", "p_value", "lean", "severity")
_MOST_SEVERE = 1_000
_ROUNDING = 1e-12
_GUARD_BUDGET = 0.1  # of a check's part, since guards are not counted when the budget is divided


@np.errstate(all="ignore")
def judge(monitor: Monitor, alpha: float, layout: ChunkLayout, measured: list[Measured]) -> pa.Table:
    """`alpha` is each check's part of the false-alarm budget. Rows go by segment, chunk, metric and feature."""
    measured = [each for each in measured if not _is_silent(each)]
    if not measured:
        return MEASUREMENT.empty_table()
    measured = sorted(measured, key=lambda each: (each.group.segment, *each.check.key))
    lengths = [each.group.rows.n_chunks for each in measured]
    starts = np.cumsum([0, *lengths]).tolist()
    numbers = np.full((len(_NUMBERS), starts[-1]), np.nan)
    status, doubt, n_rows = np.zeros((3, starts[-1]), np.int64)
    notes = np.full(starts[-1], "", object)
    shown_first, shown_again = layout.in_repeated_hour(monitor)
    for each, start, end in zip(measured, starts, starts[1:], strict=False):
        span, scores, sizes = slice(start, end), each.scores, each.group.rows.sizes
        if isinstance(scores, Unscored):
            status[span], notes[span] = _STATUSES.index(scores.status), scores.note
            n_rows[span] = 0 if each.check.needs_target else sizes
        else:
            # Times without an offset put the rows of both showings of an hour in the first.
            doubled = shown_first[each.group.rows.index] & each.check.metric.counts_rows
            status[span], doubt[span] = _judge_one(monitor, alpha, each, scores, doubled, numbers[:, span], notes[span])
            n_rows[span] = scores.n if each.check.needs_target else sizes

    owner = np.repeat(np.arange(len(measured)), lengths)
    empty = np.concatenate([each.group.rows.sizes for each in measured]) == 0
    status[empty], doubt[empty], notes[empty], numbers[:, empty] = _NO_DATA, 0, "no rows", np.nan
    numbers[0, empty & np.array([each.check.metric.counts_rows for each in measured])[owner]] = 0

    chunk = np.concatenate([each.group.rows.index for each in measured])
    notes[empty & shown_again[chunk]] = (
        "no rows: the clock repeats this hour, and times without an offset count in the first"
    )
    segment = np.unique([each.group.segment for each in measured], return_inverse=True)[1][owner]
    order = np.argsort(segment * len(layout.offsets) + chunk, kind="stable")
    is_guard = np.array([each.check.is_guard for each in measured])[owner]
    order = order[(~is_guard | (status == _ALERT) | (status == _ERROR) | (doubt == _NEAR_LIMIT))[order]]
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
    columns |= {name: pa.array(row, mask=~np.isfinite(row)) for name, row in zip(_NUMBERS, numbers, strict=True)}
    for name, moments in (("chunk_start", layout.starts), ("chunk_end", layout.ends)):
        kind = MEASUREMENT.field(name).type
        columns[name] = pa.nulls(len(chunk), kind) if moments is None else pa.array(moments[chunk], kind)
    columns |= {"chunk_index": chunk, "n_rows": n_rows[order], "note": pa.array(notes[order], pa.string())}
    columns["status"] = pa.array(_STATUSES).take(status[order])
    columns |= {"doubt": pa.array(_DOUBTS).take(doubt[order]), "span": pa.nulls(len(chunk), pa.int64())}
    return pa.table(columns, MEASUREMENT)


def _is_silent(each: Measured) -> bool:
    """A sign that nobody asked for, and that cannot alert. Other checks tell of its column's errors."""
    if not each.check.is_default_sign:
        return False
    if isinstance(each.scores, Unscored):
        return True
    return not (each.scores.value > 0 if each.check.metric.upper_only else np.isfinite(each.scores.value)).any()


def _judge_one(
    monitor: Monitor,
    alpha: float,
    each: Measured,
    scores: Scores,
    doubled: np.ndarray,
    numbers: np.ndarray,
    notes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Fills in one check's numbers and notes, and returns its statuses and doubts."""
    metric, rule = each.check.metric, each.check.rule
    alpha *= _GUARD_BUDGET if each.check.is_guard else metric.budget_parts
    tolerance = each.group.learned.tolerances[each.check.key]
    limits = band(metric, rule, scores, tolerance, alpha, monitor.min_effect)
    value, lower, upper, error, p_value, lean, severity = (np.asarray(row) for row in numbers)
    value[:], lower[:], upper[:] = scores.value, limits.lower, limits.upper * (1 + doubled)
    if rule == "calibrated" and isinstance(scores.noise, Level) and scores.noise.reading is not None:
        value[:] = np.where(np.isnan(value), np.nan, scores.noise.reading)  # reference chunks, as new data would read
    error[:], p_value[:], lean[:] = scores.sampling_error, scores.p_value, scores.lean

    slack = _ROUNDING * np.abs(value)
    high: np.ndarray = value > upper + slack
    low: np.ndarray = value < lower - slack
    alerts = high | low
    limit = np.where(high | ((value >= limits.usual) & ~low), upper, lower)
    severity[:] = np.abs((value - limits.usual) / (limit - limits.usual))
    severity[(value < limits.usual) & (lower <= metric.bounds[0]) & ~alerts] = 0  # no value can cross that limit
    if rule == "std" and metric.std_p_value:
        alerts, severity[:] = p_value < metric.std_p_value, np.log(p_value) / np.log(metric.std_p_value)
    alerts &= np.logical_not(scores.is_unjudged)
    np.fmin(np.fmax(severity, 1.001 * alerts), np.where(alerts, _MOST_SEVERE, 1), out=severity)
    np.copyto(severity, np.nan, where=scores.is_unjudged)
    missing = ~np.isfinite(value)
    numbers[:, missing] = np.nan

    too_wide, gross_change = metric.blind_to(lower, upper, limits.usual)
    doubt = np.zeros(len(value), np.int64)
    if rule == "calibrated":
        doubt[too_wide & ~alerts] = _WIDE_LIMITS
        if np.isnan(tolerance.mean) and metric.compares_labels:
            doubt[~missing & np.isnan(lower) & np.isnan(upper)] = _NO_REFERENCE
        if (is_near := severity >= NEAR).any():
            if metric.has_wild_chunks and (wild := on_wild_days(scores.noise, tolerance)):
                wide = band(metric, rule, scores, wild, alpha, monitor.min_effect)
                doubt[is_near & ~(value > wide.upper + slack) & ~(value < wide.lower - slack)] = _WILD_CHUNK
            elif _learns_from_recent_chunks(monitor, each, scores):
                doubt[is_near & (severity < _CLEAR) & (doubt == 0)] = _NEAR_LIMIT
    np.copyto(doubt, _OTHER_LABELS, where=scores.is_unjudged)

    small = ~missing & (scores.n < scores.min_rows)
    notes[small] = f"small chunk: at least {scores.min_rows:,} rows are recommended"
    notes[small & (scores.n < each.group.rows.sizes)] = f"small chunk: under {scores.min_rows:,} rows have a value"
    has_changed = alerts | (doubt == _WILD_CHUNK)
    for chunk in {*np.flatnonzero(has_changed).tolist(), *scores.notes}:
        told = [scores.notes.get(chunk), notes[chunk]]
        if has_changed[chunk]:
            usual = limits.usual[chunk] if isinstance(limits.usual, np.ndarray) else limits.usual
            told.insert(0, scores.explain(chunk, usual) if scores.explain else _plainly(each, usual, value[chunk]))
        notes[chunk] = "; ".join(filter(None, told))
    notes[missing & (notes == "")] = "undefined for these rows"
    reasons = {
        _WIDE_LIMITS: f"{CANNOT_TELL}: even {gross_change} would pass",
        _NO_REFERENCE: f"{CANNOT_TELL}: the reference has no value to compare with",
        _WILD_CHUNK: WILD_CHUNK,
    }
    for chunk in np.flatnonzero(doubt).tolist():
        notes[chunk] = "; ".join(filter(None, [reasons.get(doubt[chunk]), notes[chunk]]))
    cannot_tell = (doubt > 0) & (doubt != _NEAR_LIMIT)
    return np.where(missing | cannot_tell, _NO_DATA, np.where(alerts, _ALERT, _OK)), doubt


def _learns_from_recent_chunks(monitor: Monitor, each: Measured, scores: Scores) -> bool:
    """Signs and nulls do, but no share of null scores becomes normal. A rolling reference has learned already."""
    metric, rows = each.check.metric, each.group.rows
    if rows.is_reference or is_rolling(monitor):
        return False
    has_caution = isinstance(scores.noise, Level) and scores.noise.caution > 0
    return metric.is_sign or (has_caution and each.check.feature not in rows.roles.model_outputs)


def _plainly(each: Measured, usual: float, value: float) -> str:
    return f"{each.check.metric.name.replace('_', ' ')} {change(usual, value)}"
