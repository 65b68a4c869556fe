"""Faults that pipelines have, and harmless changes, under default settings."""

import re

import numpy as np
import pandas as pd
import pytest

from drift_tasks import ConfigError, DataError, Monitor
from drift_tasks.engine.thresholds.advice import advise
from drift_tasks.engine.thresholds.seasons import _medians_of_the_others

START = pd.Timestamp("2026-01-05")  # a Monday


def days(first, sizes, step="D"):
    random, length = np.random.default_rng(first), pd.Timedelta(1, step)
    period = np.repeat(np.arange(len(sizes)), sizes)
    n = len(period)
    columns = {
        "at": START + (first + np.sort(period + random.random(n))) * length,
        "amount": random.lognormal(4, 0.5, n).round(2),
        "age": random.integers(18, 90, n).astype(float),
        "refund": np.where(random.random(n) < 0.03, random.lognormal(3, 0.5, n), 0),
        "price": random.choice([9.99, 19.99, 24.9], n),
        "channel": random.choice(["web", "shop", "phone"], n, p=[0.7, 0.28, 0.02]),
    }
    return pd.DataFrame(columns)


def alerts(baseline, new):
    return baseline.score(new).to_frame().query("status == 'alert'")


def fit(rows, **settings):
    return Monitor(timestamp="at", **settings).fit(rows)


def every(frame, step):
    return frame.index % step == 0


REFERENCE, NEW = days(0, [2000] * 28), days(28, [2000] * 3)
BASELINE = fit(REFERENCE)

BREAKS = {
    "sentinel in 1 %": (NEW.assign(age=NEW.age.mask(every(NEW, 100), -999)), "far_rate", "age", "such as -999"),
    "the few that are not 0": (NEW.assign(refund=NEW.refund * 100), "far_rate", "refund", "far outside 0 to"),
    "past a bound": (NEW.assign(age=NEW.age.mask(every(NEW, 50), NEW.age + 40)), "far_rate", "age", "18 to 89"),
    "a few zeros": (NEW.assign(amount=NEW.amount.mask(every(NEW, 40), 0)), "zero_rate", "amount", "0 % → 2.5 %"),
    "zeros": (NEW.assign(amount=NEW.amount.mask(every(NEW, 10), 0)), "zero_rate", "amount", "zeros 0 % → 10 %"),
    "a default": (NEW.assign(age=NEW.age.mask(every(NEW, 5), 40)), "repeat_rate", "age", "the value 40"),
    "the mean": (NEW.assign(age=NEW.age.mask(every(NEW, 10), 53.47)), "extra_digits_rate", "age", "steps of 1"),
    "rounding": (NEW.assign(amount=NEW.amount.round()), "round_rate", "amount", "multiples of 1"),
    "another unit": (NEW.assign(amount=NEW.amount / 100), "magnitude", "amount", "0.01 times"),
    "a rare level": (NEW.replace("phone", "web"), "lost_rate", "channel", 'no rows of "phone"'),
    "a quarter twice": (pd.concat([NEW, NEW[every(NEW, 4)]]), "duplicate_rate", "", " → 20 %"),
    "stops early": (NEW[NEW["at"].dt.hour < 18], "time_coverage", "", "100 % → 75 %"),
    "an outage": (NEW[~NEW["at"].dt.hour.between(9, 11)], "time_gap", "", "no rows for 3 h, from 9 h into the period"),
}


@pytest.mark.parametrize("name", BREAKS)
def test_a_break_alerts_every_day_and_is_named(name):
    new, metric, feature, words = BREAKS[name]
    rows = alerts(BASELINE, new)
    found = rows[(rows.metric == metric) & (rows.feature == feature)]

    assert len(found) == 3
    assert found.note.str.contains(words, regex=False).any()
    assert set(rows.feature) <= {feature, ""}


def weather(first, count):
    """Each day has a level of its own, so that no distance can tell much."""
    rows, random = days(first, [500] * count)[["at"]], np.random.default_rng(first)
    level = random.uniform(-1, 1, count).repeat(500)
    noise = random.normal(size=(2, len(rows)))
    return rows.assign(humidity=(60 + 30 * level + 3 * noise[0]).round(), delay=(5 * level + 10 * noise[1]).round())


