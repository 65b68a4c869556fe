"""The steps before scoring. They store no measurement, so data that they refuse stops a run before it has any."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext

from drift_tasks.config import Window
from drift_tasks.config.schedule import describe
from drift_tasks.errors import DataError
from drift_tasks.steps import catching_up
from drift_tasks.steps.leftovers import remove_leftovers
from drift_tasks.steps.messages import gathering, raise_problems, warn
from drift_tasks.steps.plan import Job
from drift_tasks.steps.run import Handover, Run
from drift_tasks.steps.work import Work, working

log = logging.getLogger(__name__)


def extract(run: Run) -> Handover:
    """Stage the rows of the windows, and those of the reference if it has to be fitted."""
    if run.monitor.metrics:
        from drift_tasks.engine.metrics import check_choices

        check_choices(run.monitor)
    with working(run, {}) as work:
        remove_leftovers(run, work.staged.staging)
        recent = catching_up.recent(work)
        versions = stage(work, work.pending(), watched=list(recent))
        catching_up.recheck(work, recent, versions)
        jobs = work.pending()
        stage(work, jobs, with_late=True)
        span, earlier = describe(run.span, run.monitor.zone), sum(job not in work.jobs for job in jobs)
        counts = f"{len(jobs) - earlier} windows to score in {span} ({run.monitor.timezone})"
        log.info("%s: %s%s.", work.name, counts, f", and {earlier} earlier ones" if earlier else "")
        return work.handover()


def stage(work: Work, jobs: list[Job], watched: Sequence[Job] = (), with_late: bool = False) -> dict[Job, str | None]:
    """Stage the jobs and their references, and return the watched jobs' versions. Only the run's own must be sound."""
    late = work.awaiting_labels(but=jobs) if with_late else {}
    try:
        return work.staged.prepare(jobs, references=_unfitted(work, jobs), late=late, watched=watched)
    except DataError:
        own = [job for job in jobs if job in work.jobs]
        if len(own) == len(jobs):
            raise
    versions = work.staged.prepare(own, references=_unfitted(work, own), late=late, watched=watched)
    for job in (job for job in jobs if job not in own):
        with work.sparing(job):
            work.staged.prepare([job], references=_unfitted(work, [job]))
    return versions


def fit_on_reference(run: Run, handover: Handover) -> Handover:
    """Fit and store the baselines that history lacks. Of runs that race, the first to store its own wins."""
    with working(run, handover) as work:
        jobs = work.pending()
        # The rolling baselines of earlier windows are fitted as they are scored, so that history never holds them all.
        references = _unfitted(work, jobs[-1:])
        work.staged.prepare(references=references)
        problems: list[str] = []
        for rolling in references:
            needy = next((job for job in jobs if rolling and job.rolling == rolling), None)
            with gathering(problems), work.sparing(needy) if needy else nullcontext():
                log.info("Fitted the baseline %s.", work.fit(rolling))
        raise_problems(problems)
        if work.baseline_id and not references:
            log.info("Using the baseline %s.", work.baseline_id)
        return work.handover()


def chunk_and_validate(run: Run, handover: Handover) -> Handover:
    """Cut every window into its chunks. Refuse what cannot be scored, and warn of what will be scored badly."""
    with working(run, handover) as work:
        jobs = work.pending()[-1:] if work.rolls else work.pending()
        work.staged.prepare(jobs)
        problems: list[str] = []
        of_baselines: list[str] = []
        of_windows: list[str] = []
        for job in jobs:
            with gathering(problems), work.sparing(job):
                baseline = work.baseline(job)
                of_baselines += baseline.notes
                notes = work.examine(job, baseline, baseline.inspect)
                of_windows += [f"{describe(job.rows, run.monitor.zone)}: {note}" for note in notes]
        warn(of_baselines)
        warn(of_windows)
        raise_problems(problems)
        return work.handover()


def _unfitted(work: Work, jobs: list[Job]) -> list[Window | None]:
    """The references to fit. None is the fixed one."""
    if work.rolls:
        return list(dict.fromkeys(job.rolling for job in jobs if work.run.refit or not work.find_baseline(job)))
    return [None] if work.baseline_id is None and (jobs or work.run.refit) else []
