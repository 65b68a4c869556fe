"""Drift that no single column shows: f1 and f2 rise together for 15 weeks, and then move against each other."""

from pathlib import Path

import numpy as np
import pandas as pd

ROWS_A_WEEK = 7 * 24 * 12
WEEKS = 20
ROTATED_WEEKS = 5


def write_data(folder: Path) -> None:
    rows = WEEKS * ROWS_A_WEEK
    random = np.random.RandomState(23)
    shared = random.randn(rows)
    f1, f2, f3 = shared + random.randn(rows) / 8, shared + random.randn(rows) / 8, random.randn(rows) / 8
    rotated = np.arange(rows) >= rows - ROTATED_WEEKS * ROWS_A_WEEK
    columns = {
        "ordered": pd.date_range("2020-01-06", periods=rows, freq="5min"),
        "f1": np.where(rotated, -f2, f1),
        "f2": np.where(rotated, f1, f2),
        "f3": f3,
    }
    pd.DataFrame(columns).to_parquet(folder / "points.parquet")
