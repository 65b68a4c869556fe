"""A change that no one chunk proves, and that the last few prove together."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from drift_tasks.engine.thresholds.series import Series
from drift_tasks.engine.wording import counted

SPANS = np.array([3, 7, 10, 14, 28])
FEWEST_REFERENCE_CHUNKS = 6
SUSPECT = 0.1
"""Pooling opens no alert in a chunk with a larger p-value, so most columns need no look at their past."""
_MOST_SDS, _MOST_CORRELATION = 4, 0.7


class ReferenceLevel(NamedTuple):
    """One check over the reference's chunks."""

    mean: float
    sd: float
    correlation: float
    """Of each chunk with the next."""
    usual_n: float
    n_chunks: int

    @classmethod
    def of(cls, values: np.ndarray, n: np.ndarray) -> ReferenceLevel:
        distances = abs(values - np.median(values))
        kept = distances <= 5 * np.quantile(distances, 0.8)  # a broken chunk widens nothing
        mean, usual_n = np.average(values[kept], weights=n[kept]), np.median(n)
        deviations = (values - mean)[kept] * np.sqrt(np.minimum(n[kept] / usual_n, 1))
        correlation = deviations[1:] @ deviations[:-1] / (deviations @ deviations or 1)
        sd = np.sqrt(deviations @ deviations / (len(deviations) - 1))
        return cls(mean, sd, np.clip(correlation, 0, _MOST_CORRELATION), usual_n, len(deviations))

    def weights(self, series: Series) -> np.ndarray:
        """A chunk with few rows counts for less, and one with many no more than a usual one."""
        return np.nan_to_num(np.minimum(series.n_rows / self.usual_n, 1)) * np.isin(series.status, ("ok", "alert"))

    def evidence(self, rises: np.ndarray, weights: np.ndarray, alpha: float, least: float) -> PooledEvidence:
        from scipy.special import stdtrit  # slow to import, and history is read without it

        # The variance of a mean of correlated chunks is (1 + ρ)/(1 − ρ) times as large (Bayley and Hammersley 1946).
        reach = -stdtrit(self.n_chunks - 1, alpha) * self.sd * np.sqrt((1 + self.correlation) / (1 - self.correlation))
        limit = np.maximum(reach * np.sqrt(1 / sums(weights) + 1 / self.n_chunks), least)
        most = max(_MOST_SDS * self.sd, 2 * least)  # so that one terrible chunk does not echo for weeks
        rises = np.clip(rises, -most, most)
        return PooledEvidence(means(rises, weights) / limit, means(rises, weights, SPANS // 3) / limit)


class PooledEvidence(NamedTuple):
    """Mean rises over their limits, indexed [span, chunk]."""

    whole: np.ndarray
    last_third: np.ndarray
    """It must show the change too, or what has recovered would go on alerting."""


def sums(values: np.ndarray, spans: np.ndarray = SPANS) -> np.ndarray:
    """Of the last so many values, indexed [span, chunk]."""
    totals, ends = np.cumulative_sum(values, include_initial=True), np.arange(1, len(values) + 1)
    return totals[ends] - totals[np.maximum(ends - spans[:, None], 0)]


def means(values: np.ndarray, weights: np.ndarray, spans: np.ndarray = SPANS) -> np.ndarray:
    return sums(np.where(weights > 0, values * weights, 0), spans) / sums(weights, spans)


def pool(
    series: Series, settled: int, evidence: PooledEvidence, told: Callable[[int, int], str], keeps: float = 1.0
) -> None:
    """Makes alerts of the chunks that the evidence convicts. `told` words it, given the span's place and the chunk's.

    Once it lasts, the share `keeps` of the evidence that opened it keeps it open.
    """
    for place in (settled + np.flatnonzero((evidence.whole[:, settled:] > keeps).any(axis=0))).tolist():
        alerted = series.status[max(place - 3, 0) : place] == "alert"
        goes_on = bool(alerted[-1:].any())
        lasts = goes_on and (series.span[place - 1] > 0 or alerted.sum() == 3)
        shown = evidence.whole[:, place] > (keeps if lasts else 1)
        shown &= evidence.last_third[:, place] > 1 / (1 + goes_on)
        if shown.any() and series.status[place] == "ok" and (goes_on or not series.p_value[place] >= SUSPECT):
            which = int(shown.argmax())
            span = int(min(SPANS[which], place + 1))
            series.restate(place, "alert", f"{told(which, place)}, pooled over {counted(span, 'chunk')}", span)
