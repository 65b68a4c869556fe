"""A day that has the rows of an earlier one, under its own times."""

import numpy as np
import pandas as pd
import pytest

from drift_tasks import Monitor

START, DAY = pd.Timestamp("2026-01-05"), pd.Timedelta(days=1)  # a Monday


def customers(seeds, first=0, n=200):
    """The same customers each day. Days with the same seed have the same balances, in another order."""
    days = []
    for number, seed in enumerate(seeds, first):
        fixed, own = np.random.default_rng(0), np.random.default_rng(seed + 1)
        rows = {"age": fixed.normal(40, 9, n), "height": fixed.normal(170, 9, n), "balance": own.normal(size=n)}
        days.append(pd.DataFrame(rows).assign(at=START + number * DAY).sample(frac=1, random_state=number))
    return pd.concat(days, ignore_index=True)


def stale(old, new, **settings):
    rows = Monitor(timestamp="at", **settings).fit(old).score(new).to_frame().query("status == 'alert'")
    rows = rows[rows.metric == "duplicate_rate"]
    return dict(zip(rows.chunk_index, rows.note, strict=True))


@pytest.mark.parametrize("settings", [{}, {"reference": {"rolling": 28, "by_weekday": True}}])
def test_copies_alert_and_columns_that_never_change_do_not(settings):
    found = stale(customers(range(28)), customers([30, 31, 31, 31, 32, 30, 33], 28), **settings)
    assert found == {
        2: "stale: the rows repeat those of the chunk before, but for their times",
        3: "stale: the rows repeat those of the chunk before, but for their times",
        5: "stale: the rows repeat those of an earlier chunk, but for their times",
    }


def test_weekends_that_always_repeat_the_friday_are_normal():
    seeds = [number - max(number % 7 - 4, 0) for number in range(35)]
    assert stale(customers(seeds[:28]), customers(seeds[28:], 28)) == {}


def test_one_stale_reference_day_excuses_no_other():
    assert list(stale(customers([0, *range(27)]), customers([30, 30], 28))) == [1]


def test_the_reference_is_no_copy_of_itself():
    assert stale(customers(range(7)), customers(range(7))) == {}


def test_stuck_days_are_no_copies():
    reference, new = (frame[["at", "balance"]] for frame in (customers(range(28)), customers([30, 31], 28)))
    new = new.assign(balance=0.0, at=new["at"] + pd.to_timedelta(new.index % 200, "min"))
    assert stale(reference, new) == {}
