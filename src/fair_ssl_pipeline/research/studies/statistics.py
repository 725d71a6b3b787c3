"""Means, spreads and paired intervals. The seed is the unit: cells of one seed share a split."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

CONFIDENCE = 0.95
MISSING = "–"


class SeedInterval(NamedTuple):
    """A mean over seeds, with Student's interval. One seed gives no bounds."""

    mean: float
    lower: float
    upper: float

    @classmethod
    def of(cls, by_seed: pd.Series) -> "SeedInterval":
        """From one value for each seed."""
        values = by_seed.dropna()
        if len(values) < 2:
            return cls(values.mean(), np.nan, np.nan)
        margin = stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * values.sem()
        return cls(values.mean(), values.mean() - margin, values.mean() + margin)

    def __str__(self) -> str:
        if np.isnan(self.lower):
            return MISSING if np.isnan(self.mean) else f"{self.mean:+.3f}"
        return f"{self.mean:+.3f} ({self.lower:+.3f}, {self.upper:+.3f})"


def differences(
    cells: pd.DataFrame,
    figure: str,
    axis: str,
    pair: tuple[object, object],
    over: Sequence[str] = (),
) -> pd.Series:
    """For each seed, `figure` where `axis` is the first of `pair`, minus where it is the second.

    Cells are matched on the axes `over` and then averaged, so a failed cell drops its partner too.
    """
    first, second = (
        cells[cells[axis] == value].set_index(["seed", *over])[figure] for value in pair
    )
    return (first - second).groupby("seed").mean()


def spread(values: pd.Series) -> str:
    """Mean ± standard deviation."""
    if values.count() < 2:
        return f"{values.mean():.3f}" if values.count() else MISSING
    return f"{values.mean():.3f} ± {values.std():.3f}"


def summarise(cells: pd.DataFrame, by: Sequence[str], figures: Sequence[str]) -> pd.DataFrame:
    """One row for each value of `by`. Any other axis is averaged first, within each seed."""
    by_seed = cells.groupby([*by, "seed"], sort=False)[list(figures)].mean()
    return by_seed.groupby(list(by), sort=False).agg(spread).reset_index()


def cross(cells: pd.DataFrame, rows: Sequence[str], columns: str, figure: str) -> pd.DataFrame:
    """`summarise` for one figure, with the values of one axis as columns."""
    return widen(summarise(cells, [*rows, columns], [figure]), rows, columns, figure)


def widen(long: pd.DataFrame, rows: Sequence[str], columns: str, values: str) -> pd.DataFrame:
    """Pivot, keeping the order in which the study lists things."""
    wide = long.pivot(index=list(rows), columns=columns, values=values)
    ordered = wide[list(long[columns].unique())].rename_axis(columns=None).reset_index()
    return long[list(rows)].drop_duplicates().merge(ordered).fillna(MISSING)


def ranks(cells: pd.DataFrame, within: Sequence[str]) -> pd.Series:
    """Each model's rank by DisMCC on one split; 1 is best, and a failed cell is last."""
    return cells.groupby([*within, "seed"])["dis_mcc"].rank(ascending=False, na_option="bottom")
