"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Double, Integer, LargeBinary, Text

revision = "0001"
down_revision = None

MOMENT = sa.DateTime(timezone=True)
MEASUREMENT = {
    **dict.fromkeys(["segment", "metric", "feature", "status", "note"], Text),
    **dict.fromkeys(["value?", "lower_threshold?", "upper_threshold?", "sampling_error?", "p_value?"], Double),
    "severity?": Double,
    "n_rows?": BigInteger,
    "needs_target": Boolean,
}
SUMMARY = {"segment": Text, "feature": Text, "data": JSON}

# A name that ends in ? may be null, and one that ends in * is part of the primary key.
TABLES: dict[str, dict[str, Any]] = {
    "drift_monitors": {
        "name*": Text,
        "dag_id?": Text,
        "schedule": Text,
        "timezone": Text,
        "failure?": Text,
        "failed_at?": MOMENT,
    },
    "drift_baselines": {
        "monitor*": Text,
        "id*": Text,
        "format_version": Integer,
        "fitted_at": MOMENT,
        "used_at": MOMENT,
        "rolling": Boolean,
        "reference_start?": MOMENT,
        "reference_end?": MOMENT,
        "description": JSON,
        "state?": LargeBinary,
    },
    "drift_fits": {"monitor*": Text, "fit_key*": Text, "baseline_id": Text},
    "drift_reference_results": {
        "monitor": Text,
        "baseline_id": Text,
        "chunk_index": Integer,
        "chunk_start?": MOMENT,
        "chunk_end?": MOMENT,
        **MEASUREMENT,
    },
    "drift_reference_summaries": {"monitor": Text, "baseline_id": Text, "chunk_index?": Integer, **SUMMARY},
    "drift_chunks": {
        "id*": Integer,
        "monitor": Text,
        "window_start": MOMENT,
        "window_end": MOMENT,
        "chunk_index": Integer,
        "chunk_start": MOMENT,
        "chunk_end": MOMENT,
        "baseline_id": Text,
        "run_id": Text,
        "stored_at": MOMENT,
        "n_rows": BigInteger,
        "status": Text,
        "n_alerts": Integer,
        "n_errors": Integer,
        "troubles": JSON,
        "unscored": JSON,
    },
    "drift_results": {"chunk_id": Integer, **MEASUREMENT},
    "drift_summaries": {"chunk_id": Integer, **SUMMARY},
    "drift_incidents": {
        "monitor": Text,
        "kind": Text,
        "name": Text,
        "first_seen": MOMENT,
        "last_seen": MOMENT,
        "resolved_at?": MOMENT,
        "n_chunks": Integer,
        "severity": Double,
    },
    "drift_outbox": {"monitor": Text, "chunk_start": MOMENT, "subjects": JSON, "posted_at": MOMENT},
    "drift_notices": {
        "id*": Integer,
        "monitor": Text,
        "subject": Text,
        "chunk_start": MOMENT,
        "severity": Double,
        "resolved": Boolean,
    },
    "drift_digests": {"id*": Text, "monitor": Text, "run_id": Text, "created_at": MOMENT, "content": JSON},
    "drift_deliveries": {"digest_id*": Text, "channel*": Text, "attempts": Integer, "sent_at?": MOMENT, "error?": Text},
}
INDEXES = {
    "drift_reference_results_by_feature": ["monitor", "baseline_id", "feature"],
    "drift_reference_summaries_by_feature": ["monitor", "baseline_id", "feature"],
    "drift_chunks_by_end": ["monitor", "chunk_end"],
    "drift_chunks_by_window": ["monitor", "window_start"],
    "drift_results_by_chunk": ["chunk_id", "feature"],
    "drift_summaries_by_chunk": ["chunk_id", "feature"],
    "drift_incidents_by_monitor": ["monitor"],
    "drift_outbox_by_monitor": ["monitor"],
    "drift_notices_by_monitor": ["monitor"],
    "drift_digests_by_run": ["monitor", "run_id"],
}
MEASUREMENTS_VIEW = """
create view drift_measurements as
select c.monitor, r.segment, c.chunk_index, c.chunk_start, c.chunk_end, r.n_rows, r.metric, r.feature, r.value,
       r.lower_threshold, r.upper_threshold, r.sampling_error, r.p_value, r.status, r.note, r.severity,
       r.needs_target, c.baseline_id, c.window_start, c.window_end
from drift_chunks c join drift_results r on r.chunk_id = c.id
"""


def upgrade() -> None:
    for table, columns in TABLES.items():
        op.create_table(table, *(_column(name, kind) for name, kind in columns.items()))
    for index, indexed in INDEXES.items():
        op.create_index(index, index.split("_by_")[0], indexed)
    op.execute(MEASUREMENTS_VIEW)


def _column(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name.rstrip("?*"), kind, nullable=name.endswith("?"), primary_key=name.endswith("*"))
