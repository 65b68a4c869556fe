"""How volume follows the calendar. Of a few plain patterns, the one that best foretells each chunk from the others."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_CLEARLY_BETTER = 0.8
OFFSET = 10  # keeps the logarithms of small counts steady

# Each gives a chunk's slot from its day of the month, weekday and hour. Simpler ones come first.
_PATTERNS: dict[str, Callable[..., np.ndarray]] = {
    "none": lambda day, weekday, hour: 0 * day,
    "first of the month": lambda day, weekday, hour: 1 * (day == 1),
    "weekend": lambda day, weekday, hour: 1 * (weekday >= 5),
    "weekday": lambda day, weekday, hour: weekday,
    "weekday and first of the month": lambda day, weekday, hour: np.where(day == 1, 7, weekday),
    "hour": lambda day, weekday, hour: hour,
    "hour and weekend": lambda day, weekday, hour: hour + 24 * (weekday >= 5),
    "hour and weekday": lambda day, weekday, hour: hour + 24 * weekday,
}
_SLOTS = 7 * 24


@dataclass(frozen=True)
class Season:
    pattern: str
    usual: float
    factors: np.ndarray
    """For each slot, its usual volume over `usual`."""
    held_out: np.ndarray
    """For each reference chunk, the factor that the others give it."""

    @classmethod
    def of(cls, calendar: np.ndarray, counts: np.ndarray) -> "Season":
        best, least = None, np.inf
        for pattern in _PATTERNS:
            season = cls._following(pattern, calendar, counts)
            error = abs(np.log((counts + OFFSET) / (season.usual * season.held_out + OFFSET))).mean()
            if error < _CLEARLY_BETTER * least:
                best, least = season, error
        assert best
        return best

    @classmethod
    def _following(cls, pattern: str, calendar: np.ndarray, counts: np.ndarray) -> "Season":
        slots, usual = _PATTERNS[pattern](*calendar.T), max(float(np.median(counts)), 1)
        factors, held_out = np.ones(_SLOTS), np.ones(len(counts))
        for slot in np.flatnonzero(np.bincount(slots) > 1) if slots.any() else ():
            own = np.maximum(counts[slots == slot], 1) / usual
            factors[slot], held_out[slots == slot] = np.median(own), _medians_of_the_others(own)
        return cls(pattern, usual, factors, held_out)

    def factors_of(self, calendar: np.ndarray) -> np.ndarray:
        return self.factors[_PATTERNS[self.pattern](*calendar.T)]


def _medians_of_the_others(values: np.ndarray) -> np.ndarray:
    ordered, ranks = np.sort(values), np.argsort(np.argsort(values))
    low, high = (len(values) - 2) // 2, (len(values) - 1) // 2
    return (ordered[low + (ranks <= low)] + ordered[high + (ranks <= high)]) / 2
