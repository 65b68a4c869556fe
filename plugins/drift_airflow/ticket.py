"""What the first task of a run decides for all of them: its id, its span and whether it pages."""

import hashlib
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from drift_airflow import settings
from drift_airflow.connections import AirflowConnections
from drift_tasks.config import Monitor, Window
from drift_tasks.config.schedule import resolve_span, windows_in

if TYPE_CHECKING:
    from drift_tasks.steps import Run

Moment = str | date | None


class Ticket(BaseModel, frozen=True):
    """Passed on in XCom."""

    run_id: str
    span: Window
    notify: bool
    refit: bool = False
    resume: bool = False

    def to_run(self, monitor: Monitor, dag_id: str) -> "Run":
        history, staging = settings.history_url(), settings.staging_url()
        settings.refuse_unshared_files(history, staging)
        from drift_tasks.steps import Run

        return Run(
            monitor=monitor,
            dag_id=dag_id,
            history_url=history,
            staging_url=staging,
            staging_conn_id=settings.staging_conn_id(),
            connections=AirflowConnections(),
            **dict(self),
        )


def issue_ticket(monitor: Monitor, dag_run: Any, task_id: str, start: Moment = None, end: Moment = None) -> Ticket:
    span = resolve_span(
        monitor,
        run_after=dag_run.run_after,
        start=start,
        end=end,
        interval=_interval(dag_run),
        partition_date=dag_run.partition_date,
    )
    over_a_range = dag_run.run_type == "manual" and bool(start) and len(windows_in(monitor, span)) > 1
    backfill = dag_run.run_type == "backfill" or over_a_range
    return Ticket(run_id=_run_id(dag_run, task_id, span), span=span, notify=monitor.alerts.on_backfill or not backfill)


def _interval(dag_run: Any) -> tuple[datetime, datetime] | None:
    start, end, logical_date = dag_run.data_interval_start, dag_run.data_interval_end, dag_run.logical_date
    if not (start and end):
        return None
    # `airflow dags trigger --logical-date` gives the run today's interval, whatever the date.
    if dag_run.run_type == "manual" and logical_date and logical_date < start:
        return logical_date, logical_date
    return start, end


def _run_id(dag_run: Any, task_id: str, span: Window) -> str:
    """The same for a retry, which resumes. Another for a run that was cleared or made again, which starts over."""
    attempt = f"{dag_run.dag_id} {task_id} {span.start} {span.end} {dag_run.start_date} {dag_run.clear_number}"
    return f"{dag_run.run_id}#{hashlib.sha256(attempt.encode()).hexdigest()[:8]}"
