"""Incidents, worked out from the stored chunks alone, so that the order in which runs finished does not matter."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from drift_tasks.config.alerts import Alerts
from drift_tasks.history.rollup import FAULTS, MISSING_DATA, is_muted, split_subject

# An incident that returns within this many chunks needs twice as many quiet ones to close, up to the same number.
_FLAPPING_CHUNKS = 14


class Chunk(NamedTuple):
    """The columns of `drift_chunks` that alerts read."""

    id: int
    run_id: str
    baseline_id: str
    window_start: datetime
    window_end: datetime
    chunk_start: datetime
    chunk_end: datetime
    troubles: dict[str, float]
    unscored: list[str]


@dataclass
class Incident:
    subject: str
    chunks: list[Chunk]
    """Those that alerted, oldest first."""
    resolved_at: datetime | None = None
    """The start of the first of the quiet chunks that closed it."""

    @property
    def first_seen(self) -> datetime:
        return self.chunks[0].chunk_start

    @property
    def last_seen(self) -> datetime:
        return self.chunks[-1].chunk_start

    def severity(self, chunk: Chunk) -> float:
        return chunk.troubles[self.subject]

    def is_over_by(self, moment: datetime) -> bool:
        return self.resolved_at is not None and self.resolved_at <= moment and self.last_seen < moment


def find_incidents(chunks: Sequence[Chunk], settings: Alerts) -> list[Incident]:
    """The incidents in these chunks, which are oldest first."""
    places = defaultdict(list)
    for place, chunk in enumerate(chunks):
        for subject in chunk.troubles:
            places[subject].append(place)
    after_gap = {later.id for earlier, later in pairwise(chunks) if _apart(earlier, later)}
    return [
        incident
        for subject in sorted(places)
        if not is_muted(subject, settings.mute)
        for incident in _follow(subject, chunks[places[subject][0] :], after_gap, settings)
    ]


def _apart(earlier: Chunk, later: Chunk) -> bool:
    return min(later.window_start, later.chunk_start) > earlier.window_end


def _follow(subject: str, chunks: Sequence[Chunk], after_gap: set[int], settings: Alerts) -> list[Incident]:
    # A fault is a fact, not a statistic: one chunk opens it and one closes it.
    is_fault = split_subject(subject)[0] in FAULTS
    to_open, usual_to_close = (1, 1) if is_fault else (settings.after, settings.resolve_after)
    to_close = usual_to_close
    closed: list[Incident] = []
    incident: Incident | None = None
    streak: list[Chunk] = []
    quiet: list[Chunk] = []
    across_gap = False  # whether a gap has come since the incident's last alert
    calm = _FLAPPING_CHUNKS  # quiet chunks since the last incident closed
    for chunk in chunks:
        if chunk.id in after_gap:  # the chunks in between may yet arrive, so this one is not next in a row
            streak, quiet, across_gap = [], [], incident is not None
        if subject in chunk.troubles:
            quiet, across_gap = [], False
            (incident.chunks if incident else streak).append(chunk)
            if len(streak) == to_open:
                # Notices find their incident by time, and chunks cut by size may all share one timestamp.
                if closed and closed[-1].last_seen == streak[0].chunk_start:
                    streak = closed.pop().chunks + streak
                incident, streak = Incident(subject, streak), []
                flapping = calm < _FLAPPING_CHUNKS and not is_fault
                to_close = max(usual_to_close, min(2 * to_close, _FLAPPING_CHUNKS) if flapping else 0)
        elif subject not in chunk.unscored and MISSING_DATA not in (*chunk.troubles, *chunk.unscored):
            streak = []
            quiet.append(chunk)
            calm += 1
            # What alerted before a gap is no reason to doubt the first quiet chunk after it.
            if incident and (len(quiet) == to_close or across_gap):
                incident.resolved_at = quiet[0].chunk_start
                closed.append(incident)
                incident, calm = None, 0
    return [*closed, incident] if incident else closed
