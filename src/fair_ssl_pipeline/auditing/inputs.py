"""Check what `audit` was given, and turn it into codes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from fair_ssl_pipeline.auditing.classes import code_decisions
from fair_ssl_pipeline.auditing.coded import Decisions, Grouping, require_columns, require_length
from fair_ssl_pipeline.auditing.privacy import hide_groups, hide_labels
from fair_ssl_pipeline.auditing.probabilities import joint_probabilities, with_probabilities
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.requirement import Requirement
from fair_ssl_pipeline.sample import (
    INTERSECTION,
    MAX_GROUPS,
    UNKNOWN,
    as_column,
    encode_groups,
    sensitive_columns,
    to_pandas,
)


class Audited(NamedTuple):
    """The rows of an audit, checked and coded."""

    decisions: Decisions
    columns: list[Grouping]  # each sensitive column
    shown: list[Grouping]  # those, then their intersection if there is one
    judged: list[Grouping]  # those of them that the verdict rests on
    X: pd.DataFrame | None
    causes: Sequence[np.ndarray] = ()  # numbers beside X that blanks may follow


def read_rows(
    requirement: Requirement,
    decisions: Any,
    sensitive_features: Any,
    *,
    y_true: Any = None,
    X: Any = None,
    group_proba: Any = None,
    sample_weight: Any = None,
    clusters: Any = None,
    causes: Sequence[np.ndarray] = (),
) -> Audited:
    """Read `audit`'s arguments that have one value for each row."""
    decided = code_decisions(decisions, y_true, requirement)
    rows = len(decided.y)
    weight = _read_weights(sample_weight, rows)
    decided = replace(decided, weight=weight, clusters=_read_clusters(clusters, rows))
    decided = hide_labels(decided, requirement)
    by_proba = sensitive_features is None and group_proba is not None
    groupings = [] if by_proba else read_groupings(sensitive_features, decided)
    groupings = with_probabilities(groupings, group_proba, decided)
    groupings = [hide_groups(each, requirement) for each in groupings]
    features = read_features(X, rows)
    if weight is not None and not weight.all():
        # A row of no weight is no evidence, so it must not count toward a group's size.
        kept = np.flatnonzero(weight)
        groupings = [each.take(kept) for each in groupings]
        decided, features = decided.take(kept), None if features is None else features.iloc[kept]
        causes = [each[kept] for each in causes]
    return Audited(decided, groupings, *shown_and_judged(groupings, requirement), features, causes)


def checked_weights(sample_weight: Any, rows: int) -> np.ndarray:
    """Weights in their own unit, each a number of at least 0."""
    column = as_column(sample_weight, "sample_weight")
    require_length("sample_weight", len(column), rows)
    weight = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    if (bad := ~(np.isfinite(weight) & (weight >= 0))).any():
        raise InputError(
            f"sample_weight holds {listing(column[bad].unique(), 3)} in {bad.sum():,} of {rows:,} "
            "rows. Every weight must be a number of at least 0."
        )
    return weight


def _read_weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    """Weights with a mean of 1, or None when they are all alike."""
    if sample_weight is None:
        return None
    weight = checked_weights(sample_weight, rows)
    if not weight.any():
        raise InputError("sample_weight is 0 in every row, so there is nothing to audit.")
    return weight / weight.mean() if np.ptp(weight) else None


def _read_clusters(clusters: Any, rows: int) -> np.ndarray | None:
    """A code for each row's person, or None when nobody has two rows. A blank is a person."""
    if clusters is None:
        return None
    codes, people = pd.factorize(as_column(clusters, "clusters"))
    require_length("clusters", len(codes), rows)
    blank = codes < 0
    if len(people) + blank.sum() == rows:
        return None
    return np.where(blank, len(people) + blank.cumsum() - 1, codes)


def read_groupings(sensitive_features: Any, decisions: Decisions) -> list[Grouping]:
    """Code each sensitive column on its own."""
    columns = {} if sensitive_features is None else sensitive_columns(sensitive_features)
    if not columns:
        raise InputError(
            "The audit compares groups, so it needs sensitive_features, or group_proba."
        )
    groupings = []
    for name, column in columns.items():
        require_length("sensitive_features", len(column), len(decisions.decided))
        book, codes = encode_groups(column)
        groupings.append(Grouping(name, book.names, codes, decisions))
    return groupings


def intersection(groupings: list[Grouping]) -> Grouping | None:
    """The cells that occur where every column is known; None with over `MAX_GROUPS` of them."""
    name = INTERSECTION.join(grouping.name for grouping in groupings)
    if any(grouping.is_proxy for grouping in groupings):
        return joint_probabilities(name, groupings)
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


def read_references(reference_group: Any, groupings: list[Grouping]) -> dict[str, int]:
    """Each column's reference group, from one label or from a mapping of column to label."""
    if reference_group is None:
        return {}
    if isinstance(reference_group, Mapping):
        require_columns("reference_group", reference_group, groupings)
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
            groups = [group for each in among for group in each.given or each.groups]
            raise InputError(f"reference_group is {label!r}, but the groups are {listing(groups)}.")
        references |= found
    return references


def read_features(X: Any, rows: int) -> pd.DataFrame | None:
    """Return X as a frame, or None when there is none."""
    if X is None:
        return None
    X = to_pandas(X)
    if np.ndim(X) not in (1, 2) or scipy.sparse.issparse(X):
        raise InputError(f"X must be a table, as a DataFrame or dense array, not {type(X)}.")
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
    require_length("X", len(frame), rows)
    if frame.shape[1] == 0:
        raise InputError("X has no columns. Pass the features, or leave X out.")
    return frame
