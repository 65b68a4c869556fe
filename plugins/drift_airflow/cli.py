"""The `drift-airflow` command. It imports no Airflow, which would write to the user's own Airflow home."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from drift_airflow import examples
from drift_airflow.local import LocalAirflow, LocalAirflowError, demo
from drift_tasks.cli.terminal import say
from drift_tasks.errors import DriftError

app = typer.Typer(
    help="Try drift monitoring on an Airflow of its own, which listens on loopback only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Home = Annotated[Path, typer.Option(help="The folder for this Airflow's settings, DAGs, logs and history.")]


@app.command("demo")
def run_demo(home: Home = demo.HOME) -> None:
    """Run the example DAGs through Airflow, print what drifted, and write the reports."""
    with _ending_cleanly():
        airflow = LocalAirflow(home)
        _write_examples(airflow.home)
        say("Starting Airflow…", "dim")
        with airflow:
            demo.run(airflow)
        demo.show_results(airflow.home)


@app.command()
def up(
    home: Home = demo.HOME,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8080,
    with_examples: Annotated[bool, typer.Option("--examples/--no-examples", help="Add the example DAGs.")] = True,
) -> None:
    """Start Airflow with its web interface, until Ctrl-C."""
    with _ending_cleanly(), suppress(KeyboardInterrupt):
        airflow = LocalAirflow(home, port=port)
        if with_examples:
            _write_examples(airflow.home)
        say("Starting Airflow…", "dim")
        with airflow:
            if with_examples:
                demo.start_first_runs(airflow)
            _show_access(airflow)
            while True:
                time.sleep(1)
                airflow.check_servers()
    say("Airflow has stopped.", "dim")


@app.command("examples")
def write_examples(folder: Annotated[Path, typer.Argument(help="Usually an Airflow home.")]) -> None:
    """Write the example DAGs to FOLDER/dags and their data to FOLDER/data. Existing files are kept."""
    with _ending_cleanly():
        _write_examples(folder)


def _write_examples(folder: Path) -> None:
    say(f"Preparing the examples in {folder}…", "dim")
    if why := examples.why_no_flights():
        say(f"The flights example is left out, since {why}.", "yellow")
    examples.install(folder, with_flights=not why)


def _show_access(airflow: LocalAirflow) -> None:
    typer.echo(
        f"\nAirflow is running. Ctrl-C stops it.\n"
        f"  Address    {airflow.url}  (the monitors are under Drift)\n"
        f"  Login      {airflow.user}\n"
        f"  Password   {airflow.password}\n"
        f"  DAG files  {airflow.dags_folder}\n"
        f"For `airflow` commands in another terminal:\n"
        f"  export AIRFLOW_HOME={demo.quoted(airflow.home)}"
    )


@contextmanager
def _ending_cleanly() -> Iterator[None]:
    """Treat a request to stop as Ctrl-C, so that no server is left behind, and show errors without a traceback."""
    for request in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(request, _interrupt)
    try:
        yield
    except (DriftError, LocalAirflowError, OSError) as error:
        say(f"Error: {error}", "red")
        sys.exit(1)


def _interrupt(*_: object) -> None:
    # An impatient second Ctrl-C would cut short the stopping.
    for request in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(request, signal.SIG_IGN)
    raise KeyboardInterrupt
