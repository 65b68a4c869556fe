"""Ordinary days under the real scheduler: late rows, pauses, triggers, channels that misbehave, and edited files."""

import html
import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from urllib.parse import quote

import pandas as pd
import pytest
import sqlalchemy as sa

from tests.support.loans import DRIFT_DAY, QUIET_DAY, files_in, measurements, query, read_lines, write_monitor

pytestmark = [pytest.mark.airflow, pytest.mark.usefixtures("started")]


@pytest.fixture(scope="module")
def started(stack):
    """Starts what needs no attention, and returns the ids of the manual runs by DAG."""
    airflow = stack.airflow
    drift(stack, "run", "own/paused.yaml", "--end", f"{stack.today - timedelta(days=4):%F}")
    airflow.wait_for_dag("drift_backfilled")
    airflow.cli(
        "backfill", "create", "--dag-id", "drift_backfilled", "--from-date", "2024-02-10", "--to-date", "2024-02-10"
    )
    for name in ("late", "paused", "delayed", "backfilled", "triggered"):
        airflow.unpause(f"drift_{name}")
    confs = {
        "upstream": {},
        "scoring": {"quiet": "2024-02-05", "drifting": "2024-02-10"},
        "drift_unfinished": {"end": "2024-02-07"},
        "drift_abandoned": QUIET_DAY,
    }
    return {dag_id: airflow.trigger(dag_id, conf) for dag_id, conf in confs.items()}


def drift(stack, *arguments):
    command = [Path(sys.executable).with_name("drift"), *arguments, "--db", stack.history]
    subprocess.run(command, cwd=stack.airflow.dags_folder, check=True, capture_output=True)


def finished(stack, dag_id, count=1):
    def runs():
        found = stack.airflow.api("GET", f"dags/{dag_id}/dagRuns", params={"order_by": "id"})["dag_runs"]
        return sum(run["state"] in ("success", "failed") for run in found) >= count and found

    return stack.airflow.wait_until(runs, f"the runs of {dag_id}")


def tasks(stack, dag_id, run_id, field="state"):
    listed = stack.airflow.api("GET", f"dags/{dag_id}/dagRuns/{quote(run_id)}/taskInstances")["task_instances"]
    return {task["task_id"]: task[field] for task in listed}


def trigger_at(stack, dag_id, moment):
    stack.airflow.unpause(dag_id)
    run_id = stack.airflow.api("POST", f"dags/{dag_id}/dagRuns", json={"logical_date": moment})["dag_run_id"]
    return stack.airflow.wait_for_run(dag_id, run_id)


def notes(stack, name):
    return read_lines(stack.airflow.home / "notes" / f"drift_{name}")


def days(stack, name):
    return sorted({row.chunk_start[:10] for row in measurements(stack.history, name)})


def overview(stack):
    """The text in the column State, by monitor."""
    headers = {"Authorization": f"Bearer {stack.airflow._admin_token}"}
    page = stack.airflow._http.get(f"{stack.airflow.url}/drift/", headers=headers).text
    rows = re.findall(r"<b>(\w+)</b>.*?</td>\s*<td>(.*?)</td>", page, re.DOTALL)
    return {name: " ".join(html.unescape(re.sub("<[^>]*>", " ", state)).split()) for name, state in rows}


def test_the_scheduler_starts_once_the_api_server_listens(stack):
    assert stack.airflow.listened_before_the_scheduler


def test_the_next_scheduled_run_tells_of_late_rows_and_withdraws_the_false_alert(stack):
    assert [(run["run_type"], run["state"]) for run in finished(stack, "drift_late", 2)] == [
        ("scheduled", "success")
    ] * 2
    first, second = notes(stack, "late")
    assert "Unusual row count" in first["subject"]
    assert "New: Missing values in age (since 2024-02-05)" in second["text"]
    assert "Withdrawn: The alert for row count" in second["text"]


def test_the_first_run_after_a_pause_scores_the_days_in_between_in_one_message(stack):
    [run] = finished(stack, "drift_paused")
    assert (run["run_type"], run["state"]) == ("scheduled", "success")
    assert days(stack, "paused")[:5] == [f"{stack.today - timedelta(days=ago):%F}" for ago in (5, 4, 3, 2, 1)]
    [note] = notes(stack, "paused")
    assert note["subject"] == f"[paused] Drift in amount, {stack.today - timedelta(days=3):%F}"


