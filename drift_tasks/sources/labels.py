"""Joins targets that arrive in a source of their own to the staged rows.

The labels are read and matched once. Each piece gets a second piece beside it, which lists for its rows the labels
in the order in which they arrived; what was known at some moment is then a matter of picking from that list.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa

from drift_tasks.buffers import as_arrow, as_mask, as_numpy
from drift_tasks.config import Monitor
from drift_tasks.config.periods import microseconds
from drift_tasks.sources.columns import common_schema, conform
from drift_tasks.sources.connections import Connections
from drift_tasks.sources.piece import Piece
from drift_tasks.sources.staging import Staging


def stage_labels(monitor: Monitor, connections: Connections, staging: Staging, names: Sequence[str]) -> list[str]:
    """Stage the labels of these pieces' rows, and return sentences for the log."""
    from drift_tasks.sources.matching import match_labels

    return match_labels(monitor, connections, staging, {labels_of(name): staging.open(name) for name in names})


def labels_of(name: str) -> str:
    """The name under which a piece's labels are staged."""
    return f"{name}.labels"


def with_labels(
    monitor: Monitor, staging: Staging, *names: str, as_of: datetime | None = None, spelled: Iterable[str] = ()
) -> Labelled:
    """The pieces as one dataset, whose target is the latest label of each row that arrived before `as_of`."""
    assert monitor.target
    rows = staging.open(*names, spelled=spelled)
    targets = [_latest(staging.open(labels_of(name)), staging.open(name).num_rows, as_of) for name in names]
    kind = common_schema(pa.schema({"target": values.type}) for values in targets).field(0).type
    column = pa.chunked_array([conform(values, kind, len(values)) for values in targets], kind)
    return Labelled(rows, monitor.target, column)


def _latest(labels: Piece, n_rows: int, as_of: datetime | None) -> pa.Array:
    if not labels.num_rows:
        return pa.nulls(n_rows)
    rows = as_numpy(labels.column("row").combine_chunks(), np.int64)
    known = np.arange(len(rows))
    if as_of is not None:
        arrived = labels.column("arrived").combine_chunks()
        known = known[as_mask(arrived.is_null()) | (as_numpy(arrived, np.int64) < microseconds(as_of))]
    latest = np.full(n_rows, -1)
    np.maximum.at(latest, rows[known], known)
    return labels.column("target").combine_chunks().take(as_arrow(latest, latest >= 0))


class Labelled:
    """An `engine.dataset.Dataset`: staged rows, and a target that takes the place of any that they have."""

    def __init__(self, rows: Piece, name: str, target: pa.ChunkedArray) -> None:
        self._rows, self._name, self._target = rows, name, target
        self.schema = pa.schema([*(field for field in rows.schema if field.name != name), (name, target.type)])
        self.num_rows = rows.num_rows
        self.drawn_sample = rows.drawn_sample

    def arrays(self, name: str) -> Iterator[pa.Array]:
        return iter(self._target.chunks) if name == self._name else self._rows.arrays(name)

    def parts(self, names: Sequence[str]) -> Iterator[pa.Table]:
        others = [name for name in names if name != self._name] or self._rows.schema.names[:1]
        start = 0
        for part in self._rows.parts(others):
            yield part.append_column(self._name, self._target.slice(start, part.num_rows)).select(names)
            start += part.num_rows
