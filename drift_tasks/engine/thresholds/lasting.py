"""What is pooled over chunks: a model's lasting loss, and a steady column's small lasting drift."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from drift_tasks.config import Monitor
from drift_tasks.config.parts import LOSSES, MAIN_PERFORMANCE
from drift_tasks.engine.noise import Numbers
from drift_tasks.engine.problems.regression import bias_in_words
from drift_tasks.engine.records import Verdict
from drift_tasks.engine.thresholds.pooling import (
    FEWEST_REFERENCE_CHUNKS,
    Evidence,
    Normal,
    means,
    pool,
    sums,
)
from drift_tasks.engine.thresholds.series import Series
from drift_tasks.engine.wording import change, number

MEASURES = [f"realized_{measure}" for measure in (*MAIN_PERFORMANCE, "bias")]
DISTANCES = ("kolmogorov_smirnov", "chi2")
# Parts of the false-alarm budget. A model has few measures, and a table many columns.
_PART_OF_A_MEASURE, _PART_OF_A_COLUMN = 0.05, 0.001
_KEEPS = 0.7  # or a change near the limit would be news again and again
_STEADY_SHIFT, _STEADY_Z, _MOST_Z = 0.12, 0.4, 3


def is_rolling(monitor: Monitor) -> bool:
    return bool(monitor.reference and monitor.reference.rolling)


def lasting_loss(
    monitor: Monitor, metric: str, worse_by: float | None, reference: Series | None, series: Series, settled: int
) -> None:
    if reference is None or not is_rolling(monitor):
        _pool_loss(monitor, metric, worse_by, reference, series, settled)
        return
    # A rolling reference is the chunks before. Its last quarter is pooled with the new ones, and held against the rest.
    n_last = len(reference.value) // 4
    older, last = (
        reference.only(slice(len(reference.value) - n_last)),
        reference.only(slice(len(reference.value) - n_last, None)),
    )
    joined = Series(*map(np.concatenate, zip(last, series, strict=True)))
    _pool_loss(monitor, metric, worse_by, older, joined, n_last + settled)
    for name in Verdict._fields:
        getattr(series, name)[:] = getattr(joined, name)[n_last:]


def _pool_loss(
    monitor: Monitor, metric: str, worse_by: float | None, reference: Series | None, series: Series, settled: int
) -> None:
    if (reference := _valued(reference)) is None:
        return
    normal, measure = Normal.of(reference.value, reference.n_rows), metric.removeprefix("realized_")
    weights, alpha = normal.weights(series), _PART_OF_A_MEASURE * monitor.false_alarm_rate
    if measure == "bias":  # either side is a loss, and a move towards 0 is none
        one_row = np.nanmedian(reference.sampling_error * np.sqrt(reference.n_rows))
        least = worse_by * one_row if worse_by else 2 * monitor.min_effect * one_row
        losses = [series.value - max(normal.mean, 0), min(normal.mean, 0) - series.value]
    else:
        least = (
            worse_by * normal.mean if worse_by else monitor.min_effect * (2 * normal.mean if measure in LOSSES else 0.4)
        )
        rises = measure in LOSSES or (measure == "roc_auc" and normal.mean < 0.5)  # as for reversed scores
        losses = [(series.value - normal.mean) * (1 if rises else -1)]
    sides = (normal.evidence(loss, weights, alpha / len(losses), least) for loss in losses)
    values = means(series.value, weights)

    def told(span: int, chunk: int) -> str:
        if measure == "bias":
            return bias_in_words(normal.mean, values[span, chunk])
        return f"{metric.replace('_', ' ')} {change(normal.mean, values[span, chunk])}"

    pool(series, settled, Evidence(*reduce(np.fmax, map(np.array, sides))), told)


def lasting_drift(
    monitor: Monitor, metric: str, usual: Callable[[], Series | None], series: Series, settled: int
) -> None:
    """The distances must be beyond sampling, and beyond the reference's own.

    A column whose days differ by nature is left alone: its seasons would pass for drift, as no reference has them all.
    """
    alpha = _PART_OF_A_COLUMN * monitor.false_alarm_rate
    z = _capped_z(series)
    beyond_sampling = sums(z) / np.sqrt(sums(np.ones(len(z)))) / _z(alpha)  # Stouffer's method
    if not (beyond_sampling[:, settled:] > _KEEPS).any() or (reference := _valued(usual())) is None:
        return
    usual_n, n_chunks = np.median(reference.n_rows), len(reference.value) / (7 if monitor.by_weekday else 1)
    # A reference chunk is part of what it is held against, and a new one is not.
    held_out = _shifts(metric, reference, usual_n) * np.sqrt((n_chunks + 1) / max(n_chunks - 1, 1))
    normal, shifts = Normal.of(held_out, reference.n_rows), _shifts(metric, series, usual_n)
    is_steady = normal.mean < _STEADY_SHIFT or _capped_z(reference).mean() < _STEADY_Z
    if not is_steady or n_chunks < FEWEST_REFERENCE_CHUNKS:
        return
    weights, least = normal.weights(series), np.hypot(normal.mean, 1.5 * monitor.min_effect) - normal.mean
    whole, last_third = normal.evidence(shifts - normal.mean, weights, alpha, least)
    times = means(shifts, weights) / normal.mean

    def told(span: int, chunk: int) -> str:
        return f"a small lasting change: {number(times[span, chunk], 2)} times as far from the reference as usual"

    pool(series, settled, Evidence(np.minimum(whole, beyond_sampling), last_third), told, _KEEPS)


def _z(chance: Numbers) -> Numbers:
    from scipy.special import ndtri  # slow to import, and history is read without it

    return -ndtri(chance)


def _capped_z(series: Series) -> np.ndarray:
    return np.nan_to_num(np.clip(_z(series.p_value), -_MOST_Z, _MOST_Z))


def _shifts(metric: str, series: Series, usual_n: float) -> np.ndarray:
    """As the shift of a normal column, in sd, that is as far. A small chunk's is scaled down for its noise."""
    shifts = np.sqrt(series.value / series.n_rows) if metric == "chi2" else series.value * np.sqrt(2 * np.pi)
    return shifts * np.sqrt(np.minimum(series.n_rows / usual_n, 1))


def _valued(reference: Series | None) -> Series | None:
    """Its chunks that have a value, if they are enough."""
    if reference is None or np.isfinite(reference.value).sum() < FEWEST_REFERENCE_CHUNKS:
        return None
    return reference.only(np.isfinite(reference.value))
