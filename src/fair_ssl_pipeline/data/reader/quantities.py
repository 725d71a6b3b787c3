"""Read numbers and dates, which can have two readings: 1,234 and 01/02/2024.

A value with one reading is read that way wherever it stands. Only a value with two needs a
setting (`decimal` or `day_first`), so a row alone is read as it is inside its table.
"""

import re
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fair_ssl_pipeline.data.reader.arrays import (
    Distinct,
    byte_spans,
    is_known,
    is_within,
    like,
    matches,
    to_arrow,
)
from fair_ssl_pipeline.data.reader.labels import MISSING_WORDS, as_text, blank_note, per_distinct
from fair_ssl_pipeline.data.spellings import normalize_value
from fair_ssl_pipeline.errors import IN_INIT, DataWarning, InputError, Setting, init_flag, listing

CURRENCY = (
    r"(?:US|AU|CA|NZ|HK|[ACRS])?\$|[€£¥₹₩₽₺₪₦₱฿]|kr\.?|zł|Kč|Fr\.|Rs\.?|"
    r"USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR"
)
PLAIN = r"-?(?:0|[1-9][0-9]{0,19})(?:[.,][0-9]+)?(?:[eE][+-]?[0-9]{1,2})?"
_CAN_GROUP = r"-?[1-9][0-9]{0,2}[.,][0-9]{3}"

EXCEL_DAY_ZERO = pd.Timestamp("1899-12-30")
# A count of four digits could be a year, so Excel's serial dates are read from 1927 to 2099.
_SERIALS = (10_000, 73_051)

_YEAR = r"((?:19|20)[0-9]{2})"
_TIME = r"[ T,:]+\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?$"
_UTC = r" (?:UTC|GMT|Z)$"
_TIME_FORMATS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M%p", "%I:%M:%S%p")
_CLEAR_DAYS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%b %d %y")
_MONTHS = ("%b %Y", "%B %Y")

SETTING = {"number": "decimal", "date": "day_first"}
_HOW_TO_SET = {
    "number": ('{setting} to "." or ","{init}', init_flag("--decimal")),
    "date": ("{setting} to true or false (--day-first or --month-first{init})", IN_INIT),
}
_INFINITE = ("inf", "-inf", "infinity", "-infinity")
# A pattern round the limit, the side on which the value lies, and whether the limit is left out.
_BOUNDS = (
    (
        r"(?:<=|≤|up to |at most ) *(.+)|(.+) (?:or|and) (?:less|fewer|under|below|younger)",
        -1,
        False,
    ),
    (r"(?:>=|≥|at least ) *(.+)|(.+?)(?: ?\+| (?:or|and) (?:more|over|above|older|up))", 1, False),
    (r"(?:<|under |below |less than ) *([^=].*)()", -1, True),
    (r"(?:>|over |above |more than |greater than ) *([^=].*)()", 1, True),
)
_JUST_BEYOND = 1e-7  # of a limit: enough to put "<20" on the lower side of a cut at 20

_NO_CELLS = pd.Series(dtype="str")
_NEAR_TOP = 20  # cells, which nearly always show the decimal mark and spare a pass over the rest
TYPO_SHARE = 0.02  # more unreadable cells are a pattern, such as a second format
ENOUGH_TO_TELL = 20  # cells; among fewer, a slip cannot be told from a pattern


