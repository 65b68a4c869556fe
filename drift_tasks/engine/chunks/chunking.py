"""Where the rows are cut: by calendar period, by size or by count."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from drift_tasks.buffers import as_mask, as_numpy
from drift_tasks.config import Monitor, Window
from drift_tasks.config.monitor import SCHEDULE_PERIODS
from drift_tasks.config.parts import Chunking
from drift_tasks.config.periods import USUAL_LENGTH, Period, microseconds, period_end, period_start, to_utc
from drift_tasks.config.schedule import in_repeated_hour, next_edge, scored_span, windows_in
from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.decoding import end_to_end
from drift_tasks.engine.chunks.roles import is_training_set
from drift_tasks.engine.chunks.rows import SLOTS, Periods, narrowed
from drift_tasks.engine.parallel import by_blocks
from drift_tasks.errors import DataError
from drift_tasks.timestamps import parse_timestamps

MAX_CHUNKS = 50_000
_BLOCK = 65_536
_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)
_HOUR = timedelta(hours=1) // _MICROSECOND
_NO_TIME = np.iinfo(np.int64).min


@dataclass(frozen=True)
class ChunkLayout:
    positions: np.ndarray | slice
    offsets: np.ndarray
    starts: np.ndarray | None = None
    """Microseconds since 1970, like `ends`; None without a timestamp column."""
    ends: np.ndarray | None = None
    untimed: int = 0
    """Rows that are in no chunk because they have no timestamp."""
    periods: Periods | None = None

    def weekdays(self, monitor: Monitor) -> np.ndarray:
        assert self.starts is not None
        return np.array([_moment(start).astimezone(monitor.zone).weekday() for start in self.starts])

    def in_repeated_hour(self, monitor: Monitor) -> np.ndarray:
        """Which chunks lie in the first showing of an hour that the clock repeats, and which in the second."""
        found = np.zeros((2, len(self.offsets) - 1), bool)
        if self.starts is not None and self.ends is not None:
            for chunk in np.flatnonzero(self.ends - self.starts <= _HOUR):
                found[:, chunk] = in_repeated_hour(_moment(self.starts[chunk]), _moment(self.ends[chunk]), monitor.zone)
        return found


def cut_batch(n_rows: int, moment: datetime) -> ChunkLayout:
    """All rows as one chunk."""
    at = _microseconds([moment])
    return ChunkLayout(slice(0, n_rows), np.array([0, n_rows]), at, at)


def cut_window(monitor: Monitor, columns: Columns, window: Window | None) -> ChunkLayout:
    """New data. A period with no rows, or a window with none, is still a chunk."""
    if not monitor.timestamp:
        return _untimed(monitor.chunking, columns.n_rows)
    times, untimed = _times(monitor, columns)
    span = scored_span(monitor, window) if window else _span_of(times)
    if span is None:
        return ChunkLayout(slice(0, 0), np.zeros(1, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64), untimed)
    return replace(_cut(monitor, times, span) if window else _cut_frame(monitor, times, span), untimed=untimed)


def cut_reference(monitor: Monitor, columns: Columns) -> ChunkLayout:
    """The reference. Only chunks with rows count."""
    if not monitor.timestamp:
        return _untimed(monitor.chunking, columns.n_rows)
    if is_training_set(monitor, columns):
        assert monitor.reference
        if monitor.reference.by_weekday or monitor.reference.exclude:
            raise DataError(f"by_weekday and exclude need the column {monitor.timestamp!r} in the reference")
        return _untimed(monitor.chunking if monitor.chunking.size else Chunking(count=10), columns.n_rows)
    times, untimed = _times(monitor, columns)
    for day in monitor.reference.exclude if monitor.reference else ():
        start = to_utc(datetime.combine(day, time()), monitor.zone)
        first, end = _microseconds([start, period_end(start, "day", monitor.zone)])
        times = np.where((first <= times) & (times < end), _NO_TIME, times)
    span = _span_of(times)
    if span is None and untimed < len(times):
        raise DataError("reference.exclude leaves no rows in the reference")
    if span is None:
        raise DataError(f"no row of the reference has a time in column {monitor.timestamp!r}")

    layout = _cut_frame(monitor, times, span)
    assert layout.starts is not None and layout.ends is not None
    filled = np.diff(layout.offsets) > 0
    periods = layout.periods and Periods(*(part[filled] for part in layout.periods))
    return ChunkLayout(
        layout.positions, np.unique(layout.offsets), layout.starts[filled], layout.ends[filled], untimed, periods
    )


def chunks_per_run(monitor: Monitor, starts: np.ndarray | None) -> float:
    """How many chunks share one run's false-alarm budget, by the starts of the reference's."""
    if monitor.chunking.count:
        return monitor.chunking.count
    if starts is None:
        return 1
    windows, window_end = 0, _EPOCH.replace(year=1)
    for start in map(_moment, starts):
        if start >= window_end:
            windows, window_end = windows + 1, next_edge(monitor, start)
    return len(starts) / windows


def _times(monitor: Monitor, columns: Columns) -> tuple[np.ndarray, int]:
    assert monitor.timestamp
    if not columns.n_rows:
        return np.zeros(0, np.int64), 0
    name = monitor.timestamp
    parsed = (parse_timestamps(part, name, monitor.timezone, monitor.timestamp_format) for part in columns.parts(name))
    times = end_to_end((_as_numbers(array) for part in parsed for array in part.chunks), columns.n_rows, np.int64)
    return times, int(np.count_nonzero(times == _NO_TIME))


def _as_numbers(times: pa.Array) -> np.ndarray:
    numbers = as_numpy(times, np.int64)
    return np.where(as_mask(times.is_valid()), numbers, _NO_TIME) if times.null_count else numbers


def _span_of(times: np.ndarray) -> Window | None:
    if not len(times) or (last := times.max()) == _NO_TIME:
        return None
    return Window(_moment(times.min(where=times != _NO_TIME, initial=last)), _moment(last + 1))


def _cut_frame(monitor: Monitor, times: np.ndarray, span: Window) -> ChunkLayout:
    """Rows of any number of windows. A scheduled monitor's `count` is of each window, as in its runs."""
    is_scheduled = monitor.reference is not None or monitor.schedule not in SCHEDULE_PERIODS
    if not (monitor.chunking.count and is_scheduled):
        return _cut(monitor, times, span)
    windows = windows_in(monitor, Window(span.start, next_edge(monitor, span.end - _MICROSECOND)))
    return _by_rows(monitor.chunking, times, _microseconds([windows[0].start, *(each.end for each in windows)]))


