"""The solver for two classes: a threshold that shifts by group, found by the dual."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from fair_ssl_pipeline.methods.fair_classifier.problem import (
    OVERSHOOT_COST,
    RATE_COST,
    TINY,
    Aim,
    FairProblem,
    allowed,
    measure_decisions,
    next_threshold,
    overshoot,
)
from fair_ssl_pipeline.methods.fair_classifier.rule import Rule

# One damped Newton step on a dual, for two classes or for more.


DAMPING = 1e-3  # keeps a step finite where no row is near the threshold, or rates coincide
MIN_SLOPE = 1e-6  # rows further from the threshold add only time to the Hessian
REWEIGHTINGS = 20  # each shrinks a price that belongs at 0 by a constant factor
HALVINGS = 16  # a step 65,000 times too long means that the minimum is reached


def newton_step(
    dual: Callable[[np.ndarray], float],
    point: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
    penalty: np.ndarray,
    sums: np.ndarray,
) -> np.ndarray:
    """Lower `dual`, which is a smooth part plus `penalty @ |point|`, and keep `sums @ point`."""
    system = np.block([[hessian, sums.T], [sums, np.zeros((len(sums), len(sums)))]])
    right = np.concatenate([hessian @ point - gradient, sums @ point])
    goal, diagonal = np.linalg.solve(system, right)[: len(point)], np.diag_indices(len(point))
    # Reweighted least squares turns the ‖λ‖₁ penalty into a few more linear solves.
    for _ in range(REWEIGHTINGS if penalty.any() else 0):
        system[diagonal] = hessian.diagonal() + penalty / (np.abs(goal) + TINY)
        goal = np.linalg.solve(system, right)[: len(point)]

    before = dual(point)
    for halvings in range(HALVINGS):
        candidate = point + (goal - point) / 2**halvings
        if dual(candidate) < before:
            return candidate
    return point


# The rows of a large problem that the search softens: mostly those near their threshold.
#
# They tell how the rates move with the prices. Where the rates stand is still counted on all rows.


ROWS_PER_RATE = 2_500
SAMPLE_FROM = 16_000  # rows; with fewer, a step on all of them costs little more
NEAR = 3.0  # widths from the threshold, at which a row's chance is halved


@dataclass(frozen=True, eq=False)
class Subsample:
    """Some rows, weighted to stand for all."""

    whole: FairProblem
    at: Any  # their positions
    problem: FairProblem

    def unseen(self, decisions: np.ndarray, is_recall: bool) -> np.ndarray:
        """What they miss of each rate, and then of the selection rate or else the recall."""
        whole, some = self.whole, self.problem
        if some is whole:
            return np.zeros(len(whole.shares) + 1)
        hard, last = decisions.astype(float), -1 if is_recall else -2
        real, seen = whole.tally @ hard, some.tally @ hard[self.at]
        overall = (real[last] - seen[last] * len(hard) / len(self.at)) / whole.totals[last]
        return np.append((real - seen)[:-2], overall)


class Subsampler:
    """Draws samples in which each rate has its share of the rows, however few are behind it."""

    def __init__(self, problem: FairProblem) -> None:
        self.problem, rows = problem, len(problem.outcome)
        self.wanted = ROWS_PER_RATE * max(len(problem.shares), 2)
        self.is_large = rows > max(SAMPLE_FROM, 2 * self.wanted)
        if self.is_large:
            parts = np.abs(problem.modelled) @ np.ones(len(problem.shares))
            self.need = parts + problem.weight / rows
            # No usual seed, whose numbers a simulated table may have drawn its groups from.
            self.lots = np.random.default_rng([rows, self.wanted]).random(rows)

    def near(self, distance: np.ndarray) -> Subsample:
        """Draw by each row's distance from its threshold, in widths of the sigmoid."""
        problem = self.problem
        if not self.is_large:
            return Subsample(problem, slice(None), problem)
        chance = self.need / (NEAR + np.abs(distance))
        chance *= self.wanted / chance.sum()
        at = np.flatnonzero(self.lots < chance)
        stands_for = 1 / chance[at].clip(max=1)
        stands_for *= len(distance) / (problem.weight[at] @ stands_for)
        some = replace(
            problem,
            outcome=problem.outcome[at],
            lots=problem.lots[at],
            modelled=problem.modelled[at] * stands_for[:, None],
            measured=problem.measured[at] * stands_for[:, None],
            weight=problem.weight[at] * stands_for * len(at) / len(distance),
            positions=problem.positions[at],
        )
        return Subsample(problem, at, some)


# Find the best rule within a tolerance, by the dual that the package's docstring states.
#
# With decisions softened to a sigmoid the dual is smooth and convex. Newton's method solves it
# while the sigmoid is sharpened, and the best of the hard rules on the way is kept. On a large
# table only a sample is softened, and the hard decisions of all rows put its rates right.


