"""Fits a baseline, and sees to it that a good one is not lost to a source that has moved or been purged."""

import logging
from functools import partial
from typing import TYPE_CHECKING

from drift_tasks.config import Window
from drift_tasks.engine.chunks.dataset import Dataset
from drift_tasks.errors import NoReferenceError
from drift_tasks.history import baselines
from drift_tasks.steps.messages import naming
from drift_tasks.steps.plan import jobs_for

if TYPE_CHECKING:
    from drift_tasks.engine.baseline import Baseline
    from drift_tasks.steps.context import StepContext

log = logging.getLogger(__name__)

_FAR_FEWER = 0.5
_LATEST_WINDOWS = 3


def fit(context: "StepContext", rolling: Window | None) -> "Baseline":
    """The baseline that is in force afterwards. That is another run's if that was first."""
    from drift_tasks.engine.comparing import is_remainder

    monitor, history, place = context.monitor, context.history, context.place
    # One that would serve, but that it was fitted at another address.
    elsewhere = None if context.run.refit or rolling else history.find_baseline(monitor)
    try:
        fitted = context.staged.fit(rolling, partial(_fit_rows, context))
    except NoReferenceError:
        if not (elsewhere and baselines.reads_same_sources(context.described(elsewhere), monitor, place)):
            raise
        log.warning("The source has moved, and lacks the reference's rows. The stored baseline stays in force.")
        return _keep(context, history.load_baseline(monitor, elsewhere))
    if elsewhere and is_remainder(fitted, stored := history.load_baseline(monitor, elsewhere)):
        return _keep(context, stored)

    with history.reading() as connection:
        rows_before = baselines.rows_before(connection, monitor, rolling, place)
    if fitted.n_rows < _FAR_FEWER * rows_before:
        loss = f"the source has {fitted.n_rows:,} rows there, and had {rows_before:,} when it was last fitted"
        if not context.run.refit:
            with naming("the reference", rolling or monitor.reference_window, monitor):
                raise NoReferenceError(
                    f"{loss}. Undo the change of settings, move the reference, or ask for a refit to use these rows."
                )
        log.warning("Refitted on a reference that has shrunk: %s.", loss)
    elif elsewhere:
        log.warning("The source has moved, and has other rows in the reference, so it gets a baseline of its own.")
    saved = history.save_baseline(monitor, fitted, rolling, place, refit=context.run.refit)
    if saved == fitted.id:
        return fitted
    return history.load_in_force(monitor, saved) or fit(context, rolling)


def _fit_rows(context: "StepContext", reference: Dataset) -> "Baseline":
    """The latest rows tell a new feature from a misspelt one."""
    from drift_tasks.engine.normals.new_features import absent_from, fit_with_new_features

    if not absent_from(context.monitor, reference):
        return context.monitor.fit(reference)
    stored = jobs_for(context.monitor, list(context.stored())[-1:])
    latest = sorted({*context.jobs[-_LATEST_WINDOWS:], *stored}, key=lambda job: job.window.end)
    if not latest:
        return context.monitor.fit(reference)
    fit_both = partial(fit_with_new_features, context.monitor, reference)
    return context.staged.use_all(latest, fit_both, context.monitor.features or [], context.horizon)


def _keep(context: "StepContext", baseline: "Baseline") -> "Baseline":
    with context.history.writing(context.monitor) as connection:
        baselines.add_place(connection, context.monitor, baseline.id, context.place)
    return baseline
