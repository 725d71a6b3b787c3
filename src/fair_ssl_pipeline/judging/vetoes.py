"""What a pass does not need can still veto it: small groups, intersections and a low ratio.

None of them has to be shown fair, so they cost a fair rule no rows. They share one Bonferroni
budget, as large as the judged columns' for a fail: equally among the three kinds that apply, and
within a kind among its comparisons.

The counts of the known rows pick the pair to look at. Only then is that pair judged as a column
is, with its weights, people and blanks, so an audit with no veto fits no further model.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice, product
from typing import Any, NamedTuple

import numpy as np

from fair_ssl_pipeline.core.intervals import (
    FOUR_FIFTHS,
    MIN_SHOWN,
    Gap,
    Rate,
    Tails,
    pair_gaps,
    pair_ratios,
    pairs_of,
)
from fair_ssl_pipeline.core.measure import SELECTION_RATE, Measure
from fair_ssl_pipeline.core.requirement import BASES, Estimate, Finding, Requirement, verdict_rank
from fair_ssl_pipeline.judging.coded import GroupedDecisions, intersection
from fair_ssl_pipeline.judging.evidence import ColumnEvidence
from fair_ssl_pipeline.judging.privacy import holders
from fair_ssl_pipeline.sample import MAX_GROUPS, UNKNOWN

POOLED = "(small groups)"
# Crossing more columns than this allows so wide a gap, in cells so small, that it seldom tells.
MAX_CROSSED = 3
MAX_COMPARED_CELLS = 300  # the largest of an intersection; the pairs grow with the square
MAX_OF_A_KIND = 5  # Each may cost a model of the blanks, and one is enough for the verdict.


class Veto(NamedTuple):
    """Two groups whose difference rules out a pass. Of small ones it holds no figure."""

    kind: str  # "ratio", "small_group", "pooled_groups" or "intersection"
    verdict: str  # "fail", or "inconclusive" when that is the best that the audit can then be
    assumption: str | None  # of a conditional fail
    column: str
    higher: str
    lower: str
    measure: Measure
    setting: str  # the limit that they break: "max_gap" or "min_ratio"
    limit: float  # wider than the user's, at an intersection
    ratio: Gap | None = None  # for the kind "ratio"
    counts_other_label: bool = False  # for a ratio, when nobody said which label is favourable
    estimate: str | None = None  # the one of `BASES` that shows it, if they do not all


def find_vetoes(
    evidence: Sequence[ColumnEvidence], columns: Sequence[GroupedDecisions], cutoffs: int = 1
) -> list[Veto]:
    """The vetoes beside the judged columns' `evidence`. `columns` are the sensitive ones.

    Several `cutoffs` of a score share the budget.
    """
    requirement = evidence[0].requirement
    by_ratio = [each for each in evidence if requirement.has_ratio_veto and len(each.groups) > 1]
    small = [each for column in evidence for each in small_groups(column)]
    cells = list(intersections(columns, requirement))
    kinds = sum(map(bool, (by_ratio, small, cells)))
    budget = (1 - requirement.confidence) / 2 / max(kinds, 1) / cutoffs
    found = [
        *_ratio_vetoes(by_ratio, budget),
        *_gap_vetoes(small, budget, evidence[0]),
        *_gap_vetoes(cells, budget, evidence[0]),
    ]
    # A pool says nothing new beside a group of it that is vetoed as strongly.
    alone = {(each.column, each.verdict) for each in found if each.kind == "small_group"}
    return [
        each
        for each in found
        if each.kind != "pooled_groups" or (each.column, each.verdict) not in alone
    ]


def vetoed(finding: Finding, vetoes: Iterable[Any]) -> Finding:
    """The same figures, with the worst of its own verdict and the vetoes'."""
    verdicts = [(finding.verdict, finding.assumption)]
    verdicts += [(each.verdict, each.assumption) for each in vetoes]
    verdict, assumption = max(verdicts, key=lambda each: verdict_rank(*each))
    return finding._replace(verdict=verdict, assumption=assumption)


