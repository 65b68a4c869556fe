"""The contract of a metric: it fits state on the reference and scores chunks. It never chunks, judges or alerts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import ConfigDict

from drift_tasks.config.base import Settings
from drift_tasks.engine.chunks.roles import Kind, Roles
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.noise import Distance, Level, Numbers

State = dict[str, Any]
"""Numbers, text and arrays, in dicts and lists."""

REGISTRY: dict[str, type[Metric]] = {}


class NothingToLearn(Exception):
    """The reference has too little for this metric, such as no labels."""


class Unscored(NamedTuple):
    """Why a check has no values."""

    status: str
    note: str


@dataclass(slots=True)
class Scores:
    """One metric of one feature, with an entry for each chunk. NaN is a value that cannot be computed."""

    value: np.ndarray
    n: np.ndarray
    """How many rows each value rests on."""
    noise: Distance | Level
    sampling_error: Numbers = np.nan
    p_value: Numbers = np.nan
    lean: Numbers = np.nan
    """Of a distance: how far the values lie above the reference's, as a normal column's shift in sd."""
    checksum: Numbers = np.nan
    """Of each chunk's values, whatever their order and times."""
    notes: dict[int, str] = field(default_factory=dict)
    explain: Callable[[int, float], str] | None = None
    """What changed in an alerting chunk, given the usual value. It must not hold on to the rows."""
    basis: np.ndarray | None = None
    """The reference values that thresholds are learned from, if not `value`."""
    is_unjudged: np.ndarray | bool = False
    """Chunks whose value cannot be compared with the reference's. Their notes say why."""
    partner: str | None = None
    """The other column, if the value is of a relation."""
    min_rows: int = 0
    summaries: dict[int, dict[str, Any]] = field(default_factory=dict)

    def can_alert(self, upper_only: bool) -> np.ndarray:
        """For each chunk, under any threshold. Most signs of most columns are 0, which no upper limit is under."""
        return (self.value > 0 if upper_only else np.isfinite(self.value)) | np.isfinite(self.checksum)


class Metric(Settings):
    """A subclass is registered under each of its `names`. Its fields are the options that users may set."""

    model_config = ConfigDict(defer_build=True, use_attribute_docstrings=False)  # every run imports all, and uses few

    names: ClassVar[tuple[str, ...]] = ()
    upper_only: ClassVar[bool] = False
    counts_rows: ClassVar[bool] = False
    reads_only_bins: ClassVar[bool] = False
    """Of a continuous column it reads `n` and `cells`, and no value."""
    reads_times: ClassVar[bool] = False
    """It means nothing for a batch that is not a whole window."""
    suits_segments: ClassVar[bool] = True
    is_sign: ClassVar[bool] = False
    """A sign of breakage. Unless a monitor lists it, it watches the whole data, and leaves a row only if it alerts."""

    compares_labels: ClassVar[bool] = True
    """If it reads the target, it cannot judge labels that are another selection than the reference's."""
    has_wild_chunks: ClassVar[bool] = False
    """It measures drift. Where chunks differ much by nature, one that is only just past its limit proves none."""
    budget_parts: ClassVar[int] = 1
    """How many parts of the false-alarm budget each of its checks gets. More for one that searches many places."""

    ideal: ClassVar[float | None] = None
    """The best value of a metric that can be worse on either side. A move towards it is no reason to alert."""

    std_limits: ClassVar[tuple[float, float] | None] = None
    """Fixed limits that stand in for mean ± 3 sd under `threshold: std`."""
    std_p_value: ClassVar[float | None] = None
    """Under `threshold: std`, alert below this p-value."""

    name: str

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        for name in vars(cls).get("names", ()):
            if REGISTRY.setdefault(name, cls) is not cls:
                raise TypeError(f"two metrics are named {name}")

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the most that a value can be."""
        return 0, np.inf

    def better(self, usual: float = np.nan) -> Literal["higher", "lower"] | None:
        """The side on which a change is no reason to alert."""
        return None

    def gross_loss(self, usual: float) -> float | None:
        """The value below which a model is plainly hurt, if higher is better."""
        return None

    def blind_to(self, lower: np.ndarray, upper: np.ndarray, usual: Numbers) -> tuple[np.ndarray | bool, str]:
        """Where the limits are so wide that a gross change would pass, and what change that is."""
        return False, ""


Covered = Literal["features", "arrivals", "all", "keys"]
"""`arrivals` adds the prediction, the scores and the segment columns. `all` adds the target, which may be late.

`keys` are the keys and dates, which none of those has.
"""


class ColumnMetric(Metric):
    """A metric of one column. Its fitted state is the column's profile, `column.reference`, which all share."""

    kinds: ClassVar[tuple[Kind, ...]] = ("continuous", "categorical")
    covers: ClassVar[Covered] = "features"
    is_drift: ClassVar[bool] = False
    needs_values: ClassVar[bool] = True
    """Whether the reference must have a value that is not missing."""

    def score(self, column: Any) -> Scores:
        """`column` is what its kind makes of the chunks, such as NumericChunks or CategoricalChunks."""
        raise NotImplementedError


class DriftMetric(ColumnMetric):
    """A distance between a chunk's distribution and the reference's."""

    covers = "all"
    is_drift = has_wild_chunks = True
    upper_only = True


class ColumnSign(ColumnMetric):
    """A sign that a column is broken, as a rule a share of its values. It has fitted state of its own."""

    kinds: ClassVar[tuple[Kind, ...]] = ("continuous",)
    covers: ClassVar[Covered] = "arrivals"
    is_sign = True
    upper_only = True

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1

    def fit(self, column: Any) -> State:
        return {}

    def read(self, state: State, column: Any) -> Scores:
        raise NotImplementedError


class RowMetric(Metric):
    """A metric of whole rows."""

    chosen: list[str] | None = None
    """The monitor's `columns` for this metric."""

    def reads_target(self, roles: Roles) -> bool:
        return False

    def unsuited(self, roles: Roles) -> str | None:
        """What the monitor lacks for this metric, if anything."""
        return None

    def features(self, roles: Roles) -> list[str]:
        """The `feature` of each of its rows in the results."""
        return [""]

    def columns(self, roles: Roles) -> list[str]:
        """The columns that it looks at, for a metric that lets users choose them."""
        return []

    def samples(self, rows: Rows) -> list[Rows]:
        """The few rows that it will gather, which the pass over the columns can then keep for it."""
        return []

    def fit(self, reference: Rows) -> State:
        """All metrics' state is merged into one dict, so that those which learn the same thing store it once."""
        return {}

    def score(self, state: State, rows: Rows) -> list[Scores]:
        """One for each of `features`."""
        raise NotImplementedError


class SummedMetric(RowMetric):
    """A metric of whole rows that needs only sums over them. One pass over the rows serves all segments."""

    def summarize(self, states: Sequence[State], groups: Sequence[Rows]) -> list[np.ndarray]:
        """For each group, its sums, indexed [sum, chunk]."""
        raise NotImplementedError

    def from_sums(self, state: State, rows: Rows, sums: np.ndarray) -> list[Scores]:
        """It reads none of the rows' columns."""
        raise NotImplementedError
