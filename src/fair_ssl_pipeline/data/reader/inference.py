"""Tell what a column holds, or why it makes no feature."""

import re

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.frequency import total
from fair_ssl_pipeline.data.reader.arrays import (
    Distinct,
    count_distinct,
    from_arrow,
    is_known,
    matches,
    to_arrow,
)
from fair_ssl_pipeline.data.reader.labels import MISSING_WORDS, as_text
from fair_ssl_pipeline.data.reader.quantities import (
    CURRENCY,
    PLAIN,
    Readings,
    are_typos,
    read_quantities,
)
from fair_ssl_pipeline.data.reader.raw_table import UNNAMED, RawTable
from fair_ssl_pipeline.data.spellings import Kind, column_key, name_words
from fair_ssl_pipeline.errors import DataWarning

FEW_LEVELS = 20
_A_LEVEL = 5  # So many rows with the same text are no slip.
_SAMPLE = 2_000
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key))$|[a-z]I[dD]$")
_CODE_NAME = re.compile(
    r"(?:(?!(?:age|days|months|years|n|num|number|count|total) )\S+ )?"
    r"(?:(?:zip|icd|dx|diag|diagnosis|cpt|drg|naics|sic|fips|plz|id)(?: \d+)?(?: ?code)?"
    r"|(?:post|postal)?code)(?: \d+)?"
    # A longer name, unless it is an amount's: "lines of code", "mean income per zip code".
    r"|(?:(?!(?:n|num|number|count|total|mean|median|avg|of|per|by|in|for|since|with) )\S+ ){2,}"
    r"(?:id|code)(?: \d+)?"
)
_DATE_NAME = re.compile(
    r"(?<!to )\b(?:date|dob|dt|datum|fecha|datetime|timestamp|birthday|born)\b| (?:on|at)$"
    r"|(?:birth|start|end|hire|visit|due|app)date"
)
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_BIRTH_NAME = re.compile(
    r"(?!.*(?:expected|due)).*(?:\bdob\b|birth|\bborn\b|geburt|naissance|nacim)"
)
# Two-digit years that lie on both sides of these have run over the turn from 68 to 69.
_WRAPPED = (pd.Timestamp("1975"), pd.Timestamp("2063"))
_DIGITS = r"[0-9]+(?:\.[0-9]+)?"
# A lone O, I or l before digits is a mistyped 0 or 1, and 50k is an amount.
_LETTER_CODE = rf"(?:[A-HJ-NP-Z]|[A-Z]{{2,3}}){_DIGITS}[A-Z]?|[0-9]{{4}}[A-JLN-Z]"


