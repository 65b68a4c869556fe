"""A column such as a key or a date. Only its nulls and its repeats are counted, and none of its values is kept."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.decoding import commonest_first, end_to_end, family
from drift_tasks.engine.chunks.rows import Rows, in_memory
from drift_tasks.engine.kinds.base import ColumnKind, GroupColumn, Marked

_COMPARED_ROWS = 500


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

    def commonest_and_compared(self) -> np.ndarray:
        """For a sample of each chunk: the rows of its commonest value, and all that have a value."""
        few, counts = self.rows.thinned(_COMPARED_ROWS), np.zeros((2, self.rows.n_chunks))
        if family(few.columns.types[self.name]) != "other":
            codes, levels, _ = in_memory(few).categories(self.name)
            for chunk, span in enumerate(few.spans):
                sizes = np.bincount(codes[span], minlength=len(levels))[: len(levels)]
                counts[:, chunk] = sizes.max(initial=0), sizes.sum()
        return counts


class Presence(ColumnKind):
    metrics = ("same_value_rate",)

    def summarize(self, columns: Columns, name: str, parts: Sequence[GroupColumn]) -> Iterator[PresenceChunks]:
        nulls = (batch.is_null(nan_is_null=True).to_numpy(zero_copy_only=False) for batch in columns.batches(name))
        is_null = end_to_end(nulls, columns.n_rows, bool)
        return (PresenceChunks(name, part, is_null) for part in parts)

    def marked(self, rows: Rows, name: str, profile: PresenceProfile, metrics: Collection[str]) -> Marked | None:
        if family(rows.columns.types[name]) == "other":
            return None
        column, everyone = in_memory(rows).categories(name), np.ones(len(rows), bool)
        order, counts = commonest_first(column)
        if "missing_rate" in metrics or not len(order):
            return Marked(column.codes == len(column.levels), 1 - profile.n / profile.n_rows, everyone)
        # The runner-up tells how many rows a value has by nature.
        return Marked(column.codes == order[0], counts[1:].max(initial=0) / len(rows), everyone)

    def restore(self, stored: dict[str, Any]) -> PresenceProfile:
        return PresenceProfile(**stored)
