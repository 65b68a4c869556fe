"""Finds the conjunction of conditions whose rows differ the most from all others.

Each row has a grade, which would be spread alike everywhere had nothing changed. A slice scores the log likelihood
ratio of one spread of grades inside it and another outside, against one for all, less what it costs to describe.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from drift_tasks.engine.explain.bins import crossed
from drift_tasks.engine.explain.conditions import Among, Axis, Between, Condition, Levels, Missing, Numbers
from drift_tasks.engine.explain.symptoms import FEWEST_ROWS, Symptom

_DEPTH, _BEAM, _SCREENED_AXES, _MOST_LEVELS = 3, 4, 10, 20
_MOST_AXES = 60
_WORTH_A_CONDITION = 0.04
"""Of the score. However many rows there are, a condition that adds less only trims the edges."""
_WORTH_FOLLOWING = 0.3
"""Of the best score so far."""
_HANDICAP = 0.85


class Candidate(NamedTuple):
    score: float
    conditions: tuple[Condition, ...]

    def rows(self) -> np.ndarray:
        return np.logical_and.reduce([one.rows() for one in self.conditions])


class Search:
    def __init__(self, symptom: Symptom, axes: Sequence[Axis], suspects: set[str]) -> None:
        """The suspects are axes that have changed themselves."""
        self._symptom, self._axes, self._suspects = symptom, axes, suspects
        self._grades, self._total = symptom.grades, symptom.counts()
        self._n = int(self._total.sum())
        self._surprise = symptom.fitted(self._total)
        self._leads = symptom.leads
        self._weights = self._leads[self._grades]
        self._cost_of_an_axis = 1 + math.log(max(len(axes), 1))
        if len(axes) > _MOST_AXES:
            self._axes = [axis for _, axis in self._screened(axes, np.flatnonzero(symptom.counted))[:_MOST_AXES]]

    def best(self, is_promising: Callable[[np.ndarray], bool] = lambda rows: True) -> Candidate | None:
        """By a beam search, in which each conjunction's earlier conditions are fitted again to its last.

        It ends early if the rows of none of the best single conditions are promising.
        """
        beam, seen = [Candidate(0.0, ())], []
        for depth in range(_DEPTH):
            longer = [
                one for start in beam for one in self._extensions(start.conditions) if _merit(one) > _merit(start)
            ]
            longer = sorted(longer, key=lambda one: -one.score)[:_BEAM]
            longer = [one for one in longer if one.score > _WORTH_FOLLOWING * longer[0].score]
            if depth == 0 and not any(is_promising(one.rows()) for one in longer):
                return None
            distinct = {frozenset(one.conditions): one for one in map(self._refitted, longer)}
            beam = sorted(distinct.values(), key=lambda one: -one.score)
            seen += beam
        best = max((self._sharpened(one) for one in sorted(seen, key=lambda one: -one.score)[:_BEAM]), key=_merit)
        shorter = (self._sharpened(self._refitted(self._scored(rest))) for rest in _each_without(best) if rest)
        best = max([best, *shorter], key=_merit)
        return best if best.score > 0 else None

    def _rows(self, conditions: Sequence[Condition]) -> np.ndarray:
        return np.logical_and.reduce([self._symptom.counted, *(one.rows() for one in conditions)])

    def _extensions(self, given: tuple[Condition, ...]) -> list[Candidate]:
        inside = np.flatnonzero(self._rows(given))
        axes = [axis for axis in self._axes if all(axis is not one.axis for one in given)]
        if len(axes) > _SCREENED_AXES:
            axes = [axis for signal, axis in self._screened(axes, inside)[:_SCREENED_AXES] if signal > 2]
        return [self._extended(given, inside, axis) for axis in axes]

    def _screened(self, axes: Sequence[Axis], inside: np.ndarray) -> list[tuple[float, Axis]]:
        """By how unevenly the surprising grades lie along them among these rows, the most first."""
        weights = self._weights[inside] - self._weights[inside].mean()
        weights /= weights.std() or 1
        return sorted(((_unevenness(axis.codes[inside], weights), axis) for axis in axes), key=lambda pair: -pair[0])

    def _refitted(self, found: Candidate) -> Candidate:
        for condition in found.conditions[:-1] if len(found.conditions) > 1 else found.conditions:
            others = tuple(one for one in found.conditions if one is not condition)
            other = self._extended(others, np.flatnonzero(self._rows(others)), condition.axis, found.conditions)
            found = max(found, other, key=lambda one: one.score)
        return found

    def _extended(
        self, given: tuple[Condition, ...], inside: np.ndarray, axis: Axis, like: Sequence[Condition] = ()
    ) -> Candidate:
        """With the best condition on this axis. Levels are tried in the order of their likeness to a slice."""
        counts = crossed(axis.codes[inside], self._grades[inside], (axis.size, len(self._total)))
        steps = counts[:-2]
        if isinstance(axis, Levels):
            sizes = steps.sum(axis=1)
            weights = self._evidence(self._rows(like)) if like else self._leads
            means = (steps @ weights + weights @ counts.sum(axis=0) / max(len(inside), 1)) / (sizes + 1)
            order = np.argsort(np.where(sizes, -means, np.inf), kind="stable")[:_MOST_LEVELS]
            tried, choices = steps[order].cumsum(axis=0), np.arange(1, len(order) + 1)
        else:
            running = np.vstack([np.zeros_like(self._total), steps.cumsum(axis=0)])
            first, end = _ranges(len(steps))
            tried, choices = running[end] - running[first], (first > 0).astype(int) + (end < len(steps))
        costs = self._cost(axis, np.append(choices, 1)) + sum(map(self._cost_of, given))
        scores = self._gains(np.vstack([tried, counts[-1]])) - costs
        best = int(scores.argmax())
        condition: Condition
        if best == len(tried):
            condition = Missing(axis)
        elif isinstance(axis, Levels):
            condition = Among(axis, tuple(sorted(order[: best + 1].tolist())))
        else:
            assert isinstance(axis, Numbers)
            edges = [-np.inf, *axis.starts[1:].tolist(), np.inf]
            condition = Between(axis, edges[first[best]], edges[end[best]])
        return Candidate(scores[best] * self._trust((*given, condition)), (*given, condition))

    def _sharpened(self, found: Candidate) -> Candidate:
        """With each end of a range moved from its step to the very value that parts the rows best."""
        conditions = list(found.conditions)
        for place, condition in enumerate(conditions):
            if isinstance(condition, Between):
                others = self._rows(conditions[:place] + conditions[place + 1 :])
                weights = self._evidence(self._rows(conditions))[self._grades]
                conditions[place] = _best_range(condition, others, weights)
        return self._scored(tuple(conditions))

    def _scored(self, conditions: tuple[Condition, ...]) -> Candidate:
        gain = self._gains(self._symptom.counts(self._rows(conditions))[None])[0]
        return Candidate((gain - sum(map(self._cost_of, conditions))) * self._trust(conditions), conditions)

    def _evidence(self, rows: np.ndarray) -> np.ndarray:
        """How much each grade speaks for being among these rows."""
        inside = self._symptom.counts(rows)
        return self._symptom.fitted(inside) - self._symptom.fitted(self._total - inside)

    def _gains(self, inside: np.ndarray) -> np.ndarray:
        """For each row of counts by grade. The inside must be the side that is further from the usual."""
        fits = [
            np.einsum("ij,ij->i", counts, self._symptom.fitted(counts)) for counts in (inside, self._total - inside)
        ]
        n = inside.sum(axis=1)
        is_slice = (n >= FEWEST_ROWS) & (n <= self._n - FEWEST_ROWS) & (fits[0] * (self._n - n) > fits[1] * n)
        return np.where(is_slice, fits[0] + fits[1] - self._total @ self._surprise - self._symptom.by_luck, -np.inf)

    def _cost(self, axis: Axis, choices: np.ndarray | int) -> np.ndarray | float:
        """The log of how many such conditions there are."""
        return self._cost_of_an_axis + choices * math.log(axis.size)

    def _cost_of(self, condition: Condition) -> float:
        choices = len(condition.codes) if isinstance(condition, Among) else 1
        if isinstance(condition, Between):
            choices = int(np.isfinite([condition.low, condition.high]).sum())
        return float(self._cost(condition.axis, choices))

    def _trust(self, conditions: Sequence[Condition]) -> float:
        """Of two conditions that pick much the same rows, that on a column which has not changed explains more."""
        return _HANDICAP if any(one.axis.name in self._suspects for one in conditions) else 1


def _merit(found: Candidate) -> float:
    return found.score * (1 - _WORTH_A_CONDITION) ** len(found.conditions)


def _each_without(found: Candidate) -> list[tuple[Condition, ...]]:
    return [tuple(one for one in found.conditions if one is not left_out) for left_out in found.conditions]


@cache
def _ranges(steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The first step of each run of steps, and its end. All of them together are no condition."""
    first, end = np.triu_indices(steps + 1, 1)
    return first[end - first < steps], end[end - first < steps]


