"""Gives each new version of a model its own normal, in the stages in which a new feature gets one."""

import logging
from datetime import datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING

from drift_tasks.config import Window
from drift_tasks.engine.storage import pack, unpack
from drift_tasks.errors import DataError
from drift_tasks.history import normals
from drift_tasks.steps.lessons import Lesson
from drift_tasks.steps.plan import Job

if TYPE_CHECKING:
    from drift_tasks.engine.baseline import Baseline
    from drift_tasks.steps.context import StepContext

log = logging.getLogger(__name__)


class VersionNormals:
    def __init__(self, context: "StepContext") -> None:
        self._context, self._monitor = context, context.monitor
        self._prefix = f"version/{context.monitor.hash_with_sources({})}/"
        self._new: dict[tuple[str, Job], list[str]] = {}
        self._last: tuple[object, Baseline] | None = None

    def applied(self, baseline: "Baseline", moment: datetime, job: Job | None = None) -> "Baseline":
        """The baseline with the normals that have been learned by the moment. Versions are looked for in the job."""
        if not self._monitor.version or self._context.rolls:  # a rolling reference takes them in by itself
            return baseline
        from drift_tasks.engine.normals.new_versions import graft

        segments = (
            self._new_in(baseline, job) if job else self._firsts.keys() - {name for name, _ in baseline.fit.learned}
        )
        lessons = [self._context.normals.first_lesson(segment, self._firsts[segment]) for segment in sorted(segments)]
        stages = [(lesson, self._stages(lesson, moment)) for lesson in lessons]
        if self._last is None or self._last[0] != (baseline, stages):
            amended = baseline
            for lesson, ends in stages:
                if normal := self._normal(baseline, lesson, ends, may_learn=job is not None):
                    amended = graft(amended, normal, lesson.name)
            self._last = (baseline, stages), amended
        return self._last[1]

    def _stages(self, lesson: Lesson, moment: datetime) -> list[tuple[datetime, datetime]]:
        """For each, the end of its rows and of their labels. Estimates need those, so a last stage waits for all."""
        stages = [(end, end) for end in self._context.normals.stages(lesson, moment)]
        if (labels := self._monitor.labels) and stages:
            last = self._context.normals.stages(lesson, datetime.max.replace(tzinfo=moment.tzinfo))[-1]
            stages += [(last, last + labels.lookback)] * (last + labels.lookback <= moment)
        return stages

    def _normal(
        self, baseline: "Baseline", lesson: Lesson, stages: list[tuple[datetime, datetime]], may_learn: bool
    ) -> "Baseline | None":
        """That of the last of these stages. If its rows cannot be had, that of the stage before."""
        from drift_tasks.engine.normals.new_versions import alerts_in, graft, learn

        if not stages:
            return None
        context, segment, (end, as_of) = self._context, lesson.name, stages[-1]
        what = [segment, lesson.trusted.start.timestamp(), end.timestamp(), as_of.timestamp()]
        if stored := context.normals.stored(what):
            return stored
        before = self._normal(baseline, lesson, stages[:-1], may_learn)
        if not may_learn:
            return before
        try:
            later = context.jobs_in(Window(lesson.trusted.end, end))
            if before:  # a fault must not become part of the next normal
                context.staged.prepare(later)
                look = partial(alerts_in, graft(baseline, before, segment), segment)
                later = [job for job in later if not context.examine(job, baseline, look)]
            jobs = context.jobs_in(lesson.trusted) + later
            fitted = context.normals.learned(
                what, jobs, partial(learn, baseline, before=before), baseline.columns, as_of
            )
        except DataError as error:
            log.warning("%s cannot learn a normal, and is judged as before: %s", segment, error)
            return before
        return fitted

    @cached_property
    def _firsts(self) -> dict[str, datetime]:
        """The start of each new version's first window."""
        stored = normals.starting_with(self._context.history, self._monitor, self._prefix)
        return {segment: datetime.fromisoformat(unpack(state)) for segment, state in stored.items()}

    def _new_in(self, baseline: "Baseline", job: Job) -> list[str]:
        from drift_tasks.engine.normals.new_versions import new_versions

        if (baseline.id, job) not in self._new:
            found = self._context.examine(job, baseline, lambda rows, _: new_versions(baseline, rows))
            for segment in set(found) - self._firsts.keys():

                def has_it(rows: object, segment: str = segment) -> bool:
                    return segment in new_versions(baseline, rows)

                since = self._context.normals.first_window(str(self._monitor.version), job, has_it).isoformat()
                stored = normals.save(self._context.history, self._monitor, self._prefix + segment, pack(since))
                self._firsts[segment] = datetime.fromisoformat(unpack(stored))
            self._new[baseline.id, job] = found
        return self._new[baseline.id, job]
