"""First guesses at a monitor's settings, for a person to correct."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from statistics import median
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa

from drift_tasks.config.monitor import SCHEDULE_PERIODS
from drift_tasks.config.periods import Window, period_end, period_start
from drift_tasks.engine.chunks.unstructured import guess_kind
from drift_tasks.errors import DataError
from drift_tasks.personal import names_people
from drift_tasks.sources.selection import about_header
from drift_tasks.sources.sources import Scan
from drift_tasks.timestamps import parse_timestamps

_TIME_NAME = r"time|date|datum|day$|created|_at$|^ts$|_ts$|^dt$|_dt$|epoch"
_ROLE_NAMES = {
    "prediction": r"y_?pred|y_?hat|pred|prediction|predicted(_label|_class|_value)?",
    "score": r"(y_)?(pred(icted|iction)?_)?(proba?|probability)|(y|pred(icted|iction)?|model)_score",
    "target": r"y_?true|target|label|actual|ground_truth",
}
_ENOUGH_ROWS = 500
_REFERENCE_PERIODS = {"hourly": 48, "daily": 28, "weekly": 12, "monthly": 12}
_FEW_PERIODS = 10


def guess_timestamp(sample: pa.Table, format: str | None) -> str:
    """The first column that holds times, of those whose name says so if there are any."""
    names = sorted(sample.column_names, key=lambda name: not re.search(_TIME_NAME, name, re.I))
    unreadable = []
    for name in names:
        kind, named = sample[name].type, re.search(_TIME_NAME, name, re.I)
        numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
        values = sample[name].drop_null()[:1000]
        if not len(values) or (numeric and not named):
            continue
        for day_first in (True, False):  # only the whole column can settle the order
            try:
                if parse_timestamps(values, name, format=format, day_first=day_first).null_count < len(values):
                    return name
            except DataError as error:
                unreadable += error.problems if named and not numeric else []
    header = about_header(sample.column_names)
    raise DataError(f"no column holds dates or times; name one with --timestamp.{header}", *unreadable[:1])


def guess_roles(sample: pa.Table, given: dict[str, str]) -> dict[str, Any]:
    """A model's columns: the given ones, and others by their customary names."""
    names = [name for name in sample.column_names if name not in given.values()]
    roles: dict[str, Any] = {}
    for role, pattern in _ROLE_NAMES.items():
        if found := [name for name in names if re.fullmatch(pattern, name, re.I)]:
            roles[role] = found[0]
    matches = (re.fullmatch(rf"(?:{_ROLE_NAMES['score']})_(?P<label>.+)", name, re.I) for name in names)
    if len(classes := {match["label"]: match[0] for match in matches if match}) > 2:
        roles["score"] = classes
    roles |= given
    # Without a prediction beside them, these names are as likely a credit score and a coordinate.
    if "prediction" in roles and "score" in names and _are_chances(sample["score"]):
        roles.setdefault("score", "score")
    if "prediction" in roles and "y" in names and "x" not in names:
        roles.setdefault("target", "y")
    return roles


def _are_chances(values: pa.ChunkedArray) -> bool:
    return pa.types.is_floating(values.type) and all(0 <= value <= 1 for value in values.drop_null().to_pylist())


def guess_unstructured(sample: pa.Table) -> dict[str, list[str]]:
    """The columns of free text and of embeddings, under the keys that they need. Names and addresses are neither."""
    kinds = {name: guess_kind(sample[name]) for name in sample.column_names if not names_people(name)}
    keys = {"text": "text", "embeddings": "embedding"}
    found = {key: [name for name in kinds if kinds[name] == kind] for key, kind in keys.items()}
    return {key: names for key, names in found.items() if names}


def period_markers(reference: pa.Table, read_rest: Callable[[list[str]], Scan]) -> list[str]:
    """Columns such as a year or a split's name: they have one value in the reference, and never that value after it."""
    values = {name: reference[name].unique().to_pylist() for name in reference.column_names}
    markers = {name: found[0] for name, found in values.items() if len(found) == 1 and found[0] is not None}
    for batch in read_rest(list(markers)) if markers else ():
        for name in markers.keys() & batch.column_names:
            if markers[name] in batch.column(name).unique().to_pylist():
                del markers[name]
        if not markers:
            break
    return list(markers)


@dataclass(frozen=True)
class Calendar:
    """How many rows each period of a schedule has, for the periods that have any."""

    schedule: str
    zone: ZoneInfo
    rows: dict[datetime, int]

    @property
    def usual_rows(self) -> int:
        return int(median(self.rows.values()))

    @property
    def span(self) -> Window:
        return Window(min(self.rows), period_end(max(self.rows), SCHEDULE_PERIODS[self.schedule], self.zone))

    @property
    def finished_until(self) -> datetime:
        """A last period with few rows is still being written."""
        last = max(self.rows)
        return last if self.rows[last] < 0.75 * self.usual_rows else self.span.end

    def reference(self) -> Window:
        """The first half of the periods, up to a usual number. A thin start is left out."""
        starts = sorted(self.rows)
        begun = accumulate((self.rows[start] >= 0.75 * self.usual_rows for start in starts), max)
        starts = [start for start, is_in in zip(starts, begun, strict=True) if is_in]
        if len(starts) < 2:
            period = SCHEDULE_PERIODS[self.schedule]
            raise DataError(
                f"the rows cover a single {period}, which leaves none to compare with it. "
                "Give older data with --reference, or a shorter --schedule."
            )
        return Window(starts[0], starts[min(len(starts) // 2, _REFERENCE_PERIODS[self.schedule])])


def _calendar_of(counts: Counter[datetime], schedule: str, zone: ZoneInfo) -> Calendar:
    rows: Counter[datetime] = Counter()
    start = end = None
    for moment in sorted(counts):
        if start is None or end is None or moment >= end:
            start, end = (edge(moment, SCHEDULE_PERIODS[schedule], zone) for edge in (period_start, period_end))
        rows[start] += counts[moment]
    return Calendar(schedule, zone, rows)


def guess_calendar(counts: Counter[datetime], zone: ZoneInfo, given: str | None) -> Calendar:
    """Daily, unless days have too few rows and there are enough weeks or months, or there are hardly any days."""
    if given:
        return _calendar_of(counts, given, zone)
    daily, *longer = (_calendar_of(counts, schedule, zone) for schedule in ("daily", "weekly", "monthly"))
    if len(daily.rows) < 4 and len((hourly := _calendar_of(counts, "hourly", zone)).rows) >= _FEW_PERIODS:
        return hourly
    possible = [daily, *(calendar for calendar in longer if len(calendar.rows) >= _FEW_PERIODS)]
    return next((calendar for calendar in possible if calendar.usual_rows >= _ENOUGH_ROWS), possible[-1])