def _cut(monitor: Monitor, times: np.ndarray, span: Window) -> ChunkLayout:
    period = monitor.chunking.period
    if period is None:
        return _by_rows(monitor.chunking, times, _microseconds([span.start, span.end]))
    moments = _period_edges(monitor, period, span)
    edges = _microseconds(moments)

    if not _is_sorted(times):
        # Order inside a period does not matter, and small integers sort in linear time.
        numbers = by_blocks(partial(edges.searchsorted, side="right"), times, dtype=np.uint16)
        positions, offsets = _order(numbers, np.arange(1, len(edges) + 1, dtype=np.uint16))
    else:
        positions, offsets = _order(times, edges)
    local = (moment.astimezone(monitor.zone) for moment in moments[:-1])
    calendar = np.array([(start.day, start.weekday(), start.hour) for start in local], int).reshape(-1, 3)
    calendar *= USUAL_LENGTH[period] <= timedelta(days=1)
    times, lengths = times[positions], np.diff(edges)
    covered = _between_first_and_last(times, offsets) / lengths
    periods = Periods(calendar, lengths / _HOUR, covered, _by_slot(times, offsets, edges))
    return ChunkLayout(positions, offsets, edges[:-1], edges[1:], periods=periods)


def _by_slot(times: np.ndarray, offsets: np.ndarray, edges: np.ndarray) -> np.ndarray:
    counts = np.zeros((len(offsets) - 1, SLOTS), np.int64)
    for own, (first, last), (start, end) in zip(counts, pairwise(offsets), pairwise(edges.tolist()), strict=True):
        for at in range(first, last, _BLOCK):
            own += np.bincount((times[at : min(at + _BLOCK, last)] - start) * SLOTS // (end - start), minlength=SLOTS)
    return counts


def _between_first_and_last(times: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    lengths, filled = np.zeros(len(offsets) - 1), np.diff(offsets) > 0
    lengths[filled] = np.maximum.reduceat(times, offsets[:-1][filled]) - np.minimum.reduceat(
        times, offsets[:-1][filled]
    )
    return lengths


def _period_edges(monitor: Monitor, period: Period, span: Window) -> list[datetime]:
    if (span.end - span.start) / USUAL_LENGTH[period] > MAX_CHUNKS:
        raise DataError(
            f"column {monitor.timestamp!r} runs from {span.start:%Y-%m-%d} to {span.end:%Y-%m-%d}, which is more "
            f"than the limit of {MAX_CHUNKS:,} chunks of one {period}"
        )
    edges = [period_start(span.start, period, monitor.zone)]
    while edges[-1] < span.end:
        edges.append(period_end(edges[-1], period, monitor.zone))
    return edges


def _by_rows(chunking: Chunking, times: np.ndarray, edges: np.ndarray) -> ChunkLayout:
    """Chunks by size or count, cut afresh between each two edges. Where no rows are between two, a chunk is empty."""
    positions, bounds = _order(times, edges)
    cuts = [first + _offsets(chunking, last - first) for first, last in pairwise(bounds.tolist())]
    offsets = np.concatenate([[0], *(layout[1:] for layout in cuts)])
    kept = int(offsets[-1])
    positions = slice(positions.start, positions.start + kept) if isinstance(positions, slice) else positions[:kept]
    times, filled = times[positions], np.diff(offsets) > 0
    starts, ends = (np.repeat(side, [len(layout) - 1 for layout in cuts]) for side in (edges[:-1], edges[1:]))
    starts[filled], ends[filled] = times[offsets[:-1][filled]], times[offsets[1:][filled] - 1]
    return ChunkLayout(positions, offsets, starts, ends)


def _untimed(chunking: Chunking, n_rows: int) -> ChunkLayout:
    offsets = _offsets(chunking, n_rows)
    return ChunkLayout(slice(0, int(offsets[-1])), offsets)


def _offsets(chunking: Chunking, n_rows: int) -> np.ndarray:
    if chunking.size is None:
        count = max(1, min(chunking.count or 1, n_rows))
    elif chunking.remainder == "keep":
        count = max(1, -(-n_rows // chunking.size))
    else:
        count = max(1, n_rows // chunking.size)
    if count > MAX_CHUNKS:
        raise DataError(f"{n_rows:,} rows would make {count:,} chunks; the limit is {MAX_CHUNKS:,}. Use larger chunks")
    if chunking.size is None:
        return np.arange(count + 1) * n_rows // count
    end = n_rows - n_rows % chunking.size if chunking.remainder == "drop" else n_rows
    return np.append(np.arange(count) * chunking.size, end)


def _order(keys: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray | slice, np.ndarray]:
    """The rows from the first edge to the last in stable order of their keys, and where each edge falls among them."""
    order = None if _is_sorted(keys) else np.argsort(keys, kind="stable")
    offsets = np.searchsorted(keys, edges, sorter=order)
    inside = slice(int(offsets[0]), int(offsets[-1]))
    return inside if order is None else narrowed(order[inside], len(keys)), offsets - offsets[0]


def _is_sorted(keys: np.ndarray) -> bool:
    return bool((keys[1:] >= keys[:-1]).all())


def _moment(since_epoch: int) -> datetime:
    return _EPOCH + int(since_epoch) * _MICROSECOND


def _microseconds(moments: list[datetime]) -> np.ndarray:
    return np.array(list(map(microseconds, moments)))
