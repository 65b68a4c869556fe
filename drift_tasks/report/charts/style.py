"""Colours, text and layout that all charts share.

The colours show on light and dark backgrounds. Blue against orange survives every common kind of colour blindness,
and a state that matters also has a shape or a clearly different lightness.
"""

import math
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from drift_tasks.alerts.digest import shorten
from drift_tasks.report.labels import abbreviated
from drift_tasks.report.timeline import ACCEPTED

Figure = dict[str, Any]
Trace = dict[str, Any]

BLUE = "#3584e4"
ORANGE = "#e8590c"
RED = "#d6336c"
PURPLE = "#a550c8"
TEAL = "#1a9e8f"
GREY = "#868e9b"
# Okabe and Ito's palette, without the colours that mean "alert" here.
CATEGORY_COLOURS = ("#0072b2", "#e69f00", "#56b4e9", "#009e73", "#f0e442", "#cc79a7", "#7a5c3e")
FONT = 'Inter, "Segoe UI", -apple-system, Roboto, "Helvetica Neue", Arial, sans-serif'
ALERT_MARKER = {"symbol": "diamond", "color": ORANGE, "size": 9}
GAP_MARKER = {"symbol": "circle-open", "color": GREY, "size": 7}
ONLY_A_KEY = {"itemclick": False, "itemdoubleclick": False}
"""For a legend whose entries cannot be hidden."""
NAME_LENGTH = 28
HOVER = "%{text}<extra></extra>"

# Plotly reads tags, entities and %{templates} in text, and notebooks typeset what stands between dollar signs.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": "&#36;", "{": "&#123;"})
_HOVER_LENGTH = 44
_GRID = "rgba(134,142,155,0.18)"


class ByChunk(NamedTuple):
    """A chart of one chunk, which can be any of several. A report carries them all, so each is only what differs."""

    figure: Figure
    changes: Mapping[int, list[Trace]]
    """For each chunk, what to set in each trace."""

    def at(self, chunk: int) -> Figure:
        traces = zip(self.figure["data"], self.changes[chunk], strict=True)
        return self.figure | {"data": [trace | change for trace, change in traces]}


@lru_cache(maxsize=1024)  # notes repeat from chunk to chunk
def plain(text: str, length: int = 120) -> str:
    """Text from data, on one line, in a form that Plotly shows as it is."""
    return shorten(text, length).translate(_ENTITIES) or "(blank)"


@lru_cache(maxsize=1024)
def wrapped(note: str) -> str:
    """As `plain`, in lines that fit a phone."""
    lines = textwrap.wrap(shorten(note, 200), _HOVER_LENGTH) if len(note) > _HOVER_LENGTH else [note]
    return "<br>".join(map(plain, lines))


def plain_names(names: Sequence[str], length: int) -> list[str]:
    """As `plain`, for names that have to be told apart."""
    return [name.translate(_ENTITIES) for name in abbreviated(names, length)]


@lru_cache
def faded(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def axis(**options: Any) -> dict[str, Any]:
    return {"gridcolor": _GRID, "linecolor": _GRID, "zeroline": False, "ticks": "", "automargin": True, **options}


def figure(data: list[Trace], height: int, narrow: Mapping[str, Any] | None = None, **layout: Any) -> Figure:
    """`narrow` is what drift.js changes in the layout on a phone, such as {"xaxis.nticks": 3}."""
    shared = {
        "height": height,
        "meta": {"narrow": narrow or {}},
        "margin": {"l": 8, "r": 8, "t": 30, "b": 8},
        "font": {"family": FONT, "size": 12},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "showlegend": True,
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
        "hovermode": "closest",
        "hoverlabel": {"align": "left", "bgcolor": "#1f2633", "bordercolor": GREY, "font": {"color": "#ffffff"}},
    }
    return {"data": data, "layout": shared | layout}


def dots(x: Sequence[Any], y: Sequence[Any], name: str, marker: dict[str, Any], **options: Any) -> Trace:
    """Markers, which answer to the pointer only if they are given `text`."""
    hover = {"hovertemplate": HOVER} if "text" in options else {"hoverinfo": "skip"}
    return {"type": "scatter", "mode": "markers", "x": x, "y": y, "name": name, "marker": marker, **hover, **options}


def spread(places: Sequence[Any], most: int) -> list[Any]:
    """Where to put at most so many ticks: each in the middle of its stretch, so that no label leaves the chart."""
    step = math.ceil(len(places) / most) or 1
    return list(places[(step - 1) // 2 :: step])


def date_ticks(places: Sequence[Any], labels: Sequence[str], prefix: str = "") -> dict[str, list[Any]]:
    """A time goes under its date, so that no label is wider than a date. `prefix` is for `figure`'s `narrow`."""
    texts = [re.sub(r" (?=\d\d:)", "<br>", label) for label in labels]
    return {f"{prefix}tickvals": list(places), f"{prefix}ticktext": texts}


def caption(text: str) -> dict[str, Any]:
    """A small title for an axis."""
    return {"text": text, "font": {"size": 11}, "standoff": 8}


def legend_key(name: str, colour: str) -> Trace:
    return dots([None], [None], name, {"symbol": "square", "size": 12, "color": colour})


def marks(places: Iterable[tuple[Any, str]]) -> list[dict[str, Any]]:
    """A dotted line at each place that has a `Slot.mark`."""
    lines: list[dict[str, Any]] = []
    for x, name in (place for place in places if place[1]):
        look = {"color": TEAL if name == ACCEPTED else GREY, "width": 2, "dash": "dot"}
        is_first = all(one["name"] != name for one in lines)
        lines.append(upright(x, x) | {"type": "line", "line": look, "name": name, "showlegend": is_first})
    return lines


def unscored(gaps: Iterable[tuple[Any, Any]]) -> list[dict[str, Any]]:
    return [shade(*gap) | {"name": "Not scored", "showlegend": place == 0} for place, gap in enumerate(gaps)]


def upright(start: Any, end: Any) -> dict[str, Any]:
    """The place of a shape that runs from a chart's top to its bottom."""
    return {"xref": "x", "x0": start, "x1": end, "yref": "y domain", "y0": 0, "y1": 1}


def shade(start: Any, end: Any, colour: str = GREY) -> dict[str, Any]:
    """A stripe behind a chart."""
    look = {"type": "rect", "fillcolor": faded(colour, 0.12), "line": {"width": 0}, "layer": "below"}
    return upright(start, end) | look
