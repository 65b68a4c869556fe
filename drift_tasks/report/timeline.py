"""What charts are drawn from, whether it comes from history or from results in memory."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, time, timedelta
from functools import cached_property
from typing import NamedTuple
from zoneinfo import ZoneInfo

from drift_tasks.config.parts import MAIN_PERFORMANCE, PERFORMANCE
from drift_tasks.report.labels import distinct

ACCEPTED = "Change accepted"
SOURCES = ("realized", "estimated")


class Point(NamedTuple):
    """A measurement of one segment. `chunk` is the key of its slot."""

    chunk: int
    metric: str
    feature: str
    value: float | None
    lower_threshold: float | None = None
    upper_threshold: float | None = None
    sampling_error: float | None = None
    n_rows: int | None = None
    status: str = "ok"
    note: str = ""
    severity: float | None = None
    span: int | None = None

    @property
    def is_above(self) -> bool:
        return self.value is not None and self.upper_threshold is not None and self.value > self.upper_threshold

    @property
    def is_outside(self) -> bool:
        is_below = self.value is not None and self.lower_threshold is not None and self.value < self.lower_threshold
        return is_below or self.is_above

    @property
    def has_risen(self) -> bool:
        """It is above its expected range, or in the upper half of that."""
        if self.value is None or self.lower_threshold is None or self.upper_threshold is None:
            return self.is_above
        return self.value > (self.lower_threshold + self.upper_threshold) / 2

    @property
    def is_only_measured(self) -> bool:
        """It has no limits, and so is not known to be usual."""
        return self.status == "ok" and self.lower_threshold is None and self.upper_threshold is None

    @property
    def cannot_tell(self) -> bool:
        """It was measured, but cannot be judged; see `records.Doubt`."""
        return self.status == "no_data" and self.value is not None and bool(self.n_rows)


POINT_FIELDS = Point._fields[1:]


class Tally(NamedTuple):
    """How one metric fared on one feature over all chunks."""

    segment: str
    metric: str
    feature: str
    troubles: int
    severity: float | None


class ShownChunk(NamedTuple):
    key: int
    start: datetime | None
    end: datetime | None
    unscored_since: datetime | None = None
    """Where a stretch with no stored window begins, if one comes just before this chunk."""
    new_baseline: bool = False


class Slot(NamedTuple):
    """A place on the time axis: a chunk or, with no key, a stretch that was never scored."""

    key: int | None
    x: str | int
    label: str
    """Short and unique."""
    title: str
    mark: str = ""
    """Why chunks are judged by something else from this one on."""


@dataclass(frozen=True)
class Track:
    """Measurements along a time axis."""

    slots: Sequence[Slot]
    points: Sequence[Point]
    reference: Track | None = None
    """The same checks on the reference's chunks."""
    accepted: Mapping[str, Collection[int]] = field(default_factory=dict)
    """For a column or a check of whole chunks, the first chunk after each change that was accepted."""

    def of(self, metric: str, feature: str = "") -> Track:
        """One check. It has no points if it was not measured."""
        reference = self.reference and self.reference.of(metric, feature)
        return Track(self.slots, self.checks.get((metric, feature), []), reference, self.accepted).marked(
            feature or metric
        )

    def marked(self, name: str) -> Track:
        """With a mark wherever a change of this column or check was accepted."""
        if not (firsts := self.accepted.get(name)):
            return self
        return replace(self, slots=[one._replace(mark=ACCEPTED) if one.key in firsts else one for one in self.slots])

    @cached_property
    def checks(self) -> dict[tuple[str, str], list[Point]]:
        """The points of each metric and feature."""
        groups = defaultdict(list)
        for point in self.points:
            groups[point.metric, point.feature].append(point)
        return dict(groups)

    @property
    def measures(self) -> list[str]:
        """Those of performance that have no cells, such as roc_auc. The main ones come first."""
        found = {measure_of(metric) for metric, cell in self.checks if is_performance(metric) and not cell}
        return sorted(found, key=_importance)

    @cached_property
    def scored(self) -> dict[int, Slot]:
        """The slots that are chunks, by their keys."""
        return {slot.key: slot for slot in self.slots if slot.key is not None}

    def last(self, is_wanted: Callable[[Point], bool]) -> Point | None:
        wanted = {point.chunk: point for point in self.points if is_wanted(point)}
        return next((wanted[key] for key in reversed(self.scored) if key in wanted), None)

    def alerting(self) -> set[int]:
        return {point.chunk for point in self.points if point.status == "alert"}

    def notes(self) -> defaultdict[int, list[str]]:
        """What the metrics say about each chunk, alerts first and each thing once."""
        said: defaultdict[int, list[str]] = defaultdict(list)
        for point in sorted((point for point in self.points if point.note), key=lambda point: point.status):
            if parts := [part for part in point.note.split("; ") if not any(part in one for one in said[point.chunk])]:
                said[point.chunk].append("; ".join(parts))
        return said

    def focus(self, wanted: int | None, among: Iterable[int]) -> int | None:
        """The chunk to look at closely: the wanted one, else the last of these that alerts, else the last of them."""
        keys, alerting = {wanted, *among}, self.alerting()
        chunks = [key for key in reversed(self.scored) if key in keys]
        return max(chunks, key=lambda key: (key == wanted, key in alerting), default=None)


