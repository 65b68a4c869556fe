"""Builds a monitor's tasks, as a DAG of their own or as a group in another DAG."""

from collections.abc import Iterable, Mapping
from typing import Any

import pendulum
from airflow.sdk import DAG, CronDataIntervalTimetable, Param, TaskGroup, chain

from drift_airflow.channels import Callbacks
from drift_airflow.monitors import MonitorLike, check_schedulable, dag_file, load_monitor
from drift_airflow.names import claim_name
from drift_airflow.operators import scoring, teardown
from drift_airflow.operators.alert import DriftAlertOperator
from drift_airflow.operators.gate import DriftGateOperator
from drift_airflow.operators.step import TAG, Flag
from drift_airflow.run_request import Moment
from drift_tasks.config import Monitor
from drift_tasks.config.schedule import cron_line
from drift_tasks.errors import ConfigError

MAX_FAN_OUT = 256

_MOMENT = {"type": ["null", "string"], "pattern": r"^(\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?)?$"}
_PARAMS: dict[str, dict[str, Any]] = {
    "start": {
        "default": None,
        "description": "Score from this date or time on, such as 2026-04-01, in the monitor's time zone. "
        "Empty: the latest finished window.",
        **_MOMENT,
    },
    "end": {"default": None, "description": "Score up to this date or time, which is excluded.", **_MOMENT},
    "refit": {"default": False, "description": "Fit a new baseline, as after retraining.", "type": "boolean"},
    "resume": {"default": False, "description": "Skip the windows that are stored already.", "type": "boolean"},
    "replace": {
        "default": False,
        "description": "Also replace results whose rows the source has dropped, or that were cut another way.",
        "type": "boolean",
    },
    "notify": {
        "default": None,
        "description": "Send alerts, gate and emit the asset event. null: yes, unless this is a backfill or a range.",
        "enum": [None, True, False],
    },
}


def drift_dag(
    monitor: MonitorLike,
    *,
    on_drift_callback: Callbacks = None,
    on_failure_callback: Callbacks = None,
    fan_out: int = 1,
    **dag_arguments: Any,
) -> DAG:
    """The DAG `drift_<name>` of a monitor, given as a `Monitor` or as a path that starts at the calling file.

    :param on_drift_callback: a function, a notifier or a list, called when there is news of drift
    :param on_failure_callback: the same, called when the monitor breaks
    :param fan_out: the number of tasks that share the scoring
    :param dag_arguments: any other argument of `DAG`
    """
    monitor = load_monitor(monitor)
    check_schedulable(monitor)
    claim_name(monitor, dag_arguments.get("dag_id") or dag_id_of(monitor))
    return monitor_dag(monitor, on_drift_callback, on_failure_callback, fan_out, dag_arguments)


def monitor_dag(
    monitor: Monitor, on_drift: Callbacks, on_failure: Callbacks, fan_out: int, dag_arguments: Mapping[str, Any]
) -> DAG:
    templates = {name: f"{{{{ params.{name} }}}}" for name in _PARAMS}
    with empty_dag(monitor, **dag_arguments) as dag:
        _add_tasks(monitor, on_drift, on_failure, fan_out, templates)
    # Added last: each task would copy them several times, which is half the cost of parsing.
    dag.params.update({name: Param(**schema) for name, schema in _PARAMS.items() if name not in dag.params})
    return dag


def drift_task_group(
    monitor: MonitorLike,
    *,
    on_drift_callback: Callbacks = None,
    on_failure_callback: Callbacks = None,
    fan_out: int = 1,
    start: Moment = None,
    end: Moment = None,
    refit: Flag = None,
    notify: Flag = None,
    group_id: str | None = None,
    **group_arguments: Any,
) -> TaskGroup:
    """A monitor's tasks inside the current DAG, whose schedule they follow. See `drift_dag`.

    `start`, `end`, `refit` and `notify` may be templates. Other arguments go to `TaskGroup`.
    """
    monitor = load_monitor(monitor)
    check_schedulable(monitor)
    group = TaskGroup(group_id or dag_id_of(monitor).replace(".", "_"), **group_arguments)
    with group:
        run_arguments = {"start": start, "end": end, "refit": refit, "notify": notify}
        _add_tasks(monitor, on_drift_callback, on_failure_callback, fan_out, run_arguments)
    return group


