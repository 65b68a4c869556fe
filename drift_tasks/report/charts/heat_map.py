"""Checks and features by time."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from drift_tasks.report.charts import style
from drift_tasks.report.charts.style import (
    BLUE,
    GREY,
    PURPLE,
    Figure,
    Trace,
    faded,
    plain,
    plain_names,
    spread,
    wrapped,
)
from drift_tasks.report.glossary import describe
from drift_tasks.report.timeline import Point, Slot, Track, is_performance

# A cell's level: 0 to 1 on the way to the threshold, 1 to 2 beyond it.
_NO_DATA, _ERROR = -1, 3
_ALMOST_ALERT = 0.99
_DEEPEST_SEVERITY = 8
_AMBER, _RED = "#f5a038", "#cf3c06"
_COLOURS = [
    (_NO_DATA, faded(GREY, 0.45)),
    (-0.01, faded(GREY, 0.45)),
    (0, faded(BLUE, 0.1)),
    (0.99, faded(BLUE, 0.38)),
    (1, _AMBER),
    (2, _RED),
    (2.01, PURPLE),
    (_ERROR, PURPLE),
]
_ROW_HEIGHT = 24
_MOST_SPACED_COLUMNS = 130
_MOST_COLUMNS = 250  # any narrower, and a single alert could fall between two pixels


class _Cell(NamedTuple):
    level: float | None
    slot: Slot
    point: Point | None
    urgency: float = _NO_DATA


def heat_map(track: Track, features: Sequence[str]) -> tuple[Figure, list[tuple[str, str]]]:
    """The checks of whole chunks, those in trouble first, and then these features, each by its worst metric.

    Also returns what each row is: (check, "") or ("", feature).
    """
    size = math.ceil(len(track.slots) / _MOST_COLUMNS)
    columns = [track.slots[place : place + size] for place in range(0, len(track.slots), size)]
    worst = _worst_cells(track, size)
    troubled = {row for row, cells in worst.items() if any(cell.urgency >= 1 for cell in cells.values())}
    of_chunks = sorted((row for row in worst if row[0]), key=lambda row: (row not in troubled, row))
    rows = [*of_chunks, *(("", name) for name in features)]
    names = _row_names(rows, 120)
    blanks = [_Cell(None, column[0], None) for column in columns]
    grid = [[worst[row].get(place, blank) for place, blank in enumerate(blanks)] for row in rows]
    levels = [[cell.level for cell in line] for line in grid]
    spaced = len(columns) <= _MOST_SPACED_COLUMNS
    labels = [column[0].label for column in columns]
    cells_trace = {
        "type": "heatmap",
        "x": labels,
        "y": names,
        "z": levels,
        "text": [[_hover(cell.slot, cell.point) for cell in line] for line in grid],
        "customdata": [[cell.slot.key for cell in line] for line in grid],
        "hovertemplate": "<b>%{y}</b><br>" + style.HOVER,
        "zmin": _NO_DATA,
        "zmax": _ERROR,
        "colorscale": [[(level - _NO_DATA) / (_ERROR - _NO_DATA), colour] for level, colour in _COLOURS],
        "showscale": False,
        "xgap": 2 if len(labels) <= 60 else int(spaced),
        "ygap": 3,
    }
    keys = {"Usual": faded(BLUE, 0.16), "Near the limit": faded(BLUE, 0.38), "Alert": _AMBER, "Far beyond": _RED}
    traces = [cells_trace, *(style.legend_key(name, colour) for name, colour in keys.items())]
    unknown = "No data, or cannot tell" if any(point.cannot_tell for point in track.points) else "No data"
    traces += _signs(unknown, "circle-open", GREY, _NO_DATA, levels, labels, names, spaced)
    traces += _signs("Error", "square-x", PURPLE, _ERROR, levels, labels, names, spaced)
    height = 76 + _ROW_HEIGHT * (len(rows) + (size > 1))
    dates = style.axis(type="category", side="top", showgrid=False, tickangle=0, range=[-0.5, len(labels) - 0.5])
    few, many = spread(labels, 2), spread(labels, 7)
    row_ticks = {"tickvals": names, "ticktext": _row_names(rows, 32), "ticklabelstandoff": 8}
    places = [(place / size - 0.5, slot) for place, slot in enumerate(track.slots)]
    figure = style.figure(
        traces,
        height,
        narrow={"height": height + 24, "yaxis.ticktext": _row_names(rows, 17), **style.date_ticks(few, few, "xaxis.")},
        xaxis=dates | {**style.date_ticks(many, many), "ticks": "outside", "tickcolor": GREY},
        yaxis=style.axis(type="category", showgrid=False, range=[len(rows) - 0.5, -0.5], fixedrange=True) | row_ticks,
        shapes=[
            *style.unscored((x, x + 1 / size) for x, slot in places if slot.key is None),
            *style.marks((x, slot.mark) for x, slot in places),
        ],
    )
    figure["layout"]["legend"] |= {"xref": "container", "y": 0, "yref": "container", **style.ONLY_A_KEY}
    if size > 1:
        figure["layout"]["xaxis"]["title"] = style.caption(f"The worst of every {size} chunks")
    return figure, rows


def _row_names(rows: list[tuple[str, str]], length: int) -> list[str]:
    checks = plain_names([describe(check).title for check, _ in rows if check], length + 4)  # italics are narrow
    return [f"<i>{name}</i>" for name in checks] + plain_names([name for check, name in rows if not check], length)


def _worst_cells(track: Track, size: int) -> dict[tuple[str, str], dict[int, _Cell]]:
    """For each row and column, where a column is `size` slots."""
    places = {slot.key: place for place, slot in enumerate(track.slots)}
    worst: dict[tuple[str, str], dict[int, _Cell]] = defaultdict(dict)
    for check, points in track.checks.items():
        judged = [point for point in points if point.status != "no_data"]
        if judged and all(point.is_only_measured for point in judged):  # as the share of rows with a label is
            continue
        cells = worst[_row_of(*check)]
        for point in points:
            place, level = places[point.chunk], _level(point)
            # A column whose drift cannot be told is not shown as usual because its nulls are.
            urgency = _ALMOST_ALERT if level == _NO_DATA and point.cannot_tell else level
            if (held := cells.get(place // size)) is None or urgency > held.urgency:
                cells[place // size] = _Cell(level, track.slots[place], point, urgency)
    return worst


def _row_of(metric: str, feature: str) -> tuple[str, str]:
    if is_performance(metric):
        return metric.partition("_")[0] + "_performance", ""
    return ("", feature) if feature else (metric, "")


def _level(point: Point) -> float:
    if point.status == "ok":
        return min(int((point.severity or 0) * 100), 98) / 100
    if point.status == "alert":
        return round(1 + math.log(min(max(point.severity or 1, 1), _DEEPEST_SEVERITY), _DEEPEST_SEVERITY), 2)
    return _ERROR if point.status == "error" else _NO_DATA


def _hover(slot: Slot, point: Point | None) -> str:
    if point is None:
        return slot.title
    if point.status == "ok":
        return f"{slot.title}<br>No alert"
    state = "Cannot tell" if point.cannot_tell else {"alert": "Alert", "error": "Error"}.get(point.status, "No data")
    lines = [slot.title, f"{state}: {plain(describe(point.metric).title)}"]
    return "<br>".join([*lines, *([wrapped(point.note)] if point.note else [])])


def _signs(
    name: str,
    symbol: str,
    colour: str,
    level: int,
    levels: list[list[float | None]],
    labels: list[str],
    names: list[str],
    spaced: bool,
) -> list[Trace]:
    """A sign on each cell at this level, if there is room, and else only a key to its colour."""
    found = [
        (x, y) for y, line in zip(names, levels, strict=True) for x, z in zip(labels, line, strict=True) if z == level
    ]
    if not found:
        return []
    if not spaced:
        return [style.legend_key(name, colour)]
    marker = {"symbol": symbol, "size": 8, "color": colour, "line": {"width": 1, "color": "#ffffff"}}
    return [style.dots([x for x, _ in found], [y for _, y in found], name, marker)]
