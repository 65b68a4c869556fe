"""The causes of one chunk's alerts, and how they are stored among its summaries."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from drift_tasks.engine.records import Summary

# These stand in a summary's `segment`. A real segment is empty or holds "=".
CAUSES = "causes"
CAUSES_BY_LABELS = "causes by labels"
"""Those that late labels replace."""
CORRELATIONS = "correlations"
"""`{"pairs": [[x, y, correlation], …]}` for the reference's closest pairs, in quiet chunks too."""

RELATIONS = frozenset({"reconstruction_error", "domain_classifier", "association"})
"""The metrics whose alerts changed pairs explain."""

Scope = Literal["slice", "everywhere", "unknown"]


@dataclass(frozen=True)
class Slice:
    """The rows in which one column changed or, with an empty `feature`, in which the model got worse."""

    feature: str
    scope: Scope
    words: str
    """Such as `channel is "web" and age is over 40`, or `everywhere`, or why it cannot be told."""
    where: str | None = None
    """Standard SQL on other columns, if the scope is a slice."""
    share: float | None = None
    """Of the chunk's rows."""
    n_rows: int | None = None
    strength: int = field(default=0, compare=False)
    """How clearly these rows stand out, as a log likelihood ratio."""
    medians: list[float] | None = field(default=None, compare=False)
    """Of the column in these rows and in the others, if they differ much."""


@dataclass(frozen=True)
class Pair:
    """Two columns whose correlation changed."""

    x: str
    y: str
    before: float
    after: float
    x_edges: list[float]
    """Of the bins, outer ends included. Values beyond those count in the first and last bin."""
    y_edges: list[float]
    counts_before: list[list[int]] | None
    """Indexed [y bin][x bin], from a sample. None if the baseline has not counted this pair."""
    counts_after: list[list[int]]


@dataclass(frozen=True)
class Harm:
    """How much each feature's change is estimated to have made a measure of performance worse."""

    measure: str
    """Such as `accuracy` or `mae`."""
    by_feature: dict[str, float]
    """In the measure's unit, worst first. A gain is negative, and a feature that is left out does no harm."""
    beyond: list[str] = field(default_factory=list)
    """Features with many values that the reference hardly has. Their harm may be far greater."""


@dataclass(frozen=True)
class LossPart:
    """A loss in a measure's unit, with its 95 % interval. A gain is negative."""

    loss: float
    low: float
    high: float


@dataclass(frozen=True)
class Split:
    """Why a realized measure went from `before` to `after`. The two parts add up to the loss."""

    measure: str
    before: float
    after: float
    inputs: LossPart
    concept: LossPart
    rows: Slice | None = None
    """Where the model errs more than the inputs lead one to expect, if it does."""


@dataclass(frozen=True)
class Causes:
    slices: dict[str, Slice] = field(default_factory=dict)
    """For each column that alerts."""
    pairs: list[Pair] = field(default_factory=list)
    """The largest change first."""
    harms: list[Harm] = field(default_factory=list)
    """The main measure first."""
    splits: list[Split] = field(default_factory=list)
    """Also of a measure that is only somewhat worse, since pooling with other chunks may yet make that an alert."""

    def to_summaries(self, segment: str, chunk: int) -> list[Summary]:
        found = [Summary(segment, chunk, name, {"slice": asdict(one)}) for name, one in self.slices.items()]
        if rest := {
            key: list(map(asdict, parts)) for key in ("pairs", "harms", "splits") if (parts := getattr(self, key))
        }:
            found.append(Summary(segment, chunk, "", rest))
        if self.pairs:
            changed = [[pair.x, pair.y, pair.after] for pair in self.pairs]
            found.append(Summary(CORRELATIONS, chunk, self.pairs[0].x, {"pairs": changed}))
        return found

    @classmethod
    def from_stored(cls, stored: Iterable[dict[str, Any]]) -> Causes:
        """From the `data` of one chunk's summaries of causes, with those by labels last."""
        causes = cls()
        for data in stored:
            if "slice" in data:
                causes.slices[data["slice"]["feature"]] = Slice(**data["slice"])
            causes.pairs.extend(Pair(**pair) for pair in data.get("pairs", ()))
            if not causes.harms:
                causes.harms.extend(Harm(**harm) for harm in data.get("harms", ()))
            for split in data.get("splits", ()):
                parts = {name: LossPart(**split[name]) for name in ("inputs", "concept")}
                causes.splits.append(Split(**split | parts | {"rows": split["rows"] and Slice(**split["rows"])}))
        return causes
