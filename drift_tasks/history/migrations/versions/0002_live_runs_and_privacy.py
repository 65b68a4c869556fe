"""Adds what live runs and people do, and takes personal values out of all that is stored. Every measurement stays."""

import re
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy import JSON, Boolean, Integer, LargeBinary, Text

from drift_tasks.config import Monitor
from drift_tasks.engine.first_format import Cleaner, cleaned_remark, upgraded
from drift_tasks.engine.storage import pack, unpack
from drift_tasks.history.incident_ids import new_id
from drift_tasks.history.secrets import scrub
from drift_tasks.history.tables import Moment
from drift_tasks.personal import without_contacts

revision = "0002"
down_revision = "0001"

MOMENT = sa.DateTime(timezone=True)
VERDICT_COLUMNS = {"doubt": Text, "span": Integer, "lean": sa.Double, "checksum": sa.Double, "partner": Text}
NEW_COLUMNS: dict[str, dict[str, Any]] = {
    "drift_monitors": {
        **dict.fromkeys(["failed_window_end", "live_since", "told_until"], MOMENT),
        "delay_seconds": Integer,
        "ends_at": MOMENT,
        "origin": JSON,
        "failed_run_id": Text,
        "alerts": JSON,
    },
    "drift_incidents": {"id": Text, "state": Text, "snoozed_until": MOMENT},
    "drift_notices": {"incident_id": Text},
    "drift_chunks": {"chunking": Text, "fingerprint": JSON, "is_stale": Boolean},
    "drift_results": VERDICT_COLUMNS,
    "drift_reference_results": VERDICT_COLUMNS,
}


def _table(name: str, *plain: str, **typed: Any) -> sa.TableClause:
    columns = [*map(sa.column, plain), *(sa.column(column, kind) for column, kind in typed.items())]
    return sa.table(f"drift_{name}", *columns)


monitors = _table("monitors", "name", "failure", "failed_window_end")
baselines = _table("baselines", "monitor", "id", "format_version", description=JSON, state=LargeBinary)
chunks = _table("chunks", "monitor", "id", "baseline_id", "chunking", "window_end")
results = _table("results", "chunk_id", "segment", "feature", "note")
summaries = _table("summaries", "chunk_id", "segment", "feature", data=JSON)
reference_results = _table("reference_results", "monitor", "segment", "feature", "note")
reference_summaries = _table("reference_summaries", "monitor", "segment", "feature", data=JSON)
digests = _table("digests", "monitor", "id", content=JSON)
deliveries = _table("deliveries", "error")
incidents = _table(
    "incidents", "monitor", "kind", "name", "id", "state", "resolved_at", first_seen=Moment, last_seen=Moment
)
incident_ids = _table("incident_ids", "monitor", "id", "subject", first_seen=Moment, last_seen=Moment)


def upgrade() -> None:
    for name, columns in NEW_COLUMNS.items():
        for column, kind in columns.items():
            op.add_column(name, sa.Column(column, kind))
    _create_tables()
    connection = op.get_bind()
    _identify_incidents(connection)
    for name in connection.scalars(sa.select(monitors.c.name)).all():
        cleaner = _upgrade_baselines(connection, name)
        own_chunks = sa.select(chunks.c.id).filter_by(monitor=name)
        segments: dict[str, str] = {}
        for table in (results, summaries, reference_results, reference_summaries):
            is_own = table.c.monitor == name if "monitor" in table.c else table.c.chunk_id.in_(own_chunks)
            segments |= _clean_rows(connection, table, is_own, cleaner)
        for digest in connection.execute(sa.select(digests).filter_by(monitor=name)).all():
            content = _cleaned_digest(digest.content, cleaner, segments)
            connection.execute(digests.update().filter_by(id=digest.id).values(content=content))
    latest = sa.select(sa.func.max(chunks.c.window_end)).where(chunks.c.monitor == monitors.c.name).scalar_subquery()
    connection.execute(monitors.update().where(monitors.c.failure.is_not(None)).values(failed_window_end=latest))
    for table, errors in ((monitors, monitors.c.failure), (deliveries, deliveries.c.error)):
        for error in connection.scalars(sa.select(errors).where(errors.is_not(None)).distinct()).all():
            connection.execute(table.update().where(errors == error).values({errors: _cleaned_error(error)}))


def _create_tables() -> None:
    def columns(kind: Any, *names: str, **options: Any) -> list[sa.Column[Any]]:
        return [sa.Column(name, kind, **options) for name in names]

    op.create_table(
        "drift_incident_ids",
        *columns(Text, "monitor", "id", primary_key=True),
        *columns(Text, "subject", nullable=False),
        *columns(MOMENT, "first_seen", "last_seen", nullable=False),
    )
    op.create_table(
        "drift_actions",
        *columns(Integer, "id", primary_key=True),
        *columns(Text, "monitor", "kind", "author", "note", nullable=False),
        *columns(MOMENT, "created_at", "as_of", nullable=False),
        *columns(Text, "incident_id", "name", "baseline_id", "undone_by"),
        *columns(MOMENT, "since", "until", "undone_at"),
        *columns(JSON, "driven"),
    )
    op.create_index("drift_actions_by_monitor", "drift_actions", ["monitor"])
    op.create_table(
        "drift_readings",
        *columns(Integer, "chunk_id", nullable=False),
        *columns(Boolean, "needs_target", nullable=False),
        *columns(Text, "tolerances_key", nullable=False),
        *columns(LargeBinary, "data", nullable=False),
    )
    op.create_index("drift_readings_by_chunk", "drift_readings", ["chunk_id"])
    if op.get_bind().dialect.name == "sqlite":  # Postgres would refuse the row of a segment with a very long name
        _add_segment_to("drift_results_by_chunk", ["chunk_id", "feature"])
        _add_segment_to("drift_reference_results_by_feature", ["monitor", "baseline_id", "feature"])
    op.create_table(
        "drift_normals",
        *columns(Text, "monitor", "key", primary_key=True),
        *columns(LargeBinary, "state", nullable=False),
    )


