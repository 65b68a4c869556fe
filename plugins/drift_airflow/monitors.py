"""Finds the monitor that a DAG file names."""

import inspect
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from types import FrameType

from airflow.sdk import Asset

from drift_tasks.config import Monitor
from drift_tasks.config.schedule import last_window
from drift_tasks.errors import ConfigError

MonitorLike = Monitor | str | PathLike[str]


def load_monitor(monitor: MonitorLike, file: str | None = None) -> Monitor:
    return monitor if isinstance(monitor, Monitor) else Monitor.from_yaml(beside_dag_file(monitor, file))


def check_schedulable(monitor: Monitor) -> None:
    """Refuse what Airflow would only stumble over once the DAG is half built, or never run."""
    monitor.require_pipeline_settings()
    last_window(monitor, datetime.now(UTC))  # raises for a cron line that never fires
    if monitor.alerts.asset:
        try:
            Asset(monitor.alerts.asset)
        except ValueError as error:
            raise ConfigError(f"alerts.asset: {error}") from None


def beside_dag_file(path: str | PathLike[str], file: str | None = None) -> Path:
    """A relative path starts at the DAG file, since each of Airflow's processes has its own working folder."""
    return Path(file or dag_file()).parent / Path(path).expanduser()


def dag_file() -> Path:
    return Path(dag_frame().f_code.co_filename).absolute()


def dag_frame() -> FrameType:
    """The code that called into this package."""
    frame = inspect.currentframe()
    assert frame
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("drift_airflow", "airflow"):
        frame = frame.f_back
    return frame
