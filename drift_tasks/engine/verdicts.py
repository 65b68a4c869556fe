"""Scores held against their limits: each chunk's status, severity, doubt and note."""

from itertools import pairwise
from typing import get_args

import numpy as np

from drift_tasks.config import Monitor
from drift_tasks.engine.measuring import Measured
from drift_tasks.engine.metrics.base import Scores, Unscored
from drift_tasks.engine.noise import Level
from drift_tasks.engine.records import CANNOT_TELL, NEAR, WIDE_LIMITS, WILD_CHUNK, Doubt
from drift_tasks.engine.thresholds.lasting import is_rolling
from drift_tasks.engine.thresholds.limits import Band, Tolerance, band, on_wild_days
from drift_tasks.engine.wording import change

STATUSES = ("ok", "alert", "no_data", "error")
OK, ALERT, NO_DATA, ERROR = range(4)
DOUBTS = (None, *get_args(Doubt))
_WIDE_LIMITS, _OTHER_LABELS, _NO_REFERENCE, _WILD_CHUNK, NEAR_LIMIT = range(1, len(DOUBTS))
NUMBERS = ("value", "lower_threshold", "upper_threshold", "sampling_error", "p_value", "lean", "checksum", "severity")
_CLEAR = 2  # the severity from which nothing excuses a sign
_MOST_SEVERE = 1_000
_ROUNDING = 1e-12
_GUARD_BUDGET = 0.1  # of a check's part, since guards are not counted when the budget is divided


