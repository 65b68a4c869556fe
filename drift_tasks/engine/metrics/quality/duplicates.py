"""Rows that have come twice: within a chunk, or as a copy of an earlier one."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.metrics.base import Scores, State, SummedMetric
from drift_tasks.engine.noise import MOST_ODD, Numbers, share_level
from drift_tasks.engine.records import DOUBLE_LOAD
from drift_tasks.engine.wording import change

_COMPARED_COLUMNS, _COMPARED_ROWS = 24, 100_000
_SUMMED_COLUMNS = 2
_DIFFERENT_ROWS = 8  # chunks with fewer can be alike by chance, or by being stuck
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # Knuth's multiplicative hash


class DuplicateRate(SummedMetric):
    """The share of rows that repeat another row of their chunk, in the features and the time.

    It also gives each chunk a checksum, by which `thresholds.stale` tells a copy of an earlier chunk.
    """

    names = ("duplicate_rate",)
    upper_only = True
    is_sign = reads_times = True

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1

    def unsuited(self, roles: Roles) -> str | None:
        return None if roles.features else "needs features"

    def blind_to(self, lower: np.ndarray, upper: np.ndarray, usual: Numbers) -> tuple[np.ndarray, str]:
        return upper > (1 + usual) / 2, DOUBLE_LOAD

    def fit(self, reference: Rows) -> State:
        names = _compared_columns(reference)
        repeated, compared, _ = sums = _sums(reference, names)
        different = float(np.nanmedian(reference.sizes * (1 - repeated / compared)))
        usual_rows = float(np.median(reference.sizes))
        return {self.name: {"columns": names, "usual_rows": usual_rows, "different": different, "sums": sums}}

    def summarize(self, states: Sequence[State], groups: Sequence[Rows]) -> list[np.ndarray]:
        if groups[0].is_reference:  # the fit has them, and need not store them
            return [state[self.name].pop("sums") for state in states]
        return [_sums(rows, state[self.name]["columns"]) for state, rows in zip(states, groups, strict=True)]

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
                checksum=sums[2],
            )
        ]


def _compared_columns(reference: Rows) -> list[str]:
    """The first go into the checksum, so they should differ from chunk to chunk, as a customer's age does not."""
    features = reference.roles.features
    names = sorted(features, key=lambda name: features[name] != "continuous")[:_COMPARED_COLUMNS]

    def changes(name: str) -> bool:
        checksums = _checksums(_hashes(reference, [name]), reference)
        return len(set(checksums[np.isfinite(checksums)])) >= (1 - MOST_ODD) * np.count_nonzero(reference.sizes)

    return list(dict.fromkeys([*islice(filter(changes, names), _SUMMED_COLUMNS), *names]))


def _sums(rows: Rows, names: list[str]) -> np.ndarray:
    """For each chunk the repeated rows, the compared rows and the checksum.

    Columns are read only while some rows are still alike, which as a rule is for two.
    """
    hashes = _hashes(rows, names[:_SUMMED_COLUMNS])
    checksums = _checksums(hashes, rows)
    if rows.sizes.max() > _COMPARED_ROWS:  # a sample by hash holds all of a row's copies or none
        cutoffs = zip(rows.spans, _COMPARED_ROWS / rows.sizes * 2**32, strict=True)
        places = np.concatenate([span.start + np.flatnonzero(hashes[span] >> 32 < most) for span, most in cutoffs])
        rows, hashes = rows.take(places), hashes[places]
    for count, name in enumerate([*filter(None, [rows.roles.timestamp]), *names[_SUMMED_COLUMNS:]]):
        if count in (0, 1, 4) and not _repeats(hashes, rows).any():
            break
        hashes = _mixed(hashes, _bits(rows, name))
    return np.stack([_repeats(hashes, rows), rows.sizes, checksums])


def _hashes(rows: Rows, names: list[str]) -> np.ndarray:
    hashes = np.zeros(len(rows), np.uint64)
    for name in names:
        hashes = _mixed(hashes, _bits(rows, name))
    return hashes


def _checksums(hashes: np.ndarray, rows: Rows) -> np.ndarray:
    """A sum, which the order of the rows does not change. It is cut to the 52 bits that a float holds."""
    checksums = np.full(rows.n_chunks, np.nan)
    for chunk, span in enumerate(rows.spans):
        first_bytes = (hashes[span][:_COMPARED_ROWS] >> 56).astype(np.uint8)
        if np.count_nonzero(np.bincount(first_bytes)) >= _DIFFERENT_ROWS:
            checksums[chunk] = hashes[span].sum() >> 12
    return checksums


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