@dataclass
class Readings:
    """A column's values under each of the two values of its setting, blank where unreadable."""

    kind: str
    cells: pd.Series
    under: dict[Any, pd.Series]
    notes: list[DataWarning] = field(default_factory=list)
    codes: list[float] = field(default_factory=list)  # numbers that mean a blank, however written
    is_plain: bool = False  # whether every number is bare digits, with no leading zero
    sides: pd.Series | None = None  # of the rows that give a bound: -1 for "<20", 1 for "90+"

    @cached_property
    def _is_read(self) -> list[np.ndarray]:
        return [is_known(values) for values in self.under.values()]

    def _cells_at(self, rows: np.ndarray) -> pd.Series:
        return self.cells[rows] if rows.any() else _NO_CELLS

    @cached_property
    def unreadable(self) -> pd.Series:
        """The cells that have no reading."""
        first, second = self._is_read
        return self._cells_at(is_known(self.cells) & ~first & ~second)

    @cached_property
    def ambiguous(self) -> pd.Series:
        """The cells that have two readings."""
        first, second = self.under.values()
        if first is second:
            return _NO_CELLS
        differ = first.to_numpy() != second.to_numpy()
        return self._cells_at(self._is_read[0] & self._is_read[1] & differ)

    @cached_property
    def proofs(self) -> dict[Any, str]:
        """For each value of the setting that the column shows, a cell that only it can read."""
        first, second = self._is_read
        only = zip(self.under, (first & ~second, second & ~first), strict=True)
        return {key: self.cells.array[rows.argmax()] for key, rows in only if rows.any()}

    def without_typos(self, among: int) -> Self:
        """Return the column with its unreadable cells blank and noted, if they are very few."""
        bad = self.unreadable
        if bad.empty or not are_typos(
            len(bad), len(bad) + np.logical_or(*self._is_read).sum(), among
        ):
            return self
        end = (
            " among its {quantity}s, in {rows:,} row(s), first in row {row}. Such a cell was read "
            "as blank: correct it at its source."
        )
        note = DataWarning(
            "{column!r} has {cells}" + end,
            stored="{column!r} has text" + end,
            code="typos",
            rows=len(bad),
            **self._about(bad),
        )
        cells = self.cells.mask(self.cells.index.isin(bad.index))
        return replace(self, cells=cells, notes=[*self.notes, note])

    def values(self, setting: Any) -> pd.Series:
        """Return the typed column, or refuse a cell that has no reading or stays ambiguous."""
        if len(bad := self.unreadable):
            start = "{column!r} should hold {quantity}s, but has "
            end = " (first in row {row:,}). Correct such values or list them under {setting}."
            raise InputError(
                start + "{cells}" + end,
                stored=start + "other values" + end,
                code="unreadable_cells",
                setting=Setting("unknown"),
                **self._about(bad),
            )
        if (setting is None or set(self.proofs) - {setting}) and len(self.ambiguous):
            raise self._ambiguity(setting)
        preferred, other = sorted(self.under, key=lambda key: key != setting)
        values = self.under[preferred]
        values = values.fillna(self.under[other]) if other in self.proofs else values
        return values.mask(values.isin(self.codes)) if self.codes else values

    def require_one_side(self, numbers: pd.Series, cuts: Collection[float]) -> None:
        """Refuse a bound that leaves open on which side of a cut its value lies, as "40+" of 62."""
        if self.sides is None:
            return
        limits = numbers.reindex(self.sides.index)
        for cut in cuts:
            is_open = np.where(self.sides > 0, limits < cut, limits >= cut)
            if is_open.any():
                end = (
                    " in row {row:,}, which may lie on either side of {cut:.12g}. Move that cut, "
                    "correct such values, or list them under {setting}."
                )
                raise InputError(
                    "{column!r} has {cells}" + end,
                    stored="{column!r} has a bound" + end,
                    code="bound_spans_cut",
                    cut=cut,
                    setting=Setting("unknown"),
                    **self._about(self.cells[limits.index[is_open]]),
                )

    def _ambiguity(self, setting: Any) -> InputError:
        fix, init = _HOW_TO_SET[self.kind]
        about = self._about(self.ambiguous.head(1))
        about |= {"setting": Setting(SETTING[self.kind]), "init": init}
        shown = "{column!r} has {cells} in row {row:,}, which is ambiguous"
        stored = shown.replace("{cells}", "a value")
        if setting is None:
            end = f". Set {fix}."
            return InputError(shown + end, stored=stored + end, code="ambiguous_cell", **about)
        end = ", which contradicts {setting}. Write all {quantity}s one way, and set " + fix + "."
        against = next(cell for key, cell in self.proofs.items() if key != setting)
        return InputError(
            shown + ", and {against!r}" + end,
            stored=stored + ", and another" + end,
            code="mixed_formats",
            against=against,
            **about,
        )

    def _about(self, cells: pd.Series) -> dict[str, Any]:
        """The values of a problem with these cells."""
        quoted = listing(cells.unique(), 3)
        return {
            "column": self.cells.name,
            "quantity": self.kind,
            "cells": quoted,
            "row": cells.index[0],
        }


