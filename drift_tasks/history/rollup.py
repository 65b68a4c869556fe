"""What a chunk's rows come to.

A *subject* is what an incident is about, written `kind:name`. All metrics and segments that say the same thing about
one column share a subject. Broken values have their own, so that nothing lasting hides a jump in nulls.
"""

from collections.abc import Iterable, Mapping
from typing import Any

MISSING_DATA = "missing_data:missing_data"
BROKEN = "broken:monitor"
FAULTS = ("broken", "missing_data", "error")  # the kinds that are about the monitor or its input, not about drift
ROLLUP_COLUMNS = ["segment", "metric", "feature", "status", "severity", "n_rows"]
QUALITY = ("missing_rate", "unseen_rate", "out_of_range_rate")  # each of these metrics is a kind of its own
_HIGHEST_SEVERITY = 1e6  # JSON has no infinity


def subject_of(metric: str, feature: str, status: str) -> str:
    """The subject that a row with this status is evidence for."""
    if metric.startswith(("realized_", "estimated_")):
        kind, name = "performance", metric.partition("_")[0] + "_performance"
    elif feature:
        kind, name = metric if metric in QUALITY else "drift", feature
    else:
        kind, name = "chunk", metric
    return f"{'error' if status == 'error' else kind}:{name}"


def split_subject(subject: str) -> tuple[str, str]:
    kind, _, name = subject.partition(":")
    return kind, name


def severity_of(row: Mapping[Any, Any]) -> float:
    """The severity of an alert or error row: at least 1, and finite."""
    return min(max(row["severity"] or 1.0, 1.0), _HIGHEST_SEVERITY)


def roll_up(rows: Iterable[Mapping[Any, Any]]) -> dict[str, Any]:
    """The roll-up columns of `drift_chunks`."""
    troubles: dict[str, float] = {}
    scored: set[tuple[str, str]] = set()
    silent: set[tuple[str, str]] = set()
    counts = {"alert": 0, "error": 0}
    n_rows = 0
    for row in rows:
        status = row["status"]
        n_rows = max(n_rows, row["n_rows"] or 0)
        if status in counts:
            counts[status] += 1
            subject = subject_of(row["metric"], row["feature"], status)
            troubles[subject] = max(troubles.get(subject, 0), severity_of(row))
        (scored if status in ("ok", "alert") else silent).add((row["metric"], row["feature"]))
    if n_rows == 0 and not counts["error"]:
        status, troubles, silent = "no_data", {MISSING_DATA: 1.0}, set()
    else:
        status = "error" if counts["error"] else "alert" if counts["alert"] else "ok"
    unscored = {subject_of(*check, "ok") for check in silent} - {subject_of(*check, "ok") for check in scored}
    return {
        "n_rows": n_rows,
        "status": status,
        "n_alerts": counts["alert"],
        "n_errors": counts["error"],
        "troubles": dict(sorted(troubles.items())),
        "unscored": sorted(unscored),
    }
