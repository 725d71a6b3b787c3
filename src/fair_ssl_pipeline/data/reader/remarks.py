"""Find the rows of an export that are not data. Each function returns their row numbers."""

import re

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.reader.arrays import byte_spans, is_within, to_arrow
from fair_ssl_pipeline.data.reader.labels import MISSING_WORDS, as_name
from fair_ssl_pipeline.data.reader.quantities import read_quantities
from fair_ssl_pipeline.data.spellings import normalize_value

# Stands in a workbook's cell for a formula that has no stored value.
FORMULA = "=\u2060formula"

_NEAR_EDGE = 10
_NUMERIC = r"\W*\d"
_TOTAL = re.compile(r"(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|average):?", re.I)
_SUBTOTAL = r"(?:grand |sub[- ]?|sous-)tota+l[se]?|zwischensumme|gesamtsumme"
_SUM_LABEL = rf"(?i)(?:.* )?(?:{_SUBTOTAL}|tota+l[se]?|sum|summe|gesamt|average)(?:[: ].*)?"
_RULE = r"[-–—=_:+ ]+"
# As in "1 = north, 2 = south", "(0: no; 1: yes)" or "M=male/F=female".
_CODE_KEY = re.compile(
    r"\W?(?:\d+ ?=|(?:\d+ ?[-–:]|\w ?=) ?[^\W\d].*\b(?:\d+ ?[-–:]|\w ?=)) ?[^\W\d]"
)
_NEARLY_ALL = 0.98


def repeated_headers(body: pd.DataFrame, names: pd.Series) -> list[int]:
    """Find the headers of exports that were joined end to end."""
    named = names.dropna()
    if len(named) < 2:
        return []
    # The first cell is no guide, because a second export starts with its own byte-order mark.
    if not (ends := body[named.index[-1]] == named.iloc[-1]).any():
        return []
    suspects = body.loc[ends, named.index]
    header = list(map(as_name, named))
    return [row for row, *cells in suspects.itertuples() if list(map(as_name, cells)) == header]


def units(body: pd.DataFrame, filled: np.ndarray) -> list[int]:
    """Find a line of units or code keys below the header: words or dashes above numbers."""
    top, above, has_keys = body.iloc[filled.nonzero()[0][:_NEAR_EDGE]], [], False
    for column in top.to_numpy(object).T:
        below = list(map(str, column[1:][pd.notna(column[1:])]))
        if len(below) <= 2:
            continue
        has_keys |= bool(
            _CODE_KEY.match(as_name(column[0])) and not any(map(_CODE_KEY.match, below))
        )
        if all(re.match(_NUMERIC, cell, re.ASCII) for cell in below):
            above.append(as_name(column[0]))
    if len(above) < 2 and not has_keys:
        return []
    first = top.iloc[0].dropna()
    cells = list(map(as_name, first))
    if all(re.fullmatch(_RULE, cell) for cell in cells):
        return [top.index[0]]
    words = [cell for cell in above if normalize_value(cell) not in {*MISSING_WORDS, "none"}]
    fewest = 2 if any(re.search(r"\d", cell) for cell in cells) else 1
    if not has_keys and (len(words) < fewest or any(re.match(_NUMERIC, word) for word in words)):
        return []
    # A row that shares a value with another, such as its region, is a person's.
    own = [at for at, cell in first.items() if normalize_value(as_name(cell)) not in MISSING_WORDS]
    is_unit_row = (body[own] == first[own]).sum() == (body[own] == first[own]).all(axis=1).sum()
    return [top.index[0]] if is_unit_row.all() else []


def comments(body: pd.DataFrame, filled: np.ndarray) -> list[int]:
    """Find the lines that start with #."""
    lone = _lone_cells(body, filled)
    return list(lone.index[lone.str.match(r"#\s|#.*\s")])


def totals_and_notes(body: pd.DataFrame, known: np.ndarray, filled: np.ndarray) -> list[int]:
    """Find headings and subtotals between the rows, and the totals and footnotes below them."""
    if body.shape[1] < 3:
        return []
    rows = {*_headings(body, filled), *_rules(body), *_footer(body, filled)}
    rest = (filled > 0) & ~body.index.isin([*rows, *comments(body, filled)])
    return sorted({*rows, *(_sums(body, known) if rest.all() else _sums(body[rest], known[rest]))})


def _lone_cells(body: pd.DataFrame, filled: np.ndarray) -> pd.Series:
    return body.iloc[(filled == 1) & (body.shape[1] >= 3), 0].dropna().astype("str")


def _headings(body: pd.DataFrame, filled: np.ndarray) -> list[int]:
    """A word alone in its row, such as "North", in a column of ids, numbers or dates."""
    lone = _lone_cells(body, filled)
    words = lone[lone.str.fullmatch(r"\D*[A-Za-z]{3}\D*") & ~lone.str.lower().isin(MISSING_WORDS)]
    return list(words.index) if len(words) and _have_digits(body.iloc[filled > 1, 0]) else []


