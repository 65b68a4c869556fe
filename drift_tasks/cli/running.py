"""The commands that run the pipeline's steps without Airflow."""

import shlex
import signal
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from drift_tasks.cli.options import DEFAULT_DB, Db, End, MonitorFile, Staging, Start, load_monitor
from drift_tasks.cli.terminal import messages, print_table, say, show
from drift_tasks.engine.wording import counted
from drift_tasks.errors import ConfigError, DriftError
from drift_tasks.scratch import scratch_folder

if TYPE_CHECKING:
    from drift_tasks.config import Monitor, Window
    from drift_tasks.steps import Run

DRIFT_EXIT_CODE = 3
_CHUNKS_SHOWN = 31
_LONG_RANGE = 20


def run(
    file: MonitorFile,
    start: Start = None,
    end: End = None,
    db: Db = DEFAULT_DB,
    fail_on_drift: Annotated[
        bool,
        typer.Option(
            "--fail-on-drift", help=f"Exit with code {DRIFT_EXIT_CODE} on drift, no rows or a check that failed."
        ),
    ] = False,
    refit: Annotated[bool, typer.Option("--refit", help="Fit a new baseline first.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Skip the windows that this baseline has scored.")] = False,
    overwrite: Annotated[
        bool, typer.Option("--replace", help="Also replace results whose rows are gone, or that were cut another way.")
    ] = False,
    staging: Staging = None,
) -> None:
    """Score each window from --start to --end, or the latest one and any that were missed, and store the results."""
    from drift_tasks import steps
    from drift_tasks.config.schedule import describe, resolve_span

    monitor = load_monitor(file)
    span = resolve_span(monitor, run_after=datetime.now(UTC), start=start, end=end)
    with local_run(monitor, span, db, staging) as local, _progress(len(local.windows)) as (begin, advance):
        local = replace(local, refit=refit, resume=resume, replace=overwrite, catch_up=not start, on_window=advance)
        try:
            begin("Reading")
            handover = steps.extract(local)
            begin("Fitting")
            handover = steps.chunk_and_validate(local, steps.fit_on_reference(local, handover))
            begin("Scoring")
            found = steps.alert(local, steps.compute_drift(local, handover), {})
        except KeyboardInterrupt:
            say("Interrupted. The finished windows are stored; add --resume to go on from there.")
            raise
        except Exception as error:
            _record_failure(local, error)
            raise
    n_chunks, n_earlier = _print_chunks(local)
    scored = f"{monitor.name}, {describe(span, monitor.zone)}: {counted(n_chunks - n_earlier, 'chunk')}"
    if n_earlier:
        scored += f", and {n_earlier:,} earlier that {'was' if n_earlier == 1 else 'were'} missed or had changed"
    say(f"{scored}. {found['summary']}", "bold")
    if found["drift"] and db == f"sqlite:///{DEFAULT_DB}":
        say(f"For details: drift history {monitor.name} --status alert, or drift report {monitor.name}", "dim")
        say(f"For the causes: drift explain {shlex.quote(str(file))}. To act: drift incidents {monitor.name}", "dim")
    if fail_on_drift and (found["drift"] or found["faults"] or found["blocks"]):
        raise typer.Exit(DRIFT_EXIT_CODE)


def gate(
    file: MonitorFile,
    data: Annotated[str, typer.Argument(metavar="DATA", help="A Parquet, CSV or JSON Lines file, folder or glob.")],
    db: Db = DEFAULT_DB,
    staging: Staging = None,
) -> None:
    """Judge one batch against the baseline, and exit with code 3 if it should not be used."""
    from drift_tasks import steps
    from drift_tasks.config import Window

    monitor, now = load_monitor(file), datetime.now(UTC)
    with local_run(monitor, Window(now, now), db, staging) as local, messages.status("Judging"):
        verdict = steps.gate(local, steps.batch_source(monitor, data, None))
    show(str(verdict))
    if verdict.reasons:
        raise typer.Exit(DRIFT_EXIT_CODE)


def refit(file: MonitorFile, db: Db = DEFAULT_DB, staging: Staging = None) -> None:
    """Read the reference again and fit a new baseline, as after retraining. Stored results stay."""
    from drift_tasks import steps
    from drift_tasks.config import Window

    monitor = load_monitor(file)
    if monitor.reference and monitor.reference.rolling:
        raise ConfigError("a rolling reference is fitted for each window; use drift run --refit with a range")
    now = datetime.now(UTC)
    with local_run(monitor, Window(now, now), db, staging) as local, messages.status("Fitting"):
        handover = steps.fit_on_reference(replace(local, refit=True), {})
    say(f"Baseline {handover['baseline_id']} is now in force for {monitor.name}.")


