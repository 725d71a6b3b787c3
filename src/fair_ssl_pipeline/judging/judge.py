"""`judge`: the one route from decisions to a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from fair_ssl_pipeline.core.intervals import UNDEFINED, beyond_chance
from fair_ssl_pipeline.core.requirement import BASES, Finding, Requirement, is_pass, verdict_rank
from fair_ssl_pipeline.errors import InputError, Setting
from fair_ssl_pipeline.judging.alike.comparison import Likeness
from fair_ssl_pipeline.judging.alike.controls import Controls
from fair_ssl_pipeline.judging.alike.verdict import AlikeJudgement
from fair_ssl_pipeline.judging.assumptions import sentence
from fair_ssl_pipeline.judging.coded import ALL_OUTCOMES, Decisions, GroupedDecisions, intersection
from fair_ssl_pipeline.judging.estimates import linear_counts
from fair_ssl_pipeline.judging.evidence import ColumnEvidence
from fair_ssl_pipeline.judging.follow_up import FollowUp, stands_for
from fair_ssl_pipeline.judging.nuisance import Features
from fair_ssl_pipeline.judging.privacy import hide_groups
from fair_ssl_pipeline.judging.suppression import (
    Suppression,
    revealed_by_verdict,
    set_aside,
    suppress,
)
from fair_ssl_pipeline.judging.vetoes import Veto, find_vetoes, vetoed
from fair_ssl_pipeline.sample import MAX_GROUPS, UNKNOWN, Sample


def judge(
    sample: Sample,
    decisions: np.ndarray,
    requirement: Requirement,
    *,
    steady: bool = True,
    is_fitted_to_probabilities: bool = False,
    is_scored: bool = False,
    cutoffs: int = 1,
) -> "Judgement":
    """Judge a decision for each row, coded as `sample.y` is. The verdict is in `finding`.

    An UNKNOWN decision is a blank: its row can move the verdict, but is in no other figure.
    `steady` is False when the decisions pool those of several folds' models, and these disagree.
    `is_fitted_to_probabilities` says that the rule was trained on the sample's kind of them.
    `is_scored` says that its accuracy will be published, which `suppress` must allow for.
    `cutoffs` is how many of a score's cutoffs, or of a process's stages, share the error of a fail.
    """
    labels = sample.labels
    requirement = requirement.over(labels.names, labels.is_favourable, bool(labels.numbers))
    if requirement.n_classes != sample.n_classes:
        raise ValueError("The requirement and the sample have different classes.")
    if len(decisions) != len(sample):
        raise ValueError("Each row of the sample needs a decision, or UNKNOWN.")
    follow_up, drawn = FollowUp.of(sample, requirement), None
    if sample.chance is not None and follow_up.drawn:
        weighted = replace(sample, weight=sample.weight * stands_for(sample.chance), chance=None)
        options = {"is_fitted_to_probabilities": is_fitted_to_probabilities, "is_scored": is_scored}
        drawn = judge(weighted, decisions, requirement, **options, cutoffs=cutoffs)
    decided = Decisions.of(sample, decisions)
    columns = [
        hide_groups(GroupedDecisions.of(each, decided), requirement) for each in sample.columns
    ]
    if not sample.weight.all():
        # A row of no weight is no evidence, so it must not count toward a group's size.
        kept = np.flatnonzero(sample.weight)
        sample, decided = sample.take(kept), decided.take(kept)
        columns = [each.take(kept) for each in columns]
    if (decided.decided == UNKNOWN).any():
        kept = np.flatnonzero(decided.decided != UNKNOWN)
        sample, decided = sample.take(kept), decided.take(kept)
        columns = [each.decided_only() for each in columns]
    judged = (
        columns + _crossed(columns, requirement) if requirement.judge_intersections else columns
    )
    if requirement.judge_intersections and len(judged) == len(columns) > 1:
        raise InputError(
            "The sensitive columns have over {most} intersections, too many to judge. "
            "Merge rare values, or set {setting.name}=False.",
            code="too_many_intersections",
            most=MAX_GROUPS,
            setting=Setting("judge_intersections"),
        )
    flags = steady, is_fitted_to_probabilities, is_scored
    return _discreet(
        Judgement(
            sample, decided, columns, judged, requirement, *flags, 0, cutoffs, follow_up, drawn
        )
    )


def _discreet(whole: "Judgement") -> "Judgement":
    """Without the few rows that the verdict's own figures would reveal, unless they tip it."""
    found, requirement = whole, whole.requirement
    while revealed := revealed_by_verdict(found.judged, requirement):
        judged = [set_aside(each, revealed, requirement) for each in found.judged]
        rows = found.rows_set_aside + whole.decisions.rows(np.any(revealed, axis=0))
        columns = judged[: len(whole.columns)]
        found = replace(found, columns=columns, judged=judged, rows_set_aside=rows)
    if found is whole:
        return whole
    ranks = {verdict_rank(each.finding.verdict, each.finding.assumption) for each in (whole, found)}
    return found if len(ranks) == 1 else whole


