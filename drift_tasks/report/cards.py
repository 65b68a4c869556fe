"""Charts with their headings. The pages of a monitor, a feature and an incident are put together from these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from drift_tasks.alerts.digest import listing
from drift_tasks.engine.explain.causes import RELATIONS, Causes, Pair
from drift_tasks.engine.records import SIGNS
from drift_tasks.engine.wording import counted, number
from drift_tasks.report.charts import distributions, relations, series
from drift_tasks.report.charts.style import ByChunk, Figure
from drift_tasks.report.glossary import describe, describe_measure
from drift_tasks.report.incidents import rows_affected, words_of
from drift_tasks.report.labels import digits_for, expected_range
from drift_tasks.report.selection import Selection
from drift_tasks.report.site import Site
from drift_tasks.report.timeline import SOURCES, Point, Slot, Track
from drift_tasks.report.view import View

_MOST_RUNS = 5


@dataclass(frozen=True)
class Choice:
    """The chunk that a card shows, and what a reader can choose in its place."""

    chunk: int
    track: Track
    changes: Mapping[int, Any]
    notes: Mapping[int, Sequence[str]]


@dataclass(frozen=True)
class Card:
    title: str
    meaning: str
    figure: Figure | None
    """None if there is nothing to draw, as the notes then say."""
    notes: Sequence[str] = field(default_factory=list)
    choice: Choice | None = None
    link: str | None = None
    """Of its title."""
    doubt: str = ""
    """Why its last value cannot be judged. Neighbouring cards say the same thing once."""


def metric(track: Track, name: str, feature: str = "") -> Card:
    (title, meaning), own = describe(name), track.of(name, feature)
    is_sparse = name in SIGNS and len(own.points) < len(own.scored)
    if is_sparse:
        meaning += " It has a value only where it is near or past its limit."
    return _over_time(title, meaning, series.metric_chart(own), {"Last" if is_sparse else "Latest": own})


def performance(track: Track, measure: str, cell: str) -> Card:
    title, meaning = describe_measure(measure)
    lines = {source.title(): track.of(f"{source}_{measure}", cell) for source in reversed(SOURCES)}
    return _over_time(
        f"{title}: {cell}" if cell else title, meaning, series.performance_chart(track, measure, cell), lines
    )


def _over_time(title: str, meaning: str, figure: Figure, lines: Mapping[str, Track]) -> Card:
    lasts = {name: last for name, line in lines.items() if (last := line.last(lambda point: point.value is not None))}
    points = [point for line in lines.values() for point in line.points]
    if points and not lasts and all(point.status == "no_data" for point in points):
        return Card(title, meaning, None, [f"No value: {points[-1].note or 'no data'}"])
    notes = [_in_words(name, point, lines[name].scored[point.chunk]) for name, point in lasts.items()]
    doubts = (words_of(point) for point in lasts.values() if point.cannot_tell)
    return Card(title, meaning, figure, notes, doubt=next(doubts, ""))


def harm(causes: Causes, slot: Slot, segment: str) -> list[Card]:
    """To the main measure, if it is known."""
    if not (causes.harms and (found := causes.harms[0]).by_feature):
        return []
    title = _of_all_rows("Harm by feature", segment)
    measure = describe_measure(found.measure).title
    meaning = f"{measure}, {slot.title}: how much worse each feature's change makes it, by an estimate."
    moved = {name: value for name, value in found.by_feature.items() if value}
    notes = [] if moved else [f"None was found for {listing(list(found.by_feature))}."]
    notes += [f"It may be more for {listing(found.beyond)}: the reference lacks such values."] if found.beyond else []
    is_gain = min(moved.values(), default=0) < 0
    return [Card(title, meaning + " Below 0 is a gain." * is_gain, relations.harm(moved) if moved else None, notes)]


def comparison(selection: Selection, site: Site, view: View) -> list[Card]:
    """One chunk of `view.feature` against what it was judged by, if the column can be drawn."""
    track, summaries = selection.track(view.segment, [view.feature]), selection.summaries(view.segment, view.feature)
    if not distributions.can_draw(summaries):
        return []
    focus = track.focus(view.chunk, summaries)
    assert focus is not None
    chunks, said = site.choosable(track, focus), track.notes()
    notes = {chunk: [distributions.in_words(summaries.get(chunk)), *said[chunk]] for chunk in chunks}
    for chunk, causes in selection.causes(track.alerting().intersection(chunks)).items():
        if (found := causes.slices.get(view.feature)) and (found.scope == "slice" or not view.segment):
            notes[chunk].append(rows_affected(found, view.segment))
    references = selection.reference_summaries(view.segment, view.feature)
    charts = distributions.comparison(track, summaries, {chunk: references[chunk] for chunk in chunks})
    meaning, is_renewed = distributions.meaning(track, summaries), any("normal" in one for one in summaries.values())
    if selection.setting("reference", {}).get("by_weekday") and not is_renewed:
        meaning += " The reference is drawn with all its weekdays; a chunk is judged by its own."
    title = "Against its normal" if is_renewed else "Against the reference"
    return [_of_chunk(title, meaning, charts, track, focus, notes)]


def blame(selection: Selection, site: Site, view: View) -> list[Card]:
    """The features behind the reconstruction error of one chunk, if it ever rose."""
    track = selection.track(view.segment, [""]).of("reconstruction_error")
    risen = {point.chunk for point in track.points if point.has_risen and point.status == "alert"}
    if not risen or (focus := track.focus(view.chunk, risen)) is None:
        return []
    chunks = site.choosable(track, focus)
    charts = relations.contributions(track, selection.summaries(view.segment, ""), chunks)
    notes = {chunk: ["The error did not rise in this chunk."] for chunk in chunks if not charts.changes[chunk][0]["x"]}
    meaning = "Each feature's share of the rise in reconstruction error."
    return [_of_chunk("Features behind the rise", meaning, charts, track, focus, notes)]


def changed_pair(selection: Selection, site: Site, view: View, among: Sequence[int] | None = None) -> list[Card]:
    """The pair of columns whose correlation changed most, before and after and over time.

    With `view.feature`, it is one of the two. The pair is taken from the chosen chunk, else from the last of `among`.
    """
    points = selection.track(view.segment, {"", view.feature}).points
    alerting = {point.chunk for point in points if point.metric in RELATIONS and point.status == "alert"}
    among = _ends_of_runs(selection.ids, alerting) if among is None else among
    candidates = [
        (one, pair)
        for one in [*among, *(one for one in selection.ids if one == view.chunk)]
        for pair in selection.changed_pairs(one, view.segment, view.feature)
    ]
    if not candidates:
        return []
    chunk, pair = next(one for one in candidates if one[0] == candidates[-1][0])
    scored = _correlations(selection, pair, alerting)
    focus = next((one for one in selection.ids if one == view.chunk), chunk)
    pairs = {
        key: next((one for one in causes.pairs if _is_on_same_grid(one, pair)), None)
        for key, causes in selection.causes(site.choosable(scored, focus)).items()
    }
    notes = {key: ["Rows are counted only in chunks where the pair changed."] for key in pairs if not pairs[key]}
    meaning = "Where the rows lie, before and after. Stronger colour is more rows."
    charts = relations.before_and_after(pair, pairs, scored.scored)
    return [
        _of_chunk(_of_all_rows(f"{pair.y} against {pair.x}", view.segment), meaning, charts, scored, focus, notes),
        Card(
            _of_all_rows(f"Correlation of {pair.x} and {pair.y}", view.segment),
            f"At +1 they rise together; at -1 one falls as the other rises. The reference has {pair.before:+.2f}.",
            series.metric_chart(scored),
        ),
    ]


def _of_all_rows(title: str, segment: str) -> str:
    """Causes are worked out for all rows, which a segment's page has to say."""
    return f"{title}, in all segments together" if segment else title


