"""Accepted changes and new features, through the whole pipeline."""

import numpy as np
import pandas as pd
import pytest

from drift_tasks import steps
from drift_tasks.alerts import actions
from drift_tasks.errors import DataError
from drift_tasks.history import queries
from drift_tasks.history.store import History
from tests.steps.test_causes import stored as stored_causes
from tests.support.pipeline import Pipeline, assert_same_results, day, loans, on_days

FEATURES = ["amount", "fee", "age", "tenure", "region"]


def related(last=12):
    """The fee follows the amount, and the tenure the age."""
    frame, random = loans(last=last, rows_a_day=400), np.random.default_rng(1)
    frame["fee"] = frame.amount / 10 + random.normal(0, 0.3, len(frame))
    frame["tenure"] = frame.age / 2 + random.normal(0, 0.7, len(frame))
    return frame


def in_cents(frame):
    frame.loc[on_days(frame, 1, 99), "amount"] *= 100
    return frame


def shuffled(frame, column, first, last=None):
    rows = on_days(frame, first, last)
    frame.loc[rows, column] = np.random.default_rng(2).permutation(frame.loc[rows, column])
    return frame


def accept(pipeline, column, since=1):
    with History(pipeline.db_url) as history:
        return actions.accept(history, "loans", column, day(since), by="ana")


def alerts(pipeline, first=0):
    found = pipeline.frame(status=["alert", "error"], start=day(first))
    return {((row.chunk_start - day(0)).days, row.feature or row.metric) for row in found.itertuples()}


def incidents(pipeline):
    with History(pipeline.db_url) as history:
        return {one.name: one.state for one in queries.incidents(history, "loans")[::-1]}


def in_folder(folder, frame, **settings):
    folder.mkdir(exist_ok=True)
    return Pipeline(folder, **{"features": FEATURES} | settings).write(frame)


def test_an_accepted_change_is_quiet_and_the_next_faults_are_caught(tmp_path):
    frame = in_cents(related())
    frame.loc[on_days(frame, 5), "amount"] /= 100  # the old normal is now a fault
    frame.loc[on_days(frame, 10), "amount"] += 1500
    frame = shuffled(frame, "tenure", 6)
    pipeline, untouched = in_folder(tmp_path / "a", frame), in_folder(tmp_path / "b", frame)
    pipeline.run(0, 2)
    past = alerts(pipeline)
    assert past == {(number, name) for number in (1, 2) for name in ("amount", "reconstruction_error")}
    accept(pipeline, "amount")
    assert incidents(pipeline) == {"amount": "accepted", "reconstruction_error": "accepted"}

    pipeline.run(0, 11)
    assert alerts(pipeline) - past == {
        (5, "amount"),
        *((6, name) for name in ("reconstruction_error", "age", "tenure")),
        (10, "amount"),
        (
            10,
            "reconstruction_error",
        ),  # which takes the column in again when its normal is half as long as the reference
    }
    assert alerts(pipeline) >= past
    untouched.run(0, 11)
    others = (one.frame(feature=FEATURES[1:]) for one in (pipeline, untouched))
    pd.testing.assert_frame_equal(*(rows.drop(columns="baseline_id") for rows in others))


def test_the_order_of_runs_after_an_acceptance_does_not_matter_and_its_rows_may_go(tmp_path):
    frame = in_cents(related())
    forwards, backwards = in_folder(tmp_path / "a", frame), in_folder(tmp_path / "b", frame)
    for pipeline, spans in ((forwards, [(2, 9)]), (backwards, [(8, 9), (2, 7)])):
        pipeline.run(1)
        accept(pipeline, "amount")
        for span in spans:
            pipeline.run(*span)
    assert_same_results(forwards, backwards)
    forwards.write(frame[on_days(frame, 10, 11)]).run(10)
    assert not alerts(forwards, 2)


