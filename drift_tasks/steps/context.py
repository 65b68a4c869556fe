"""What one step has open, and what history says is left to do."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from drift_tasks.config import Window
from drift_tasks.config.periods import gaps, hull
from drift_tasks.config.schedule import CATCH_UP, describe, windows_in
from drift_tasks.config.source import Place
from drift_tasks.engine.chunks.dataset import Dataset
from drift_tasks.errors import DataError, NoReferenceError
from drift_tasks.history import baselines, listing, queries
from drift_tasks.history.fingerprints import Fingerprint
from drift_tasks.history.store import History
from drift_tasks.history.tables import chunks
from drift_tasks.history.windows import StoredWindow
from drift_tasks.sources.sources import place_of
from drift_tasks.steps import changes, fitting
from drift_tasks.steps.leftovers import note_owner
from drift_tasks.steps.messages import naming
from drift_tasks.steps.normals import Normals
from drift_tasks.steps.plan import Job, awaiting_labels, jobs_for, labels_as_of
from drift_tasks.steps.run import Handover, Run
from drift_tasks.steps.staged import Staged, staging_of
from drift_tasks.steps.versions import VersionNormals

if TYPE_CHECKING:
    from drift_tasks.engine.baseline import Baseline

log = logging.getLogger(__name__)


class StepContext:
    def __init__(self, run: Run, history: History, handover: Handover) -> None:
        self.run, self.monitor, self.history = run, run.monitor, history
        self.name = str(run.monitor.name)
        self.rolls = bool(run.monitor.reference and run.monitor.reference.rolling)
        self.jobs = jobs_for(run.monitor, run.windows)
        """The run's own, without those that it catches up on."""
        self._descriptions: dict[str, Any] = {}
        settled = handover if handover.get("settings") == run.monitor.settings_hash else {}
        if not settled:
            self._begin()
        self.listed = history.listed(self.name)
        # These are settled once for a run, so that its tasks agree whatever other runs do meanwhile.
        self.baseline_id: str | None = settled.get("baseline_id") or self._baseline_in_force()
        self.horizon = datetime.fromisoformat(settled["horizon"]) if settled else self.current_horizon()
        self.since = datetime.fromisoformat(settled["since"]) if "since" in settled else self._labels_seen_until()

    def handover(self) -> Handover:
        settled = {
            "baseline_id": self.baseline_id,
            "horizon": self.horizon.isoformat(),
            "since": self.since.isoformat(),
        }
        return {"settings": self.monitor.settings_hash, **settled}

    @cached_property
    def staged(self) -> Staged:
        described = self.described(self.baseline_id) if self.baseline_id else {}
        columns, known = described.get("columns"), described.get("known_columns")
        return Staged(self.monitor, self.run.connections, staging_of(self.run), columns, known=known)

    @cached_property
    def normals(self) -> Normals:
        return Normals(self)

    @cached_property
    def place(self) -> Place:
        """Where the reference's rows are."""
        source, own_reference, _ = self.monitor.sources
        assert source
        return place_of(own_reference or source, self.run.connections)

    def current_horizon(self) -> datetime:
        """The moment up to which labels count: the end of the latest window of this run or in history."""
        own_end = self.run.windows[-1].end if self.run.windows else self.run.span.end
        with self.history.reading() as connection:
            latest = listing.latest_end(connection, self.name) if self.monitor.labels else None
        return max(own_end, latest or own_end)

    def jobs_in(self, span: Window) -> list[Job]:
        return jobs_for(self.monitor, windows_in(self.monitor, span))

    def stored(self, span: Window | None = None, run_id: str | None = None) -> dict[Window, StoredWindow]:
        """The stored windows that are cut as the monitor cuts them."""
        chunking = str(self.monitor.chunking)
        return {one.window: one for one in self.history.windows(self.name, span, run_id) if one.chunking == chunking}

    def pending(self) -> list[Job]:
        """The jobs that are not stored yet, oldest first."""
        span = hull(job.window for job in self.jobs)
        done = self.stored(span, self.run.run_id) if span else {}
        jobs = [job for job in self.jobs if job.window not in done or done[job.window].is_stale]
        if self.run.resume and jobs and not (self.rolls and self.run.refit):
            stored = self.stored(span)
            jobs = [job for job in jobs if not self._is_current(job, stored.get(job.window))]
        return [job for job in self._owed() + jobs if not self.why_skipped(job)]

    def awaiting_labels(self, but: list[Window]) -> dict[Job, str]:
        """The stored windows to rescore, each with the baseline that scored it. Other settings' windows stay."""
        if not (self.monitor.labels and self.run.windows):
            return {}
        stored, skipped = self.stored(), set(but)
        windows = [
            window
            for window in awaiting_labels(self.monitor, list(stored), Window(self.since, self.run.windows[-1].end))
            if window not in skipped and not stored[window].is_stale
        ]
        served = {
            one: baselines.serves(self.described(one), self.monitor) for one in {stored[w].baseline_id for w in windows}
        }
        windows = [window for window in windows if served[stored[window].baseline_id]]
        return {job: stored[job.window].baseline_id for job in jobs_for(self.monitor, windows)}

    @contextmanager
    def sparing(self, job: Job) -> Iterator[None]:
        """Skip the job, for all of the run, if it fails in a way that must not stop the other windows."""
        try:
            yield
        except DataError as error:
            if job in self.jobs and not (job.rolling and isinstance(error, NoReferenceError)):
                raise
            self.skip(job, "; ".join(error.problems))

    def skip(self, job: Job, why: str) -> None:
        log.warning("%s is not scored: %s", describe(job.rows, self.monitor.zone), why)
        self.staged.staging.put(_skip_mark(job), why.encode())

    def why_skipped(self, job: Job) -> str | None:
        return self.staged.staging.note(_skip_mark(job))

    def find_baseline(self, job: Job) -> str | None:
        return self.history.find_baseline(self.monitor, job.rolling, self.place) if job.rolling else self.baseline_id

    def fit(self, rolling: Window | None) -> str:
        """Returns the id of the baseline in force."""
        fitted = fitting.fit(self, rolling)
        if rolling:
            self.run.loaded.clear()
            self.run.loaded[fitted.id] = fitted
        else:  # it is loaded when needed, in far less memory than a fresh one takes
            self.baseline_id = fitted.id
        return fitted.id

    def baseline(self, job: Job, baseline_id: str | None = None) -> "Baseline":
        """What judges the job: its reference's baseline, with the normals that have been learned since."""
        fitted = self._of_reference(job, baseline_id)
        if job.rolling and baseline_id:  # too little of it is left to graft on
            return fitted
        return self.with_normals(fitted, job.rows.start, None if baseline_id else job)

    def with_normals(self, baseline: "Baseline", moment: datetime, job: Job | None = None) -> "Baseline":
        """Versions go first, so that an accepted change of the scores takes the place of a version's normal too."""
        return self.normals.applied(self._versions.applied(baseline, moment, job), moment, job)

    @cached_property
    def _versions(self) -> VersionNormals:
        return VersionNormals(self)

    def _of_reference(self, job: Job, baseline_id: str | None = None) -> "Baseline":
        """Fitted now if there is none. Given a rolling one's id, only what late labels need."""
        if job.rolling and baseline_id:
            with suppress(baselines.SpentError):
                return self.history.load_baseline(self.monitor, baseline_id)
            baseline_id = None
        baseline_id = baseline_id or self.find_baseline(job) or self.fit(job.rolling)
        if baseline_id not in self.run.loaded:
            self.run.loaded.clear()
            load = self.history.load_in_force if job.rolling else self.history.load_baseline
            if baseline := load(self.monitor, baseline_id):
                self.run.loaded[baseline_id] = baseline
        return self.run.loaded.get(baseline_id) or self._of_reference(job)  # another run has just spent it

    def examine[T](
        self,
        job: Job,
        baseline: "Baseline",
        action: Callable[[Dataset, Window], T],
        late_by: datetime | None = None,
        whole: bool = False,
    ) -> T:
        """Call the action on the job's rows.

        To rescore a stored window, pass the horizon of its labels. It then has its features only with `whole`.
        """
        as_of = labels_as_of(self.monitor, job.window, late_by or self.horizon)
        with naming("the window", job.window, self.monitor):
            return self.staged.use(
                job, lambda rows: action(rows, job.rows), baseline, as_of, late=bool(late_by) and not whole
            )

    def fingerprint(self, job: Job, baseline_id: str) -> Fingerprint:
        """Of the job's rows. It has a digest only if that baseline read the columns that are read now."""
        described = self.described(baseline_id)
        return self.staged.fingerprint(job, described["columns"] if baselines.serves(described, self.monitor) else [])

    def is_dropped(self, job: Job, old: StoredWindow, new: Fingerprint) -> bool:
        def usual_rows() -> float:
            length = job.rows.end - job.rows.start
            if job.rolling:  # as it was then: fitted again, it would have lost its rows too
                return self.described(old.baseline_id)["n_rows"] * length / (job.rolling.end - job.rolling.start)
            return self._of_reference(job).usual_rows(length)

        return changes.is_dropped(old.fingerprint, new, job.rows, usual_rows)

    def described(self, baseline_id: str) -> dict[str, Any]:
        if baseline_id not in self._descriptions:
            self._descriptions = {one.id: one.description for one in queries.baselines(self.history, self.name)}
        return self._descriptions[baseline_id]

    def _begin(self) -> None:
        run = self.run
        with self.history.writing(self.monitor) as connection:
            listing.register(connection, self.monitor, run.dag_id, run.origin, run.ends_at)
            if run.catch_up and run.windows:
                listing.begin_live(connection, self.monitor, run.windows[0].start)

    def _owed(self) -> list[Job]:
        """The earlier windows that a live run finds missing or stale."""
        if not (self.run.catch_up and self.run.windows):
            return []
        start = self.run.windows[0].start
        jobs = self.jobs_in(Window(start - CATCH_UP, start))
        stored = self.history.windows(self.name, hull(job.rows for job in jobs)) if jobs else []
        stale = {one.window for one in stored if one.is_stale and one.chunking == str(self.monitor.chunking)}
        missed = gaps((one.rows for one in stored), Window(self.listed.live_since or start, start))
        return [job for job in jobs if job.window in stale or any(gap.overlaps(job.rows) for gap in missed)]

    def _labels_seen_until(self) -> datetime:
        """The end of the last window before this run's, or of the last live run if that is earlier."""
        start = self.run.windows[0].start if self.run.windows else self.run.span.start
        with self.history.reading() as connection:
            previous = listing.latest_end(connection, self.name, chunks.c.window_end <= start) or start
        last_live = self.listed.told_until if self.run.catch_up else None
        return min(previous, max(last_live or previous, start - CATCH_UP))

    def _is_current(self, job: Job, stored: StoredWindow | None) -> bool:
        if stored is None or stored.is_stale or not (job.rolling or stored.baseline_id == self.baseline_id):
            return False
        judged_by = stored.fingerprint.settings or self.described(stored.baseline_id)["settings_hash"]
        return judged_by == self.monitor.settings_hash

    def _baseline_in_force(self) -> str | None:
        return None if self.rolls or self.run.refit else self.history.find_baseline(self.monitor, None, self.place)


def _skip_mark(job: Job) -> str:
    return f"skipped-{job.window.start.timestamp():.0f}-{job.window.end.timestamp():.0f}"


@contextmanager
def working(run: Run, handover: Handover) -> Iterator[StepContext]:
    run.monitor.require_pipeline_settings()
    with History(run.history_url) as history:
        context = StepContext(run, history, handover)
        note_owner(run, context.staged.staging)
        yield context
