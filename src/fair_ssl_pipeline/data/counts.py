"""Check a column that says how many people each row stands for."""

import numpy as np
import pandas as pd

from fair_ssl_pipeline.errors import InputError

# Far more than there are people, and few enough that every sum is exact in floating point.
MAX_PEOPLE = 10**13


def whole_counts(column: pd.Series, name: str, *, may_be_none: bool = False) -> np.ndarray:
    """The counts as integers. A refusal names a row by its label in the column's index."""
    values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    faults = [
        ("blank", column.isna().to_numpy(), "Write 0 where there is nobody."),
        ("not a number", ~np.isfinite(values), "Give the number of people."),
        ("negative", values < 0, "If that marks a withheld count, get the real one."),
        ("fractional", np.floor(values) < values, "Count people; do not give a rate or a weight."),
    ]
    for fault, rows, advice in faults:
        if rows.any():
            raise InputError(
                "{name} is {fault} in {rows:,} row(s), first in row {row:,}. " + advice,
                code="invalid_count",
                name=name,
                fault=fault,
                rows=rows.sum(),
                row=column.index[rows.argmax()],
            )
    if values.sum() > MAX_PEOPLE:
        raise InputError(
            "{name} adds up to {people:.3g}, and the limit is {limit:,} people.",
            code="too_many_people",
            name=name,
            people=values.sum(),
            limit=MAX_PEOPLE,
        )
    if len(values) and not (values.any() or may_be_none):
        raise InputError(
            "{name} is 0 in every row, so there is nobody to audit.", code="zero_counts", name=name
        )
    return values.astype(np.int64)
