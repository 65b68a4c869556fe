"""The contract of a column kind: how its values are read, summarized, restored, described and drawn."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.dealing import Hand
from drift_tasks.engine.chunks.rows import Rows


class GroupColumn(NamedTuple):
    """One group's rows of a column."""

    rows: Rows
    profile: Any
    """What the reference's rows of this group came to, or None if these are the reference's."""
    kept_values: int
    """How many distinct values a new profile may keep."""
    hand: Hand
    reads_only_bins: bool
    """Whether all the column's metrics need only how many values fall where."""


class Chunks(Protocol):
    """A column's chunks as metrics get them. Each kind adds what its own metrics read."""

    reference: Any
    """The profile: a dataclass that has `n`, the reference's values, and `n_rows`, its rows."""
    name: str
    rows: Rows
    is_reference: bool
    n: np.ndarray
    """Each chunk's rows that have a value."""

    @property
    def sizes(self) -> np.ndarray: ...


class Sketch(Protocol):
    """A column's distribution in a few numbers for each chunk: enough to draw it, and to say what changed."""

    can_be_drawn: bool

    def of_reference(self) -> dict[str, Any]: ...

    def of_chunk(self, chunk: int) -> dict[str, Any]: ...

    def what_changed(self, chunk: int, usual: float) -> str: ...


class Marked(NamedTuple):
    """The rows behind an alert, among which its cause is looked for."""

    is_marked: np.ndarray
    usual: float
    """The share of rows that would have been marked anyway."""
    counted: np.ndarray
    """The rows that were looked at."""


class ColumnKind:
    metrics: ClassVar[tuple[str, ...]]
    """Those that run without being asked for."""

    def summarize(self, columns: Columns, name: str, parts: Sequence[GroupColumn]) -> Iterator[Chunks]:
        """For each part in turn, from one reading of the column. A DataError says why it cannot be read."""
        raise NotImplementedError

    def restore(self, stored: dict[str, Any]) -> Any:
        """A profile, from its fields."""
        raise NotImplementedError

    def sketch(self, column: Any) -> Sketch | None:
        return None

    def notes(self, column: Any) -> dict[int, str]:
        """What every measurement of a chunk should mention."""
        return {}

    def marked(self, rows: Rows, name: str, profile: Any, metrics: Collection[str]) -> Marked | None:
        """For one chunk on which these metrics alert. Numbers and categories need none: their values are searched."""
        return None

    def is_another_column(self, columns: Columns, name: str, profile: Any) -> bool:
        """Asked of a column that has another type than in the reference. `profile` is None unless it is a feature."""
        return False
