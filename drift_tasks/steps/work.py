"""What one step has open, and what history says is left to do."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from drift_tasks.config import Window
from drift_tasks.engine.dataset import Dataset
from drift_tasks.history import queries
from drift_tasks.history.store import History
from drift_tasks.steps.messages import naming
from drift_tasks.steps.plan import Job, awaiting_labels, jobs_for, labels_as_of
from drift_tasks.steps.run import Handover, Run
from drift_tasks.steps.staged import Staged, staging_of

if TYPE_CHECKING:
    from drift_tasks.engine.baseline import Baseline

T = TypeVar("T")


class Work:
    def __init__(self, run: Run, history: History, handover: Handover) -> None:
        self.run, self.monitor, self.history = run, run.monitor, history
        self.name = str(run.monitor.name)
        self.rolls = bool(run.monitor.reference and run.monitor.reference.rolling)
        self.jobs = jobs_for(run.monitor, run.windows)
        settled = handover if handover.get("settings") == run.monitor.settings_hash else {}
        # Both are settled once for a run, so that its tasks agree whatever other runs do meanwhile.
        self.baseline_id: str | None = settled.get("baseline_id") or self._baseline_in_force()
        self.horizon = datetime.fromisoformat(settled["horizon"]) if settled else self.current_horizon()
        self._loaded: Baseline | None = None

    def handover(self) -> Handover:
        settled = {"baseline_id": self.baseline_id, "horizon": self.horizon.isoformat()}
        return {"settings": self.monitor.settings_hash, **settled}

    @cached_property
    def staged(self) -> Staged:
        columns = self._described("columns").get(self.baseline_id) if self.baseline_id else None
        return Staged(self.monitor, self.run.connections, staging_of(self.run), columns)

    def current_horizon(self) -> datetime:
        """The moment up to which labels count: the end of the latest window of this run or in history."""
        own_end = self.run.windows[-1].end if self.run.windows else self.run.span.end
        stored = self.history.windows(self.name) if self.monitor.labels else []
        return max([own_end, *(one.window.end for one in stored)])

    def pending(self) -> list[Job]:
        """The run's jobs that are not stored yet."""
        if not self.jobs:
            return []
        span = Window(self.jobs[0].window.start, self.jobs[-1].window.end)
        done = {one.window for one in self.history.windows(self.name, span, self.run.run_id)}
        jobs = [job for job in self.jobs if job.window not in done]
        if not self.run.resume:
            return jobs
        stored = {one.window: one.baseline_id for one in self.history.windows(self.name, span)}
        return [job for job in jobs if job.window not in stored or stored[job.window] != self.find_baseline(job)]

    def awaiting_labels(self, but: list[Job]) -> dict[Job, str]:
        """The stored windows to rescore, each with the baseline that scored it. Other settings' windows stay."""
        if not self.monitor.labels:
            return {}
        stored = {one.window: one.baseline_id for one in self.history.windows(self.name)}
        fitted_with, settings = self._described("settings_hash"), self.monitor.settings_hash
        skipped = {job.window for job in but}
        windows = [
            window
            for window in awaiting_labels(self.monitor, list(stored), self.run.windows)
            if window not in skipped and fitted_with.get(stored[window]) == settings
        ]
        return {job: stored[job.window] for job in jobs_for(self.monitor, windows)}

    def find_baseline(self, job: Job) -> str | None:
        return self.history.find_baseline(self.monitor, job.rolling) if job.rolling else self.baseline_id

    def fit(self, rolling: Window | None) -> str:
        """Returns the id of the baseline in force, which is another run's if that was first."""
        self._loaded = self.staged.fit(rolling)
        saved = self.history.save_baseline(self.monitor, self._loaded, rolling, refit=self.run.refit)
        if rolling is None:
            self.baseline_id = saved
        return saved

    def baseline(self, job: Job, baseline_id: str | None = None) -> "Baseline":
        """The job's baseline, fitted now if there is none."""
        baseline_id = baseline_id or self.find_baseline(job) or self.fit(job.rolling)
        if self._loaded is None or self._loaded.id != baseline_id:
            self._loaded = self.history.load_baseline(self.monitor, baseline_id)
        return self._loaded

    def examine(
        self, job: Job, baseline: "Baseline", action: Callable[[Dataset, Window], T], late_by: datetime | None = None
    ) -> T:
        """Call the action on the job's rows. To rescore a stored window, pass the horizon of its labels."""
        as_of = labels_as_of(self.monitor, job.window, late_by or self.horizon)
        with naming("the window", job.window, self.monitor):
            return self.staged.use(job, lambda rows: action(rows, job.rows), baseline, as_of, late=bool(late_by))

    def _described(self, key: str) -> dict[str, Any]:
        return {stored.id: stored.description[key] for stored in queries.baselines(self.history, self.name)}

    def _baseline_in_force(self) -> str | None:
        return None if self.rolls or self.run.refit else self.history.find_baseline(self.monitor)


@contextmanager
def working(run: Run, handover: Handover) -> Iterator[Work]:
    run.monitor.require_pipeline_settings()
    with History(run.history_url) as history:
        yield Work(run, history, handover)
