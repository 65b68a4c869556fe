"""Shapes that are drawn from 21 quantiles or from shares."""

import json
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from drift_tasks.report.charts.distributions import comparison, density, over_time
from drift_tasks.report.timeline import Chunk, Point, Track, slots_of
from tests.support.browser import traces

STEPS = np.linspace(0, 1, 21)


def track_of(count, alerting=()):
    slots = slots_of([Chunk(key, None, None) for key in range(count)], ZoneInfo("UTC"))
    return Track(slots, [Point(key, "psi", "x", 1, None, 0.1, None, 100, "alert", "", 2) for key in alerting])


@pytest.mark.parametrize("law", [stats.norm(5, 2), stats.lognorm(0.5), stats.uniform(0, 1)])
def test_the_drawn_density_is_close_to_the_true_one(law):
    quantiles = np.quantile(law.rvs(20_000, random_state=1), STEPS)
    reach = quantiles[-1] - quantiles[0]
    edges = np.linspace(quantiles[0] - reach / 10, quantiles[-1] + reach / 10, 121)
    assert np.abs(density(quantiles, edges) - np.diff(law.cdf(edges))).sum() / 2 < 0.06


def test_one_outlier_does_not_flatten_the_picture():
    quantiles = [*stats.norm.ppf([0.001, *STEPS[1:-1]]), 1e9]
    low, high = over_time(track_of(1), {0: {"quantiles": quantiles}}, None)["layout"]["yaxis"]["range"]
    assert -4 < low < -2 and 2 < high < 4


numbers = st.one_of(st.sampled_from([0.0, 1.0, 1e9]), st.floats(-1e100, 1e100))
summaries = st.lists(numbers, min_size=21, max_size=21).map(lambda values: {"quantiles": sorted(values)})
constants = numbers.map(lambda value: {"quantiles": [value] * 21})


@given(st.lists(summaries | constants, min_size=2, max_size=4))
def test_any_quantiles_give_finite_charts_that_hold_every_median(found):
    reference, *chunks = found
    track = track_of(len(chunks))
    ridges = over_time(track, dict(enumerate(chunks)), reference)
    json.dumps([ridges, comparison(track.slots[0], chunks[0], reference, False)], allow_nan=False)
    low, high = ridges["layout"]["yaxis"]["range"]
    assert all(low <= summary["quantiles"][10] <= high for summary in found)


def test_pooling_two_years_keeps_a_single_alert():
    figure = over_time(track_of(730, alerting=[400]), {key: {"quantiles": list(STEPS)} for key in range(730)}, None)
    assert len(figure["data"]) < 50
    assert traces(figure, "Alert")[0]["customdata"] == [400]


def test_shares_stack_to_one_and_a_new_category_gets_its_own_colour():
    usual = {f"c{number}": 0.05 for number in range(18)}
    figure = over_time(track_of(2), {0: {"shares": usual}, 1: {"shares": {"new": 0.5, "c0": 0.5}}}, {"shares": usual})
    assert np.sum([bars["y"] for bars in figure["data"]], axis=0) == pytest.approx(1)
    assert traces(figure, "new")[0]["y"] == [0, 0, 0.5]


def test_a_column_whose_type_was_changed_is_drawn_as_it_is_now():
    figure = over_time(track_of(2), {0: {"quantiles": list(STEPS)}, 1: {"shares": {"a": 1.0}}}, {"shares": {"a": 1.0}})
    assert traces(figure, "a")[0]["y"] == [1, 0, 1]
