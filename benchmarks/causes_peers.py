"""SliceLine on the windows that causes.py has kept. Run by the peers' Python.

It needs each row's error, so it is told exactly which rows are broken. It only tests for equality, so each number
comes as nine columns, which say whether it is under each decile.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sliceline import Slicefinder

ALPHAS = (0.6, 0.9, 0.99)


def coded(window):
    window = window.assign(at=window["at"].dt.hour)
    columns = []
    for _, values in window.items():
        if pd.api.types.is_numeric_dtype(values):
            columns += [values < edge for edge in np.unique(values.quantile(np.arange(1, 10) / 10).dropna())]
        else:
            columns.append(pd.factorize(values)[0] + 1)
    return np.column_stack(columns).astype(int)


def trials(file):
    table, number, name, _ = file.name.split(".")
    window = pd.read_parquet(file)
    planted, conditions = window.pop("planted").to_numpy(), coded(window.drop(columns=name))
    for alpha in ALPHAS:
        started = time.process_time()
        finder = Slicefinder(alpha=alpha, max_l=2, min_sup=5, verbose=False).fit(conditions, planted.astype(float))
        seconds = time.process_time() - started
        named = np.zeros(len(window), bool)
        if len(finder.top_slices_):
            wanted = [(place, value) for place, value in enumerate(finder.top_slices_[0]) if value is not None]
            named = np.logical_and.reduce([conditions[:, place] == value for place, value in wanted])
        yield {
            "table": table,
            "trial": int(number),
            "alpha": alpha,
            "scope": "slice" if named.any() else "everywhere",
            "jaccard": (named & planted).sum() / (named | planted).sum(),
            "seconds": seconds,
        }


print(json.dumps([trial for file in sorted(Path(sys.argv[1]).glob("*.parquet")) for trial in trials(file)]))
