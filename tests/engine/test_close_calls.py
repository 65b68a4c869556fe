"""Values near their limits, which the chunks before them settle."""

import numpy as np
import pandas as pd
import pytest

from drift_tasks import Monitor

ROWS = 1_000


def days(first, values):
    frame = pd.DataFrame({"x": np.concatenate(values)})
    return frame.assign(at=pd.Timestamp("2026-01-01") + pd.to_timedelta(first + frame.index // ROWS, "D"))


def with_zeros(first, shares):
    random = np.random.default_rng(first)
    return days(first, [random.normal(5, size=ROWS) * (np.arange(ROWS) >= share * ROWS) for share in shares])


def zero_alerts(shares, **settings):
    """The limit is 2 % of the rows."""
    baseline = Monitor(timestamp="at", **settings).fit(with_zeros(0, [0] * 20))
    rows = baseline.score(with_zeros(20, shares)).to_frame().query("metric == 'zero_rate'")
    return list(rows.query("status == 'alert'").chunk_index)


@pytest.mark.parametrize(
    ("shares", "alerting"),
    [
        ([0, 0.024], [1]),
        ([0.018, 0, 0.024], []),
        ([0.018, 0, 0.032], [2]),
        ([0.018, 0.024, 0.034, 0.044], [3]),  # it follows a creep to twice the limit, and no further
        ([0.024, 0.024, 0, 0.024], [0, 1, 3]),  # a fault teaches nothing
        ([0.018, *[0] * 56, 0.024], [57]),
    ],
)
def test_a_sign_is_held_against_recent_quiet_chunks(shares, alerting):
    assert zero_alerts(shares) == alerting


def test_a_chunk_without_nulls_is_not_near_a_limit_and_excuses_none():
    def with_nulls(first, shares):
        return days(first, [np.where(np.arange(ROWS) < share * ROWS, np.nan, np.arange(ROWS)) for share in shares])

    rows = Monitor(timestamp="at").fit(with_nulls(0, [0.002] * 20)).score(with_nulls(20, [0, 0.015])).to_frame()
    quiet, broken = rows.query("metric == 'missing_rate'").itertuples()
    assert quiet.severity == 0 and broken.status == "alert" and broken.severity < 1.5


def test_a_users_own_limit_learns_nothing():
    assert zero_alerts([0.045, 0.06], metrics=[{"zero_rate": {"threshold": {"upper": 0.05}}}]) == [1]


def shifted(first, shifts):
    random = np.random.default_rng(first)
    return days(first, [random.normal(shift, size=ROWS) for shift in shifts])


@pytest.mark.parametrize(
    ("shifts", "statuses"),
    [
        ([0, 1.5, 0], ["ok", "no_data", "ok"]),
        ([0, 4, 0], ["ok", "alert", "ok"]),
        ([1.5, 1.5, 1.5, 1.5, 0], ["no_data", "no_data", "alert", "alert", "ok"]),
    ],
)
def test_where_days_differ_much_a_chunk_just_past_its_limit_is_drift_once_it_recurs(shifts, statuses):
    monitor = Monitor(timestamp="at", metrics=["kolmogorov_smirnov"])
    baseline = monitor.fit(shifted(0, np.random.default_rng(0).normal(0, 0.5, 40)))
    rows = baseline.score(shifted(40, shifts)).to_frame()
    assert list(rows.status) == statuses
    assert rows.query("status != 'ok'").note.str.contains("median").all()
    assert list(rows.note.str.startswith("cannot tell")) == list(rows.status == "no_data")


def test_in_a_steady_column_one_chunk_is_enough():
    baseline = Monitor(timestamp="at", metrics=["kolmogorov_smirnov"]).fit(shifted(0, [0] * 40))
    [row] = baseline.score(shifted(40, [0.17])).to_frame().itertuples()
    assert row.status == "alert" and row.severity < 1.5


def test_amounts_that_turn_negative_are_a_break():
    random = np.random.default_rng(0)
    baseline = Monitor(timestamp="at").fit(days(0, random.lognormal(size=(20, ROWS))))
    refunds = random.lognormal(size=ROWS) * np.where(np.arange(ROWS) < 20, -1, 1)
    assert list(baseline.score(days(20, [refunds])).to_frame().query("status == 'alert'").metric) == ["far_rate"]


def test_more_rain_is_no_rounding():
    random = np.random.default_rng(0)

    def rain(first, shares):
        return days(first, [random.exponential(0.1, ROWS).round(2) * (random.random(ROWS) < one) for one in shares])

    rows = Monitor(timestamp="at").fit(rain(0, [0.05] * 20)).score(rain(20, [0.6])).to_frame()
    assert "round_rate" not in set(rows.query("status == 'alert'").metric)


def test_a_measure_that_the_reference_lacks_is_not_ok():
    random = np.random.default_rng(0)
    rows = days(0, random.random((7, ROWS))).assign(true=lambda rows: 1.0 * (random.random(len(rows)) < rows.x))
    monitor = Monitor(timestamp="at", score="x", target="true", metrics=["realized_roc_auc"])
    [row] = monitor.fit(rows[:-ROWS].assign(true=np.nan)).score(rows[-ROWS:]).to_frame().itertuples()
    assert row.status == "no_data" and row.value > 0.7 and "the reference has no value" in row.note


def test_days_that_differ_do_not_excuse_the_loss_of_half_a_models_edge():
    random = np.random.default_rng(0)

    def scored(first, separations):
        true = random.integers(2, size=(len(separations), ROWS))
        rows = days(first, random.normal(true * np.array(separations)[:, None]))
        return rows.assign(x=1 / (1 + np.exp(-rows.x)), true=true.ravel())

    monitor = Monitor(timestamp="at", score="x", target="true", metrics=["realized_roc_auc"], false_alarm_rate=1e-4)
    [row] = monitor.fit(scored(0, [1.3, 1.7, 2.1] * 4)).score(scored(12, [0.6])).to_frame().itertuples()
    assert row.status == "alert" and row.lower_threshold == pytest.approx(0.69, abs=0.01)
