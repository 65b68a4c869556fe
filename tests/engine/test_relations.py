"""Breaks that leave a column's own values plausible, and counts that are steadier than chance."""

import gc

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from drift_tasks import Baseline, Monitor
from drift_tasks.engine.categorical import CategoricalChunks
from drift_tasks.engine.judging import judge
from drift_tasks.engine.numeric import NumericChunks

ROUTES = {"north": 200, "east": 500, "south": 900, "west": 1500, "far": 3000}


def trips(first, days, n=200):
    random, day = np.random.default_rng(first), np.repeat(np.arange(days), n)
    hours = np.sort(random.uniform(0, 24, (days, n))).ravel()
    route = random.choice(list(ROUTES), len(day))
    distance = pd.Series(route).map(ROUTES).to_numpy() * random.lognormal(0, 0.1, len(day))
    return pd.DataFrame(
        {
            "at": pd.Timestamp("2026-01-01") + pd.to_timedelta(24 * (first + day) + hours, "h"),
            "route": route,
            "distance": distance,
            "minutes": distance / 10 * random.lognormal(0, 0.1, len(day)),
            "warmth": 5 * random.normal(size=days)[day] + 4 * np.sin(hours / 4) + random.normal(0, 0.5, len(day)),
            "noise": random.normal(size=len(day)),
        }
    )


BASELINE = Monitor(timestamp="at").fit(trips(0, 30))
DAY = trips(30, 1)


def alerts(rows, baseline=BASELINE):
    found = baseline.score(rows).to_frame().query("status == 'alert' and feature != ''")
    return {(row.metric, row.feature): row.note for row in found.itertuples()}


@pytest.mark.parametrize("name", ["route", "distance", "minutes", "warmth"])
def test_a_shuffled_column_is_blamed_alone(name):
    shuffled = DAY.assign(**{name: DAY[name].sample(frac=1, random_state=0).to_numpy()})
    [(check, note)] = alerts(shuffled).items()
    assert check == ("association", name) and note.startswith("out of step with")


def test_two_numbers_that_go_together_a_little_less_are_no_break():
    baseline = Monitor(timestamp="at", features=["distance", "minutes"], metrics=["association"]).fit(trips(0, 30))
    in_traffic = DAY.assign(minutes=DAY.minutes * np.random.default_rng(0).lognormal(0, 0.3, len(DAY)))
    assert spearmanr(DAY.distance, in_traffic.minutes).statistic < 0.95 and not alerts(in_traffic, baseline)


def test_two_swapped_levels_of_one_size_are_a_break():
    assert list(alerts(DAY.replace({"route": {"north": "west", "west": "north"}}))) == [("association", "route")]


def test_the_order_of_rows_and_a_season_change_no_relation():
    later = trips(30, 60).sample(frac=1, random_state=0)
    assert not alerts(later)
    assert "association" not in {metric for metric, _ in alerts(later.assign(warmth=later.warmth + 40))}


def test_a_missing_partner_is_its_own_error():
    rows = BASELINE.score(DAY.drop(columns="distance")).to_frame()
    assert set(rows.query("status in ('alert', 'error') and feature != ''").feature) == {"distance"}


def test_the_value_is_spearmans():
    baseline = Monitor(timestamp="at", features=["distance", "minutes", "noise"], metrics=["association"]).fit(
        trips(0, 30)
    )
    tied = DAY.assign(minutes=DAY.minutes.round(-1))
    rows = baseline.score(tied).to_frame().set_index("feature")
    assert rows.value["minutes"] == pytest.approx(spearmanr(tied.distance, tied.minutes)[0], abs=1e-5)
    assert (rows.status["noise"], rows.note["noise"]) == ("no_data", "it moves with nothing in the reference")


def test_scores_that_belong_to_other_rows_are_a_break_without_labels():
    def scored(rows):
        return rows.assign(score=rows.distance / (rows.distance + 900))

    baseline = Monitor(timestamp="at", score="score").fit(scored(trips(0, 30)))
    assert list(alerts(scored(DAY).assign(score=lambda rows: rows.score.to_numpy()[::-1]), baseline)) == [
        ("association", "score")
    ]


