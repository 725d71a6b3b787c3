"""Read the features of a frame in memory with the converters that would read its file."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.reader.arrays import epoch, is_plain_number, stored_kind
from fair_ssl_pipeline.data.reader.converters import ColumnSpec, Converter, converter_for
from fair_ssl_pipeline.data.reader.inference import guess_kind, is_past
from fair_ssl_pipeline.data.reader.labels import MISSING_WORDS, as_text
from fair_ssl_pipeline.data.reader.quantities import SETTING, Readings, are_typos, shown_by
from fair_ssl_pipeline.data.reader.raw_table import from_frame
from fair_ssl_pipeline.errors import DataWarning, InputError
from fair_ssl_pipeline.sample import label_key, warn_of

_MANY_WORDS = 12  # distinct values; if most of so many have no digit, they are not all blanks
_FEW_ROWS = 1_000  # with no more, picking each column out of a frame costs more than reading it
_AS_CODES = 'To keep a column of codes, pass it astype("category").'


class InferredTypes(NamedTuple):
    """What the text columns of a frame turned out to hold."""

    kinds: dict[str, str]  # of those that hold numbers or dates
    formats: dict[str, Any]  # the decimal mark of each, or whether its day comes first
    past_dates: list[str]
    notes: list[DataWarning]


def type_text(columns: dict[str, pd.Series]) -> InferredTypes:
    """Find the numbers and dates among columns of text."""
    found: dict[str, Readings] = {}
    past_dates = []
    for name, column in columns.items():
        # Most columns of text have few digits, and guessing is slow.
        if not _may_hold_quantities(as_text(column.drop_duplicates()).str.strip()):
            continue
        if (kind := guess_kind(as_text(column).str.strip(), [])) == "category":
            continue
        readings = _converter(column, kind).readings
        if readings and kind == "date" and is_past(readings):
            past_dates.append(name)
            readings = _converter(column, kind, is_past=True).readings
        found |= {name: readings} if readings else {}
    shown = {kind: shown_by(found.values(), kind) for kind in SETTING}
    typing = InferredTypes({}, {}, past_dates, [])
    for name, readings in found.items():
        setting, strays = shown[readings.kind], readings.unreadable
        if len(strays) and not are_typos(len(strays), readings.cells.count(), among=1):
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


def as_matrix(
    table: pd.DataFrame, kinds: dict[str, str], read: Callable[[pd.Series, str], np.ndarray]
) -> np.ndarray:
    """Return the columns in `kinds` as (rows, columns). `read` takes a column and its kind."""
    ready = {}
    if len(table) <= _FEW_ROWS:
        plain = {
            name: at
            for at, (name, dtype) in enumerate(
                zip(table.columns.tolist(), table.dtypes, strict=True)
            )
            if kinds.get(name) == "number" and is_plain_number(dtype)
        }
        values = table.take(list(plain.values()), axis=1).to_numpy(dtype=float).T
        ready = dict(zip(plain, values, strict=True))
    matrix = np.empty((len(kinds), len(table)))
    for own, (name, kind) in zip(matrix, kinds.items(), strict=True):
        own[:] = ready[name] if name in ready else read(table[name], kind)
    return matrix.T


def as_numbers(
    column: pd.Series,
    kind: str,
    formats: dict[str, Any],
    past_dates: Collection[str],
    reads_bounds: bool,
) -> np.ndarray:
    """Return floats with NaN for blanks; dates and durations count days."""
    name = str(column.name)
    if kind == "number" and column.dtype.kind == "M" and column.notna().any():
        raise InputError(
            "Column {column!r} held numbers in the fit, but has dates.",
            code="dates_for_numbers",
            column=name,
        )
    if name not in formats or stored_kind(column) != "category":
        try:
            return _floats(column, kind)
        except (TypeError, ValueError):
            pass
    converter = _converter(
        column,
        kind,
        forgives_typos=name in formats,
        reads_bounds=reads_bounds,
        is_past=name in past_dates,
    )
    try:
        values, notes = converter.convert({SETTING[kind]: formats.get(name)})
    except InputError as fault:
        raise _in_python(fault, kind) from None
    warn_of([note for note in notes if note.code == "typos"])
    return _floats(values, kind)


def _converter(column: pd.Series, kind: Any, **spec: Any) -> Converter:
    """A slip is blank even in a lone row, so that the row is read as it is inside its table."""
    name = str(column.name)
    raw = from_frame(column.reset_index(drop=True).to_frame(name))
    return converter_for(raw, ColumnSpec(name, kind, typos_among=1, keeps_infinity=True, **spec))


def _floats(column: pd.Series, kind: str) -> np.ndarray:
    if kind == "date" and isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
        # The same as below, without pandas' cost for each call.
        return (column.to_numpy() - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    if kind == "date":
        column = pd.to_datetime(column, utc=True, format="ISO8601") - epoch("UTC")
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    return column.to_numpy(dtype=float, na_value=np.nan)


def _in_python(fault: InputError, kind: str) -> InputError:
    """A converter's own refusals point to settings that only a workspace has."""
    if fault.code == "unreadable_cells":
        return InputError(
            "Column {column!r} held {quantity}s in the fit, but has {cells} (first in row "
            "{row:,}). Correct such values or leave them blank. " + _AS_CODES,
            code=fault.code,
            **{name: fault.values[name] for name in ("column", "quantity", "cells", "row")},
        )
    return InputError(
        "Column {column!r} has {cells}, which can be read in two ways. Convert the column with "
        "{convert}.",
        code="ambiguous_cell",
        column=fault.values["column"],
        cells=fault.values["cells"],
        convert="pd.to_numeric" if kind == "number" else "pd.to_datetime",
    )
