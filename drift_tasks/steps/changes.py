"""How a window's rows compare with those that were scored: the same, corrected, or dropped by the source."""

from collections.abc import Callable, Sequence
from math import log

import numpy as np
import pyarrow as pa

from drift_tasks.buffers import as_numpy
from drift_tasks.config import Window
from drift_tasks.config.monitor import short_hash
from drift_tasks.config.periods import microseconds
from drift_tasks.engine.chunks.dataset import Dataset
from drift_tasks.history.fingerprints import Fingerprint
from drift_tasks.samples import total_rows

_MOST_DIGESTED_VALUES = 2_000_000  # beyond that, hashing would add much to every run
_MOST_DIGESTED_BYTES = 32_000_000
STILL_THERE = 0.9
"""With a smaller share of a window's rows left, the source may have dropped them."""


def fingerprint_of(rows: Dataset, timestamp: str, columns: Sequence[str]) -> Fingerprint:
    if not rows.num_rows:
        return Fingerprint(0)
    first = min(int(as_numpy(times, np.int64).min()) for times in rows.arrays(timestamp) if len(times))
    present = sorted(set(columns) & set(rows.schema.names))
    if not 0 < rows.num_rows * len(present) <= _MOST_DIGESTED_VALUES:
        return Fingerprint(total_rows(rows), first)
    from pandas.util import hash_pandas_object

    parts, size = [], 0
    for part in rows.parts(present):
        parts.append(part)
        if (size := size + part.nbytes) > _MOST_DIGESTED_BYTES:  # texts and vectors
            return Fingerprint(total_rows(rows), first)
    frame = pa.concat_tables(parts).to_pandas()
    for name in (name for name in present if pa.types.is_nested(rows.schema.field(name).type)):
        frame[name] = frame[name].map(lambda cell: np.asarray(cell).tobytes(), na_action="ignore")
    total = hash_pandas_object(frame, index=False).to_numpy().sum()  # a sum, since their order may differ
    return Fingerprint(total_rows(rows), first, digest=short_hash([present, int(total)]))


def is_dropped(old: Fingerprint, new: Fingerprint, span: Window, usual_rows: Callable[[], float]) -> bool:
    """Whether rows are gone that belonged there, so that the stored results know more than the source.

    A purge by age takes all rows or the earliest. Any other loss is a correction if it is small, or if it brings the
    number of rows nearer to the usual one, as undoing a double load does.
    """
    if new.n_rows >= old.n_rows:
        return False
    if new.first is None:
        return True
    kept = new.n_rows / old.n_rows
    if old.first is not None and new.first - old.first > (1 - kept) / 2 * (microseconds(span.end) - old.first):
        return True
    if kept >= STILL_THERE:
        return False
    usual = usual_rows()
    return abs(log(new.n_rows / usual)) > abs(log(old.n_rows / usual)) / 2
