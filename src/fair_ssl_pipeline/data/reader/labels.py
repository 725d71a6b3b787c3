"""Read ids, categories, groups and outcomes: text whose spellings must come together."""

import numbers
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fair_ssl_pipeline.data.reader.arrays import Distinct, from_arrow, is_known, like, to_arrow
from fair_ssl_pipeline.data.spellings import (
    ALIAS,
    REMEMBERED,
    alias,
    name_words,
    normalize_value,
    plain_marks,
    tidy,
)
from fair_ssl_pipeline.errors import DataWarning
from fair_ssl_pipeline.sample import label_key

MAX_SPELLINGS = 1_000

# "None" is not here: as a kind of insurance or a disability, it is an answer.
MISSING_WORDS = {
    *("", "?", "??", "???", "-", "--", "---", "–", "—", "."),
    *("na", "n/a", "n.a.", "n.a", "missing", "unknown", "not available", "(blank)"),
    *("<na>", "nan", "nat", "null", "(null)", "\\n"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
}
_ANSWER_LIKE = {"na", "missing", "unknown", "not available", "-"}
_DECLINED = re.compile(
    r"(?:(?:i|patient|pt|applicant|candidate|race|sex|gender|ethnicity|information|unknown|or) )*"
    r"(?:(?:would )?(?:prefer(?:s|red)?|choose|chose|rather) not\b.*"
    r"|(?:do not|dont|does not|did not) (?:wish|want|say|answer|disclose|respond|know)\b.*"
    r"|(?:decline[ds]?|refuse[ds]?|refusal)(?: to .*| answer| or unknown| unknown)?"
    r"|not (?:disclosed|declared|stated|provided|specified|reported|given|answered|asked|known"
    r"|recorded|collected|available|ascertained)\b.*"
    r"|undisclosed|undeclared|unspecified|unreported|no (?:answer|response)|keine angabe)"
)


def is_declined(text: str) -> bool:
    """Whether an answer says that the person gave none.

    >>> is_declined("I don't wish to answer"), is_declined("Not Hispanic or Latino")
    (True, False)
    """
    return bool(_DECLINED.fullmatch(" ".join(name_words(re.sub("['’]", "", text)))))


def may_be_answer(text: str, or_declined: bool = True) -> bool:
    """Whether text that a file's reader takes for a blank could be a label, as the region NA is."""
    key = normalize_value(text)
    return key in _ANSWER_LIKE or (or_declined and (key == "-1" or is_declined(text)))


def implied_blanks(values: Collection[str], listed: Collection[str] = ()) -> list[str]:
    """Return the values that the others show to be blanks, unless the user has `listed` them.

    -1 is scikit-learn's mark of a row without a label, except on a scale that goes lower.
    "None" is how Python writes a blank among zeros and ones.

    >>> implied_blanks(["-1", "no", "yes"]), implied_blanks(["-1", "1"]), implied_blanks("01")
    (['-1'], [], [])
    """
    keys = set(map(normalize_value, values))
    marks = set()
    if len(keys) > 2 and not any(re.match(r"-\d", key) for key in keys - {"-1"}):
        marks.add("-1")
    if "None" in values and keys - {"-1", "none"} == {"0", "1"}:
        marks.add("none")
    marks -= set(map(normalize_value, listed))
    return [value for value in values if normalize_value(value) in marks]


def as_name(cell: Any) -> str:
    """Return a cell of a header as text, which is empty for a blank."""
    return "" if cell is None or cell is pd.NA or cell != cell else tidy(str(cell))


def per_distinct(column: pd.Series, convert: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """Apply `convert` to the distinct values alone. Blanks stay blank."""
    positions, distinct = pd.factorize(column)
    converted = convert(pd.Series(distinct)).array.take(positions, allow_fill=True)
    return pd.Series(converted, index=column.index, name=column.name)


def as_text(column: pd.Series) -> pd.Series:
    """Return cells of any type as the text that a CSV export would hold."""
    if column.dtype == "str":
        return column
    if column.dtype.kind in "iu":
        return like(column, from_arrow(pa.array(column.array).cast(pa.large_string())))
    if column.dtype == object:  # 1 and True are equal, but their texts are not.
        cells = zip(column.to_numpy(), is_known(column), strict=True)
        texts = pa.array(
            [_cell_text(c) if known else None for c, known in cells], pa.large_string()
        )
    else:
        positions, distinct = column.array.factorize()
        texts = pa.array(list(map(_cell_text, distinct)), pa.large_string())
        texts = texts.take(pa.array(positions, mask=positions < 0))
    return like(column, from_arrow(texts))


def _cell_text(cell: Any) -> str | None:
    if isinstance(cell, datetime):
        return str(cell).removesuffix(" 00:00:00")
    if isinstance(cell, numbers.Number) and not isinstance(cell, bool):
        return label_key(cell)
    return str(cell)


def read_free_text(column: pd.Series, unknown: Collection[str] = ()) -> pd.Series:
    """Return text or paths as written, with one kind of line end. A word for a blank is a blank."""
    text = as_text(column).str.strip().str.replace("\r\n", "\n")
    return text.mask(text.str.lower().isin([*MISSING_WORDS, *map(str.lower, unknown)]))


def read_ids(column: pd.Series, unknown: Collection[str] = ()) -> pd.Series:
    """Return ids as written, less the ".0" that a blank beside integers leaves in an export."""
    text = as_text(column)
    if unknown:
        text = text.mask(
            text.map(normalize_value, na_action="ignore").isin(list(map(normalize_value, unknown)))
        )
    if not pc.ends_with(to_arrow(text), ".0").true_count:
        return text
    whole = text.str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    return text if whole.str.contains(".", regex=False).any() else whole


def blank_note(name: object, words: Mapping[str, int]) -> list[DataWarning]:
    """Report the words of a column that were read as blanks."""
    if not words:
        return []
    return [
        DataWarning(
            "{column!r}: read {words} as blank in {rows:,} row(s).",
            code="blank_words",
            column=name,
            words=list(words),
            rows=sum(words.values()),
        )
    ]


def read_labels(
    column: pd.Series,
    spellings: Sequence[str] = (),
    unknown: Collection[str] = (),
    merge: Mapping[str, Sequence[str]] | None = None,
    *,
    are_codes: bool = False,
) -> tuple[pd.Series, list[DataWarning]]:
    """Return the column with one spelling for each value, and notes on what changed.

    `spellings` fixes how values are written, and keeps a word such as "NA" from being a blank.
    Values that `are_codes` keep their digits, so 250.1 and 250.10 are two.
    """
    key_of, form_of = (_code_key, tidy) if are_codes else (normalize_value, _plain_form)
    fixed: dict[str, str | None] = dict.fromkeys(MISSING_WORDS)
    fixed |= {key_of(value): value for value in spellings}
    for value, others in (merge or {}).items():
        fixed |= dict.fromkeys(map(key_of, [value, *others]), fixed.get(key_of(value)) or value)
    fixed |= dict.fromkeys(map(key_of, unknown))

    text = as_text(column)
    distinct = Distinct(text)
    counts = distinct.counts
    keys = _with_plain_marks({value: key_of(value) for value in counts}, fixed)
    if any(map(ALIAS.fullmatch, fixed)):
        keys |= {v: alias(v) for v, key in keys.items() if key not in fixed and alias(v) in fixed}
    forms: dict[str, dict[str, int]] = defaultdict(dict)
    for value, count in counts.items():
        seen, form = forms[keys[value]], form_of(value)
        seen[form] = seen.get(form, 0) + count
    chosen = {key: fixed[key] if key in fixed else _usual(seen) for key, seen in forms.items()}
    labels = distinct.as_labels([chosen[keys[value]] for value in counts])

    blanks = {value: count for value, count in counts.items() if chosen[keys[value]] is None}
    notes = blank_note(column.name, blanks)
    respelled = {
        form: label
        for key, label in chosen.items()
        for form in forms[key]
        if label not in (None, form) and plain_marks(key_of(label)) == plain_marks(key)
    }
    cells = [value for value in counts if form_of(value) in respelled] if respelled else []
    return labels, notes + joined_note(text, respelled, cells)


def joined_note(text: pd.Series, labels: Mapping[str, str], cells: list[str]) -> list[DataWarning]:
    """Report the spellings that were read as other `labels`. They stand in these `cells`."""
    if not labels:
        return []
    rows = text.isin(cells)
    return [
        DataWarning(
            "{column!r}: read {spellings} as {labels}.",
            stored="{column!r}: joined spellings of one value in {rows:,} row(s), "
            "first in row {row}.",
            code="joined_spellings",
            column=text.name,
            spellings=list(labels),
            labels=list(dict.fromkeys(labels.values())),
            rows=rows.sum(),
            row=rows.idxmax(),
        )
    ]


def _with_plain_marks(keys: dict[str, str], listed: Collection[str]) -> dict[str, str]:
    """Join "18–24" to "18-24" and curly quotes to straight ones, unless both are `listed`."""
    by_plain = {plain_marks(key): key for key in listed}
    plain = {key: plain_marks(key) for key in keys.values() if key not in listed}
    joined = {key: by_plain.get(form, form) for key, form in plain.items()}
    return {value: joined.get(key, key) for value, key in keys.items()}


def _code_key(text: str) -> str:
    return tidy(text).casefold()


@lru_cache(maxsize=REMEMBERED)
def _plain_form(text: str) -> str:
    return label_key(tidy(text)) or ""


def _usual(forms: Mapping[str, int]) -> str:
    """Pick the commonest spelling; among those about as common, the one in lower case."""
    return max(form for form, count in forms.items() if 2 * count >= max(forms.values()))


def commonest(labels: pd.Series, limit: int) -> list[str]:
    """Return the commonest values of a column, in alphabetical order."""
    counts = Distinct(labels).counts
    return sorted(sorted(counts, key=lambda value: (-counts[value], value))[:limit])
