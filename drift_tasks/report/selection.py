"""The stored chunks of one monitor that are on screen, and what can be read about them."""

from collections.abc import Collection
from datetime import datetime
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from drift_tasks.history import page_queries, queries
from drift_tasks.history.store import History
from drift_tasks.report.timeline import POINT_FIELDS, Chunk, Point, Slot, Tally, Track, slots_of


class Selection:
    """The last `count` chunks in [start, end). `monitor` is a row of `queries.monitors`."""

    def __init__(self, history: History, monitor: Any, start: datetime | None, end: datetime | None, count: int):
        self.history, self.monitor, self.zone = history, monitor, ZoneInfo(monitor.timezone)
        found = page_queries.latest_chunks(history, monitor.name, start, end, count + 1)
        self.chunks, self.has_earlier = found[-count:], len(found) > count
        self.ids = [chunk.id for chunk in self.chunks]

    @cached_property
    def slots(self) -> list[Slot]:
        chunks = []
        for before, row in zip([*self.chunks[:1], *self.chunks], self.chunks, strict=False):
            after_gap = min(row.window_start, row.chunk_start) > before.window_end
            # A rolling reference has a new baseline for every window, which is no news.
            refitted = row.baseline_id != before.baseline_id and not (row.rolling and before.rolling)
            since = before.window_end if after_gap else None
            chunks.append(Chunk(row.id, row.chunk_start, row.chunk_end, since, refitted))
        return slots_of(chunks, self.zone)

    @cached_property
    def tallies(self) -> list[Tally]:
        return [Tally._make(row) for row in page_queries.tallies(self.history, self.ids)]

    def track(self, segment: str, features: Collection[str]) -> Track:
        rows = page_queries.points(self.history, self.ids, segment, features, POINT_FIELDS)
        return Track(self.slots, list(map(Point._make, rows)))

    def reference_track(self, segment: str, features: Collection[str]) -> Track:
        """The reference chunks of the last chunk's baseline."""
        baseline_id = self.chunks[-1].baseline_id
        rows = page_queries.reference_points(
            self.history, self.monitor.name, baseline_id, segment, features, POINT_FIELDS
        )
        chunks = {row.chunk_index: Chunk(row.chunk_index, row.chunk_start, row.chunk_end) for row in rows}
        return Track(slots_of(list(chunks.values()), self.zone), [Point._make(row[:-2]) for row in rows])

    def summaries(self, segment: str, feature: str, ids: Collection[int] | None = None) -> dict[int, Any]:
        return page_queries.chunk_summaries(self.history, self.ids if ids is None else ids, segment, feature)

    def reference_summary(self, segment: str, feature: str, chunk_id: int | None) -> Any:
        """The whole reference that this chunk was compared with."""
        baseline_id = next(chunk.baseline_id for chunk in self.chunks if chunk.id == chunk_id)
        rows = queries.reference_summaries(self.history, self.monitor.name, baseline_id, feature, segment)
        return next((row.data for row in rows if row.chunk_index is None), None)
