"""In which rows one column changed: a slice, or everywhere."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from drift_tasks.engine.explain.bins import BinnedRows
from drift_tasks.engine.explain.causes import Slice
from drift_tasks.engine.explain.conditions import Axis, Numbers
from drift_tasks.engine.explain.dependence import chances, main_partner
from drift_tasks.engine.explain.faults import faults
from drift_tasks.engine.explain.jumps import jump
from drift_tasks.engine.explain.search import Candidate, Search
from drift_tasks.engine.explain.symptoms import FEWEST_ROWS, Expectation, Fault, Shift
from drift_tasks.engine.kinds.base import Marked

_FEWEST_TO_SEARCH, _FAULTS_TRIED = 30, 3
_HINT, _CLEAR, _PLAIN_ROW = 2, 15, 4
"""Log likelihood ratios: to look for a fault's rows, to believe in it, and of a row that is broken beyond doubt."""
_LEFT_OVER = 0.15
"""How much of a slice's change the other rows may hold between them."""
_RATE_OUTSIDE, _PURE, _NEARLY_PURE = 0.2, 0.9, 0.75
_BEYOND_NATURE = 2.5
_FAINT_LINK, _CLOSE_LINK, _NEARLY_A_COPY = 0.02, 0.1, 0.3
_MOST_ROWS = 0.5
_SLIGHT, _GROSS, _VAST = 0.03, 0.1, 0.45
"""Distances: those of a shift by about 0.5, 1 and 2 standard deviations."""
_TOO_FEW = "too few rows show the change"


class Suspected(NamedTuple):
    """A fault, and the rows that have the most of it."""

    fault: Fault
    found: Candidate | None

    @property
    def evidence(self) -> float:
        return self.fault.evidence() + (self.found.score if self.found else 0)

    def slice(self) -> Candidate | None:
        """Those rows, if the others have little of it."""
        if not self.found:
            return None
        fault, rows = self.fault, self.found.rows()
        (inside, n_inside), (outside, n_outside) = ((fault.rate(one), fault.counts(one).sum()) for one in (rows, ~rows))
        is_pure = inside >= _PURE
        is_rest = rows.mean() <= _MOST_ROWS or n_outside >= len(rows) * (0.05 if is_pure else 0.2)
        is_most = outside * n_outside <= inside * n_inside * (2 if is_pure else 0.5)
        is_sure = is_pure or self.found.score > _CLEAR
        return self.found if is_rest and is_most and is_sure and outside <= _RATE_OUTSIDE * inside else None


