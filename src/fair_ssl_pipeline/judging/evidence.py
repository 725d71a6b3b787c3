"""What one sensitive column shows. Each estimate is made when it is first asked for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fair_ssl_pipeline.core.intervals import MIN_SHOWN, UNDEFINED, Rate, Tails
from fair_ssl_pipeline.core.requirement import BASES, Estimate, Finding, Requirement
from fair_ssl_pipeline.judging.coded import Grouping
from fair_ssl_pipeline.judging.estimates import Adjusted, adjusted_rates, observed_rate, proxy_rates
from fair_ssl_pipeline.judging.nuisance import Features
from fair_ssl_pipeline.sample import UNKNOWN


@dataclass(frozen=True, eq=False)
class ColumnEvidence:
    """One column's rows, with the requirement and the share of the error that they answer to."""

    grouping: Grouping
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
        found = self.requirement.judge(estimates, self.tails, basis)
        # A ratio changes with the label that is counted; a gap does not.
        return found if self.grouping.decisions.is_favourable else found._replace(ratio=UNDEFINED)

    def estimate(self, name: str) -> Estimate:
        """The judged groups' rates by one of the estimates in `BASES`."""
        if name == "observed" or len(self.groups) < 2:
            return self._observed
        if name == "adjusted":
            rates = self._observed | {name: each.rate for name, each in self.adjusted.items()}
        else:
            at = BASES["proxy"].index(name)
            rates = {name: each[:2][at] for name, each in self._proxy.items()}
        size = self.requirement.min_group_size
        return {name: rate.withheld(size, self.rows(name)) for name, rate in rates.items()}

    def rows(self, name: str) -> np.ndarray:
        """How many known rows each judged group has for one rate."""
        return Rate.from_counts(self.grouping.counts, name).rows[self.groups]

    @cached_property
    def adjusted(self) -> dict[str, Adjusted]:
        """Each rate that blanks touch, on all rows."""
        if not self.has_blanks or len(self.groups) < 2 or self.grouping.is_proxy:
            return {}
        grouping, features = self._without_lone_people
        wanted = [self.requirement.selection_rates] if grouping.blank.any() else []
        if self.requirement.needs_outcome:
            wanted.append(self.requirement.rate_names)
        return {
            name: each
            for names in wanted
            for name, each in adjusted_rates(grouping, self.groups, names, features).items()
        }

    @property
    def unasked(self) -> np.ndarray:
        """The decisions of the rows that enter a limited rate at their worst case."""
        decisions = (self._without_lone_people[0] if self.adjusted else self.grouping).decisions
        masks = {name: each.unasked for name, each in self.adjusted.items()}
        if self.grouping.is_proxy and len(self.groups) > 1:
            masks = {name: each[2] for name, each in self._proxy.items()}
        limited = [masks[name] for name in self.requirement.limited_rates if name in masks]
        return decisions.decided[np.flatnonzero(np.any(limited, axis=0))]

    @cached_property
    def _observed(self) -> dict[str, Rate]:
        grouping, size = self.grouping, self.requirement.min_group_size
        names = self.requirement.estimated_rates
        return {name: observed_rate(grouping, name, size).take(self.groups) for name in names}

    @cached_property
    def _proxy(self) -> dict[str, tuple[Rate, Rate, np.ndarray]]:
        names = self.requirement.estimated_rates
        return proxy_rates(self.grouping, self.groups, names, self.features)

    @cached_property
    def _without_lone_people(self) -> tuple[Grouping, Features]:
        """Leave out the withheld groups if they are so few that all rows' rates would show them."""
        sizes = self.grouping.counts[:-1].sum(axis=(1, 2))
        withheld = np.flatnonzero(sizes < min(MIN_SHOWN, self.requirement.min_group_size))
        if not 0 < sizes[withheld].sum() < MIN_SHOWN:
            return self.grouping, self.features
        rows = np.flatnonzero(~np.isin(self.grouping.s, withheld))
        return self.grouping.take(rows), self.features.take(rows)
