"""Models that predict a number, forecasts among them."""

import math
from collections.abc import Callable

import numpy as np

from drift_tasks.engine.problems.base import ProblemType, both_kinds
from drift_tasks.engine.wording import number

ROW_LOSSES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "mae": lambda true, predicted: np.abs(true - predicted),
    "mape": lambda true, predicted: np.abs((true - predicted) / true),
    "mse": lambda true, predicted: (true - predicted) ** 2,
    "msle": lambda true, predicted: np.where(
        np.minimum(true, predicted) < 0, np.nan, (np.log1p(true) - np.log1p(predicted)) ** 2
    ),
}


class Regression(ProblemType):
    metrics = (*both_kinds("mae", "rmse"), "realized_bias")


def side_of(bias: float) -> str:
    return "too high" if bias > 0 else "too low"


def bias_in_words(usual: float, bias: float) -> str:
    told = f"predictions are {side_of(bias)} by {number(abs(bias))} on average"
    return told if math.isnan(usual) else f"{told} (the usual bias is {number(usual, 2)})"