@dataclass(frozen=True, eq=False)
class GroupSets:
    """Sets of one column's groups, to be held pair by pair to a requirement."""

    kind: str
    grouping: GroupedDecisions
    sets: list[list[int]]  # positions of groups
    pairs: int  # how many of `pairs_of` count; the first are those of the first set
    requirement: Requirement

    @property
    def size(self) -> int:
        """How many signed differences and ratios it tests."""
        requirement = self.requirement
        gaps = 0 if requirement.max_gap is None else len(requirement.gap_measures)
        ratios = len(requirement.selection_measures) if requirement.min_ratio else 0
        return 2 * self.pairs * (gaps + ratios)

    def counted_rates(self) -> Estimate:
        """Each set's weighted rate on its plain number of rows, which overstates the evidence."""
        tables = [
            np.array([table[each].sum(axis=0) for each in self.sets])
            for table in (self.grouping.counts, self.grouping.weighted_counts)
        ]
        rates = {}
        for measure in self.requirement.limited_measures:
            plain, weighted = (Rate.from_counts(table, measure) for table in tables)
            hits = np.nan_to_num(weighted.value) * plain.rows
            rates[measure] = Rate(hits, plain.rows).withheld(MIN_SHOWN)
        return rates

    def name(self, at: int) -> str:
        """What a report calls a set."""
        return POOLED if len(self.sets[at]) > 1 else self.grouping.groups[self.sets[at][0]]


def _people(grouping: GroupedDecisions) -> np.ndarray:
    """(groups,) how many people each has."""
    decisions = grouping.decisions
    if decisions.clusters is None or grouping.is_proxy:
        return grouping.counts[:-1].sum(axis=(1, 2))
    return holders(grouping.s, len(grouping.groups), decisions.clusters)


def small_groups(evidence: ColumnEvidence) -> Iterator[GroupSets]:
    """Each group that is too small to judge, and all of them pooled, against each judged one."""
    grouping, requirement = evidence.grouping, evidence.requirement
    judged = [[at] for at in evidence.groups.tolist()]
    if len(judged) in (0, len(grouping.groups)):
        return
    people = _people(grouping)
    small = np.setdiff1d(np.flatnonzero(people), evidence.groups)
    named, tiny = small[people[small] >= MIN_SHOWN], small[people[small] < MIN_SHOWN]
    for at in named.tolist():
        yield GroupSets("small_group", grouping, [[at], *judged], len(judged), requirement)
    # Beside the named groups' rates, a veto of the pool would tell of a few people's decisions.
    pool = small if people[tiny].sum() >= MIN_SHOWN else named
    if len(pool) > 1:
        sets = [pool.tolist(), *judged]
        yield GroupSets("pooled_groups", grouping, sets, len(judged), requirement)


def intersections(
    columns: Sequence[GroupedDecisions], requirement: Requirement
) -> Iterator[GroupSets]:
    """The cells of every few columns, and of all: a further column would blur a pair's cells."""
    if requirement.judge_intersections is False:
        return
    sizes = {*range(2, MAX_CROSSED + 1), len(columns)} - {1}
    if requirement.judge_intersections:
        sizes.discard(len(columns))
    max_gap, min_ratio = requirement.max_gap, requirement.min_ratio
    for size in sorted(sizes):
        # Gaps within the limit can add up to this much, and ratios multiply.
        added_up = replace(
            requirement,
            max_gap=max_gap and min(round(size * max_gap, 12), requirement.widest_gap),
            min_ratio=min_ratio and round(min_ratio**size, 12),
        )
        for crossed in combinations(columns, size):
            if (cells := intersection(crossed, MAX_GROUPS**2)) is None:
                continue
            people = _people(cells)
            largest = np.argsort(-people, kind="stable")[:MAX_COMPARED_CELLS]
            sets = [[at] for at in largest.tolist() if people[at] >= MIN_SHOWN]
            if pairs := len(sets) * (len(sets) - 1) // 2:
                yield GroupSets("intersection", cells, sets, pairs, added_up)


class _Breach(NamedTuple):
    """A pair of sets, and by how much its whole interval lies beyond a limit."""

    excess: float
    higher: int
    lower: int
    measure: Measure
    setting: str


def _worst_breach(rates: Estimate, pairs: int, requirement: Requirement, tails: Tails) -> _Breach:
    excesses = {}
    if (max_gap := requirement.max_gap) is not None:
        for each in requirement.gap_measures:
            excesses[each, "max_gap"] = pair_gaps(rates[each], tails)[:pairs, 1] - max_gap
    if min_ratio := requirement.min_ratio:
        for each in requirement.selection_measures:
            excesses[each, "min_ratio"] = min_ratio - pair_ratios(rates[each], tails)[:pairs, 2]
    (measure, setting), excess = max(excesses.items(), key=lambda item: item[1].max())
    return _Breach(excess.max(), *_higher_first(rates[measure], excess.argmax()), measure, setting)


def _higher_first(rate: Rate, pair: int | np.integer) -> tuple[int, int]:
    i, j = (int(each[pair]) for each in pairs_of(len(rate.rows)))
    return (j, i) if rate.value[j] > rate.value[i] else (i, j)


def _tails(budget: float, comparisons: int, requirement: Requirement) -> Tails:
    """As in `Tails.shared`, a pair cannot be over the limit in both directions."""
    return Tails(budget / max(comparisons - 1, 1), (1 - requirement.confidence) / 2)


