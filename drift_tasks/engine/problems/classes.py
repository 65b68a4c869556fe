"""The kind of model, and a classifier's classes whatever their labels look like."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from drift_tasks.config import Monitor
from drift_tasks.config.parts import Problem
from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.decoding import Categories, family
from drift_tasks.errors import DataError

MAX_CLASSES = 500
MISSING, UNKNOWN = -1, -2
_MAX_NUMBERED_CLASSES = 20
# The target and the prediction often spell these differently, such as true and 1.
_YES_OR_NO = dict.fromkeys(("0", "false", "no", "n", "f"), "0") | dict.fromkeys(("1", "true", "yes", "y", "t"), "1")


@dataclass(frozen=True)
class Classes:
    names: list[str]
    """Sorted; for a binary model, the negative class and then the positive."""
    yes_or_no: bool = False

    def name_of(self, label: str) -> str | None:
        return _YES_OR_NO.get(label.lower()) if self.yes_or_no else label

    def of(self, column: Categories) -> np.ndarray:
        """The number of each row's class, or MISSING, or UNKNOWN."""
        numbers: dict[str | None, int] = {name: number for number, name in enumerate(self.names)}
        labels = map(self.name_of, column.levels.to_pylist())
        return np.array([*(numbers.get(label, UNKNOWN) for label in labels), MISSING], np.int16)[column.codes]


def infer_problem(monitor: Monitor, columns: Columns) -> Problem | None:
    if monitor.problem:
        return monitor.problem
    if monitor.group:
        return "ranking"
    if monitor.score:
        return "multiclass" if len(monitor.score_columns) > 2 else "binary"
    names = _label_columns(monitor, columns)
    if not names:
        return None
    for name in (name for name in names if family(columns.types[name]) == "number"):
        values = np.unique(columns.numbers(name))
        values = values[~np.isnan(values)]
        if len(values) > _MAX_NUMBERED_CLASSES or (values != np.round(values)).any():
            return "regression"
    return "binary" if len(_merged(_labels(monitor, columns))[0]) <= 2 else "multiclass"


def infer_classes(monitor: Monitor, columns: Columns, problem: Problem | None) -> Classes:
    labels = _labels(monitor, columns)
    if isinstance(monitor.score, dict):
        strangers, labels = labels - set(monitor.score), labels | set(monitor.score)
        if strangers and problem == "multiclass":
            raise DataError(f"score names no column for the class {_listed(strangers)}")
    if problem == "multiclass":
        if isinstance(monitor.score, str):
            raise DataError("a multiclass model needs score: {class: column, …}")
        if len(labels) > MAX_CLASSES:
            raise DataError(f"the model has {len(labels):,} classes; the limit is {MAX_CLASSES:,}")
        return Classes(_in_order(labels))

    names, yes_or_no = _merged(labels)
    if len(names) != 2:
        found = " and ".join(map(repr, _label_columns(monitor, columns)))
        raise DataError(
            f"a binary model has two classes, but the reference has {_listed(labels)} in {found}. "
            "For more classes write score: {class: column, …}; for numbers, problem: regression"
        )
    if monitor.positive_label:
        positive = Classes(names, yes_or_no).name_of(monitor.positive_label)
        if positive not in names:
            raise DataError(f"positive_label: {monitor.positive_label!r} is not one of {_listed(labels)}")
    else:
        positive = names[1] if yes_or_no else _scored_higher(monitor, columns, names)
    return Classes(sorted(names, key=lambda name: name == positive), yes_or_no)


def _label_columns(monitor: Monitor, columns: Columns) -> list[str]:
    return [name for name in (monitor.prediction, monitor.target) if name and name in columns.types]


def _labels(monitor: Monitor, columns: Columns) -> set[str]:
    labels = set()
    for codes, levels, _ in map(columns.categories, _label_columns(monitor, columns)):
        used = np.bincount(codes, minlength=len(levels) + 1)[:-1] > 0
        labels.update(levels.filter(pa.array(used)).to_pylist())
    return labels


def _merged(labels: set[str]) -> tuple[list[str], bool]:
    meanings = {_YES_OR_NO.get(label.lower()) for label in labels}
    if None in meanings or len(meanings) == 1 < len(labels):
        return _in_order(labels), False
    return ["0", "1"], True


def _scored_higher(monitor: Monitor, columns: Columns, names: list[str]) -> str:
    """The score is the probability of the positive class, so the class that gets the higher scores is that one."""
    if isinstance(monitor.score, str):
        score = columns.numbers(monitor.score)
        for name in _label_columns(monitor, columns):
            classes = Classes(names).of(columns.categories(name))
            scores = [score[(classes == number) & np.isfinite(score)] for number in (0, 1)]
            if all(map(len, scores)):
                return names[int(scores[1].mean() >= scores[0].mean())]
    return names[1]


def _in_order(labels: set[str]) -> list[str]:
    numbered = all(label.removeprefix("-").isdecimal() for label in labels)
    return sorted(labels, key=int) if numbered else sorted(labels)


def _listed(labels: set[str]) -> str:
    return ", ".join(map(repr, sorted(labels)[:6])) + (", …" if len(labels) > 6 else "")