def slots_of(chunks: Sequence[ShownChunk], zone: ZoneInfo) -> list[Slot]:
    """Chunks go by their local start or, where that does not tell them apart, by their place."""
    by_time = len({chunk.start for chunk in chunks} - {None}) == len(chunks)
    whole_days = all(chunk.start and chunk.start.astimezone(zone).time() == time() for chunk in chunks)
    slots = []
    for place, chunk in enumerate(chunks):
        if chunk.start is None or chunk.end is None:
            slots.append(Slot(chunk.key, chunk.key, f"chunk {chunk.key}", f"chunk {chunk.key}"))
            continue
        if since := chunk.unscored_since:
            x = _wall_time(since, zone) if by_time else place
            slots.append(Slot(None, x, "not scored", f"Not scored: {span_text(since, chunk.start, zone)}"))
        start = _wall_time(chunk.start, zone)
        label, title = start[: 10 if whole_days else 16], span_text(chunk.start, chunk.end, zone)
        slots.append(Slot(chunk.key, start if by_time else place, label, title, "New baseline" * chunk.new_baseline))
    labels = distinct(slot.label for slot in slots)
    return [slot._replace(label=label) for slot, label in zip(slots, labels, strict=True)]


def moment_text(moment: datetime, zone: ZoneInfo) -> str:
    return _wall_time(moment, zone)[:16].removesuffix(" 00:00")


def span_text(start: datetime, end: datetime, zone: ZoneInfo) -> str:
    """The days that a span covers, or its times if they are not whole days."""
    first, last = start.astimezone(zone), end.astimezone(zone)
    if first.time() == last.time() == time() and first < last:
        last -= timedelta(days=1)
        return f"{first:%Y-%m-%d}" + ("" if first.date() == last.date() else f" to {last:%Y-%m-%d}")
    return f"{first:%Y-%m-%d %H:%M} to " + f"{last:%Y-%m-%d %H:%M}".removeprefix(f"{first:%Y-%m-%d} ")


def is_performance(metric: str) -> bool:
    """Such a metric's `feature` is empty or a cell of the confusion matrix, never a column."""
    return metric in PERFORMANCE


def measure_of(metric: str) -> str:
    """roc_auc for realized_roc_auc."""
    return metric.partition("_")[2]


def worst_first(tallies: Iterable[Tally], by: str) -> dict[str, int]:
    """The number of alerts and errors for each segment, metric or feature. Severity breaks ties."""
    troubles: Counter[str] = Counter()
    severity: defaultdict[str, float] = defaultdict(float)
    for tally in tallies:
        name = getattr(tally, by)
        troubles[name] += tally.troubles
        severity[name] = max(severity[name], tally.severity or 0)
    return {
        name: troubles[name] for name in sorted(troubles, key=lambda name: (-troubles[name], -severity[name], name))
    }


def columns_worst_first(tallies: Iterable[Tally]) -> dict[str, int]:
    return worst_first((tally for tally in tallies if tally.feature and not is_performance(tally.metric)), "feature")


def metrics_of(feature: str, tallies: Iterable[Tally]) -> list[str]:
    """Worst first, without those of performance."""
    own = (tally for tally in tallies if tally.feature == feature and not is_performance(tally.metric))
    return list(worst_first(own, "metric"))


def performance_checks(tallies: Iterable[Tally]) -> list[tuple[str, str]]:
    """Each measure, such as roc_auc, with its cell if it has cells. The main ones come first, and the worst cells."""
    ordered = sorted(
        (tally.feature != "", _importance(measure_of(tally.metric)), -tally.troubles, tally.feature)
        for tally in tallies
        if is_performance(tally.metric)
    )
    return list(dict.fromkeys((measure, cell) for _, (_, measure), _, cell in ordered))


def _importance(measure: str) -> tuple[int, str]:
    return [*MAIN_PERFORMANCE, measure].index(measure), measure


def _wall_time(moment: datetime, zone: ZoneInfo) -> str:
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M:%S}"
