"""What has to be learned beside the reference, and what the acceptances in force ask for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow.compute as pc

from drift_tasks.config import Window
from drift_tasks.history import queries
from drift_tasks.history.actions import Action
from drift_tasks.history.rollup import MULTIVARIATE

if TYPE_CHECKING:
    from drift_tasks.engine.baseline import Baseline
    from drift_tasks.steps.context import StepContext


@dataclass(frozen=True)
class Lesson:
    """The normal of a column, a check or a version."""

    name: str
    trusted: Window
    """The windows in it are normal, whatever they look like. Those after it are judged."""
    changed: tuple[Lesson, ...] = ()
    """For a metric of whole rows, those of the accepted features that make it learn again."""
    is_driven: bool = True
    """False if other columns than those seem to make it alert."""


def accepted_lessons(context: "StepContext", baseline: "Baseline", acceptances: Sequence[Action]) -> dict[str, Lesson]:
    """Of two acceptances of one column the later counts. Whole rows are normal since the last change began."""
    lessons: dict[str, Lesson] = {}
    features: dict[str, Lesson] = {}
    for action in acceptances:
        assert action.name and action.since
        if _has_lapsed(context, baseline, action):
            continue
        lessons[action.name] = Lesson(action.name, Window(action.since, action.as_of))
        if action.name in baseline.fit.roles.features:
            features[action.name] = lessons[action.name]
            span = Window(max(one.trusted.start for one in features.values()), action.as_of)
            for metric in MULTIVARIATE:
                # Once it has been accepted itself, the reference no longer tells how the other columns relate.
                is_accepted = metric in lessons and not lessons[metric].changed
                changed = () if is_accepted else tuple(features.values())
                lessons[metric] = Lesson(metric, span, changed, metric in (action.driven or []))
    return lessons


def _has_lapsed(context: "StepContext", baseline: "Baseline", action: Action) -> bool:
    """Whether the reference has moved on to the time of the change, or is another data set."""
    assert action.since
    if context.rolls:
        return bool(pc.min(baseline.fit.table["chunk_start"]).as_py() >= action.since)
    fixed = context.monitor.reference_window
    if baseline.id == action.baseline_id or (fixed and fixed.end <= action.since):
        return False
    references = {
        one.id: (one.reference_start, one.reference_end, one.description["n_rows"])
        for one in queries.baselines(context.history, context.name)
    }
    return references.get(baseline.id) != references.get(action.baseline_id)
