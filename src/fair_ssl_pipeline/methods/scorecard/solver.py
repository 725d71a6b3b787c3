"""The solver for points: bin, fit, round, and finish by local search.

1. The model of the outcome gives each row, labeled or not, a margin: what selecting it gains.
2. A logistic model on narrow ranges pays that margin for each row that it decides the other way.
   Neighbours join into bins unless keeping them apart gains enough. That is the unconstrained card.
3. For a tolerance, the steps between those bins are fitted again, none below zero, with a penalty
   on the gap. Under `allow_reversal`, step 2 is repeated on the margins of the best fair rule.
4. The values are rounded. Points, edges and the cutoff then move while that clearly helps.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Self

import numpy as np
from scipy.special import logit
from threadpoolctl import ThreadpoolController

from fair_ssl_pipeline.core.logistic import fit_logistic
from fair_ssl_pipeline.errors import warn
from fair_ssl_pipeline.methods.fair_classifier import checks
from fair_ssl_pipeline.methods.fair_classifier.groupings import side_by_side
from fair_ssl_pipeline.methods.fair_classifier.problem import (
    TINY,
    Aim,
    FairProblem,
    Solution,
    measure_decisions,
)
from fair_ssl_pipeline.methods.fair_classifier.rule import Rule, Scores
from fair_ssl_pipeline.methods.fair_classifier.threshold_solver import (
    ThresholdSolver,
    solve_with_floor,
)
from fair_ssl_pipeline.methods.fair_classifier.training import Training
from fair_ssl_pipeline.methods.scorecard.binning import BIN_COST, FINE_BIN_COST, Loss, fit_bins
from fair_ssl_pipeline.methods.scorecard.card import Card, add_up, by_feature
from fair_ssl_pipeline.methods.scorecard.constraints import FeatureConstraint, Steps
from fair_ssl_pipeline.methods.scorecard.flattening import SCHEDULES, flatten
from fair_ssl_pipeline.methods.scorecard.points import (
    CardGoal,
    CardRows,
    fit_values,
    local_search,
)
from fair_ssl_pipeline.sample import UNKNOWN

MAX_ROWS = 12_000  # ample for some dozens of points; the rates are still measured on all rows
SPREAD = 40  # points to a standard deviation of the total, so that one moves about 1% of the rows
ROUNDS = 3  # of binning, each at the prices that the last one's card turned out to need
CLOSE = 0.002  # a miss that another round is not worth
SMALL_CHANGE = 0.1  # of the margins' standard deviation; less would give much the same bins
MARGINAL = 0.1  # of the rows on one side of the cutoff: those that count as next to it
# Flattened cards differ in large steps. To close a gap of less than this at the full cost would
# give away a tenth of the MCC.
NOISY_GAP = 0.04
FLAT_PRIOR = 1e-6  # a precision that only keeps the curve defined where all totals are equal

Points = tuple[list[np.ndarray], int]


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@dataclass(frozen=True, eq=False)
class PointsSolver:
    """Finds a `Card`, for the rows of the one problem that it was made for."""

    constraints: list[FeatureConstraint]
    allow_reversal: bool
    rows: CardRows
    scores: Scores  # of the sampled rows, for the relaxation's rule to read
    labels: int
    _cards: dict[Aim, Card] = field(default_factory=dict)
    _bins: dict[bytes, tuple[list[np.ndarray], float]] = field(default_factory=dict)
    relaxation = ThresholdSolver()

    @classmethod
    def of(
        cls,
        problem: FairProblem,
        training: Training,
        cells: np.ndarray,
        constraints: list[FeatureConstraint],
        allow_reversal: bool,
    ) -> Self:
        """Line the training rows' (features, rows) cells up with the problem's rows."""
        table = training.table
        rows = CardRows.of(problem, cells[:, problem.positions], MAX_ROWS)
        at, outcome = problem.positions[rows.sample], problem.outcome[rows.sample]
        groups = training.groupings.by_term([each.proba[at] for each in training.seen], outcome)
        scores = side_by_side(groups, outcome, table.rows.content[at])
        return cls(constraints, allow_reversal, rows, scores, int((table.y != UNKNOWN).sum()))

    def solve(self, problem: FairProblem, aim: Aim) -> Solution:
        """See `Solver`."""
        if aim not in self._cards:
            # NumPy and SciPy each have a pool of threads. On these small products the two would
            # spin against each other, and double the time.
            with _thread_pools().limit(limits=1, user_api="blas"):
                self._cards[aim] = self._search(problem, aim)
        card = self._cards[aim]
        total = add_up(card.points, self.rows.cells)
        return Solution(card, total >= card.cutoff, total)

    def check(self, problem: FairProblem, aim: Aim, rule: Card, min_ratio: float | None) -> None:
        """See `Solver`."""
        _check_card(problem, aim, rule, min_ratio, self.unconstrained(problem, aim).gap)
        checks.check_recall(problem, aim, rule)

    def unconstrained(self, problem: FairProblem, aim: Aim) -> Card:
        """The card for the same goal with no limit on the groups' rates."""
        return self.solve(problem, aim.unconstrained).rule

    def without(self, at: int) -> Self:
        """A solver that gives the feature at this position no points."""
        constraints = list(self.constraints)
        constraints[at] = replace(constraints[at], is_linked=False, is_blank_linked=False)
        return replace(self, constraints=constraints, _cards={}, _bins={})

    def _search(self, problem: FairProblem, aim: Aim) -> Card:
        (rule, decisions, _), floor = solve_with_floor(problem, aim)
        free = None if aim == aim.unconstrained else self.unconstrained(problem, aim)
        goal = CardGoal.of(problem, aim, decisions, floor, (free or rule).selection_rate)
        if free is None or self.allow_reversal:
            best = self._best(self._rounds(rule, goal), goal)
        elif not goal.missed(self._decide((free.points, free.cutoff))):
            return self._finished(free.points, free.cutoff, goal)
        else:
            goal = replace(goal, leeway=max(NOISY_GAP - aim.tolerance, 0))
            best = self._best(self._flattened(free, goal), goal)
        if aim.cost_ratio is not None and not floor and aim.selection_rate is None:
            # Selecting everybody, or nobody, may cost least.
            points, cutoff = best
            cutoffs = cutoff, 0, 1 + sum(int(own.max()) for own in points)
            options = [(points, each) for each in cutoffs]
            best = max(options, key=lambda at: measure_decisions(problem, self._decide(at), aim)[2])
        return self._finished(*best, goal)

    def _best(self, options: Iterable[Points], goal: CardGoal) -> Points:
        return max(options, key=lambda each: goal.merit(self._decide(each)))

    def _decide(self, points: Points) -> np.ndarray:
        return add_up(points[0], self.rows.cells) >= points[1]

    def _start(self, margin: np.ndarray, loss: Loss) -> tuple[list[Steps], float]:
        """The bins, and their values with the least loss."""
        if (key := margin.tobytes()) not in self._bins:  # Loose tolerances often share one rule.
            cost = BIN_COST if self.allow_reversal else FINE_BIN_COST
            self._bins[key] = fit_bins(self.constraints, self.rows.sampled, loss, self.labels, cost)
        values, constant = self._bins[key]
        pairs = zip(self.constraints, values, strict=True)
        return [each.steps(own) for each, own in pairs], constant

    def _rounds(self, rule: Rule, goal: CardGoal) -> Iterator[Points]:
        """Imitate the best fair rule of any form, with new bins in each round."""
        rows, constraints = self.rows, self.constraints
        margin = rule.margin(self.scores) - rule.tie_break * self.scores.jitter
        for _ in range(ROUNDS):
            loss = Loss.of(margin, rows.share)
            steps = list(fit_values(*self._start(margin, loss), rows, loss, goal))
            rounded = [self._rounded(*step[:2], constraints) for step in steps]
            improved = local_search(constraints, *self._best(rounded, goal), rows, goal)
            yield improved

            prices = np.median([each for *_, each in steps], axis=0)
            overall = prices[-1] * goal.overall[rows.sample]
            change = (rows.modelled @ prices[:-1] / rows.share + overall) / 2
            size = change.std() / max(margin.std(), TINY)
            if size < (TINY if goal.missed(self._decide(improved)) > CLOSE else SMALL_CHANGE):
                return
            margin = margin - change / max(size, 1)

    def _flattened(self, free: Card, goal: CardGoal) -> Iterator[Points]:
        """Keep the unconstrained card's bins, and their order."""
        pairs = zip(self.constraints, free.points, strict=True)
        constraints = [replace(constraint, free=own) for constraint, own in pairs]
        steps = [each.steps(own) for each, own in zip(constraints, free.points, strict=True)]
        if not any(len(each.sizes) for each in steps):
            yield free.points, free.cutoff
            return
        for stages in SCHEDULES:
            found = flatten(steps, free.selection_rate, self.rows, goal, stages)
            rounded = [self._rounded(*each, constraints) for each in found]
            improved = local_search(constraints, *self._best(rounded, goal), self.rows, goal)
            yield improved
            # A smaller miss is within the noise of the rates, and dear to close.
            if goal.missed(self._decide(improved)) <= checks.SLACK:
                return

    def _rounded(
        self, values: list[np.ndarray], constant: float, constraints: list[FeatureConstraint]
    ) -> Points:
        z = add_up(values, self.rows.sampled)
        if z.std() < TINY:
            return [np.zeros(len(own), dtype=np.int64) for own in values], int(constant <= 0)
        scale = SPREAD / z.std()
        points = [np.rint(scale * (own - own.min())).astype(np.int64) for own in values]
        points = [each.conform(own) for each, own in zip(constraints, points, strict=True)]
        total = add_up(points, self.rows.sampled)
        return points, int(np.ceil(total.mean() - scale * (z.mean() + constant)))

    def _finished(self, points: list[np.ndarray], cutoff: int, goal: CardGoal) -> Card:
        problem, cells = goal.problem, self.rows.cells
        total = add_up(points, cells)
        decisions = total >= cutoff

        def nearest(side: np.ndarray, distance: np.ndarray) -> np.ndarray:
            """(features,) the mean points of that side's rows that are next to the cutoff."""
            if not side.any():
                return np.array([0 if decisions.any() else own.max() for own in points], float)
            weight = problem.weight[side]
            reach = np.quantile(distance[side], MARGINAL, weights=weight, method="inverted_cdf")
            near = side & (distance <= reach)
            means = np.average(by_feature(points, cells[:, near]), 1, problem.weight[near])
            return means.round(9)  # or a mean of equal points could lie above them

        rates = decisions @ problem.measured
        recall = float(np.clip(goal.recall(decisions) + goal.correction, 0, 1))
        return Card(
            points,
            cutoff,
            nearest(decisions, total),
            *_calibrate(total, problem),
            gap=problem.widest_gap(rates),
            selection_rate=goal.selected(decisions),
            ratio=problem.lowest_ratio(rates) if goal.aim.min_ratio else None,
            min_ratio=goal.aim.min_ratio,
            recall=recall if goal.aim.min_recall else None,
            just_below=nearest(~decisions, -total),
        )


