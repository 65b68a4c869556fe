"""Which rows and columns causes are worked out from."""

import numpy as np

from drift_tasks.config import Monitor
from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.chunks.rows import Rows, in_memory

_LABELLED_VALUES, _COUNTED_VALUES = 900_000, 250_000
"""Of the reference: for the models of the loss, and for all else."""
_CHUNK_VALUES, _WINDOW_VALUES = 600_000, 8_000_000
_MOST_COUNTED_ROWS = 30_000
_MOST_ROWS, _FEWEST_ROWS = 100_000, 5_000


def sample_of(rows: Rows) -> Rows:
    """Call it before the rows are measured: the sample then takes its values from that pass over the columns."""
    width, fair = max(len(rows.roles.watched), 1), rows.sampled()
    if not len(fair):
        return fair
    size = min(max((_LABELLED_VALUES if rows.is_reference else _CHUNK_VALUES) // width, _FEWEST_ROWS), _MOST_ROWS)
    size_of_many = max(_WINDOW_VALUES // width // rows.n_chunks, _FEWEST_ROWS // 2)
    sample = fair.sample(size) if rows.is_reference else fair.thinned(min(size, size_of_many))
    if not rows.columns.rows_to_gather:
        return sample
    sample = in_memory(sample)
    rows.columns.fill(sample.columns)
    return sample


def counted_part(sample: Rows) -> Rows:
    """The rows of the reference's sample that give the bins, and the counts of their pairs."""
    size = _COUNTED_VALUES // max(len(sample.roles.watched), 1)
    return sample.sample(min(max(size, _FEWEST_ROWS), _MOST_COUNTED_ROWS))


def weekdays_of(monitor: Monitor, rows: Rows) -> np.ndarray:
    """That of each chunk, or 0 for all unless each weekday has a normal of its own."""
    return rows.periods.calendar[rows.index, 1] if monitor.by_weekday and rows.periods else np.zeros(rows.n_chunks, int)


def explained_columns(roles: Roles) -> list[str]:
    """Those of numbers or levels. Each version has its own normal for the model's outputs."""
    own = roles.model_outputs if roles.version else []
    return [name for name in dict.fromkeys([*roles.kinds, *roles.segments, roles.version]) if name and name not in own]
