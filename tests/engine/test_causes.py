"""The rows of a fault and the relation that changed. DuckDB runs each condition."""

import json

import duckdb
import numpy as np
import pandas as pd
import pytest

from drift_tasks import Baseline, Monitor
from drift_tasks.engine.explain.explainer import Explainer
from drift_tasks.engine.results import Results
from drift_tasks.errors import DataError
from tests.engine.test_large_data import OnDisk, lower_limits


def orders(n, seed, days=1, first="2026-02-01"):
    """The rate goes with the tier and with the age, so a change everywhere shows more in some rows than in others."""
    random = np.random.default_rng(seed)
    tier, age = random.integers(1, 5, n), random.normal(40, 10, n).round(1)
    return pd.DataFrame(
        {
            "at": pd.Timestamp(first) + pd.to_timedelta(np.sort(random.integers(days * 86400, size=n)), "s"),
            "channel": random.choice(["web", "app", "shop's own", "phone"], n, p=[0.45, 0.3, 0.15, 0.1]),
            "tier": tier,
            "age": age,
            "is new": random.random(n) < 0.4,
            "income": np.where(random.random(n) < 0.1, np.nan, random.lognormal(10, 0.5, n)),
            "email": [f"user{number}@example.com" for number in random.integers(8, size=n)],
            "rate": 10 + 2 * tier + age / 10 + random.normal(0, 1, n),
        }
    )


@pytest.fixture(scope="module")
def baseline():
    return Baseline.from_bytes(Monitor(timestamp="at").fit(orders(20_000, 0, 10, "2026-01-01")).to_bytes())


def picked(frame, where):
    return duckdb.from_df(frame).project(f"coalesce({where}, false)").fetchnumpy().popitem()[1]


def cause_of(baseline, frame, feature="rate"):
    [cause] = baseline.score(frame).explain().query("kind == 'column' and feature == @feature").to_dict("records")
    return cause


FAULTS = {
    "unit": lambda rate: rate / 100,
    "nulls": lambda rate: np.nan,
    "zeros": lambda rate: 0.0,
    "shift": lambda rate: rate + 5,
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    "where",
    [
        "channel = 'shop''s own'",
        "channel in ('app', 'phone') and \"is new\"",
        "channel = 'web' and age >= 43",
        "income is null",
        "age between 35 and 42 and tier > 1 and channel != 'web'",
        'hour("at") >= 19',
    ],
)
def test_the_rows_of_a_fault_are_named(baseline, fault, where):
    frame = orders(4_000, 1)
    broken = picked(frame, where)
    cause = cause_of(baseline, frame.assign(rate=frame.rate.mask(broken, FAULTS[fault](frame.rate))))
    named = picked(frame, cause["where"])
    assert (named & broken).sum() / (named | broken).sum() > 0.95
    assert cause["n_rows"] == named.sum() and cause["share"] == pytest.approx(named.mean(), abs=1e-4)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("share", [0.15, 1])
def test_a_fault_in_all_rows_or_at_random_is_everywhere(baseline, fault, share):
    frame = orders(4_000, 2)
    broken = np.random.default_rng(3).random(len(frame)) < share
    cause = cause_of(baseline, frame.assign(rate=frame.rate.mask(broken, FAULTS[fault](frame.rate))))
    assert cause["scope"] == "everywhere" and pd.isna(cause["where"])


def test_a_slice_reads_as_a_person_would_write_it(baseline):
    frame = orders(4_000, 1)
    frame.loc[(frame.channel == "web") & (frame.age >= 45), "rate"] *= 100
    cause = cause_of(baseline, frame)
    assert cause["where"] == """"channel" = 'web' AND "age" >= 45"""
    assert cause["cause"].startswith('rows affected: those where channel is "web" and age is 45 or more (1')


def test_a_column_that_only_follows_a_new_mix_says_so(baseline):
    frame = orders(8_000, 4).query("tier >= 3")
    assert cause_of(baseline, frame)["cause"] == "rows affected: everywhere, in step with tier"


def test_a_new_category_is_traced_to_its_rows(baseline):
    frame = orders(4_000, 5)
    frame.loc[frame.tier == 2, "channel"] = "unknown"
    assert cause_of(baseline, frame, "channel")["where"] == '"tier" = 2'


def test_a_fault_that_begins_within_a_long_chunk_is_dated():
    baseline = Monitor(timestamp="at", schedule="weekly").fit(orders(12_000, 0, 42, "2026-01-05"))
    frame = orders(2_000, 1, 7, "2026-03-02")
    frame.loc[frame["at"] >= "2026-03-07 06:00", "rate"] = np.nan
    assert (picked(frame, cause_of(baseline, frame)["where"]) == frame.rate.isna()).all()


