"""The training rows as every step of a fit reads them, subsampled if the table is huge.

Each set of rows that the fit must know well keeps as many as the finest tolerance needs, and a
smaller set keeps all. A row that is drawn weighs as much as the rows that it stands for.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import _safe_indexing, indexable

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.encoder import TableEncoder
from fair_ssl_pipeline.methods.fair_classifier import checks
from fair_ssl_pipeline.methods.fair_classifier.columns import SensitiveColumn
from fair_ssl_pipeline.methods.fair_classifier.ensemble import Ensemble
from fair_ssl_pipeline.methods.fair_classifier.incumbent import covered_rows
from fair_ssl_pipeline.methods.fair_classifier.rule import content_hash
from fair_ssl_pipeline.sample import (
    UNKNOWN,
    Codebook,
    Sample,
)

THIN_FROM = 100_000  # rows; with fewer there is little time to gain
PER_SET = 30_000  # puts a rate within about 0.0025, a quarter of the finest tolerance above 0


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """Rows as the user gave them, encoded, and hashed."""

    raw: Any
    encoded: np.ndarray
    content: np.ndarray


@dataclass(frozen=True, eq=False)
class TrainingTable:
    """Rows, outcomes, sensitive columns and weights, all in one order."""

    rows: EncodedRows
    y: np.ndarray  # (rows,) 1 is favourable; with three or more classes, their codes
    columns: list[SensitiveColumn]
    weight: np.ndarray | None  # (rows,) all above 0; None for equal weights
    classes: Codebook
    positive: int  # the favourable class's code in it; 1 with three or more classes
    seed: int
    incumbent: np.ndarray | None = None  # (rows,) only if one side of it has the outcomes
    counted: np.ndarray | None = None  # as `FairProblem` has it
    covered: Any = True  # (rows,) mask of the rows of which the labeled ones are a random sample
    passed: int = 1  # as `Groupings` has it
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
        """Leave out the rows of weight 0, and those of a huge table that it can spare."""
        (X,), kept = indexable(X), np.flatnonzero(sample.weight)
        y, weight, drawn = sample.y[kept], sample.weight[kept].astype(float), np.ones(len(kept))
        covered = None if incumbent is None else covered_rows(incumbent[kept], y != UNKNOWN)
        if thin_for is not None:
            drawn = _inclusion_probabilities(
                y, [each.take(kept) for each in columns], weight, thin_for
            )
        if covered is not None:  # The old score is read by its ranks, which all rows must share.
            drawn[:] = drawn.max()
        stays = np.random.default_rng([seed, len(kept)]).random(len(kept)) < drawn
        kept, weight = kept[stays], (weight / drawn)[stays]
        if len(kept) < len(sample):
            X, columns = _safe_indexing(X, kept), [column.take(kept) for column in columns]
        encoded = encoder.transform(X)
        y = y[stays]
        return cls(
            EncodedRows(X, encoded, content_hash(encoded)),
            y if positive else np.where(y == UNKNOWN, UNKNOWN, 1 - y),
            columns,
            weight if np.ptp(weight) else None,
            classes,
            positive,
            seed,
            incumbent=None if incumbent is None or covered is None else incumbent[kept],
            covered=True if covered is None else covered[stays],
            drawn=drawn[stays],
        )._in_content_order()

    def _in_content_order(self) -> Self:
        """Folds are drawn by position, so the same rows in another order would fit otherwise."""
        rows, keys = self.rows, [self.weight, self.incumbent, *self.codes.T, self.y]
        # By the hash's low bytes, since its high ones rank the rows for a rule's tie-break.
        at = np.lexsort([*(key for key in keys if key is not None), rows.content.byteswap()])
        return replace(
            self,
            rows=EncodedRows(_safe_indexing(rows.raw, at), rows.encoded[at], rows.content[at]),
            y=self.y[at],
            columns=[column.take(at) for column in self.columns],
            weight=None if self.weight is None else self.weight[at],
            incumbent=None if self.incumbent is None else self.incumbent[at],
            covered=self.covered if self.covered is True else self.covered[at],
            drawn=self.drawn[at],
        )

    @property
    def sides(self) -> list[str]:
        """The name of each code of `y`."""
        names = list(self.classes.names)
        return names if self.positive else names[::-1]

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


def _inclusion_probabilities(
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
