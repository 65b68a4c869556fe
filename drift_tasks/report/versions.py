"""A model's versions side by side. Each is stored as a segment."""

from typing import NamedTuple

from drift_tasks.report import health
from drift_tasks.report.cards import Card
from drift_tasks.report.charts import series
from drift_tasks.report.glossary import describe
from drift_tasks.report.incidents import incidents_in
from drift_tasks.report.selection import Selection
from drift_tasks.report.timeline import SOURCES, Track

_MOST_VERSIONS = 5


class Version(NamedTuple):
    name: str
    segment: str
    dates: str
    readings: list[health.LatestValue]


class VersionTable(NamedTuple):
    shown: list[Version]
    n_older: int
    cards: list[Card]


def versions(selection: Selection) -> VersionTable | None:
    column = selection.setting("version")
    segments = [segment for segment in selection.tallies if column and segment.startswith(f"{column}=")]
    tracks = {segment: selection.track(segment, [""]) for segment in segments}
    served = {segment: places for segment, track in tracks.items() if (places := _places_with_rows(track))}
    latest = sorted(served, key=lambda segment: (served[segment][-1], served[segment][0], segment))[-_MOST_VERSIONS:]
    if not latest:
        return None
    shown = []
    for segment in latest:
        open_names = {one.row.name for one in incidents_in(selection, segment) if one.is_open}
        dates = " to ".join(dict.fromkeys(selection.slots[served[segment][end]].label for end in (0, -1)))
        shown.append(Version(segment.partition("=")[2], segment, dates, health.readings(tracks[segment], open_names)))
    measures = [measure for segment in latest for measure in tracks[segment].measures]
    cards = []
    for metric in (f"{source}_{measure}" for measure in measures[:1] for source in SOURCES):
        lines = {version.name: tracks[version.segment].of(metric) for version in shown}
        if any(point.value is not None for track in lines.values() for point in track.points):
            title, meaning = describe(metric)
            cards.append(Card(f"{title}, by version", meaning, series.rival_chart(lines)))
    return VersionTable(shown, len(served) - len(latest), cards)


def _places_with_rows(track: Track) -> list[int]:
    chunks = {point.chunk for point in track.points if point.n_rows}
    return [place for place, slot in enumerate(track.slots) if slot.key in chunks]
