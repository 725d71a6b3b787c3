"""Text that so few people hold that it could point to one of them. No model stores it."""

from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.cells import stored_kind
from fair_ssl_pipeline.data.reader.arrays import Distinct

MIN_HOLDERS = 5
RARE = "(rare)"  # In place of such a value. The encoder takes it for the level `other`.


def is_rare(column: pd.Series, people: Any = None) -> np.ndarray:
    """Mask the rows whose value fewer than five people hold. Without `people`, a row is one."""
    if people is None and column.dtype == "str":
        values = Distinct(column)
        return values.spread(values.sizes < MIN_HOLDERS, False)
    codes, distinct = pd.factorize(column)
    held = codes
    if people is not None:
        pairs = pd.DataFrame({"code": codes, "person": np.asarray(people)})
        held = pairs.drop_duplicates()["code"].to_numpy()
    holders = np.bincount(held[held >= 0], minlength=len(distinct))
    return np.append(holders < MIN_HOLDERS, False)[codes]


def pool_rare(table: pd.DataFrame, people: Any = None) -> pd.DataFrame:
    """Return training rows in which each rare value of a column of text is `RARE`.

    Rows to decide on need no such step: a value that a fit never saw goes where `RARE` went.
    """
    pooled = table.copy(deep=False)
    for name, column in table.items():
        if stored_kind(column) == "category" and (rare := is_rare(column, people)).any():
            pooled[name] = (column if column.dtype == "str" else column.astype(object)).mask(
                rare, RARE
            )
    return pooled
