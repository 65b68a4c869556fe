"""Runs the examples on a local Airflow and tells what they found."""

import os
import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

import typer

from drift_airflow.examples import SPANS, installed
from drift_airflow.local.stack import LocalAirflow, LocalAirflowError
from drift_tasks.alerts import Digest
from drift_tasks.cli.terminal import print_table, say

if TYPE_CHECKING:
    from drift_tasks.history.store import History

HOME = Path(".demo")
_RETRAINING = "retrain_flights"
_STORIES = {
    "butterfly": "generated data, in which two columns stop moving together on 20 April",
    "flights": "a delay model on New York's flights, with a blizzard on 8 February",
}


def start_first_runs(airflow: LocalAirflow) -> None:
    """Give the page something to show, without waiting for it."""
    for name in _unpause_retraining(airflow):
        airflow.wait_for_dag(f"drift_{name}")
        if not airflow.api("GET", f"dags/drift_{name}/dagRuns")["total_entries"]:
            _trigger(airflow, name)


def run(airflow: LocalAirflow) -> None:
    runs = {f"drift_{name}": _trigger(airflow, name) for name in _unpause_retraining(airflow)}
    for dag_id, run_id in runs.items():
        _follow(airflow, dag_id, run_id)
    if "drift_flights" not in runs:
        return
    # Drift begins only once, so a second demo in the same home retrains nothing.
    emitting = f"dags/drift_flights/dagRuns/{quote(runs['drift_flights'])}/taskInstances/emit_asset"
    if airflow.api("GET", emitting)["state"] == "success":
        path = f"dags/{_RETRAINING}/dagRuns"
        started = airflow.wait_until(lambda: airflow.api("GET", path)["dag_runs"], f"a run of {_RETRAINING}")
        _follow(airflow, _RETRAINING, started[-1]["dag_run_id"])


def show_results(home: Path) -> None:
    from drift_tasks.history import queries
    from drift_tasks.history.store import History
    from drift_tasks.report.html import write_report

    url = f"sqlite:///{home / 'drift' / 'history.db'}"
    with History(url, create=False) as history:
        for name in (names := installed(home)):
            typer.secho(f"\n{name}: {_STORIES[name]}\n", bold=True)
            rows = queries.measurements(history, name).to_pylist()
            zone = ZoneInfo(queries.monitor(history, name).timezone)
            print_table(["from", "checks", "alerts", "in"], _by_chunk(rows), zone)
            typer.echo(
                f"\nThe message for whoever is on call:\n\n{textwrap.indent(_last_message(history, name), '  ')}"
            )
            write_report(history, name, home / f"{name}.html")
            typer.echo(f"Charts: {(home / f'{name}.html').as_uri()}")
    own_home = "" if home == HOME.absolute() else f" --home {quoted(home)}"
    typer.echo(
        "\nNext:\n"
        f"  {_command('drift-airflow')} up{own_home}    # the same in Airflow's web interface\n"
        f"  {_command('drift')} history {names[-1]} --db {quoted(url)} --status alert\n"
        f"  {_command('drift')} init YOUR_DATA.parquet    # a monitor of your own"
    )


def quoted(argument: object) -> str:
    return shlex.quote(str(argument))


def _unpause_retraining(airflow: LocalAirflow) -> list[str]:
    """Returns the examples that are there."""
    if "flights" in (names := installed(airflow.home)):
        airflow.unpause(_RETRAINING)
    return names


def _trigger(airflow: LocalAirflow, name: str) -> str:
    # Unless asked to, a run over a range emits no asset event.
    return airflow.trigger(f"drift_{name}", {**SPANS[name], "notify": True})


def _follow(airflow: LocalAirflow, dag_id: str, run_id: str) -> None:
    """Wait for a run, and name each task as it ends."""
    path = f"dags/{dag_id}/dagRuns/{quote(run_id)}"
    shown: set[str] = set()

    def final_state() -> str | None:
        state = airflow.final_state(dag_id, run_id)
        tasks = airflow.api("GET", f"{path}/taskInstances", params={"state": ["success", "failed"]})["task_instances"]
        for task in sorted(tasks, key=itemgetter("end_date")):
            if task["id"] not in shown:
                shown.add(task["id"])
                say(f"  {dag_id:<16} {task['task_id']:<19} {task['state']}", "dim")
        return state

    if airflow.wait_until(final_state, f"the run of {dag_id}", timeout=900) == "failed":
        raise LocalAirflowError(f"{dag_id} failed. Its logs are in {airflow.home / 'logs' / f'dag_id={dag_id}'}")


def _by_chunk(rows: list[dict[str, Any]]) -> Iterator[list[Any]]:
    for start, chunk in groupby(rows, itemgetter("chunk_start")):
        checks = [row for row in chunk if row["status"] in ("ok", "alert")]
        alerts = [row["feature"] or row["metric"] for row in checks if row["status"] == "alert"]
        yield [start, len(checks), len(alerts), ", ".join(sorted(set(alerts)))]


def _last_message(history: "History", name: str) -> str:
    from drift_tasks.history.tables import digests

    query = digests.select().filter_by(monitor=name).order_by(digests.c.created_at.desc())
    with history.reading() as connection:
        stored = connection.execute(query).first()
    # Its link leads to the Airflow that has just stopped.
    return Digest(**stored.content | {"url": None}).text if stored else "None.\n"


def _command(name: str) -> str:
    """How to call one of our commands from the user's shell, whose PATH may lack this environment."""
    script = Path(sys.executable).with_name(name)
    return name if shutil.which(name) else quoted(os.path.relpath(script))
