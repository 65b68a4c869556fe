"""Signs that a column of numbers is broken. Its distribution may vary by nature; these shares hardly do."""

import numpy as np

from drift_tasks.engine.digits import is_multiple, usual_step
from drift_tasks.engine.kinds.presence import PresenceChunks
from drift_tasks.engine.metrics.base import ColumnSign, Scores, State
from drift_tasks.engine.metrics.quality.seasonal import SeasonalSign
from drift_tasks.engine.noise import LOG, TAIL_ROWS, Level, largest_plausible, share_level
from drift_tasks.engine.numeric import FLOAT32, NumericChunks, NumericProfile
from drift_tasks.engine.wording import change, number, percent

ODD_CHUNKS, _NATURAL_WIDTHS, _NEAR_ZERO = 0.05, 5, 0.1
_MOST_CODES, _ROWS_ALL_ROUND, _CHUNKS_TO_TRUST = 1_000, 20, 10


class FarRate(ColumnSign):
    """Values far beyond the reference's range: a sentinel, or some rows in another unit."""

    names = ("far_rate",)

    def fit(self, column: NumericChunks) -> State:
        # The ends of a sample, since those of a large chunk are its own stray rows.
        values, _, n = column.sample
        lows, highs = np.sort(values[[(n.cumsum() - n)[n > 0], n.cumsum()[n > 0] - 1]])
        low, high = _usual_range(lows, highs)
        width = high - low or abs(high) or 1.0
        # A long tail on one side is no reason to expect one on the other.
        tails = _NATURAL_WIDTHS * 2 * abs(np.array([low, high]) - column.reference.quantiles[10])
        reach = np.clip(np.where(tails > 0, tails, width), width / 4, width)
        if len(lows) >= _CHUNKS_TO_TRUST and high > low:  # an end that most chunks come near is a bound
            shortfalls = np.array([np.median(lows) - low, high - np.median(highs)])
            reach = np.minimum(reach, np.maximum(_NATURAL_WIDTHS * shortfalls, width / 10))
        far = np.array([low, high]) + reach * [-1, 1]
        if 0 <= low < _NEAR_ZERO * width and tails[0] < tails[1] / 2:  # amounts and counts pile up above 0
            far[0] = -FLOAT32 * width
        below, above = _plausible(column.reference)
        return {
            "usual": np.array([low, high]),
            "far": far,
            "absurd": np.array([min(below, far[0]), max(above, far[1])]),
        }

    def read(self, state: State, column: NumericChunks) -> Scores:
        under = column.count_below(np.concatenate([state["far"], state["absurd"]]))
        low, high = np.maximum(under[:, 0], _negative_codes(column, state["usual"][0])), column.n - under[:, 1]
        rate, furthest = (low + high) / column.n, np.where(low > high, column.quantiles[:, 0], column.quantiles[:, -1])
        usual = " to ".join(map(number, state["usual"]))
        return Scores(
            rate,
            column.n,
            share_level(column.n, effect=0.1, beyond_chance=(under[:, 2] > 0) | (under[:, 3] < column.n)),
            explain=lambda chunk, _: (
                f"{percent(rate[chunk])} of values are far outside {usual}, such as {number(furthest[chunk])}"
            ),
        )


def _negative_codes(column: NumericChunks, usual_low: float) -> np.ndarray | int:
    """The rows of a code such as −1, in a column that is never negative. No other value may be below the usual ones."""
    is_negative = column.quantiles[:, 0] < 0
    if usual_low < 0 or not is_negative.any():
        return 0
    below = column.count_below(np.array([usual_low]))[:, 0]
    is_one_value = column.values.take(column.starts + below - 1, mode="clip") == column.quantiles[:, 0]
    return below * (is_negative & is_one_value & (below > 1))


def _usual_range(lows: np.ndarray, highs: np.ndarray) -> tuple[float, float]:
    """From the chunks' ends, each in rising order. A broken chunk does not set it."""
    odd = int(ODD_CHUNKS * len(lows) + 0.7)
    low, high = lows[odd], highs[-1 - odd]
    reach = _NATURAL_WIDTHS * (high - low) or np.inf
    return lows[lows >= low - reach][0], highs[highs <= high + reach][-1]


