"""The contract of a problem: what its model's columns hold, and how its performance is measured by default."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from drift_tasks.config import Monitor
from drift_tasks.config.parts import Kind
from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.problems.classes import Classes


class Outputs(NamedTuple):
    kinds: dict[str, Kind]
    """Of the scores, the prediction and the target."""
    scores: list[str]
    """In the order in which metrics read them."""
    classes: Classes | None = None
    notes: Sequence[str] = ()
    """What was guessed, for a person to confirm."""


class ProblemType:
    metrics: ClassVar[tuple[str, ...]]
    """Those that run without being asked for, if the monitor has the columns that they need."""

    def outputs(self, monitor: Monitor, columns: Columns) -> Outputs:
        return Outputs(output_kinds(monitor, "continuous"), monitor.score_columns)


def output_kinds(monitor: Monitor, of_prediction_and_target: Kind) -> dict[str, Kind]:
    kinds: dict[str, Kind] = dict.fromkeys(monitor.score_columns, "continuous")
    return kinds | dict.fromkeys(filter(None, (monitor.prediction, monitor.target)), of_prediction_and_target)


def both_kinds(*measures: str) -> tuple[str, ...]:
    return tuple(f"{kind}_{measure}" for measure in measures for kind in ("realized", "estimated"))
