"""How often a stale day is caught in real tables: every fourth day gets the rows of the day before, a day later.

python -m benchmarks.stale_days --data FOLDER [--tables NAME ...]
"""

import argparse
import logging
from pathlib import Path

import pandas as pd

from benchmarks import real_tables
from benchmarks.detection import DAY, REFERENCE_DAYS
from drift_tasks import Monitor


def called_stale(baseline, frame):
    rows = baseline.score(frame).to_frame()
    return set(rows[rows.note.str.startswith("stale")].chunk_start.dt.tz_localize(None))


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
        stale = {day for day in list(days)[1::4] if day - DAY in days}
        copies = {day: days[day - DAY].assign(at=days[day - DAY]["at"] + DAY) for day in stale}
        caught = called_stale(baseline, pd.concat((days | copies).values())) & stale
        false_alarms = called_stale(baseline, table[is_new])
        print(f"{name:12} caught {len(caught)} of {len(stale)}; untouched: {len(false_alarms)} of {len(days)} days")


if __name__ == "__main__":
    main()
