"""The places of a chart of distributions. Where chunks must share one, a real chunk stands for it, not an average."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from drift_tasks.report.charts.style import BLUE, GREY, ORANGE
from drift_tasks.report.timeline import Track

Summary = Mapping[str, Any]


class Gap(NamedTuple):
    """A chunk that has no values."""

    key: int
    colour: str


class Stretch(NamedTuple):
    """The reference, one chunk, or neighbouring chunks."""

    label: str
    title: str
    summary: Summary | None
    colour: str
    key: int | None = None
    """Of the chunk whose summary this is."""
    gap: Gap | None = None
    mark: str = ""


Pairs = Mapping[int, tuple[Stretch, Stretch]]
"""For each chunk, its reference and itself."""


def usual_for(summary: Summary | None, reference: Summary | None) -> Stretch:
    """What a chunk was judged by. After an accepted change, or for a new column or version, its summary says so."""
    normal = summary and summary.get("normal")
    name = "New normal" if normal else "Reference"
    return Stretch(name, name, normal or reference, GREY)


def stretches_of(track: Track, summaries: Mapping[int, Summary], size: int) -> list[Stretch]:
    alerting, scored = track.alerting(), track.scored

    def telling(keys: list[int]) -> int | None:
        return max(reversed(keys), key=alerting.__contains__, default=None)

    stretches = []
    for place in range(0, len(track.slots), size):
        slots = track.slots[place : place + size]
        keys = [slot.key for slot in slots if slot.key is not None]
        empty = [key for key in keys if key not in summaries]
        drawn, gap = telling([key for key in keys if key in summaries]), telling(empty)
        lines = [slots[0].title + (": no values" if empty else "")]
        if len(slots) > 1:
            counts = f"{len(keys)} chunks, {len(alerting.intersection(keys))} with an alert"
            lines = [f"{slots[0].label} to {slots[-1].label}", counts]
            lines += [f"{len(empty)} with no values"] if empty else []
            lines += [] if drawn is None else [f"Drawn: {scored[drawn].title}"]
        stretches.append(
            Stretch(
                label=slots[0].label,
                title="<br>".join(lines),
                summary=None if drawn is None else summaries[drawn],
                colour=ORANGE if drawn in alerting else BLUE,
                key=drawn,
                gap=None if gap is None else Gap(gap, ORANGE if gap in alerting else GREY),
                mark=max(slot.mark for slot in slots),
            )
        )
    return stretches
