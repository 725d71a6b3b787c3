"""Make a `Sample` from `audit`'s arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import scipy

from fair_ssl_pipeline.core.measure import CONSTRAINTS, MAX_CLASSES
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.counts import whole_counts
from fair_ssl_pipeline.errors import InputError, Setting, listing, require_choice
from fair_ssl_pipeline.judging.alike.inputs import as_table, checked_amounts, read_strata
from fair_ssl_pipeline.judging.follow_up import equal_chances
from fair_ssl_pipeline.judging.privacy import hide_labels
from fair_ssl_pipeline.sample import (
    MAX_GROUPS,
    UNKNOWN,
    Codebook,
    GroupColumn,
    LabelNames,
    Sample,
    as_column,
    encode_groups,
    is_numeral,
    label_key,
    sensitive_columns,
    to_pandas,
    without_rounding_error,
)

_FROM_SCORES = {
    "decisions": "Apply your threshold first, as in `scores >= 0.5`, or see the gap at every "
    "cutoff with `fair-ssl audit FILE --score COLUMN`.",
    "y_true": "Cut them into classes first.",
}
ROUNDING = 0.05  # by which a row's probabilities may add up to more than 1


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
    counts: Any = None,
    within: Any = None,
    controls: Any = None,
    amounts: Any = None,
    followed_up: Any = None,
) -> tuple[Sample, np.ndarray]:
    """Read `audit`'s arguments that have one value for each row, into a sample and decisions."""
    if counts is not None:
        counts = checked_counts(counts, len(as_column(decisions, "decisions")), clusters)
        if not counts.all():
            # A label or a group that nobody has must play no part, so these rows go first.
            given = {
                "decisions": decisions,
                "sensitive_features": sensitive_features,
                "y_true": y_true,
                "X": X,
                "group_proba": group_proba,
                "sample_weight": sample_weight,
                "counts": counts,
                "within": within,
                "controls": controls,
                "amounts": amounts,
                "followed_up": followed_up,
            }
            kept = {name: _marked_rows(name, each, counts > 0) for name, each in given.items()}
            return read_rows(requirement, **kept)
    labels, decided, y = code_decisions(decisions, y_true, requirement)
    rows = len(y)
    weight = np.ones(rows) if sample_weight is None else checked_weights(sample_weight, rows)
    people = read_clusters(clusters, rows)
    columns = read_columns(sensitive_features, group_proba, rows)
    alike = {"within": within, "controls": controls}
    tables = {name: as_table(each, name) for name, each in alike.items() if each is not None}
    for name, table in tables.items():
        require_length(name, len(table), rows)
    sample = Sample(
        read_features(X, rows),
        y,
        columns,
        n_classes=len(labels.names) or 2,
        weight=weight,
        fairness_weight=np.ones(rows),
        clusters=people,
        labels=labels,
        counts=counts,
        strata=None if within is None else read_strata(tables["within"]),
        controls=tables.get("controls"),
        amounts=None if amounts is None else checked_amounts(amounts),
    )
    if followed_up is not None:
        known = requirement.over(labels.names, labels.is_favourable, bool(labels.numbers))
        sample = replace(sample, chance=equal_chances(followed_up, sample, known))
    return hide_labels(sample, decided, requirement), decided


def require_length(name: str, length: int, rows: int) -> None:
    """Refuse an argument that does not have one row per decision."""
    if length != rows:
        raise InputError(
            "{name} has {length:,} rows, but decisions has {rows:,}. Give one row per decision, in "
            "the same order, with blanks for unknown values.",
            code="row_count_mismatch",
            name=name,
            length=length,
            rows=rows,
        )


def _require_columns(argument: str, given: Mapping, columns: Sequence[GroupColumn]) -> None:
    """Refuse a mapping with a key that names no sensitive column."""
    names = [column.name for column in columns]
    for key in given:
        require_choice(f"Each key of {argument}", key, names)


def checked_weights(sample_weight: Any, rows: int) -> np.ndarray:
    """Weights in their own unit, each a number of at least 0."""
    column = as_column(sample_weight, "sample_weight")
    require_length("sample_weight", len(column), rows)
    weight = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    if (bad := ~(np.isfinite(weight) & (weight >= 0))).any():
        raise InputError(
            "sample_weight holds {values} in {bad_rows:,} of {rows:,} rows. Every weight must be a "
            "number of at least 0.",
            code="bad_weight",
            values=listing(column[bad].unique(), 3),
            bad_rows=bad.sum(),
            rows=rows,
        )
    return weight


