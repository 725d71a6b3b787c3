"""The training rows as every step of a fit reads them, subsampled if the table is huge."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.encoder import TableEncoder
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.methods.fair_classifier import checks
from fair_ssl_pipeline.methods.fair_classifier.ensemble import Ensemble
from fair_ssl_pipeline.methods.fair_classifier.incumbent import covered_rows
from fair_ssl_pipeline.methods.fair_classifier.problem import FEW_ROWS
from fair_ssl_pipeline.methods.fair_classifier.rule import content_hash
from fair_ssl_pipeline.methods.fair_classifier.scores import EncodedRows
from fair_ssl_pipeline.sample import (
    UNKNOWN,
    Codebook,
    Sample,
    encode_groups,
    sensitive_columns,
    to_pandas,
    typed,
)

# Read the sensitive columns and their probabilities, each by itself.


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
        if len(values) != rows:
            raise InputError(f"X has {rows:,} rows, but sensitive_features has {len(values):,}.")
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
                "name to its probabilities."
            )
        return {names[0] if names else UNNAMED: group_proba}
    if names == [UNNAMED] and len(group_proba) == 1:
        return {UNNAMED: next(iter(group_proba.values()))}
    return {str(name): frame for name, frame in group_proba.items()}


def _with_probabilities(name: str, values: pd.Series, given: Any) -> SensitiveColumn:
    frame, where = to_pandas(given), f"group_proba of {name!r}"
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"{where} must be a DataFrame whose columns are named by group, not a "
            f"{type(frame).__name__}."
        )
    if len(frame) != len(values):
        raise InputError(f"X has {len(values):,} rows, but {where} has {len(frame):,}.")
    headings = typed(pd.Series(list(frame), dtype=object))
    named, known = Codebook.fit(headings, where), Codebook.fit(values, name)
    if len(named) < max(frame.shape[1], 2):
        raise InputError(
            f"{where} needs one column for each of two or more groups, but has {listing(frame)}."
        )
    book = encode_groups(typed(pd.Series([*known.labels, *frame], dtype=object)))[0]
    if len(known) > 1 and len(book) == len(known) + len(named):
        raise InputError(
            f"{where} has no column for {listing(known.names)}; it has {listing(frame)}. "
            "Name each column after its group."
        )
    # A known group with no column of its own has the probability 0.
    proba = np.full((len(frame), len(book)), np.nan)
    try:
        proba[:, book.encode(headings, where)] = frame.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{where} must hold numbers: {error}.") from error
    sums = np.nansum(proba, axis=1)
    is_blank = np.isnan(proba).all(axis=1)
    if (wrong := ~is_blank & ((np.abs(sums - 1) > ROUNDING) | (proba < 0).any(axis=1))).any():
        raise InputError(
            f"Each row of {where} must be blank, or hold shares from 0 to 1 that add up to 1, but "
            f"row {wrong.argmax():,} (from 0) adds up to {sums[wrong][0]:.3g}. Divide percentages "
            "by 100, or add a column for all other groups."
        )
    proba = np.nan_to_num(proba) / np.where(is_blank, np.nan, sums)[:, None]
    return SensitiveColumn(name, book, book.encode(values, name), None if is_blank.all() else proba)


# Fit a huge table on a weighted sample that is as large as the finest tolerance needs.
#
# Each set of rows that the fit must know well keeps as many as that takes, and a smaller set keeps
# all. A row that is drawn weighs as much as the rows that it stands for.


THIN_FROM = 100_000  # rows; with fewer there is little time to gain
PER_SET = 30_000  # puts a rate within about 0.0025, a quarter of the finest tolerance above 0


def inclusion_probabilities(
    y: np.ndarray, columns: list[SensitiveColumn], weight: np.ndarray, requirement: Requirement
) -> np.ndarray:
    """(rows,) each row's chance of being drawn. A heavy row has the better one."""
    if len(y) <= THIN_FROM:
        return np.ones(len(y))
    chance = 2 * PER_SET * weight / weight.sum()
    for codes, size in _sets(y, columns, requirement):
        known = np.flatnonzero(codes != UNKNOWN)
        own, held = codes[known], weight[known]
        needed = size * held / np.bincount(own, held)[own]
        is_small = (np.bincount(own) <= size)[own]
        chance[known] = np.maximum(chance[known], np.where(is_small, 1, needed))
    for column in columns:
        if column.proba is not None:  # It takes many of these to tell what one known group does.
            chance[~np.isnan(column.proba[:, 0])] = 1
    return chance.clip(max=1)


