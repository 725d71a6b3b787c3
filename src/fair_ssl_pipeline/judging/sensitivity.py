"""What would change a verdict: other values behind the blanks, or more rows."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit

from fair_ssl_pipeline.core.intervals import FOUR_FIFTHS, Rate, Tails
from fair_ssl_pipeline.core.measure import Measure
from fair_ssl_pipeline.core.metrics import ratio
from fair_ssl_pipeline.core.requirement import BASES, Estimate, is_pass
from fair_ssl_pipeline.judging.estimates import Adjusted
from fair_ssl_pipeline.judging.evidence import ColumnEvidence
from fair_ssl_pipeline.judging.follow_up import FollowUp
from fair_ssl_pipeline.judging.records import RowsNeeded

# The factors that `tipping_point` tries, from 1 to 100.
FACTORS = [*(n / 100 for n in range(100, 200)), *(n / 10 for n in range(20, 100)), *range(10, 101)]
# The guesses are tallied on a grid of log odds, so that trying a factor costs nothing per row.
STEP, REACH = 0.02, 7.0
LOG_ODDS = np.linspace(-REACH, REACH, round(2 * REACH / STEP) + 1)

# Two significant digits, up to a billion: the estimate deserves no more.
ROUND_NUMBERS = [*range(1, 10), *(n * 10**power for power in range(8) for n in range(10, 100))]
# Nobody can collect more than the larger of so many rows, and so many times those they have.
PRACTICAL_ROWS, PRACTICAL_GROWTH = 100_000, 5
# Equal rates that pass with this much error allowed, pass the real test about 4 times in 5.
CHECKING_TAIL = 0.0006
# A follow-up aims at over 9 in 10, since a group's share of the blanks is not known beforehand.
FOLLOW_UP_TAIL, MIN_FOLLOW_UP = 0.0001, 30


def _tally(adjusted: Adjusted) -> np.ndarray:
    """(value, groups, grid): the weight of the blank rows by their odds of each group."""
    tallies = []
    for guess in adjusted.guess:
        rows = np.flatnonzero(guess)
        at = np.rint((np.clip(logit(guess[rows]), -REACH, REACH) + REACH) / STEP).astype(int)
        cell = adjusted.values[rows].astype(int) * len(LOG_ODDS) + at
        tallies.append(np.bincount(cell, adjusted.weight[rows], 2 * len(LOG_ODDS)).reshape(2, -1))
    return np.stack(tallies, axis=1)


def _slack(adjusted: Adjusted, tally: np.ndarray, factor: float) -> np.ndarray:
    """How far each rate moves, down and up, when its group's odds move against each other."""
    value, total = adjusted.rate.value, adjusted.total

    def moved(shift: float) -> np.ndarray:
        hits = tally[1] @ (expit(LOG_ODDS + shift) - expit(LOG_ODDS))
        misses = tally[0] @ (expit(LOG_ODDS - shift) - expit(LOG_ODDS))
        return np.abs(ratio(value * total + hits, total + hits + misses) - value)

    return np.nan_to_num([moved(-math.log(factor)), moved(math.log(factor))], nan=1.0)


def tipping_point(evidence: ColumnEvidence) -> float:
    """The least factor on the blank rows' odds of a group that changes a pass or a fail.

    The odds are multiplied by it for selected rows and divided by it for the others, or the other
    way round, whichever is worse for the verdict. It is infinite when none of `FACTORS` would do,
    and NaN with no such verdict or no blank.
    """
    requirement, found = evidence.requirement, evidence.finding
    verdict = "pass" if is_pass(found.verdict) else found.verdict
    limited = requirement.limited_measures
    adjusted = {measure: each for measure, each in evidence.adjusted.items() if measure in limited}
    if verdict == "inconclusive" or not adjusted:
        return math.nan
    rates = evidence.estimate("adjusted")
    tallies = {measure: _tally(each) for measure, each in adjusted.items()}

    def changes(factor: float) -> bool:
        tilted = {
            measure: rates[measure].loosened(_slack(each, tallies[measure], factor))
            for measure, each in adjusted.items()
        }
        return requirement.finding([{**rates, **tilted}], evidence.tails).verdict != verdict

    at = bisect_left(FACTORS, True, key=changes)
    return float(FACTORS[at]) if at < len(FACTORS) else math.inf


