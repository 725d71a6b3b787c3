"""The audited rows as codes, which every estimate starts from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fair_ssl_pipeline.core.intervals import Share
from fair_ssl_pipeline.core.metrics import count
from fair_ssl_pipeline.errors import InputError, require_choice
from fair_ssl_pipeline.sample import UNKNOWN, label_key


@dataclass(frozen=True, eq=False)
class Decisions:
    """Decisions and outcomes as 1 for the favourable label and 0 for any other.

    With more than two classes, they are positions in `labels`.
    """

    decided: np.ndarray
    y: np.ndarray  # UNKNOWN for a blank
    label: str  # the label coded as 1; empty with more than two classes
    is_favourable: bool  # False when nobody said which labels are the favourable ones
    weight: np.ndarray | None = None  # None when all rows weigh the same
    clusters: np.ndarray | None = None  # each row's person, from 0; None when nobody repeats
    labels: tuple[str, ...] = ()  # empty with two classes
    numbers: tuple[float, ...] = ()  # the labels' values, if all are numbers

    @property
    def size(self) -> int:
        """How many codes there are."""
        return len(self.labels) or 2

    def counting(self, name: str) -> Self:
        """The same rows, with a decision of 1 where the rate of this name counts it."""
        if not self.labels:
            return self
        return replace(self, decided=Share.of(name).counts(self.decided).astype(np.int64))

    @cached_property
    def weights(self) -> np.ndarray:
        """Each row's weight, even when there are none."""
        return np.ones(len(self.y)) if self.weight is None else self.weight

    def take(self, rows: np.ndarray | slice) -> Self:
        """Keep these rows."""
        per_row = {name: getattr(self, name) for name in ("decided", "y", "weight", "clusters")}
        return replace(
            self, **{key: each[rows] for key, each in per_row.items() if each is not None}
        )


@dataclass(frozen=True, eq=False)
class Grouping:
    """One sensitive column, or the intersection of several."""

    name: str
    groups: list[str]
    s: np.ndarray  # positions in `groups`, or UNKNOWN
    decisions: Decisions
    proba: np.ndarray | None = None  # (rows, groups) from the user; NaN in a row that has none
    given: tuple[str, ...] = ()  # the groups' own names, once `groups` hides the rare ones

    @cached_property
    def is_proxy(self) -> bool:
        """Whether probabilities stand in place of the group, which no row has."""
        return self.proba is not None and bool((self.s == UNKNOWN).all())

    @cached_property
    def blank(self) -> np.ndarray:
        """A mask of the rows with no group, or with no probabilities in its place."""
        if self.proba is not None and self.is_proxy:
            return np.isnan(self.proba[:, 0])
        return self.s == UNKNOWN

    @property
    def membership(self) -> np.ndarray:
        """(groups + 1, rows): how much each row counts toward each group, and last as a blank."""
        if self.proba is not None and self.is_proxy:
            return np.vstack([np.nan_to_num(self.proba.T), self.blank])
        return self.s == np.append(np.arange(len(self.groups)), UNKNOWN)[:, None]

    @cached_property
    def counts(self) -> np.ndarray:
        """`metrics.count` of these rows. With probabilities alone, the expected whole numbers."""
        return np.rint(self._count(None)).astype(int)

    @property
    def weighted_counts(self) -> np.ndarray:
        """`counts`, with each row at its weight."""
        return self._count(self.decisions.weight)

    def _count(self, weight: np.ndarray | None) -> np.ndarray:
        y, decided, size = self.decisions.y, self.decisions.decided, self.decisions.size
        if not self.is_proxy:
            return count(self.s, y, decided, len(self.groups), size, weight)
        shares = self.membership if weight is None else self.membership * weight
        return np.concatenate([count(self.s, y, decided, 0, size, each) for each in shares])

    def take(self, rows: np.ndarray) -> Self:
        """Keep these rows."""
        proba = None if self.proba is None else self.proba[rows]
        return replace(self, s=self.s[rows], decisions=self.decisions.take(rows), proba=proba)

    def position(self, label: object) -> int | None:
        """Where the group with this label is, however the label is spelled."""
        # `groups` spells the label True as "True", and `label_key` spells it "1".
        spellings = (label_key(label), str(label))
        names = self.given or self.groups
        return next((at for at, group in enumerate(names) if group in spellings), None)


def require_length(name: str, length: int, rows: int) -> None:
    """Refuse an argument that does not have one row per decision."""
    if length != rows:
        raise InputError(
            f"{name} has {length:,} rows, but decisions has {rows:,}. "
            "Give one row per decision, in the same order, with blanks for unknown values."
        )


def require_columns(argument: str, given: Mapping, groupings: list[Grouping]) -> None:
    """Refuse a mapping with a key that names no sensitive column."""
    names = [grouping.name for grouping in groupings]
    for key in given:
        require_choice(f"Each key of {argument}", key, names)
