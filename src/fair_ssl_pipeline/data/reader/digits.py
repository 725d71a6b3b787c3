"""The ways in which a number is written: its marks, its currency and its sign."""

import re
import sys
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fair_ssl_pipeline.data.reader.arrays import byte_spans, is_within, like, matches
from fair_ssl_pipeline.errors import listing

CURRENCY = (
    r"(?:US|AU|CA|NZ|HK|[ACRS])?\$|[€£¥₹₩₽₺₪₦₱฿]|kr\.?|zł|Kč|Fr\.|Rs\.?|"
    r"USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR"
)
PLAIN = r"-?(?:0|[1-9][0-9]{0,19})(?:[.,][0-9]+)?(?:[eE][+-]?[0-9]{1,2})?"
_CAN_GROUP = r"-?[1-9][0-9]{0,2}[.,][0-9]{3}"


def bare_numbers(cells: pa.Array) -> np.ndarray | None:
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


def first_proof(cells: Iterable[str | None]) -> str | None:
    """Return the first of some bare numbers whose point cannot be a thousands separator."""
    return next((c for c in cells if c and "." in c and not re.fullmatch(_CAN_GROUP, c)), None)


def both_ways(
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


def stored_number(cell: Any) -> float:
    """Return a cell that a file stored as a number, and NaN for any other."""
    is_number = isinstance(cell, int | float | Decimal | np.integer | np.floating)
    return float(cell) if is_number and abs(cell) <= sys.float_info.max else np.nan


def floats(text: pd.Series) -> pd.Series:
    """Parse plain digits to the nearest float, which `pd.to_numeric` can miss."""
    return text.astype("float64[pyarrow]").astype("float64")


def undress(text: pd.Series) -> pd.Series:
    """Take off currency signs, and write every kind of minus and percent one way."""
    if not text.str.isascii().all():
        text = text.str.normalize("NFKC")
    for pattern, replacement in (
        (rf"^([-+−–(]?) *(?:{CURRENCY}) *|^'", r"\1"),
        (rf" *(?:{CURRENCY})(\)?)$", r"\1"),
        (r"^\((.*)\)$|^[−–](.*)$|^(.*\d)-$", r"-\1\2\3"),
        (r"^\+", ""),
        (r" *%$", "e-2"),
        ("’", "'"),
    ):
        text = text.str.replace(pattern, replacement, regex=True)
    return text


def with_decimal(text: pd.Series, mark: str) -> pd.Series:
    """Read undressed cells whose decimal mark is `mark`. Others are blank."""
    group = "[, ']" if mark == "." else "[. ']"
    # Groups of two before the last are the Indian way: 12,34,567.
    middle = rf"(?:{group}[0-9]{{3}})*" + ("|(?:,[0-9]{2})+" if mark == "." else "")
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{middle}){group}[0-9]{{3}}"
    number = rf"-?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]{{1,3}})?"
    digits = text.where(text.str.fullmatch(number)).str.replace(group, "", regex=True)
    values = floats(digits.str.replace(",", "."))
    return values.where(np.isfinite(values))


def unit_notes(dressed: pd.Series, values: pd.Series) -> list[str]:
    """Report the percentages and the currencies among the `dressed` cells of a column."""
    notes = []
    percentages = dressed.index[dressed.str.endswith("%")]
    if len(percentages):
        notes.append(f"{dressed.name!r}: read percentages as fractions, so 5% is 0.05.")
        if (values.drop(percentages).fillna(0) != 0).any():
            notes.append(f"{dressed.name!r} has numbers with and without %. Check their scale.")
    signs = dressed.str.replace("[0-9.,]+", "", regex=True).unique()
    currencies = {found[0] for sign in signs if (found := re.search(CURRENCY, sign))}
    if len(currencies) > 1:
        notes.append(f"{dressed.name!r} mixes {listing(sorted(currencies))}; none was converted.")
    return notes
