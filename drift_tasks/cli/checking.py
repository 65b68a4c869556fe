"""`drift check`: tries a monitor on its data, and stores nothing."""

from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from drift_tasks.cli.running import staging_folder
from drift_tasks.cli.terminal import messages, print_table, show
from drift_tasks.config import Monitor, Source, Window
from drift_tasks.config.schedule import last_window, periods_before, resolve_span
from drift_tasks.engine.baseline import Baseline
from drift_tasks.engine.chunks.dataset import Dataset
from drift_tasks.engine.normals.new_features import absent_from, fit_with_new_features
from drift_tasks.engine.thresholds.advice import advise
from drift_tasks.engine.wording import counted
from drift_tasks.errors import DataError
from drift_tasks.sources.connections import EnvironmentConnections
from drift_tasks.sources.sources import read, rows_by_time
from drift_tasks.sources.staging import Staging
from drift_tasks.steps.staged import Staged

_LARGE_WINDOW, _SAMPLE = 1_000_000, 200_000


def try_monitor(monitor: Monitor, end: str | None, staging: Path | None) -> None:
    rolling = _rolling_reference(monitor, end)
    _advise_sample(monitor, rolling or monitor.reference_window)
    with staging_folder(staging) as folder, messages.status("Fitting on the reference"):
        staged = Staged(monitor, EnvironmentConnections(), Staging(folder), counts_undated=True)
        staged.prepare(references=[rolling])
        baseline = staged.fit(rolling, partial(_fit, monitor, rolling))
        if monitor.reference and monitor.reference.source:
            _check_source(monitor, baseline)
    _print_columns(monitor, baseline)

    show(f"\nMetrics: {', '.join(baseline.metrics)}.")
    show(f"Reference: {counted(baseline.n_rows, 'row')}.\n")
    for sentence in advise(baseline).sentences:
        show(sentence)


def _fit(monitor: Monitor, rolling: Window | None, reference: Dataset) -> Baseline:
    """As a run does, for which a feature that only later rows have is new."""
    if not (absent := absent_from(monitor, reference)):
        return monitor.fit(reference)
    assert monitor.source
    span = rolling or monitor.reference_window
    later = span and Window(span.end, max(span.end, datetime.now(UTC)))
    current = read(monitor, monitor.source, EnvironmentConnections(), later, absent).to_table(_SAMPLE)
    return fit_with_new_features(monitor, reference, current) if current.num_rows else monitor.fit(reference)


def advised_sample(source: Source, rows_a_window: float) -> int | None:
    return _SAMPLE if rows_a_window >= _LARGE_WINDOW and not (source.path or source.sample) else None


def _advise_sample(monitor: Monitor, reference: Window | None) -> None:
    """Before the reference is read, which is what would take long."""
    assert monitor.source
    if advised_sample(monitor.source, _LARGE_WINDOW) and not monitor.group:
        window = last_window(monitor, reference.end if reference else datetime.now(UTC))
        n_rows = rows_by_time(monitor, monitor.source, EnvironmentConnections(), window).total()
        if size := advised_sample(monitor.source, n_rows):
            show(
                f"A window has about {counted(n_rows, 'row')}. With sample: {size} under source, "
                "the database counts rows and nulls, and sends only that many."
            )


def _rolling_reference(monitor: Monitor, end: str | None) -> Window | None:
    if not (monitor.reference and monitor.reference.rolling):
        return None
    span = resolve_span(monitor, run_after=datetime.now(UTC), end=end)
    return periods_before(monitor, [span.start], monitor.reference.rolling)[0]


def _check_source(monitor: Monitor, baseline: Baseline) -> None:
    """The reference came from elsewhere, so nothing has shown yet that the source can be read."""
    assert monitor.source
    columns = [name for name in dict.fromkeys([*monitor.role_columns, *baseline.columns]) if name != monitor.target]
    reading = read(monitor, monitor.source, EnvironmentConnections(), columns=columns)
    reading.to_table(limit=1)
    if reading.absent:
        raise DataError(*(f"the source has no column {name!r}" for name in reading.absent))


def _print_columns(monitor: Monitor, baseline: Baseline) -> None:
    model = f" ({baseline.problem})" if baseline.problem else ""
    roles = [
        (monitor.timestamp, "timestamp"),
        (monitor.prediction, f"prediction{model}"),
        *((name, "score") for name in monitor.score_columns),
        (monitor.target, "target, from labels" if monitor.labels else "target"),
        (monitor.weight, "weight"),
        (monitor.group, "group"),
        (monitor.version, "version"),
        *((name, "segment") for name in monitor.segments),
        *((name, f"feature ({kind})") for name, kind in (baseline.features | monitor.unstructured).items()),
    ]
    print_table(["column", "role"], [role for role in roles if role[0]])
