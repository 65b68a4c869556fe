"""The span of each way to start a run. The attributes of the runs are those that Airflow gives them."""

from datetime import UTC, datetime

import pandas as pd
import pytest

from tests.support import in_airflow
from tests.support.loans import DRIFT_DAY

pytestmark = pytest.mark.airflow

ISSUE = """
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo
from drift_airflow.run_request import request_run
from drift_tasks.config import Monitor
from drift_tasks.config.schedule import describe

def day(number, hour=0):
    return datetime(2024, 3, number, hour, tzinfo=ZoneInfo("Europe/Berlin"))

def interval(start, end):
    return dict(data_interval_start=start, data_interval_end=end, logical_date=start, run_after=end)

def issue(start=None, end=None, alerts={}, **given):
    run = dict.fromkeys(["data_interval_start", "data_interval_end", "logical_date", "partition_date"])
    run.update(dag_id="d", run_id="r", run_type="manual", run_after=day(20, 9), start_date=day(20, 9), clear_number=0)
    monitor = Monitor(timestamp="at", timezone="Europe/Berlin", alerts=alerts)
    return request_run(monitor, SimpleNamespace(**run | given), "extract", start, end)
"""


@pytest.mark.parametrize(
    ("arguments", "span", "notify"),
    [
        ("run_type='scheduled', **interval(day(5), day(6))", "03-05 to 03-06", True),
        ("run_type='backfill', **interval(day(5), day(6))", "03-05 to 03-06", False),
        ("run_type='backfill', alerts={'on_backfill': True}, **interval(day(5), day(6))", "03-05 to 03-06", True),
        ("run_type='scheduled', **interval(day(6, 2), day(6, 2))", "03-05 to 03-06", True),  # a plain "@daily"
        ("run_type='scheduled', partition_date=day(5)", "03-05 to 03-06", True),
        ("run_type='asset_triggered'", "03-19 to 03-20", True),
        ("", "03-19 to 03-20", True),
        ("**interval(day(5), day(6)) | dict(logical_date=day(6))", "03-05 to 03-06", True),  # `dags test`, the API
        ("**interval(day(19), day(20)) | dict(logical_date=day(6))", "03-05 to 03-06", True),  # `dags trigger -l`
        ("start='2024-03-05', end='2024-03-06', **interval(day(19), day(20))", "03-05 to 03-06", True),
        ("start='2024-03-01', end='2024-03-06'", "03-01 to 03-06", False),
        ("start='2024-03-01', end='2024-03-06', run_type='scheduled'", "03-01 to 03-06", True),
    ],
)
def test_span_and_paging(call, arguments, span, notify):
    code = f"request = issue({arguments})\nresult = describe(request.span, day(1).tzinfo), request.notify"
    described, notifies = call(in_airflow.evaluate, ISSUE + code)
    assert (described.replace("2024-", ""), notifies) == (span, notify)


def test_a_retry_keeps_its_run_id_and_a_cleared_or_recreated_run_gets_another(call):
    code = "result = [one.run_id for one in (issue(), issue(), issue(clear_number=1), issue(start_date=day(21)))]"
    first, retry, cleared, recreated = call(in_airflow.evaluate, ISSUE + code)
    assert first == retry
    assert len({first, cleared, recreated}) == 3


def test_dates_without_an_offset_are_the_monitors_own(project):
    monitor = project.monitor(timezone="Europe/Berlin")
    code = f"""
from datetime import datetime
from drift_airflow import drift_dag
result = drift_dag({str(monitor)!r}, start_date=datetime(2024, 2, 1)).start_date.timestamp()
"""
    assert project.call(in_airflow.evaluate, code) == datetime(2024, 1, 31, 23, tzinfo=UTC).timestamp()


def test_a_range_is_quiet_unless_asked_and_refit_makes_a_new_baseline(project):
    project.monitor()
    project.dag('drift_dag("loans.yaml", on_drift_callback=on_drift, default_args=AT_ONCE)')

    assert project.run({"start": "2024-02-08", "end": "2024-02-11"}).state == "success"
    assert (project.days(), project.notes) == (["2024-02-08", "2024-02-09", "2024-02-10"], [])

    data = project.folder / "loans.parquet"
    pd.read_parquet(data).iloc[100:].to_parquet(data)
    project.run(DRIFT_DAY | {"notify": False})
    assert (len(project.query("select id from drift_baselines")), project.notes) == (1, [])

    project.run({"start": "2024-02-10", "end": "2024-02-12", "notify": True, "refit": True})
    assert len(project.query("select id from drift_baselines")) == 2
    assert [kind for kind, _ in project.notes] == ["drift"]


@pytest.mark.parametrize("conf", [{"start": "2024-02-11", "end": "2024-02-10"}, {"start_date": "2024-02-10"}])
def test_a_manual_runs_wrong_params_fail_it_and_page_nobody(project, conf):
    project.monitor()
    project.dag('drift_dag("loans.yaml", on_failure_callback=on_failure, default_args=AT_ONCE)')

    run = project.run(conf)

    assert (run.state, run.tries["extract"], run.states["clean_up"], project.notes) == ("failed", 1, "success", [])
