"""A second model is rolled out to half the rows on day 2, and to all on day 6."""

import numpy as np
import pandas as pd
import pytest

from drift_tasks import Baseline, Monitor
from drift_tasks.config import Window
from drift_tasks.errors import ConfigError
from tests.support.pipeline import MODEL, assert_same_results, day, loans, on_days

SETTINGS = {"version": "model", **MODEL}


def rollout(last=12, noise=0.0):
    """The second model's scores are on another scale. With noise, it is also worse."""
    frame, random = loans(last=last, rows_a_day=600), np.random.default_rng(1)
    is_new = (frame["at"] >= day(6)) | ((frame["at"] >= day(2)) & (random.random(len(frame)) < 0.5))
    chance = np.where(random.random(len(frame)) < noise, random.random(len(frame)), frame.y_score)
    frame.loc[is_new, "y_pred"] = (chance[is_new] > 0.5).astype(int)
    frame.loc[is_new, "y_score"] = chance[is_new] ** 2 / 5
    return frame.assign(model=np.where(is_new, "v2", "v1"))


def fitted(frame, **settings):
    monitor = Monitor(timestamp="at", features=["amount", "age"], **SETTINGS | settings)
    return monitor.fit(frame[frame["at"] < day(0)])


def alerts(rows):
    return set(rows.query("status == 'alert'")[["segment", "metric"]].itertuples(index=False, name=None))


def test_shares_of_a_backfill_learn_the_normal_that_one_task_learns(make):
    single = make(rollout(), **SETTINGS)
    fanned = make(**single.settings)
    single.run(0, 11, notify=False)
    fanned.fan_out(0, 11, notify=False)
    assert_same_results(fanned, single)


def test_rescaled_scores_page_nobody_and_the_next_fault_does(make):
    frame = rollout()
    frame.loc[on_days(frame, 11), "y_score"] /= 3
    pipeline = make(frame, **SETTINGS)
    pipeline.run(0, 10)
    assert not pipeline.messages() and not alerts(pipeline.frame())
    for metric, feature in [("kolmogorov_smirnov", "y_score"), ("estimated_roc_auc", "")]:
        own = pipeline.frame(segment="model=v2", metric=metric, feature=feature)
        assert own.status.tolist() == ["no_data"] * 7 + ["ok"] * 2
    assert pipeline.frame(segment="model=v1", metric="realized_roc_auc").status.tolist() == ["ok"] * 6

    pipeline.live(11)
    [digest] = pipeline.digests()
    assert "y_score" in digest["text"] and "model=v2" in digest["text"]

    backwards = make(frame, **SETTINGS)
    backwards.run(10, 11)
    backwards.run(0, 9)
    assert_same_results(pipeline, backwards)


def test_a_worse_model_is_reported_on_its_first_day(make):
    pipeline = make(rollout(last=3, noise=0.6), **SETTINGS)
    pipeline.live(2)
    found = alerts(pipeline.frame())
    assert ("model=v2", "realized_roc_auc") in found and not any(segment == "model=v1" for segment, _ in found)
    assert "model=v2" in pipeline.digests()[0]["text"]


def test_without_version_the_same_rollout_alerts():
    frame = rollout(last=4)
    assert ("", "realized_roc_auc") in alerts(fitted(frame, version=None).score(frame[on_days(frame, 3)]).to_frame())


def test_a_version_learns_its_normal_in_python():
    frame = rollout(last=11)
    baseline = fitted(frame).with_versions(frame[on_days(frame, 2, 8)])
    results = Baseline.from_bytes(baseline.to_bytes()).score(frame[on_days(frame, 9, 10)])
    own = results.to_frame().query("segment == 'model=v2'")
    assert set(own.status) == {"ok"} and {"estimated_roc_auc", "kolmogorov_smirnov"} <= set(own.metric)


def test_versions_stand_side_by_side():
    from sklearn.metrics import roc_auc_score

    frame = rollout(last=3, noise=0.5)
    rows = frame[on_days(frame, 2)]
    found = fitted(frame).score(rows).versions().set_index("version")
    for version, own in rows.groupby("model"):
        assert found.n_rows[version] == len(own)
        assert found.realized_roc_auc[version] == pytest.approx(roc_auc_score(own.repaid, own.y_score))
    with pytest.raises(ConfigError, match="has no version"):
        fitted(frame, version=None).score(rows).versions()


def test_a_missing_version_column_is_an_error_and_no_rows_are_no_data():
    frame = rollout(last=1)
    baseline, rows = fitted(frame), frame[on_days(frame, 0)]
    errors = baseline.score(rows.drop(columns="model")).to_frame().query("status == 'error'")
    assert set(errors.note) == {"column 'model' is missing."}
    assert set(baseline.score(rows[:0], window=Window(day(0), day(1))).to_frame().status) == {"no_data"}


def test_late_labels_judge_a_version_and_give_it_estimates(make):
    frame = rollout(last=17, noise=0.6)
    labels = frame[["id", "repaid"]].assign(came=frame["at"] + pd.Timedelta(days=8))
    settings = {"labels_frame": labels, "labels": {"key": "id", "timestamp": "came"}, **SETTINGS}
    pipeline = make(frame.drop(columns="repaid"), **settings)
    pipeline.run(0, 9)
    assert not alerts(pipeline.frame())
    pipeline.run(10, 16)
    assert ("model=v2", "realized_roc_auc") in alerts(pipeline.frame())
    estimates = pipeline.frame(segment="model=v2", metric="estimated_roc_auc")
    assert estimates.status.tolist() == ["no_data"] * 14 + ["ok"]


@pytest.mark.parametrize(
    "settings",
    [
        {"reference": {"rolling": 10}},
        {"segments": ["region"], "reference": {"start": day(-14), "end": day(0), "by_weekday": True}},
    ],
)
def test_a_rollout_is_quiet_under_other_references(make, settings):
    pipeline = make(rollout(last=9), **SETTINGS, **settings)
    pipeline.run(1, 8)
    assert not alerts(pipeline.frame()) and "error" not in set(pipeline.frame().status)
    assert pipeline.frame(segment="model=v2", metric="realized_roc_auc").status.tolist() == ["ok"] * 7