@pytest.mark.parametrize(
    ("name", "change", "metric", "note"),
    [
        ("humidity", lambda values: values.mask(every(values, 10), -1), "far_rate", "10 % of values .* such as -1"),
        ("humidity", lambda values: values - values.min() - 4, "far_rate", None),  # it has only sunk below 0
        ("delay", abs, "lost_negatives_rate", "no negative values, usually 4. %"),
        ("delay", lambda values: values.where(values >= 0), "lost_negatives_rate", "no negative values"),
        ("delay", lambda values: values + 60, "lost_negatives_rate", None),
        ("delay", lambda values: values, "lost_negatives_rate", None),
    ],
)
def test_negative_values_that_come_or_go_are_told_from_drift(name, change, metric, note):
    new = weather(28, 1)
    found = alerts(fit(weather(0, 28)), new.assign(**{name: change(new[name])})).query("metric == @metric")
    assert list(found.note.str.match(note or "")) == [True] * bool(note)


def test_zeros_are_told_once():
    found = alerts(BASELINE, NEW.assign(age=NEW.age.mask(every(NEW, 5), 0)))
    assert {"zero_rate", "repeat_rate"} & set(found.metric) == {"zero_rate"}


def test_stray_rows_of_large_chunks_hide_no_sentinel():
    reference = REFERENCE.assign(amount=REFERENCE.amount.mask(every(REFERENCE, 2000), -900))
    found = alerts(fit(reference), NEW.assign(amount=NEW.amount.mask(every(NEW, 50), -999)))
    assert list(found.metric).count("far_rate") == 3


@pytest.mark.parametrize(("n_rows", "n_alerts"), [(2, 0), (6, 1)])
def test_two_finer_values_in_a_small_chunk_are_no_break(n_rows, n_alerts):
    day = days(56, [48])
    found = alerts(fit(days(0, [48] * 56)), day.assign(age=day.age.mask(day.index < n_rows, day.age + 0.5)))
    assert list(found.metric).count("extra_digits_rate") == n_alerts


def test_hourly_rows_that_stop_sooner_are_more_severe():
    hours = pd.DataFrame({"at": pd.date_range(START, periods=24 * 30, freq="h"), "x": np.arange(24 * 30) % 7})
    new = pd.concat([hours[24 * 28 :][:1], hours[24 * 29 :][:11]])
    one_row, eleven = alerts(fit(hours[: 24 * 28]), new).query("metric == 'time_coverage'").severity
    assert one_row > eleven


def test_sound_days_have_no_alert_and_no_rows_of_signs():
    rows = BASELINE.score(days(28, [2000] * 20)).to_frame()
    assert set(rows.status) == {"ok"} and "far_rate" not in set(rows.metric)
    assert set(fit(REFERENCE, metrics=["far_rate"]).score(NEW).to_frame().metric) == {"far_rate"}


def test_plain_std_has_no_signs():
    assert "far_rate" not in set(alerts(fit(REFERENCE, threshold="std"), BREAKS["sentinel in 1 %"][0]).metric)


@pytest.mark.parametrize("seed", range(5))
def test_duplicates_are_counted_as_pandas_does(seed):
    random = np.random.default_rng(seed)
    old, new = (pd.DataFrame(random.integers(3, size=(600, 1 + 2 * seed))).add_prefix("x") for _ in range(2))
    rows = Monitor(chunk={"size": 200}, metrics=["duplicate_rate"]).fit(old).score(new).to_frame()
    assert list(rows.value) == pytest.approx([new[at : at + 200].duplicated().mean() for at in (0, 200, 400)])


@pytest.mark.parametrize("as_stored", [lambda times: times, lambda times: times.astype(str).astype("category")])
def test_rows_that_nulls_make_alike_are_no_duplicates(as_stored):
    new = NEW.assign(amount=np.nan, age=np.nan, at=as_stored(NEW["at"].dt.floor("ms")))
    assert "duplicate_rate" not in set(alerts(BASELINE, new).metric)
    assert "duplicate_rate" in set(alerts(BASELINE, pd.concat([new, new])).metric)