class _BareNumbers(Readings):
    """Digits with a point or none. Their reading under "," is worked out only if it is needed."""

    unreadable = _NO_CELLS

    def __init__(self, text: pd.Series, numbers: np.ndarray) -> None:
        self.kind, self.cells, self.notes, self.codes, self.is_plain = "number", text, [], [], True
        self._numbers = numbers

    @cached_property
    def under(self) -> dict[Any, pd.Series]:  # type: ignore[override]
        return _under_both_marks(self.cells, to_arrow(self.cells), self._numbers, ".")

    @cached_property
    def proofs(self) -> dict[Any, str]:
        cells = to_arrow(self.cells)
        if ord(".") not in byte_spans(cells)[0]:
            return {}
        proof = _first_proof(cells[:_NEAR_TOP].to_pylist())
        return {".": proof} if proof else super().proofs

    def values(self, setting: Any) -> pd.Series:
        return like(self.cells, self._numbers) if setting == "." else super().values(setting)


def read_quantities(
    column: pd.Series,
    kind: str,
    unknown: Collection[str] = (),
    day_zero: pd.Timestamp = EXCEL_DAY_ZERO,
    *,
    bounds: bool = False,
    is_past: bool = False,
) -> Readings:
    """Return both readings of a column of numbers or of dates. Serial dates start at `day_zero`.

    With `bounds`, "<20", "90+" and "inf" are numbers. In a column that `is_past`, no two-digit
    year lies in the future.
    """
    if kind == "number":
        readings = _read_numbers(column)
        if bounds and len(readings.unreadable):
            readings = _with_bounds(readings, unknown)
        readings.codes = list(pd.to_numeric(list(unknown), errors="coerce")) if unknown else []
    else:
        readings = Readings(kind, *_read_dates(column, day_zero, is_past))
    # A listed value such as 999 can be readable, so then every cell has to be looked at.
    if not len(suspects := as_text(column) if unknown else readings.unreadable):
        return readings
    words = {*blank_words(bounds and kind == "number"), *map(normalize_value, unknown)}
    blanks = {
        value: n
        for value, n in suspects.value_counts().items()
        if normalize_value(str(value)) in words
    }
    if not blanks:
        return readings
    rows = column.index.isin(suspects.index[suspects.isin(list(blanks))])
    under = {key: values.mask(rows) for key, values in readings.under.items()}
    notes = readings.notes + blank_note(column.name, blanks)
    cells = readings.cells.mask(rows)
    return Readings(kind, cells, under, notes, readings.codes, readings.is_plain, readings.sides)


def blank_words(bounds: bool) -> list[str]:
    """The words for a blank among numbers or dates. With `bounds`, "inf" is none of them."""
    return [*sorted(MISSING_WORDS), "none", "nil", *(() if bounds else _INFINITE)]


def shown_by(columns: Iterable[Readings], kind: str) -> Any:
    """Return the value of `kind`'s setting that the columns agree on, or None."""
    witnesses = [column for column in columns if column.kind == kind and column.proofs]
    shown = {key for column in witnesses for key in column.proofs}
    if len(shown) > 1:
        # The columns that need the setting have the first say.
        shown = {key for column in witnesses if len(column.ambiguous) for key in column.proofs}
    return shown.pop() if len(shown) == 1 else None


