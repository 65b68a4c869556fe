"""Shares of a categorical column. A summary names only some levels, and the share of any other is unknown, not 0."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from drift_tasks.report.charts import style
from drift_tasks.report.charts.stretches import Pairs, Stretch, Summary
from drift_tasks.report.charts.style import GREY, ORANGE, ByChunk, Figure, Trace, faded, plain_names

Levels = tuple[list[str], list[list[float | None]]]
"""Their names, and a row of their shares for each stretch."""

MEANING = "The categories that changed most come first."
MOST_PLACES = 72
GAP_AT = 0.5
_MOST_COMPARED = 8
_LARGEST = 2  # levels that are shown however little they changed
_UNKNOWN = "not stored"
_ROUNDING = 0.0005
_MOST_OTHERS = 0.6  # any more, and they would leave no room to see the named levels
_CHANGED = 0.04  # on the scale of square roots, where chance moves a share of 1,000 rows by 0.016


def over_time(stretches: list[Stretch]) -> Figure:
    levels, shares = _shares(stretches, len(style.CATEGORY_COLOURS))
    series = list(
        zip(plain_names(levels, style.NAME_LENGTH), plain_names(levels, 44), style.CATEGORY_COLOURS, strict=False)
    )
    named = [sum(filter(None, row)) for row in shares]
    others = [max(1 - total, 0) if one.summary else None for one, total in zip(stretches, named, strict=True)]
    has_room = max(filter(None, others), default=0) <= _MOST_OTHERS
    if has_room and any(share and share > 4 * _ROUNDING for share in others):
        series.append(("<i>all others</i>", "all others", faded(GREY, 0.5)))
        shares = [[*row, rest] for row, rest in zip(shares, others, strict=True)]
    places, keys = list(range(len(stretches))), [one.key for one in stretches]
    traces = []
    for (name, full_name, colour), column in zip(series, zip(*shares, strict=True), strict=False):
        text = [
            f"<b>{one.title}</b><br>{full_name}: {_percent(share)}"
            for one, share in zip(stretches, column, strict=True)
        ]
        bars = {"name": name, "x": places, "y": column, "text": text, "customdata": keys, "textposition": "none"}
        traces.append({"type": "bar", "marker": {"color": colour}, "hovertemplate": style.HOVER, **bars})
    top = 1 if has_room else max(named) or 1
    if alerts := [place for place, one in enumerate(stretches) if one.colour == ORANGE]:
        traces.append(style.dots(alerts, [1.045 * top] * len(alerts), "Alert", style.ALERT_MARKER))
    yaxis = style.axis(tickformat=".2~p", range=[0, 1.09 * top], fixedrange=True)
    if any(None in row for one, row in zip(stretches, shares, strict=True) if one.summary):
        yaxis["title"] = style.caption("Some categories; not every share is stored")
    elif not has_room:
        yaxis["title"] = style.caption("Other categories are not drawn")
    divider = style.upright(0.5, 0.5) | {"type": "line", "line": {"color": GREY, "width": 2}}
    shapes = [divider] if stretches[0].colour == GREY else []
    layout = {"xaxis": style.axis(range=[-0.6, len(stretches) - 0.4]), "yaxis": yaxis, "shapes": shapes}
    return style.figure(traces, 340, narrow={"height": 400}, barmode="stack", bargap=0.14, **layout)


def comparison(pairs: Pairs) -> ByChunk:
    return paired_bars(pairs, {chunk: _shares(pair, _MOST_COMPARED) for chunk, pair in pairs.items()})


def paired_bars(pairs: Pairs, found: Mapping[int, Levels], unknown: str = _UNKNOWN) -> ByChunk:
    changes: dict[int, list[Trace]] = {}
    for chunk, pair in pairs.items():
        levels, shares = found[chunk]
        names = plain_names(levels, style.NAME_LENGTH)
        if pair[0].summary:  # a bar without a value has no text either, and would pass for 0
            aside = f"<br><sup>{unknown} in the {pair[0].label.lower()}</sup>"
            names = [name + aside * (share is None) for name, share in zip(names, shares[0], strict=True)]
        changes[chunk] = [
            {
                "name": one.title,
                "y": names if one.summary else [],
                "x": row if one.summary else [],
                "text": [_percent(share) for share in row] if one.summary else [],
                "marker": {"color": faded(GREY, 0.55) if one.colour == GREY else one.colour},
            }
            for one, row in zip(pair, shares, strict=True)
        ]
    bars = {"type": "bar", "orientation": "h", "textposition": "outside", "cliponaxis": False, "constraintext": "none"}
    bars |= {"textfont": {"size": 10}, "hovertemplate": "%{y}: %{text}<extra>%{fullData.name}</extra>"}
    yaxis = style.axis(type="category", autorange="reversed", showgrid=False, dtick=1, ticklabelstandoff=6)
    layout: dict[str, Any] = {
        "xaxis": style.axis(tickformat=".2~p", nticks=5, tickangle=0),
        "yaxis": yaxis,
        "bargap": 0.2,
    }
    return ByChunk(style.figure([bars, bars], 320, margin={"l": 8, "r": 36, "t": 30, "b": 8}, **layout), changes)


def _shares(stretches: Sequence[Stretch], most: int) -> Levels:
    """The levels that changed most, then the largest; and each stretch's share of them, where that is known."""
    reference = stretches[0].summary if stretches[0].colour == GREY else None
    chunks = [one for one in stretches if one.summary and one.colour != GREY]
    new = {level for one in chunks for level in (one.summary or {}).get("new", ())}
    usual = _Shares(reference)
    usual.update(dict.fromkeys(new - set(usual), 0.0) if reference else {})
    change: dict[str, float] = {}
    peak: dict[str, float] = {}
    for chunk in chunks:
        shares = _Shares(chunk.summary)
        counts = reference and (chunk.colour == ORANGE or len(chunks) == 1)  # among many, one quiet chunk's is chance
        for level in {**shares, **(usual if shares.is_whole else {})}:
            share = shares[level] or 0
            # An old summary names a level that the reference's leaves out only if it is new or has grown.
            moved = abs(math.sqrt(share) - math.sqrt(usual[level] or 0)) if counts else 0
            change[level] = max(change.get(level, 0), moved if moved > _CHANGED or level in new else 0)
            peak[level] = max(peak.get(level, 0), share)
    changed = sorted(filter(change.get, change), key=lambda level: -change[level])[: most - _LARGEST]
    levels = list(dict.fromkeys([*changed, *sorted(peak, key=lambda level: -peak[level])]))[:most]
    known = [usual if one.colour == GREY else _Shares(one.summary) for one in stretches]
    return levels, [[shares[level] for level in levels] for shares in known]


class _Shares(dict[str, float]):
    """A level that is not named has a share of 0 only if the named ones fill the column."""

    def __init__(self, summary: Summary | None) -> None:
        super().__init__(summary["shares"] if summary else {})
        self.is_whole = sum(self.values()) > 1 - _ROUNDING

    def __missing__(self, level: str) -> float | None:
        return 0.0 if self.is_whole else None


def _percent(share: float | None) -> str:
    if not share:
        return _UNKNOWN if share is None else "none"
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"
