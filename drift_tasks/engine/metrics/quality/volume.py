"""Whether a chunk's rows have arrived: all of them, and up to its end."""

from collections.abc import Sequence

import numpy as np

from drift_tasks.engine.chunks.rows import Periods, Rows
from drift_tasks.engine.metrics.base import NothingToLearn, Scores, State, SummedMetric
from drift_tasks.engine.noise import COUNT, Level, Numbers
from drift_tasks.engine.thresholds.seasons import Season
from drift_tasks.engine.wording import change

_STEADY_CHUNKS = 20


class RowCount(SummedMetric):
    names = ("row_count",)
    counts_rows = reads_times = True

    def blind_to(self, lower: np.ndarray, upper: np.ndarray, usual: Numbers) -> tuple[np.ndarray, str]:
        return lower < 0.1 * usual, "the loss of nine rows in ten"

    def fit(self, reference: Rows) -> State:
        counts = reference.total_sizes
        season = Season.of(reference, COUNT.forward(counts))
        usual = float(np.median(counts))
        is_by_clock = len(counts) >= _STEADY_CHUNKS and np.quantile(abs(counts - usual), 0.8) <= 0.005 * usual
        return {"usual_rows": usual, self.name: {"season": season and vars(season), "is_by_clock": bool(is_by_clock)}}

    def summarize(self, states: Sequence[State], groups: Sequence[Rows]) -> list[np.ndarray]:
        return [rows.total_sizes[None].astype(float) for rows in groups]

    def from_sums(self, state: State, rows: Rows, sums: np.ndarray) -> list[Scores]:
        count, fitted = sums[0], state.get(self.name, {})  # a baseline of format 1 has only the usual rows
        shift = Season(**fitted["season"]).shifts_of(rows) if fitted.get("season") else 0.0
        expected = np.maximum(COUNT.back(COUNT.forward(state["usual_rows"]) + shift), 1)
        # Rows that come by the clock vary far less than Poisson's do.
        variance = (0.1 if fitted.get("is_by_clock") else 1) * expected / (expected + COUNT.offset) ** 2
        noise = Level(variance, effect=2 * expected, scale=COUNT, step=1, shift=shift, most_odd=0.2)
        return [
            Scores(
                count,
                np.ones(rows.n_chunks),
                noise,
                explain=lambda chunk, before: f"rows {change(np.round(before), count[chunk])}",
            )
        ]


def periods_of(rows: Rows) -> Periods:
    if rows.periods is None:
        raise NothingToLearn("the chunks are no periods of time")
    return Periods(*(part[rows.index] for part in rows.periods))


class PeriodSign(SummedMetric):
    """A share that is read from when in its period a chunk's rows came. That is known of the whole data only."""

    is_sign = reads_times = True
    suits_segments = False

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1


class TimeCoverage(PeriodSign):
    """The share of a chunk's period that lies between its first row and its last. It falls when a load stops early."""

    names = ("time_coverage",)
    counts_rows = True

    def fit(self, reference: Rows) -> State:
        """The rows that its spread is worth: about 1.4 where they come at random, and 0 where they come on the hour."""
        [[covered]] = self.summarize([], [reference])
        spread = 1.48 * np.median(abs(covered - np.median(covered)) * reference.sizes)
        spread = float(min(spread, 1.4)) if reference.n_chunks >= 10 else 1.4
        return {self.name: {"spread": spread, "due_rows": 0.0 if spread else float(np.median(reference.sizes))}}

    def summarize(self, states: Sequence[State], groups: Sequence[Rows]) -> list[np.ndarray]:
        return [periods_of(rows).covered[None] for rows in groups]

    def from_sums(self, state: State, rows: Rows, sums: np.ndarray) -> list[Scores]:
        share, fitted = sums[0], state[self.name]
        n = np.maximum(rows.sizes, fitted["due_rows"])  # where rows come by the clock, having few excuses nothing

        def explain(chunk: int, before: float) -> str:
            return f"share of the period from the first row to the last: {change(before, share[chunk], True)}"

        # The wait for a row is exponential, whose far tail reaches as far as that of a far wider normal.
        noise = Level(((2.5 * fitted["spread"] + 0.2) / n) ** 2, effect=1.5, only_falls=True)
        return [Scores(share, rows.sizes, noise, explain=explain)]
