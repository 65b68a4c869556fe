import subprocess

import psutil
import pytest
import requests

from drift_airflow.examples import flights
from drift_tasks.history import queries
from drift_tasks.history.store import History

pytestmark = pytest.mark.cluster


def test_the_health_checks_of_the_compose_file_pass(cluster):
    services = cluster.compose["services"]
    for name in ("api-server", "dag-processor", "celery-scheduler"):
        subprocess.run(services[name]["healthcheck"]["test"][1:], env=cluster.airflow.env, check=True)
    for worker in cluster.workers:
        env = {**worker.env, "HOSTNAME": worker.home.name}
        subprocess.run(services["worker"]["healthcheck"]["test"][1], shell=True, env=env, check=True)


def test_every_server_listens_on_loopback_only(cluster):
    ours = {process.pid for process in psutil.Process().children(recursive=True)}
    listening = [link for link in psutil.net_connections() if link.pid in ours and link.status == "LISTEN"]
    assert cluster.airflow.port in {link.laddr.port for link in listening}
    assert {link.laddr.ip for link in listening} == {"127.0.0.1"}


MONITOR = """
name: {name}
source: {{path: "s3://drift/flights/scored.parquet", conn_id: object_store}}
timestamp: scheduled_at
timezone: America/New_York
reference: {{start: 2013-01-08, end: 2013-02-05}}
features: [dep_time, dep_delay, distance, carrier, dest]
segments: [origin]
prediction: predicted_late
score: late_score
target: late
labels:
  source: {{path: "s3://drift/flights/labels.parquet", conn_id: object_store}}
  key: flight_id
  timestamp: known_at
  lookback: 4d
"""
DAGS = """
from drift_airflow import drift_dag

drift_dag("whole.yaml", schedule=None)
drift_dag("shared.yaml", schedule=None, fan_out=4)
"""
SPAN = {"start": "2013-02-05", "end": "2013-02-12"}


@pytest.fixture(scope="module")
def tasks(cluster, tmp_path_factory):
    """Runs one monitor as one task and as four, and gives the task instances of each run."""
    folder = tmp_path_factory.mktemp("flights")
    flights.write_data(folder)
    for name in ("scored.parquet", "labels.parquet"):
        cluster.store.put_file(str(folder / name), f"drift/flights/{name}")
    for name in ("whole", "shared"):
        cluster.add_dag_file(f"{name}.yaml", MONITOR.format(name=name))
    cluster.add_dag_file("monitors.py", DAGS)

    tasks = {}
    for name in ("whole", "shared"):
        run_id = cluster.airflow.trigger(f"drift_{name}", SPAN)
        assert cluster.airflow.wait_for_run(f"drift_{name}", run_id, timeout=600) == "success"
        tasks[name] = cluster.airflow.api("GET", f"dags/drift_{name}/dagRuns/~/taskInstances")["task_instances"]
    return tasks


def stored_rows(url, name):
    with History(url, create=False) as history:
        return queries.measurements(history, name).drop_columns(["monitor", "baseline_id"]).to_pylist()


def test_fan_out_gives_the_same_rows_as_one_task(cluster, tasks):
    whole = stored_rows(cluster.history_url, "whole")
    assert stored_rows(cluster.history_url, "shared") == whole
    alerts = {(row["chunk_start"].day, row["metric"], row["feature"]) for row in whole if row["status"] == "alert"}
    assert (8, "missing_rate", "dep_time") in alerts
    assert any(row["metric"] == "realized_roc_auc" and row["value"] for row in whole)


def test_both_workers_took_shares_and_no_task_was_retried(cluster, tasks):
    assert {task["try_number"] for run in tasks.values() for task in run} == {1}
    # A task's log stays on the machine that ran it.
    shares = [list(worker.home.glob("logs/*/*/task_id=compute_share/map_index=*")) for worker in cluster.workers]
    assert all(shares)
    assert sum(map(len, shares)) == 4


def test_data_passes_through_the_object_store_and_is_removed(cluster, tasks):
    assert cluster.store.find("drift/staging") == []
    local = {file.name for machine in [cluster.airflow, *cluster.workers] for file in machine.home.glob("drift/*")}
    assert not local & {"staging", "history.db"}


def test_the_api_server_shows_what_the_workers_stored(cluster, tasks):
    airflow = cluster.airflow
    headers = {"Authorization": f"Bearer {airflow.token(airflow.user, airflow.password)}"}
    assert "dep_time" in requests.get(f"{airflow.url}/drift/monitors/shared", headers=headers).text


def test_no_secret_reaches_a_task_log(cluster, tasks):
    logs = "".join(log.read_text() for worker in cluster.workers for log in worker.home.glob("logs/dag_id=*/**/*.log"))
    assert "compute_share" in logs
    assert cluster.store.secret not in logs
    assert cluster.history_url.password not in logs