@dataclass
class Locator:
    """For one column, or with an empty name for a model's errors."""

    name: str
    n_rows: int
    """Of the whole chunk."""
    axes: Sequence[Axis]
    suspects: set[str]
    """The axes that have changed themselves."""
    values: np.ndarray | None = None
    """The column's numbers, if their medians may be told."""

    def of_values(self, sample: BinnedRows, normal: Expectation, metrics: Collection[str]) -> Slice:
        """`metrics` are those that alert on the column. The plainest sign that it shows decides."""
        if len(sample) < _FEWEST_TO_SEARCH:
            return self._unknown("the chunk is too small")
        column, links = sample.column(self.name), normal.links
        places, expected = normal.bins.place(column), chances(sample, normal.counts, links or [])
        shift, alone = (
            Shift.of(places, each, normal.bins.is_ordered) for each in (expected, chances(sample, normal.counts, []))
        )
        judge = _Judge(shift, normal, bool(metrics) or alone.shows())

        if suspected := self._likeliest(faults(column, places, expected, normal, metrics)):
            found = suspected.slice()
            if found and judge.is_all_of_it(suspected, found):
                return self._described(found)
            if metrics and not found and suspected.fault.evidence() > max(_CLEAR, judge.evidence):
                return self._everywhere()
        if set(metrics) == {"missing_rate"}:
            return self._unknown(_TOO_FEW)
        if links is None:  # every relation that it has would pass for a slice
            return self._unknown("the baseline does not know how this column goes with the others")

        # Columns that go together also move together. Then the far values of one mark those of the other, everywhere.
        moved = self.suspects & judge.partners(_FAINT_LINK)
        axes = [axis for axis in self.axes if axis.name not in moved]
        apart = jump(column, expected, normal, sample.order) if isinstance(column, np.ndarray) else None
        if apart and (found := self._pure(apart, axes)) and judge.bears_out(found):
            return self._described(found)

        if links and alone.shows() and shift.distance()[0] < _LEFT_OVER * alone.distance()[0]:
            return self._everywhere(f", in step with {main_partner(sample, links)[0]}")
        if not shift.shows():
            return self._unknown(_TOO_FEW)
        found = Search(shift, axes, self.suspects).best(judge.leaves_little)
        if found and judge.holds_the_shift(found):
            return self._described(found)
        if found and not shift.shows(~found.rows()):
            return self._unknown("no slice stands out clearly")
        if shift.distance()[0] < normal.variation:
            return self._unknown("the column varies this much by nature")
        return self._everywhere()

    def of_marked(self, marked: Marked | None) -> Slice:
        """For a column whose kind marks the rows itself, such as text."""
        if marked is None:
            return self._unknown("this change does not show in single rows")
        fault = Fault.marked(marked.is_marked, min(marked.usual, 0.5), marked.counted)
        suspected = self._likeliest([fault]) if marked.counted.sum() >= _FEWEST_TO_SEARCH else None
        if not suspected or suspected.evidence < _CLEAR / 2:
            return self._unknown(_TOO_FEW)
        return self._described(found) if (found := suspected.slice()) else self._everywhere()

    def of_errors(self, surprise: Shift) -> Slice | None:
        """Where a model errs more than its inputs lead one to expect. None if these rows do not show that."""
        if not surprise.shows():
            return None
        found = Search(surprise, self.axes, self.suspects).best()
        if not found:
            return self._everywhere()
        (inside, n_inside), (outside, n_outside) = (surprise.distance(rows) for rows in (found.rows(), ~found.rows()))
        holds_it = n_outside * (outside - surprise.by_chance(n_outside)) <= _LEFT_OVER * n_inside * inside
        if holds_it and found.rows().mean() <= _MOST_ROWS and inside > _BEYOND_NATURE * outside:
            return self._described(found)
        return self._everywhere() if surprise.shows(~found.rows()) else None

    def _likeliest(self, possible: Iterable[Fault]) -> Suspected | None:
        hinted = sorted((one for one in possible if one.evidence() > _HINT), key=lambda one: -one.evidence())
        tried = (Suspected(one, Search(one, self.axes, self.suspects).best()) for one in hinted[:_FAULTS_TRIED])
        return max(tried, key=lambda one: one.evidence, default=None)

    def _pure(self, marked: Fault, axes: Sequence[Axis]) -> Candidate | None:
        """The slice that is nearly the same as the marked rows."""
        least = _NEARLY_PURE * marked.counts()[-1]
        found = Search(marked, axes, self.suspects).best(lambda rows: bool(marked.counts(rows)[-1] >= 0.8 * least))
        inside = marked.counts(found.rows() if found else False)
        return found if inside[-1] >= max(_NEARLY_PURE * inside.sum(), least) else None

    def _described(self, found: Candidate) -> Slice:
        conditions = sorted(found.conditions, key=lambda one: self.axes.index(one.axis))
        words, where = " and ".join(one.words() for one in conditions), " AND ".join(one.sql() for one in conditions)
        share = float(found.rows().mean())
        medians = None if self.values is None else _medians(self.values, found.rows())
        return Slice(
            self.name, "slice", words, where, round(share, 4), round(share * self.n_rows), round(found.score), medians
        )

    def _everywhere(self, how: str = "") -> Slice:
        return Slice(self.name, "everywhere", f"everywhere{how}")

    def _unknown(self, why: str) -> Slice:
        return Slice(self.name, "unknown", why)


