"""Check the features that reach an estimator from Python, as a workspace checks its files."""

from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data import drift
from fair_ssl_pipeline.data.encoder import TableEncoder
from fair_ssl_pipeline.data.rare import MIN_HOLDERS
from fair_ssl_pipeline.errors import warn
from fair_ssl_pipeline.sample import label_keys, sensitive_columns

MAX_ROWS = 2_000  # show a share to within two points, and the checks look for far more
MAX_COLUMNS = 200  # A wider table is a machine's, whose columns are not exported one by one.
MIN_TO_TELL_A_COPY = 20  # rows with a known group; fewer can agree with a column by chance
_FIRST_ROWS = 200  # enough to clear nearly every column of being a copy


def copies_of_groups(table: pd.DataFrame, sensitive_features: Any) -> list[str]:
    """The columns whose value follows from a row's group, as a copy's or an indicator's does."""
    found = []
    for groups in sensitive_columns(sensitive_features).values():
        codes = pd.factorize(label_keys(groups))[0]
        known = np.flatnonzero(codes >= 0)
        if len(codes) != len(table) or len(known) < MIN_TO_TELL_A_COPY:
            continue
        first = known[:: -(-len(known) // _FIRST_ROWS)]
        for name, column in table.items():
            if _follows(column.array.take(first), codes[first], 0) and _follows(
                column.array.take(known), codes[known], 2
            ):
                found.append(str(name))
    return list(dict.fromkeys(found))


def _follows(values: Any, groups: np.ndarray, fewest_values: int) -> bool:
    """Whether each group has one value, blanks aside, and so many values are common."""
    codes = pd.factorize(values)[0]
    codes, groups = codes[codes >= 0], groups[codes >= 0]
    of_group = np.zeros(groups.max(initial=0) + 1, dtype=int)
    of_group[groups] = codes
    common = np.count_nonzero(np.bincount(codes) >= MIN_HOLDERS)
    return bool((of_group[groups] == codes).all() and common >= fewest_values)


def profile_of(encoder: TableEncoder, table: pd.DataFrame) -> dict[str, Any]:
    """What `warn_of_mismatch` needs of the training rows, which come from `encoder.align`."""
    return drift.profile(_as_read(encoder, table, is_training=True))


def warn_of_mismatch(profile: dict[str, Any], encoder: TableEncoder, table: pd.DataFrame) -> None:
    """Warn of each feature that looks emptied, swapped, recoded or in another unit."""
    for name, note in drift.mismatches(profile, _as_read(encoder, table)).items():
        warn(
            "{column!r} {note}. The decisions may be wrong.",
            code="unlike_training_table",
            column=name,
            note=note,
        )
    if empty := len(blank_rows(table, [n for n in encoder.kinds_ if n not in encoder.left_out_])):
        warn(
            "{rows:,} row(s) have no value for any feature, so their decisions mean nothing.",
            code="rows_without_features",
            rows=empty,
        )


def blank_rows(table: pd.DataFrame, features: list[str]) -> np.ndarray:
    """The positions of the rows in which all of these columns are blank."""
    rows = np.arange(len(table))
    for name in features:
        if not len(rows := rows[pd.isna(table[name].array)[rows]]):
            break
    return rows


def _as_read(
    encoder: TableEncoder, table: pd.DataFrame, *, is_training: bool = False
) -> dict[str, pd.Series]:
    """Some of the rows, with the numbers and the levels that the encoder reads.

    Dates move on as a matter of course. Of new rows, a category that holds only known levels needs
    no further look.
    """
    if len(table) > MAX_ROWS:
        table = table.take(np.random.default_rng(0).choice(len(table), MAX_ROWS, replace=False))
    quantities = [name for name, kind in encoder.kinds_.items() if kind != "category"]
    numbers = dict(zip(quantities, encoder.numbers(table).T, strict=True))
    columns = {}
    for name, kind in list(encoder.kinds_.items())[:MAX_COLUMNS]:
        if name in encoder.left_out_ or kind == "date":
            continue
        if kind != "category":
            columns[name] = pd.Series(numbers[name], copy=False)
            continue
        levels = [each for each in encoder.levels_[name] if each]
        codes = encoder.level_codes(table[name])
        if is_training or codes.max() >= len(levels):
            values, is_new = (
                np.array([*levels, None, None], dtype=object)[codes],
                codes == len(levels),
            )
            values[is_new] = table[name].array[is_new]
            columns[name] = pd.Series(values, dtype=object, copy=False)
    return columns
