"""Charts for a change in how columns move together."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from drift_tasks.engine.explain.causes import Pair
from drift_tasks.engine.wording import number
from drift_tasks.report.charts import style
from drift_tasks.report.charts.style import BLUE, GREY, ORANGE, ByChunk, Figure, Trace, faded, plain, plain_names
from drift_tasks.report.labels import decimals_for
from drift_tasks.report.timeline import Slot, Track

_MOST_FEATURES = 10
_LEAST_SHARE = 0.005


def contributions(track: Track, summaries: Mapping[int, Any], chunks: Sequence[int]) -> ByChunk:
    """Each feature's share of the rise in reconstruction error. A chunk in which it did not rise has no bars."""
    risen, alerting = {point.chunk for point in track.points if point.has_risen}, track.alerting()
    changes = {}
    for chunk in chunks:
        shares = summaries.get(chunk, {}).get("contributions", {}) if chunk in risen else {}
        shares = {name: share for name, share in shares.items() if share >= _LEAST_SHARE}
        bars = _bars(shares, [f"{share:.0%}" for share in shares.values()])
        changes[chunk] = [bars | {"marker": {"color": ORANGE if chunk in alerting else BLUE}}]
    most = max(len(change[0]["y"]) for change in changes.values())
    return ByChunk(_bar_chart({}, most, tickformat=".0%"), changes)


def harm(by_feature: Mapping[str, float]) -> Figure:
    """Losses to the right, and gains to the left."""
    bars = _bars(by_feature, [number(value, 2) for value in by_feature.values()])
    colours = [ORANGE if value > 0 else BLUE for value in bars["x"]]
    axis = {"zeroline": True, "zerolinecolor": GREY, "exponentformat": "none"}
    return _bar_chart(bars | {"marker": {"color": colours}}, len(colours), **axis)


def before_and_after(pair: Pair, pairs: Mapping[int, Pair | None], slots: Mapping[int, Slot]) -> ByChunk:
    """Where the rows of two columns lie. `pairs` has this pair in each chunk, where it was counted."""
    changes = {}
    for chunk, found in pairs.items():
        name = slots[chunk].label + (f": correlation {found.after:+.2f}" if found else ": not counted")
        changes[chunk] = [{}, cells(found.counts_after if found else None, ORANGE), {}, style.legend_key(name, ORANGE)]
    figure = side_by_side(
        cells(pair.counts_before, BLUE), style.legend_key(f"Reference: correlation {pair.before:+.2f}", BLUE)
    )
    layout = figure["layout"]
    for axis, name, edges in (
        ("xaxis", pair.x, pair.x_edges),
        ("xaxis2", pair.x, pair.x_edges),
        ("yaxis", pair.y, pair.y_edges),
    ):
        layout[axis] |= _ticks(edges) | {"title": style.caption(plain(name, style.NAME_LENGTH))}
    return ByChunk(figure, changes)


def cells(counts: Sequence[Sequence[int]] | None, colour: str) -> Trace:
    """Counts as percentages, with nothing where there are no rows."""
    if counts is None or not np.any(counts):
        return {"z": [[None]]}
    percents = np.round(100 * np.array(counts) / np.sum(counts), 3).tolist()
    scale = [[0, faded(colour, 0.2)], [0.25, faded(colour, 0.65)], [1, colour]]
    return {"z": [[percent or None for percent in row] for row in percents], "colorscale": scale}


def side_by_side(reference: Trace, key: Trace) -> Figure:
    """Two grids of `cells` and then their two keys: the reference's, and a chunk's, which are still to be filled in."""
    hover = {"hovertemplate": "%{z:.2~f}% of rows<extra></extra>", "hoverongaps": False}
    grid = {"type": "heatmap", "showscale": False, "xgap": 1, "ygap": 1, **hover}

    def axis(**options: Any) -> dict[str, Any]:
        return style.axis(
            showgrid=False, showline=True, mirror=True, fixedrange=True, tickvals=[], tickangle=0, **options
        )

    traces = [grid | reference, grid | {"xaxis": "x2"}, key, {}]
    axes = {"xaxis": axis(domain=[0, 0.48]), "xaxis2": axis(domain=[0.52, 1], anchor="y"), "yaxis": axis()}
    figure = style.figure(traces, 290, narrow={"height": 260}, **axes)
    figure["layout"]["legend"] |= style.ONLY_A_KEY
    return figure


def scatter(reference: Mapping[str, Sequence[Any]], chunk: Mapping[str, Sequence[Any]], title: str) -> Figure:
    """Rows of two columns: the reference in grey, and one chunk over it."""
    x, y = reference
    traces = [
        style.dots(reference[x], reference[y], "Reference", {"color": GREY, "size": 5, "opacity": 0.45}),
        style.dots(chunk[x], chunk[y], title, {"color": ORANGE, "size": 5, "opacity": 0.55, "symbol": "diamond"}),
    ]
    figure = style.figure(
        traces, height=520, xaxis=style.axis(title={"text": plain(x)}), yaxis=style.axis(title={"text": plain(y)})
    )
    figure["layout"]["legend"]["itemsizing"] = "constant"
    return figure


def _ticks(edges: Sequence[float]) -> dict[str, Any]:
    """A column's bins hold set shares of the reference, so they are drawn equally wide whatever its shape."""
    places = [round((len(edges) - 1) * sixths / 6) for sixths in (1, 3, 5)]
    values = [edges[place] for place in places]
    decimals = decimals_for(min(filter(None, np.diff(values)), default=0), 2)
    return {
        "tickvals": [place - 0.5 for place in places],
        "ticktext": [number(round(value, decimals), 15) for value in values],
        "range": [-0.5, len(edges) - 1.5],
    }


def _bars(values: Mapping[str, float], texts: Sequence[str]) -> Trace:
    text_of = dict(zip(values, texts, strict=True))
    largest = sorted(values, key=lambda name: -abs(values[name]))[:_MOST_FEATURES]
    largest.sort(key=lambda name: -values[name])
    return {
        "x": [values[name] for name in largest],
        "y": plain_names(largest, style.NAME_LENGTH),
        "text": [text_of[name] for name in largest],
    }


def _bar_chart(bars: Trace, n_rows: int, **xaxis: Any) -> Figure:
    look = {"type": "bar", "orientation": "h", "textposition": "auto", "textangle": 0, "hoverinfo": "skip"}
    n_rows = max(n_rows, 3)
    return style.figure(
        [look | {"cliponaxis": False} | bars],
        height=50 + 24 * n_rows,
        showlegend=False,
        margin={"l": 8, "r": 40, "t": 12, "b": 8},
        xaxis=style.axis(rangemode="tozero", nticks=5, tickangle=0) | xaxis,
        yaxis=style.axis(type="category", range=[n_rows - 0.5, -0.5], showgrid=False, dtick=1, ticklabelstandoff=6),
    )
