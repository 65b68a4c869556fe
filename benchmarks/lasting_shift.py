"""How soon a small shift that lasts is caught in generated data, and how many days alert without one.

    python -m benchmarks.lasting_shift [--tries 40]

Each of 20 normal columns has a mean that wobbles by 0.05 sd a day. From the 15th new day on, one is 0.1 sd higher.
"""

import argparse
import logging

import numpy as np
import pandas as pd

from drift_tasks import Monitor

COLUMNS, WOBBLE, SHIFT = 20, 0.05, 0.1
QUIET_DAYS, SHIFTED_DAYS = 14, 42


def wobbling(random, n_days, rows_a_day):
    means = np.repeat(random.normal(0, WOBBLE, (n_days, COLUMNS)), rows_a_day, axis=0)
    rows = pd.DataFrame(means + random.normal(size=means.shape)).add_prefix("x")
    return rows.assign(at=pd.Timestamp("2026-01-01") + pd.to_timedelta(rows.index * 86_400 / rows_a_day, "s"))


def one_try(random, rows_a_day, reference_days):
    """The days until the shifted column alerts, and the days on which another one does."""
    rows = wobbling(random, reference_days + QUIET_DAYS + SHIFTED_DAYS, rows_a_day)
    day = rows.index // rows_a_day - reference_days
    rows["x0"] += SHIFT * (day >= QUIET_DAYS)
    alerts = Monitor(timestamp="at").fit(rows[day < 0]).score(rows[day >= 0]).to_frame().query("status == 'alert'")
    is_true = (alerts.feature == "x0") & (alerts.chunk_index >= QUIET_DAYS)
    return min(alerts.chunk_index[is_true] - QUIET_DAYS + 1, default=np.inf), alerts.chunk_index[~is_true].nunique()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tries", type=int, default=40)
    tries = parser.parse_args().tries
    logging.disable(logging.WARNING)
    for rows_a_day, reference_days in [(1_000, 28), (1_000, 56), (2_000, 28), (5_000, 28)]:
        random = np.random.default_rng(0)
        waits, false_days = np.transpose([one_try(random, rows_a_day, reference_days) for _ in range(tries)])
        print(
            f"{rows_a_day:,} rows a day, {reference_days} reference days: caught after a median of {np.median(waits)} "
            f"days, and within {SHIFTED_DAYS} in {np.isfinite(waits).sum()} of {tries} tries. "
            f"Other checks alert on {false_days.mean() / (QUIET_DAYS + SHIFTED_DAYS):.1%} of days.",
            flush=True,
        )


if __name__ == "__main__":
    main()
