"""Ways to tell the changed rows of a column from the others."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from drift_tasks.engine.chunks.decoding import Categories
from drift_tasks.engine.explain.bins import Bins, Profile
from drift_tasks.engine.explain.dependence import Link
from drift_tasks.engine.numeric import NumericProfile

FEWEST_ROWS = 5
CUTS = np.array([0.004, 0.03, 0.15, 0.5, 0.85, 0.97, 0.996])
"""The ranks that part the grades of a shift."""
USUAL = np.diff(CUTS, prepend=0, append=1)
_UNLIKELY = 1e-3
_RARE_SIZE, _OTHER_UNIT, _FAR = 0.005, 2, 3
_JUMP_IN_SDS, _JUMP_IN_SPREADS = 1, 2.5


class Normal(NamedTuple):
    """What the baseline knows of a column."""

    bins: Bins
    counts: np.ndarray
    profile: Profile
    links: list[Link] | None
    """Those that lead to it, closest first; None if that is not known."""
    variation: float
    """The squared Hellinger distance that its chunks keep from the whole reference by nature."""


class Symptom(NamedTuple):
    """A grade for each row. With two grades, 1 is a broken row."""

    grades: np.ndarray
    usual: np.ndarray
    """Each grade's share, had nothing changed."""
    counted: np.ndarray
    """The rows that could show it. A missing value, for one, cannot be in another unit."""
    is_plain: bool = True
    """False if the broken rows may only be the tip of a change that has moved the others too."""

    def counts(self, rows: np.ndarray | bool = True) -> np.ndarray:
        return np.bincount(self.grades[rows & self.counted], minlength=len(self.usual))

    def distance(self, rows: np.ndarray | bool = True) -> tuple[float, int]:
        """Hellinger's from the usual, squared, and the number of rows. By chance, 8n times that is chi-squared."""
        n = int((counts := self.counts(rows)).sum())
        return float(1 - np.sqrt(counts / n * self.usual).sum()) if n else 0.0, n

    def by_chance(self, n: int) -> float:
        return float(chdtri(len(self.usual) - 1, _UNLIKELY) / (8 * max(n, 1)))

    def shows(self, rows: np.ndarray | bool = True) -> bool:
        distance, n = self.distance(rows)
        return distance > self.by_chance(n) and int(self.counts(rows)[1:].sum()) >= FEWEST_ROWS


def shift(places: np.ndarray, expected: np.ndarray, is_ordered: bool) -> Symptom:
    """Where each value falls among those that its row could have had (Dunn and Smyth 1996: quantile residuals).

    Levels are ordered by how much they have gained.
    """
    has_value, expected = places < expected.shape[1] - 1, expected[:, :-1]
    places = places * has_value
    if not is_ordered:
        gains = (np.bincount(places[has_value], minlength=expected.shape[1]) + 1) / (expected.sum(axis=0) + 1)
        order = np.argsort(gains, kind="stable")
        expected, places = expected[:, order], np.argsort(order)[places]
    running, row = expected.cumsum(axis=1), np.arange(len(places))
    below = running[row, places] - np.random.default_rng(0).random(len(places)) * expected[row, places]
    grades = CUTS.searchsorted(below / np.maximum(running[:, -1], 1e-30))
    return Symptom(grades, USUAL, has_value)


def signs(
    column: np.ndarray | Categories, places: np.ndarray, expected: np.ndarray, normal: Normal, metrics: Collection[str]
) -> Iterator[Symptom]:
    """Kinds of plainly broken value. `metrics` are those that alert."""
    missing = normal.bins.size - 1
    has_value = places != missing
    if "missing_rate" in metrics:
        usually, every = expected[:, missing], np.ones(len(places), bool)
        rose = 1 - has_value.mean() > normal.counts[missing] / normal.counts.sum()
        yield _either(~has_value, usually, every) if rose else _either(has_value, 1 - usually, every)
    if not (isinstance(column, np.ndarray) and isinstance(normal.profile, NumericProfile)):
        if "unseen_rate" in metrics:
            yield _either(places == missing - 1, expected[:, missing - 1], has_value)
        return
    if set(metrics) == {"missing_rate"} or not (normal.profile.n and has_value.any()):
        return
    never = np.zeros(len(places))
    if (is_apart := _apart(column, normal.bins)) is not None:
        yield _either(is_apart, never, has_value)._replace(is_plain=_is_far_from_the_others(column, is_apart))
    if (is_off := _in_another_unit(column, normal.profile)) is not None:
        yield _either(is_off, never, has_value & (column != 0))._replace(
            is_plain=_is_far_from_the_others(column, is_off)
        )
    if not {"zero_rate", "repeat_rate"}.isdisjoint(metrics):
        values, counts = np.unique(column[has_value], return_counts=True)
        below, up_to = normal.profile.below_and_up_to(values)
        gains = counts - (up_to - below) * counts.sum()
        most, *others = np.argsort(-gains)[:2]
        stands_out = gains[most] > 2 * gains[others].sum()
        if "zero_rate" in metrics and 0 in values:
            most, stands_out = values.searchsorted(0), True
        if stands_out:
            place = normal.bins.place(values[[most]])[0]
            part = (up_to - below)[most] * normal.counts[:-1].sum() / max(normal.counts[place], 1)
            yield _either(column == values[most], min(part, 1) * expected[:, place], has_value)


def _either(is_broken: np.ndarray, usually: np.ndarray, counted: np.ndarray) -> Symptom:
    """A row does not count if it was likely to be so anyway."""
    counted = counted & (usually < 0.5)
    return two_grades(is_broken, usually[counted].sum() / max(counted.sum(), 1), counted)


