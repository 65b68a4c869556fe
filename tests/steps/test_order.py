"""However the windows are run, history ends with the same rows."""

import pyarrow as pa
import pytest

from drift_tasks import steps
from drift_tasks.config import Window
from drift_tasks.engine import parallel
from drift_tasks.history import queries
from drift_tasks.history.store import History
from tests.support.pipeline import MODEL, ROWS_A_DAY, STEPS, before_call, day, loans, on_days

SHAPES = {
    "default metrics": MODEL,
    "segments": {"segments": ["region"], "features": ["amount", "age"]},
    "chunks by size": {"chunk": {"size": 80}},
    "weekly chunks": {"chunk": {"period": "week"}, "timezone": "Europe/Berlin"},
    "rolling": {"reference": {"rolling": 5}},
    "by weekday": {"reference": {"start": day(-14), "end": day(0), "by_weekday": True}},
}


def incidents(pipeline):
    with History(pipeline.db_url) as history:
        return [(one.name, one.first_seen, one.last_seen, one.state) for one in queries.incidents(history, "loans")]


def test_daily_runs_in_any_order_and_a_range_leave_the_same_rows(make, db_url):
    whole = make(**MODEL)
    pieces = make(db_url=db_url, **whole.settings)
    whole.run(0, 3)
    for days in [(2,), (0,), (3,), (1, 2), (0,)]:
        pieces.run(*days)
    assert set(whole.frame().chunk_start) == {day(number) for number in range(4)}
    assert pieces.rows().equals(whole.rows())
    assert pieces.staged_files() == []


@pytest.mark.parametrize("shape", SHAPES)
def test_a_backward_backfill_leaves_the_rows_of_a_range(make, shape):
    whole = make(**SHAPES[shape])
    backward = make(**whole.settings)
    whole.run(5, 7)
    for number in (7, 6, 5):
        backward.run(number)
    assert len(whole.rows())
    assert backward.rows().equals(whole.rows())


def test_stored_values_are_those_of_the_python_api(make):
    frame, pipeline = loans(), make(**MODEL)
    pipeline.run(0, 2)
    expected = pipeline.monitor.fit(frame[on_days(frame, -14, -1)]).score(frame[on_days(frame, 0, 2)]).to_frame()
    keys = ["chunk_start", "metric", "feature"]
    expected, stored = (rows.sort_values(keys) for rows in (expected, pipeline.frame()))
    assert list(stored.metric) == list(expected.metric)
    assert list(stored.value) == pytest.approx(list(expected.value), nan_ok=True)
    assert list(stored.status) == list(expected.status)


@pytest.mark.parametrize("shape", ["default metrics", "segments", "rolling"])
def test_fanning_out_gives_the_rows_of_one_task(make, shape):
    single = make(**SHAPES[shape])
    fanned = make(**single.settings)
    single.run(0, 1)
    run = fanned.plan(0, 1)
    handover = fanned.perform(run, STEPS[:3])
    for index in (2, 0):  # share 1 is lost
        steps.compute_drift(run, handover, share=(index, 3))
    assert len(fanned.rows()) == 0
    steps.store_shares(run, handover, 3)
    assert fanned.rows().equals(single.rows())


@pytest.mark.parametrize("shape", ["default metrics", "segments", "rolling", "weekly chunks"])
def test_each_share_of_a_backfill_scores_its_own_span_of_time(make, shape):
    frame = loans(last=21)
    frame["amount"] += 500 * on_days(frame, 6, 7)  # an incident across two shares
    single = make(frame, **SHAPES[shape])
    fanned = make(**single.settings)
    single.run(0, 20, notify=False)
    run = fanned.plan(0, 20, notify=False)
    handover = fanned.perform(run, STEPS[:3])

    steps.compute_drift(run, handover, share=(1, 3))
    third = len(single.days()) // 3
    assert fanned.days() == single.days()[third : 2 * third]
    steps.compute_drift(run, handover, share=(0, 3))  # share 2 is lost
    fanned.perform(run, ["alert"], steps.store_shares(run, handover, 3))
    assert fanned.rows().equals(single.rows())
    assert incidents(fanned) == incidents(single) != []


def test_a_range_reads_the_source_once_and_only_what_it_needs(make, reads):
    make().run(0, 7)
    [(span, columns)] = reads
    assert span == Window(day(-14), day(8))
    assert set(columns) == {"at", "amount", "age", "region"}


@pytest.mark.parametrize("again", [{"run_id": "first"}, {"resume": True}])
def test_a_range_resumes_where_it_was_interrupted(make, reads, again):
    def interrupt():
        raise KeyboardInterrupt

    clean = make()
    clean.run(0, 4)
    pipeline = make(**clean.settings)
    run = pipeline.plan(0, 4, run_id="first")
    with before_call("drift_tasks.history.windows.replace", 4, interrupt), pytest.raises(KeyboardInterrupt):
        pipeline.perform(run)
    steps.clean_up(run)
    reads.clear()
    done = []
    pipeline.run(0, 4, on_window=done.append, **again)
    assert [span for span, _ in reads] == [Window(day(3), day(5))]
    assert done == run.windows
    assert pipeline.rows().equals(clean.rows())


@pytest.mark.parametrize("reference", [{}, {"reference": {"rolling": 7}}], ids=["fixed", "rolling"])
def test_a_word_among_the_numbers_of_a_long_text_file_fails_its_own_window_only(make, tmp_path, reference):
    frame = loans()
    clean = make(frame, **reference)
    worded = frame.assign(amount=frame.amount.map(lambda amount: str(amount).replace(".", ",")))
    worded.loc[frame.index[on_days(frame, 1)][5], "amount"] = "tbd"
    worded.to_csv(tmp_path / "loans.csv", sep=";", index=False)
    pipeline = make(source={"path": str(tmp_path / "loans.csv")}, **reference)
    for each in (clean, pipeline):
        each.run(0, 2)
    rows, expected = (each.frame(feature="amount", metric="kolmogorov_smirnov") for each in (pipeline, clean))
    assert rows.status.tolist() == ["ok", "error", "ok"]
    assert rows.note[1] == "column 'amount' changed its type from number to text"
    assert rows.value[[0, 2]].tolist() == pytest.approx(expected.value[[0, 2]].tolist(), abs=1 / ROWS_A_DAY)


def test_a_rerun_takes_in_rows_that_came_late(make):
    frame = loans()
    pipeline = make(frame[~on_days(frame, 0) | (frame.id % 2 == 0)])
    pipeline.run(0)
    before = pipeline.frame()
    pipeline.write(frame).run(0)
    assert before.n_rows.max() < ROWS_A_DAY == pipeline.frame().n_rows.max()
    assert len(pipeline.frame()) == len(before)


def test_a_run_on_many_cores_limits_the_threads_of_arrow(make, monkeypatch):
    monkeypatch.setattr(parallel, "cpu_allowance", lambda: 64)
    pa.set_cpu_count(64)
    make().run(0)
    assert pa.cpu_count() == 4
