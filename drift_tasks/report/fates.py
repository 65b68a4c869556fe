"""What has become of a monitor's declaration. No run tells history that a file was broken or deleted."""

import socket
from pathlib import Path
from typing import Any, Literal, NamedTuple

from drift_tasks.config import Monitor
from drift_tasks.errors import ConfigError
from drift_tasks.history.origins import Origin


class Fate(NamedTuple):
    kind: Literal["broken", "removed"]
    why: str


def fate_of_file(monitor: Any) -> Fate | None:
    """For a row of `queries.monitors`. None if its file is sound, or cannot be seen from here."""
    origin = Origin(**monitor.origin) if monitor.origin else None
    if not (origin and origin.is_yaml and origin.host == socket.gethostname()):
        return None
    file = Path(origin.file)
    try:
        if not file.parent.is_dir():  # as when a deployment has moved on to another checkout
            return None
        if not file.exists():
            return Fate("removed", f"Its file {file.name} is gone.")
        file.open().close()
        declared = Monitor.from_yaml(file)
        declared.require_pipeline_settings()
    except OSError:
        return None
    except ConfigError as error:
        return Fate("broken", str(error))
    return Fate("removed", f"{file.name} now declares {declared.name}.") if declared.name != monitor.name else None
