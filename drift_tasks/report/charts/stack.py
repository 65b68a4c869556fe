"""Several charts in one figure, for a notebook, which has no page to lay them out."""

import re
from collections.abc import Sequence
from typing import Any

from drift_tasks.report.charts.style import Figure, plain

_HEADING = 76  # pixels for a panel's title and legend
_FOOT = 44  # and for its tick labels
_AXES_IN_A_PANEL = 2


def stack(panels: Sequence[tuple[str, Figure]]) -> Figure:
    """Titled charts from top to bottom, each with its own axes and legend."""
    heights = [figure["layout"]["height"] - _FOOT for _, figure in panels]
    total = sum(heights) + (_HEADING + _FOOT) * (len(panels) - 1)
    data: list[dict[str, Any]] = []
    layout: dict[str, Any] = {"shapes": [], "annotations": []}
    used = 0
    for place, ((title, figure), height) in enumerate(zip(panels, heights, strict=True)):
        top, bottom = 1 - used / total, 1 - (used + height) / total
        used += height + _HEADING + _FOOT
        legend = f"legend{place + 1}" if place else "legend"
        data += [_moved({"xaxis": "x", "yaxis": "y", **trace}, place) | {"legend": legend} for trace in figure["data"]]
        for key, value in figure["layout"].items():
            if key[1:].startswith("axis"):
                anchored = {"anchor": "y"} if key[0] == "x" else {"anchor": "x", "domain": [bottom, top]}
                moved = _renumber(key.replace("axis", ""), place)
                layout[f"{moved[0]}axis{moved[1:]}"] = _moved(
                    anchored | value | ({"side": "bottom"} if key[0] == "x" else {}), place
                )
            elif key == "shapes":
                layout[key] += [_moved(shape, place) | {"legend": legend} for shape in value]
            elif key == "annotations":
                layout[key] += [_moved(note, place) for note in value]
            elif key == "legend":
                layout[legend] = value | {"xref": "paper", "yref": "paper", "y": top + 4 / total}
            else:
                layout[key] = value
        heading = {"text": f"<b>{plain(title)}</b>", "font": {"size": 14}, "showarrow": False, "yshift": 36}
        corner = {"xref": "paper", "x": 0, "xanchor": "left", "yref": "paper", "y": top, "yanchor": "bottom"}
        layout["annotations"].append(heading | corner)
    margin = {"l": 60, "r": 40, "t": _HEADING, "b": _FOOT}
    return {"data": data, "layout": layout | {"height": total + _HEADING + _FOOT, "margin": margin}}


def _moved(item: dict[str, Any], place: int) -> dict[str, Any]:
    references = ("xaxis", "yaxis", "xref", "yref", "anchor")
    return {key: _renumber(value, place) if key in references else value for key, value in item.items()}


def _renumber(reference: str, place: int) -> str:
    """In the second panel, "x" is "x3" and "x2 domain" is "x4 domain"."""

    def shifted(match: re.Match[str]) -> str:
        number = int(match[2] or 1) + _AXES_IN_A_PANEL * place
        return match[1] + (str(number) if number > 1 else "")

    return re.sub(r"^([xy])(\d*)", shifted, reference)
