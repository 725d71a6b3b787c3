"""Read a table of counts, in which each row stands for several people."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.frequency import tally
from fair_ssl_pipeline.data.counts import whole_counts
from fair_ssl_pipeline.data.description import SIDES
from fair_ssl_pipeline.data.reader.quantities import shown_by
from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.errors import DataWarning, InputError

_TOTAL = re.compile(r"(?i)\(?(?:all|both)\b(?! other).*|(?:.* )?(?:sub)?totals?|overall|sum")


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
    counted.notes = list(dict.fromkeys([*raw.notes, *_subtotals(counted, counted.counts)]))
    return counted


def _subtotals(raw: RawTable, counts: np.ndarray) -> Iterator[DataWarning]:
    """Subtotals count people twice. Refuse those that are named so, and warn of blank ones.

    Each level of subtotals holds as many people as the column's other values do together.
    """
    for name, column in raw.cells.items():
        codes, values = pd.factorize(column)
        sizes = tally(codes + 1, counts, len(values) + 1)
        is_total = np.array(
            [isinstance(v, str) and bool(_TOTAL.fullmatch(v)) for v in values], bool
        )
        parts, named = sizes[1:][~is_total], sizes[1:][is_total].sum()
        if len(parts) < 2:
            continue
        if named and named % parts.sum() == 0:
            raise InputError(
                "The rows where {column!r} is {label!r} add up the other rows, so they count "
                "their people again. Remove them, starting with row {row:,}.",
                code="subtotal_rows",
                column=name,
                label=values[is_total][0],
                row=column.index[codes == is_total.argmax()][0],
            )
        if sizes[0] and sizes[0] % parts.sum() == 0:
            yield DataWarning(
                "The rows where {column!r} is blank add up to the other rows. If they are "
                "subtotals, as ROLLUP and CUBE write them, remove them, or people count twice.",
                code="blank_subtotals",
                column=name,
            )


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
    readings = raw.quantities(name, "number", [], bounds=False)
    mark = decimal or shown_by([readings], "number")
    # A count of 1,000 is a thousand. One of 1.000 may be one too, so it stays ambiguous.
    if mark is None and not readings.ambiguous.astype("str").str.contains(".", regex=False).any():
        mark = "."
    return whole_counts(readings.values(mark), f"The count {name!r}", may_be_none=may_be_none)
