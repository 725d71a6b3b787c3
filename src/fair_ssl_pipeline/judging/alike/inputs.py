"""Read what makes people alike, and amounts."""

from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.frequency import SortedValues
from fair_ssl_pipeline.data.spellings import normalize_value
from fair_ssl_pipeline.errors import InputError, Setting, listing
from fair_ssl_pipeline.judging.alike.controls import MAX_CONTROLS
from fair_ssl_pipeline.sample import INTERSECTION, GroupColumn, as_column, label_key, to_pandas

BLANK_STRATUM = "(blank)"
QUARTERS = ("lowest quarter", "second quarter", "third quarter", "highest quarter")


def as_table(given: Any, name: str) -> pd.DataFrame:
    """One column or several, in any container, under names that are text."""
    given = to_pandas(given)
    if isinstance(given, dict):
        given = pd.DataFrame({key: as_column(each, name) for key, each in given.items()})
    elif not isinstance(given, pd.DataFrame) and np.ndim(given) == 2:
        given = pd.DataFrame(given).add_prefix(f"{name}_")
    elif not isinstance(given, pd.DataFrame):
        given = as_column(given, name).to_frame(getattr(given, "name", None) or name)
    table = given.rename(columns=str).reset_index(drop=True)
    if not 0 < table.shape[1] <= MAX_CONTROLS or table.columns.has_duplicates:
        raise InputError(
            "{setting.name} needs from 1 to {most} columns, each with its own name.",
            code="bad_columns",
            setting=Setting(name),
            most=MAX_CONTROLS,
        )
    return table


def read_strata(table: pd.DataFrame) -> GroupColumn:
    """The combinations that occur, in order. Spellings of a value meet, and a blank is a value."""
    codes, names = _levels(table.iloc[:, 0])
    for _, column in list(table.items())[1:]:
        own, levels = _levels(column)
        codes, cells = pd.factorize(codes * len(levels) + own, sort=True)
        pairs = zip(*np.divmod(cells, len(levels)), strict=True)
        names = [names[first] + INTERSECTION + levels[second] for first, second in pairs]
    return GroupColumn(INTERSECTION.join(table.columns), names, codes)


def _levels(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, values = pd.factorize(column, sort=column.dtype.kind != "O" or column.dtype == "str")
    if column.dtype.kind in "iub":
        names = keys = list(map(str, values))
    else:
        names = [" ".join((label_key(value) or "").split()) for value in values]
        keys = list(map(normalize_value, names))
    if (codes < 0).any():
        names, keys = [*names, ""], [*keys, ""]
    joined = pd.factorize(np.array(keys, dtype=object))[0]
    first = np.unique(joined, return_index=True)[1]
    return joined[codes], [names[at] or BLANK_STRATUM for at in first]


def checked_amounts(amounts: Any) -> np.ndarray:
    """Finite numbers, and NaN for a blank."""
    column = as_column(amounts, "amounts")
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    if (bad := column.notna().to_numpy() & ~np.isfinite(numbers)).any():
        raise InputError(
            "The amounts hold {values} in {rows:,} row(s). Each must be a finite number, or blank.",
            code="bad_amount",
            values=listing(column[bad].unique(), 3),
            rows=bad.sum(),
        )
    return numbers


def quarters(amounts: np.ndarray, counts: np.ndarray | None = None) -> pd.Categorical:
    """Each amount's quarter of everyone's. Equal amounts share that of their middle rank.

    The models of the blanks take it for the decision, since blanks may follow the amount.
    """
    known = ~np.isnan(amounts)
    codes = np.full(len(amounts), -1)
    if known.any():
        ordered = SortedValues(amounts[known], None if counts is None else counts[known])
        cuts = ordered.at(np.arange(1, 4) * len(ordered) // 4)
        middle = (ordered.below(cuts) + ordered.below(np.nextafter(cuts, np.inf))) / 2
        is_tie_above = middle >= np.arange(1, 4) * len(ordered) / 4
        edges = np.where(is_tie_above, cuts, np.nextafter(cuts, np.inf))
        codes[known] = edges.searchsorted(amounts[known], side="right")
    return pd.Categorical.from_codes(codes, QUARTERS)
