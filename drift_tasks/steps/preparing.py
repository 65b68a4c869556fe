"""The steps before scoring. They store no measurement, so data that they refuse stops a run before it has any."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext

from drift_tasks.config import Window
from drift_tasks.config.schedule import describe
from drift_tasks.errors import DataError
from drift_tasks.steps import catching_up
from drift_tasks.steps.context import StepContext, working
from drift_tasks.steps.leftovers import remove_leftovers
from drift_tasks.steps.messages import gathering, raise_problems, warn
from drift_tasks.steps.plan import Job
from drift_tasks.steps.run import Handover, Run

log = logging.getLogger(__name__)


def extract(run: Run) -> Handover:
    """Stage the rows of the windows, and those of the reference if it has to be fitted."""
    if run.monitor.metrics:
        from drift_tasks.engine.metrics import check_choices

        check_choices(run.monitor)
    with working(run, {}) as context:
        remove_leftovers(run, context.staged.staging)
        recent = catching_up.recent(context)
        versions = stage(context, context.pending(), watched=list(recent))
        catching_up.recheck(context, recent, versions)
        jobs = context.pending()
        stage(context, jobs, with_late=True)
        span, earlier = describe(run.span, run.monitor.zone), sum(job not in context.jobs for job in jobs)
        counts = f"{len(jobs) - earlier} windows to score in {span} ({run.monitor.timezone})"
        log.info("%s: %s%s.", context.name, counts, f", and {earlier} earlier ones" if earlier else "")
        return context.handover()


def stage(
    context: StepContext, jobs: list[Job], watched: Sequence[Job] = (), with_late: bool = False
) -> dict[Job, str | None]:
    """Stage the jobs and their references, and return the watched jobs' versions. Only the run's own must be sound."""
    late = context.awaiting_labels(but=[job.window for job in jobs]) if with_late else {}
    try:
        return context.staged.prepare(jobs, references=_unfitted(context, jobs), late=late, watched=watched)
    except DataError:
        own = [job for job in jobs if job in context.jobs]
        if len(own) == len(jobs):
            raise
    versions = context.staged.prepare(own, references=_unfitted(context, own), late=late, watched=watched)
    for job in (job for job in jobs if job not in own):
        with context.sparing(job):
            context.staged.prepare([job], references=_unfitted(context, [job]))
    return versions


def fit_on_reference(run: Run, handover: Handover) -> Handover:
    """Fit and store the baselines that history lacks. Of runs that race, the first to store its own wins."""
    with working(run, handover) as context:
        jobs = context.pending()
        # The rolling baselines of earlier windows are fitted as they are scored, so that history never holds them all.
        references = _unfitted(context, jobs[-1:])
        context.staged.prepare(references=references)
        problems: list[str] = []
        for rolling in references:
            needy = next((job for job in jobs if rolling and job.rolling == rolling), None)
            with gathering(problems), context.sparing(needy) if needy else nullcontext():
                log.info("Fitted the baseline %s.", context.fit(rolling))
        raise_problems(problems)
        if context.baseline_id and not references:
            log.info("Using the baseline %s.", context.baseline_id)
        return context.handover()


def chunk_and_validate(run: Run, handover: Handover) -> Handover:
    """Cut every window into its chunks. Refuse what cannot be scored, and warn of what will be scored badly."""
    with working(run, handover) as context:
        jobs = context.pending()[-1:] if context.rolls else context.pending()
        context.staged.prepare(jobs)
        problems: list[str] = []
        of_baselines: list[str] = []
        of_windows: list[str] = []
        for job in jobs:
            with gathering(problems), context.sparing(job):
                baseline = context.baseline(job)
                of_baselines += baseline.notes
                notes = context.examine(job, baseline, baseline.inspect)
                of_windows += [f"{describe(job.rows, run.monitor.zone)}: {note}" for note in notes]
        warn(of_baselines)
        warn(of_windows)
        raise_problems(problems)
        return context.handover()


def _unfitted(context: StepContext, jobs: list[Job]) -> list[Window | None]:
    """The references to fit. None is the fixed one."""
    if context.rolls:
        return list(dict.fromkeys(job.rolling for job in jobs if context.run.refit or not context.find_baseline(job)))
    return [None] if context.baseline_id is None and (jobs or context.run.refit) else []