def test_a_relation_that_broke_elsewhere_is_not_accepted_with_a_column(tmp_path):
    frame = shuffled(related(), "tenure", 1, 9)
    frame.loc[on_days(frame, 1, 9), "region"] = "north"
    pipeline = in_folder(tmp_path, frame)
    pipeline.run(1, 2)
    accept(pipeline, "region")
    pipeline.run(3)
    assert alerts(pipeline, 3) == {(3, name) for name in ("reconstruction_error", "age", "tenure")}
    accept(pipeline, "tenure")
    accept(pipeline, "reconstruction_error")
    pipeline.run(4)
    assert not alerts(pipeline, 4)


def test_a_change_in_one_slice_is_accepted_with_the_relations_that_it_broke(tmp_path):
    frame = related()
    frame.loc[on_days(frame, 1, 9) & (frame.region == "north"), "amount"] /= 100
    pipeline = in_folder(tmp_path, frame)
    pipeline.run(1, 2)
    assert (2, "fee") in alerts(pipeline)
    accept(pipeline, "amount")
    pipeline.run(3, 5)
    assert not alerts(pipeline, 3)


@pytest.mark.parametrize(
    "change", [lambda amounts: amounts + 6, lambda amounts: amounts * np.nan], ids=["shift", "null"]
)
def test_neither_a_partner_nor_the_days_before_make_an_accepted_column_alert(tmp_path, change):
    frame = related()
    frame.loc[on_days(frame, 1, 11), "amount"] = change(frame.amount)
    pipeline = in_folder(tmp_path, frame)
    pipeline.run(0, 4)
    accept(pipeline, "amount")
    pipeline.run(5, 9)
    assert {name for _, name in alerts(pipeline)} >= {"amount", "reconstruction_error"}
    assert not alerts(pipeline, 5)


def test_a_muted_column_does_not_page_through_its_partner(tmp_path):
    frame = related()
    frame.loc[on_days(frame, 1) & (frame.region == "north"), "amount"] /= 100
    pipeline = in_folder(tmp_path, frame, alerts={"mute": ["amount"]})
    pipeline.run(1)
    assert (1, "fee") in alerts(pipeline)
    assert pipeline.messages() == []


def test_undoing_has_the_next_live_run_score_again_and_tell(tmp_path):
    pipeline = in_folder(tmp_path, in_cents(related()))
    pipeline.live(1)
    action = accept(pipeline, "amount")
    pipeline.live(2)
    with History(pipeline.db_url) as history:
        actions.undo(history, "loans", action.id, by="ana")
    pipeline.live(3)
    assert {number for number, name in alerts(pipeline) if name == "amount"} == {1, 2, 3}
    first, accepted, again = (digest["items"][0] for digest in pipeline.digests())
    assert (accepted["is_accepted"], again["state"], again["incidents"]) == (True, "opened", first["incidents"])


def test_the_gate_judges_by_the_accepted_normal(tmp_path):
    frame = in_cents(related())
    pipeline = in_folder(tmp_path, frame).write(frame[on_days(frame, 5)], "batch.parquet")
    pipeline.run(1, 2)
    batch = steps.batch_source(pipeline.monitor, str(tmp_path / "batch.parquet"), None)
    assert steps.gate(pipeline.plan(3), batch).reasons
    accept(pipeline, "amount")
    assert not steps.gate(pipeline.plan(3), batch).reasons


def test_lost_volume_and_a_changed_segment_can_be_accepted(tmp_path):
    frame = related()
    frame = frame[~on_days(frame, 1, 9) | (frame.id % 2 == 0)].copy()
    frame.loc[on_days(frame, 1, 9) & (frame.region == "south"), "region"] = "west"
    pipeline = in_folder(tmp_path, frame, segments=["region"], features=FEATURES[:-1])
    pipeline.run(1, 2)
    accept(pipeline, "row_count")
    accept(pipeline, "region=west")
    pipeline.run(3, 4)
    assert (alerts(pipeline, 3), set(incidents(pipeline).values())) == (set(), {"accepted"})


