"""Which tolerances get a rule, and which is in force.

`tolerance="auto"` spends the room that the requirement leaves, less what its audit will need. An
audit passes when every pair's difference, plus its margin of error, is within the limit. The
chance of that is simulated from the training rows' rates, their own uncertainty and the audit's.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import permutations, product
from typing import Any, NamedTuple, Self

import numpy as np

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.core.intervals import FOUR_FIFTHS, Rate, Tails
from fair_ssl_pipeline.core.requirement import MAX_GAP_FOR_RATIO_VETO, Requirement
from fair_ssl_pipeline.errors import Argument, warn
from fair_ssl_pipeline.methods.fair_classifier.problem import TINY, Aim, FairProblem

# A rule is stored for each: round steps on both sides of the usual limit, and then none.
TOLERANCES = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 1.0)
# A missed pass costs a user far more than the little objective that the last of the room buys.
LIKELY = 0.9
HOPELESS = 0.05  # a smaller chance, at the tightest rule, is not worth any of the objective
MAX_UNPROVEN = 0.5  # of the room, when no pass is in reach: the rest is for a later, larger audit
BOTH_ESTIMATES = 1.1  # with blanks, an interval that spans two estimates is about so much wider
BISECTIONS = 5  # to 1/32 of the limit, finer than any rate is known
DIGITS = 4  # of the tolerance, so that a person can type it
DRAWS = 2000  # the chance is then known to about 0.01
ENDLESS = 1e6  # times the training rows: an audit with no sampling error of its own
TIGHTENINGS = (1.0, 0.8, 0.5, 0.0)  # of the room that a solver's relaxation could spend
CHANCE_ERROR = 0.02  # a chance of passing is simulated, and known no better


@dataclass(frozen=True)
class PlannedAudit:
    """The evidence to come."""

    requirement: Requirement = field(default_factory=Requirement)
    share: float = 1.0  # its rows over the training rows; they have the same blanks and weights
    has_blanks: bool = False
    max_tolerance: float | None = None  # the loosest that the choice may be
    unjudged: int | None = None  # a grouping that it shows but does not judge


class Choice(NamedTuple):
    """The aim that was picked, and its rule's chance of a pass."""

    aim: Aim
    chance: float
    is_in_reach: bool


@dataclass(frozen=True)
class TolerancePath:
    """The aim of each rule to store, from the tightest to the unconstrained."""

    aims: dict[float, Aim]  # by tolerance
    tolerance: float  # the one in force
    pass_chance: float | None  # of its rule, under "auto"
    is_loosened: bool = False  # whether `max_gini_loss` keeps that rule short of the limits

    @classmethod
    def plan(cls, problem: FairProblem, aim: Aim, audit: PlannedAudit | None) -> Self:
        """Put `aim` in force, or with an audit to pass, the loosest aim that is likely to."""
        aims = {each: _at_tolerance(aim, each) for each in TOLERANCES} | {1.0: aim.unconstrained}
        chance = None
        if audit is None:
            aim = _at_tolerance(aim, aim.tolerance)
        else:
            aim, chance, is_in_reach = choose(problem, aim, audit)
            if not is_in_reach and problem.constrained.size:
                warn(
                    "Too few rows are known for any rule to be likely to pass its audit. "
                    "{setting}='auto' took {tolerance:g}, which aims to be truly within the limit. "
                    "To show it, record more groups or merge small ones. A limit on error rates "
                    "needs more known outcomes too.",
                    code="pass_out_of_reach",
                    setting=Argument("tolerance"),
                    tolerance=aim.tolerance,
                )
            if problem.solver.relaxation:
                aims[aim.tolerance] = aim
                aim, chance = _tighten(problem, aim, chance, audit)
        aims[aim.tolerance] = aim
        looser = _within_gini_loss(problem, aim, audit.max_tolerance if audit else None)
        if looser is not None:
            aims[looser.tolerance] = aim = looser
            chance = pass_chance(problem, problem.solve(aim).decisions, audit) if audit else None
        return cls(dict(sorted(aims.items())), aim.tolerance, chance, looser is not None)

    def solve(self, problem: FairProblem) -> list[Any]:
        """A rule for each tolerance."""
        return [problem.solve(aim).rule for aim in self.aims.values()]

    def check(self, problem: FairProblem, rules: list[Any], min_ratio: float | None) -> None:
        """Warn of what the rule in force misses, given `solve`'s result."""
        rule, aim = rules[list(self.aims).index(self.tolerance)], self.aims[self.tolerance]
        min_ratio = FOUR_FIFTHS if aim.veto_ratio else min_ratio
        problem.solver.check(problem, aim, rule, None if self.is_loosened else min_ratio)


