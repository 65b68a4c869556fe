"""Measurements written out by hand, for tests of history and alerts."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa

from drift_tasks.config import Monitor, Window
from drift_tasks.engine.records import MEASUREMENT


def monitor_with(name="loans", **alerts):
    return Monitor(name=name, timestamp="at", alerts=alerts)


def day(number):
    """Day 1 is 1 March 2026."""
    return datetime(2026, 2, 28, tzinfo=UTC) + timedelta(days=number)


def days(first, last=None):
    return Window(day(first), day((last or first) + 1))


def row(feature="amount", status="ok", **fields):
    severity = {"ok": 0.2, "alert": 1.5}.get(status)
    usual = {"monitor": "loans", "segment": "", "n_rows": 1000, "metric": "kolmogorov_smirnov", "note": ""}
    usual |= {"value": severity and severity / 10, "upper_threshold": 0.1, "severity": severity, "needs_target": False}
    return {**usual, "feature": feature, "status": status, **fields}


def realized(status, **fields):
    return row("", status, metric="realized_roc_auc", needs_target=True, **fields)


def table_of(window, rows, length=timedelta(days=1)):
    """The same rows for each chunk of the window."""
    starts = [window.start + index * length for index in range((window.end - window.start) // length)]
    bounds = [{"chunk_index": i, "chunk_start": start, "chunk_end": start + length} for i, start in enumerate(starts)]
    return pa.Table.from_pylist([{**chunk, **one} for chunk in bounds for one in rows], MEASUREMENT)


def store(history, window, rows, summaries=(), *, monitor=None, run_id="run", notify=True, baseline_id="b1", **table):
    history.replace_window(
        monitor or monitor_with(),
        window,
        table_of(window, rows, **table),
        summaries,
        baseline_id=baseline_id,
        run_id=run_id,
        notify=notify,
    )
