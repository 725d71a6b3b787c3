"""Check what `audit` was given, and turn it into codes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fair_ssl_pipeline import moved
from fair_ssl_pipeline.errors import InputError, listing, require_choice
from fair_ssl_pipeline.metrics import count
from fair_ssl_pipeline.requirement import Requirement
from fair_ssl_pipeline.sample import (
    INTERSECTION,
    MAX_GROUPS,
    UNKNOWN,
    Codebook,
    as_column,
    encode_groups,
    label_key,
    sensitive_columns,
)

MAX_CLASSES = 20


@dataclass(frozen=True, eq=False)
class Decisions:
    """Decisions and outcomes as 1 for the favourable label and 0 for any other."""

    decided: np.ndarray
    y: np.ndarray  # UNKNOWN for a blank
    label: str  # the label coded as 1
    is_favourable: bool  # False when nobody said which label is the favourable one


@dataclass(frozen=True, eq=False)
class Grouping:
    """One sensitive column, or the intersection of several."""

    name: str
    groups: list[str]
    s: np.ndarray  # positions in `groups`, or UNKNOWN
    decisions: Decisions

    @cached_property
    def counts(self) -> np.ndarray:
        """`metrics.count` of these rows."""
        return count(self.s, self.decisions.y, self.decisions.decided, len(self.groups), 2)

    def position(self, label: object) -> int | None:
        """Where the group with this label is, however the label is spelled."""
        # `groups` spells the label True as "True", and `label_key` spells it "1".
        spellings = (label_key(label), str(label))
        return next((at for at, group in enumerate(self.groups) if group in spellings), None)


def require_length(name: str, length: int, rows: int) -> None:
    """Refuse an argument that does not have one row per decision."""
    if length != rows:
        raise InputError(
            f"{name} has {length:,} rows, but decisions has {rows:,}. "
            "Give one row per decision, in the same order, with blanks for unknown values."
        )


def _classes(values: pd.Series, name: str) -> tuple[Codebook, np.ndarray]:
    distinct = values.dropna().unique()
    fractional = len(distinct) <= MAX_CLASSES and any(
        isinstance(value, float | np.floating) and not float(value).is_integer()
        for value in distinct
    )
    if fractional or len(distinct) > MAX_CLASSES:
        raise InputError(
            f"{name} holds {listing(distinct, 3)}, which look like scores. The audit needs up to "
            f"{MAX_CLASSES} labels, such as 0 and 1: apply your threshold first."
        )
    book = Codebook.fit(values, name)
    return book, book.encode(values, name)


def _counted_label(labels: Codebook, pos_label: object, constraint: str) -> tuple[object, bool]:
    """Return the label that the rates count, and whether it is known to be the favourable one."""
    keys = [label_key(label) for label in labels.labels]
    if len(keys) == 1 and (pos_label is not None or keys[0] in ("0", "-1")):
        # Nobody received the favourable decision, so it cannot be among the labels.
        return 1 if pos_label is None else pos_label, True
    symmetric = len(keys) <= 2 and constraint != "equal_opportunity"
    if pos_label is None and "1" not in keys and symmetric:
        return labels.labels[-1], False
    return labels.labels[labels.positive(pos_label)], True


def read_decisions(
    decisions: Any, y_true: Any, pos_label: object, settings: Requirement
) -> Decisions:
    """Code the decisions and the outcomes by one set of labels, whatever their dtypes."""
    decided_book, decided = _classes(as_column(decisions, "decisions"), "decisions")
    if len(decided) == 0:
        raise InputError("decisions is empty, so there is nothing to audit.")
    if blank := int((decided == UNKNOWN).sum()):
        raise InputError(
            f"decisions is blank (or -1) in {blank:,} of {len(decided):,} rows. "
            "Every audited row needs a decision: fill those in, or leave the rows out."
        )
    if y_true is None and settings.needs_outcome:
        raise InputError(
            f"{settings.constraint} compares error rates, so it needs y_true. "
            'Pass the outcomes that you have, or set constraint="demographic_parity".'
        )
    outcomes = np.full(len(decided), np.nan) if y_true is None else y_true
    y_book, y = _classes(as_column(outcomes, "y_true"), "y_true")
    require_length("y_true", len(y), len(decided))

    by_key = {label_key(label): label for label in (*y_book.labels, *decided_book.labels)}
    if len(by_key) > max(2, len(decided_book), len(y_book)):
        raise InputError(
            f"decisions holds {listing(decided_book.names)}, but y_true holds "
            f"{listing(y_book.names)}. Use the same labels in both, and None or NaN for a blank."
        )
    labels = Codebook.fit(list(by_key.values()), "decisions")
    label, is_favourable = _counted_label(labels, pos_label, settings.constraint)

    def binary(book: Codebook, codes: np.ndarray) -> np.ndarray:
        counted = [label_key(each) == label_key(label) for each in book.labels]
        return np.array([*counted, UNKNOWN], dtype=np.int64)[codes]

    name = Codebook.fit([label], "pos_label").names[0]
    return Decisions(binary(decided_book, decided), binary(y_book, y), name, is_favourable)


def read_groupings(sensitive_features: Any, decisions: Decisions) -> list[Grouping]:
    """Code each sensitive column on its own."""
    columns = {} if sensitive_features is None else sensitive_columns(sensitive_features)
    if not columns:
        raise InputError("The audit compares groups, so it needs sensitive_features.")
    groupings = []
    for name, column in columns.items():
        require_length("sensitive_features", len(column), len(decisions.decided))
        book, codes = encode_groups(column)
        groupings.append(Grouping(name, book.names, codes, decisions))
    return groupings


def intersection(groupings: list[Grouping]) -> Grouping | None:
    """The cells that occur where every column is known; None with over `MAX_GROUPS` of them."""
    known = np.all([grouping.s != UNKNOWN for grouping in groupings], axis=0)
    table = pd.DataFrame({at: grouping.s[known] for at, grouping in enumerate(groupings)})
    cells = table.groupby(list(table.columns))
    if cells.ngroups > MAX_GROUPS:
        return None
    codes = np.full(len(known), UNKNOWN)
    codes[known] = cells.ngroup()
    names = [
        INTERSECTION.join(each.groups[code] for each, code in zip(groupings, cell, strict=True))
        for cell in cells.size().index
    ]
    name = INTERSECTION.join(grouping.name for grouping in groupings)
    return Grouping(name, names, codes, groupings[0].decisions)


def shown_and_judged(
    groupings: list[Grouping], requirement: Requirement
) -> tuple[list[Grouping], list[Grouping]]:
    """The columns with their intersection, and those of them that the verdict rests on."""
    cells = intersection(groupings) if len(groupings) > 1 else None
    if len(groupings) > 1 and cells is None and requirement.judge_intersections:
        raise InputError(
            f"The sensitive columns have over {MAX_GROUPS} intersections, too many to judge. "
            "Merge rare values, or set judge_intersections=False."
        )
    shown = groupings + ([cells] if cells else [])
    return shown, shown if requirement.judge_intersections else groupings


def _require_columns(argument: str, given: Mapping, groupings: list[Grouping]) -> None:
    names = [grouping.name for grouping in groupings]
    for key in given:
        require_choice(f"Each key of {argument}", key, names)


def read_references(reference_group: Any, groupings: list[Grouping]) -> dict[str, int]:
    """Each column's reference group, from one label or from a mapping of column to label."""
    if reference_group is None:
        return {}
    if isinstance(reference_group, Mapping):
        _require_columns("reference_group", reference_group, groupings)
        asked = [
            (reference_group[each.name], [each])
            for each in groupings
            if each.name in reference_group
        ]
    else:
        asked = [(reference_group, groupings)]
    references: dict[str, int] = {}
    for label, among in asked:
        found = {each.name: at for each in among if (at := each.position(label)) is not None}
        if not found:
            groups = [group for each in among for group in each.groups]
            raise InputError(f"reference_group is {label!r}, but the groups are {listing(groups)}.")
        references |= found
    return references


