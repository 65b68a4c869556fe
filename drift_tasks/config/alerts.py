"""When people are told, and how."""

from typing import Literal

from pydantic import Field

from drift_tasks.config.base import ConnId, Names, Settings


class Email(Settings):
    to: Names
    conn_id: ConnId = "smtp_default"


class Slack(Settings):
    conn_id: ConnId = "slack_default"
    """A Slack incoming-webhook connection."""


class Webhook(Settings):
    conn_id: ConnId
    """An HTTP connection. The findings are posted to it as JSON."""
    endpoint: str = ""


class PagerDuty(Settings):
    conn_id: ConnId = "pagerduty_events_default"
    """A PagerDuty Events connection, whose password is the integration key."""
    severity: Literal["critical", "error", "warning", "info"] = "error"


class Teams(Settings):
    conn_id: ConnId = "teams_default"
    """An HTTP connection whose password is the URL of a Teams workflow's webhook."""


class Alerts(Settings):
    after: int = Field(default=1, ge=1)
    """Open an incident only after this many alerting chunks in a row."""
    resolve_after: int = Field(default=3, ge=1)
    """Close an incident after this many quiet chunks in a row. One that keeps coming back needs more."""
    remind_every: int | None = Field(default=None, ge=1)
    """Remind people of an open incident every so many chunks."""
    mute: Names = []
    """Columns that are measured but never notified. Also row_count, missing_data and other checks of a whole chunk."""
    email: Email | None = None
    slack: Slack | None = None
    webhook: Webhook | None = None
    pagerduty: PagerDuty | None = None
    teams: Teams | None = None
    fail_on_drift: bool = False
    """Fail the alert task on drift, no rows, null scores or a check that failed, as a gate for later tasks."""
    asset: str | None = None
    """The Airflow asset that gets an event when drift begins."""
    on_backfill: bool = False
    """Let backfills notify, gate and emit the asset event too."""
