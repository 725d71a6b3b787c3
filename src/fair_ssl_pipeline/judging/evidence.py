"""What one sensitive column shows. Each estimate is made when it is first asked for."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fair_ssl_pipeline.core.frequency import tally
from fair_ssl_pipeline.core.intervals import FOUR_FIFTHS, MIN_SHOWN, UNDEFINED, Gap, Rate, Tails
from fair_ssl_pipeline.core.measure import Measure
from fair_ssl_pipeline.core.requirement import BASES, Estimate, Finding, Requirement, is_pass
from fair_ssl_pipeline.judging.assumptions import (
    BY_DECISION,
    BY_FEATURES,
    CALIBRATED,
    LIKE_THE_KNOWN,
    LIKE_THE_REST,
    Assumption,
    sentence,
)
from fair_ssl_pipeline.judging.bounds import bounded_rate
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
    among: np.ndarray | None = None  # the groups to estimate, if they are not the judged ones

    @cached_property
    def groups(self) -> np.ndarray:
        """Positions of the judged groups."""
        if self.among is not None:
            return self.among
        return self.requirement.judged_groups(self.grouping.counts)

    @cached_property
    def has_blanks(self) -> bool:
        """Whether any decided row lacks its group, or an outcome that the constraint needs."""
        blank_outcomes = (self.grouping.decisions.y == UNKNOWN).any()
        return bool(
            self.grouping.blank.any() or (self.requirement.needs_outcome and blank_outcomes)
        )

    @property
    def is_incomplete(self) -> bool:
        """Whether any row lacks a group, a needed outcome or a decision."""
        return self.has_blanks or self.grouping.with_undecided is not None

    @property
    def basis(self) -> str:
        """What the verdict on this column rests on."""
        return "proxy" if self.grouping.is_proxy else self.requirement.basis(self.has_blanks)

    @cached_property
    def finding(self) -> Finding:
        """The gap, the ratio and the verdict."""
        return self.finding_of(self.groups, self.tails)

    def finding_of(
        self, groups: np.ndarray, tails: Tails, requirement: Requirement | None = None
    ) -> Finding:
        """The finding on the groups at any positions and at any level, with its assumption.

        `requirement` may set other limits. Judged groups reuse the estimates that were made.
        """
        if not np.isin(groups, self.groups).all():
            return replace(self, among=np.sort(groups)).finding_of(groups, tails, requirement)
        limits = requirement or self.requirement
        by = partial(self._by, at=np.searchsorted(self.groups, groups), tails=tails, limits=limits)
        found = by(self.basis)
        if self.is_constant or (is_pass(found.verdict) and len(self.undecided_groups)):
            return found._replace(verdict="inconclusive")
        if not self.assumptions and (found.verdict != "inconclusive" or self.basis == "observed"):
            return found
        if self.grouping.is_proxy:
            return found.assuming(sentence(self.assumptions))
        bounds = by("bounds")
        if bounds.verdict != "inconclusive":
            if found.verdict == bounds.verdict:
                return found
            return found._replace(
                gap=bounds.gap._replace(value=found.gap.value),
                ratio=bounds.ratio._replace(value=found.ratio.value),
                verdict=bounds.verdict,
            )
        if found.verdict == "inconclusive" and self.basis == "both" and self._lacks_overlap:
            # The known rows may speak only if the rest, at their worst, would not contradict them.
            known, adjusted = by("observed"), by("adjusted")
            at_worst = (Gap(*[each.value] * 3) for each in (adjusted.gap, adjusted.ratio))
            if known.verdict == limits.verdict(*at_worst) == "fail":
                return known.assuming(self.on_known_rows)
        return found.assuming(sentence(self.assumptions)) if self.assumptions else found

    @property
    def on_known_rows(self) -> str:
        """What a verdict on the known rows alone assumes."""
        like_known = (Assumption(LIKE_THE_KNOWN, each) for each in self._blank_values)
        return sentence([*like_known, *self._of_undecided])

    def by(self, basis: str) -> Finding:
        """The finding on one of `BASES`, or by one estimate, as if its assumption were true."""
        return self._by(basis, np.arange(len(self.groups)), self.tails, self.requirement)

    def _by(self, basis: str, at: np.ndarray, tails: Tails, limits: Requirement) -> Finding:
        estimates = [
            {measure: rate.take(at) for measure, rate in self.estimate(name).items()}
            for name in BASES.get(basis, (basis,))
        ]
        found = limits.finding(estimates, tails, basis)
        if basis == "bounds" and found.verdict == "pass":
            may_hide_a_ratio = limits.has_ratio_veto and found.ratio.value < FOUR_FIFTHS
            if may_hide_a_ratio or self._may_hide_a_group:
                found = found._replace(verdict="inconclusive")
        # A ratio changes with the label that is counted; a gap does not.
        return found if self.grouping.decisions.is_favourable else found._replace(ratio=UNDEFINED)

    @cached_property
    def is_constant(self) -> bool:
        """Whether everybody got the same decision, which shows nothing of how they are made."""
        decided = self.grouping.decisions.decided
        return bool((decided == decided[:1]).all())

    @cached_property
    def assumptions(self) -> list[Assumption]:
        """What the estimates behind `basis` need, and the user has not stated."""
        grouping = self.grouping
        if grouping.is_proxy:
            lacking = ["probabilities"] if grouping.blank.any() else []
            lacking += ["an outcome"] if self._has_blank_outcomes else []
            lacking += ["a decision"] if grouping.with_undecided else []
            like_the_rest = (Assumption(LIKE_THE_REST, each) for each in lacking)
            return [Assumption(CALIBRATED, grouping.name), *like_the_rest]
        if self.requirement.blanks != "unknown":
            return self._of_undecided
        causes = BY_DECISION if self.features.X is None else BY_FEATURES
        return [*(Assumption(causes, each) for each in self._blank_values), *self._of_undecided]

    @property
    def _has_blank_outcomes(self) -> bool:
        is_needed = any(each.needs_outcome for each in self.requirement.limited_measures)
        return is_needed and bool((self.grouping.decisions.y == UNKNOWN).any())

    @property
    def _blank_values(self) -> list[str]:
        values = [self.grouping.name] if self.grouping.blank.any() else []
        return [*values, "the outcome"] if self._has_blank_outcomes else values

    @property
    def _of_undecided(self) -> list[Assumption]:
        """Rows without a decision are left out, which is wrong if they follow the features."""
        blanks = self.requirement.blanks
        is_stated = blanks == "group" or (blanks != "unknown" and self.features.X is None)
        if is_stated or not self.grouping.with_undecided:
            return []
        return [Assumption(LIKE_THE_REST, "a decision")]

    @cached_property
    def _sizes(self) -> np.ndarray:
        """The rows of each group and then the blanks, with a decision or without."""
        rows = self.grouping.with_undecided or self.grouping
        as_decided = replace(rows.decisions, decided=np.zeros_like(rows.decisions.decided))
        return replace(rows, decisions=as_decided).counts.sum(axis=(1, 2))

    @cached_property
    def undecided_groups(self) -> np.ndarray:
        """Positions of the groups that are large enough to judge, but have too few decisions."""
        if not self.grouping.with_undecided:
            return np.zeros(0, dtype=int)
        large = np.flatnonzero(self._sizes[:-1] >= self.requirement.min_group_size)
        return np.setdiff1d(large, self.groups)

    @property
    def _may_hide_a_group(self) -> bool:
        """Whether the blank rows could make a small group large enough to judge."""
        small, blank = np.delete(self._sizes[:-1], self.groups), self._sizes[-1]
        return bool((small[small > 0] + blank >= self.requirement.min_group_size).any())

    @property
    def _lacks_overlap(self) -> bool:
        return any(each.worst_case.any() for each in self.adjusted.values())

    def estimate(self, name: str) -> Estimate:
        """The judged groups' rates by one of the estimates in `BASES`, or their "bounds"."""
        if name == "observed" or len(self.groups) < 2:
            return self._observed
        if name == "bounds":
            return self._bounds if self.is_incomplete else self._observed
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
    def _bounds(self) -> dict[Measure, Rate]:
        size = self.requirement.min_group_size
        return {
            measure: bounded_rate(self.grouping, self.groups, measure, known, size)
            for measure, known in self._observed.items()
        }

    @cached_property
    def _proxy(self) -> dict[Measure, ProxyRates]:
        measures = self.requirement.estimated_measures
        return proxy_rates(self.grouping, self.groups, measures, self.features)

    @cached_property
    def _without_tiny_groups(self) -> tuple[GroupedDecisions, Features]:
        """Leave out withheld groups or blanks so few that all rows' rates would show them."""
        sizes = self.grouping.counts.sum(axis=(1, 2))
        is_tiny = (sizes > 0) & (sizes < min(MIN_SHOWN, self.requirement.min_group_size))
        if sizes[:-1] @ is_tiny[:-1] >= MIN_SHOWN:
            is_tiny[:-1] = False
        if not is_tiny.any():
            return self.grouping, self.features
        rows = np.flatnonzero(~is_tiny[self.grouping.s])
        return self.grouping.take(rows), self.features.take(rows)
