"""The cells of a table before they are typed, and what every file format needs to make one."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fair_ssl_pipeline.data.reader import remarks
from fair_ssl_pipeline.data.reader.arrays import (
    byte_spans,
    each_column,
    from_arrow,
    is_known,
    is_within,
    narrowed,
    people_of,
    to_arrow,
)
from fair_ssl_pipeline.data.reader.labels import (
    MISSING_WORDS,
    as_name,
    as_text,
    blank_note,
    is_declined,
    per_distinct,
    read_ids,
)
from fair_ssl_pipeline.data.reader.quantities import EXCEL_DAY_ZERO, Readings, read_quantities
from fair_ssl_pipeline.data.spellings import ALIAS, alias, column_key, normalize_value
from fair_ssl_pipeline.errors import (
    DataWarning,
    InputError,
    Setting,
    init_flag,
    listing,
    suggestion,
)

# The sizes past which a table is refused. docs/settings.md states them.
LIMITS = {
    "rows": 5_000_000,
    "columns": 2_000,
    "cells": 200_000_000,
    "megabytes": 2_000,
    "megabytes when unpacked": 1_000,
    "files": 500,
}
HEADER_WITHIN = 100  # rows; a title and its notes take fewer
UNNAMED = "Unnamed: "


@dataclass(frozen=True)
class LoadRequest:
    """What every format's loader is asked for. `formats.load_file` explains the fields."""

    wanted: Collection[str]
    encoding: str
    sheet: str | None
    sheet_is_optional: bool
    to_score: bool


