"""Signs that the data is broken."""

from drift_tasks.config import Monitor
from drift_tasks.engine.records import SIGNS


def defaults(monitor: Monitor) -> list[str]:
    """Those that run without being asked for."""
    return [*SIGNS, "duplicate_rate", *(["row_count", "time_coverage"] if monitor.chunking.period else [])]
