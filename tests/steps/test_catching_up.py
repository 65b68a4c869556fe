"""No window is forgotten: not one that was missed, nor one whose rows came late."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa

from drift_tasks import ConfigError, DriftError, Monitor
from drift_tasks.config import Window
from drift_tasks.config.schedule import resolve_span, windows_in
from drift_tasks.history import maintenance
from drift_tasks.history.store import History
from drift_tasks.steps import changes
from tests.support.pipeline import MODEL, STEPS, Pipeline, assert_same_results, day, loans, on_days
from tests.support.reading import execute

FRAME = loans(last=12, rows_a_day=1000)


def told(pipeline):
    return [(item["state"], *item["names"][:1]) for digest in pipeline.digests() for item in digest["items"]]


@pytest.mark.parametrize("loaded", [93, 50, 0])
def test_late_rows_with_a_broken_column_are_told_and_a_false_alert_is_withdrawn(make, loaded):
    is_late = on_days(FRAME, 1) & (FRAME.id % 100 >= loaded)
    complete = FRAME.assign(age=FRAME.age.mask(is_late))
    pipeline, clean = make(complete[~is_late]), make(complete)
    pipeline.live(0)
    pipeline.live(1)
    n_early = len(pipeline.digests())
    pipeline.write(complete)
    for number in (2, 3):
        pipeline.live(number)

    [news] = pipeline.digests()[n_early:]
    assert "Missing values in age (since 2026-03-03)" in news["text"]
    assert n_early == news["text"].count("Withdrawn: The alert for") == (loaded < 93)
    clean.run(0, 3)
    assert_same_results(pipeline, clean)


def test_days_without_a_run_are_scored_by_the_next_in_one_message(make):
    pipeline = make(FRAME.assign(amount=FRAME.amount + 20 * on_days(FRAME, 2, 3)))
    pipeline.live(0)
    outcome = pipeline.live(4)
    assert (pipeline.days(), told(pipeline)) == ([0, 1, 2, 3, 4], [("opened", "amount")])
    assert (outcome["drift"], outcome["blocks"]) == (True, False)  # today's batch is sound


def test_a_failed_first_run_is_caught_up_but_nothing_before_it(make):
    pipeline = make(FRAME)
    pipeline.fail(3, catch_up=True)
    pipeline.live(5)
    assert (pipeline.days(), pipeline.state(5)) == ([3, 4, 5], ["Healthy"])


def test_a_half_written_file_is_worth_a_retry_and_its_day_is_caught_up(make):
    pipeline = make(FRAME[~on_days(FRAME, 2, 12)])
    pipeline = pipeline.like(source={"path": str(pipeline.folder / "*.parquet")})
    pipeline.live(0)
    today = FRAME[on_days(FRAME, 2)].to_parquet()
    (pipeline.folder / "today.parquet").write_bytes(today[: len(today) // 2])
    with pytest.raises(OSError, match="parquet ends too early") as raised:
        pipeline.live(1)
    assert not isinstance(raised.value, DriftError)
    (pipeline.folder / "today.parquet").write_bytes(today)
    pipeline.live(2)
    assert pipeline.days() == [0, 1, 2]


def test_the_latest_day_of_a_backfill_is_told_by_the_first_live_run_and_earlier_ones_are_not(make):
    frame = FRAME.assign(amount=FRAME.amount + 20 * on_days(FRAME, 7), age=FRAME.age + 10 * on_days(FRAME, 2))
    pipeline = make(frame)
    pipeline.run(0, 7, notify=False)
    for number in (8, 9):
        pipeline.live(number)
    assert told(pipeline) == [("opened", "amount")]


def test_late_rows_that_a_silent_run_got_to_first_are_still_told(make):
    pipeline = make(FRAME)
    for number in (0, 1):
        pipeline.live(number)
    pipeline.write(FRAME.assign(age=FRAME.age.mask(on_days(FRAME, 0)))).run(0, notify=False)
    pipeline.live(2)
    assert told(pipeline) == [("opened", "age")]


def test_a_gap_beyond_the_reach_is_told_once_with_how_to_fill_it(make):
    pipeline = make(loans(last=42, rows_a_day=50))
    pipeline.live(0)
    outcome = pipeline.live(40)
    pipeline.live(41)
    assert pipeline.days() == [0, *range(9, 42)]
    [digest] = pipeline.digests()
    assert digest["subject"].startswith("[loans] Some windows were not scored")
    assert "start 2026-03-03 and end 2026-03-11" in digest["text"]
    assert "Not scored: 2026-03-03 to 2026-03-11." in outcome["summary"]
    assert not digest["drift_began"]


def test_a_missed_window_that_cannot_be_read_stops_no_other(make):
    pipeline = make(FRAME)
    pipeline = pipeline.like(source={"path": str(pipeline.folder / "*.csv")})
    FRAME[~on_days(FRAME, 1)].to_csv(pipeline.folder / "good.csv", index=False)
    pipeline.live(0)
    FRAME[on_days(FRAME, 1)][["at"]].assign(amount="1,234").to_csv(pipeline.folder / "bad.csv", index=False)
    for number in (3, 4):
        pipeline.live(number)
    assert pipeline.days() == [0, 2, 3, 4]
    assert ["Cannot tell whether 2026-03-03 to 2026-03-04" in digest["text"] for digest in pipeline.digests()] == [True]


def test_pruned_windows_do_not_come_back(make):
    pipeline = make(FRAME)
    pipeline.live(0)
    pipeline.live(4)
    with History(pipeline.db_url) as history:
        maintenance.prune(history, "loans", day(3))
    pipeline.live(5)
    assert (pipeline.days(), pipeline.digests()) == ([3, 4, 5], [])


@pytest.fixture(params=["postgres", "postgres query", "sqlite", "mariadb"])
def table(request, tmp_path):
    """A pipeline on a table of loans, and the table's database."""
    kind = request.param.split()[0]
    url = f"sqlite:///{tmp_path}/source.db" if kind == "sqlite" else request.getfixturevalue(f"{kind}_url")
    frame = loans(last=4).assign(at=lambda rows: rows["at"].dt.tz_localize(None))
    frame.to_sql("loans", sa.create_engine(url, poolclass=sa.NullPool), index=False, if_exists="replace")
    relation = {"query": "select * from loans"} if "query" in request.param else {"table": "loans"}
    return Pipeline(tmp_path, source={"url": url, **relation}), url


