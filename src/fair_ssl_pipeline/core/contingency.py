"""Tests of independence in a table of counts. `scipy.stats` would add a fifth to a short audit."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, xlogy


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
    observed, expected, freedom = _expected(table)
    excess = (np.abs(observed - expected) - 0.5 * (yates and freedom == 1)).clip(0)
    return Independence(float((excess**2 / expected).sum()), freedom)


def g_test(table: np.ndarray) -> Independence:
    """The likelihood-ratio test, which keeps its level better where a cell expects under 1."""
    observed, expected, freedom = _expected(table)
    return Independence(max(2 * float(xlogy(observed, observed / expected).sum()), 0), freedom)


def _expected(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The table less its empty rows and columns, what its margins expect, and the freedom."""
    table = table[table.any(axis=1)][:, table.any(axis=0)].astype(float)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / (table.sum() or 1)
    return table, expected, (len(table) - 1) * (table.shape[1] - 1) if table.size else 0
