"""What a column looks like, over time and in one chunk. Everything is drawn from the stored summaries."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from drift_tasks.report.charts import style
from drift_tasks.report.charts.style import BLUE, GREY, ORANGE, Figure, Trace, faded, plain
from drift_tasks.report.timeline import Slot, Track, distinct

Summary = Mapping[str, Any]

_MOST_RIDGES, _MOST_BARS = 45, 72
_MOST_COMPARED_CATEGORIES = 12
_GRID_STEPS = 120
_LOW, _Q1, _MEDIAN, _Q3, _HIGH = 1, 5, 10, 15, 19  # places among the 21 quantiles; low and high are 5 % and 95 %
_NORMAL = NormalDist()
_QUANTILE_SCORES = [_NORMAL.inv_cdf(min(max(step / 20, 0.0005), 0.9995)) for step in range(21)]
_SCORES = np.linspace(-3.3, 3.3, 200)
_SCORE_SHARES = [_NORMAL.cdf(score) for score in _SCORES]
_SMOOTHING = np.hanning(13) / np.hanning(13).sum()


class _Group(NamedTuple):
    """The reference, one chunk, or neighbouring chunks that share a place because there are too many to draw."""

    label: str
    title: str
    summaries: list[Summary]
    colour: str
    key: int | None = None


def over_time(track: Track, summaries: Mapping[int, Summary], reference: Summary | None) -> Figure:
    """A ridge plot for numbers, stacked shares for categories."""
    kind = "quantiles" if "quantiles" in summaries[_last_key(track.slots, summaries)] else "shares"
    alike = {key: summary for key, summary in summaries.items() if kind in summary}  # a refit may change the type
    groups = [_Group("Reference", "Reference", [reference], GREY)] if reference and kind in reference else []
    size = math.ceil(len(track.slots) / (_MOST_RIDGES if kind == "quantiles" else _MOST_BARS))
    groups += _groups(track, alike, size)
    figure = _ridges(groups) if kind == "quantiles" else _stacked_shares(groups)
    ticks = list(range(0, len(groups), math.ceil(len(groups) / 8)))
    figure["layout"]["xaxis"] = style.axis(
        tickvals=ticks, ticktext=[groups[place].label for place in ticks], showgrid=False, ticks="outside"
    ) | {"tickcolor": GREY, "range": [-0.6, len(groups) + (0 if kind == "quantiles" else -0.4)]}
    if size > 1:
        figure["layout"]["xaxis"]["title"] = {"text": f"Averages of {size} chunks", "font": {"size": 11}}
    return figure


def comparison(slot: Slot, summary: Summary, reference: Summary | None, alerts: bool) -> Figure:
    """One chunk against the reference."""
    groups = [_Group(slot.label, slot.title, [summary], ORANGE if alerts else BLUE)]
    if reference and reference.keys() == summary.keys():
        groups.insert(0, _Group("Reference", "Reference", [reference], GREY))
    return _curves(groups) if "quantiles" in summary else _paired_bars(groups)


def density(quantiles: Sequence[float], edges: np.ndarray) -> np.ndarray:
    """The share of values between each pair of edges, smoothed. Tails thin out as a normal distribution's do."""
    scores = np.interp(edges, quantiles, _QUANTILE_SCORES, left=_SCORES[0], right=_SCORES[-1])
    return np.convolve(np.diff(np.interp(scores, _SCORES, _SCORE_SHARES)), _SMOOTHING, mode="same")


def _last_key(slots: Sequence[Slot], summaries: Mapping[int, Summary]) -> int:
    return next(slot.key for slot in reversed(slots) if slot.key is not None and slot.key in summaries)


def _groups(track: Track, summaries: Mapping[int, Summary], size: int) -> list[_Group]:
    alerting = track.alerting()
    groups = []
    for place in range(0, len(track.slots), size):
        slots = track.slots[place : place + size]
        keys = [slot.key for slot in slots if slot.key is not None and slot.key in summaries]
        alerts = [key for key in keys if key in alerting]
        title = slots[0].title
        if len(slots) > 1:
            title = f"{slots[0].label} to {slots[-1].label}: {len(keys)} chunks, {len(alerts)} with an alert"
        found = [summaries[key] for key in keys]
        groups.append(_Group(slots[0].label, title, found, ORANGE if alerts else BLUE, (alerts or keys or [None])[-1]))  # type: ignore[list-item]
    return groups


