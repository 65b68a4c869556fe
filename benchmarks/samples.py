"""What `sample` saves on Postgres, and whether a sample alerts as all rows do.

    python -m benchmarks.samples time [--rows 10000000]
    python -m benchmarks.samples alerts [--rows 1000000] [--days 40]

`time` runs `drift run` for one day of 50 features, with and without `sample: 200000`, after a fit.
`alerts` grows each day of New York's flights to that many rows by drawing from it, puts a fault into every second day,
and runs both monitors on the table in DuckDB.
"""

import argparse
import logging
import resource
import shutil
import tempfile
from pathlib import Path
from time import perf_counter

import duckdb
import numpy as np
import pandas as pd
import psutil
import psycopg
from adbc_driver_postgresql import dbapi

from benchmarks import faults, real_tables
from benchmarks.detection import DAY, Tally
from benchmarks.recheck import ROOT, drift_run
from tests.support.pipeline import Pipeline, day
from tests.support.postgres import PostgresServer

SIDES = {"all rows": {}, "sample": {"sample": 200_000}}
REFERENCE_DAYS = 28


def cpu_seconds(server):
    """Of the finished commands, and of the server's finished sessions."""
    own = resource.getrusage(resource.RUSAGE_CHILDREN)
    postmaster = psutil.Process(int((server.folder / "data/postmaster.pid").read_text().split()[0])).cpu_times()
    return own.ru_utime + own.ru_stime + postmaster.children_user + postmaster.children_system


def plain_read(url):
    """The seconds that it takes to stream the day into Arrow, and keep nothing."""
    started = perf_counter()
    with dbapi.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute("select * from scored where at >= '2026-01-04Z'")
        for _ in cursor.fetch_record_batch():
            pass
    return perf_counter() - started


def time(folder, rows, tries):
    features = ", ".join(f"random() as f{number}" for number in range(50))
    with PostgresServer() as server:
        url = server.url().replace("+psycopg", "")
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"create unlogged table scored as select now() as at, {features} limit 0")
            for number, n in enumerate([100_000] * 3 + [rows]):
                at = f"timestamptz '2026-01-0{number + 1}Z' + n::float / {n} * interval '24 hours'"
                connection.execute(f"insert into scored select {at}, {features} from generate_series(0, {n - 1}) n")
            connection.execute("create index on scored (at)")
            connection.execute("vacuum analyze scored")
        spent = {side: [] for side in SIDES}
        for side, more in SIDES.items():
            source, reference = {"url": url, "table": "scored", **more}, {"start": "2026-01-01", "end": "2026-01-03"}
            (folder / side).write_text(str({"name": "m", "source": source, "timestamp": "at", "reference": reference}))
            drift_run(ROOT, folder / side, folder / f"{side}.db", "--end", "2026-01-04")
        for _ in range(tries):
            for side in SIDES:
                history, before = shutil.copy(folder / f"{side}.db", folder / "try.db"), cpu_seconds(server)
                elapsed = drift_run(ROOT, folder / side, history, "--end", "2026-01-05")
                spent[side].append((elapsed, cpu_seconds(server) - before))
        read = np.median([plain_read(url) for _ in range(tries)])
    medians = {side: np.median(each, axis=0) for side, each in spent.items()}
    for side, (elapsed, cpu) in medians.items():
        print(f"{side:8} {elapsed:6.1f} s, {cpu:6.1f} s of CPU")
    print("ratio    {:6.2f}    {:6.2f}".format(*medians["sample"] / medians["all rows"]))
    print(f"a plain read takes {read:.1f} s, and the sample's run {medians['sample'][0] / read:.2f} of that")


def alerts(folder, rows, n_days):
    table, random = (
        real_tables.flights(None)[["at", "dep_delay", "distance", "temp", "carrier"]],
        np.random.default_rng(0),
    )
    numbers, first = ["dep_delay", "distance", "temp"], pd.Timestamp("2013-03-04")
    kinds = [(fault, numbers) for fault in faults.OF_NUMBERS + faults.HELD_OUT]
    kinds += [(fault, ["carrier"]) for fault in faults.OF_LEVELS] + [(fault, [""]) for fault in faults.OF_TABLES]
    planted, growth = [], rows / table.groupby(table["at"].dt.floor("D")).size().median()
    with duckdb.connect(folder / "a.duckdb") as database:
        database.from_df(table[:1]).limit(0).create("scored")
        for number in range(REFERENCE_DAYS + n_days):
            real = table[table["at"].dt.floor("D") == first + number * DAY]
            grown = real.sample(frac=growth, replace=True, random_state=number)
            grown["at"] += pd.to_timedelta(random.integers(60 * 10**6, size=len(grown)), "us")
            grown = grown.sort_values("at", ignore_index=True)
            if number > REFERENCE_DAYS and number % 2:
                fault, names = kinds[len(planted) % len(kinds)]
                name = names[random.integers(len(names))]
                grown = fault(grown, name, random, table)
                planted.append((first + number * DAY, fault.__name__, name))
            database.from_df(grown).insert_into("scored")
    start = (first - day(0).replace(tzinfo=None)).days + REFERENCE_DAYS
    scored, found = pd.DataFrame({"at": pd.date_range(first + REFERENCE_DAYS * DAY, periods=n_days)}), {}
    for side, more in SIDES.items():
        source = {"url": f"duckdb:///{folder}/a.duckdb", "table": "scored", **more}
        reference = {"start": day(start - REFERENCE_DAYS), "end": day(start)}
        settings = {"source": source, "reference": reference, "features": [*numbers, "carrier"]}
        pipeline = Pipeline(folder, f"sqlite:///{folder}/{side}.db", **settings)
        pipeline.run(start, start + n_days - 1)
        told = pipeline.frame(status="alert")
        found[side] = set(zip(told.chunk_start.dt.tz_localize(None), told.metric, told.feature, strict=True))
        tally = Tally()
        tally.add(found[side], scored, planted)
        print(f"{side:8} {tally}\n{tally.details()}")
    whole, sample = ({(moment, feature) for moment, _, feature in each} for each in found.values())
    print(f"days and columns with an alert: {len(whole & sample)} in both, {len(whole - sample)} from all rows only,")
    print(f"{len(sample - whole)} from the sample only")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["time", "alerts"])
    parser.add_argument("--rows", type=int)
    parser.add_argument("--days", type=int, default=40)
    parser.add_argument("--tries", type=int, default=3)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what == "time":
            time(Path(folder), arguments.rows or 10_000_000, arguments.tries)
        else:
            alerts(Path(folder), arguments.rows or 1_000_000, arguments.days)


if __name__ == "__main__":
    main()