def are_typos(faults: int, cells: int, among: int = ENOUGH_TO_TELL) -> bool:
    """Whether so few of a column's cells are unreadable that they are slips, and no pattern."""
    return cells >= among and faults <= max(1, TYPO_SHARE * cells)


def years_as_dates(column: pd.Series, unknown: Collection[str]) -> pd.Series:
    """Write each year or month that looks like a number (2024, 202403) as its first month."""
    if column.dtype.kind == "M":
        return column

    def convert(cells: pd.Series) -> pd.Series:
        text = cells.str.replace(rf"^{_YEAR}(?:\.0)?$", r"\1-01", regex=True)
        text = text.str.replace(rf"^{_YEAR}(0[1-9]|1[0-2])(?:\.0)?$", r"\1-\2", regex=True)
        return text.mask(cells.isin(unknown), cells)

    return per_distinct(as_text(column), convert)


def within_ends(numbers: pd.Series) -> pd.Series:
    """Return a column with its `scale_ends` in place of infinity."""
    if not np.isinf(values := numbers.to_numpy()).any():
        return numbers
    return numbers.clip(*scale_ends(values))


def scale_ends(values: np.ndarray) -> tuple[float, float]:
    """Round numbers just below and above all finite values. They are nobody's own.

    >>> scale_ends(np.array([18, 93, np.inf]))
    (10.0, 100.0)
    """
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    step = 10 ** np.floor(np.log10(min(high - low, sys.float_info.max) or abs(high) or 1))
    return float((np.ceil(low / step) - 1) * step), float((np.floor(high / step) + 1) * step)


def _with_bounds(readings: Readings, unknown: Collection[str]) -> Readings:
    """Read a bound as its limit, or as just beyond it, and "inf" as infinity."""
    text = as_text(readings.unreadable)
    text = text[~text.isin(unknown)]
    words = text.str.lower().str.replace("∞", "inf").str.removeprefix("+")
    infinite = words[words.isin(_INFINITE)].astype(float)
    under = {mark: values.fillna(infinite) for mark, values in readings.under.items()}
    sides = pd.Series(np.nan, text.index)
    for pattern, side, is_strict in _BOUNDS:
        if (cells := text[text.str.fullmatch(f"(?:{pattern})", case=False)]).empty:
            continue
        limits = cells.str.replace(f"(?i)^(?:{pattern})$", r"\1\2", regex=True)
        for mark, values in _read_numbers(limits).under.items():
            step = side * _JUST_BEYOND * values.abs().replace(0, 1) if is_strict else 0
            under[mark] = under[mark].fillna(values + step)
            sides[values.dropna().index] = side
    if (read := text[sides.dropna().index.union(infinite.index)]).empty:
        return readings
    end = " in {rows:,} row(s), first in row {row:,}. Such a cell stays at its end of the scale."
    note = DataWarning(
        "{column!r} has {cells}" + end,
        stored="{column!r} has a bound" + end,
        code="bounds",
        rows=len(read),
        **readings._about(read),
    )
    return Readings("number", readings.cells, under, [*readings.notes, note], sides=sides.dropna())


