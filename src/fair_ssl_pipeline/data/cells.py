"""Type the columns of a frame in memory as the reader would type its file."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.reader.inference import guess_kind
from fair_ssl_pipeline.data.reader.labels import MISSING_WORDS, as_text
from fair_ssl_pipeline.data.reader.quantities import TYPO_SHARE, Readings, read_quantities, shown_by
from fair_ssl_pipeline.errors import DataWarning, InputError, listing
from fair_ssl_pipeline.sample import label_key, warn_of

_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_DATES = {"datetime", "datetime64", "date"}
_MANY_WORDS = 12  # distinct values; if most of so many have no digit, they are not all blanks
_FEW_ROWS = 1_000  # with no more, picking each column out of a frame costs more than reading it
_AS_CODES = 'To keep a column of codes, pass it astype("category").'


class InferredTypes(NamedTuple):
    """What the text columns of a frame turned out to hold."""

    kinds: dict[str, str]  # of those that hold numbers or dates
    formats: dict[str, Any]  # the decimal mark of each, or whether its day comes first
    notes: list[DataWarning]


def stored_kind(column: pd.Series) -> str:
    """`number`, `date` or `category`, by the type of the cells alone."""
    if _is_plain_number(column.dtype):
        return "number"
    content = pd.api.types.infer_dtype(column.dropna())
    if content in _NUMERIC or content.startswith("timedelta"):
        return "number"
    return "date" if content in _DATES else "category"


def type_text(columns: dict[str, pd.Series]) -> InferredTypes:
    """Find the numbers and dates among columns of text."""
    found: dict[str, Readings] = {}
    for name, column in columns.items():
        # Most columns of text have few digits, and guessing is slow.
        if _may_hold_quantities(_text(column.drop_duplicates())):
            text = _text(column)
            kind = guess_kind(text, [])
            found |= {} if kind == "category" else {name: read_quantities(text, kind)}
    shown = {kind: shown_by(found.values(), kind) for kind in ("number", "date")}
    typing = InferredTypes({}, {}, [])
    for name, readings in found.items():
        setting, strays = shown[readings.kind], readings.unreadable
        if not _has_only_slips(readings):
            typing.notes.append(
                DataWarning(
                    "{column!r} is used as a category: beside {kind}s, it has other text in "
                    "{rows:,} row(s), first in row {row:,}. " + _AS_CODES,
                    code="mixed_text",
                    column=name,
                    kind=readings.kind,
                    rows=len(strays),
                    row=strays.index[0],
                )
            )
        elif readings.kind == "date" and setting is None and len(readings.ambiguous):
            typing.notes.append(
                DataWarning(
                    "{column!r} is used as a category, since its dates can be read in two ways. "
                    "Convert it with pd.to_datetime.",
                    code="ambiguous_dates",
                    column=name,
                )
            )
        else:
            typing.kinds[name], typing.formats[name] = readings.kind, setting
            typing.notes.extend(readings.notes)
            if setting is None and readings.ambiguous.astype("str").str.contains(",").any():
                typing.notes.append(
                    DataWarning(
                        "{column!r}: read the commas as thousands separators.",
                        code="assumed_thousands",
                        column=name,
                    )
                )
    if typing.kinds:
        read = DataWarning(
            "Read the text in {columns} as numbers or dates. " + _AS_CODES,
            code="text_as_quantities",
            columns=list(typing.kinds),
        )
        typing.notes.insert(0, read)
    return typing


def _may_hold_quantities(distinct: pd.Series) -> bool:
    values = distinct[~distinct.str.lower().isin(MISSING_WORDS)].dropna()
    with_digit = values.str.contains(r"\d").sum()
    return bool(with_digit and (len(values) < _MANY_WORDS or 2 * with_digit >= len(values)))


def has_twin_codes(column: pd.Series) -> bool:
    """Whether two codes in a column are one number, as the diagnoses 250.1 and 250.10 are."""
    cells = pd.Series([cell for cell in column.unique() if isinstance(cell, str)], dtype="str")
    codes = cells[cells.str.fullmatch(r"[0-9]+(?:\.[0-9]*[1-9][0-9]*|[eE][0-9]+)")]
    return bool(codes.map(label_key).duplicated().any())


def as_matrix(table: pd.DataFrame, kinds: dict[str, str], formats: dict[str, Any]) -> np.ndarray:
    """Return `as_numbers` of each column in `kinds`, as (rows, columns)."""
    ready = {}
    if len(table) <= _FEW_ROWS:
        plain = {
            name: at
            for at, (name, dtype) in enumerate(
                zip(table.columns.tolist(), table.dtypes, strict=True)
            )
            if kinds.get(name) == "number" and _is_plain_number(dtype)
        }
        values = table.take(list(plain.values()), axis=1).to_numpy(dtype=float).T
        ready = {} if np.isinf(values).any() else dict(zip(plain, values, strict=True))
    matrix = np.empty((len(kinds), len(table)))
    for own, (name, kind) in zip(matrix, kinds.items(), strict=True):
        own[:] = ready[name] if name in ready else as_numbers(table[name], kind, formats)
    return matrix.T


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def as_numbers(column: pd.Series, kind: str, formats: dict[str, Any]) -> np.ndarray:
    """Return floats with NaN for blanks; dates and durations count days."""
    name = str(column.name)
    if kind == "number" and column.dtype.kind == "M" and column.notna().any():
        raise InputError(
            "Column {column!r} held numbers in the fit, but has dates.",
            code="dates_for_numbers",
            column=name,
        )
    if name in formats and stored_kind(column) == "category":
        column = _values(_without_slips(read_quantities(_text(column), kind)), formats[name])
    try:
        numbers = _floats(column, kind)
    except (TypeError, ValueError):
        numbers = _floats(_values(read_quantities(_text(column), kind), None), kind)
    if np.isinf(numbers).any():
        raise InputError(
            "Column {column!r} holds infinity. Correct it or leave it blank.",
            code="infinite_value",
            column=name,
        )
    return numbers


def _text(column: pd.Series) -> pd.Series:
    """The cells as a file would hold them, in rows that count from 1."""
    return as_text(column.set_axis(pd.RangeIndex(1, len(column) + 1))).str.strip()


def _has_only_slips(readings: Readings) -> bool:
    return len(readings.unreadable) <= max(1, TYPO_SHARE * readings.cells.count())


def _without_slips(readings: Readings) -> Readings:
    bad = readings.unreadable
    if bad.empty or not _has_only_slips(readings):
        return readings
    warning = DataWarning(
        "{column!r} has text among its {kind}s in {rows:,} row(s), first in row {row:,}. "
        "It was read as blank.",
        code="typos",
        column=readings.cells.name,
        kind=readings.kind,
        rows=len(bad),
        row=bad.index[0],
    )
    warn_of([warning])
    return replace(readings, cells=readings.cells.mask(readings.cells.index.isin(bad.index)))


def _floats(column: pd.Series, kind: str) -> np.ndarray:
    if kind == "date" and isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
        # The same as below, without pandas' cost for each call.
        return (column.to_numpy() - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    if kind == "date":
        column = pd.to_datetime(column, utc=True, format="ISO8601") - pd.Timestamp(0, tz="UTC")
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    return column.to_numpy(dtype=float, na_value=np.nan)


def _values(readings: Readings, setting: Any) -> pd.Series:
    """`Readings.values`, whose own refusals point to settings that only a workspace has."""
    name, kind = readings.cells.name, readings.kind
    if len(bad := readings.unreadable):
        raise InputError(
            "Column {column!r} held {kind}s in the fit, but has {cells} (first in row {row:,}). "
            "Correct such values or leave them blank. " + _AS_CODES,
            code="unreadable_cells",
            column=name,
            kind=kind,
            cells=listing(bad.unique(), 3),
            row=bad.index[0],
        )
    try:
        return readings.values("." if setting is None and kind == "number" else setting)
    except InputError:
        convert = "pd.to_numeric" if kind == "number" else "pd.to_datetime"
        raise InputError(
            "Column {column!r} has {cells}, which can be read in two ways. Convert the column "
            "with {convert}.",
            code="ambiguous_cell",
            column=name,
            cells=listing(readings.ambiguous, 1),
            convert=convert,
        ) from None
