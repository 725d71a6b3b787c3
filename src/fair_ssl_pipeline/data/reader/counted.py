"""Read a table of counts, in which each row stands for several people."""

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.counts import whole_counts
from fair_ssl_pipeline.data.description import SIDES
from fair_ssl_pipeline.data.reader.quantities import shown_by
from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.errors import InputError


def with_counts(raw: RawTable, count: str, selected: str | None, decimal: str | None) -> RawTable:
    """The table with its `counts`, less the rows of nobody, whose values must play no part."""
    cells = raw.without_empty_rows(raw.cells)
    raw = raw.take(raw.cells.index.isin(cells.index))
    counts = read_counts(raw, count, decimal)
    if selected is not None:
        over = read_counts(raw, selected, decimal, may_be_none=True) > counts
        if over.any():
            raise InputError(
                "{selected!r} is more than {count!r} in {rows:,} row(s), first in row {row:,}. "
                "--count names all of a row's people, and --selected-count the selected ones.",
                code="more_selected_than_counted",
                selected=selected,
                count=count,
                rows=over.sum(),
                row=raw.cells.index[over.argmax()],
            )
    counted = raw.take(counts > 0)
    counted.counts = counts[counts > 0]
    return counted


def by_decision(table: pd.DataFrame, count: str, selected: str) -> pd.DataFrame:
    """Part each row into its selected people and the others. `selected` becomes the decision."""
    counts = np.column_stack([table[selected], table[count] - table[selected]]).ravel()
    parted = table.iloc[np.repeat(np.arange(len(table)), 2)].reset_index(drop=True)
    parted[selected], parted[count] = SIDES[::-1] * len(table), counts
    return parted[counts > 0]


def read_counts(
    raw: RawTable, name: str, decimal: str | None, *, may_be_none: bool = False
) -> np.ndarray:
    """A column of counts. One that `may_be_none` may be 0 in every row."""
    readings = raw.quantities(name, "number", [])
    mark = decimal or shown_by([readings], "number")
    # A count of 1,000 is a thousand. One of 1.000 may be one too, so it stays ambiguous.
    if mark is None and not readings.ambiguous.astype("str").str.contains(".", regex=False).any():
        mark = "."
    return whole_counts(readings.values(mark), f"The count {name!r}", may_be_none=may_be_none)
