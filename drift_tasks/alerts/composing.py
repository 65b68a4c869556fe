"""From the news to a message."""

import shlex
import uuid
from collections.abc import Sequence

import sqlalchemy as sa

from drift_tasks.alerts import evidence
from drift_tasks.alerts.digest import SMALL_CHUNK, Digest, Item, shorten
from drift_tasks.alerts.estimates import estimated_performance
from drift_tasks.alerts.incidents import Chunk, Incident
from drift_tasks.alerts.items import label, make_items, period
from drift_tasks.alerts.news import Change, Notice, is_quiet_blip
from drift_tasks.config import Monitor
from drift_tasks.config.schedule import local_time
from drift_tasks.history.actions import NEVER_ACCEPTED
from drift_tasks.history.rollup import FAULTS, split_subject

_REALIZED = "performance:realized_performance"
FEW_ROWS = "warning:few_rows"
"""The subject of the notice that chunks are small. People hear that once."""


def compose(
    connection: sa.Connection,
    monitor: Monitor,
    changes: Sequence[Change],
    incidents: Sequence[Incident],
    own: Sequence[Chunk],
    told: Sequence[Notice],
    *,
    run_id: str,
    url: str | None = None,
    more_items: Sequence[Item] = (),
) -> Digest:
    """`own` are the run's chunks, which a message is about if its news is about no others.

    `told` are all notices, with those of these changes.
    """
    name = str(monitor.name)
    chunks = [change.evidence for change in changes if change.evidence]
    chunks = chunks or [chunk for change in changes for chunk in change.withdraws] or list(own)
    active = {change.subject for change in changes if change.state != "resolved"}
    # "Resolved" beside "New" for one column would only confuse.
    shown = [change for change in changes if change.state != "resolved" or change.subject not in active]
    items = make_items(evidence.gather(connection, shown), monitor, url)
    going_on = {incident.id: incident for incident in incidents if not incident.resolved_at}
    over = [change for change in changes if not change.incident or change.incident.resolved_at]
    believed_open = {notice.incident_id for notice in told if not notice.resolved}
    newest = max(chunks, key=lambda chunk: chunk.chunk_start, default=None)
    is_small = any(SMALL_CHUNK in finding.note for item in items for finding in item.findings)
    of_whole = {finding.metric for item in items for finding in item.findings if not finding.segment}
    is_hurt = _REALIZED in {*(one.subject for one in going_on.values()), *(newest.troubles if newest else ())}
    new = [change for change in changes if change.state != "resolved"]
    return Digest(
        id=uuid.uuid4().hex,
        monitor=name,
        run_id=run_id,
        url=url,
        period=period(chunks, monitor) if chunks else "",
        items=[*items, *more_items] if any(item.state != "resolved" for item in items) else [*more_items, *items],
        performance=estimated_performance(connection, monitor, newest, of_whole, is_hurt) if newest else "",
        still_open=[label(one.subject) for one in going_on.values() if one.subject not in active],
        ended=sorted({one for change in over for one in change.incident_ids} - believed_open),
        drift_began=any(item.state == "opened" and item.kind not in FAULTS for item in items),
        has_few_rows=is_small and all(notice.subject != FEW_ROWS for notice in told),
        is_blip=bool(new) and not more_items and all(is_quiet_blip(change, monitor.alerts) for change in new),
        commands=_commands(monitor, [going_on[one] for item in items for one in item.incidents if one in going_on]),
    )


def _commands(monitor: Monitor, incidents: Sequence[Incident]) -> list[str]:
    """What to type about the first of the incidents."""
    if not incidents:
        return []
    first, name = incidents[0], monitor.name
    commands = [f"drift ack {name} {first.id}", f"drift snooze {name} {first.id} --until DATE"]
    kind, column = split_subject(first.subject)
    if kind not in NEVER_ACCEPTED and shorten(column, 100) == column and not column.startswith("-"):
        since = local_time(first.first_seen, monitor.zone)
        commands.append(shlex.join(["drift", "accept", str(name), column, "--from", since]))
    return commands
