"""Groups of rows that have a reference of their own: the whole data and each segment, by weekday if asked."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from drift_tasks.config import Monitor
from drift_tasks.engine.chunks import privacy
from drift_tasks.engine.chunks.chunking import ChunkLayout
from drift_tasks.engine.chunks.decoding import Categories, keys_of
from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.chunks.rows import Rows, narrowed
from drift_tasks.engine.metrics.base import Unscored
from drift_tasks.engine.numeric import EXACT_VALUES
from drift_tasks.errors import DataError

MAX_SEGMENTS = 1_000
MIN_SEGMENT_ROWS = 30
LATER = "later"
"""In `Learned.state`, before a column's name: its profile is of later rows than the reference's."""
_SEGMENT_VALUES, _COARSEST_GRID = 8_000_000, 1_024
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


@dataclass
class GroupFit:
    """What fitting found out about one group."""

    profiles: dict[str, Any] = field(default_factory=dict)
    """The distribution of each column."""
    state: dict[str, Any] = field(default_factory=dict)
    """What the metrics of whole rows fitted."""
    unfitted: dict[str, str] = field(default_factory=dict)
    """Why a metric could not be fitted."""
    tolerances: dict[tuple[str, str], Any] = field(default_factory=dict)
    """How each metric and feature behaved over the reference chunks."""


@dataclass(frozen=True)
class Group:
    segment: str
    weekday: str
    rows: Rows
    learned: GroupFit
    skipped: Unscored | None = None
    """Why these rows cannot be scored."""
    kept_values: int = EXACT_VALUES
    """How many distinct values of a continuous column a fit keeps."""


def is_version(segment: str, roles: Roles) -> bool:
    """A model's versions are named like segments. They come and go, and are measured apart."""
    return bool(roles.version) and segment.startswith(f"{roles.version}=")


def profiles_of(learned: dict[tuple[str, str], GroupFit]) -> dict[str, Any]:
    """Those of the whole data; by weekday, those of the first."""
    return next(one.profiles for (segment, _), one in learned.items() if not segment)


def segments_of(monitor: Monitor, rows: Rows, known: Collection[str] = ()) -> dict[str, Rows]:
    """The whole data under "", and the rows of each value of each segment column, in the same chunks."""
    segments = {"": rows.sampled()}
    for name in (name for name in monitor.segments if name in rows.columns.types and len(rows)):
        parts = split_by(name, rows, known, room=MAX_SEGMENTS + 1 - len(segments))
        segments |= {segment: part.sampled(name) for segment, part in parts.items()}
    return segments


def split_by(
    name: str, rows: Rows, known: Collection[str], key: str = "segments", room: int = MAX_SEGMENTS
) -> dict[str, Rows]:
    """The rows of each value of the column, by `column=value`. `key` is the setting that names the column."""
    if not len(rows):
        return {}
    codes, levels, keys = rows.categories(name)
    sizes = np.bincount(codes, minlength=len(levels) + 1)
    present = np.flatnonzero(sizes)
    if len(present) > room:
        raise DataError(
            f"{key}: column {name!r} has {len(present):,} values; a monitor may have {MAX_SEGMENTS:,} segments"
        )
    order = narrowed(np.argsort(codes.astype(np.min_scalar_type(len(levels))), kind="stable"), len(codes))
    valued = present[present < len(levels)]
    names = _segment_names(name, Categories(codes, levels.take(valued), keys[valued]), rows, known)
    places = np.split(order, np.cumsum(sizes[present])[:-1])
    return dict(zip([*names, f"{name}=(missing)"], map(rows.take, places), strict=False))


def _segment_names(name: str, column: Categories, rows: Rows, known: Collection[str]) -> list[str]:
    """A level that the reference spells another way, as true for True, keeps the reference's spelling."""
    spellings = [segment.removeprefix(f"{name}=") for segment in known if segment.startswith(f"{name}=")]
    usual = dict(zip(keys_of(pa.array(spellings, pa.string()), name).tolist(), spellings, strict=True))
    shown = privacy.shown_levels(column, name in rows.roles.personal)
    return [f"{name}={usual.get(key, level)}" for key, level in zip(column.keys.tolist(), shown, strict=True)]


def weekdays_of(monitor: Monitor, layout: ChunkLayout, segments: dict[str, Rows]) -> dict[tuple[str, str], Rows]:
    if not monitor.by_weekday:
        return {(segment, ""): rows for segment, rows in segments.items()}
    weekdays = layout.weekdays(monitor)
    return {
        (segment, _WEEKDAYS[weekday]): rows.only_chunks(np.flatnonzero(weekdays == weekday))
        for segment, rows in segments.items()
        for weekday in np.unique(weekdays)
    }


def groups_to_fit(monitor: Monitor, layout: ChunkLayout, segments: dict[str, Rows]) -> list[Group]:
    """Many large segments get coarser grids, or the baseline would be a second copy of the reference."""
    parts = {key: rows for key, rows in weekdays_of(monitor, layout, segments).items() if len(rows)}
    sizes = np.array([len(rows) for (segment, _), rows in parts.items() if segment])
    columns = list(segments[""].roles.kinds.values()).count("continuous")
    kept = EXACT_VALUES
    while np.minimum(sizes, kept).sum() * columns > _SEGMENT_VALUES and kept > _COARSEST_GRID:
        kept = max(kept // 2, _COARSEST_GRID)
    return [Group(*key, rows, GroupFit(), None, kept if key[0] else EXACT_VALUES) for key, rows in parts.items()]


def groups_to_score(
    monitor: Monitor, layout: ChunkLayout, rows: Rows, learned: dict[tuple[str, str], GroupFit], small: list[str]
) -> list[Group]:
    """Every segment that the reference or the new data has, the whole data first."""
    if not rows.n_chunks:
        return []
    known = {segment for segment, _ in learned if not is_version(segment, rows.roles)}
    segments = segments_of(monitor, rows, [*known, *small])
    gone = [name for name in monitor.segments if name not in rows.columns.types]
    reasons = {}
    for segment in sorted(known - set(segments)):
        column = next((name for name in gone if segment.startswith(f"{name}=")), None)
        segments[segment] = rows if column else rows.take(np.zeros(0, np.int64))
        if column:
            reasons[segment] = Unscored("error", f"column {column!r} is missing.")
    for segment in set(segments) - known:
        why = f"has under {MIN_SEGMENT_ROWS} rows of" if segment in small else "does not have"
        reasons[segment] = Unscored(
            "no_data", f"{'tiny' if segment in small else 'new'} segment: the reference {why} it"
        )

    groups = []
    for (segment, weekday), part in weekdays_of(monitor, layout, segments).items():
        skipped = reasons.get(segment)
        if not skipped and (segment, weekday) not in learned:
            skipped = Unscored("no_data", f"the reference has no {weekday}")
        if not len(part):
            skipped = Unscored("no_data", "no rows")
        groups.append(Group(segment, weekday, part, learned.get((segment, weekday), GroupFit()), skipped))
    return groups
