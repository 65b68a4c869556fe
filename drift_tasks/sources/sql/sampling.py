"""Counts a span's rows and nulls in the database, and fetches only a sample of them.

A row is drawn if a hash of its values is below its stratum's limit. So the same rows come every time, in whichever
run, and a row's copies come with it.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from math import ceil, sqrt

import numpy as np
import pyarrow as pa

from drift_tasks.buffers import as_arrow, as_mask, as_numpy
from drift_tasks.config.monitor import short_hash
from drift_tasks.config.periods import Window, microseconds
from drift_tasks.errors import ConfigError
from drift_tasks.samples import ALL_ROWS
from drift_tasks.sources.columns import respell
from drift_tasks.sources.sql import spans
from drift_tasks.sources.sql.dialect import HASHED_COLUMNS, HASHES, Batches, Column
from drift_tasks.sources.sql.relations import Relation
from drift_tasks.sources.sql.values import to_array
from drift_tasks.sources.strata import STRATUM, Sampling, Stratum

_FEWEST_ROWS = 500  # that a stratum gets, if it has them
_FIRST_HASHED = 8  # as a rule these tell rows apart, at a fraction of the cost of all columns
_COUNTED_COLUMNS = 1_500  # Postgres selects at most 1,664 values
_VALUES_A_QUERY, _CHUNKS_A_QUERY = 30_000_000, 100
_DRAW = 2 * STRATUM
_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass
class _Chunk:
    span: Window
    strata: dict[str, dict[int, Stratum]] = field(default_factory=dict)
    """By segment column, and by the hash of its value."""

    @property
    def whole(self) -> Stratum:
        return self.strata[ALL_ROWS][0]

    @property
    def most_drawn(self) -> float:
        return min(self.whole.rows, sum(one.rows * one.rate for each in self.strata.values() for one in each.values()))


def read_sample(relation: Relation, sampling: Sampling) -> Iterator[pa.RecordBatch]:
    sampler = _Sampler(relation, sampling)
    together: list[_Chunk] = []
    for chunk in sampler.count():
        values = sum(one.most_drawn for one in (*together, chunk)) * len(relation.chosen)
        if together and (values > _VALUES_A_QUERY or len(together) == _CHUNKS_A_QUERY):
            yield from sampler.draw(together)
            together = []
        together.append(chunk)
    yield from sampler.draw(together) if together else ()


class _Sampler:
    def __init__(self, relation: Relation, sampling: Sampling) -> None:
        assert relation.time
        self.relation, self.sampling, self.time = relation, sampling, relation.time
        self.dialect, self.selection = relation.dialect, relation.selection
        if not self.dialect.hash:
            raise ConfigError("sample is not available for this kind of database; remove it")
        segments = respell(relation.columns, sampling.segments)
        self.segments = {name: self.dialect.hashed([relation.columns[own]]) for own, name in segments.items()}
        # Not by the columns that this read happens to want, or a read for late labels would get other rows.
        usable = {column.name: column for column in self.dialect.telling(relation.unique)}
        barred = {self.time.name, *respell(usable, sampling.unhashed)}
        listed = respell(usable, sampling.hashed) if sampling.hashed else usable
        self.hashed = [self.time, *(usable[name] for name in usable if name in listed and name not in barred)]

    def count(self) -> list[_Chunk]:
        """One scan gives every stratum its rows, its nulls and its rate."""
        span, counted = self.selection.window, dict(list(self.relation.chosen.items())[:_COUNTED_COLUMNS])
        edges = [end for one in (self.sampling.chunks(span) if span else ()) for end in (one.start, one.end)]
        minutes = 1 if self.time.kind == "text" or any(edge.minute % 15 for edge in edges) else 15
        counts = ["count(*)", *(f"count({self.dialect.quote(name)})" for name in counted)]
        query = self.relation.buckets(span, minutes, list(self.segments.values()), counts)
        batches = self.dialect.grouped(query, 2 + len(self.segments) + len(counts))
        rows = [row for batch in batches for row in zip(*(one.to_pylist() for one in batch.columns), strict=True)]
        rows = [row for row in rows if row[0] is not None]
        if not rows:
            return []
        firsts, lasts = (as_numpy(self.selection.parse(to_array([row[at] for row in rows])), np.int64) for at in (0, 1))
        span = span or Window(_moment(firsts.min()), _moment(lasts.max() + 1))
        chunks = [_Chunk(one) for one in self.sampling.chunks(span)]
        bounds = [*(microseconds(chunk.span.start) for chunk in chunks), microseconds(chunks[-1].span.end)]
        for first, last, row in zip(firsts.tolist(), lasts.tolist(), rows, strict=True):
            if (place := bisect_right(bounds, first)) != bisect_right(bounds, last):
                raise ConfigError(f"sample needs {self.time.name!r} to be of a date or time type, to count by chunk")
            if 0 < place <= len(chunks):
                chunk, (n_rows, *present) = chunks[place - 1], map(int, row[2 + len(self.segments) :])
                for name, value in zip([ALL_ROWS, *self.segments], [0, *row[2:]], strict=False):
                    strata = chunk.strata.setdefault(name, {})
                    if value not in strata:
                        number = int(short_hash([bounds[place - 1], name, value]), 16) >> 1
                        strata[value] = Stratum(number, bounds[place - 1], list(counted.values()))
                    strata[value].add(n_rows, n_rows - np.array(present))
        for chunk in (chunks := [chunk for chunk in chunks if chunk.strata]):
            self._set_rates(chunk)
        return chunks

    def draw(self, chunks: list[_Chunk], attempt: int = 0) -> Iterator[pa.RecordBatch]:
        """Rows that are alike share their hash, and come all or none. Then more columns are hashed, or none."""
        choices = [self.hashed[: 1 + _FIRST_HASHED], self.hashed[:HASHED_COLUMNS]]
        if all(chunk.whole.rate == 1 for chunk in chunks):
            yield from self._noting(chunks, self._fetch(chunks, None))
        elif (batches := self._fair_sample(chunks, choices[attempt])) is not None:
            yield from self._noting(chunks, batches)
        elif len(chunks) > 1:
            for chunk in chunks:
                yield from self.draw([chunk])
        elif attempt == 0 and choices[0] != choices[1]:
            yield from self.draw(chunks, 1)
        else:
            self.selection.remarks[_DRAW] = "Too many rows are alike for a fair sample, so all of them were read."
            for stratum in (one for each in chunks[0].strata.values() for one in each.values()):
                stratum.rate = 1
            yield from self.draw(chunks)

    def _set_rates(self, chunk: _Chunk) -> None:
        """Each segment of a column gets at least an equal part of the sample."""
        size = self.sampling.size_for(chunk.span)
        for strata in chunk.strata.values():  # all rows come first
            for stratum in strata.values():
                own = min(max(size / len(strata), _FEWEST_ROWS) / stratum.rows, 1)
                stratum.rate = max(own, chunk.whole.rate)

    def _fair_sample(self, chunks: list[_Chunk], hashed: Sequence[Column]) -> list[pa.RecordBatch] | None:
        batches, room = [], 2 * sum(chunk.most_drawn for chunk in chunks) + 1000
        with closing(self._fetch(chunks, self.dialect.hashed(hashed))) as drawn:
            for batch in drawn:
                batches.append(batch)
                if (room := room - batch.num_rows) < 0:
                    return None
        strata, draws = (_end_to_end(batches, name) for name in (STRATUM + ALL_ROWS, _DRAW))
        for whole in (chunk.whole for chunk in chunks if chunk.whole.rate < 1):
            own, expected = draws[strata == whole.number], whole.rows * whole.rate
            # Six standard deviations of a binomial count, if every row came twice.
            if abs(len(own) - expected) > 6 * sqrt(2 * expected) or 3 * len(np.unique(own)) < len(own):
                return None
        return batches

    def _fetch(self, chunks: list[_Chunk], draw: str | None) -> Batches:
        """The rows that are below a limit, with their strata. Without a draw, all of them."""
        more = {_DRAW: draw or "0", **{STRATUM + name: value for name, value in self.segments.items()}}
        conditions = [f"({' or '.join(self._condition(chunk, draw) for chunk in chunks)})"] if draw else []
        with closing(self.relation.fetch(Window(chunks[0].span.start, chunks[-1].span.end), conditions, more)) as rows:
            for batch in rows:
                yield self._stratified(chunks, self.selection.keep(batch))

    def _condition(self, chunk: _Chunk, draw: str) -> str:
        usual = _limit(chunk.whole)
        limits = []
        for name, value in self.segments.items():
            if higher := {key: _limit(one) for key, one in chunk.strata[name].items() if _limit(one) > usual}:
                cases = " ".join(f"when {key} then {limit}" for key, limit in sorted(higher.items()))
                limits.append(f"case {value} {cases} else {usual} end")
        below = " or ".join(f"{draw} < {limit}" for limit in limits or [str(usual)])
        return f"{spans.near(self.dialect, self.time, chunk.span)} and ({below})"

    def _stratified(self, chunks: list[_Chunk], batch: pa.RecordBatch) -> pa.RecordBatch:
        times, draws = _end_to_end([batch], str(self.selection.timestamp)), _end_to_end([batch], _DRAW)
        numbers = {name: np.full(len(batch), -1, np.int64) for name in (ALL_ROWS, *self.segments)}
        values = {name: _end_to_end([batch], STRATUM + name) for name in self.segments}
        values[ALL_ROWS] = np.zeros(len(batch), np.int64)
        for chunk in chunks:
            rows = np.flatnonzero((microseconds(chunk.span.start) <= times) & (times < microseconds(chunk.span.end)))
            for name, strata in chunk.strata.items() if len(rows) else ():
                keys, places = np.unique(values[name][rows], return_inverse=True)
                found = map(strata.get, keys.tolist())  # a value may have come since the count
                number, limit = np.array([(one.number, _limit(one)) if one else (-1, 0) for one in found])[places].T
                numbers[name][rows] = np.where(draws[rows] < limit, number, -1)
        batch = batch.drop_columns([STRATUM + name for name in self.segments])
        for name, column in numbers.items():
            batch = batch.append_column(STRATUM + name, as_arrow(column))
        is_drawn = np.max(list(numbers.values()), axis=0) >= 0
        return batch if is_drawn.all() else batch.filter(as_arrow(is_drawn))

    def _noting(self, chunks: list[_Chunk], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The batches, while their nulls are counted by stratum."""
        strata = {one.number: one for chunk in chunks for each in chunk.strata.values() for one in each.values()}
        self.selection.strata += strata.values()
        for batch in batches:
            for place, name in enumerate(chunks[0].whole.columns):
                for segment in (ALL_ROWS, *self.segments) if batch[name].null_count else ():
                    numbers = _end_to_end([batch], STRATUM + segment)[as_mask(batch[name].is_null())]
                    for number, count in zip(*np.unique(numbers[numbers >= 0], return_counts=True), strict=True):
                        strata[number].drawn_nulls[place] += count
            yield batch.drop_columns(_DRAW)


def _limit(stratum: Stratum) -> int:
    return ceil(stratum.rate * HASHES)


def _end_to_end(batches: list[pa.RecordBatch], name: str) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int64), *(as_numpy(one[name].cast(pa.int64()), np.int64) for one in batches)])


def _moment(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(micros))