def _probabilities(given: Any, grouping: Grouping) -> np.ndarray:
    size = len(grouping.groups)
    try:
        proba = np.asarray(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"group_proba must hold numbers: {error}") from error
    if proba.ndim == 1 and size == 2:
        proba = np.column_stack([1 - proba, proba])
    elif isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex):
        place = {grouping.position(label): at for at, label in enumerate(given.columns)}
        if missing := [group for at, group in enumerate(grouping.groups) if at not in place]:
            raise InputError(f"group_proba has no column named {listing(missing)}.")
        proba = proba[:, [place[at] for at in range(size)]]
    if proba.shape[1:] != (size,):
        raise InputError(
            f"group_proba has the shape {proba.shape}, but needs one column for each group, "
            f"in the order {listing(grouping.groups)}. A DataFrame may name them instead."
        )
    require_length("group_proba", len(proba), len(grouping.s))
    if not ((proba >= 0) & (proba <= 1)).all():
        raise InputError("group_proba must hold a probability from 0 to 1 in every cell.")
    return proba


def read_group_proba(group_proba: Any, groupings: list[Grouping]) -> dict[str, np.ndarray]:
    """Each column's (rows, groups) probabilities, for the columns that have them."""
    if group_proba is None:
        return {}
    if not isinstance(group_proba, Mapping):
        if len(groupings) > 1:
            raise InputError(
                "With several sensitive columns, group_proba must be a dict that maps a column's "
                "name to its probabilities."
            )
        group_proba = {groupings[0].name: group_proba}
    _require_columns("group_proba", group_proba, groupings)
    return {
        each.name: _probabilities(group_proba[each.name], each)
        for each in groupings
        if each.name in group_proba
    }


def read_features(X: Any, rows: int) -> pd.DataFrame | None:
    """Return X as a frame, or None when there is none."""
    if X is None:
        return None
    if np.ndim(X) not in (1, 2) or sparse.issparse(X):
        raise InputError(f"X must be a table, as a DataFrame or dense array, not {type(X)}.")
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
    require_length("X", len(frame), rows)
    if frame.shape[1] == 0:
        raise InputError("X has no columns. Pass the features, or leave X out.")
    return frame


__getattr__ = moved.forward(__name__)
