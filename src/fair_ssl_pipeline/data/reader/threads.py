"""Work on a long table's columns on several cores. Arrow and NumPy let other threads run."""

import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

MIN_ROWS = 100_000  # With fewer, most of the time is Python's, which threads cannot share.
MAX_THREADS = 4  # Each holds copies of its column.


def each_column(
    work: Callable[[_Item], _Result], columns: Iterable[_Item], rows: int
) -> list[_Result]:
    """Return `work` of each, in order, or raise the first one's error. They must share no state."""
    if rows < MIN_ROWS:
        return list(map(work, columns))
    # pandas sets warning filters for a moment, and two threads can leave one of them in place.
    with warnings.catch_warnings(), ThreadPoolExecutor(min(pa.cpu_count(), MAX_THREADS)) as pool:
        return list(pool.map(work, columns))