def test_new_integer_codes():
    random = np.random.default_rng(0)
    codes = random.choice(np.arange(1000, 9000), 80, replace=False)
    baseline = fit(REFERENCE.assign(mcc=random.choice(codes[:60], len(REFERENCE))))
    usual, new = random.choice(codes[:60], len(NEW)), random.choice(codes[60:], len(NEW))
    assert alerts(baseline, NEW.assign(mcc=usual)).empty
    found = alerts(baseline, NEW.assign(mcc=np.where(every(NEW, 6), new, usual)))
    assert list(found.metric).count("new_code_rate") == 3


def test_a_flag_that_is_never_set_again():
    old, new = days(0, [50_000] * 7), days(7, [50_000])
    found = alerts(fit(old.assign(flag=every(old, 500))), new.assign(flag=False))
    assert list(found.feature) == ["flag"]


def test_a_float32_is_the_same_number():
    old, new = REFERENCE.assign(fee=0.2 - 0.1), NEW.assign(fee=0.3 - 0.2)
    narrow = dict.fromkeys(["price", "amount"], "float32")
    assert alerts(fit(old), new.astype(narrow)).empty
    assert alerts(fit(old.astype(narrow)), new).empty


ODD_DAY = REFERENCE["at"].dt.day == 14
ODD = {
    "nulls": (
        REFERENCE.assign(age=REFERENCE.age.mask(ODD_DAY)),
        NEW.assign(age=NEW.age.where(every(NEW, 10))),
        "missing_rate",
    ),
    "cents": (
        REFERENCE.assign(amount=REFERENCE.amount * np.where(ODD_DAY, 100, 1)),
        NEW.assign(amount=NEW.amount * 3),
        "kolmogorov_smirnov",
    ),
    "volume": (days(0, [2000] * 9 + [10_000] + [2000] * 18), NEW[::2], "row_count"),
}


@pytest.mark.parametrize("name", ODD)
def test_an_odd_reference_day_widens_nothing_and_is_named(name):
    old, new, metric = ODD[name]
    baseline = fit(old)
    assert list(alerts(baseline, new).metric).count(metric) == 3
    assert alerts(baseline, NEW).empty
    assert "2026-01-14" in advise(baseline).sentences[0]


def test_an_excluded_day_is_as_if_it_were_not_there():
    old, new, _ = ODD["cents"]
    excluded = fit(old, reference={"exclude": ["2026-01-14"]})
    pd.testing.assert_frame_equal(excluded.score(new).to_frame(), fit(old[~ODD_DAY]).score(new).to_frame())
    with pytest.raises(DataError, match="exclude leaves no rows"):
        fit(old[ODD_DAY], reference={"exclude": ["2026-01-14"]})
    with pytest.raises(ConfigError, match="exclude needs a timestamp"):
        Monitor(reference={"exclude": ["2026-01-14"]})


WEEK = [2000] * 5 + [600] * 2


def test_volume_follows_the_weekday():
    found = alerts(fit(days(0, WEEK * 4)), days(28, [374, 2000, 963, 2000, 3935, 600, 600]))
    assert list(found.query("metric == 'row_count'").chunk_index) == [0, 2, 4]
    assert "rows 2,000 → 374" in found.note.iloc[0]


def test_volume_follows_the_hour():
    day = (60 + 500 * np.sin(np.arange(24) / 24 * np.pi) ** 2).astype(int)
    new = days(7 * 24, np.where(np.arange(24) == 12, 0.15 * day, day).astype(int), "h")
    found = alerts(fit(days(0, np.tile(day, 7), "h"), schedule="hourly"), new)
    assert list(zip(found.metric, found.chunk_index, strict=True)) == [("row_count", 12)]


def test_volume_follows_the_first_of_the_month():
    sizes = np.where(pd.date_range(START, periods=150).day == 1, 2000, 500)
    assert alerts(fit(days(0, sizes[:60])), days(60, sizes[60:])).empty


