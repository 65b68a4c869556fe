"""In which rows one column changed: a slice, or everywhere."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from drift_tasks.engine.explain.bins import Bins, Profile, Sample
from drift_tasks.engine.explain.causes import Slice
from drift_tasks.engine.explain.conditions import Axis
from drift_tasks.engine.explain.dependence import Link, chances, main_partner
from drift_tasks.engine.explain.search import FEWEST_ROWS, Found, Search
from drift_tasks.engine.numeric import NumericProfile

_CUTS = np.array([0.004, 0.03, 0.15, 0.5, 0.85, 0.97, 0.996])
_USUAL = np.diff(_CUTS, prepend=0, append=1)
_FEWEST_TO_SEARCH = 30
_UNLIKELY = 1e-3
_LEFT_OVER = 0.15
"""How much of a slice's change the other rows may hold between them."""
_RATE_OUTSIDE = 0.2
_BEYOND_NATURE = 2.5
_CLOSE_LINK = 0.1
_MOST_ROWS = 0.5
_RARE_SIZE, _OTHER_UNIT = 0.005, 2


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
    """One way to tell the changed rows: a grade for each, and each grade's share had nothing changed."""

    grades: np.ndarray
    usual: np.ndarray

    def distance(self, rows: np.ndarray | slice = slice(None)) -> tuple[float, int]:
        """Hellinger's from the usual, squared, and the number of rows. By chance, 8n times that is chi-squared."""
        counts = np.bincount(self.grades[rows], minlength=len(self.usual))
        return float(1 - np.sqrt(counts / counts.sum() * self.usual).sum()), int(counts.sum())

    def by_chance(self, n: int) -> float:
        return float(chdtri(len(self.usual) - 1, _UNLIKELY) / (8 * n))

    def shows(self, rows: np.ndarray | slice = slice(None)) -> bool:
        distance, n = self.distance(rows)
        return distance > self.by_chance(n) and int(np.count_nonzero(self.grades[rows])) >= FEWEST_ROWS


def locate(
    name: str,
    sample: Sample,
    n_rows: int,
    normal: Normal,
    metrics: Collection[str],
    axes: Sequence[Axis],
    suspects: set[str],
) -> Slice:
    """`metrics` are those that alert on the column, and `n_rows` is the size of the chunk."""
    if len(sample) < _FEWEST_TO_SEARCH:
        return Slice(name, "unknown", "the chunk is too small")
    everywhere, unclear = (
        Slice(name, "everywhere", "everywhere"),
        Slice(name, "unknown", "too few rows show the change"),
    )
    column = sample.column(name)
    places, expected = normal.bins.place(column), chances(sample, normal.counts, normal.links or [])

    def described(found: Found) -> Slice:
        conditions = sorted(found.conditions, key=lambda one: axes.index(one.axis))
        words, where = " and ".join(one.words() for one in conditions), " AND ".join(one.sql() for one in conditions)
        share = float(found.rows().mean())
        return Slice(name, "slice", words, where, round(share, 4), round(share * n_rows))

    # Values that are plainly broken tell the most, whatever the column's other values do.
    if signs := [sign for sign in _signs(column, places, expected, normal, metrics) if sign.shows()]:
        sign = max(signs, key=lambda sign: sign.distance()[0])
        found = Search(*sign, axes, suspects).best()
        return described(found) if found and _holds_the_broken(sign, found.rows()) else everywhere
    if set(metrics) == {"missing_rate"}:
        return unclear

    shifted = _grades(places, expected, normal.bins.is_ordered)
    if normal.links:
        alone = _grades(places, chances(sample, normal.counts, []), normal.bins.is_ordered)
        if alone.shows() and shifted.distance()[0] < _LEFT_OVER * alone.distance()[0]:
            return Slice(name, "everywhere", f"everywhere, in step with {main_partner(sample, normal.links)[0]}")
    if not shifted.shows():
        return unclear
    if not (found := Search(*shifted, axes, suspects).best()):
        return everywhere
    if _holds_the_shift(shifted, found, normal):
        return described(found)
    if normal.links is None:
        return Slice(name, "unknown", "the baseline does not know how this column goes with the others")
    return everywhere if shifted.shows(~found.rows()) else Slice(name, "unknown", "no slice stands out clearly")


