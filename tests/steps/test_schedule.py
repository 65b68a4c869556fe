import json
import os
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drift_tasks import ConfigError, Monitor
from drift_tasks.config import Window
from drift_tasks.config.schedule import cron_line, periods_before, resolve_span, scored_span, windows_in

ZONES = ["UTC", "Europe/Berlin", "America/Santiago", "Asia/Kolkata", "Australia/Lord_Howe"]
SCHEDULES = ["hourly", "daily", "weekly", "monthly", "30 2 * * *", "0 */6 * * *", "0 9 * * 1-5", "20,50 * * * *"]


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def span(start, end):
    return Window(utc(start), utc(end))


def berlin(**settings):
    return Monitor(**{"timestamp": "at", "timezone": "Europe/Berlin", **settings})


NOW = utc("2026-06-10T09:00")
JUNE_3 = span("2026-06-02T22:00", "2026-06-03T22:00")


@pytest.mark.parametrize(
    "started",
    [
        {"start": "2026-06-03", "end": "2026-06-04", "interval": (utc("2026-01-01"), utc("2026-01-02"))},
        {"start": date(2026, 6, 3), "end": "2026-06-03T22:00:00Z"},
        {"start": "2026-06-03", "run_after": utc("2026-06-04T05:00")},
        {"end": "2026-06-04"},
        {"interval": (JUNE_3.start, JUNE_3.end)},
        {"interval": (JUNE_3.end, JUNE_3.end)},
        {"interval": (utc("2026-06-03T02:00"), utc("2026-06-04T02:00"))},
        {"partition_date": JUNE_3.start},
        {"run_after": utc("2026-06-04T15:00")},
        {"run_after": JUNE_3.end, "start": "", "end": None},
    ],
)
def test_every_way_to_start_a_run_finds_the_same_local_day(started):
    monitor = berlin()
    assert windows_in(monitor, resolve_span(monitor, **{"run_after": NOW, **started})) == [JUNE_3]


@pytest.mark.parametrize(
    ("started", "message"),
    [
        ({"start": "2026-06-03", "end": "2026-06-03"}, "end is excluded"),
        ({"start": "2026-06-04", "end": "2026-06-03"}, "end must be later"),
        ({"start": "2026-06-10", "end": "2026-06-11"}, "ends at 2026-06-11 .* has not finished"),
        ({"start": "2026-07-01"}, "has not finished"),
        ({"end": "2026-07-01"}, "has not finished"),
        ({"start": "2026-06-03T01:00", "end": "2026-06-03T05:00"}, "does not end in"),
        ({"start": "03/06/2026"}, "start: '03/06/2026' is not a date"),
        ({"start": "0001-01-01"}, "out of range"),
        ({"start": "1926-06-03"}, "limit of 20,000 windows"),
    ],
)
def test_a_span_with_nothing_to_score_is_refused(started, message):
    with pytest.raises(ConfigError, match=message):
        resolve_span(berlin(), run_after=NOW, **started)


def test_unfinished_windows_are_dropped_with_a_warning(caplog):
    found = resolve_span(berlin(), run_after=NOW, start="2026-06-08", end="2026-07-01")
    assert [window.end for window in windows_in(berlin(), found)] == [utc("2026-06-08T22:00"), utc("2026-06-09T22:00")]
    assert "Only the finished windows" in caplog.text


def test_a_dag_that_runs_more_often_than_the_monitor_has_runs_without_windows():
    found = resolve_span(berlin(), run_after=NOW, interval=(utc("2026-06-03T04:00"), utc("2026-06-03T05:00")))
    assert windows_in(berlin(), found) == []


def test_a_cron_line_that_never_fires_is_refused():
    with pytest.raises(ConfigError, match="cron line"):
        resolve_span(berlin(schedule="0 0 31 2 *"), run_after=NOW)


@pytest.mark.parametrize(("day", "hours"), [(date(2026, 3, 29), 23), (date(2026, 10, 25), 25)])
def test_days_on_which_clocks_change(day, hours):
    found = resolve_span(berlin(), run_after=utc("2027-01-01"), start=day, end=day + timedelta(days=1))
    [window] = windows_in(berlin(), found)
    assert window.end - window.start == timedelta(hours=hours)
    assert len(windows_in(berlin(schedule="hourly"), found)) == hours


ASK_AIRFLOW = """
import json, sys, pendulum
from airflow.timetables.base import TimeRestriction
from airflow.timetables.interval import CronDataIntervalTimetable

def intervals(line, start):
    timetable, last = CronDataIntervalTimetable(line, "Europe/Berlin"), None
    restriction = TimeRestriction(pendulum.parse(start), None, catchup=True)
    for _ in range(130):
        last = timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction).data_interval
        yield last.start.timestamp(), last.end.timestamp()

print(json.dumps([list(intervals(*case)) for case in json.load(sys.stdin)]))
"""


def test_windows_are_the_intervals_that_airflow_schedules(tmp_path):
    cases = [(berlin(schedule=schedule), start) for schedule in SCHEDULES for start in ("2026-03-27", "2026-10-23")]
    question = json.dumps([(cron_line(monitor), start) for monitor, start in cases])
    environment = os.environ | {"AIRFLOW_HOME": str(tmp_path)}
    answer = subprocess.check_output([sys.executable, "-c", ASK_AIRFLOW], input=question, env=environment, text=True)
    for (monitor, _), intervals in zip(cases, json.loads(answer.splitlines()[-1]), strict=True):
        expected = [Window(*(datetime.fromtimestamp(edge, UTC) for edge in edges)) for edges in intervals]
        whole = resolve_span(monitor, run_after=utc("2050-01-01"), interval=(expected[0].start, expected[-1].end))
        assert windows_in(monitor, whole) == expected, monitor.schedule


@given(
    st.sampled_from(SCHEDULES),
    st.sampled_from(ZONES),
    st.sampled_from(["2026-03-26", "2026-04-02", "2026-09-03", "2026-10-01", "2026-10-22"]),
    st.lists(st.integers(0, 7 * 96), min_size=3, max_size=3, unique=True).map(sorted),
)
def test_spans_that_touch_share_no_window_and_miss_none(schedule, zone, near_clock_change, quarters):
    monitor = berlin(schedule=schedule, timezone=zone)
    first, cut, last = (utc(near_clock_change) + timedelta(minutes=15 * count) for count in quarters)
    whole = windows_in(monitor, Window(first, last))
    assert windows_in(monitor, Window(first, cut)) + windows_in(monitor, Window(cut, last)) == whole
    assert all(earlier.end == later.start for earlier, later in pairwise(whole))
    assert all(window.start < window.end and first < window.end <= last for window in whole)


def test_weekly_chunks_are_scored_by_the_day_in_which_they_end():
    monitor = Monitor(timestamp="at", chunk={"period": "week"})
    scored = [scored_span(monitor, window) for window in windows_in(monitor, span("2026-06-01", "2026-06-09"))]
    assert scored == [None] * 6 + [span("2026-06-01", "2026-06-08"), None]


def test_a_rolling_reference_counts_scheduled_windows():
    weekdays = Monitor(timestamp="at", schedule="0 0 * * 1-5")
    assert periods_before(weekdays, [utc("2026-06-09"), utc("2026-06-12")], 3) == [
        span("2026-06-04", "2026-06-09"),
        span("2026-06-09", "2026-06-12"),
    ]
