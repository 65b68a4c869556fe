"""How good a classifier's scores are as probabilities. AUROC sees only their order."""

import numpy as np
from pydantic import Field

from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.metrics.base import Scores, State
from drift_tasks.engine.metrics.performance.base import FEWEST_ROWS, Performance
from drift_tasks.engine.metrics.performance.means import MeanOfTerms, Means, Terms
from drift_tasks.engine.noise import Level
from drift_tasks.engine.numeric import FLOAT32
from drift_tasks.engine.problems.outcomes import classes_in, is_scored, scored_classes
from drift_tasks.engine.wording import change, percent

_LEAST_CHANCE = np.finfo(float).eps  # as in scikit-learn, so that one sure mistake is not an infinite loss


class OfProbabilities(Performance):
    def unsuited(self, roles: Roles) -> str | None:
        if not (roles.scores and roles.target):
            return "needs score and target"
        return None if roles.classes else f"needs a classifier, and this model is a {roles.problem}"

    def left_out(self, rows: Rows, used: np.ndarray) -> dict[int, str]:
        told = "the scores are not probabilities: some are outside 0 to 1"
        return super().left_out(rows, used) | dict.fromkeys(np.flatnonzero(rows.once(_out_of_range)).tolist(), told)


def _out_of_range(rows: Rows) -> np.ndarray:
    """The chunks in which some score is no probability."""
    return np.any([rows.count(abs(rows.numbers(name) - 0.5) > 0.5 + FLOAT32) for name in rows.roles.scores], axis=0)


def _true_classes(rows: Rows) -> np.ndarray:
    """Negative for a row that does not count."""
    usable = rows.once(is_scored) & ~np.repeat(rows.once(_out_of_range), rows.sizes)
    return np.where(usable, rows.once(classes_in, rows.roles.target), -1)


class ProperScore(OfProbabilities, MeanOfTerms):
    names = ("realized_log_loss", "realized_brier_score")

    def terms(self, rows: Rows) -> Terms:
        true, losses = rows.once(_true_classes), np.zeros(len(rows))
        for number, name in zip(scored_classes(rows), rows.roles.scores, strict=True):
            score, is_true = rows.numbers(name), true == number
            if self.measure == "brier_score":
                losses += (score - is_true) ** 2
            else:
                chance = np.where(is_true, score, 1 - score if rows.roles.problem == "binary" else 1)
                losses -= np.log(chance.clip(_LEAST_CHANCE, 1))
        return Terms(np.where(true >= 0, losses, np.nan), rows.weights(), rows.offsets)


class CalibrationError(OfProbabilities):
    """The expected calibration error (Naeini et al. 2015). For several classes, that of the highest score."""

    names = ("realized_calibration_error",)

    bins: int = Field(default=10, ge=1, le=1000)
    """Of equal width, from 0 to 1."""

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1

    def score(self, state: State, rows: Rows) -> list[Scores]:
        score, came_true = _claims(rows)
        weights = rows.weights()
        claimed, happened = (Terms(part, weights, rows.offsets).means() for part in (score, came_true))
        value, sd, by_chance = self._gaps(rows, score, came_true, claimed)

        def explain(chunk: int, usual: float) -> str:
            scores, outcomes = percent(claimed.value[chunk]), percent(happened.value[chunk])
            return f"calibration error {change(usual, value[chunk])}: scores say {scores}, and {outcomes} came true"

        noise = Level(sd**2, effect=0.4, step=by_chance)
        notes = self.left_out(rows, claimed.n)
        return [Scores(value, claimed.n, noise, sd, notes=notes, explain=explain, min_rows=FEWEST_ROWS)]

    def _gaps(self, rows: Rows, score: np.ndarray, came_true: np.ndarray, claimed: Means) -> np.ndarray:
        """The error, its sd, and how much of it chance alone adds: a bin's gap is absolute, so noise cannot cancel."""
        weights, edges = rows.weights(), np.linspace(0, 1, self.bins + 1)[1:-1]
        found = np.full((3, rows.n_chunks), np.nan)
        for chunk in np.flatnonzero(claimed.n):
            span = rows.spans[chunk]
            usable = np.isfinite(score[span])
            share = np.ones(np.count_nonzero(usable)) if weights is None else weights[span][usable]
            errors = (score[span] - came_true[span])[usable] * share / share.sum()
            bins = edges.searchsorted(score[span][usable])
            variances = np.bincount(bins, errors**2)
            by_chance = np.sqrt(2 / np.pi * variances).sum()
            found[:, chunk] = abs(np.bincount(bins, errors)).sum(), np.sqrt(variances.sum()), by_chance
        return found


def _claims(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Each row's probability of a class, and whether that class came true. NaN for a row that does not count."""
    true, highest, claimed = rows.once(_true_classes), np.full(len(rows), -np.inf), np.zeros(len(rows), int)
    for number, name in zip(scored_classes(rows), rows.roles.scores, strict=True):
        score = rows.numbers(name)
        claimed[score > highest] = number
        np.fmax(highest, score, out=highest)
    return np.where(true >= 0, highest, np.nan), np.where(true >= 0, claimed == true, np.nan)
