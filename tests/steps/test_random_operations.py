"""Whatever befalls a monitor, it ends with the results of a clean run, and has told each fault once."""

import random
from collections import Counter
from contextlib import nullcontext, suppress
from unittest import mock

import pandas as pd
import pytest

from drift_airflow import examples
from drift_tasks import Monitor
from drift_tasks.alerts.delivery import DeliveryError
from drift_tasks.config import Window
from drift_tasks.config.schedule import windows_in
from tests.support.pipeline import Pipeline, assert_same_results, before_call, day, loans, on_days

N_DAYS = 30
COLUMNS = ["amount", "age", "region"]
# A killed process runs no handler, and neither does anything that catches Exception.
KILL_POINTS = [
    ("drift_tasks.sources.staging.Staging.put", 3),
    ("drift_tasks.steps.catching_up.mark_stale", 1),
    ("drift_tasks.history.bulk.insert", 1),
    ("drift_tasks.history.bulk.insert", 3),
    ("drift_tasks.steps.alerting.announce", 1),
    ("drift_tasks.steps.alerting.deliver", 1),
]


class Killed(BaseException):
    pass


def kill():
    raise Killed


def refuse(*_):
    raise ConnectionError("the channel is down")


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_random_operations(make, tmp_path, seed):
    chance = random.Random(seed)
    frame = loans(last=N_DAYS, rows_a_day=400)
    number = (frame["at"] - day(0)).dt.days
    lateness = {one: chance.choice([0, 0, 1, 2, 5]) for one in range(N_DAYS - 6)}
    late_share = {one: chance.choice([1, 5, 10]) for one in lateness}
    is_late = frame.id % 10 < number.map(late_share).fillna(0)
    arrives = number + is_late * number.map(lateness).fillna(0)
    faults = dict(zip(COLUMNS, chance.sample(range(1, N_DAYS - 6), 3), strict=True))
    for column, when in faults.items():  # in the rows that come last
        frame[column] = frame[column].mask(on_days(frame, when) & is_late)
    pipeline, purged_until = make(frame), -14

    def happen(today):
        nonlocal purged_until
        pipeline.write(frame[(arrives <= today) & (number >= purged_until)])
        event = chance.choice(["skip", "kill", "outage", "purge", "rerun", "backfill", "settings", "none"])
        if today in (0, N_DAYS - 1) or (event == "skip" and today % 4 == 0):
            event = "none"
        if event == "purge":
            purged_until = max(purged_until, today - 12)
        elif event in ("rerun", "backfill"):
            first = chance.randrange(today)
            pipeline.run(first, min(first + 3, today - 1) if event == "backfill" else None, notify=event == "rerun")
        elif event == "settings":  # tried on one day, and undone
            when = chance.randrange(max(0, today - 4), today)
            pipeline.like(false_alarm_rate=0.001, alerts={"resolve_after": 5}).run(when, notify=False)
            pipeline.run(when, notify=False)
        trouble = {
            "kill": before_call(*chance.choice(KILL_POINTS), kill),
            "outage": mock.patch.object(Pipeline, "_receive", refuse),
        }
        with trouble.get(event, nullcontext()), suppress(Killed, DeliveryError):
            if event != "skip":
                pipeline.live(today, owner="a run", has_ended=bool)

    for today in range(N_DAYS):
        happen(today)

    clean = make(frame)
    clean.run(0, N_DAYS - 1, notify=False)
    assert_same_results(pipeline, clean)
    items = [item for digest in pipeline.digests() for item in digest["items"] if item["state"] == "opened"]
    told = Counter(
        (finding["feature"], (pd.Timestamp(finding["chunk_start"]) - day(0)).days)
        for item in items
        for finding in item["findings"]
        if finding["metric"] == "missing_rate"
    )
    assert told == Counter(faults.items())
    assert (pipeline.state(N_DAYS - 1), pipeline.staged_files()) == (clean.state(N_DAYS - 1), [])


@pytest.mark.slow
@pytest.mark.parametrize(("end", "n_days"), [("2013-02-22", 17), ("2014-01-01", 330)])
def test_a_year_of_flights_with_late_rows_and_skipped_runs(tmp_path, end, n_days):
    examples.install(tmp_path, ("flights",))
    example, data = Monitor.from_yaml(tmp_path / "dags/examples/flights.yaml"), tmp_path / "data/flights"
    flights, chance = pd.read_parquet(data / "scored.parquet"), random.Random(0)
    arrives = flights.scheduled_at + pd.to_timedelta((flights.flight_id % 10 == 0) * (1 + flights.flight_id % 3), "D")
    year = Window(example.reference_window.end, pd.Timestamp(end, tz=example.timezone).to_pydatetime())

    def pipeline(name):
        settings = example.model_dump(exclude_defaults=True) | {"source": {"path": str(tmp_path / name / "*.parquet")}}
        settings["labels"]["source"] = {"path": str(data / "labels.parquet")}
        (tmp_path / name).mkdir()
        return Pipeline(tmp_path / name, **settings)

    daily, clean = pipeline("daily"), pipeline("clean").write(flights)
    clean.run(0, span=year, notify=False)
    is_in_year = flights.scheduled_at.between(year.start, year.end, "left")
    arrives = arrives.clip(upper=year.end - pd.Timedelta("1s")).where(is_in_year, flights.scheduled_at)
    *windows, last = windows_in(example, year)
    loaded_until = flights.scheduled_at.min()
    for window in [windows[0], *(window for window in windows[1:] if chance.random() > 0.15), last]:
        daily.write(flights[arrives.between(loaded_until, window.end, "left")], f"{window.end:%F}.parquet")
        daily.run(0, span=window, catch_up=True)
        loaded_until = window.end
    assert daily.frame().chunk_start.nunique() == n_days
    assert_same_results(daily, clean)
