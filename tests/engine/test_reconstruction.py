import numpy as np
import pandas as pd

from drift_tasks import Monitor


def test_a_column_of_rare_levels_gets_no_blame_for_anothers_change():
    random = np.random.default_rng(0)

    def rows(n):
        numbers = {name: random.normal(size=n) for name in "abcd"}
        return pd.DataFrame(numbers | {"shop": random.integers(9_000, size=n).astype(str)})

    baseline = Monitor(chunk={"size": 4_000}, metrics=[{"reconstruction_error": {"components": 1}}]).fit(rows(40_000))
    wider = rows(4_000)
    wider[list("abcd")] *= 1.15
    [summary] = baseline.score(wider).summaries
    assert summary.data["contributions"].get("shop", 0) < 0.05