def _read_numbers(column: pd.Series) -> Readings:
    if column.dtype.kind in "iufb":
        # Through text, a float32 0.35 stays 0.35.
        is_single = column.dtype.kind == "f" and column.dtype.itemsize < 8
        cells = _parse_floats(column.astype("str")) if is_single else column
        numbers = cells.to_numpy("float64", na_value=np.nan)
        cells = finite = cells if cells.dtype == "float64" else like(column, numbers)
        if np.isinf(numbers).any():
            finite = cells.where(np.isfinite(numbers))
        return Readings("number", cells, dict.fromkeys(".,", finite))
    if column.dtype == object:
        # A number that was stored as one, beside text cells, has no decimal mark to misread.
        stored = pd.Series(map(_stored_number, column.fillna("")), column.index, "float64")
        readings = _read_numbers(as_text(column.mask(stored.notna())))
        under = {mark: values.fillna(stored) for mark, values in readings.under.items()}
        return Readings("number", readings.cells, under, readings.notes)

    text = as_text(column)
    # Nearly all cells are plain digits, and those are read without the slow, general patterns.
    cells = to_arrow(text)
    if (numbers := _bare_numbers(cells)) is not None:
        return _BareNumbers(text, numbers)
    is_plain = matches(cells, PLAIN)
    plain = pc.if_else(is_plain, cells, None)
    numbers = (
        pc.replace_substring(plain, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
    )
    under = _under_both_marks(text, plain, numbers, ".,")
    if not (is_formatted := is_known(text) & ~is_plain).any():
        return Readings("number", text, under, is_plain=True)
    bare = per_distinct(text[is_formatted], _strip_currency)
    for mark in under:
        under[mark] = under[mark].fillna(per_distinct(bare, partial(_with_decimal, mark=mark)))
    values = under["."].fillna(under[","])
    formatted = text[is_formatted & is_known(values)]
    return Readings("number", text, under, _unit_notes(formatted, values), is_plain=formatted.empty)


def _bare_numbers(cells: pa.Array) -> np.ndarray | None:
    """Return the values of cells that are digits, a point and a minus alone, with no leading 0."""
    content, edges = byte_spans(cells)
    if cells.null_count == len(cells):
        return np.full(len(cells), np.nan)
    if not is_within(content, "-", "9"):
        return None
    zeros = edges[:-1][(np.diff(edges) > 1) & (content.take(edges[:-1], mode="clip") == ord("0"))]
    if (content[zeros + 1] != ord(".")).any():
        return None
    try:
        numbers = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return None if np.isinf(numbers).any() else numbers


def _first_proof(cells: Iterable[str | None]) -> str | None:
    """Return the first of some bare numbers whose point cannot be a thousands separator."""
    return next((c for c in cells if c and "." in c and not re.fullmatch(_CAN_GROUP, c)), None)


def _under_both_marks(
    column: pd.Series, cells: pa.Array, numbers: np.ndarray, marks: str
) -> dict[str, pd.Series]:
    """A cell that has one of the `marks` is read under the other only if it is like 1.234."""
    under, lengths = dict.fromkeys(".,", like(column, numbers)), np.diff(byte_spans(cells)[1])
    for mark in marks:
        at = pc.find_substring(cells, mark).to_numpy(zero_copy_only=False)
        if (has_mark := at >= 0).any():
            values = np.where(has_mark, np.nan, numbers)
            rows = np.flatnonzero(has_mark & (at == lengths - 4))
            rows = rows[matches(cells.take(rows), _CAN_GROUP)] if len(rows) else rows
            values[rows] = np.round(numbers[rows] * 1000)
            under[".,".replace(mark, "")] = like(column, values)
    return under


def _stored_number(cell: Any) -> float:
    """Return a cell that a file stored as a number, and NaN for any other."""
    is_number = isinstance(cell, int | float | Decimal | np.integer | np.floating)
    return float(cell) if is_number and abs(cell) <= sys.float_info.max else np.nan


def _parse_floats(text: pd.Series) -> pd.Series:
    """Parse plain digits to the nearest float, which `pd.to_numeric` can miss."""
    return text.astype("float64[pyarrow]").astype("float64")


def _strip_currency(text: pd.Series) -> pd.Series:
    """Take off currency signs, and write every kind of minus, percent and truth value one way."""
    if not text.str.isascii().all():
        text = text.str.normalize("NFKC")
    for pattern, replacement in (
        (rf"^([-+−–(]?) *(?:{CURRENCY}) *|^'", r"\1"),
        (rf" *(?:{CURRENCY})(\)?)$", r"\1"),
        (r"^\((.*)\)$|^[−–](.*)$|^(.*\d)-$", r"-\1\2\3"),
        (r"^\+", ""),
        (r" *%$", "e-2"),
        ("’", "'"),
        (r"^(?:True|TRUE|true)$", "1"),
        (r"^(?:False|FALSE|false)$", "0"),
    ):
        text = text.str.replace(pattern, replacement, regex=True)
    return text


def _with_decimal(text: pd.Series, mark: str) -> pd.Series:
    """Read cells without a currency sign whose decimal mark is `mark`. Others are blank."""
    group = "[, ']" if mark == "." else "[. ']"
    # Groups of two before the last are the Indian way: 12,34,567.
    middle = rf"(?:{group}[0-9]{{3}})*" + ("|(?:,[0-9]{2})+" if mark == "." else "")
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{middle}){group}[0-9]{{3}}"
    number = rf"-?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]{{1,3}})?"
    digits = text.where(text.str.fullmatch(number)).str.replace(group, "", regex=True)
    values = _parse_floats(digits.str.replace(",", "."))
    return values.where(np.isfinite(values))