@dataclass
class RawTable:
    """Named columns of cells as they were stored. The index is the row number that a user sees."""

    cells: pd.DataFrame
    notes: list[DataWarning] = field(default_factory=list)
    separator: str | None = None
    sheet: str | None = None
    day_zero: pd.Timestamp = EXCEL_DAY_ZERO  # of the dates that are stored as counts of days
    # By a column's key, what its numbers count, if the file shows them as dates.
    date_units: dict[str, Callable[[pd.Series], pd.Series]] = field(default_factory=dict)
    has_formulas: bool = False  # whether a cell may be `remarks.FORMULA`
    counts: np.ndarray | None = None  # in a table of counts, the people of each row
    hidden: list[int] = field(default_factory=list)  # the rows that a workbook does not show

    def __post_init__(self) -> None:
        self._readings: dict[tuple[Any, ...], Readings] = {}
        self._columns = [column for _, column in self.cells.items()]
        self._labels: dict[str, dict[str, str]] = {}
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
                "The table has no column {shown}.{hint}\nIts columns are {columns}.",
                code="missing_columns",
                missing=missing,
                shown=listing(missing, 10),
                hint=suggestion(missing[0].casefold(), map(str.casefold, spare)),
                columns=listing(self.cells.columns, 30) or "none",
            )
        if len(self.cells) == 0:
            raise InputError("The table has a header but no rows.", code="no_rows")

    def limited_to(self, rows: str | None) -> Self:
        """Return the table without its hidden rows, if `rows` is "shown"."""
        if rows != "shown" or not self.hidden:
            return self
        note = DataWarning(
            "Left out {rows:,} hidden row(s).", code="hidden_rows_left_out", rows=len(self.hidden)
        )
        shown = self.take(~self.cells.index.isin(self.hidden))
        shown.notes = [*self.notes, note]
        return shown

    def where(self, values: Mapping[str, Sequence[str]]) -> Self:
        """Return the rows that hold one of the values of each of these columns."""
        if not values:
            return self
        self.require(list(values))
        is_kept = np.all([self._holds(name, each) for name, each in values.items()], axis=0)
        kept = self.take(is_kept)
        note = DataWarning(
            "--where left out {rows:,} of {total:,} rows.",
            code="rows_left_out",
            rows=len(self.cells) - len(kept.cells),
            total=len(self.cells),
        )
        if kept.cells.empty:
            raise InputError("No row meets every --where.", code="where_matches_nothing")
        kept.notes = [*self.notes, note]
        return kept

    def _holds(self, name: str, values: Sequence[str]) -> np.ndarray:
        codes, cells = pd.factorize(read_ids(self.column(name)))
        keys = list(map(normalize_value, cells))
        wanted = {normalize_value(self.labelled(name, value)): value for value in values}
        if absent := [value for key, value in wanted.items() if key not in keys]:
            raise InputError(
                "--where names {absent}, but no row has that in {column!r}.{hint}",
                code="where_matches_nothing",
                absent=absent,
                column=name,
                hint=suggestion(absent[0].casefold(), keys),
            )
        return np.append(np.isin(keys, list(wanted)), False)[codes]

    def with_cells(self, filled: Mapping[str, pd.Series]) -> Self:
        """Return the table with this text in some rows of these columns, which it may lack."""
        cells = self.cells.copy(deep=False)
        for name, text in filled.items():
            own = self.cells.columns[self._positions[column_key(name)][0]] if name in self else name
            before = as_text(self.column(name)) if name in self else None
            cells[own] = text.reindex(cells.index).astype("str")
            cells[own] = cells[own] if before is None else cells[own].fillna(before)
        kept = replace(self, cells=cells)
        kept._labels = self._labels
        return kept

    def without_empty_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Drop a typed table's rows of nulls, which a spreadsheet's empty rows are in SQL."""
        is_empty = np.ones(len(self.cells), bool)
        for column in self._columns:
            if not (is_empty := is_empty & ~is_known(column)).any():
                return table
        return table[~is_empty]

    def take(self, mask: np.ndarray) -> Self:
        """Keep these rows, under their numbers."""
        counts = None if self.counts is None else self.counts[mask]
        cells = self.cells[mask]
        hidden = [row for row in self.hidden if row in cells.index]
        kept = replace(self, cells=cells, counts=counts, hidden=hidden)
        kept._labels = self._labels
        return kept

    def people(self, name: str | None) -> np.ndarray | None:
        """Return `people_of` a column of ids, if the file has it."""
        return people_of(read_ids(self.column(name))) if name is not None and name in self else None

    def label(self, name: str, by_code: Mapping[Any, str]) -> None:
        """Give a column the labels that its file has for its codes."""
        labels = {
            normalize_value(str(code)): text for code, text in by_code.items() if text.strip()
        }
        self._labels[column_key(name)] = labels

    def labelled(self, name: str, value: str) -> str:
        """Return the label of a code, the cell behind an alias, or else the value itself."""
        if ALIAS.fullmatch(value) and name in self:
            cells = as_text(self.column(name)).dropna().unique()
            return next((cell for cell in cells if alias(cell) == value), value)
        labels = self._labels.get(column_key(name), {})
        is_label = normalize_value(value) in map(normalize_value, labels.values())
        return value if is_label else labels.get(normalize_value(value), value)

    def has_named_levels(self, name: str) -> bool:
        """Whether most of a column's answers have a label. An age with 99 = "Refused" has not."""
        if column_key(name) not in self._labels:
            return False
        codes = as_text(self.stored(name)).dropna().unique()
        labels = [self._labels[column_key(name)].get(normalize_value(code)) for code in codes]
        answers = [label for label in labels if label is None or not _is_no_answer(label)]
        return 2 * answers.count(None) < len(answers)

    def stored(self, name: str) -> pd.Series:
        """Return the column of that name, whatever its letter case and spaces, without labels."""
        first, *twins = (self._columns[at] for at in self._positions[column_key(name)])
        if not all(first.equals(twin) for twin in twins):
            raise InputError(
                "{count} different columns are named {column!r}. Rename or remove one.",
                code="duplicate_columns",
                count=len(twins) + 1,
                column=name,
            )
        if self.has_formulas and (rows := first == remarks.FORMULA).any():
            raise InputError(
                "{column!r} has formulas that were never calculated, in {rows:,} row(s), first in "
                "row {row:,}. Open the workbook in Excel or LibreOffice, calculate it and save it.",
                code="uncalculated_formulas",
                column=name,
                rows=rows.sum(),
                row=rows.idxmax(),
            )
        return first if first.name == name else first.rename(name)

    def column(self, name: str) -> pd.Series:
        """Return a column with each code that has a label as that label."""
        if not (labels := self._labels.get(column_key(name))):
            return self.stored(name)
        return per_distinct(
            as_text(self.stored(name)),
            lambda codes: codes.map(lambda code: labels.get(normalize_value(code), code)).astype(
                "str"
            ),
        )

    def quantities(
        self,
        name: str,
        kind: str,
        unknown: Sequence[str],
        *,
        bounds: bool = True,
        is_past: bool = False,
    ) -> Readings:
        """Return `read_quantities` of a column, which is worked out only once."""
        key = (name, kind, bounds or kind == "date", is_past, *unknown)
        if key not in self._readings:
            cells, notes = self.amounts(name, unknown)
            if kind == "date" and (as_dates := self.date_units.get(column_key(name))):
                cells = as_dates(cells.mask(as_text(cells).isin(unknown)))
            self._readings[key] = read_quantities(
                cells, kind, unknown, self.day_zero, bounds=bounds, is_past=is_past
            )
            self._readings[key].notes += notes
        return self._readings[key]

    def amounts(self, name: str, unknown: Sequence[str]) -> tuple[pd.Series, list[DataWarning]]:
        """Return the stored column, blank where a label says that there is no value, and notes."""
        cells = self.stored(name)
        if not self._labels.get(column_key(name)):
            return cells, []
        shown, blanks = self.column(name), set(map(normalize_value, unknown))
        labels = shown[shown.notna() & (shown != as_text(cells))].value_counts()
        none = {t: n for t, n in labels.items() if _is_no_answer(t) or normalize_value(t) in blanks}
        notes = blank_note(name, none)
        if kept := [text for text in labels.index if text not in none]:
            end = " as numbers. If one means a blank, list it under {setting}."
            notes.append(
                DataWarning(
                    "{column!r}: read the codes of {labels}" + end,
                    stored="{column!r}: read the codes of its labels" + end,
                    code="labelled_codes",
                    column=name,
                    labels=kept,
                    setting=Setting("unknown"),
                )
            )
        return cells.mask(shown.isin(list(none))), notes


