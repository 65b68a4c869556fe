"""Verdicts that rest on earlier windows are the same in any order of runs, and reach people."""

import numpy as np
import pandas as pd
import pytest

from tests.support.pipeline import MODEL, day, loans, on_days, with_stale_day

LAST = 44


def growing_and_hurt():
    """Volume grows by 2 % a day and halves on day 20. From day 8, some labels no longer follow the score.

    From day 12 the amounts are a little higher.
    """
    frame, random = loans(last=LAST + 1, rows_a_day=1200), np.random.default_rng(1)
    number = (frame["at"] - day(0)).dt.days
    share = 0.35 * 1.02 ** number.clip(lower=0) * np.where(number == 20, 0.5, 1)
    frame["repaid"] ^= (number >= 8) & (random.random(len(frame)) < 0.1)
    frame["amount"] += 0.16 * frame["amount"].std() * (number >= 12)
    return frame[frame.groupby(number).cumcount() < 1200 * share]


FRAME = growing_and_hurt()


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_any_order_leaves_the_verdicts_of_python(make, db_url, seed):
    pipeline = make(FRAME, db_url=db_url, **MODEL)
    pieces = [(30, LAST), (0, 3), (4, 4), (5, 19), (20, 20), (21, 29), (9, 9)]
    for place in np.random.default_rng(seed).permutation(len(pieces)):
        pipeline.run(*pieces[place])
    expected = pipeline.monitor.fit(FRAME[on_days(FRAME, -14, -1)]).score(FRAME[on_days(FRAME, 0, LAST)]).to_frame()
    keys = ["chunk_start", "metric", "feature"]
    expected, stored = (rows.sort_values(keys) for rows in (expected, pipeline.frame()))
    assert list(zip(stored.status, stored.note, strict=True)) == list(zip(expected.status, expected.note, strict=True))
    assert list(stored.query("metric == 'row_count' and status == 'alert'").chunk_start) == [day(20)]
    pooled = stored[stored.note.str.contains("pooled over")].metric.value_counts()
    assert pooled.filter(like="realized").sum() > 20 and pooled["kolmogorov_smirnov"] > 5


def test_a_lasting_loss_is_one_message_and_growth_is_none(make):
    pipeline = make(FRAME, **MODEL)
    for number in range(14):
        pipeline.live(number)
    [digest] = pipeline.digests()
    assert "Model performance changed" in digest["subject"]
    assert "pooled over" in str(digest) and "Estimated performance" not in str(digest)


def test_a_break_is_news_in_a_column_that_has_drifted(make):
    frame = loans()
    frame["amount"] += 40 * on_days(frame, 0, 7)
    frame.loc[on_days(frame, 3), "amount"] = 140.0
    pipeline = make(frame)
    for number in range(4):
        pipeline.live(number)
    assert pipeline.messages() == [
        "[loans] Drift in amount, 2026-03-02",
        "[loans] Suspect values in amount, 2026-03-05",
    ]
    assert "amount: rows with the value 140: 0 % → 100 %" in str(pipeline.digests()[1])


def test_a_day_of_nulls_widens_no_rolling_reference(make):
    frame = loans(first=-28)
    frame.loc[on_days(frame, 0) | (on_days(frame, 5) & (frame.index % 10 > 0)), "amount"] = np.nan
    pipeline = make(frame, reference={"rolling": 28})
    for number in (0, 5):
        pipeline.run(number, number)
    assert list(pipeline.frame().query("metric == 'missing_rate' and feature == 'amount'").status) == ["alert"] * 2


def test_close_calls_are_settled_alike_in_any_order_and_in_segments(make):
    frame, random = loans(last=13), np.random.default_rng(0)
    number = (frame["at"] - day(0)).dt.days
    shifts = np.append(np.resize([-0.6, 0.6, 0.2, -0.2], 14), [0, 0, 0, 0, 2.6, 0, 2.6, 2.6, 2.6, 0, 0, 0, 0])
    frame["amount"] += 10 * shifts[number + 14]
    place = frame.groupby(number).cumcount() / number.map(number.value_counts())
    frame["other"] = random.normal(5, size=len(frame)) * (place >= number.map({1: 0.0175, 10: 0.023}).fillna(0))
    frame["side"] = random.choice(["left", "right"], len(frame))
    pipeline = make(frame, segments=["side"], features=["amount", "other"])
    for piece in [(10, 12), (7, 7), (8, 9), (0, 3), (4, 6)]:
        pipeline.run(*piece)
    expected = pipeline.monitor.fit(frame[on_days(frame, -14, -1)]).score(frame[on_days(frame, 0, 12)]).to_frame()
    keys = ["chunk_start", "segment", "metric", "feature"]
    expected, stored = (rows.sort_values(keys) for rows in (expected, pipeline.frame()))
    assert list(zip(stored.status, stored.note, strict=True)) == list(zip(expected.status, expected.note, strict=True))
    assert stored[stored.note.str.contains("of the last 7 chunks")].segment.nunique() > 1
    assert stored.note.str.contains("recent chunks came nearly as far").any()


def test_a_loss_is_pooled_under_a_rolling_reference(make):
    frame, random = loans(first=-28, rows_a_day=400), np.random.default_rng(0)
    frame["repaid"] ^= on_days(frame, 0, 7) & (random.random(len(frame)) < 0.12)
    pipeline = make(frame, reference={"rolling": 28}, **MODEL)
    pipeline.run(5, 6)
    alerts = pipeline.frame().query("status == 'alert'")
    assert alerts.note.str.contains("realized.*pooled over").any()


@pytest.mark.parametrize("settings", [{}, {"reference": {"rolling": 14}}])
def test_a_stale_day_is_told_and_stops_a_gate(make, settings):
    pipeline = make(with_stale_day(loans(), 1), **settings)
    assert not pipeline.live(0)["drifting"]
    outcome = pipeline.live(1)
    assert outcome["drifting"] == ["duplicate_rate"] and outcome["blocks"]
    [digest] = pipeline.digests()
    assert "stale: the rows repeat those of the chunk before" in digest["text"] and "only just" not in digest["text"]


def test_a_stale_day_is_found_in_any_order_and_withdrawn_with_the_day_that_it_copied(make, db_url):
    frame = with_stale_day(loans(), 1)
    frame = pd.concat([frame, frame[on_days(frame, -9, -6)]]).sample(frac=1, random_state=0)
    pipeline = make(frame, db_url=db_url)

    def verdict():
        [row] = pipeline.frame().query("metric == 'duplicate_rate' and chunk_start == @day(1)").itertuples()
        return row.status, row.note

    pipeline.run(1)
    alone = verdict()
    assert alone == ("no_data", "cannot tell: even loading every row twice would pass")
    pipeline.run(0)
    assert verdict() == ("alert", "stale: the rows repeat those of the chunk before, but for their times")
    pipeline.write(frame.assign(amount=frame.amount + on_days(frame, 0))).run(0)
    assert verdict() == alone


def test_drift_that_only_pooling_shows_is_told_and_stops_no_gate(make):
    frame = loans(last=13, rows_a_day=400)
    frame["amount"] += 1.6 * on_days(frame, 0, 12)
    pipeline = make(frame)
    pipeline.run(0, 11)
    outcome = pipeline.live(12)
    [row] = pipeline.frame().query("status == 'alert'").tail(1).itertuples()
    assert row.chunk_start == day(12) and row.severity < 1
    assert outcome["drifting"] == ["amount"] and not outcome["blocks"]
