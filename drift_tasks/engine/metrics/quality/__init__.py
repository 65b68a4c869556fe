"""Signs that the data is broken."""

from drift_tasks.config import Monitor

_OF_VALUES = ("far_rate", "zero_rate", "repeat_rate", "new_code_rate", "lost_negatives_rate")
_OF_DIGITS = ("round_rate", "extra_digits_rate", "magnitude")
_OF_LEVELS = ("lost_rate", "level_share")


def defaults(monitor: Monitor) -> list[str]:
    """Those that run without being asked for."""
    of_periods = ["row_count", "time_coverage", "time_gap"] if monitor.chunking.period else []
    return [*_OF_VALUES, *_OF_DIGITS, *_OF_LEVELS, "association", "duplicate_rate", *of_periods]
