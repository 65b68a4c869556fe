"""Forecasts, probabilities, weights and rankings, against scikit-learn and brute force."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from drift_tasks import ConfigError, Monitor
from drift_tasks.config.parts import PERFORMANCE
from tests.engine.samples import (
    CLASSES,
    MODEL,
    MULTICLASS,
    RANKING,
    REGRESSION,
    alerts,
    binary,
    multiclass,
    one,
    ranking,
    regression,
    scored,
)

either_weighting = pytest.mark.parametrize("weight", [None, "w"])


def weighed(frame):
    """Uneven weights that go with a feature, and so with the errors."""
    return frame.assign(w=frame.b**2)


def values(make, roles, names, weight, **options):
    new = weighed(make(1000, 1))
    metrics = [{f"realized_{name}": options} for name in names]
    rows = scored(weighed(make(2000)), new, metrics=metrics, weight=weight, **roles)
    return new, new.w if weight else None, {name: one(rows, f"realized_{name}").value for name in names}


@either_weighting
def test_a_regressions_measures(weight):
    measures = {
        "mae": sk.mean_absolute_error,
        "mape": sk.mean_absolute_percentage_error,
        "mse": sk.mean_squared_error,
        "rmse": sk.root_mean_squared_error,
        "msle": sk.mean_squared_log_error,
        "rmsle": sk.root_mean_squared_log_error,
        "bias": lambda true, predicted, sample_weight: np.average(predicted - true, weights=sample_weight),
        "wape": lambda true, predicted, **w: (
            sk.mean_absolute_error(true, predicted, **w) / sk.mean_absolute_error(true, 0 * true, **w)
        ),
    }
    new, w, found = values(regression, REGRESSION, measures, weight)
    assert found == pytest.approx({name: f(new.true, new.predicted, sample_weight=w) for name, f in measures.items()})


@either_weighting
def test_a_binary_models_measures(weight):
    of_scores = {
        "roc_auc": sk.roc_auc_score,
        "average_precision": sk.average_precision_score,
        "log_loss": sk.log_loss,
        "brier_score": sk.brier_score_loss,
    }
    of_classes = {name: getattr(sk, f"{name}_score") for name in ("accuracy", "precision", "recall", "f1")}
    new, w, found = values(binary, MODEL, of_scores | of_classes, weight)
    expected = {name: f(new.true, new.score, sample_weight=w) for name, f in of_scores.items()}
    expected |= {name: f(new.true, new.predicted, sample_weight=w) for name, f in of_classes.items()}
    assert found == pytest.approx(expected)


@either_weighting
def test_a_multiclass_models_measures(weight):
    new, w, found = values(multiclass, MULTICLASS, ["log_loss", "brier_score", "f1"], weight)
    chances = new[[f"p_{name}" for name in CLASSES]]
    assert found == pytest.approx(
        {
            "log_loss": sk.log_loss(new.true, chances, sample_weight=w),
            "brier_score": sk.brier_score_loss(new.true, chances, sample_weight=w),
            "f1": sk.f1_score(new.true, new.predicted, average="macro", sample_weight=w),
        }
    )


def test_calibration_error_is_the_mean_gap_of_the_calibration_curve():
    new, _, found = values(binary, MODEL, ["calibration_error"], None, bins=5)
    happened, claimed = calibration_curve(new.true, new.score, n_bins=5, strategy="uniform")
    rows = np.bincount(np.linspace(0, 1, 6)[1:-1].searchsorted(new.score))
    assert found["calibration_error"] == pytest.approx(np.average(abs(happened - claimed), weights=rows))


@pytest.mark.parametrize(("make", "roles"), [(binary, MODEL), (multiclass, MULTICLASS)])
def test_a_weight_of_three_is_three_rows_in_every_measure_of_a_classifier(make, roles):
    size = make(100).true.nunique()
    others = ("bias", "wape", "mae", "mape", "mse", "msle", "ndcg", "mrr", "_at_k")
    names = sorted(name for name in PERFORMANCE if not name.endswith(others))
    metrics = [{name: {"matrix": np.eye(size).tolist()} if "business" in name else {}} for name in names]
    frames = [make(600, seed).assign(w=lambda rows: np.digitize(rows.b, [0.4, 1, 2])) for seed in (0, 1)]
    settings = {"chunk": {"count": 1}, "metrics": metrics, "features": ["a"], **roles}
    repeated = scored(*(frame.loc[frame.index.repeat(frame.w)] for frame in frames), **settings)
    np.testing.assert_allclose(scored(*frames, weight="w", **settings).value, repeated.value)


@pytest.mark.parametrize("features", [["a", "b"], ["a", "b", "w"]])
def test_an_estimated_loss_is_weighted(features):
    old, new = weighed(regression(5000)), weighed(regression(3000, 1))
    rows = scored(old, new, 3000, weight="w", features=features, metrics=["estimated_mae"], **REGRESSION)
    expected = np.average(np.sqrt(2 / np.pi * new.b), weights=new.w)
    assert one(rows, "estimated_mae").value == pytest.approx(expected, rel=0.15)
    assert expected > 1.4 * abs(new.true - new.predicted).mean()


def test_rows_without_a_usable_weight_are_left_out_and_counted():
    new = weighed(regression(1000, 1))
    new.loc[:3, "w"] = [np.nan, -1, 0, np.inf]
    row = one(scored(weighed(regression(2000)), new, weight="w", **REGRESSION), "realized_mae")
    assert row.value == pytest.approx(sk.mean_absolute_error(new.true[4:], new.predicted[4:], sample_weight=new.w[4:]))
    assert (row.n_rows, row.note) == (996, "4 rows without a positive weight left out")


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (regression, {"metrics": ["realized_bias", "realized_wape", "realized_mae"], **REGRESSION}),
        (binary, {"metrics": ["realized_brier_score", "realized_log_loss", "realized_roc_auc"], **MODEL}),
        (ranking, {"metrics": ["realized_ndcg", "realized_mrr", "realized_recall_at_k"], **RANKING}),
    ],
)
def test_sampling_errors_match_the_spread_of_weighted_chunks(make, settings):
    old, new = (make(n, n).assign(w=lambda rows: rows.b) for n in (20_000, 75_000))
    rows = scored(old, new, 500, weight="w", **settings)
    found = rows.groupby("metric").agg({"value": "std", "sampling_error": "mean"})
    np.testing.assert_allclose(found.sampling_error, found.value, rtol=0.2, atol=1e-9)
    assert not alerts(rows)


@pytest.mark.parametrize(("factor", "side"), [(1.02, "too high"), (0.98, "too low")])
def test_a_leaning_forecast_says_to_which_side_by_default(factor, side):
    new = regression(1000, 1)
    row = one(scored(regression(6000), new.assign(true=new.true / factor), **REGRESSION), "realized_bias")
    assert row.status == "alert" and row.note.startswith(f"predictions are {side} by")


def test_a_forecast_of_births_that_runs_too_high_alerts_without_a_break_and_says_so(shared):
    rows = pd.read_parquet(shared / "data" / "births.parquet", filters=[("year", "in", [1974, 1975])])
    rows = rows.sort_values("date")[["date", "state", "births"]]
    rows["forecast"] = sum(rows.groupby("state").births.shift(7 * weeks) for weeks in (1, 2, 3, 4)) / 4
    monitor = Monitor(timestamp="date", prediction="forecast", target="births", features=[])
    baseline, new = monitor.fit(rows.query("'1975-01' < date < '1975-04'")), rows.query("'1975-04' < date < '1975-07'")
    assert ("realized_bias", "") not in alerts(baseline.score(new).to_frame())
    found = baseline.score(new.assign(forecast=1.08 * new.forecast)).to_frame().query("status == 'alert'")
    says_so = found.note.str.contains("too high").groupby(found.chunk_index).any()
    assert says_so.iloc[0] and set(range(7, 91)) <= set(says_so.index[says_so])


def test_scores_that_keep_their_order_but_not_their_level():
    metrics = ["realized_roc_auc", "realized_calibration_error", "realized_brier_score"]
    new = binary(2000, 1)
    rows = scored(binary(12_000), new.assign(score=new.score / 3), 2000, metrics=metrics, **MODEL)
    assert alerts(rows) == {(metric, "") for metric in metrics[1:]}


def test_small_chunks_have_more_calibration_error_and_do_not_alert():
    def calibrated(n, seed):
        return binary(n, seed).assign(score=lambda rows: rows.score ** (1 / 1.5))

    baseline = Monitor(chunk={"count": 100}, metrics=["realized_calibration_error"], **MODEL).fit(
        calibrated(200_000, 0)
    )
    rows = baseline.score(calibrated(5000, 1)).to_frame()
    assert rows.value.mean() > 4 * baseline.reference.to_frame().value.mean() and not alerts(rows)


def test_points_are_no_probabilities():
    new = binary(1000, 1).assign(score=lambda rows: 100 * rows.score)
    row = one(scored(binary(3000), new, metrics=["realized_log_loss"], **MODEL), "realized_log_loss")
    assert row.status == "no_data" and "not probabilities" in row.note


@either_weighting
@pytest.mark.parametrize("k", [None, 3])
def test_ndcg(weight, k):
    new, w, found = values(ranking, RANKING, ["ndcg"], weight, k=k)
    true, score = (new[name].to_numpy().reshape(-1, 10) for name in ("true", "score"))
    w = w.to_numpy().reshape(-1, 10).mean(axis=1) if weight else None
    assert found["ndcg"] == pytest.approx(sk.ndcg_score(true, score, k=k, sample_weight=w))


@pytest.mark.parametrize("k", [1, 3, 9])
def test_ties_count_as_the_mean_over_all_their_orders(k):
    random = np.random.default_rng(k)
    queries = np.repeat(np.arange(60), random.integers(1, 6, 60))
    new = pd.DataFrame({"query": queries, "score": random.integers(3, size=len(queries))})
    new = new.assign(true=random.random(len(new)) < 0.4).sample(frac=1, random_state=0)

    def by_hand(rows):
        orders = [
            sorted(order, key=lambda row: -row[0]) for order in permutations(zip(rows.score, rows.true, strict=True))
        ]
        hits = np.array(orders)[:, :k, 1]
        first = np.where(hits.any(axis=1), 1 / (hits.argmax(axis=1) + 1), 0)
        return first.mean(), hits.sum(axis=1).mean() / k, hits.sum(axis=1).mean() / (rows.true.sum() or np.nan)

    names = ["realized_mrr", "realized_precision_at_k", "realized_recall_at_k"]
    rows = scored(new, new, metrics=[{name: {"k": k}} for name in names], **RANKING)
    expected = np.nanmean([by_hand(rows) for _, rows in new.groupby("query")], axis=0)
    np.testing.assert_allclose([one(rows, name).value for name in names], expected)


def test_a_query_counts_once_all_its_rows_have_labels():
    new = ranking(1000, 1)
    late = new.assign(true=new.true.mask((new.index < 200) & (new.true == 0)))
    row = one(scored(ranking(3000), late, **RANKING), "realized_ndcg")
    assert row.value == one(scored(ranking(3000), new[200:], **RANKING), "realized_ndcg").value
    assert row.n_rows == 800 and "groups left out" in row.note


def test_a_worse_ranker_alerts_by_default_and_the_query_is_no_feature():
    new = ranking(2000, 1)
    rows = scored(
        ranking(12_000), new.assign(score=new.score.sample(frac=1, random_state=0).to_numpy()), 2000, **RANKING
    )
    assert alerts(rows) >= {("realized_ndcg", ""), ("realized_mrr", "")} and "query" not in set(rows.feature)


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"problem": "ranking", "score": "s"}, "needs group"),
        ({"problem": "binary", "group": "q", "score": "s"}, "group is for a ranking"),
        ({"group": "q"}, "needs score"),
    ],
)
def test_a_ranking_that_lacks_a_role_is_refused(settings, told):
    with pytest.raises(ConfigError, match=told):
        Monitor(**settings)
