"""From how a metric behaved on the reference chunks to the limits for a new chunk."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import gammainccinv, ndtri

from drift_tasks.config.parts import Limits, Threshold
from drift_tasks.engine.metrics.base import Metric, Scores
from drift_tasks.engine.noise import MOST_ODD, Distance, Level, Numbers
from drift_tasks.engine.parallel import single_threaded_blas
from drift_tasks.engine.thresholds.variation import MIN_CHUNKS, Observed, Variation, variations

_TINY = 0.1
"""A chunk with less than this share of the usual rows says nothing about what is normal."""
_TOO_FEW_FOR_STD = 30
_ODD_SDS, _CHUNKS_TO_TELL_ODD = 12, 6
_LIKELIEST_COUNT = 0.3
_FEW_CHUNKS, _GROSS = 12, 0.86
_CAUTION = 3
"""Real days have heavy tails. Where that matters, the squared allowance for variation is so many times as large."""
_STEADY_SDS, _STEADY_NOISES = 0.5, 10


@dataclass(frozen=True)
class Tolerance:
    """How one metric of one feature behaved over the reference chunks."""

    mean: float = np.nan
    sd: float = np.nan
    usual_n: float = np.nan
    total_n: float = np.nan
    centre: float = np.nan
    """The usual value of a Level."""
    spread: float = np.nan
    """The variance of a Level's readings."""
    margin: float = 0.0
    """The squared allowance for day-to-day variation."""
    variation: Variation | None = None

    def for_budget(self, alpha: float, fitted_alpha: float) -> Tolerance:
        """With the margin for another part of the budget. If only the margin is known, τ is taken as certain."""
        if self.variation:
            return replace(self, margin=self.variation.margin(alpha))
        return replace(self, margin=self.margin * (ndtri(alpha / 2) / ndtri(fitted_alpha / 2)) ** 2)


class Band(NamedTuple):
    """NaN stands for no limit."""

    lower: Numbers
    upper: Numbers
    usual: Numbers


def learn_tolerances(checks: list[tuple[Scores, np.ndarray]], alpha: float) -> list[Tolerance]:
    """Tolerances for the reference scores of one metric, which are given with their chunks' sizes."""
    described = [_describe(scores, sizes) for scores, sizes in checks]
    tolerances = [tolerance for tolerance, _ in described]
    # A check that never moved has no variation to learn.
    observed = {place: seen for place, (_, seen) in enumerate(described) if seen and seen.evidence.any()}
    if observed:
        with single_threaded_blas():
            for place, variation in zip(observed, variations(list(observed.values())), strict=True):
                tolerances[place] = replace(tolerances[place], margin=variation.margin(alpha), variation=variation)
    return tolerances


def _describe(scores: Scores, sizes: np.ndarray) -> tuple[Tolerance, Observed | None]:
    values = scores.value if scores.basis is None else scores.basis
    used = np.isfinite(values) & (scores.n > 0)
    if not used.any():
        return Tolerance(), None
    usual_n = _usual(scores.n[used])
    used &= (scores.n >= _TINY * usual_n) & (sizes >= _TINY * _usual(sizes[used]))
    noise, total_n = scores.noise, float(scores.n[used].sum())
    is_share = isinstance(noise, Level) and noise.scale.name == "share" and noise.reading is None
    if is_share and not values[used].any():  # as most are
        return Tolerance(0.0, 0.0, usual_n, total_n, centre=0.0), None
    tolerance = Tolerance(float(values[used].mean()), float(values[used].std()), usual_n, total_n)
    everywhere = np.ones(len(used))

    if isinstance(noise, Distance):
        evidence = _stretch(noise.evidence) if noise.at_most_one else noise.evidence
        used[used] = ~_odd(evidence[used], (noise.mean * everywhere)[used], MOST_ODD)
        tolerance = replace(tolerance, total_n=float(scores.n[used].sum()))
        seen = Observed(evidence[used], (noise.mean * everywhere)[used], (noise.sd * everywhere)[used] ** 2)
    else:
        readings = (values if noise.reading is None else noise.reading) / noise.per
        scaled = noise.scale.forward(readings) - noise.shift
        sampling = (0.0 if noise.variance is None else noise.variance) * everywhere
        used[used] = ~_odd((scaled[used] - _usual(scaled[used])) ** 2, sampling[used], noise.most_odd)
        readings, n = (noise.scale.back(scaled) if np.any(noise.shift) else readings)[used], scores.n[used]
        centre = readings[0] + (readings - readings[0]) @ n / n.sum()
        spread = readings.var(ddof=1) if len(n) >= MIN_CHUNKS else np.nan
        tolerance = replace(tolerance, total_n=float(n.sum()), centre=float(centre), spread=float(spread))
        if noise.includes_variation:
            return tolerance, None
        growth = tolerance.total_n / (tolerance.total_n - n)  # when the chunk is left out of the centre
        variance = (_variance(noise, tolerance, scores.n) * everywhere)[used] * growth
        seen = Observed(((scaled[used] - noise.scale.forward(centre)) * growth) ** 2, variance, 2 * variance**2)
    sound = np.isfinite(seen.evidence + seen.mean) & (seen.variance > 0)
    return tolerance, Observed(*(part[sound] for part in seen)) if sound.sum() >= MIN_CHUNKS else None