def _edges(groups: Sequence[_Group]) -> np.ndarray:
    """A grid over the bulk of the values, so that one outlier does not flatten the picture."""
    typical = np.array([_typical(group) for group in groups if group.summaries])
    low, high = typical[:, _LOW].min(), typical[:, _HIGH].max()
    if low == high:
        low, high = typical.min(), typical.max()
    reach = (high - low) or abs(high) or 1.0
    low, high = max(low - 0.3 * reach, typical.min()), min(high + 0.3 * reach, typical.max())
    return np.linspace(low - 0.06 * reach, high + 0.06 * reach, _GRID_STEPS + 1)


def _typical(group: _Group) -> np.ndarray:
    return np.mean([summary["quantiles"] for summary in group.summaries], axis=0)


def _shape(group: _Group, edges: np.ndarray) -> np.ndarray:
    return np.mean([density(summary["quantiles"], edges) for summary in group.summaries], axis=0)


def _describe(group: _Group) -> str:
    at = _typical(group)
    spans = {"middle half": (_Q1, _Q3), "5% to 95%": (_LOW, _HIGH), "all": (0, -1)}
    ranges = [f"{name}: {at[low]:,.5g} to {at[high]:,.5g}" for name, (low, high) in spans.items()]
    return "<br>".join([f"<b>{group.title}</b>", f"median {at[_MEDIAN]:,.5g}", *ranges])


def _area(x: list[float], y: list[float], group: _Group, **options: Any) -> Trace:
    look = {"line": {"color": group.colour, "width": 1.2}, "fillcolor": faded(group.colour, 0.35)}
    return style.dots(x, y, group.title, {}, mode="lines", **look, **options)


def _ridges(groups: list[_Group]) -> Figure:
    edges = _edges(groups)
    middles = (edges[:-1] + edges[1:]) / 2
    drawn = {place: group for place, group in enumerate(groups) if group.summaries}
    traces = []
    for place, group in drawn.items():
        shape = _shape(group, edges)
        widths = np.round(place + 0.85 * shape / (shape.max() or 1), 3)
        seen = np.flatnonzero(shape >= 0.01 * shape.max())
        body = slice(seen[0], seen[-1] + 1)
        ends = edges[[body.start, body.stop]].tolist()
        outline = [place, *widths[body].tolist(), place], [ends[0], *middles[body].tolist(), ends[1]]
        traces.append(_area(*outline, group, fill="toself", showlegend=False))
    names = {GREY: "Reference", BLUE: "No alert", ORANGE: "Alert"}
    for colour, name in names.items():
        if found := {place: group for place, group in drawn.items() if group.colour == colour}:
            medians = [_typical(group)[_MEDIAN].item() for group in found.values()]
            marker = style.ALERT_MARKER if colour == ORANGE else {"color": colour, "size": 7}
            text, keys = [_describe(group) for group in found.values()], [group.key for group in found.values()]
            traces.append(style.dots(list(found), medians, name, marker, text=text, customdata=keys))
    shapes = []
    if groups[0].colour == GREY:
        usual = _typical(groups[0])[_MEDIAN].item()
        line = {"type": "line", "xref": "x domain", "x0": 0, "x1": 1, "yref": "y", "y0": usual, "y1": usual}
        look = {"line": {"color": GREY, "width": 1, "dash": "dot"}, "name": "Reference median", "showlegend": True}
        shapes.append(line | look)
    yaxis = style.axis(range=[edges[0].item(), edges[-1].item()])
    return style.figure(traces, height=340, yaxis=yaxis, shapes=shapes, hoverdistance=150)


