"""Tell what a column holds, or why it makes no feature."""

import re

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.reader.labels import as_text
from fair_ssl_pipeline.data.reader.layout import UNNAMED
from fair_ssl_pipeline.data.reader.quantities import read_quantities
from fair_ssl_pipeline.data.words import Kind

FEW_LEVELS = 20
_SAMPLE = 2_000
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key))$|[a-z]I[dD]$")


def guess_kind(column: pd.Series, unknown: list[str]) -> Kind:
    """Return the type that most of the column's distinct values have."""
    if column.dtype.kind in "iufM":
        return "date" if column.dtype.kind == "M" else "number"
    distinct = as_text(column).dropna().drop_duplicates()
    distinct = distinct.iloc[:: len(distinct) // _SAMPLE + 1]
    # A leading zero marks a code, such as a postcode, which has no order.
    if distinct.str.fullmatch(r"0\d+").any():
        return "category"
    for kind in ("number", "date"):
        readings = read_quantities(distinct, kind, unknown)
        values, strays = readings.cells.count(), len(readings.unreadable)
        # Among a few values, "3+" or "other" is a level. Among many, it is a fault to report.
        if values and strays <= (values // 5 if values > FEW_LEVELS else 0):
            return kind
    return "category"


def has_id_name(name: str) -> bool:
    """Whether a column is named as ids are."""
    return bool(_ID_NAME.search(name))


def objection(values: pd.Series) -> str | None:
    """Say why a typed column would teach a model nothing that holds for new rows."""
    name, known = str(values.name), values.dropna()
    if name.startswith(UNNAMED):
        return f"{name!r} has no name in the header."
    if known.empty:
        return f"{name!r} is blank in every row."
    is_text = known.dtype == "str"
    if not is_text and (known.dtype.kind == "M" or (known % 1 != 0).any()):
        return None
    levels = known.nunique()
    if levels <= FEW_LEVELS:
        return None
    share = levels / len(known)
    count = f"{levels:,} different values in {len(known):,} rows"
    if is_text and share > 0.2 and known.head(_SAMPLE).str.count(" ").mean() >= 4:
        return f"{name!r} looks like free text: {count}."
    is_serial = not is_text and share == 1 and np.ptp(known) < 1.2 * levels
    if is_serial or share > (0.2 if has_id_name(name) else 0.6 if is_text else 1):
        return f"{name!r} looks like an id: {count}."
    return None
