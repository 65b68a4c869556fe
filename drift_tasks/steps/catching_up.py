"""What a live run owes to earlier windows: those that were missed, and recent ones whose rows have changed."""

import logging
from typing import TYPE_CHECKING

from drift_tasks.config import Window
from drift_tasks.config.schedule import CATCH_UP, describe, recheck_start
from drift_tasks.errors import DataError
from drift_tasks.history import baselines, windows
from drift_tasks.history.fingerprints import Fingerprint
from drift_tasks.history.windows import StoredWindow
from drift_tasks.steps.plan import Job, jobs_for

if TYPE_CHECKING:
    from drift_tasks.steps.context import StepContext

log = logging.getLogger(__name__)


def recent(context: "StepContext") -> dict[Job, StoredWindow]:
    """The stored windows to look at again. After a pause, those that were recent when it began."""
    if not (context.run.catch_up and context.run.windows):
        return {}
    start = context.run.windows[0].start
    earlier = context.stored(Window(recheck_start(context.monitor, start - CATCH_UP), start))
    ends = [window.end for window in earlier if window.end <= start]
    if not ends:
        return {}
    last_looked = max(min(max(ends), context.listed.told_until or start), start - CATCH_UP)
    since = recheck_start(context.monitor, last_looked)
    own = {job: earlier.get(job.window) for job in context.jobs_in(Window(since, start))}
    return {
        job: stored
        for job, stored in own.items()
        if stored
        and not stored.is_stale
        and baselines.reads_same_sources(context.described(stored.baseline_id), context.monitor, context.place)
    }


def recheck(context: "StepContext", recent: dict[Job, StoredWindow], versions: dict[Job, str | None]) -> None:
    """Read those again whose version has changed, and mark the ones that really differ as stale."""
    suspects = [
        job for job, stored in recent.items() if not versions[job] or versions[job] != stored.fingerprint.version
    ]
    try:
        context.staged.prepare_unlabelled(suspects)
    except DataError as error:  # one at a time below, so that one bad window hides no other
        log.info("Not all recent windows can be read: %s", error)
    for job in suspects:
        old = recent[job].fingerprint
        try:
            context.staged.prepare_unlabelled([job])
            new = context.fingerprint(job, recent[job].baseline_id)
            is_dropped = context.is_dropped(job, recent[job], new)
        except DataError:
            mark_stale(context, job.window)
            continue
        place = describe(job.rows, context.monitor.zone)
        if is_dropped:
            log.info("%s: the source has dropped rows; the stored results stay.", place)
        elif old.differs(new):
            log.info(
                "%s has changed (%s rows, then %s), and is scored again.", place, f"{old.n_rows:,}", f"{new.n_rows:,}"
            )
            mark_stale(context, job.window)
            continue
        settle(
            context,
            job.window,
            old._replace(version=new.version) if is_dropped else new._replace(settings=old.settings),
        )


def mark_stale(context: "StepContext", window: Window) -> None:
    with context.history.writing(context.monitor) as connection:
        windows.update(connection, context.monitor, window, is_stale=True)


def settle(context: "StepContext", window: Window, fingerprint: Fingerprint) -> None:
    """Its stored results stand, and its rows need no other look until their version changes."""
    with context.history.writing(context.monitor) as connection:
        windows.update(connection, context.monitor, window, is_stale=False, fingerprint=fingerprint._asdict())


def outdate_successors(context: "StepContext", job: Job) -> None:
    """Under a rolling reference, the windows after one whose rows have changed were compared with the old rows."""
    later = context.stored(Window(job.window.end, job.window.end + CATCH_UP))
    with context.history.writing(context.monitor) as connection:
        baselines.retire_rolling(connection, context.name, job.rows)
        for successor in jobs_for(context.monitor, later):
            if successor.rolling and successor.rolling.overlaps(job.rows):
                windows.update(connection, context.monitor, successor.window, is_stale=True)
