"""What changed inputs cost a model, by an additive model of each row's loss on the labelled reference.

A feature's harm is the mean of its term now, less that in the reference. A second model, which also knows the model's
own outputs, tells the loss that all the inputs lead one to expect. What is lost beyond that is concept drift.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from drift_tasks.config.parts import LOSSES
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.explain.bins import BinnedRows, Bins
from drift_tasks.engine.explain.causes import Harm, LossPart, Split
from drift_tasks.engine.explain.losses import counted_rows, row_losses
from drift_tasks.engine.explain.symptoms import CUTS, Shift

_FEWEST_ROWS = 200
_FEWEST_NEW_ROWS = 20
_SWEEPS, _PRIOR_ROWS, _SURE = 3, 5, 4
_OUTPUT_RANKS = np.concatenate([[0, 0.002, 0.008], np.linspace(0, 1, 41)[1:-1], [0.992, 0.998, 1]])
_TOP_SCORE = "\0top score"
_BEYOND = 0.05
_SLIGHT = 0.005
"""Of the usual loss. Less is no harm."""
_Z = 1.96
_COARSENESS = 0.02
"""Bins miss what moves within them, which is about this share of a shift's effect."""

Binned = dict[str, tuple[np.ndarray, Bins]]
"""For each column, its rows' places in its bins."""


class Term(NamedTuple):
    """One column's part of the loss, by bin."""

    effects: np.ndarray
    counts: np.ndarray
    noise: np.ndarray
    """The variance of each effect."""

    def moved(self, places: np.ndarray) -> np.ndarray:
        return np.bincount(places, minlength=len(self.counts)) / len(places) - self.counts / self.counts.sum()


