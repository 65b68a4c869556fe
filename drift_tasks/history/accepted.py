"""Which stored measurements were taken against an accepted normal."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from drift_tasks.config import Monitor
from drift_tasks.history import actions
from drift_tasks.history.tables import chunks


def is_accepted(connection: sa.Connection, monitor: Monitor, ids: Sequence[int]) -> pc.Expression:
    """A filter for rows whose `chunk_index` is a place in `ids`.

    Their distances cannot be pooled with those before the acceptance, nor held against the reference's own.
    """
    found, reference = pc.scalar(False), monitor.reference_window
    for action in actions.in_force(connection, str(monitor.name)):
        if action.since:
            query = sa.select(chunks.c.id).where(chunks.c.id.in_(ids), chunks.c.window_start >= action.as_of)
            if reference and reference.end > action.since:  # it has lapsed for any baseline but its own
                query = query.filter_by(baseline_id=action.baseline_id)
            later = set(connection.scalars(query))
            places = pa.array([place for place, chunk_id in enumerate(ids) if chunk_id in later], pa.int64())
            found |= (pc.field("feature") == action.name) & pc.field("chunk_index").isin(places)
    return found
