"""Gradient-boosted trees on a monitor's columns. Each model is seeded and single-threaded, and so repeatable."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from drift_tasks.engine.chunks.decoding import commonest_first
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.metrics.encoding import Encoding, matrix
from drift_tasks.engine.parallel import thread_map
from drift_tasks.errors import ConfigError

if TYPE_CHECKING:
    import lightgbm


_SETTINGS = {"num_threads": 1, "seed": 0, "deterministic": True, "force_col_wise": True, "verbose": -1}
_LEVELS = 250
_SAMPLE_VALUES = 5_000_000


def tree_encoding(reference: Rows, names: Sequence[str]) -> Encoding:
    """Common levels are numbered from 2; a rare or unseen one is 0, and a missing one 1."""
    encoding: Encoding = {}
    for name in names:
        if reference.roles.kinds[name] == "continuous":
            # Samples are single precision, which would blur small differences between large values.
            values = reference.numbers(name)[:1000]
            values = values[np.isfinite(values)]
            blurred = len(values) and abs(values[0]) > 1000 * np.ptp(values)
            encoding[name] = {"centre": float(values[0]) if blurred else 0.0}
        else:
            column = reference.categories(name)
            keys = column.keys[commonest_first(column)[0][:_LEVELS]]
            encoding[name] = {"keys": keys, "numbers": np.append(np.arange(2.0, len(keys) + 2), [0, 1])}
    return encoding


def sample_size(most: int, encoding: Encoding, values: int = _SAMPLE_VALUES) -> int:
    """Fewer rows when there are very many columns."""
    return min(most, max(5_000, values // len(encoding)))


def binned(values: np.ndarray, labels: np.ndarray, encoding: Encoding, **settings: Any) -> "lightgbm.Dataset":
    categorical = [place for place, how in enumerate(encoding.values()) if "keys" in how]
    return _lightgbm().Dataset(values, labels, categorical_feature=categorical, params=_SETTINGS | settings).construct()


def train(data: "lightgbm.Dataset", trees: int, **settings: Any) -> "lightgbm.Booster":
    return _lightgbm().train(data.get_params() | _SETTINGS | settings, data, trees, keep_training_booster=True)


def from_text(model: str) -> "lightgbm.Booster":
    return _lightgbm().Booster(model_str=model)


def map_chunk_samples[Outcome](
    rows: Rows, encoding: Encoding, size: int, work: Callable[[int, np.ndarray], Outcome]
) -> list[Outcome]:
    """`work(chunk, matrix)` for a sample of each chunk. Chunks are read a batch at a time."""
    sample = rows.thinned(size)
    per_batch = max(2, 2 * _SAMPLE_VALUES // (len(encoding) * max(1, int(sample.sizes.max()))))

    def run(first: int, batch: Rows, values: np.ndarray, chunk: int) -> Outcome:
        return work(first + chunk, values[batch.spans[chunk]])

    outcomes = []
    for first in range(0, rows.n_chunks, per_batch):
        batch = sample.only_chunks(range(first, min(first + per_batch, rows.n_chunks)))
        job = partial(run, first, batch, matrix(batch, encoding))
        outcomes += thread_map(job, range(batch.n_chunks), _SAMPLE_VALUES // 4)
    return outcomes


def _lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:
        raise ConfigError(f"LightGBM needs OpenMP: install libgomp1 on Debian, or libomp on macOS ({error})") from None
    return lightgbm