def drift_gate(
    monitor: MonitorLike, *, path: Any = None, where: Any = None, task_id: str | None = None, **task_arguments: Any
) -> DriftGateOperator:
    """A task that judges one batch against the monitor's baseline, and fails if the batch should not be used.

    :param path: the batch's file, folder or glob. A relative path starts at the DAG file
    :param where: a SQL condition that picks the batch from the monitor's source
    :param task_arguments: any other argument of an operator
    """
    monitor = load_monitor(monitor)
    task_id = task_id or f"gate_{monitor.name}".replace(".", "_")
    return DriftGateOperator(task_id=task_id, monitor=monitor, path=path, where=where, **task_arguments)


def dag_id_of(monitor: Monitor) -> str:
    return f"drift_{monitor.name}"


def empty_dag(monitor: Monitor, *, tags: Iterable[str] = (), **dag_arguments: Any) -> DAG:
    defaults: dict[str, Any] = {
        "dag_id": dag_id_of(monitor),
        "description": f"Drift monitor {monitor.name}",
        # A plain cron line would give runs an empty data interval.
        "schedule": CronDataIntervalTimetable(cron_line(monitor), monitor.timezone),
        "catchup": False,
    }
    for key in dag_arguments.keys() & {"start_date", "end_date"}:
        # Airflow would read a time without an offset as UTC, and so miss or add a local day.
        dag_arguments[key] = dag_arguments[key] and pendulum.instance(dag_arguments[key], tz=monitor.timezone)
    if "schedule" not in dag_arguments and (monitor.delay or dag_arguments.get("end_date")):
        from drift_airflow.timetable import MonitorTimetable

        end_date = dag_arguments.pop("end_date", None)
        defaults["schedule"] = MonitorTimetable(cron_line(monitor), monitor.timezone, monitor.delay, end_date)
    dag = DAG(**defaults | dag_arguments, tags={TAG, *tags})
    dag.fileloc = str(dag_file())
    return dag


def _add_tasks(
    monitor: Monitor, on_drift: Callbacks, on_failure: Callbacks, fan_out: int, run_arguments: Mapping[str, Any]
) -> None:
    if not isinstance(fan_out, int) or not 1 <= fan_out <= MAX_FAN_OUT:
        raise ConfigError(f"fan_out must be a whole number from 1 to {MAX_FAN_OUT}, not {fan_out!r}")
    extract = scoring.DriftExtractOperator(task_id="extract", monitor=monitor, **run_arguments)
    fit = scoring.DriftFitOperator(task_id="fit_on_reference", monitor=monitor)
    chunk = scoring.DriftChunkOperator(task_id="chunk_and_validate", monitor=monitor)
    shares = []
    if fan_out > 1:
        retrying: dict[str, Any] = {"retries": extract.retries, "retry_delay": extract.retry_delay}
        share = scoring.DriftComputeOperator.partial(
            task_id="compute_share", monitor=monitor, n_shares=fan_out, **retrying
        )
        shares = [share.expand(share=list(range(fan_out)))]
    compute = scoring.DriftComputeOperator(task_id="compute_drift", monitor=monitor, n_shares=fan_out)
    alert = DriftAlertOperator(task_id="alert", monitor=monitor, on_drift_callback=on_drift)
    clean_up = teardown.DriftCleanUpOperator(task_id="clean_up", monitor=monitor, on_broken_callback=on_failure)
    chain(extract, fit, chunk, *shares, compute, alert, clean_up)
    # When one share fails, the others may still be writing.
    clean_up.set_upstream(shares)
    if monitor.alerts.asset:
        alert >> teardown.DriftAssetOperator(task_id="emit_asset", monitor=monitor)
