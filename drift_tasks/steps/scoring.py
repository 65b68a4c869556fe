"""Scores windows and stores them, one transaction each."""

import logging
from collections import deque
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from drift_tasks.config.periods import hull
from drift_tasks.config.schedule import describe
from drift_tasks.errors import NoReferenceError
from drift_tasks.history import baselines
from drift_tasks.samples import total_rows
from drift_tasks.sources.piece import StagingError
from drift_tasks.steps import catching_up
from drift_tasks.steps.changes import STILL_THERE
from drift_tasks.steps.context import StepContext, working
from drift_tasks.steps.messages import raise_problems, warn
from drift_tasks.steps.plan import Job
from drift_tasks.steps.preparing import stage
from drift_tasks.steps.rejudging import keeping_readings
from drift_tasks.steps.run import Handover, Run

if TYPE_CHECKING:
    from drift_tasks.engine.results import Results

log = logging.getLogger(__name__)

Share = tuple[int, int]
"""Part i of n of a run's work."""


def compute_drift(run: Run, handover: Handover, share: Share | None = None) -> Handover:
    """Score and store each window, then let earlier windows catch up with their labels.

    With `share`, do only that part, and leave the rest to `store_shares`.
    """
    with working(run, handover) as context:
        jobs = context.pending()
        if len(jobs) < len(context.jobs):
            log.info("%d of %d windows need no scoring.", len(context.jobs) - len(jobs), len(context.jobs))
        if share is None:
            stage(context, jobs)
            return _store(context, partial(_score, context, explain=True))
        work = _share_of_time if _divides_time(context, share[1]) else _share_of_columns
        work(context, jobs, share)
        return context.handover()


def store_shares(run: Run, handover: Handover, count: int) -> Handover:
    """Finish what `count` calls of `compute_drift` have begun. A lost share is computed again."""
    from drift_tasks.engine.results import Results

    def combine(job: Job) -> Results:
        version = context.staged.version(job)
        shares = [_fetch_share(context, job, (index, count), version) for index in range(count)]
        is_current = context.staged.version(job) == version  # else the shares may be of different rows
        return Results.combine(context.baseline(job), shares) if is_current else _score(context, job, explain=True)

    with working(run, handover) as context:
        return _store(context, partial(_score, context, explain=True) if _divides_time(context, count) else combine)


def _divides_time(context: StepContext, count: int) -> bool:
    """Whether each share scores and stores consecutive windows whole. If not, it stages some columns of each window.

    A run that notifies stores its windows in order, so that it tells what one task would.
    """
    return not context.run.notify and len(context.jobs) >= count


