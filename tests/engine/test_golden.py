"""NannyML 0.13.1's values and plain thresholds on its own data sets."""

import numpy as np
import pandas as pd
import pytest

from drift_tasks import Monitor
from tests.support.golden import SETS, load

TOLERANCES = {"reconstruction_error": 1e-6, "estimated_roc_auc": 1e-5, "estimated_average_precision": 5e-3}
TOLERANCES["domain_classifier"] = 0.02


@pytest.mark.parametrize("name", SETS)
def test_values_and_std_thresholds_match(shared, name):
    golden = pd.read_csv(shared / "golden" / f"{name}.csv", dtype={"feature": object}).fillna({"feature": ""})
    worth = [[1, 0, -1], [0, 1, 0], [-1, 0, 1]] if name == "multiclass" else [[5, -10], [-50, 50]]
    metrics = [{each: {"matrix": worth}} if "business" in each else each for each in golden.metric.unique()]
    reference, analysis = load(shared, name)

    ours = Monitor(**SETS[name], metrics=metrics, threshold="std").fit(reference).score(analysis).to_frame()

    both = golden.merge(ours, "left", ["chunk_index", "metric", "feature"], suffixes=("_golden", ""))
    assert (both.n_rows == both.n_rows_golden).all()
    for metric, rows in both.groupby("metric"):
        estimated_loss = name == "regression" and metric.startswith("estimated_")
        tolerance = {"atol": TOLERANCES.get(metric, 1e-9), "rtol": 0.02 if estimated_loss else 1e-9}
        np.testing.assert_allclose(rows.value, rows.value_golden, **tolerance, err_msg=metric)
        for limit in ("lower_threshold", "upper_threshold"):
            np.testing.assert_allclose(rows[limit], rows[f"{limit}_golden"], atol=1e-9, rtol=1e-9, err_msg=metric)


def test_only_reconstruction_sees_the_butterfly_turn(shared):
    reference, analysis = load(shared, "butterfly")
    univariate = ["kolmogorov_smirnov", "wasserstein", "jensen_shannon", "hellinger", "psi"]
    for metrics in (None, [*univariate, "reconstruction_error"]):
        frame = Monitor(**SETS["butterfly"], metrics=metrics).fit(reference).score(analysis).to_frame()
        alerts = frame[frame.status == "alert"]
        assert set(alerts.metric) == {"reconstruction_error"}
        assert list(alerts.chunk_index) == [5, 6, 7, 8, 9]
        assert all("f1" in note and "f2" in note and "f3" not in note for note in alerts.note)