@dataclass(frozen=True, eq=False)
class _Projection:
    """A column's estimates as they would be on more rows, at today's rates."""

    evidence: ColumnEvidence
    groups: np.ndarray
    counted: dict[Measure, Rate]  # the rows behind each rate
    estimates: list[Estimate]

    @classmethod
    def of(cls, evidence: ColumnEvidence) -> Self:
        """In the judged groups, or else in the two largest."""
        requirement, counts = evidence.requirement, evidence.grouping.counts
        groups = evidence.groups
        if len(groups) < 2:
            groups = np.argsort(-counts[:-1].sum(axis=(1, 2)), kind="stable")[:2]
        counted = {
            measure: Rate.from_counts(counts, measure)
            .withheld(requirement.min_group_size)
            .take(groups)
            for measure in requirement.estimated_measures
        }
        if len(evidence.groups) < 2:
            return cls(evidence, groups, counted, [counted])
        return cls(evidence, groups, counted, [evidence.estimate(n) for n in BASES[evidence.basis]])

    @property
    def known_rows(self) -> np.ndarray:
        """Each group's rows, of those that have an outcome if the limited rates need one."""
        counts = self.evidence.grouping.counts[self.groups]
        needs_outcome = any(m.needs_outcome for m in self.evidence.requirement.limited_measures)
        return (counts[:, :-1] if needs_outcome else counts).sum(axis=(1, 2))

    def levelled(self, most: float) -> np.ndarray | None:
        """The rows that settle it by bringing the smaller groups up to one size, if any do."""
        known = self.known_rows

        def added(size: int) -> np.ndarray:
            return np.maximum(size - known, 0)

        size = fewest(lambda size: self.verdict(added(size)) != "inconclusive", most)
        if size is None or (size > known.max() and added(size).sum() > most):
            return None
        return added(size)

    def verdict(self, added: np.ndarray, equal: bool = False) -> str:
        """With so many more rows in each group, and perhaps with all groups' rates made equal."""
        requirement, counts = self.evidence.requirement, self.evidence.grouping.counts[self.groups]
        if (counts.sum(axis=(1, 2)) + added < requirement.min_group_size).any():
            return "inconclusive"
        labeled = counts[:, :-1].sum(axis=(1, 2))

        def grown(measure: Measure, rate: Rate) -> Rate:
            """A group with no rate yet is taken to be like the others."""
            counted = self.counted[measure].rows
            entering = added
            if measure.needs_outcome:
                entering = added * (counted + 1) / (labeled + requirement.n_classes)
            rows = rate.rows + entering * np.nan_to_num(ratio(rate.rows, counted), nan=1.0)
            pooled = (rate.hits.sum() + 0.5) / (rate.rows.sum() + 1)
            value = pooled if equal else np.nan_to_num(rate.value, nan=pooled)
            return replace(rate, hits=value * rows, rows=rows)

        estimates = [
            {measure: grown(measure, each[measure]) for measure in each} for each in self.estimates
        ]
        if (
            requirement.has_ratio_veto
            and not equal
            and self.evidence.finding.ratio.value < FOUR_FIFTHS
        ):
            requirement = replace(requirement, min_ratio=FOUR_FIFTHS)
        return requirement.finding(estimates, self.evidence.tails).verdict


def fewest(is_enough: Callable[[int], bool], most: float) -> int | None:
    """The least round number that is enough, unless it is over `most`."""
    at = bisect_left(ROUND_NUMBERS, True, key=is_enough)
    return ROUND_NUMBERS[at] if at < len(ROUND_NUMBERS) and ROUND_NUMBERS[at] <= most else None


