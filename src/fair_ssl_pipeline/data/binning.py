"""Cut a column of any type into a few bands that reveal no single row."""

from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.intervals import MIN_SHOWN
from fair_ssl_pipeline.data.reader.arrays import epoch
from fair_ssl_pipeline.sample import MAX_GROUPS, label_keys

NUMBER_BANDS = 10


def _is_ordered(column: pd.Series) -> bool:
    return column.dtype.kind in "iufM"


def as_numbers(column: pd.Series) -> np.ndarray:
    """Numbers as they are, dates as days, and NaN for anything else."""
    if column.dtype == float:  # A tenth of the time that pandas takes.
        return np.where(np.isfinite(values := column.to_numpy()), values, np.nan)
    if column.dtype.kind == "M":
        column = (column - epoch(column.dt.tz)) / pd.Timedelta(days=1)
    values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def in_order(column: pd.Series) -> np.ndarray:
    """`as_numbers` without the blanks, sorted. Quantiles and counts are then quick to find."""
    values = as_numbers(column)
    return np.sort(values[~np.isnan(values)])


def fit_levels(column: pd.Series, people: np.ndarray | None = None) -> dict[str, Any]:
    """A band for each of the commonest values. A value that few people hold is not named.

    `people` has a code for the person behind each row. Without it, each row is a person.
    """
    codes, keys = _keyed(column)
    if people is not None:
        codes = codes[~pd.DataFrame({"key": codes, "person": people}).duplicated()]
    sizes = np.bincount(codes + 1, minlength=len(keys) + 1)[1:]
    commonest = np.argsort(-sizes, kind="stable")[:MAX_GROUPS]
    return {"levels": sorted(keys[at] for at in commonest if sizes[at] >= MIN_SHOWN)}


def _keyed(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the column's label keys, or -1 for a blank, and those keys."""
    positions, distinct = pd.factorize(column)
    codes, keys = pd.factorize(label_keys(distinct))
    return np.append(codes, -1)[positions], keys.tolist()


def fit_bands(column: pd.Series, people: np.ndarray | None = None) -> dict[str, Any]:
    """Deciles of numbers and dates, never their extremes; otherwise `fit_levels`."""
    if not _is_ordered(column):
        return fit_levels(column, people)
    values = in_order(column)
    bands = min(NUMBER_BANDS, len(values) // MIN_SHOWN)
    edges = np.quantile(values, np.arange(1, bands) / bands) if bands > 1 else np.array([])
    return {"edges": np.unique(edges).tolist()}


def band_codes(bands: dict[str, Any], column: pd.Series) -> tuple[np.ndarray, int]:
    """Each row's band and the number of bands. The last holds the blanks.

    With levels, the one before it holds all other values.
    """
    if "levels" in bands:
        (positions, keys), size = _keyed(column), len(bands["levels"]) + 2
        places = {level: at for at, level in enumerate(bands["levels"])}
        return np.array([*(places.get(key, size - 2) for key in keys), size - 1])[positions], size
    values, size = as_numbers(column), 2 * len(bands["edges"]) + 2
    # A value on an edge gets a band of its own, which keeps 0/1 columns and counts apart.
    codes = sum(np.searchsorted(bands["edges"], values, side) for side in ("left", "right"))
    return np.where(np.isnan(values), size - 1, codes), size
