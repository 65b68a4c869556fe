"""Models that predict a number, forecasts among them."""

from drift_tasks.engine.problems.base import ProblemType, both_kinds


class Regression(ProblemType):
    metrics = both_kinds("mae", "rmse")