def _plausible(reference: NumericProfile) -> tuple[float, float]:
    """How far each tail may reach."""
    median, ranks = reference.quantiles[10], (np.arange(min(TAIL_ROWS, reference.n)) + 0.5) / reference.n
    below, above = median - reference.quantile(ranks), reference.quantile(1 - ranks) - median
    return median - largest_plausible(below, reference.n), median + largest_plausible(above, reference.n)


class ZeroRate(SeasonalSign):
    names = ("zero_rate",)

    def score(self, column: NumericChunks) -> Scores:
        rate = np.diff(column.count_below(np.array([0, np.nextafter(0, 1)])))[:, 0] / column.n
        return Scores(
            rate,
            column.n,
            share_level(column.n, effect=_at_least_three_rows(0.4, column.n)),
            explain=lambda chunk, before: f"zeros {change(before, rate[chunk], as_percent=True)}",
        )


class RepeatRate(ColumnSign):
    """The share of rows that one value has gained, beyond two standard errors: a default, or a column that is stuck."""

    names = ("repeat_rate",)

    def read(self, state: State, column: NumericChunks) -> Scores:
        values, chunk, n = column.sample
        rate, is_repeat = np.where(n > 0, 0.0, np.nan), (values[1:] == values[:-1]) & (chunk[1:] == chunk[:-1])
        if not is_repeat.any():
            return Scores(rate, n, share_level(n, effect=1))
        starts = np.flatnonzero(np.append([True], ~is_repeat))
        lengths = np.diff(starts, append=len(values))
        repeats = (lengths > 1) & (values[starts] != 0)  # zeros have a sign of their own, which knows the calendar
        starts, lengths = starts[repeats], lengths[repeats]
        values, chunk = values[starts], chunk[starts]
        slack = FLOAT32 * abs(values)
        usual = (
            column.reference.below_and_up_to(values + slack)[1] - column.reference.below_and_up_to(values - slack)[0]
        )
        gains = (lengths - 1) / n[chunk] - usual - 2 * np.sqrt(usual * (1 - usual) / n[chunk])
        np.maximum.at(rate, chunk, gains)
        best = np.flatnonzero(gains == rate[chunk])
        found = {chunk[run]: (values[run], usual[run], lengths[run] / n[chunk[run]]) for run in best}

        def explain(chunk: int, before: float) -> str:
            value, was, now = found.get(chunk, (np.nan, 0.0, 0.0))
            return f"rows with the value {number(value, 6)}: {change(was, now, as_percent=True)}"

        return Scores(rate, n, share_level(n, effect=1), explain=explain)


class SameValueRate(ColumnSign):
    """The share of rows that repeat the chunk's commonest key or date: a default, such as 0 or 1970-01-01."""

    names = ("same_value_rate",)
    kinds = ("presence",)
    covers = "keys"
    needs_values = False

    def read(self, state: State, column: PresenceChunks) -> Scores:
        commonest, n = column.commonest_and_compared()
        rate = np.where(n > 0, (commonest - 1) / np.maximum(n - 1, 1), np.nan)
        return Scores(
            rate,
            n,
            share_level(n, effect=_at_least_three_rows(2, n)),
            explain=lambda chunk, before: f"rows with one and the same value {change(before, rate[chunk], True)}",
        )


class RoundRate(ColumnSign):
    """Multiples of a power of ten that few of the reference's values are, and that is coarse enough to matter."""

    names = ("round_rate",)

    def fit(self, column: NumericChunks) -> State:
        spread = np.nanmedian(column.quantiles[:, 17] - column.quantiles[:, 3]) / 2 or column.reference.sd or 1.0
        steps = 10.0 ** (np.floor(np.log10(spread)) + np.arange(-1, 4))
        values = _some(column.reference)
        most = 0.35 * np.count_nonzero(values)  # or a column of mostly zeros would have few multiples of any step
        step = float(next((step for step in steps if _is_round(values, step).sum() <= most), steps[-1]))
        return {"step": step, "most": float(np.nanmax(column.sample.mean(_is_round(column.sample.values, step))))}

    def read(self, state: State, column: NumericChunks) -> Scores:
        step, sample = state["step"], column.sample
        rate, n = sample.mean(_is_round(sample.values, step)), sample.n
        all_round = (sample.mean(is_multiple(sample.values, step)) == 1) & ~column.stuck & (n >= _ROWS_ALL_ROUND)
        return Scores(
            rate,
            n,
            share_level(n, effect=4, beyond_variation=all_round & (state["most"] < 0.8)),
            explain=lambda chunk, before: (
                f"multiples of {number(step)}: {change(before, rate[chunk], as_percent=True)}"
            ),
        )