def _gap_vetoes(
    comparisons: Sequence[GroupSets], budget: float, beside: ColumnEvidence
) -> Iterable[Veto]:
    """The vetoes of one kind, the clearest first."""
    tails = _tails(budget, sum(each.size for each in comparisons), beside.requirement)
    breaches = [
        (each, _worst_breach(each.counted_rates(), each.pairs, each.requirement, tails))
        for each in comparisons
    ]
    breaches.sort(key=lambda each: -each[1].excess)
    beside = replace(beside, tails=tails)
    judged = (_judged(each, breach, beside) for each, breach in breaches if breach.excess > 0)
    return islice(filter(None, judged), MAX_OF_A_KIND)


def _judged(comparison: GroupSets, breach: _Breach, beside: ColumnEvidence) -> Veto | None:
    """A pair that only one of its estimates shows to differ fails nothing, but allows no pass."""
    requirement, at = comparison.requirement, (breach.higher, breach.lower)
    both = merged(comparison.grouping, *(comparison.sets[each] for each in at))
    pair = replace(beside, grouping=both, requirement=requirement, among=np.arange(2))
    failing = [name for name in BASES[pair.basis] if pair.by(name).verdict == "fail"]
    is_fail = pair.finding.verdict == "fail"
    if not (is_fail or failing):
        return None
    if failing:
        shown = _worst_breach(pair.estimate(failing[0]), 1, requirement, pair.tails)
        breach = shown._replace(higher=at[shown.higher], lower=at[shown.lower])
    return Veto(
        comparison.kind,
        "fail" if is_fail else "inconclusive",
        pair.finding.assumption if is_fail else None,
        comparison.grouping.name,
        comparison.name(breach.higher),
        comparison.name(breach.lower),
        breach.measure,
        breach.setting,
        getattr(requirement, breach.setting),
        estimate=None if is_fail else failing[0],
    )


def merged(grouping: GroupedDecisions, first: list[int], second: list[int]) -> GroupedDecisions:
    """The column with three groups: each of two sets, and all others."""
    codes = np.append(np.full(len(grouping.groups), 2), UNKNOWN)
    codes[first], codes[second] = 0, 1
    return GroupedDecisions(
        grouping.name,
        ["first", "second", "others"],
        codes[grouping.s],
        None if grouping.proba is None else grouping.proba @ np.eye(3)[codes[:-1]],
        decisions=grouping.decisions,
        with_undecided=grouping.with_undecided and merged(grouping.with_undecided, first, second),
    )


def _ratio_vetoes(evidence: Sequence[ColumnEvidence], budget: float) -> Iterable[Veto]:
    """At most one for each column."""
    signed = sum(len(each.groups) * (len(each.groups) - 1) for each in evidence)
    return filter(None, (_low_ratio(each, budget, signed) for each in evidence))


def _low_ratio(column: ColumnEvidence, budget: float, comparisons: int) -> Veto | None:
    """The clearest ratio under four fifths, of two rates that differ beyond chance."""
    requirement, names = column.requirement, column.grouping.groups
    tails = _tails(budget, comparisons, requirement)
    # Equal rates can differ by chance in either direction.
    both_ways = tails._replace(lower=budget / comparisons)
    # With no favourable label, either decision's ratio may be the one, and neither can fail.
    is_favourable = column.grouping.decisions.is_favourable
    for name, is_other in product(BASES[column.basis], [False] if is_favourable else [False, True]):
        rate = column.estimate(name)[SELECTION_RATE]
        rate = rate.complement if is_other else rate
        ratios = pair_ratios(rate, tails)
        is_low = (ratios[:, 0] < FOUR_FIFTHS) & (pair_ratios(rate, both_ways)[:, 2] < 1)
        if is_low.any():
            break
    else:
        return None
    pair = np.where(is_low, ratios[:, 2], np.inf).argmin()
    groups = column.groups[list(_higher_first(rate, pair))]
    by_ratio = replace(requirement, max_gap=None, min_ratio=FOUR_FIFTHS)
    found = column.finding_of(groups, tails, by_ratio)
    is_fail, ratio = is_favourable and found.verdict == "fail", Gap(*ratios[pair].tolist())
    return Veto(
        "ratio",
        "fail" if is_fail else "inconclusive",
        found.assumption if is_fail else None,
        column.grouping.name,
        names[groups[0]],
        names[groups[1]],
        SELECTION_RATE,
        "min_ratio",
        FOUR_FIFTHS,
        found.ratio._replace(value=ratio.value) if is_favourable else ratio,
        is_other,
        name,
    )