@pytest.mark.parametrize("most_digested", [10**6, 0], ids=["small", "large"])
def test_in_a_database_only_the_window_that_changed_is_read_again(table, reads, monkeypatch, most_digested):
    monkeypatch.setattr(changes, "_MOST_DIGESTED_VALUES", most_digested)
    pipeline, url = table
    pipeline.run(0, 1)
    reads.clear()
    pipeline.live(2)
    execute(url, "update loans set region = 'west' where at >= '2026-03-02' and at < '2026-03-03' and id > 1000")
    pipeline.live(3)
    assert [span for span, _ in reads] == [Window(day(number), day(number + 1)) for number in (2, 3, 0)]
    assert told(pipeline) == [("opened", "region")]


def test_a_file_that_is_written_again_with_the_same_rows_has_nothing_scored_again(make):
    pipeline = make(FRAME[~on_days(FRAME, 3, 12)])
    pipeline.run(0, 2, run_id="first")
    pipeline.write(FRAME[::-1]).live(3)
    with History(pipeline.db_url) as history:
        assert len(history.windows("loans", run_id="first")) == 3


@pytest.mark.parametrize(("recheck", "is_told"), [(None, False), ("10d", True)])
def test_how_far_back_changes_are_noticed(make, recheck, is_told):
    pipeline = make(FRAME, recheck=recheck)
    pipeline.run(0, 8)
    pipeline.write(FRAME.assign(age=FRAME.age.mask(on_days(FRAME, 0)))).live(9)
    assert bool(pipeline.digests()) == is_told


