"""How often a stale day and an outage are caught in real tables, with either in every fourth day.

python -m benchmarks.arrivals --data FOLDER [--tables NAME ...]
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import real_tables
from benchmarks.detection import DAY, REFERENCE_DAYS
from drift_tasks import Monitor


def stale(rows, before, random):
    """The rows of the day before, a day later."""
    return before.assign(at=before["at"] + DAY)


def outage(rows, before, random):
    """Of three hours, from between 08:00 and 16:00."""
    start = rows["at"].iloc[0].floor("D") + pd.Timedelta(hours=random.uniform(8, 16))
    return rows[~rows["at"].between(start, start + pd.Timedelta(hours=3))]


TOLD_AS = {stale: "stale", outage: "no rows for"}


def told(baseline, frame, words):
    rows = baseline.score(frame).to_frame().query("status == 'alert'")
    return set(rows[rows.note.str.startswith(words)].chunk_start.dt.tz_localize(None))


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
            print(f"{name:12} {fault.__name__:7} caught {len(caught)} of {len(planted)}; {untouched}", flush=True)


if __name__ == "__main__":
    main()
