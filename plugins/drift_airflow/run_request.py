"""What the first task of a run decides for all of them: its id, its span and whether it pages."""

import hashlib
import json
import logging
from datetime import date, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from drift_airflow import settings
from drift_airflow.connections import AirflowConnections
from drift_tasks.config import Monitor, Window
from drift_tasks.config.periods import to_utc
from drift_tasks.config.schedule import last_window, next_edge, resolve_span, windows_in
from drift_tasks.errors import ConfigError

if TYPE_CHECKING:
    from drift_tasks.steps import Run

Moment = str | date | None

log = logging.getLogger(__name__)


class RunRequest(BaseModel, frozen=True):
    """Passed on in XCom."""

    run_id: str
    span: Window
    notify: bool
    refit: bool = False
    resume: bool = False
    replace: bool = False
    catch_up: bool = False
    history_file: str | None = None
    """The `settings.file_id` that the first task saw."""

    def to_run(self, monitor: Monitor, context: Any) -> "Run":
        history, staging = settings.history_url(), settings.staging_url()
        settings.refuse_unshared_files(history, staging)
        if self.history_file not in (None, settings.file_id(history)):
            raise ConfigError(
                "the tasks of this run found different SQLite histories, as on machines that each run a scheduler. "
                f"Create a Postgres connection named {settings.HISTORY_CONN_ID}."
            )
        from drift_tasks.history.origins import Origin
        from drift_tasks.steps import Run

        dag, instance = context["dag"], context["ti"]
        attempt = [dag.dag_id, context["run_id"], context["dag_run"].clear_number]
        bundle = getattr(instance, "bundle_instance", None)
        return Run(
            monitor=monitor,
            dag_id=dag.dag_id,
            origin=Origin.of(monitor, dag.fileloc, *((bundle.name, str(bundle.path.resolve())) if bundle else ())),
            ends_at=last_end(monitor, dag),
            owner=json.dumps(attempt),
            has_ended=partial(_has_ended, instance, attempt),
            history_url=history,
            staging_url=staging,
            staging_conn_id=settings.staging_conn_id(),
            connections=AirflowConnections(),
            **{name: value for name, value in self if name != "history_file"},
        )


def request_run(
    monitor: Monitor,
    dag_run: Any,
    task_id: str,
    start: Moment = None,
    end: Moment = None,
    ends_at: datetime | None = None,
) -> RunRequest:
    span = resolve_span(
        monitor,
        run_after=dag_run.run_after,
        start=start,
        end=end,
        interval=_interval(dag_run),
        partition_date=getattr(dag_run, "partition_date", None),  # from Airflow 3.3 on
    )
    is_over = ends_at is not None and span.end > ends_at and not (start or end)
    if ends_at and is_over:
        log.warning("The DAG's end date has passed, so this run scores its last window. Set start and end for others.")
        span = last_window(monitor, ends_at)
    over_a_range = is_manual(dag_run) and bool(start) and len(windows_in(monitor, span)) > 1
    backfill = dag_run.run_type == "backfill" or over_a_range
    return RunRequest(
        run_id=_run_id(dag_run, task_id, span),
        span=span,
        notify=monitor.alerts.on_backfill or not backfill,
        catch_up=not (backfill or is_over or (is_manual(dag_run) and start)),
    )


def is_manual(dag_run: Any) -> bool:
    """Someone, or a task of another DAG, chose its date and its params."""
    return dag_run.run_type in ("manual", "operator_triggered")


def last_end(monitor: Monitor, dag: Any) -> datetime | None:
    """The end of the last window that the DAG is scheduled for."""
    end_date = getattr(dag.timetable, "end_date", None) or dag.end_date
    return end_date and next_edge(monitor, to_utc(end_date, monitor.zone))


def _has_ended(instance: Any, own_attempt: list[Any], owner: str) -> bool:
    if not owner:
        return False
    dag_id, run_id, clear_number = json.loads(owner)
    if [dag_id, run_id] == own_attempt[:2]:  # an attempt that was cleared halfway never reached its clean-up task
        return clear_number < own_attempt[2]
    return not instance.get_dr_count(dag_id, run_ids=[run_id], states=["queued", "running"])


def _interval(dag_run: Any) -> tuple[datetime, datetime] | None:
    start, end, logical_date = dag_run.data_interval_start, dag_run.data_interval_end, dag_run.logical_date
    if not (start and end):
        return None
    # `airflow dags trigger --logical-date` gives the run today's interval, whatever the date.
    if is_manual(dag_run) and logical_date and logical_date < start:
        return logical_date, logical_date
    return start, end


def _run_id(dag_run: Any, task_id: str, span: Window) -> str:
    """The same for a retry, which resumes. Another for a run that was cleared or made again, which starts over."""
    attempt = f"{dag_run.dag_id} {task_id} {span.start} {span.end} {dag_run.start_date} {dag_run.clear_number}"
    return f"{dag_run.run_id}#{hashlib.sha256(attempt.encode()).hexdigest()[:8]}"