def test_growth_is_no_alert_and_hides_no_loss_which_stays_one():
    sizes = (500 * 1.01 ** np.arange(128)).astype(int)

    sizes[88:] = 250
    sizes[70] //= 2  # back to about the reference's volume
    found = alerts(fit(days(0, sizes[:28])), days(28, sizes[28:]))
    assert list(found.chunk_index + 28) == [70, *range(88, 128)]


def test_a_slow_decline_is_a_trend_only_down_to_half_the_rows():
    sizes = np.append([1000] * 28, 1000 * 0.99 ** np.arange(100)).astype(int)
    found = alerts(fit(days(0, sizes[:28])), days(28, sizes[28:]))
    assert list(found.chunk_index + 28) == list(np.flatnonzero(sizes < 498))


@pytest.mark.parametrize("n", [2, 3, 8, 9])
def test_medians_of_the_others(n):
    values = np.random.default_rng(n).integers(5, size=n).astype(float)
    assert list(_medians_of_the_others(values)) == [np.median(np.delete(values, one)) for one in range(n)]


def test_a_check_that_cannot_see_does_not_say_ok():
    def with_weather(frame):
        return frame.assign(temp=np.sin(frame["at"].dt.day_of_year * 1.7) * 10 + frame.age / 100)

    baseline = fit(with_weather(REFERENCE))
    rows = baseline.score(with_weather(NEW)).to_frame().query("metric == 'kolmogorov_smirnov'")
    blind = rows[rows.feature == "temp"]
    assert set(blind.status) == {"no_data"} and blind.value.notna().all()
    assert blind.note.str.startswith("cannot tell").all()
    assert set(rows[rows.feature != "temp"].status) == {"ok"}
    assert "kolmogorov_smirnov temp" in advise(baseline).sentences[-1]


@pytest.mark.parametrize(("column", "default"), [("key", "none"), ("born", pd.Timestamp(0))])
@pytest.mark.parametrize(("step", "share"), [(1, "100 %"), (4, "2")])
def test_a_default_in_a_key_or_a_date_alerts_without_its_value(column, default, step, share):
    def keyed(frame):
        day = frame["at"].dt.floor("D")
        born = day - pd.to_timedelta(frame.age * 365 + frame.index % 365, "D")
        return frame.assign(key=frame["at"].astype(str).radd("k"), born=born, loaded=day)

    baseline, new = fit(keyed(REFERENCE)), keyed(NEW)
    assert alerts(baseline, new).empty
    found = alerts(baseline, new.assign(**{column: new[column].mask(every(new, step), default)}))
    assert list(zip(found.metric, found.feature, strict=True)) == [("same_value_rate", column)] * 3
    assert found.note.str.fullmatch(rf"rows with one and the same value [\d.]+ % → {share}(\d %)?").all()


def test_listed_keys_are_watched_beside_listed_features_and_must_stay():
    old, new = (rows.assign(key=rows["at"].astype(str).radd("k")) for rows in (REFERENCE, NEW))
    baseline = fit(old, features=["amount", "channel"], keys_and_dates=["key"])
    assert "key" not in set(baseline.score(new).to_frame().feature)
    for default, metric in [("none", "same_value_rate"), (None, "missing_rate")]:
        results = baseline.score(new.assign(key=new.key.mask(new.channel == "shop", default)))
        assert set(results.to_frame().query("status == 'alert'").metric) == {metric}
        assert results.explain()["where"].tolist() == ["\"channel\" = 'shop'"] * 3
    gone = baseline.score(NEW).to_frame().query("status == 'error'")
    assert set(gone.feature) == {"key"}
    assert "error" not in set(fit(old).score(NEW).to_frame().status)
    with pytest.raises(ConfigError, match="'key' is under keys_and_dates and has another role"):
        Monitor(features=["key"], keys_and_dates=["key"])


def test_parts_of_the_date_in_another_zone_are_no_features():
    local = REFERENCE["at"] - pd.Timedelta("5h")
    baseline = fit(REFERENCE.assign(day=local.dt.day, dow=local.dt.day_of_week))
    assert baseline.features == BASELINE.features


