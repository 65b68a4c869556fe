"""Shapes that are drawn from 21 quantiles or from shares."""

import json
from zoneinfo import ZoneInfo

import numpy as np
import plotly.graph_objects as go
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from drift_tasks.report.charts.distributions import comparison, over_time
from drift_tasks.report.labels import abbreviated
from drift_tasks.report.timeline import Point, ShownChunk, Track, slots_of
from tests.support.browser import traces

STEPS = np.linspace(0, 1, 21)
RANDOM = np.random.default_rng(0)


def track_of(count, alerting=()):
    slots = slots_of([ShownChunk(key, None, None) for key in range(count)], ZoneInfo("UTC"))
    return Track(slots, [Point(key, "psi", "x", 1, None, 0.1, None, 100, "alert", "", 2) for key in alerting])


def summary_of(values):
    return {"quantiles": np.quantile(values, STEPS).tolist()}


def compared(summary, reference=None):
    figure = comparison(track_of(1), {0: summary}, {0: reference}).at(0)
    go.Figure(figure)
    return figure["data"]


def histogram(values):
    """The edges and shares of the drawn bins, and the share of each repeated value."""
    _, bars, _, stems = compared(summary_of(values))
    edges = bars["x0"] + bars["dx"] * (np.arange(len(bars["y"]) + 1) - 0.5)
    return edges, np.array(bars["y"]) / 100, dict(zip(stems["x"], np.array(stems["y"]) / 100, strict=True))


@pytest.mark.parametrize("law", [stats.norm(5, 2), stats.lognorm(0.5), stats.lognorm(2), stats.uniform(0, 1)])
def test_the_drawn_histogram_is_close_to_the_true_one_and_within_the_values(law):
    values = law.rvs(20_000, random_state=1)
    edges, shares, repeated = histogram(values)
    assert np.abs(shares - np.diff(law.cdf(edges))).sum() / 2 < 0.07
    slack = (edges[-1] - edges[0]) / 1000  # for rounding
    assert values.min() - slack <= edges[0] and edges[-1] <= values.max() + slack
    assert not repeated


@pytest.mark.parametrize("shares", [{0: 0.8, 1: 0.2}, {1: 0.3, 2: 0.25, 50: 0.45}, {7.5: 1}])
def test_repeated_values_are_drawn_as_such_with_nothing_between_them(shares):
    _, spread, repeated = histogram(RANDOM.choice(list(shares), 5001, p=list(shares.values())))
    assert repeated == pytest.approx(shares, abs=0.06)
    assert not spread.any()


def test_nothing_is_drawn_in_the_gap_between_two_groups():
    edges, shares, _ = histogram(np.concatenate([RANDOM.normal(0, 1, 4200), RANDOM.normal(100, 1, 5800)]))
    assert not shares[(edges[:-1] > 10) & (edges[1:] < 90)].any()
    assert shares.sum() == pytest.approx(0.95, abs=0.01)


def test_one_outlier_neither_flattens_the_picture_nor_is_averaged():
    summaries = {key: summary_of(RANDOM.normal(size=1000)) for key in range(365)}
    summaries[200]["quantiles"][-1] = 1e9
    figure = over_time(track_of(365, alerting=[200]), summaries, None)
    low, high = figure["layout"]["yaxis"]["range"]
    assert -5 < low < -2 and 2 < high < 5
    assert traces(figure, "Alert")[0]["text"][0].endswith(" to 1,000,000,000")


numbers = st.one_of(st.sampled_from([0.0, 1.0, 1e9]), st.floats(-1e100, 1e100))
summaries = st.lists(numbers, min_size=21, max_size=21).map(lambda values: {"quantiles": sorted(values)})
constants = numbers.map(lambda value: {"quantiles": [value] * 21})


@given(st.lists(summaries | constants, min_size=2, max_size=4))
def test_any_quantiles_give_finite_ridges_that_stay_within_their_own_values(found):
    reference, *chunks = found
    ridges = over_time(track_of(len(chunks)), dict(enumerate(chunks)), reference)
    json.dumps([ridges, comparison(track_of(1), {0: chunks[0]}, {0: reference}).at(0)], allow_nan=False)
    low, high = ridges["layout"]["yaxis"]["range"]
    for key, summary in enumerate(chunks):
        least, *_, most = quantiles = summary["quantiles"]
        assert low <= quantiles[10] <= high
        assert all(y is None or least <= y <= most for trace in traces(ridges, f"chunk {key}") for y in trace["y"])


def test_two_years_keep_a_single_alert():
    figure = over_time(track_of(730, alerting=[400]), {key: {"quantiles": list(STEPS)} for key in range(730)}, None)
    assert len(figure["data"]) < 50
    assert traces(figure, "Alert")[0]["customdata"] == [400]


def test_shares_stack_to_one_and_a_new_category_gets_its_own_colour():
    usual = {"a": 0.6, **{f"c{number}": 0.04 for number in range(10)}}
    chunks = {0: {"shares": usual}, 1: {"shares": {"new": 0.5, "a": 0.5}}}
    figure = over_time(track_of(2), chunks, {"shares": usual})
    assert np.sum([bars["y"] for bars in figure["data"]], axis=0) == pytest.approx(1)
    assert traces(figure, "new")[0]["y"] == (0, 0, 0.5)


def test_a_level_that_an_old_summary_left_out_is_unknown_and_not_zero():
    first_twelve = {f"c{number}": 1 / 23 for number in range(12)}
    before, after, *_ = compared({"shares": first_twelve | {"c20": 0.15}}, {"shares": first_twelve})
    assert (before["x"][0], after["x"][0]) == (None, 0.15)
    assert before["y"][0] == "c20<br><sup>not stored in the reference</sup>"
    assert 0 not in before["x"] + after["x"]


def test_a_column_whose_type_was_changed_is_drawn_as_it_is_now():
    figure = over_time(track_of(2), {0: {"quantiles": list(STEPS)}, 1: {"shares": {"a": 1.0}}}, {"shares": {"a": 1.0}})
    assert traces(figure, "a")[0]["y"] == (1, None, 1)


@pytest.mark.parametrize("pattern", ["{}" + "x" * 80, "x" * 40 + "{}" + "y" * 40, "x" * 80 + "{}"])
def test_long_names_keep_the_part_that_differs(pattern):
    parts = ["north", "south", "east"]
    short = abbreviated([pattern.format(part) for part in parts], 17)
    assert all(part[:4] in name and len(name) <= 17 for part, name in zip(parts, short, strict=True))
