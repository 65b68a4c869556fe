"""Each chunk's readings, compressed. See `engine.readings`."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from drift_tasks.engine.records import Summary
from drift_tasks.engine.storage import pack, unpack
from drift_tasks.history.tables import readings

# These stand in a summary's `segment`, which is how readings travel with a window's results until they are stored.
READINGS, READINGS_BY_LABELS = "readings", "readings by labels"


class StoredReadings(NamedTuple):
    chunk_id: int
    tolerances_key: str
    data: bytes

    def unpacked(self) -> list[Any]:
        return list(unpack(self.data))


def as_summaries(found: Mapping[tuple[int, bool], Any], tolerances_key: str) -> list[Summary]:
    """Of readings by chunk, and by whether labels can change them."""
    return [
        Summary(
            READINGS_BY_LABELS if needs_target else READINGS,
            chunk,
            "",
            {"tolerances": tolerances_key, "readings": some},
        )
        for (chunk, needs_target), some in found.items()
    ]


def are_readings(summary: Summary) -> bool:
    return summary.segment in (READINGS, READINGS_BY_LABELS)


def insert(connection: sa.Connection, ids: Mapping[int, int], summaries: Iterable[Summary]) -> None:
    """`ids` are those of the chunks, by their index."""
    rows = [
        {
            "chunk_id": ids[one.chunk_index],
            "needs_target": one.segment == READINGS_BY_LABELS,
            "tolerances_key": one.data["tolerances"],
            "data": pack(one.data["readings"]),
        }
        for one in summaries
        if are_readings(one) and one.chunk_index is not None and one.chunk_index in ids
    ]
    if rows:
        connection.execute(readings.insert(), rows)


def of_chunks(connection: sa.Connection, chunk_ids: Collection[int]) -> Iterator[StoredReadings]:
    query = sa.select(*readings.c[StoredReadings._fields]).where(readings.c.chunk_id.in_(chunk_ids))
    return (StoredReadings(*row) for row in connection.execute(query))