def _sets(
    y: np.ndarray, columns: list[SensitiveColumn], requirement: Requirement
) -> Iterator[tuple[np.ndarray, int]]:
    """The (rows,) codes of the classes, and of the rows behind each rate, with their size."""
    groupings = [[each.codes] for each in columns if len(each.book) > 1]
    if requirement.judge_intersections and len(groupings) > 1:
        groupings.append([codes for (codes,) in groupings])
    yield y, 2 * PER_SET  # The outcome's model still gains from more.
    for parts in groupings:
        groups = _crossed(parts)
        # The widest of many chance differences is wider than one, by about this much in variance.
        size = PER_SET * max(int(groups.max()), 1)
        yield groups, size
        if requirement.needs_outcome:
            yield _crossed([groups, y]), size


def _crossed(parts: list[np.ndarray]) -> np.ndarray:
    joined = parts[0]
    for codes in parts[1:]:
        known = (joined != UNKNOWN) & (codes != UNKNOWN)
        pairs, joined = (joined * (codes.max() + 1) + codes)[known], np.full(len(codes), UNKNOWN)
        joined[known] = np.unique(pairs, return_inverse=True)[1]
    return joined


# The training rows, as every step of the fit reads them.


@dataclass(frozen=True, eq=False)
class TrainingTable:
    """Rows, outcomes, sensitive columns and weights, all in one order."""

    rows: EncodedRows
    y: np.ndarray  # (rows,) 1 is favourable; with three or more classes, their codes
    columns: list[SensitiveColumn]
    weight: np.ndarray | None  # (rows,) all above 0; None for equal weights
    sides: list[str]  # the names of the unfavourable and the favourable outcome, or of all
    seed: int
    incumbent: np.ndarray | None = None  # (rows,) only if one side of it has the outcomes
    counted: np.ndarray | None = None  # as `Problem` has it
    covered: Any = True  # (rows,) mask of the rows of which the labeled ones are a random sample
    drawn: Any = 1.0  # (rows,) the chance that each had of being kept, which `weight` allows for

    @classmethod
    def of(
        cls,
        X: Any,
        encoder: TableEncoder,
        sample: Sample,
        columns: list[SensitiveColumn],
        classes: Codebook,
        positive: int,
        seed: int,
        incumbent: np.ndarray | None = None,
        thin_for: Requirement | None = None,
    ) -> Self:
        """Leave out the rows that weigh nothing, and those of a huge table that it can spare."""
        kept = np.flatnonzero(sample.weight)
        y, weight, drawn = sample.y[kept], sample.weight[kept].astype(float), np.ones(len(kept))
        covered = None if incumbent is None else covered_rows(incumbent[kept], y != UNKNOWN)
        if thin_for is not None:
            drawn = inclusion_probabilities(
                y, [each.take(kept) for each in columns], weight, thin_for
            )
        if covered is not None:  # The old score is read by its ranks, which all rows must share.
            drawn[:] = drawn.max()
        stays = np.random.default_rng([seed, len(kept)]).random(len(kept)) < drawn
        kept, weight = kept[stays], (weight / drawn)[stays]
        if len(kept) < len(sample):
            X, columns = _safe_indexing(X, kept), [column.take(kept) for column in columns]
        encoded = encoder.transform(X)
        sides = [1 - positive, positive] if len(classes) == 2 else range(len(classes))
        return cls(
            EncodedRows(X, encoded, content_hash(encoded)),
            np.append(np.argsort(sides), UNKNOWN)[y[stays]],
            columns,
            weight if np.ptp(weight) else None,
            [classes.names[code] for code in sides],
            seed,
            incumbent=None if incumbent is None or covered is None else incumbent[kept],
            covered=True if covered is None else covered[stays],
            drawn=drawn[stays],
        )

    @property
    def codes(self) -> np.ndarray:
        """(rows, columns) the known groups."""
        return np.column_stack([column.codes for column in self.columns])

    def has_blanks(self, with_outcome: bool) -> bool:
        """Whether some row lacks a group, or the outcome if that counts."""
        return bool((self.codes == UNKNOWN).any() or (with_outcome and (self.y == UNKNOWN).any()))

    def cells(self, s: np.ndarray, groups: int) -> np.ndarray:
        """(sides, groups): the rows with each outcome in each group."""
        counts = metrics.count(s, self.y, np.zeros_like(s), groups + 1, len(self.sides))
        return counts[:-2, :-1, 0].T

    def check_bias(self) -> bool:
        """Whether a column gives the outcome away on the labeled rows, which is warned of."""
        cells = (self.cells(each.codes, len(each.book)) for each in self.columns)
        return len(self.sides) == 2 and any(map(checks.outcome_copies_group, cells))

    def learn(self, codes: np.ndarray, X: np.ndarray | None = None) -> tuple[Ensemble, np.ndarray]:
        """Fit a scorer of these codes, on the encoded rows or on X, and score them out of fold."""
        X = self.rows.encoded if X is None else X
        return Ensemble.fit(X, codes, self.rows.content, self.seed, self.weight)