# Of the sigmoid, in standard deviations of the probability. Each is near enough to the last for
# Newton's method to start from its result, and the final one softens about 1% of the rows.
WIDTHS = (0.2, 0.05, 0.015, 0.005)
STEPS = 15  # at most, for each width; a handful is usual, and tied scores may never settle
SETTLED = 0.2  # of the width: a step that moves no margin further changes next to no decision
MIN_SPREAD = 1e-3  # gives a constant probability a sigmoid of some width
LOT_COST = 0.01  # of the objective: a lot is hard to explain, so it must gain more than noise
# A price is shrunk in proportion to its rate's noise, so that no rule chases sampling error.
# At a noise of `MODEL_ERROR`² and a price of 1, that leaves about 0.01 of the rate uncorrected.
SHRINKAGE = 30.0
MIN_RIDGE = 1e-4  # keeps the prices finite where no rule can close the gap
FAR = 30  # exp(-30) is lost in rounding, and smaller powers are slow to compute


class Found(NamedTuple):
    """A rule, and what it does to the problem's rows."""

    rule: Rule
    decisions: np.ndarray
    margin: np.ndarray


def search(
    problem: FairProblem, tolerance: float, objective: str, selection_rate: float | None = None
) -> Rule:
    """Return `solve`'s rule for a tolerance alone."""
    return solve(problem, Aim(tolerance, objective, selection_rate))[0]


def solve(problem: FairProblem, aim: Aim) -> tuple[Rule, np.ndarray]:
    """Return the rule with the best expected objective within the limits, and its decisions.

    When no rule gets there, return the nearest that is not constant; its `gap` and `ratio` tell.
    """
    return solve_with_floor(problem, aim)[0][:2]


def solve_with_floor(problem: FairProblem, aim: Aim) -> tuple[Found, float]:
    """Also return the modelled recall that `min_recall` comes to; 0 where it sets none.

    A `selection_rate` leaves no choice: the best rule at that rate has the highest recall too.
    """
    free = _best(problem, aim)
    if not aim.min_recall or aim.selection_rate is not None:
        return free, 0.0
    recall = problem.recall
    floor, reached = recall.floor(free.margin, aim.min_recall), free.decisions @ recall.modelled
    if floor > reached:
        # The labels correct the recall along one ranking of the rows, which the floor changes.
        floor = recall.floor(_best(problem, aim, floor).margin, aim.min_recall)
    return _best(problem, aim, floor) if floor > reached else free, floor


def _best(problem: FairProblem, aim: Aim, floor: float = 0.0) -> Found:
    """The best of the hard rules on the way. With a `floor`, each has just that recall."""
    cost_of_lot = lot_cost(problem)
    best, best_merit = None, (False, -np.inf)
    for prices, threshold, plain, width in _iterates(problem, aim, floor):
        for tie_break in {0.0, width}:
            margin = plain + tie_break * problem.lots if tie_break else plain
            cut = problem.recall.cut(margin, floor) if floor else 0.0
            decisions = margin > cut
            rates, share, value = measure_decisions(problem, decisions, aim)
            missed = overshoot(problem, rates - ridge(problem) * prices, aim)
            if aim.selection_rate is not None:
                missed += RATE_COST * abs(share - aim.selection_rate)
            value -= cost_of_lot * (tie_break > 0)
            merit = (aim.admits(decisions), value - OVERSHOOT_COST * missed)
            if best is None or merit > best_merit:
                shifts = tuple(tuple(term.tolist()) for term in problem.shifts(prices))
                gap = float(max(problem.gaps(rates)[problem.gapped], default=np.nan))
                ratio = lowest_ratio(problem, rates) if aim.min_ratio else None
                recall = problem.recall.estimate(decisions) if aim.min_recall else None
                rule = Rule(
                    threshold + cut, shifts, tie_break, gap, share, ratio, recall, aim.min_ratio
                )
                best, best_merit = Found(rule, decisions, margin - cut), merit
    assert best is not None
    return best


def lot_cost(problem: FairProblem) -> float:
    """What a rule must gain by breaking ties by lot."""
    # On a small table one row moves a rate a lot, and a lot would win by luck.
    return LOT_COST + OVERSHOOT_COST * problem.largest_part


def lowest_ratio(problem: FairProblem, rates: np.ndarray) -> float | None:
    """The lowest selection rate over the highest, in the worst block."""
    ratios = rates.clip(min=0) / problem.highest(rates).clip(min=TINY)
    return float(ratios[problem.selects].min()) if problem.selects.any() else None


