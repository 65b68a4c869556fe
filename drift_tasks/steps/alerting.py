"""The end of a run: telling people, and leaving nothing behind."""

import logging
from collections.abc import Mapping
from typing import Any

from drift_tasks.alerts.delivery import Channel, deliver
from drift_tasks.alerts.digest import listing
from drift_tasks.alerts.outbox import Outcome, announce, announce_failure
from drift_tasks.config.periods import hull
from drift_tasks.config.schedule import CATCH_UP, describe
from drift_tasks.engine.wording import counted
from drift_tasks.errors import ConfigError
from drift_tasks.history import listing as monitors
from drift_tasks.history.store import History
from drift_tasks.steps.run import Handover, Run
from drift_tasks.steps.staged import staging_of

log = logging.getLogger(__name__)


def alert(run: Run, handover: Handover, channels: Mapping[str, Channel], page_url: str | None = None) -> dict[str, Any]:
    """Update the incidents, and send this run's message and any that earlier runs could not send.

    What it returns comes from history, so a retry returns the same.
    """
    try:
        clean_up(run)
    except OSError as error:  # which must not hold up the message
        log.warning("The staged data could not be removed: %s", error)
    with History(run.history_url) as history:
        outcome = announce(
            history,
            run.monitor,
            run.run_id,
            channels,
            notify=run.notify,
            page_url=page_url,
            span=run.span,
            is_live=run.catch_up and bool(handover),
        )
        summary = _summary(run, outcome, handover or {})
        log.info("%s", outcome.digest.text if outcome.digest else summary)
        if run.notify:
            deliver(history, run.monitor, channels)
    items = outcome.digest.items if outcome.digest and outcome.digest.drift_began else []
    return {
        "drift": bool(outcome.drifting),
        "drifting": outcome.drifting,
        "faults": outcome.faults,
        "blocks": outcome.blocks or bool(handover and handover.get("unscored")),
        "began": sorted({name for item in items if item.state == "opened" for name in item.names}),
        "summary": summary,
    }


def report_failure(
    run: Run,
    message: str,
    channels: Mapping[str, Channel],
    page_url: str | None = None,
    *,
    must_be_listed: bool = False,
) -> None:
    """Record that the monitor broke, and tell the channels unless they know.

    Raises ConfigError if its name is another monitor's, or if it has to be in history already and is not.
    """
    with History(run.history_url) as history:
        if must_be_listed and not history.listed(str(run.monitor.name)):
            raise ConfigError(f"the history has no monitor {run.monitor.name!r}")
        with history.writing(run.monitor) as connection:
            if run.monitor.source:  # else it stands in for a file that cannot be read, and knows little
                monitors.register(connection, run.monitor, run.dag_id, run.origin, run.ends_at)
            elif run.dag_id:
                monitors.update(connection, run.monitor.name, dag_id=run.dag_id)
            if run.catch_up and run.windows:
                monitors.begin_live(connection, run.monitor, run.windows[0].start)
        announce_failure(
            history,
            run.monitor,
            run.run_id,
            message,
            channels,
            notify=run.notify,
            page_url=page_url,
            span=hull(run.windows) or run.span,
            is_backfill=not (run.notify or run.catch_up),
        )
        if run.notify:
            deliver(history, run.monitor, channels)


def clean_up(run: Run) -> None:
    """Remove what the run staged. Safe at any time, since a step extracts again what it misses."""
    staging_of(run).remove()


def _summary(run: Run, outcome: Outcome, handover: Handover) -> str:
    if outcome.drifting:
        sentences = [f"Drift in {listing(outcome.drifting, 10)}."]
    elif outcome.unconfirmed:
        sentences = [f"Alerts for {listing(outcome.unconfirmed, 10)}, which are no incident yet."]
    elif not outcome.has_rows:
        sentences = ["Cannot tell: there are no rows." if outcome.n_chunks else "Nothing was scored."]
    elif outcome.late:
        sentences = []
    else:
        sentences = ["No drift in what could be checked." if outcome.faults else "No drift."]
    if outcome.late:
        sentences.append(f"Earlier windows alert for {listing(outcome.late)}, by labels that came late.")
    if outcome.faults:
        sentences.append(f"Faults in the data: {listing(outcome.faults, 10)}.")
    if kept := handover.get("kept"):
        sentences.append(f"Kept the stored results of {counted(kept, 'window')}, whose rows the source has dropped.")
    if unscored := handover.get("unscored"):
        sentences.append(f"Not scored, for lack of a reference: {counted(unscored, 'window')}.")
    if recent := [gap for gap in outcome.unscored if gap.end > run.span.start - 2 * CATCH_UP]:
        sentences.append(f"Not scored: {listing([describe(gap, run.monitor.zone) for gap in recent])}.")
    return " ".join(sentences)
