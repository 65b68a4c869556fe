"""One DAG for each YAML file in a folder."""

import logging
import re
import textwrap
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, get_parsing_context

from drift_airflow.channels import Callbacks
from drift_airflow.factory import dag_id_of, empty_dag, monitor_dag
from drift_airflow.monitors import beside_dag_file, check_schedulable
from drift_airflow.names import claim_name
from drift_airflow.operators.base import DriftTask
from drift_airflow.operators.teardown import DriftCleanUpOperator
from drift_tasks.config import Monitor
from drift_tasks.config.schedule import last_window
from drift_tasks.config.yaml_file import read_yaml, readable_parts
from drift_tasks.errors import ConfigError

log = logging.getLogger(__name__)

INVALID_TAG = "invalid"


class InvalidMonitorOperator(DriftTask):
    """Fails with what is wrong in a monitor's file."""

    def __init__(self, *, problems: list[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.problems = problems

    def work(self, context: Any) -> None:
        raise ConfigError(*self.problems)


def drift_dags(
    folder: str | PathLike[str],
    *,
    on_drift_callback: Callbacks = None,
    on_failure_callback: Callbacks = None,
    fan_out: int = 1,
    **dag_arguments: Any,
) -> dict[str, DAG]:
    """`drift_dag` for each .yaml and .yml file in or below the folder, by DAG id.

    An error that escaped would take every DAG of the calling file down. So a file that cannot be used gets
    a DAG tagged `invalid`, which fails with the reason.

    Every task parses its DAG file again. There, only the task's own DAG is built.
    """
    if "dag_id" in dag_arguments:
        raise ConfigError("drift_dags takes no dag_id: each DAG is named after its monitor")
    monitors, invalid = _read_folder(beside_dag_file(folder))
    taken = set(monitors)
    for name, monitor in list(monitors.items()):
        try:
            claim_name(monitor, dag_id_of(monitor))
        except ConfigError as error:
            invalid[Path(str(monitors.pop(name).file))] = error
    stand_ins = {}
    for file, problem in invalid.items():
        monitor, is_name_guessed = _salvage(file, taken)
        taken.add(str(monitor.name))
        monitors[str(monitor.name)], stand_ins[monitor.name] = monitor, (problem, is_name_guessed)

    dags = {}
    for monitor in monitors.values():
        dag_id = dag_id_of(monitor)
        if get_parsing_context().dag_id not in (None, dag_id):
            continue
        if monitor.name in stand_ins:
            log.error("The DAG %s will fail. %s", dag_id, stand_ins[monitor.name][0])
            callbacks = on_failure_callback or on_drift_callback
            dags[dag_id] = _failing_dag(monitor, *stand_ins[monitor.name], callbacks, dag_arguments)
        else:
            dags[dag_id] = monitor_dag(monitor, on_drift_callback, on_failure_callback, fan_out, dag_arguments)
    return dags


def _read_folder(folder: Path) -> tuple[dict[str, Monitor], dict[Path, ConfigError]]:
    """The monitors by name, and the files that are invalid."""
    if not folder.is_dir():
        raise ConfigError(f"there is no folder {folder}")
    read, invalid = {}, {}
    for file in sorted(folder.rglob("*")):
        # Editors and Kubernetes keep copies under hidden names.
        hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
        if file.suffix.lower() in (".yaml", ".yml") and not hidden:
            try:
                monitor = Monitor.from_yaml(file)
                check_schedulable(monitor)
                read[file] = monitor
            except Exception as error:
                problems = getattr(error, "problems", [f"{type(error).__name__}: {error}"])
                invalid[file] = ConfigError(
                    *(text if file.name in text else f"{file.name}: {text}" for text in problems)
                )
    if not (read or invalid):
        log.warning("There is no .yaml or .yml file in %s.", folder)

    owners: dict[str, Path] = {}
    # Of two files with one name, the file that is called after it is the original and the other a copy.
    for file in sorted(read, key=lambda file: file.stem != read[file].name):
        name = str(read[file].name)
        if owners.setdefault(name, file) != file:
            owner = owners[name].relative_to(folder)
            invalid[file] = ConfigError(f"{file.relative_to(folder)}: the name {name!r} is already used by {owner}")
    return {name: read[file] for name, file in owners.items()}, invalid


def _salvage(file: Path, taken: Collection[str]) -> tuple[Monitor, bool]:
    """What can still be read of a file, so that a monitor with a typo keeps its DAG, schedule and channels.

    Also whether its name had to be made up.
    """
    kept: dict[str, Any] = {}
    written = readable_parts(file)
    with suppress(Exception):
        written = read_yaml(file)
    for key in written.keys() & {"name", "schedule", "timezone", "delay", "alerts"}:
        with suppress(Exception):
            alone = Monitor(**{key: written[key]})
            last_window(alone, datetime.now(UTC))  # a schedule that never fires would never report
            kept[key] = getattr(alone, key)
    name = kept.get("name")
    if not name or name in taken:
        name = re.sub(r"[^A-Za-z0-9_]", "_", file.stem)[:80] if not name else f"{name[:80]}_invalid"
    candidates = (f"{name}_{number}" if number > 1 else name for number in range(1, len(taken) + 2))
    name = next(one for one in candidates if one not in taken)
    return Monitor(**kept | {"name": name}), name != kept.get("name")


def _failing_dag(
    monitor: Monitor, error: ConfigError, is_name_guessed: bool, callbacks: Callbacks, dag_arguments: dict[str, Any]
) -> DAG:
    described = {
        "dag_display_name": f"{dag_id_of(monitor)} (invalid)",
        "description": f"Invalid monitor: {error.problems[0]}"[:500],
        "doc_md": f"This monitor's file is invalid.\n\n{textwrap.indent(str(error), '    ')}",
        "tags": [INVALID_TAG, *dag_arguments.get("tags", ())],
    }
    with empty_dag(monitor, **dag_arguments | described) as dag:
        fail = InvalidMonitorOperator(task_id="extract", monitor=monitor, problems=error.problems)
        clean_up = DriftCleanUpOperator(task_id="clean_up", monitor=monitor, on_broken_callback=callbacks)
        clean_up.is_name_guessed = is_name_guessed
        fail >> clean_up
    return dag
