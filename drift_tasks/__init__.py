"""Drift monitoring without Airflow: `Monitor(...).fit(reference).score(analysis)`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from drift_tasks.config import Monitor
    from drift_tasks.engine.baseline import Baseline
    from drift_tasks.engine.results import Results
    from drift_tasks.errors import ConfigError, DataError, DriftError

__all__ = ["Baseline", "ConfigError", "DataError", "DriftError", "Monitor", "Results"]

_HOMES = {"Monitor": "config", "Baseline": "engine.baseline", "Results": "engine.results"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that parsing a DAG imports no numeric library.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'errors')}"), name)
