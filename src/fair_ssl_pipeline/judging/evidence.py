"""What one sensitive column shows. Each estimate is made when it is first asked for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fair_ssl_pipeline.core.frequency import tally
from fair_ssl_pipeline.core.intervals import MIN_SHOWN, UNDEFINED, Rate, Tails
from fair_ssl_pipeline.core.measure import Measure
from fair_ssl_pipeline.core.requirement import BASES, Estimate, Finding, Requirement
from fair_ssl_pipeline.judging.coded import GroupedDecisions
from fair_ssl_pipeline.judging.estimates import (
    Adjusted,
    ProxyRates,
    adjusted_rates,
    observed_rate,
    proxy_rates,
)
from fair_ssl_pipeline.judging.nuisance import Features, Folds
from fair_ssl_pipeline.sample import UNKNOWN


@dataclass(frozen=True, eq=False)
class ColumnEvidence:
    """One column's rows, with the requirement and the share of the error that they answer to."""

    grouping: GroupedDecisions
    requirement: Requirement
    tails: Tails
    features: Features

    @cached_property
    def groups(self) -> np.ndarray:
        """Positions of the judged groups."""
        return self.requirement.judged_groups(self.grouping.counts)

    @cached_property
    def has_blanks(self) -> bool:
        """Whether any row lacks a value that the limited rates need."""
        blank_outcomes = (self.grouping.decisions.y == UNKNOWN).any()
        return bool(
            self.grouping.blank.any() or (self.requirement.needs_outcome and blank_outcomes)
        )

    @property
    def basis(self) -> str:
        """What the verdict on this column rests on."""
        return "proxy" if self.grouping.is_proxy else self.requirement.basis(self.has_blanks)

    @cached_property
    def finding(self) -> Finding:
        """The gap, the ratio and the verdict."""
        return self.by(self.basis)

    def by(self, basis: str) -> Finding:
        """The finding on one of `BASES`, or by one estimate."""
        estimates = [self.estimate(name) for name in BASES.get(basis, (basis,))]
        found = self.requirement.finding(estimates, self.tails, basis)
        # A ratio changes with the label that is counted; a gap does not.
        return found if self.grouping.decisions.is_favourable else found._replace(ratio=UNDEFINED)

    def estimate(self, name: str) -> Estimate:
        """The judged groups' rates by one of the estimates in `BASES`."""
        if name == "observed" or len(self.groups) < 2:
            return self._observed
        if name == "adjusted":
            rates = self._observed | {measure: each.rate for measure, each in self.adjusted.items()}
        else:
            rates = {measure: getattr(each, name) for measure, each in self._proxy.items()}
        size = self.requirement.min_group_size
        return {measure: rate.withheld(size, self.rows(measure)) for measure, rate in rates.items()}

    def rows(self, measure: Measure) -> np.ndarray:
        """How many known rows each judged group has for one rate."""
        return Rate.from_counts(self.grouping.counts, measure).rows[self.groups]

    @cached_property
    def adjusted(self) -> dict[Measure, Adjusted]:
        """Each rate that blanks touch, on all rows."""
        if not self.has_blanks or len(self.groups) < 2 or self.grouping.is_proxy:
            return {}
        grouping, features = self._without_tiny_groups
        measures = self.requirement.estimated_measures
        found: dict[Measure, Adjusted] = {}
        if grouping.blank.any():
            by_decision = [each for each in measures if not each.needs_outcome]
            found |= adjusted_rates(grouping, self.groups, by_decision, features)
        if by_outcome := [each for each in measures if each.needs_outcome]:
            found |= adjusted_rates(grouping, self.groups, by_outcome, features)
        return found

    @property
    def worst_case_decisions(self) -> np.ndarray:
        """For each decision, how many rows enter a limited rate at their worst case."""
        decisions = (self._without_tiny_groups[0] if self.adjusted else self.grouping).decisions
        rates = self._proxy if self.grouping.is_proxy and len(self.groups) > 1 else self.adjusted
        masks = [rates[m].worst_case for m in self.requirement.limited_measures if m in rates]
        if not np.any(masks):
            return np.zeros(decisions.size, dtype=int)
        marked = Folds.of(decisions).decisions.take(np.any(masks, axis=0))
        return tally(marked.decided, marked.frequency, marked.size)

    @cached_property
    def _observed(self) -> dict[Measure, Rate]:
        size = self.requirement.min_group_size
        return {
            measure: observed_rate(self.grouping, measure, size).take(self.groups)
            for measure in self.requirement.estimated_measures
        }

    @cached_property
    def _proxy(self) -> dict[Measure, ProxyRates]:
        measures = self.requirement.estimated_measures
        return proxy_rates(self.grouping, self.groups, measures, self.features)

    @cached_property
    def _without_tiny_groups(self) -> tuple[GroupedDecisions, Features]:
        """Leave out the withheld groups if they are so few that all rows' rates would show them."""
        sizes = self.grouping.counts[:-1].sum(axis=(1, 2))
        withheld = np.flatnonzero(sizes < min(MIN_SHOWN, self.requirement.min_group_size))
        if not 0 < sizes[withheld].sum() < MIN_SHOWN:
            return self.grouping, self.features
        rows = np.flatnonzero(~np.isin(self.grouping.s, withheld))
        return self.grouping.take(rows), self.features.take(rows)
