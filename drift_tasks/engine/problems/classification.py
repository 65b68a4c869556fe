"""Models that predict a class."""

from drift_tasks.config import Monitor
from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.problems.base import Outputs, ProblemType, both_kinds, output_kinds
from drift_tasks.engine.problems.classes import Classes, infer_classes
from drift_tasks.errors import DataError


class Multiclass(ProblemType):
    metrics = both_kinds("roc_auc", "accuracy", "f1")

    def outputs(self, monitor: Monitor, columns: Columns) -> Outputs:
        classes = infer_classes(monitor, columns, "multiclass")
        return Outputs(output_kinds(monitor, "categorical"), _scores_of(classes.names, classes, monitor), classes)


class Binary(ProblemType):
    metrics = Multiclass.metrics

    def outputs(self, monitor: Monitor, columns: Columns) -> Outputs:
        classes = infer_classes(monitor, columns, "binary")
        positive, notes = classes.names[1], []
        if positive != "1" and not monitor.positive_label:
            notes.append(f"The positive class is {positive!r}. Set positive_label if that is wrong.")
        return Outputs(output_kinds(monitor, "categorical"), _scores_of([positive], classes, monitor), classes, notes)


def _scores_of(scored: list[str], classes: Classes, monitor: Monitor) -> list[str]:
    if not isinstance(monitor.score, dict):
        return monitor.score_columns
    column_of = {classes.name_of(label): column for label, column in monitor.score.items()}
    if scored[0] not in column_of:
        raise DataError(f"score names no column for the positive class {scored[0]!r}")
    return [column_of[name] for name in scored]
