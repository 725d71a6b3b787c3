"""Decisions beside the coded rows, which every estimate starts from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Self

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.frequency import total
from fair_ssl_pipeline.core.measure import Measure, cells_of
from fair_ssl_pipeline.core.metrics import count
from fair_ssl_pipeline.sample import INTERSECTION, MAX_GROUPS, UNKNOWN, GroupColumn, Sample

ALL_OUTCOMES = -1  # the last of a group's cells, after one for each outcome


def outcome_cells(measure: Measure, n_classes: int) -> list[int]:
    """Which of a group's cells a rate is made of."""
    if measure.needs_outcome:
        return cells_of(measure, n_classes).outcomes.tolist()
    return [ALL_OUTCOMES]


@dataclass(frozen=True, eq=False)
class Decisions:
    """Decisions and outcomes as 1 for the favourable label and 0 for any other.

    With more than two classes, they are positions in `labels`.
    """

    decided: np.ndarray  # UNKNOWN for a blank, but only in `GroupedDecisions.with_undecided`
    y: np.ndarray  # UNKNOWN for a blank
    label: str  # the label coded as 1; empty with more than two classes
    is_favourable: bool  # False when nobody said which labels are the favourable ones
    weight: np.ndarray | None = None  # None when all rows weigh the same
    clusters: np.ndarray | None = None  # each row's person, from 0; None when nobody repeats
    labels: tuple[str, ...] = ()  # empty with two classes
    frequency: np.ndarray | None = None  # `Sample.counts`; None when each row is there once

    @classmethod
    def of(cls, sample: Sample, decided: np.ndarray) -> Self:
        """These decisions on the sample's rows. Its weights are scaled to a mean of 1."""
        weight, labels = sample.weight, sample.labels
        is_weighted = len(weight) > 0 and np.ptp(weight) > 0
        return cls(
            decided,
            sample.y,
            labels.counted,
            labels.is_favourable,
            weight / np.average(weight, weights=sample.counts) if is_weighted else None,
            sample.clusters,
            labels.names,
            sample.counts,
        )

    @property
    def size(self) -> int:
        """How many codes there are."""
        return len(self.labels) or 2

    def counting(self, measure: Measure) -> Self:
        """The same rows, with a measure's values in place of the decisions."""
        return replace(self, decided=measure.values(self))

    @cached_property
    def weights(self) -> np.ndarray:
        """Each row's weight times its frequency, even when there are neither."""
        weight = np.ones(len(self.y)) if self.weight is None else self.weight
        return weight if self.frequency is None else weight * self.frequency

    def rows(self, mask: np.ndarray | None = None) -> int:
        """How many rows there are, or the mask marks, with each counted at its frequency."""
        return total(np.ones(len(self.y), dtype=bool) if mask is None else mask, self.frequency)

    def take(self, rows: np.ndarray | slice) -> Self:
        """Keep these rows."""
        names = ("decided", "y", "weight", "clusters", "frequency")
        per_row = {name: getattr(self, name) for name in names}
        return replace(
            self, **{key: each[rows] for key, each in per_row.items() if each is not None}
        )


@dataclass(frozen=True, eq=False)
class GroupedDecisions(GroupColumn):
    """A sensitive column with the decisions on its rows."""

    decisions: Decisions = field(kw_only=True)
    # The same column with the rows that have no decision too, if there are any.
    with_undecided: "GroupedDecisions | None" = field(default=None, kw_only=True)
    # (groups + 1, outcomes + 1): the cells that a report may not show. A verdict never has it.
    withheld: np.ndarray | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, column: GroupColumn, decisions: Decisions) -> Self:
        """Put the two together."""
        return cls(column.name, column.groups, column.s, column.proba, decisions=decisions)

    @cached_property
    def counts(self) -> np.ndarray:
        """`metrics.count` of these rows. With probabilities alone, the expected whole numbers."""
        return np.rint(self._count(self.decisions.frequency)).astype(int)

    def is_withheld(self, measure: Measure) -> np.ndarray:
        """For each group and then the blanks, whether `suppress` withheld this rate."""
        if self.withheld is None:
            return np.zeros(len(self.groups) + 1, dtype=bool)
        return np.logical_or.reduce(self.withheld.T[outcome_cells(measure, self.decisions.size)])

    @property
    def weighted_counts(self) -> np.ndarray:
        """`counts`, with each row at its weight."""
        decisions = self.decisions
        return self._count(decisions.frequency if decisions.weight is None else decisions.weights)

    def _count(self, weight: np.ndarray | None) -> np.ndarray:
        y, decided, size = self.decisions.y, self.decisions.decided, self.decisions.size
        if not self.is_proxy:
            return count(self.s, y, decided, len(self.groups), size, weight)
        shares = self.membership if weight is None else self.membership * weight
        return np.concatenate([count(self.s, y, decided, 0, size, each) for each in shares])

    def take(self, rows: np.ndarray) -> Self:
        """Keep these rows."""
        return replace(super().take(rows), decisions=self.decisions.take(rows))

    def decided_only(self) -> Self:
        """The rows that have a decision, which every estimate but the bounds is made on."""
        is_decided = self.decisions.decided != UNKNOWN
        if is_decided.all():
            return self
        return replace(self.take(np.flatnonzero(is_decided)), with_undecided=self)


def intersection(
    columns: Sequence[GroupedDecisions], most: int = MAX_GROUPS
) -> GroupedDecisions | None:
    """The cells that occur where every column is known; None with over `most` of them."""
    if columns[0].with_undecided:
        whole = intersection([each.with_undecided or each for each in columns], most)
        return whole and whole.decided_only()
    name = INTERSECTION.join(column.name for column in columns)
    if any(column.is_proxy for column in columns):
        return _joint_probabilities(name, columns)
    known = np.all([column.s != UNKNOWN for column in columns], axis=0)
    table = pd.DataFrame({at: column.s[known] for at, column in enumerate(columns)})
    cells = table.groupby(list(table.columns))
    if cells.ngroups > most:
        return None
    codes = np.full(len(known), UNKNOWN)
    codes[known] = cells.ngroup()
    names = [
        INTERSECTION.join(each.groups[code] for each, code in zip(columns, cell, strict=True))
        for cell in cells.size().index
    ]
    return GroupedDecisions(name, names, codes, decisions=columns[0].decisions)


def _joint_probabilities(name: str, columns: Sequence[GroupedDecisions]) -> GroupedDecisions | None:
    """The cells' probabilities, as products."""
    size, decisions = prod(len(each.groups) for each in columns), columns[0].decisions
    if size > MAX_GROUPS:
        return None
    rows = len(decisions.y)
    joint = np.where(np.any([each.blank for each in columns], axis=0), np.nan, 1.0)[None]
    for each in columns:
        joint = (joint[:, None] * each.membership[:-1]).reshape(-1, rows)
    cells = [INTERSECTION.join(cell) for cell in product(*(each.groups for each in columns))]
    proba = joint.T if size else None
    return GroupedDecisions(name, cells, np.full(rows, UNKNOWN), proba, decisions=decisions)