def test_times_that_are_stored_as_numbers_get_a_condition_that_runs():
    def as_numbers(frame):
        return frame.assign(at=(frame["at"] - pd.Timestamp(0)) // pd.Timedelta("1ms"))

    baseline = Monitor(timestamp="at", timestamp_format="epoch_ms").fit(as_numbers(orders(8_000, 0, 8, "2026-01-01")))
    frame = orders(1_000, 1)
    frame = as_numbers(frame.assign(rate=frame.rate.mask(frame["at"].dt.hour < 5)))
    assert (picked(frame, cause_of(baseline, frame)["where"]) == frame.rate.isna()).all()


def test_no_personal_value_names_a_slice(baseline):
    frame = orders(4_000, 6)
    frame.loc[frame.email == "user3@example.com", "rate"] = np.nan
    results = baseline.score(frame, explain=True)
    assert "rate" in results.causes[0].slices
    assert "user3" not in json.dumps([one.data for one in results.summaries]) + results.explain().to_csv()


def test_what_a_baseline_keeps_does_not_grow_with_its_rows():
    from drift_tasks.engine.storage import pack

    few, many = (Monitor().fit(orders(n, 0).drop(columns="at")).fit.explainer for n in (5_000, 50_000))
    assert len(pack(many)) < 1.5 * len(pack(few)) < 15_000


def test_a_small_chunk_cannot_tell(baseline):
    assert cause_of(baseline, orders(20, 7).assign(rate=np.nan))["scope"] == "unknown"


def test_quiet_chunks_and_broken_columns_leave_nothing_to_explain(baseline):
    frame = orders(2_000, 8)
    assert baseline.score(frame).explain().empty
    frame = frame.assign(age="old", rate=frame.rate.mask(frame.channel == "app")).drop(columns="income")
    assert cause_of(baseline, frame)["where"] == "\"channel\" = 'app'"


def test_a_baseline_without_counts_of_pairs_still_places_broken_values(baseline):
    old, frame = baseline.amended(explainer=Explainer()), orders(4_000, 9)
    broken = frame.assign(rate=frame.rate.mask(frame.channel == "phone", frame.rate / 100))
    assert cause_of(old, broken)["where"] == "\"channel\" = 'phone'"
    assert cause_of(old, frame.assign(rate=frame.rate + 2))["scope"] != "slice"


def test_staged_data_and_shares_give_the_same_causes_without_another_pass(baseline, monkeypatch):
    frame = orders(3_000, 10)
    frame.loc[frame.channel == "app", "rate"] *= 100
    expected = baseline.score(frame).causes
    lower_limits(monkeypatch, gathered=10**6)
    plain, explained = OnDisk(frame), OnDisk(frame)
    shares = Results.combine(baseline, [baseline.score(OnDisk(frame), share=(part, 3)) for part in range(3)])
    assert baseline.score(explained, explain=True).causes == expected
    assert baseline.explained(shares, OnDisk(frame)).causes == expected
    with pytest.raises(DataError, match="explain=True"):
        baseline.score(plain).explain()
    assert explained.reads - plain.reads == {"at": 1}


def test_the_pair_whose_correlation_changed_is_named():
    def table(n, seed, correlation):
        a, b, c, d = np.random.default_rng(seed).standard_normal((4, n))
        return pd.DataFrame({"a": a, "b": correlation * a + 0.6 * b, "c": c, "d": 0.9 * c + 0.4 * d})

    reference, later = table(10_000, 0, 0.8), pd.concat([table(1_000, 1, 0.8), table(1_000, 2, -0.8)])
    results = Monitor(chunk={"size": 1_000}).fit(reference).score(later)
    [cause] = results.explain().query("kind == 'relation'").to_dict("records")
    assert (cause["chunk_index"], cause["x"], cause["y"]) == (1, "a", "b")
    assert cause["before"] == pytest.approx(reference.a.corr(reference.b), abs=1e-3)
    assert cause["after"] == pytest.approx(later[1000:].a.corr(later[1000:].b), abs=1e-3)

    [pair] = results.causes[1].pairs
    for counts, rows in ((pair.counts_before, reference), (pair.counts_after, later[1000:])):
        inner = ([-np.inf, *np.nextafter(edges[1:-1], np.inf), np.inf] for edges in (pair.y_edges, pair.x_edges))
        assert counts == np.histogram2d(rows.b, rows.a, list(inner))[0].tolist()
    [quiet] = [one.data["pairs"] for one in results.summaries if (one.segment, one.chunk_index) == ("correlations", 0)]
    assert ["a", "b", pytest.approx(0.8, abs=0.03)] in quiet


def test_a_slice_is_found_in_a_column_whose_days_differ_by_nature():
    def weather(day, level):
        frame = orders(1_000, day, first=pd.Timestamp("2026-01-01") + pd.Timedelta(days=day))
        return frame.assign(temperature=level + 4 * np.sin(frame["at"].dt.hour / 4) + frame.age / 100)

    levels = np.random.default_rng(0).normal(10, 5, 30)
    baseline = Monitor(timestamp="at").fit(pd.concat(map(weather, range(30), levels, strict=False)))
    summer = weather(200, 30)
    assert cause_of(baseline, summer, "temperature")["scope"] == "everywhere"
    summer.loc[summer.channel == "phone", "temperature"] += 8
    assert cause_of(baseline, summer, "temperature")["where"] == "\"channel\" = 'phone'"


@pytest.mark.parametrize("fault", ["nulls", "unit"])
def test_columns_that_one_fault_broke_do_not_explain_each_other(baseline, fault):
    frame = orders(4_000, 11)
    for rows, where in ((frame.index % 5 == 0, None), (frame.channel == "app", "\"channel\" = 'app'")):
        broken = frame.assign(**{name: frame[name].mask(rows, FAULTS[fault](frame[name])) for name in ("rate", "age")})
        assert baseline.score(broken).causes[0].slices["rate"].where == where


def test_columns_that_drift_together_get_no_slice():
    def table(n, seed):
        values = np.random.default_rng(seed).standard_normal((n, 9))
        values = 0.7 * (values[:, :1] + values[:, 1:])
        return pd.DataFrame(np.hstack([np.exp(values[:, :3]), values[:, 3:]]), columns=list("abcdefgh"))

    causes = Monitor(chunk={"size": 5_000}).fit(table(30_000, 0)).score(table(5_000, 1) + 0.5).explain()
    assert causes.query("kind == 'column'").scope.tolist() == ["everywhere"] * 8


def overlap(frame, cause, broken):
    named = picked(frame, cause["where"])
    return (named & broken).sum() / (named | broken).sum()


def test_a_slice_tells_the_columns_medians_in_it_and_elsewhere(baseline):
    frame = orders(4_000, 1)
    broken = frame.channel == "phone"
    frame.loc[broken, "rate"] /= 100
    medians = baseline.score(frame).causes[0].slices["rate"].medians
    assert medians == pytest.approx([frame.rate[broken].median(), frame.rate[~broken].median()], rel=1e-3)
    assert "; median 0.191 there, 19 elsewhere)" in cause_of(baseline, frame)["cause"]


@pytest.mark.parametrize("factor", [100, 0.01, 3600])
def test_another_unit_is_placed_though_many_of_its_values_look_usual(factor):
    def table(n, seed):
        sizes = np.random.default_rng([seed, 1]).lognormal(3, 2.5, n).round()
        return orders(n, seed).drop(columns="at").assign(size=sizes)

    baseline, frame = Monitor(chunk={"size": 2_000}).fit(table(20_000, 0)), table(2_000, 1)
    broken = (frame.channel == "web") & (frame.age > 40)
    cause = cause_of(baseline, frame.assign(size=frame["size"].mask(broken, frame["size"] * factor)), "size")
    assert overlap(frame, cause, broken) > 0.9
    at_random = frame["size"].mask(frame.index % 4 == 0, frame["size"] * factor)
    assert cause_of(baseline, frame.assign(size=at_random), "size")["scope"] == "everywhere"


def test_a_shift_in_a_smooth_series_is_found_by_its_jumps():
    def readings(n, seed, days, first):
        frame = orders(n, seed, days, first)
        hours = (frame["at"] - pd.Timestamp(0)) / pd.Timedelta("1h")
        return frame.assign(level=np.sin(hours / 0.7) + np.sin(hours / 11)).sample(frac=1, random_state=0)

    baseline = Monitor(timestamp="at").fit(readings(10_000, 0, 20, "2026-01-01"))
    frame = readings(500, 1, 1, "2026-02-01")
    broken = (frame.channel == "web") & frame["is new"]
    causes = baseline.score(frame.assign(level=frame.level + 1.1 * broken)).explain(all_columns=True)
    assert overlap(frame, causes.query("feature == 'level'").iloc[0], broken) == 1


def test_all_columns_gives_the_clearest_lead_first_and_none_where_nothing_changed(baseline):
    assert all(baseline.score(orders(2_000, seed)).explain(all_columns=True).empty for seed in range(20, 25))
    frame = orders(2_000, 20)
    broken = (frame.tier == 2) & (frame.age > 53)
    results = baseline.score(frame.assign(channel=frame.channel.mask(broken, "phone")))
    first = results.explain(all_columns=True).iloc[0]
    assert results.explain().empty and (first.kind, first.feature) == ("lead", "channel")
    assert overlap(frame, first, broken) > 0.8


def test_a_column_that_was_revalued_still_names_the_rows_of_another():
    def payslips(seed, n):
        random = np.random.default_rng(seed)
        return pd.DataFrame({"pay": 1000.0 * random.integers(10, 60, n), "hours": random.normal(38, 3, n)})

    new = payslips(1, 2_000).eval("pay = pay + 0.25")
    is_broken = new.pay > 50_000
    results = Monitor(chunk={"size": 2_000}).fit(payslips(0, 20_000)).score(new.assign(hours=new.hours * ~is_broken))
    causes = results.explain().set_index("feature")
    assert causes.scope["pay"] == "everywhere" and (picked(new, causes["where"]["hours"]) == is_broken).all()
