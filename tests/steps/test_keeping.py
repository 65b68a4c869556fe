"""Results outlive their rows, a baseline belongs to its source, and the state is that of the latest window."""

import shutil
import uuid

import pandas as pd
import pytest
import sqlalchemy as sa

from drift_tasks import DataError
from drift_tasks.config import Window
from drift_tasks.config.schedule import last_window
from drift_tasks.history import queries, tables
from drift_tasks.history.store import History
from tests.support.pipeline import ROWS_A_DAY, assert_same_results, day, loans, on_days
from tests.support.postgres import PASSWORD
from tests.support.reading import execute

FRAME = loans(last=30)
DRIFTING = FRAME.assign(amount=FRAME.amount + 20 * on_days(FRAME, 1, 2))


def incidents(pipeline):
    with History(pipeline.db_url) as history:
        return [tuple(incident) for incident in queries.incidents(history)]


PURGES = {
    "all": lambda frame: frame[frame["at"] >= day(3)],
    "up to one o'clock": lambda frame: frame[frame["at"] >= day(2) + pd.Timedelta(hours=1)],
    "every other row": lambda frame: frame[frame.id % 2 == 0],
}


@pytest.mark.parametrize("purge", PURGES)
@pytest.mark.parametrize("reference", [{}, {"reference": {"rolling": 5}}], ids=["fixed", "rolling"])
def test_a_rerun_over_purged_rows_keeps_results_and_incidents(make, purge, reference, caplog):
    pipeline = make(DRIFTING, **reference)
    pipeline.run(0, 2)
    before = pipeline.rows(), incidents(pipeline), pipeline.messages()
    outcome = pipeline.write(PURGES[purge](DRIFTING)).run(0, 2)
    assert (pipeline.rows(), incidents(pipeline), pipeline.messages()) == before
    assert "Kept the stored results of 3 windows" in outcome["summary"]
    assert "the stored results are kept" in caplog.text


def test_a_live_run_keeps_recent_windows_that_were_purged_and_replace_does_not(make):
    pipeline = make(DRIFTING)
    pipeline.run(0, 2)
    before = pipeline.rows()
    pipeline.write(PURGES["all"](DRIFTING)).live(3)
    assert pipeline.rows(end=day(3)).equals(before)
    pipeline.run(1, replace=True)
    assert list(pipeline.frame(metric="row_count").value) == [ROWS_A_DAY, 0, ROWS_A_DAY, ROWS_A_DAY]


def test_undoing_a_double_load_is_a_correction(make):
    pipeline = make(pd.concat([FRAME, FRAME[on_days(FRAME, 0)]]))
    pipeline.live(0)
    pipeline.write(FRAME).live(1)
    assert list(pipeline.frame(metric="row_count").value) == [ROWS_A_DAY] * 2
    assert pipeline.messages()[1] == "[loans] Withdrawn: The alert for duplicate rate and row count, 2026-03-02"


@pytest.mark.parametrize(
    "change",
    [
        {"timezone": "America/New_York"},
        {"schedule": "weekly"},
        {"schedule": "monthly"},
        {"chunk": {"period": "week"}},
        {"chunk": {"size": 150}},
    ],
    ids=str,
)
def test_changed_settings_delete_nothing(make, change):
    frame = loans(last=40)
    pipeline = make(frame.assign(amount=frame.amount + 20 * on_days(frame, 29, 39) + 20 * on_days(frame, 5)))
    pipeline.run(0, 34)
    before, past = pipeline.frame(), incidents(pipeline)[-1]
    changed = pipeline.like(**change)
    for _ in range(2):
        changed.run(0, span=last_window(changed.monitor, day(35)), catch_up=True)
    assert len(before.merge(changed.frame())) == len(before) < len(changed.frame())
    assert past in incidents(changed)
    assert not any("Withdrawn" in digest["text"] for digest in changed.digests())
    assert len(changed.messages()) <= 2


@pytest.mark.parametrize(
    "judging",
    [{"false_alarm_rate": 0.2}, {"min_effect": 1}, {"threshold": "std"}],
    ids=str,
)
def test_a_change_in_judging_needs_no_reference_and_gives_the_results_of_a_fit(make, judging):
    pipeline, fresh = make(FRAME, segments=["region"]), make(FRAME, segments=["region"], **judging)
    pipeline.run(0)
    before = pipeline.frame()
    pipeline.write(FRAME[~on_days(FRAME, -14, -1)]).like(**judging).run(0, resume=True)
    fresh.run(0)
    assert_same_results(pipeline, fresh)
    assert not pipeline.frame().upper_threshold.equals(before.upper_threshold)
    assert len(pipeline.baselines()) == 1


def test_a_baseline_is_not_replaced_by_one_of_far_fewer_rows_unless_asked(make, caplog):
    pipeline = make(FRAME)
    pipeline.run(0)
    changed = pipeline.write(FRAME[~on_days(FRAME, -14, -2)]).like(features=["amount"])
    with pytest.raises(DataError, match="has 200 rows there, and had 2,800"):
        changed.run(1)
    pipeline.run(1)
    assert len(pipeline.baselines()) == 1
    changed.run(2, refit=True)
    assert "a reference that has shrunk" in caplog.text


