"""The ways in which a column's values may be broken, each with what every row says for it."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from drift_tasks.engine.chunks.decoding import Categories
from drift_tasks.engine.digits import is_multiple, usual_step
from drift_tasks.engine.explain.symptoms import FEWEST_ROWS, SURE, Expectation, Fault
from drift_tasks.engine.numeric import NumericProfile

_DOUBT = 0.1
"""The chance that a row's other columns mislead about this one."""
_LEVELS_TRIED = 3
_RANKS = (np.arange(1_000) + 0.5) / 1_000
_CELLS, _LEAST_POWER = 10, 1.5
"""Sizes are counted in so many cells for each power of ten. A smaller factor may be the column's nature."""
_BLUR = 0.43 * 0.4 ** abs(np.arange(-_CELLS // 2, _CELLS // 2 + 1))
"""It adds up to 1."""
_STRAY = np.exp(2 - SURE)
"""The chance of a value between the column's steps. It is generous, so that a fault that says why ranks higher."""


def faults(
    column: np.ndarray | Categories,
    places: np.ndarray,
    expected: np.ndarray,
    normal: Expectation,
    metrics: Collection[str],
) -> Iterator[Fault]:
    """`expected` has each row's chance of each bin, and `metrics` are those that alert, if any do."""
    shares = (normal.counts + 0.1) / normal.counts.sum()
    expected = (1 - _DOUBT) * expected + _DOUBT * shares.astype(np.float32)
    has_value = places != len(shares) - 1
    if "missing_rate" in metrics or not metrics:
        every = np.ones(len(places), bool)
        yield replace(Fault.marked(~has_value, expected[:, -1], every), is_of_nulls=True)
        if metrics:
            yield replace(Fault.marked(has_value, 1 - expected[:, -1], every), is_of_nulls=True)
    if set(metrics) == {"missing_rate"} or not (normal.profile.n and has_value.any()):
        return
    expected = expected[:, :-1] / expected[:, :-1].sum(axis=1, keepdims=True)
    if isinstance(column, Categories) or not isinstance(normal.profile, NumericProfile):
        yield from _one_level(places, has_value, expected, shares[:-1])
        return
    # How much likelier a row's other columns make each bin.
    lifts, usual = expected / (shares[:-1] / shares[:-1].sum()), normal.profile.quantile(_RANKS)
    yield from _one_value(column, has_value, lifts, normal, metrics)
    step = usual_step(usual)
    if step:
        yield Fault.marked(~is_multiple(column, step), max(_STRAY, 1 - is_multiple(usual, step).mean()), has_value)
    yield from _other_unit(np.where(has_value, column, 0), lifts, normal, usual[usual != 0], step)


def _one_level(places: np.ndarray, has_value: np.ndarray, expected: np.ndarray, shares: np.ndarray) -> Iterator[Fault]:
    """Of the levels that have gained rows, those that come as the greatest surprise."""
    found, chances = places[has_value], expected[has_value]
    surprise = np.bincount(found, -np.log(chances[np.arange(len(found)), found]), len(shares))
    surprise += (chances * np.log(chances)).sum(axis=0)
    usual = np.minimum(shares * len(places), chances.sum(axis=0))
    by_chance = np.sqrt(2 * np.log(2 * len(shares)) * usual * (1 - usual / len(places)))
    gained = np.flatnonzero(np.bincount(found, minlength=len(shares)) > usual + by_chance)
    for level in gained[np.argsort(-surprise[gained])[:_LEVELS_TRIED]]:
        yield Fault.marked(places == level, expected[:, level], has_value)


def _one_value(
    column: np.ndarray, has_value: np.ndarray, lifts: np.ndarray, normal: Expectation, metrics: Collection[str]
) -> Iterator[Fault]:
    """Zero, and a value that has gained far more rows than any other."""
    assert isinstance(normal.profile, NumericProfile)
    values, counts = np.unique(column[has_value], return_counts=True)
    values, counts = values[counts >= FEWEST_ROWS - 2], counts[counts >= FEWEST_ROWS - 2]
    below, up_to = normal.profile.below_and_up_to(values)
    gains = counts - (up_to - below) * has_value.sum()
    stands_out = gains > 2 * np.sort(np.append(gains, [0, 0]))[-2]
    is_far = abs(values - normal.profile.quantiles[10]) > 2 * np.ptp(normal.profile.quantiles)
    is_asked = not metrics or not {"zero_rate", "repeat_rate", "new_code_rate"}.isdisjoint(metrics)
    tried = (is_far & (gains == gains.max(where=is_far, initial=0))) | is_asked & (stands_out | (values == 0))
    for value, share in zip(values[tried], (up_to - below)[tried], strict=True):
        lift = lifts[:, normal.bins.place(np.array([value]))[0]]
        yield Fault.marked(column == value, np.minimum(share * lift, 1), has_value)


def _other_unit(
    column: np.ndarray, lifts: np.ndarray, normal: Expectation, usual: np.ndarray, step: float
) -> Iterator[Fault]:
    """Values that would be usual but for one factor. Zeros cannot show that."""
    counted = column != 0
    if not (len(usual) and counted.any()):
        return
    now, before = (
        np.rint(_CELLS * np.log10(abs(one)).clip(-30, 30)) for one in (np.where(counted, column, usual[0]), usual)
    )
    first, end = min(now.min(), before.min()) - _CELLS, max(now.max(), before.max()) + _CELLS
    now, before = (now - first).astype(int), (before - first).astype(int)
    density = np.convolve(np.bincount(before, minlength=int(end - first)) / len(before), _BLUR, "same") + 1e-5
    move = _likeliest_move(np.bincount(now[counted]), density)

    def lift(values: np.ndarray) -> np.ndarray:
        return np.minimum(lifts[np.arange(len(values)), np.minimum(normal.bins.place(values), lifts.shape[1] - 1)], 10)

    def evidence(move: int) -> np.ndarray:
        sizes = density.take(now - move, mode="clip") / density[now]
        return np.log(sizes * lift(column / 10 ** (move / _CELLS)) / lift(column))

    yield Fault.of(evidence(move), counted)
    if step:  # a power of ten also moves the last digit
        power = round(move / _CELLS)
        was_on, is_on = is_multiple(column / 10.0**power, step), is_multiple(column, step)
        digits = np.where(is_on, np.where(was_on, power * np.log(10), -2 * SURE), SURE * was_on)
        yield Fault.of(evidence(power * _CELLS) + digits, counted)


def _likeliest_move(counts: np.ndarray, density: np.ndarray) -> int:
    """By how many cells of size the values have moved, if a fifth of them have."""
    cells, moves = np.flatnonzero(counts), np.arange(-len(density), len(density))
    moves = moves[abs(moves) >= _CELLS * _LEAST_POWER]
    ratios = density.take(cells - moves[:, None], mode="clip") / density[cells]
    return int(moves[(np.log(0.8 + 0.2 * ratios) @ counts[cells]).argmax()])
