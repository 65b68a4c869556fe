"""The end of a run: telling people, and leaving nothing behind."""

import logging
from collections.abc import Mapping
from typing import Any

from drift_tasks.alerts.delivery import Channel, deliver
from drift_tasks.alerts.digest import listing
from drift_tasks.alerts.outbox import Outcome, announce, announce_failure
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
            history, run.monitor, run.run_id, channels, notify=run.notify, page_url=page_url, span=run.span
        )
        summary = _summary(outcome)
        log.info("%s", outcome.digest.text if outcome.digest else summary)
        if run.notify:
            deliver(history, run.monitor, channels)
    items = outcome.digest.items if outcome.digest and outcome.digest.drift_began else []
    return {
        "drift": bool(outcome.drifting),
        "drifting": outcome.drifting,
        "faults": outcome.faults,
        "began": sorted({name for item in items if item.state == "opened" for name in item.names}),
        "summary": summary,
    }


def report_failure(run: Run, message: str, channels: Mapping[str, Channel], page_url: str | None = None) -> None:
    """Record that the monitor broke, and tell the channels unless they know."""
    with History(run.history_url) as history:
        history.register(run.monitor, run.dag_id)
        announce_failure(history, run.monitor, run.run_id, message, channels, notify=run.notify, page_url=page_url)
        if run.notify:
            deliver(history, run.monitor, channels)


def clean_up(run: Run) -> None:
    """Remove what the run staged. Safe at any time, since a step extracts again what it misses."""
    staging_of(run).remove()


def _summary(outcome: Outcome) -> str:
    drift = f"Drift in {listing(outcome.drifting, 10)}." if outcome.drifting else "No drift."
    return f"{drift} Faults in the data: {listing(outcome.faults, 10)}." if outcome.faults else drift