def _identify_incidents(connection: sa.Connection) -> None:
    for row in connection.execute(sa.select(incidents)).all():
        subject, span = f"{row.kind}:{row.name}", {"first_seen": row.first_seen, "last_seen": row.last_seen}
        given = new_id(row.monitor, subject, row.first_seen)
        own = incidents.update().filter_by(monitor=row.monitor, kind=row.kind, name=row.name, **span)
        connection.execute(own.values(id=given, state="resolved" if row.resolved_at else "open"))
        connection.execute(incident_ids.insert().values(monitor=row.monitor, id=given, subject=subject, **span))


def _upgrade_baselines(connection: sa.Connection, name: str) -> Cleaner:
    cleaner = Cleaner()
    for baseline_id in connection.scalars(sa.select(baselines.c.id).filter_by(monitor=name)).all():
        own = {"monitor": name, "id": baseline_id}
        description, state = connection.execute(sa.select(*baselines.c["description", "state"]).filter_by(**own)).one()
        if state is not None:
            stored = unpack(state)
            cleaner.learn(stored["fit"])
            state = pack(upgraded(stored))
        description["notes"] = list(map(cleaned_remark, description["notes"]))
        connection.execute(
            baselines.update().filter_by(**own).values(description=description, state=state, format_version=2)
        )
        cut = {
            key: value for key, value in description["settings"].items() if key in ("timestamp", "schedule", "chunk")
        }
        of_baseline = chunks.update().filter_by(monitor=name, baseline_id=baseline_id)
        connection.execute(of_baseline.values(chunking=str(Monitor(**cut).chunking)))
    return cleaner


def _clean_rows(
    connection: sa.Connection, table: sa.TableClause, is_own: sa.ColumnElement[bool], cleaner: Cleaner
) -> dict[str, str]:
    """Returns the new name of each segment that got one."""
    clean: Callable[[str, Any], Any]
    if "note" in table.c:
        column, clean = table.c.note, cleaner.note
        suspect = column != ""
    else:
        column, clean = table.c.data, cleaner.summary
        suspect = sa.cast(column, Text).like('{"shares"%') | table.c.feature.in_(cleaner.numbers)
    row_id: sa.ColumnElement[Any] = sa.literal_column("rowid" if connection.dialect.name == "sqlite" else "ctid")
    query = sa.select(row_id, table.c.feature, column).where(is_own, suspect).execution_options(yield_per=10_000)
    cleaned = ((place, old, clean(feature, old)) for place, feature, old in connection.execute(query))
    changes = [{"place": place, "new": new} for place, old, new in cleaned if new != old]
    at_place = row_id == sa.bindparam("place", type_=sa.types.NullType())
    if gone := [change for change in changes if change["new"] is None]:
        connection.execute(table.delete().where(at_place), gone)
    if kept := [change for change in changes if change["new"] is not None]:
        connection.execute(table.update().where(at_place).values({column: sa.bindparam("new")}), kept)

    names = connection.scalars(sa.select(table.c.segment).where(is_own).distinct()).all()
    renamed = {segment: new for segment in names if (new := cleaner.segment(segment)) != segment}
    if renamed:
        segment = table.c.segment
        connection.execute(
            table.update().where(is_own, segment.in_(renamed)).values(segment=sa.case(renamed, value=segment))
        )
    return renamed


def _cleaned_digest(content: dict[str, Any], cleaner: Cleaner, segments: dict[str, str]) -> dict[str, Any]:
    def line_of(line: str, kind: str) -> str:
        if kind == "broken":
            return _cleaned_error(line)
        for segment in sorted(segments, key=len, reverse=True):
            line = line.replace(segment[:59], segments[segment])
        column, colon, note = line.partition(": ")
        return without_contacts(column) + colon + (note and (cleaner.note(column, note) or "its values changed"))

    for item in content["items"]:
        item["lines"] = [line_of(line, item["kind"]) for line in item["lines"]]
        for finding in item["findings"]:
            finding |= {
                "segment": cleaner.segment(finding["segment"]),
                "note": cleaner.note(finding["feature"], finding["note"]),
            }
    return content


def _cleaned_error(error: str) -> str:
    """Errors about a file quoted the start of a row, a whole JSON object, or a first row taken for the header."""
    return scrub(re.sub(r"(?<=\d): ['\"].*|(?<=JSON Lines): .*|(?<=the timestamp)\. Its columns are .*", ".", error))


def _add_segment_to(index: str, indexed: list[str]) -> None:
    op.drop_index(index)
    op.create_index(index, index.split("_by_")[0], [*indexed, "segment"])
