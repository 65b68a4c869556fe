"""Searches a scored window's rows again, for what its alerts do not tell. It works on a copy of the history."""

from typing import TYPE_CHECKING, Any

from drift_tasks.config import Window
from drift_tasks.engine.chunks.dataset import Dataset
from drift_tasks.errors import DataError
from drift_tasks.history import copying
from drift_tasks.history.store import History
from drift_tasks.samples import total_rows
from drift_tasks.steps.changes import STILL_THERE
from drift_tasks.steps.context import working
from drift_tasks.steps.run import Run

if TYPE_CHECKING:
    from drift_tasks.engine.baseline import Baseline


def leads(run: Run, history: History, n_rows: int) -> list[dict[str, Any]]:
    """For the run's one window, which had so many rows. The run's own history is an empty one to work in."""
    with History(run.history_url) as copy:
        copying.copy_chunks(history, copy, run.monitor, [])
        copying.copy_baselines(history, copy, str(run.monitor.name))

    def search(rows: Dataset, window: Window) -> list[dict[str, Any]]:
        if (left := total_rows(rows)) < STILL_THERE * n_rows:
            raise DataError(f"the source has {left:,} of the {n_rows:,} rows that were scored; leave --all-columns out")
        return baseline.leads(baseline.score(rows, window), rows, window)

    with working(run, {}) as context:
        [job] = context.jobs
        context.staged.prepare([job])
        baseline: Baseline = context.baseline(job)
        return context.examine(job, baseline, search)
