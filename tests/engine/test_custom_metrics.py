import sys
from types import SimpleNamespace

import pytest

from drift_tasks import Baseline, ConfigError, Monitor
from tests.engine.samples import alerts, features, one, scored


def mean_gap(reference, chunk, times=1):
    return times * (chunk.mean() - reference.mean())


class TopShare:
    def __init__(self, quantile=0.9):
        self.quantile = quantile

    def fit(self, reference):
        return {"cut": reference["a"].quantile(self.quantile)}

    def score(self, state, chunk):
        return (chunk["a"] > state["cut"]).mean()


def test_a_function_is_called_for_each_chosen_column():
    old, new = features(10_000), features(1000, 1)
    new["a"] += 1
    rows = scored(old, new, metrics=[{mean_gap: {"columns": ["a", "b"], "times": 2}}])
    assert one(rows, "mean_gap", "b").value == pytest.approx(2 * (new.b.mean() - old.b.mean()))
    assert alerts(rows) == {("mean_gap", "a")}


def test_a_class_named_by_module_survives_storing(monkeypatch):
    monkeypatch.setitem(sys.modules, "team_metrics", SimpleNamespace(TopShare=TopShare))
    old, new = features(10_000), features(1000, 1)
    stored = Monitor(chunk={"size": 1000}, metrics=[{"team_metrics:TopShare": {"quantile": 0.5}}]).fit(old).to_bytes()
    row = one(Baseline.from_bytes(stored).score(new).to_frame(), "TopShare")
    assert (row.value, row.status) == ((new.a > old.a.median()).mean(), "ok")


def test_a_failing_metric_is_an_error_row_beside_the_others():
    def fragile(reference, chunk):
        return 1 / (len(chunk) - 7)

    rows = scored(features(5000), features(7, 1), metrics=[fragile, "mean"])
    assert one(rows, "fragile").status == "error" and "ZeroDivisionError" in one(rows, "fragile").note
    assert one(rows, "mean", "a").status == "ok"


def test_a_metric_that_cannot_be_imported_is_refused():
    with pytest.raises(ConfigError, match="no_such_module"):
        Monitor(metrics=["no_such_module:Metric"]).fit(features(100))
