"""Signs that may follow the calendar, as nulls do that come every weekend."""

from dataclasses import replace
from typing import Any

import numpy as np

from drift_tasks.engine.metrics.base import ColumnSign, Scores, State
from drift_tasks.engine.noise import Level
from drift_tasks.engine.thresholds.seasons import Season


class SeasonalSign(ColumnSign):
    """Its `score` is held against the usual one of the weekday or the hour, if the reference shows that they matter."""

    def fit(self, column: Any) -> State:
        scores = self.score(column)
        assert isinstance(scores.noise, Level) and scores.noise.variance is not None
        sampling_sd = np.sqrt(np.fmin.reduce(scores.noise.variance))
        season = Season.of(column.rows, scores.noise.scale.forward(scores.value), sampling_sd)
        return {"season": vars(season)} if season else {}

    def read(self, state: State, column: Any) -> Scores:
        scores = self.score(column)
        if "season" not in state:
            return scores
        assert isinstance(scores.noise, Level)
        return replace(scores, noise=replace(scores.noise, shift=Season(**state["season"]).shifts_of(column.rows)))