class ExtraDigitsRate(ColumnSign):
    """Values with more decimals than the column has: a mean that was filled in, or a conversion."""

    names = ("extra_digits_rate",)

    def fit(self, column: NumericChunks) -> State:
        return {"step": usual_step(_some(column.reference))}

    def read(self, state: State, column: NumericChunks) -> Scores:
        values, _, n = column.sample
        rate = column.sample.mean(~is_multiple(values, state["step"])) if state["step"] else 0 / n
        return Scores(
            rate,
            n,
            share_level(n, effect=_at_least_three_rows(0.2, n)),
            explain=lambda chunk, before: (
                f"values finer than the usual steps of {number(state['step'])}: "
                f"{change(before, rate[chunk], as_percent=True)}"
            ),
        )


class NewCodeRate(ColumnSign):
    """Values that the reference lacks, in a column that has few, of which all have been seen.

    Codes, which are whole numbers far apart, count wherever they lie. Other values count only among the usual ones,
    since a column that drifts gets new ones at its ends.
    """

    names = ("new_code_rate",)

    def fit(self, column: NumericChunks) -> State:
        values, counts = column.reference.values, column.reference.counts
        is_closed = np.count_nonzero(counts == 1) <= 0.002 * counts.sum()  # Good-Turing: the chance of a new value
        if not is_closed or len(values) > _MOST_CODES:
            return {}
        are_codes = len(values) <= np.ptp(values) / 4 and (values == np.rint(values)).all()
        return {"span": np.array([-np.inf, np.inf]) if are_codes else column.reference.quantiles[[1, -2]]}

    def read(self, state: State, column: NumericChunks) -> Scores:
        (values, chunk, n), known = column.sample, column.reference.values
        rate, reading = 0 / n, None
        if "span" in state:
            slack, is_counted = FLOAT32 * abs(values), (values > state["span"][0]) & (values < state["span"][1])
            places = known.searchsorted(values - slack)
            rate = column.sample.mean(is_counted & (abs(known.take(places, mode="clip") - values) > slack))
            if column.is_reference and np.count_nonzero(n) > 1:  # the values that no other chunk has
                own = np.concatenate(
                    [each.searchsorted(known, "right") - each.searchsorted(known) for each in column.each]
                )
                is_own = own.reshape(len(n), -1) == column.reference.counts
                reading = column.sample.mean(is_counted & is_own[chunk, places])
        return Scores(
            rate,
            n,
            share_level(n, effect=2, reading=reading),
            explain=lambda chunk, _: f"{percent(rate[chunk])} of values are none that the reference has",
        )


def _at_least_three_rows(effect: float, n: np.ndarray) -> np.ndarray:
    """A small chunk has a stray row or two by nature. The floor is this times `min_effect`, by default 0.05."""
    return np.maximum(effect, 2.5 / 0.05 / n)


def _some(reference: NumericProfile) -> np.ndarray:
    return reference.quantile((np.arange(500) + 0.5) / 500)


def _is_round(values: np.ndarray, step: float) -> np.ndarray:
    return is_multiple(values, step) & (values != 0)


class Magnitude(ColumnSign):
    """The geometric mean of the values' sizes, zeros aside. A change of unit multiplies it by just that factor."""

    names = ("magnitude",)
    upper_only = False

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, np.inf

    def fit(self, column: NumericChunks) -> State:
        sizes = abs(column.sample.values[column.sample.values != 0])
        return {"variance": float(np.log(sizes).var()) if len(sizes) else 0.0}

    def read(self, state: State, column: NumericChunks) -> Scores:
        sample = column.sample
        counted = sample.mean(sample.values != 0)
        size = np.exp(sample.mean(np.log(abs(sample.values) + (sample.values == 0))) / counted)
        n = np.nan_to_num(counted * sample.n).round()

        def explain(chunk: int, before: float) -> str:
            return (
                f"values are {number(size[chunk] / before, 2)} times their usual size ({change(before, size[chunk])})"
            )

        return Scores(size, n, Level((state["variance"] + 1e-6) / n, scale=LOG, least_reach=np.log(2)), explain=explain)