def _holds_the_broken(sign: Symptom, rows: np.ndarray) -> bool:
    inside, outside = (sign.grades[side].mean() - sign.usual[1] for side in (rows, ~rows))
    return bool(outside <= _RATE_OUTSIDE * inside and outside * (~rows).sum() <= inside * rows.sum() / 2)


def _holds_the_shift(shifted: Symptom, found: Found, normal: Normal) -> bool:
    """A change that is everywhere also shows more in some rows than in others. But it leaves none as they were."""
    rows = found.rows()
    (inside, n_inside), (outside, n_outside) = shifted.distance(rows), shifted.distance(~rows)
    # Such a change shows most unevenly along the columns that this one goes with.
    partners = {link.x for link in normal.links or () if link.strength > _CLOSE_LINK}
    is_doubtful = rows.mean() > _MOST_ROWS or any(one.axis.name in partners for one in found.conditions)
    if is_doubtful:
        return (
            n_outside >= len(rows) / 10
            and outside < shifted.by_chance(n_outside) + inside / 50
            and inside > _BEYOND_NATURE * normal.variation
        )
    left_over = n_outside * (outside - normal.variation - shifted.by_chance(n_outside))
    return left_over <= _LEFT_OVER * n_inside * inside and inside > _BEYOND_NATURE * max(normal.variation, outside)


def _grades(places: np.ndarray, expected: np.ndarray, is_ordered: bool) -> Symptom:
    """Where each value falls among those that its row could have had (Dunn and Smyth 1996: quantile residuals).

    Levels are ordered by how much they have gained. A missing value, which has a symptom of its own, falls anywhere.
    """
    is_missing, expected = places == expected.shape[1] - 1, expected[:, :-1]
    places = np.where(is_missing, 0, places)
    if not is_ordered:
        gains = (np.bincount(places[~is_missing], minlength=expected.shape[1]) + 1) / (expected.sum(axis=0) + 1)
        order = np.argsort(gains, kind="stable")
        expected, places = expected[:, order], np.argsort(order)[places]
    chance = np.random.default_rng(0).random(len(places))
    running, row = expected.cumsum(axis=1), np.arange(len(places))
    ranks = (running[row, places] - chance * expected[row, places]) / np.maximum(running[:, -1], 1e-30)
    return Symptom(_CUTS.searchsorted(np.where(is_missing, chance, ranks)), _USUAL)


def _signs(
    column: object, places: np.ndarray, expected: np.ndarray, normal: Normal, metrics: Collection[str]
) -> Iterator[Symptom]:
    """Kinds of broken value, each of which parts the rows in two."""
    missing = normal.bins.size - 1
    if "missing_rate" in metrics:
        is_missing, usually = places == missing, expected[:, missing]
        rose = is_missing.mean() > normal.counts[missing] / normal.counts.sum()
        yield _either(is_missing, usually) if rose else _either(~is_missing, 1 - usually)
    if not (isinstance(column, np.ndarray) and isinstance(normal.profile, NumericProfile)):
        if "unseen_rate" in metrics:
            yield _either(places == missing - 1, expected[:, missing - 1])
        return
    if set(metrics) == {"missing_rate"} or not (normal.profile.n and np.isfinite(column).any()):
        return
    never = np.zeros(len(places))
    if (is_apart := _apart(column, normal.bins)) is not None:
        yield _either(is_apart, never)
    if (is_off := _in_another_unit(column, normal.profile)) is not None:
        yield _either(is_off, never)
    if not {"zero_rate", "repeat_rate"}.isdisjoint(metrics):
        values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
        below, up_to = normal.profile.below_and_up_to(values)
        gains = counts - (up_to - below) * counts.sum()
        most, *others = np.argsort(-gains)[:2]
        if gains[most] > 2 * gains[others].sum() or (values[most] == 0 and "zero_rate" in metrics):
            place = normal.bins.place(values[[most]])[0]
            part = (up_to - below)[most] * normal.counts[:-1].sum() / max(normal.counts[place], 1)
            yield _either(column == values[most], min(part, 1) * expected[:, place])


def _either(is_broken: np.ndarray, usually: np.ndarray) -> Symptom:
    """A row does not count if it was likely to be so anyway."""
    is_telling = usually < 0.5
    usual = float(np.clip(np.mean(usually * is_telling), 1e-4, 0.5))
    return Symptom((is_broken & is_telling).astype(np.intp), np.array([1 - usual, usual]))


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
