"""Read the values of the columns that have a role: outcomes, weights and probabilities."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.description import MIN_CLASSES
from fair_ssl_pipeline.data.spellings import (
    lookalikes,
    name_words,
    normalize_value,
    same_answers,
    tidy,
)
from fair_ssl_pipeline.errors import DataWarning, InputError, Setting, listing, suggestion
from fair_ssl_pipeline.sample import without_rounding_error

MAX_OUTCOMES = 50
_GLUED_PREFIX = re.compile(r"pct|prob|pr|p")  # as in pctwhite


def binary_outcomes(
    name: str,
    values: list[str],
    positive: Sequence[str],
    merge: Mapping[str, list[str]],
    flag: str = "--positive",
    *,
    may_lack: bool = False,
) -> dict[str, list[str]]:
    """Split a column's values into the favourable ones and the rest.

    A column with fewer than two values may not have shown one of its sides yet. So may any that
    `may_lack` them, such as one night's.
    """
    seen = _seen(name, values, merge)
    is_open = may_lack or len(values) < 2
    wanted = []
    for value in positive:
        if normalize_value(value) not in seen and (not is_open or _nearest(value, values)):
            raise InputError(
                "{flag} is {value!r}, but {column!r} has {held}.{hint}",
                code="favourable_absent",
                flag=flag,
                value=value,
                column=name,
                held=listing(values, 12),
                hint=suggestion(value, values),
            )
        wanted.append(seen.get(normalize_value(value), tidy(value)))
    negative = [value for value in values if value not in wanted]
    if not negative and not is_open:
        raise InputError(
            "{flag} names every value of {column!r}. Leave one out.",
            code="all_favourable",
            flag=flag,
            column=name,
        )
    return {"positive": list(dict.fromkeys(wanted)), "negative": negative}


def class_outcomes(
    name: str, values: list[str], order: Sequence[str], merge: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    """Return the settings that keep a column's values apart. Two in order are two sides."""
    seen = _seen(name, values, merge)
    if not order:
        if len(values) < MIN_CLASSES:
            raise InputError(
                "--classes needs {least} values or more, but {column!r} has {held}. Use "
                "--positive, or list every class in --order.",
                code="too_few_classes",
                least=MIN_CLASSES,
                column=name,
                held=values or "none",
            )
        return {"classes": sorted(values, key=_natural)}
    ranked = [seen.get(normalize_value(value), tidy(value)) for value in order]
    if left := [value for value in values if value not in ranked]:
        absent = [value for value in ranked if value not in values]
        raise InputError(
            "--order lacks {lacking}, which {column!r} has{extra}. List every value, worst "
            "first, and any that means a blank in --unknown.",
            code="incomplete_order",
            lacking=listing(left, 12),
            column=name,
            extra=f", and names {listing(absent)}, which it has not" if absent else "",
        )
    if len(ranked) < 2 or len(set(map(normalize_value, ranked))) < len(ranked):
        raise InputError(
            "--order is {order}. List different values, worst first.",
            code="invalid_order",
            order=list(order),
        )
    if len(ranked) < MIN_CLASSES:
        return {"negative": ranked[:1], "positive": ranked[1:]}
    return {"classes": ranked, "order": ranked}


def infer_negative(name: str, values: Sequence[str], positive: Sequence[str]) -> dict[str, Any]:
    """Name the unfavourable outcome from the first values that a table shows.

    Returns `negative`, and in `merge` the spellings of either side, such as "Y" for "yes".
    """
    merge = same_answers({*positive, *values}, positive)
    joined = {other for others in merge.values() for other in others}
    negative = sorted(set(values) - joined - set(positive))
    if len(negative) > 1 or any(_nearest(value, positive) for value in negative):
        raise InputError(
            "{column!r} has {others} beside {favourable}, so the unfavourable outcome is not "
            "clear. Correct any slip, or list each value under {positive}, {negative} or "
            "{unknown}.",
            code="unclear_negative",
            column=name,
            others=negative,
            favourable=list(positive),
            positive=Setting("positive"),
            negative=Setting("negative"),
            unknown=Setting("unknown"),
        )
    return {"negative": negative, "merge": merge}


def _nearest(value: str, others: Sequence[str]) -> bool:
    """Whether a value may be a slip for one of the others."""
    return any(any(lookalikes([value, other])) for other in others)


def _seen(name: str, values: list[str], merge: Mapping[str, list[str]]) -> dict[str, str]:
    """The value that each spelling stands for."""
    if len(values) > MAX_OUTCOMES:
        raise InputError(
            "{column!r} has {count:,} different values, and a target may have {limit}. "
            "Name a column of outcomes, or cut an amount into bands.",
            code="too_many_outcomes",
            column=name,
            count=len(values),
            limit=MAX_OUTCOMES,
        )
    return {
        normalize_value(other): value
        for value in values
        for other in (value, *merge.get(value, []))
    }


def _natural(value: str) -> list[Any]:
    """Put grade 2 before grade 10."""
    parts = re.split(r"([0-9]+)", value.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]


def require_weights(weights: pd.Series) -> None:
    """Refuse weights that are blank or negative, or that leave no row to count."""
    for fault, rows in {"blank": weights.isna(), "negative": weights < 0}.items():
        if rows.any():
            raise InputError(
                "The weight {column!r} is {fault} in {rows:,} row(s), first in row {row:,}. "
                "Give each row a weight; 0 makes it count for nothing.",
                code="invalid_weight",
                column=weights.name,
                fault=fault,
                rows=rows.sum(),
                row=rows.idxmax(),
            )
    if not weights.any():
        raise InputError(
            "The weight {column!r} is 0 in every row. Name another column.",
            code="zero_weights",
            column=weights.name,
        )


