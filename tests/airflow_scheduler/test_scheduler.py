"""The pipeline under the real scheduler. Runs that need no attention start first, and go on beside the tests."""

import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import pandas as pd
import pytest

from tests.support.loans import DRIFT_DAY, QUIET_DAY, files_in, measurements, query, read_lines
from tests.support.servers import mail_server

pytestmark = [pytest.mark.airflow, pytest.mark.usefixtures("started")]


@pytest.fixture(scope="module")
def started(stack):
    """Starts the backfill and some manual runs, and returns the ids of those by DAG."""
    stack.airflow.unpause("drift_loans")
    dates = ["--from-date", "2024-02-01", "--to-date", "2024-02-14"]
    stack.airflow.cli("backfill", "create", "--dag-id", "drift_loans", *dates, "--max-active-runs", "3")
    days = {"drift_killed": DRIFT_DAY} | dict.fromkeys(["drift_doomed", "drift_locked_out", "drift_stalled"], QUIET_DAY)
    return {dag_id: stack.airflow.trigger(dag_id, day) for dag_id, day in days.items()}


def runs(stack, dag_id):
    return stack.airflow.api("GET", f"dags/{dag_id}/dagRuns", params={"order_by": "logical_date"})["dag_runs"]


def tasks(stack, dag_id, run_id, field):
    listed = stack.airflow.api("GET", f"dags/{dag_id}/dagRuns/{quote(run_id)}/taskInstances")["task_instances"]
    return {task["task_id"]: task[field] for task in listed}


def clear(stack, dag_id, run_id, *task_ids):
    """Clear some tasks of the run, or all, and wait for its end."""
    request = {"dag_run_id": run_id, "task_ids": task_ids or None, "dry_run": False, "only_failed": False}
    stack.airflow.api("POST", f"dags/{dag_id}/clearTaskInstances", json=request)
    return stack.airflow.wait_for_run(dag_id, run_id)


def notes(stack, dag_id):
    return read_lines(stack.airflow.home / "notes" / dag_id)


def staged(stack, monitor):
    return [file for file in files_in(stack.airflow.home / "drift/staging") if f"/{monitor}-" in str(file)]


def events(stack, dag_id):
    return query(stack.metadata, f"select extra from asset_event where source_dag_id = '{dag_id}'")


def rows_of_drift_run(stack, file, start, end, folder):
    url = f"sqlite:///{folder / 'history.db'}"
    command = [Path(sys.executable).with_name("drift"), "run", stack.airflow.dags_folder / file]
    subprocess.run([*command, "--start", start, "--end", end, "--db", url], env=stack.airflow.env, check=True)
    return comparable(measurements(url, Path(file).stem))


def comparable(rows):
    """SQLite returns times as text."""
    times = ("chunk_start", "chunk_end")
    return {tuple(str(value)[:19] if name in times else value for name, value in row._asdict().items()) for row in rows}


def html_of(mail):
    return mail.get_body(("html",)).get_content()


@pytest.fixture(scope="module")
def blizzard(stack):
    """The scheduled run for 8 February 2013."""
    stack.airflow.unpause("drift_flights")
    [run] = stack.airflow.wait_until(lambda: runs(stack, "drift_flights"), "the scheduled run")
    assert run["run_type"] == "scheduled"
    assert stack.airflow.wait_for_run("drift_flights", run["dag_run_id"]) == "success"
    return run["dag_run_id"]


def test_the_jump_in_missing_departure_times_arrives_by_mail(stack, blizzard):
    [row] = [
        row
        for row in measurements(stack.history, "flights")
        if (row.segment, row.metric, row.feature) == ("", "missing_rate", "dep_time")
    ]
    assert (row.status, row.n_rows, row.value) == ("alert", 930, pytest.approx(472 / 930))

    [mail] = stack.mails
    assert (mail["To"], mail["Subject"].endswith("2013-02-08")) == ("flights@example.com", True)
    assert "dep_time" in html_of(mail)
    assert "→ 51" in html_of(mail)
    assert stack.airflow.url in html_of(mail)


def test_the_asset_event_starts_a_dag_and_clearing_repeats_nothing(stack, blizzard):
    stack.airflow.wait_until(lambda: runs(stack, "retrain"), "the retraining run")
    n_mails = len(stack.mails)

    assert clear(stack, "drift_flights", blizzard, "alert", "emit_asset") == "success"

    [event] = events(stack, "drift_flights")
    assert "dep_time" in event.extra["began"]
    assert tasks(stack, "drift_flights", blizzard, "state")["emit_asset"] == "skipped"
    assert len(stack.mails) == n_mails


def test_late_labels_fill_in_the_realized_metrics_of_an_earlier_day(stack, blizzard):
    def eighth():
        rows = [row for row in measurements(stack.history, "flights") if row.chunk_start.day == 8]
        accuracy = {row.segment: row for row in rows if row.metric == "realized_accuracy"}
        return accuracy, [row for row in rows if row.feature == "dep_time"]

    before, others = eighth()
    assert {row.status for row in before.values()} == {"no_data"}

    run_id = stack.airflow.trigger("drift_flights", {"start": "2013-02-10", "end": "2013-02-11"})
    assert stack.airflow.wait_for_run("drift_flights", run_id) == "success"

    after, others_after = eighth()
    data = stack.airflow.home / "data/flights"
    flights = pd.read_parquet(data / "scored.parquet").merge(pd.read_parquet(data / "labels.parquet"), on="flight_id")
    local = pd.to_datetime(flights.scheduled_at, utc=True).dt.tz_convert("America/New_York")
    flights = flights[local.dt.strftime("%F") == "2013-02-08"].dropna(subset="late")
    right = flights.late == flights.predicted_late
    expected = {"": right.mean()} | {
        f"origin={name}": share for name, share in right.groupby(flights.origin).mean().items()
    }
    assert {segment: row.value for segment, row in after.items()} == pytest.approx(expected)
    assert others_after == others


