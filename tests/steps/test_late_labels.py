from datetime import timedelta

import pandas as pd
import pytest

from drift_tasks.config import Window
from tests.support.pipeline import MODEL, ROWS_A_DAY, STEPS, before_call, day, loans, on_days

FRAME = loans(last=12)
# A quarter of the labels comes on the same day, and a quarter after each of 2, 4 and 6 days.
LABELS = FRAME[["id", "repaid"]].assign(known_at=FRAME["at"] + FRAME.id % 4 * timedelta(days=2))
METRICS = ["kolmogorov_smirnov", "realized_accuracy", "estimated_accuracy"]


@pytest.fixture
def labelled(make):
    """Pipelines that share their data, each with a history of its own."""
    labels = {"key": "id", "timestamp": "known_at", "lookback": "4d"}
    first = make(FRAME.drop(columns="repaid"), labels_frame=LABELS, labels=labels, metrics=METRICS, **MODEL)
    return lambda **options: make(**first.settings | options)


def accuracy(pipeline, number):
    [row] = pipeline.rows(start=day(number), end=day(number + 1), metric="realized_accuracy").to_pylist()
    return row["n_rows"], row["value"]


def expected(number, days_late):
    known = FRAME[on_days(FRAME, number) & (FRAME.id % 4 * 2 <= days_late)]
    return len(known), pytest.approx((known.y_pred == known.repaid).mean())


def test_realized_metrics_fill_in_until_the_lookback_is_over_and_other_rows_stay(labelled):
    pipeline = labelled()
    pipeline.run(0)
    before = pipeline.frame().query("not needs_target").reset_index(drop=True)
    source = pipeline.settings["source"]["path"]
    FRAME.assign(amount=FRAME.amount + 50 * on_days(FRAME, 0)).drop(columns="repaid").to_parquet(source)
    for number in range(1, 7):
        assert accuracy(pipeline, 0) == expected(0, min(number - 1, 4))
        pipeline.run(number)
    assert accuracy(pipeline, 0) == expected(0, 4)
    first_day = pipeline.frame(end=day(1))
    pd.testing.assert_frame_equal(first_day.query("not needs_target").reset_index(drop=True), before)
    assert first_day.set_index("metric").value["label_coverage"] == pytest.approx(expected(0, 4)[0] / ROWS_A_DAY)


def test_rescoring_reads_only_the_lookback_and_no_features(labelled, reads):
    pipeline = labelled()
    pipeline.run(0, 6)
    reads.clear()
    pipeline.run(7)
    (own, _), (earlier, columns) = reads
    assert (own, earlier) == (Window(day(7), day(8)), Window(day(3), day(7)))
    assert set(columns) == {"at", "id", "y_pred", "y_score"}


@pytest.mark.parametrize("reference", [{}, {"reference": {"rolling": 7}}], ids=["fixed", "rolling"])
def test_order_never_matters(labelled, db_url, reference):
    whole, shuffled = labelled(**reference), labelled(db_url=db_url, **reference)
    whole.run(0, 5)
    for number in (1, 0, 3, 5, 4, 2):
        shuffled.run(number)
    assert shuffled.rows().equals(whole.rows())


@pytest.mark.parametrize("reference", [{}, {"reference": {"rolling": 7}}], ids=["fixed", "rolling"])
def test_shares_of_a_backfill_see_the_labels_that_one_task_sees(labelled, db_url, reference):
    single, fanned = labelled(**reference), labelled(db_url=db_url, **reference)
    for pipeline in (single, fanned):
        pipeline.run(0)
    single.run(1, 6, notify=False)
    fanned.fan_out(1, 6, notify=False)
    assert fanned.rows().equals(single.rows())
    assert accuracy(fanned, 0) == expected(0, 4)


def test_the_first_run_after_a_pause_catches_up_with_the_windows_before_it(labelled):
    pipeline = labelled()
    pipeline.run(0)
    pipeline.run(11)
    assert accuracy(pipeline, 0) == expected(0, 4)


def test_a_run_that_is_overtaken_sees_the_labels_of_the_later_run(labelled):
    pipeline = labelled()
    slow = pipeline.plan(0)
    handover = pipeline.perform(slow, STEPS[:3])
    pipeline.run(2)
    pipeline.perform(slow, STEPS[3:], handover)
    assert accuracy(pipeline, 0) == expected(0, 2)


