"""The stored measurements behind a message."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from drift_tasks.alerts.digest import Finding
from drift_tasks.alerts.incidents import Chunk
from drift_tasks.alerts.news import Change
from drift_tasks.engine.explain.causes import Causes
from drift_tasks.history import causes, tables
from drift_tasks.history.rollup import severity_of, split_subject, subject_of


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
        if change.evidence and findings and findings[0].metric == "reconstruction_error" and rose(findings[0]):
            suspect = _suspect(connection, change.evidence, findings[0].segment)
        why = explained.get(change.evidence.id) if change.evidence else None
        gathered.append(Evidence(change, findings, suspect, why or Causes()))
    return gathered


def _findings(connection: sa.Connection, chunk: Chunk) -> dict[str, list[Finding]]:
    results = tables.results
    query = sa.select(results).filter_by(chunk_id=chunk.id).where(results.c.status.in_(["alert", "error"]))
    rows = [{**row, "severity": severity_of(row)} for row in connection.execute(query).mappings()]
    by_subject = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row["segment"] != "", -row["severity"], row["segment"], row["metric"])):
        subject = subject_of(row["metric"], row["feature"], row["status"], row["segment"])
        by_subject[subject].append(Finding(chunk_start=chunk.chunk_start, **row))
    return by_subject


def rose(finding: Finding) -> bool:
    """Nulls are filled in with the mean, which lowers the error. Then no feature's rise is to blame."""
    return (finding.value or 0) > (finding.upper_threshold or 0)


def _suspect(connection: sa.Connection, chunk: Chunk, segment: str) -> str:
    query = sa.select(tables.summaries.c.data).filter_by(chunk_id=chunk.id, feature="", segment=segment)
    shares = (connection.scalar(query) or {}).get("contributions", {})
    return max(shares, key=shares.__getitem__, default="")