def test_channels_that_come_back_get_their_message_and_the_others_none_twice(stack):
    stack.web.status = 503
    run_id = stack.airflow.trigger("drift_channels", DRIFT_DAY)
    assert stack.airflow.wait_for_run("drift_channels", run_id) == "failed"
    assert (len(stack.slack.bodies), stack.web.bodies, staged(stack, "channels")) == (1, [], [])

    stack.web.status = 200
    with mail_server(stack.late_mail_port) as mails:
        assert clear(stack, "drift_channels", run_id, "alert") == "success"

    [mail], [slack], [web] = mails, stack.slack.bodies, stack.web.bodies
    assert stack.markup in mail["Subject"]
    assert "&lt;b&gt;{{ 7*7 }}&lt;/b&gt;" in html_of(mail)
    assert "&lt;!channel&gt;" in slack["text"]
    assert "<!channel>" not in str(slack)
    assert stack.markup in web["items"][0]["names"]


def test_killed_tasks_are_retried_and_lose_nothing(stack, started, tmp_path):
    """The alert task dies between storing and sending, and two others after their work but before their success."""
    run_id = started["drift_killed"]
    expected = rows_of_drift_run(stack, "killed.yaml", **DRIFT_DAY, folder=tmp_path)
    assert stack.airflow.wait_for_run("drift_killed", run_id) == "success"

    tries = tasks(stack, "drift_killed", run_id, "try_number")
    assert {task for task, number in tries.items() if number == 2} == {"extract", "compute_drift", "alert"}
    [note] = notes(stack, "drift_killed")
    assert note["subject"].startswith("[killed] Drift in amount")
    assert comparable(measurements(stack.history, "killed")) == expected
    assert staged(stack, "killed") == []


@pytest.fixture(scope="module")
def broken_runs(stack, started):
    broken = ("drift_doomed", "drift_locked_out")
    return {dag_id: stack.airflow.wait_for_run(dag_id, started[dag_id]) for dag_id in broken}


def test_a_task_killed_on_its_last_try_is_reported_and_cleaned_up(stack, broken_runs):
    [note] = notes(stack, "drift_doomed")
    assert "The task fit_on_reference failed: it ended without an error message" in note["text"]
    assert (broken_runs["drift_doomed"], staged(stack, "doomed")) == ("failed", [])


def test_a_run_cleared_halfway_leaves_nothing_staged(stack, started):
    run_id = started["drift_stalled"]
    stack.airflow.wait_until(lambda: "up_for_retry" in tasks(stack, "drift_stalled", run_id, "state").values(), "a try")
    assert staged(stack, "stalled") != []

    assert clear(stack, "drift_stalled", run_id) == "failed"
    assert staged(stack, "stalled") == []


def test_a_parallel_backfill_fits_once_pages_nobody_and_equals_drift_run(stack, tmp_path):
    expected = rows_of_drift_run(stack, "warehouse/loans.yaml", "2024-02-01", "2024-02-15", tmp_path)
    days = runs(stack, "drift_loans")
    assert [stack.airflow.wait_for_run("drift_loans", day["dag_run_id"]) for day in days] == ["success"] * 14

    days = runs(stack, "drift_loans")
    assert days[1]["start_date"] < days[0]["end_date"]
    rows = measurements(stack.history, "loans")
    assert comparable(rows) == expected
    assert {row.chunk_start.day for row in rows if row.status == "alert"} == set(range(10, 15))
    baselines = "select id, fitted_at from drift_baselines where monitor = 'loans'"
    [baseline] = query(stack.history, baselines)

    stored_by = "select run_id from drift_chunks where monitor = 'loans' and chunk_start = '2024-02-10T00:00Z'"
    first_run = query(stack.history, stored_by)
    assert clear(stack, "drift_loans", days[9]["dag_run_id"]) == "success"
    assert query(stack.history, stored_by) != first_run
    assert (measurements(stack.history, "loans"), query(stack.history, baselines)) == (rows, [baseline])
    assert (notes(stack, "drift_loans"), events(stack, "drift_loans"), staged(stack, "loans")) == ([], [], [])


def test_no_secret_reaches_a_log_an_xcom_or_history(stack, broken_runs):
    [note] = notes(stack, "drift_locked_out")
    assert "password authentication failed" in note["text"]

    logs = [file.read_text() for file in files_in(stack.airflow.home / "logs")]
    stored = [
        row[0]
        for url, tables in {
            stack.metadata: ["xcom_v2", "rtif_v2", "serialized_dag", "task_instance", "log"],
            stack.history: ["drift_monitors", "drift_digests", "drift_deliveries", "drift_baselines"],
        }.items()
        for table in tables
        for row in query(url, f"select cast(t as text) from {table} t")
    ]
    assert any("password authentication failed" in log for log in logs)
    assert [secret for secret in stack.secrets if any(secret in text for text in [*logs, *stored, str(note)])] == []
    assert query(stack.metadata, "select max(length(cast(value as text))) from xcom_v2")[0][0] < 2000
