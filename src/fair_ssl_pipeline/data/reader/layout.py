"""Find the table in a grid of cells: its header, its rows of data and its columns by name."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from fair_ssl_pipeline.data.reader.labels import MISSING_WORDS
from fair_ssl_pipeline.data.reader.limits import require_shape
from fair_ssl_pipeline.data.reader.quantities import Readings, read_quantities
from fair_ssl_pipeline.data.words import column_key, fold, tidy
from fair_ssl_pipeline.errors import InputError, listing, suggestion

HEADER_WITHIN = 100
UNNAMED = "Unnamed: "
_NEAR_EDGE = 10
_NUMERIC = r"\W*\d"
_TOTAL = re.compile(r"(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|average):?", re.I)


@dataclass
class RawTable:
    """Named columns of cells as they were stored. The index is the row number that a user sees."""

    cells: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    separator: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        self._readings: dict[tuple[str, ...], Readings] = {}
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(self.cells.columns):
            self._positions[column_key(name)].append(position)

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self._positions

    def others(self, known: Iterable[str]) -> list[str]:
        """Return the names of the columns that are not among `known`."""
        keys = set(map(column_key, known))
        return [self.cells.columns[at[0]] for key, at in self._positions.items() if key not in keys]

    def require(self, names: Sequence[str]) -> None:
        """Refuse a table that lacks one of the columns, or has no rows."""
        if missing := [name for name in names if name not in self]:
            spare = self.others(names)
            raise InputError(
                f"The table has no column {listing(missing, 10)}."
                f"{suggestion(missing[0].casefold(), map(str.casefold, spare))}\n"
                f"Its columns are {listing(self.cells.columns, 30) or 'none'}."
            )
        if len(self.cells) == 0:
            raise InputError("The table has a header but no rows.")

    def column(self, name: str) -> pd.Series:
        """Return the column of that name, whatever its letter case and spaces."""
        first, *twins = (self.cells.iloc[:, at] for at in self._positions[column_key(name)])
        if not all(first.equals(twin) for twin in twins):
            raise InputError(
                f"{len(twins) + 1} different columns are named {name!r}. Rename or remove one."
            )
        return first.rename(name)

    def quantities(self, name: str, kind: str, unknown: Sequence[str]) -> Readings:
        """Return a column's readings as numbers or dates, which are worked out only once."""
        key = (name, kind, *unknown)
        if key not in self._readings:
            self._readings[key] = read_quantities(self.column(name), kind, unknown)
        return self._readings[key]


def find_header(rows: Iterable[Iterable[Any]], wanted: Collection[str]) -> tuple[int, int, int]:
    """Return the header's count of wanted names, its count of cells, and its position."""
    keys = set(map(column_key, wanted))
    scores = []
    for position, row in enumerate(rows):
        names = [column_key(name) for name in map(_name, row) if name]
        scores.append((len(keys.intersection(names)), len(names), position))
    return max(scores, key=lambda score: score[:2], default=(0, 0, 0))


def from_frame(frame: pd.DataFrame) -> RawTable:
    """Take a frame that has its header already. Every row is kept."""
    require_shape(*frame.shape)
    if named := [name for name in frame.index.names if name not in (None, *frame.columns)]:
        frame = frame.reset_index(named)
    cells = _blank_as_na(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)))
    return RawTable(_with_names(cells, frame.columns))


