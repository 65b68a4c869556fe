"""How well a model tells a chunk's rows from the reference's: an AUROC of 0.5 if it cannot, 1 if it always can."""

import numpy as np

from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.metrics.base import RowMetric, Scores, State
from drift_tasks.engine.metrics.boosting import binned, map_chunk_samples, sample_size, train, tree_encoding
from drift_tasks.engine.metrics.encoding import Encoding, matrix
from drift_tasks.engine.noise import SHARE, Level
from drift_tasks.engine.problems.curves import areas

_REFERENCE_ROWS = 20_000
_CHUNK_ROWS = 10_000
_FEWEST_ROWS = 10
_FOLDS = 4


class DomainClassifier(RowMetric):
    names = ("domain_classifier",)
    std_limits = (0.45, 0.65)

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1

    def unsuited(self, roles: Roles) -> str | None:
        return None if self.columns(roles) else "needs a feature"

    def columns(self, roles: Roles) -> list[str]:
        return self.chosen or list(roles.features)

    def fit(self, reference: Rows) -> State:
        encoding = tree_encoding(reference, self.columns(reference.roles))
        sample = reference.sample(sample_size(_REFERENCE_ROWS, encoding))
        return {self.name: {"encoding": encoding, "rows": matrix(sample, encoding), "chunk": sample.chunk}}

    def score(self, state: State, rows: Rows) -> list[Scores]:
        fitted = state[self.name]
        encoding = fitted["encoding"]

        def area(chunk: int, new: np.ndarray) -> tuple[float, float]:
            old = fitted["rows"][fitted["chunk"] != chunk] if rows.is_reference else fitted["rows"]
            if min(len(old), len(new)) < _FEWEST_ROWS:
                return np.nan, np.nan
            chances = _chances_of_being_new(old, new, encoding)
            return areas(chances, np.arange(len(chances)) >= len(old))[0], (1 / len(old) + 1 / len(new)) / 12

        value, variance = np.array(map_chunk_samples(rows, encoding, sample_size(_CHUNK_ROWS, encoding), area)).T
        too_few = np.flatnonzero(np.isnan(value))
        # Each row is scored by one fold and helps to train the others, which about doubles Mann-Whitney's variance.
        noise = Level(2 * variance, effect=0.4, scale=SHARE, only_rises=True)
        notes = dict.fromkeys(too_few.tolist(), f"needs {_FEWEST_ROWS} rows on each side")
        return [Scores(value, rows.sizes, noise, sampling_error=np.sqrt(2 * variance), notes=notes, min_rows=500)]


def _chances_of_being_new(old: np.ndarray, new: np.ndarray, encoding: Encoding) -> np.ndarray:
    """For the old rows and then the new, each from a model that never saw it. Folds are shuffled and stratified."""
    values = np.ascontiguousarray(np.concatenate([old, new]))
    is_new = np.arange(len(values)) >= len(old)
    data = binned(values, is_new.astype(np.float32), encoding, max_bin=63, bin_construct_sample_cnt=5_000)
    random = np.random.default_rng(0)
    fold = np.concatenate([random.permutation(len(side)) % _FOLDS for side in (old, new)])
    chances = np.empty(len(values))
    for left_out in range(_FOLDS):
        model = train(
            data.subset(np.flatnonzero(fold != left_out).tolist()), 40, objective="binary", learning_rate=0.15
        )
        chances[fold == left_out] = model.predict(values[fold == left_out], num_threads=1)
    return chances
