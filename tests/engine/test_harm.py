"""Harm by feature and the two kinds of shift, where the answer is known."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from drift_tasks import Baseline, Monitor
from tests.engine.samples import MULTICLASS, REGRESSION, multiclass, regression
from tests.engine.test_causes import picked
from tests.support.shifts import MODEL, true_parts, world

ROWS = 30_000


@pytest.fixture(scope="module")
def baseline():
    return Baseline.from_bytes(Monitor(chunk={"size": ROWS}, **MODEL).fit(world(3 * ROWS, 0)[0]).to_bytes())


def split_of(results, measure):
    return next(split for split in results.causes[0].splits if split.measure == measure)


@pytest.mark.parametrize(
    "shift", [{"strong": 0.4}, {"noisy": 1}, {"concept": 1, "harmless": 2}, {"strong": 0.7, "noisy": 0.5, "concept": 1}]
)
def test_both_parts_of_a_loss_in_accuracy_are_found(baseline, shift):
    split = split_of(baseline.score(world(ROWS, 1, **shift)[0]), "accuracy")
    for part, truth in zip((split.inputs, split.concept), true_parts(**shift), strict=True):
        assert part.loss == pytest.approx(truth, abs=0.01)
        assert part.low < part.loss < part.high < part.loss + 0.01
    assert split.inputs.loss + split.concept.loss == pytest.approx(split.before - split.after, abs=1e-4)


def test_the_harmful_feature_ranks_above_harmless_ones_that_drift_more(baseline):
    frame = world(ROWS, 2, noisy=0.5, harmless=1.5)[0]
    results = baseline.score(frame)
    drift = results.to_frame().query("metric == 'kolmogorov_smirnov'").set_index("feature").value
    harm = results.explain().query("kind == 'column' and measure == 'accuracy'").set_index("feature").harm
    assert min(drift["idle"], drift["echo"]) > 2 * drift["noise"]
    assert harm.index[0] == "noise" and harm["noise"] == pytest.approx(true_parts(noisy=0.5)[0], abs=0.01)
    assert abs(harm[["idle", "echo"]]).max() < 0.005
    [auroc] = [one for one in results.causes[0].harms if one.measure == "roc_auc"]
    usual = world(100_000, 3)[0]
    lost = roc_auc_score(usual.true, usual.score) - roc_auc_score(frame.true, frame.score)
    assert auroc.by_feature["noise"] == pytest.approx(lost, abs=0.01)


def test_harm_needs_no_new_labels_and_owns_up_to_values_beyond_the_reference(baseline):
    frame = world(ROWS, 4)[0].drop(columns="true").assign(idle=np.nan)
    [cause] = baseline.score(frame).explain().query("feature == 'idle'").cause
    assert cause.endswith("cannot tell, as the reference lacks such values of idle")


def test_labels_that_come_for_hard_rows_only_are_no_concept_drift(baseline):
    frame = world(ROWS, 5)[0]
    split = split_of(baseline.score(frame.assign(true=frame.true.where(abs(frame.main) < 0.5))), "accuracy")
    assert split.inputs.loss > 0.05 and abs(split.concept.loss) < 0.02


@pytest.mark.parametrize("measure", ["mae", "rmse"])
def test_a_regression_loses_to_inputs_or_to_concept(measure):
    baseline = Monitor(chunk={"size": 10_000}, metrics=[f"realized_{measure}"], **REGRESSION).fit(regression(40_000))
    pool = regression(40_000, 1)
    for frame, cause in ((pool[pool.b > 1.5], "inputs"), (pool.assign(true=pool.true + 1), "concept")):
        split = split_of(baseline.score(frame[:10_000]), measure)
        assert getattr(split, cause).loss == pytest.approx(split.after - split.before, rel=0.1)


def test_many_classes_and_weights():
    def weighted(frame):
        return frame.assign(w=np.where(frame.kind == "x", 3.0, 1.0))

    baseline = Monitor(chunk={"size": 5_000}, weight="w", **MULTICLASS).fit(weighted(multiclass(20_000)))
    frame = weighted(multiclass(5_000, 1))
    shuffled = frame.true.mask(frame.kind == "x", pd.Series(np.roll(frame.true, 1)))
    split = split_of(baseline.score(frame.assign(true=shuffled)), "accuracy")
    assert split.concept.loss > 0.15 and abs(split.inputs.loss) < 0.02


def test_a_reference_without_labels_has_no_harm():
    reference, frame = (world(2_000, seed)[0].assign(true=np.nan) for seed in (0, 1))
    causes = Monitor(chunk={"size": 2_000}, **MODEL).fit(reference).score(frame.assign(idle=frame.idle + 1)).explain()
    assert list(causes.feature) == ["idle"] and causes.harm.isna().all()


def test_a_weekday_with_its_own_normal_loses_nothing_to_its_usual_inputs():
    def on(number, **shift):
        frame = world(4_000, number, noisy=1.0 * (number % 7 == 0), **shift)[0]
        return frame.assign(at=pd.Timestamp("2026-01-05") + pd.Timedelta(days=number))

    reference = pd.concat(map(on, range(21)))
    baseline = Monitor(timestamp="at", reference={"by_weekday": True}, **MODEL).fit(reference)
    split, mondays = (
        split_of(baseline.score(on(21, concept=1.5)), "accuracy"),
        reference[reference["at"].dt.day_of_week == 0],
    )
    assert split.before == pytest.approx((mondays.true == mondays.predicted).mean(), abs=1e-4)
    assert abs(split.inputs.loss) < 0.01 < split.concept.low


def test_the_rows_of_concept_drift_are_named(baseline):
    frame = world(ROWS, 6)[0]

    def named(rows):
        return split_of(baseline.score(frame.assign(true=frame.true.mask(rows, 1 - frame.true))), "accuracy").rows

    flipped = (frame.idle >= 1) & (frame.noise < 0.5)
    found = picked(frame, named(flipped).where)
    assert (found & flipped).sum() / (found | flipped).sum() > 0.9
    assert named(frame.index % 6 == 0).scope == "everywhere"
    assert split_of(baseline.score(world(ROWS, 7, noisy=1)[0]), "accuracy").rows is None


def test_the_rows_of_a_regression_that_got_worse_are_named():
    baseline, frame = Monitor(chunk={"size": 3_000}, **REGRESSION).fit(regression(15_000)), regression(3_000, 1)
    causes = baseline.score(frame.assign(true=frame.true + 3 * (frame.kind == "z"))).explain()
    assert causes.query("metric == 'realized_mae'")["where"].tolist() == ["\"kind\" = 'z'"]


def test_a_lost_score_column_does_not_stop_the_other_causes(baseline):
    causes = baseline.score(world(5_000, 8, noisy=2)[0].drop(columns="score")).explain()
    assert causes.query("feature == 'noise'").harm.iloc[0] > 0.1
