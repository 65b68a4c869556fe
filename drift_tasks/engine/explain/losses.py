"""Each row's part in a measure of performance. Their mean moves as the measure does, and rises as it gets worse."""

from collections.abc import Collection

import numpy as np

from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.problems import confusion
from drift_tasks.engine.problems.curves import influences
from drift_tasks.engine.problems.outcomes import classes_in, scored_classes, scores_in
from drift_tasks.engine.problems.regression import ROW_LOSSES

_AREAS = ("roc_auc", "average_precision")
_OF_NUMBERS = ("mae", "rmse", "mape", "mse", "msle", "rmsle")
_MOST_MEASURES = 3


def explained_measures(roles: Roles, metrics: Collection[str]) -> list[str]:
    """The first few that the monitor measures, realized or estimated."""
    of_classes = ("accuracy", _AREAS[0], "f1", "precision", "recall", "specificity", _AREAS[1])
    known = of_classes if roles.classes else _OF_NUMBERS if roles.problem == "regression" else ()
    return [one for one in known if f"realized_{one}" in metrics or f"estimated_{one}" in metrics][:_MOST_MEASURES]


def counted_rows(rows: Rows, measure: str) -> np.ndarray:
    """The rows that have all that the measure needs."""
    roles = rows.roles
    if not roles.classes:
        return np.isfinite(_of_numbers(rows, measure))
    has_output = (
        np.isfinite(scores_in(rows)).all(axis=0) if measure in _AREAS else classes_in(rows, roles.prediction) >= 0
    )
    return has_output & (classes_in(rows, roles.target) >= 0)


def row_losses(rows: Rows, measure: str) -> np.ndarray:
    """Of counted rows. For a measure that is no mean over rows, these are its influence values (Hampel 1974)."""
    roles = rows.roles
    if not roles.classes:
        losses = _of_numbers(rows, measure)
        return losses / (2 * np.sqrt(losses.mean())) if measure.startswith("r") else losses
    true = classes_in(rows, roles.target)
    if measure in _AREAS:
        pairs = [(score, true == number) for score, number in zip(scores_in(rows), scored_classes(rows), strict=True)]
        pulls = [influences(score, is_it)[_AREAS.index(measure)] for score, is_it in pairs if np.ptp(is_it.view("i1"))]
        return -np.mean(pulls, axis=0) if pulls else np.full(len(true), np.nan)
    predicted, size = classes_in(rows, roles.prediction), len(roles.classes.names)
    if measure == "accuracy":
        return (true != predicted).astype(float)
    matrix = np.bincount(true.astype(int) * size + predicted, minlength=size**2).reshape(size, size)
    return -confusion.rate_influences(measure, matrix, roles.problem == "binary")[true, predicted]


def _of_numbers(rows: Rows, measure: str) -> np.ndarray:
    return ROW_LOSSES[measure.removeprefix("r")](rows.targets(), rows.numbers(str(rows.roles.prediction)))
