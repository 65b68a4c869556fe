"""Harm by feature, the two kinds of shift and rollouts, in simulations whose answer is known.

    python -m benchmarks.shifts

Each trial draws a new reference and a new day.
"""

import logging

import numpy as np
import pandas as pd

from drift_tasks import Monitor
from tests.support.shifts import MODEL, true_parts, world

TRIALS, REFERENCE_DAYS = 20, 14
SHIFTS = {
    "inputs that the scores show": {"strong": 0.4},
    "inputs that they do not": {"noisy": 1},
    "concept, and harmless drift": {"concept": 1, "harmless": 1.5},
    "both": {"strong": 0.7, "noisy": 0.5, "concept": 1},
}


def days(numbers, rows, seed, **shift):
    frame = world(len(numbers) * rows, [seed, numbers[0]], **shift)[0]
    return frame.assign(at=pd.Timestamp("2026-01-01") + pd.to_timedelta(np.repeat(numbers, rows), "D"))


def parts(rows):
    truths = {name: true_parts(**shift) for name, shift in SHIFTS.items()}
    found, ranked_first = [], 0
    for seed in range(TRIALS):
        baseline = Monitor(timestamp="at", **MODEL).fit(days(range(REFERENCE_DAYS), rows, seed))
        for name, shift in SHIFTS.items():
            split = baseline.score(days([20], rows, seed, **shift)).causes[0].splits[0]
            for part, truth in zip(("inputs", "concept"), truths[name], strict=True):
                own = getattr(split, part)
                error = abs(own.loss - truth)
                found.append((name, part, truth, error, error <= 0.01, own.low <= truth <= own.high))
        causes = baseline.score(days([21], rows, seed, noisy=0.5, harmless=1.5)).explain()
        ranked_first += causes.feature.iloc[0] == "noise"
    table = pd.DataFrame(found, columns=["shift", "part", "truth", "mean error", "within 0.01", "in the interval"])
    print(f"\n{rows:,} rows a day\n{table.groupby(['shift', 'part'], sort=False).mean().round(4).to_string()}")
    print(f"worst error {table['mean error'].max():.4f}; the harmful feature is first in {ranked_first} of {TRIALS}")


def rollouts(rows=2_000):
    """From day 14 a second model scores half the rows. It learns its normal for a week, and is followed for two."""
    counts = dict.fromkeys(["no second model", "rescaled", "rescaled, without `version`", "worse"], 0)
    for seed in range(TRIALS):
        frame, random = days(range(REFERENCE_DAYS + 21), rows, seed), np.random.default_rng(seed)
        day = (frame["at"] - frame["at"].min()).dt.days
        is_new = (day >= REFERENCE_DAYS) & (random.random(len(frame)) < 0.5)
        swapped = frame.score.mask(random.random(len(frame)) < 0.2, random.permutation(frame.score))
        for name in counts:
            score = swapped if name == "worse" else frame.score
            second = is_new & (name != "no second model")
            own = frame.assign(
                model=np.where(second, "v2", "v1"),
                score=frame.score.mask(second, score**3 / 2),
                predicted=frame.predicted.mask(second, (score > 0.5).astype(int)),
            )
            roles = {"ignore": ["model"]} if "without" in name else {"version": "model"}
            baseline = Monitor(timestamp="at", **MODEL, **roles).fit(own[day < REFERENCE_DAYS])
            week, later = own[day.between(REFERENCE_DAYS, REFERENCE_DAYS + 6)], own[day > REFERENCE_DAYS + 6]
            learned = baseline.with_versions(week) if "version" in roles else baseline
            for found in (baseline.score(week), learned.score(later)):
                counts[name] += found.to_frame().query("status == 'alert'").chunk_index.nunique()
    print(f"\ndays with an alert, of {21 * TRIALS}: {counts}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts(5_000)
    parts(30_000)
    rollouts()
