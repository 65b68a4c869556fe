"""The stored chunks of one monitor that are on screen, and what can be read about them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from drift_tasks.engine.explain.causes import Causes
from drift_tasks.history import causes, page_queries, queries
from drift_tasks.history.rollup import subject_of
from drift_tasks.history.store import History
from drift_tasks.report.timeline import POINT_FIELDS, Chunk, Point, Slot, Tally, Track, slots_of
from drift_tasks.report.view import MOST_CHUNKS

_CHUNKS_BEFORE, _CHUNKS_AFTER = 21, 7


class Selection:
    """The last `count` chunks in [start, end). `monitor` is a row of `queries.monitors`."""

    def __init__(self, history: History, monitor: Any, start: datetime | None, end: datetime | None, count: int):
        self.history, self.monitor, self.zone = history, monitor, ZoneInfo(monitor.timezone)
        found = page_queries.latest_chunks(history, monitor.name, start, end, count + 1)
        self.chunks, self.has_earlier = found[-count:], len(found) > count
        self.ids = [chunk.id for chunk in self.chunks]
        self.is_up_to_date = end is None or monitor.last_window_end is None or monitor.last_window_end <= end
        self._causes: dict[int, Causes] = {}

    @classmethod
    def around(cls, history: History, monitor: Any, incident: Any) -> "Selection":
        """The chunks of a row of `queries.incidents`, with some from before it and after it."""
        bounds: Sequence[Any] = page_queries.chunk_bounds(history, monitor.name)
        first = max(sum(start < incident.first_seen for start, _ in bounds) - _CHUNKS_BEFORE, 0)
        last = sum(start <= incident.last_seen for start, _ in bounds) + _CHUNKS_AFTER
        shown = bounds[first : last if incident.resolved_at else None]
        start, end = (shown[0][0], shown[-1][1] if shown[-1] != bounds[-1] else None) if shown else (None, None)
        return cls(history, monitor, start, end, MOST_CHUNKS)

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
    def tallies(self) -> defaultdict[str, list[Tally]]:
        """By segment."""
        found = defaultdict(list)
        for row in page_queries.tallies(self.history, self.ids):
            found[row.segment].append(Tally._make(row))
        return found

    @cached_property
    def baselines(self) -> list[Any]:
        """Those that judged these chunks, the newest first."""
        used = {chunk.baseline_id for chunk in self.chunks}
        return [row for row in reversed(queries.baselines(self.history, self.monitor.name)) if row.id in used]

    @cached_property
    def incidents(self) -> queries.Rows:
        """The monitor's, whatever their dates."""
        return queries.incidents(self.history, self.monitor.name)

    def troubled(self, subject: str, segment: str = "") -> list[Any]:
        """The chunks in which the subject was a trouble: anywhere, or in this segment."""
        found = self._troubled.get(subject, [])
        return [one for one in found if (one.id, segment, subject) in self._segment_troubles] if segment else found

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

    def reference_summaries(self, segment: str, feature: str, ids: Collection[int]) -> dict[int, Any]:
        """For each of these chunks, the whole reference that it was compared with, if that is stored."""
        wanted = set(ids)
        baseline_of = {chunk.id: chunk.baseline_id for chunk in self.chunks if chunk.id in wanted}
        found = page_queries.whole_references(
            self.history, self.monitor.name, {*baseline_of.values()}, segment, feature
        )
        return {chunk: found.get(baseline) for chunk, baseline in baseline_of.items()}

    def causes(self, ids: Collection[int]) -> dict[int, Causes]:
        """For each of these chunks. They are about all rows, never about a segment."""
        if unread := [one for one in ids if one not in self._causes]:
            with self.history.reading() as connection:
                self._causes |= dict.fromkeys(unread, Causes()) | causes.of_chunks(connection, unread)
        return {one: self._causes[one] for one in ids}

    def correlations(self, x: str, y: str) -> tuple[dict[int, float], dict[int, float]]:
        """Of two columns, in these chunks and in those of `reference_track`."""
        name, baseline_id = self.monitor.name, self.chunks[-1].baseline_id
        with self.history.reading() as connection:
            usual = causes.reference_correlations(connection, name, baseline_id, x, y)
            return causes.correlations(connection, self.ids, x, y), usual

    @cached_property
    def _troubled(self) -> dict[str, list[Any]]:
        found = defaultdict(list)
        for chunk in self.chunks:
            for subject in chunk.troubles:
                found[subject].append(chunk)
        return found

    @cached_property
    def _segment_troubles(self) -> set[tuple[int, str, str]]:
        rows = page_queries.segment_troubles(self.history, self.ids)
        return {
            (one.chunk_id, one.segment, subject_of(one.metric, one.feature, one.status, one.segment)) for one in rows
        }
