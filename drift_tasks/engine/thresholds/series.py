"""One check's measurements over consecutive chunks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from drift_tasks.engine.records import SETTLED_DOUBTS, Verdict, alone

CHECK = ("segment", "metric", "feature")
Check = tuple[str, ...]


class Series(NamedTuple):
    """Oldest first. An absent number is NaN. A sign has only the chunks in which it was near its limit or past it."""

    chunk_index: np.ndarray
    value: np.ndarray
    lower_threshold: np.ndarray
    upper_threshold: np.ndarray
    sampling_error: np.ndarray
    p_value: np.ndarray
    lean: np.ndarray
    checksum: np.ndarray
    severity: np.ndarray
    n_rows: np.ndarray
    doubt: np.ndarray
    status: np.ndarray
    note: np.ndarray
    span: np.ndarray

    def verdict(self, place: int) -> Verdict:
        return Verdict(self.status[place], self.note[place], int(self.span[place]) if self.span[place] > 0 else None)

    def only(self, places: np.ndarray | slice) -> Series:
        return Series(*(column[places] for column in self))

    def unsettled(self, settled: int) -> Series:
        """A copy in which the chunks from this place on have the verdicts that they have alone."""
        copy = self._replace(status=self.status.copy(), note=self.note.copy(), span=self.span.astype(float))
        for place in settled + np.flatnonzero(self.span[settled:] > 0):
            copy.status[place], copy.note[place] = alone(self.note[place], self.severity[place], self.doubt[place])
            copy.span[place] = np.nan
        return copy

    def restate(self, place: int, status: str, why: str, span: int) -> None:
        """Gives a chunk the verdict that the last `span` chunks come to. `records.alone` undoes it."""
        own = self.note[place].partition("; ")[2] if self.doubt[place] in SETTLED_DOUBTS else self.note[place]
        self.status[place], self.note[place], self.span[place] = status, "; ".join(filter(None, [why, own])), span

    def last(self, count: int, place: int) -> slice:
        """The places of so many chunks, up to and with this one."""
        return slice(int(self.chunk_index.searchsorted(self.chunk_index[place] - count, "right")), place + 1)


def by_check(table: pa.Table) -> Iterator[tuple[Check, np.ndarray, Series]]:
    """Each segment, metric and feature, the places of its rows in the table, and its series."""
    if not len(table):
        return
    names = [table[name].combine_chunks().dictionary_encode() for name in CHECK]
    codes = np.array([name.indices.to_numpy() for name in names])
    whole = Series(*(table[name].to_numpy() for name in Series._fields))
    order = np.lexsort((whole.chunk_index, *codes))
    for places in np.split(order, 1 + np.flatnonzero(np.diff(codes[:, order]).any(axis=0))):
        yield tuple(name[places[0]].as_py() for name in names), places, whole.only(places)
