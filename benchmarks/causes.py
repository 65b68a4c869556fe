"""How often the rows of a fault are named, on real tables, and how often a fault in all rows gets a slice.

    python -m benchmarks.causes --data FOLDER [--peers PYTHON_WITH_SLICELINE]

Each trial breaks one column in one window, which keeps whatever else happened in it. The SQL condition that
`explain()` gives is run by DuckDB on that window, and its rows are held against those that were broken.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from benchmarks import real_tables
from benchmarks.peers import run_peer
from drift_tasks import Monitor

NAMED = 0.8


def census(folder):
    """It has no times, so its rows are dealt out to days of 2,000 in their order."""
    rows = pd.read_parquet(folder / "census_reference.parquet")
    at = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(len(rows)) // 2_000, unit="D")
    return real_tables.tidy(rows, at, ["AGEP", "SCHL"], ["MAR", "RELP", "DIS", "CIT", "MIG", "ANC", "SEX", "RAC1P"])


def steady_flights(folder):
    """Dealt out at random to days of 5,000, at their own time of day. So days do not differ by nature."""
    rows = real_tables.flights(folder).sample(200_000, random_state=0, ignore_index=True)
    days = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(len(rows)) // 5_000, unit="D")
    return rows.assign(at=days + (rows["at"] - rows["at"].dt.floor("D")))


# Each table's window, which gives it some hundreds of rows or more, and the windows in its reference.
TABLES = {
    real_tables.flights: ("D", 56),
    steady_flights: ("D", 20),
    real_tables.hotel: ("M", 8),
    real_tables.electricity: ("W", 26),
    real_tables.bikes: ("W", 30),
    real_tables.occupancy: ("D", 56),
    census: ("D", 20),
}
SCHEDULES = {"D": "daily", "W": "weekly", "M": "monthly"}
OF_NUMBERS = {
    "× 100": lambda values, usual: values * 100,
    "÷ 100": lambda values, usual: values / 100,
    "+ 3 sd": lambda values, usual: values + 3 * usual.std(),
    "+ 1.5 sd": lambda values, usual: values + 1.5 * usual.std(),
    "zeros": lambda values, usual: 0.0,
    "sentinel": lambda values, usual: -999.0,
    "nulls": lambda values, usual: np.nan,
}
OF_LEVELS = {
    "new level": lambda values, usual: "unknown",
    "rare level": lambda values, usual: usual.value_counts().index[min(5, usual.nunique() - 1)],
    "nulls": lambda values, usual: None,
}
ONLY_EVERYWHERE = {
    "× 1.5": lambda values, usual: values * 1.5,
    "+ 1 sd": lambda values, usual: values + usual.std(),
}


def condition(window, name, random):
    values = window["at"].dt.hour if name == "at" else window[name]
    drawn = values.iloc[random.integers(len(values))]
    if not pd.api.types.is_numeric_dtype(values):
        return values == drawn
    return values >= drawn if random.random() < 0.5 else values <= drawn


def some_slice(window, broken, depth, random):
    """Of 3 to 30 % of the rows. Each condition narrows it."""
    for _ in range(200):
        parts = [condition(window, name, random) for name in random.choice(window.columns.drop(broken), depth, False)]
        rows = np.logical_and.reduce(parts)
        if 0.03 <= rows.mean() <= 0.3 and (depth == 1 or rows.sum() < NAMED * min(part.sum() for part in parts)):
            return rows
    return None


def trials(windows, reference, count, random):
    """By turns a slice of one condition, one of two, and all rows or a random part of them."""
    made = 0
    while made < count:
        window, name = windows[random.integers(len(windows))], random.choice(reference.columns.drop("at"))
        is_number, depth = reference[name].dtype == float, (1, 2, 0)[made % 3]
        faults = (OF_NUMBERS | ({} if depth else ONLY_EVERYWHERE)) if is_number else OF_LEVELS
        fault = random.choice(list(faults))
        rows = random.random(len(window)) < random.choice([0.1, 0.3, 1, 1])
        rows = some_slice(window, name, depth, random) if depth else rows
        if rows is None:
            continue
        values = window[name].mask(rows, faults[fault](window[name], reference[name]))
        changed = (values != window[name]) & window[name].notna()
        if changed.sum() >= NAMED * rows.sum():  # a fault that leaves most of its rows as they were marks no slice
            made += 1
            yield window.assign(**{name: values}), name, fault, depth, rows


def jaccard(one, other):
    return (one & other).sum() / (one | other).sum()


def run_table(load, period, n_reference, folder, count, seed, kept):
    table = load(folder)
    windows = [rows.reset_index(drop=True) for _, rows in table.groupby(table["at"].dt.to_period(period))][1:-1]
    reference = pd.concat(windows[:n_reference])
    baseline = Monitor(timestamp="at", schedule=SCHEDULES[period], features=list(table.columns[1:])).fit(reference)
    later = [window for window in windows[n_reference:] if len(window) >= 100]
    for number, (window, name, fault, depth, rows) in enumerate(
        trials(later, reference, count, np.random.default_rng(seed))
    ):
        results = baseline.score(window)
        started = time.process_time()
        causes = results.explain().query("feature == @name and kind == 'column'")
        seconds = time.process_time() - started
        where = causes["where"].iloc[0] if len(causes) and causes["scope"].iloc[0] == "slice" else None
        named = (
            duckdb.sql(f'select coalesce({where or "false"}, false) as named from "window"').df()["named"].to_numpy()
        )
        if kept and len(causes):
            window.assign(planted=rows).to_parquet(kept / f"{load.__name__}.{number}.{name}.parquet")
        yield {
            "table": load.__name__,
            "trial": number,
            "column": name,
            "fault": fault,
            "depth": depth,
            "rows": rows.sum(),
            "share": rows.mean(),
            "alerts": bool(len(causes)),
            "scope": causes["scope"].iloc[0] if len(causes) else None,
            "where": where,
            "jaccard": jaccard(named, rows),
            "seconds": seconds,
        }


def summary(found):
    slices, everywhere = found.query("depth > 0"), found.query("depth == 0 and alerts")
    told = slices.query("alerts")
    return pd.Series(
        {
            "slices": len(slices),
            "that alert": len(told),
            "% of those named": 100 * (told["jaccard"] >= NAMED).mean(),
            "everywhere, alerting": len(everywhere),
            "% of those given a slice": 100 * (everywhere["scope"] == "slice").mean(),
            "% said to be everywhere": 100 * (everywhere["scope"] == "everywhere").mean(),
            "median ms": 1000 * found.query("alerts")["seconds"].median(),
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--trials", type=int, default=150, help="for each table")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers", help="a Python that has sliceline, pandas and pyarrow")
    parser.add_argument("--csv", help="where to write every trial")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        kept = Path(scratch) if given.peers else None
        runs = (run_table(load, *how, given.data, given.trials, given.seed, kept) for load, how in TABLES.items())
        found = pd.DataFrame([trial for run in runs for trial in run])
        if given.csv:
            found.to_csv(given.csv, index=False)
        for by in ("table", "fault"):
            print(found.groupby(by, sort=False).apply(summary).round(1).to_string(), end="\n\n")
        print(summary(found).round(1).to_string())
        if given.peers:
            peer = pd.DataFrame(run_peer(given.peers, "causes_peers.py", scratch))
            peer = peer.merge(found[["table", "trial", "depth", "alerts"]])
            print("\nSliceLine\n" + peer.groupby("alpha").apply(summary).round(1).to_string())


if __name__ == "__main__":
    main()
