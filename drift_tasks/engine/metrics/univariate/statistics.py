"""Summary statistics of a continuous column."""

import numpy as np

from drift_tasks.engine.metrics.base import ColumnMetric, Scores
from drift_tasks.engine.noise import TAIL_ROWS, Level, Scale, allowing_for_skew, largest_plausible
from drift_tasks.engine.numeric import NumericChunks

_KNOTS = 501


class Statistic(ColumnMetric):
    kinds = ("continuous",)

    @property
    def bounds(self) -> tuple[float, float]:
        return -np.inf, np.inf


class MeanOrSum(Statistic):
    names = ("mean", "sum")

    def score(self, column: NumericChunks) -> Scores:
        reference, n = column.reference, column.n
        per = n if self.name == "sum" else 1.0
        variance = reference.sd**2 / n
        step = _excused_extreme(column) / n
        noise = Level(allowing_for_skew(variance, reference.skewness, n), reference.sd, step=step, per=per)
        return Scores(column.mean_and_sd[0] * per, n, noise, sampling_error=np.sqrt(variance) * per)


class StandardDeviation(Statistic):
    names = ("std",)

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, np.inf

    def score(self, column: NumericChunks) -> Scores:
        reference, n = column.reference, column.n
        second, fourth, sixth = (np.float64(reference.moment(power)) for power in (2, 4, 6))
        of_variance = np.maximum(fourth - reference.sd**4 * (n - 3) / (n - 1), 0) / n
        variance = of_variance / (4 * reference.sd**2) if reference.sd else np.zeros(len(n))
        skewness = (sixth - 3 * fourth * second + 2 * second**3) / (fourth - second**2) ** 1.5
        step = np.sqrt(second + 1.5 * _excused_extreme(column) ** 2 / n) - np.sqrt(second)
        noise = Level(allowing_for_skew(variance, skewness, n), reference.sd, step=step)
        return Scores(column.mean_and_sd[1], n, noise, sampling_error=np.sqrt(variance))


class Median(Statistic):
    names = ("median",)

    def score(self, column: NumericChunks) -> Scores:
        reference, n = column.reference, column.n
        # The density at the median, from the quantiles around it. A kernel as wide as the sd blurs a skewed column.
        reach = min(0.25, 0.5 * reference.n**-0.2)
        low, high = reference.quantile(np.array([0.5 - reach, 0.5 + reach]))
        error = (high - low) / (2 * reach) / (2 * np.sqrt(n))
        # As a rank in the reference a median has the variance 1/4n, whatever the ties and the skew.
        ranks = Scale("ranks", knots=reference.quantile((np.arange(_KNOTS) + 0.5) / _KNOTS))
        noise = Level(0.25 / n, effect=reference.sd, scale=ranks)
        return Scores(column.quantiles[:, 10], n, noise, sampling_error=error)


def _excused_extreme(column: NumericChunks) -> np.ndarray:
    """How far each chunk's most extreme value is from its median, as far as the reference's tails explain it."""
    reference = column.reference
    ranks = np.arange(min(TAIL_ROWS, reference.n // 2)) + 0.5
    tails = reference.quantile(np.append(ranks, reference.n - ranks) / reference.n) - reference.quantiles[10]
    furthest = np.abs(column.quantiles[:, [0, -1]] - column.quantiles[:, [10]]).max(axis=1)
    return np.minimum(furthest, largest_plausible(np.abs(tails), reference.n))
