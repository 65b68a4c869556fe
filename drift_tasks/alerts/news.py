"""What people have not heard yet: the difference between the incidents and the notices sent so far."""

from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from drift_tasks.alerts.digest import State
from drift_tasks.alerts.incidents import Chunk, Incident
from drift_tasks.config.alerts import Alerts
from drift_tasks.history.rollup import BROKEN, FAULTS, is_muted, split_subject

_MUCH_WORSE = 2  # times the highest severity that people have been told of
_LONGEST_WAIT = 14  # chunks


class Notice(NamedTuple):
    """A row of `drift_notices`."""

    id: int
    subject: str
    chunk_start: datetime
    severity: float
    resolved: bool
    incident_id: str | None


@dataclass(frozen=True)
class Change:
    state: State
    subject: str
    incident: Incident | None = None
    """None when the incident is gone, because its windows were scored again."""
    evidence: Chunk | None = None
    """The chunk that the message describes."""
    closes: Sequence[Notice] = ()
    withdraws: Sequence[Chunk] = ()
    """The chunks that people were told of, and which were no trouble when they were scored again."""

    @property
    def incident_ids(self) -> list[str]:
        """Its incident's id, and any other under which people were told of it."""
        ids = [self.incident.id if self.incident else None, *(notice.incident_id for notice in self.closes)]
        return list(dict.fromkeys(filter(None, ids)))

    def as_told(self) -> dict[str, Any] | None:
        """The fields of the notice that telling it leaves."""
        if not self.incident:
            return None
        return {
            "subject": self.subject,
            "chunk_start": self.incident.last_seen,
            "severity": self.incident.severity(self.evidence or self.incident.chunks[-1]),
            "resolved": self.incident.resolved_at is not None,
            "incident_id": self.incident.id,
        }


def find_news(
    chunks: Sequence[Chunk],
    incidents: Sequence[Incident],
    notices: Sequence[Notice],
    live: Collection[tuple[str, datetime]],
    settings: Alerts,
) -> list[Change]:
    """`live` holds the subject and chunk start of each trouble in the outbox; a backfill's are not among them."""
    incidents_of, notices_of = defaultdict(list), defaultdict(list)
    for incident in incidents:
        incidents_of[incident.subject].append(incident)
    for notice in notices:
        if not is_muted(notice.subject, settings.mute):
            notices_of[notice.subject].append(notice)

    changes: list[Change] = []
    reminders: list[tuple[Change, int]] = []
    for subject in sorted({*incidents_of, *notices_of}):
        # After a change of `chunk`, a long chunk may start before short ones that are older.
        owner = {chunk.chunk_start: id(incident) for incident in incidents_of[subject] for chunk in incident.chunks}
        unowned = (notice for notice in notices_of[subject] if notice.chunk_start not in owner)
        sent = deque(sorted(unowned, key=lambda notice: notice.chunk_start))
        for incident in incidents_of[subject]:
            told = [notice for notice in notices_of[subject] if owner.get(notice.chunk_start) == id(incident)]
            while sent and not incident.is_over_by(sent[0].chunk_start):
                notice = sent.popleft()
                # Rescoring or pruning may have taken the notice's chunk away. To people, the incident is still open.
                if notice.chunk_start >= incident.first_seen or not notice.resolved:
                    told.append(notice)
            fresh = [chunk for chunk in incident.chunks if (subject, chunk.chunk_start) in live]
            if until := incident.snoozed_until:
                fresh = [chunk for chunk in fresh if chunk.window_start >= until]
            if change := _change(incident, told, fresh):
                changes.append(change)
            elif fresh and told and not (incident.resolved_at or incident.acknowledged):
                last_told = max(notice.chunk_start for notice in told)
                unheard = sum(last_told < chunk.chunk_start <= fresh[-1].chunk_start for chunk in incident.chunks)
                reminders.append((Change("ongoing", subject, incident, incident.chunks[-1]), unheard))
        if gone := [notice for notice in sent if not notice.resolved]:
            changes.append(Change("resolved", subject, closes=gone, withdraws=_chunks_of(gone, chunks)))

    # All open incidents share one reminder, or each would keep a rhythm of its own.
    if settings.remind_every and any(unheard >= settings.remind_every for _, unheard in reminders):
        changes += [reminder for reminder, _ in reminders]

    pressing = [one for one in changes if one.state != "resolved" or not is_quiet_blip(one, settings)]
    closing = {notice.id for change in changes for notice in change.closes}
    all_clear = all(notice.resolved or notice.id in closing for sent in notices_of.values() for notice in sent)
    return changes if any(all_clear or not _can_wait(change, chunks) for change in pressing) else []


def _chunks_of(notices: Sequence[Notice], chunks: Sequence[Chunk]) -> list[Chunk]:
    starts = {notice.chunk_start for notice in notices if notice.subject != BROKEN}
    return [
        chunk
        for chunk in chunks
        if any(start == chunk.chunk_start or chunk.window_start <= start < chunk.window_end for start in starts)
    ]


def is_quiet_blip(change: Change, settings: Alerts) -> bool:
    """Whether its end is worth no message of its own. It is to a program, which keeps a ticket open until then."""
    incident = change.incident
    return (
        incident is not None
        and incident.is_blip
        and not incident.accepted
        and not (settings.webhook or settings.pagerduty)
    )


def _can_wait(change: Change, chunks: Sequence[Chunk]) -> bool:
    """While other incidents are open, the end of a drift rides along with the next message."""
    ended = change.state == "resolved" and change.incident and change.incident.resolved_at
    if not ended or split_subject(change.subject)[0] in FAULTS:
        return False
    return sum(chunk.chunk_start >= ended for chunk in chunks) < _LONGEST_WAIT


def _change(incident: Incident, told: list[Notice], fresh: list[Chunk]) -> Change | None:
    believed_open = [notice for notice in told if not notice.resolved]
    if believed_open and incident.resolved_at:
        return Change("resolved", incident.subject, incident, closes=believed_open)
    if not fresh or incident.accepted or (told and incident.resolved_at):
        return None
    worst = max(reversed(fresh), key=incident.severity)
    known = [notice.severity for notice in told] if believed_open else []
    if seen := incident.acknowledged:
        known += [incident.severity(chunk) for chunk in incident.chunks if chunk.window_end <= seen.as_of]
    if not known:
        return Change("opened", incident.subject, incident, worst)
    if incident.severity(worst) >= _MUCH_WORSE * max(known):
        return Change("worse", incident.subject, incident, worst)
    until = incident.snoozed_until
    if (
        until
        and not incident.resolved_at
        and all(notice.chunk_start < min(until, fresh[0].chunk_start) for notice in told)
    ):
        return Change("ongoing", incident.subject, incident, fresh[-1])
    return None
