"""Real tables on which limits once grew until nothing could cross them."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from benchmarks import detection, hurt_model, real_tables
from drift_tasks import Monitor
from drift_tasks.config import Window
from drift_tasks.history import queries
from drift_tasks.history.store import History
from tests.support.pipeline import Pipeline


def alerts(baseline, rows):
    return baseline.score(rows).to_frame().query("status == 'alert'")


@pytest.mark.parametrize(("table", "caught", "false_alarms"), [("flights", 0.9, 0.08), ("births", 0.9, 0.03)])
def test_nine_faults_in_ten_are_caught(shared, table, caught, false_alarms):
    rows, tally = getattr(real_tables, table)(shared / "data"), detection.Tally()
    is_new = rows["at"] >= rows["at"][0].floor("D") + detection.REFERENCE_DAYS * detection.DAY
    frame, planted = detection.with_faults(rows, rows[is_new], seed=4)
    tally.add(*detection.ours(rows[~is_new], [frame]), frame, planted)
    assert tally.caught.total() >= caught * len(planted) and tally.with_false_alarm <= false_alarms * tally.untouched


def test_an_outage_and_half_a_week_in_the_reference_hide_no_loss(shared):
    rows = real_tables.occupancy(shared / "data")
    is_old = rows["at"] < rows["at"].quantile(0.8).floor("D")
    found = alerts(Monitor(timestamp="at", schedule="weekly").fit(rows[is_old]), rows[~is_old][::20])
    assert list(found.metric).count("row_count") == 3


def test_a_changed_unit_alerts_in_a_column_that_every_day_moves(shared):
    rows = real_tables.hotel(shared / "data")
    day = (rows["at"] - rows["at"].min()).dt.days
    broken = rows[day.between(56, 62)].assign(historical_adr=lambda rows: 100 * rows.historical_adr)
    found = alerts(Monitor(timestamp="at").fit(rows[day < 56]), broken)
    assert found.query("feature == 'historical_adr'").chunk_index.nunique() == 7


def test_summer_is_drift_after_six_months_from_december(shared):
    rows = real_tables.flights(shared / "data")[["at", "temp", "humid"]]
    rows["at"] = rows["at"].mask(rows["at"].dt.month == 12, rows["at"] - pd.DateOffset(years=1))
    baseline = Monitor(timestamp="at", schedule="monthly").fit(rows[rows["at"] < "2013-06-01"])
    found = alerts(baseline, rows[rows["at"].dt.month == 7]).query("feature == 'temp'")
    assert list(found.metric) == ["kolmogorov_smirnov"]


def test_a_long_fall_in_accuracy_alerts_without_a_pause(shared):
    rows = hurt_model.electricity(shared / "data")
    monthly = ((rows.score > 0.5) == rows.target).groupby(rows.day // 30).mean()
    bad = monthly.index[monthly < monthly[:2].mean() - 0.15]
    assert len(bad) >= 4
    assert {day for month in bad for day in range(30 * month + 7, 30 * month + 30)} <= hurt_model.alerting_days(rows)


@pytest.mark.slow
def test_the_long_fall_is_one_incident(shared, tmp_path):
    rows = hurt_model.electricity(shared / "data").assign(predicted=lambda rows: (rows.score > 0.5).astype(int))
    monthly = (rows.predicted == rows.target).groupby(rows.day // 30).mean()
    bad = rows["at"][(rows.day // 30).isin(monthly.index[monthly < monthly[:2].mean() - 0.15])].dt.tz_localize("UTC")
    start, end = (pd.Timestamp(one, tz="UTC") for one in ("1997-01-02", "1998-12-01"))
    model = {"features": [], "score": "score", "prediction": "predicted", "target": "target"}
    pipeline = Pipeline(tmp_path, reference={"start": "1996-11-07", "end": "1997-01-02"}, **model).write(rows)
    pipeline.run(0, span=Window(start.to_pydatetime(), end.to_pydatetime()))
    with History(pipeline.db_url) as history:
        losses = [one for one in queries.incidents(history) if one.name == "realized_performance"]
    [fall] = [one for one in losses if one.last_seen > bad.min() and one.first_seen < bad.max()]
    assert fall.first_seen <= bad.min() + pd.Timedelta(days=7) and fall.last_seen >= bad.max().floor("D")


def test_slow_sensors_keep_the_budget():
    alerting = 0
    for seed in range(4):
        values = lfilter([0.141], [1, -0.99], np.random.default_rng(seed).normal(size=(115_000, 3)), axis=0)
        rows = pd.DataFrame(values, columns=list("abc"))
        rows["at"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(rows.index * 86_400 / 500, "s")
        alerting += alerts(Monitor(timestamp="at").fit(rows[:15_000]), rows[15_000:]).chunk_index.nunique()
    assert alerting <= 0.01 * 4 * 200
