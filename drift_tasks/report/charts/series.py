"""A metric over time, beside its reference chunks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from statistics import median
from typing import Any, NamedTuple

from drift_tasks.alerts.digest import SMALL_CHUNK
from drift_tasks.engine.wording import number
from drift_tasks.report.charts import style
from drift_tasks.report.charts.style import BLUE, GREY, ORANGE, PURPLE, TEAL, Figure, Trace, faded, wrapped
from drift_tasks.report.labels import digits_for, expected_range
from drift_tasks.report.timeline import Point, Slot, Track

_BAND_ERRORS = 3
_MOST_DOTS = {"x": 70, "x2": 15}  # on the axes of the scored and of the reference chunks
_TOWERING = 20  # a value this many times its threshold would flatten the rest on a linear scale
_RIVAL_COLOURS = (BLUE, TEAL, PURPLE, "#b08900", GREY)


class Line(NamedTuple):
    name: str
    colour: str
    scored: Track

    @property
    def reference(self) -> Track:
        return self.scored.reference or Track([], [])


def metric_chart(track: Track) -> Figure:
    return _chart([Line("Value", BLUE, track)])


def rival_chart(tracks: Mapping[str, Track]) -> Figure:
    """One metric for each of several models. Each has its own range, which its values' hovers give."""
    names = style.plain_names(list(tracks), style.NAME_LENGTH)
    alone = (replace(track, reference=None) for track in tracks.values())
    return _chart(list(map(Line, names, _RIVAL_COLOURS, alone, strict=False)), has_limits=False)


def performance_chart(track: Track, measure: str, cell: str) -> Figure:
    """The estimate of a measure such as roc_auc against its realized value."""
    lines = [
        Line("Estimated", BLUE, track.of(f"estimated_{measure}", cell)),
        Line("Realized", TEAL, track.of(f"realized_{measure}", cell)),
    ]
    return _chart([line for line in lines if line.scored.points])