def test_a_window_is_scheduled_after_its_delay(stack):
    [run] = finished(stack, "drift_delayed")
    end, due, began = (pd.Timestamp(run[key]) for key in ("data_interval_end", "run_after", "start_date"))
    assert (run["state"], due - end) == ("success", timedelta(hours=30))
    assert due <= began < due + timedelta(days=1, minutes=10)
    assert days(stack, "delayed") == [f"{end - timedelta(days=1):%F}"]
    next_start = "select next_dagrun_data_interval_start from dag where dag_id = 'drift_delayed'"
    assert query(stack.database, next_start) == [(end,)]


def test_a_half_written_file_is_retried(stack, started):
    assert stack.airflow.wait_for_run("drift_unfinished", started["drift_unfinished"]) == "success"
    assert tasks(stack, "drift_unfinished", started["drift_unfinished"], "try_number")["extract"] == 2
    assert (days(stack, "unfinished"), notes(stack, "unfinished")) == (["2024-02-06"], [])


def test_the_day_that_a_backfill_took_is_told_by_the_next_live_run(stack):
    assert [run["run_type"] for run in finished(stack, "drift_backfilled")] == ["backfill"]
    assert notes(stack, "backfilled") == []
    assert trigger_at(stack, "drift_backfilled", "2024-02-12T00:00:00Z") == "success"
    assert [note["subject"] for note in notes(stack, "backfilled")] == ["[backfilled] Drift in amount, 2024-02-10"]


def test_a_run_that_another_dag_triggers_is_as_a_manual_one(stack):
    runs = {run["dag_run_id"]: (run["run_type"], run["state"]) for run in finished(stack, "drift_triggered", 3)}
    expected = {"past": "success", "range": "success", "misspelt": "failed"}
    assert runs == {name: ("operator_triggered", state) for name, state in expected.items()}
    assert days(stack, "triggered") == ["2024-02-05", "2024-02-09", "2024-02-10", "2024-02-11"]
    assert notes(stack, "triggered") == []


def test_the_gate_judges_the_batch_just_scored(stack, started):
    assert stack.airflow.wait_for_run("scoring", started["scoring"]) == "failed"
    states = tasks(stack, "scoring", started["scoring"])
    assert [states[f"gate_{name}"] for name in ("sound", "garbage", "quiet", "drifting")] == ["success", "failed"] * 2
    assert (states["publish_sound"], states["publish_garbage"]) == ("success", "upstream_failed")
    assert tasks(stack, "scoring", started["scoring"], "try_number")["gate_garbage"] == 1


def test_a_locked_table_is_given_up_tried_again_and_reported(stack):
    engine = sa.create_engine(stack.database, poolclass=sa.NullPool)
    pd.DataFrame({"created_at": [stack.today]}).to_sql("loans", engine)
    with engine.begin() as holder:
        holder.exec_driver_sql("lock table loans")
        run_id = stack.airflow.trigger("drift_locked", QUIET_DAY)
        assert stack.airflow.wait_for_run("drift_locked", run_id) == "failed"
    assert tasks(stack, "drift_locked", run_id, "try_number")["extract"] == 2
    [note] = notes(stack, "locked")
    assert ("The monitor is broken" in note["subject"], "lock" in note["items"][0]["lines"][0]) == (True, True)


def test_a_later_run_removes_what_a_deleted_run_staged(stack, started):
    def staged():
        return [file for file in files_in(stack.airflow.home / "drift/staging") if "/abandoned-" in str(file)]

    run_id = started["drift_abandoned"]
    stack.airflow.wait_until(lambda: "up_for_retry" in tasks(stack, "drift_abandoned", run_id).values(), "a try")
    path = f"dags/drift_abandoned/dagRuns/{quote(run_id)}"
    with sa.create_engine(
        stack.database, poolclass=sa.NullPool
    ).begin() as connection:  # the API deletes no running run
        connection.execute(sa.text("update dag_run set state = 'failed' where run_id = :id"), {"id": run_id})
    stack.airflow.api("DELETE", path)
    assert staged()
    assert (
        stack.airflow.wait_for_run("drift_abandoned", stack.airflow.trigger("drift_abandoned", DRIFT_DAY)) == "success"
    )
    assert staged() == []


