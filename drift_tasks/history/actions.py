"""What people did about incidents. Nothing is deleted: undoing an action marks it."""

from datetime import datetime
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from drift_tasks.config.schedule import local_time
from drift_tasks.history.rollup import FAULTS, is_muted, split_subject
from drift_tasks.history.tables import actions

NEVER_ACCEPTED = (*FAULTS, "performance")
"""The kinds of incident that cannot become normal."""


class Action(NamedTuple):
    """A row of `drift_actions`."""

    id: int
    kind: Literal["ack", "snooze", "accept"]
    author: str
    note: str
    created_at: datetime
    as_of: datetime
    """The end of the latest window at the time. The action bears on the windows after it."""
    incident_id: str | None = None
    until: datetime | None = None
    name: str | None = None
    """The column or check that was accepted."""
    since: datetime | None = None
    driven: list[str] | None = None
    """The checks of whole rows whose alerts it explains, and whose incidents close with it."""
    baseline_id: str | None = None
    undone_by: str | None = None
    undone_at: datetime | None = None

    @property
    def is_undone(self) -> bool:
        return self.undone_at is not None

    @property
    def accepted_names(self) -> list[str]:
        return [self.name, *(self.driven or [])] if self.name else []

    def accepts(self, subject: str) -> bool:
        return split_subject(subject)[0] not in NEVER_ACCEPTED and is_muted(subject, self.accepted_names)

    def describe(self, zone: ZoneInfo, with_note: bool = False) -> str:
        if self.since:
            done = f"{self.name} accepted from {local_time(self.since, zone)}"
        else:
            done = f"snoozed until {local_time(self.until, zone)}" if self.until else "acknowledged"
        return f"{done} by {self.author}" + (f": {self.note}" if with_note and self.note else "")


def recorded(connection: sa.Connection, name: str) -> list[Action]:
    """Oldest first, with those that were undone."""
    query = sa.select(*actions.c[Action._fields]).filter_by(monitor=name).order_by(actions.c.id)
    return [Action(*row) for row in connection.execute(query)]


def in_force(connection: sa.Connection, name: str) -> list[Action]:
    return [action for action in recorded(connection, name) if not action.is_undone]
