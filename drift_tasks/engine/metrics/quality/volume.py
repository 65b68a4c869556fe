"""Whether a chunk's rows have arrived: all of them, up to its end, and each once."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.metrics.base import Scores, State, SummedMetric
from drift_tasks.engine.noise import COUNT, Level, Numbers, share_level
from drift_tasks.engine.thresholds.seasons import Season
from drift_tasks.engine.wording import change

_COMPARED_COLUMNS, _COMPARED_ROWS = 24, 100_000
_STEADY_CHUNKS = 20
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # Knuth's multiplicative hash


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


class TimeCoverage(SummedMetric):
    """The share of a chunk's period that lies between its first row and its last. It falls when a load stops early."""

    names = ("time_coverage",)
    counts_rows = is_sign = reads_times = True

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1

    def fit(self, reference: Rows) -> State:
        """The rows that its spread is worth: about 1.4 where they come at random, and 0 where they come on the hour."""
        [[covered]] = self.summarize([], [reference])
        spread = 1.48 * np.median(abs(covered - np.median(covered)) * reference.sizes)
        spread = float(min(spread, 1.4)) if reference.n_chunks >= 10 else 1.4
        return {self.name: {"spread": spread, "due_rows": 0.0 if spread else float(np.median(reference.sizes))}}

    def summarize(self, states: Sequence[State], groups: Sequence[Rows]) -> list[np.ndarray]:
        return [
            (rows.periods.covered[rows.index] if rows.periods else rows.sizes / rows.sizes)[None] for rows in groups
        ]

    def from_sums(self, state: State, rows: Rows, sums: np.ndarray) -> list[Scores]:
        share, fitted = sums[0], state[self.name]
        n = np.maximum(rows.sizes, fitted["due_rows"])  # where rows come by the clock, having few excuses nothing

        def explain(chunk: int, before: float) -> str:
            return f"share of the period from the first row to the last: {change(before, share[chunk], True)}"

        # The wait for a row is exponential, whose far tail reaches as far as that of a far wider normal.
        noise = Level(((2.5 * fitted["spread"] + 0.2) / n) ** 2, effect=1.5, only_falls=True)
        return [Scores(share, rows.sizes, noise, explain=explain)]


class DuplicateRate(SummedMetric):
    """The share of rows that repeat another row of their chunk, in the features and the time."""

    names = ("duplicate_rate",)
    upper_only = True
    is_sign = reads_times = True

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1

    def unsuited(self, roles: Roles) -> str | None:
        return None if roles.features else "needs features"

    def blind_to(self, lower: np.ndarray, upper: np.ndarray, usual: Numbers) -> tuple[np.ndarray, str]:
        return upper > (1 + usual) / 2, "loading every row twice"

    def fit(self, reference: Rows) -> State:
        repeated, compared = _repeated_and_compared(reference)
        different = np.nanmedian(reference.sizes * (1 - repeated / compared))
        return {self.name: {"usual_rows": float(np.median(reference.sizes)), "different": float(different)}}

    def summarize(self, states: Sequence[State], groups: Sequence[Rows]) -> list[np.ndarray]:
        return list(map(_repeated_and_compared, groups))

    def from_sums(self, state: State, rows: Rows, sums: np.ndarray) -> list[Scores]:
        rate, n, usual = sums[0] / sums[1], sums[1], state[self.name]
        # Rows that are alike by chance grow with the chunk. Copies must not count as growth, so it is told from the
        # different rows, which grow the more slowly the fewer they are.
        growth = (rows.sizes * (1 - rate) / usual["different"]) ** (usual["usual_rows"] / usual["different"])
        growth = np.maximum(np.minimum(growth, rows.sizes / usual["usual_rows"]), 1)
        return [
            Scores(
                rate,
                n,
                share_level(n, effect=1, per=growth),
                explain=lambda chunk, before: f"duplicate rows {change(before, rate[chunk], as_percent=True)}",
            )
        ]


def _repeated_and_compared(rows: Rows) -> np.ndarray:
    """Columns are read only while some rows are still alike, which as a rule is for two."""
    features, timestamp = rows.roles.features, rows.roles.timestamp
    names = sorted(features, key=lambda name: features[name] != "continuous")[:_COMPARED_COLUMNS]
    hashes = np.zeros(len(rows), np.uint64)
    for name in names[:2]:
        hashes = _mixed(hashes, _bits(rows, name))
    if rows.sizes.max() > _COMPARED_ROWS:  # a sample by hash holds all of a row's copies or none
        cutoffs = zip(rows.spans, _COMPARED_ROWS / rows.sizes * 2**32, strict=True)
        places = np.concatenate([span.start + np.flatnonzero(hashes[span] >> 32 < most) for span, most in cutoffs])
        rows, hashes = rows.take(places), hashes[places]
    for count, name in enumerate([*filter(None, [timestamp]), *names[2:]]):
        if count in (0, 1, 4) and not _repeats(hashes, rows).any():
            break
        hashes = _mixed(hashes, _bits(rows, name))
    return np.stack([_repeats(hashes, rows), rows.sizes]).astype(float)


def _repeats(hashes: np.ndarray, rows: Rows) -> np.ndarray:
    keys = np.sort(rows.chunk.astype(np.uint64) << 48 | hashes & (2**48 - 1))
    return np.bincount((keys[1:][keys[1:] == keys[:-1]] >> 48).astype(int), minlength=rows.n_chunks)


def _mixed(hashes: np.ndarray, values: np.ndarray) -> np.ndarray:
    for _ in range(2):
        hashes ^= values
        hashes *= _MIXER
        values = hashes >> 32
    return hashes


def _bits(rows: Rows, name: str) -> np.ndarray:
    if name == rows.roles.timestamp:
        times = rows.columns.raw(name).take(np.r_[rows.positions])
        times = times.cast(times.type.value_type) if pa.types.is_dictionary(times.type) else times
        return pc.index_in(times, pc.unique(times)).to_numpy().astype(np.uint64)
    if rows.roles.features[name] == "continuous":
        return rows.numbers(name).view(np.uint64)
    codes, _, keys = rows.categories(name)
    return np.append(keys.astype(np.uint64), np.uint64(1))[codes]