def test_sent_means_that_it_arrived_for_each_recipient(stack):
    def alert_again():
        request = {"dag_run_id": run_id, "task_ids": ["alert"], "dry_run": False, "only_failed": False}
        stack.airflow.api("POST", "dags/drift_channels/clearTaskInstances", json=request)
        return stack.airflow.wait_for_run("drift_channels", run_id)

    def received():
        return sorted((mail["Subject"] == "by callback", *mail.recipients) for mail in stack.mails)

    stack.trouble.refusal, stack.web.status, stack.slack.status = "451 Try again later", 302, 302
    run_id = stack.airflow.trigger("drift_channels", DRIFT_DAY)
    assert stack.airflow.wait_for_run("drift_channels", run_id) == "failed"
    assert received() == [(False, "b@example.com"), (True, "a@example.com")]

    stack.trouble.refusal, stack.trouble.wait, stack.web.status, stack.slack.status = None, 3, 200, 200
    assert alert_again() == "failed"  # the server has the mail, and does not say so in time
    stack.trouble.wait = 0
    assert alert_again() == "success"
    assert received()[1:3] == [(False, "busy@example.com")] * 2
    assert (len(stack.mails), len(stack.web.bodies), len(stack.slack.bodies)) == (6, 1, 1)
    assert len({mail["Message-ID"] for mail in stack.mails} - {None}) == 1
    own = next(mail for mail in stack.mails if mail["Subject"] != "by callback")
    assert "amount: median 99.9 → 130" in own.get_body(("plain",)).get_content()


def test_an_example_triggered_as_the_form_has_it_scores_its_last_window_and_is_finished(stack):
    assert trigger_at(stack, "drift_butterfly", pd.Timestamp.now("UTC").isoformat()) == "success"
    assert days(stack, "butterfly") == ["2020-05-18"]
    assert overview(stack)["butterfly"].startswith("Finished")


def test_the_readmes_dag_file_leaves_the_examples_alone(stack):
    files = dict(query(stack.database, "select dag_id, relative_fileloc from dag where not is_stale"))
    assert {dag_id for dag_id, file in files.items() if file == "drift.py"} == {
        "drift_sales",
        "drift_old",
        "drift_shared",
    }
    assert (files["drift_flights"], query(stack.database, "select * from import_error")) == ("drift_examples.py", [])


@pytest.mark.slow
def test_edited_files_show_as_broken_removed_or_refused(stack):
    airflow, folder = stack.airflow, stack.airflow.dags_folder
    for dag_id in ("drift_sales", "drift_old"):  # their scheduled runs find no rows
        airflow.unpause(dag_id)
    finished(stack, "drift_sales"), finished(stack, "drift_old")
    sales = folder / "monitors/sales_monitor.yaml"
    sales.write_text(sales.read_text().replace("timestamp: created_at", "timestamp: [created_at"))
    (folder / "monitors/old.yaml").unlink()
    write_monitor(folder / "team/monitors/shared.yaml", source={"path": "other.parquet"})
    (folder / "team/drift.py").write_text((folder / "drift.py").read_text())

    airflow.wait_until(lambda: overview(stack)["old"].startswith("Removed"), "the DAG to go")
    assert re.match(r"Broken .*sales_monitor.yaml, line \d", overview(stack)["sales"])
    assert airflow.wait_for_run("drift_sales", airflow.trigger("drift_sales")) == "failed"
    assert query(stack.history, "select name, timezone from drift_monitors where name like 'sales%'") == [
        ("sales", "Europe/Berlin")
    ]
    assert query(stack.database, "select dag_id from dag where dag_id like 'drift_sales%'") == [("drift_sales",)]
    drift(stack, "delete", "old", "--yes")
    assert "old" not in overview(stack)

    airflow.wait_for_dag("drift_shared_invalid")
    refusal = airflow.api("GET", "dags/drift_shared_invalid/details")["doc_md"]
    assert all(f"{folder}/{file}" in refusal for file in ("monitors/shared.yaml", "team/monitors/shared.yaml"))
    assert airflow.api("GET", "dags/drift_shared")["relative_fileloc"] == "drift.py"
