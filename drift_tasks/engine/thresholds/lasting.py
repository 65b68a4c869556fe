"""What is pooled over chunks: a model's lasting loss, and a steady column's small lasting drift."""

from collections.abc import Callable

import numpy as np

from drift_tasks.config import Monitor
from drift_tasks.config.parts import LOSSES, MAIN_PERFORMANCE
from drift_tasks.engine.noise import Numbers
from drift_tasks.engine.problems.regression import bias_in_words
from drift_tasks.engine.records import Verdict
from drift_tasks.engine.thresholds.pooling import (
    FEWEST_REFERENCE_CHUNKS,
    SPANS,
    PooledEvidence,
    ReferenceLevel,
    means,
    pool,
    sums,
)
from drift_tasks.engine.thresholds.series import Series
from drift_tasks.engine.wording import change, number

MEASURES = [f"realized_{measure}" for measure in (*MAIN_PERFORMANCE, "bias")]
DISTANCES = ("kolmogorov_smirnov", "chi2")
# Parts of the false-alarm budget. A model has few measures, and a table many columns.
_PART_OF_A_MEASURE, _PART_OF_A_COLUMN, _PART_OF_ALL_LEANS = 0.05, 0.001, 0.3
_KEEPS = 0.6  # or a change near the limit would be news again and again
_LEAST_SHIFT, _LEAST_CHANGE_OF_SHAPE = 1.5, 2.5  # times min_effect
_STEADY_SHIFT, _STEADY_Z, _STEADY_WOBBLE = 0.12, 0.4, 0.08
_SAMPLING = 1.5  # a lean's variance is 1.05/n, and a few chunks may show more
_WORTH_A_LOOK, _MOST_Z = 2, 3
_CHUNKS_FOR_A_LEAN = 20  # fewer leave its usual value too uncertain
_LONGER_THAN_A_WEEK = 10  # real columns lean for some days, as in a sale or a spell of weather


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
    normal, measure = ReferenceLevel.of(reference.value, reference.n_rows), metric.removeprefix("realized_")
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
    sides = [normal.evidence(loss, weights, alpha / len(losses), least) for loss in losses]
    values = means(series.value, weights)

    def told(span: int, chunk: int) -> str:
        if measure == "bias":
            return bias_in_words(normal.mean, values[span, chunk])
        return f"{metric.replace('_', ' ')} {change(normal.mean, values[span, chunk])}"

    pool(series, settled, PooledEvidence(*np.fmax.reduce(sides)), told)


def lasting_drift(
    monitor: Monitor, metric: str, usual: Callable[[], tuple[Series | None, int]], series: Series, settled: int
) -> None:
    """`usual` gives the reference's series, and how many columns share the budget.

    A column whose days differ by nature is left alone: its seasons would pass for drift, as no reference has them all.
    """
    z = _capped_z(series)
    against_sampling = sums(z) / np.sqrt(sums(np.ones(len(z))))  # Stouffer's method
    if not (against_sampling[:, settled:] > _WORTH_A_LOOK).any():
        return
    given, n_columns = usual()
    reference = _valued(given)
    if reference is None or (monitor.by_weekday and len(reference.value) < 7 * FEWEST_REFERENCE_CHUNKS):
        return
    if has_lean := np.count_nonzero(np.isfinite(reference.lean)) >= _CHUNKS_FOR_A_LEAN:
        _pool_leans(monitor, n_columns, reference, series, settled, against_sampling)
    least = monitor.min_effect * (_LEAST_CHANGE_OF_SHAPE if has_lean else _LEAST_SHIFT)
    _pool_distances(monitor, metric, least, reference, series, settled, against_sampling)


def _pool_leans(
    monitor: Monitor, n_columns: int, reference: Series, series: Series, settled: int, against_sampling: np.ndarray
) -> None:
    """A shift keeps its side from chunk to chunk, and the wobble of days does not."""
    counts = (against_sampling > _WORTH_A_LOOK) & (SPANS[:, None] >= _LONGER_THAN_A_WEEK)
    if not counts[:, settled:].any():
        return
    normal = ReferenceLevel.of(reference.lean, reference.n_rows)
    if normal.sd**2 > _STEADY_WOBBLE**2 + _SAMPLING / normal.usual_n:
        return
    alpha = _PART_OF_ALL_LEANS * monitor.false_alarm_rate / max(n_columns, 10) / 2
    weights, leans, least = normal.weights(series), series.lean - normal.mean, _LEAST_SHIFT * monitor.min_effect
    whole, last_third = np.fmax.reduce([normal.evidence(side * leans, weights, alpha, least) for side in (1, -1)])
    shifts = means(leans, weights)

    def told(span: int, chunk: int) -> str:
        shift = shifts[span, chunk]
        return (
            f"a small lasting change: values are about {number(abs(shift), 2)} sd {'higher' if shift > 0 else 'lower'}"
        )

    pool(series, settled, PooledEvidence(whole * counts, last_third), told, _KEEPS)


def _pool_distances(
    monitor: Monitor,
    metric: str,
    least: float,
    reference: Series,
    series: Series,
    settled: int,
    against_sampling: np.ndarray,
) -> None:
    """They must be beyond sampling, and beyond the reference's own."""
    alpha = _PART_OF_A_COLUMN * monitor.false_alarm_rate
    beyond_sampling = against_sampling / _z(alpha)
    if not (beyond_sampling[:, settled:] > _KEEPS).any():
        return
    usual_n, n_chunks = np.median(reference.n_rows), len(reference.value) / (7 if monitor.by_weekday else 1)
    # A reference chunk is part of what it is held against, and a new one is not.
    held_out = _shifts(metric, reference, usual_n) * np.sqrt((n_chunks + 1) / (n_chunks - 1))
    normal, shifts = ReferenceLevel.of(held_out, reference.n_rows), _shifts(metric, series, usual_n)
    if normal.mean >= _STEADY_SHIFT and _capped_z(reference).mean() >= _STEADY_Z:
        return
    weights = normal.weights(series)
    whole, last_third = normal.evidence(
        shifts - normal.mean, weights, alpha, np.hypot(normal.mean, least) - normal.mean
    )
    times = means(shifts, weights) / normal.mean

    def told(span: int, chunk: int) -> str:
        return f"a small lasting change: {number(times[span, chunk], 2)} times as far from the reference as usual"

    pool(series, settled, PooledEvidence(np.minimum(whole, beyond_sampling), last_third), told, _KEEPS)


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
