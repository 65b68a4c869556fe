"""The `drift` command. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import io
import sys
from collections.abc import Callable

import typer

from drift_tasks.cli import acting, explaining, maintenance, reading, replaying, running, starting
from drift_tasks.cli.terminal import Commands, show_log

app = typer.Typer(cls=Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def main(
    verbose: bool = typer.Option(False, "--verbose", "-v", help="Show what each step does, and tracebacks."),
) -> None:
    """Data and model drift monitoring. Start with: drift init DATA"""
    show_log(verbose)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot spell must not fail the command
        sys.stdout.reconfigure(errors="backslashreplace")
    # By default Python spends a fifth of a small run on looking for garbage among the libraries.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


_PANELS: dict[str, list[Callable[..., None]]] = {
    "Set up and run": [starting.init, starting.check, running.run, running.gate, running.refit, replaying.replay],
    "Read results": [reading.history, explaining.explain, explaining.versions, reading.rank, reading.report],
    "Act on incidents": [acting.incidents, acting.ack, acting.snooze, acting.accept, acting.actions],
    "Upkeep": [maintenance.prune, maintenance.delete, maintenance.export, maintenance.schema],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
