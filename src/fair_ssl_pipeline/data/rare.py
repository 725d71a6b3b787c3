"""Values that so few people hold that they could point to one person. No model stores them."""

from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.blurring import MIN_HOLDERS as MIN_HOLDERS
from fair_ssl_pipeline.data.blurring import blur
from fair_ssl_pipeline.data.cells import stored_kind
from fair_ssl_pipeline.data.reader.arrays import Distinct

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

    Numbers and dates go through `blur_repeats`.
    Rows to decide on need no such step: a value that a fit never saw goes where `RARE` went.
    """
    pooled = table.copy(deep=False)
    for name, column in table.items():
        if stored_kind(column) == "category" and (rare := is_rare(column, people)).any():
            pooled[name] = (column if column.dtype == "str" else column.astype(object)).mask(
                rare, RARE
            )
        elif people is not None:
            pooled[name] = blur_repeats(column, people)
    return pooled


def blur_repeats(column: pd.Series, people: Any) -> pd.Series:
    """Round each number or date that five rows hold but fewer people: a fit takes it for common."""
    if people is None or column.dtype.kind not in "iufmM":
        return column
    origin, unit = 0, 1
    if column.dtype.kind in "mM":
        origin = pd.Timestamp(0, tz=column.dt.tz) if column.dtype.kind == "M" else pd.Timedelta(0)
        unit = pd.Timedelta(days=1)
    values = ((column - origin) / unit).to_numpy(float, na_value=np.nan, copy=True)
    finite = np.isfinite(values)  # Infinity stays, for the encoder to refuse.
    if not (repeated := finite & is_rare(column, people) & ~is_rare(column)).any():
        return column
    own = pd.DataFrame({"value": values, "person": np.asarray(people)})[finite].drop_duplicates()
    values[repeated] = blur(values[repeated], np.sort(own["value"]))
    blurred = pd.Series(values, column.index, name=column.name) * unit + origin
    return blurred if unit == 1 else column.mask(repeated, blurred.astype(column.dtype))
