"""Whether a column still moves with its partners. A bad join, or two swapped levels, leaves every other sign alone."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.chunks.rows import Rows, gathered
from drift_tasks.engine.metrics.base import Scores, State, SummedMetric
from drift_tasks.engine.metrics.quality.relations import Grid, Side, correlation, rough_correlations
from drift_tasks.engine.noise import FISHER, Level, Numbers
from drift_tasks.engine.wording import change
from drift_tasks.errors import DataError

_ROWS_OF_A_CHUNK, _FITTED_CHUNKS, _SCREENED_ROWS = 300, 64, 3_000
_CANDIDATES, _WEAKEST = 3, 0.3  # a weaker one would hover at its limit by the luck of the sample
_CHUNKS_TO_TRUST = 20
_LIKE_CHANCE = 0.35  # chance gives a small chunk more now and then, but so does a calm day
# In standard deviations of Fisher's z over the reference's chunks.
_DEPENDABLE, _HOLDING, _FAR = 3.5, 2.5, 5


class Partnership(NamedTuple):
    own: Side
    partner: Side
    usual: float
    """The mean correlation of a reference chunk."""
    sd: float
    """Of its Fisher's z, from chunk to chunk."""
    usual_n: float

    @classmethod
    def fitted(cls, grid: Grid, own: Side, partner: Side) -> Partnership | None:
        """None unless most chunks show it clearly."""
        r, n = correlation(grid.of(own), grid.of(partner))
        known = ~np.isnan(r)
        if 2 * known.sum() <= len(r):
            return None
        usual, usual_n = float(np.average(r[known], weights=n[known])), float(np.median(n[known]))
        z, middle = FISHER.forward(r[known] * np.sign(usual)), FISHER.forward(abs(usual))
        # Scheduled rows may be steadier than sampled ones.
        sampling = (0.4 if len(z) >= _CHUNKS_TO_TRUST else 1) / np.sqrt(usual_n - 3)
        # Only falls count, so the spread is that of the lower half: a twentieth of a normal lies 1.645 sd below.
        sd = max((middle - np.quantile(z, 0.05)) / 1.645, sampling) * (1 + 2 / len(z))
        found = cls(own, partner, usual, float(sd), usual_n)
        return found if abs(usual) >= _WEAKEST and middle >= _DEPENDABLE * found.sd_of_loss(usual_n) else None

    @classmethod
    def restored(cls, stored: Sequence[Any]) -> Partnership:
        return cls(Side(*stored[0]), Side(*stored[1]), *stored[2:])

    @property
    def z(self) -> float:
        return FISHER.forward(abs(self.usual))

    @property
    def is_of_numbers(self) -> bool:
        return self.own.keys is None and self.partner.keys is None

    def sd_of(self, n: Numbers) -> Numbers:
        return np.sqrt(self.sd**2 + np.maximum(1 / np.maximum(n - 3, 1) - 1 / (self.usual_n - 3), 0))

    def sd_of_loss(self, n: Numbers) -> Numbers:
        """What makes days differ weakens a relation but seldom ends it, so beyond the low days only sampling counts."""
        return np.minimum(self.sd_of(n), 0.5 * self.sd_of(n) + 0.5 / np.sqrt(np.maximum(n - 3, 1)))


class Correlation(NamedTuple):
    relation: Partnership
    r: np.ndarray
    n: np.ndarray

    @property
    def strength(self) -> np.ndarray:
        """Two numbers that turn against each other are still related; that is for the metrics of whole rows."""
        _, partner, usual, _, usual_n = self.relation
        if partner.is_lagged:  # fewer rows lie further apart
            return np.where(2 * self.n < usual_n, np.nan, self.r * np.sign(usual))
        return abs(self.r) if self.relation.is_of_numbers else self.r * np.sign(usual)

    @property
    def holds(self) -> np.ndarray:
        least = self.relation.z - _HOLDING * self.relation.sd_of(self.n)
        return FISHER.forward(self.strength) > np.maximum(least, self.relation.z / 2)


