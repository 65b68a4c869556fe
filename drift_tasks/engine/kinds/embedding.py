"""Embeddings: the length and the norm of every vector, and the places of a sample. No vector is kept."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.unstructured import lists_of
from drift_tasks.engine.kinds.base import GroupColumn
from drift_tasks.engine.kinds.clusters import USUALLY_FAR, Clusters, VectorComparison
from drift_tasks.engine.kinds.sampling import Mark, PassResult, SampledKind, among, vary
from drift_tasks.engine.wording import counted, number
from drift_tasks.errors import DataError

MAX_DIMENSIONS = 8_192
# A row's number is its vector's norm, NaN for a null, minus its length if that is another, or one of these.
_NOT_FINITE, _NO_ITEMS = -0.25, -0.5
_STANDS_OUT = 4


@dataclass(frozen=True)
class EmbeddingProfile:
    dimensions: int
    n: int
    n_rows: int
    model: Clusters | None
    varies: bool
    usable_share: float


class EmbeddingChunks:
    def __init__(self, name: str, part: GroupColumn, found: PassResult) -> None:
        rows = part.rows
        self.name, self.rows, self.is_reference, self.sizes = name, rows, rows.is_reference, rows.sizes
        self.readings: dict[int, VectorComparison] = found.readings
        self.crowding = {chunk: reading.crowding for chunk, reading in self.readings.items()}
        self._numbers = numbers = found.numbers[rows.positions]
        self.n, self.zeros, self.malformed = map(rows.count, (~np.isnan(numbers), numbers == 0, numbers < 0))
        self.sound = self.n - self.zeros - self.malformed
        self.log_norms = np.log(np.where(numbers > 0, numbers, 1))
        self.reference: EmbeddingProfile = part.profile or EmbeddingProfile(
            found.decoder.dimensions,
            int(self.n.sum()),
            len(rows),
            found.model,
            vary(self.crowding.values()),
            self.sound.sum() / len(rows),
        )

    def what_is_malformed(self, chunk: int) -> str:
        numbers = self._numbers[self.rows.spans[chunk]]
        faults, counts = np.unique(numbers[numbers < 0], return_counts=True)
        commonest, has = faults[counts.argmax()], "with" if len(faults) == 1 else f"{counts.max():,} of them with"
        if commonest == _NOT_FINITE:
            return f"{has} null, NaN or infinite items"
        return f"{has} {counted(int(-commonest), 'dimension')}, not {self.reference.dimensions:,}"


class Embedding(SampledKind):
    metrics = (
        *("new_cluster", "embedding_shift", "missing_rate"),
        *("zero_vector_rate", "malformed_rate", "vector_norm", "far_vector_rate"),
    )
    reference_rows, reference_bytes = 8_000, 60_000_000

    def decoder(self, columns: Columns, name: str, profile: EmbeddingProfile | None) -> VectorDecoder:
        return VectorDecoder(name, profile.dimensions if profile else _usual_length(columns, name))

    def fit(self, sample: pa.Array, is_personal: bool, whole: Clusters | None = None) -> Clusters | None:
        return Clusters.of(sample, whole)

    def chunks(self, name: str, part: GroupColumn, found: PassResult) -> EmbeddingChunks:
        return EmbeddingChunks(name, part, found)

    def marks(
        self, numbers: np.ndarray, reading: VectorComparison | None, is_read: np.ndarray, profile: EmbeddingProfile
    ) -> dict[str, Mark]:
        marks: dict[str, Mark] = {"malformed_rate": (numbers < 0, 0), "zero_vector_rate": (numbers == 0, 0)}
        if not (reading and profile.model):
            return marks
        far = among(reading.is_far, is_read, len(numbers)), USUALLY_FAR
        crowd = among(reading.in_crowd, is_read, len(numbers)), profile.model.in_a_ball / profile.model.n
        return marks | {"far_vector_rate": far, "vector_norm": far, "new_cluster": crowd}

    def restore(self, stored: dict[str, Any]) -> EmbeddingProfile:
        return replace(EmbeddingProfile(**stored), model=stored["model"] and Clusters(**stored["model"]))

    def sketch(self, column: EmbeddingChunks) -> EmbeddingSketch:
        return EmbeddingSketch(column)

    def notes(self, column: EmbeddingChunks) -> dict[int, str]:
        told = "its vectors are all zeros" if column.reference.model else "the reference has too few different vectors"
        notes = {chunk: told for chunk in np.flatnonzero(column.n).tolist() if chunk not in column.readings}
        return notes | {
            chunk: f"{counted(column.malformed[chunk], 'vector')} left out, {column.what_is_malformed(chunk)}"
            for chunk in np.flatnonzero(column.malformed).tolist()
        }


@dataclass(frozen=True)
class VectorDecoder:
    name: str
    dimensions: int

    @property
    def row_bytes(self) -> float:
        return 4 * self.dimensions

    def __call__(self, batch: pa.Array) -> tuple[np.ndarray, Callable[[np.ndarray], pa.Array]]:
        lists = lists_of(batch, self.name)
        lengths = pc.list_value_length(lists).cast(pa.float64()).to_numpy(zero_copy_only=False)
        fits = lengths == self.dimensions
        items = (lists if fits.all() else lists.filter(fits)).flatten()
        vectors = items.to_numpy(zero_copy_only=False).reshape(-1, self.dimensions)
        norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        numbers = np.where(lengths == 0, _NO_ITEMS, -lengths)
        numbers[fits] = np.where(np.isfinite(norms), norms, _NOT_FINITE)
        return numbers, lambda places: lists.take(pa.array(places, mask=~(numbers[places] > 0)))


def _usual_length(columns: Columns, name: str) -> int:
    counts = np.zeros(MAX_DIMENSIONS + 2, int)
    for batch in columns.batches(name):
        lengths = pc.list_value_length(lists_of(batch, name)).drop_null().to_numpy()
        counts += np.bincount(np.minimum(lengths, MAX_DIMENSIONS + 1), minlength=len(counts))
        if counts[-1] > max(counts[:-1].sum(), 100):
            break
    if (usual := 1 + int(counts[1:].argmax())) > MAX_DIMENSIONS:
        raise DataError(f"the vectors of column {name!r} are longer than the limit of {MAX_DIMENSIONS:,} dimensions")
    return usual


class EmbeddingSketch:
    def __init__(self, column: EmbeddingChunks) -> None:
        self._model, self._readings = column.reference.model, column.readings
        self.can_be_drawn = self._model is not None

    def of_reference(self) -> dict[str, Any]:
        assert self._model
        return self._map(self._model.counts)

    def of_chunk(self, chunk: int) -> dict[str, Any]:
        assert self._model
        if not (reading := self._readings.get(chunk)):
            return self._map(0 * self._model.counts)
        stands_out = reading.crowding.evidence > reading.crowding.mean + _STANDS_OUT * reading.crowding.sd
        return self._map(reading.counts) | ({"cluster": reading.crowd_place} if stands_out else {})

    def what_changed(self, chunk: int, usual: float) -> str:
        return f"the mean vector moved by {number(np.sqrt(self._readings[chunk].shift), 2)} sd"

    def _map(self, counts: np.ndarray) -> dict[str, Any]:
        assert self._model
        x, y = self._model.edges.tolist()
        return {"map": {"x": x, "y": y, "counts": counts.tolist()}}
