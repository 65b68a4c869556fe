"""A column of which only the nulls are counted, such as a key or a date. Its values are never looked at."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.decoding import end_to_end
from drift_tasks.engine.kinds.base import ColumnKind, GroupColumn


@dataclass(frozen=True)
class PresenceProfile:
    n: int
    n_rows: int


class PresenceChunks:
    def __init__(self, name: str, part: GroupColumn, is_null: np.ndarray) -> None:
        rows = part.rows
        self.name, self.rows, self.is_reference, self.sizes = name, rows, rows.is_reference, rows.sizes
        self.n = rows.sizes - rows.count(is_null[rows.positions])
        self.reference: PresenceProfile = part.profile or PresenceProfile(int(self.n.sum()), len(rows))


class Presence(ColumnKind):
    metrics = ()

    def summarize(self, columns: Columns, name: str, parts: Sequence[GroupColumn]) -> Iterator[PresenceChunks]:
        nulls = (batch.is_null(nan_is_null=True).to_numpy(zero_copy_only=False) for batch in columns.batches(name))
        is_null = end_to_end(nulls, columns.n_rows, bool)
        return (PresenceChunks(name, part, is_null) for part in parts)

    def restore(self, stored: dict[str, Any]) -> PresenceProfile:
        return PresenceProfile(**stored)
