"""Histograms of a continuous column, from its 21 stored quantiles.

Between two quantiles lie 5 % of the values, which are spread evenly over that step. Equal quantiles are one repeated
value. A step far wider than its neighbour is a gap or a sparse tail: nobody knows where in it the values are, so it
is left empty.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from drift_tasks.engine.wording import number
from drift_tasks.report.charts import style
from drift_tasks.report.charts.stretches import Pairs, Stretch
from drift_tasks.report.charts.style import BLUE, GREY, ORANGE, ByChunk, Figure, Trace, faded
from drift_tasks.report.labels import decimals_for, digits_for

MEANING = "Drawn from stored quantiles, so sparse tails and gaps are left empty."
MOST_PLACES = 45
GAP_AT = 0.12
"""How far before its place a ridge is parted from the last one."""
_BINS = 32
_STEP = 0.05
_LOW, _Q1, _MEDIAN, _Q3, _HIGH = 1, 5, 10, 15, 19  # places among the quantiles; low and high are 5 % and 95 %
_GAP_RATIO = 12  # the tail of ten million normal values is 10 times as wide as the step before it
_LEAST_REPEATED = 0.12
_RIDGE_WIDTH = 0.85


class Histograms(NamedTuple):
    """A row for each set of quantiles."""

    shares: np.ndarray
    """Of each bin, without the repeated values."""
    repeated: np.ndarray
    """For each quantile, the share of values equal to it if that is large and it is the first of them; else 0."""


def histograms(quantiles: np.ndarray, low: np.ndarray, width: np.ndarray) -> Histograms:
    """The bins of each row start at its `low`, and have its `width`."""
    places = (quantiles - low[:, None]) / width[:, None]
    steps = np.diff(places)
    padded = np.pad(steps, ((0, 0), (1, 1)), constant_values=np.inf)
    is_tie = steps == 0
    is_gap = (steps > _GAP_RATIO * np.minimum(padded[:, :-2], padded[:, 2:])) & (steps > 2)
    is_spread = ~is_tie & ~is_gap & ((padded[:, :-2] > 0) | (padded[:, 2:] > 0))  # nor one between two ties
    passed = np.clip((np.arange(_BINS + 1) - places[:, :-1, None]) / np.where(is_tie, 1, steps)[..., None], 0, 1)
    shares = _STEP * np.diff((passed * is_spread[..., None]).sum(axis=1))

    # The values of any other step count at those of its ends that stand alone or repeat; those of a tail nowhere.
    halves = _STEP / 2 * ~is_spread
    halves[:, [0, -1]] *= is_tie[:, [0, -1]]
    at_ends = _beside(halves) * (_beside(is_tie) | ~_beside(is_spread))
    equal = ((places[:, :, None] == places[:, None, :]) * at_ends[:, None, :]).sum(axis=2)
    is_repeated = equal >= _LEAST_REPEATED
    rows, ends = np.nonzero(~is_repeated & (places >= 0) & (places <= _BINS + 1e-9))
    np.add.at(shares, (rows, np.minimum(places[rows, ends], _BINS - 1).astype(int)), at_ends[rows, ends])
    is_first = np.pad(~is_tie, ((0, 0), (1, 0)), constant_values=True)
    return Histograms(shares, equal * is_repeated * is_first)


def _beside(steps: np.ndarray) -> np.ndarray:
    """For each quantile, the sum over the step before it and the step after."""
    return np.pad(steps, ((0, 0), (0, 1))) + np.pad(steps, ((0, 0), (1, 0)))


def facts(quantiles: Sequence[float]) -> list[str]:
    digits = digits_for([quantiles[_LOW], quantiles[_HIGH]]) + 1
    if quantiles[0] == quantiles[-1]:
        return [f"all are {number(quantiles[0], digits)}"]
    spans = {"middle half": (_Q1, _Q3), "all": (0, -1)}
    return [f"median {number(quantiles[_MEDIAN], digits)}"] + [
        f"{name} {number(quantiles[low], digits)} to {number(quantiles[high], digits)}"
        for name, (low, high) in spans.items()
    ]


def over_time(stretches: list[Stretch]) -> Figure:
    drawn = {place: one for place, one in enumerate(stretches) if one.summary}
    quantiles = np.array([_quantiles(one) for one in drawn.values()])
    low, width = _bins(quantiles[None])
    found = histograms(quantiles, low.repeat(len(drawn)), width.repeat(len(drawn)))
    edges = low + width * np.arange(_BINS + 1)
    traces = []
    for (place, stretch), own, shares, repeated in zip(drawn.items(), quantiles, *found, strict=True):
        scale = _RIDGE_WIDTH * np.sqrt(shares.sum()) / (shares.max() or 1)
        traces += _ridge(place, stretch, np.clip(edges, own[0], own[-1]), scale * shares)
        traces += _stems(place, stretch, own[repeated > 0], _RIDGE_WIDTH * repeated[repeated > 0])
    for colour, name in {GREY: stretches[0].label, BLUE: "No alert", ORANGE: "Alert"}.items():
        if alike := {place: one for place, one in drawn.items() if one.colour == colour}:
            medians = [_quantiles(one)[_MEDIAN] for one in alike.values()]
            marker = style.ALERT_MARKER if colour == ORANGE else {"color": colour, "size": 6}
            text = ["<br>".join([f"<b>{one.title}</b>", *facts(_quantiles(one))]) for one in alike.values()]
            keys = [one.key for one in alike.values()]
            traces.append(style.dots(list(alike), medians, name, marker, text=text, customdata=keys))
    shapes = []
    if stretches[0].colour == GREY:
        usual = _quantiles(stretches[0])[_MEDIAN]
        line = {"type": "line", "xref": "x domain", "x0": 0, "x1": 1, "yref": "y", "y0": usual, "y1": usual}
        look = {
            "line": {"color": GREY, "width": 1, "dash": "dot"},
            "name": f"{stretches[0].label} median",
            "showlegend": True,
        }
        shapes.append(line | look)
    yaxis = style.axis(range=[edges[0].item(), (edges[-1] + width[0]).item()])
    xaxis = style.axis(range=[-0.6, len(stretches)])
    return style.figure(traces, 340, xaxis=xaxis, yaxis=yaxis, shapes=shapes, hoverdistance=150)


def comparison(pairs: Pairs) -> ByChunk:
    """The two histograms over each other, on bins that suit both."""
    changes: dict[int, list[Trace]] = {
        chunk: [{"name": one.title, "x": [], "y": []} for one in (*pair, *pair)] for chunk, pair in pairs.items()
    }
    if drawn := {chunk: pair for chunk, pair in pairs.items() if pair[1].summary}:
        quantiles = np.array([[_quantiles(one if one.summary else pair[1]) for one in pair] for pair in drawn.values()])
        low, width = _bins(quantiles)
        found = histograms(quantiles.reshape(2 * len(drawn), -1), low.repeat(2), width.repeat(2))
        percents = np.round(100 * found.shares, 1).tolist()
        firsts, widths, repeated = (low + width / 2).tolist(), width.tolist(), found.repeated.sum(axis=1).tolist()
        for place, (chunk, pair) in enumerate(drawn.items()):
            decimals = decimals_for(widths[place], 4)  # all 17 digits would double the size of a report
            step = round(widths[place], decimals)
            bins = {"x0": round(firsts[place], decimals), "dx": step, "width": step, "offset": -step / 2}
            for side, stretch in ((side, one) for side, one in enumerate(pair) if one.summary):
                row = 2 * place + side
                bars = {**bins, "y": percents[row]}
                changes[chunk][side] = {"name": stretch.title, **bars, "marker": {"color": faded(stretch.colour, 0.55)}}
                if repeated[row]:
                    changes[chunk][2 + side] = _repeats(
                        stretch, found.repeated[row], firsts[place] + widths[place] * _BINS / 2
                    )
    bars = {"type": "bar", "hovertemplate": "about %{y:.1f}% of values<extra>%{fullData.name}</extra>"}
    stems = style.dots([], [], "", {}, text=[], showlegend=False, cliponaxis=False)
    yaxis = style.axis(ticksuffix="%", rangemode="tozero", title=style.caption("Share of values"))
    xaxis = style.axis(autotickangles=[0, 90], nticks=7)
    return ByChunk(style.figure([bars, bars, stems, stems], 300, xaxis=xaxis, yaxis=yaxis), changes)


def _quantiles(stretch: Stretch) -> list[float]:
    return stretch.summary["quantiles"] if stretch.summary else []


def _bins(quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each stack of rows, where its bins start and their width. They cover the bulk, so no outlier flattens it."""
    least, most = quantiles[..., 0].min(axis=1), quantiles[..., -1].max(axis=1)
    low, high = quantiles[..., _LOW].min(axis=1), quantiles[..., _HIGH].max(axis=1)
    reach = np.where(high > low, high - low, np.maximum(abs(high), 1)) / 2
    low, high = np.maximum(low - reach, least), np.minimum(high + reach, most)
    width = (high - low) / _BINS
    is_constant = width <= np.maximum(1e-15 * abs(high), 1e-200)
    spare = np.maximum(abs(high), 1) / 10
    return np.where(is_constant, low - spare, low), np.where(is_constant, 2 * spare / _BINS, width)