def _unit_notes(formatted: pd.Series, values: pd.Series) -> list[DataWarning]:
    """Report the percentages and the currencies among the cells that are more than digits."""
    notes = []
    percentages = formatted.index[formatted.str.endswith("%")]
    if len(percentages):
        notes.append(
            DataWarning(
                "{column!r}: read percentages as fractions, so 5% is 0.05.",
                code="percentages",
                column=formatted.name,
            )
        )
        if (values.drop(percentages).fillna(0) != 0).any():
            notes.append(
                DataWarning(
                    "{column!r} has numbers with and without %. Check their scale.",
                    code="mixed_percentages",
                    column=formatted.name,
                )
            )
    signs = formatted.str.replace("[0-9.,]+", "", regex=True).unique()
    currencies = {found[0] for sign in signs if (found := re.search(CURRENCY, sign))}
    if len(currencies) > 1:
        notes.append(
            DataWarning(
                "{column!r} mixes {currencies}; none was converted.",
                code="mixed_currencies",
                column=formatted.name,
                currencies=sorted(currencies),
            )
        )
    return notes


def _read_dates(
    column: pd.Series, day_zero: pd.Timestamp, is_past: bool
) -> tuple[pd.Series, dict[bool, pd.Series], list[DataWarning]]:
    """Return the cells, their dates for each value of `day_first`, and notes on the reading."""
    if column.dtype.kind == "M":
        values = _naive(pd.to_datetime(column, utc=True))
        return values, dict.fromkeys((True, False), values), []
    text, notes = as_text(column), list[DataWarning]()
    clear = _iso_dates(text)
    if (is_known(clear) == is_known(text)).all():
        return text, dict.fromkeys((True, False), clear), notes
    if len(counted := _serials(text[clear.isna()], day_zero)):
        clear = clear.fillna(counted)
        notes.append(
            DataWarning(
                "{column!r}: read {count:,} number(s) as days since {day_zero}, "
                "which is how the file stores a date.",
                code="serial_dates",
                column=column.name,
                count=len(counted),
                day_zero=day_zero.date(),
            )
        )
    clear = clear.fillna(per_distinct(text[clear.isna()], lambda t: _iso_dates(_as_iso(t))))
    under = dict.fromkeys((True, False), clear)
    rest = text[clear.isna() & text.str.contains(r"\d\D+\d|^[A-Za-z]{3,9}\W*\d{4}$")]
    if rest.empty:
        return text, under, notes

    rest = rest.str.replace(_UTC, "", regex=True)
    days = rest.str.replace(_TIME, "", regex=True)
    clock = rest.str.replace(rf"^.*?({_TIME})|^.*$", r"\1", regex=True)
    clock = clock.str.replace(r"^:|[ T,]", "", regex=True).replace("", "0:00")
    time = per_distinct(clock, lambda t: _first_fit(t, _TIME_FORMATS) - pd.Timestamp("1900-01-01"))
    spaced = per_distinct(days, _spaced)
    is_short = spaced.str.fullmatch(r"(?:\d\d?|[A-Za-z]+) \w+ \d\d")
    for day_first, order in ((True, "%d %m"), (False, "%m %d")):
        formats = (*_CLEAR_DAYS, *_MONTHS, f"{order} %Y", f"{order} %y")
        day = per_distinct(spaced, partial(_first_fit, formats=formats))
        if is_past:
            day = day.mask(is_short & (day > pd.Timestamp.now()), day - pd.DateOffset(years=100))
        under[day_first] = clear.fillna(day + time)
    if is_short.any():
        notes.append(
            DataWarning(
                "{column!r}: read two-digit years as {years}.",
                code="two_digit_years",
                column=column.name,
                years="the last hundred years" if is_past else "1969 to 2068",
            )
        )
    return text, under, notes


