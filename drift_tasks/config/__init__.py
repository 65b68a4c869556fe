"""What to watch. Light enough for DAG parsing: no numeric library is imported here."""

from drift_tasks.config.monitor import Monitor
from drift_tasks.config.periods import Window
from drift_tasks.config.source import Source

__all__ = ["Monitor", "Source", "Window"]