def test_a_run_that_is_overtaken_while_it_rescores_does_not_take_labels_away(labelled):
    pipeline = labelled()
    pipeline.run(0)
    with before_call("drift_tasks.history.store.History.replace_targets", 1, lambda: pipeline.run(4)):
        pipeline.run(1)
    assert (accuracy(pipeline, 0), accuracy(pipeline, 1)) == (expected(0, 4), expected(1, 3))


def test_labels_without_arrival_times_count_once_they_are_there_and_only_once(make):
    labels = LABELS[["id", "repaid"]]
    pipeline = make(
        FRAME.drop(columns="repaid"),
        labels_frame=labels[on_days(FRAME, -14, -1)],
        labels={"key": "id"},
        metrics=METRICS,
        **MODEL,
    )
    assert pipeline.run(0)["faults"] == []
    assert list(pipeline.frame(metric="realized_accuracy").status) == ["no_data"]
    pipeline.write(pd.concat([labels, labels]), "labels.parquet").run(1)
    assert accuracy(pipeline, 0) == expected(0, 6)


def test_late_labels_that_show_a_bad_model_send_a_message(make):
    first_day = on_days(FRAME, 0)
    labels = LABELS.assign(known_at=FRAME["at"] + timedelta(days=2))
    labels.loc[first_day, "repaid"] = 1 - FRAME.y_pred
    settings = {"labels": {"key": "id", "timestamp": "known_at"}, "metrics": METRICS, **MODEL}
    pipeline = make(FRAME.drop(columns="repaid"), labels_frame=labels, **settings)
    pipeline.run(0, 1)
    assert pipeline.messages() == []
    pipeline.run(2)
    [message] = pipeline.messages()
    assert "performance changed, 2026-03-02" in message


@pytest.mark.parametrize("change", [{"labels": None}, {"segments": ["region"]}], ids=["no labels", "segments"])
def test_windows_that_other_settings_scored_are_left_alone(labelled, tmp_path, change):
    FRAME.to_parquet(tmp_path / "all.parquet")
    pipeline = labelled(source={"path": str(tmp_path / "all.parquet")})
    pipeline.like(**change).run(0)
    before = pipeline.rows()
    pipeline.run(1)
    assert pipeline.rows(end=day(1)).equals(before)


def test_after_a_refit_earlier_windows_are_rescored_with_their_own_baseline(labelled):
    plain, refitted = labelled(), labelled()
    for pipeline in (plain, refitted):
        pipeline.run(0)
    plain.run(2)
    LABELS[on_days(FRAME, -7, 12)].to_parquet(plain.settings["labels"]["source"]["path"])
    refitted.run(2, refit=True)
    assert len(refitted.baselines()) == 2
    assert refitted.rows(end=day(1)).equals(plain.rows(end=day(1)))


def test_results_stay_when_the_source_has_dropped_their_rows(labelled, caplog):
    pipeline = labelled()
    pipeline.run(0, 1)
    FRAME[on_days(FRAME, 1, 2)].drop(columns="repaid").to_parquet(pipeline.settings["source"]["path"])
    pipeline.run(2)
    assert (accuracy(pipeline, 0), accuracy(pipeline, 1)) == (expected(0, 1), expected(1, 1))
    assert "2026-03-02 to 2026-03-03: not rescored" in caplog.text


def test_a_reference_with_its_own_targets_needs_no_labels(labelled, tmp_path):
    training = FRAME[on_days(FRAME, -14, -1)].assign(repaid=lambda rows: rows.y_pred).drop(columns="id")
    training.to_parquet(tmp_path / "training.parquet")
    pipeline = labelled(reference={"source": {"path": str(tmp_path / "training.parquet")}})
    pipeline.run(0)
    assert accuracy(pipeline, 0) == expected(0, 0)
    assert list(pipeline.frame(metric="realized_accuracy").status) == ["alert"]


def test_labels_that_come_after_the_lookback_are_warned_of(make, caplog):
    late = LABELS.assign(known_at=FRAME["at"] + timedelta(days=3))
    labels = {"key": "id", "timestamp": "known_at", "lookback": "2d"}
    pipeline = make(FRAME.drop(columns="repaid"), labels_frame=late, labels=labels, metrics=METRICS, **MODEL)
    for number in range(3):
        assert "no label came in time" not in caplog.text
        pipeline.run(number)
    assert "2026-03-02 to 2026-03-03: no label came in time. Raise labels.lookback" in caplog.text