def _share_of_time(context: StepContext, pending: list[Job], share: Share) -> None:
    index, count = share
    span = context.jobs[len(context.jobs) * index // count : len(context.jobs) * (index + 1) // count]
    jobs = [job for job in pending if job in span]
    stage(context, jobs)
    for job in jobs:
        with context.sparing(job):
            _store_window(context, job, partial(_score, context, explain=True))


def _share_of_columns(context: StepContext, pending: list[Job], share: Share) -> None:
    stage(context, pending)
    for job in pending:
        with context.sparing(job):
            _stage_share(context, job, share, context.staged.version(job))


def _score(context: StepContext, job: Job, **options: Any) -> "Results":
    baseline = context.baseline(job)
    return context.examine(
        job, baseline, partial(baseline.score, more_summaries=keeping_readings(context.history, baseline), **options)
    )


def _explained(context: StepContext, job: Job, results: "Results", late_by: datetime | None = None) -> "Results":
    if not results.lacks_causes:
        return results
    return context.examine(job, results.baseline, partial(results.baseline.explained, results), late_by, whole=True)


def _store(context: StepContext, results_of: Callable[[Job], "Results"]) -> Handover:
    unreported, tried = deque(context.run.windows), set()
    # Under a rolling reference, storing a window can make later ones stale.
    while jobs := [job for job in context.pending() if job not in tried]:
        tried.update(jobs)
        for job in jobs:
            with context.sparing(job):
                _store_window(context, job, results_of)
            while unreported and unreported[0].end <= job.window.end:
                context.run.on_window(unreported.popleft())
    for window in unreported:
        context.run.on_window(window)
    if context.monitor.labels:
        _catch_up_with_labels(context)

    stored = context.stored(hull(job.window for job in context.jobs)) if context.jobs else {}
    skipped = {job: why for job in context.jobs if (why := context.why_skipped(job))}
    unscored = [why for job, why in skipped.items() if job.window not in stored]
    if len(unscored) == len(context.jobs):
        raise_problems(unscored)
    return context.handover() | {"kept": len(skipped) - len(unscored), "unscored": len(unscored)}


def _store_window(context: StepContext, job: Job, results_of: Callable[[Job], "Results"]) -> None:
    run, old = context.run, context.stored(job.window).get(job.window)
    if old and not run.replace and context.is_dropped(job, old, new := context.staged.fingerprint(job, columns=[])):
        catching_up.settle(context, job.window, old.fingerprint._replace(version=new.version))
        loss = f"the source has {new.n_rows:,} of the {old.fingerprint.n_rows:,} rows that were scored"
        context.skip(job, f"{loss}, so the stored results are kept. To replace them, run it with replace.")
        return
    new = context.fingerprint(job, context.baseline(job).id)
    if old and context.rolls and old.fingerprint.differs(new):
        catching_up.outdate_successors(context, job)
    results = _explained(context, job, results_of(job))
    context.history.replace_window(
        run.monitor,
        job.window,
        results.table,
        results.summaries,
        baseline_id=results.baseline.id,
        run_id=run.run_id,
        notify=run.notify,
        fingerprint=new,
        replace=run.replace,
    )
    if job.rolling:
        with context.history.writing(run.monitor) as connection:
            baselines.spend(connection, run.monitor, results.baseline)


def _catch_up_with_labels(context: StepContext) -> None:
    """Goes round again if another run has stored a later window meanwhile, since that run may have missed ours."""
    just_scored, done_for = list(context.stored(run_id=context.run.run_id)), None
    while (horizon := context.current_horizon()) != done_for:
        late = context.awaiting_labels(but=just_scored if horizon == context.horizon else [])
        context.staged.prepare(late=late, new_labels=horizon != context.horizon)
        if late:
            _rescore(context, late, horizon)
        done_for = horizon


def _rescore(context: StepContext, late: dict[Job, str], horizon: datetime) -> None:
    stored = context.stored(hull(job.window for job in late))
    gone, unlabelled = [], []

    for job, baseline_id in late.items():
        try:
            baseline = context.baseline(job, baseline_id)
            n_rows = context.examine(job, baseline, lambda rows, span: total_rows(rows), late_by=horizon)
        except NoReferenceError:
            n_rows = -1
        # A source may keep its rows for less time than the lookback. What was measured on them must not be wiped.
        if job.window not in stored or n_rows < STILL_THERE * stored[job.window].fingerprint.n_rows:
            span = describe(job.window, context.monitor.zone)
            gone.append(f"{span}: not rescored for late labels, since the source no longer has its rows.")
            continue
        score = partial(baseline.score, targets_only=True, more_summaries=keeping_readings(context.history, baseline))
        results = _explained(context, job, context.examine(job, baseline, score, late_by=horizon), horizon)
        context.history.replace_targets(
            context.monitor, job.window, results.table, results.summaries, notify=context.run.notify
        )
        is_last_look = context.monitor.labels and job.window.end + context.monitor.labels.lookback <= horizon
        if is_last_look and n_rows and not any(results.table["value"].to_pylist()):
            span = describe(job.window, context.monitor.zone)
            unlabelled.append(f"{span}: no label came in time. Raise labels.lookback, or check labels.key.")
    warn(gone)
    warn(unlabelled)

    log.info("Rescored the metrics that need labels in %d stored windows.", len(late) - len(gone))


def _stage_share(context: StepContext, job: Job, share: Share, version: int) -> bytes:
    results = _score(context, job, share=share).to_bytes()
    context.staged.staging.put(_share_name(context, job, share, version), results)
    return results


def _fetch_share(context: StepContext, job: Job, share: Share, version: int) -> bytes:
    try:
        return context.staged.staging.get(_share_name(context, job, share, version))
    except StagingError as error:
        log.warning("Computing share %d of %d again: %s", share[0] + 1, share[1], error)
        return _stage_share(context, job, share, version)


def _share_name(context: StepContext, job: Job, share: Share, version: int) -> str:
    moments = f"{job.window.end.timestamp():.0f}-{context.horizon.timestamp():.0f}"
    return f"share-{context.baseline(job).id}-{moments}-{version}-{share[0]}-of-{share[1]}"
