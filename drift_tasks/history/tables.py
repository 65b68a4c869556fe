"""The tables as they are today. Every change here needs a migration."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import JSON, Boolean, Column, Double, Index, Integer, LargeBinary, Table, Text


class Moment(sa.TypeDecorator[datetime]):
    """An aware time, stored and returned in UTC. SQLite would drop the offset."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def now() -> datetime:
    return datetime.now(UTC)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _measurement_columns() -> list[Column[Any]]:
    numbers = ("value", "lower_threshold", "upper_threshold", "sampling_error", "p_value", "severity")
    return [
        *(_required(name, Text) for name in ("segment", "metric", "feature", "status", "note")),
        *(Column(name, Double) for name in numbers),
        Column("n_rows", sa.BigInteger),
        _required("needs_target", Boolean),
        *(Column("doubt", Text), Column("span", Integer), Column("lean", Double)),
        *(Column("checksum", Double), Column("partner", Text)),
    ]


def _summary_columns() -> list[Column[Any]]:
    return [_required("segment", Text), _required("feature", Text), _required("data", JSON)]


metadata = sa.MetaData()

monitors = Table(
    "drift_monitors",
    metadata,
    Column("name", Text, primary_key=True),
    Column("dag_id", Text),
    _required("schedule", Text),
    _required("timezone", Text),
    Column("failure", Text),  # why the monitor is broken; null while it works
    Column("failed_at", Moment),
    Column("failed_window_end", Moment),  # only a window that ends then or later shows that it works again
    Column("live_since", Moment),  # live runs answer for every window from here on
    Column("told_until", Moment),  # the end of the latest window of a live run that could tell people
    Column("delay_seconds", Integer),
    Column("ends_at", Moment),  # of its last window, if its DAG has an end date
    Column("origin", JSON),  # see origins.py
    Column("failed_run_id", Text),
    Column("alerts", JSON),  # the last run's after, resolve_after, remind_every and mute
)