def _rows_wanted(evidence: ColumnEvidence) -> str:
    column = evidence.grouping.name
    needs_outcome = any(each.needs_outcome for each in evidence.requirement.limited_measures)
    if evidence.grouping.is_proxy:
        return f"rows with probabilities of {column}{' and an outcome' if needs_outcome else ''}"
    if needs_outcome:
        return f"rows where both {column} and the outcome are known"
    return f"rows where {column} is known (they need no outcome)"


def rows_needed(evidence: ColumnEvidence) -> RowsNeeded:
    """Add rows, in today's mix of groups and at today's rates, until there is a verdict.

    On few rows the observed gap is mostly noise, so where it points to a fail although the rates
    may be equal, `rows_if_equal` gives the rows that equal rates would need to pass.
    """
    grouping, sizes = evidence.grouping, evidence.grouping.counts[:-1].sum(axis=(1, 2))
    need = RowsNeeded(
        rows=None,
        kind=f"rows from at least two groups of {grouping.name}",
        toward=None,
        rows_if_equal=None,
        scarcest=None,
        obstacle=None,
        rows_of_scarcest=None,
    )
    if evidence.is_constant:
        return need | {"obstacle": "constant"}
    if len(undecided := evidence.undecided_groups):
        return need | {"obstacle": "undecided", "groups": [grouping.groups[at] for at in undecided]}
    if np.count_nonzero(sizes) < 2:
        return need
    projection, most = _Projection.of(evidence), max(PRACTICAL_ROWS, PRACTICAL_GROWTH * sizes.sum())
    share = sizes[projection.groups] / sizes.sum()
    limited = [
        projection.counted[measure].rows for measure in evidence.requirement.limited_measures
    ]
    scarcest = np.min(limited, axis=0).argmin()
    need["kind"], need["scarcest"] = (
        _rows_wanted(evidence),
        grouping.groups[projection.groups[scarcest]],
    )

    def named(marked: np.ndarray) -> list[str]:
        return [grouping.groups[at] for at in projection.groups[marked]]

    # Where a group has many outcomes and still no rate, more rows like them would give it none.
    is_unmeasured, known = np.min(limited, axis=0) == 0, projection.known_rows
    need["unmeasured"] = bool(is_unmeasured.any())
    if (never := is_unmeasured & (known >= evidence.requirement.min_group_size)).any():
        return need | {"obstacle": "unmeasured", "groups": named(never)}

    def enough(mix: np.ndarray, equal: bool = False) -> int | None:
        return fewest(lambda rows: projection.verdict(rows * mix, equal) != "inconclusive", most)

    alone = np.arange(len(share)) == scarcest
    if rows := enough(share):
        need["rows"], need["toward"] = rows, projection.verdict(rows * share)
    elif rows := enough(alone):
        need["obstacle"], need["rows_of_scarcest"] = "scarce", rows
        need["toward"] = projection.verdict(rows * alone)
    elif (added := projection.levelled(most)) is not None:
        need["obstacle"], need["groups"] = "scarce", named(added > 0)
        need["rows_of_scarcest"] = fewest(lambda rows: rows >= added.sum(), math.inf)
        need["toward"] = projection.verdict(added)
    else:
        each = (replace(projection, estimates=[estimate]) for estimate in projection.estimates)
        in_the_end = {one.verdict(ROUND_NUMBERS[-1] * share) for one in each}
        is_open = evidence.worst_case_decisions.any() and evidence.basis != "observed"
        otherwise = "unasked" if is_open and "inconclusive" in in_the_end else "near"
        need["obstacle"] = "disagree" if {"pass", "fail"} <= in_the_end else otherwise
        if need["obstacle"] == "near" and need["unmeasured"]:
            return need | {"obstacle": "unmeasured", "groups": named(is_unmeasured)}
    may_be_equal = evidence.requirement.finding(projection.estimates, evidence.tails).gap.lower == 0
    if need["toward"] != "pass" and may_be_equal and need["obstacle"] in (None, "near"):
        need["rows_if_equal"] = enough(share, equal=True)
    return need


