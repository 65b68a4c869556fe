"""The stored chunks of one monitor that are on screen, and what can be read about them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime
from functools import cached_property, partial
from typing import Any
from zoneinfo import ZoneInfo

from drift_tasks.alerts.actions import actions_of
from drift_tasks.alerts.evidence import rose
from drift_tasks.engine.explain.causes import RELATIONS, Causes, Pair
from drift_tasks.history import causes, page_queries, queries
from drift_tasks.history.actions import Action
from drift_tasks.history.rollup import BREAK, MULTIVARIATE, subject_of
from drift_tasks.history.store import History
from drift_tasks.report.timeline import POINT_FIELDS, Point, ShownChunk, Slot, Tally, Track, slots_of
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
        self._findings: dict[int, dict[str, list[Any]]] = {}
        self._rows: dict[tuple[str, str], dict[str, list[Any]]] = defaultdict(dict)

    @classmethod
    def around(cls, history: History, monitor: Any, incident: Any) -> Selection:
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
            chunks.append(ShownChunk(row.id, row.chunk_start, row.chunk_end, since, refitted))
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

    @cached_property
    def acceptances(self) -> list[Action]:
        """Those that were made by the end of these chunks, and that the reference has not caught up with."""
        last, done = self.chunks[-1], actions_of(self.history, self.monitor.name)
        made = [one for one in done if not one.is_undone and one.as_of <= last.window_end]
        edge = self.baseline and (self.baseline.reference_start if last.rolling else self.baseline.reference_end)
        return [one for one in made if one.since and not (edge and one.since < edge)]

    @cached_property
    def baseline(self) -> Any:
        """The last chunk's, if it is stored."""
        return next((row for row in self.baselines if row.id == self.chunks[-1].baseline_id), None)

    def setting(self, name: str, default: Any = None) -> Any:
        """As that baseline was fitted."""
        return self.baseline.description["settings"].get(name, default) if self.baseline else default

    def troubled(self, subject: str, segment: str = "") -> list[Any]:
        """The chunks in which the subject was a trouble: anywhere, or in this segment."""
        return self._troubled_in_segments.get((segment, subject), []) if segment else self._troubled.get(subject, [])

    def last_troubled(self, segment: str) -> int | None:
        """The id of the last chunk with any such trouble."""
        found = {chunk.id for subject in self._troubled for chunk in self.troubled(subject, segment)}
        return next((one for one in reversed(self.ids) if one in found), None)

    @cached_property
    def reference_slots(self) -> list[Slot]:
        """The reference chunks of the last chunk's baseline."""
        rows = page_queries.reference_chunks(self.history, self.monitor.name, self.chunks[-1].baseline_id)
        return slots_of([ShownChunk(row.chunk_index, row.chunk_start, row.chunk_end) for row in rows], self.zone)

    def track(self, segment: str, features: Collection[str]) -> Track:
        """The reference is left out for a check that it no longer judges."""
        read = partial(page_queries.points, self.history, self.ids, segment, POINT_FIELDS)
        baseline = self.monitor.name, self.chunks[-1].baseline_id
        read_usual = partial(page_queries.reference_points, self.history, *baseline, segment, POINT_FIELDS)
        usual = self._once("reference points", segment, features, lambda names: map(Point._make, read_usual(names)))
        if self._accepted:
            usual = [point for point in usual if (point.feature or point.metric) not in self._accepted]
        points = self._once("points", segment, features, lambda names: map(Point._make, read(names)))
        return Track(self.slots, points, Track(self.reference_slots, usual), self._accepted)

    def summaries(self, segment: str, feature: str) -> dict[int, Any]:
        """By chunk."""
        return {row.chunk_id: row.data for row in self._summaries(segment, [feature])}

    def reference_summaries(self, segment: str, feature: str) -> dict[int, Any]:
        """For each chunk, the whole reference of its baseline, if that is stored."""
        found = {row.baseline_id: row.data for row in self._whole_references(segment, [feature])}
        return {chunk.id: found.get(chunk.baseline_id) for chunk in self.chunks}

    def read_ahead(self, segment: str, features: Collection[str]) -> None:
        """One query for each table is far quicker than one for each feature."""
        for read in (self.track, self._summaries, self._whole_references):
            read(segment, features)

    def findings(self, ids: Collection[int]) -> dict[int, dict[str, list[Any]]]:
        """For each of these chunks, its rows of `page_queries.troubles_in` by subject."""
        if unread := [one for one in ids if one not in self._findings]:
            self._findings |= {one: defaultdict(list) for one in unread}
            for row in page_queries.troubles_in(self.history, unread):
                self._findings[row.chunk_id][subject_of(row.metric, row.feature, row.status, row.segment)].append(row)
        return {one: self._findings[one] for one in ids}

    def causes(self, ids: Collection[int]) -> dict[int, Causes]:
        """For each of these chunks. They are searched for among all rows, also if only a segment alerts."""
        if unread := [one for one in ids if one not in self._causes]:
            with self.history.reading() as connection:
                self._causes |= dict.fromkeys(unread, Causes()) | causes.of_chunks(connection, unread)
        return {one: self._causes[one] for one in ids}

    def changed_pairs(self, chunk: int, segment: str, feature: str = "") -> list[Pair]:
        """Those behind an alert for whole rows or, of those with this feature, for its tie to another column.

        Filled-in nulls lower the reconstruction error, and then no pair is to blame.
        """
        found = self.findings([chunk])[chunk]
        alerts = [row for name in MULTIVARIATE for row in found[f"chunk:{name}"] if rose(row)]
        alerts += [row for row in found[f"{BREAK}:{feature}"] if row.metric in RELATIONS]
        pairs = self.causes([chunk])[chunk].pairs if any(row.segment == segment for row in alerts) else []
        return [pair for pair in pairs if feature in ("", pair.x, pair.y)]

    def correlations(self, x: str, y: str) -> tuple[dict[int, float], dict[int, float]]:
        """Of two columns, in these chunks and in those of the reference."""
        name, baseline_id = self.monitor.name, self.chunks[-1].baseline_id
        with self.history.reading() as connection:
            usual = causes.reference_correlations(connection, name, baseline_id, x, y)
            return causes.correlations(connection, self.ids, x, y), usual

    def _summaries(self, segment: str, features: Collection[str]) -> list[Any]:
        read = partial(page_queries.chunk_summaries, self.history, self.ids, segment)
        return self._once("summaries", segment, features, read)

    def _whole_references(self, segment: str, features: Collection[str]) -> list[Any]:
        baselines = {chunk.baseline_id for chunk in self.chunks}
        read = partial(page_queries.whole_references, self.history, self.monitor.name, baselines, segment)
        return self._once("whole references", segment, features, read)

    def _once(
        self, what: str, segment: str, features: Collection[str], read: Callable[[list[str]], Iterable[Any]]
    ) -> list[Any]:
        """The rows of these features. Those of each are read only the first time."""
        known = self._rows[what, segment]
        if unread := [name for name in features if name not in known]:
            known |= {name: [] for name in unread}
            for row in read(unread):
                known[row.feature].append(row)
        return [row for name in features for row in known[name]]

    @cached_property
    def _accepted(self) -> dict[str, set[int]]:
        """`Track.accepted`. An acceptance from before these chunks has a name and no chunk."""
        found: dict[str, set[int]] = {}
        for action in self.acceptances:
            if later := [chunk for chunk in self.chunks if chunk.window_end > action.as_of]:
                is_on_screen = later[0] is not self.chunks[0] or later[0].window_start <= action.as_of
                is_feature = self.baseline and action.name in self.baseline.description["features"]
                for name in (*action.accepted_names, *(MULTIVARIATE if is_feature else ())):  # those are fitted again
                    found.setdefault(name, set()).update([later[0].id] * is_on_screen)
        return found

    @cached_property
    def _troubled(self) -> dict[str, list[Any]]:
        found = defaultdict(list)
        for chunk in self.chunks:
            for subject in chunk.troubles:
                found[subject].append(chunk)
        return found

    @cached_property
    def _troubled_in_segments(self) -> dict[tuple[str, str], list[Any]]:
        """By segment and subject."""
        ids = defaultdict(set)
        for row in page_queries.segment_troubles(self.history, self.ids):
            ids[row.segment, subject_of(row.metric, row.feature, row.status, row.segment)].add(row.chunk_id)
        return {
            (segment, subject): [chunk for chunk in self.troubled(subject) if chunk.id in found]
            for (segment, subject), found in ids.items()
        }