def checked_counts(counts: Any, rows: int, clusters: Any) -> np.ndarray:
    """How many people each row stands for."""
    if clusters is not None:
        raise InputError(
            "With counts, a row stands for several people, so clusters cannot name its person. "
            "Leave one of them out.",
            code="counts_with_people",
        )
    column = as_column(counts, "counts")
    require_length("counts", len(column), rows)
    return whole_counts(column, "counts")


def _marked_rows(name: str, given: Any, mask: np.ndarray) -> Any:
    """These rows of an argument, in the kind of container that it came in."""
    given = to_pandas(given)
    if isinstance(given, Mapping):
        return {key: _marked_rows(name, each, mask) for key, each in given.items()}
    if given is None or np.isscalar(given):
        return given
    require_length(name, given.shape[0] if hasattr(given, "shape") else len(given), len(mask))
    if scipy.sparse.issparse(given):
        return given.tocsr()[mask]
    return given[mask] if hasattr(given, "shape") else list(compress(given, mask))


def read_clusters(clusters: Any, rows: int) -> np.ndarray | None:
    """A code for each row's person, or None when nobody has two rows. A blank is a person."""
    if clusters is None:
        return None
    codes, people = pd.factorize(as_column(clusters, "clusters"))
    require_length("clusters", len(codes), rows)
    blank = codes < 0
    if len(people) + blank.sum() == rows:
        return None
    return np.where(blank, len(people) + blank.cumsum() - 1, codes)


def read_columns(sensitive_features: Any, group_proba: Any, rows: int) -> list[GroupColumn]:
    """Code each sensitive column on its own, with its probabilities if it has any."""
    given = {} if sensitive_features is None else sensitive_columns(sensitive_features)
    if not given and (sensitive_features is not None or group_proba is None):
        raise InputError(
            "The audit compares groups, so it needs sensitive_features, or group_proba.",
            code="no_groups",
        )
    columns = []
    for name, values in given.items():
        require_length("sensitive_features", len(values), rows)
        book, codes = encode_groups(values)
        columns.append(GroupColumn(name, book.names, codes))
    return _with_probabilities(columns, group_proba, rows)


def read_references(reference_group: Any, columns: Sequence[GroupColumn]) -> dict[str, int]:
    """Each column's reference group, from one label or from a mapping of column to label."""
    if reference_group is None:
        return {}
    if isinstance(reference_group, Mapping):
        _require_columns("reference_group", reference_group, columns)
        asked = [
            (reference_group[each.name], [each]) for each in columns if each.name in reference_group
        ]
    else:
        asked = [(reference_group, list(columns))]
    references: dict[str, int] = {}
    for label, among in asked:
        found = {each.name: at for each in among if (at := each.position(label)) is not None}
        if not found:
            groups = [group for each in among for group in each.given or each.groups]
            raise InputError(
                "{setting.name} is {value}, but the groups are {groups}.",
                code="unknown_reference_group",
                setting=Setting("reference_group"),
                value=repr(label),
                groups=groups,
            )
        references |= found
    return references


def read_features(X: Any, rows: int) -> pd.DataFrame | None:
    """Return X as a frame, or None when there is none."""
    if X is None:
        return None
    X = to_pandas(X)
    if np.ndim(X) not in (1, 2):
        raise InputError(
            f"X must be a table, as a DataFrame or an array, not {type(X)}.", code="not_a_table"
        )
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
    require_length("X", len(frame), rows)
    if frame.shape[1] == 0:
        raise InputError("X has no columns. Pass the features, or leave X out.", code="no_features")
    return frame


def _own_labels(values: Any, name: str, listed: tuple[Any, ...]) -> tuple[Codebook, np.ndarray]:
    """A column's own labels and codes. A listed label is one, even if it is -1 or 2.5."""
    positions, distinct = pd.factorize(as_column(values, name))
    keys = {label_key(label) for label in listed}
    others = [value for value in distinct[: 2 * MAX_CLASSES + 1] if label_key(value) not in keys]
    if len(others) > MAX_CLASSES or any(
        isinstance(value, float | np.floating) and not float(value).is_integer() for value in others
    ):
        raise InputError(
            f"{name} holds {listing(others, 3)}, which look like scores, but the audit needs up "
            f"to {MAX_CLASSES} labels. {_FROM_SCORES[name]}",
            code="scores_as_labels",
        )
    column = pd.Series(distinct)
    book = Codebook.fit(column, name)
    if listed:
        # Beside two other labels, as here, the number -1 is a blank.
        found = Codebook.fit(pd.Series([*book.labels, *listed], dtype=object), name)
        if unlisted := [each for each in found.labels if label_key(each) not in keys]:
            raise InputError(
                "{name} holds {unlisted}, but order or classes lists only {listed}. List every "
                "label.",
                code="unlisted_label",
                name=name,
                unlisted=unlisted,
                listed=listing(listed, MAX_CLASSES),
            )
        book = Codebook(np.array(listed, dtype=object))
    return book, np.append(book.encode(column, name), UNKNOWN)[positions]


