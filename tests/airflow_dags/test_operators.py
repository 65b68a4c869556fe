from datetime import UTC, datetime

import pytest

from tests.support.loans import DRIFT_DAY, QUIET_DAY, loans

pytestmark = pytest.mark.airflow


def test_operators_work_alone_and_chained_by_hand(project):
    project.monitor()
    project.dag("""
        with DAG("alone", default_args=AT_ONCE):
            for operator in DriftExtractOperator, DriftFitOperator, DriftChunkOperator, DriftAlertOperator:
                operator(task_id=operator.__name__, monitor="loans.yaml", end="2024-02-03")
            compute = DriftComputeOperator.partial(task_id="compute", start="{{ ds }}", end="2024-02-06")
            compute.expand(monitor=["loans.yaml"])

        with DAG("chained", default_args=AT_ONCE | {"monitor": "loans.yaml"}):
            compute = DriftComputeOperator(task_id="compute", end="2024-02-11")
            between = task(lambda: None, task_id="between")()
            compute >> between >> DriftAlertOperator(task_id="alert", on_drift_callback=on_drift)
    """)

    assert project.run(dag_id="alone", logical_date=datetime(2024, 2, 5, tzinfo=UTC)).state == "success"
    assert (project.days(), project.staged, project.notes) == (["2024-02-05"], [], [])

    assert project.run(dag_id="chained").state == "success"
    assert (project.days()[-2:], project.staged) == (["2024-02-09", "2024-02-10"], [])
    [(_, subject)] = project.notes
    assert subject.startswith("[loans] Drift in amount")


def test_a_task_group_gates_the_tasks_after_it_and_still_emits_its_asset(project):
    project.monitor(alerts={"fail_on_drift": True, "asset": "loans_drift"})
    project.dag("""
        with DAG("scoring", schedule="@daily", default_args=AT_ONCE):
            group = drift_task_group(
                "loans.yaml", on_drift_callback=on_drift, on_failure_callback=on_failure,
                notify="{{ dag_run.conf.get('notify') }}",
            )
            task(lambda: None, task_id="score")() >> group >> task(lambda: None, task_id="publish")()
    """)

    def run(day, **conf):
        return project.run(conf, dag_id="scoring", logical_date=datetime(2024, 2, day + 1, tzinfo=UTC))

    quiet = run(5)
    assert (quiet.state, quiet.states["publish"], quiet.events) == ("success", "success", [])

    drifting = run(10)
    assert (drifting.state, drifting.states["publish"]) == ("failed", "upstream_failed")
    assert drifting.tries["drift_loans.alert"] == 1
    [event] = drifting.events
    assert ("amount" in event["began"], event["end"]) == (True, "2024-02-11T00:00:00+00:00")

    lasting = run(11)
    assert (lasting.state, lasting.events) == ("failed", [])

    muted = run(12, notify=False)
    assert (muted.state, muted.states["publish"]) == ("success", "success")
    assert ([kind for kind, _ in project.notes], project.staged) == (["drift"], [])


@pytest.mark.parametrize("spoil", [lambda frame: frame[:0], lambda frame: frame.drop(columns="age")])
def test_fail_on_drift_also_stops_later_tasks_on_no_rows_or_a_missing_column(project, spoil):
    project.monitor(alerts={"fail_on_drift": True})
    project.dag("""
        with DAG("scoring", default_args=AT_ONCE):
            drift_task_group("loans.yaml", end="{{ dag_run.conf.end }}") >> task(lambda: None, task_id="publish")()
    """)
    assert project.run({"end": "2024-02-05"}, dag_id="scoring").states["publish"] == "success"
    spoil(loans()).to_parquet(project.folder / "loans.parquet")
    assert project.run({"end": "2024-02-06"}, dag_id="scoring").states["publish"] == "upstream_failed"


@pytest.mark.parametrize("end", ["2024-02-11", "2024-02-12"], ids=["by columns", "by time"])
def test_fan_out_gives_the_rows_of_one_task(project, end):
    project.monitor(segments=["region"])
    project.monitor("wide.yaml", segments=["region"])
    project.dag(
        'drift_dag("loans.yaml", default_args=AT_ONCE); drift_dag("wide.yaml", fan_out=3, default_args=AT_ONCE)'
    )
    span = {"start": "2024-02-09", "end": end}

    one, many = project.run(span), project.run(span, dag_id="drift_wide")

    assert (one.state, many.state, many.n_tasks - one.n_tasks) == ("success", "success", 3)
    assert project.rows("wide") == project.rows()
    assert {row.status for row in project.rows()} == {"ok", "alert"}
    assert project.staged == []


def test_bad_data_fails_at_once_is_told_once_and_leaves_nothing_staged(project):
    project.monitor(features=["amount", "agee"])
    project.dag("""
        drift_dag("loans.yaml", on_drift_callback=on_drift, on_failure_callback=on_failure, default_args=AT_ONCE)
    """)

    run = project.run(QUIET_DAY)
    assert (run.state, run.states["clean_up"], max(run.tries.values())) == ("failed", "success", 1)
    assert project.run(DRIFT_DAY).state == "failed"

    [(kind, message)] = project.notes
    assert (kind, "'agee'" in message, project.staged) == ("failure", True, [])


