"""A classifier's performance: realized from its labels, or estimated without them from calibrated scores."""

from dataclasses import replace
from typing import Literal

import numpy as np

from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.chunks.rows import Rows, Sizes
from drift_tasks.engine.metrics.base import NothingToLearn, Scores, State
from drift_tasks.engine.metrics.performance.base import FEWEST_ROWS, Performance, joined, rows_needed
from drift_tasks.engine.noise import Level, allowing_for_skew, share_level
from drift_tasks.engine.problems import calibration, confusion
from drift_tasks.engine.problems.base import both_kinds
from drift_tasks.engine.problems.classes import UNKNOWN
from drift_tasks.engine.problems.curves import influences
from drift_tasks.engine.problems.outcomes import (
    Outcomes,
    classes_in,
    expected,
    observed,
    scored_classes,
    scores_in,
    unknown_classes,
)
from drift_tasks.engine.records import CANNOT_TELL
from drift_tasks.engine.wording import label

_AREAS = ("roc_auc", "average_precision")
_VARIANCE_ROWS = 200_000
_LABELS_TO_MISS = 7  # chance leaves none of so many once in a thousand times
_BINARY_CELLS = ["true_negative", "false_positive", "false_negative", "true_positive"]


class Classification(Performance):
    def unsuited(self, roles: Roles) -> str | None:
        needs = {"target": roles.target, "prediction": roles.prediction or self.measure in _AREAS}
        needs["score"] = bool(roles.scores) or (self.needs_target and self.measure not in _AREAS)
        if lacking := [key for key, given in needs.items() if not given]:
            return f"needs {' and '.join(lacking)}"
        return None if roles.classes else f"needs a classifier, and this model is a {roles.problem}"

    def fit(self, reference: Rows) -> State:
        state: State = {}
        if self.measure not in _AREAS:
            state["confusion"] = reference.once(observed).confusion.sum(axis=0)
        if not self.needs_target:
            state["calibration"] = reference.once(calibration.fit_calibration)
        return state

    def outcomes(self, state: State, rows: Rows) -> Outcomes:
        if self.needs_target:
            return rows.once(observed)
        return rows.once(_expected, state["calibration"])

    def sizes_and_notes(self, state: State, rows: Rows) -> tuple[Sizes, dict[int, str]]:
        sizes = self.outcomes(state, rows).usable_rows(for_areas=self.measure in _AREAS)
        read = [rows.roles.target] * self.needs_target + [rows.roles.prediction] * (self.measure not in _AREAS)
        return sizes, joined(self.left_out(rows, sizes.n), *(rows.once(unknown_classes, name) for name in read))


def _expected(rows: Rows, fitted: State) -> Outcomes:
    return expected(rows, calibration.chances(fitted, rows))


class Share(Classification):
    """A metric between 0 and 1. For more than two classes it is the mean over the classes for which it is defined."""

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1

    def by_class(self, outcomes: Outcomes, roles: Roles) -> np.ndarray:
        raise NotImplementedError

    def usual(self, state: State, roles: Roles) -> tuple[float, float]:
        """Its value on the whole reference, and its sampling variance for one row."""
        raise NotImplementedError

    def score(self, state: State, rows: Rows) -> list[Scores]:
        by_class = self.by_class(self.outcomes(state, rows), rows.roles)
        (n, _, effective_n), notes = self.sizes_and_notes(state, rows)
        defined, classes = np.isfinite(by_class).sum(axis=1), by_class.shape[1]
        undefined = {
            chunk: f"the mean of the {defined[chunk]} of {classes} classes for which it is defined"
            if defined[chunk]
            else "undefined: a class that it needs does not occur"
            for chunk in np.flatnonzero((defined < classes) & (n > 0)).tolist()
        }
        usual, variance = self.usual(state, rows.roles)
        trials = effective_n * (usual * (1 - usual) / variance if variance > 1e-12 else 0.25)
        basis = self.by_class(rows.once(observed), rows.roles) if self.learns_from_realized(state, rows) else None
        return [
            Scores(
                confusion.mean_of_defined(by_class),
                n,
                share_level(trials),
                sampling_error=np.sqrt(variance / effective_n),
                notes=joined(notes, undefined),
                basis=None if basis is None else confusion.mean_of_defined(basis),
                min_rows=rows_needed(variance),
            )
        ]


class ConfusionRate(Share):
    names = both_kinds(*confusion.RATES)

    def by_class(self, outcomes: Outcomes, roles: Roles) -> np.ndarray:
        return confusion.rate_by_class(self.measure, outcomes.confusion, roles.problem == "binary")

    def score(self, state: State, rows: Rows) -> list[Scores]:
        """Without a label for any row that is predicted as some class, all but accuracy are fixed whatever happens."""
        [scores] = super().score(state, rows)
        if not self.needs_target or self.measure == "accuracy" or (scores.n == rows.sizes).all():
            return [scores]
        assert rows.roles.classes
        names, predicted = rows.roles.classes.names, rows.once(classes_in, rows.roles.prediction)
        counts = np.array(
            [np.bincount(predicted[span] - UNKNOWN, minlength=len(names) - UNKNOWN) for span in rows.spans]
        )
        expected_labels = counts[:, -UNKNOWN:] * (scores.n / rows.sizes)[:, None]
        lacks = (rows.once(observed).confusion.sum(axis=1) == 0) & (expected_labels >= _LABELS_TO_MISS)
        notes = {
            chunk: f"{CANNOT_TELL}: no row that is predicted as {label(names[lacks[chunk].argmax()])} has a label"
            for chunk in np.flatnonzero(lacks.any(axis=1)).tolist()
        }
        return [replace(scores, value=np.where(lacks.any(axis=1), np.nan, scores.value), notes=scores.notes | notes)]

    def usual(self, state: State, roles: Roles) -> tuple[float, float]:
        given = self.measure, state["confusion"], roles.problem == "binary"
        return float(confusion.mean_of_defined(confusion.rate_by_class(*given))), confusion.rate_variance(*given)