def _chart(lines: list[Line], has_limits: bool = True) -> Figure:
    """The first line brings the band, the expected range and the marks along the bottom."""
    first = lines[0]
    points = [point for line in lines for point in (*line.scored.points, *line.reference.points)]
    digits = digits_for(one for point in points for one in (point.value, point.lower_threshold, point.upper_threshold))
    yaxis = _value_axis(points)
    low, high = yaxis["range"]
    is_crowded = len(first.scored.slots) > _MOST_DOTS["x"]

    def height(share: float) -> float:
        place = low + share * (high - low)
        return 10**place if yaxis["type"] == "log" else place

    traces = []
    for place, line in enumerate(lines):
        for track, axis in ((line.scored, "x"), (line.reference, "x2")):
            drawn = [*_band(track, digits, is_crowded), *_limits(track)] if line is first and has_limits else []
            drawn += _values(line, track, digits, line is not first, _MOST_DOTS[axis])
            if axis == "x":
                name = "Alert" if len(lines) == 1 else f"{line.name} alert"
                drawn += _alerts(track, name, place, height(1.01 + 0.05 * place) if is_crowded else None)
                drawn += _warnings(track, digits, height(0.035), line is first) if has_limits else []
            else:  # only scored chunks can be chosen
                drawn = [{key: value for key, value in trace.items() if key != "customdata"} for trace in drawn]
            traces += [trace | {"xaxis": axis, "legendgroup": trace["name"]} for trace in drawn if track.points]
    if is_crowded:
        yaxis["range"] = [low, high + 0.05 * len(lines) * (high - low)]
    named = set()
    for trace in traces:
        trace["showlegend"] = trace["name"] not in named and trace["name"] != "Value"
        named.add(trace["name"])

    slots = first.scored.slots
    gaps = [(slot.x, following.x) for slot, following in pairwise(slots) if slot.key is None]
    layout: dict[str, Any] = {
        "xaxis": _time_axis(slots),
        "yaxis": yaxis,
        "shapes": [*style.unscored(gaps), *style.marks((slot.x, slot.mark) for slot in slots)],
    }
    narrow = {"height": 310, **_ticks(slots, 2, "xaxis.")}
    if earlier := next((line.reference.slots for line in lines if line.reference.points), None):
        share = min(max(len(earlier) / (len(earlier) + len(slots)), 0.16), 0.3)
        layout["xaxis"]["domain"] = [share + 0.015, 1]
        middle = {"tickvals": [earlier[len(earlier) // 2].x], "ticktext": ["Reference"]}
        layout["xaxis2"] = _time_axis(earlier) | {"domain": [0, share], "anchor": "y", **middle}
        layout["yaxis"]["anchor"] = "x2"
        layout["shapes"].append(style.shade(0, 1) | {"xref": "x2 domain"})
        narrow |= {"xaxis2.side": "top", "xaxis2.ticklabelposition": "inside"}  # or it runs into the first date
    return style.figure(traces, 270, narrow=narrow, **layout)


def _time_axis(slots: Sequence[Slot]) -> dict[str, Any]:
    """It spans all the slots, also where few have a value, and so little more that no date falls beside them."""
    axis, first, last = style.axis(showgrid=False, tickangle=0), slots[0].x, slots[-1].x
    if isinstance(first, int) and isinstance(last, int):
        return axis | {"range": [first - 0.5, last + 0.5], "tickprefix": "chunk ", "dtick": len(slots) // 5 + 1}
    start, end = (datetime.fromisoformat(str(x)) for x in (first, last))
    room = (end - start) / 40 or timedelta(hours=12)
    axis |= {"type": "date", "nticks": 6, "range": [str(start - room), str(end + room)]}
    return axis | (_ticks(slots, 3) if len(slots) < 7 else {})


def _ticks(slots: Sequence[Slot], most: int, prefix: str = "") -> dict[str, Any]:
    chosen = style.spread([slot for slot in slots if slot.key is not None], most)
    return style.date_ticks([slot.x for slot in chosen], [slot.label for slot in chosen], prefix)


def _value_axis(points: list[Point]) -> dict[str, Any]:
    """Room for values, the usual limits and the usual band. Those of one odd chunk may run off the chart."""
    values = [point.value for point in points if point.value is not None]
    sides = [point.lower_threshold for point in points], [point.upper_threshold for point in points]
    known = [sorted(limit for limit in side if limit is not None) for side in sides]
    limits = [side[round(share * (len(side) - 1))] for side, share in zip(known, (0.1, 0.9), strict=True) if side]
    positive = [one for one in (*values, *limits) if one > 0]
    if values and limits and min(values) > 0 and max(values) > _TOWERING * max(limits) > 0:
        low, high = math.log10(min(positive)), math.log10(max(positive))
        options = {
            "type": "log",
            "dtick": math.ceil((high - low) / 5),
            "title": style.caption("log scale"),
        }
    else:
        reach = _BAND_ERRORS * median([point.sampling_error for point in points if point.sampling_error] or [0])
        ends = [min(values) - reach, max(values) + reach, *limits] if values else limits or [0]
        low, high = max(min(ends), 0) if min(values, default=0) >= 0 else min(ends), max(ends)
        options = {"type": "linear", "nticks": 7, "showticklabels": bool(values or limits)}
    margin = 0.09 * (high - low) or 0.05 * abs(high) or 0.05
    return style.axis(range=[low - margin, high + margin], separatethousands=True, ticklabelstandoff=4, **options)


def _aligned(track: Track) -> list[tuple[Slot, Point | None]]:
    by_chunk: dict[int | None, Point] = {point.chunk: point for point in track.points}
    return [(slot, by_chunk.get(slot.key)) for slot in track.slots]


def _values(line: Line, track: Track, digits: int, is_second: bool, most_dots: int) -> list[Trace]:
    pairs = _aligned(track)
    values = [point and point.value for _, point in pairs]
    if all(value is None for value in values):
        return []
    x, few = [slot.x for slot in track.slots], len(pairs) <= most_dots
    dot = {"color": line.colour, "size": 5, "symbol": "square" if is_second else "circle"}
    curve = style.dots(
        x,
        values,
        line.name,
        dot,
        mode="lines+markers" if few else "lines",
        line={"color": line.colour, "width": 1.8 if few else 1.2, "dash": "dot" if is_second and few else "solid"},
        text=[_hover(line.name, slot, point, digits) if point else "" for slot, point in pairs],
        customdata=[slot.key for slot in track.slots],
        legendrank=1,
    )
    padded = [None, *values, None]
    # A value between two gaps has no line, and so always needs its dot.
    alone = [at for at, value in enumerate(values) if value is not None and padded[at] is padded[at + 2] is None]
    return [curve] + [style.dots([x[at] for at in alone], [values[at] for at in alone], line.name, dot)] * bool(alone)


def _alerts(track: Track, name: str, place: int, height: float | None) -> list[Trace]:
    """Diamonds on the values or, where so many would bury the lines, ticks at a height above them."""
    found = [(slot.x, point.value) for slot, point in _aligned(track) if point and point.status == "alert"]
    if not found:
        return []
    x, values = map(list, zip(*found, strict=True))
    colour = (ORANGE, style.RED)[place % 2]
    if height is None:
        return [style.dots(x, values, name, style.ALERT_MARKER | {"color": colour})]
    tick = {"symbol": "line-ns", "size": 6, "line": {"color": colour, "width": 3}}
    return [style.dots(x, [height] * len(x), name, tick)]


def _hover(name: str, slot: Slot, point: Point, digits: int) -> str:
    lines = [f"<b>{slot.title}</b>"]
    if point.value is not None:
        lines.append(f"{name} {number(point.value, digits + 1)}" + (" (alert)" if point.status == "alert" else ""))
    if expected := expected_range(point.lower_threshold, point.upper_threshold, digits + 1):
        lines.append(f"expected {expected}")
    lines += [] if point.n_rows is None else [f"{point.n_rows:,} rows"]
    lines += [wrapped(point.note)] if point.note else []
    return "<br>".join(lines)


def _limits(track: Track) -> list[Trace]:
    pairs = _aligned(track)
    sides = [[point and getattr(point, side) for _, point in pairs] for side in ("lower_threshold", "upper_threshold")]
    dash = {"symbol": "line-ew", "size": 24, "line": {"color": ORANGE, "width": 1.2}}
    return [
        style.dots(
            [slot.x for slot in track.slots],
            limits,
            "Expected range",
            dash,
            mode="lines" if any(None not in pair for pair in pairwise(limits)) else "markers",
            line={"color": ORANGE, "width": 1.2, "dash": "4px,3px"},
        )
        for limits in sides
        if any(limit is not None for limit in limits)
    ]


def _band(track: Track, digits: int, is_hidden: bool) -> list[Trace]:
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
    x = [x for x, _ in outline]
    y = [y and float(f"{y:.{digits + 2}g}") for _, y in outline]  # all 17 digits would swell a report
    look = {"mode": "none", "fill": "toself", "fillcolor": faded(BLUE, 0.16)}
    return [style.dots(x, y, "Sampling noise", {}, **look, visible="legendonly" if is_hidden else True)]


def _warnings(track: Track, digits: int, height: float, is_first: bool) -> list[Trace]:
    """A row of signs along the bottom. A second line adds only those of values that would pass for judged ones."""
    pairs = [(slot, point) for slot, point in _aligned(track) if point and (is_first or point.cannot_tell)]
    traces = []
    for name, marker, applies in (
        ("Small chunk", {"symbol": "triangle-up", "color": GREY, "size": 6}, lambda point: SMALL_CHUNK in point.note),
        ("No data", style.GAP_MARKER, lambda point: point.status == "no_data" and not point.cannot_tell),
        ("Cannot tell", style.GAP_MARKER | {"symbol": "square-open"}, lambda point: point.cannot_tell),
        ("Error", {"symbol": "x", "color": PURPLE, "size": 9}, lambda point: point.status == "error"),
    ):
        if found := [(slot, point) for slot, point in pairs if applies(point)]:
            text = [_hover("Value", slot, point, digits) for slot, point in found]
            traces.append(style.dots([slot.x for slot, _ in found], [height] * len(found), name, marker, text=text))
    return traces