def two_grades(is_broken: np.ndarray, usual: float, counted: np.ndarray) -> Symptom:
    share = float(np.clip(usual, 1e-4, 0.5))
    return Symptom(is_broken.astype(np.intp), np.array([1 - share, share]), counted)


def jump(column: np.ndarray, expected: np.ndarray, normal: Normal, times: Sequence[np.ndarray]) -> Symptom | None:
    """Values that stand well apart from the chunk's own others at the same time, wherever those lie.

    That still tells in a column whose days differ by nature. `times` holds each row's steps of time.
    """
    assert isinstance(normal.profile, NumericProfile)
    has_value, marks = np.isfinite(column), normal.bins.marks
    if has_value.sum() < 6 * FEWEST_ROWS or len(marks) < 2:
        return None
    middles = np.concatenate([marks[:1], (marks[1:] + marks[:-1]) / 2, marks[-1:]])
    likely = expected[:, :-1] @ middles / expected[:, :-1].sum(axis=1)
    residuals = min((column[has_value], (column - likely)[has_value]), key=_spread)
    for steps in (steps[has_value] for steps in times):
        ordered = residuals[np.lexsort((residuals, steps))]
        sizes = np.bincount(steps)
        medians = ordered.take(sizes.cumsum() - (sizes + 1) // 2, mode="clip")
        residuals = min((residuals, residuals - medians[steps]), key=_spread)
    # The cut that leaves the least variance on its two sides (Otsu 1979), on values that no stray one stretches.
    values = np.sort(residuals)
    values = np.clip(values, *values[[len(values) // 50, -1 - len(values) // 50]])
    below = np.arange(1, len(values))
    cut = int(((values - values.mean()).cumsum()[:-1] ** 2 / (below * (len(values) - below))).argmax()) + 1
    low, high = values[:cut], values[cut:]
    if np.median(high) - np.median(low) < max(
        _JUMP_IN_SDS * normal.profile.sd, _JUMP_IN_SPREADS * _spread(max(low, high, key=len))
    ):
        return None
    is_apart = np.zeros(len(column), bool)
    is_apart[has_value] = (residuals >= high[0]) == (len(high) < len(low))
    return _either(is_apart, np.zeros(len(column)), has_value)


def _spread(values: np.ndarray) -> float:
    """The median absolute deviation, as a standard deviation."""
    return float(1.48 * np.median(abs(values - np.median(values))))


def _is_far_from_the_others(column: np.ndarray, chosen: np.ndarray) -> bool:
    """Whether the chosen values are of another sign or size than all others but a few."""
    own, others = column[chosen & np.isfinite(column)], column[~chosen & np.isfinite(column)]
    if not (len(own) and len(others)):
        return False
    if np.ptp(own) == 0:
        return True
    small, large = sorted((abs(own), abs(others)), key=np.median)
    return bool(np.quantile(large, 0.02) > _FAR * np.quantile(small, 0.98))


def _in_another_unit(column: np.ndarray, profile: NumericProfile) -> np.ndarray | None:
    """Values that are far smaller or larger than nearly all of the reference's, zeros aside."""
    sizes, counts = abs(profile.values[profile.values != 0]), profile.counts[profile.values != 0]
    if not len(sizes):
        return None
    order = np.argsort(sizes)
    small, large = sizes[
        order[counts[order].cumsum().searchsorted(np.array([_RARE_SIZE, 1 - _RARE_SIZE]) * counts.sum())]
    ]
    sides = [(column != 0) & (abs(column) < small / _OTHER_UNIT), abs(column) > large * _OTHER_UNIT]
    side = max(sides, key=np.count_nonzero)
    return side if side.mean() > 3 * _RARE_SIZE else None


def _apart(column: np.ndarray, bins: Bins) -> np.ndarray | None:
    """Values outside the reference's bulk that a wide gap parts from the others, as a sentinel or another unit."""
    values = np.sort(column[np.isfinite(column)])
    if len(values) < 2 * FEWEST_ROWS or len(bins.marks) < 5:
        return None
    low, high = bins.marks[2], bins.marks[-2]
    gaps, best, found = np.diff(values), 1.0, None
    for is_above in (True, False):
        outside = values[1:] > high if is_above else values[:-1] < low
        others = np.where(is_above, values[:-1] - values[0], values[-1] - values[1:])
        sizes = np.arange(1, len(values))
        usable = outside & (np.minimum(sizes, len(values) - sizes) >= FEWEST_ROWS)
        usable &= (sizes if is_above else len(values) - sizes) >= 0.3 * len(values)
        widths = np.where(usable, gaps / np.maximum(others, (high - low) / 10), 0)
        if widths.max() > best:
            best, place = widths.max(), int(widths.argmax())
            found = column > values[place] if is_above else column <= values[place]
    return found


def natural_variation(by_chunk: np.ndarray) -> float:
    """From a column's counts, indexed [chunk, bin]: the distance that nine chunks in ten keep within."""
    by_chunk = by_chunk[:, :-1][by_chunk[:, :-1].sum(axis=1) > 0]
    if len(by_chunk) < 2:
        return 0.0
    n, usual = by_chunk.sum(axis=1, keepdims=True), by_chunk.sum(axis=0) / by_chunk.sum()
    distances = 1 - np.sqrt(by_chunk / n * usual).sum(axis=1)
    by_chance = np.minimum(1 / (8 * n), usual / 2).sum(axis=1)
    return max(float(np.quantile(distances - by_chance, 0.9)), 0.0)