def from_frame(frame: pd.DataFrame) -> RawTable:
    """Take a frame that has its header already. Every row is kept."""
    require_shape(*frame.shape)
    if named := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(named)
    return RawTable(_with_names(_blank_as_na(frame, narrow=True), frame.columns.tolist()))


def from_grid(grid: pd.DataFrame, header: int, *, to_score: bool = False, cut: int = 0) -> RawTable:
    """Take the rows below the header, less those that are empty or are not data.

    Totals and footnotes are a guess, and a wrong one must not cost a person their decision. So in
    a file `to_score` they stay. In a part of a file, `cut` rows below the header are left out.
    """
    grid = _blank_as_na(grid)
    known = grid.notna().to_numpy()
    filled = known.sum(axis=1, dtype=np.int32)
    if not filled.any():
        raise InputError("The file is empty.", code="empty_file")
    names, body, filled = grid.iloc[header], grid.iloc[header + 1 :], filled[header + 1 :]
    body, notes = body.set_axis(body.index + cut) if cut else body, []
    if known[:header].any():
        notes.append(
            DataWarning(
                "The header is row {header}; the text above it was skipped.",
                code="title_rows",
                header=header + 1,
            )
        )
    guessed = remarks.totals_and_notes(body, known[header + 1 :], filled)
    comments = remarks.comments(body, filled)
    skipped = {
        "repeat the header": remarks.repeated_headers(body, names),
        "hold units or code keys": [] if cut else remarks.units(body, filled),
        "hold a remark or a total": comments if to_score else sorted({*comments, *guessed}),
    }
    if to_score and (kept := sorted(set(guessed).difference(*skipped.values()))):
        notes.append(
            DataWarning(
                "Row {kept} may hold a remark or a total, and is scored too.",
                code="scored_remarks",
                kept=_numbers(kept),
            )
        )
    keep = filled > 0
    if empty := int((~keep[: keep.nonzero()[0].max(initial=0)]).sum()):
        notes.append(DataWarning("Skipped {rows:,} empty row(s).", code="empty_rows", rows=empty))
    for reason, rows in skipped.items():
        if rows := [row for row in rows if keep[body.index.get_loc(row)]]:
            notes.append(
                DataWarning(
                    "Skipped {rows:,} row(s) that {reason}: row {row}.",
                    code="skipped_rows",
                    rows=len(rows),
                    reason=reason,
                    row=_numbers(rows),
                )
            )
            keep &= ~body.index.isin(rows)
    return RawTable(_with_names(body if keep.all() else body[keep], names), notes)


def find_header(rows: Iterable[Iterable[Any]], wanted: Collection[str]) -> tuple[int, int, int]:
    """Return the header's count of wanted names, its count of cells, and its position."""
    keys = set(map(column_key, wanted))
    scores = []
    for position, row in enumerate(rows):
        names = [column_key(name) for name in map(as_name, row) if name]
        scores.append((len(keys.intersection(names)), len(names), position))
    return max(scores, key=lambda score: score[:2], default=(0, 0, 0))


