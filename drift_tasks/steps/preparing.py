"""The steps before scoring. They store no measurement, so data that they refuse stops a run before it has any."""

import logging

from drift_tasks.config import Window
from drift_tasks.config.schedule import describe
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
        jobs = work.pending()
        span = describe(run.span, run.monitor.zone)
        log.info("%s: %d windows to score in %s (%s).", work.name, len(jobs), span, run.monitor.timezone)
        work.history.register(run.monitor, run.dag_id)
        work.staged.prepare(jobs, references=_unfitted(work, jobs), late=work.awaiting_labels(but=jobs))
        return work.handover()


def fit_on_reference(run: Run, handover: Handover) -> Handover:
    """Fit and store the baselines that history lacks. Of runs that race, the first to store its own wins."""
    with working(run, handover) as work:
        references = _unfitted(work, work.pending())
        work.staged.prepare(references=references)
        problems: list[str] = []
        for rolling in references:
            with gathering(problems):
                log.info("Fitted the baseline %s.", work.fit(rolling))
        raise_problems(problems)
        if work.baseline_id and not references:
            log.info("Using the baseline %s.", work.baseline_id)
        return work.handover()


def chunk_and_validate(run: Run, handover: Handover) -> Handover:
    """Cut every window into its chunks. Refuse what cannot be scored, and warn of what will be scored badly."""
    with working(run, handover) as work:
        jobs = work.pending()
        work.staged.prepare(jobs)
        problems: list[str] = []
        of_baselines: list[str] = []
        of_windows: list[str] = []
        for job in jobs:
            baseline = work.baseline(job)
            of_baselines += baseline.notes
            with gathering(problems):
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