def _as_iso(text: pd.Series) -> pd.Series:
    """Rewrite a warehouse's "UTC", and a month, quarter or half-year as its first month."""
    text = text.str.replace(_UTC, "", regex=True)
    text = text.str.replace(rf"^{_YEAR}[Mm/](\d\d?)$", r"\1-\2", regex=True)
    text = text.str.replace(rf"^(\d\d?)[-/]{_YEAR}$", r"\2-\1", regex=True)
    text = text.str.replace(rf"^{_YEAR}-(\d)$", r"\1-0\2", regex=True)
    for letter, months in (("[Qq]", 3), ("[Hh]", 6)):
        if not text.str.contains(letter).any():
            continue
        for at in range(12 // months):
            part = f"(?:{letter}{at + 1}|{at + 1} ?{letter})"
            pattern = rf"^(?:{_YEAR}[- /:]?{part}|{part}[- /]?{_YEAR})$"
            text = text.str.replace(pattern, rf"\1\2-{months * at + 1:02}", regex=True)
    return text


def _iso_dates(text: pd.Series) -> pd.Series:
    distinct = Distinct(text)
    is_iso = matches(distinct.cells, r"\d{4}-\d\d(?s:.*)|\d{8}")
    cells = np.array(distinct.values, object)
    cells[~is_iso] = None
    stamps = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce", cache=False)
    days = stamps.tz_convert(None).astype("datetime64[us]").to_numpy()
    return like(text, distinct.spread(days, np.datetime64("NaT", "us")))


def _serials(text: pd.Series, day_zero: pd.Timestamp) -> pd.Series:
    """The dates of the cells that count days, with the time of day as a fraction."""
    days = text[text.str.fullmatch(r"[0-9]{5}(?:[.,][0-9]+)?")].str.replace(",", ".").astype(float)
    seconds = (days[days.between(*_SERIALS)] * 86_400).round()
    return (day_zero + pd.to_timedelta(seconds, "s")).astype("datetime64[us]")


def _spaced(days: pd.Series) -> pd.Series:
    days = days.str.replace(r"(\d)(?:st|nd|rd|th)\b", r"\1", regex=True)
    days = days.str.replace(r"^(\d*)([A-Za-z]{3})(\d+)$", r"\1 \2 \3", regex=True)  # SAS, Stata
    return days.str.replace(r"[-/.,\s\xa0年月日]+", " ", regex=True).str.strip()


def _first_fit(text: pd.Series, formats: Iterable[str]) -> pd.Series:
    stamps = pd.Series(pd.NaT, index=text.index, dtype="datetime64[us]")
    for form in formats:
        if (left := text[stamps.isna()]).empty:
            break
        stamps = stamps.fillna(_naive(pd.to_datetime(left, format=form, errors="coerce", utc=True)))
    return stamps


def _naive(stamps: pd.Series) -> pd.Series:
    return stamps.dt.tz_convert(None).astype("datetime64[us]")
