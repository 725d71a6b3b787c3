"""What an ingested table must have to be trained on, and what is suspicious in it."""

import re
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.rare import is_rare
from fair_ssl_pipeline.data.reader import incumbent
from fair_ssl_pipeline.data.reader.arrays import (
    Distinct,
    each_column,
    from_arrow,
    is_known,
)
from fair_ssl_pipeline.data.reader.inference import FEW_LEVELS, why_unusable
from fair_ssl_pipeline.data.reader.labels import as_text
from fair_ssl_pipeline.data.reader.notes import Note
from fair_ssl_pipeline.data.reader.roles import require_weights
from fair_ssl_pipeline.data.spellings import lookalikes
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.sample import MAX_GROUPS

_UNDECIDED = {
    *("pending", "open", "current", "in progress", "in review", "tbd", "none"),
    *("withdrew", "withdrawn", "prefer not to say"),
}
_GIVES_AWAY = 0.85
_SEVERAL = 5
_MIN_ROWS = 20
_MAX_ROWS = 20_000


def require_usable(table: pd.DataFrame, description: TableDescription) -> None:
    """Refuse a table from which no fair classifier can be learned, whatever outcomes it gets."""
    # With probabilities, few known groups or none are enough.
    is_estimated = [name for name in description.probabilities if table[name].nunique() < 2]
    require_groups(table[description.sensitive].drop(columns=is_estimated))
    if description.weight is not None:
        require_weights(table[description.weight])
    for setting in ("incumbent", "time"):
        if (name := getattr(description, setting)) is not None and table[name].isna().all():
            raise InputError(f"{name!r} is blank in every row. Name another `{setting}`, or none.")


