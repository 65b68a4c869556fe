import numpy as np
import pandas as pd
import pytest
from scipy import stats

from drift_tasks import Monitor
from drift_tasks.engine.thresholds.advice import advise
from tests.engine.samples import MODEL, NUMERIC_DRIFT, alerts, binary, by_day, features, one, scored


def days(random, count, rows=1000, wobble=0.0, shift=0.0, columns=10):
    means = np.repeat(wobble * random.standard_normal((count, columns)), rows, axis=0)
    means[:, 0] += shift
    return pd.DataFrame(means + random.standard_normal(means.shape)).add_prefix("x")


def share_alerting(trials, rows=1000, wobble=0.0, shift=0.0, **settings):
    found = []
    for random in map(np.random.default_rng, range(trials)):
        old, new = days(random, 10, wobble=wobble), days(random, 25, rows, wobble, shift)
        frame = scored(by_day(old, 1000), by_day(new, rows), timestamp="time", **settings).query(
            "metric != 'row_count'"
        )
        found.append((frame.status == "alert").groupby(frame.chunk_index).any().mean())
    return np.mean(found)


@pytest.mark.parametrize("case", [{}, {"rows": 300}, {"wobble": 0.1}, {"metrics": [*NUMERIC_DRIFT, "mean", "std"]}])
def test_the_false_alarm_budget_holds(case):
    assert share_alerting(12, **case) <= 0.02


@pytest.mark.parametrize("case", [{}, {"rows": 300}, {"wobble": 0.1}])
def test_a_tripled_budget_would_show(case):
    """At 1 %, so few days have too few alerts to tell."""
    assert share_alerting(12, false_alarm_rate=0.15, **case) < 0.1 < share_alerting(12, false_alarm_rate=0.45, **case)


def test_plain_thresholds_do_not_hold_it():
    assert share_alerting(4, threshold="std") > 0.2


def test_a_larger_budget_is_spent():
    assert 0.05 < share_alerting(8, false_alarm_rate=0.3, metrics=["kolmogorov_smirnov"]) <= 0.3


@pytest.mark.parametrize("metric", [*NUMERIC_DRIFT, "mean", "median"])
def test_a_shift_is_caught(metric):
    assert share_alerting(2, shift=0.3, metrics=[metric]) >= 0.9


def test_a_trifling_shift_in_a_huge_chunk_is_below_the_floor():
    random = np.random.default_rng(0)
    old, new = days(random, 4, 500_000, columns=1), days(random, 1, 500_000, shift=0.025, columns=1)
    assert not alerts(scored(old, new, size=500_000))
    assert alerts(scored(old, new, size=500_000, min_effect=0))


def test_one_restless_column_does_not_blunt_the_others():
    random = np.random.default_rng(0)
    old, new = days(random, 10), days(random, 1)
    old["x9"] += np.repeat(random.standard_normal(10), 1000)
    limits = scored(old, new, metrics=["kolmogorov_smirnov"]).set_index("feature").upper_threshold
    assert limits.x9 > 0.7 and limits.drop("x9").max() < 0.1


def test_a_stuck_sensor_alerts_however_much_days_differ():
    old = days(np.random.default_rng(0), 30, 24, wobble=1, columns=1)
    rows = scored(old, pd.DataFrame({"x0": [1.0] * 24}), size=24)
    assert one(rows, "kolmogorov_smirnov", "x0").note.startswith("stuck at 1")
    assert not alerts(scored(old, old[:24] / 2 + 1, size=24))


def test_the_reconstruction_band_covers_three_sd():
    plain, ours = (
        scored(features(10_000), features(1000, 1), metrics=["reconstruction_error"], threshold=rule).iloc[0]
        for rule in ("std", "calibrated")
    )
    assert ours.lower_threshold <= plain.lower_threshold < plain.upper_threshold <= ours.upper_threshold


def test_a_metric_may_have_a_threshold_of_its_own():
    metrics = [{"mean": {"threshold": {"upper": 0.5}}}, {"chi2": {"threshold": "std"}}]
    rows = scored(features(5000), features(1000, 1), metrics=metrics)
    assert alerts(rows) == {("mean", "b")}
    assert one(rows, "mean", "b").upper_threshold == 0.5 and np.isnan(one(rows, "chi2", "kind").upper_threshold)


@pytest.mark.parametrize(
    ("change", "metric", "feature", "told"),
    [
        (lambda rows: rows.assign(b=rows.b * 2), "kolmogorov_smirnov", "b", r"median (1|0\.9)\S* → [12]\."),
        (lambda rows: rows.assign(a=rows.a * 2), "kolmogorov_smirnov", "a", r"5th percentile -?1\.6\d → -?3\."),
        (lambda rows: rows.replace({"kind": {"z": "w"}}), "unseen_rate", "kind", r'new category "w", \S+ % of rows'),
        (lambda rows: rows.replace({"kind": {"z": "y"}}), "chi2", "kind", r'"z" \S+ % → 0 %'),
    ],
)
def test_an_alert_says_what_changed(change, metric, feature, told):
    row = one(scored(features(10_000), change(features(1000, 1))), metric, feature)
    assert row.status == "alert" and row.severity > 1
    assert pd.Series([row.note]).str.count(told).item(), row.note


def test_features_are_ranked_by_alerts_and_by_correlation():
    new = binary(8000, 1)
    harm = np.repeat(np.linspace(0, 0.4, 8), 1000)
    new["b"] += harm
    new["true"] = new.true.where(np.random.default_rng(0).random(8000) > harm, 1 - new.true)
    baseline = Monitor(chunk={"size": 1000}, **MODEL).fit(binary(10_000))
    results = baseline.score(new)
    assert results.rank().feature[0] == "b"
    rows, old = results.to_frame(), baseline.reference.to_frame()
    change = rows.query("metric == 'realized_f1'").value - old.query("metric == 'realized_f1'").value.mean()
    expected = stats.pearsonr(rows.query("metric == 'kolmogorov_smirnov' and feature == 'b'").value, change.abs())
    best = results.rank("performance", "realized_f1").iloc[0]
    assert (best.feature, best.correlation, best.p_value) == ("b", *map(pytest.approx, expected))
    assert "b, chunk 7: median" in repr(results) and "10,000 rows in 10 chunks" in repr(baseline)


def test_the_advised_shift_is_caught_about_nine_times_in_ten():
    random = np.random.default_rng(0)
    baseline = Monitor(chunk={"size": 1000}).fit(days(random, 30))
    advice = advise(baseline)
    rows = baseline.score(days(random, 200, shift=advice.smallest_shift)).to_frame()
    assert (advice.usual_rows, advice.reference_chunks, advice.alerting_reference_chunks) == (1000, 30, 0)
    assert 0.8 < rows.query("feature == 'x0' and severity > 1").chunk_index.nunique() / 200 < 0.98
