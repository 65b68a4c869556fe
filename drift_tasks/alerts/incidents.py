"""Incidents, worked out from the stored chunks alone, so that the order in which runs finished does not matter."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from statistics import median
from typing import NamedTuple

from drift_tasks.config.alerts import Alerts
from drift_tasks.history.actions import Action
from drift_tasks.history.rollup import FAULTS, MISSING_DATA, MULTIVARIATE, is_muted, split_subject

# An incident that returns within this many chunks needs twice as many quiet ones to close, up to the same number.
_FLAPPING_CHUNKS = 14
# A drift that comes and goes with the season hovers at its limit. If it returns faintly, it has not gone.
_SEASON_CHUNKS, _TO_CLOSE_SEASONAL = 56, 28
FAINT = 1.5
"""Under this severity, an alert is only just past its limit."""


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
    """The start of the first of the quiet chunks that closed it, or of the first one after its acceptance."""
    accepted: Action | None = None
    id: str = ""
    actions: list[Action] = field(default_factory=list)
    """Its acknowledgements and snoozes that are in force, oldest first."""

    @property
    def first_seen(self) -> datetime:
        return self.chunks[0].chunk_start

    @property
    def last_seen(self) -> datetime:
        return self.chunks[-1].chunk_start

    @property
    def acknowledged(self) -> Action | None:
        return next((action for action in reversed(self.actions) if action.kind == "ack"), None)

    @property
    def snoozed_until(self) -> datetime | None:
        return next((action.until for action in reversed(self.actions) if action.until), None)

    def severity(self, chunk: Chunk) -> float:
        return chunk.troubles[self.subject]

    @property
    def is_drift(self) -> bool:
        return _is_drift(self.subject)

    @property
    def is_blip(self) -> bool:
        """So far, a single chunk that is only just past its limit."""
        is_fault = split_subject(self.subject)[0] in FAULTS
        return len(self.chunks) == 1 and self.severity(self.chunks[0]) < FAINT and not is_fault

    def is_over_by(self, moment: datetime) -> bool:
        return self.resolved_at is not None and self.resolved_at <= moment and self.last_seen < moment


def _is_drift(subject: str) -> bool:
    kind, name = split_subject(subject)
    return kind == "drift" or (kind == "chunk" and name in MULTIVARIATE)


def find_incidents(chunks: Iterable[Chunk], settings: Alerts, actions: Sequence[Action] = ()) -> list[Incident]:
    """The incidents in these chunks, which are oldest first."""
    tracker = Tracker(settings, actions)
    for chunk in chunks:
        tracker.add(chunk)
    tracker.accept_until(None)
    return tracker.incidents


class Tracker:
    """The incidents so far, as chunks are added in the order of time."""

    def __init__(self, settings: Alerts, actions: Sequence[Action] = ()) -> None:
        self._settings = settings
        self._acceptances = sorted((one for one in actions if one.kind == "accept"), key=lambda one: one.as_of)
        self._courses: dict[str, _Course] = {}
        self._latest: Chunk | None = None

    @property
    def incidents(self) -> list[Incident]:
        """By subject, and then oldest first."""
        return [incident for subject in sorted(self._courses) for incident in self._courses[subject].incidents]

    def add(self, chunk: Chunk) -> None:
        self.accept_until(chunk.window_start)
        is_after_gap = bool(self._latest and min(chunk.window_start, chunk.chunk_start) > self._latest.window_end)
        for subject in chunk.troubles:
            if subject not in self._courses and not is_muted(subject, self._settings.mute):
                self._courses[subject] = _Course(subject, self._settings)
        has_rows = MISSING_DATA not in chunk.troubles and MISSING_DATA not in chunk.unscored
        for subject, course in self._courses.items():
            if is_after_gap:
                course.skip()
            if subject in chunk.troubles:
                course.alert(chunk)
            elif has_rows and subject not in chunk.unscored:
                course.rest(chunk)
        self._latest = chunk

    def accept_until(self, moment: datetime | None) -> None:
        while self._acceptances and (moment is None or self._acceptances[0].as_of <= moment):
            action = self._acceptances.pop(0)
            for subject in filter(action.accepts, self._courses):
                self._courses[subject].accept(action)


class _Course:
    """How one subject has gone."""

    def __init__(self, subject: str, settings: Alerts) -> None:
        self.incidents: list[Incident] = []
        self._subject = subject
        kind, _ = split_subject(subject)
        # A fault is a fact, not a statistic: one chunk opens it and one closes it.
        self._is_fault = kind in FAULTS
        self._is_gradual = kind == "performance" or _is_drift(subject)
        self._to_open, self._usual_to_close = (1, 1) if self._is_fault else (settings.after, settings.resolve_after)
        self._to_close = self._usual_to_close
        self._open: Incident | None = None
        self._streak: list[Chunk] = []
        self._quiet: list[Chunk] = []
        self._across_gap = False  # whether a gap has come since the open incident's last alert
        self._calm = _SEASON_CHUNKS  # quiet chunks since the last incident closed

    def skip(self) -> None:
        """The chunks in a gap may yet arrive, so the one after it is not next in a row."""
        self._streak, self._quiet, self._across_gap = [], [], self._open is not None

    def alert(self, chunk: Chunk) -> None:
        if self._open and len(self._quiet) >= self._usual_to_close and self._stands_out(chunk, self._open):
            self._close(self._open)
        self._quiet, self._across_gap = [], False
        (self._open.chunks if self._open else self._streak).append(chunk)
        if len(self._streak) < self._to_open:
            return
        # Notices find their incident by time, and chunks cut by size may all share one timestamp.
        if self.incidents and self.incidents[-1].last_seen == self._streak[0].chunk_start:
            self._streak = self.incidents.pop().chunks + self._streak
        self._open, self._streak = Incident(self._subject, self._streak), []
        self.incidents.append(self._open)
        is_flapping = self._calm < _FLAPPING_CHUNKS and not self._is_fault
        self._to_close = max(self._usual_to_close, min(2 * self._to_close, _FLAPPING_CHUNKS) if is_flapping else 0)
        if self._is_gradual and self._calm < _SEASON_CHUNKS and self._open.severity(chunk) < FAINT:
            self._to_close = max(self._to_close, _TO_CLOSE_SEASONAL)

    def rest(self, chunk: Chunk) -> None:
        self._streak = []
        self._calm += 1
        if self._open:
            self._quiet.append(chunk)
            # What alerted before a gap is no reason to doubt the first quiet chunk after it.
            if len(self._quiet) == self._to_close or self._across_gap:
                self._close(self._open)

    def accept(self, action: Action) -> None:
        """The next alert is against another normal, and so is another incident."""
        if self._open:
            self._open.resolved_at, self._open.accepted = action.as_of, action
        self._open, self._streak, self._calm = None, [], _SEASON_CHUNKS

    def _close(self, incident: Incident) -> None:
        incident.resolved_at = self._quiet[0].chunk_start
        self._open, self._calm = None, 0

    def _stands_out(self, chunk: Chunk, incident: Incident) -> bool:
        """An incident that stays open only because it keeps returning must hide nothing worse, nor another break."""
        severity, usual = incident.severity(chunk), median(map(incident.severity, incident.chunks[-_SEASON_CHUNKS:]))
        return severity >= FAINT * usual or (not self._is_gradual and FAINT <= severity <= usual / FAINT)
