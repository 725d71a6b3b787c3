"""Find the card for one aim: bin, fit, round and mend."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit

from fair_ssl_pipeline.methods.fair_classifier.groupings import side_by_side
from fair_ssl_pipeline.methods.fair_classifier.problem import TINY, Aim, FairProblem
from fair_ssl_pipeline.methods.fair_classifier.rule import Rule, Scores
from fair_ssl_pipeline.methods.fair_classifier.search import solve_with_floor
from fair_ssl_pipeline.methods.fair_classifier.tolerance import (
    DIGITS,
    LIKELY,
    PlannedAudit,
    pass_chance,
)
from fair_ssl_pipeline.methods.fair_classifier.training import Training
from fair_ssl_pipeline.methods.scorecard.binning import Loss, fit_bins
from fair_ssl_pipeline.methods.scorecard.card import Card, add_up, by_feature
from fair_ssl_pipeline.methods.scorecard.features import Feature
from fair_ssl_pipeline.methods.scorecard.points import CardGoal, CardRows, fit_values, local_search
from fair_ssl_pipeline.sample import UNKNOWN

MAX_ROWS = 12_000  # ample for some dozens of points; the rates are still measured on all rows
SPREAD = 40  # points to a standard deviation of the total, so that one moves about 1% of the rows
ROUNDS = 3  # of binning, each at the prices that the last one's card turned out to need
CLOSE = 0.002  # a miss that another round is not worth
SMALL_CHANGE = 0.1  # of the margins' standard deviation; less would give much the same bins
MARGINAL = 0.1  # of the selected rows: those that count as just above the cutoff
CALIBRATION_STEPS = 8
TIGHTENINGS = (1.0, 0.8, 0.5, 0.0)  # of the room that FairClassifier's rule could spend
CHANCE_ERROR = 0.02  # a chance of passing is simulated, and known no better

Points = tuple[list[np.ndarray], int]


@dataclass(frozen=True, eq=False)
class PointsSolver:
    """All that the cards of one fit share."""

    features: list[Feature]
    directions: list[int]
    rows: CardRows
    scores: Scores  # of the sampled rows, for FairClassifier's rule to read
    labels: int
    _cards: dict[Aim, Card] = field(default_factory=dict)
    _bins: dict[bytes, tuple[list[np.ndarray], float]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        features: list[Feature],
        directions: list[int],
        cells: np.ndarray,
        training: Training,
        outcome: np.ndarray,
    ) -> Self:
        """Pose FairClassifier's problem, and line the training rows' cells up with it."""
        problem, table = training.pose(outcome), training.table
        rows = CardRows.of(problem, cells[:, problem.positions], MAX_ROWS)
        at = problem.positions[rows.sample]
        groups = training.groupings.by_term([each.proba[at] for each in training.seen], outcome[at])
        scores = side_by_side(groups, outcome[at], table.rows.content[at])
        return cls(features, directions, rows, scores, int((table.y != UNKNOWN).sum()))

    def tighten(self, aim: Aim, promised: float, audit: PlannedAudit) -> tuple[Aim, float]:
        """Return the aim to keep under "auto", and its card's own chance of passing the audit.

        `aim` was chosen for FairClassifier's rule, which had the `promised` chance.
        """
        tried = []
        for part in TIGHTENINGS:
            ratio = aim.min_ratio and 1 - part * (1 - aim.min_ratio)
            own = replace(aim, tolerance=round(part * aim.tolerance, DIGITS), min_ratio=ratio)
            tried.append((own, pass_chance(self.rows.problem, self.solve(own)[1], audit)))
            if tried[-1][1] >= min(promised, LIKELY) - CHANCE_ERROR:
                break
        return max(tried, key=lambda each: each[1])

    def solve(self, aim: Aim) -> tuple[Card, np.ndarray]:
        """Return the best card found within the limits, or else the nearest, and its decisions."""
        problem = self.rows.problem
        if aim not in self._cards:
            (rule, decisions, _), floor = solve_with_floor(problem, aim)
            goal = CardGoal.of(problem, aim, decisions, floor)
            best = max(self._rounds(rule, goal), key=lambda each: goal.merit(self._decide(each)))
            if aim.cost_ratio is not None:
                cutoffs = best[1], 0, 1 + sum(int(own.max()) for own in best[0])
                options = [(best[0], each) for each in cutoffs]
                best = max(options, key=lambda each: goal.merit(self._decide(each)))
            self._cards[aim] = self._finished(*best, goal)
        card = self._cards[aim]
        return card, self._decide((card.points, card.cutoff))

    def _decide(self, points: Points) -> np.ndarray:
        return add_up(points[0], self.rows.cells) >= points[1]

    def _rounds(self, rule: Rule, goal: CardGoal) -> Iterator[Points]:
        rows, features = self.rows, self.features
        margin = rule.margin(self.scores) - rule.tie_break * self.scores.lots
        for _ in range(ROUNDS):
            loss, key = Loss.of(margin, rows.share), margin.tobytes()
            if key not in self._bins:  # The loose tolerances often share one rule.
                self._bins[key] = fit_bins(
                    features, rows.sampled, loss, self.directions, self.labels
                )
            steps = list(fit_values(features, *self._bins[key], rows, loss, goal))
            rounded = [self._rounded(values, constant) for values, constant, _ in steps]
            best = max(rounded, key=lambda each: goal.merit(self._decide(each)))
            yield (mended := local_search(features, *best, rows, goal))

            prices = np.median([each for *_, each in steps], axis=0)
            overall = prices[-1] * goal.overall[rows.sample]
            change = (rows.modelled @ prices[:-1] / rows.share + overall) / 2
            size = change.std() / max(margin.std(), TINY)
            if size < (TINY if goal.missed(self._decide(mended)) > CLOSE else SMALL_CHANGE):
                return
            margin = margin - change / max(size, 1)

    def _rounded(self, values: list[np.ndarray], constant: float) -> Points:
        z = add_up(values, self.rows.sampled)
        if z.std() < TINY:
            return [np.zeros(len(own), dtype=np.int64) for own in values], int(constant <= 0)
        scale = SPREAD / z.std()
        points = [np.rint(scale * (own - own.min())).astype(np.int64) for own in values]
        total = add_up(points, self.rows.sampled)
        return points, int(np.ceil(total.mean() - scale * (z.mean() + constant)))

    def _finished(self, points: list[np.ndarray], cutoff: int, goal: CardGoal) -> Card:
        problem, cells = goal.problem, self.rows.cells
        total = add_up(points, cells)
        decisions = total >= cutoff
        marginal = np.array([own.max() for own in points], dtype=float)
        if decisions.any():
            top = np.quantile(
                total[decisions], MARGINAL, weights=problem.weight[decisions], method="inverted_cdf"
            )
            near = decisions & (total <= top)
            means = np.average(by_feature(points, cells[:, near]), 1, problem.weight[near])
            marginal = means.round(9)  # or a mean of equal points could lie above them
        rates = decisions @ problem.measured
        ratios = (rates.clip(min=0) / problem.highest(rates).clip(min=TINY))[problem.selects]
        recall = float(np.clip(goal.recall(decisions) + goal.correction, 0, 1))
        return Card(
            points,
            cutoff,
            marginal,
            *_calibrate(total, problem),
            gap=float(max(problem.gaps(rates)[problem.gapped], default=np.nan)),
            selection_rate=goal.selected(decisions),
            ratio=float(ratios.min()) if goal.aim.min_ratio and len(ratios) else None,
            min_ratio=goal.aim.min_ratio,
            recall=recall if goal.aim.min_recall else None,
        )


def _calibrate(total: np.ndarray, problem: FairProblem) -> tuple[float, float]:
    """The slope and the intercept of the logistic curve from a total to the outcome."""
    centre, lowest = total.mean(), total.min()
    # Rows with the same total count as one.
    weight, favourable = (np.bincount(total - lowest, each) for each in problem.tally[-2:])
    totals = lowest + np.arange(len(weight))
    design = np.column_stack([(totals - centre) / SPREAD, np.ones(len(totals))])
    flat = float(logit(np.average(problem.outcome, weights=problem.weight)))
    found = np.array([0, flat])
    for _ in range(CALIBRATION_STEPS):
        p = expit(design @ found)
        hessian = (design.T * weight * p * (1 - p)) @ design + 1e-6 * np.eye(2)
        found += np.linalg.solve(hessian, (favourable - weight * p) @ design)
    slope = float(found[0]) / SPREAD
    return (slope, float(found[1] - slope * centre)) if slope > 0 else (0.0, flat)