def _unevenness(codes: np.ndarray, weights: np.ndarray) -> float:
    """By how many standard errors the means of standardized weights differ between codes."""
    sizes, sums = np.bincount(codes), np.bincount(codes, weights)
    freedom = np.count_nonzero(sizes) - 1
    return float(((sums**2 / np.maximum(sizes, 1)).sum() - freedom) / np.sqrt(2 * freedom or 1))


def _best_range(condition: Between, rows: np.ndarray, weights: np.ndarray) -> Between:
    """The range with the largest sum of weights among these rows. An open end stays open."""
    axis = condition.axis
    rows = rows & ~np.isnan(axis.values)
    values, places = np.unique(axis.values[rows], return_inverse=True)
    running = np.cumulative_sum(np.bincount(places, weights[rows]), include_initial=True)
    lowest = np.minimum.accumulate(running) if np.isfinite(condition.low) else np.zeros_like(running)
    end = int((running - lowest).argmax()) if np.isfinite(condition.high) else len(values)
    first = int(running[: end + 1].argmin()) if np.isfinite(condition.low) else 0
    if not 0 < end - first < len(values):
        return condition

    def edge(place: int) -> float:
        return float(values[place]) if axis.is_time else _roundest(*values[place - 1 : place + 1].tolist())

    return replace(condition, low=edge(first) if first else -np.inf, high=edge(end) if end < len(values) else np.inf)


def _roundest(above: float, up_to: float) -> float:
    """The number with the fewest digits in this gap."""
    for digits in range(-math.ceil(math.log10(max(abs(above), abs(up_to)))) - 1, 18):
        for near in (round(up_to, digits), round((above + up_to) / 2, digits)):
            if above < near <= up_to:
                return near + 0.0
    return up_to
