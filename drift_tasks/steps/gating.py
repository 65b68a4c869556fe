"""The gate: one batch held against the baseline, before anyone uses it. Only the baseline is stored."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import pyarrow.compute as pc

from drift_tasks.alerts.digest import SMALL_CHUNK, listing, shorten
from drift_tasks.config import Monitor, Source
from drift_tasks.config.schedule import periods_before
from drift_tasks.engine.chunks.dataset import Dataset
from drift_tasks.engine.records import SEGMENT_ROWS
from drift_tasks.engine.wording import counted
from drift_tasks.errors import ConfigError, DataError
from drift_tasks.history.rollup import due_to_muted, is_muted, subject_of
from drift_tasks.sources.sources import read
from drift_tasks.steps.context import StepContext, working
from drift_tasks.steps.messages import warn
from drift_tasks.steps.run import Run
from drift_tasks.timestamps import parse_timestamps

if TYPE_CHECKING:
    from drift_tasks.engine.baseline import Baseline
    from drift_tasks.engine.results import Results

_MOST_REASONS = 20


@dataclass(frozen=True)
class GateVerdict:
    n_rows: int
    reasons: list[str]
    """Why the batch is blocked. With none, it passes."""
    n_checks: int = 0
    is_small: bool = False

    def __str__(self) -> str:
        if not self.reasons:
            small = " They are fewer than recommended, so a small change would not show." if self.is_small else ""
            return f"Passed: {counted(self.n_checks, 'check')} found nothing in {counted(self.n_rows, 'row')}.{small}"
        lines = [shorten(reason, 300) for reason in self.reasons[:_MOST_REASONS]]
        more = [f"and {len(self.reasons) - len(lines):,} more"] if len(self.reasons) > len(lines) else []
        return "\n- ".join([f"Blocked: {counted(self.n_rows, 'row')}.", *lines, *more])


def batch_source(monitor: Monitor, path: str | None, where: str | None) -> Source:
    """Files that are spelled like the monitor's own, or the rows of its source that meet a condition."""
    source = monitor.source
    assert source
    if path:
        shared = {"delimiter", "decimal", "encoding", "timezone", "timestamp_format"} | (
            {"conn_id"} if "://" in path else set()
        )
        spelling = source.model_dump(include=shared) if source.path else {}
        batch = Source(path=path, where=where, **spelling)
        return batch.model_copy(update={"timeout": source.timeout})
    if not where:
        raise ConfigError("the gate needs the batch's path, or a condition that picks its rows from the source")
    return source.model_copy(update={"where": f"({source.where}\n) and ({where}\n)" if source.where else where})


def gate(run: Run, source: Source) -> GateVerdict:
    """Judge the rows of the source as one batch. The run's span is not scored."""
    with working(replace(run, catch_up=False), {}) as context:
        try:
            return _judge(context, source)
        finally:
            context.staged.staging.remove()


def _judge(context: StepContext, source: Source) -> GateVerdict:
    monitor, staging = context.monitor, context.staged.staging
    timestamp = str(monitor.timestamp)
    # Rows picked from the source have their times, which a condition may compare. A file of its own needs none.
    dated = {"keep_undated": True} if source.where else {"timestamp": None, "optional": [timestamp]}
    columns = None if monitor.features is None else [*monitor.role_columns, *monitor.features]
    reading = read(monitor, source, context.run.connections, None, columns and list(dict.fromkeys(columns)), **dated)
    try:
        n_rows = staging.write(reading, {"batch": None})["batch"]
    except DataError as error:
        return GateVerdict(0, error.problems)
    if not n_rows:
        return GateVerdict(0, ["the batch has no rows"])

    is_timed = context.rolls or monitor.by_weekday
    moment = (is_timed and _latest_time(monitor, source, staging.open("batch"))) or datetime.now(UTC)
    rolling = (
        periods_before(monitor, [moment], monitor.reference.rolling)[0]
        if monitor.reference and monitor.reference.rolling
        else None
    )
    baseline_id = context.history.find_baseline(monitor, rolling, context.place)
    if baseline_id is None:
        context.staged.prepare(references=[rolling])
    baseline = context.history.load_baseline(monitor, baseline_id or context.fit(rolling))
    if stored := context.stored():
        baseline = context.with_normals(baseline, max(window.end for window in stored))
    rows = staging.open("batch", spelled=baseline.columns)
    try:
        results = baseline.score_batch(rows, moment)
    except DataError as error:
        return GateVerdict(n_rows, error.problems)
    warn([note for note in reading.notes if not note.startswith("The source has no column")])
    checked = results.table.filter(pc.field("status").isin(["ok", "alert"]))
    reasons = _missing_columns(baseline, rows) or list((_findings(monitor, results) | _nulls(baseline, rows)).values())
    if not (reasons or len(checked)):
        reasons = [f"cannot tell, since no check could be made: {results.table['note'][0]}"]
    return GateVerdict(n_rows, reasons, len(checked), any(SMALL_CHUNK in note for note in checked["note"].to_pylist()))


def _latest_time(monitor: Monitor, source: Source, rows: Dataset) -> datetime | None:
    name = str(monitor.timestamp)
    if name not in rows.schema.names:
        return None
    zone, format = source.timezone or monitor.timezone, source.timestamp_format or monitor.timestamp_format
    latest = (pc.max(parse_timestamps(times, name, zone, format)).as_py() for times in rows.arrays(name))
    return max(filter(None, latest), default=None)


def _missing_columns(baseline: "Baseline", rows: Dataset) -> list[str]:
    monitor = baseline.monitor
    needed = [*baseline.features, monitor.prediction, *monitor.score_columns, *monitor.segments]
    missing = [name for name in dict.fromkeys(needed) if name and name not in (*rows.schema.names, monitor.target)]
    return [f"the batch lacks {listing(list(map(repr, missing)), 10)}"] if missing else []


def _nulls(baseline: "Baseline", rows: Dataset) -> dict[str, str]:
    """One row without a score is one too many, if the reference has none."""
    counts = {
        name: sum(values.is_null(nan_is_null=True).true_count for values in rows.arrays(name))
        for name in baseline.never_null
    }
    return {name: f"{name}: null in {counted(count, 'row')}" for name, count in counts.items() if count}


def _findings(monitor: Monitor, results: "Results") -> dict[str, str]:
    """One line for each column or check, worst first and the whole data before its segments."""
    rows, mute = results.table.to_pylist(), monitor.alerts.mute
    excused = due_to_muted(rows, results.summaries, mute)
    watched_nulls = {row["feature"] for row in rows if row["metric"] == "missing_rate"}
    lines: dict[str, str] = {}
    for row in sorted(rows, key=lambda row: (row["segment"] != "", -(row["severity"] or 0))):
        is_empty = (
            row["note"] == "every value is missing" and not row["segment"] and row["feature"] not in watched_nulls
        )
        subject = subject_of(row["metric"], row["feature"], row["status"], row["segment"])
        if (row["status"] in ("alert", "error") or is_empty) and not (is_muted(subject, mute) or subject in excused):
            name = row["segment"] if row["metric"] == SEGMENT_ROWS else row["feature"] or row["metric"]
            note = row["note"].partition(f"; {SMALL_CHUNK}")[0]
            where = f" (in {row['segment']})" if row["segment"] and name != row["segment"] else ""
            lines.setdefault(name, f"{name}: {note}{where}")
    return lines
