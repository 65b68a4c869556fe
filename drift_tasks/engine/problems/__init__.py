"""What a model predicts, a module for each problem, and the arithmetic of how well."""

from drift_tasks.config.parts import Problem
from drift_tasks.engine.problems.base import ProblemType
from drift_tasks.engine.problems.classification import Binary, Multiclass
from drift_tasks.engine.problems.ranking import Ranking
from drift_tasks.engine.problems.regression import Regression

PROBLEMS: dict[Problem, ProblemType] = {
    "binary": Binary(),
    "multiclass": Multiclass(),
    "regression": Regression(),
    "ranking": Ranking(),
}
