"""Catches and false alarms on real tables, from the same runs, with default settings.

    python -m benchmarks.detection --data FOLDER [--tables NAME ...] [--peers PYTHON] [--details]

The first 56 days are the reference. Every fourth day after them gets one fault. It is caught if that day has an alert
on its column (on the table, for lost or doubled rows) from a check that was quiet the day before. A new false alarm is
an untouched day with an alert from a check that was quiet for the week before; real storms and holidays count.
"""

import argparse
import logging
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import faults, real_tables
from benchmarks.peers import run_peer
from drift_tasks import Monitor

DAY = pd.Timedelta(days=1)
REFERENCE_DAYS = 56
OF_THE_TABLE = ("row_count", "duplicate_rate", "time_coverage")


def with_faults(table, new, seed, is_held_out=False):
    """The broken rows, and the day, kind and column of each fault. One that changes nothing is drawn again."""
    random, days, planted = np.random.default_rng(seed), dict(list(new.groupby(new["at"].dt.floor("D")))), []
    numbers = list(table.select_dtypes(float))
    levels = [name for name in table if name not in ["at", *numbers]]
    choices = [(fault, numbers) for fault in faults.OF_NUMBERS] + [(fault, levels) for fault in faults.OF_LEVELS]
    choices += [(fault, [""]) for fault in faults.OF_TABLES] + [
        (fault, numbers) for fault in faults.HELD_OUT * is_held_out
    ]
    choices = [(fault, names) for fault, names in choices if names]
    for day in list(days)[1 + seed % 4 :: 4]:
        rows = broken = days[day]
        while broken.equals(rows):
            fault, names = choices[random.integers(len(choices))]
            name = names[random.integers(len(names))]
            broken = fault(rows, name, random, table) if not name or rows[name].count() else rows
        days[day] = broken
        planted.append((day, fault.__name__, name))
    return pd.concat(days.values(), ignore_index=True), planted


def ours(reference, frames):
    """For each frame, its alerts as (day, metric, feature)."""
    baseline = Monitor(timestamp="at", features=list(reference)[1:]).fit(reference)
    for frame in frames:
        rows = baseline.score(frame).to_frame().query("status == 'alert'")
        yield set(zip(rows.chunk_start.dt.tz_localize(None), rows.metric, rows.feature, strict=True))


def nannyml(python, reference, frames):
    with tempfile.TemporaryDirectory() as folder:
        for number, frame in enumerate([reference, *frames]):
            frame.to_parquet(f"{folder}/{number:03}.parquet")
        found = run_peer(python, "detection_peers.py", folder)
    return [{(pd.Timestamp(day), *check) for day, *check in alerts} for alerts in found]


class Tally:
    def __init__(self):
        self.planted, self.caught, self.false_alarms = Counter(), Counter(), Counter()
        self.untouched = self.with_false_alarm = self.with_any_alert = 0

    def add(self, alerts, frame, planted):
        checks = {day: set() for day in frame["at"].dt.floor("D").unique()}
        for day, *check in alerts:
            checks.setdefault(day, set()).add(tuple(check))
        for day, kind, name in planted:
            new = checks.get(day, set()) - checks.get(day - DAY, set())
            self.planted[kind] += 1
            self.caught[kind] += any(feature == name if name else metric in OF_THE_TABLE for metric, feature in new)
        for day in set(checks) - {day for day, _, _ in planted}:
            new = checks[day].difference(*(checks.get(day - back * DAY, ()) for back in range(1, 8)))
            self.untouched += 1
            self.with_false_alarm += bool(new)
            self.with_any_alert += bool(checks[day])
            self.false_alarms.update(new)

    def __str__(self):
        caught = f"caught {self.caught.total() / self.planted.total():4.0%} of {self.planted.total()}"
        new, ever = self.with_false_alarm / self.untouched, self.with_any_alert / self.untouched
        return f"{caught}; untouched days with a new alarm {new:5.1%}, with any {ever:4.0%}"

    def details(self):
        kinds = ", ".join(f"{kind} {self.caught[kind]}/{count}" for kind, count in sorted(self.planted.items()))
        alarms = ", ".join(f"{' '.join(check)} {count}" for check, count in self.false_alarms.most_common(12))
        return f"    {kinds}\n    false alarms: {alarms}"


def main():
    tables = {table.__name__: table for table in real_tables.TUNED_ON + real_tables.HELD_OUT}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder with the tables")
    parser.add_argument("--tables", nargs="*", choices=tables, default=list(tables))
    parser.add_argument("--seeds", type=int, default=4, help="how many times each table gets faults")
    parser.add_argument("--peers", help="the Python that has NannyML")
    parser.add_argument("--details", action="store_true", help="by kind of fault, and the checks behind false alarms")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in arguments.tables:
        table = tables[name](arguments.data)
        is_new = table["at"] >= table["at"][0].floor("D") + REFERENCE_DAYS * DAY
        frames, planted = zip(
            *(
                with_faults(table, table[is_new], seed, tables[name] in real_tables.HELD_OUT)
                for seed in range(arguments.seeds)
            ),
            strict=True,
        )
        tools = {"ours": ours(table[~is_new], frames)}
        tools |= {"NannyML": nannyml(arguments.peers, table[~is_new], frames)} if arguments.peers else {}
        for tool, found in tools.items():
            tally = Tally()
            for each in zip(found, frames, planted, strict=True):
                tally.add(*each)
            print(f"{name:12}{tool:8} {tally}", *[tally.details()] * arguments.details, sep="\n", flush=True)


if __name__ == "__main__":
    main()