def best_table(scores: Mapping[str, tuple[int, ...]], kind: str) -> str:
    """Return the sheet or file with the most wanted columns, which each score starts with."""
    best = max(scores, key=scores.__getitem__)
    tied = [name for name, score in scores.items() if score[0] == scores[best][0] > 0]
    if len(tied) > 1:
        raise InputError(
            "The {kind} {tied} all have the table's columns. Name one in {setting}{init}.",
            code="several_tables",
            kind=kind,
            tied=tied,
            setting=Setting("sheet"),
            init=init_flag("--sheet"),
        )
    return best


@contextmanager
def refusing(
    path: Path, form: str, faults: tuple[type[Exception], ...] = (Exception,)
) -> Iterator[None]:
    """Turn a reader's failure into a refusal. A damaged binary file can raise any type."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except faults as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(
            "{file!r} cannot be read as {form}: {cause}",
            code="unreadable_file",
            file=path.name,
            form=form,
            cause=cause,
        ) from error


def require_within(unit: str, amount: float) -> None:
    """Refuse a table that has more of `unit` than its limit."""
    if amount > LIMITS[unit]:
        fix = "Export a sample of the rows, or fewer columns."
        if unit == "files":
            fix = "Name the archive's table in {setting}."
        raise InputError(
            "The table has more than {limit:,} {unit}, which is the limit. " + fix,
            code="too_large",
            limit=LIMITS[unit],
            unit=unit,
            setting=Setting("sheet"),
        )


def require_unpacked(size: int) -> None:
    """Refuse a workbook or an archive that unpacks to too many bytes."""
    require_within("megabytes when unpacked", size / 1e6)
    require_within("megabytes", size / 1e6)


def most_rows(columns: int) -> int:
    """The most rows that a table of this width may have."""
    return min(LIMITS["rows"], LIMITS["cells"] // max(columns, 1))


def require_shape(rows: int, columns: int) -> None:
    """Refuse a table that is too long, too wide, or too large as a whole."""
    require_within("rows", rows)
    require_within("columns", columns)
    require_within("cells", rows * columns)


def _is_no_answer(label: str) -> bool:
    return normalize_value(label) in {*MISSING_WORDS, "not applicable"} or is_declined(label)


def _numbers(rows: list[int]) -> str:
    return listing(rows).replace("'", "")


def _with_names(cells: pd.DataFrame, header: Iterable[Any]) -> pd.DataFrame:
    names = [as_name(cell) or f"{UNNAMED}{position}" for position, cell in enumerate(header)]
    has_content = [
        not name.startswith(UNNAMED) or bool(cells.iloc[:, position].notna().any())
        for position, name in enumerate(names)
    ]
    named = cells.set_axis(pd.Index(names, dtype=object), axis=1)
    return named if all(has_content) else named.loc[:, has_content]


def _blank_as_na(frame: pd.DataFrame, narrow: bool = False) -> pd.DataFrame:
    """Strip each cell, and number the columns from 0 and the rows from 1."""
    rows = pd.RangeIndex(1, len(frame) + 1)

    def cleaned(column: pd.Series) -> Any:
        if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype):
            stored = column.tolist()
            cells = [cell.strip() or None if isinstance(cell, str) else cell for cell in stored]
            plain = narrowed(cells) if narrow else None
            return pd.Series(cells, rows, object) if plain is None else plain
        if pd.api.types.is_string_dtype(column.dtype):
            text = column if column.dtype == "str" else column.astype("str")
            return from_arrow(_stripped(to_arrow(text)))
        return column.values if isinstance(column.dtype, np.dtype) else column.array

    columns = each_column(cleaned, [column for _, column in frame.items()], len(frame))
    return pd.DataFrame(dict(enumerate(columns)), index=rows, copy=False)


def _stripped(cells: pa.Array) -> pa.Array:
    if not is_within(byte_spans(cells)[0], "!", "~"):
        cells = pc.utf8_trim_whitespace(cells)
    edges = byte_spans(cells)[1]
    is_empty = pa.array(edges[1:] == edges[:-1])
    return (
        pc.if_else(is_empty, None, cells)
        if pc.and_(is_empty, cells.is_valid()).true_count
        else cells
    )
