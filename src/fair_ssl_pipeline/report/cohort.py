"""Some of the audited rows, and a share, a mean or an AUC over them with its interval."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypedDict

import numpy as np
from scipy.special import ndtri

from fair_ssl_pipeline.core.frequency import total
from fair_ssl_pipeline.core.intervals import Rate
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.judging.coded import ALL_OUTCOMES, Decisions, GroupedDecisions
from fair_ssl_pipeline.judging.estimates import (
    by_person,
    for_squares,
    linear_rate,
    regressors,
    weighted_rate,
)
from fair_ssl_pipeline.judging.figures import UNKNOWN_GROUP
from fair_ssl_pipeline.judging.privacy import fewest_named, pooled
from fair_ssl_pipeline.sample import UNKNOWN


class IntervalEstimate(TypedDict):
    """An estimate and its confidence interval. None stands in for one that is withheld."""

    value: float
    interval: list[float]


def _estimate_of(rate: Rate, tail: float) -> IntervalEstimate:
    """The first of these rates."""
    lower, upper = rate.limits(tail)
    return IntervalEstimate(value=float(rate.value[0]), interval=[float(lower[0]), float(upper[0])])


@dataclass(frozen=True, eq=False)
class Cohort:
    """Every array that its methods take has a value for each audited row, in it or not."""

    decisions: Decisions
    requirement: Requirement
    at: np.ndarray  # the positions of its rows
    membership: np.ndarray | None = None  # each audited row's probability of belonging, if unsure
    regressors: np.ndarray | None = None  # then `linear_rate`'s probabilities, with its own first
    is_withheld: bool = False  # so that the figures of a smaller cohort cannot be worked out
    withheld_outcomes: tuple[int, ...] = ()  # the same, for figures on the rows of these outcomes

    @classmethod
    def of(cls, decisions: Decisions, requirement: Requirement) -> Self:
        """All rows."""
        return cls(decisions, requirement, np.arange(len(decisions.y)))

    def where(self, mask: np.ndarray) -> Self:
        """Those of its rows that the mask marks."""
        return replace(self, at=self.at[mask[self.at]])

    def with_outcome(self, outcome: int) -> Self:
        """Those of its rows that have this outcome."""
        own = self.where(self.decisions.y == outcome)
        return replace(own, is_withheld=self.is_withheld or outcome in self.withheld_outcomes)

    @cached_property
    def labeled(self) -> Self:
        """Those of its rows that have an outcome."""
        own = self.where(self.decisions.y != UNKNOWN)
        return replace(own, is_withheld=self.is_withheld or bool(self.withheld_outcomes))

    @cached_property
    def rows(self) -> int:
        """How many rows it has; with probabilities, the expected number."""
        if self.membership is None:
            return len(self.at) if self._frequency is None else int(self._frequency.sum())
        shares = self.membership[self.at]
        return round(shares.sum() if self._frequency is None else shares @ self._frequency)

    @cached_property
    def _frequency(self) -> np.ndarray | None:
        return None if self.decisions.frequency is None else self.decisions.frequency[self.at]

    @cached_property
    def weights(self) -> np.ndarray:
        """How much each of its rows counts."""
        own = self.decisions.weights[self.at]
        return own if self.membership is None else own * self.membership[self.at]

    @property
    def is_shown(self) -> bool:
        """Whether it has the rows to show a figure."""
        return self.rows >= fewest_named(self.requirement) and not self.is_withheld

    @property
    def tail(self) -> float:
        """How often each limit of an interval may be wrong."""
        return (1 - self.requirement.confidence) / 2

    def share(self, mask: np.ndarray) -> IntervalEstimate | None:
        """The share of its rows that the mask marks, with the audit's own interval."""
        if not self.is_shown:
            return None
        given, hits = self.decisions, mask[self.at]
        if self.regressors is not None:
            is_own = np.bincount(self.at, minlength=len(mask))
            rate = linear_rate(self.regressors, is_own, replace(given, decided=mask))
            return _estimate_of(rate, self.tail) if rate.rows[0] else None
        if given.weight is None and given.clusters is None:
            rate = Rate(np.array([total(hits, self._frequency)]), np.array([self.rows]))
            return _estimate_of(rate, self.tail)
        part = replace(given.take(self.at), decided=hits.astype(int))
        return _estimate_of(weighted_rate(np.ones((1, len(hits))), part), self.tail)

    def mean(self, values: np.ndarray, step: float = 1.0) -> IntervalEstimate | None:
        """The mean of some values, of which `step` is the largest size that one can have."""
        if not self.is_shown:
            return None
        share, own = self.weights / self.weights.sum(), values[self.at]
        value = float(share @ own)
        # Rows that all agree do not show that the next will, so one more is taken to differ.
        variance = self.variance(share * (own - value)) + (step * self.variance(share)) ** 2
        margin = self.margin(variance)
        return IntervalEstimate(value=value, interval=[value - margin, value + margin])

    def variance(self, influence: np.ndarray) -> float:
        """The variance of an estimate, from each row's influence on it, clustered by person."""
        own = self.decisions.take(self.at)
        people = for_squares(by_person(influence[None], own.clusters), own)[0]
        return float(people @ people)

    def margin(self, variance: float) -> float:
        """Half the width of a normal interval."""
        return float(-ndtri(self.tail) * np.sqrt(variance))


