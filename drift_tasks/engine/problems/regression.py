"""Models that predict a number, forecasts among them."""

import math

from drift_tasks.engine.problems.base import ProblemType, both_kinds
from drift_tasks.engine.wording import number


class Regression(ProblemType):
    metrics = (*both_kinds("mae", "rmse"), "realized_bias")


def bias_in_words(usual: float, bias: float) -> str:
    def side(value: float) -> str:
        return "too high" if value > 0 else "too low"

    told = f"predictions are {side(bias)} by {number(abs(bias))} on average"
    return told if math.isnan(usual) else f"{told} (the usual bias is {number(usual, 2)})"
