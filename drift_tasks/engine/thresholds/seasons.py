"""How a check follows the calendar. Of a few plain patterns, the one that best foretells each chunk from the rest."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.noise import Numbers

_CLEARLY_BETTER, _BEYOND_SAMPLING = 0.8, 7


# Each gives a chunk's slot from its day of the month, weekday and hour. Simpler ones come first.
_PATTERNS: dict[str, Callable[..., np.ndarray]] = {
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
    """Of values on the scale where their noise is normal."""

    pattern: str
    usual: float
    shifts: np.ndarray
    """For each slot, its usual value less `usual`."""
    held_out: np.ndarray
    """For each reference chunk, the shift that the others give it."""

    @classmethod
    def of(cls, reference: Rows, values: np.ndarray, sampling_sd: float = 0.0) -> Season | None:
        """None if no pattern is clearly better than none."""
        known = np.isfinite(values)
        if not reference.periods or not known.any() or np.ptp(values[known]) <= _BEYOND_SAMPLING * sampling_sd:
            return None
        calendar, usual = reference.periods.calendar[reference.index], float(np.median(values[known]))
        best, least, tried = None, abs(values - usual)[known].mean(), {bytes(len(values))}
        for pattern, slots_of in _PATTERNS.items():
            slots = slots_of(*calendar.T)
            if (parting := np.unique(slots, return_inverse=True)[1].astype(np.uint8).tobytes()) in tried:
                continue
            tried.add(parting)
            shifts, held_out = np.zeros(_SLOTS), np.zeros(len(values))
            for slot in np.flatnonzero(np.bincount(slots[known]) > 1):
                own = known & (slots == slot)
                shifts[slot], held_out[own] = (
                    np.median(values[own]) - usual,
                    _medians_of_the_others(values[own]) - usual,
                )
            if (error := abs(values - usual - held_out)[known].mean()) < _CLEARLY_BETTER * least:
                best, least = cls(pattern, usual, shifts, held_out), error
        return best

    def shifts_of(self, rows: Rows) -> Numbers:
        if rows.is_reference:
            return self.held_out
        return self.shifts[_PATTERNS[self.pattern](*rows.periods.calendar[rows.index].T)] if rows.periods else 0.0


def _medians_of_the_others(values: np.ndarray) -> np.ndarray:
    ordered, ranks = np.sort(values), np.argsort(np.argsort(values))
    low, high = (len(values) - 2) // 2, (len(values) - 1) // 2
    return (ordered[low + (ranks <= low)] + ordered[high + (ranks <= high)]) / 2
