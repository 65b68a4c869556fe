"""Which normals a window is judged by, beside its reference: those of accepted changes, and of new features.

A normal starts from some windows that are taken as they are, and is learned again after 7, 14 and 28 days, without
the windows that alerted meanwhile. What a window gets thus depends on its time alone, and not on the order of runs.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING

from drift_tasks.config import Window
from drift_tasks.config.monitor import measuring_settings, short_hash
from drift_tasks.config.schedule import describe, last_window, local_time
from drift_tasks.engine.chunks.dataset import Dataset
from drift_tasks.engine.storage import pack, unpack
from drift_tasks.errors import DataError, NoReferenceError
from drift_tasks.history import actions, normals, queries
from drift_tasks.history.actions import Action
from drift_tasks.sources.sources import read
from drift_tasks.steps.lessons import Lesson, accepted_lessons
from drift_tasks.steps.plan import Job

if TYPE_CHECKING:
    from drift_tasks.engine.baseline import Baseline
    from drift_tasks.steps.context import StepContext

log = logging.getLogger(__name__)

_STAGES = (7, 14, 28)  # days, or windows if those are longer
_FIRST_STAGE_BY_WEEKDAY = 21  # three of each weekday are the fewest that show any variation
_LOOK_BACK = 90


class Normals:
    def __init__(self, context: "StepContext") -> None:
        self._context, self._monitor = context, context.monitor
        self._settings = context.monitor.hash_with_sources(measuring_settings(context.monitor.fit_settings()))
        self._last: tuple[object, Baseline] | None = None

    def applied(self, baseline: "Baseline", moment: datetime, job: Job | None = None) -> "Baseline":
        """The baseline as it judges rows from the moment on. Given their job, new features are looked for in it."""
        from drift_tasks.engine.normals.grafting import still_learning

        lessons = {name: self.first_lesson(name, since) for name, since in self._firsts(baseline, job).items()}
        lessons |= accepted_lessons(self._context, baseline, [one for one in self._acceptances if one.as_of <= moment])
        stages = [
            (lesson, self.stages(lesson, moment)) for lesson in lessons.values() if lesson.trusted.start <= moment
        ]
        if not stages:
            return baseline
        if self._last is None or self._last[0] != (baseline, stages):
            amended = baseline
            for lesson, ends in stages:
                if ends:
                    amended = self._grafted(amended, baseline, lesson, ends)
                else:
                    until = local_time(lesson.trusted.end, self._monitor.zone)
                    log.warning("%r is a new feature, and is not judged before %s.", lesson.name, until)
                    amended = still_learning(amended, [lesson.name], f"new feature: learning its normal until {until}")
            self._last = (baseline, stages), amended
        return self._last[1]

    def learned(
        self,
        what: object,
        jobs: list[Job],
        learn: Callable[[Dataset], "Baseline"],
        columns: list[str],
        as_of: datetime | None = None,
    ) -> "Baseline":
        """What `learn` makes of the jobs' rows. It is learned once for each `what`, and then comes from history."""

        def with_rows(rows: Dataset) -> "Baseline":
            if not rows.num_rows:
                raise NoReferenceError("the source has no rows there")
            return learn(rows)

        if stored := self.stored(what):
            return stored
        if not jobs:
            raise NoReferenceError("no window ends there")
        return self._save(what, self._context.staged.use_all(jobs, with_rows, columns, as_of or self._context.horizon))

    def stored(self, what: object) -> "Baseline | None":
        from drift_tasks.engine.baseline import Baseline

        state = normals.load(self._context.history, self._monitor, self._key(what))
        return Baseline.from_bytes(state, self._monitor) if state else None

    def _save(self, what: object, fitted: "Baseline") -> "Baseline":
        from drift_tasks.engine.baseline import Baseline

        state = normals.save(self._context.history, self._monitor, self._key(what), fitted.to_bytes())
        return Baseline.from_bytes(state, self._monitor)

    def _key(self, what: object) -> str:
        return f"normal/{short_hash([self._settings, what])}"

    def _grafted(self, amended: "Baseline", baseline: "Baseline", lesson: Lesson, ends: list[datetime]) -> "Baseline":
        from drift_tasks.engine.normals.grafting import checks_of, graft

        normal = self._normal(baseline, lesson, ends) if checks_of(baseline, [lesson.name]) else None
        return graft(amended, normal, [lesson.name]) if normal else amended

    def _normal(self, baseline: "Baseline", lesson: Lesson, ends: list[datetime]) -> "Baseline | None":
        """That of the last of these stages. If its rows cannot be had, that of the stage before."""
        from drift_tasks.engine.normals.grafting import learn

        kinds = baseline.fit.roles.watched  # under a rolling reference, those may change
        what = [lesson.name, lesson.trusted.start.timestamp(), [end.timestamp() for end in ends]]
        what.append(kinds.get(lesson.name, kinds))
        if stored := self.stored(what):
            return stored
        if lesson.changed:
            others = self._of_other_features(baseline, lesson)
            if not (others or lesson.is_driven):
                return None
            if others and self._is_short(baseline, Window(lesson.trusted.start, ends[-1])):
                return others
            last = self._context.jobs_in(lesson.trusted)[-_STAGES[0] :]
            if others and 2 * len(self._quiet(baseline, others, lesson, last)) < len(last):
                return self._save(what, others)  # something else has changed too, which nobody has accepted
        before = self._normal(baseline, lesson, ends[:-1]) if len(ends) > 1 else None
        try:
            later = self._quiet(baseline, before, lesson, self._context.jobs_in(Window(lesson.trusted.end, ends[-1])))
            for feature in lesson.changed if later else ():  # the normal before may have left them out
                own = self._normal(baseline, feature, self.stages(feature, ends[-2]))
                later = self._quiet(baseline, own, feature, later)
            fewest = before.n_rows if before and not lesson.changed else 0
            jobs = self._context.jobs_in(lesson.trusted) + later
            fitted = self.learned(
                what, jobs, partial(learn, baseline, names=[lesson.name], fewest_rows=fewest), baseline.columns
            )
        except DataError as error:
            span = describe(Window(lesson.trusted.start, ends[-1]), self._monitor.zone)
            log.warning("%s cannot learn a normal from %s, and is judged as before: %s", lesson.name, span, error)
            return before
        log.info("%s has learned its normal from %s rows.", lesson.name, f"{fitted.n_rows:,}")
        return fitted

    def _is_short(self, baseline: "Baseline", span: Window) -> bool:
        """A few days tell little of how columns move together."""
        reference = self._reference_of(baseline)
        is_half = reference and 2 * (span.end - span.start) >= reference.end - reference.start
        return not is_half and span.end < self._after(span.start, _STAGES[-1])

    def _reference_of(self, baseline: "Baseline") -> Window | None:
        [row] = (one for one in queries.baselines(self._context.history, self._context.name) if one.id == baseline.id)
        return Window(row.reference_start, row.reference_end) if row.reference_start else None

    def _of_other_features(self, baseline: "Baseline", lesson: Lesson) -> "Baseline | None":
        """What the reference says about whole rows without the features that have changed."""
        from drift_tasks.engine.normals.grafting import learn_without

        context, left_out = self._context, sorted(one.name for one in lesson.changed)
        what, rolling = [lesson.name, left_out, baseline.id], self._reference_of(baseline) if context.rolls else None
        if stored := self.stored(what):
            return stored
        try:
            context.staged.prepare(references=[rolling])
            normal = context.staged.fit(rolling, lambda rows: learn_without(baseline, rows, lesson.name, left_out))
        except DataError as error:
            log.info("%s cannot be fitted without the accepted columns: %s", lesson.name, error)
            return None
        return self._save(what, normal)

    def _quiet(self, baseline: "Baseline", normal: "Baseline | None", lesson: Lesson, jobs: list[Job]) -> list[Job]:
        """Those in which the normal finds nothing, so that a fault never becomes part of the next one."""
        from drift_tasks.engine.normals.grafting import alerts_in, graft

        if not normal:
            return jobs
        self._context.staged.prepare(jobs)
        look = partial(alerts_in, graft(baseline, normal, [lesson.name]), [lesson.name])
        return [job for job in jobs if not self._context.examine(job, baseline, look)]

    def stages(self, lesson: Lesson, moment: datetime) -> list[datetime]:
        """The ends of the spans that have been learned from by the moment."""
        later = (self._after(lesson.trusted.start, length) for length in _STAGES)
        return [
            end for end in [lesson.trusted.end, *(end for end in later if end > lesson.trusted.end)] if end <= moment
        ]

    def _after(self, start: datetime, length: int) -> datetime:
        """The edge of a window, so many days or windows away."""
        window = last_window(self._monitor, start)
        unit = max(timedelta(days=round((window.end - window.start) / timedelta(days=1))), timedelta(days=1))
        leeway = min(window.end - window.start, unit) / 2 if unit > timedelta(days=1) else timedelta(hours=1)
        return last_window(self._monitor, start + length * unit + leeway).end

    @cached_property
    def _acceptances(self) -> list[Action]:
        with self._context.history.reading() as connection:
            return [one for one in actions.in_force(connection, self._context.name) if one.kind == "accept"]

    def first_lesson(self, name: str, since: datetime) -> Lesson:
        length = _FIRST_STAGE_BY_WEEKDAY if self._monitor.by_weekday else _STAGES[0]
        return Lesson(name, Window(since, self._after(since, length)))

    @cached_property
    def _known_firsts(self) -> dict[str, datetime]:
        stored = normals.starting_with(self._context.history, self._monitor, self._first_key(""))
        return {name: datetime.fromisoformat(unpack(state)) for name, state in stored.items()}

    def _first_key(self, name: str) -> str:
        return f"first/{self._monitor.hash_with_sources({})}/{name}"

    def _firsts(self, baseline: "Baseline", job: Job | None) -> dict[str, datetime]:
        """For each feature that the reference lacks, the start of its first window with values."""
        from drift_tasks.engine.normals.new_features import lacking

        names = [] if self._context.rolls else lacking(baseline)  # a rolling reference takes them in by itself
        unseen = [name for name in names if name not in self._known_firsts]
        if job and unseen:
            for name in self._context.examine(job, baseline, lambda rows, _: list(_with_values(rows, unseen))):
                since = pack(self.first_window(name, job, partial(_has_values, name)).isoformat())
                stored = normals.save(self._context.history, self._monitor, self._first_key(name), since)
                self._known_firsts[name] = datetime.fromisoformat(unpack(stored))
        return {name: self._known_firsts[name] for name in names if name in self._known_firsts}

    def first_window(self, name: str, job: Job, has_it: Callable[[Dataset], bool]) -> datetime:
        """One narrow pass over the source, since the column may have been there before anyone listed it."""
        monitor, staging = self._monitor, self._context.staged.staging
        assert monitor.source
        start = self._after(job.rows.start, -_LOOK_BACK)
        start = max(start, monitor.reference_window.end) if monitor.reference_window else start
        earlier = self._context.jobs_in(Window(start, job.window.start))
        pieces = {f"first-{short_hash([name, one.rows])}": one.rows for one in earlier}
        if pieces:
            with suppress(DataError):  # an old file that cannot be read is no reason to stop today's run
                span = Window(earlier[0].rows.start, earlier[-1].rows.end)
                staging.write(read(monitor, monitor.source, self._context.run.connections, span, [name]), dict(pieces))
                for piece, rows in pieces.items():
                    if has_it(staging.open(piece, spelled=[name])):
                        return rows.start
        return job.rows.start


def _has_values(name: str, rows: Dataset) -> bool:
    return any(_with_values(rows, [name]))


def _with_values(rows: Dataset, names: list[str]) -> Iterator[str]:
    for name in (name for name in names if name in rows.schema.names):
        if any(values.is_null(nan_is_null=True).false_count for values in rows.arrays(name)):
            yield name
