"""Signs that the data is broken."""

from drift_tasks.config import Monitor

_OF_NUMBERS = ("far_rate", "zero_rate", "repeat_rate", "round_rate", "extra_digits_rate", "new_code_rate", "magnitude")


def defaults(monitor: Monitor) -> list[str]:
    """Those that run without being asked for."""
    of_periods = ["row_count", "time_coverage", "time_gap"] if monitor.chunking.period else []
    return [*_OF_NUMBERS, "lost_rate", "level_share", "association", "duplicate_rate", *of_periods]
