"""Hands each group its values of a column.

A segment's rows lie all over a long column, so fetching them misses the cache at each row. Going through the column
once, and putting each value where its group wants it, is three times as fast.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from drift_tasks.engine.chunks.rows import Rows

_LONG_COLUMN, _BLOCK = 500_000, 65_536


class Deal:
    """For groups that share no row: where each row goes when theirs are laid end to end. Other rows go last."""

    def __init__(self, n_rows: int) -> None:
        self._places, self.size = np.full(n_rows, -1, np.min_scalar_type(-n_rows)), 0

    def overlaps(self, positions: np.ndarray) -> bool:
        return bool((self._places[positions] >= 0).any())

    def add(self, positions: np.ndarray) -> slice:
        span = slice(self.size, self.size + len(positions))
        self._places[positions], self.size = np.arange(span.start, span.stop, dtype=self._places.dtype), span.stop
        return span

    def of(self, column: np.ndarray) -> np.ndarray:
        dealt = np.empty(self.size + 1, column.dtype)
        for start in range(0, len(column), _BLOCK):  # numpy is slow with narrow indices, and wide ones are large
            dealt[self._places[start : start + _BLOCK].astype(np.intp)] = column[start : start + _BLOCK]
        return dealt


class Hand(NamedTuple):
    """Where one group's values are: in the deal, or without one in the column."""

    deal: Deal | None
    places: np.ndarray | slice


def hands_of(groups: Sequence[Rows]) -> list[Hand]:
    hands, deal = [], None
    for rows in groups:
        positions, n_rows = rows.positions, rows.columns.n_rows
        if isinstance(positions, slice) or n_rows < _LONG_COLUMN:
            hands.append(Hand(None, positions))
            continue
        if deal is None or deal.overlaps(positions):
            deal = Deal(n_rows)
        hands.append(Hand(deal, deal.add(positions)))
    # A deal goes through all the rows, which does not pay for a few.
    return [
        Hand(None, rows.positions) if hand.deal and 4 * hand.deal.size < rows.columns.n_rows else hand
        for hand, rows in zip(hands, groups, strict=True)
    ]


def dealt(column: np.ndarray, hands: Sequence[Hand]) -> Iterator[np.ndarray]:
    """Each group's values: its own copy, or a part of the column that cannot be written to."""
    column = column.view()
    column.flags.writeable = False
    for deal, alike in groupby(hands, lambda hand: hand.deal):
        spans = [hand.places for hand in alike]
        if deal:
            yield from map(deal.of(column).__getitem__, spans)
        else:
            yield from (column[span] if isinstance(span, slice) else column.take(span) for span in spans)
