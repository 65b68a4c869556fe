"""Where this Airflow installation keeps history and staged data: the `[drift]` options and one connection."""

import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from airflow.sdk import Connection, conf
from airflow.sdk.exceptions import AirflowNotFoundException

from drift_airflow.connections import AirflowConnections
from drift_tasks.errors import ConfigError

if TYPE_CHECKING:
    from sqlalchemy import URL

HISTORY_CONN_ID = "drift_history"


def history_url() -> "URL":
    """The connection `drift_history`, else a SQLite file in `[drift] folder`."""
    from sqlalchemy import URL

    # Airflow says "not found" also when its secrets backend is down. That must not start a second history.
    mark = folder() / "history-is-in-a-connection"
    try:
        Connection.get(HISTORY_CONN_ID)
    except AirflowNotFoundException:
        if mark.exists():
            raise ConnectionError(
                f"Airflow does not find the connection {HISTORY_CONN_ID}, which has held the history. "
                f"To start a new history in a SQLite file, delete {mark}."
            ) from None
        return URL.create("sqlite", database=str(folder() / "history.db"))
    with suppress(OSError):  # where nothing can be written, no SQLite file can either
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
    return AirflowConnections().sql_url(HISTORY_CONN_ID)


def staging_url() -> str:
    return _option("staging_url") or str(folder() / "staging")


def staging_conn_id() -> str | None:
    return _option("staging_conn_id")


def refuse_unshared_files(history: "URL", staging: str | None = None) -> None:
    """Refuse local files where each worker would have its own copy."""
    if conf.getboolean("drift", "shared_disk", fallback=False) or not (executor := _remote_executor()):
        return
    problems = []
    if history.get_backend_name() == "sqlite":
        problems.append(
            f"history is the SQLite file {history.database}, but {executor} runs tasks on several machines. "
            f"Create a Postgres connection named {HISTORY_CONN_ID}."
        )
    if staging and staging.rpartition("://")[0] in ("", "file", "local"):
        problems.append(
            f"staging is the local folder {staging}, but {executor} runs tasks on several machines. "
            "Set [drift] staging_url to an object store or, if all workers mount that folder, "
            "[drift] shared_disk to True."
        )
    if problems:
        raise ConfigError(*problems)


def file_id(history: "URL") -> str | None:
    """Tells this machine's SQLite history from another's. Several schedulers with LocalExecutor would each have one."""
    if history.get_backend_name() != "sqlite" or conf.getboolean("drift", "shared_disk", fallback=False):
        return None
    mark = folder() / "id"
    with suppress(OSError):
        mark.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            mark.symlink_to(uuid.uuid4().hex)  # unlike a file, it cannot be seen half written
        return str(mark.readlink())
    return None


def _remote_executor() -> str | None:
    # A Kubernetes task pod is told that its executor is the local one.
    if os.environ.get("AIRFLOW_IS_K8S_EXECUTOR_POD"):
        return "KubernetesExecutor"
    executors = conf.get_mandatory_value("core", "executor").replace(";", ",").split(",")
    return next((name.strip() for name in executors if not name.strip().endswith("LocalExecutor")), None)


def folder() -> Path:
    default = Path(os.environ.get("AIRFLOW_HOME", "~/airflow")) / "drift"
    return Path(_option("folder") or default).expanduser().absolute()


def _option(name: str) -> str | None:
    return conf.get("drift", name, fallback=None) or None