def _iterates(
    problem: FairProblem, aim: Aim, floor: float
) -> Iterator[tuple[np.ndarray, float, np.ndarray, float]]:
    """Yield prices, a threshold, the rows' margins, and the widest tie-break worth trying."""
    outcome, rows = problem.outcome, len(problem.outcome)
    variance = problem.mean((outcome - problem.mean(outcome)) ** 2)
    spread = max(variance**0.5, MIN_SPREAD)
    threshold = _plain_threshold(problem, aim, WIDTHS[-1] * spread)
    if floor:
        threshold = max(problem.recall.cut(outcome, floor), float(outcome.min()) / 2)
    prices = np.zeros(len(problem.shares))
    yield prices, threshold, outcome - threshold, WIDTHS[-1] * spread
    if not overshoot(problem, (outcome > threshold) @ problem.measured, aim):
        return

    # The threshold is one more price, that of the overall selection rate. With a floor it stands
    # still, and the last price is the recall's, which scales every probability.
    base, gain = problem.mean(outcome), outcome - threshold if floor else outcome
    point = np.append(prices, 0.0 if floor else threshold)
    overall = outcome / base if floor else np.ones(rows)
    loads = np.vstack([rows * problem.modelled.T / problem.weight, overall]).T
    places, wanted = np.arange(len(point)), floor or aim.selection_rate
    sums = [np.isin(places, block) for block in problem.blocks()]
    if wanted is None:
        sums.append(places == len(prices))
    fixed, ridges = np.array(sums, dtype=float), np.append(ridge(problem), 0.0)
    margin, sampler = gain - loads @ point, Subsampler(problem)
    for level, width in enumerate(np.array(WIDTHS) * spread):
        is_coarse = level < len(WIDTHS) // 2
        sample = sampler.near(margin / width)
        at, some = sample.at, sample.problem
        some_gain, some_loads = gain[at], np.asfortranarray(loads[at])
        for _ in range(STEPS):
            start = point.copy()
            soft, unseen = expit(margin[at] / width), sample.unseen(margin > 0, bool(floor))
            if is_coarse and wanted is None:
                point[-1] = next_threshold(some, soft, aim)
            # Observed groups enter as an offset to the modelled rates, which keeps a step convex.
            rates = soft @ some.measured + unseen[:-1]
            target = np.append(soft @ some.modelled - rates, wanted - unseen[-1] if wanted else 0)
            penalty = np.append(allowed(problem, rates - ridges[:-1] * point[:-1], aim) / 2, 0.0)
            dual = _ThresholdDual(some, some_gain, some_loads, width, target, penalty, ridges)
            point = dual.step(point, fixed)
            margin = gain - loads @ point
            scale = float(1 - point[-1] / base) if floor else 1.0
            if scale > TINY:
                yield (
                    point[:-1] / scale,
                    threshold / scale if floor else float(point[-1]),
                    margin / scale if floor else margin,
                    0.0 if is_coarse else float(width) / scale,
                )
            if np.abs(some_loads @ (point - start)).max() < SETTLED * width:
                break


@dataclass(frozen=True, eq=False)
class _ThresholdDual:
    """The dual at one width and one offset, as a function of the prices and then the threshold."""

    problem: FairProblem
    gain: np.ndarray  # (rows,) the margins when every price is 0
    loads: np.ndarray  # (rows, rates + 1) what each price adds to each row's threshold
    width: float
    target: np.ndarray  # the offsets, then the selection rate or the recall
    penalty: np.ndarray  # allowed / 2
    ridge: np.ndarray

    def __call__(self, at: np.ndarray) -> float:
        z = (self.gain - self.loads @ at) / self.width
        softplus = np.maximum(z, 0) + np.log1p(np.exp(-np.minimum(np.abs(z), FAR)))
        linear = self.target @ at + self.penalty @ np.abs(at)
        return self.width * self.problem.mean(softplus) + linear + self.ridge @ at**2 / 2

    def step(self, point: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Take one damped Newton step, leaving `sums @ point` as it is."""
        share = self.problem.weight / len(self.loads)
        soft = expit((self.gain - self.loads @ point) / self.width)
        slope = soft * (1 - soft)
        near = slope > MIN_SLOPE
        loads = self.loads[near]
        hessian = (loads.T * (share * slope)[near]) @ loads / self.width
        hessian += np.diag(self.ridge + DAMPING)
        gradient = self.target + self.ridge * point - (share * soft) @ self.loads
        return newton_step(self, point, gradient, hessian, self.penalty, sums)


def ridge(problem: FairProblem) -> np.ndarray:
    """(rates,) how much of a rate's distance a price of 1 leaves uncorrected."""
    return SHRINKAGE * problem.noise + MIN_RIDGE


def _plain_threshold(problem: FairProblem, aim: Aim, width: float) -> float:
    """The best threshold when fairness is ignored."""
    outcome, wanted = problem.outcome, aim.selection_rate
    if wanted is not None:
        # Any bracket well outside the probabilities' range of 0 to 1 holds the root.
        return brentq(lambda at: problem.mean(expit((outcome - at) / width)) - wanted, -9, 9)
    threshold = problem.mean(outcome)
    for _ in range(2 * STEPS):
        last, threshold = threshold, next_threshold(problem, outcome > threshold, aim)
        if threshold == last:
            break
    return threshold
