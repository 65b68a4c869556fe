"""Problems and warnings, said so that one can tell which window they are about."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from drift_tasks.config import Monitor, Window
from drift_tasks.config.schedule import describe
from drift_tasks.errors import DataError, DriftError

log = logging.getLogger(__name__)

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


def gist(note: str) -> str:
    """What stays the same from window to window."""
    return re.sub(r"(?<![\w'])\d[\d,: -]*| \(And .*", "", note)


def warn(notes: list[str]) -> None:
    """Once for each kind, so that a year of small chunks does not bury the log."""
    alike: dict[str, list[str]] = defaultdict(list)
    for note in dict.fromkeys(notes):
        alike[gist(note)].append(note)
    for first, *rest in alike.values():
        log.warning("%s%s", first, f" (And {len(rest):,} more like it.)" if rest else "")
