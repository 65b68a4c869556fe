"""Starts, drives and stops a local Airflow."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import quote

import requests

from drift_airflow.local import home as home_files
from drift_airflow.local.processes import LOOPBACK, free_port, stop_tree

_AIRFLOW = [sys.executable, "-m", "airflow"]
_SHOWN_CHARACTERS = 4000


class LocalAirflowError(RuntimeError):
    """A command failed, a server stopped, or something did not happen in time."""


class LocalAirflow:
    """An Airflow in a home of its own that listens on loopback only and ignores the caller's AIRFLOW variables.

    `with LocalAirflow(home) as airflow:` runs the API server, the scheduler and the DAG processor.
    `migrate()` alone is enough for `cli("dags", "test", …)`.

    `settings` are Airflow's, as {"core.parallelism": 2}. `connections` are URIs or dicts of connection fields, by id.
    Metadata is kept in SQLite unless `database_url` names another database.
    """

    user = home_files.USER

    def __init__(
        self,
        home: str | os.PathLike[str],
        *,
        dags_folder: str | os.PathLike[str] | None = None,
        database_url: str | None = None,
        settings: Mapping[str, object] | None = None,
        connections: Mapping[str, str | Mapping[str, Any]] | None = None,
        env: Mapping[str, str] | None = None,
        port: int | None = None,
        sub_path: str = "",
    ) -> None:
        self.home = Path(home).expanduser().absolute()
        self.password = home_files.claim(self.home)
        self.dags_folder = Path(dags_folder or self.home / "dags").absolute()
        self.dags_folder.mkdir(parents=True, exist_ok=True)
        self.port = port or free_port()
        self.url = f"http://{LOOPBACK}:{self.port}{sub_path}"
        self.settings = {
            "core.dags_folder": self.dags_folder,
            "core.load_examples": False,
            "core.parallelism": 4,
            "core.execution_api_server_url": f"{self.url}/execution/",
            "core.simple_auth_manager_passwords_file": self.home / home_files.LOGIN_FILE,
            "database.sql_alchemy_conn": database_url or f"sqlite:///{self.home / 'airflow.db'}",
            "database.sql_alchemy_connect_args": None if database_url else "drift_airflow.local.sqlite.CONNECT_ARGS",
            "api.host": LOOPBACK,
            "api.port": self.port,
            "api.base_url": self.url,
            "dag_processor.refresh_interval": 5,
            "dag_processor.parsing_processes": 1,
            **(settings or {}),
        }
        with home_files.lock(self.home):  # the settings of running servers must not change
            home_files.write_settings(self.home, self.settings)
        self.env = {**_environment(self.home, connections or {}), **(env or {})}
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._lock: TextIO | None = None
        self._http = requests.Session()
        self._http.trust_env = False  # no proxy for loopback

    def __enter__(self) -> LocalAirflow:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def migrate(self) -> None:
        self.cli("db", "migrate")

    def start(self) -> None:
        """Migrate the database, start the servers and wait until they are healthy."""
        self._lock = home_files.lock(self.home)
        try:
            free_port(self.port)
            self.migrate()
            self.spawn("api-server", "api-server")
            self.wait_until(self._health, "the API server to listen")  # or a task that was queued before would fail
            # Log servers listen on every interface, and no setting confines them.
            self.spawn("scheduler", "scheduler", "--skip-serve-logs")
            self.spawn("dag-processor", "dag-processor")
            self.wait_until(self._is_healthy, "Airflow to start")
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """Stop the servers, last first, so that tasks can still report to the API server."""
        while self.processes:
            stop_tree(self.processes.popitem()[1])
        if self._lock:
            self._lock.close()

    def spawn(self, name: str, *arguments: str) -> None:
        """Run `airflow <arguments>` until `stop`. Its output goes to `log_file(name)`."""
        self.log_file(name).parent.mkdir(exist_ok=True)
        with self.log_file(name).open("wb") as log:
            self.processes[name] = subprocess.Popen(
                [*_AIRFLOW, *arguments], env=self.env, cwd=self.home, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def log_file(self, name: str) -> Path:
        return self.home / "logs" / f"{name}.log"

    def cli(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        """Run `airflow <arguments>` to its end."""
        done = subprocess.run(
            [*_AIRFLOW, *arguments],
            env=self.env,
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if check and done.returncode:
            output = done.stdout[-_SHOWN_CHARACTERS:] + done.stderr[-_SHOWN_CHARACTERS:]
            raise LocalAirflowError(f"`airflow {' '.join(arguments[:2])}` failed:\n{output}")
        return done

    def token(self, user: str, password: str) -> str:
        response = self._http.post(f"{self.url}/auth/token", json={"username": user, "password": password}, timeout=60)
        return _body(response)["access_token"]

    def api(self, method: str, path: str, **options: Any) -> Any:
        """Call the REST API as the administrator, as in `api("GET", "dags")`. Options go to `requests`."""
        return _body(self._request(method, path, **options))

    def wait_until[T](self, condition: Callable[[], T | None], what: str, timeout: float = 300) -> T:
        """Return the condition's first true result. Fails at once if a server stops."""
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            self.check_servers()
            if time.monotonic() > deadline:
                raise LocalAirflowError(f"waited {timeout:g} s for {what}; the logs are in {self.home / 'logs'}")
            time.sleep(1)
        return result

    def check_servers(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                log = self.log_file(name)
                raise LocalAirflowError(f"the {name} stopped. {log} ends:\n{log.read_text()[-_SHOWN_CHARACTERS:]}")

    def wait_for_dag(self, dag_id: str) -> None:
        self.wait_until(lambda: self._has_dag(dag_id), f"the DAG {dag_id}")

    def unpause(self, dag_id: str) -> None:
        """Wait for the DAG and unpause it. A scheduled DAG then starts its latest run."""
        self.wait_for_dag(dag_id)
        self.api("PATCH", f"dags/{dag_id}", json={"is_paused": False})

    def trigger(self, dag_id: str, conf: Mapping[str, Any] | None = None) -> str:
        """Unpause the DAG, start a run with no logical date, and return its id."""
        self.unpause(dag_id)
        return self.api("POST", f"dags/{dag_id}/dagRuns", json={"logical_date": None, "conf": conf or {}})["dag_run_id"]

    def wait_for_run(self, dag_id: str, run_id: str, timeout: float = 300) -> str:
        """Wait for the run to end, and return "success" or "failed"."""
        return self.wait_until(lambda: self.final_state(dag_id, run_id), f"the run {run_id} of {dag_id}", timeout)

    def final_state(self, dag_id: str, run_id: str) -> str | None:
        state = self.api("GET", f"dags/{dag_id}/dagRuns/{quote(run_id)}")["state"]
        return state if state in ("success", "failed") else None

    @cached_property
    def _admin_token(self) -> str:
        return self.token(self.user, self.password)

    def _request(self, method: str, path: str, **options: Any) -> requests.Response:
        headers = {"Authorization": f"Bearer {self._admin_token}"}
        return self._http.request(method, f"{self.url}/api/v2/{path}", headers=headers, timeout=60, **options)

    def _has_dag(self, dag_id: str) -> bool:
        # A DAG can be listed a moment before its tasks are stored.
        if self._request("GET", f"dags/{dag_id}/tasks").ok:
            return True
        for error in self.api("GET", "importErrors")["import_errors"]:
            raise LocalAirflowError(f"{error['filename']} cannot be imported:\n{error['stack_trace']}")
        return False

    def _health(self) -> dict[str, Any] | None:
        try:
            return _body(self._http.get(f"{self.url}/api/v2/monitor/health", timeout=60))
        except requests.ConnectionError, requests.Timeout:
            return None

    def _is_healthy(self) -> bool:
        health = self._health()
        return health is not None and all(
            health[part]["status"] == "healthy" for part in ("scheduler", "dag_processor")
        )


def _environment(home: Path, connections: Mapping[str, str | Mapping[str, Any]]) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
    env["AIRFLOW_HOME"] = str(home)
    env["no_proxy"] = ",".join(filter(None, [env.get("no_proxy") or env.get("NO_PROXY"), LOOPBACK]))
    for conn_id, connection in connections.items():
        env[f"AIRFLOW_CONN_{conn_id.upper()}"] = connection if isinstance(connection, str) else json.dumps(connection)
    return env


def _body(response: requests.Response) -> Any:
    if not response.ok:
        raise LocalAirflowError(f"{response.url} answered {response.status_code}: {response.text}")
    return response.json() if response.content else None
