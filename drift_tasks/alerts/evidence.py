"""The stored measurements behind a message."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from drift_tasks.alerts.digest import Finding
from drift_tasks.alerts.incidents import Chunk
from drift_tasks.alerts.news import Change
from drift_tasks.config.parts import MAIN_PERFORMANCE, PERFORMANCE
from drift_tasks.engine import wording
from drift_tasks.engine.explain.causes import Causes
from drift_tasks.history import causes, tables
from drift_tasks.history.rollup import severity_of, split_subject, subject_of

_ESTIMATES = [name for name in PERFORMANCE if name.startswith("estimated_")]
_HEADLINE_METRICS = [f"estimated_{name}" for name in MAIN_PERFORMANCE]


@dataclass(frozen=True)
class Evidence:
    change: Change
    findings: list[Finding] = field(default_factory=list)
    """Those of the whole data first, then worst first."""
    suspect: str = ""
    """For reconstruction error, the feature with the largest share of the rise."""
    causes: Causes = field(default_factory=Causes)
    """Of all alerts in its chunk."""

    @property
    def kind(self) -> str:
        return split_subject(self.change.subject)[0]

    @property
    def name(self) -> str:
        return split_subject(self.change.subject)[1]

    @property
    def severity(self) -> float:
        return max((finding.severity for finding in self.findings), default=0)


def gather(connection: sa.Connection, changes: Sequence[Change]) -> list[Evidence]:
    chunks = {change.evidence.id: change.evidence for change in changes if change.evidence}
    found = {chunk.id: _findings(connection, chunk) for chunk in chunks.values()}
    explained = causes.of_chunks(connection, chunks)
    gathered = []
    for change in changes:
        findings = found[change.evidence.id][change.subject] if change.evidence else []
        suspect = ""
        if change.evidence and findings and findings[0].metric == "reconstruction_error" and _rose(findings[0]):
            suspect = _suspect(connection, change.evidence, findings[0].segment)
        why = explained.get(change.evidence.id) if change.evidence else None
        gathered.append(Evidence(change, findings, suspect, why or Causes()))
    return gathered


def estimated_performance(connection: sa.Connection, name: str, chunk: Chunk) -> str:
    """A sentence on the two main estimated metrics of the chunk, or nothing if the monitor estimates none."""
    results, reference = tables.results, tables.reference_results
    query = sa.select(*results.c["metric", "value", "status"]).filter_by(chunk_id=chunk.id, feature="", segment="")
    query = query.where(results.c.metric.in_(_ESTIMATES), results.c.value.is_not(None))
    rank = {metric: place for place, metric in enumerate(_HEADLINE_METRICS)}
    rows = sorted(
        connection.execute(query), key=lambda row: (row.status != "alert", rank.get(row.metric, len(rank)), row.metric)
    )
    realized = sa.select(results.c.metric).filter_by(chunk_id=chunk.id, segment="", status="alert")
    is_hurt = connection.scalar(realized.where(results.c.metric.in_(PERFORMANCE - set(_ESTIMATES))).limit(1))
    if not rows or (is_hurt and rows[0].status != "alert"):  # what really happened outranks a hopeful estimate
        return ""
    of_reference = sa.select(sa.func.avg(reference.c.value)).filter_by(monitor=name, baseline_id=chunk.baseline_id)
    parts = []
    for metric, value, _ in rows[:2]:
        usual = connection.scalar(of_reference.filter_by(feature="", segment="", metric=metric))
        shown = wording.number(value) if usual is None else wording.change(usual, value)
        parts.append(f"{metric.removeprefix('estimated_')} {shown}")
    verdict = "is outside its usual range" if rows[0].status == "alert" else "does not alert"
    return f"Estimated performance {verdict}: {', '.join(parts)}."


def _findings(connection: sa.Connection, chunk: Chunk) -> dict[str, list[Finding]]:
    results = tables.results
    query = sa.select(results).filter_by(chunk_id=chunk.id).where(results.c.status.in_(["alert", "error"]))
    rows = [{**row, "severity": severity_of(row)} for row in connection.execute(query).mappings()]
    by_subject = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row["segment"] != "", -row["severity"], row["segment"], row["metric"])):
        subject = subject_of(row["metric"], row["feature"], row["status"], row["segment"])
        by_subject[subject].append(Finding(chunk_start=chunk.chunk_start, **row))
    return by_subject


def _rose(finding: Finding) -> bool:
    """Nulls are filled in with the mean, which lowers the error. Then no feature's rise is to blame."""
    return (finding.value or 0) > (finding.upper_threshold or 0)


def _suspect(connection: sa.Connection, chunk: Chunk, segment: str) -> str:
    query = sa.select(tables.summaries.c.data).filter_by(chunk_id=chunk.id, feature="", segment=segment)
    shares = (connection.scalar(query) or {}).get("contributions", {})
    return max(shares, key=shares.__getitem__, default="")
