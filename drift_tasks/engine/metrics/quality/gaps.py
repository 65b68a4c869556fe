"""A stretch without rows inside a period, as when the service was down for some hours."""

from collections.abc import Sequence

import numpy as np

from drift_tasks.engine.chunks.rows import SLOTS, Rows
from drift_tasks.engine.metrics.base import Scores, State
from drift_tasks.engine.metrics.quality.volume import PeriodSign, periods_of
from drift_tasks.engine.noise import MOST_ODD, share_level
from drift_tasks.engine.wording import number, percent

_FEWEST_CHUNKS, _KEPT_CHUNKS = 6, 128
_MISSED_ROWS = 15  # by chance, none of so many expected rows comes once in three million times
_MISSED_TICKS = 2  # of rows that come by the clock
_SHIFTS = np.arange(-2, 3)  # of up to an hour in a day, since the rows may keep another zone's summer time


class TimeGap(PeriodSign):
    """The share of rows that nine reference chunks in ten have in a stretch where this chunk has none.

    A late start and an early end are for `time_coverage`.
    """

    names = ("time_gap",)
    upper_only = True

    def fit(self, reference: Rows) -> State:
        counts = periods_of(reference).rows_by_slot[-_KEPT_CHUNKS:]
        shares = np.cumulative_sum(counts, axis=1, include_initial=True) / counts.sum(axis=1, keepdims=True)
        return {self.name: {"shares_before": shares.astype(np.float32)}}

    def summarize(self, states: Sequence[State], groups: Sequence[Rows]) -> list[np.ndarray]:
        return [periods_of(rows).rows_by_slot.T for rows in groups]

    def from_sums(self, state: State, rows: Rows, sums: np.ndarray) -> list[Scores]:
        before, n = state[self.name]["shares_before"], sums.sum(axis=0)
        chunk, slot = np.nonzero(sums.T)
        is_gap = (np.diff(chunk) == 0) & (np.diff(slot) > 1)
        chunk, first, end = chunk[1:][is_gap], slot[:-1][is_gap] + 1, slot[1:][is_gap]
        missed, is_by_clock = _dependable_shares(before, first, end)
        missed *= missed * n[chunk] >= np.where(is_by_clock, _MISSED_TICKS, _MISSED_ROWS)
        share, hours = np.where((n > 0) & (len(before) >= _FEWEST_CHUNKS), 0.0, np.nan), periods_of(rows).hours
        np.maximum.at(share, chunk, missed)

        def explain(place: int, usual: float) -> str:
            worst = np.where(chunk == place, missed, -1).argmax()
            start, length = (slots * hours[place] / SLOTS for slots in (first[worst], end[worst] - first[worst]))
            stretch = f"no rows for {_duration(length)}, from {_duration(start)} into the period"
            return f"{stretch}; as a rule {percent(share[place])} of them or more come then"

        noise = share_level(n, effect=1, beyond_chance=True)
        return [Scores(share, n, noise, explain=explain, basis=0 * share)]


def _dependable_shares(before: np.ndarray, first: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each stretch of slots, and whether its share is as a rule just the same.

    `before` has each reference chunk's share of rows before each slot.
    """
    stretches, which = np.unique(first * (SLOTS + 1) + end, return_inverse=True)
    first, end = (np.clip(side[:, None] + _SHIFTS, 0, SLOTS) for side in np.divmod(stretches, SLOTS + 1))
    odd = int(MOST_ODD * len(before))
    low, high = np.sort(before[:, end] - before[:, first], axis=0)[[odd, -1 - odd]]
    return low.min(axis=1).astype(float)[which], np.isclose(low, high).all(axis=1)[which]


def _duration(hours: float) -> str:
    size, unit = (hours * 60, "min") if hours < 1 else (hours, "h") if hours < 48 else (hours / 24, "days")
    return f"{number(size, 3)} {unit}"
