"""Data quality: missing, unseen and out-of-range values, and how many labels arrived."""

from typing import get_args

import numpy as np

from drift_tasks.config.parts import Kind
from drift_tasks.engine.categorical import CategoricalChunks
from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.metrics.base import ColumnMetric, RowMetric, Scores, State
from drift_tasks.engine.metrics.quality.seasonal import SeasonalSign
from drift_tasks.engine.noise import Level, Numbers, share_level
from drift_tasks.engine.numeric import NumericChunks
from drift_tasks.engine.wording import change, counted, label, number, percent


class Rate(ColumnMetric):
    """A share of all the chunk's rows."""

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1


class MissingRate(SeasonalSign):
    """Nulls, NaN and infinities: all that the other metrics have to leave out."""

    names = ("missing_rate",)
    kinds = get_args(Kind)
    needs_values = is_sign = upper_only = False
    reads_only_bins = True

    def blind_to(self, lower: np.ndarray, upper: np.ndarray, usual: Numbers) -> tuple[np.ndarray, str]:
        return (upper > 0.9) & (usual < 0.5), "nulls in nine rows of ten"

    def score(self, column: NumericChunks | CategoricalChunks) -> Scores:
        sizes = column.sizes
        rate = (sizes - column.n) / sizes
        if (totals := column.rows.totals) is not None:
            rate, sizes = totals.missing(column.name, column.rows.index, sizes - column.n, sizes)
        usual = 1 - column.reference.n / column.reference.n_rows
        return Scores(
            rate,
            sizes,
            share_level(sizes, caution=0.09),  # where nulls are common, more would let half of the rows go
            sampling_error=np.sqrt(usual * (1 - usual) / sizes),
            explain=lambda chunk, before: f"nulls {change(before, rate[chunk], as_percent=True)}",
        )


class UnseenRate(Rate):
    names = ("unseen_rate",)
    covers = "arrivals"
    kinds = ("categorical",)
    upper_only = True
    std_limits = (0, 0)

    def score(self, column: CategoricalChunks) -> Scores:
        unseen, sizes = column.unseen, column.sizes
        rate = np.where(column.n > 0, unseen.rows / sizes, np.nan)

        def explain(chunk: int, before: float) -> str:
            if chunk not in unseen.named:
                return f"{counted(unseen.levels[chunk], 'new value')}, {percent(rate[chunk])} of rows"
            name, others = label(next(iter(unseen.named[chunk]))), unseen.levels[chunk] - 1
            which = f"new categories {name} and {others:,} more" if others else f"new category {name}"
            return f"{which}, {percent(rate[chunk])} of rows"

        reading = None
        if column.is_reference:
            # A lone chunk has no others to be held against. Its levels seen once tell the chance of a new one.
            lone = np.count_nonzero(column.reference.counts == 1)
            reading = (column.rows_of_own_levels() if np.count_nonzero(column.n) > 1 else lone) / sizes
        return Scores(rate, sizes, share_level(sizes, reading=reading), explain=explain)


class OutOfRangeRate(Rate):
    names = ("out_of_range_rate",)
    kinds = ("continuous",)
    upper_only = True
    std_limits = (0, 0)

    def score(self, column: NumericChunks) -> Scores:
        low, high = column.reference.values[[0, -1]]
        outside = column.cells[:, 0] + column.cells[:, -1] + column.n_infinite
        rate = np.where(column.n + column.n_infinite > 0, outside / column.sizes, np.nan)
        reading = (_beyond_the_others(column) + column.n_infinite) / column.sizes if column.is_reference else None
        return Scores(
            rate,
            column.sizes,
            share_level(column.sizes, reading=reading),
            explain=lambda chunk, _: f"{percent(rate[chunk])} of rows are outside {number(low)} to {number(high)}",
        )


def _beyond_the_others(column: NumericChunks) -> np.ndarray:
    """How many of each chunk's values are outside the range of all other chunks."""
    counts = np.zeros(len(column.n))
    if np.count_nonzero(column.n) > 1:
        lows, highs = column.quantiles[:, 0], column.quantiles[:, -1]
        (lowest, next_lowest), (highest, next_highest) = np.argsort(lows)[:2], np.argsort(-highs)[:2]
        counts[lowest] += np.count_nonzero(column.each[lowest] < lows[next_lowest])
        counts[highest] += np.count_nonzero(column.each[highest] > highs[next_highest])
    return counts


class LabelCoverage(RowMetric):
    """The share of rows whose target has arrived. It starts at 0 by nature, so only a constant threshold judges it."""

    names = ("label_coverage",)
    std_limits = (np.nan, np.nan)
    compares_labels = False  # they have arrived all the same

    def reads_target(self, roles: Roles) -> bool:
        return True

    def unsuited(self, roles: Roles) -> str | None:
        return None if roles.target else "needs target"

    def score(self, state: State, rows: Rows) -> list[Scores]:
        target, labelled = rows.roles.target, np.zeros(len(rows), bool)
        if target and target in rows.columns.types:
            labelled = ~rows.columns.raw(target).is_null(nan_is_null=True).to_numpy()[rows.positions]
        coverage = rows.count(labelled) / rows.sizes
        return [Scores(coverage, rows.sizes, Level(np.nan))]
