"""What an ingested table must have to be trained on, and what is suspicious in it."""

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.reader.inference import objection
from fair_ssl_pipeline.data.reader.shares import require_weights
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.sample import MAX_GROUPS

_GIVES_AWAY = 0.85
_MIN_ROWS = 20
_MAX_ROWS = 20_000


def require_usable(table: pd.DataFrame, description: TableDescription) -> None:
    """Refuse a table from which no fair classifier can be learned."""
    require_outcomes(table[description.target])
    # With probabilities, few known groups or none are enough.
    is_estimated = [name for name in description.probabilities if table[name].nunique() < 2]
    require_groups(table[description.sensitive].drop(columns=is_estimated))
    if description.weight is not None:
        require_weights(table[description.weight])


def doubts(table: pd.DataFrame, description: TableDescription) -> list[str]:
    """Return the warnings about what a typed table holds."""
    return [
        *suspicious_features(table, description),
        *lookalike_groups(table[description.sensitive]),
    ]


def require_outcomes(target: pd.Series) -> None:
    """Refuse a target that does not show two outcomes."""
    outcomes = target.dropna().unique()
    if len(outcomes) == 0:
        raise InputError(f"{target.name!r} is blank in every row, so there is nothing to learn.")
    if len(outcomes) == 1:
        raise InputError(
            f"Every known {target.name!r} is {outcomes[0]!r}. A classifier needs rows with the "
            "favourable outcome and rows with another."
        )


def require_groups(sensitive: pd.DataFrame) -> None:
    """Refuse sensitive columns that give no groups to compare, or too many."""
    for name, column in sensitive.items():
        groups = column.dropna().unique()
        if len(groups) < 2:
            held = f"{groups[0]!r} or blank" if len(groups) else "blank"
            raise InputError(
                f"{name!r} is {held} in every row, so fairness cannot be measured. "
                "It needs two or more groups, known for some of the rows."
            )
        if len(groups) > MAX_GROUPS:
            raise InputError(
                f"There are {len(groups):,} groups in {name!r}; the limit is {MAX_GROUPS}. Join "
                "values with `merge`, or cut a number such as age with `bands` "
                f"(--bands {name}=40,62 in fair-ssl init)."
            )


def lookalike_groups(sensitive: pd.DataFrame) -> list[str]:
    """Warn of groups whose names differ only in punctuation, as "male" and "male." do."""
    found = []
    for name, column in sensitive.items():
        groups = column.dropna().drop_duplicates()
        letters = groups.str.casefold().str.replace(r"[-.,'_ ]", "", regex=True)
        alike = groups[letters.duplicated(keep=False) & ~groups.str.contains(r"\d")]
        if len(alike):
            found.append(
                f"{name!r} has the separate groups {listing(sorted(alike))}. "
                "If they are one, join them with `merge`."
            )
    return found


def suspicious_features(table: pd.DataFrame, description: TableDescription) -> list[str]:
    """Warn of features that give away the outcome or a group, or that cannot generalise."""
    fix = "To leave it out, list it under `drop` (--drop in fair-ssl init)."
    found = [objection(table[name]) for name in description.features]
    for secret in (description.target, *description.sensitive):
        known = table.index[table[secret].notna()]
        rows = table.loc[np.random.default_rng(0).permutation(known)[:_MAX_ROWS]]
        for name in description.features:
            if _predictability(rows[name], rows[secret]) < _GIVES_AWAY:
                continue
            found.append(
                f"{name!r} gives away the target {secret!r}: it alone predicts it almost "
                "perfectly. If it is recorded after the outcome, the scores are too good."
                if secret == description.target
                else f"{name!r} is a copy of the sensitive column {secret!r}, or nearly, "
                "so a model that uses it sees the group."
            )
    return [f"{problem} {fix}" for problem in found if problem]


def _predictability(feature: pd.Series, labels: pd.Series) -> float:
    """Return 1 when the feature alone fixes the label, and about 0 when it says nothing.

    With shuffled rows sorted by the feature, each row predicts the next. No row predicts itself,
    so a column of unique values scores nothing, and one rule serves numbers, dates and text.
    """
    codes = pd.factorize(labels)[0]
    counts = np.bincount(codes)
    if len(codes) < _MIN_ROWS or len(codes) - counts.max() < _MIN_ROWS // 4:
        return 0.0
    order = np.argsort(pd.factorize(feature, sort=feature.dtype != "str")[0], kind="stable")
    # Even a perfect copy changes label once between each two classes.
    changes = np.count_nonzero(np.diff(codes[order])) - (len(counts) - 1)
    by_chance = len(codes) - (counts**2).sum() / len(codes) - (len(counts) - 1)
    return float(1 - changes / by_chance) if by_chance >= _MIN_ROWS // 4 else 0.0