def _crossed(columns: list[GroupedDecisions], requirement: Requirement) -> list[GroupedDecisions]:
    """The intersection of several columns, unless it has too many cells."""
    if len(columns) < 2 or (cells := intersection(columns)) is None:
        return []
    return [hide_groups(cells, requirement)]


def judge_cutoffs(
    sample: Sample, by_cutoff: Sequence[np.ndarray], requirement: Requirement
) -> tuple[int, "Judgement"]:
    """Judge a score's decisions at several cutoffs. Return the one that gives the verdict.

    A pass needs all of them to pass, and they share the error of a fail. Of those with the worst
    verdict, the one with the widest gap speaks for the score.
    """
    if requirement.has_ratio_veto:  # It is for decisions that were made, and a score makes none.
        requirement = replace(requirement, min_ratio=0)

    def judged(at: int, limits: Requirement) -> Judgement:
        return judge(sample, by_cutoff[at], limits, cutoffs=len(by_cutoff))

    def on_known_rows(at: int) -> tuple[int, float]:
        found = judged(at, replace(requirement, blanks="group")).finding
        width = -found.ratio.value if requirement.max_gap is None else found.gap.value
        return verdict_rank(found.verdict), np.nan_to_num(width, nan=-1.0)

    # The known rows need no model of the blanks, and point to the cutoff that is likely to fail.
    first, *others = sorted(range(len(by_cutoff)), key=on_known_rows, reverse=True)
    worst = first, judged(first, requirement)
    for at in others:
        if worst[1].finding.verdict == "fail":
            break
        worst = max(worst, (at, judged(at, requirement)), key=_rank_of_cutoff)
    return worst


def _rank_of_cutoff(cutoff: tuple[int, "Judgement"]) -> int:
    return verdict_rank(cutoff[1].finding.verdict, cutoff[1].finding.assumption)


