"""Totals, draws and ranks of rows that each stand for several identical ones.

`frequency` is a whole number of at least 1 for each row, or None when each row is there once.
Every result is that of `np.repeat(rows, frequency)`, at a cost that does not grow with the total.
"""

import numpy as np


def total(mask: np.ndarray, frequency: np.ndarray | None) -> int:
    """How many rows the mask marks."""
    return int(np.count_nonzero(mask) if frequency is None else frequency @ mask)


def tally(codes: np.ndarray, frequency: np.ndarray | None, size: int = 0) -> np.ndarray:
    """How many rows have each code, for at least `size` codes."""
    return np.bincount(codes, frequency, size).astype(np.int64, copy=False)


def draw(mask: np.ndarray, frequency: np.ndarray | None, size: int) -> np.ndarray:
    """Positions of the marked rows, or of `size` of them, in a random but repeatable order."""
    rows, marked = np.flatnonzero(mask), total(mask, frequency)
    drawn = np.random.default_rng(0).choice(marked, min(size, marked), replace=False)
    if frequency is not None:
        drawn = frequency[rows].cumsum().searchsorted(drawn, side="right")
    return rows[drawn]


class SortedValues:
    """Numbers in rising order. A rank counts from 0."""

    def __init__(self, values: np.ndarray, frequency: np.ndarray | None = None) -> None:
        self._starts = None  # the rank of each value's first copy, and then the total
        if frequency is None:
            self._values = np.sort(values)
        else:
            order = np.argsort(values)
            self._values, self._starts = values[order], np.append(0, frequency[order].cumsum())

    def __len__(self) -> int:
        return len(self._values) if self._starts is None else int(self._starts[-1])

    @property
    def distinct(self) -> np.ndarray:
        """Each value once."""
        return self._values[np.append(True, self._values[1:] > self._values[:-1])]

    @property
    def median(self) -> float:
        """The middle value, or the mean of the middle two."""
        return float(self.at(np.array([len(self) - 1, len(self)]) // 2).mean())

    def at(self, ranks: np.ndarray) -> np.ndarray:
        """The values that have these ranks."""
        if self._starts is None:
            return self._values[ranks]
        return self._values[self._starts.searchsorted(ranks, side="right") - 1]

    def below(self, limits: np.ndarray | float) -> np.ndarray:
        """How many values lie under each limit."""
        at = np.asarray(self._values.searchsorted(limits))
        return at if self._starts is None else self._starts[at]
