"""A loss of performance that no one chunk proves, and that the last few prove together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from drift_tasks.config import Monitor
from drift_tasks.config.parts import LOSSES, MAIN_PERFORMANCE
from drift_tasks.engine.records import Row, Verdict
from drift_tasks.engine.wording import change, counted

POOLED = [f"realized_{measure}" for measure in MAIN_PERFORMANCE]
SPANS = (3, 7, 14, 28)
_MARK = "pooled over"
_FEWEST_REFERENCE_CHUNKS = 6
_PART_OF_BUDGET = 0.05
_MOST_SDS, _MOST_CORRELATION = 4, 0.7


class Normal(NamedTuple):
    """One metric over the reference's chunks."""

    mean: float
    sd: float
    correlation: float
    """Of each chunk with the next."""
    usual_n: float
    n_chunks: int

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Normal":
        values, n = np.array([(row["value"], row["n_rows"]) for row in rows]).T
        distances = abs(values - np.median(values))
        kept = distances <= 5 * np.quantile(distances, 0.8)  # a broken chunk widens nothing
        mean, usual_n = np.average(values[kept], weights=n[kept]), np.median(n)
        deviations = (values - mean)[kept] * np.sqrt(np.minimum(n[kept] / usual_n, 1))
        correlation = deviations[1:] @ deviations[:-1] / (deviations @ deviations or 1)
        sd = np.sqrt(deviations @ deviations / (len(deviations) - 1))
        return cls(mean, sd, np.clip(correlation, 0, _MOST_CORRELATION), usual_n, len(deviations))


def pooled(
    monitor: Monitor, metric: str, worse_by: float | None, reference: Sequence[Row], rows: Sequence[Row], settled: int
) -> list[Verdict]:
    verdicts = [Verdict(row["status"], row["note"]) for row in rows[:settled]] + list(map(_alone, rows[settled:]))
    valued = [row for row in reference if row["value"] is not None]
    if len(valued) < _FEWEST_REFERENCE_CHUNKS:
        return verdicts
    from scipy.special import stdtrit

    normal, measure = Normal.of(valued), metric.removeprefix("realized_")
    sign = 1 if measure in LOSSES or (measure == "roc_auc" and normal.mean < 0.5) else -1  # as for reversed scores
    least = worse_by * normal.mean if worse_by else monitor.min_effect * (2 * normal.mean if measure in LOSSES else 0.4)
    # The variance of a mean of correlated chunks is (1 + ρ)/(1 − ρ) times as large (Bayley and Hammersley 1946).
    reach = -stdtrit(normal.n_chunks - 1, _PART_OF_BUDGET * monitor.false_alarm_rate) * normal.sd
    reach *= np.sqrt((1 + normal.correlation) / (1 - normal.correlation))
    values = np.array([row["value"] for row in rows], float)
    weights = np.minimum(np.array([row["n_rows"] or 0 for row in rows]) / normal.usual_n, 1) * np.isfinite(values)
    values = np.nan_to_num(values)
    most = max(_MOST_SDS * normal.sd, 2 * least)  # so that one terrible chunk does not echo for weeks
    losses = np.clip(sign * (values - normal.mean), -most, most)

    def mean(of: np.ndarray, end: int, span: int) -> float:
        last = slice(max(end - span, 0), end)
        return float(np.average(of[last], weights=weights[last]))

    for end in (place + 1 for place in range(settled, len(rows)) if verdicts[place].status == "ok" and weights[place]):
        for span in SPANS:
            limit = max(reach * np.sqrt(1 / weights[max(end - span, 0) : end].sum() + 1 / normal.n_chunks), least)
            # The last third must show it too, or a model that has recovered would go on alerting.
            goes_on = end > 1 and verdicts[end - 2].status == "alert"
            if mean(losses, end, span) > limit and mean(losses, end, span // 3) > limit / (1 + goes_on):
                told = f"{metric.replace('_', ' ')} {change(normal.mean, mean(values, end, span))}"
                note = f"{told}, {_MARK} {counted(min(span, end), 'chunk')}"
                verdicts[end - 1] = Verdict("alert", "; ".join(filter(None, [note, verdicts[end - 1].note])))
                break
    return verdicts


def pooled_span(note: str) -> int:
    """How many chunks a verdict rests on; 0 unless it is pooled."""
    return int(note.partition(_MARK)[2].split()[0]) if is_pooled(note) else 0


def is_pooled(note: str) -> bool:
    return _MARK in note


def _alone(row: Row) -> Verdict:
    if is_pooled(row["note"]):
        return Verdict("ok", row["note"].partition("; ")[2])
    return Verdict(row["status"], row["note"])