def _odd(squares: np.ndarray, sampling: np.ndarray, most: float) -> np.ndarray:
    """Which chunks lie so far from the others that they were broken. If many do, that is usual."""
    # Four in five squares of a normal are under 1.64 times its variance.
    variance = np.maximum(np.sort(squares)[int(0.8 * (len(squares) - 1))] / 1.64, sampling)
    is_odd = (squares > _ODD_SDS**2 * variance) & (variance > 0)
    return is_odd & (len(squares) >= _CHUNKS_TO_TELL_ODD and is_odd.sum() <= max(1, most * len(squares)))


def _usual(sizes: np.ndarray) -> float:
    return float(np.sort(sizes)[len(sizes) // 2])


def band(
    metric: Metric, rule: Threshold, scores: Scores, tolerance: Tolerance, alpha: float, min_effect: float
) -> Band:
    if isinstance(rule, Limits) and not rule.worse_by:
        lower, upper = (np.nan if limit is None else limit for limit in (rule.lower, rule.upper))
        return Band(lower, upper, tolerance.mean)
    if rule == "std":
        found = _three_sd(metric, scores, tolerance)
    elif isinstance(scores.noise, Distance):
        found = _calibrated_distance(scores.noise, tolerance, alpha, min_effect)
    elif isinstance(rule, Limits) and rule.worse_by:  # it takes the place of the floor and of day-to-day variation
        noise = replace(scores.noise, effect=abs(tolerance.centre))
        found = _calibrated_level(noise, scores.n, replace(tolerance, margin=0), alpha, rule.worse_by)
    else:
        # A sign that varies by nature also has seasons and wild days, which the reference may lack.
        most = np.inf if metric.is_sign else (np.sqrt(tolerance.margin) + scores.noise.caution) ** 2
        tolerance = replace(tolerance, margin=min(_CAUTION * tolerance.margin, most)) if tolerance.margin else tolerance
        found = _calibrated_level(scores.noise, scores.n, tolerance, alpha, min_effect)
        if (gross := metric.gross_loss(tolerance.centre)) is not None:
            # Variation excuses no such loss, unless chance explains it or the reference's chunks come near it.
            by_chance = _calibrated_level(scores.noise, scores.n, replace(tolerance, margin=0), alpha, min_effect)
            highest = np.minimum(by_chance.lower, min(gross, tolerance.mean - 3 * tolerance.sd))
            found = found._replace(lower=np.maximum(found.lower, highest))
    if rule != "std" and (better := metric.better(tolerance.centre)):
        found = found._replace(upper=np.nan) if better == "higher" else found._replace(lower=np.nan)
    if rule != "std" and metric.ideal is not None:  # a move towards it is no reason to alert
        towards = metric.ideal - found.usual
        found = found._replace(lower=found.lower + np.minimum(towards, 0), upper=found.upper + np.maximum(towards, 0))
    least, most = metric.bounds
    return Band(
        np.nan if metric.upper_only else np.maximum(found.lower, least), np.minimum(found.upper, most), found.usual
    )


def on_wild_days(noise: Distance | Level, tolerance: Tolerance) -> Tolerance | None:
    """The same with heavy tails. None if chunks differ little by nature, or are so few that it has them already."""
    if not tolerance.variation or tolerance.total_n < _FEW_CHUNKS * tolerance.usual_n:
        return None
    one_sd = noise.effect if isinstance(noise, Distance) else float(np.max(noise.effect)) ** 2
    excess = tolerance.margin - max(_STEADY_SDS**2 * one_sd, _STEADY_NOISES * tolerance.variation.unit)
    return replace(tolerance, margin=tolerance.margin + (_CAUTION - 1) * excess) if excess > 0 else None


def _three_sd(metric: Metric, scores: Scores, tolerance: Tolerance) -> Band:
    if metric.std_p_value:
        return Band(np.nan, np.nan, tolerance.mean)
    lower, upper = metric.std_limits or (tolerance.mean - 3 * tolerance.sd, tolerance.mean + 3 * tolerance.sd)
    judged = np.where(scores.n < min(_TOO_FEW_FOR_STD, _TINY * tolerance.usual_n), np.nan, 1)
    return Band(lower * judged, upper * judged, tolerance.mean)


def _calibrated_distance(noise: Distance, tolerance: Tolerance, alpha: float, min_effect: float) -> Band:
    sampling = noise.mean + noise.sd * (gammainccinv(noise.shape, alpha) - noise.shape) / np.sqrt(noise.shape)
    margin = np.where(noise.beyond_variation, 0, tolerance.margin)
    limit = 1 - (1 - np.minimum(sampling, 1)) * np.exp(-margin) if noise.at_most_one else sampling + margin
    if noise.at_most_one and tolerance.total_n < _FEW_CHUNKS * tolerance.usual_n:
        # So few chunks leave any variation possible. That must not excuse a gross change which none comes near.
        limit = np.minimum(limit, np.maximum(sampling, max(_GROSS, tolerance.mean + 3 * tolerance.sd) ** 2))
    usual = noise.to_value(np.asarray(noise.mean)) if noise.is_a_maximum else 0.0
    return Band(np.nan, noise.to_value(np.maximum(limit, noise.effect * min_effect**2)), usual)


def _stretch(evidence: np.ndarray) -> np.ndarray:
    """A distance levels off towards 1 as a shift grows. This keeps growing with the square of the shift."""
    return -np.log1p(-np.minimum(evidence, 1 - 1e-4))


def _calibrated_level(noise: Level, n: np.ndarray, tolerance: Tolerance, alpha: float, min_effect: float) -> Band:
    variance = _variance(noise, tolerance, n) * (1 + n / tolerance.total_n)
    margin = np.where(noise.beyond_variation, 0, tolerance.margin)
    reach = np.maximum(np.sqrt(ndtri(alpha / 2) ** 2 * variance + margin), noise.least_reach)
    middle, least = noise.scale.forward(tolerance.centre) + noise.shift, noise.effect * min_effect
    usual = noise.scale.back(middle) if np.any(noise.shift) else tolerance.centre
    lower, upper = noise.scale.back(middle - reach) - noise.step, noise.scale.back(middle + reach) + noise.step
    if noise.scale.name == "share" and not np.any(usual):
        # The reference has no such row. If nothing has changed, k of them all fall in this chunk with the chance
        # (n/(n + N))^k, and at no rate are there just k of them more often than _LIKELIEST_COUNT.
        by_chance = np.floor(np.log(alpha / _LIKELIEST_COUNT) / np.log(n / (n + tolerance.total_n)))
        upper = np.minimum(upper, np.where(noise.beyond_chance, 0, np.maximum(by_chance, 1) * noise.step))
    lower, upper = np.minimum(lower, usual - least), np.maximum(upper, usual + least)
    lower, upper = lower * noise.per, upper * noise.per
    if noise.covers_three_sd:
        lower, upper = (
            np.minimum(lower, tolerance.mean - 3 * tolerance.sd),
            np.maximum(upper, tolerance.mean + 3 * tolerance.sd),
        )
    return Band(np.nan if noise.only_rises else lower, np.nan if noise.only_falls else upper, usual * noise.per)


def _variance(noise: Level, tolerance: Tolerance, n: np.ndarray) -> Numbers:
    return tolerance.spread * np.maximum(tolerance.usual_n / n, 1) if noise.variance is None else noise.variance
