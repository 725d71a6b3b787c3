"""Pearson's test on a table of counts. `scipy.stats` would add a fifth to a short audit."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc


class Independence(NamedTuple):
    """A statistic that has a chi-square distribution if rows and columns are unrelated."""

    statistic: float
    freedom: int

    @property
    def p_value(self) -> float:
        """It is 1 for a table with one row or column."""
        return float(chdtrc(self.freedom, self.statistic)) if self.freedom else 1.0


def pearson_test(table: np.ndarray, *, yates: bool = False) -> Independence:
    """Pearson's chi-square test. `yates` corrects a two-by-two table for continuity."""
    observed = table[table.any(axis=1)][:, table.any(axis=0)].astype(float)
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / (observed.sum() or 1)
    freedom = (len(observed) - 1) * (observed.shape[1] - 1) if observed.size else 0
    excess = (np.abs(observed - expected) - 0.5 * (yates and freedom == 1)).clip(0)
    return Independence(float((excess**2 / expected).sum()), freedom)


def cross_table(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How many rows have each pair of codes, which count from 0."""
    shape = first.max() + 1, second.max() + 1
    return np.bincount(first * shape[1] + second, minlength=np.prod(shape)).reshape(shape)