def _counted_label(labels: Codebook, requirement: Requirement) -> tuple[object, bool]:
    """Return the label that the rates count, and whether it is known to be the favourable one."""
    keys = [label_key(label) for label in labels.labels]
    pos_label = requirement.order[-1] if requirement.order else requirement.pos_label
    if len(keys) == 1 and (pos_label is not None or keys[0] in ("0", "-1")):
        # Nobody received the favourable decision, so it cannot be among the labels.
        return 1 if pos_label is None else pos_label, True
    is_symmetric = CONSTRAINTS[requirement.constraint].is_symmetric and not requirement.min_ratio
    if pos_label is None and "1" not in keys and is_symmetric:
        return labels.labels[-1], False
    return labels.labels[labels.positive(pos_label)], True


def _label_name(label: object) -> str:
    return Codebook(np.array([label], dtype=object)).names[0]


def code_decisions(
    decisions: Any, y_true: Any, requirement: Requirement
) -> tuple[LabelNames, np.ndarray, np.ndarray]:
    """Return one set of labels, and the decisions and outcomes coded by it, whatever their dtypes.

    With two classes, 1 is the counted label and 0 any other.
    """
    listed = requirement.order or requirement.classes or ()
    decided_book, decided = _own_labels(decisions, "decisions", listed)
    if len(decided) == 0:
        raise InputError("decisions is empty, so there is nothing to audit.", code="no_rows")
    if (decided == UNKNOWN).all():
        raise InputError(
            "decisions is blank in every row, so there is nothing to audit.", code="nothing_decided"
        )
    if y_true is None and requirement.needs_outcome:
        raise InputError(
            f"{requirement.constraint} compares error rates, so it needs y_true. "
            'Pass the outcomes that you have, or set constraint="demographic_parity".',
            code="outcome_needed",
        )
    y_book, y = Codebook(np.zeros(0)), np.full(len(decided), UNKNOWN)
    if y_true is not None:
        y_book, y = _own_labels(y_true, "y_true", listed)
    require_length("y_true", len(y), len(decided))

    by_key = {label_key(label): label for label in (*y_book.labels, *decided_book.labels)}
    if len(by_key) > max(2, len(decided_book), len(y_book)):
        raise InputError(
            f"decisions holds {listing(decided_book.names)}, but y_true holds "
            f"{listing(y_book.names)}. Use the same labels in both, and None or NaN for a blank. "
            "If all of these are labels, list them in order or classes.",
            code="labels_differ",
        )
    every = pd.Series(list(by_key.values()), dtype=object)
    labels = decided_book if listed else Codebook.fit(every, "decisions")

    def coded(book: Codebook, codes: np.ndarray, by_key: dict[str | None, int]) -> np.ndarray:
        own = [by_key.get(label_key(each), 0) for each in book.labels]
        return np.array([*own, UNKNOWN], dtype=np.int64)[codes]

    if len(labels) > 2 and requirement.pos_label is None:
        code = {label_key(label): at for at, label in enumerate(labels.labels)}
        names = several_labels(labels.names, is_ordered=bool(requirement.order))
    else:
        label, is_favourable = _counted_label(labels, requirement)
        code = {label_key(label): 1}
        names = LabelNames(counted=_label_name(label), is_favourable=is_favourable)
    return names, coded(decided_book, decided, code), coded(y_book, y, code)


def several_labels(names: list[str], is_ordered: bool) -> LabelNames:
    """The names of more than two classes."""
    numbers = tuple(map(float, names)) if all(map(is_numeral, names)) else ()
    return LabelNames(tuple(names), is_favourable=is_ordered, numbers=numbers)


def _column_names(given: Any) -> list[Any] | None:
    is_named = isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex)
    return list(given.columns) if is_named else None


