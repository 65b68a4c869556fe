"""The `drift` command. Commands import what they need when they run, so that `--help` is quick."""

import typer

from drift_tasks.cli import checking, reading, running, starting, upkeep
from drift_tasks.cli.terminal import Commands, show_log

app = typer.Typer(cls=Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def main(
    verbose: bool = typer.Option(False, "--verbose", "-v", help="Show what each step does, and tracebacks."),
) -> None:
    """Data and model drift monitoring. Start with: drift init DATA"""
    show_log(verbose)


for command in (starting.init, checking.check, running.run, running.refit):
    app.command(rich_help_panel="Set up and run")(command)
for command in (reading.history, reading.rank, reading.report):
    app.command(rich_help_panel="Read results")(command)
for command in (upkeep.prune, upkeep.export, upkeep.schema):
    app.command(rich_help_panel="Upkeep")(command)
