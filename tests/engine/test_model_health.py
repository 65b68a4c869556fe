"""Losses of performance: pooled over chunks, and only losses."""

import numpy as np
import pandas as pd
import pytest

from drift_tasks import ConfigError, Monitor
from tests.engine.samples import MODEL, binary


def days(first, accuracies, n=200):
    random, day = np.random.default_rng(first), np.repeat(np.arange(len(accuracies)), n)
    target = random.integers(2, size=len(day))
    is_right = random.random(len(day)) < np.repeat(accuracies, n)
    at = pd.Timestamp("2026-01-01") + pd.to_timedelta(first + day, "D")
    return pd.DataFrame({"at": at, "target": target, "predicted": np.where(is_right, target, 1 - target)})


def judged(accuracies, n=200, **settings):
    monitor = Monitor(
        timestamp="at", prediction="predicted", target="target", metrics=["realized_accuracy"], **settings
    )
    return monitor.fit(days(0, [0.8] * 40, n)).score(days(40, accuracies, n)).to_frame()


def test_a_loss_that_no_day_proves_is_told_while_it_lasts():
    rows = judged([0.8] * 20 + [0.74] * 30 + [0.8] * 30)
    alerting = rows.index[rows.status == "alert"]
    assert 20 < alerting.min() < 32 and 47 < alerting.max() < 58 and len(alerting) > 20
    assert (rows.value < rows.lower_threshold).sum() < 8
    assert rows.note[alerting].str.contains(r"realized accuracy 0\.\d+ → 0\.7\d*, pooled over \d+ chunks").any()


def test_one_terrible_day_does_not_echo():
    rows = judged([0.8] * 10 + [0.2] + [0.8] * 20)
    assert list(rows.index[rows.status == "alert"]) == [10]


def test_a_steady_or_better_model_is_quiet():
    assert set(judged([0.8] * 200 + [0.97] * 10).status) == {"ok"}
    assert set(judged([0.97] * 3, threshold="std").status) == {"alert"}


@pytest.mark.parametrize(("worse_by", "alerts"), [("5%", True), (0.05, True), ("10 %", False)])
def test_worse_by_is_the_loss_that_matters(worse_by, alerts):
    rows = judged([0.74] * 10, n=5000, threshold={"worse_by": worse_by})
    assert set(rows.status) == {"alert" if alerts else "ok"}


@pytest.mark.parametrize("threshold", [{"worse_by": 5}, {"worse_by": "5%", "lower": 0.5}, {"worse_by": "a lot %"}])
def test_a_wrong_worse_by_is_refused(threshold):
    with pytest.raises(ConfigError, match="worse_by"):
        Monitor(threshold=threshold)


def test_worse_by_is_for_performance():
    with pytest.raises(ConfigError, match="takes no worse_by"):
        Monitor(metrics=[{"psi": {"threshold": {"worse_by": "5%"}}}]).fit(days(0, [0.8]))


def test_scores_that_fall_with_the_chance_are_estimated_and_watched_alike():
    score, old, new = MODEL["score"], binary(10_000), binary(4000, 1)

    def judge(flip, rows):
        baseline = Monitor(chunk={"size": 1000}, **MODEL).fit(old.assign(**{score: abs(flip - old[score])}))
        return baseline.score(rows.assign(**{score: abs(flip - rows[score])})).to_frame().set_index("metric")

    rising, falling = judge(0, new), judge(1, new)
    assert list(falling.value["estimated_accuracy"]) == pytest.approx(list(rising.value["estimated_accuracy"]))
    assert set(falling.status) == {"ok"}
    noise = new.assign(**{score: new[score].to_numpy()[::-1]})
    assert set(judge(1, noise).status["realized_roc_auc"]) == {"alert"}
