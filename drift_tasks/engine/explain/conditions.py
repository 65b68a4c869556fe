"""The conditions that a slice is made of, in words and in SQL."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from drift_tasks.config import Monitor
from drift_tasks.engine.chunks import privacy
from drift_tasks.engine.chunks.decoding import Categories, commonest_first, family
from drift_tasks.engine.explain.bins import TIME_OF_DAY, BinnedRows, stored_zone
from drift_tasks.engine.wording import label

_STEPS, _LEVELS, _NAMED_LEVELS = 24, 250, 4
_EPOCH_UNITS = {"epoch_s": 1, "epoch_ms": 10**3, "epoch_us": 10**6, "epoch_ns": 10**9}


def _number(value: float) -> str:
    return repr(value).removesuffix(".0")


@dataclass(frozen=True, eq=False)
class Axis:
    """Something that conditions can be put on: a column, the time of day, or the time."""

    name: str
    sql: str
    codes: np.ndarray
    """Each row's step or level. The last code is for a missing value, and the one before for unnamed levels."""
    size: int

    def without_missing(self) -> Axis:
        """The same, but that no condition can pick the rows without a value."""
        return replace(self, codes=np.minimum(self.codes, self.size - 2))


@dataclass(frozen=True, eq=False)
class Numbers(Axis):
    values: np.ndarray
    starts: np.ndarray
    """The least value of each step."""
    in_words: Callable[[float], str] = _number
    in_sql: Callable[[float], str] = _number
    is_time: bool = False


@dataclass(frozen=True, eq=False)
class Levels(Axis):
    levels: list[str]
    family: str


@dataclass(frozen=True)
class Missing:
    axis: Axis

    def rows(self) -> np.ndarray:
        return self.axis.codes == self.axis.size - 1

    def words(self) -> str:
        return f"{self.axis.name} is missing"

    def sql(self) -> str:
        return f"{self.axis.sql} IS NULL"


@dataclass(frozen=True)
class Among:
    axis: Levels
    codes: tuple[int, ...]

    def rows(self) -> np.ndarray:
        return np.isin(np.arange(self.axis.size), self.codes)[self.axis.codes]

    def words(self) -> str:
        named = [label(level) if self.axis.family == "text" else level for level in self._levels[:_NAMED_LEVELS]]
        named += [f"{len(self.codes) - len(named)} more"] * (len(self.codes) > len(named))
        return f"{self.axis.name} is {' or '.join(filter(None, [', '.join(named[:-1]), named[-1]]))}"

    def sql(self) -> str:
        values = ", ".join(_text(level) if self.axis.family == "text" else level.upper() for level in self._levels)
        return f"{self.axis.sql} = {values}" if len(self.codes) == 1 else f"{self.axis.sql} IN ({values})"

    @property
    def _levels(self) -> list[str]:
        levels = [self.axis.levels[code] for code in self.codes]
        return sorted(levels, key=float) if self.axis.family == "number" else sorted(levels)


@dataclass(frozen=True)
class Between:
    """From `low`, and under `high`. One of them may be infinite."""

    axis: Numbers
    low: float
    high: float

    def rows(self) -> np.ndarray:
        return (self.axis.values >= self.low) & (self.axis.values < self.high)

    def words(self) -> str:
        name, spell = self.axis.name, self.axis.in_words
        if self.low == -np.inf:
            return f"{name} is {'before' if self.axis.is_time else 'under'} {spell(self.high)}"
        if self.high == np.inf:
            return f"{name} is {spell(self.low)} or {'later' if self.axis.is_time else 'more'}"
        return f"{name} is from {spell(self.low)} to {'' if self.axis.is_time else 'under '}{spell(self.high)}"

    def sql(self) -> str:
        sides = ((">=", self.low), ("<", self.high))
        return " AND ".join(f"{self.axis.sql} {sign} {self.axis.in_sql(at)}" for sign, at in sides if np.isfinite(at))


Condition = Missing | Among | Between


def axes_of(monitor: Monitor, sample: BinnedRows, names: list[str], hours: np.ndarray | None) -> Iterator[Axis]:
    """Those of these columns and of the timestamp. A personal column has none."""
    for name in names:
        if name not in sample.rows.roles.personal:
            column = sample.column(name)
            if isinstance(column, Categories):
                yield _levels(name, column, family(sample.rows.columns.types[name]))
            else:
                yield Numbers(name, _identifier(name), *_steps(np.where(np.isfinite(column), column, np.nan)))
    if hours is not None:
        yield from _times(monitor, hours, sample.rows.columns.holds_instants(str(monitor.timestamp)))


def _levels(name: str, column: Categories, kind: str) -> Levels:
    order, counts = commonest_first(column)
    found = zip(order[:_LEVELS].tolist(), column.levels.take(order[:_LEVELS]).to_pylist(), counts, strict=False)
    named = {
        code: level
        for code, level, count in found
        if privacy.name_of(level, 0) == level and privacy.is_shared(count, len(order)) and _can_be_typed(level, kind)
    }
    codes = np.full(len(column.levels) + 1, len(named))
    codes[list(named)], codes[-1] = np.arange(len(named)), len(named) + 1
    return Levels(name, _identifier(name), codes[column.codes], len(named) + 2, list(named.values()), kind)


def _can_be_typed(level: str, kind: str) -> bool:
    """Some databases take a backslash for an escape, so a value could end its own quotes."""
    return level.isprintable() and "\\" not in level and (kind != "number" or "inf" not in level)


def _steps(values: np.ndarray) -> tuple[np.ndarray, int, np.ndarray, np.ndarray]:
    some = np.sort(values[:: len(values) // 2_000 + 1])
    some = some[~np.isnan(some)]
    starts = np.unique(some)
    if len(starts) > _STEPS:
        ranks = np.concatenate([np.arange(_STEPS) / _STEPS, [0.015, 0.985]])
        starts = np.unique(some[(ranks * len(some)).astype(int)])
    codes = np.where(np.isnan(values), len(starts) + 1, starts[1:].searchsorted(values, "right"))
    return codes, len(starts) + 2, values, starts


def _times(monitor: Monitor, hours: np.ndarray, are_instants: bool) -> Iterator[Numbers]:
    """In whole hours, on the clock of the stored times. The words name its zone if that is not the monitor's."""
    column, zone = _identifier(str(monitor.timestamp)), stored_zone(monitor)
    unit, suffix = _EPOCH_UNITS.get(monitor.timestamp_format or ""), "" if zone == monitor.timezone else f" {zone}"
    moment = f"CAST({column}{f' AT TIME ZONE {_text(zone)}' if are_instants else ''} AS TIMESTAMP)"
    of_day = f"MOD(FLOOR({column} / {3600 * unit}), 24)" if unit else f"EXTRACT(HOUR FROM {moment})"
    yield Numbers(TIME_OF_DAY, of_day, *_steps(hours % 24), lambda hour: f"{hour:02.0f}:00{suffix}", is_time=True)
    if np.ptp(hours) >= 24:

        def spelled(hour: float) -> str:
            return f"{datetime(1970, 1, 1) + timedelta(hours=hour):%Y-%m-%d %H:%M}"

        def in_sql(hour: float) -> str:
            return str(int(hour) * 3600 * unit) if unit else f"TIMESTAMP '{spelled(hour)}:00'"

        steps = _steps(hours)
        yield Numbers("the time", column if unit else moment, *steps, lambda at: spelled(at) + suffix, in_sql, True)


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"
