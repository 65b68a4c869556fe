"""The overview's verdict on each monitor."""

import re
from datetime import timedelta

import pytest

from drift_tasks.alerts.outbox import announce, announce_failure
from drift_tasks.config import Monitor
from drift_tasks.history import queries, tables
from drift_tasks.report.pages import overview
from drift_tasks.report.site import Site
from drift_tasks.report.state import states_of
from tests.support.stored_results import day, days, monitor_with, row, store, table_of


def stored_at(history, moment):
    with history.engine.begin() as connection:
        connection.execute(tables.chunks.update().values(stored_at=moment))


def state(history, now):
    return states_of(history, queries.monitors(history), now)[0]


def kinds(signs):
    return [sign.kind for sign in signs]


@pytest.mark.parametrize(
    ("hours_late", "badge", "missed"), [(-1, "ok", 0), (11, "ok", 0), (13, "stopped", 1), (61, "stopped", 3)]
)
def test_a_daily_monitor_has_stopped_when_its_result_is_half_a_day_late(sqlite_history, hours_late, badge, missed):
    store(sqlite_history, days(1), [row()])
    stored_at(sqlite_history, day(2))
    found = state(sqlite_history, day(3) + timedelta(hours=hours_late))
    assert kinds(found.badges) == [badge]
    assert kinds(found.strip) == ["ok", *["missed"] * missed]


def test_a_monitor_that_is_catching_up_has_not_stopped(sqlite_history):
    store(sqlite_history, days(1), [row()])
    stored_at(sqlite_history, day(100))
    assert kinds(state(sqlite_history, day(101)).badges) == ["ok"]
    assert kinds(state(sqlite_history, day(102)).badges) == ["stopped"]


def test_weekly_chunks_on_a_daily_schedule_may_be_a_week_old(sqlite_history):
    monitor = Monitor(name="loans", timestamp="at", chunk={"period": "week"})
    table = table_of(days(2, 8), [row()], length=timedelta(days=7))
    sqlite_history.replace_window(monitor, days(8), table, baseline_id="b1", run_id="run", notify=False)
    stored_at(sqlite_history, day(9))
    assert kinds(state(sqlite_history, day(16)).badges) == ["ok"]
    assert kinds(state(sqlite_history, day(18)).badges) == ["stopped"]


def test_the_strip_shows_each_outcome_and_gap(history):
    store(history, days(1), [row()])
    store(history, days(2), [row(status="no_data", n_rows=0)])
    store(history, days(5), [row(status="error")])
    store(history, days(6), [row(status="alert")])
    assert kinds(state(history, day(7)).strip) == ["ok", "no_data", "missed", "error", "alert"]


def test_the_overview_lists_the_most_urgent_first(history):
    for name, last, status in [("a_fine", 9, "ok"), ("b_drifting", 9, "alert"), ("c_stopped", 2, "ok")]:
        for number in (last - 1, last):
            store(history, days(number), [row(status=status)], monitor=monitor_with(name))
        announce(history, monitor_with(name), "run", [], notify=False)
    announce_failure(history, monitor_with("d_broken"), "run", "no <table> loans", [], notify=False)
    stored_at(history, day(3))
    html = overview(history, queries.monitors(history), Site(day(10), lambda view: None, "/"))
    assert re.findall(r'href="/monitors/(\w+)"', html) == ["d_broken", "c_stopped", "b_drifting", "a_fine"]
    assert re.findall(r'class="badge \w+">([^<]+)', html) == ["Broken", "Stopped", "1 open incident", "Healthy"]
    assert "3 of 4 need attention" in html
    assert "no &lt;table&gt; loans" in html
