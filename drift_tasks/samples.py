"""Rows that were drawn from a database, and its exact counts of the rows that they stand for.

The rows are counted in strata: a chunk's rows, and its rows of each segment. Every stratum has its own sampling rate,
so a row that was drawn for a small segment need not belong to the sample of all rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

ALL_ROWS = ""


class Totals(NamedTuple):
    """Exact counts, by stratum or by a chunk's number."""

    rows: np.ndarray
    nulls: Mapping[str, np.ndarray]
    drawn_nulls: Mapping[str, np.ndarray]
    """Those of the nulls that are in the sample."""

    def missing(
        self, name: str, chunks: np.ndarray, missing: np.ndarray, drawn: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The share of missing values in these chunks, and the rows that it rests on, given the sample's counts.

        NaN and infinity are missing too, but no nulls, so only the sample tells of them.
        """
        if name not in self.nulls:
            return missing / drawn, drawn
        rows, others = self.rows[chunks], np.maximum(missing - self.drawn_nulls[name][chunks], 0)
        return np.minimum(self.nulls[name][chunks] / rows + others / drawn, 1), np.where(others > 0, drawn, rows)


@dataclass(frozen=True)
class StratifiedSample:
    strata: Mapping[str, np.ndarray]
    """Under ALL_ROWS and each segment column: every row's stratum, or -1 if it was drawn only for another column."""
    totals: Totals

    @property
    def total_rows(self) -> int:
        strata = np.unique(self.strata[ALL_ROWS])
        return int(self.totals.rows[strata[strata >= 0]].sum())

    def strata_by(self, column: str) -> np.ndarray:
        return self.strata.get(column, self.strata[ALL_ROWS])

    def totals_of(self, column: str, positions: np.ndarray | slice, chunk: np.ndarray, n_chunks: int) -> Totals:
        """By chunk, for these rows of the column's strata. A part of a stratum gets its part of the counts."""
        of_all = self.strata_by(column)
        n_strata = len(self.totals.rows)
        pairs, drawn = np.unique(chunk.astype(np.int64) * n_strata + of_all[positions], return_counts=True)
        chunks, strata = np.divmod(pairs, n_strata)
        part = drawn / np.bincount(of_all + 1, minlength=n_strata + 1)[strata + 1]

        def by_chunk(counts: np.ndarray) -> np.ndarray:
            return np.rint(np.bincount(chunks, counts[strata] * part, n_chunks)).astype(np.int64)

        if column not in self.strata:  # its segments were not counted, so only the sample tells of their nulls
            return Totals(by_chunk(self.totals.rows), {}, {})
        nulls = {name: by_chunk(counts) for name, counts in self.totals.nulls.items()}
        drawn_nulls = {name: by_chunk(counts) for name, counts in self.totals.drawn_nulls.items()}
        return Totals(by_chunk(self.totals.rows), nulls, drawn_nulls)


def sample_of(data: Any) -> StratifiedSample | None:
    """Of staged rows that are a sample. Tables and frames have none."""
    return getattr(data, "drawn_sample", None)


def total_rows(data: Any) -> int:
    """The rows that the source has, of which the data may be a sample."""
    sample = sample_of(data)
    return sample.total_rows if sample else data.num_rows
