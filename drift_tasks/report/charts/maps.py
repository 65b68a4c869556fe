"""Where a column's vectors lie, along the reference's two main axes."""

import numpy as np

from drift_tasks.report.charts import relations, style
from drift_tasks.report.charts.stretches import Pairs, Stretch, Summary
from drift_tasks.report.charts.style import ByChunk, Trace

MEANING = "Where the vectors lie along the reference's two main axes; stronger colour is more rows."


def comparison(pairs: Pairs) -> ByChunk:
    changes = {
        chunk: [
            *map(_cells, pair),
            *(style.legend_key(one.title, one.colour) for one in pair),
            _cluster(pair[1].summary),
        ]
        for chunk, pair in pairs.items()
    }
    figure = relations.side_by_side({}, {})
    ring = {"symbol": "circle-open", "size": 34, "color": style.RED, "line": {"width": 2.5}}
    figure["data"].append(style.dots([], [], "New cluster", ring, xaxis="x2"))
    figure["layout"]["xaxis2"]["matches"] = "x"
    return ByChunk(figure, changes)


def _cells(stretch: Stretch) -> Trace:
    return relations.cells(stretch.summary["map"]["counts"] if stretch.summary else None, stretch.colour)


def _cluster(summary: Summary | None) -> Trace:
    if not summary or "cluster" not in summary:
        return {"x": [], "y": []}
    edges = summary["map"]
    places = zip("xy", summary["cluster"], strict=True)
    return {axis: [float(np.interp(at, edges[axis], np.arange(len(edges[axis])) - 0.5))] for axis, at in places}
