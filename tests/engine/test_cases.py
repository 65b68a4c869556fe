"""Ordinary inputs that break drift tools, each with its right answer."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats
from sklearn.metrics import accuracy_score, mean_absolute_percentage_error

from drift_tasks import DataError, Monitor
from tests.engine.samples import (
    CATEGORY_DRIFT,
    CLASSES,
    MODEL,
    MULTICLASS,
    NUMERIC_DRIFT,
    REGRESSION,
    alerts,
    binary,
    by_day,
    features,
    multiclass,
    one,
    regression,
    scored,
)

OF_COLUMNS = sorted({*NUMERIC_DRIFT, *CATEGORY_DRIFT, "missing_rate", "unseen_rate", "out_of_range_rate"})
OF_COLUMNS += ["mean", "median", "std", "sum"]
EVERYTHING = [*OF_COLUMNS, "reconstruction_error"]
PERFORMANCE = [f"{kind}_{name}" for kind in ("realized", "estimated") for name in ("roc_auc", "f1", "recall")]


def test_a_small_chunk_without_drift_gets_a_note_and_no_alert():
    rows = scored(features(9000), features(100, 1), size=900, metrics=EVERYTHING)
    assert not alerts(rows)
    assert "at least 500 rows" in one(rows, "kolmogorov_smirnov", "a").note


@pytest.mark.parametrize("threshold", ["calibrated", "std"])
@pytest.mark.parametrize("extra", [1, 3])
def test_a_tiny_remainder_is_noted_and_leaves_thresholds_alone(threshold, extra):
    reference, analysis = features(10_000 + extra), features(1000 + extra, 1)
    settings = {"metrics": ["kolmogorov_smirnov", "mean", "reconstruction_error"], "threshold": threshold}
    rows, clean = scored(reference, analysis, **settings), scored(reference[:10_000], analysis, **settings)
    tail = rows[rows.chunk_index == 1]
    assert (tail.n_rows == extra).all() and tail.note.str.contains("small chunk").all() and not alerts(tail)
    full = rows.chunk_index == 0
    np.testing.assert_allclose(rows.upper_threshold[full], clean.upper_threshold[full], rtol=0.05)


def test_one_wild_reference_value_hides_no_shift():
    reference, analysis = features(10_000)[["a"]], features(1000, 1)[["a"]] + 2
    reference.loc[17, "a"] = 1e9
    rows = scored(reference, analysis, metrics=NUMERIC_DRIFT)
    assert one(rows, "kolmogorov_smirnov", "a").value == pytest.approx(0.68, abs=0.03)
    assert alerts(rows) == {(metric, "a") for metric in NUMERIC_DRIFT}
    assert not alerts(scored(reference, analysis - 2, metrics=NUMERIC_DRIFT))


def test_infinities_are_counted_and_the_finite_values_scored():
    reference, analysis = features(5000), features(1000, 1)
    reference.loc[[3, 4], "a"], analysis.loc[[5, 6, 7], "a"] = [np.inf, -np.inf], [np.inf, np.inf, -np.inf]
    baseline = Monitor(chunk={"size": 1000}, metrics=EVERYTHING).fit(reference)
    rows = baseline.score(analysis).to_frame()
    finite = [frame.a[np.isfinite(frame.a)] for frame in (reference, analysis)]
    assert one(rows, "kolmogorov_smirnov", "a").value == pytest.approx(stats.ks_2samp(*finite).statistic)
    assert one(rows, "mean", "a").value == pytest.approx(finite[1].mean())
    assert "3 infinite values" in one(rows, "kolmogorov_smirnov", "a").note
    assert "2 infinite values" in one(baseline.reference.to_frame(), "mean", "a", chunk_index=0).note
    assert (rows.status == "ok").all()


@pytest.mark.parametrize(("name", "drift"), [("a", "kolmogorov_smirnov"), ("kind", "chi2")])
def test_an_all_null_column_is_no_data_and_a_missing_rate_alert(name, drift):
    analysis = features(1000, 1)
    rows, clean = (scored(features(10_000), new) for new in (analysis.assign(**{name: None}), analysis))
    assert one(rows, drift, name).status == "no_data"
    assert one(rows, "missing_rate", name).status == "alert"
    assert one(rows, "missing_rate", name).note.startswith("nulls 0 % → 100 %")
    pd.testing.assert_frame_equal(rows[rows.feature == "b"], clean[clean.feature == "b"])


@pytest.mark.parametrize("threshold", ["calibrated", "std"])
def test_an_all_null_reference_chunk_leaves_thresholds_to_the_others(threshold):
    reference, analysis = features(10_000)[["a"]], features(1000, 1)[["a"]]
    gappy = reference.assign(a=reference.a.mask(reference.index < 1000))
    settings = {"metrics": [*NUMERIC_DRIFT, "mean"], "threshold": threshold}
    rows, without = scored(gappy, analysis, **settings), scored(reference[1000:], analysis, **settings)
    np.testing.assert_allclose(rows.upper_threshold, without.upper_threshold)


@pytest.mark.parametrize("threshold", ["calibrated", "std"])
def test_a_constant_that_stays_constant_never_alerts(threshold):
    frame = pd.DataFrame({"a": [0.1] * 5000, "kind": "x"})
    rows = scored(frame, frame[:1000], metrics=EVERYTHING, threshold=threshold)
    assert list(rows[rows.status != "ok"].note) == []
    assert (rows[rows.metric.isin(NUMERIC_DRIFT + CATEGORY_DRIFT)].value == 0).all()
    assert list(rows.p_value.dropna()) == [1, 1]


@pytest.mark.parametrize("threshold", ["calibrated", "std"])
def test_a_constant_that_moves_alerts(threshold):
    metrics = ["kolmogorov_smirnov", "jensen_shannon", "hellinger"]
    old, new = pd.DataFrame({"a": [0.0] * 5000}), pd.DataFrame({"a": [0.4] * 1000})
    rows = scored(old, new, metrics=metrics, threshold=threshold)
    assert list(rows.value) == pytest.approx([1, 1, 1])
    assert (rows.status == "alert").all() and rows.note.str.contains("stuck at 0.4").all()


RETYPED = {
    "Int64": lambda column: column.astype("Int64"),
    "Float64": lambda column: column.astype("Float64"),
    "uint8": lambda column: column.astype("uint8"),
    "Arrow": lambda column: column.astype(pd.ArrowDtype(pa.array(column).type)),
    "Decimal": lambda column: column.map(lambda value: Decimal(f"{value:.2f}")),
    "boolean": lambda column: column.astype("boolean"),
    "category": lambda column: column.astype("category"),
    "object": lambda column: column.astype(object),
}


@pytest.mark.parametrize(
    ("dtype", "name"),
    [(dtype, name) for dtype in ("Int64", "uint8", "Arrow", "object") for name in ("count", "code")]
    + [(dtype, "price") for dtype in ("Float64", "Arrow", "Decimal")]
    + [("boolean", "flag"), ("category", "code"), ("category", "kind"), ("Arrow", "kind"), ("object", "kind")],
)
def test_every_dtype_gives_the_plain_values(dtype, name):
    frame = features(4000)
    frame = frame.assign(count=(frame.b * 20).astype(int) % 200, code=(frame.a > 0) + 1, flag=frame.a > 1)
    frame = frame.assign(price=frame.b.round(2))[[name, "a"]]
    retyped = frame.assign(**{name: RETYPED[dtype](frame[name])})
    plain, rows = (scored(each[:3000], each[3000:], metrics=EVERYTHING) for each in (frame, retyped))
    assert name in set(rows.feature)
    pd.testing.assert_frame_equal(rows, plain)


def test_integer_codes_that_become_floats_are_the_same_categories():
    reference = pd.DataFrame({"code": [1, 2, 3, 10_000_000_000] * 1000})
    rows = scored(reference, pd.DataFrame({"code": [1.0, 2.0, 3.0, 1e10] * 250 + [None]}), size=2000)
    assert one(rows, "unseen_rate", "code").value == 0
    assert one(rows, "chi2", "code").value == 0


def test_one_unseen_category_is_ordinary_and_a_null_is_not_unseen():
    reference, analysis = features(3000)[["kind"]], features(300, 1)[["kind"]]
    analysis.loc[0, "kind"], analysis.loc[1:2, "kind"] = "new", None
    rows = scored(reference, analysis, size=300)
    counts = pd.concat([reference.kind.value_counts(), analysis.kind.value_counts()], axis=1).fillna(0)
    assert one(rows, "chi2", "kind").p_value == pytest.approx(stats.chi2_contingency(counts).pvalue)
    assert one(rows, "unseen_rate", "kind").value == 1 / 300
    assert not alerts(rows)


@pytest.mark.parametrize("reference_rows", [10_000, 100_000])
def test_5000_levels_without_drift_do_not_alert(reference_rows):
    n = reference_rows + 10_000
    frame = features(n).assign(kind=np.random.default_rng(5).integers(5000, size=n).astype(str))
    baseline = Monitor(chunk={"size": 1000}, metrics=[*CATEGORY_DRIFT, "unseen_rate", "reconstruction_error"])
    baseline = baseline.fit(frame[:reference_rows])
    assert baseline.features["kind"] == "categorical"
    assert not alerts(baseline.score(frame[reference_rows:]).to_frame())
    assert len(baseline.to_bytes()) < 2_000_000
    narrowed = frame[reference_rows:].assign(kind=lambda rows: rows.kind.str[:2])
    assert ("chi2", "kind") in alerts(baseline.score(narrowed).to_frame())


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (1, 2), ("good", "bad"), ("No", "YES"), (2, 1)])
def test_any_two_labels_give_the_metrics_of_0_and_1(labels):
    frame = binary(6000)
    renamed = frame.assign(**{name: frame[name].map(dict(enumerate(labels))) for name in ("true", "predicted")})
    plain, rows = (scored(each[:5000], each[5000:], metrics=PERFORMANCE, **MODEL) for each in (frame, renamed))
    pd.testing.assert_frame_equal(rows, plain)


def test_the_positive_label_can_be_set():
    frame = binary(6000)
    settings = {"prediction": "predicted", "target": "true", "metrics": ["realized_recall", "realized_specificity"]}
    usual, turned = (scored(frame[:5000], frame[5000:], positive_label=label, **settings) for label in (1, 0))
    assert list(turned.value) == pytest.approx(list(usual.value)[::-1])


def test_renamed_classes_give_the_same_metrics():
    frame, names = multiclass(6000), dict(zip(CLASSES, [30, 4, 100], strict=True))
    renamed = frame.assign(true=frame.true.map(names), predicted=frame.predicted.map(names))
    roles = MULTICLASS | {"score": {names[name]: column for name, column in MULTICLASS["score"].items()}}
    plain = scored(frame[:5000], frame[5000:], metrics=PERFORMANCE, **MULTICLASS)
    pd.testing.assert_frame_equal(scored(renamed[:5000], renamed[5000:], metrics=PERFORMANCE, **roles), plain)


def test_a_model_that_predicts_only_negatives_alerts():
    metrics = ["realized_recall", "realized_f1", "realized_precision"]
    rows = scored(binary(5000), binary(1000, 1).assign(predicted=0), metrics=metrics, **MODEL)
    assert [(one(rows, name).value, one(rows, name).status) for name in metrics[:2]] == [(0, "alert")] * 2
    assert one(rows, "realized_precision").status == "no_data"


def test_labels_for_some_rows_give_metrics_on_those_rows():
    analysis = binary(1000, 1)
    rows = scored(binary(5000), analysis.assign(true=analysis.true.where(analysis.index < 400)), **MODEL)
    row = one(rows, "realized_accuracy")
    assert (row.n_rows, row.value) == (400, accuracy_score(analysis.true[:400], analysis.predicted[:400]))
    assert one(rows, "estimated_accuracy").n_rows == 1000


def test_without_the_target_column_there_are_no_labels_yet():
    rows = scored(binary(5000), binary(1000, 1).drop(columns="true"), **MODEL)
    waiting = rows[rows.needs_target]
    assert set(zip(waiting.status, waiting.note, waiting.n_rows, strict=True)) == {("no_data", "no labels yet", 0)}
    assert (rows[~rows.needs_target].status == "ok").all()


def test_mape_leaves_out_and_counts_a_target_of_0():
    analysis = regression(1000, 1)
    analysis.loc[0, "true"] = 0
    row = one(scored(regression(5000), analysis, metrics=["realized_mape"], **REGRESSION), "realized_mape")
    assert row.value == pytest.approx(mean_absolute_percentage_error(analysis.true[1:], analysis.predicted[1:]))
    assert (row.n_rows, row.note) == (999, "1 row with a target of 0 left out")


def test_ambiguous_text_dates_name_the_column_and_the_setting():
    frame = features(4).assign(day=["01/09/2026", "02/09/2026", "03/09/2026", "04/09/2026"])
    with pytest.raises(DataError, match=r"'day'.*timestamp_format"):
        Monitor(timestamp="day").fit(frame)
    starts = Monitor(timestamp="day", timestamp_format="%d/%m/%Y").fit(frame).reference.to_frame().chunk_start
    assert set(starts.dt.month) == {9}


def test_each_row_lands_in_one_local_day_and_rows_without_a_time_are_reported():
    hours = pd.date_range("2026-03-28", "2026-03-31", freq="h", tz="Europe/Berlin", inclusive="left")
    spelled = [hour.tz_convert(["UTC", "Asia/Tokyo"][i % 2]).isoformat() for i, hour in enumerate(hours)]
    frame = features(len(hours) + 2).assign(time=[*spelled, None, None])
    results = Monitor(timestamp="time", timezone="Europe/Berlin").fit(frame).score(frame)
    rows = results.to_frame().query("metric == 'row_count'")
    assert list(zip(rows.chunk_start.dt.day, rows.value, strict=True)) == [(28, 24), (29, 23), (30, 24)]
    assert "Left out: 2 rows with no timestamp." in results.notes


def test_a_day_without_rows_is_no_data():
    analysis = by_day(features(3000, 1), 1000, "2026-02-01")
    rows = scored(by_day(features(10_000), 1000), analysis[analysis.time != "2026-02-02"], timestamp="time")
    gap = rows[rows.chunk_index == 1]
    assert set(gap.metric) == set(rows.metric) - {"duplicate_rate"}  # a sign has no row where it has no value
    assert set(zip(gap.status, gap.note, gap.n_rows, strict=True)) == {("no_data", "no rows", 0)}


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("a", lambda frame: frame.drop(columns="a")),
        ("a", lambda frame: frame.assign(a=frame.a.astype(str))),
        ("a", lambda frame: frame.assign(a="n/a")),
        ("kind", lambda frame: frame.drop(columns="kind")),
        ("kind", lambda frame: frame.assign(kind=frame.a)),
    ],
)
def test_a_lost_or_retyped_column_is_an_error_and_the_others_are_scored(name, change):
    rows = scored(features(5000), change(features(1000, 1)))
    broken = (rows.feature == name) | (rows.metric == "reconstruction_error")
    assert (rows[broken].status == "error").all() and rows[broken].note.str.contains(repr(name)).all()
    assert (rows[~broken].status == "ok").all()
