"""The few values of a very large chunk that decide its percentiles and its largest gap from the reference.

Counting values into fine buckets is several times quicker than sorting them. The counts tell which buckets matter,
and only those are sorted. The results are exact.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from drift_tasks.buffers import as_arrow, as_numpy

_BLOCK = 131_072
_KEY_BITS = 20  # a float32's sign, exponent and first 11 digits: 2,048 buckets for each doubling of the distance
_NEGATIVE = 1 << (_KEY_BITS - 1)


class Shortlist(NamedTuple):
    values: np.ndarray
    ranks: np.ndarray
    """Where the values would be in the sorted chunk. Each is listed twice: at its first place and at its last."""

    def at(self, ranks: np.ndarray) -> np.ndarray:
        return self.values[self.ranks.searchsorted(ranks)]


def shortlist(values: np.ndarray, reference: np.ndarray, cdf: np.ndarray, wanted_ranks: np.ndarray) -> Shortlist:
    """`reference` has the reference's distinct values, and `cdf` the share below each of them and then 1."""
    centre = float(np.median(values[:: len(values) // 100 + 1]))
    counts = np.zeros(2 * _NEGATIVE, np.int64)
    for _, keys in _keyed(values, centre):
        np.add.at(counts, keys, 1)
    used = np.flatnonzero(counts > 0)
    used = np.append(used[used >= _NEGATIVE][::-1], used[used < _NEGATIVE])
    sizes = counts[used]
    ends = np.cumsum(sizes)

    reference_keys = np.concatenate([_in_order(keys) for _, keys in _keyed(reference, centre)])
    old_before, old_after = (cdf[reference_keys.searchsorted(_in_order(used), side)] for side in ("left", "right"))
    new_before, new_after = (ends - sizes) / len(values), ends / len(values)
    at_least = np.abs(new_after - old_after).max()
    matters = np.maximum(new_after - old_before, old_after - new_before) >= at_least - 1e-12
    matters[ends.searchsorted(wanted_ranks, "right")] = True

    is_kept = np.zeros(len(counts), bool)
    is_kept[used[matters]] = True
    distinct, repeats = _counted(block.compress(is_kept.take(keys)) for block, keys in _keyed(values, centre))
    kept_ends = np.cumsum(repeats)
    left_out = np.cumsum(sizes * ~matters)[matters]
    last = kept_ends - 1 + left_out[np.cumsum(sizes[matters]).searchsorted(kept_ends)]
    return Shortlist(np.repeat(distinct, 2), np.column_stack([last - repeats + 1, last]).ravel())


def _counted(blocks: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in rising order, and their counts. Ties can fill a block, and hashing is the quickest."""
    counted = pa.concat_arrays([as_arrow(block).value_counts() for block in blocks])
    distinct, places = np.unique(as_numpy(counted.field("values"), float), return_inverse=True)
    return distinct, np.bincount(places, as_numpy(counted.field("counts"), np.int64)).astype(np.int64)


def _keyed(values: np.ndarray, centre: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of values with their buckets, which the next block overwrites."""
    distances, keys = np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.intp)
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        # Adding, unlike subtracting, turns −0 into 0, so that equal values share a bucket.
        bits = np.add(block, 0 - centre, out=distances[: len(block)], casting="same_kind").view(np.uint32)
        yield block, np.right_shift(bits, 32 - _KEY_BITS, out=keys[: len(block)])


def _in_order(keys: np.ndarray) -> np.ndarray:
    return np.where(keys < _NEGATIVE, keys, _NEGATIVE - 1 - keys)