class Association(SummedMetric):
    """A column's correlation with its steadiest partner: another column, the time, or its own value in the row before.

    When a relation breaks, one of its two columns is excused if it alone still holds to a third.
    """

    names = ("association",)
    is_sign = True

    @property
    def bounds(self) -> tuple[float, float]:
        return -1, 1

    def unsuited(self, roles: Roles) -> str | None:
        return None if roles.features else "needs features"

    def features(self, roles: Roles) -> list[str]:
        """Another version of the model may rest on other features."""
        names = [*roles.features, *([] if roles.version else roles.model_outputs)]
        return [name for name in dict.fromkeys(names) if name not in roles.personal]

    def samples(self, rows: Rows) -> list[Rows]:
        """For scoring and, of a reference, for fitting."""
        thinned = rows.thinned(_ROWS_OF_A_CHUNK)
        return [thinned, _some_chunks(thinned, _FITTED_CHUNKS)] if rows.is_reference else [thinned]

    def fit(self, reference: Rows) -> State:
        [rows] = gathered(self.samples(reference)[1:])
        grid, found = Grid(rows), {}
        few = _some_chunks(rows, int(_SCREENED_ROWS / rows.sizes.mean()) + 1)
        for name, pairs in _candidates(Grid(few), grid, self.features(rows.roles)):
            relations = (Partnership.fitted(grid, *pair) for pair in pairs)
            if steadiest := sorted(filter(None, relations), key=lambda one: one.sd / one.z)[:2]:
                found[name] = steadiest
        return {self.name: found}

    def summarize(self, states: Sequence[State], groups: Sequence[Rows]) -> list[np.ndarray]:
        """For each column and each of its relations, a row of correlations and a row of sizes."""
        sums = []
        for state, rows in zip(states, groups, strict=True):
            relations = [Partnership.restored(one) for each in state[self.name].values() for one in each]
            found = [np.empty((0, rows.n_chunks))]
            for grid in map(Grid, gathered(self.samples(rows)[:1] if relations else [])):
                found += [_measured(grid, relation) for relation in relations]
            sums.append(np.concatenate(found))
        return sums

    def from_sums(self, state: State, rows: Rows, sums: np.ndarray) -> list[Scores]:
        pairs = iter(sums.reshape(-1, 2, rows.n_chunks))
        measured = {
            name: [Correlation(Partnership.restored(one), *next(pairs)) for one in each]
            for name, each in state[self.name].items()
        }
        scores = {name: _scores(name, measured, rows.roles) for name in measured}
        notes = dict.fromkeys(range(rows.n_chunks), "it moves with nothing in the reference")
        unrelated = Scores(np.full(rows.n_chunks, np.nan), rows.sizes, Level(np.nan), notes=notes)
        return [scores.get(name, unrelated) for name in self.features(rows.roles)]


def _some_chunks(rows: Rows, count: int) -> Rows:
    filled = np.flatnonzero(rows.sizes)
    return rows.only_chunks(filled[np.linspace(0, len(filled) - 1, min(count, len(filled))).astype(int)])


def _candidates(few: Grid, grid: Grid, names: list[str]) -> Iterator[tuple[str, list[tuple[Side, Side]]]]:
    """For each column, the pairs of sides that look closest in a few chunks. All chunks give the levels' numbers."""
    roles = grid.rows.roles
    sides = list(few.plain_sides([*filter(None, [roles.timestamp]), *names]))
    sizes = rough_correlations(few, names, sides) if sides else np.zeros((0, 0))
    closest: dict[str, dict[str, tuple[str, Side]]] = {name: {} for name in [*names, str(roles.timestamp)]}
    for row, place in np.argwhere(sizes >= _WEAKEST)[np.argsort(-sizes[sizes >= _WEAKEST], kind="stable")].tolist():
        pair = names[row], sides[place].column
        for name, partner in (pair, pair[::-1]):
            # A model's output is nobody's partner, so that a broken model casts no blame on a feature.
            if partner != name and partner not in roles.outputs and len(closest[name]) < _CANDIDATES:
                closest[name].setdefault(partner, (names[row], sides[place]))
    for name in names:
        pairs = [(grid.best_side(column, side), side) for column, side in closest[name].values()]
        pairs = [(one, other) if one.column == name else (other, one) for one, other in pairs]
        if roles.timestamp and roles.kinds[name] == "continuous":
            now, before = Side(name), Side(name, is_lagged=True)
            r, _ = correlation(few.of(now), few.of(before))
            pairs += [(now, before)] * int(2 * np.count_nonzero(r >= _WEAKEST) > np.count_nonzero(~np.isnan(r)))
        yield name, pairs


def _measured(grid: Grid, relation: Partnership) -> np.ndarray:
    try:
        return correlation(grid.of(relation.own), grid.of(relation.partner))
    except DataError:  # that column's own checks tell of it
        return np.outer([np.nan, 0], np.ones(grid.rows.n_chunks))


def _scores(name: str, measured: dict[str, list[Correlation]], roles: Roles) -> Scores:
    first, value, n = measured[name][0].relation, measured[name][0].strength, measured[name][0].n
    partner = first.partner.column

    def holds_to_a_third(column: str) -> np.ndarray:
        thirds = (
            one for one in measured.get(column, []) if one.relation.partner.column not in {name, partner} - {column}
        )
        return np.any([np.zeros(len(n), bool), *(one.holds for one in thirds)], axis=0)

    # A correlation that chance could give is a sign in itself. One that is merely weaker must be very far off.
    by_chance = np.minimum(_HOLDING / np.sqrt(n), _LIKE_CHANCE)
    reach = np.minimum(first.z - FISHER.forward(by_chance), _FAR * first.sd_of(n))
    if not first.partner.is_lagged:
        reach[holds_to_a_third(name) & ~holds_to_a_third(partner)] = np.inf
    other = "the row before" if first.partner.is_lagged else "the time" if partner == roles.timestamp else partner

    def explain(chunk: int, before: float) -> str:
        return f"out of step with {other}: correlation {change(round(before, 2), round(value[chunk], 2))}"

    noise = Level(
        first.sd_of_loss(n) ** 2,
        effect=4 if first.is_of_numbers else 0.4,  # two swapped levels among many change little
        scale=FISHER,
        step=1 / n,
        only_falls=True,
        least_reach=reach,
        includes_variation=True,
    )
    return Scores(value, n, noise, explain=explain, partner=partner)
