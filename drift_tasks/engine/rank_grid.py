"""A reference's sorted chunks as values with counts: each distinct value, or a grid of ranks if they are too many."""

from collections.abc import Sequence

import numpy as np

_RUNS = 16_384
_TAIL = 256
"""One value in so many belongs to each tail, which gets as many runs of its own."""
_LONG_CHUNK, _PROBES = 100_000, 250_000


def counted_values(chunks: Sequence[np.ndarray], most: int) -> tuple[np.ndarray, np.ndarray]:
    """Rising values and their counts. Long chunks are not sorted together: counts along a grid merge by adding."""
    n = sum(map(len, chunks))
    if n > max(_LONG_CHUNK * len(chunks), 2 * _PROBES):
        step = n // _PROBES
        probes = _merged([chunk[step // 2 :: step] for chunk in chunks])
        if np.count_nonzero(_is_new(probes)) > most:
            return _grid(chunks, probes, min(_RUNS, most))
    ordered = _merged(chunks)
    is_new = _is_new(ordered)
    n_distinct = np.count_nonzero(is_new)
    if n_distinct > most:
        return _grid([ordered], ordered, min(_RUNS, most))
    if n_distinct == n:
        return ordered, is_new.view(np.uint8)
    starts = np.flatnonzero(is_new)
    return ordered[starts], np.diff(starts, append=n)


def _merged(chunks: Sequence[np.ndarray]) -> np.ndarray:
    values = np.concatenate(chunks)
    if len(chunks) > 1:
        values.sort()
    return values


def _is_new(ordered: np.ndarray) -> np.ndarray:
    is_new = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:])
    return is_new


def _grid(chunks: Sequence[np.ndarray], probes: np.ndarray, runs: int) -> tuple[np.ndarray, np.ndarray]:
    """Runs of neighbouring values, each replaced by its mean. `probes` are all the values, or an even share of them."""
    edges = _edges(chunks, probes, runs)
    counts, sums = np.zeros(len(edges), np.int64), np.zeros(len(edges))
    for chunk in chunks:
        starts = chunk.searchsorted(edges)
        sizes = np.diff(starts, append=len(chunk))
        counts += sizes
        sums[sizes > 0] += np.add.reduceat(chunk, starts[sizes > 0])
    filled, ends = counts > 0, np.nextafter(np.append(edges[1:], np.inf), -np.inf)
    return np.clip(sums[filled] / counts[filled], edges[filled], ends[filled]), counts[filled]


def _edges(chunks: Sequence[np.ndarray], probes: np.ndarray, runs: int) -> np.ndarray:
    """Where runs begin. A tie stays whole and alone, and the tails stay fine, down to their last values."""
    marks = probes[np.arange(runs) * len(probes) // runs]
    is_tied = probes.searchsorted(marks, "right") - probes.searchsorted(marks) > 1
    low, high = probes[len(probes) // _TAIL], probes[-1 - len(probes) // _TAIL]
    tails = (
        _merged([*(chunk[: chunk.searchsorted(low)] for chunk in chunks), np.array([low])]),
        _merged([*(chunk[chunk.searchsorted(high, "right") :] for chunk in chunks), np.array([high])])[::-1],
    )
    in_tails = [tail[np.geomspace(1, len(tail), _TAIL).astype(int) - 1] for tail in tails]
    alone = np.concatenate([marks[is_tied], *in_tails])
    return np.unique(np.concatenate([marks, alone, np.nextafter(alone, np.inf)]))
