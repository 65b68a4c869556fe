"""Performance metrics against scikit-learn, and standard errors against resampling."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sklearn.isotonic import IsotonicRegression

from drift_tasks import ConfigError, Monitor
from drift_tasks.engine.problems import curves
from tests.engine.samples import (
    CLASSES,
    MODEL,
    MULTICLASS,
    REGRESSION,
    alerts,
    binary,
    features,
    multiclass,
    one,
    regression,
    scored,
)

SHARES = ["roc_auc", "average_precision", "accuracy", "precision", "recall", "specificity", "f1"]
LOSSES = ["mae", "mape", "mse", "rmse", "msle", "rmsle"]


def realized(measures, classes=0):
    worth = {"matrix": (np.arange(classes**2).reshape(classes, classes) % 3 - 1).tolist()}
    extra = [{"realized_business_value": worth}, {"realized_confusion_matrix": {"normalize": "true"}}]
    return [f"realized_{name}" for name in measures] + (extra if classes else [])


@pytest.mark.parametrize("block", [7, 500_000])
def test_areas_match_scikit_learn_for_observed_and_expected_outcomes(monkeypatch, block):
    monkeypatch.setattr(curves, "_BAND_ROWS", block)
    random = np.random.default_rng(0)
    score, chance = random.integers(30, size=500) / 30, random.random(500)
    both = np.repeat([1, 0], 500), np.tile(score, 2)
    for positive in (chance, chance < score):
        weights = np.append(positive, 1 - positive)
        expected = [area(*both, sample_weight=weights) for area in (sk.roc_auc_score, sk.average_precision_score)]
        assert curves.areas(score, positive) == pytest.approx(expected)


@pytest.mark.parametrize("normalize", [None, "true", "pred", "all"])
def test_the_confusion_matrix_matches_scikit_learn(normalize):
    new = multiclass(1000, 1)
    rows = scored(
        multiclass(3000), new, metrics=[{"realized_confusion_matrix": {"normalize": normalize}}], **MULTICLASS
    )
    assert list(rows.feature) == [f"true_{a}_pred_{b}" for a in CLASSES for b in CLASSES]
    np.testing.assert_allclose(rows.value, sk.confusion_matrix(new.true, new.predicted, normalize=normalize).ravel())


def test_an_absent_class_is_left_out_of_the_mean():
    new = multiclass(1000, 1).query("true != 'van'").assign(predicted=lambda rows: rows.true)
    rows = scored(multiclass(3000), new, metrics=["realized_f1", "realized_roc_auc"], **MULTICLASS)
    assert one(rows, "realized_f1").value == 1
    areas = [sk.roc_auc_score(new.true == name, new[f"p_{name}"]) for name in CLASSES[:2]]
    assert one(rows, "realized_roc_auc").value == pytest.approx(np.mean(areas))
    assert rows.note.str.contains("2 of 3 classes").all()


def test_business_value_needs_no_more_than_one_kind_of_outcome():
    new = binary(1000, 1).assign(true=0, predicted=0)
    for per_prediction, expected in ((False, 5000), (True, 5)):
        metric = {"realized_business_value": {"matrix": [[5, -10], [-50, 50]], "per_prediction": per_prediction}}
        assert scored(binary(3000), new, metrics=[metric], **MODEL).value.item() == expected


def test_estimates_use_an_isotonic_calibration_and_skip_missing_rows():
    old, new = binary(5000), binary(1000, 1)
    old.loc[:9, "score"], old.loc[10:19, "true"], new.loc[:4, "score"] = np.nan, np.nan, np.nan
    row = one(scored(old, new, metrics=["estimated_accuracy"], **MODEL), "estimated_accuracy")
    chance = IsotonicRegression(out_of_bounds="clip").fit(old.score[20:], old.true[20:]).predict(new.score[5:])
    assert row.value == pytest.approx(np.where(new.predicted[5:], chance, 1 - chance).mean())
    assert "5 rows without" in row.note


def test_estimates_follow_a_shift_of_the_inputs_without_labels():
    new = binary(20_000, 1).query("abs(a - 0.35) < 0.4")[:3000]
    rows = scored(binary(15_000), new, size=3000, **MODEL)
    assert one(rows, "estimated_accuracy").value == pytest.approx(one(rows, "realized_accuracy").value, abs=0.03)
    assert ("estimated_accuracy", "") in alerts(rows)


def test_the_weighted_estimator_sees_miscalibration_in_a_growing_group():
    def frame(n, share, seed):
        rows, random = binary(n, seed), np.random.default_rng([seed, 2])
        odd = random.random(n) < share
        return rows.assign(kind=np.where(odd, "odd", "usual"), true=rows.true.mask(odd, random.integers(2, size=n)))

    errors = {}
    for estimator in ("plain", "weighted"):
        settings = {"metrics": ["realized_accuracy", "estimated_accuracy"], "estimator": estimator, **MODEL}
        errors[estimator] = np.ptp(scored(frame(15_000, 0.1, 0), frame(3000, 0.7, 1), size=3000, **settings).value)
    assert errors["plain"] > 0.1 and errors["weighted"] < 0.04


def test_a_loss_estimate_says_when_it_extrapolates():
    new = regression(2000, 1)
    new.loc[1000:, "b"] += 100
    rows = scored(regression(5000), new, metrics=["estimated_mae", "realized_mae"], **REGRESSION)
    usual, far = (one(rows, "estimated_mae", chunk_index=chunk) for chunk in (0, 1))
    assert usual.value == pytest.approx(one(rows, "realized_mae", chunk_index=0).value, rel=0.1)
    assert usual.note == "" and "outside the reference's range" in far.note


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (binary, {"metrics": realized(SHARES, 2), **MODEL}),
        (multiclass, {"metrics": realized(SHARES, 3), **MULTICLASS}),
        (regression, {"metrics": realized(LOSSES), **REGRESSION}),
        (features, {"metrics": ["mean", "median", "std", "sum", "missing_rate", "reconstruction_error"]}),
    ],
)
def test_standard_errors_are_within_a_tenth_of_the_resampled_spread(make, settings):
    reference = make(30_000)
    if make is features:
        reference = reference.mask(np.random.default_rng(3).random(reference.shape) < 0.05)
    rows = scored(reference, reference.sample(800_000, replace=True, random_state=0), **settings)
    found = rows.groupby(["metric", "feature"]).agg(spread=("value", "std"), error=("sampling_error", "mean"))
    found = found.drop("sum", errors="ignore")  # its error is for a fixed number of values, which nulls make vary
    assert dict(found.error) == pytest.approx(dict(found.spread), rel=0.1)
    assert rows[rows.status == "alert"].chunk_index.nunique() <= 0.015 * 800


def test_a_coin_flip_needs_600_rows_for_accuracy():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"true": random.integers(2, size=50_000), "score": random.random(50_000)})
    frame["predicted"] = frame.score.round()
    baseline = Monitor(metrics=realized(["accuracy", "recall", "f1", "roc_auc"]), **MODEL).fit(frame)
    sizes = baseline.min_chunk_sizes
    assert (sizes["realized_accuracy"], sizes["realized_f1"], sizes["realized_roc_auc"]) == (600, 900, 800)
    row = one(baseline.score(frame[:5000]).to_frame(), "realized_accuracy", chunk_index=0)
    assert (row.status, row.note) == ("ok", "small chunk: at least 600 rows are recommended")


def test_metrics_that_lack_a_role_are_refused_together():
    with pytest.raises(ConfigError) as error:
        Monitor(metrics=["realized_roc_auc", "estimated_mae"], prediction="predicted", target="true").fit(binary(100))
    assert "realized_roc_auc needs score" in str(error.value) and "needs a regression" in str(error.value)