def from_grid(grid: pd.DataFrame, header: int) -> RawTable:
    """Take the rows below the header, less those that are empty or are not data."""
    grid = _blank_as_na(grid.set_axis(pd.RangeIndex(1, len(grid) + 1)))
    filled = grid.notna().to_numpy().sum(axis=1)
    if not filled.any():
        raise InputError("The file is empty.")
    names, body, filled = grid.iloc[header], grid.iloc[header + 1 :], filled[header + 1 :]
    notes = []
    if grid.iloc[:header].notna().any(axis=None):
        notes.append(f"The header is row {header + 1}; the text above it was skipped.")
    skipped = {
        "repeat the header": _repeated_headers(body, names),
        "hold units": _units(body.iloc[filled.nonzero()[0][:_NEAR_EDGE]]),
        "hold a remark or a total": _remarks(body, filled),
    }
    keep = filled > 0
    if empty := int((~keep[: keep.nonzero()[0].max(initial=0)]).sum()):
        notes.append(f"Skipped {empty:,} empty row(s).")
    for reason, rows in skipped.items():
        if rows:
            shown = listing(rows).replace("'", "")
            notes.append(f"Skipped {len(rows):,} row(s) that {reason}: row {shown}.")
            keep &= ~body.index.isin(rows)
    return RawTable(_with_names(body if keep.all() else body[keep], names), notes)


def _name(cell: Any) -> str:
    return "" if cell is None or cell is pd.NA or cell != cell else tidy(str(cell))


def _with_names(cells: pd.DataFrame, header: Iterable[Any]) -> pd.DataFrame:
    names = [_name(cell) or f"{UNNAMED}{position}" for position, cell in enumerate(header)]
    has_content = [
        not name.startswith(UNNAMED) or bool(cells.iloc[:, position].notna().any())
        for position, name in enumerate(names)
    ]
    return cells.set_axis(names, axis=1).loc[:, has_content]


def _blank_as_na(frame: pd.DataFrame) -> pd.DataFrame:
    columns = {}
    for position, (_, column) in enumerate(frame.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object)
        if column.dtype == object:
            cells = [cell.strip() or None if isinstance(cell, str) else cell for cell in column]
            column = pd.Series(cells, index=column.index, dtype=object)
        elif pd.api.types.is_string_dtype(column.dtype):
            column = column.astype("str").str.strip()
            column = column.mask(column == "")
        columns[position] = column
    return pd.DataFrame(columns, index=frame.index, copy=False)


def _repeated_headers(body: pd.DataFrame, names: pd.Series) -> list[int]:
    """Find the headers of exports that were joined end to end."""
    named = names.dropna()
    if len(named) < 2:
        return []
    # The first cell is no guide, because a second export starts with its own byte-order mark.
    suspects = body.loc[body[named.index[-1]] == named.iloc[-1], named.index]
    header = list(map(_name, named))
    return [row for row, *cells in suspects.itertuples() if list(map(_name, cells)) == header]


def _units(top: pd.DataFrame) -> list[int]:
    """Find a line of units below the header: words, and no number, above columns of numbers."""
    above = []
    for _, column in top.items():
        below = column.iloc[1:].dropna().astype("str")
        if len(below) > 2 and below.str.match(_NUMERIC).all():
            above.append(_name(column.iloc[0]))
    words = [cell for cell in above if fold(cell) not in {*MISSING_WORDS, "none"}]
    is_units = len(words) > 1 and not any(re.match(_NUMERIC, word) for word in words)
    return [top.index[0]] if is_units else []


def _remarks(body: pd.DataFrame, filled: Any) -> list[int]:
    """Find comment lines anywhere, and the totals and footnotes below the last row of data."""
    if body.shape[1] < 3:
        return []
    lone = body.iloc[filled == 1, 0].dropna().astype("str")
    rows = set(lone.index[lone.str.match(r"#\s|#.*\s")])
    tail = body.iloc[filled.nonzero()[0][-_NEAR_EDGE:]]
    for row in reversed(tail.index):
        cells = tail.loc[row].dropna()
        label = str(cells.iloc[0])
        is_footnote = len(cells) == 1 and re.search(r"[^\W\d]{3}.* |\d [^\W\d]{3}|^\W{3}", label)
        if not (is_footnote or _TOTAL.fullmatch(label)):
            break
        # A value that other rows have too is data, whatever it says.
        if (body[cells.index[0]] == cells.iloc[0]).sum() > 1:
            break
        rows.add(row)
    return sorted(rows)
