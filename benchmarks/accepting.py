"""How quiet an accepted change is on real tables, and how many later faults in its column are still caught.

    python -m benchmarks.accepting --data FOLDER [--tables NAME ...] [--days 1 7]

The first 56 days are the reference. From then on, one column is 100 times as large, which is accepted after some
days. In the 36 days that follow the first week, every fourth has a fault in that column. The control has the same
faults, but neither the change nor the acceptance. An alert counts if it is on the column, or on whole rows.
"""

import argparse
import logging
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import faults, real_tables
from drift_tasks import Monitor, steps
from drift_tasks.alerts import actions
from drift_tasks.config import Window
from drift_tasks.history import queries
from drift_tasks.history.store import History
from drift_tasks.sources.connections import EnvironmentConnections

REFERENCE_DAYS, FIRST_WEEK, LAST_DAY = 56, 7, 43
COLUMNS_A_TABLE = 3


def with_faults(table, number, name, seed):
    """The table, and the days that got a fault. `number` counts each row's day from the reference's end."""
    random, parts, planted = np.random.default_rng(seed), dict(list(table.groupby(number))), set()
    for day in (day for day in range(FIRST_WEEK + 1, LAST_DAY, 4) if day in parts):
        broken = random.choice(faults.OF_NUMBERS)(parts[day], name, random, table[number < 0])
        planted |= set() if broken.equals(parts[day]) else {day}
        parts[day] = broken
    return pd.concat(parts.values()).sort_index(), planted


def alerting_days(table, start, name, accept_after):
    with tempfile.TemporaryDirectory() as folder:
        table.to_parquet(f"{folder}/rows.parquet")
        reference = {"start": str(table["at"].min().floor("D")), "end": str(start.tz_localize(None))}
        source, url = {"path": f"{folder}/rows.parquet"}, f"sqlite:///{folder}/history.db"
        monitor = Monitor(name="m", source=source, timestamp="at", features=list(table)[1:], reference=reference)

        def score(first, end):
            span = Window(*((start + pd.Timedelta(days=day)).to_pydatetime() for day in (first, end)))
            given = {"history_url": url, "staging_url": folder, "connections": EnvironmentConnections()}
            run = steps.Run(monitor=monitor, span=span, run_id=str(first), notify=False, **given)
            steps.compute_drift(run, steps.fit_on_reference(run, steps.extract(run)))

        if accept_after:
            score(0, accept_after)
            with History(url) as history:
                actions.accept(history, "m", name, start.to_pydatetime(), by="benchmark")
        score(accept_after, LAST_DAY)
        with History(url) as history:
            alerts = queries.measurements(history, "m", status="alert").to_pandas()
    alerts = alerts[(alerts.feature == name) | (alerts.metric == "reconstruction_error")]
    return alerts.assign(day=(alerts.chunk_start - start).dt.days)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tables", nargs="+", default=["flights", "hotel", "electricity", "bikes"])
    parser.add_argument("--days", nargs="+", type=int, default=[1, 7], help="accept after so many days, up to 7")
    parser.add_argument("--details", action="store_true", help="print the checks that alert on untouched days")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    totals = defaultdict(Counter)
    for table_name in options.tables:
        table = getattr(real_tables, table_name)(options.data)
        start = table["at"].min().floor("D") + pd.Timedelta(days=REFERENCE_DAYS)
        table = table[table["at"] < start + pd.Timedelta(days=LAST_DAY)]
        number = (table["at"] - start).dt.days
        for seed, name in enumerate(list(table.select_dtypes(float))[::2][:COLUMNS_A_TABLE]):
            broken, planted = with_faults(table, number, name, seed)
            changed = broken.assign(**{name: broken[name].where(number < 0, 100 * broken[name])})
            for days in [0, *options.days]:
                alerts = alerting_days(changed if days else broken, start.tz_localize("UTC"), name, days)
                untouched = set(number[number >= days]) - planted
                false = alerts[alerts.day.isin(untouched)]
                caught = planted.intersection(alerts.day[alerts.feature == name])
                totals[days].update(planted=len(planted), caught=len(caught), untouched=len(untouched))
                totals[days].update(alerting=false.day.nunique())
                if options.details:
                    checks = false.groupby("metric").day.agg(list).to_dict()
                    print(table_name, name, days, f"caught {len(caught)} of {len(planted)}", checks, flush=True)
    for days, total in totals.items():
        print(
            f"{f'Accepted after {days} days' if days else 'Control'}: caught {total['caught']} of {total['planted']}; "
            f"{total['alerting']} of {total['untouched']} untouched days alert"
        )


if __name__ == "__main__":
    main()
