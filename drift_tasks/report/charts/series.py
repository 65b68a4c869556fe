"""A metric over time, beside its reference chunks."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise
from statistics import median
from typing import Any, NamedTuple

from drift_tasks.alerts.digest import SMALL_CHUNK
from drift_tasks.engine.records import CANNOT_TELL
from drift_tasks.report.charts import style
from drift_tasks.report.charts.style import BLUE, GREY, ORANGE, PURPLE, TEAL, Figure, Trace, faded, plain
from drift_tasks.report.timeline import Point, Slot, Track

_BAND_ERRORS = 3
_MOST_DOTS = {"x": 70, "x2": 15}  # on the axes of the scored and of the reference chunks
_TOWERING = 20  # a value this many times its threshold would flatten the rest on a linear scale
Checks = Mapping[tuple[str, str], Track]


class Line(NamedTuple):
    name: str
    colour: str
    scored: Track
    reference: Track


def metric_chart(scored: Checks, reference: Checks, metric: str, feature: str) -> Figure:
    return _chart([Line("Value", BLUE, scored[metric, feature], reference[metric, feature])])


def performance_chart(scored: Checks, reference: Checks, measure: str, cell: str) -> Figure:
    """The estimate of a measure such as roc_auc against its realized value."""
    checks = {"Estimated": (f"estimated_{measure}", cell), "Realized": (f"realized_{measure}", cell)}
    lines = [
        Line(name, colour, scored[check], reference[check])
        for (name, check), colour in zip(checks.items(), (BLUE, TEAL), strict=True)
    ]
    return _chart([line for line in lines if line.scored.points])


def _chart(lines: list[Line]) -> Figure:
    """The first line brings the band, the thresholds and the marks along the bottom."""
    first = lines[0]
    yaxis = _value_axis([point for line in lines for point in (*line.scored.points, *line.reference.points)])
    low, high = yaxis["range"]
    bottom = low + 0.035 * (high - low)
    traces = []
    for line in lines:
        for track, axis in ((line.scored, "x"), (line.reference, "x2")):
            drawn = [*_band(track), *_thresholds(track)] if line is first else []
            drawn += _values(line, track, line is not first, _MOST_DOTS[axis])
            if axis == "x":
                drawn += _warnings(track, 10**bottom if yaxis["type"] == "log" else bottom) if line is first else []
            else:  # only scored chunks can be chosen
                drawn = [{key: value for key, value in trace.items() if key != "customdata"} for trace in drawn]
            traces += [trace | {"xaxis": axis, "legendgroup": trace["name"]} for trace in drawn if track.points]
    named = set()
    for trace in traces:
        trace["showlegend"] = trace["name"] not in named and trace["name"] != "Value"
        named.add(trace["name"])

    slots = first.scored.slots
    layout: dict[str, Any] = {
        "xaxis": _time_axis(slots),
        "yaxis": yaxis,
        "shapes": [*_unscored(slots), *style.baseline_marks(slots, [slot.x for slot in slots])],
    }
    if earlier := next((line.reference.slots for line in lines if line.reference.points), None):
        share = min(max(len(earlier) / (len(earlier) + len(slots)), 0.16), 0.3)
        layout["xaxis"]["domain"] = [share + 0.015, 1]
        layout["xaxis2"] = _time_axis(earlier) | {"domain": [0, share], "showticklabels": False, "anchor": "y"}
        layout["yaxis"]["anchor"] = "x2"
        whole = {"xref": "x2 domain", "yref": "y domain"}
        layout["shapes"].append(_shade(0, 1) | whole)
        below = {"x": 0.5, "y": 0, "yanchor": "top", "yshift": -1.5, "showarrow": False}
        layout["annotations"] = [{"text": "Reference", **below, **whole}]
    return style.figure(traces, height=270, **layout)


def _time_axis(slots: Sequence[Slot]) -> dict[str, Any]:
    if isinstance(slots[0].x, str):
        few = {"tickvals": [slot.x for slot in slots], "ticktext": [slot.label for slot in slots]}
        return style.axis(type="date", showgrid=False, nticks=7, tickangle=0, **(few if len(slots) < 4 else {}))
    return style.axis(type="linear", showgrid=False, tickprefix="chunk ", dtick=len(slots) // 5 + 1)


def _value_axis(points: list[Point]) -> dict[str, Any]:
    """Room for values, thresholds and the usual band. The band of one tiny chunk may run off the chart."""
    values = [point.value for point in points if point.value is not None]
    limits = [one for point in points for one in (point.lower_threshold, point.upper_threshold) if one is not None]
    positive = [one for one in (*values, *limits) if one > 0]
    if values and limits and min(values) > 0 and max(values) > _TOWERING * max(limits) > 0:
        low, high = math.log10(min(positive)), math.log10(max(positive))
        options = {
            "type": "log",
            "dtick": math.ceil((high - low) / 5),
            "title": {"text": "log scale", "font": {"size": 11}, "standoff": 10},
        }
    else:
        reach = _BAND_ERRORS * median([point.sampling_error for point in points if point.sampling_error] or [0])
        ends = [min(values) - reach, max(values) + reach, *limits] if values else limits or [0]
        low, high = max(min(ends), 0) if min(values, default=0) >= 0 else min(ends), max(ends)
        options = {"type": "linear", "nticks": 7}
    margin = 0.09 * (high - low) or 0.05 * abs(high) or 0.05
    return style.axis(range=[low - margin, high + margin], separatethousands=True, ticklabelstandoff=4, **options)


def _aligned(track: Track) -> list[tuple[Slot, Point | None]]:
    by_chunk: dict[int | None, Point] = {point.chunk: point for point in track.points}
    return [(slot, by_chunk.get(slot.key)) for slot in track.slots]


def _values(line: Line, track: Track, dashed: bool, most_dots: int) -> list[Trace]:
    pairs = _aligned(track)
    values = [point and point.value for _, point in pairs]
    if all(value is None for value in values):
        return []
    x, few = [slot.x for slot in track.slots], len(pairs) <= most_dots
    dot = {"color": line.colour, "size": 5, "symbol": "square" if dashed else "circle"}
    curve = style.dots(
        x,
        values,
        line.name,
        dot,
        mode="lines+markers" if few else "lines",
        line={"color": line.colour, "width": 1.8 if few else 1.2, "dash": "dot" if dashed else "solid"},
        text=[_hover(line.name, slot, point) if point else "" for slot, point in pairs],
        customdata=[slot.key for slot in track.slots],
        legendrank=1,
    )
    padded = [None, *values, None]
    # A value between two gaps has no line, and so always needs its dot.
    alone = [at for at, value in enumerate(values) if value is not None and padded[at] is padded[at + 2] is None]
    alerts = [at for at, (_, point) in enumerate(pairs) if point and point.status == "alert"]
    marks = [
        (line.name, dot, alone),
        ("Alert", style.ALERT_MARKER | {"size": 9 if len(pairs) <= _MOST_DOTS["x"] else 6}, alerts),
    ]
    return [curve] + [
        style.dots([x[at] for at in places], [values[at] for at in places], name, marker)
        for name, marker, places in marks
        if places
    ]


def _hover(name: str, slot: Slot, point: Point) -> str:
    lines = [f"<b>{slot.title}</b>"]
    if point.value is not None:
        lines.append(f"{name} {point.value:,.5g}" + (" (alert)" if point.status == "alert" else ""))
    limits = {"lower": point.lower_threshold, "upper": point.upper_threshold}
    lines += [f"{side} threshold {limit:,.5g}" for side, limit in limits.items() if limit is not None]
    lines += [f"{point.n_rows or 0:,} rows", *([plain(point.note)] if point.note else [])]
    return "<br>".join(lines)


def _thresholds(track: Track) -> list[Trace]:
    pairs = _aligned(track)
    sides = [[point and getattr(point, side) for _, point in pairs] for side in ("lower_threshold", "upper_threshold")]
    dash = {"symbol": "line-ew", "size": 24, "line": {"color": ORANGE, "width": 1.2}}
    return [
        style.dots(
            [slot.x for slot in track.slots],
            limits,
            "Threshold",
            dash,
            mode="lines" if any(None not in pair for pair in pairwise(limits)) else "markers",
            line={"color": ORANGE, "width": 1.2, "dash": "4px,3px"},
        )
        for limits in sides
        if any(limit is not None for limit in limits)
    ]


def _band(track: Track) -> list[Trace]:
    """One outline for each unbroken run of chunks. It shows the noise of sampling, not the error of an estimator."""
    floor = 0 if all((point.value or 0) >= 0 for point in track.points) else -math.inf
    spans = [
        (slot.x, point.value, _BAND_ERRORS * point.sampling_error)
        if point and point.value is not None and point.sampling_error
        else None
        for slot, point in _aligned(track)
    ]
    outline: list[tuple[Any, float | None]] = []
    for _, group in groupby(spans, key=bool):
        if run := [span for span in group if span]:
            outline += [(x, value + reach) for x, value, reach in run]
            outline += [(x, max(value - reach, floor)) for x, value, reach in reversed(run)]
            outline.append((None, None))
    if not outline:
        return []
    x, y = map(list, zip(*outline, strict=True))
    return [style.dots(x, y, "Sampling noise", {}, mode="none", fill="toself", fillcolor=faded(BLUE, 0.16))]


def _warnings(track: Track, height: float) -> list[Trace]:
    """A row of signs along the bottom."""
    pairs = [(slot, point) for slot, point in _aligned(track) if point]
    traces = []
    circle = {"symbol": "circle-open", "color": GREY, "size": 7}
    for name, marker, applies in (
        ("Small chunk", {"symbol": "triangle-up", "color": GREY, "size": 6}, lambda point: SMALL_CHUNK in point.note),
        ("No data", circle, lambda point: point.status == "no_data" and not point.note.startswith(CANNOT_TELL)),
        ("Cannot tell", circle, lambda point: point.note.startswith(CANNOT_TELL)),
        ("Error", {"symbol": "x", "color": PURPLE, "size": 9}, lambda point: point.status == "error"),
    ):
        if found := [(slot, point) for slot, point in pairs if applies(point)]:
            text = [_hover("Value", slot, point) for slot, point in found]
            traces.append(style.dots([slot.x for slot, _ in found], [height] * len(found), name, marker, text=text))
    return traces


def _unscored(slots: Sequence[Slot]) -> list[dict[str, Any]]:
    gaps = [(slot.x, following.x) for slot, following in pairwise(slots) if slot.key is None]
    return [_shade(*gap) | {"name": "Not scored", "showlegend": place == 0} for place, gap in enumerate(gaps)]


def _shade(start: Any, end: Any) -> dict[str, Any]:
    box = {"type": "rect", "xref": "x", "x0": start, "x1": end, "yref": "y domain", "y0": 0, "y1": 1}
    return box | {"fillcolor": faded(GREY, 0.11), "line": {"width": 0}, "layer": "below"}