@dataclass(frozen=True)
class LossModel:
    measure: str
    of_features: dict[str, Term]
    of_inputs: dict[str, Term]
    """The model's outputs too."""
    output_bins: dict[str, Bins]
    n: int
    unexplained: float
    """The variance of a row's loss around `of_inputs`."""
    variation: float
    """The variance of that from chunk to chunk, beyond sampling."""
    of_weekdays: np.ndarray
    """How much more loss each weekday's inputs bring than those of all."""
    mean: float
    ratios: np.ndarray
    """Of a regression: a row's loss over what was expected, at the ranks that part the grades."""

    @classmethod
    def fit(cls, sample: BinnedRows, features: list[str], measure: str, weekdays: np.ndarray) -> LossModel | None:
        """`weekdays` has that of each chunk, or all 0 if they are not told apart."""
        places = _drawn(sample.rows, counted_rows(sample.rows, measure))
        rows = sample.rows.take(places)
        if len(places) < _FEWEST_ROWS or not np.isfinite(losses := row_losses(rows, measure)).all():
            return None
        columns = _telling(sample, features, places, losses)
        of_features, _ = _backfit(losses, columns)
        outputs = _outputs(rows)
        if rows.roles.version and np.ptp(sample.places(rows.roles.version)):  # each scores on a scale of its own
            outputs.pop(_TOP_SCORE, None)
        bins = {name: Bins.of(one, _OUTPUT_RANKS) for name, one in outputs.items()}
        of_outputs = {name: (bins[name].place(one), bins[name]) for name, one in outputs.items()}
        of_inputs, residuals = _backfit(losses, of_outputs | columns)
        sizes = rows.sizes[rows.sizes > 0]
        sums = np.bincount(rows.chunk, residuals, rows.n_chunks)[rows.sizes > 0]
        between = ((sums**2 / sizes).sum() - (len(sizes) - 1) * residuals.var()) / len(places)
        expected, weekday = losses - residuals - (losses - residuals).mean(), weekdays[rows.chunk]
        of_weekdays = np.bincount(weekday, expected, 7) / np.maximum(np.bincount(weekday, minlength=7), 1)
        scatter = float(residuals.var()), max(float(between), 0)
        mean = float(losses.mean())
        ratios = np.quantile(_ratios(losses, mean + expected, mean), CUTS) if measure == "mae" else np.zeros(0)
        return cls(measure, of_features, of_inputs, bins, len(places), *scatter, of_weekdays, mean, ratios)

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> LossModel:
        for key in ("of_features", "of_inputs"):
            stored[key] = {name: Term(*term) for name, term in stored[key].items()}
        stored["output_bins"] = {name: Bins(**bins) for name, bins in stored["output_bins"].items()}
        return cls(**stored)

    def harm(self, sample: BinnedRows, alerting: Collection[str], counts: dict[str, np.ndarray]) -> Harm | None:
        """For the alerting features, and others whose harm is beyond chance. `counts` are the reference's, by bin."""
        places = _drawn(sample.rows, np.ones(len(sample), bool))
        if len(places) < _FEWEST_NEW_ROWS:
            return None
        harms = dict.fromkeys(alerting, 0.0)
        for name, term in self.of_features.items():
            if sample.has(name):
                found = sample.places(name)[places]
                harm, chance = term.moved(found) @ term.effects, term.effects[found].std() / np.sqrt(len(found))
                if abs(harm) > _SLIGHT * abs(self.mean) and (name in harms or abs(harm) > _SURE * chance):
                    harms[name] = _rounded(harm)
        beyond = [
            name
            for name in alerting
            if (counts[name] < _PRIOR_ROWS)[sample.places(name)].mean() > _BEYOND + _rare(counts[name])
        ]
        return Harm(self.measure, dict(sorted(harms.items(), key=lambda pair: (-pair[1], pair[0]))), beyond)

    def split(self, sample: BinnedRows, before: float, after: float, n_labels: int, weekday: int) -> Split | None:
        """On the rows that have labels, so that which rows get one does not pass for concept drift."""
        counted = counted_rows(sample.rows, self.measure)
        places = _drawn(sample.rows, counted)
        features = self.of_inputs.keys() - self.output_bins.keys()
        if len(places) < _FEWEST_NEW_ROWS or not all(map(sample.has, features)):
            return None
        inputs, unsure, expected = -self.of_weekdays[weekday], 0.0, np.zeros(len(places))
        for term, found in self._inputs(sample, places):
            moved = term.moved(found)
            inputs, unsure = inputs + moved @ term.effects, unsure + moved**2 @ term.noise
            expected += term.effects[found]
        loss = (after - before) * (1 if self.measure in LOSSES else -1)
        if self.measure in ("rmse", "rmsle"):  # the terms are of the square, over twice the usual root
            inputs = np.sqrt(max(before**2 + 2 * before * inputs, 0)) - before
        unsure += expected.var() * (1 / len(places) + 1 / self.n) + (_COARSENESS * inputs) ** 2
        losses = row_losses(sample.rows.take(places), self.measure)
        scatter = np.fmax((losses - expected).var(), self.unexplained)
        # Weighted labels are worth as many as were drawn of them.
        by_labels = scatter * np.count_nonzero(counted) / len(places) / n_labels
        concept = _part(loss - inputs, unsure + by_labels + self.variation)
        return Split(self.measure, _rounded(before), _rounded(after), _part(inputs, unsure), concept)

    def surprise(self, sample: BinnedRows) -> Shift | None:
        """How each row's error stands to what its inputs lead one to expect. Call it only where there is a split."""
        counted = counted_rows(sample.rows, self.measure)
        places = np.flatnonzero(counted)
        if self.measure not in ("accuracy", "mae") or len(places) < _FEWEST_NEW_ROWS:
            return None
        losses, grades = row_losses(sample.rows.take(places), self.measure), np.zeros(len(sample), np.intp)
        terms = (
            term.effects[found] - term.effects @ term.counts / self.n for term, found in self._inputs(sample, places)
        )
        expected = sum(terms, np.full(len(places), self.mean))
        if self.measure == "mae":
            grades[places] = self.ratios.searchsorted(_ratios(losses, expected, self.mean))
        else:
            wrong = np.clip(expected, 0.01, 0.99)
            grades[places] = Shift.of(losses.astype(np.intp), np.stack([1 - wrong, wrong, 0 * wrong], 1), True).grades
        return Shift(grades, counted)

    def _inputs(self, sample: BinnedRows, places: np.ndarray) -> Iterator[tuple[Term, np.ndarray]]:
        """Each term, with the bins of these rows."""
        outputs = _outputs(sample.rows.take(places))
        for name, term in self.of_inputs.items():
            yield term, self.output_bins[name].place(outputs[name]) if name in outputs else sample.places(name)[places]


