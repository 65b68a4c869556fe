"""Problems and warnings, said so that one can tell which window they are about."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from drift_tasks.config import Monitor, Window
from drift_tasks.config.schedule import describe
from drift_tasks.errors import DataError, DriftError

log = logging.getLogger(__name__)

_MOST_WARNINGS = 5
_MOST_PROBLEMS = 20


@contextmanager
def naming(what: str, span: Window | None, monitor: Monitor) -> Iterator[None]:
    try:
        yield
    except DriftError as error:
        place = f"{what} {describe(span, monitor.zone)}" if span else what
        raise type(error)(*(f"{place}: {problem}" for problem in error.problems)) from None


@contextmanager
def gathering(problems: list[str]) -> Iterator[None]:
    """Lets a loop go on after bad data, so that all of it is reported at once."""
    try:
        yield
    except DataError as error:
        problems += error.problems


def raise_problems(problems: list[str]) -> None:
    problems = list(dict.fromkeys(problems))
    if len(problems) > _MOST_PROBLEMS:
        raise DataError(*problems[:_MOST_PROBLEMS], f"and {len(problems) - _MOST_PROBLEMS:,} more")
    if problems:
        raise DataError(*problems)


def warn(notes: list[str]) -> None:
    """A year of small chunks should not bury the log."""
    notes = list(dict.fromkeys(notes))
    for number, note in enumerate(notes):
        log.log(logging.WARNING if number < _MOST_WARNINGS else logging.INFO, "%s", note)
    if len(notes) > _MOST_WARNINGS:
        log.warning("There are %d more warnings, logged at the level INFO.", len(notes) - _MOST_WARNINGS)