def rounding_room(columns: int) -> float:
    """How far from 1 a row's probabilities may add up: each may be rounded to a whole percent."""
    return max(0.02, 0.005 * columns) + 1e-9


def _as_probabilities(numbers: pd.DataFrame, name: str) -> tuple[pd.DataFrame, list[DataWarning]]:
    """Return rows that add up to 1 or are wholly blank, and notes on what changed."""
    columns, notes = listing(numbers.columns, 10), []
    numbers = pd.DataFrame(
        without_rounding_error(numbers.to_numpy()), numbers.index, numbers.columns
    )
    if (negative := (numbers < 0).any(axis=1)).any():
        raise InputError(
            "The probabilities {columns} have a negative number in row {row:,}. "
            "Correct it or list it under {setting}.",
            code="negative_probability",
            columns=columns,
            row=negative.idxmax(),
            setting=Setting("unknown"),
        )
    # Tools that estimate a group write blanks or zeros where they find no match.
    totals = numbers.sum(axis=1).where(lambda total: total > 0)
    if totals.isna().all():
        raise InputError(
            "The probabilities {columns} are blank or 0 in every row.",
            code="no_probabilities",
            columns=columns,
        )
    whole = 100 if totals.median() > 10 else 1
    if (off := (totals / whole - 1).abs() > rounding_room(numbers.shape[1])).any():
        raise InputError(
            "The probabilities {columns} must add up to {whole}, but do not in {rows:,} row(s): "
            "row {row:,} gives {total:.4g}. Name a column for every group of {column!r} in "
            "{setting}, or correct those rows.",
            code="probabilities_sum",
            columns=columns,
            whole=whole,
            rows=off.sum(),
            row=off.idxmax(),
            total=totals[off.idxmax()],
            column=name,
            setting=Setting("probabilities"),
        )
    if whole == 100:
        notes.append(
            DataWarning(
                "{column!r}: read its probabilities as percentages, since they add up to 100.",
                code="percent_probabilities",
                column=name,
            )
        )
    if (unknown := totals.isna()).any():
        notes.append(
            DataWarning(
                "{column!r} has no probabilities in {rows:,} row(s), first in row {row:,}.",
                code="rows_without_probabilities",
                column=name,
                rows=unknown.sum(),
                row=unknown.idxmax(),
            )
        )
    # A row that adds up already keeps its last digit, so that a second reading changes nothing.
    return numbers.fillna(0).div(totals.mask((totals - 1).abs() < 1e-9, 1), axis=0), notes


def with_probabilities(
    table: pd.DataFrame, probabilities: Mapping[str, Mapping[str, str]]
) -> tuple[pd.DataFrame, list[DataWarning]]:
    """Return the table with each sensitive column's probabilities checked, and the notes."""
    found = []
    for name, by_group in probabilities.items():
        checked, changes = _as_probabilities(table[list(by_group.values())], name)
        table = table.copy(deep=False)
        table[checked.columns] = checked
        found += [*changes, *_unmatched_groups(table[name], by_group)]
    return table, found


def _unmatched_groups(labels: pd.Series, groups: Collection[str]) -> list[DataWarning]:
    """Warn of known groups that have no column of probabilities."""
    known = sorted(labels.dropna().unique())
    if not (unmatched := [value for value in known if value not in groups]):
        return []
    return [
        DataWarning(
            "{column!r} has {unmatched}, but its probabilities are for {groups}, and an audit "
            "needs them for each known group. Rename the groups in {probabilities}, or join "
            "values with {merge}.",
            code="group_without_probabilities",
            column=labels.name,
            unmatched=unmatched,
            groups=list(groups),
            probabilities=Setting("probabilities"),
            merge=Setting("merge"),
        )
    ]


def name_groups(columns: Sequence[str], values: Collection[str] = ()) -> dict[str, str]:
    """Return {group: column}. A group is named as in `values` if it is clearly one of them.

    >>> name_groups(["p_white", "p_hisp", "p_other"], ["Hispanic", "White"])
    {'White': 'p_white', 'Hispanic': 'p_hisp', 'other': 'p_other'}
    """
    names = _own_parts(columns)
    keys = {value: "".join(name_words(value)) for value in values}
    stems = [name.replace(" ", "") for name in names]
    for fits in (str.__eq__, _abbreviates):
        fit = np.array([[fits(stem, key) for key in keys.values()] for stem in stems], bool)
        alone = fit & (fit.sum(axis=0) == 1) & (fit.sum(axis=1, keepdims=True) == 1)
        free = list(keys)
        for column, value in np.argwhere(alone):
            names[column], stems[column] = free[value], ""
            del keys[free[value]]
    return dict(zip(names if len(set(names)) == len(names) else columns, columns, strict=True))


def _abbreviates(first: str, second: str) -> bool:
    return bool(first and second) and (first.startswith(second) or second.startswith(first))


def _own_parts(columns: Sequence[str]) -> list[str]:
    """Each column's name without the words that all of them start or end with."""
    parts = [name_words(column) or [column] for column in columns]
    whole = [list(words) for words in parts]
    for end in (0, -1):
        while min(map(len, parts)) > 1 and len({words[end] for words in parts}) == 1:
            for words in parts:
                words.pop(end)
    names = [" ".join(words) for words in parts]
    prefixes = {found and found[0] for found in map(_GLUED_PREFIX.match, names)}
    if parts == whole and len(prefixes) == 1 and (prefix := prefixes.pop()):
        return [name.removeprefix(prefix) or name for name in names]
    return names
