"""The decimals that a column's values are rounded to."""

import numpy as np

from drift_tasks.engine.numeric import FLOAT32

_STEPS = 10.0 ** -np.arange(7)


def is_multiple(values: np.ndarray, step: np.ndarray | float) -> np.ndarray:
    steps = values / step
    return abs(steps - np.rint(steps)) <= FLOAT32 * abs(steps)


def usual_step(values: np.ndarray) -> float:
    """The largest power of ten, up to 1, that nearly all are multiples of; or 0."""
    fits = (8 * FLOAT32 * np.median(abs(values)) < _STEPS) & (is_multiple(values, _STEPS[:, None]).mean(axis=1) > 0.97)
    return float(_STEPS[fits].max(initial=0))
