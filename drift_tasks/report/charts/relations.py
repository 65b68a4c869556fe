"""Charts for a change in how columns move together."""

from collections.abc import Mapping, Sequence
from typing import Any

from drift_tasks.report.charts import style
from drift_tasks.report.charts.style import BLUE, GREY, ORANGE, Figure, plain
from drift_tasks.report.timeline import distinct

_MOST_FEATURES = 10


def contributions(shares: Mapping[str, float], alerts: bool) -> Figure:
    """The features with the largest shares of the rise in reconstruction error."""
    largest = sorted(shares, key=lambda name: -shares[name])[:_MOST_FEATURES]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [round(shares[name], 3) for name in largest],
        "y": distinct(plain(name, 28) for name in largest),
        "marker": {"color": ORANGE if alerts else BLUE},
        "texttemplate": "%{x:.2~p}",
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
    }
    rows = [max(len(largest), 5) - 0.5, -0.5]
    return style.figure(
        [bars],
        height=270,
        showlegend=False,
        margin={"l": 8, "r": 40, "t": 12, "b": 8},
        xaxis=style.axis(tickformat=".2~p", rangemode="tozero"),
        yaxis=style.axis(type="category", range=rows, showgrid=False, dtick=1, ticklabelstandoff=6),
    )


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