def _of_chunk(
    title: str, meaning: str, charts: ByChunk, track: Track, focus: int, notes: Mapping[int, Sequence[str]]
) -> Card:
    said = {chunk: [note for note in notes.get(chunk, ()) if note] for chunk in charts.changes}
    return Card(title, meaning, charts.at(focus), said[focus], Choice(focus, track, charts.changes, said))


def _in_words(name: str, point: Point, slot: Slot) -> str:
    """A value, with the range that was expected of it."""
    digits = digits_for([point.value, point.lower_threshold, point.upper_threshold])
    expected = expected_range(point.lower_threshold, point.upper_threshold, digits)
    basis = f", {counted(point.n_rows or 0, 'label')}" if name == "Realized" else ""
    told = f"{name} {number(point.value or 0, digits)} ({slot.label}{basis})" + (expected and f", expected {expected}")
    # Earlier chunks have a say, so a verdict can differ from what the range alone says.
    if point.status == "alert":
        return told + (": alert" if point.is_outside or not expected else ": alert, with the chunks before it")
    if point.cannot_tell:
        return f"{told}: cannot tell"
    return told + ": no alert, given the chunks before it" * point.is_outside


def _ends_of_runs(ids: list[int], alerting: set[int]) -> list[int]:
    """The last chunk of each of the latest runs of alerts."""
    following = zip(ids, [*ids[1:], None], strict=True)
    return [one for one, after in following if one in alerting and after not in alerting][-_MOST_RUNS:]


def _correlations(selection: Selection, pair: Pair, alerting: set[int]) -> Track:
    """As a metric's track. A chunk alerts where its rows did, and the pair is nearer to its new value than its old."""

    def points(values: Mapping[int, float], alerts: set[int]) -> list[Point]:
        changed = {key for key, value in values.items() if abs(value - pair.after) < abs(value - pair.before)} & alerts
        return [Point(key, "", "", value, status="alert" if key in changed else "ok") for key, value in values.items()]

    scored, usual = selection.correlations(pair.x, pair.y)
    reference = Track(selection.reference_slots, points(usual, set()) if selection.reference_slots else [])
    return Track(selection.slots, points(scored, alerting), reference)


def _is_on_same_grid(one: Pair, other: Pair) -> bool:
    return (one.x, one.y, one.x_edges, one.y_edges) == (other.x, other.y, other.x_edges, other.y_edges)