def test_weekdays_that_an_acceptance_has_not_seen_cannot_tell(tmp_path):
    reference = {"start": day(-14), "end": day(0), "by_weekday": True}
    pipeline = in_folder(tmp_path, in_cents(related()), reference=reference)
    pipeline.run(1, 2)
    accept(pipeline, "amount")
    pipeline.run(7, 8)
    assert list(pipeline.frame(feature="amount", metric="kolmogorov_smirnov").status[2:]) == ["no_data", "ok"]


def test_an_acceptance_ends_when_the_reference_moves_past_it(tmp_path):
    frame = related()
    frame.loc[on_days(frame, 1, 2), "amount"] *= 100
    pipeline = in_folder(tmp_path, frame)
    pipeline.run(1, 2)
    accept(pipeline, "amount")
    pipeline.like(reference={"start": day(3), "end": day(10)}).run(11)
    assert not alerts(pipeline, 3)


def with_a_new_feature(folder, stored, **settings):
    frame = related()
    frame["bonus"] = np.random.default_rng(3).normal(5, 1, len(frame))
    frame.loc[on_days(frame, 10), "bonus"] *= 2
    frame.loc[on_days(frame, 4), "age"] += 5
    old, new = frame[frame["at"] < day(2)], frame[frame["at"] >= day(2)]
    (folder / "rows").mkdir(parents=True)
    pipeline = Pipeline(folder, source={"path": str(folder / "rows")}, features=["amount", "age", "bonus"], **settings)
    pipeline.write(old.drop(columns="bonus") if stored == "absent" else old.assign(bonus=None), "rows/old.parquet")
    return pipeline.write(new, "rows/new.parquet")


@pytest.mark.parametrize("stored", ["absent", "null"])
def test_a_feature_that_the_reference_lacks_learns_from_its_first_week(tmp_path, stored):
    pipeline = with_a_new_feature(tmp_path, stored)
    pipeline.run(4, 11)
    assert {one for one in alerts(pipeline) if one[1] != "reconstruction_error"} == {(4, "age"), (10, "bonus")}
    bonus = pipeline.frame(feature="bonus", metric="missing_rate")
    assert list(bonus.status) == ["no_data"] * 5 + ["ok"] * 3
    assert bonus.note[0] == "new feature: learning its normal until 2026-03-11"


def test_a_run_that_begins_before_a_new_feature_does_not_take_its_arrival_for_a_fault(tmp_path):
    pipeline = with_a_new_feature(tmp_path, "null")
    pipeline.run(0, 3)
    assert not alerts(pipeline)


def test_one_odd_day_does_not_end_an_accepted_columns_relations(tmp_path):
    pipeline = in_folder(tmp_path, shuffled(shuffled(in_cents(related()), "amount", 4), "amount", 9))
    pipeline.run(0, 2)
    accept(pipeline, "amount")
    pipeline.run(3, 9)
    assert set(pipeline.frame(metric="association", status="alert").chunk_start) == {day(4), day(9)}


def test_an_accepted_slice_is_not_blamed_for_the_next_change(tmp_path):
    frame = related(last=4)
    frame.loc[on_days(frame, 1, 99) & (frame.region == "north") & (frame.age > 42), "amount"] *= 3
    frame.loc[on_days(frame, 3), "amount"] += 15
    pipeline = in_folder(tmp_path, frame)
    pipeline.run(0, 2)
    accept(pipeline, "amount")
    pipeline.run(3)
    assert [stored_causes(pipeline)[number].slices["amount"].scope for number in (2, 3)] == ["slice", "unknown"]


def test_a_listed_feature_that_no_rows_have_is_still_an_error(tmp_path):
    with pytest.raises(DataError, match="the reference has no column 'agee'"):
        in_folder(tmp_path, related(), features=["amount", "agee"]).run(0)


@pytest.mark.slow
def test_a_rolling_reference_takes_a_new_feature_in_quietly(tmp_path):
    pipeline = with_a_new_feature(tmp_path, "absent", reference={"rolling": 5})
    pipeline.run(2)
    pipeline.run(3, 10)
    assert {one for one in alerts(pipeline) if one[1] == "bonus"} == {(10, "bonus")}