def _medians(values: np.ndarray, rows: np.ndarray) -> list[float] | None:
    """In the rows and in the others, if the first is not among the others' usual values."""
    inside, outside = (values[side & np.isfinite(values)] for side in (rows, ~rows))
    if min(len(inside), len(outside)) < FEWEST_ROWS:
        return None
    low, middle, high = np.quantile(outside, [0.15, 0.5, 0.85])
    return None if low <= (own := np.median(inside)) <= high else [float(f"{one:.4g}") for one in (own, middle)]


@dataclass
class _Judge:
    """Holds a slice against how far its rows, and the others, are from what the reference leads one to expect.

    A change that is everywhere also shows more in some rows than in others. But it leaves none as they were.
    """

    shift: Shift
    normal: Expectation
    has_moved: bool
    """Whether the column has changed as a whole."""

    @cached_property
    def evidence(self) -> float:
        """Half of the log likelihood ratio for any change beyond the column's nature."""
        distance, n = self.shift.distance()
        return 2 * n * (distance - self.normal.variation)

    def partners(self, strength: float) -> set[str]:
        return {link.x for link in self.normal.links or () if link.strength > strength}

    def is_all_of_it(self, suspected: Suspected, found: Candidate) -> bool:
        """Rather than the tip of a change that has moved the other rows too."""
        fault, rows = suspected.fault, found.rows()
        is_plain = fault.is_of_nulls or fault.evidence(rows) > _PLAIN_ROW * fault.counts(rows).sum()
        is_most = suspected.evidence > self.evidence or fault.rate(rows) >= _PURE
        return suspected.evidence > _CLEAR and (
            is_plain or (is_most and self._is_usual(~rows) and not self._is_misfit(found))
        )

    def bears_out(self, found: Candidate) -> bool:
        """Values that stand apart may be the column's nature, above all along the columns that it goes with."""
        rows = found.rows()
        inside, outside = self.shift.distance(rows)[0], self.shift.distance(~rows)[0]
        if self._is_on(found, _NEARLY_A_COPY):
            return inside > max(_VAST, 1.5 * outside)
        if all(isinstance(one.axis, Numbers) and one.axis.is_time for one in found.conditions):
            return inside > outside + _GROSS  # any two jumps have a time between them
        return self._is_usual(~rows) or not self._is_on(found, _CLOSE_LINK)

    def leaves_little(self, rows: np.ndarray) -> bool:
        """Whether the other rows have changed much less than all. A slice's first condition must do that already."""
        shift = self.shift
        outside, n = shift.distance(~rows)
        could_be_clear = shift.distance(rows)[0] > _SLIGHT / 3
        return could_be_clear and outside < 0.6 * shift.distance()[0] + self.normal.variation + shift.by_chance(n)

    def holds_the_shift(self, found: Candidate) -> bool:
        rows, variation = found.rows(), self.normal.variation
        (inside, n_inside), (outside, n_outside) = self.shift.distance(rows), self.shift.distance(~rows)
        beyond_chance = outside - self.shift.by_chance(n_outside)
        if inside <= max(min(_BEYOND_NATURE * variation, _VAST), _BEYOND_NATURE * outside, _SLIGHT) or self._is_misfit(
            found
        ):
            return False
        if rows.mean() > _MOST_ROWS:
            return n_outside >= len(rows) / 4 and beyond_chance < inside / 50
        if self._is_on(found, _CLOSE_LINK):
            return beyond_chance < inside / (10 if inside > _VAST else 50)
        return n_outside * (beyond_chance - variation) <= _LEFT_OVER * n_inside * inside

    def _is_misfit(self, found: Candidate) -> bool:
        """A few bins of a few partners never tell exactly what to expect, so some of their rows always look odd."""
        return not self.has_moved and self._is_on(found, _FAINT_LINK)

    def _is_usual(self, rows: np.ndarray) -> bool:
        distance, n = self.shift.distance(rows)
        return self.normal.links is not None and distance < self.normal.variation + self.shift.by_chance(n) + _GROSS

    def _is_on(self, found: Candidate, strength: float) -> bool:
        return any(one.axis.name in self.partners(strength) for one in found.conditions)
