"""Ordinary trouble with data, from the source to the message."""

import json
import logging
from datetime import UTC, datetime

import pandas as pd
import pytest
import sqlalchemy

from drift_tasks import ConfigError, DataError, steps
from drift_tasks.config import Window
from drift_tasks.history import queries
from drift_tasks.history.store import History
from tests.support.pipeline import ROWS_A_DAY, STEPS, day, loans, on_days
from tests.support.postgres import PASSWORD


def warnings_in(caplog):
    return "\n".join(record.getMessage() for record in caplog.records if record.levelno == logging.WARNING)


def test_drift_is_a_finding_that_is_told_once_and_a_backfill_tells_nobody(make):
    frame = loans()
    frame.loc[on_days(frame, 1, 2), "amount"] += 20
    live, backfill = make(frame), make(frame)
    outcomes = [live.run(number) for number in range(3)]
    assert [(outcome["drift"], "amount" in outcome["began"]) for outcome in outcomes] == [
        (False, False),
        (True, True),
        (True, False),
    ]
    live.run(1)
    assert len(live.messages()) == 1
    assert backfill.run(0, 2, notify=False)["drift"]
    assert backfill.messages() == []


def test_a_day_with_no_rows_is_stored_and_reported(make):
    frame = loans()
    pipeline = make(frame[~on_days(frame, 1)])
    pipeline.run(0)
    assert pipeline.run(1)["faults"]
    full, empty = (rows for _, rows in pipeline.frame().groupby("chunk_start"))
    assert list(empty.metric) == [metric for metric in full.metric if metric != "duplicate_rate"]
    assert set(empty.query("metric != 'row_count'").status) == {"no_data"}
    assert len(pipeline.messages()) == 1


@pytest.mark.parametrize(
    "change", [lambda frame: frame.drop(columns="age"), lambda frame: frame.assign(age="old")], ids=["gone", "retyped"]
)
def test_a_column_that_disappears_or_changes_type_is_reported_and_the_others_are_scored(make, change):
    pipeline = make()
    pipeline.run(0)
    assert "age" in pipeline.write(change(loans())).run(1)["faults"]
    rows = pipeline.frame(start=day(1), metric="kolmogorov_smirnov").set_index("feature")
    assert rows.status.to_dict() == {"age": "error", "amount": "ok"}
    assert "age" in rows.note["age"]
    [message] = pipeline.messages()
    assert "age" in message


def test_a_column_that_is_all_null_for_a_day(make):
    frame = loans()
    frame.loc[on_days(frame, 0), "age"] = None
    pipeline = make(frame)
    pipeline.run(0)
    status = pipeline.frame().set_index(["metric", "feature"]).status
    assert (status["kolmogorov_smirnov", "age"], status["missing_rate", "age"]) == ("no_data", "alert")
    assert status["kolmogorov_smirnov", "amount"] == "ok"


def test_mixed_offsets_a_short_day_and_rows_without_a_time(make, caplog):
    times = pd.Series(pd.date_range("2026-03-14T23:00Z", "2026-03-30T22:00Z", freq="6min", inclusive="left"))
    zones = ["UTC", "Asia/Kolkata", "America/New_York"]
    spelled = [moment.tz_convert(zones[number % 3]).isoformat() for number, moment in enumerate(times)]
    frame = loans(rows_a_day=200).head(len(times) + 3).assign(at=[*spelled, None, None, None])
    pipeline = make(frame, timezone="Europe/Berlin", reference={"start": "2026-03-15", "end": "2026-03-28"})
    span = Window(datetime(2026, 3, 27, 23, tzinfo=UTC), datetime(2026, 3, 30, 22, tzinfo=UTC))
    pipeline.run(0, span=span)
    assert list(pipeline.frame(metric="row_count").value) == [240, 230, 240]
    assert "3 rows of the source have no time" in warnings_in(caplog)


