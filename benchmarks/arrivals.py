"""How often faults that have a sign of their own are named in real tables, with one in every fourth day.

python -m benchmarks.arrivals --data FOLDER [--tables NAME ...]
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import faults, real_tables
from benchmarks.detection import DAY, REFERENCE_DAYS
from drift_tasks import Monitor


def stale(rows, before, random):
    """The rows of the day before, a day later."""
    return before.assign(at=before["at"] + DAY)


def outage(rows, before, random):
    """Of three hours, from between 08:00 and 16:00."""
    start = rows["at"].iloc[0].floor("D") + pd.Timedelta(hours=random.uniform(8, 16))
    return rows[~rows["at"].between(start, start + pd.Timedelta(hours=3))]


def minus_one(rows, before, random):
    """In a tenth of a column that is not negative."""
    numbers = rows.select_dtypes(float)
    names = numbers.columns[numbers.min() >= 0]
    if not len(names):
        return rows
    return faults.put(rows, random.choice(names), faults.some(rows, random, [0.1]), -1)


def minus_lost(rows, before, random):
    numbers = rows.select_dtypes(float)
    names = numbers.columns[(numbers < 0).mean().between(0.1, 0.9)]
    return rows.assign(**{name: rows[name].abs() for name in random.permutation(names)[:1]})


TOLD_AS = {stale: "stale", outage: "no rows for", minus_one: ".*such as -1(;|$)", minus_lost: "no negative"}


def told(baseline, frame, words):
    rows = baseline.score(frame).to_frame().query("status == 'alert'")
    return set(rows[rows.note.str.match(words)].chunk_start.dt.tz_localize(None))


def main():
    tables = {table.__name__: table for table in real_tables.TUNED_ON + real_tables.HELD_OUT}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder with the tables")
    parser.add_argument("--tables", nargs="*", choices=tables, default=list(tables))
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in arguments.tables:
        table = tables[name](arguments.data)
        is_new = table["at"] >= table["at"][0].floor("D") + REFERENCE_DAYS * DAY
        baseline = Monitor(timestamp="at", features=list(table)[1:]).fit(table[~is_new])
        days = dict(list(table[is_new].groupby(table["at"].dt.floor("D"))))
        random, chosen = np.random.default_rng(0), [day for day in list(days)[1::4] if day - DAY in days]
        for fault, words in TOLD_AS.items():
            broken = {day: fault(days[day], days[day - DAY], random) for day in chosen}
            planted = {day for day, rows in broken.items() if not rows.equals(days[day])}
            caught = told(baseline, pd.concat((days | broken).values()), words) & planted
            untouched = f"untouched days: {len(told(baseline, table[is_new], words))} of {len(days)}"
            print(f"{name:12} {fault.__name__:10} caught {len(caught)} of {len(planted)}; {untouched}", flush=True)


if __name__ == "__main__":
    main()
