"""One pass over a column of large values: a number for every row, and a sample of each chunk.

Texts and vectors are compared by what a reference of a few thousand rows can tell, so a larger sample would add little.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.kinds.base import Chunks, ColumnKind, GroupColumn, Marked
from drift_tasks.engine.noise import Distance

SHARED_BY = 5
"""Nothing is stored that comes from fewer different texts or vectors."""
_FOLDS = 4
_MOSTLY = 0.7
_STANDARD_ERRORS = 2.5
_HELD_BYTES = 200_000_000
_FEWEST_REFERENCE_ROWS = 200

Mark = tuple[np.ndarray, float]
"""Some rows, and their usual share."""


class Decoder(Protocol):
    @property
    def row_bytes(self) -> float:
        """About what a sampled row takes."""

    def __call__(self, batch: pa.Array) -> tuple[np.ndarray, Callable[[np.ndarray], pa.Array]]:
        """A number for each row, positive if it is usable, and a way to take some rows. Others come as nulls."""


class PassResult(NamedTuple):
    """What the pass gave for one part."""

    decoder: Any
    numbers: np.ndarray
    """For all the column's rows."""
    model: Any
    readings: dict[int, Any]
    """Of the chunks whose sample had any value."""


class SampledKind(ColumnKind):
    """Its profile has a `model` of the reference's sample (None if that is too small), and a `usable_share` of rows."""

    reference_rows: ClassVar[int]
    reference_bytes: ClassVar[int]
    """The most that the reference's sample has of each."""

    def decoder(self, columns: Columns, name: str, profile: Any) -> Decoder:
        """`profile` is that of any group, or None for the reference."""
        raise NotImplementedError

    def fit(self, sample: pa.Array, is_personal: bool, whole: Any = None) -> Any:
        """A model, with `chunk_rows` and `read(sample)`. One of a part of the sample may borrow from the `whole`."""
        raise NotImplementedError

    def chunks(self, name: str, part: GroupColumn, found: PassResult) -> Chunks:
        raise NotImplementedError

    def marks(self, numbers: np.ndarray, reading: Any, is_read: np.ndarray, profile: Any) -> dict[str, Mark]:
        """By metric, the most telling first. `reading` is of the rows that are read, or None without any."""
        raise NotImplementedError

    def marked(self, rows: Rows, name: str, profile: Any, metrics: Collection[str]) -> Marked | None:
        if not profile.model:
            return None
        positions, decoder = np.r_[rows.positions], self.decoder(rows.columns, name, profile)
        counted = np.isin(positions, np.r_[rows.sample(profile.model.chunk_rows).positions])
        places = np.flatnonzero(counted)[np.argsort(positions[counted])]
        decoded = [decoder(batch) for batch in rows.columns.only(positions[places]).batches(name)]
        numbers = np.concatenate([numbers for numbers, _ in decoded])
        sample = pa.concat_arrays([take(np.arange(len(numbers))) for numbers, take in decoded])
        is_read = sample.is_valid().to_numpy(zero_copy_only=False)
        marks = {"missing_rate": (np.isnan(numbers), 1 - profile.n / profile.n_rows)}
        marks |= self.marks(numbers, profile.model.read(sample.drop_null()), is_read, profile)
        for is_marked, usual in (mark for metric, mark in marks.items() if metric in metrics):
            if is_marked.mean() > usual:
                return Marked(among(is_marked, places, len(rows)), usual, counted)
        return None

    def summarize(self, columns: Columns, name: str, parts: Sequence[GroupColumn]) -> Iterator[Chunks]:
        scan = _Scan(columns, name, self.decoder(columns, name, parts[0].profile))
        drawn_from, usual = [part.rows for part in parts], parts[0].profile
        if usual is None or usual.usable_share < _MOSTLY:  # or a sample would hold few values
            is_usable = scan.all_numbers() > 0
            drawn_from = [rows.take(np.flatnonzero(is_usable[rows.positions])) for rows in drawn_from]
        if usual is None:
            fitted = self._fit_all(scan, drawn_from, name in parts[0].rows.roles.personal)
        else:
            fitted = [[part.profile.model] for part in parts]
        wanted = {
            (place, chunk): positions
            for place, (rows, (model, *_)) in enumerate(zip(drawn_from, fitted, strict=True))
            for chunk, positions in enumerate(_by_chunk(rows.thinned(model.chunk_rows)) if model else ())
        }
        readings: list[dict[int, Any]] = [{} for _ in parts]
        for (place, chunk), sample in scan.samples(wanted):
            model, *held_out = fitted[place]
            model = (held_out[chunk % len(held_out)] if held_out else None) or model
            if reading := model.read(sample.drop_null()):
                readings[place][chunk] = reading
        each = zip(parts, fitted, readings, strict=True)
        return (
            self.chunks(name, part, PassResult(scan.decoder, scan.numbers, models[0], read))
            for part, models, read in each
        )

    def _fit_all(self, scan: _Scan, parts: Sequence[Rows], is_personal: bool) -> list[list[Any]]:
        """For each part its model, and then those that reference chunks are held against: each lacks some chunks."""
        most = int(np.clip(self.reference_bytes / scan.decoder.row_bytes, _FEWEST_REFERENCE_ROWS, self.reference_rows))
        of_segment = max(min(most, 4 * most // len(parts)), _FEWEST_REFERENCE_ROWS)
        drawn = [rows.sample(of_segment if place else most).in_stored_order() for place, rows in enumerate(parts)]
        fitted: list[list[Any]] = [[None] for _ in parts]
        for place, sample in scan.samples({place: positions for place, (positions, _) in enumerate(drawn)}):
            if model := self.fit(sample, is_personal):
                folds = min(_FOLDS, parts[place].n_chunks)
                others = (sample.filter(drawn[place][1] % folds != fold) for fold in range(folds))
                fitted[place] = [model, *(self.fit(rest, is_personal, model) for rest in others)]
        return fitted


def among(is_marked: np.ndarray, places: np.ndarray, n_rows: int) -> np.ndarray:
    """From some rows to all."""
    found = np.zeros(n_rows, bool)
    found[places] = is_marked
    return found


def _by_chunk(rows: Rows) -> list[np.ndarray]:
    positions = np.r_[rows.positions]
    return [np.sort(positions[span]) for span in rows.spans]


class _Scan:
    def __init__(self, columns: Columns, name: str, decoder: Decoder) -> None:
        self._columns, self._name, self.decoder = columns, name, decoder
        self.numbers = np.full(columns.n_rows, np.nan)

    def all_numbers(self) -> np.ndarray:
        list(self._pass({}))
        return self.numbers

    def samples(self, wanted: dict[Any, np.ndarray]) -> Iterator[tuple[Any, pa.Array]]:
        """The values at each set of rising positions, as soon as its last has been read.

        Rows that are not in the order of their chunks keep many sets waiting. If those would not fit, it reads again.
        """
        keys = [key for key, positions in wanted.items() if len(positions)]
        ends = np.array([wanted[key][[0, -1]] for key in keys]).ravel()
        changes = np.outer([len(wanted[key]) for key in keys], [1, -1]).ravel()
        waiting = np.cumsum(changes[np.argsort(ends, kind="stable")]).max(initial=0)
        passes = int(waiting * self.decoder.row_bytes // _HELD_BYTES) + 1
        for turn in range(passes):
            yield from self._pass({key: wanted[key] for key in keys[turn::passes]})

    def _pass(self, wanted: dict[Any, np.ndarray]) -> Iterator[tuple[Any, pa.Array]]:
        keys, start = list(wanted), 0
        taken: dict[Any, list[pa.Array]] = {key: [] for key in keys}
        firsts, lasts = np.array([wanted[key][[0, -1]] for key in keys]).reshape(-1, 2).T
        for batch in self._columns.batches(self._name):
            end = start + len(batch)
            self.numbers[start:end], take = self.decoder(batch)
            for place in np.flatnonzero((firsts < end) & (lasts >= start)):
                key = keys[place]
                taken[key].append(take(wanted[key][slice(*wanted[key].searchsorted([start, end]))] - start))
                if lasts[place] < end:
                    yield key, pa.concat_arrays(taken.pop(key))
            start = end


class Maximum(NamedTuple):
    """The evidence from the highest few of many tests, with its mean and sd under sampling alone.

    Each is twice a log likelihood ratio times 1/n + 1/N, which is the squared shift in sd that would give that ratio.
    """

    evidence: float
    mean: float
    sd: float


def vary(of_chunks: Collection[Maximum]) -> bool:
    """Whether the reference's chunks differ more than random draws from it do.

    Variation that is too slight to show in a maximum over thousands of tests does not add to it either.
    """
    excess = sum((one.evidence - one.mean) / one.sd for one in of_chunks)
    return bool(excess > _STANDARD_ERRORS * np.sqrt(len(of_chunks)))


def noise_of(maxima: dict[int, Maximum], n_chunks: int, varies: bool, shape: float) -> Distance:
    evidence, mean, sd = (field_of(maxima, name, n_chunks) for name in Maximum._fields)
    return Distance(evidence, mean, sd, shape, effect=1, beyond_variation=not varies, is_a_maximum=True)


def field_of(readings: dict[int, Any], name: str, n_chunks: int) -> np.ndarray:
    """One number of each chunk's reading; NaN for a chunk that has none."""
    return np.array(
        [getattr(readings[chunk], name) if chunk in readings else np.nan for chunk in range(n_chunks)], float
    )
