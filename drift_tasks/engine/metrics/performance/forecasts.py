"""What a forecast is judged by: whether it leans to one side, and its error as a share of the whole."""

from dataclasses import replace

import numpy as np

from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.metrics.base import Scores, State
from drift_tasks.engine.metrics.performance.means import MeanOfTerms, Moments, Terms
from drift_tasks.engine.metrics.performance.regression import needs_of_regression, true_and_predicted
from drift_tasks.engine.problems.regression import bias_in_words


class Forecast(MeanOfTerms):
    def unsuited(self, roles: Roles) -> str | None:
        return needs_of_regression(roles)


class Bias(Forecast):
    """The mean of the prediction less the target."""

    names = ("realized_bias",)
    ideal = 0

    @property
    def bounds(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def terms(self, rows: Rows) -> Terms:
        true, predicted = true_and_predicted(rows)
        return Terms(predicted - true, rows.weights(), rows.offsets)

    def effect(self, usual: Moments) -> float:
        return np.sqrt(usual.variance)

    def score(self, state: State, rows: Rows) -> list[Scores]:
        [scores] = super().score(state, rows)
        return [replace(scores, explain=lambda chunk, usual: bias_in_words(usual, scores.value[chunk]))]


class Wape(Forecast):
    """The weighted absolute percentage error: Σ|error| / Σ|target|. Unlike MAPE it can take targets of 0."""

    names = ("realized_wape",)

    def terms(self, rows: Rows) -> Terms:
        true, predicted = true_and_predicted(rows)
        return Terms(abs(predicted - true), rows.weights(), rows.offsets, divisors=abs(true))