def shops(first, days):
    index = pd.MultiIndex.from_product([pd.date_range("2026-01-01", periods=first + days)[first:], range(40)])
    rows = index.to_frame(index=False, name=["at", "shop"])
    return rows.assign(shop="shop " + rows.shop.astype(str), sales=np.random.default_rng(first).normal(size=len(rows)))


def test_a_row_for_each_shop_and_day_makes_every_one_count():
    baseline, day = Monitor(timestamp="at").fit(shops(0, 30)), shops(30, 1)
    assert alerts(day[1:], baseline)["lost_rate", "shop"].startswith('no rows of "shop 0"')
    assert baseline.score(day[10:]).to_frame().query("metric == 'row_count'").status.item() == "alert"


def test_a_rare_level_that_jumps_shows_among_levels_that_vary():
    def skies(first, days, n=50):
        random, day = np.random.default_rng(first), np.repeat(np.arange(days), n)
        sky = np.where(random.random(len(day)) < random.random(days)[day], "clear", "cloudy")
        at = pd.Timestamp("2026-01-01") + pd.to_timedelta(first + day, "D")
        return pd.DataFrame({"at": at, "sky": np.where(random.random(len(day)) < 0.01, "hail", sky)})

    baseline = Monitor(timestamp="at").fit(skies(0, 40))
    assert not alerts(skies(40, 60), baseline)
    assert (
        'rows with "hail"'
        in alerts(skies(40, 1).replace("clear", "hail").replace("cloudy", "hail"), baseline)["level_share", "sky"]
    )


def readings(first, days, n=300):
    """Each day has a few values of a fixed scale, as an hourly sensor that is joined to many rows has."""
    random = np.random.default_rng(first)
    values = np.take_along_axis(random.integers(1, 12, (days, 6)), random.integers(6, size=(days, n)) // 2, axis=1)
    at = pd.Timestamp("2026-01-01") + pd.to_timedelta(first + np.repeat(np.arange(days), n), "D")
    return pd.DataFrame({"at": at, "wind": values.ravel() * 1.15078})


def test_a_filled_in_mean_shows_in_a_column_whose_values_repeat():
    baseline, day = Monitor(timestamp="at").fit(readings(0, 40)), readings(40, 1)
    assert ("new_code_rate", "wind") in alerts(day.assign(wind=day.wind.mask(day.index % 4 == 0, 7.3)), baseline)


def test_a_sentinel_shows_on_the_short_side_of_a_long_tail():
    def delays(first, days):
        rows = trips(first, days)[["at", "noise"]]
        return rows.assign(noise=20 * np.exp(1.5 * rows.noise) - 30)

    day = delays(30, 1)
    day.loc[:3, "noise"] = -999
    assert "such as -999" in alerts(day, Monitor(timestamp="at").fit(delays(0, 30)))["far_rate", "noise"]


def test_a_baseline_fitted_under_std_scores_under_calibrated_thresholds():
    stored = Monitor(timestamp="at", threshold="std").fit(trips(0, 30)).to_bytes()
    baseline = Baseline.from_bytes(stored, Monitor(timestamp="at"))
    assert list(alerts(DAY.assign(noise=DAY.noise + 1), baseline)) == [("kolmogorov_smirnov", "noise")]


def test_scores_hold_on_to_no_column(monkeypatch):
    """One that did would stay in memory until all the others were measured."""
    alive = []

    def judge_and_count(*arguments):
        gc.collect()
        alive.extend(one for one in gc.get_objects() if type(one) in (CategoricalChunks, NumericChunks))
        return judge(*arguments)

    before = {id(one) for one in gc.get_objects() if type(one) in (CategoricalChunks, NumericChunks)}
    monkeypatch.setattr("drift_tasks.engine.baseline.judge", judge_and_count)
    BASELINE.score(DAY)
    assert [one.name for one in alive if id(one) not in before] == []
