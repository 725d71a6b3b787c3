"""Read `group_proba`: an input to the model of known groups, or all that is known of a column."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.coded import Decisions, Grouping, require_columns, require_length
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.sample import INTERSECTION, MAX_GROUPS, UNKNOWN, to_pandas

ROUNDING = 0.05  # by which a row's probabilities may add up to more than 1


def _names(given: Any) -> list[Any] | None:
    is_named = isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex)
    return list(given.columns) if is_named else None


def _numbers(given: Any, rows: int) -> np.ndarray:
    """(rows, columns). One bare column is the probability of the second of two groups."""
    try:
        if isinstance(given, pd.DataFrame):
            proba = given.to_numpy(dtype=float, na_value=np.nan)
        else:
            proba = np.asarray(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"group_proba must hold numbers: {error}") from error
    if proba.ndim not in (1, 2):
        raise InputError(f"group_proba has the shape {proba.shape}, but must be a table.")
    require_length("group_proba", len(proba), rows)
    given_rows = proba if proba.ndim == 1 else proba[~np.isnan(proba).all(axis=1)]
    if not ((given_rows >= 0) & (given_rows <= 1)).all():
        raise InputError(
            "group_proba must hold a probability from 0 to 1 in every cell. Only a whole row of a "
            "table may be blank."
        )
    return np.column_stack([1 - proba, proba]) if proba.ndim == 1 else proba


def _of_known_groups(given: Any, grouping: Grouping) -> np.ndarray:
    proba, size = _numbers(given, len(grouping.s)), len(grouping.groups)
    if names := _names(given):
        place = {grouping.position(label): at for at, label in enumerate(names)}
        if missing := [group for at, group in enumerate(grouping.groups) if at not in place]:
            raise InputError(f"group_proba has no column named {listing(missing)}.")
        proba = proba[:, [place[at] for at in range(size)]]
    if proba.shape[1] != size:
        raise InputError(
            f"group_proba has the shape {np.shape(given)}, but needs one column for each group, "
            f"in the order {listing(grouping.groups)}. A DataFrame may name them instead."
        )
    return proba


def _in_place_of_groups(given: Any, grouping: Grouping) -> Grouping:
    proba = _numbers(given, len(grouping.s))
    groups = [str(name) for name in _names(given) or range(proba.shape[1])]
    if not 2 <= len(set(groups)) == len(groups) <= MAX_GROUPS:
        raise InputError(
            f"group_proba has the columns {listing(groups)}, but needs from 2 to {MAX_GROUPS}, "
            "each named for a different group."
        )
    if over := int((proba.sum(axis=1) > 1 + ROUNDING).sum()):
        raise InputError(
            f"group_proba adds up to more than 1 in {over:,} of {len(proba):,} rows. "
            "Give one column for each group of one sensitive column."
        )
    # Zeros in every column are how some tools mark a name that they could not match.
    proba = np.where(proba.any(axis=1, keepdims=True), proba, np.nan)
    return replace(grouping, groups=groups, proba=proba)


def _by_column(group_proba: Any, groupings: list[Grouping]) -> dict[Any, Any]:
    if group_proba is None:
        return {}
    if isinstance(group_proba, Mapping):
        return {name: to_pandas(each) for name, each in group_proba.items()}
    if len(groupings) > 1:
        raise InputError(
            "With several sensitive columns, group_proba must be a dict that maps a column's "
            "name to its probabilities."
        )
    return {groupings[0].name if groupings else "group": to_pandas(group_proba)}


def read_group_proba(group_proba: Any, groupings: list[Grouping]) -> dict[str, np.ndarray]:
    """Each column's (rows, groups) probabilities of its known groups, where it has them."""
    given = _by_column(group_proba, groupings)
    require_columns("group_proba", given, groupings)
    return {
        each.name: _of_known_groups(given[each.name], each)
        for each in groupings
        if each.name in given and each.groups
    }


def with_probabilities(
    groupings: list[Grouping], group_proba: Any, decisions: Decisions
) -> list[Grouping]:
    """The columns with their probabilities, then those that have nothing else."""
    given = _by_column(group_proba, groupings)

    def is_new(name: Any) -> bool:
        """A table that names a known column's groups is that column's, under a mistyped key."""
        labels = _names(given[name]) or []
        is_known = any(each.position(label) is not None for each in groupings for label in labels)
        is_listed = name in [each.name for each in groupings]
        return not groupings or (bool(labels) and not is_known and not is_listed)

    blank, new = np.full(len(decisions.y), UNKNOWN), list(filter(is_new, given))
    groupings = groupings + [Grouping(str(name), [], blank, decisions) for name in new]
    if not groupings:
        raise InputError("group_proba is empty, so there are no groups to compare.")
    given = {str(name): each for name, each in given.items()}
    known = read_group_proba(given, groupings)
    return [
        _in_place_of_groups(given[each.name], each)
        if each.name in given and not each.groups
        else replace(each, proba=known.get(each.name))
        for each in groupings
    ]


def joint_probabilities(name: str, groupings: list[Grouping]) -> Grouping | None:
    """The intersections' probabilities, as products; None with over `MAX_GROUPS` of them."""
    size, decisions = prod(len(each.groups) for each in groupings), groupings[0].decisions
    if size > MAX_GROUPS:
        return None
    rows = len(decisions.y)
    joint = np.where(np.any([each.blank for each in groupings], axis=0), np.nan, 1.0)[None]
    for each in groupings:
        joint = (joint[:, None] * each.membership[:-1]).reshape(-1, rows)
    cells = [INTERSECTION.join(cell) for cell in product(*(each.groups for each in groupings))]
    return Grouping(name, cells, np.full(rows, UNKNOWN), decisions, joint.T if size else None)