baselines = Table(
    "drift_baselines",
    metadata,
    Column("monitor", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    _required("format_version", Integer),
    _required("fitted_at", Moment),
    _required("used_at", Moment),
    _required("rolling", Boolean),
    Column("reference_start", Moment),
    Column("reference_end", Moment),
    _required("description", JSON),  # see baselines.save
    Column("state", LargeBinary),  # null once a rolling baseline is no longer needed
)

# The baseline in force for some settings and, with a rolling reference, for one reference window.
fits = Table(
    "drift_fits",
    metadata,
    Column("monitor", Text, primary_key=True),
    Column("fit_key", Text, primary_key=True),
    _required("baseline_id", Text),
)

reference_results = Table(
    "drift_reference_results",
    metadata,
    _required("monitor", Text),
    _required("baseline_id", Text),
    _required("chunk_index", Integer),
    Column("chunk_start", Moment),
    Column("chunk_end", Moment),
    *_measurement_columns(),
    Index("drift_reference_results_by_feature", "monitor", "baseline_id", "feature", "segment"),  # as for results
)

reference_summaries = Table(
    "drift_reference_summaries",
    metadata,
    _required("monitor", Text),
    _required("baseline_id", Text),
    Column("chunk_index", Integer),  # null for the whole reference
    *_summary_columns(),
    Index("drift_reference_summaries_by_feature", "monitor", "baseline_id", "feature"),
)

# One row for each scored chunk, with a roll-up of its results, so that overviews and incidents never scan those.
chunks = Table(
    "drift_chunks",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("monitor", Text),
    _required("window_start", Moment),
    _required("window_end", Moment),
    _required("chunk_index", Integer),
    _required("chunk_start", Moment),
    _required("chunk_end", Moment),
    _required("baseline_id", Text),
    _required("run_id", Text),
    _required("stored_at", Moment),
    _required("n_rows", sa.BigInteger),
    _required("status", Text),  # no_data without rows; else error, alert or ok, whichever comes first
    _required("n_alerts", Integer),
    _required("n_errors", Integer),
    _required("troubles", JSON),  # {subject: severity}; see rollup.py
    _required("unscored", JSON),  # the subjects about which this chunk says nothing
    Column("chunking", Text),  # how it was cut, such as size=500
    Column("fingerprint", JSON),  # of its window's rows; see fingerprints.py
    Column("is_stale", Boolean),  # its window has to be scored again
    Index("drift_chunks_by_end", "monitor", "chunk_end"),
    Index("drift_chunks_by_window", "monitor", "window_start"),
)

results = Table(
    "drift_results",
    metadata,
    _required("chunk_id", Integer),
    *_measurement_columns(),
    Index("drift_results_by_chunk", "chunk_id", "feature", "segment"),  # Postgres lacks the segment, which may be long
)

summaries = Table(
    "drift_summaries",
    metadata,
    _required("chunk_id", Integer),
    *_summary_columns(),
    Index("drift_summaries_by_chunk", "chunk_id", "feature"),
)

# What judges a chunk again under other thresholds. A chunk has a row for each task that scored a part of it.
readings = Table(
    "drift_readings",
    metadata,
    _required("chunk_id", Integer),
    _required("needs_target", Boolean),
    _required("tolerances_key", Text),  # in drift_normals
    _required("data", LargeBinary),
    Index("drift_readings_by_chunk", "chunk_id"),
)

# Derived from the chunks by every alert step.
incidents = Table(
    "drift_incidents",
    metadata,
    _required("monitor", Text),
    _required("kind", Text),
    _required("name", Text),
    _required("first_seen", Moment),  # the start of its first alerting chunk
    _required("last_seen", Moment),  # the start of its last one
    Column("resolved_at", Moment),
    _required("n_chunks", Integer),
    _required("severity", Double),
    Column("id", Text),
    Column("state", Text),  # open, acknowledged, snoozed, accepted or resolved
    Column("snoozed_until", Moment),
    Index("drift_incidents_by_monitor", "monitor"),
)

# Every id that an incident has had, with the alerts that it last stood for.
incident_ids = Table(
    "drift_incident_ids",
    metadata,
    Column("monitor", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    _required("subject", Text),
    _required("first_seen", Moment),
    _required("last_seen", Moment),
)

# See actions.py.
actions = Table(
    "drift_actions",
    metadata,
    Column("id", Integer, primary_key=True),
    *(_required(name, Text) for name in ("monitor", "kind", "author", "note")),
    *(_required(name, Moment) for name in ("created_at", "as_of")),
    *(Column(name, Text) for name in ("incident_id", "name", "baseline_id", "undone_by")),
    *(Column(name, Moment) for name in ("since", "until", "undone_at")),
    Column("driven", JSON),
    Index("drift_actions_by_monitor", "monitor"),
)

# What was learned beside baselines: the normals of accepted changes and new features, and the tolerances of readings.
normals = Table(
    "drift_normals",
    metadata,
    Column("monitor", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    _required("state", LargeBinary),
)

# The troubles that live runs have stored lately. Only these can start a message.
outbox = Table(
    "drift_outbox",
    metadata,
    _required("monitor", Text),
    _required("chunk_start", Moment),
    _required("subjects", JSON),
    _required("posted_at", Moment),
    Index("drift_outbox_by_monitor", "monitor"),
)

# Each time that people were told of an incident.
notices = Table(
    "drift_notices",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("monitor", Text),
    _required("subject", Text),
    _required("chunk_start", Moment),  # of the incident's last alerting chunk at that time
    _required("severity", Double),
    _required("resolved", Boolean),  # whether they have since heard that it is over
    Column("incident_id", Text),
    Index("drift_notices_by_monitor", "monitor"),
)

digests = Table(
    "drift_digests",
    metadata,
    Column("id", Text, primary_key=True),
    _required("monitor", Text),
    _required("run_id", Text),
    _required("created_at", Moment),
    _required("content", JSON),
    Index("drift_digests_by_run", "monitor", "run_id"),
)

deliveries = Table(
    "drift_deliveries",
    metadata,
    Column("digest_id", Text, primary_key=True),
    Column("channel", Text, primary_key=True),
    _required("attempts", Integer),
    Column("sent_at", Moment),
    Column("error", Text),
)
