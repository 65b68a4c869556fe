"""In which rows one column changed: a slice, or everywhere."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from drift_tasks.engine.explain.bins import Sample
from drift_tasks.engine.explain.causes import Slice
from drift_tasks.engine.explain.conditions import Axis, Numbers
from drift_tasks.engine.explain.dependence import chances, main_partner
from drift_tasks.engine.explain.search import Found, Search
from drift_tasks.engine.explain.symptoms import Normal, Symptom, jump, shift, signs, two_grades
from drift_tasks.engine.kinds.base import Marked

_FEWEST_TO_SEARCH = 30
_LEFT_OVER = 0.15
"""How much of a slice's change the other rows may hold between them."""
_RATE_OUTSIDE = 0.2
_BEYOND_NATURE = 2.5
_FAINT_LINK, _CLOSE_LINK, _NEARLY_A_COPY = 0.02, 0.1, 0.3
_MOST_ROWS = 0.5
_SLIGHT, _GROSS = 0.03, 0.1
"""Distances: those of a shift by about 0.5 and 1 standard deviation."""
_PURE = 0.75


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
    everywhere = Slice(name, "everywhere", "everywhere")
    unclear = Slice(name, "unknown", "too few rows show the change")
    column = sample.column(name)
    places, expected = normal.bins.place(column), chances(sample, normal.counts, normal.links or [])

    described = partial(_described, name, n_rows, axes)
    shifted = shift(places, expected, normal.bins.is_ordered)
    # Values that are plainly broken tell the most, whatever the column's other values do.
    if shown := [sign for sign in signs(column, places, expected, normal, metrics) if sign.shows()]:
        sign = max(shown, key=lambda sign: (sign.distance()[0], sign.is_plain))
        found = Search(sign, axes, suspects).best()
        if not (found and _holds_the_broken(sign, found.rows())):
            return everywhere
        is_sure = sign.is_plain or normal.links is None or _is_rest_usual(shifted, found, normal)
        return described(found) if is_sure else everywhere
    if set(metrics) == {"missing_rate"}:
        return unclear

    if normal.links:
        alone = shift(places, chances(sample, normal.counts, []), normal.bins.is_ordered)
        if alone.shows() and shifted.distance()[0] < _LEFT_OVER * alone.distance()[0]:
            return Slice(name, "everywhere", f"everywhere, in step with {main_partner(sample, normal.links)[0]}")
    if not shifted.shows():
        return unclear
    # Columns that go together also move together. Then the far values of one mark those of the other, everywhere.
    moved = suspects & {link.x for link in normal.links or () if link.strength > _FAINT_LINK}
    others = [axis for axis in axes if axis.name not in moved]
    found = Search(shifted, others, suspects).best(partial(_leaves_little, shifted, normal))
    if found and _holds_the_shift(shifted, found, normal):
        return described(found)
    if normal.links is None:
        return Slice(name, "unknown", "the baseline does not know how this column goes with the others")
    pure = _jumped(column, expected, normal, others, suspects) if isinstance(column, np.ndarray) else None
    if pure and (_is_rest_usual(shifted, pure, normal) or not _is_on_partners(pure, normal)):
        return described(pure)
    if found and not shifted.shows(~found.rows()):
        return Slice(name, "unknown", "no slice stands out clearly")
    if shifted.distance()[0] < normal.variation:
        return Slice(name, "unknown", "the column varies this much by nature")
    return everywhere


def locate_marked(name: str, marked: Marked | None, n_rows: int, axes: Sequence[Axis], suspects: set[str]) -> Slice:
    """For a column whose kind marks the rows itself, such as text."""
    if marked is None:
        return Slice(name, "unknown", "this change does not show in single rows")
    sign = two_grades(marked.is_marked, marked.usual, marked.counted)
    if marked.counted.sum() < _FEWEST_TO_SEARCH or not sign.shows():
        return Slice(name, "unknown", "too few rows show the change")
    found = Search(sign, axes, suspects).best()
    if found and _holds_the_broken(sign, found.rows()):
        return _described(name, n_rows, axes, found)
    return Slice(name, "everywhere", "everywhere")


