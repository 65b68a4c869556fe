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
from drift_tasks.steps.messages import raise_problems, warn
from drift_tasks.steps.plan import Job
from drift_tasks.steps.preparing import stage
from drift_tasks.steps.rejudging import keeping_readings
from drift_tasks.steps.run import Handover, Run
from drift_tasks.steps.work import Work, working

if TYPE_CHECKING:
    from drift_tasks.engine.results import Results

log = logging.getLogger(__name__)

Share = tuple[int, int]
"""Part i of n of a window's measurements."""


def compute_drift(run: Run, handover: Handover, share: Share | None = None) -> Handover:
    """Score and store each window, then let earlier windows catch up with their labels.

    With `share`, only stage that part of the measurements, for `store_shares`.
    """
    with working(run, handover) as work:
        jobs = work.pending()
        if len(jobs) < len(work.jobs):
            log.info("%d of %d windows need no scoring.", len(work.jobs) - len(jobs), len(work.jobs))
        stage(work, jobs)
        if share is None:
            return _store(work, partial(_score, work, explain=True))
        for job in jobs:
            with work.sparing(job):
                _stage_share(work, job, share, work.staged.version(job))
        return work.handover()


def store_shares(run: Run, handover: Handover, count: int) -> Handover:
    """Store what `count` calls of `compute_drift` have staged. A lost share is computed again."""
    from drift_tasks.engine.results import Results

    def combine(job: Job) -> Results:
        version = work.staged.version(job)
        shares = [_fetch_share(work, job, (index, count), version) for index in range(count)]
        is_current = work.staged.version(job) == version  # else the shares may be of different rows
        return Results.combine(work.baseline(job), shares) if is_current else _score(work, job, explain=True)

    with working(run, handover) as work:
        return _store(work, combine)


def _score(work: Work, job: Job, **options: Any) -> "Results":
    baseline = work.baseline(job)
    return work.examine(
        job, baseline, partial(baseline.score, more_summaries=keeping_readings(work.history, baseline), **options)
    )


def _explained(work: Work, job: Job, results: "Results", late_by: datetime | None = None) -> "Results":
    if not results.lacks_causes:
        return results
    return work.examine(job, results.baseline, partial(results.baseline.explained, results), late_by, whole=True)


def _store(work: Work, results_of: Callable[[Job], "Results"]) -> Handover:
    unreported, tried, scored = deque(work.run.windows), set(), []
    # Under a rolling reference, storing a window can make later ones stale.
    while jobs := [job for job in work.pending() if job not in tried]:
        tried.update(jobs)
        for job in jobs:
            with work.sparing(job):
                scored += [job] if _store_window(work, job, results_of) else []
            while unreported and unreported[0].end <= job.window.end:
                work.run.on_window(unreported.popleft())
    for window in unreported:
        work.run.on_window(window)
    _catch_up_with_labels(work, scored)

    stored = work.stored(hull(job.window for job in work.jobs)) if work.jobs else {}
    skipped = {job: why for job in work.jobs if (why := work.why_skipped(job))}
    unscored = [why for job, why in skipped.items() if job.window not in stored]
    if len(unscored) == len(work.jobs):
        raise_problems(unscored)
    return work.handover() | {"kept": len(skipped) - len(unscored), "unscored": len(unscored)}


def _store_window(work: Work, job: Job, results_of: Callable[[Job], "Results"]) -> bool:
    """False if the stored results are kept."""
    run, old = work.run, work.stored(job.window).get(job.window)
    if old and not run.replace and work.is_dropped(job, old, new := work.staged.fingerprint(job, columns=[])):
        catching_up.settle(work, job.window, old.fingerprint._replace(version=new.version))
        loss = f"the source has {new.n_rows:,} of the {old.fingerprint.n_rows:,} rows that were scored"
        work.skip(job, f"{loss}, so the stored results are kept. To replace them, run it with replace.")
        return False
    new = work.fingerprint(job, work.baseline(job).id)
    if old and work.rolls and old.fingerprint.differs(new):
        catching_up.outdate_successors(work, job)
    results = _explained(work, job, results_of(job))
    work.history.replace_window(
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
        with work.history.writing(run.monitor) as connection:
            baselines.spend(connection, run.monitor, results.baseline)
    return True


def _catch_up_with_labels(work: Work, just_scored: list[Job]) -> None:
    """Goes round again if another run has stored a later window meanwhile, since that run may have missed ours."""
    done_for = None
    while (horizon := work.current_horizon()) != done_for:
        late = work.awaiting_labels(but=just_scored if horizon == work.horizon else [])
        work.staged.prepare(late=late, new_labels=horizon != work.horizon)
        if late:
            _rescore(work, late, horizon)
        done_for = horizon


def _rescore(work: Work, late: dict[Job, str], horizon: datetime) -> None:
    stored = work.stored(hull(job.window for job in late))
    gone, unlabelled = [], []

    for job, baseline_id in late.items():
        try:
            baseline = work.baseline(job, baseline_id)
            n_rows = work.examine(job, baseline, lambda rows, span: total_rows(rows), late_by=horizon)
        except NoReferenceError:
            n_rows = -1
        # A source may keep its rows for less time than the lookback. What was measured on them must not be wiped.
        if job.window not in stored or n_rows < STILL_THERE * stored[job.window].fingerprint.n_rows:
            span = describe(job.window, work.monitor.zone)
            gone.append(f"{span}: not rescored for late labels, since the source no longer has its rows.")
            continue
        score = partial(baseline.score, targets_only=True, more_summaries=keeping_readings(work.history, baseline))
        results = _explained(work, job, work.examine(job, baseline, score, late_by=horizon), horizon)
        work.history.replace_targets(work.monitor, job.window, results.table, results.summaries, notify=work.run.notify)
        is_last_look = work.monitor.labels and job.window.end + work.monitor.labels.lookback <= horizon
        if is_last_look and n_rows and not any(results.table["value"].to_pylist()):
            span = describe(job.window, work.monitor.zone)
            unlabelled.append(f"{span}: no label came in time. Raise labels.lookback, or check labels.key.")
    warn(gone)
    warn(unlabelled)

    log.info("Rescored the metrics that need labels in %d stored windows.", len(late) - len(gone))


def _stage_share(work: Work, job: Job, share: Share, version: int) -> bytes:
    results = _score(work, job, share=share).to_bytes()
    work.staged.staging.put(_share_name(work, job, share, version), results)
    return results


def _fetch_share(work: Work, job: Job, share: Share, version: int) -> bytes:
    try:
        return work.staged.staging.get(_share_name(work, job, share, version))
    except StagingError as error:
        log.warning("Computing share %d of %d again: %s", share[0] + 1, share[1], error)
        return _stage_share(work, job, share, version)


def _share_name(work: Work, job: Job, share: Share, version: int) -> str:
    moments = f"{job.window.end.timestamp():.0f}-{work.horizon.timestamp():.0f}"
    return f"share-{work.baseline(job).id}-{moments}-{version}-{share[0]}-of-{share[1]}"
