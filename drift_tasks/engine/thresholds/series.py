"""One check's measurements over consecutive chunks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from drift_tasks.engine.records import Verdict


class Series(NamedTuple):
    """Oldest first. An absent number is NaN."""

    chunk_index: np.ndarray
    value: np.ndarray
    lower_threshold: np.ndarray
    upper_threshold: np.ndarray
    sampling_error: np.ndarray
    p_value: np.ndarray
    n_rows: np.ndarray
    status: np.ndarray
    note: np.ndarray

    def verdict(self, place: int) -> Verdict:
        return Verdict(self.status[place], self.note[place])

    def only(self, places: np.ndarray | slice) -> "Series":
        return Series(*(column[places] for column in self))


def by_check(table: pa.Table) -> Iterator[tuple[tuple[str, str], np.ndarray, Series]]:
    """Each metric and feature, the places of its rows in the table, and its series."""
    if not len(table):
        return
    metrics, features = (table[name].combine_chunks().dictionary_encode() for name in ("metric", "feature"))
    metric, feature = metrics.indices.to_numpy(), features.indices.to_numpy()
    whole = Series(*(table[name].to_numpy() for name in Series._fields))
    order = np.lexsort((whole.chunk_index, feature, metric))
    for places in np.split(order, 1 + np.flatnonzero(np.diff(metric[order]) | np.diff(feature[order]))):
        yield (metrics[places[0]].as_py(), features[places[0]].as_py()), places, whole.only(places)