def _at_tolerance(aim: Aim, tolerance: float) -> Aim:
    """A rule that is allowed a gap for which no ratio vetoes a pass is held to none."""
    veto_ratio = aim.veto_ratio if tolerance <= MAX_GAP_FOR_RATIO_VETO else None
    return replace(aim, tolerance=tolerance, veto_ratio=veto_ratio)


def _with_part_of_ratio(aim: Aim, part: float) -> Aim:
    """Spend only this part of the room that the aim's ratio leaves."""
    return replace(
        aim,
        min_ratio=aim.min_ratio and 1 - part * (1 - aim.min_ratio),
        veto_ratio=aim.veto_ratio and 1 - part * (1 - aim.veto_ratio),
    )


def choose(problem: FairProblem, aim: Aim, audit: PlannedAudit) -> Choice:
    """Return `aim` with the loosest tolerance and ratio that are likely to pass the audit.

    If none is likely to, the tightest has the best chance. If even that has next to none, aim
    for a rule that is truly within the limits, which more evidence can later show.
    """
    solver = problem.solver.relaxation or problem.solver
    max_gap = audit.requirement.max_gap
    room, max_tolerance = 1.0 if max_gap is None else max_gap, audit.max_tolerance
    most = 1.0 if max_tolerance is None or max_tolerance >= room else max_tolerance / room

    def spending(part: float) -> Aim:
        tolerance = round(part * room, DIGITS)
        tolerance = tolerance if max_tolerance is None else min(tolerance, max_tolerance)
        return replace(_with_part_of_ratio(aim, part), tolerance=tolerance)

    @cache
    def decisions(part: float) -> np.ndarray:
        return problem.solve(spending(part), solver).decisions

    def passing(part: float) -> float:
        return pass_chance(problem, decisions(part), audit)

    def within(part: float) -> float:
        return pass_chance(problem, decisions(part), replace(audit, share=ENDLESS))

    if passing(0) < HOPELESS:
        part = _largest_part(within, LIKELY * within(0), min(most, MAX_UNPROVEN))
    else:
        part = _largest_part(passing, LIKELY, most) if passing(0) >= LIKELY else 0.0
    return Choice(spending(part), passing(part), passing(0) >= HOPELESS)


def _tighten(
    problem: FairProblem, aim: Aim, promised: float, audit: PlannedAudit
) -> tuple[Aim, float]:
    """Tighten an aim until the solver's own rule has the chance `promised` by its relaxation's."""
    tried = []
    for part in TIGHTENINGS:
        tolerance = round(part * aim.tolerance, DIGITS)
        tighter = replace(_with_part_of_ratio(aim, part), tolerance=tolerance)
        chance = pass_chance(problem, problem.solve(tighter).decisions, audit)
        tried.append((tighter, chance))
        if chance >= min(promised, LIKELY) - CHANCE_ERROR:
            break
    return max(tried, key=lambda each: each[1])


def _within_gini_loss(problem: FairProblem, aim: Aim, max_tolerance: float | None) -> Aim | None:
    """The tightest aim whose rule keeps to `max_gini_loss`; None if `aim`'s own does.

    The gap and the ratio give way together, toward those of the unconstrained rule.
    """
    if aim.max_gini_loss is None or not problem.constrained.any():
        return None

    solve = cache(problem.solve)

    def gini(aim: Aim) -> float:
        """Expected under the outcome's model, so that the rows with no outcome count too."""
        good = problem.weight * problem.outcome
        return 2 * metrics.auc(solve(aim).scores, good, problem.weight - good) - 1

    free, own = gini(aim.unconstrained), gini(aim)
    needed = (1 - aim.max_gini_loss) * free
    if not free > 0 or own >= needed:
        return None
    tight, loose = solve(aim), solve(aim.unconstrained)
    rates = loose.decisions @ problem.measured
    widest = min(problem.widest_gap(rates), 1.0 if max_tolerance is None else max_tolerance)
    room = max(widest - aim.tolerance, 0)
    ratio, free_ratio = tight.rule.min_ratio, problem.lowest_ratio(rates) or 0.0

    def keeping(part: float) -> Aim:
        """The aim that goes this part of the way from the unconstrained rule to the limits."""
        tolerance = np.ceil((aim.tolerance + (1 - part) * room) * 10**DIGITS) / 10**DIGITS
        min_ratio = ratio and free_ratio + part * (ratio - free_ratio)
        return replace(aim, tolerance=float(tolerance), min_ratio=min_ratio, veto_ratio=None)

    found = keeping(_largest_part(lambda part: gini(keeping(part)), needed, 1.0))
    warn(
        "Meeting the limits would cost about {loss:.1%} of the Gini, and {setting} is {limit:g}. "
        "The fairest rule within that has an estimated gap of {gap:.3f}, against {free_gap:.3f} "
        "with no limit.",
        code="limit_costs_too_much",
        loss=1 - own / free,
        setting=Argument("max_gini_loss"),
        limit=aim.max_gini_loss,
        gap=solve(found).rule.gap,
        free_gap=loose.rule.gap,
    )
    return found