class Area(Share):
    names = both_kinds(*_AREAS)

    def fit(self, reference: Rows) -> State:
        return super().fit(reference) | {"areas": reference.once(_usual_areas)}

    def by_class(self, outcomes: Outcomes, roles: Roles) -> np.ndarray:
        return outcomes.areas[_AREAS.index(self.measure)]

    def usual(self, state: State, roles: Roles) -> tuple[float, float]:
        usual, variance = state["areas"][:, _AREAS.index(self.measure)]
        return usual, variance


def _usual_areas(reference: Rows) -> np.ndarray:
    try:
        rows = calibration.labelled(reference, _VARIANCE_ROWS)
    except NothingToLearn:  # labels may yet come for new data
        return np.full((2, 2), np.nan)
    true, pulls, classes = rows.once(classes_in, rows.roles.target), np.zeros((2, len(rows))), 0
    weights = rows.weights()
    for score, number in zip(rows.once(scores_in), scored_classes(rows), strict=True):
        if 0 < np.count_nonzero(true == number) < len(true):
            pulls, classes = pulls + influences(score, true == number, weights), classes + 1
    usual = confusion.mean_of_defined(reference.once(observed).areas.reshape(2, -1))
    if weights is not None:
        pulls *= weights / np.sqrt(np.mean(weights**2))
    return np.array([usual, (pulls / classes).var(axis=1)])


class ConfusionMatrix(Classification):
    names = both_kinds("confusion_matrix")

    normalize: Literal["true", "pred", "all"] | None = None
    """Divide each count by the rows of its true class, of its predicted class, or of the chunk."""

    def features(self, roles: Roles) -> list[str]:
        assert roles.classes
        names = roles.classes.names
        return _BINARY_CELLS if roles.problem == "binary" else [f"true_{a}_pred_{b}" for a in names for b in names]

    def score(self, state: State, rows: Rows) -> list[Scores]:
        (n, weight, effective_n), notes = self.sizes_and_notes(state, rows)
        axes = {"true": -1, "pred": -2}.get(self.normalize or "", (-2, -1))

        def cells(matrices: np.ndarray) -> np.ndarray:
            totals = matrices.sum(axis=axes, keepdims=True)
            values = matrices / totals if self.normalize else np.where(totals > 0, matrices, np.nan)
            return values.reshape(len(matrices), -1).T

        usual = state["confusion"] / state["confusion"].sum()
        margins = np.broadcast_to(usual.sum(axis=axes, keepdims=True), usual.shape).ravel()
        per = 1.0 if self.normalize else weight
        values = cells(self.outcomes(state, rows).confusion)
        bases = cells(rows.once(observed).confusion) if self.learns_from_realized(state, rows) else [None] * len(values)
        return [
            Scores(
                value,
                n,
                share_level(effective_n * margin, per=per),
                sampling_error=np.sqrt(share * (1 - share) / (effective_n * margin)) * per,
                notes=notes,
                basis=basis,
                min_rows=FEWEST_ROWS,
            )
            for value, basis, share, margin in zip(values, bases, usual.ravel() / margins, margins, strict=True)
        ]


class BusinessValue(Classification):
    names = both_kinds("business_value")

    matrix: list[list[float]]
    """What each outcome is worth, as [true][predicted]. Classes are sorted; a binary model's negative comes first."""
    per_prediction: bool = False

    @property
    def bounds(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def unsuited(self, roles: Roles) -> str | None:
        names = roles.classes.names if roles.classes else []
        if names and [len(row) for row in self.matrix] != [len(names)] * len(names):
            return f"needs a matrix with a row and a column for each class, in this order: {', '.join(names)}"
        return super().unsuited(roles)

    def score(self, state: State, rows: Rows) -> list[Scores]:
        (n, weight, effective_n), notes = self.sizes_and_notes(state, rows)
        worth, shares = np.array(self.matrix), state["confusion"] / state["confusion"].sum()
        per = 1.0 if self.per_prediction else weight

        def value(matrices: np.ndarray) -> np.ndarray:
            return (matrices * worth).sum(axis=(1, 2)) / matrices.sum(axis=(1, 2)) * per

        variance = np.float64(confusion.cell_variance(worth, shares))
        skewness = (shares * (worth - (shares * worth).sum()) ** 3).sum() / variance**1.5
        return [
            Scores(
                value(self.outcomes(state, rows).confusion),
                n,
                Level(
                    allowing_for_skew(variance / effective_n, skewness, effective_n),
                    effect=0.4 * np.sqrt(variance),
                    per=per,
                ),
                sampling_error=np.sqrt(variance / effective_n) * per,
                notes=notes,
                basis=value(rows.once(observed).confusion) if self.learns_from_realized(state, rows) else None,
                min_rows=FEWEST_ROWS,
            )
        ]
