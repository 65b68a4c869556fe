"""What segments, a rolling reference, fanning out, many columns and a long history cost, each beside the plain case.

    python -m benchmarks.costs [segments] [rolling] [fan_out] [wide] [history] [--folder DIR]

All have the default metrics. But for fan_out, each figure is of a new `drift` process, start-up included. Linux only.
"""

import argparse
import logging
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

DAY = 86_400_000_000
FIRST_DAYS = "reference: {start: 2026-01-01, end: 2026-01-29}"


class Cost(NamedTuple):
    cpu: float
    peak: float

    def __str__(self):
        return f"{self.cpu:6.1f} s of CPU {self.peak:6.0f} MiB"


def write_days(folder, sizes, shape):
    """A file for each day from 1 January. This runs in a process of its own, since a child's peak starts at ours."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    from benchmarks import large_days

    def wide(random, n):
        return {f"x{number}": random.normal(size=n) for number in range(1000)}

    random, columns = np.random.default_rng(0), wide if shape == "wide" else getattr(large_days, shape)
    (folder / "rows").mkdir(parents=True)
    for number, n in enumerate(sizes):
        times = np.datetime64("2026-01-01", "us").astype(int) + number * DAY + np.arange(n) * (DAY // n)
        for part, some in enumerate(np.array_split(times, -(-n // 1_000_000))):
            table = {"at": pa.array(some, pa.timestamp("us", "UTC")), **columns(random, len(some))}
            table |= {"shop": random.integers(50, size=len(some))}
            pq.write_table(pa.table(table), folder / f"rows/{number}-{part}.parquet")


def generate(*arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(write_days, arguments)
    os.sync()


def drift(folder, line):
    command = [sys.executable, "-c", "from drift_tasks.cli import app; app()", *line.split()]
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            output.seek(0)
            sys.exit(output.read())
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def run(folder, name, settings, dates):
    (folder / f"{name}.yaml").write_text(f"name: {name}\nsource: {{path: rows}}\ntimestamp: at\n{settings}\n")
    return drift(folder, f"run {name}.yaml --db {name}.db --staging . {dates}")


def segments(folder):
    for shape, rows in [("tidy", 4_000_000), ("untidy", 4_000_000), ("untidy", 10_000_000)]:
        place = folder / f"{shape}-{rows}"
        generate(place, [10_000] * 29 + [rows], shape)
        costs = []
        for name, more in {
            "none": "ignore: [shop, score, predicted, target]",
            "fifty": "ignore: [score, predicted, target]\nsegments: shop",
        }.items():
            run(place, name, f"{FIRST_DAYS}\n{more}", "--start 2026-01-29 --end 2026-01-30")
            costs.append(run(place, name, f"{FIRST_DAYS}\n{more}", "--start 2026-01-30 --end 2026-01-31"))
        print(
            f"{rows:,} {shape} rows: {costs[0]}; 50 segments: {costs[1]}, {costs[1].cpu / costs[0].cpu:.1f} ×",
            flush=True,
        )


def rolling(folder):
    references = {"fixed": FIRST_DAYS, "rolling": "reference: {rolling: 28}"}
    generate(folder / "daily", [150_000] * 30, "tidy")
    for name, reference in references.items():
        run(folder / "daily", name, reference, "--end 2026-01-30")
    fixed, rolled = (run(folder / "daily", *each, "--end 2026-01-31") for each in references.items())
    print(f"A day of 150,000 rows: {fixed}; rolling: {rolled}, {rolled.cpu / fixed.cpu:.1f} ×", flush=True)

    generate(folder / "backfill", [1_500] * 58, "tidy")
    for each in references.items():
        run(folder / "backfill", *each, "--start 2026-01-29 --end 2026-02-28")
    sizes = [
        sum(file.stat().st_size for file in folder.glob(f"backfill/{name}")) / 1e6
        for name in ("rows/*", "fixed.db", "rolling.db")
    ]
    print(
        "A backfill of 30 days from {:.0f} MB leaves {:.0f} MB of history; rolling: {:.0f} MB".format(*sizes),
        flush=True,
    )


def fan_out(folder):
    generate(folder, [150_000] * 19, "tidy")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        for reference in ({"start": "2026-01-01", "end": "2026-01-04"}, {"rolling": 3}):
            one, four = (pool.apply(time_shares, (folder, reference, count)) for count in (1, 4))
            print(f"16 days, {reference}: one task {one:.1f} s of CPU; of four {four:.1f} s, {four / one:.2f} ×")


def time_shares(folder, reference, count):
    """The CPU time of a backfill's slowest share, and of the task that follows the shares."""
    from drift_tasks import Monitor, steps
    from drift_tasks.config import Window
    from drift_tasks.sources.connections import EnvironmentConnections

    def seconds(work):
        start = time.process_time()
        work()
        return time.process_time() - start

    logging.disable(logging.WARNING)  # the reference is short on purpose
    monitor = Monitor(name="shared", source={"path": str(folder / "rows")}, timestamp="at", reference=reference)
    span = Window(*(datetime(2026, 1, day, tzinfo=UTC) for day in (4, 20)))
    with tempfile.TemporaryDirectory(dir=folder) as own:
        places = {"history_url": f"sqlite:///{own}/history.db", "staging_url": own}
        run = steps.Run(
            monitor=monitor, span=span, run_id="a", connections=EnvironmentConnections(), notify=False, **places
        )
        handover = steps.fit_on_reference(run, steps.extract(run))
        shares = [seconds(partial(steps.compute_drift, run, handover, (index, count))) for index in range(count)]
        return max(shares) + seconds(partial(steps.store_shares, run, handover, count))


def wide(folder):
    generate(folder, [500] * 29 + [500_000], "wide")
    run(folder, "wide", FIRST_DAYS, "--start 2026-01-29 --end 2026-01-30")
    print(
        f"500,000 rows of 1,000 columns: {run(folder, 'wide', FIRST_DAYS, '--start 2026-01-30 --end 2026-01-31')}",
        flush=True,
    )


def history(folder):
    generate(folder, [2_000] * 128, "tidy")
    costs = []
    for end in ("2026-02-08", "2026-05-09"):
        run(folder, "long", f"{FIRST_DAYS}\nsegments: shop", f"--start 2026-01-29 --end {end} --resume")
        costs.append(drift(folder, "history long --db long.db --limit 1"))
    print(f"history --limit 1 after 10 days: {costs[0]}; after 100: {costs[1]}", flush=True)


def main():
    cases = {case.__name__: case for case in (segments, rolling, fan_out, wide, history)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(cases)}")
    parser.add_argument("--folder", help="where the files go; default: the temporary folder")
    arguments = parser.parse_args()
    for name in arguments.cases or cases:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            cases[name](Path(folder))


if __name__ == "__main__":
    main()
