"""How far days differ from each other beyond sampling, judged from a few reference chunks.

A chunk's squared distance is its sampling noise plus τ·z², with z standard normal and τ unknown. Ten chunks say little
about one column's τ, but columns tend to be alike. So τ, as a multiple of the sampling noise, gets a log-normal prior
whose centre and spread are themselves learned from all the columns. Everything is summed on grids.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import erfc

MIN_CHUNKS = 3
_RATIOS = np.geomspace(0.003, 1e9, 66)
_MARGINS = np.geomspace(0.003, 1e11, 400)
_SPREADS = (0.3, 0.7, 1.5, 3.0)
_UNLIKE_THE_REST = 0.05


class Observed(NamedTuple):
    """One check's squared distances over the reference chunks, with their mean and variance under sampling alone."""

    evidence: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


class Variation(NamedTuple):
    """What the reference says about one check's τ."""

    unit: float
    """The mean of its sampling noise."""
    chances: np.ndarray
    """Of each ratio of τ to that."""

    def margin(self, alpha: float) -> float:
        """The τ·z² that a new chunk exceeds with the chance alpha, given what is unknown about τ."""
        exceeds = self.chances.astype(float) @ _tables()[1] > alpha
        return float(self.unit * _MARGINS.take(np.count_nonzero(exceeds), mode="clip"))


def variations(checks: list[Observed]) -> list[Variation]:
    units = [float(check.mean.mean()) for check in checks]
    log_likelihood = np.array([_log_likelihood(check, unit) for check, unit in zip(checks, units, strict=True)])
    likelihood = _relative(log_likelihood)
    priors, _ = _tables()
    fit = likelihood @ priors.T
    total = np.log(fit).sum(axis=0)
    posterior = likelihood * ((_relative(total) / fit) @ priors)
    posterior /= posterior.sum(axis=1, keepdims=True)
    return list(map(Variation, units, np.where(posterior > 1e-20, posterior, 0).astype(np.float32), strict=True))


def _relative(logs: np.ndarray) -> np.ndarray:
    # Products of numbers near the smallest float are a hundred times slower, hence the floors here and in the tables.
    return np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -100))


def _log_likelihood(check: Observed, unit: float) -> np.ndarray:
    """A gamma quasi-likelihood, with the shape that the moment estimate of τ implies."""
    tau = max(0.0, (check.evidence - check.mean).mean())
    shape = (check.mean + tau) ** 2 / (check.variance * (1 + 2 * tau / check.mean) + 2 * tau**2)
    expected = check.mean + unit * _RATIOS[:, None]
    return -(check.evidence / expected + np.log(expected)) @ shape


@cache
def _tables() -> tuple[np.ndarray, np.ndarray]:
    apart = np.log(_RATIOS / _RATIOS[:, None])
    priors = np.concatenate([np.exp(-0.5 * (apart / spread) ** 2) for spread in _SPREADS])
    priors = (1 - _UNLIKE_THE_REST) * priors / priors.sum(axis=1, keepdims=True) + _UNLIKE_THE_REST / len(_RATIOS)
    return priors, erfc(np.sqrt(_MARGINS / (2 * _RATIOS[:, None])).clip(max=10))