def groups_to_check(evidence: ColumnEvidence) -> int | None:
    """How many random rows need a known group for a fair rule to pass on those rows alone."""
    requirement, counts = evidence.requirement, evidence.grouping.counts
    if len(evidence.groups) < 2:
        return None
    tails, total = Tails(evidence.tails.lower, CHECKING_TAIL), counts.sum()
    today = {
        measure: Rate.from_counts(counts, measure) for measure in requirement.estimated_measures
    }

    def passes(known: int) -> bool:
        rates = {}
        for measure, rate in today.items():
            rows = rate.rows[evidence.groups] * known / total
            rates[measure] = Rate(rows * ratio(rate.hits.sum(), rate.rows.sum()), rows)
        is_judged = (
            rates[requirement.selection_measures[0]].rows.min() >= requirement.min_group_size
        )
        return is_judged and requirement.finding([rates], tails).verdict == "pass"

    return fewest(passes, max(PRACTICAL_ROWS, total))


def follow_up_rows(sizes: FollowUp, verdict_on: Callable[[float, float], str]) -> int | None:
    """How many more blank rows to draw at random for a plain verdict; None if all would not do.

    `verdict_on(growth, tail)` judges so many times today's effective rows, at that error.
    """
    left, now = sizes.blank - sizes.drawn, sizes.effective_rows(sizes.drawn - sizes.unanswered)

    def is_enough(more: int, tail: float = FOLLOW_UP_TAIL) -> bool:
        growth = sizes.effective_rows(sizes.drawn + min(more, left)) / now
        return verdict_on(growth, tail) != "inconclusive"

    if not (left and now and is_enough(left, CHECKING_TAIL)):
        return None
    return min(max(fewest(is_enough, left) or left, MIN_FOLLOW_UP - sizes.drawn), left)


def verdict_if_grown(
    evidence: ColumnEvidence, growth: float, tail: float, *, if_fair: bool = False
) -> str:
    """On more rows: at today's rates where they fail, and else as near equal as they may be.

    With `if_fair`, a fail is taken to be the work of the blanks, and the rates to be equal.
    """
    found, rates = evidence.by(evidence.basis), {}
    is_fail = evidence.finding.verdict == "fail"
    kept = float(np.nan_to_num(ratio(np.array(found.gap.lower), np.array(found.gap.value))))
    if is_fail:
        kept = 0.0 if if_fair else 1.0
    is_fail &= not if_fair
    for measure, rate in evidence.estimate("observed").items():
        pooled = (rate.hits.sum() + 0.5) / (rate.rows.sum() + 1)
        value = pooled + kept * np.nan_to_num(rate.value - pooled)
        rates[measure] = Rate(value * rate.rows * growth, rate.rows * growth)
    pairs = max(math.comb(len(evidence.groups), 2), 1)
    tails = Tails(min(evidence.tails.lower, tail), tail / pairs)
    requirement = evidence.requirement
    if is_fail and requirement.has_ratio_veto and found.ratio.value < FOUR_FIFTHS:
        requirement = replace(requirement, min_ratio=FOUR_FIFTHS)
    return (
        requirement.finding([rates], tails).verdict if len(evidence.groups) > 1 else "inconclusive"
    )


def deciding_need(needs: list[RowsNeeded]) -> RowsNeeded:
    """The need that settles the whole audit: one column can fail it, but all must pass."""
    failing = [need for need in needs if need["toward"] == "fail" and need["rows"]]
    if failing:
        return min(failing, key=lambda need: need["rows"] or 0)
    return max(needs, key=lambda need: need["rows"] or np.inf)