def _groups(everyone: Cohort, grouping: GroupedDecisions) -> list[tuple[dict[str, Any], Cohort]]:
    """Each group that has rows, named as the audit names it, then the rows with no group."""
    judged, found = everyone.requirement.judged_groups(grouping.counts), []
    size, membership = everyone.requirement.min_group_size, grouping.membership
    proba = regressors(grouping, size) if grouping.is_proxy else None
    for at, name in enumerate([*grouping.groups, UNKNOWN_GROUP]):
        is_blank = at == len(grouping.groups)
        if proba is None or is_blank:
            cohort = everyone.where(membership[at] > 0)
        else:
            cohort = replace(everyone, membership=membership[at], regressors=np.roll(proba, -at, 0))
        if grouping.withheld is not None:
            own = grouping.withheld[at]
            outcomes = tuple(np.flatnonzero(own[:ALL_OUTCOMES]).tolist())
            cohort = replace(
                cohort, is_withheld=bool(own[ALL_OUTCOMES]), withheld_outcomes=outcomes
            )
        status = "unknown" if is_blank else "judged" if at in judged else "too small"
        if cohort.rows:
            found.append(({"group": name, "status": status, "rows": cohort.rows}, cohort))
    return found


def for_each_group(
    everyone: Cohort, groupings: list[GroupedDecisions], figures: Callable[[Cohort], dict[str, Any]]
) -> list[dict[str, Any]]:
    """A table for each sensitive column, with the same figures for each of its groups."""
    return [
        {
            "name": grouping.name,
            "by_probability": grouping.is_proxy,
            "groups": pooled(label | figures(each) for label, each in _groups(everyone, grouping)),
        }
        for grouping in groupings
    ]


def _auc_and_influence(labeled: Cohort, score: np.ndarray) -> tuple[float, np.ndarray]:
    """The weighted AUC, and how far each row moves it (DeLong et al., 1988). A tie is half."""
    is_good = labeled.decisions.y[labeled.at] == 1
    rank = np.unique(score[labeled.at], return_inverse=True)[1]
    good, bad = (labeled.weights * side / (labeled.weights @ side) for side in (is_good, ~is_good))
    goods, bads = np.bincount(rank, good), np.bincount(rank, bad)
    beats, beaten_by = (bads.cumsum() - bads / 2)[rank], (1 - goods.cumsum() + goods / 2)[rank]
    value = float(np.clip(good @ beats, 0, 1))
    return value, good * (beats - value) + bad * (beaten_by - value)


def _variance_floor(labeled: Cohort) -> float | None:
    """The variance of one more person of each outcome, ranked at the wrong end; None if few.

    Without it, a few rows that happen to rank well would have almost no variance.
    """
    sides = [labeled.where(labeled.decisions.y == outcome) for outcome in (0, 1)]
    if not all(side.is_shown for side in sides):
        return None
    return sum(side.variance(side.weights / side.weights.sum()) ** 2 for side in sides) / 2


def auc(cohort: Cohort, score: np.ndarray) -> IntervalEstimate | None:
    """How often the score ranks a favourable outcome above an unfavourable one.

    Its limits are those of the binomial count that has the same variance.
    """
    labeled = cohort.labeled
    if (floor := _variance_floor(labeled)) is None:
        return None
    value, influence = _auc_and_influence(labeled, score)
    variance = labeled.variance(influence) + floor
    edge = min(np.sqrt(variance), 0.5)
    centre = np.clip(value, edge, 1 - edge)
    rows = np.array([centre * (1 - centre) / variance])
    return _estimate_of(Rate(value * rows, rows), labeled.tail)


def auc_gain(cohort: Cohort, score: np.ndarray, other: np.ndarray) -> IntervalEstimate | None:
    """The first score's AUC minus the other's, on the same labeled rows."""
    labeled = cohort.labeled
    if (floor := _variance_floor(labeled)) is None:
        return None
    (first, influence), (second, other_influence) = (
        _auc_and_influence(labeled, each) for each in (score, other)
    )
    gain, margin = (
        first - second,
        labeled.margin(labeled.variance(influence - other_influence) + floor),
    )
    return IntervalEstimate(value=gain, interval=[gain - margin, gain + margin])
