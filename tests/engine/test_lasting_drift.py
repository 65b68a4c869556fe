"""Small drift that lasts, and a forecast's lasting bias."""

import numpy as np
import pandas as pd

from drift_tasks import Monitor


def days(random, first, shifts, n=2000, wobble=0.05):
    day = np.repeat(np.arange(len(shifts)), n)
    means = wobble * random.normal(size=(len(shifts), 3)) + np.outer(shifts, [1, 0, 0])
    frame = pd.DataFrame(random.normal(size=(len(day), 3)) + means[day], columns=["moved", "b", "c"])
    return frame.assign(at=pd.Timestamp("2026-01-01") + pd.to_timedelta(first + day, "D"))


def alerts(seed, shifts, **sizes):
    random = np.random.default_rng(seed)
    baseline = Monitor(timestamp="at", metrics=["kolmogorov_smirnov"]).fit(days(random, 0, np.zeros(56), **sizes))
    return baseline.score(days(random, 56, shifts, **sizes)).to_frame().query("status == 'alert'")


def test_a_tenth_of_an_sd_that_lasts_is_caught_within_days_and_nothing_else_is():
    found = [alerts(seed, [0] * 28 + [0.1] * 30) for seed in range(11)]
    waits = [min(rows.query("feature == 'moved'").chunk_index, default=99) - 27 for rows in found]
    assert min(waits) > 0 and np.median(waits) <= 10
    assert sum(len(rows.query("feature != 'moved'")) for rows in found) <= 6
    assert sum(rows.note.str.contains("a small lasting change.*pooled over").sum() > 5 for rows in found) >= 8


def test_it_ends_when_the_drift_does_and_works_at_low_volume():
    rows = alerts(0, [0.3] * 30 + [0] * 30, n=80, wobble=0).query("severity < 1")  # which do not alert alone
    assert rows.chunk_index.min() < 10 and len(rows) > 20 and rows.chunk_index.max() < 40


def test_a_column_whose_days_differ_by_nature_is_not_pooled():
    assert not alerts(0, [0.5] * 30, wobble=0.5).note.str.contains("pooled").any()


def test_a_bias_that_no_day_proves_is_told_with_its_side():
    def forecasts(seed, first, bias):
        rows = days(np.random.default_rng(seed), first, bias, n=50, wobble=0)
        return rows.assign(predicted=100 + 10 * rows.b + rows.moved, true=100 + 10 * rows.b)

    monitor = Monitor(timestamp="at", prediction="predicted", target="true", metrics=["realized_bias"])
    baseline = monitor.fit(forecasts(0, 0, np.zeros(40)))
    for bias, side in ((0.3, "too high"), (-0.3, "too low")):
        rows = baseline.score(forecasts(1, 40, [bias] * 30)).to_frame()[15:]
        assert (rows.status == "alert").all() and rows.note.str.contains(side).all()
