"""Cut a column of any type into a few bands that reveal no single row."""

from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.intervals import MIN_SHOWN
from fair_ssl_pipeline.sample import MAX_GROUPS, label_keys

NUMBER_BANDS = 10


def _is_ordered(column: pd.Series) -> bool:
    return column.dtype.kind in "iufM"


def as_numbers(column: pd.Series) -> np.ndarray:
    """Numbers as they are, dates as days, and NaN for anything else."""
    if column.dtype.kind == "M":
        column = (column - pd.Timestamp(0, tz=column.dt.tz)) / pd.Timedelta(days=1)
    values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def fit_levels(column: pd.Series, people: np.ndarray | None = None) -> dict[str, Any]:
    """A band for each of the commonest values. A value that few people hold is not named.

    `people` has a code for the person behind each row. Without it, each row is a person.
    """
    keys = pd.Series(label_keys(column))
    if people is not None:
        keys = keys[~pd.DataFrame({"key": keys, "person": people}).duplicated()]
    sizes = keys.value_counts()
    return {"levels": sorted(sizes.index[sizes >= MIN_SHOWN][:MAX_GROUPS])}


def fit_bands(column: pd.Series, people: np.ndarray | None = None) -> dict[str, Any]:
    """Deciles of numbers and dates, never their extremes; otherwise `fit_levels`."""
    if not _is_ordered(column):
        return fit_levels(column, people)
    values = as_numbers(column)
    values = values[~np.isnan(values)]
    bands = min(NUMBER_BANDS, len(values) // MIN_SHOWN)
    edges = np.quantile(values, np.arange(1, bands) / bands) if bands > 1 else np.array([])
    return {"edges": np.unique(edges).tolist()}


def band_codes(bands: dict[str, Any], column: pd.Series) -> tuple[np.ndarray, int]:
    """Each row's band and the number of bands. The last holds the blanks.

    With levels, the one before it holds all other values.
    """
    if "levels" in bands:
        keys, size = label_keys(column), len(bands["levels"]) + 2
        codes = pd.Index(bands["levels"], dtype=object).get_indexer(pd.Index(keys, dtype=object))
        return np.where(pd.isna(keys), size - 1, np.where(codes < 0, size - 2, codes)), size
    values, size = as_numbers(column), 2 * len(bands["edges"]) + 2
    # A value on an edge gets a band of its own, which keeps 0/1 columns and counts apart.
    codes = sum(np.searchsorted(bands["edges"], values, side) for side in ("left", "right"))
    return np.where(np.isnan(values), size - 1, codes), size
