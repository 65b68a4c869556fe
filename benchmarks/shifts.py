"""Harm by feature, the two kinds of shift and rollouts, in simulations whose answer is known.

    python -m benchmarks.shifts

Each trial draws a new reference and a new day, and knows each row's chance of a right prediction under the old concept.
That gives two answers. The day's own: the part due to inputs is the mean of those chances in the reference less that in
the day, and concept drift is the rest of the loss that was measured. The long run's: the same parts, of 400,000 rows.
The oracle is the day's own answer held against the long run's, which is as near as one day's labels can come.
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


def days(numbers, rows, seed, idle=0, **shift):
    """The rows, with so many more features that do not matter, and their mean chance of a right prediction."""
    frame, chances, _ = world(len(numbers) * rows, [seed, numbers[0]], **shift)
    more = np.random.default_rng([seed, numbers[0], 1]).standard_normal((idle, len(frame)))
    at = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.repeat(numbers, rows), "D")
    return frame.assign(at=at, **{f"x{number}": values for number, values in enumerate(more)}), chances.mean()


def parts(rows, idle=0):
    long_runs = {name: true_parts(**shift) for name, shift in SHIFTS.items()}
    found, ranked_first = [], 0
    for seed in range(TRIALS):
        reference, usual = days(range(REFERENCE_DAYS), rows, seed, idle)
        baseline = Monitor(timestamp="at", **MODEL).fit(reference)
        for name, shift in SHIFTS.items():
            day, expected = days([20], rows, seed, idle, **shift)
            split = baseline.score(day).causes[0].splits[0]
            loss = (reference.true == reference.predicted).mean() - (day.true == day.predicted).mean()
            answers = zip((usual - expected, loss - (usual - expected)), long_runs[name], strict=True)
            for part, (own, long_run) in zip(("inputs", "concept"), answers, strict=True):
                ours = getattr(split, part)
                errors = abs(ours.loss - own), abs(ours.loss - long_run), abs(own - long_run)
                found.append((part, errors[0], *(error <= 0.01 for error in errors), ours.low <= long_run <= ours.high))
        causes = baseline.score(days([21], rows, seed, idle, noisy=0.5, harmless=1.5)[0]).explain()
        ranked_first += causes.feature.iloc[0] == "noise"
    names = ["within 0.01 of the day's own", "of the long run's", "the oracle", "long run's in the interval"]
    table = pd.DataFrame(found, columns=["part", "error", *names])
    print(f"\n{rows:,} rows a day, {5 + idle} features\n{table.groupby('part')[names].mean().round(3).to_string()}")
    print(f"worst error {table['error'].max():.4f}; the harmful feature is first in {ranked_first} of {TRIALS}")


def rollouts(rows=2_000):
    """From day 14 a second model scores half the rows. It learns its normal for a week, and is followed for two."""
    counts = dict.fromkeys(["no second model", "rescaled", "rescaled, without `version`", "worse"], 0)
    for seed in range(TRIALS):
        frame, random = days(range(REFERENCE_DAYS + 21), rows, seed)[0], np.random.default_rng(seed)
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
    parts(5_000, idle=45)
    parts(30_000)
    rollouts()
