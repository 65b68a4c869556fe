"""What chance alone does to a metric. Each metric describes that; thresholds are made from the description."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

type Numbers = np.ndarray | float

TAIL_ROWS = 50
MOST_ODD = 0.1
"""The share of reference chunks that may be set aside as broken. More are a pattern, such as every Sunday."""
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


@dataclass(slots=True)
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
    is_root: bool = True
    """Whether the metric is the evidence's square root, and not the evidence itself."""
    inner: Numbers = 0.0
    """What the data that cannot be judged adds to the square."""
    times: Numbers = 1.0
    outer: Numbers = 0.0
    """What it adds to the metric."""
    at_most_one: bool = False
    beyond_variation: np.ndarray | bool = False
    """Chunks unlike any of the reference in kind, which its day-to-day variation does not excuse."""
    is_a_maximum: bool = False
    """The largest of many comparisons, which chance alone keeps far from 0."""

    def to_value(self, evidence: np.ndarray) -> np.ndarray:
        square = evidence + self.inner
        return (np.sqrt(square) if self.is_root else square) * self.times + self.outer


@dataclass(frozen=True)
class Scale:
    """Where a metric's noise is about normal, and of one size whatever its level."""

    name: Literal["plain", "log", "share", "squared", "fisher", "ranks"]
    offset: float = 0.0
    """Added before the logarithm is taken."""
    knots: np.ndarray | None = None
    """For ranks: values of the reference at even steps."""

    def forward(self, value: Any) -> Any:
        match self.name, self.knots:
            case "log", _:
                return np.log(value + self.offset)
            case "share", _:
                return np.arcsin(np.sqrt(np.clip(value, 0, 1)))
            case "squared", _:
                return np.square(value)
            case "fisher", _:
                return np.arctanh(np.clip(value, -0.999, 0.999))
            case "ranks", np.ndarray() as knots:  # of a tied value's ranks, the one nearest to the median's
                return np.clip(0.5, *(knots.searchsorted(value, side) / len(knots) for side in _SIDES))
        return value

    def back(self, scaled: Any) -> Any:
        match self.name, self.knots:
            case "log", _:
                return np.exp(scaled) - self.offset
            case "share", _:
                return np.sin(np.clip(scaled, 0, np.pi / 2)) ** 2
            case "squared", _:
                return np.sqrt(np.maximum(scaled, 0))
            case "fisher", _:
                return np.tanh(scaled)
            case "ranks", np.ndarray() as knots:
                return knots.take(np.searchsorted(np.arange(1, len(knots)) / len(knots), scaled))
        return scaled


PLAIN, LOG, SHARE, SQUARED = Scale("plain"), Scale("log"), Scale("share"), Scale("squared")
FISHER = Scale("fisher")  # for correlations
COUNT = Scale("log", 10)  # volumes vary by factors, and the offset keeps small counts about normal


@dataclass(slots=True)
class Level:
    """A metric that has a usual value, which is learned from the reference chunks."""

    variance: Numbers | None
    """Under sampling alone, on `scale`. None if unknown: the reference chunks' own spread stands in."""
    effect: Numbers = 0.0
    """The change in the metric that counts like a shift of one standard deviation."""
    scale: Scale = PLAIN
    reading: np.ndarray | None = None
    """What the reference chunks would read if they were new data, where that is not their value."""
    step: Numbers = 0.0
    """What a single row adds, which is always allowed for."""
    per: Numbers = 1.0
    """The metric divided by this has the usual value: the rows, for a total."""
    shift: Numbers = 0.0
    """How far the calendar moves each chunk's usual value, on `scale`."""
    only_rises: bool = False
    only_falls: bool = False
    least_reach: Numbers = 0.0
    """The smallest change that can alert, on `scale`."""
    beyond_chance: np.ndarray | bool = False
    """Chunks with something that sampling does not explain, however few rows have it."""

    beyond_variation: np.ndarray | bool = False
    """Chunks unlike any of the reference in kind, which its day-to-day variation does not excuse."""
    includes_variation: bool = False
    """The variance is that from chunk to chunk, so none is learned on top of it."""
    caution: float = 0.0
    """The most, on `scale`, that it gets of a sign's wider allowance for variation."""
    most_odd: float = MOST_ODD
    covers_three_sd: bool = False
    """The band is never narrower than the reference chunks' mean ± 3 sd."""


def share_level(trials: Numbers, effect: Numbers = 0.2, **fields: Any) -> Level:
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