def _curves(groups: list[_Group]) -> Figure:
    edges = _edges(groups)
    middles = ((edges[:-1] + edges[1:]) / 2).tolist()
    traces = []
    for group in groups:
        trace = _area(middles, np.round(_shape(group, edges), 5).tolist(), group, fill="tozeroy")
        trace["line"] |= {"width": 2, "dash": "dot" if group.colour == GREY else "solid"}
        traces.append(trace | {"hoverinfo": "text", "text": _describe(group)})
    yaxis = style.axis(showticklabels=False, showgrid=False, rangemode="tozero")
    return style.figure(traces, height=340, xaxis=style.axis(), yaxis=yaxis)


def _shares(groups: Sequence[_Group], most: int) -> tuple[list[str], np.ndarray]:
    """The categories that are largest anywhere, then "all others" if any; and each group's share of them."""
    means: list[dict[str, float]] = []
    peak: dict[str, float] = {}
    for group in groups:
        mean: dict[str, float] = {}
        means.append(mean)
        for summary in group.summaries:
            for category, share in summary["shares"].items():
                mean[category] = mean.get(category, 0) + share / len(group.summaries)
        peak |= {category: max(share, peak.get(category, 0)) for category, share in mean.items()}
    chosen = sorted(peak, key=lambda category: -peak[category])[:most]
    chosen.sort(key=lambda category: -means[0].get(category, 0))
    shares = np.array([[mean.get(category, 0) for category in chosen] for mean in means])
    rest = np.maximum(np.array([bool(group.summaries) for group in groups]) - shares.sum(axis=1), 0)
    names = [plain(category, 28) for category in chosen]
    if rest.max() > 0.002:
        names, shares = [*names, "<i>all others</i>"], np.column_stack([shares, rest])
    return distinct(names), np.round(shares, 5)


def _bars(name: str, colour: str, text: list[str], **options: Any) -> Trace:
    hover = {"text": text, "textposition": "none", "hovertemplate": style.HOVER}
    return {"type": "bar", "name": name, "marker": {"color": colour, "line": {"width": 0}}, **hover, **options}


def _stacked_shares(groups: list[_Group]) -> Figure:
    names, shares = _shares(groups, len(style.CATEGORY_COLOURS))
    places, keys = list(range(len(groups))), [group.key for group in groups]
    traces = []
    for name, colour, column in zip(names, [*style.CATEGORY_COLOURS, GREY], shares.T.tolist(), strict=False):
        text = [f"<b>{group.title}</b><br>{name}: {share:.1%}" for group, share in zip(groups, column, strict=True)]
        shade = faded(GREY, 0.5) if name.startswith("<i>") else colour
        traces.append(_bars(name, shade, text, x=places, y=column, customdata=keys))
    if alerts := [place for place, group in enumerate(groups) if group.colour == ORANGE]:
        traces.append(style.dots(alerts, [1.045] * len(alerts), "Alert", style.ALERT_MARKER))
    yaxis = style.axis(tickformat=".0%", range=[0, 1.09], fixedrange=True)
    divider = {"type": "line", "xref": "x", "x0": 0.5, "x1": 0.5, "yref": "y domain", "y0": 0, "y1": 1}
    shapes = [divider | {"line": {"color": GREY, "width": 2}}] if groups[0].colour == GREY else []
    return style.figure(traces, height=340, barmode="stack", bargap=0.14, yaxis=yaxis, shapes=shapes)


def _paired_bars(groups: list[_Group]) -> Figure:
    names, shares = _shares(groups, _MOST_COMPARED_CATEGORIES)
    traces = []
    for group, row in zip(groups, shares.tolist(), strict=True):
        text = [f"<b>{group.title}</b><br>{name}: {share:.1%}" for name, share in zip(names, row, strict=True)]
        colour = faded(GREY, 0.55) if group.colour == GREY else group.colour
        traces.append(_bars(group.title, colour, text, x=row, y=names, orientation="h"))
    yaxis = style.axis(type="category", autorange="reversed", showgrid=False, dtick=1, ticklabelstandoff=6)
    return style.figure(traces, height=340, xaxis=style.axis(tickformat=".0%"), yaxis=yaxis, bargap=0.3)