def _ridge(place: int, stretch: Stretch, edges: np.ndarray, widths: np.ndarray) -> list[Trace]:
    if not len(filled := np.flatnonzero(widths)):
        return []
    body, decimals = slice(filled[0], filled[-1] + 1), decimals_for(edges[-1] - edges[0], 4)
    x = [place, *np.round(place + widths[body], 2).tolist(), place]
    y = np.clip(np.round(edges[body.start : body.stop + 1], decimals), edges[0], edges[-1]).tolist()
    look = {"mode": "lines", "line": {"width": 0, "shape": "hv"}, "fillcolor": faded(stretch.colour, 0.55)}
    return [style.dots(x, [*y, y[-1]], stretch.label, {}, fill="toself", showlegend=False, **look)]


def _stems(place: int, stretch: Stretch, values: np.ndarray, lengths: np.ndarray) -> list[Trace]:
    """A line for each repeated value."""
    x = [end for length in lengths.tolist() for end in (place, round(place + length, 2), None)]
    y = [end for value in values.tolist() for end in (value, value, None)]
    look = {"mode": "lines", "line": {"color": stretch.colour, "width": 2.5}, "showlegend": False}
    return [style.dots(x, y, stretch.label, {}, **look)] if x else []


def _repeats(stretch: Stretch, repeated: np.ndarray, middle: float) -> dict[str, Any]:
    quantiles = _quantiles(stretch)
    found = {value: share for value, share in zip(quantiles, repeated.tolist(), strict=True) if share}
    digits, text = digits_for(found) + 1, []
    for value in found:  # it fills the steps between its quantiles, and a part of the one on each side
        least = 5 * (quantiles.count(value) - 1)
        most = least + 5 * (value != quantiles[0]) + 5 * (value != quantiles[-1])
        text.append(f" {'all' if least == most else f'{least} to {most}%'} are {number(value, digits)} ")
    is_reference = stretch.colour == GREY
    stem = {"type": "percent", "symmetric": False, "value": 0, "valueminus": 100, "width": 0, "color": stretch.colour}
    return {
        "name": stretch.title,
        "x": list(found),
        "y": [round(100 * share, 1) for share in found.values()],
        "text": text,
        "textposition": "middle right" if min(found, default=middle) <= middle else "middle left",
        "mode": "markers+text" if len(found) == 1 and not is_reference else "markers",
        "marker": {"color": stretch.colour, "size": 13 if is_reference else 8},
        "error_y": stem | {"thickness": 6 if is_reference else 2.5},
    }
