"""What a chunk's rows come to.

A *subject* is what an incident is about, written `kind:name`. All metrics and segments that say the same thing about
one column share a subject. Broken values have their own, so that nothing lasting hides a jump in nulls.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from drift_tasks.config.parts import PERFORMANCE
from drift_tasks.engine.records import CHECKSUMMED, SEGMENT_ROWS, SIGNS, Summary

MISSING_DATA = "missing_data:missing_data"
BROKEN = "broken:monitor"
FAULTS = ("broken", "missing_data", "error")  # the kinds that are about the monitor or its input, not about drift
ROLLUP_COLUMNS = [
    "segment",
    "metric",
    "feature",
    "status",
    "severity",
    "n_rows",
    "value",
    "upper_threshold",
    "needs_target",
    "partner",
]
QUALITY = ("missing_rate", "unseen_rate", "out_of_range_rate")  # each of these metrics is a kind of its own
BREAK = "break"  # the kind of all signs of breakage in a column
MULTIVARIATE = ("reconstruction_error", "domain_classifier")
_MOSTLY = 2 / 3
_HIGHEST_SEVERITY = 1e6  # JSON has no infinity
_SEVERITY_OF_A_COPY = 10.0  # its value is within its limit, yet it is no close call


def subject_of(metric: str, feature: str, status: str, segment: str = "") -> str:
    """The subject that a row with this status is evidence for."""
    if metric in PERFORMANCE:
        kind, name = "performance", metric.partition("_")[0] + "_performance"
    elif metric == SEGMENT_ROWS:
        kind, name = "segment", segment
    elif feature:
        kind, name = metric if metric in QUALITY else BREAK if metric in SIGNS else "drift", feature
    else:
        kind, name = "chunk", metric
    return f"{'error' if status == 'error' else kind}:{name}"


def split_subject(subject: str) -> tuple[str, str]:
    kind, _, name = subject.partition(":")
    return kind, name


def is_muted(subject: str, mute: Collection[str]) -> bool:
    kind, name = split_subject(subject)
    return name in mute or (kind == "segment" and name.partition("=")[0] in mute)


def due_to_muted(
    rows: Sequence[Mapping[Any, Any]], summaries: Iterable[Summary], mute: Collection[str], least_share: float = _MOSTLY
) -> set[str]:
    """The subjects of a chunk's alerts on several columns that only repeat what a muted column says."""
    alerts = [row for row in rows if row["status"] == "alert"]
    contributions = {one.segment: one.data["contributions"] for one in summaries if "contributions" in one.data}

    def is_repeat(row: Mapping[Any, Any]) -> bool:
        if row["metric"] == "reconstruction_error" and row["value"] > (row["upper_threshold"] or 0):
            shares = contributions.get(row["segment"], {})
            return sum(share for name, share in shares.items() if name in mute) > least_share
        return any(other["feature"] in mute and other["segment"] == row["segment"] for other in alerts)

    repeats = (metric for metric in MULTIVARIATE if all(is_repeat(row) for row in alerts if row["metric"] == metric))
    return {subject_of(metric, "", "alert") for metric in repeats} | _partners_of(alerts, mute)


def _partners_of(alerts: Sequence[Mapping[Any, Any]], mute: Collection[str]) -> set[str]:
    """The breaks that are only the other side of a muted column's relation."""
    signs = [row for row in alerts if row["metric"] in SIGNS and row["feature"] not in mute]
    own = {row["feature"] for row in signs if row["partner"] not in mute}
    return {f"{BREAK}:{row['feature']}" for row in signs if row["feature"] not in own}


def severity_of(row: Mapping[Any, Any]) -> float:
    """The severity of an alert or error row: at least 1, and finite."""
    severity = min(max(row["severity"] or 1.0, 1.0), _HIGHEST_SEVERITY)
    is_stale = row["metric"] == CHECKSUMMED and row["status"] == "alert" and severity == 1
    return _SEVERITY_OF_A_COPY if is_stale else severity


def roll_up(rows: Iterable[Mapping[Any, Any]], excused: Collection[str] = ()) -> dict[str, Any]:
    """The roll-up columns of `drift_chunks`. The excused subjects are no trouble, whatever their rows say."""
    troubles: dict[str, float] = {}
    scored: set[tuple[str, str]] = set()
    silent: set[tuple[str, str]] = set()
    counts = {"alert": 0, "error": 0}
    n_rows = 0
    for row in rows:
        status = row["status"]
        counted = row["value"] if row["metric"] == "row_count" else 0  # which is more, if a sample was scored
        n_rows = max(n_rows, row["n_rows"] or 0, int(counted or 0))
        if status in counts:
            counts[status] += 1
            subject = subject_of(row["metric"], row["feature"], status, row["segment"])
            troubles[subject] = max(troubles.get(subject, 0), severity_of(row))
        # A check that cannot tell has still found nothing, or its incident would never end. Labels may yet come.
        has_looked = status in ("ok", "alert") or (
            row["value"] is not None and row["n_rows"] and not row["needs_target"]
        )
        (scored if has_looked else silent).add((row["metric"], row["feature"]))
    if n_rows == 0 and not counts["error"]:
        status, troubles, silent = "no_data", {MISSING_DATA: 1.0}, set()
    else:
        status = "error" if counts["error"] else "alert" if counts["alert"] else "ok"
    unscored = {subject_of(*check, "ok") for check in silent} - {subject_of(*check, "ok") for check in scored}
    unscored |= {MISSING_DATA}.intersection(troubles, excused)
    return {
        "n_rows": n_rows,
        "status": status,
        "n_alerts": counts["alert"],
        "n_errors": counts["error"],
        "troubles": {subject: troubles[subject] for subject in sorted(troubles) if subject not in excused},
        "unscored": sorted(unscored),
    }
