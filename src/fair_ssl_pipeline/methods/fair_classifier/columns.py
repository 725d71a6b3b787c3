"""Read the sensitive columns and their probabilities, each by itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.methods.base import require_rows
from fair_ssl_pipeline.methods.fair_classifier.problem import FEW_ROWS
from fair_ssl_pipeline.sample import (
    UNKNOWN,
    Codebook,
    encode_groups,
    sensitive_columns,
    to_pandas,
    without_rounding_error,
)

ROUNDING = 0.03  # six probabilities of two decimals each can be so far from adding up to 1
UNNAMED = "group"  # what `sensitive_columns` calls a column that has no name


@dataclass(frozen=True, eq=False)
class SensitiveColumn:
    """What the training rows record of one sensitive column."""

    name: str
    book: Codebook
    codes: np.ndarray  # (rows,)
    proba: np.ndarray | None = None  # (rows, groups), NaN for a row that has none

    @property
    def sizes(self) -> np.ndarray:
        """(groups,) known rows."""
        return np.bincount(self.codes[self.codes != UNKNOWN], minlength=len(self.book))

    @property
    def is_proxy(self) -> bool:
        """Whether it rests on probabilities, with too few known groups to check them against."""
        return self.proba is not None and (self.sizes >= FEW_ROWS).sum() < 2

    @property
    def members(self) -> np.ndarray:
        """(rows, groups) the known group, or else its probabilities, or else NaN."""
        known = self.codes[:, None] == np.arange(len(self.book))
        rest = np.nan if self.proba is None else self.proba
        return np.where((self.codes != UNKNOWN)[:, None], known, rest)

    def take(self, rows: Any) -> Self:
        """Return the rows picked by a mask or by positions."""
        proba = None if self.proba is None else self.proba[rows]
        return type(self)(self.name, self.book, self.codes[rows], proba)


def read_columns(sensitive_features: Any, group_proba: Any, rows: int) -> list[SensitiveColumn]:
    """Return the given columns in their order, then those that only `group_proba` names."""
    given = {} if sensitive_features is None else sensitive_columns(sensitive_features)
    frames = _by_column(group_proba, list(given))
    blank = pd.Series(np.nan, range(rows))
    columns = []
    for name in [*(given | frames)] or [UNNAMED]:
        values = given.get(name, blank)
        require_rows(rows, sensitive_features=values)
        if name in frames:
            columns.append(_with_probabilities(name, values, frames[name]))
        else:
            columns.append(SensitiveColumn(name, *encode_groups(values)))
    return columns


def _by_column(group_proba: Any, names: list[str]) -> dict[str, Any]:
    if group_proba is None:
        return {}
    if not isinstance(group_proba, Mapping):
        if len(names) > 1:
            raise InputError(
                "With several sensitive columns, group_proba must be a dict that maps a column's "
                "name to its probabilities.",
                code="group_proba_needs_columns",
            )
        return {names[0] if names else UNNAMED: group_proba}
    if names == [UNNAMED] and len(group_proba) == 1:
        return {UNNAMED: next(iter(group_proba.values()))}
    return {str(name): frame for name, frame in group_proba.items()}


def _with_probabilities(name: str, values: pd.Series, given: Any) -> SensitiveColumn:
    frame, where = to_pandas(given), f"group_proba of {name!r}"
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            "{where} must be a DataFrame whose columns are named by group, not a {kind}.",
            code="group_proba_not_a_frame",
            where=where,
            kind=type(frame).__name__,
        )
    require_rows(len(values), **{where: frame})
    headings = pd.Series(list(frame), dtype=object)
    named, known = Codebook.fit(headings, where), Codebook.fit(values, name)
    if len(named) < max(frame.shape[1], 2):
        raise InputError(
            "{where} needs one column for each of two or more groups, but has {columns}.",
            code="group_proba_needs_two_groups",
            where=where,
            columns=list(frame),
        )
    book = encode_groups(pd.Series([*known.labels, *frame], dtype=object))[0]
    if len(known) > 1 and len(book) == len(known) + len(named):
        raise InputError(
            "{where} has no column for {groups}; it has {columns}. Name each column after its "
            "group.",
            code="group_proba_names_no_group",
            where=where,
            groups=list(known.names),
            columns=list(frame),
        )
    # A known group with no column of its own has the probability 0.
    proba = np.full((len(frame), len(book)), np.nan)
    try:
        proba[:, book.encode(headings, where)] = without_rounding_error(
            frame.astype(float).to_numpy()
        )
    except (TypeError, ValueError) as error:
        raise InputError(
            "{where} must hold numbers: {error}.",
            code="group_proba_not_numbers",
            where=where,
            error=str(error),
        ) from error
    sums = np.nansum(proba, axis=1)
    is_blank = np.isnan(proba).all(axis=1)
    if (wrong := ~is_blank & ((np.abs(sums - 1) > ROUNDING) | (proba < 0).any(axis=1))).any():
        raise InputError(
            "Each row of {where} must be blank, or hold shares from 0 to 1 that add up to 1, but "
            "row {row:,} (from 0) adds up to {total:.3g}. Divide percentages by 100, or add a "
            "column for all other groups.",
            code="group_proba_not_shares",
            where=where,
            row=int(wrong.argmax()),
            total=sums[wrong][0],
        )
    proba = np.nan_to_num(proba) / np.where(is_blank, np.nan, sums)[:, None]
    return SensitiveColumn(name, book, book.encode(values, name), None if is_blank.all() else proba)
