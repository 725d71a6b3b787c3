"""What an ingested table must have to be trained on, and what is suspicious in it."""

from collections.abc import Sequence
from itertools import chain

import pandas as pd

from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.reader import incumbent
from fair_ssl_pipeline.data.reader.arrays import (
    Distinct,
    each_column,
    from_arrow,
)
from fair_ssl_pipeline.data.reader.doubts import lookalike_outcomes
from fair_ssl_pipeline.data.reader.inference import FEW_LEVELS, why_unusable
from fair_ssl_pipeline.data.reader.labels import as_text
from fair_ssl_pipeline.data.reader.roles import require_weights
from fair_ssl_pipeline.data.reader.sentinels import far_values
from fair_ssl_pipeline.data.spellings import lookalikes
from fair_ssl_pipeline.errors import (
    IN_INIT,
    DataWarning,
    InputError,
    Setting,
    init_flag,
)
from fair_ssl_pipeline.sample import MAX_GROUPS


def require_usable(table: pd.DataFrame, description: TableDescription) -> None:
    """Refuse a table from which no fair classifier can be learned, whatever outcomes it gets."""
    # With probabilities, few known groups or none are enough.
    is_estimated = [name for name in description.probabilities if table[name].nunique() < 2]
    _require_groups(table[description.sensitive].drop(columns=is_estimated))
    if description.weight is not None:
        require_weights(table[description.weight])
    for setting in ("incumbent", "time"):
        if (name := getattr(description, setting)) is not None and table[name].isna().all():
            raise InputError(
                "{column!r} is blank in every row. Name another {setting}, or none.",
                code="blank_column",
                column=name,
                setting=Setting(setting),
            )


def table_warnings(table: pd.DataFrame, description: TableDescription) -> list[DataWarning]:
    """Return the warnings about what a typed table holds."""
    holders = Dataset(table, description).clusters

    def of_feature(name: str) -> Sequence[DataWarning]:
        if (kind := description.features[name]) == "number":
            return far_values(table[name], holders)
        return _amounts_as_text(table[name]) if kind == "category" else []

    return [
        *_unusable_features(table, description),
        *lookalike_groups(table[description.sensitive]),
        *lookalike_outcomes(description.target, description.positive, description.negative),
        *_absent_classes(table[description.target], description.classes),
        *incumbent.incumbent_warnings(table, description),
        *(_undated(table[description.time]) if description.time else ()),
        *chain(*each_column(of_feature, description.features, len(table))),
    ]


def _require_groups(sensitive: pd.DataFrame) -> None:
    """Refuse sensitive columns that give no groups to compare, or too many."""
    for name, column in sensitive.items():
        groups = Distinct(as_text(column)).values
        if len(groups) < 2:
            held = f"{groups[0]!r} or blank" if len(groups) else "blank"
            raise InputError(
                "{column!r} is {held} in every row, so fairness cannot be measured. "
                "It needs two or more groups, known for some of the rows.",
                code="one_group",
                column=name,
                held=held,
            )
        if len(groups) > MAX_GROUPS:
            raise InputError(
                "There are {count:,} groups in {column!r}; the limit is {limit}. Join values with "
                "{merge}, or cut a number such as age with {bands} (--bands {column}=40,62{init}).",
                code="too_many_groups",
                column=name,
                count=len(groups),
                limit=MAX_GROUPS,
                merge=Setting("merge"),
                bands=Setting("bands"),
                init=IN_INIT,
            )


def lookalike_groups(sensitive: pd.DataFrame) -> list[DataWarning]:
    """Warn of groups whose names may be one, as "male", "male." and "M" are."""
    found = []
    for name, column in sensitive.items():
        groups = pd.Series(from_arrow(Distinct(as_text(column)).cells))
        letters = groups.str.casefold().str.replace(r"[-.,'_ ]", "", regex=True)
        alike = set(groups[letters.duplicated(keep=False) & ~groups.str.contains(r"\d")])
        if alike := alike.union(*lookalikes(list(groups))):
            found.append(
                DataWarning(
                    "{column!r} has the separate groups {groups}. If they are one, join them with "
                    "{setting}.",
                    code="lookalike_groups",
                    column=name,
                    groups=sorted(alike),
                    setting=Setting("merge"),
                )
            )
    return found


def one_outcome(outcomes: pd.Series) -> list[DataWarning]:
    """Warn of a column that shows one outcome only, since its blanks may be the other."""
    if outcomes.nunique() != 1:
        return []
    return [
        DataWarning(
            "Every known {column!r} is the same. A blank is read as not known: if it stands "
            "for the other outcome, write that in.",
            code="one_outcome",
            column=outcomes.name,
        )
    ]


def _absent_classes(target: pd.Series, classes: list[str]) -> list[DataWarning]:
    shown = set(target.dropna().unique()) if classes else set()
    if len(shown) < 2 or not (absent := [label for label in classes if label not in shown]):
        return []
    return [
        DataWarning(
            "No row of {column!r} is {absent}, so no model can decide that.",
            code="absent_classes",
            column=target.name,
            absent=absent,
        )
    ]


def _undated(times: pd.Series) -> list[DataWarning]:
    if not (blank := times.isna()).any():
        return []
    return [
        DataWarning(
            "{column!r} is blank in {rows:,} row(s), first in row {row:,}. "
            "Such a row may train a model, and never tests one.",
            code="undated_rows",
            column=times.name,
            rows=blank.sum(),
            row=blank.idxmax(),
        )
    ]


def _amounts_as_text(labels: pd.Series) -> list[DataWarning]:
    """Warn of a category that is a number with its unit, as "72 kg" is."""
    if len(distinct := Distinct(labels).cells) <= FEW_LEVELS:
        return []
    values = pd.Series(from_arrow(distinct))
    if values.str.fullmatch(r"-?[\d.,]+ ?[^\d]{1,12}").mean() < 0.8:
        return []
    if values.str.replace(r"^-?[\d.,]+ ?", "", regex=True).nunique() > 3:
        return []
    return [
        DataWarning(
            "{column!r} is used as a category, so its order is lost. If it holds amounts with "
            "their unit, remove the unit and make it a `number`.",
            code="amounts_as_text",
            column=labels.name,
        )
    ]


def _unusable_features(table: pd.DataFrame, description: TableDescription) -> list[DataWarning]:
    """Warn of features that cannot generalise."""
    filled = {name for name in description.embedded if table[name].count()}
    names = [name for name in description.features if name not in filled]
    found = each_column(lambda name: why_unusable(table[name]), names, len(table))
    return [
        DataWarning(
            "{reason} To leave it out, list it under {setting}{init}.",
            code=reason.code,
            column=reason.values["column"],
            reason=reason,
            setting=Setting("drop"),
            init=init_flag("--drop"),
        )
        for reason in filter(None, found)
    ]