class Verdicts:
    """An entry for each chunk of each check, end to end. Checks are many and short, so most steps take all at once."""

    def __init__(self, monitor: Monitor, alpha: float, measured: list[Measured], is_doubled: np.ndarray) -> None:
        """`alpha` is each check's part of the false-alarm budget. Chunks that are doubled may have twice the rows."""
        self._monitor, self._alpha, self._measured = monitor, alpha, measured
        lengths = [each.group.rows.n_chunks for each in measured]
        self.owner = np.repeat(np.arange(len(measured)), lengths)
        """The place of each entry's check."""
        self.chunk = np.concatenate([each.group.rows.index for each in measured])
        self.sizes = np.concatenate([each.group.rows.sizes for each in measured])
        self.numbers = np.full((len(NUMBERS), len(self.owner)), np.nan)
        self.status, self.doubt, self.n = np.zeros((3, len(self.owner)), np.int64)
        self.notes = np.full(len(self.owner), "", object)
        self._usual, self._least, self._std_p_value, self._min_rows = np.full((4, len(self.owner)), np.nan)
        self._is_unjudged = np.zeros(len(self.owner), bool)

        starts = np.cumsum([0, *lengths]).tolist()
        self._spans = [slice(*ends) for ends in pairwise(starts)]
        for each, span in zip(measured, self._spans, strict=True):
            if isinstance(each.scores, Scores):
                self._enter(each, each.scores, span, is_doubled[each.group.rows.index])
        self._compare()
        self._doubt_close_calls()
        self._word()
        for each, span in zip(measured, self._spans, strict=True):
            if isinstance(each.scores, Unscored):
                self.status[span], self.notes[span] = STATUSES.index(each.scores.status), each.scores.note

    def _band(self, each: Measured, scores: Scores, tolerance: Tolerance) -> Band:
        metric = each.check.metric
        alpha = self._alpha * (_GUARD_BUDGET if each.check.is_guard else metric.budget_parts)
        return band(metric, each.check.rule, scores, tolerance, alpha, self._monitor.min_effect)

    def _enter(self, each: Measured, scores: Scores, span: slice, is_doubled: np.ndarray) -> None:
        """Fills in one check's numbers, and the doubts that hold whatever its values are."""
        metric, rule, tolerance = each.check.metric, each.check.rule, each.group.learned.tolerances[each.check.key]
        value, lower, upper, error, p_value, lean, checksum, _ = self.numbers[:, span]
        lower[:], upper[:], self._usual[span] = self._band(each, scores, tolerance)
        value[:], error[:], p_value[:], lean[:] = scores.value, scores.sampling_error, scores.p_value, scores.lean
        self.n[span], self._min_rows[span], self._is_unjudged[span] = scores.n, scores.min_rows, scores.is_unjudged
        checksum[:], self._least[span] = scores.checksum, metric.bounds[0]
        if metric.counts_rows:
            upper[is_doubled] *= 2
        if rule == "std" and metric.std_p_value:
            self._std_p_value[span] = metric.std_p_value
        if rule != "calibrated":
            return
        if isinstance(scores.noise, Level) and scores.noise.reading is not None:
            np.copyto(value, scores.noise.reading, where=~np.isnan(value))  # reference chunks, as new data would read
        np.copyto(self.doubt[span], _WIDE_LIMITS, where=metric.blind_to(lower, upper, self._usual[span])[0])
        if np.isnan(tolerance.mean) and metric.compares_labels:
            self.doubt[span][np.isnan(lower) & np.isnan(upper)] = _NO_REFERENCE

    def _compare(self) -> None:
        (value, lower, upper, _, p_value, *_, severity), usual = self.numbers, self._usual
        high, low = _beyond(value, lower, upper)
        alerts = high | low
        limit = np.where(high | ((value >= usual) & ~low), upper, lower)
        severity[:] = np.abs((value - usual) / (limit - usual))
        severity[(value < usual) & (lower <= self._least) & ~alerts] = 0  # no value can cross that limit
        by_p_value = self._std_p_value > 0
        np.copyto(alerts, p_value < self._std_p_value, where=by_p_value)
        np.copyto(severity, np.log(p_value) / np.log(self._std_p_value), where=by_p_value)
        alerts &= ~self._is_unjudged
        np.fmin(np.fmax(severity, 1.001 * alerts), np.where(alerts, _MOST_SEVERE, 1), out=severity)
        severity[self._is_unjudged] = np.nan

        is_missing = ~np.isfinite(value)
        self.numbers[:, is_missing] = np.nan
        self.status[alerts] = ALERT
        self.doubt[alerts | is_missing] = 0
        self.doubt[self._is_unjudged] = _OTHER_LABELS

    def _doubt_close_calls(self) -> None:
        is_near = self.numbers[-1] >= NEAR
        for each, scores, span in self._checks_with(is_near):
            if each.check.rule != "calibrated":
                continue
            value, severity, doubt = self.numbers[0, span], self.numbers[-1, span], self.doubt[span]
            tolerance = each.group.learned.tolerances[each.check.key]
            if each.check.metric.has_wild_chunks and (wild := on_wild_days(scores.noise, tolerance)):
                high, low = _beyond(value, *self._band(each, scores, wild)[:2])
                doubt[is_near[span] & ~high & ~low] = _WILD_CHUNK
            elif _learns_from_recent_chunks(self._monitor, each, scores):
                doubt[is_near[span] & (severity < _CLEAR) & (doubt == 0)] = NEAR_LIMIT

    def _word(self) -> None:
        """Writes the notes, and takes the status from what has no value or is in doubt."""
        is_missing = np.isnan(self.numbers[0])
        is_small = ~is_missing & (self.n < self._min_rows)
        for min_rows in np.unique(self._min_rows[is_small]).astype(int).tolist():
            own = is_small & (self._min_rows == min_rows)
            self.notes[own] = f"small chunk: at least {min_rows:,} rows are recommended"
            self.notes[own & (self.n < self.sizes)] = f"small chunk: under {min_rows:,} rows have a value"
        for each, span in zip(self._measured, self._spans, strict=True):
            for chunk, note in each.scores.notes.items() if isinstance(each.scores, Scores) else ():
                self._put_first(span.start + chunk, note)
        has_changed = (self.status == ALERT) | (self.doubt == _WILD_CHUNK)
        for each, scores, span in self._checks_with(has_changed):
            for chunk in np.flatnonzero(has_changed[span]).tolist():
                usual, value = self._usual[span.start + chunk], self.numbers[0, span.start + chunk]
                told = scores.explain(chunk, usual) if scores.explain else _plainly(each, usual, value)
                self._put_first(span.start + chunk, told)
        self.notes[is_missing & (self.notes == "")] = "undefined for these rows"

        cannot_tell = (self.doubt > 0) & (self.doubt != NEAR_LIMIT)
        for each, _, span in self._checks_with(cannot_tell):
            lower, upper = self.numbers[1:3, span]
            _, gross_change = each.check.metric.blind_to(lower, upper, self._usual[span])
            reasons = {
                _WIDE_LIMITS: WIDE_LIMITS.format(gross_change),
                _NO_REFERENCE: f"{CANNOT_TELL}: the reference has no value to compare with",
                _WILD_CHUNK: WILD_CHUNK,
            }
            for place in (span.start + np.flatnonzero(cannot_tell[span])).tolist():
                self._put_first(place, reasons.get(self.doubt[place], ""))
        self.status[is_missing | cannot_tell] = NO_DATA

    def _put_first(self, place: int, note: str) -> None:
        self.notes[place] = "; ".join(filter(None, [note, self.notes[place]]))

    def _checks_with(self, entries: np.ndarray) -> list[tuple[Measured, Scores, slice]]:
        found = ((self._measured[place], self._spans[place]) for place in np.unique(self.owner[entries]).tolist())
        return [(each, each.scores, span) for each, span in found if isinstance(each.scores, Scores)]


def _beyond(value: np.ndarray, lower: np.ndarray | float, upper: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Which values are too high, and which too low."""
    slack = _ROUNDING * np.abs(value)
    return value > upper + slack, value < lower - slack


def _learns_from_recent_chunks(monitor: Monitor, each: Measured, scores: Scores) -> bool:
    """Signs and nulls do, but no share of null scores becomes normal. A rolling reference has learned already."""
    metric, rows = each.check.metric, each.group.rows
    if rows.is_reference or is_rolling(monitor):
        return False
    has_caution = isinstance(scores.noise, Level) and scores.noise.caution > 0
    return metric.is_sign or (has_caution and each.check.feature not in rows.roles.model_outputs)


def _plainly(each: Measured, usual: float, value: float) -> str:
    return f"{each.check.metric.name.replace('_', ' ')} {change(usual, value)}"
