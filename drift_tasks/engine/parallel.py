"""Threads, within the process's CPU allowance. numpy and Arrow release the GIL for the heavy work."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
from threadpoolctl import ThreadpoolController

# On less, threads spend longer handing the GIL over than they save.
_MIN_VALUES = 50_000
# Each thread holds a few copies of its values, so long columns get fewer threads.
_VALUES_AT_ONCE = 20_000_000
_VALUES_AHEAD = 8_000_000
_ARROW_THREADS = 4
_BLOCK = 131_072


@cache
def cpu_allowance() -> int:
    from joblib import cpu_count  # knows container quotas; Arrow's count follows OMP_NUM_THREADS

    return min(cpu_count(), pa.cpu_count())


def limit_arrow_threads() -> None:
    """For the whole process. Arrow starts one for each core of the machine, and each holds on to some 20 MB."""
    pa.set_cpu_count(min(cpu_allowance(), _ARROW_THREADS))


def thread_map[Item, Outcome](
    work: Callable[[Item], Outcome], items: Sequence[Item], values_each: int
) -> list[Outcome]:
    if values_each < _MIN_VALUES or len(items) < 2:
        return [work(item) for item in items]
    with _pool(values_each) as pool:
        return list(pool.map(work, items))


def thread_stream[Item, Outcome](
    work: Callable[[Item], Outcome], items: Iterable[Item], values_each: int
) -> Iterator[Outcome]:
    """Like `thread_map`, while the next items are still being made. Few items and outcomes are held at once."""
    if values_each < _MIN_VALUES:
        yield from map(work, items)
        return
    begun: deque[Future[Outcome]] = deque()
    with _pool(values_each) as pool:
        for item in items:
            begun.append(pool.submit(work, item))
            if len(begun) > max(1, _VALUES_AHEAD // values_each):
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()


def by_blocks(formula: Callable[..., Any], *arrays: np.ndarray, dtype: type = float) -> np.ndarray:
    """A formula that gives a value for each row, without intermediate arrays as long as all the rows."""
    found: np.ndarray = np.empty(len(arrays[0]), dtype)

    def fill(start: int) -> None:
        found[start : start + _BLOCK] = formula(*(array[start : start + _BLOCK] for array in arrays))

    thread_map(fill, range(0, len(found), _BLOCK), _BLOCK)
    return found


def _pool(values_each: int) -> ThreadPoolExecutor:
    threads = max(1, min(cpu_allowance(), _VALUES_AT_ONCE // values_each))
    return ThreadPoolExecutor(threads, initializer=partial(np.seterr, **np.geterr()))


@cache
def _native_pools() -> ThreadpoolController:
    return ThreadpoolController()


def single_threaded_blas() -> Any:
    """BLAS threads would compete with ours, and make the last digits depend on the machine's cores."""
    return _native_pools().limit(limits=1, user_api="blas")
