"""Errors that a retry cannot cure. Anything else, such as a lost connection, is worth another try."""

from collections.abc import Iterable
from difflib import get_close_matches


class DriftError(ValueError):
    """One or more problems that a person has to fix."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = list(problems)

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        return "\n".join([f"{len(self.problems)} problems:", *(f"- {problem}" for problem in self.problems)])


class ConfigError(DriftError):
    """The monitor or the installation is set up wrongly."""


class DataError(DriftError):
    """The data cannot be read or does not suit the monitor."""


class NoReferenceError(DataError):
    """The source does not have the rows of a reference, or no longer has enough of them."""


class UnfinishedFileError(OSError):
    """A file ends too early. Its writer may not have finished, so it is worth another try."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} ends too early: it is still being written, or its writer stopped halfway")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message about an unknown name, or nothing if no name is near."""
    spellings = {option.lower(): option for option in known}
    nearest = get_close_matches(name.lower(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
