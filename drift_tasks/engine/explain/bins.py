"""A sample's columns in the few bins that causes are worked out on."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import ndtr

from drift_tasks.config import Monitor
from drift_tasks.engine.categorical import CategoricalProfile
from drift_tasks.engine.chunks.decoding import Categories, commonest_first, positions_in
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.numeric import NumericProfile
from drift_tasks.errors import DataError
from drift_tasks.timestamps import parse_timestamps

# Even steps of a normal score, so that the tails are fine: that is where a shift takes the rows.
_RANKS = np.concatenate([[0], ndtr(np.linspace(-2.8, 2.8, 17)), [1]])
_LEVELS = 120
_TIED = 0.05

TIME_OF_DAY = "the time of day"
"""It goes with other columns as a column does."""
_HOUR = 3_600_000_000

Profile = NumericProfile | CategoricalProfile


@dataclass(frozen=True)
class Bins:
    """Numbers have a bin up to each mark and one above; levels have one for each mark, and one for all others.

    The last bin is for missing values.
    """

    marks: np.ndarray
    """Rising numbers, or the keys of levels."""

    @classmethod
    def of(cls, column: np.ndarray | Categories, ranks: np.ndarray = _RANKS) -> Bins:
        if isinstance(column, Categories):
            return cls(column.keys[commonest_first(column)[0][:_LEVELS]])
        values = np.sort(column[np.isfinite(column)])
        return cls.of_profile(NumericProfile.of([values], len(values), len(values)), ranks)

    @classmethod
    def of_profile(cls, profile: Profile, ranks: np.ndarray = _RANKS) -> Bins:
        if isinstance(profile, CategoricalProfile):
            return cls(profile.keys[:_LEVELS])
        if not profile.n:
            return cls(np.zeros(0))
        alone = np.append(profile.values[profile.counts >= _TIED * profile.n], profile.values[0])
        return cls(np.unique(np.concatenate([profile.quantile(ranks), alone[:-1], np.nextafter(alone, -np.inf)])))

    @property
    def is_ordered(self) -> bool:
        return self.marks.dtype.kind == "f"

    @property
    def size(self) -> int:
        return len(self.marks) + 2

    def place(self, column: np.ndarray | Categories) -> np.ndarray:
        if isinstance(column, Categories):
            return np.append(positions_in(column.keys, self.marks), [self.size - 1]).astype(np.intp)[column.codes]
        places = (self.marks[:, None] < column).sum(axis=0, dtype=np.uint8)  # so few marks are faster than a search
        places[~np.isfinite(column)] = self.size - 1
        return places.astype(np.intp)

    def count(self, profile: Profile) -> np.ndarray:
        """The profile's rows in each bin."""
        if isinstance(profile, CategoricalProfile):
            places = positions_in(profile.keys, self.marks)
        else:
            places = self.marks.searchsorted(profile.values)
        return np.append(np.bincount(places, profile.counts, self.size - 1), profile.n_rows - profile.n)


def mark_of(profile: Profile) -> int:
    """Tells a column's profile from one that has taken its place."""
    values = profile.keys if isinstance(profile, CategoricalProfile) else profile.values
    return crc32(values[:: len(values) // 64 + 1].tobytes(), profile.n % 2**32)


class BinnedRows:
    """Some rows, whose columns are read and binned once."""

    def __init__(self, rows: Rows, bins: dict[str, Bins]) -> None:
        self.rows, self.bins = rows, bins
        self._columns: dict[str, np.ndarray | Categories] = {}
        self._places: dict[str, np.ndarray] = {}
        self.order: np.ndarray | None = None
        """What puts the rows in the order of their times, once `add_hours` has read those."""

    def __len__(self) -> int:
        return len(self.rows)

    def add_hours(self, monitor: Monitor) -> np.ndarray | None:
        """Each row's hours since 1970 on the clock of the stored times, if it has a time. Gives it a TIME_OF_DAY."""
        name = monitor.timestamp
        if not (name and name in self.rows.columns.types):
            return None
        raw = self.rows.columns.raw(name).take(np.r_[self.rows.positions])
        times = parse_timestamps(raw, name, monitor.timezone, monitor.timestamp_format)
        clock = pc.local_timestamp(times.cast(pa.timestamp("us", stored_zone(monitor)))).cast(pa.int64()).to_numpy()
        self.order, hours = np.argsort(clock, kind="stable"), clock // _HOUR
        self._columns[TIME_OF_DAY] = hours % 24.0
        return hours.astype(float)

    def has(self, name: str) -> bool:
        """Whether the column is there and can be read. If not, its measurements say why."""
        try:
            self.column(name)
        except DataError:
            return False
        return True

    def column(self, name: str) -> np.ndarray | Categories:
        if name not in self._columns:
            is_number = self.rows.roles.kinds.get(name) == "continuous"
            self._columns[name] = self.rows.numbers(name) if is_number else self.rows.categories(name)
        return self._columns[name]

    def numbers(self, name: str) -> np.ndarray:
        column = self.column(name)
        assert isinstance(column, np.ndarray)
        return column

    def places(self, name: str) -> np.ndarray:
        """Each row's bin."""
        if name not in self._places:
            self._places[name] = self.bins[name].place(self.column(name))
        return self._places[name]


def stored_zone(monitor: Monitor) -> str:
    if (monitor.timestamp_format or "").startswith("epoch_"):
        return "UTC"
    return (monitor.source and monitor.source.timezone) or monitor.timezone


def crossed(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """How often each pair of bins occurs."""
    return np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)
