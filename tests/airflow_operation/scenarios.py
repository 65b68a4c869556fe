"""The DAG file of the tests in this folder. It is copied into Airflow's DAG folder."""

import json
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

from airflow.providers.smtp.notifications.smtp import SmtpNotifier
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, task

from drift_airflow import drift_dag, drift_gate

HERE = Path(__file__).parent
AT_ONCE = {"retries": 1, "retry_delay": 0}
# An end_date in the past keeps the scheduler from adding yesterday's run.
PAST = {"start_date": datetime(2024, 2, 1), "end_date": datetime(2024, 2, 19)}


def note(context):
    notes = Path(os.environ["AIRFLOW_HOME"]) / "notes"
    notes.mkdir(exist_ok=True)
    with (notes / context["dag"].dag_id).open("a") as file:
        print(json.dumps(context["drift"].to_dict()), file=file)


def monitor(name, hook=None, **arguments):
    hooks = {"pre_execute": hook} if hook else {}
    drift_dag(f"own/{name}.yaml", **{"on_drift_callback": note, "default_args": AT_ONCE | hooks, **arguments})


def load_the_rest_on_the_second_day(context):
    if context["ti"].task_id == "extract" and context["data_interval_start"].day == 6:
        shutil.copy(HERE / "own/late.rest", HERE / "own/late/rest.parquet")


def finish_the_file_before_the_retry(context):
    if context["ti"].task_id == "extract" and context["ti"].try_number == 2:
        shutil.copy(HERE / "own/unfinished.whole", HERE / "own/unfinished/today.parquet")


def stall_on_the_fifth(context):
    if context["ti"].task_id == "fit_on_reference" and context["params"]["start"] == "2024-02-05":
        raise OSError("not today")


monitor(
    "late",
    load_the_rest_on_the_second_day,
    start_date=datetime(2024, 2, 5),
    end_date=datetime(2024, 2, 6),
    catchup=True,
    max_active_runs=1,
)
monitor("unfinished", finish_the_file_before_the_retry, schedule=None)
monitor("paused")
monitor("delayed")
monitor("backfilled", **PAST)
monitor("triggered", **PAST)
monitor("locked", schedule=None)
monitor("abandoned", schedule=None, default_args={"retry_delay": 3600, "pre_execute": stall_on_the_fifth})
notifier = SmtpNotifier(to="a@example.com", cc=["busy@example.com"], subject="by callback", smtp_conn_id="mail")
monitor("channels", schedule=None, on_drift_callback=notifier, default_args={"retries": 0})

with DAG("upstream"):
    for name, options in {
        "past": {"logical_date": datetime(2024, 2, 6, tzinfo=UTC)},
        "range": {"conf": {"start": "2024-02-09", "end": "2024-02-12"}},
        "misspelt": {"conf": {"start_date": "2024-02-09"}},
    }.items():
        TriggerDagRunOperator(
            task_id=name, trigger_dag_id="drift_triggered", trigger_run_id=name, **{"logical_date": None} | options
        )

with DAG("scoring"):

    @task
    def score(name):
        return f"own/{name}.parquet"

    @task
    def publish(): ...

    for name in ("sound", "garbage"):
        (
            drift_gate("own/gated.yaml", path=score.override(task_id=f"score_{name}")(name), task_id=f"gate_{name}")
            >> publish.override(task_id=f"publish_{name}")()
        )
    for name in ("quiet", "drifting"):
        drift_gate(
            "own/gated.yaml", where=f"created_at::date = '{{{{ dag_run.conf.{name} }}}}'", task_id=f"gate_{name}"
        )