@pytest.fixture
def database(postgres_server):
    def database(frame):
        name = f"test_{uuid.uuid4().hex}"
        with sa.create_engine(
            postgres_server.url(), isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
        ).connect() as server:
            server.exec_driver_sql(f"create database {name}")
        frame.to_sql("loans", sa.create_engine(postgres_server.url(name), poolclass=sa.NullPool), index=False)
        return postgres_server.url(name)

    return database


def test_another_database_gets_its_own_baseline_and_the_same_data_elsewhere_does_not(make, database):
    def at(url):
        return pipeline.like(source={"url": url, "table": "loans"})

    live = loans(last=6).assign(amount=lambda rows: rows.amount + 50)
    pipeline, url = make(), database(live)
    at(database(loans(last=6))).live(0)
    of_the_test = pipeline.rows()
    assert not at(url).live(1)["drift"]
    assert len(pipeline.baselines()) == 2

    at(database(live[live["at"] >= day(-3) + pd.Timedelta(hours=5)])).live(2)  # a restored copy, partly purged
    execute(url, "delete from loans where at < '2026-03-02'")
    at(url.replace("127.0.0.1", "localhost")).live(3)
    at(url.replace(f":{PASSWORD}", "") + f"?password={PASSWORD}").live(4)
    assert len(pipeline.baselines()) == 2
    assert pipeline.rows(end=day(1)).equals(of_the_test)


def test_a_moved_file_of_sqlite_keeps_its_baseline(make, tmp_path):
    FRAME.to_sql("loans", f"sqlite:///{tmp_path}/a.db", index=False)
    shutil.copy(tmp_path / "a.db", tmp_path / "b.db")
    pipeline = make()
    for number, name in enumerate("ab"):
        pipeline.like(source={"url": f"sqlite:///{tmp_path}/{name}.db", "table": "loans"}).run(number)
    assert len(pipeline.baselines()) == 1


def test_a_rolling_backfill_of_the_first_month_stores_the_windows_that_have_a_reference(make):
    pipeline = make(FRAME, reference={"rolling": 14})
    outcome = pipeline.run(-16, 2, notify=False)
    assert pipeline.days() == list(range(-13, 3))
    assert "Not scored, for lack of a reference: 3 windows." in outcome["summary"]


def test_a_backfill_does_not_mend_a_broken_monitor_but_the_failed_window_does(make):
    pipeline = make(FRAME)
    pipeline.live(20)
    pipeline.fail(21, catch_up=True)
    pipeline.run(0, 5, notify=False)
    pipeline.run(6)
    assert (pipeline.state(21), len(pipeline.messages())) == (["Broken"], 1)
    pipeline.run(21, notify=False)
    assert pipeline.state(21) == ["Healthy"]


def test_a_backfill_that_fails_or_ends_in_drift_leaves_a_healthy_monitor_healthy(make):
    pipeline = make(DRIFTING)
    pipeline.live(20)
    pipeline.fail(3, 5, notify=False)
    pipeline.run(0, 2, notify=False)
    pipeline.live(21)
    assert (pipeline.state(21), pipeline.messages()) == (["Healthy"], [])
    assert "amount" in [incident[2] for incident in incidents(pipeline)]
    pipeline.fail(3)
    assert (pipeline.state(21), pipeline.messages()) == (["Healthy"], ["[loans] A run over past windows failed"])


def test_a_run_with_no_chunk_to_score_claims_nothing(make):
    outcome = make(chunk={"period": "week"}).run(0, span=Window(day(1), day(2)))
    assert outcome["summary"] == "Nothing was scored."


def test_a_whole_row_alert_is_muted_only_if_the_muted_column_drives_it(make):
    frame = loans(rows_a_day=1000)
    frame["twin"] = frame.age + frame.y_score
    frame["other"] = frame.amount + frame.y_score
    frame.loc[on_days(frame, 0), "amount"] += 300
    frame.loc[on_days(frame, 1), "amount"] += 5
    frame.loc[on_days(frame, 2), "twin"] = 81 - frame.twin
    pipeline = make(frame, features=["amount", "other", "age", "twin"], alerts={"mute": ["amount"]})
    outcomes = [pipeline.live(number)["drifting"] for number in range(3)]
    assert list(pipeline.frame(metric="reconstruction_error").status) == ["alert"] * 3
    assert outcomes == [[], [], ["reconstruction_error"]]


def test_a_rolling_backfill_keeps_no_copy_of_each_reference(make):
    pipeline = make(FRAME, reference={"rolling": 5})
    pipeline.run(0, 9)
    before = pipeline.rows()
    with History(pipeline.db_url) as history, history.reading() as connection:
        assert list(connection.scalars(sa.select(tables.baselines.c.state))) == [None] * 10
    pipeline.run(3, 4)
    assert pipeline.rows().equals(before)
