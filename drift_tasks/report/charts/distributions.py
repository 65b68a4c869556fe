"""What a column looks like, over time and in one chunk. Everything is drawn from the stored summaries."""

import math
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from drift_tasks.report.charts import categories, maps, numbers, style, words
from drift_tasks.report.charts.stretches import Stretch, Summary, stretches_of, usual_for
from drift_tasks.report.charts.style import BLUE, GREY, ORANGE, ByChunk, Figure, Trace
from drift_tasks.report.timeline import Track

# The module that draws a summary with this key. A text has words, and the quantiles of its lengths.
_OVER_TIME = {"quantiles": numbers, "shares": categories}
_COMPARED = {"words": words, "map": maps, **_OVER_TIME}


def can_draw(summaries: Mapping[int, Summary]) -> bool:
    return any(summary.get(key) for summary in summaries.values() for key in _COMPARED)


def can_draw_over_time(summaries: Mapping[int, Summary]) -> bool:
    return any(summary.get(key) for summary in summaries.values() for key in _OVER_TIME)


def meaning(track: Track, summaries: Mapping[int, Summary]) -> str:
    """How to read the comparison."""
    return _kind(track, summaries, _COMPARED)[1].MEANING


def in_words(summary: Summary | None) -> str:
    if not summary:
        return "This chunk has no values to draw."
    if "quantiles" not in summary:
        return ""
    return ("Lengths: " if "words" in summary else "Values: ") + ", ".join(numbers.facts(summary["quantiles"]))


def over_time(track: Track, summaries: Mapping[int, Summary], reference: Summary | None) -> Figure:
    """A ridge plot for numbers, stacked shares for categories. What judged the last chunk comes first."""
    key, kind = _kind(track, summaries, _OVER_TIME)
    size = math.ceil(len(track.slots) / kind.MOST_PLACES)
    usual = usual_for(_latest(track, summaries)[0], reference)
    stretches = [usual] if usual.summary and key in usual.summary else []
    stretches += stretches_of(track, {chunk: one for chunk, one in summaries.items() if key in one}, size)
    figure = kind.over_time(stretches)
    layout = figure["layout"]
    low, high = layout["yaxis"]["range"]
    figure["data"] += _gaps(stretches, low - 0.03 * (high - low))
    layout["shapes"] += [style.shade(at - 0.5, at + 0.5, one.gap.colour) for at, one in enumerate(stretches) if one.gap]
    layout["shapes"] += style.marks((at - kind.GAP_AT, one.mark) for at, one in enumerate(stretches))
    layout["yaxis"]["range"] = [low - 0.07 * (high - low), high]

    def ticks(most: int, prefix: str = "") -> dict[str, list[Any]]:
        places = range(0, len(stretches), math.ceil(len(stretches) / most))
        return style.date_ticks(places, [stretches[place].label for place in places], prefix)

    layout["xaxis"] |= {"showgrid": False, "ticks": "outside", "tickcolor": GREY, "tickangle": 0, **ticks(6)}
    layout["meta"]["narrow"] |= ticks(3, "xaxis.")
    if any("words" in summary for summary in summaries.values()):
        layout["yaxis"]["title"] = style.caption("Length in characters")
    if size > 1:
        layout["xaxis"]["title"] = style.caption(f"One of every {size} chunks: the last that alerts, or the last")
    return figure


def comparison(track: Track, summaries: Mapping[int, Summary], references: Mapping[int, Summary | None]) -> ByChunk:
    """Each chunk of `references` against what it was judged by."""
    key, kind = _kind(track, summaries, _COMPARED)
    slots, alerting = track.scored, track.alerting()

    def drawable(stretch: Stretch) -> Stretch:
        return stretch if key in (stretch.summary or ()) else stretch._replace(summary=None)

    pairs = {}
    for chunk, reference in references.items():
        slot, summary = slots[chunk], summaries.get(chunk)
        own = Stretch(slot.label, slot.title, summary, ORANGE if chunk in alerting else BLUE)
        pairs[chunk] = drawable(usual_for(summary, reference)), drawable(own)
    return kind.comparison(pairs)


def _kind(track: Track, summaries: Mapping[int, Summary], kinds: Mapping[str, ModuleType]) -> tuple[str, ModuleType]:
    """That of the last chunk, since a refit may change a column's type."""
    return next((key, kind) for summary in _latest(track, summaries) for key, kind in kinds.items() if key in summary)


def _latest(track: Track, summaries: Mapping[int, Summary]) -> list[Summary]:
    return [summaries[chunk] for chunk in reversed(track.scored) if chunk in summaries]


def _gaps(stretches: list[Stretch], height: float) -> list[Trace]:
    """A sign under each stretch with chunks that have no values."""
    traces = []
    for name, colour in (("No values", GREY), ("No values, alert", ORANGE)):
        if found := {place: one for place, one in enumerate(stretches) if one.gap and one.gap.colour == colour}:
            text, keys = [one.title for one in found.values()], [one.gap and one.gap.key for one in found.values()]
            marker = style.GAP_MARKER | {"color": colour, "size": 8, "line": {"width": 2}}
            traces.append(style.dots(list(found), [height] * len(found), name, marker, text=text, customdata=keys))
    return traces
