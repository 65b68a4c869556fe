"""The news that a live run after each window would have told. It stores nothing."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import count, groupby

from drift_tasks.alerts.incidents import Chunk, Incident, Tracker
from drift_tasks.alerts.news import Change, Notice, find_news
from drift_tasks.config.alerts import Alerts
from drift_tasks.history.actions import Action
from drift_tasks.history.incident_ids import Issued, ids_of, new_id

_RECENT_CHUNKS = 50
"""News depends on no more of an incident's past than its start and so many chunks, beside those of a reminder."""


@dataclass(frozen=True)
class News:
    window_end: datetime
    changes: list[Change]
    incidents: list[Incident]
    own: list[Chunk]
    told: list[Notice]
    """The notices that people believe to be open afterwards."""


def news_by_window(
    name: str,
    chunks: Sequence[Chunk],
    settings: Alerts,
    recheck: timedelta,
    actions: Sequence[Action] = (),
    issued: Collection[Issued] = (),
) -> Iterator[News]:
    """For each window that has any. An incident has the id that history gave to one of the same time."""
    tracker, notice_ids, taken = Tracker(settings, actions), count(), set[str]()
    reach = _RECENT_CHUNKS + (settings.remind_every or 0)
    recent: deque[Chunk] = deque(maxlen=reach)
    notices: list[Notice] = []
    for end, group in groupby(chunks, lambda chunk: chunk.window_end):
        own = list(group)
        for chunk in own:
            tracker.add(chunk)
        recent += own
        fresh = [chunk for chunk in recent if own[0].window_start - recheck <= chunk.window_end < end] + own
        since = min(chunk.chunk_start for chunk in fresh)
        awaited = {notice.incident_id for notice in notices if not notice.resolved}
        incidents = []
        for incident in tracker.incidents:
            if not incident.id:
                ids = [
                    *ids_of([incident], issued)[0],
                    *(new_id(name, incident.subject, incident.first_seen, n) for n in (0, 1)),
                ]
                incident.id = next(one for one in ids if one not in taken)
                taken.add(incident.id)
            if not incident.resolved_at or incident.last_seen >= since or incident.id in awaited:
                done = [action for action in actions if action.incident_id == incident.id and action.as_of < end]
                last = incident.chunks[max(len(incident.chunks) - reach - len(own), 1) :]
                incidents.append(replace(incident, chunks=[incident.chunks[0], *last], actions=done))
        notices = [notice for notice in notices if not notice.resolved or notice.chunk_start >= since]
        live = {(subject, chunk.chunk_start) for chunk in fresh for subject in chunk.troubles}
        if changes := find_news(list(recent), incidents, notices, live, settings):
            closed = {notice.id for change in changes for notice in change.closes}
            notices = [notice._replace(resolved=True) if notice.id in closed else notice for notice in notices]
            notices += [Notice(next(notice_ids), **told) for change in changes if (told := change.as_told())]
            yield News(end, changes, incidents, own, [notice for notice in notices if not notice.resolved])