def test_counters_and_parts_of_the_date_are_no_features_unless_listed():
    old = REFERENCE.assign(
        order=np.arange(len(REFERENCE)) // 2 + REFERENCE.age.astype(int),
        seconds=(REFERENCE["at"] - pd.Timestamp(0)).dt.total_seconds(),
        total=REFERENCE.amount.cumsum(),
        month=REFERENCE["at"].dt.month,
        dow=REFERENCE["at"].dt.day_of_week,
        hour=REFERENCE["at"].dt.hour,
        items=1,
    )
    baseline = fit(old)
    assert set(baseline.features) == {*BASELINE.features, "hour", "items"}
    assert "Column 'total' is left out: it rises with time, like a counter." in baseline.notes
    assert list(fit(old, features=["total", "month"]).features) == ["total", "month"]


@pytest.mark.parametrize(("filler", "metric"), [(np.nan, "missing_rate"), (0.0, "zero_rate")])
def test_a_sign_follows_the_weekday(filler, metric):
    def sales(first, days, shares):
        random = np.random.default_rng(first)
        at = pd.Timestamp("2026-01-05") + pd.to_timedelta(first + np.repeat(np.arange(days), 500), "D")
        is_filled = random.random(len(at)) < np.take(shares, at.day_of_week)
        return pd.DataFrame({"at": at, "amount": np.where(is_filled, filler, random.normal(100, 10, len(at)))})

    usual = [0.02] * 5 + [0.4] * 2
    baseline = Monitor(timestamp="at").fit(sales(0, 28, usual))
    rows = baseline.score(
        pd.concat([sales(28, 21, usual), sales(49, 7, [0.02, 0.3, 0.02, 0.02, 0.02, 0.4, 0.4])])
    ).to_frame()
    [note] = rows.query("status == 'alert' and metric == @metric").set_index("chunk_index").note.items()
    assert note[0] == 22 and re.match(r"(nulls|zeros) [12](\.\d)? % → [23]\d %", note[1])


def closed(frame, first_hour, last_hour, weekdays=range(7)):
    return frame[~(frame["at"].dt.hour.between(first_hour, last_hour) & frame["at"].dt.day_of_week.isin(weekdays))]


@pytest.mark.parametrize(
    ("reference", "new", "is_told"),
    [
        pytest.param(closed(REFERENCE, 4, 12), closed(NEW, 3, 11), False, id="a night that summer time moves"),
        pytest.param(closed(REFERENCE, 4, 12), closed(NEW, 4, 16), True, id="a far longer night"),
        pytest.param(closed(REFERENCE, 9, 14, [0]), closed(NEW, 9, 14, [0]), False, id="every Monday"),
        pytest.param(REFERENCE.drop(REFERENCE.index[700:1100]), closed(NEW, 9, 11), True, id="an earlier outage"),
        pytest.param(REFERENCE[::50], closed(NEW[::50], 9, 11), False, id="too few rows to tell"),
    ],
)
def test_a_gap_is_held_against_the_usual_hours(reference, new, is_told):
    assert ("time_gap" in set(alerts(fit(reference), new).metric)) == is_told


def test_rows_that_come_by_the_clock_are_missed_from_the_second_on():
    rows = days(0, [24] * 30).assign(at=pd.date_range(START, periods=24 * 30, freq="h"))
    new = rows[24 * 28 :].drop([24 * 28 + 2, *range(24 * 29 + 8, 24 * 29 + 11)])  # an hour, as summer time skips one
    assert list(alerts(fit(rows[: 24 * 28]), new).query("metric == 'time_gap'").chunk_index) == [1]


@pytest.mark.parametrize("metric", ["time_coverage", "time_gap"])
def test_times_are_not_called_ok_where_nothing_was_checked(metric):
    by_size = fit(REFERENCE, metrics=[metric], chunk={"size": 2000}).score(NEW).to_frame()
    assert set(zip(by_size.status, by_size.note, strict=True)) == {("no_data", "the chunks are no periods of time")}
    assert set(fit(REFERENCE, metrics=[metric], segments=["channel"]).score(NEW).to_frame().segment) == {""}
