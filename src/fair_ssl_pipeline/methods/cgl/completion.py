"""Complete a group column: CGL's assignment rule, its baselines and the Gini weights."""

import re
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from fair_ssl_pipeline.errors import InputError, listing, require_choice, warn
from fair_ssl_pipeline.methods.privacy import pool_groups
from fair_ssl_pipeline.sample import (
    INTERSECTION,
    UNKNOWN,
    Codebook,
    encode_groups,
    encode_outcome,
    sensitive_columns,
    typed,
)

PREDICTING = ("threshold", "gini", "pseudo")  # The strategies that need a group classifier.
STRATEGIES = (*PREDICTING, "random", "known_only")
_ROWS_PER_CELL = 30  # known rows for each intersection, to learn it from
_MIN_NAMED_GROUP = 5  # rows; a warning names no smaller group, which could identify a person


@dataclass(frozen=True, eq=False)
class Completion:
    """A completed group column, in the order of the rows."""

    groups: pd.Series  # the user's labels; blank where `known_only` leaves the row out
    weight: np.ndarray  # below 1 only for a predicted group under `gini`
    counts: dict[str, int]  # rows known, kept as predicted, drawn, down_weighted and left_out


def complete_groups(
    X: Any,
    y: Any,
    sensitive_features: Any,
    classifier: Any,
    strategy: str = "threshold",
    random_state: Any = None,
) -> Completion:
    """Fill the blanks of the group column. A known group stays, unless `pool_groups` pools it.

    `classifier` is a fitted `GroupClassifier`; only the strategies in `PREDICTING` read it.
    Draws come from the known rows' P(s | y), or from P(s) where y is blank or None.
    """
    require_choice("strategy", strategy, STRATEGIES)
    sensitive_features = pool_groups(sensitive_features)
    book, codes = encode_known_groups(sensitive_features)
    blank, weight = codes == UNKNOWN, np.ones(len(codes), dtype=np.float32)
    kept = np.zeros(len(codes), dtype=bool)

    if strategy in PREDICTING and blank.any():
        if classifier.outcome_.names != book.names:
            raise InputError(
                "The group classifier knows {known}, but these rows have {found}. "
                "Fit it on these rows.",
                code="group_classifier_mismatch",
                known=classifier.outcome_.names,
                found=book.names,
            )
        proba = classifier.group_proba(X, sensitive_features)
        threshold = classifier.threshold_ if strategy == "threshold" else 0.0
        kept = blank & (proba.max(axis=1) >= threshold)
        if strategy == "gini":
            weight[kept] = gini_weights(proba[kept])
        completed = np.where(kept, proba.argmax(axis=1), codes)
    else:
        completed = codes.copy()

    drawn = blank & ~kept & (strategy != "known_only")
    if drawn.any():
        outcomes = np.full(len(codes), UNKNOWN) if y is None else encode_outcome(y)[1]
        possible = possible_groups(book, sensitive_features)
        uniform = check_random_state(random_state).random_sample(len(codes))
        completed[drawn] = _draw_groups(codes, outcomes, possible, uniform)[drawn]

    rows = {
        "known": ~blank,
        "kept": kept,
        "drawn": drawn,
        "down_weighted": weight < 1,
        "left_out": completed == UNKNOWN,
    }
    counts = {name: int(mask.sum()) for name, mask in rows.items()}
    return Completion(decode_with_blanks(book, completed), weight, counts)


def gini_weights(proba: np.ndarray) -> np.ndarray:
    """(G Σp² − 1) / (G − 1) for each row of (rows, G): 0 for a guess, 1 for a certainty."""
    groups = proba.shape[1]
    return np.clip((groups * np.square(proba).sum(axis=1) - 1) / (groups - 1), 0, 1)


def encode_known_groups(sensitive_features: Any) -> tuple[Codebook, np.ndarray]:
    """`encode_groups`, refusing a column with too little in it to complete."""
    book, codes = encode_groups(sensitive_features)
    if len(book) < 2:
        found = f"only {listing(book.names)}" if len(book) else "none"
        if len(sensitive_columns(sensitive_features)) > 1:
            found += " among the rows in which every sensitive column is known"
        raise InputError(
            "CGL needs known rows of two groups in sensitive_features, but found {found}. "
            "Record the group of more rows.",
            code="too_few_known_groups",
            found=found,
        )
    return book, codes


def warn_of_thin_intersections(sensitive_features: Any) -> None:
    """Warn when several sensitive columns are too seldom known together to learn from."""
    columns = sensitive_columns(sensitive_features)
    if len(columns) < 2:
        return
    books = {name: Codebook.fit(column, name) for name, column in columns.items()}
    codes = {name: books[name].encode(column, name) for name, column in columns.items()}
    complete = np.all([each != UNKNOWN for each in codes.values()], axis=0)
    lost = [
        f"{name}={label}"
        for name, each in codes.items()
        for code, label in enumerate(books[name].names)
        if (each == code).sum() >= _MIN_NAMED_GROUP and code not in each[complete]
    ]
    fewest = min((each != UNKNOWN).sum() for each in codes.values())
    enough = min(_ROWS_PER_CELL * prod(map(len, books.values())), fewest / 2)
    if complete.sum() >= enough and not lost:
        return
    unlearned = f" None has {listing(lost)}, so those rows count as other groups." if lost else ""
    warn(
        "CGL learns the groups from the {rows:,} rows in which {columns} are all known, which is "
        "too few: the model may stay unfair.{unlearned} Use FairClassifier, or one sensitive "
        "column.",
        code="thin_intersections",
        rows=int(complete.sum()),
        columns=list(columns),
        unlearned=unlearned,
    )


def decode_with_blanks(book: Codebook, codes: np.ndarray) -> pd.Series:
    """The user's labels, and None for a blank: NaN would turn integer labels into floats."""
    labels = typed(pd.Series(book.decode(codes)))
    blank = codes == UNKNOWN
    return labels.astype(object).mask(blank, None) if blank.any() else labels


def possible_groups(groups: Codebook, sensitive_features: Any) -> np.ndarray:
    """(rows, groups): the intersections that agree with the sensitive columns a row does have.

    A row known to be a woman, of unknown race, must not be completed as a man. Where no known
    intersection agrees, all are possible.
    """
    columns = sensitive_columns(sensitive_features)
    parts = []
    for name, column in columns.items():
        book = Codebook.fit(column, name)
        choices = np.array([*map(re.escape, book.names), ".*"], dtype=object)
        parts.append(choices[book.encode(column, name)])
    rows, patterns = pd.MultiIndex.from_arrays(parts).factorize()
    matchers = [re.compile(re.escape(INTERSECTION).join(each), re.DOTALL) for each in patterns]
    agrees = np.array([[bool(m.fullmatch(name)) for name in groups.names] for m in matchers])
    return (agrees | ~agrees.any(axis=1, keepdims=True))[rows]


def _draw_groups(
    s: np.ndarray, y: np.ndarray, possible: np.ndarray, uniform: np.ndarray
) -> np.ndarray:
    """One group for each row, from P(s | y) among its possible groups, or else from P(s)."""
    known = s != UNKNOWN
    counts = np.zeros((y.max() + 2, possible.shape[1]))
    np.add.at(counts, (y[known], s[known]), 1)
    counts[UNKNOWN] = counts.sum(axis=0)
    odds = counts[y] * possible
    odds = np.where(odds.any(axis=1, keepdims=True), odds, counts[UNKNOWN] * possible).cumsum(1)
    return (odds <= uniform[:, None] * odds[:, -1:]).sum(axis=1)
