import pytest
from scipy import stats

from drift_tasks import DataError
from drift_tasks.config import Window
from tests.support.pipeline import STEPS, day, loans, on_days

KS_OF_AMOUNT = {"metric": "kolmogorov_smirnov", "feature": "amount"}


def ks(one, other):
    return pytest.approx(stats.ks_2samp(one.amount, other.amount).statistic)


def test_later_runs_do_not_read_the_reference(make, reads):
    frame = loans()
    pipeline = make(frame)
    pipeline.run(0)
    reads.clear()
    pipeline.write(frame[on_days(frame, 1)]).run(1)
    assert [span for span, _ in reads] == [Window(day(1), day(2))]
    assert pipeline.frame(**KS_OF_AMOUNT).value[1] == ks(frame[on_days(frame, -14, -1)], frame[on_days(frame, 1)])
    assert len(pipeline.baselines()) == 1


def test_runs_that_saw_different_references_end_with_one_baseline(make, db_url, monkeypatch):
    frame = loans()
    pipeline = make(frame, db_url)
    slow = pipeline.plan(0)
    handover = pipeline.perform(slow, STEPS[:1])
    fit = type(pipeline.monitor).fit

    def overtaken(monitor, rows):
        monkeypatch.undo()
        pipeline.write(frame[frame.id % 10 > 0]).run(1)
        return fit(monitor, rows)

    monkeypatch.setattr(type(pipeline.monitor), "fit", overtaken)
    pipeline.perform(slow, STEPS[1:], handover)
    rows = pipeline.frame()
    assert set(rows.chunk_start) == {day(0), day(1)}
    assert list(set(rows.baseline_id)) == pipeline.baselines()


def test_a_refit_and_new_settings_make_new_baselines_and_old_results_stay(make):
    frame = loans()
    pipeline = make(frame)
    pipeline.run(0)
    first = pipeline.rows()
    pipeline.write(frame[frame.id % 10 > 0]).run(1)
    pipeline.run(2, refit=True)
    pipeline.like(alerts={"after": 2}).run(3)
    pipeline.like(features=["amount"]).run(4)
    original, refitted, changed = pipeline.baselines()
    used = pipeline.frame().groupby("chunk_start").baseline_id.first()
    assert list(used) == [original, original, refitted, refitted, changed]
    assert pipeline.rows(end=day(1)).equals(first)


def test_a_reference_with_a_source_of_its_own(make, tmp_path):
    frame = loans()
    training = frame[on_days(frame, -14, -1)].assign(amount=lambda rows: rows.amount + 30)
    training.to_parquet(tmp_path / "training.parquet")
    pipeline = make(frame, reference={"source": {"path": str(tmp_path / "training.parquet")}})
    assert "amount" in pipeline.run(0)["drifting"]
    assert pipeline.frame(**KS_OF_AMOUNT).value[0] == ks(training, frame[on_days(frame, 0)])


def test_a_rolling_reference_is_the_windows_just_before(make, reads):
    frame = loans()
    pipeline = make(frame, reference={"rolling": 5})
    pipeline.run(0, 2)
    expected = [ks(frame[on_days(frame, number - 5, number - 1)], frame[on_days(frame, number)]) for number in range(3)]
    assert list(pipeline.frame(**KS_OF_AMOUNT).value) == expected
    assert [span for span, _ in reads] == [Window(day(-5), day(3))]


def test_rolling_references_without_rows_are_all_named(make):
    pipeline = make(reference={"rolling": 3})
    with pytest.raises(DataError) as raised:
        pipeline.run(-15, -14)
    assert [problem.partition(":")[0] for problem in raised.value.problems] == [
        "the reference 2026-02-12 to 2026-02-15",
        "the reference 2026-02-13 to 2026-02-16",
    ]


def test_by_weekday_a_sunday_is_compared_with_sundays(make):
    frame = loans(first=-42)
    sundays = frame["at"].dt.day_of_week == 6
    frame.loc[sundays | on_days(frame, 5), "amount"] += 30
    pipeline = make(frame, reference={"start": day(-42), "end": day(0), "by_weekday": True})
    pipeline.run(5, 6)
    rows = pipeline.frame(**KS_OF_AMOUNT)
    assert list(rows.status) == ["alert", "ok"]
    assert rows.value[1] == ks(frame[sundays & on_days(frame, -42, -1)], frame[on_days(frame, 6)])


def test_each_segment_is_compared_with_its_own_reference(make):
    frame = loans()
    north = frame.region == "north"
    frame.loc[north & on_days(frame, 0), "amount"] += 15
    pipeline = make(frame, segments=["region"], features=["amount", "age"])
    pipeline.run(0)
    rows = pipeline.frame(**KS_OF_AMOUNT).set_index("segment")
    assert rows.status[["region=north", "region=south"]].tolist() == ["alert", "ok"]
    assert rows.value["region=north"] == ks(frame[north & on_days(frame, -14, -1)], frame[north & on_days(frame, 0)])
