"""The decimals that a column's values are rounded to."""

import numpy as np

from drift_tasks.engine.numeric import FLOAT32


def is_multiple(values: np.ndarray, step: float) -> np.ndarray:
    steps = values / step
    return abs(steps - np.rint(steps)) <= FLOAT32 * abs(steps)


def usual_step(values: np.ndarray) -> float:
    """The largest power of ten, up to 1, that nearly all are multiples of; or 0."""
    steps = (step for step in 10.0 ** -np.arange(7) if step > 8 * FLOAT32 * np.median(abs(values)))
    return float(next((step for step in steps if is_multiple(values, step).mean() > 0.97), 0))
