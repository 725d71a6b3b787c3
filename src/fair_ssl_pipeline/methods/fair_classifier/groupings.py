"""The constrained groups: a model for each sensitive column, and one for intersections."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.methods.fair_classifier.rule import Scores
from fair_ssl_pipeline.methods.fair_classifier.scores import GroupModel
from fair_ssl_pipeline.methods.fair_classifier.table import EncodedRows
from fair_ssl_pipeline.methods.privacy import as_pooled
from fair_ssl_pipeline.sample import (
    INTERSECTION,
    UNKNOWN,
    Codebook,
    encode_groups,
    intersect,
    one_hot,
    sensitive_columns,
)


@dataclass(frozen=True, eq=False)
class Grouping:
    """The groups of one column that have the rows to be constrained."""

    column: int
    names: list[str]
    recode: np.ndarray  # the column's code to a position in `names`, or one past it; blanks last
    model: GroupModel


@dataclass(frozen=True, eq=False)
class Intersections:
    """The combinations of several groupings' groups that have the rows to be constrained."""

    crossed: list[int]  # positions of those groupings
    names: list[str]
    parts: np.ndarray  # (intersections, crossed) the groups that each combines
    model: GroupModel  # its last class may be that of all other rows

    def product(self, groups: Sequence[np.ndarray]) -> np.ndarray:
        """(..., intersections) from each grouping's (..., groups), if they are independent."""
        own = [groups[at][..., part] for at, part in zip(self.crossed, self.parts.T, strict=True)]
        return np.prod(own, axis=0)

    def guess(self, groups: Sequence[np.ndarray], classes: int) -> np.ndarray:
        """(rows, classes): `product`, and what it leaves for the other rows."""
        product = self.product(groups)
        return np.column_stack([product, (1 - product.sum(axis=1)).clip(min=0)])[:, :classes]


@dataclass(frozen=True, eq=False)
class Groupings:
    """All that a fitted rule knows of the sensitive columns."""

    columns: list[str]
    books: list[Codebook]
    passed: int  # how many of the columns came as `sensitive_features`; the rest as probabilities
    members: list[Grouping]
    intersections: Intersections | None
    small: list[str]  # the groups that are not constrained
    is_joined: bool = False  # release 1 read several columns as one, of their intersections

    def without_models(self) -> Self:
        """The names alone, with nothing that could guess a person's group."""
        none, both = GroupModel(None, None), self.intersections
        members = [replace(each, model=none) for each in self.members]
        return replace(self, members=members, intersections=both and replace(both, model=none))

    def encode(self, sensitive_features: Any) -> np.ndarray:
        """Return (rows, columns) codes. An unseen group is refused."""
        given = self._columns(sensitive_features)
        codes = np.full((len(given[0]), len(self.books)), UNKNOWN)
        for at, values in enumerate(given):
            book = self.books[at]
            codes[:, at] = book.encode(as_pooled(book, values), "sensitive_features")
        return codes

    def compared(self, sensitive_features: Any) -> list[np.ndarray]:
        """For each grouping, the (rows,) codes of the groups to compare; new groups are too."""
        given, found = self._columns(sensitive_features), []
        for column, fitted, values in zip(self.columns, self.books, given, strict=False):
            book, codes = encode_groups(as_pooled(fitted, values))
            names = [label(column, name, len(self.columns)) for name in book.names]
            is_small = np.isin(codes, np.flatnonzero(np.isin(names, self.small)))
            found.append(np.where(is_small, UNKNOWN, codes))
        if each := self.intersections:
            joined = intersect({at: given[self.members[at].column] for at in each.crossed})
            found.append(pd.Index(each.names).get_indexer(joined))
        return found

    def proba(self, rows: EncodedRows) -> list[np.ndarray]:
        """P(s | x) in each grouping, with the intersections last."""
        groups = [each.model.proba(rows) for each in self.members]
        if (each := self.intersections) and each.model.scorer:
            guess = each.guess(groups, len(each.model.scorer.intercepts))
            groups.append(each.model.proba(rows, guess))
        return groups

    def by_term(
        self,
        proba: Sequence[np.ndarray],
        outcome: np.ndarray,
        codes: np.ndarray | None = None,
        read: Sequence[int] = (),
    ) -> list[np.ndarray]:
        """(rows, terms, groups) in each grouping, taking the columns `read` from `codes`."""
        groups = []
        for each, own in zip(self.members, proba, strict=False):
            groups.append(each.model.by_term(own, outcome))
            if codes is not None and each.column in read:
                known = one_hot(each.recode[codes[:, each.column]], len(each.names))
                groups[-1] = np.broadcast_to(known.astype(float)[:, None, :], groups[-1].shape)
        if (both := self.intersections) and read:
            groups.append(both.product(groups))
        elif both:
            groups.append(both.model.by_term(proba[-1], outcome)[:, :, : len(both.names)])
        return groups

    def terms(self, read: Sequence[int] = ()) -> tuple[list[str], list[str]]:
        """Each group's name, and the form of its term for `Rule.describe`."""
        names, forms, estimated = [], [], "P({group} | features{outcome})"
        for each in self.members:
            column, is_read = self.columns[each.column], each.column in read
            subject = column if len(self.columns) > 1 else "group"
            for name in each.names:
                names.append(
                    f"{subject} is {name}" if is_read else label(column, name, len(self.columns))
                )
                forms.append("[{group}]" if is_read else estimated)
        if both := self.intersections:
            for parts in both.parts:
                starts = np.cumsum([0, *(len(each.names) for each in self.members)])
                at = starts[both.crossed] + parts
                if read:
                    shown = [forms[i].format(group=names[i], outcome="") for i in at]
                    names.append(" * ".join(shown))
                else:
                    names.append(" & ".join(names[i] for i in at))
                forms.append("{group}" if read else estimated)
        return names, forms

    def _columns(self, sensitive_features: Any) -> list[pd.Series]:
        if self.is_joined:
            return [intersect(sensitive_features)]
        given = sensitive_columns(sensitive_features)
        if set(self.columns) <= set(given):
            return [given[name] for name in self.columns]
        if len(given) == 1 < self.passed:  # perhaps "a & b", as `groups_` spells them
            parts = next(iter(given.values())).astype("str").str.split(INTERSECTION, expand=True)
            if parts.shape[1] == self.passed:
                labels = [dict(zip(book.names, book.labels, strict=True)) for book in self.books]
                return [parts[at].astype(object).replace(labels[at]) for at in parts]
        if len(given) not in (self.passed, len(self.columns)):
            raise InputError(
                "sensitive_features has the columns {given}, but the fit had {fitted}. Pass those, "
                "with a blank where a value is unknown.",
                code="other_sensitive_columns",
                given=list(given),
                fitted=self.columns,
            )
        return list(given.values())


def label(column: str, name: str, columns: int) -> str:
    """A group's name, with its column's where there are several."""
    return f"{column}={name}" if columns > 1 else name


def side_by_side(groups: Sequence[np.ndarray], outcome: np.ndarray, content: np.ndarray) -> Scores:
    """The `Scores` of all groupings together."""
    joined = np.concatenate(groups, axis=2) if groups else np.zeros((len(outcome), 1, 0))
    return Scores(outcome, joined, content)
