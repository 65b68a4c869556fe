"""Keeps two monitors from having one name. Of two DAGs with one id, Airflow would silently run either."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from airflow.sdk import conf, get_parsing_context

from drift_airflow import settings
from drift_airflow.monitors import dag_file, dag_frame
from drift_tasks.config import Monitor
from drift_tasks.errors import ConfigError

_CLAIM_SECONDS = 900  # a DAG file that is not parsed for so long is no longer in use


class _Claim(NamedTuple):
    file: str
    """The monitor's YAML file, or else the DAG file."""
    settings: str
    """Tells apart the monitors that have no file of their own."""
    dag_id: str
    dag_file: str
    dag_file_time: float


def claim_name(monitor: Monitor, dag_id: str) -> None:
    """Refuse the monitor if this DAG file, or another that this machine parses, has given its name to another."""
    file = dag_file()
    if not file.is_file():
        return
    own_file, settings_hash = (monitor.file.resolve(), "") if monitor.file else (file, monitor.settings_hash)
    claim = _Claim(str(own_file), settings_hash, dag_id, str(file), file.stat().st_mtime)
    # Each parse of a DAG file has globals of its own, and each file a process of its own.
    _refuse_rival(
        monitor, claim, dag_frame().f_globals.setdefault("__drift_names__", {}).setdefault(monitor.name, claim)
    )
    if not file.is_relative_to(Path(conf.get_mandatory_value("core", "dags_folder")).expanduser()):
        return  # the folder of a versioned bundle is another for each version
    record = settings.folder() / "names" / str(monitor.name)
    known = _standing_claim(record, monitor)
    if known and known.dag_file != claim.dag_file:
        _refuse_rival(monitor, claim, known)
    elif _is_dag_processor():
        with suppress(OSError):  # runs check again, in history
            record.parent.mkdir(parents=True, exist_ok=True)
            record.touch() if known == claim else record.write_text(json.dumps(claim))


def _refuse_rival(monitor: Monitor, claim: _Claim, other: _Claim) -> None:
    is_same = claim.settings == other.settings and (bool(claim.settings) or claim.file == other.file)
    if not is_same or (claim.dag_id == other.dag_id and claim.dag_file != other.dag_file):
        first, second = (
            f"{one.file} (by {one.dag_file})" if one.file != one.dag_file else one.file for one in (other, claim)
        )
        raise ConfigError(
            f"the name {monitor.name!r} is declared twice: in {first} and in {second}. Rename or remove one."
        )


def _standing_claim(record: Path, monitor: Monitor) -> _Claim | None:
    with suppress(OSError, ValueError, TypeError):
        claim = _Claim(*json.loads(record.read_text()))
        is_fresh = time.time() - record.stat().st_mtime < _CLAIM_SECONDS
        if is_fresh and Path(claim.dag_file).stat().st_mtime == claim.dag_file_time:
            is_own = claim.settings or claim.dag_file == str(dag_file())
            return claim if is_own or Monitor.from_yaml(claim.file).name == monitor.name else None
    return None


def _is_dag_processor() -> bool:
    return os.environ.get("_AIRFLOW_PROCESS_CONTEXT") == "client" and get_parsing_context().dag_id is None
