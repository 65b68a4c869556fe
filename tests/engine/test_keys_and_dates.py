"""Columns that are no features, and whose nulls are watched all the same."""

import pandas as pd

from drift_tasks import Baseline, Monitor
from tests.engine.samples import alerts, features, one


def orders(n, seed=0):
    days = pd.Timestamp("2026-01-01") + pd.to_timedelta(range(n), "h")
    keys = [f"order-{seed}-{row}" for row in range(n)]
    return features(n, seed).assign(order=keys, shipped=days, returned=days.where(days.hour == 0))


def test_they_leave_a_row_only_when_they_go_null():
    stored = Monitor(chunk={"size": 500}, segments="kind").fit(orders(3000)).to_bytes()
    baseline, new = Baseline.from_bytes(stored), orders(500, 1)
    assert not {"order", "shipped", "returned"} & set(baseline.score(new).to_frame().feature)
    rows = baseline.score(new.assign(order=None, shipped=pd.NaT, returned=pd.NaT)).to_frame()
    assert alerts(rows) == {("missing_rate", "order"), ("missing_rate", "shipped")}
    assert one(rows, "missing_rate", "order").note.startswith("nulls 0 % → 100 %")
    assert "order" not in set(baseline.score(new.drop(columns="order")).to_frame().feature)


def test_an_ignored_one_is_not_watched():
    baseline = Monitor(chunk={"size": 500}, ignore="order").fit(orders(3000))
    assert set(baseline.score(orders(500, 1).assign(order=None)).to_frame().status) == {"ok"}
