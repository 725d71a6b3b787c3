"""Work on a column's cells in Arrow and NumPy.

Each pandas call on a column costs as much as a thousand of its cells, which a wide table and a
request of one row both feel.
"""

import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_DATES = {"datetime", "datetime64", "date"}
_EXACT = 2**53  # A float holds every whole number up to this.
_KEPT_FROM = 10_000  # rows
_kept: dict[int, pa.DictionaryArray] = {}

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

MIN_ROWS = 100_000  # With fewer, most of the time is Python's, which threads cannot share.
MAX_THREADS = 4  # Each holds copies of its column.


def to_arrow(text: pd.Series) -> pa.Array:
    """Return the cells of a column of text."""
    cells = pa.array(text.array, pa.large_string())
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def from_arrow(cells: pa.Array | pa.ChunkedArray) -> Any:
    """Return Arrow's text as pandas holds it."""
    return pd.arrays.ArrowStringArray(cells, dtype=TEXT)


def like(column: pd.Series, values: Any) -> pd.Series:
    """Return values under a column's name and rows."""
    return pd.Series(values, column.index, name=column.name, copy=False)


def narrowed(cells: list[Any]) -> Any:
    """Return objects as text or numbers, which are read faster; None if any would change."""
    known = [
        cell for cell in cells if cell is not None and (type(cell) is not float or cell == cell)
    ]
    types = set(map(type, known))
    if types <= {str}:
        return from_arrow(pa.array(cells, pa.large_string(), from_pandas=True))
    if types <= {int, float} and max(map(abs, known)) <= _EXACT:
        return np.array(cells, int if types == {int} and len(known) == len(cells) else float)
    return None


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Mask the cells that a pattern matches in full. A blank matches none."""
    found = pc.match_substring_regex(cells, f"^(?:{pattern})$")
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def byte_spans(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells' bytes end to end, and where each cell starts and the last one ends."""
    _, offsets, content = cells.buffers()
    edges = np.frombuffer(offsets, np.int64)[cells.offset : cells.offset + len(cells) + 1]
    start, end = edges[0], edges[-1]
    joined = np.frombuffer(content or b"", np.uint8)[start:end]
    return joined, edges - start if start else edges


def is_within(content: np.ndarray, first: str, last: str) -> bool:
    """Whether there are bytes, and all lie from one character to another."""
    return bool(len(content) and content.min() >= ord(first) and content.max() <= ord(last))


def is_known(column: pd.Series) -> np.ndarray:
    """Mask the cells that are not blank."""
    values = column.values
    return values == values if values.dtype == np.float64 else ~pd.isna(values)


def count_distinct(text: pd.Series) -> int:
    """Count the different values of a column of text. Ids that rise need no hashing."""
    cells = to_arrow(text)
    for part in (cells[:100], cells):
        if part.null_count or pc.less(part[:-1], part[1:]).false_count:
            return len(Distinct(text).cells)
    return len(cells)


def people_of(ids: pd.Series) -> np.ndarray | None:
    """Return a code for each row's person, unless each row is one. A row without an id is one."""
    if ids.dtype == "str" and count_distinct(ids) == ids.count():
        return None
    codes, people = pd.factorize(ids)
    if len(people) == (codes >= 0).sum():
        return None
    return np.where(codes >= 0, codes, len(people) + np.arange(len(codes)))


def _coded(text: pd.Series) -> pa.DictionaryArray:
    """A dozen checks ask for a column's values. Arrow's cells never change, so they are kept."""
    if len(text) < _KEPT_FROM:
        return pc.dictionary_encode(to_arrow(text))
    cells = text.array.__arrow_array__()
    if id(cells) not in _kept:
        _kept[id(cells)] = pc.dictionary_encode(to_arrow(text))
        weakref.finalize(cells, _kept.pop, id(cells), None)
    return _kept[id(cells)]


class Distinct:
    """The different values of a column of text, in the order in which they first appear."""

    def __init__(self, text: pd.Series) -> None:
        coded = _coded(text)
        self._column, self._positions = text, coded.indices
        self.cells: pa.Array = coded.dictionary

    @property
    def values(self) -> list[str]:
        """The values as Python's texts."""
        return self.cells.to_numpy(zero_copy_only=False).tolist()

    @property
    def sizes(self) -> np.ndarray:
        """How many rows hold each value."""
        return np.bincount(self._positions.drop_null().to_numpy(), minlength=len(self.cells))

    @property
    def counts(self) -> dict[str, int]:
        """`sizes` by value."""
        return dict(zip(self.values, self.sizes.tolist(), strict=True))

    def as_labels(self, labels: list[str | None]) -> pd.Series:
        """Return the column with a label, or a blank, in place of each value."""
        if labels == self.values:
            return self._column
        cells = pa.array(labels, pa.large_string()).take(self._positions)
        return like(self._column, from_arrow(cells))

    def spread(self, values: np.ndarray, blank: Any) -> np.ndarray:
        """Return for each row the item of `values` that stands for its value."""
        return np.append(values, blank)[self._positions.fill_null(-1).to_numpy()]


def epoch(zone: Any = None) -> pd.Timestamp:
    """The start of 1970. In pandas' default of nanoseconds, 9999-12-31 less it would overflow."""
    return pd.Timestamp(0, tz=zone).as_unit("s")


def one_ahead(parts: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """The same parts, each read on another core while the one before is in use."""
    with warnings.catch_warnings(), ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, parts, None)
        while (part := coming.result()) is not None:
            coming = reader.submit(next, parts, None)
            yield part


def each_column(
    work: Callable[[_Item], _Result], columns: Iterable[_Item], rows: int
) -> list[_Result]:
    """Return `work` of each, in order, or raise the first one's error. They must share no state.

    A long table's columns go to several cores, since Arrow and NumPy let other threads run.
    """
    if rows < MIN_ROWS:
        return list(map(work, columns))
    # pandas sets warning filters for a moment, and two threads can leave one of them in place.
    with warnings.catch_warnings(), ThreadPoolExecutor(min(pa.cpu_count(), MAX_THREADS)) as pool:
        return list(pool.map(work, columns))


def stored_kind(column: pd.Series) -> str:
    """`number`, `date` or `category`, by the type of the cells alone."""
    if is_plain_number(column.dtype):
        return "number"
    content = pd.api.types.infer_dtype(column.dropna())
    if content in _NUMERIC or content.startswith("timedelta"):
        return "number"
    return "date" if content in _DATES else "category"


def is_plain_number(dtype: Any) -> bool:
    """Whether NumPy holds such cells as numbers or booleans."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"
