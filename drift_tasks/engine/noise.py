"""What chance alone does to a metric. Each metric describes that; thresholds are made from the description."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

Numbers = np.ndarray | float

TAIL_ROWS = 50


@dataclass(frozen=True)
class Distance:
    """A metric that is 0 when nothing differs. All fields are in terms of its square, which is what adds up."""

    evidence: np.ndarray
    """The square, from the part of the data that can be judged. A reference chunk is compared with the other ones."""
    mean: Numbers
    """The evidence's mean under sampling alone. With `sd` and `shape`, a shifted gamma distribution."""
    sd: Numbers
    shape: Numbers
    effect: float
    """The evidence that a shift of one standard deviation would give, if it grew as it does for small shifts."""
    to_value: Callable[[np.ndarray], np.ndarray] = np.sqrt
    at_most_one: bool = False
    beyond_variation: np.ndarray | bool = False
    """Chunks unlike any of the reference in kind, which its day-to-day variation does not excuse."""


class Scale(NamedTuple):
    """Where a metric's noise is about normal, and of one size whatever its level."""

    forward: Callable[[Any], Any]
    back: Callable[[Any], Any]


PLAIN = Scale(lambda value: value, lambda value: value)
LOG = Scale(np.log, np.exp)
SQUARED = Scale(np.square, lambda square: np.sqrt(np.maximum(square, 0)))
SHARE = Scale(
    lambda share: np.arcsin(np.sqrt(np.clip(share, 0, 1))), lambda angle: np.sin(np.clip(angle, 0, np.pi / 2)) ** 2
)


@dataclass(frozen=True)
class Level:
    """A metric that has a usual value, which is learned from the reference chunks."""

    variance: Numbers | None
    """Under sampling alone, on `scale`. None if unknown: the reference chunks' own spread stands in."""
    effect: float = 0.0
    """The change in the metric that counts like a shift of one standard deviation."""
    scale: Scale = PLAIN
    reading: np.ndarray | None = None
    """What the reference chunks would read if they were new data, where that is not their value."""
    step: Numbers = 0.0
    """What a single row adds, which is always allowed for."""
    per: Numbers = 1.0
    """The metric divided by this has the usual value: the rows, for a total."""
    only_rises: bool = False
    only_falls: bool = False
    least_reach: float = 0.0
    """The smallest change that can alert, on `scale`."""
    beyond_chance: np.ndarray | bool = False
    """Chunks with something that sampling does not explain, however few rows have it."""

    covers_three_sd: bool = False
    """The band is never narrower than the reference chunks' mean ± 3 sd."""


def share_level(trials: Numbers, effect: float = 0.2, **fields: Any) -> Level:
    """A share of so many independent trials."""
    return Level(0.25 / trials, effect, scale=SHARE, step=1 / trials, **fields)


def allowing_for_skew(variance: Numbers, skewness: float, n: np.ndarray) -> np.ndarray:
    """The variance of a normal distribution whose far tail reaches as far as that of a mean of n skewed values."""
    return (
        variance * (1 + 0.6 * (abs(skewness) if math.isfinite(skewness) else 0) / np.sqrt(n)) ** 2
    )  # Cornish-Fisher at about 4 sd


def largest_plausible(sizes: np.ndarray, n: int) -> float:
    """The size that one row in ten million reaches, if the tail of these n sizes goes on as it began.

    A heavy tail now and then brings a row that moves a mean all alone, and no variance foretells that.
    `sizes` need only hold the largest few dozen. This is Weissman's extrapolation with Hill's tail index.
    """
    tail = np.sort(sizes[sizes > 0])[-min(TAIL_ROWS, max(n // 10, 2)) :]
    if len(tail) < 2:
        return 0.0
    # One absurd value must not excuse all others like it.
    index = min(np.log(tail[1:] / tail[0]).clip(max=5).mean(), 1)
    return float(tail[0] * (len(tail) / n * 1e7) ** index)


def held_out(n: np.ndarray, n_reference: int, is_reference: bool) -> tuple[np.ndarray, Numbers]:
    """1/n + 1/N for each chunk, and the factor by which a distance grows when the chunk leaves the reference."""
    rest = n_reference - n * is_reference
    return 1 / n + 1 / rest, n_reference / rest
