"""What chance alone does to a metric. Each metric describes that; thresholds are made from the description."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

Numbers = np.ndarray | float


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
    """What one row adds, for a metric that counts."""
    per: Numbers = 1.0
    """The metric divided by this has the usual value: the rows, for a total."""
    only_rises: bool = False
    covers_three_sd: bool = False
    """The band is never narrower than the reference chunks' mean ± 3 sd."""


def share_level(trials: Numbers, **fields: Any) -> Level:
    """A share of so many independent trials."""
    return Level(0.25 / trials, effect=0.2, scale=SHARE, step=1 / trials, **fields)


def allowing_for_skew(variance: Numbers, skewness: float, n: np.ndarray) -> np.ndarray:
    """The variance of a normal distribution whose far tail reaches as far as that of a mean of n skewed values."""
    return variance * (1 + 0.6 * abs(np.nan_to_num(skewness)) / np.sqrt(n)) ** 2  # Cornish-Fisher at about 4 sd


def held_out(n: np.ndarray, n_reference: int, is_reference: bool) -> tuple[np.ndarray, Numbers]:
    """1/n + 1/N for each chunk, and the factor by which a distance grows when the chunk leaves the reference."""
    rest = n_reference - n * is_reference
    return 1 / n + 1 / rest, n_reference / rest