def _rules(body: pd.DataFrame) -> list[int]:
    """Lines drawn with dashes or equals signs."""
    if not (starts := body.iloc[:, 0].astype("str").str.fullmatch(r"[-=_]{3,}")).any():
        return []
    drawn = body[starts].astype("str")
    is_rule = [column.isna() | column.str.fullmatch(_RULE) for _, column in drawn.items()]
    return list(drawn.index[np.all(is_rule, axis=0)])


def _footer(body: pd.DataFrame, filled: np.ndarray) -> list[int]:
    rows = []
    for row in reversed(body.index[filled.nonzero()[0][-_NEAR_EDGE:]]):
        cells = body.loc[row].dropna()
        label = str(cells.iloc[0])
        is_footnote = len(cells) == 1 and re.search(r"[^\W\d]{3}.* |\d [^\W\d]{3}|^\W{3}", label)
        if not (is_footnote or _TOTAL.fullmatch(label)):
            break
        # A value that other rows have too is data, whatever it says.
        if (body[cells.index[0]] == cells.iloc[0]).sum() > 1:
            break
        rows.append(row)
    return rows


def _sums(body: pd.DataFrame, known: np.ndarray) -> list[int]:
    """Rows that are called a total and look like one, and a last row that only adds up.

    A rating can be "Average" and a cover "Total". So a label marks totals only if each of its
    rows has numbers and little else, and besides adds up the rows above, lacks what they all
    have, or has the label where they have a number.
    """
    labels, misplaced = _sum_labels(body, known)
    is_labelled = body.index.isin(labels.index)
    if is_labelled.all():
        return []
    labels = labels.reindex(labels.index.union(body.index[-1:]), fill_value="")
    at = body.index.get_indexer(labels.index)
    cells = pd.Series(body.iloc[at].to_numpy(object).ravel(), dtype=object)
    words = pd.Series(_is_word(cells).to_numpy().reshape(len(at), -1).sum(axis=1), labels.index)
    filled = np.array(list(map(np.count_nonzero, known.T))) - known[is_labelled].sum(axis=0)
    is_usual = filled >= _NEARLY_ALL * (~is_labelled).sum()
    gaps = pd.Series((~known[at] & is_usual).sum(axis=1), labels.index)

    is_bare = labels == ""
    could_be = ((words <= 2) & ~is_bare) | ((words == 0) & (gaps > 0))
    could_be = could_be.groupby(labels).transform("all")
    is_shown = ~is_bare & (labels.str.fullmatch(f"(?i)(?:{_SUBTOTAL}):?") | (gaps >= 2))
    is_shown |= labels.str.fullmatch(r"(?i)totals?:?") & (gaps > 0)
    is_shown |= labels.index.isin(misplaced)
    if (could_be & ~is_shown).any():
        is_shown |= _addends(body, labels.index[could_be]).reindex(labels.index) >= 2 + 3 * is_bare
    return list(labels.index[could_be & is_shown.groupby(labels).transform("all")])


def _sum_labels(body: pd.DataFrame, known: np.ndarray) -> tuple[pd.Series, list[int]]:
    """Labels such as "North total" among a row's first two cells, and those amid numbers or ids."""
    found, misplaced, seen = [], [], np.zeros(len(body), int)
    for at in range(body.shape[1]):
        column = body.iloc[:, at]
        early = column[known[:, at] & (seen < 2) & _may_have_letters(column)].astype("str")
        found.append(labels := early[early.str.fullmatch(_SUM_LABEL)])
        if len(labels) and _have_digits(body.iloc[:, at].drop(labels.index)):
            misplaced += list(labels.index[~labels.str.contains(r"\d")])
        if ((seen := seen + known[:, at]) >= 2).all():
            break
    labels = pd.concat(found)
    return labels[~labels.index.duplicated()].sort_index(), misplaced


def _may_have_letters(column: pd.Series) -> bool:
    return column.dtype != "str" or not is_within(byte_spans(to_arrow(column))[0], " ", "@")


def _have_digits(cells: pd.Series) -> bool:
    return bool(cells.dropna().astype("str").str.contains(r"\d").mean() >= _NEARLY_ALL)


def _is_word(column: pd.Series) -> pd.Series:
    text = column.astype("str")
    return column.notna() & ~text.str.match(r"(?:[A-Z]{3})?\W*(?:\d|$)") & (text != FORMULA)


def _addends(body: pd.DataFrame, totals: pd.Index) -> pd.Series:
    """The most numbers that a cell of each total adds up: all above it, or all since the last."""
    counts, is_total = np.zeros(len(totals), int), body.index.isin(totals)
    for at in body.columns[body[is_total].notna().any()]:
        for reading in read_quantities(body[at], "number").under.values():
            numbers = reading.to_numpy()
            parts = np.where(is_total | np.isnan(numbers), 0, numbers)
            above = np.stack([parts.cumsum()[is_total], (parts != 0).cumsum()[is_total]])
            for sums, addends in (above, np.diff(above, prepend=0)):
                adds_up = np.isclose(numbers[is_total], sums, rtol=1e-6, atol=0.005)
                counts = np.maximum(counts, addends * (adds_up & (sums != 0)))
    return pd.Series(counts, totals)