def _ratios(losses: np.ndarray, expected: np.ndarray, mean: float) -> np.ndarray:
    """Ties are broken at random, so that each grade gets its share."""
    ties = np.random.default_rng(0).random(len(losses)) * 1e-9
    return losses / np.maximum(expected, mean / 10 or 1) + ties


def _rare(counts: np.ndarray) -> float:
    return counts[counts < _PRIOR_ROWS].sum() / counts.sum()


def _part(loss: float, variance: float) -> LossPart:
    reach = _Z * np.sqrt(variance)
    return LossPart(_rounded(loss), _rounded(loss - reach), _rounded(loss + reach))


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")


def _drawn(rows: Rows, usable: np.ndarray) -> np.ndarray:
    """The places of usable rows. Weighted ones are drawn by weight, as many as they are worth (Kish 1965)."""
    weights = rows.weights()
    if weights is None or not (weights := weights * usable).any():
        return np.flatnonzero(usable & (weights is None))
    n = int(weights.sum() ** 2 / (weights @ weights))
    return weights.cumsum().searchsorted((np.arange(n) + 0.5) * weights.sum() / n)


def _outputs(rows: Rows) -> dict[str, Any]:
    roles, outputs = rows.roles, dict[str, Any]()
    if roles.scores:
        outputs[_TOP_SCORE] = np.max([rows.numbers(name) for name in roles.scores], axis=0)
    if roles.prediction:
        outputs[roles.prediction] = (rows.categories if roles.classes else rows.numbers)(roles.prediction)
    return outputs


def _effects(
    places: np.ndarray, counts: np.ndarray, residuals: np.ndarray, variance: float
) -> tuple[np.ndarray, float]:
    """Each bin's, and by how many standard errors they explain more than chance does."""
    sums, freedom = np.bincount(places, residuals, len(counts)), np.count_nonzero(counts) - 1
    effects = sums / (counts + _PRIOR_ROWS)
    return effects, float((effects @ sums / (variance or 1) - freedom) / (2 * freedom or 1) ** 0.5)


def _telling(sample: BinnedRows, features: list[str], places: np.ndarray, losses: np.ndarray) -> Binned:
    """The features that may tell something of these rows' losses, the strongest first."""
    losses, variance = losses - losses.mean(), losses.var()
    is_all = len(places) == len(sample) and not sample.rows.roles.weight
    columns, strengths = {}, {}
    for name in features:
        own, bins = columns[name] = sample.places(name)[slice(None) if is_all else places], sample.bins[name]
        strengths[name] = _effects(own, np.bincount(own, minlength=bins.size), losses, variance)[1]
    return {name: columns[name] for name in sorted(features, key=lambda name: -strengths[name]) if strengths[name] > 1}


def _backfit(losses: np.ndarray, columns: Binned) -> tuple[dict[str, Term], np.ndarray]:
    """Terms and residuals, by backfitting (Hastie and Tibshirani 1986). A column needs an effect beyond chance.

    They go in their order, so that a column which merely goes with a stronger one finds nothing left to explain.
    """
    residuals, kept = losses - losses.mean(), dict[str, np.ndarray]()
    counts = {name: np.bincount(places, minlength=bins.size) for name, (places, bins) in columns.items()}
    for sweep in range(_SWEEPS):
        for name in list(kept if sweep else columns):
            places = columns[name][0]
            if name in kept:
                residuals += kept.pop(name)[places]
            effects, strength = _effects(places, counts[name], residuals, residuals @ residuals / len(residuals))
            if strength > _SURE:  # effects that are only just beyond chance are mostly luck, and so are shrunk
                kept[name] = effects * (1 - (_SURE / strength) ** 2)
                residuals -= kept[name][places]
    terms = {}
    for name, effects in kept.items():
        squares = np.bincount(columns[name][0], residuals**2, len(effects)) + residuals.var()
        noise = squares / (counts[name] + 1) ** 2
        if columns[name][1].is_ordered and len(effects) > 3:  # numbers beyond the reference's count as its outermost
            effects[0], effects[-2] = effects[1], effects[-3]
            noise[0], noise[-2] = 4 * noise[1], 4 * noise[-3]
        terms[name] = Term(effects, counts[name], noise)
    return terms, residuals