def _largest_part(figure_at: Callable[[float], float], needed: float, most: float) -> float:
    """The largest part, up to `most`, at which a falling figure is at least `needed`."""
    # All of the room is never taken, since a tolerance of 1 stands for no constraint.
    if most < 1 and figure_at(most) >= needed:
        return most
    low, high = 0.0, most
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if figure_at(middle) >= needed else (low, middle)
    return low


def pass_chance(problem: FairProblem, decisions: np.ndarray, audit: PlannedAudit) -> float:
    """The probability that the rule behind these training decisions passes the audit.

    They are (rows,), or with three or more classes (rows, shares).
    """
    requirement = audit.requirement
    is_large = problem.sizes * audit.share >= requirement.min_group_size
    blocks = [
        block[is_large[block]]
        for block in problem.blocks
        if problem.owners[block[0]] != audit.unjudged
    ]
    if min(map(len, blocks), default=0) < 2:
        return 0.0

    rows = problem.evidence * audit.share
    rates, seen = _simulated(problem, decisions.reshape(len(decisions), -1).T, rows)
    if requirement.basis(audit.has_blanks) == "both":
        rows = rows / BOTH_ESTIMATES**2
    tails = Tails.shared(requirement.confidence, map(len, blocks), 1)
    has_ratio_veto = requirement.has_ratio_veto and problem.counted is None
    passes = np.ones(DRAWS, dtype=bool)
    for share, block in product(range(len(rates)), blocks):
        own, drawn = rates[share, block], seen[:, share, block]
        rate = Rate(own * rows[block], rows[block])
        margins = rate.difference_limit(tails.upper) - (own[:, None] - own)
        factors = rate.ratio_floor(tails.upper) / (own[:, None] / own)
        beyond_chance = rate.ratio_floor(tails.lower) / (own[:, None] / own)
        for i, others in enumerate(~np.eye(len(block), dtype=bool)):
            one, rest = drawn[:, [i]], drawn[:, others]
            if requirement.max_gap is not None and problem.gapped[block[0]]:
                passes &= (one - rest + margins[i, others] <= requirement.max_gap).all(axis=1)
            if requirement.min_ratio and problem.selects[block[0]]:
                passes &= (one * factors[i, others] >= requirement.min_ratio * rest).all(axis=1)
            if has_ratio_veto:
                is_beyond_chance = rest * beyond_chance[others, i] > one
                passes &= ~(is_beyond_chance & (one < FOUR_FIFTHS * rest)).any(axis=1)
    return float(passes.mean())


def _simulated(
    problem: FairProblem, decisions: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From (shares, rows) decisions, their (shares, rates), and `DRAWS` audits' views of those."""
    rates = np.array([own @ problem.measured for own in decisions])
    influence = np.hstack(
        [
            problem.measured * (own[:, None] - rate)
            for own, rate in zip(decisions, rates, strict=True)
        ]
    )
    rates, rows = rates.clip(TINY, 1 - TINY), np.maximum(rows, 1)
    variance = np.diag((problem.bias + rates * (1 - rates) / rows).ravel())
    # An audit takes all of a group's shares from the same people.
    for i, j in permutations(range(len(rates)), 2):
        both = ((decisions[i] & decisions[j]) @ problem.measured).clip(0, rates[[i, j]].min(axis=0))
        at = np.arange(len(rows))
        variance[i * len(at) + at, j * len(at) + at] = (both - rates[i] * rates[j]) / rows
    seen = np.random.default_rng(0).multivariate_normal(
        rates.ravel(), influence.T @ influence + variance, DRAWS, "ignore", method="eigh"
    )
    return rates, seen.reshape(DRAWS, *rates.shape)
