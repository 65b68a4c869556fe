"""What every metric promises. A new metric is tested here just by being registered."""

from datetime import UTC, datetime
from functools import cache

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pytest

from drift_tasks import Baseline, Monitor
from drift_tasks.config import Window
from drift_tasks.engine.metrics import NAMES, REGISTRY
from drift_tasks.engine.metrics.performance.forecasts import Forecast
from drift_tasks.engine.metrics.performance.ranking import Ranked
from drift_tasks.engine.metrics.performance.regression import RegressionLoss
from drift_tasks.engine.records import MEASUREMENT
from tests.engine.samples import MODEL, RANKING, REGRESSION, binary, ranking, regression, texts, vectors

pytestmark = [pytest.mark.parametrize("name", NAMES), pytest.mark.filterwarnings("error::RuntimeWarning")]

OPTIONS = {"matrix": [[1, -2], [-5, 3]]}


def keyed(n, seed=0):
    return binary(n, seed).assign(key=[f"{seed}-{number}" for number in range(n)])


def sample_for(metric):
    if getattr(metric, "kinds", ()) == ("presence",):
        return keyed, MODEL
    if getattr(metric, "kinds", ()) == ("text",):
        return texts, {"text": "message"}
    if getattr(metric, "kinds", ()) == ("embedding",):
        return vectors, {"embeddings": "vector"}
    if issubclass(metric, RegressionLoss | Forecast):
        return regression, REGRESSION
    return (ranking, RANKING) if issubclass(metric, Ranked) else (binary, MODEL)


def monitor_and_data(name):
    make, roles = sample_for(REGISTRY[name])
    options = {key: value for key, value in OPTIONS.items() if key in REGISTRY[name].model_fields}
    others = ["missing_rate"] if make is keyed else []  # a degenerate reference has no key
    if not REGISTRY[name].suits_segments:  # it needs periods
        frames = (
            make(n, seed).assign(at=pd.date_range("2026", periods=n, freq="288s")) for seed, n in enumerate([1800, 600])
        )
        return Monitor(timestamp="at", metrics=[name], **roles), *frames
    return Monitor(chunk={"size": 300}, metrics=[{name: options}, *others], **roles), make(1200), make(600, 1)


@cache
def fitted(name):
    monitor, reference, analysis = monitor_and_data(name)
    baseline = monitor.fit(reference)
    return baseline, baseline.score(analysis)


def test_every_chunk_gets_a_value(name):
    table = fitted(name)[1].table.filter(pc.field("note") != "it moves with nothing in the reference")
    assert table.schema == MEASUREMENT and table["value"].null_count == 0
    assert set(table["chunk_index"].to_pylist()) == {0, 1} and set(table["status"].to_pylist()) == {"ok"}


def test_fitting_again_and_storing_change_nothing_and_the_input_is_untouched(name):
    monitor, reference, analysis = monitor_and_data(name)
    again = monitor.fit(reference)
    stored = Baseline.from_bytes(again.to_bytes())
    baseline, results = fitted(name)
    assert again.id == baseline.id == Baseline.from_bytes(again.to_bytes(), monitor).id
    assert stored.score(analysis).table.equals(results.table)
    assert stored.reference.table.equals(baseline.reference.table)
    for used, fresh in zip((reference, analysis), monitor_and_data(name)[1:], strict=True):
        pd.testing.assert_frame_equal(used, fresh)


def test_a_chunk_scores_the_same_alone(name):
    baseline, results = fitted(name)
    alone = baseline.score(monitor_and_data(name)[2][300:]).to_frame().drop(columns="chunk_index")
    together = results.to_frame().query("chunk_index == 1").drop(columns="chunk_index").reset_index(drop=True)
    pd.testing.assert_frame_equal(alone, together, rtol=1e-10)


def test_no_rows_give_no_data(name):
    baseline, results = fitted(name)
    day = Window(datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 1, 2, tzinfo=UTC))
    rows = baseline.score(monitor_and_data(name)[2][:0], day if baseline.monitor.timestamp else None).to_frame()
    assert len(rows) == results.table.num_rows / 2 and (rows.status == "no_data").all()


@pytest.mark.parametrize("spoil", ["constant", "null", "one row"])
@pytest.mark.parametrize("side", ["reference", "analysis"])
def test_degenerate_columns_give_a_value_or_a_reason(name, spoil, side):
    monitor, reference, analysis = monitor_and_data(name)
    frame = reference if side == "reference" else analysis
    spoiled = {
        "constant": frame.iloc[np.zeros(len(frame), int)],
        "null": frame.mask(np.ones(frame.shape, bool) & (frame.columns != "at")),
        "one row": frame[:1],
    }[spoil]
    monitor = monitor.model_copy(update={"problem": fitted(name)[0].problem})
    results = monitor.fit(spoiled).score(analysis) if side == "reference" else fitted(name)[0].score(spoiled)
    rows = results.to_frame()
    assert len(rows) and "error" not in set(rows.status)
    assert ((rows.value.isna() | rows.note.str.startswith("cannot tell")) == (rows.status == "no_data")).all()
    assert (rows.note[rows.status != "ok"] != "").all()
    outside = (rows.value > rows.upper_threshold + 1e-9) | (rows.value < rows.lower_threshold - 1e-9)
    assert (outside == (rows.status == "alert")).all()