def table_warnings(table: pd.DataFrame, description: TableDescription) -> list[str]:
    """Return the warnings about what a typed table holds."""
    holders = Dataset(table, description).clusters

    def of_feature(name: str) -> list[str]:
        if (kind := description.features[name]) == "number":
            return far_values(table[name], holders)
        return _amounts_as_text(table[name]) if kind == "category" else []

    return [
        *suspicious_features(table, description),
        *lookalike_groups(table[description.sensitive]),
        *lookalike_outcomes(description.target, description.positive, description.negative),
        *_absent_classes(table[description.target], description.classes),
        *incumbent.incumbent_warnings(table, description),
        *(_undated(table[description.time]) if description.time else ()),
        *chain(*each_column(of_feature, description.features, len(table))),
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
        groups = Distinct(as_text(column)).values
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
    """Warn of groups whose names may be one, as "male", "male." and "M" are."""
    found = []
    for name, column in sensitive.items():
        groups = pd.Series(from_arrow(Distinct(as_text(column)).cells))
        letters = groups.str.casefold().str.replace(r"[-.,'_ ]", "", regex=True)
        alike = set(groups[letters.duplicated(keep=False) & ~groups.str.contains(r"\d")])
        if alike := alike.union(*lookalikes(list(groups))):
            found.append(
                f"{name!r} has the separate groups {listing(sorted(alike))}. "
                "If they are one, join them with `merge`."
            )
    return found


def lookalike_outcomes(name: str, positive: list[str], negative: list[str]) -> list[str]:
    """Warn of a favourable value and an unfavourable one that may be the same."""
    apart = [sorted(pair, key=negative.__contains__) for pair in lookalikes([*positive, *negative])]
    return [
        f"In {name!r}, {good!r} is favourable and {bad!r} is not. If they mean the same, move "
        f"{bad!r} to `positive` (another --positive in fair-ssl init)."
        for good, bad in apart
        if good in positive and bad in negative
    ]


def one_outcome(outcomes: pd.Series) -> list[str]:
    """Warn of a column that shows one outcome only, since its blanks may be the other."""
    if outcomes.nunique() != 1:
        return []
    return [
        f"Every known {outcomes.name!r} is the same. A blank is read as not known: if it stands "
        "for the other outcome, write that in."
    ]


def undecided(negative: list[str]) -> list[str]:
    """Warn of a value, such as "pending", that counts as unfavourable but may be no answer."""
    values = [value for value in negative if value.casefold() in _UNDECIDED]
    if not values or len(negative) == 1:
        return []
    return [
        f"{listing(values)} counts as unfavourable. If it means that the outcome is not known "
        "yet, move it from `negative` to `unknown` (--unknown in fair-ssl init)."
    ]


def _absent_classes(target: pd.Series, classes: list[str]) -> list[str]:
    shown = set(target.dropna().unique()) if classes else set()
    if len(shown) < 2 or not (absent := [label for label in classes if label not in shown]):
        return []
    return [f"No row of {target.name!r} is {listing(absent)}, so no model can decide that."]


def _undated(times: pd.Series) -> list[str]:
    if not (blank := times.isna()).any():
        return []
    return [
        f"{times.name!r} is blank in {blank.sum():,} row(s), first in row {blank.idxmax():,}. "
        "Such a row may train a model, and never tests one."
    ]


def _amounts_as_text(labels: pd.Series) -> list[str]:
    """Warn of a category that is a number with its unit, as "72 kg" is."""
    if len(distinct := Distinct(labels).cells) <= FEW_LEVELS:
        return []
    values = pd.Series(from_arrow(distinct))
    if values.str.fullmatch(r"-?[\d.,]+ ?[^\d]{1,12}").mean() < 0.8:
        return []
    if values.str.replace(r"^-?[\d.,]+ ?", "", regex=True).nunique() > 3:
        return []
    return [
        f"{labels.name!r} is used as a category, so its order is lost. If it holds amounts with "
        "their unit, remove the unit and make it a `number`."
    ]


def far_values(numbers: pd.Series, people: np.ndarray | None = None) -> list[str]:
    """Warn of a value that many rows share and that lies apart from the rest, as -999 does."""
    cells = numbers.to_numpy(float)
    # A code is among the three values at an end, and several rows hold it.
    ends = _ends(cells, 3 * _SEVERAL)
    if not any((end[_SEVERAL - 1 :] == end[: 1 - _SEVERAL]).any() for end in ends):
        return []
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    codes = _codes_at_start(values, counts) + _codes_at_start(values[::-1], counts[::-1])
    if not codes:
        return []
    is_code, shown = np.isin(values, codes), [f"{code:.15g}" for code in sorted(codes)]
    rest = values[~is_code]
    name, rows = numbers.name, f"in {counts[is_code].sum():,} rows"
    advice = "If that is a code for no value, list it under `unknown`"
    start = f"{name!r} is {' or '.join(shown)} {rows}"
    end = f"{advice} (--unknown {name}={shown[0]} in fair-ssl init)."
    stored = f"{start}, far from its other values. {end}"
    if people is not None and is_rare(numbers, people)[np.isin(cells, codes)].any():
        stored = f"{name!r} is far from its other values {rows}. {advice}."
    return [Note(f"{start}, and otherwise {rest.min():,.7g} to {rest.max():,.7g}. {end}", stored)]


def _ends(cells: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest values, in order. The first rows show which cannot be either."""
    first = cells[:_MAX_ROWS]
    first = np.sort(first[~np.isnan(first)])
    low, high = (first[size], first[-size]) if len(first) > size else (np.inf, np.inf)
    outer = np.sort(cells[(cells <= low) | (cells >= high)])
    return outer[:size], outer[-size:]


def _codes_at_start(values: np.ndarray, counts: np.ndarray) -> list[float]:
    """Return up to three values at one end of a column that look like codes, as 997 to 999 do."""
    for size in (3, 2, 1):
        end, rest = values[:size], values[size:]
        shared = end[counts[:size] >= _SEVERAL].tolist()
        if len(rest) < _SEVERAL or not shared:
            continue
        # Another code at the other end must not make the rest look wide.
        span = abs(rest[-1 - min(3, len(rest) // 4)] - rest[0])
        gap = abs(end[-1] - rest[0])
        are_nines = all(re.fullmatch(r"-?(?:9+[6-9]|7{2,}|8{2,})", f"{v:.15g}") for v in end)
        is_far = gap > 3 * span and len(shared) == size
        is_only_negative = (end < 0).all() and rest.min() >= 0 and len(rest) > FEW_LEVELS
        is_common = len(shared) == size and counts[:size].sum() >= counts.sum() / 100
        is_marked = is_only_negative and (are_nines or is_common)
        if is_far or is_marked or (are_nines and gap > span / 4):
            return shared
    return []


def suspicious_features(table: pd.DataFrame, description: TableDescription) -> list[str]:
    """Warn of features that give away the outcome or a group, or that cannot generalise."""
    fix = "To leave it out, list it under `drop` (--drop in fair-ssl init)."
    features = {name: table[name] for name in description.features}
    found = each_column(why_unusable, features.values(), len(table))
    for secret in (description.target, *description.sensitive):
        known = np.flatnonzero(is_known(table[secret]))
        rows = np.random.default_rng(0).permutation(known)[:_MAX_ROWS]
        codes = pd.factorize(table[secret].array.take(rows))[0]
        samples = [column.values.take(rows) for column in features.values()]
        scores = each_column(partial(_predictability, codes=codes), samples, len(table))
        for name, score in zip(features, scores, strict=True):
            if score < _GIVES_AWAY:
                continue
            found.append(
                f"{name!r} gives away the target {secret!r}: it alone predicts it almost "
                "perfectly. If it is recorded after the outcome, the scores are too good."
                if secret == description.target
                else f"{name!r} is a copy of the sensitive column {secret!r}, or nearly, "
                "so a model that uses it sees the group."
            )
    return [f"{problem} {fix}" for problem in found if problem]


def _predictability(feature: np.ndarray | ExtensionArray, codes: np.ndarray) -> float:
    """Return 1 when the feature alone fixes the label, and about 0 when it says nothing.

    With shuffled rows sorted by the feature, each row predicts the next. No row predicts itself,
    so a column of unique values scores nothing, and one rule serves numbers, dates and text.
    """
    counts = np.bincount(codes)
    if len(codes) < _MIN_ROWS or len(codes) - counts.max() < _MIN_ROWS // 4:
        return 0.0
    order = np.argsort(pd.factorize(feature, sort=feature.dtype != "str")[0], kind="stable")
    # Even a perfect copy changes label once between each two classes.
    changes = np.count_nonzero(np.diff(codes[order])) - (len(counts) - 1)
    by_chance = len(codes) - (counts**2).sum() / len(codes) - (len(counts) - 1)
    return float(1 - changes / by_chance) if by_chance >= _MIN_ROWS // 4 else 0.0
