"""The DAG file of the tests in this folder. It is copied into Airflow's DAG folder."""

import json
import os
import signal
from datetime import datetime
from pathlib import Path

from airflow.providers.smtp.notifications.smtp import SmtpNotifier
from airflow.sdk import DAG, Asset, task
from airflow.sdk.exceptions import AirflowFailException

from drift_airflow import drift_dag, drift_dags

NOTES = Path(os.environ["AIRFLOW_HOME"]) / "notes"
AT_ONCE = {"retries": 2, "retry_delay": 0}


def note(context):
    NOTES.mkdir(exist_ok=True)
    with (NOTES / context["dag"].dag_id).open("a") as file:
        print(json.dumps(context["drift"].to_dict()), file=file)


def die_once(context):
    if context["ti"].try_number == 1:
        os.kill(os.getpid(), signal.SIGKILL)


def die_after_scoring_steps(context, result):
    if context["ti"].task_id in ("extract", "compute_drift"):
        die_once(context)


def die_while_fitting(context):
    if context["ti"].task_id == "fit_on_reference":
        die_once(context)


def stall_and_then_fail(context):
    if context["ti"].task_id == "fit_on_reference":
        raise (OSError if context["ti"].try_number == 1 else AirflowFailException)("not today")


drift_dag(
    "examples/flights.yaml",
    on_drift_callback=SmtpNotifier(to="flights@example.com", smtp_conn_id="mail"),
    start_date=datetime(2013, 2, 8),
    end_date=datetime(2013, 2, 8),
    catchup=True,
    default_args=AT_ONCE,
)

with DAG("retrain", schedule=Asset("flights_drift"), is_paused_upon_creation=False):
    task(lambda: None, task_id="train")()

# An end_date in the past keeps the scheduler from adding yesterday's run.
drift_dags(
    "warehouse",
    on_drift_callback=note,
    start_date=datetime(2024, 2, 1),
    end_date=datetime(2024, 2, 19),
    default_args=AT_ONCE,
)
drift_dag("channels.yaml", schedule=None, default_args={"retries": 0})
drift_dag(
    "killed.yaml",
    on_drift_callback=[die_once, note],
    schedule=None,
    default_args=AT_ONCE | {"post_execute": die_after_scoring_steps},
)
drift_dag(
    "doomed.yaml",
    on_failure_callback=note,
    schedule=None,
    default_args={"retries": 0, "pre_execute": die_while_fitting},
)
drift_dag("stalled.yaml", schedule=None, default_args={"retry_delay": 3600, "pre_execute": stall_and_then_fail})
drift_dag("locked_out.yaml", on_failure_callback=note, schedule=None, default_args={"retries": 0})