def locate_errors(surprise: Symptom, n_rows: int, axes: Sequence[Axis]) -> Slice | None:
    """Where a model errs more than its inputs lead one to expect. None if it does not, as far as these rows show."""
    if not surprise.shows():
        return None
    found = Search(surprise, axes, set()).best()
    if not found:
        return Slice("", "everywhere", "everywhere")
    (inside, n_inside), (outside, n_outside) = (surprise.distance(rows) for rows in (found.rows(), ~found.rows()))
    holds_it = n_outside * (outside - surprise.by_chance(n_outside)) <= _LEFT_OVER * n_inside * inside
    if holds_it and found.rows().mean() <= _MOST_ROWS and inside > _BEYOND_NATURE * outside:
        return _described("", n_rows, axes, found)
    return Slice("", "everywhere", "everywhere") if surprise.shows(~found.rows()) else None


def _described(name: str, n_rows: int, axes: Sequence[Axis], found: Found) -> Slice:
    conditions = sorted(found.conditions, key=lambda one: axes.index(one.axis))
    words, where = " and ".join(one.words() for one in conditions), " AND ".join(one.sql() for one in conditions)
    share = float(found.rows().mean())
    return Slice(name, "slice", words, where, round(share, 4), round(share * n_rows))


def _jumped(
    column: np.ndarray, expected: np.ndarray, normal: Normal, axes: Sequence[Axis], suspects: set[str]
) -> Found | None:
    """A long tail also stands apart, and a column that is nearly a copy would mark its rows. So that one is no axis."""
    times = [axis.codes for axis in axes if isinstance(axis, Numbers) and axis.is_time]
    if not (symptom := jump(column, expected, normal, times)):
        return None
    copies = {link.x for link in normal.links or () if link.strength > _NEARLY_A_COPY}
    others = [axis for axis in axes if not (isinstance(axis, Numbers) and axis.name in copies)]
    least = _PURE * symptom.counts()[1]
    found = Search(symptom, others, suspects).best(lambda rows: bool(symptom.counts(rows)[1] >= 0.8 * least))
    inside = symptom.counts(found.rows() if found else False)
    return found if inside[1] >= max(_PURE * inside.sum(), least) else None


def _holds_the_broken(sign: Symptom, rows: np.ndarray) -> bool:
    sides = sign.counts(rows), sign.counts(~rows)
    inside, outside = (counts[1] - sign.usual[1] * counts.sum() for counts in sides)
    is_rest = rows.mean() <= _MOST_ROWS or sides[1].sum() >= len(rows) / 20
    return bool(
        is_rest and outside / sides[1].sum() <= _RATE_OUTSIDE * inside / sides[0].sum() and outside <= inside / 2
    )


def _leaves_little(shifted: Symptom, normal: Normal, rows: np.ndarray) -> bool:
    """Whether the other rows have changed much less than all. A slice's first condition must do that already."""
    outside, n = shifted.distance(~rows)
    could_be_clear = shifted.distance(rows)[0] > _SLIGHT / 3
    return could_be_clear and outside < 0.6 * shifted.distance()[0] + normal.variation + shifted.by_chance(n)


def _is_rest_usual(shifted: Symptom, found: Found, normal: Normal) -> bool:
    outside, n = shifted.distance(~found.rows())
    return outside < _BEYOND_NATURE * normal.variation + shifted.by_chance(n) + _GROSS


def _is_on_partners(found: Found, normal: Normal) -> bool:
    """A change that is everywhere shows most unevenly along the columns that this one goes with."""
    partners = {link.x for link in normal.links or () if link.strength > _CLOSE_LINK}
    return any(one.axis.name in partners for one in found.conditions)


def _holds_the_shift(shifted: Symptom, found: Found, normal: Normal) -> bool:
    """A change that is everywhere also shows more in some rows than in others. But it leaves none as they were."""
    rows = found.rows()
    (inside, n_inside), (outside, n_outside) = shifted.distance(rows), shifted.distance(~rows)
    beyond_chance = outside - shifted.by_chance(n_outside)
    if inside <= max(_BEYOND_NATURE * max(normal.variation, outside), _SLIGHT):
        return False
    if rows.mean() > _MOST_ROWS or _is_on_partners(found, normal):
        return n_outside >= len(rows) / 10 and beyond_chance < inside / 50
    return n_outside * (beyond_chance - normal.variation) <= _LEFT_OVER * n_inside * inside