def _record_failure(run: "Run", error: Exception) -> None:
    """Not for a monitor that Airflow runs: this machine's trouble says nothing about that."""
    from drift_tasks import steps
    from drift_tasks.history.store import History

    with suppress(Exception):  # history may be what failed, and the first error is the one to show
        with History(run.history_url, create=False) as history:
            is_ours = history.listed(str(run.monitor.name)).dag_id is None
        if is_ours:
            cause = str(error) if isinstance(error, DriftError) else f"{type(error).__name__}: {error}"
            steps.report_failure(run, cause, {})


@contextmanager
def local_run(monitor: "Monitor", span: "Window", db: str, staging: Path | None) -> Iterator["Run"]:
    """A run that tells nobody, and whose staged rows go when it ends, however it ends."""
    from drift_tasks.history.origins import Origin
    from drift_tasks.sources.connections import EnvironmentConnections
    from drift_tasks.steps import Run

    with staging_folder(staging) as folder:
        yield Run(
            monitor=monitor,
            span=span,
            run_id=f"cli-{uuid.uuid4().hex}",
            history_url=db,
            staging_url=folder,
            connections=EnvironmentConnections(),
            notify=False,
            origin=Origin.of(monitor),
        )


@contextmanager
def staging_folder(parent: Path | None) -> Iterator[str]:
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)  # by default it skips all cleaning up
    try:
        with scratch_folder(parent) as folder:
            yield folder
    finally:
        signal.signal(signal.SIGTERM, usual)


@contextmanager
def _progress(total: int) -> Iterator[tuple[Callable[[str], None], Callable[["Window"], None]]]:
    """A bar on a terminal. In a log, a line for each tenth of a long range."""
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=messages, transient=True, disable=not messages.is_terminal) as bar:
        task = bar.add_task("", total=total)

        def advance(window: "Window") -> None:
            bar.advance(task)
            done = int(bar.tasks[0].completed)
            if bar.disable and total >= _LONG_RANGE and 10 * done // total > 10 * (done - 1) // total:
                say(f"{done:,} of {total:,} windows done")

        yield lambda step: bar.update(task, description=step), advance


def _print_chunks(run: "Run") -> tuple[int, int]:
    """The run's chunks; of many, the latest that are not ok. Returns how many there are, and how many are earlier."""
    from drift_tasks.alerts.digest import listing
    from drift_tasks.history import queries
    from drift_tasks.history.store import History

    name, start, end = str(run.monitor.name), run.windows[0].start, run.windows[-1].end
    with History(run.history_url) as history:
        since = min([start, *(one.window.start for one in history.windows(name, None, run.run_id))])
        stored = queries.chunks(history, name, since)
        chunks = [chunk for chunk in stored if chunk.run_id == run.run_id or start < chunk.window_end <= end]
        counts = len(chunks), sum(chunk.window_end <= start for chunk in chunks)
        notable = chunks if len(chunks) <= _CHUNKS_SHOWN else [chunk for chunk in chunks if chunk.status != "ok"]
        shown = notable[-_CHUNKS_SHOWN:]
        if not shown:
            return counts
        rows = queries.measurements(history, name, shown[0].chunk_start, end, status=["alert", "error"])
    worst_first: dict[tuple[datetime, int], dict[str, None]] = defaultdict(dict)
    for row in rows.sort_by([("severity", "descending")]).to_pylist():
        worst_first[row["window_start"], row["chunk_index"]][row["feature"] or row["metric"]] = None
    lines = []
    for chunk in shown:
        names = list(worst_first[chunk.window_start, chunk.chunk_index])
        lines.append([chunk.chunk_start, chunk.n_rows, chunk.status, listing(names, 4) if names else ""])
    print_table(["chunk", "rows", "status", "where"], lines, run.monitor.zone)
    if len(shown) < len(chunks):
        earlier = f" and {len(notable) - len(shown):,} earlier ones that are not" if len(shown) < len(notable) else ""
        say(f"Not shown: {counted(len(chunks) - len(notable), 'chunk')} that are ok{earlier}.")
    return counts
