"""Cut a numeric sensitive column, such as age, into named bands."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from fair_ssl_pipeline.sample import label_key


def band_names(cuts: Sequence[float]) -> list[str]:
    """Name the bands, lowest first. A value at a cut belongs to the band above it.

    >>> band_names([40, 62.5])
    ['under 40', '40 to under 62.5', '62.5 and over']
    """
    edges = list(map(label_key, cuts))
    between = [f"{low} to under {high}" for low, high in pairwise(edges)]
    return [f"under {edges[0]}", *between, f"{edges[-1]} and over"]


def cut(numbers: pd.Series, cuts: Sequence[float]) -> pd.Series:
    """Return each number's band. Blanks stay blank."""
    names = np.array(band_names(cuts))[np.searchsorted(cuts, numbers, side="right")]
    return pd.Series(names, numbers.index, "str", numbers.name).where(numbers.notna())