def test_dates_that_may_have_the_day_or_the_month_first(make):
    frame = loans(-1, 11)
    frame["at"] = frame["at"].dt.strftime("%d/%m/%Y")
    pipeline = make(frame, reference={"start": day(-1), "end": day(9)})
    with pytest.raises(DataError, match=r"'at'.*timestamp_format"):
        pipeline.run(9)
    pipeline.like(timestamp_format="%d/%m/%Y").run(9)
    assert list(pipeline.frame(metric="row_count").value) == [ROWS_A_DAY]


def test_small_chunks_and_a_short_reference_are_warned_of_in_every_run(make, caplog):
    pipeline = make(reference={"start": day(-3), "end": day(0)})
    pipeline.run(0)
    caplog.clear()
    pipeline.run(1)
    assert "500" in warnings_in(caplog)
    assert "Too few reference chunks: 3" in warnings_in(caplog)
    assert "500" in pipeline.frame(metric="kolmogorov_smirnov").note[0]


@pytest.mark.parametrize(
    ("settings", "error", "causes"),
    [
        ({"features": ["amont", "agee", "region"]}, DataError, ["'amont'", "'agee'"]),
        ({"metrics": ["kolmogorov", "chi3"]}, ConfigError, ["'kolmogorov'", "'chi3'"]),
        ({"timestamp": None, "reference": None}, ConfigError, ["timestamp is required", "reference is required"]),
        ({"reference": {"start": day(-14), "end": "2999-01-01"}}, ConfigError, ["has not ended"]),
        ({"timestamp": "time"}, DataError, ["no column 'time'"]),
        ({"reference": {"start": day(-90), "end": day(-80)}}, DataError, ["2025-12-02 to 2025-12-12", "no rows"]),
    ],
)
def test_bad_settings_list_every_problem_and_store_nothing(make, settings, error, causes):
    pipeline = make(**settings)
    run = pipeline.plan(0, 1)
    with pytest.raises(error) as raised:
        pipeline.perform(run)
    assert [cause for cause in causes if cause not in str(raised.value)] == []
    steps.clean_up(run)
    assert (len(pipeline.rows()), pipeline.baselines(), pipeline.staged_files()) == (0, [], [])


def test_a_broken_monitor_is_told_once_until_it_works_again(make):
    pipeline, told = make(), []
    for number in (0, 1):
        steps.report_failure(pipeline.plan(number), "cannot reach postgresql://u:hunter2@db/x", {"pager": told.append})
    [digest] = told
    assert "cannot reach" in digest.text
    assert "hunter2" not in digest.text
    pipeline.run(2)
    with History(pipeline.db_url) as history:
        assert queries.monitor(history, "loans").failure is None


def test_from_postgres_the_handovers_are_small_and_nothing_shows_the_password(make, postgres_url, caplog):
    caplog.set_level(logging.DEBUG, "drift_tasks")
    engine = sqlalchemy.create_engine(postgres_url)
    loans().to_sql("loans", engine, index=False)
    engine.dispose()
    files, pipeline = make(), make(db_url=postgres_url, source={"url": postgres_url, "table": "loans"})
    run, handover = pipeline.plan(0, 7), None
    for step in STEPS:
        handover = json.loads(text := json.dumps(pipeline.perform(run, [step], handover), allow_nan=False))
        assert len(text) < 300
        assert PASSWORD not in text + caplog.text + "".join(map(str, pipeline.staged_files()))
    files.run(0, 7)
    assert list(pipeline.frame().value) == pytest.approx(list(files.frame().value))


def test_daily_files_of_pandas_categories_have_more_levels_together_than_their_codes_hold(make):
    frame = loans(last=1)
    frame["region"] = [f"region {at.day_of_year * 20 + number % 100}" for number, at in enumerate(frame["at"])]
    as_text = make(frame)
    daily = make(frame[:0]).like(source={"path": str(as_text.folder / "days")})
    (as_text.folder / "days").mkdir()
    for date, rows in frame.groupby(frame["at"].dt.date):
        rows.astype({"region": "category"}).to_parquet(as_text.folder / "days" / f"{date}.parquet")
    as_text.run(0)
    daily.run(0)
    [expected], [found] = (each.frame(feature="region", metric="chi2").value for each in (as_text, daily))
    assert found == pytest.approx(expected)
