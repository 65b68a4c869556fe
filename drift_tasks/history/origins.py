"""Where a monitor is declared. That keeps a second one from using its name, and shows when it is gone."""

import socket
from pathlib import Path
from typing import Any, NamedTuple

from drift_tasks.config import Monitor
from drift_tasks.config.monitor import short_hash
from drift_tasks.errors import ConfigError


class Origin(NamedTuple):
    file: str
    """Its YAML file, or else its DAG file."""
    is_yaml: bool
    source: str
    host: str
    bundle: str | None = None
    """Airflow's bundle of DAG files. Each of its versions may be in a folder of its own."""
    bundle_folder: str | None = None

    @classmethod
    def of(cls, monitor: Monitor, dag_file: str | None = None, *bundle: Any) -> Origin | None:
        if not (monitor.source and (file := monitor.file or dag_file)):
            return None
        source = short_hash(monitor.source.identity())
        return cls(str(Path(file).resolve()), bool(monitor.file), source, socket.gethostname(), *bundle)


def owner_after(known: Origin | None, new: Origin, monitor: Monitor) -> Origin:
    """The origin to remember, once this monitor has run. Refuses it if its name is another monitor's."""
    if known is None:
        return new
    file = Path(known.file)
    if known.bundle_folder and known.bundle == new.bundle and file.is_relative_to(known.bundle_folder):
        file = Path(str(new.bundle_folder), file.relative_to(known.bundle_folder))
    if file != Path(new.file) and _declares_another(file, known, new, monitor):
        raise ConfigError(
            f"two monitors are named {monitor.name!r}, and would overwrite each other's history: "
            f"{file} and {new.file}. Rename one, or remove the one that is not in use."
        )
    return known if known.bundle and not new.bundle else new


def _declares_another(file: Path, known: Origin, new: Origin, monitor: Monitor) -> bool:
    try:
        if not known.is_yaml:
            return known.source != new.source and str(monitor.name) in file.read_text(errors="replace")
        other = Monitor.from_yaml(file)
    except ConfigError, OSError:
        return False
    return other.name == monitor.name and _meaning(other) != _meaning(monitor)


def _meaning(monitor: Monitor) -> list[Any]:
    """An exact copy that reads the same files is the same monitor."""
    return [monitor.model_dump(), [Path(one.location).resolve() for one in monitor.sources if one and one.path]]