def test_any_other_error_is_retried_and_a_failed_share_is_cleaned_up(project):
    project.monitor("shared.yaml")  # under the id of an earlier test, Airflow would remember other tasks
    project.dag("""
        from unittest.mock import patch

        def lose_connection(context):
            if context["ti"].map_index == 1:
                lost.start()

        lost = patch("drift_tasks.steps.compute_drift", side_effect=ConnectionError("postgres://me:hunter22@db lost"))
        hooks = {"pre_execute": lose_connection, "on_retry_callback": lambda _: lost.stop()}
        hooks["on_failure_callback"] = hooks["on_retry_callback"]
        drift_dag("shared.yaml", on_drift_callback=on_drift, fan_out=2, default_args=AT_ONCE | hooks)
    """)

    run = project.run(DRIFT_DAY, dag_id="drift_shared")

    assert (run.state, run.states["alert"]) == ("failed", "upstream_failed")
    assert (project.staged, project.rows("shared")) == ([], [])
    assert project.query("select failure from drift_monitors") == [
        ("The task compute_share failed: ConnectionError: postgres://me:***@db lost",)
    ]
    assert project.notes == [["drift", "[shared] The monitor is broken"]]  # there is no on_failure_callback


def test_workers_that_cannot_share_files_are_refused_and_people_are_told_without_history(project):
    project.monitor()
    project.dag('drift_dag("loans.yaml", on_failure_callback=on_failure, default_args=AT_ONCE)')
    project.env["AIRFLOW__CORE__EXECUTOR"] = "CeleryExecutor"

    run = project.run(QUIET_DAY)

    assert (run.state, run.tries["extract"]) == ("failed", 1)
    [(_, message)] = project.notes
    assert "history is the SQLite file" in message
    assert "staging is the local folder" in message
    assert not (project.scratch / "history.db").exists()

    project.env["AIRFLOW__DRIFT__SHARED_DISK"] = "True"
    assert project.run(QUIET_DAY).state == "success"


def test_a_run_whose_tasks_find_different_sqlite_files_is_refused(project):
    project.monitor()
    project.dag("""
        import os

        def move_to_another_machine(context):
            if context["ti"].task_id == "compute_drift":
                os.environ["AIRFLOW__DRIFT__FOLDER"] += "/elsewhere"

        hook = {"pre_execute": move_to_another_machine}
        drift_dag("loans.yaml", on_failure_callback=on_failure, default_args=AT_ONCE | hook)
    """)
    assert project.run(QUIET_DAY).state == "failed"
    assert "different SQLite histories" in project.notes[0][1]


def test_each_message_gets_a_fresh_notifier_and_names_in_the_data_stay_text(project):
    loans(amount="{{ 7*7 }} {%").to_parquet(project.folder / "loans.parquet")
    project.monitor()
    project.dag("""
        import os

        class Notes(BaseNotifier):
            template_fields = ("text",)
            text = "{{ dag.dag_id }}: {{ drift.subject }}"

            def notify(self, context):
                if os.environ.get("NOTES_DOWN"):
                    raise OSError("down")
                note("notifier", self.text)

        async def asynchronous(context):
            note("async", [one.status for one in context["drift"].items[0].findings])

        callbacks = [Notes(), asynchronous]
        drift_dag("loans.yaml", on_drift_callback=callbacks, on_failure_callback=on_failure, default_args=AT_ONCE)
    """)

    project.env["NOTES_DOWN"] = "yes"
    run = project.run(DRIFT_DAY)
    assert (run.state, run.tries["alert"]) == ("failed", 2)
    assert [kind for kind, _ in project.notes] == ["async", "failure"]
    assert set(project.notes[0][1]) == {"alert"}
    assert "on_drift_callback Notes: OSError: down" in project.notes[1][1]

    del project.env["NOTES_DOWN"]
    assert project.run({"start": "2024-02-20", "end": "2024-02-21"}).state == "success"  # a day with no rows
    late, new = [text for kind, text in project.notes if kind == "notifier"]
    assert late.startswith("drift_loans: [loans] Drift in {{ 7*7 }} {%")
    assert new.endswith("2024-02-20")


def test_a_missing_connection_of_a_channel_shows_on_a_quiet_day(project):
    project.monitor(alerts={"slack": {"conn_id": "nowhere"}})
    project.dag('drift_dag("loans.yaml", on_failure_callback=on_failure, default_args=AT_ONCE)')

    run = project.run(QUIET_DAY)

    assert (run.state, run.tries["alert"], project.days()) == ("failed", 1, ["2024-02-05"])
    assert "alerts.slack: Airflow has no connection named 'nowhere'" in project.notes[0][1]
