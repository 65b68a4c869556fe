"""The command that tries settings on the past."""

import json
import sys
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from drift_tasks.cli.options import DEFAULT_DB, Db, End, MonitorFile, Staging, Start, load_monitor
from drift_tasks.cli.running import local_run
from drift_tasks.cli.terminal import messages, say, show
from drift_tasks.engine.wording import counted
from drift_tasks.errors import ConfigError

if TYPE_CHECKING:
    from drift_tasks.config import Monitor, Window
    from drift_tasks.history.store import History
    from drift_tasks.steps.replaying import Replay

_MOST_DIFFERENCES = 40


def replay(
    file: MonitorFile,
    start: Start = None,
    end: End = None,
    db: Db = DEFAULT_DB,
    format: Annotated[Literal["text", "json"], typer.Option("--format", help="How to print the messages.")] = "text",
    staging: Staging = None,
) -> None:
    """Print the messages that live runs would have sent under these settings. History does not change."""
    from drift_tasks.history.database import NoHistoryError
    from drift_tasks.history.store import History
    from drift_tasks.steps import replaying

    monitor = load_monitor(file)
    with ExitStack() as stack:
        try:
            history = stack.enter_context(History(db, create=False))
        except NoHistoryError:
            history = None
        span = _span(monitor, history, start, end)
        run = stack.enter_context(local_run(monitor, span, db, staging))
        with messages.status("Replaying"):
            found = replaying.replay(replace(run, history_url=f"sqlite:///{run.staging_url}/replay.db"), history)
    if format == "json":
        json.dump([digest.to_dict() for digest in found.digests], sys.stdout, indent=1)
        sys.stdout.write("\n")
    else:
        for digest in found.digests:
            show(f"--- {digest.subject}\n{digest.model_copy(update={'commands': []}).text}")
    (say if format == "json" else show)("\n".join(_comparison(monitor, span, found)))
    say(_how(monitor, found), "dim")


def _span(monitor: "Monitor", history: "History | None", start: str | None, end: str | None) -> "Window":
    """By default, all that history has."""
    from drift_tasks.config.schedule import resolve_span

    stored = history.windows(str(monitor.name)) if history else []
    if not (start or stored):
        raise ConfigError(
            f"history has no results of {monitor.name}; say which windows to score with --start and --end"
        )
    first, last = start or stored[0].window.start, end or max((one.window.end for one in stored), default=None)
    return resolve_span(monitor, run_after=datetime.now(UTC), start=first, end=last)


def _comparison(monitor: "Monitor", span: "Window", found: "Replay") -> list[str]:
    from drift_tasks.alerts.digest import STATE_LABELS, shorten
    from drift_tasks.alerts.items import label
    from drift_tasks.config.schedule import describe, local_time

    lines = [f"{monitor.name}, {describe(span, monitor.zone)}: {counted(len(found.digests), 'message')}."]
    if found.told_by_history is None:
        return [*lines, "History has none of these windows to compare with."]
    ours, theirs = set(found.told), set(found.told_by_history)
    if ours == theirs:
        return [*lines, "History's results and settings give the same."]
    n_messages = len({one.period for one in theirs})
    lines.append(f"History's results and settings give {n_messages:,}. Only now (+), and only in history (-):")
    differences = sorted(ours ^ theirs, key=lambda one: (one.period.start, one in ours, one.subject))
    for one in differences[:_MOST_DIFFERENCES]:
        news = f"{STATE_LABELS[one.state]}: {shorten(label(one.subject), 100)}"
        lines.append(f"  {'+' if one in ours else '-'} {local_time(one.period.start, monitor.zone)}  {news}")
    return lines + ([f"  and {more:,} more"] if (more := len(differences[_MOST_DIFFERENCES:])) else [])


def _how(monitor: "Monitor", found: "Replay") -> str:
    counts = {
        "taken from history": found.n_stored,
        "judged again from history": found.n_judged_again,
        "scored from the source": found.n_read - found.n_kept,
        "left as stored, without the new settings, since the source has dropped their rows": found.n_kept,
    }
    how = "; ".join(f"{counted(count, 'window')} {how}" for how, count in counts.items() if count)
    late = (
        " Labels count as if they had come at once, so news of realized performance is early." if monitor.labels else ""
    )
    return f"{how or 'No chunk ends in these windows'}.{late}"
