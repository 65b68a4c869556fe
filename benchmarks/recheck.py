"""What the look at recent windows adds to a live run that finds nothing to catch up.

    python -m benchmarks.recheck [--rows 1000 100000 1000000] [--before CHECKOUT]

Times `drift run` for one day of 50 features, after eight stored days, from a file for each day and from an indexed
table in Postgres. It is held against the same run with `recheck: 0` or, with --before, the code in that checkout.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from adbc_driver_postgresql import dbapi

from benchmarks.large_days import tidy
from tests.support.postgres import PostgresServer

ROOT = Path(__file__).parents[1]
DAY = 86_400_000_000
MONITOR = "{{name: m, source: {source}, timestamp: at, reference: {{start: 2026-01-01, end: 2026-01-04}}{more}}}"


def generate(folder, database, rows):
    (folder / "rows").mkdir()
    random = np.random.default_rng(0)
    with dbapi.connect(database, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute("drop table if exists scored")
        for number in range(12):
            n = min(rows, 20_000) if number < 3 else rows
            times = np.datetime64("2026-01-01", "us").astype(int) + number * DAY + np.arange(n) * (DAY // n)
            table = pa.table({"at": pa.array(times, pa.timestamp("us", "UTC")), **tidy(random, n)})
            pq.write_table(table, folder / f"rows/{number}.parquet")
            cursor.adbc_ingest("scored", table, mode="create_append")
        cursor.execute('create index on scored ("at")')
        cursor.execute("vacuum analyze scored")
    os.sync()


def drift_run(code, monitor, history, *dates):
    command = [sys.executable, "-c", "from drift_tasks.cli import app; app()", "run", monitor, *dates, "--db", history]
    started = time.perf_counter()
    subprocess.run(command, cwd=code, check=True, capture_output=True)
    return time.perf_counter() - started


def compare(folder, source, before, tries):
    sides = {"with": (ROOT, ""), "without": (before or ROOT, "" if before else ", recheck: 0")}
    seconds = {side: [] for side in sides}
    for side, (code, more) in sides.items():
        (folder / f"{side}.yaml").write_text(MONITOR.format(source=source, more=more))
        (folder / f"{side}.db").unlink(missing_ok=True)
        drift_run(code, folder / f"{side}.yaml", folder / f"{side}.db", "--start", "2026-01-04", "--end", "2026-01-12")
    for _ in range(tries):
        for side, (code, _) in sides.items():
            history = shutil.copy(folder / f"{side}.db", folder / "try.db")
            seconds[side].append(drift_run(code, folder / f"{side}.yaml", history, "--end", "2026-01-13"))
    return [statistics.median(each) for each in seconds.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 100_000, 1_000_000])
    parser.add_argument("--before", type=Path)
    parser.add_argument("--tries", type=int, default=7)
    arguments = parser.parse_args()
    with PostgresServer() as server:
        database = server.url().replace("+psycopg", "")
        for rows in arguments.rows:
            with tempfile.TemporaryDirectory() as name:
                generate(Path(name), database, rows)
                table = f"{{url: '{database}', table: scored}}"
                for kind, source in {"parquet": "{path: rows}", "postgres": table}.items():
                    now, without = compare(Path(name), source, arguments.before, arguments.tries)
                    figures = f"{now:6.2f} s against {without:6.2f} s: {now / without - 1:+.0%}"
                    print(f"{rows:>9,} rows a day, {kind:8} {figures}", flush=True)


if __name__ == "__main__":
    main()
