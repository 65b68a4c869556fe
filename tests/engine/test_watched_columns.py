"""Every column with a role is watched, and no metric disturbs another."""

import numpy as np
import pandas as pd
import pytest

from drift_tasks import Monitor
from drift_tasks.config.parts import PERFORMANCE
from drift_tasks.engine.metrics.base import REGISTRY
from drift_tasks.engine.metrics.performance.base import Performance
from drift_tasks.history.rollup import subject_of
from tests.engine.samples import MODEL, alerts, binary, by_day, features, one, scored


@pytest.mark.parametrize("every", [1, 2, 100])
@pytest.mark.parametrize("metrics", [None, ["estimated_roc_auc"]], ids=["default", "listed"])
def test_null_scores_and_predictions_alert(every, metrics):
    new = binary(1000, 1)
    sound = scored(binary(14_000), new, metrics=metrics, **MODEL)
    new.loc[::every, ["score", "predicted"]] = None
    found = scored(binary(14_000), new, metrics=metrics, **MODEL)
    assert {("missing_rate", "score"), ("missing_rate", "predicted")} <= alerts(found)
    assert (alerts(sound), "missing_rate" in set(sound.metric)) == (set(), metrics is None)


def in_shops(n, seed, shares):
    shops = np.random.default_rng([seed, 2]).choice(["north", "south", "east"], n, p=shares)
    return features(n, seed).assign(shop=shops)


CHANGES = {
    "null": lambda frame: frame.assign(shop=None),
    "respelled": lambda frame: frame.assign(shop=frame.shop.str.upper()),
    "lost": lambda frame: frame[frame.shop != "east"],
    "new": lambda frame: frame.assign(shop=frame.shop.mask(frame.index < 40, "west")),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("settings", [{}, {"features": ["a", "b"]}, {"metrics": ["wasserstein"]}], ids=str)
def test_a_change_of_the_segment_column_alerts(change, settings):
    baseline = Monitor(segments=["shop"], chunk={"size": 1000}, **settings).fit(in_shops(14_000, 0, [0.6, 0.35, 0.05]))
    new = in_shops(1000, 1, [0.6, 0.35, 0.05])
    assert alerts(baseline.score(new).to_frame()) == set()
    assert "shop" in {feature for _, feature in alerts(baseline.score(CHANGES[change](new)).to_frame())}


def test_a_segment_too_small_to_move_its_column_is_missed_when_it_stops_but_not_when_it_may_pause():
    reference, new = in_shops(200_000, 0, [0.6, 0.399, 0.001]), in_shops(20_000, 1, [0.6, 0.4, 0])
    found = scored(reference, new, size=20_000, segments=["shop"])
    assert alerts(found) == {("segment_rows", "shop")}
    assert one(found, "segment_rows", "shop", segment="shop=east").note.startswith("no rows, where about")
    pausing = in_shops(200_000, 0, [0.6, 0.398, 0.002]).query("shop != 'east' or index >= 20_100")
    assert alerts(scored(pausing, new, size=20_000, segments=["shop"])) == set()


def calibration(reference, chunk):
    return chunk.a.mean()


def estimated_revenue(reference, chunk):
    return chunk.b.sum()


class Above:
    def __init__(self, quantile):
        self.quantile = quantile

    def fit(self, reference):
        return reference.quantile(self.quantile)

    def score(self, state, chunk):
        return (chunk > state).mean()


def test_users_metrics_disturb_neither_the_built_in_ones_nor_each_other():
    own = [
        calibration,
        estimated_revenue,
        *({Above: {"columns": [name], "quantile": q}} for name, q in [("a", 0.5), ("b", 0.9)]),
    ]
    reference, new = binary(5000), binary(1000, 1)
    found = scored(reference, new, metrics=["estimated_roc_auc", *own], **MODEL)
    alone = scored(reference, new, metrics=["estimated_roc_auc"], **MODEL)
    assert one(found, "estimated_roc_auc").value == one(alone, "estimated_roc_auc").value
    assert one(found, "calibration").value == pytest.approx(new.a.mean())
    assert [one(found, "Above", name).value for name in "ab"] == [
        (new.a > reference.a.quantile(0.5)).mean(),
        (new.b > reference.b.quantile(0.9)).mean(),
    ]
    assert subject_of("estimated_revenue", "", "alert") == "chunk:estimated_revenue"


def test_the_list_of_performance_metrics_is_complete():
    assert {name for name, kind in REGISTRY.items() if issubclass(kind, Performance)} == PERFORMANCE


@pytest.mark.parametrize("chunk", [{}, {"chunk": {"count": 2}}], ids=str)
def test_a_cron_schedule_cuts_each_window_whether_or_not_there_is_a_source(chunk):
    reference, new = by_day(features(14_000), 1000), by_day(features(10_000, 1), 1000, "2026-02-01")
    new = new[new.time != "2026-02-04"]
    settings = {"timestamp": "time", "schedule": "0 0 * * *", **chunk}
    plain, with_source = (scored(reference, new, **settings, **more) for more in ({}, {"source": {"path": "unread"}}))
    pd.testing.assert_frame_equal(plain, with_source)
    sizes = list(plain.groupby("chunk_index").n_rows.max())
    assert sizes == ([500] * 6 + [0] + [500] * 12 if chunk else [1000] * 3 + [0] + [1000] * 6)