def _calibrate(total: np.ndarray, problem: FairProblem) -> tuple[float, float]:
    """The slope and the intercept of the logistic curve from a total to the outcome."""
    centre, lowest = total.mean(), total.min()
    # Rows with the same total count as one.
    weight, favourable = (np.bincount(total - lowest, each) for each in problem.tally[-2:])
    totals = lowest + np.arange(len(weight))
    design = np.column_stack([(totals - centre) / SPREAD, np.ones(len(totals))])
    flat = float(logit(np.average(problem.outcome, weights=problem.weight)))
    share = favourable / weight.clip(min=TINY)
    found = fit_logistic(design, share, weight, precision=FLAT_PRIOR, prior_mean=[0, flat])
    slope = float(found[0]) / SPREAD
    return (slope, float(found[1] - slope * centre)) if slope > 0 else (0.0, flat)


def _check_card(
    problem: FairProblem, aim: Aim, card: Card, min_ratio: float | None, free_gap: float
) -> None:
    """Warn, in one sentence, of all that the card misses."""
    missed, wanted = {}, aim.selection_rate
    advice = "Add rows or features, loosen the limits or monotone, or try FairClassifier."
    if checks.is_constant(card.selection_rate):
        missed["constant"] = "gives every training row the same decision"
        advice = "Use objective='mcc', set selection_rate, loosen monotone, or add features."
        if why := checks.why_constant(problem, aim, card.selection_rate):
            advice = why[0].upper() + why[1:]
    elif wanted is not None and abs(card.selection_rate - wanted) > checks.SLACK:
        missed["rate"] = f"selects {card.selection_rate:.3f}, not the selection_rate of {wanted}"
    if aim.min_recall and wanted is None and (card.recall or 0) < aim.min_recall - checks.SLACK:
        missed["recall"] = f"has a recall of {card.recall:.2f}, under min_recall ({aim.min_recall})"
    if checks.misses_ratio(card.ratio, min_ratio):
        missed["ratio"] = (
            f"has an estimated ratio of {card.ratio:.2f}, under min_ratio ({min_ratio})"
        )
    if checks.misses_gap(problem, aim, card.gap):
        missed["gap"] = (
            f"has an estimated gap of {card.gap:.3f}, above the tolerance of {aim.tolerance}"
        )
    if missed and set(missed) <= {"ratio", "gap"}:
        advice = (
            f"With no limit the gap is {free_gap:.3f}. The limit is out of reach for a card of "
            "these features, and this is the fairest that was found. The trade-off shows what "
            "each tolerance gains and costs."
        )
    if missed:
        warn(
            "The nearest scorecard {faults}. {advice}",
            code="card_misses_aim",
            missed=list(missed),
            faults=", and ".join(missed.values()),
            advice=advice,
        )
