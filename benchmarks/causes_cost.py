"""What explaining adds to scoring a million rows of 50 features from a Parquet file, and to the fit.

    python -m benchmarks.causes_cost

Times are CPU seconds of the five steps, and of explaining within the same run.
"""

import logging
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import median
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.workloads import MAIN
from drift_tasks.engine.explain.explainer import Explainer
from tests.support.pipeline import Pipeline, day

ROWS, REFERENCE_DAYS, REPEATS = 1_000_000, 14, 3
NUMBERS = [name for name in MAIN.features if name.startswith("x")]
DAYS = {
    "quiet": lambda rows: rows,
    "one column broken in a slice": lambda rows: rows.assign(x0=rows.x0.mask(rows.c3 == "level 1", rows.x0 / 100)),
    "5 columns drift": lambda rows: rows.assign(**{name: rows[name] + 0.5 for name in NUMBERS[:5]}),
    "40 columns drift": lambda rows: rows.assign(**{name: rows[name] + 0.5 for name in NUMBERS}),
    "40 columns null in a slice": lambda rows: rows.assign(
        **{name: rows[name].mask(rows.c3 == "level 1") for name in NUMBERS}
    ),
}


def timed(work):
    """Its CPU seconds, and those of each of the explainer's methods among them."""
    spent = Counter()

    def timing(name):
        method = getattr(Explainer, name)

        def call(*arguments):
            started = time.process_time()
            outcome = method(*arguments)
            spent[name] += time.process_time() - started
            return outcome

        return mock.patch.object(Explainer, name, call)

    with ExitStack() as patches:
        for name in ("fit", "follow", "explain"):
            patches.enter_context(timing(name))
        started = time.process_time()
        work()
        return time.process_time() - started, spent


def report(name, runs, part):
    total, own, follow = (
        median(each) for each in zip(*((all_, one[part], one["follow"]) for all_, one in runs), strict=True)
    )
    print(f"{name:30} {total - own:5.2f} s + {own:5.3f} s = {own / (total - own):+6.1%}; correlations {follow:5.3f} s")


def main():
    logging.disable(logging.WARNING)
    pool = replace(MAIN, reference_rows=ROWS + MAIN.reference_rows, analysis_rows=1).frames()[0]
    reference, rows = pool[ROWS:], pool[:ROWS]
    seconds = pd.to_timedelta(np.arange(ROWS) * 86_400 // ROWS, "s")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = {"prediction": "predicted", "score": "score", "target": "true"}
        pipeline = Pipeline(folder, source={"path": f"{folder}/*.parquet"}, features=MAIN.features, **model)
        days = pd.to_timedelta(np.arange(len(reference)) % REFERENCE_DAYS, "D")
        pipeline.write(reference.assign(at=day(-REFERENCE_DAYS) + days + seconds[::3][: len(reference)]), "old.parquet")
        for name, change in DAYS.items():
            pipeline.write(change(rows).assign(at=day(0) + seconds), "new.parquet")
            if name == "quiet":
                fits = [
                    timed(lambda: pipeline.perform(pipeline.plan(0, refit=True), ["extract", "fit_on_reference"]))
                    for _ in range(REPEATS)
                ]
                report("the fit", fits, "fit")
            report(name, [timed(lambda: pipeline.run(0, replace=True)) for _ in range(REPEATS)], "explain")


if __name__ == "__main__":
    main()