def test_vectors_that_change_in_place_are_scored_again(make):
    vectors = np.random.default_rng(0).normal(size=(len(FRAME), 8))
    pipeline = make(FRAME.assign(vector=list(vectors)), embeddings=["vector"])
    pipeline.live(0)
    vectors[on_days(FRAME, 0)] = 0
    pipeline.write(FRAME.assign(vector=list(vectors))).live(1)
    assert told(pipeline) == [("opened", "vector")]


def test_late_rows_change_the_rolling_references_of_the_days_after(make):
    frame = loans()
    pipeline = make(frame[~on_days(frame, 0) | (frame.id % 3 > 0)], reference={"rolling": 5})
    for number in range(3):
        pipeline.live(number)
    pipeline.write(frame).live(3)
    clean = make(frame, reference={"rolling": 5})
    clean.run(0, 3)
    assert_same_results(pipeline, clean)


def test_the_lookback_of_labels_runs_on_through_a_pause(make):
    frame = loans(last=12)
    labels = {"key": "id", "timestamp": "known_at", "lookback": "4d"}
    known = frame[["id", "repaid"]].assign(known_at=frame["at"] + timedelta(days=2))
    pipeline = make(frame.drop(columns="repaid"), labels_frame=known, labels=labels, **MODEL)
    clean = make(**pipeline.settings)
    for number in (0, 10):
        pipeline.live(number)
    clean.run(0, 10)
    assert_same_results(pipeline, clean)


def test_a_day_without_rows_is_missing_data_also_with_segments(make):
    pipeline = make(FRAME[~on_days(FRAME, 0)], segments=["region"], features=["amount", "age"])
    outcome = pipeline.live(0)
    assert (told(pipeline), outcome["blocks"]) == ([("opened", "missing_data")], True)
    assert outcome["summary"].startswith("Cannot tell")


def test_the_hour_that_the_clock_repeats_alerts_neither_time(make):
    times = pd.date_range("2026-10-22", "2026-10-26", freq="30s", tz="Europe/Berlin", inclusive="left")
    frame = loans(rows_a_day=600).head(len(times)).assign(at=times.tz_localize(None))
    reference = {"start": "2026-10-22", "end": "2026-10-24"}
    pipeline = make(frame, schedule="hourly", timezone="Europe/Berlin", reference=reference)
    midnight = datetime(2026, 10, 24, 23, tzinfo=UTC)
    pipeline.run(0, span=Window(midnight, midnight + timedelta(hours=4)))
    counts = pipeline.frame(metric="row_count")
    assert (list(counts.value), pipeline.digests()) == ([120, 240, 0, 120], [])
    assert "the clock repeats this hour" in counts.note[2]


def test_a_window_is_due_only_after_its_delay():
    monitor = Monitor(timestamp="at", delay="3h")

    def scored(hours, **given):
        [window] = windows_in(monitor, resolve_span(monitor, run_after=day(5) + timedelta(hours=hours), **given))
        return (window.start - day(0)).days

    assert [scored(2), scored(3), scored(3, interval=(day(4), day(5))), scored(0, interval=(day(4), day(5)))] == [
        3,
        4,
        4,
        3,
    ]
    with pytest.raises(ConfigError, match="not due until 2026-03-07 03:00"):
        scored(2, start=day(4), end=day(5))


def test_a_later_run_removes_what_an_ended_one_staged_and_leaves_that_of_a_running_one(make):
    pipeline = make()
    for owner in ("killed", "running"):
        pipeline.perform(pipeline.plan(0, owner=owner), STEPS[:1])
    pipeline.run(1, has_ended=lambda owner: owner == "killed")
    assert [b"running" in file.read_bytes() for file in pipeline.staged_files() if file.name == "owner"] == [True]
