"""The like-for-like verdict: each column's widest pair, and what vetoes a pass beside them.

The vetoes share one Bonferroni budget, as those of a raw audit do.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fair_ssl_pipeline.core.intervals import FOUR_FIFTHS, Tails, pairs_of
from fair_ssl_pipeline.core.metrics import ratio
from fair_ssl_pipeline.core.requirement import Finding, Requirement, verdict_rank
from fair_ssl_pipeline.errors import InputError, Setting
from fair_ssl_pipeline.judging.alike.comparison import LikeForLike, Likeness
from fair_ssl_pipeline.judging.assumptions import sentence
from fair_ssl_pipeline.judging.coded import GroupedDecisions
from fair_ssl_pipeline.judging.evidence import ColumnEvidence
from fair_ssl_pipeline.judging.vetoes import (
    MAX_OF_A_KIND,
    GroupSets,
    intersections,
    merged,
    small_groups,
    vetoed,
)

MAX_CONTROLLED_GROUPS = 20  # Each pair has models of its own.


class AlikeVeto(NamedTuple):
    """Two groups whose difference among like people rules out a pass."""

    kind: str  # "stratum", or one of `Veto`'s
    verdict: str
    assumption: str | None
    column: str
    higher: str
    lower: str
    requirement: Requirement  # that they break
    stratum: int | None = None


@dataclass(frozen=True, eq=False)
class AlikeJudgement:
    """The judged columns among like people. With nothing held equal, that is for amounts alone."""

    evidence: Sequence[ColumnEvidence]
    columns: Sequence[GroupedDecisions]
    likeness: Likeness
    cutoffs: int

    def __post_init__(self) -> None:
        for each in self.evidence if self.likeness.controls else ():
            if len(each.groups) > MAX_CONTROLLED_GROUPS:
                raise InputError(
                    "With controls, a column may have {most} groups to judge, and {column!r} has "
                    "{count}. Merge some, or raise {setting.name}.",
                    code="too_many_controlled_groups",
                    most=MAX_CONTROLLED_GROUPS,
                    column=each.grouping.name,
                    count=len(each.groups),
                    setting=Setting("min_group_size"),
                )

    @property
    def requirement(self) -> Requirement:
        """What every column answers to."""
        return self.evidence[0].requirement

    @cached_property
    def comparisons(self) -> list[LikeForLike]:
        """One for each judged column."""
        return [LikeForLike(each, self.likeness) for each in self.evidence]

    def of_column(self, comparison: LikeForLike) -> Finding:
        """A column's finding, with the vetoes in its own groups."""
        own = [each for each in self.vetoes if each.column == comparison.raw.grouping.name]
        return vetoed(comparison.finding, own)

    @cached_property
    def finding(self) -> Finding:
        """The gap, the ratio and the final verdict."""
        found = self.requirement.overall([each.finding for each in self.comparisons])
        if found.verdict == "conditional_pass":
            found = found.assuming(sentence(a for each in self.comparisons for a in each.assumed))
        return vetoed(found, self.vetoes)

    @cached_property
    def _sets(self) -> list[list[GroupSets]]:
        small = [each for column in self.evidence for each in small_groups(column)]
        return list(filter(None, [small, [*intersections(self.columns, self.requirement)]]))

    def _tails(self, comparisons: int) -> Tails:
        requirement = self.requirement
        kinds = len(self._sets) + requirement.has_ratio_veto + (self.likeness.strata is not None)
        tail = (1 - requirement.confidence) / 2
        return Tails(tail / max(kinds, 1) / self.cutoffs / max(comparisons - 1, 1), tail)

    @cached_property
    def strata_tails(self) -> Tails:
        """The error of each comparison inside a stratum."""
        return self._tails(2 * sum(each.compared_in_strata for each in self.comparisons))

    @cached_property
    def vetoes(self) -> list[AlikeVeto]:
        """The strongest first."""
        found = [veto for each in self.comparisons for veto in self._of_strata(each)]
        if all(each.finding.verdict != "fail" for each in self.comparisons):
            found += [veto for each in self.comparisons for veto in self._of_ratio(each)]
            found += [veto for kind in self._sets for veto in self._of_sets(kind)]
        return sorted(found, key=lambda each: -verdict_rank(each.verdict, each.assumption))

    def _of_strata(self, comparison: LikeForLike) -> Iterator[AlikeVeto]:
        if self.likeness.strata is None:
            return
        raw, strata = comparison.raw, comparison.strata(self.strata_tails)
        assumption = sentence(comparison.assumptions) if comparison.assumptions else None
        failing = np.flatnonzero(strata.verdicts == "fail")
        for at in failing[np.argsort(-strata.excess[failing])][:MAX_OF_A_KIND]:
            higher, lower = (raw.grouping.groups[each] for each in strata.pairs[at])
            column = raw.grouping.name
            yield AlikeVeto(
                "stratum", "fail", assumption, column, higher, lower, raw.requirement, int(at)
            )

    def _of_ratio(self, comparison: LikeForLike) -> Iterator[AlikeVeto]:
        """The ratio among like people. The raw one vetoes nothing here."""
        raw = comparison.raw
        if not (self.requirement.has_ratio_veto and raw.grouping.decisions.is_favourable):
            return
        tails = self._tails(2 * sum(len(each.questions) for each in self.comparisons) + 1)
        by_ratio = replace(self.requirement, max_gap=None, min_ratio=FOUR_FIFTHS)
        for question in comparison.questions:
            shown = [comparison.by((each,), [question], tails) for each in comparison.estimates]
            if any(each.ratio.value < FOUR_FIFTHS and each.ratio.upper < 1 for each in shown):
                found = comparison.finding_of([question], tails, by_ratio)
                names = [raw.grouping.groups[at] for at in comparison.higher_first(question)]
                yield _veto("ratio", found, raw.grouping.name, names, by_ratio)

    def _of_sets(self, kind: list[GroupSets]) -> Iterator[AlikeVeto]:
        """The raw figures pick a few pairs, and each is then compared among like people."""
        tails = self._tails(sum(each.size for each in kind))
        picked = sorted(((*self._clearest(each), each) for each in kind), key=lambda e: -e[0])
        for _, pair, sets in picked[:MAX_OF_A_KIND]:
            both = merged(sets.grouping, *(sets.sets[at] for at in pair))
            beside = self.evidence[0]
            raw = replace(beside, grouping=both, requirement=sets.requirement, among=np.arange(2))
            comparison = LikeForLike(raw, self.likeness)
            questions = comparison.questions
            if (found := comparison.finding_of(questions, tails)).verdict == "fail":
                widest = max(questions, key=comparison.size_of)
                names = [sets.name(pair[at]) for at in comparison.higher_first(widest)]
                yield _veto(sets.kind, found, both.name, names, sets.requirement)

    def _clearest(self, sets: GroupSets) -> tuple[float, tuple[int, int]]:
        """The pair whose raw means differ by the most standard errors, and by how many."""
        grouping, decisions = sets.grouping, sets.grouping.decisions
        values = decisions.decided if self.likeness.amounts is None else self.likeness.amounts
        parts = np.array([decisions.weights, decisions.weights * values])
        if grouping.is_proxy:
            sums = parts @ grouping.membership[:-1].T
        else:
            size = len(grouping.groups) + 1
            sums = np.array([np.bincount(grouping.s + 1, each, size)[1:] for each in parts])
        rows, totals = np.transpose([sums[:, each].sum(axis=1) for each in sets.sets])
        i, j = (each[: sets.pairs] for each in pairs_of(len(rows)))
        means = ratio(totals, rows)
        z = np.nan_to_num(
            abs(means[i] - means[j]) * np.sqrt(rows[i] * rows[j] / (rows[i] + rows[j]))
        )
        return z.max(), (int(i[z.argmax()]), int(j[z.argmax()]))


def _veto(
    kind: str, found: Finding, column: str, names: list[str], requirement: Requirement
) -> AlikeVeto:
    is_fail = found.verdict == "fail"
    verdict, assumption = ("fail", found.assumption) if is_fail else ("inconclusive", None)
    return AlikeVeto(kind, verdict, assumption, column, names[0], names[1], requirement)
