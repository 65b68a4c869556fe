"""Whatever the columns hold, causes can be stored as JSON, and their SQL picks as many rows as they say."""

import json

import numpy as np
import pandas as pd
import pytest

from drift_tasks import Baseline, Monitor
from tests.engine.test_causes import picked

COLUMNS = {
    "bell": lambda random, n: random.standard_normal(n),
    "constant": lambda random, n: np.full(n, 3.5),
    "empty": lambda random, n: np.full(n, np.nan),
    "two values": lambda random, n: random.choice([0.0, 1e-9], n),
    "mostly zero": lambda random, n: random.exponential(size=n) * (random.random(n) < 0.05),
    "huge": lambda random, n: random.standard_cauchy(n) * 1e30,
    "narrow": lambda random, n: 1e7 + random.random(n) / 1e6,
    "negative": lambda random, n: -random.lognormal(size=n).round(1),
    'a "flag"': lambda random, n: random.random(n) < 0.3,
    "codes": lambda random, n: random.integers(-3, 4, n),
    "select": lambda random, n: random.choice(["it's", "a\\b", "", "é\n", "1.0", "x" * 200, None], n),
    "many": lambda random, n: random.zipf(1.3, n).astype(str),
}
FAULTS = [
    lambda values: None,
    lambda values: values.dropna().iloc[0] if values.count() else None,
    lambda values: values * 100 if values.dtype == float else values.iloc[::-1].to_numpy(),
    lambda values: values + 2 if values.dtype == float else None,
    lambda values: 0 if values.dtype == float else None,
]


@pytest.mark.parametrize("seed", range(12))
def test_odd_columns_and_faults(seed):
    random = np.random.default_rng(seed)
    names = random.choice(list(COLUMNS), random.integers(1, 8), replace=False).tolist()

    def table(n):
        score = random.random(n)
        model = {"score": score, "predicted": score > 0.5, "true": random.random(n) < score}
        return pd.DataFrame({name: COLUMNS[name](random, n) for name in names} | model)

    n = int(random.choice([3, 40, 300, 1_500]))
    monitor = Monitor(features=names, chunk={"size": n}, score="score", prediction="predicted", target="true")
    baseline = Baseline.from_bytes(monitor.fit(table(n * int(random.choice([1, 6])))).to_bytes())
    for fault in FAULTS:
        frame = table(n)
        for name in random.choice([*names, "score", "true"], 2):
            marks = frame[random.choice(names)]
            rows = (marks == marks.iloc[0]) | (marks.rank() < n * random.choice([0, 0.2, 2]))
            frame[name] = (
                frame[name].astype(float if frame[name].dtype == float else object).mask(rows, fault(frame[name]))
            )
        results = baseline.score(frame, explain=True)
        json.dumps([one.data for one in results.summaries], allow_nan=False)
        for cause in results.explain().query("scope == 'slice'").itertuples():
            assert picked(frame, cause.where).sum() == cause.n_rows