def guess_kind(column: pd.Series, unknown: list[str]) -> Kind:
    """Return the type that most of the column's distinct values have.

    Digits alone do not show a postcode or a serial date, so the column's name counts too.
    """
    name = " ".join(name_words(column.name))
    has_date_name = _DATE_NAME.search(name)
    if column.dtype.kind == "M":
        return "date"
    if column.dtype.kind in "iuf" and not (has_date_name or _CODE_NAME.fullmatch(name)):
        return "number"
    counts = _counts(as_text(column))
    if not _has_quantities(counts.index) or _are_codes(counts, name):
        return "category"
    sample = counts.iloc[:: len(counts) // _SAMPLE + 1]
    distinct = pd.Series(sample.index, dtype="str")
    kinds: list[Kind] = ["date", "number"] if has_date_name else ["number", "date"]
    strays = {}
    for kind in kinds:
        # Among a few values, "3+" is a level like the others.
        readings = read_quantities(distinct, kind, unknown, bounds=len(counts) > FEW_LEVELS)
        values, strays[kind] = readings.cells.count(), sample.iloc[readings.unreadable.index]
        if values and strays[kind].empty:
            return kind
        if not _are_faults(strays[kind], values, counts.sum()):
            del strays[kind]
    # With as many faults either way, five digits are more likely an amount than a date.
    return min(strays, key=lambda kind: (len(strays[kind]), kind == "date"), default="category")


def guess_stored_kind(raw: RawTable, name: str, unknown: list[str]) -> Kind:
    """`guess_kind` of a file's column, whose codes may have labels."""
    if raw.has_named_levels(name):
        return "category"
    if column_key(name) in raw.date_units:
        return "date"
    cells, words = raw.amounts(name, unknown)[0], " ".join(name_words(name))
    is_named = _DATE_NAME.search(words) or _CODE_NAME.fullmatch(words)
    if not (unknown or is_named) and _starts_plain(cells):
        # The readings are kept for later, and spare a count of every different amount.
        readings = raw.quantities(name, "number", unknown)
        if readings.is_plain and readings.unreadable.empty:
            return "number"
    return guess_kind(cells, unknown)


def _counts(text: pd.Series) -> pd.Series:
    distinct = Distinct(text)
    return pd.Series(distinct.sizes, from_arrow(distinct.cells))


def _has_quantities(values: pd.Index) -> bool:
    """Whether any value could be a number or a date: it has a digit, and no word but a month."""
    cells = to_arrow(values.astype("str"))
    has_word = matches(cells, "(?s).*[A-Za-z]{4}.*") & ~matches(cells, f"(?is).*(?:{_MONTHS}).*")
    return bool((matches(cells, r"(?s).*\pN.*") & ~has_word).any())


def _starts_plain(cells: pd.Series) -> bool:
    if cells.dtype != "str" or not (known := is_known(cells)).any():
        return False
    return bool(re.fullmatch(PLAIN, cells.array[known.argmax()]))


def _are_faults(strays: pd.Series, values: int, rows: int) -> bool:
    """Among many values, an unreadable one is a fault. Among a few, "3+" is a level unless rare."""
    if values > FEW_LEVELS:
        return len(strays) <= values // 5
    is_rare = strays.max() < _A_LEVEL and are_typos(strays.sum(), rows)
    return bool(is_rare and values - len(strays) > max(2, len(strays)))


def _are_codes(counts: pd.Series, name: str) -> bool:
    """Whether digits name things, as postcodes and diagnoses do, and so have no order."""
    values = counts.index.astype("str")
    if values.str.fullmatch(r"0\d+").any():
        return True
    is_month = values.str.fullmatch(rf"(?:{_MONTHS})\d{{4}}", case=False)
    lettered = counts[values.str.fullmatch(_LETTER_CODE) & ~is_month]
    is_coded = values.str.fullmatch(f"{_DIGITS}|{_LETTER_CODE}")
    if counts[is_coded].sum() <= counts[~is_coded & ~values.str.lower().isin(MISSING_WORDS)].sum():
        return False
    is_money = lettered.index.astype("str").str.fullmatch(rf"(?:{CURRENCY}){_DIGITS}").all()
    has_letters = (len(lettered) > 1 or lettered.sum() > 2) and not is_money
    return bool(has_letters or _CODE_NAME.fullmatch(name))


def lossy_codes(column: pd.Series) -> list[str]:
    """Return the codes of a column that are more than their number, as 250.1 and 1E5 are."""
    text = as_text(column)
    # 10001.0 is only how an export writes a whole number beside a blank.
    if not matches(Distinct(text).cells, r"[0-9]+(?:\.[0-9]*[1-9][0-9]*|[eE][0-9]+)").any():
        return []
    counts = _counts(text)
    if not _are_codes(counts, " ".join(name_words(column.name))):
        return []
    values = counts.index.astype("str")
    return list(values[values.str.fullmatch(rf"{_DIGITS}(?:[eE][0-9]+)?")])


def is_past(dates: Readings) -> bool:
    """Whether a column's two-digit years all lie in the past, as those of birth do."""
    if _BIRTH_NAME.match(" ".join(name_words(dates.cells.name))):
        return True
    if not any(note.code == "two_digit_years" for note in dates.notes):
        return False
    days = dates.under[True].fillna(dates.under[False])
    return bool(days.min() < _WRAPPED[0] and days.max() > _WRAPPED[1])


def has_id_name(name: str) -> bool:
    """Whether a column is named as ids are."""
    return bool(_ID_NAME.search(name))


def why_unusable(values: pd.Series, counts: np.ndarray | None = None) -> DataWarning | None:
    """Say why a typed column would teach a model nothing that holds for new rows."""
    name, has_value = str(values.name), is_known(values)
    if name.startswith(UNNAMED):
        return DataWarning(
            "{column!r} has no name in the header.", code="unnamed_column", column=name
        )
    if not has_value.any():
        return DataWarning("{column!r} is blank in every row.", code="blank_column", column=name)
    if values.dtype.kind == "M":
        return None
    rows = total(has_value, counts)
    if is_text := values.dtype == "str":
        levels = count_distinct(values)
    else:
        numbers = values.to_numpy()
        if any((part > np.floor(part)).any() for part in (numbers[:_SAMPLE], numbers)):
            return None
        known = numbers[has_value]
        if counts is not None and np.ptp(numbers - values.index) == 0:
            # In a table of counts, a row's number gives away its group and its decision.
            return DataWarning("{column!r} numbers the rows.", code="id_like", column=name)
        # Without an id's name, only a count of the rows is one. Its range tells without hashing.
        if not (has_id_name(name) or rows - 1 <= np.ptp(known) < 1.2 * rows):
            return None
        levels = len(pd.unique(known))
    if levels <= FEW_LEVELS:
        return None
    share = levels / rows
    count = f"{levels:,} different values in {rows:,} rows"
    if is_text and share > 0.2 and values.dropna().head(_SAMPLE).str.count(" ").mean() >= 4:
        return DataWarning(
            "{column!r} looks like free text: {count}.", code="free_text", column=name, count=count
        )
    is_serial = not is_text and share == 1 and np.ptp(known) < 1.2 * levels
    if is_serial or share > (0.2 if has_id_name(name) else 0.6 if is_text else 1):
        return DataWarning(
            "{column!r} looks like an id: {count}.", code="id_like", column=name, count=count
        )
    return None