def _probabilities(given: Any, rows: int) -> np.ndarray:
    """(rows, columns). One bare column is the probability of the second of two groups."""
    try:
        if isinstance(given, pd.DataFrame):
            proba = given.to_numpy(dtype=float, na_value=np.nan)
        else:
            proba = np.asarray(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"group_proba must hold numbers: {error}", code="group_proba_not_numbers"
        ) from error
    if proba.ndim not in (1, 2):
        raise InputError(
            f"group_proba has the shape {proba.shape}, but must be a table.",
            code="group_proba_shape",
        )
    require_length("group_proba", len(proba), rows)
    proba = without_rounding_error(proba)
    given_rows = proba if proba.ndim == 1 else proba[~np.isnan(proba).all(axis=1)]
    if not ((given_rows >= 0) & (given_rows <= 1)).all():
        raise InputError(
            "group_proba must hold a probability from 0 to 1 in every cell. Only a whole row of a "
            "table may be blank.",
            code="group_proba_range",
        )
    return np.column_stack([1 - proba, proba]) if proba.ndim == 1 else proba


def _of_known_groups(given: Any, column: GroupColumn) -> np.ndarray:
    proba, size = _probabilities(given, len(column.s)), len(column.groups)
    if names := _column_names(given):
        place = {column.position(label): at for at, label in enumerate(names)}
        if missing := [group for at, group in enumerate(column.groups) if at not in place]:
            raise InputError(
                "group_proba has no column named {missing}.",
                code="group_proba_lacks_group",
                missing=missing,
            )
        proba = proba[:, [place[at] for at in range(size)]]
    if proba.shape[1] != size:
        raise InputError(
            f"group_proba has the shape {np.shape(given)}, but needs one column for each group, "
            f"in the order {listing(column.groups)}. A DataFrame may name them instead.",
            code="group_proba_shape",
        )
    return proba


def _in_place_of_groups(given: Any, column: GroupColumn) -> GroupColumn:
    proba = _probabilities(given, len(column.s))
    groups = [str(name) for name in _column_names(given) or range(proba.shape[1])]
    if not 2 <= len(set(groups)) == len(groups) <= MAX_GROUPS:
        raise InputError(
            f"group_proba has the columns {listing(groups)}, but needs from 2 to {MAX_GROUPS}, "
            "each named for a different group.",
            code="group_proba_columns",
        )
    if over := int((proba.sum(axis=1) > 1 + ROUNDING).sum()):
        raise InputError(
            f"group_proba adds up to more than 1 in {over:,} of {len(proba):,} rows. "
            "Give one column for each group of one sensitive column.",
            code="group_proba_sum",
        )
    # Zeros in every column are how some tools mark a name that they could not match.
    proba = np.where(proba.any(axis=1, keepdims=True), proba, np.nan)
    return replace(column, groups=groups, proba=proba)


def _by_column(group_proba: Any, columns: list[GroupColumn]) -> dict[Any, Any]:
    if group_proba is None:
        return {}
    if isinstance(group_proba, Mapping):
        return {name: to_pandas(each) for name, each in group_proba.items()}
    if len(columns) > 1:
        raise InputError(
            "With several sensitive columns, group_proba must be a dict that maps a column's "
            "name to its probabilities.",
            code="group_proba_needs_column",
        )
    return {columns[0].name if columns else "group": to_pandas(group_proba)}


def _with_probabilities(
    columns: list[GroupColumn], group_proba: Any, rows: int
) -> list[GroupColumn]:
    """The columns with their probabilities, then those that have nothing else.

    Probabilities feed the model of a column's known groups, or are all that is known of it.
    """
    given = _by_column(group_proba, columns)

    def is_new(name: Any) -> bool:
        """A table that names a known column's groups is that column's, under a mistyped key."""
        labels = _column_names(given[name]) or []
        is_known = any(each.position(label) is not None for each in columns for label in labels)
        is_listed = name in [each.name for each in columns]
        return not columns or (bool(labels) and not is_known and not is_listed)

    blank, new = np.full(rows, UNKNOWN), list(filter(is_new, given))
    columns = columns + [GroupColumn(str(name), [], blank) for name in new]
    if not columns:
        raise InputError(
            "group_proba is empty, so there are no groups to compare.", code="no_groups"
        )
    given = {str(name): each for name, each in given.items()}
    _require_columns("group_proba", given, columns)

    def completed(column: GroupColumn) -> GroupColumn:
        if column.name not in given:
            return column
        if not column.groups:
            return _in_place_of_groups(given[column.name], column)
        return replace(column, proba=_of_known_groups(given[column.name], column))

    return [completed(column) for column in columns]