@dataclass(frozen=True, eq=False)
class Judgement:
    """A verdict and its evidence. Each part is computed when it is first read.

    The verdict fits no model under `blanks="group"`, or when nothing is blank.
    """

    sample: Sample  # the rows that have a decision and any weight
    decisions: Decisions
    columns: list[GroupedDecisions]  # each sensitive column
    judged: list[
        GroupedDecisions
    ]  # those that the verdict rests on, perhaps with their intersection
    requirement: Requirement
    steady: bool
    is_fitted_to_probabilities: bool
    is_scored: bool
    rows_set_aside: int = 0  # moved to a rare group in every column, by `set_aside`
    cutoffs: int = 1
    follow_up: FollowUp | None = None
    drawn: "Judgement | None" = None  # on the follow-up's sample, if there is one

    @cached_property
    def finding(self) -> Finding:
        """The gap, the ratio and the final verdict."""
        return self.deciding._own_finding

    @cached_property
    def deciding(self) -> "Judgement":
        """The follow-up's sample, unless it is inconclusive and all rows give a fail or a pass.

        A conditional pass cannot step in: the sample was drawn to test its assumption.
        """
        if self.drawn is None:
            return self
        drawn = replace(self.drawn, steady=self.steady, follow_up=self.follow_up)
        is_open = drawn.finding.verdict == "inconclusive"
        return self if is_open and self._own_finding.verdict in ("pass", "fail") else drawn

    @cached_property
    def _own_finding(self) -> Finding:
        if self.alike:
            return self.alike.finding
        found = self._of_columns
        if not self.shows_ratio:
            found = found._replace(ratio=UNDEFINED)
        if self.is_pass_withheld:
            found = found._replace(verdict="inconclusive", assumption=None)
        return vetoed(found, self.vetoes)

    @cached_property
    def alike(self) -> AlikeJudgement | None:
        """What gives the verdict, where people are compared like for like or on amounts."""
        sample = self.sample
        if not len(sample) or all(
            e is None for e in (sample.strata, sample.controls, sample.amounts)
        ):
            return None
        controls = None if sample.controls is None else Controls(sample.controls, sample.counts)
        likeness = Likeness(sample.strata, controls, sample.amounts)
        return AlikeJudgement(self.evidence, self.columns, likeness, self.cutoffs)

    @property
    def raw(self) -> "Judgement":
        """The same decisions, with nothing held equal. For amounts, those are their quarters."""
        if not self.alike:
            return self
        sample, requirement = (
            replace(self.sample, strata=None, controls=None, amounts=None),
            self.requirement,
        )
        if self.sample.amounts is not None:
            kept = requirement.keywords
            kept.update(max_gap=1)
            del kept["absolute"]
            requirement = Requirement(**kept)
        return replace(self, sample=sample, requirement=requirement, drawn=None)

    @cached_property
    def vetoes(self) -> list[Veto]:
        """What rules out a pass beside the judged columns. After their fail, none is looked for."""
        if not len(self.sample) or self._of_columns.verdict == "fail":
            return []
        return find_vetoes(self.evidence, self.columns, self.cutoffs)

    @property
    def is_pass_withheld(self) -> bool:
        """Whether the rows give a pass that says nothing.

        Gaps of opposite signs in two folds cancel out. And a rule that was fitted to probabilities
        shares their errors, so they cannot check it.
        """
        is_circular = self.is_fitted_to_probabilities and self._of_columns.basis == "proxy"
        return (is_circular or not self.steady) and is_pass(self._of_columns.verdict)

    @cached_property
    def _of_columns(self) -> Finding:
        if not len(self.sample):
            return Finding(UNDEFINED, UNDEFINED, "inconclusive")
        found = self.requirement.overall([each.finding for each in self.evidence])
        if found.verdict != "conditional_pass":
            return found
        # One column can fail the whole, but a pass needs what every column assumes.
        conditional = [each for each in self.evidence if each.finding.assumption]
        return found.assuming(sentence(one for each in conditional for one in each.assumptions))

    @cached_property
    def is_estimate_over_limit(self) -> bool:
        """Whether the limit is more likely broken than met, allowing for the number of pairs."""
        if self.deciding is not self:
            return self.deciding.is_estimate_over_limit
        limits = self.requirement
        rates = [
            (measure, each.estimate(BASES[each.basis][0])[measure])
            for each in (self.evidence if len(self.sample) else ())
            for measure in limits.limited_measures
            if len(each.groups) > 1
        ]
        pairs = sum(math.comb(len(rate.rows), 2) for _, rate in rates)
        for measure, rate in rates:
            gap, ratio = beyond_chance(rate, pairs)
            if (
                limits.max_gap is not None
                and measure in limits.gap_measures
                and gap > limits.max_gap
            ):
                return True
            if measure in limits.selection_measures and ratio < (limits.min_ratio or 0):
                return True
        return False

    @property
    def undecided_rows(self) -> int:
        """How many rows have no decision."""
        whole = self.columns[0].with_undecided
        return whole.decisions.rows(whole.decisions.decided == UNKNOWN) if whole else 0

    @cached_property
    def shown(self) -> list[GroupedDecisions]:
        """The sensitive columns, then their intersection unless it has too many cells."""
        is_judged = self.requirement.judge_intersections
        return self.judged if is_judged else self.columns + _crossed(self.columns, self.requirement)

    @cached_property
    def suppression(self) -> Suppression:
        """What any output may show, decided once. It also covers each two of three columns."""
        known = [each for each in self.columns if not each.is_proxy]
        pairs = combinations(known, 2) if len(self.columns) > 2 else ()
        crossed = [each for pair in pairs for each in _crossed(list(pair), self.requirement)]
        tables = [*self.judged, *crossed, *self.shown[len(self.judged) :]]
        return suppress(tables, len(self.judged), self.requirement, is_scored=self.is_scored)

    def published(self, grouping: GroupedDecisions) -> GroupedDecisions:
        """One of `shown`, with the cells that are withheld."""
        return self.suppression.tables[grouping.name]

    def withholds(self, *, by_outcome: bool) -> bool:
        """Whether a judged group's selection rate is withheld, or else any rate by outcome."""
        cells = slice(ALL_OUTCOMES) if by_outcome else ALL_OUTCOMES
        masks = ((self.published(each.grouping).withheld, each.groups) for each in self.evidence)
        return any(mask is not None and mask[groups, cells].any() for mask, groups in masks)

    @cached_property
    def shows_ratio(self) -> bool:
        """A ratio that the verdict does not need could give back a withheld selection rate."""
        is_needed = self.requirement.selection_measures[0] in self.requirement.limited_measures
        return is_needed or not self.withholds(by_outcome=False)

    @cached_property
    def features(self) -> Features:
        """What the models of the blanks may see."""
        return Features(self.sample.X, self.sample.causes)

    @cached_property
    def evidence(self) -> list[ColumnEvidence]:
        """The estimates of each judged column. These columns share the error."""
        tails = self.requirement.tails([each.counts for each in self.judged])
        tails = tails._replace(lower=tails.lower / self.cutoffs)
        return [
            ColumnEvidence(each, self.requirement, tails, self.features) for each in self.judged
        ]

    @property
    def weighted_counts(self) -> list[np.ndarray]:
        """Weighted `metrics.count` of each judged column.

        Groups that are too small to judge count as blanks, if two others remain. Where
        probabilities stand in place of a group, the counts are the linear estimate's.
        """
        tables = []
        for column in self.judged:
            counts, large = column.weighted_counts, self.requirement.judged_groups(column.counts)
            if column.is_proxy:
                counts = linear_counts(column, self.requirement.min_group_size)
            rest = np.delete(counts, large, axis=0).sum(axis=0, keepdims=True)
            tables.append(counts if len(large) < 2 else np.concatenate([counts[large], rest]))
        return tables
