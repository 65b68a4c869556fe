"""The CPU time of fit plus score with the default metrics, beside that of another checkout.

    python -m benchmarks.checks_cost --before CHECKOUT

Each size has 28 reference days and 28 new ones, of 50 features and a binary model. Times are medians, without imports.
"""

import argparse
import logging
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.large_days import tidy

ROOT = Path(__file__).parents[1]
DAY, DAYS, TRIES = 86_400_000_000, 28, 7
ROUNDS = {1_000: 9, 10_000: 3, 100_000: 1}
"""For each size. The two checkouts take turns, since a machine's speed changes from minute to minute."""


def days(first, rows_a_day):
    random, n = np.random.default_rng(first), DAYS * rows_a_day
    times, score = (20_454 + first) * DAY + np.arange(n) * (DAY // rows_a_day), random.random(n)
    model = {"score": score, "predicted": score > 0.5, "target": random.random(n) < score}
    return pa.table({"at": pa.array(times, pa.timestamp("us", "UTC")), **tidy(random, n), **model})


def time_here(code, rows_a_day):
    sys.path.insert(0, code)
    from drift_tasks import Monitor

    logging.disable(logging.WARNING)
    monitor = Monitor(timestamp="at", score="score", prediction="predicted", target="target")
    reference, new, seconds = days(0, rows_a_day), days(DAYS, rows_a_day), []
    for _ in range(TRIES):
        started = time.process_time()
        monitor.fit(reference).score(new)
        seconds.append(time.process_time() - started)
    print(statistics.median(seconds))


def time_apart(code, rows_a_day):
    program = f"from benchmarks.checks_cost import time_here; time_here({str(code)!r}, {rows_a_day})"
    return float(subprocess.check_output([sys.executable, "-c", program], cwd=ROOT))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--before", type=Path, required=True)
    before = parser.parse_args().before.resolve()
    for rows_a_day, n_rounds in ROUNDS.items():
        pairs = [(time_apart(ROOT, rows_a_day), time_apart(before, rows_a_day)) for _ in range(n_rounds)]
        ratios = sorted(now / then for now, then in pairs)
        spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
        print(f"{rows_a_day:>7,} rows a day: {statistics.median(ratios):.2f} × ({spread})", flush=True)


if __name__ == "__main__":
    main()
