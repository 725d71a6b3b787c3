"""Find the best rule within a tolerance, by the dual that the package's docstring states.

With decisions softened to a sigmoid the dual is smooth and convex. Newton's method solves it
while the sigmoid is sharpened, and the best of the hard rules on the way is kept.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from fair_ssl_pipeline.methods.fair_classifier.problem import TINY, Problem
from fair_ssl_pipeline.methods.fair_classifier.rule import Rule
from fair_ssl_pipeline.metrics import OBJECTIVES

# Of the sigmoid, in standard deviations of the probability. Each is near enough to the last for
# Newton's method to start from its result, and the final one softens about 1% of the rows.
WIDTHS = (0.2, 0.05, 0.015, 0.005)
STEPS = 15  # at most, for each width; a handful is usual, and tied scores may never settle
SETTLED = 0.2  # of the width: a step that moves no margin further changes next to no decision
MIN_SPREAD = 1e-3  # gives a constant probability a sigmoid of some width
# Objective given up for each unit of gap beyond the tolerance: more than a gap ever buys.
OVERSHOOT_COST = 5.0
RATE_COST = 2.0  # a missed `selection_rate` counts double, or selecting fewer would close gaps
LOT_COST = 0.01  # of the objective: a lot is hard to explain, so it must gain more than noise
# A price is shrunk in proportion to its rate's noise, so that no rule chases sampling error.
# At a noise of `MODEL_ERROR`² and a price of 1, that leaves about 0.01 of the rate uncorrected.
SHRINKAGE = 30.0
MIN_RIDGE = 1e-4  # keeps the prices finite where no rule can close the gap
DAMPING = 1e-3  # keeps a step finite where no row is near the threshold, or rates coincide
MIN_SLOPE = 1e-6  # rows further from the threshold add only time to the Hessian
REWEIGHTINGS = 20  # each shrinks a price that belongs at 0 by a constant factor
HALVINGS = 16  # a step 65,000 times too long means that the minimum is reached
FAR = 30  # exp(-30) is lost in rounding, and smaller powers are slow to compute


@dataclass(frozen=True)
class Aim:
    """What one search is for."""

    tolerance: float
    objective: str = "mcc"
    selection_rate: float | None = None
    min_ratio: float | None = None


def search(
    problem: Problem, tolerance: float, objective: str, selection_rate: float | None = None
) -> Rule:
    """Return `solve`'s rule for a tolerance alone."""
    return solve(problem, Aim(tolerance, objective, selection_rate))[0]


def solve(problem: Problem, aim: Aim) -> tuple[Rule, np.ndarray]:
    """Return the rule with the best expected objective within the limits, and its decisions.

    When no rule gets there, return the nearest that is not constant; its `gap` and `ratio` tell.
    """
    # On a small table one row moves a rate a lot, and a lot would win by luck.
    one_row = np.abs(problem.measured).max(initial=1 / len(problem.outcome))
    lot_cost = LOT_COST + OVERSHOOT_COST * one_row
    best, best_merit = None, (False, -np.inf)
    for prices, threshold, margin, width in _iterates(problem, aim):
        for tie_break in {0.0, width}:
            decisions = margin + tie_break * problem.lots > 0
            rates, share = decisions @ problem.measured, _mean(problem, decisions)
            missed = overshoot(problem, rates - _ridge(problem) * prices, aim)
            if aim.selection_rate is not None:
                missed += RATE_COST * abs(share - aim.selection_rate)
            value = expected(problem, decisions, aim.objective) - lot_cost * (tie_break > 0)
            merit = (bool(decisions.any() and not decisions.all()), value - OVERSHOOT_COST * missed)
            if best is None or merit > best_merit:
                shifts = tuple(tuple(term.tolist()) for term in problem.shifts(prices))
                gap = float(max(problem.gaps(rates)[problem.gapped], default=np.nan))
                ratio = _ratio(problem, rates) if aim.min_ratio else None
                best = Rule(threshold, shifts, tie_break, gap, share, ratio), decisions
                best_merit = merit
    assert best is not None
    return best


def allowed(problem: Problem, rates: np.ndarray, aim: Aim) -> np.ndarray:
    """(rates,) the width of the band about its block's centre in which each rate must lie."""
    width = np.where(problem.gapped, np.maximum(aim.tolerance, problem.floors), 1.0)
    if aim.min_ratio:
        by_ratio = (1 - aim.min_ratio) * problem.highest(rates).clip(min=0)
        width = np.where(problem.selects, np.minimum(width, by_ratio), width)
    return width + 2 * problem.slack


def overshoot(problem: Problem, rates: np.ndarray, aim: Aim) -> float:
    """How far the rates are from the aim: the sum over the groupings of their worst block's."""
    reach = allowed(problem, rates, aim) / 2
    beyond = np.maximum(problem.highest(rates - reach) + problem.highest(-rates - reach), 0)
    if aim.min_ratio:
        # Where few are selected, a miss that is nothing as a gap is much as a ratio.
        beyond /= np.where(problem.selects, problem.highest(rates).clip(TINY, 1), 1)
    return float(sum(beyond[problem.owners == each].max() for each in set(problem.owners)))


def expected(problem: Problem, decisions: np.ndarray, objective: str) -> float:
    """The objective's value if the probabilities are right."""
    sides = np.array([~decisions, decisions]) * problem.weight
    favourable = sides @ problem.outcome
    return OBJECTIVES[objective](np.array([[sides.sum(axis=1) - favourable, favourable, [0, 0]]]))


def _ratio(problem: Problem, rates: np.ndarray) -> float | None:
    ratios = rates.clip(min=0) / problem.highest(rates).clip(min=TINY)
    return float(ratios[problem.selects].min()) if problem.selects.any() else None


def _iterates(problem: Problem, aim: Aim) -> Iterator[tuple[np.ndarray, float, np.ndarray, float]]:
    """Yield prices, a threshold, the rows' margins, and the widest tie-break worth trying."""
    outcome, rows = problem.outcome, len(problem.outcome)
    variance = _mean(problem, (outcome - _mean(problem, outcome)) ** 2)
    spread = max(variance**0.5, MIN_SPREAD)
    threshold = _plain_threshold(problem, aim, WIDTHS[-1] * spread)
    prices = np.zeros(len(problem.shares))
    yield prices, threshold, outcome - threshold, WIDTHS[-1] * spread
    if not overshoot(problem, (outcome > threshold) @ problem.measured, aim):
        return

    # The threshold is one more price, that of the overall selection rate.
    point = np.append(prices, threshold)
    loads = np.vstack([rows * problem.modelled.T / problem.weight, np.ones(rows)]).T
    places = np.arange(len(point))
    sums = [np.isin(places, block) for block in problem.blocks()]
    if aim.selection_rate is None:
        sums.append(places == len(prices))
    fixed, ridge = np.array(sums, dtype=float), np.append(_ridge(problem), 0.0)
    for level, width in enumerate(np.array(WIDTHS) * spread):
        is_coarse = level < len(WIDTHS) // 2
        for _ in range(STEPS):
            start = point.copy()
            soft = expit((outcome - loads @ point) / width)
            if is_coarse and aim.selection_rate is None:
                point[-1] = _next_threshold(problem, soft, aim.objective)
            # Observed groups enter as an offset to the modelled rates, which keeps a step convex.
            rates = soft @ problem.measured
            target = np.append(soft @ problem.modelled - rates, aim.selection_rate or 0.0)
            penalty = np.append(allowed(problem, rates - ridge[:-1] * point[:-1], aim) / 2, 0.0)
            point = _Dual(problem, loads, width, target, penalty, ridge).step(point, fixed)
            margin = outcome - loads @ point
            yield point[:-1].copy(), float(point[-1]), margin, 0.0 if is_coarse else float(width)
            if np.abs(loads @ (point - start)).max() < SETTLED * width:
                break


@dataclass(frozen=True, eq=False)
class _Dual:
    """The dual at one width and one offset, as a function of the prices and then the threshold."""

    problem: Problem
    loads: np.ndarray  # (rows, rates + 1) what each price adds to each row's threshold
    width: float
    target: np.ndarray  # the offsets, then the selection rate
    penalty: np.ndarray  # allowed / 2
    ridge: np.ndarray

    def __call__(self, at: np.ndarray) -> float:
        z = (self.problem.outcome - self.loads @ at) / self.width
        softplus = np.maximum(z, 0) + np.log1p(np.exp(-np.minimum(np.abs(z), FAR)))
        linear = self.target @ at + self.penalty @ np.abs(at)
        return self.width * _mean(self.problem, softplus) + linear + self.ridge @ at**2 / 2

    def step(self, point: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Take one damped Newton step, leaving `sums @ point` as it is."""
        share = self.problem.weight / len(self.loads)
        soft = expit((self.problem.outcome - self.loads @ point) / self.width)
        slope = soft * (1 - soft)
        near = slope > MIN_SLOPE
        loads = self.loads[near]
        hessian = (loads.T * (share * slope)[near]) @ loads / self.width
        hessian += np.diag(self.ridge + DAMPING)
        gradient = self.target + self.ridge * point - (share * soft) @ self.loads

        system = np.block([[hessian, sums.T], [sums, np.zeros((len(sums), len(sums)))]])
        right = np.concatenate([hessian @ point - gradient, sums @ point])
        goal, diagonal = np.linalg.solve(system, right)[: len(point)], np.diag_indices(len(point))
        # Reweighted least squares turns the ‖λ‖₁ penalty into a few more linear solves.
        for _ in range(REWEIGHTINGS if self.penalty.any() else 0):
            system[diagonal] = hessian.diagonal() + self.penalty / (np.abs(goal) + TINY)
            goal = np.linalg.solve(system, right)[: len(point)]

        before = self(point)
        for halvings in range(HALVINGS):
            candidate = point + (goal - point) / 2**halvings
            if self(candidate) < before:
                return candidate
        return point


def _ridge(problem: Problem) -> np.ndarray:
    return SHRINKAGE * problem.noise + MIN_RIDGE


def _mean(problem: Problem, values: np.ndarray) -> float:
    return float(problem.weight @ values / problem.weight.sum())


def _plain_threshold(problem: Problem, aim: Aim, width: float) -> float:
    """The best threshold when fairness is ignored."""
    outcome, wanted = problem.outcome, aim.selection_rate
    if wanted is not None:
        # Any bracket well outside the probabilities' range of 0 to 1 holds the root.
        return brentq(lambda at: _mean(problem, expit((outcome - at) / width)) - wanted, -9, 9)
    threshold = _mean(problem, outcome)
    for _ in range(2 * STEPS):
        threshold = _next_threshold(problem, outcome > threshold, aim.objective)
    return threshold


def _next_threshold(problem: Problem, decisions: np.ndarray, objective: str) -> float:
    """The probability at which selecting one more row leaves the objective unchanged."""
    if objective == "accuracy":
        return 0.5
    sides = problem.weight * decisions, problem.weight * (1.0 - decisions)
    if objective == "balanced_accuracy" or not all(side.any() for side in sides):
        return _mean(problem, problem.outcome)
    # For MCC it lies halfway between the mean probabilities of the two sides.
    return float(sum(np.average(problem.outcome, weights=side) for side in sides)) / 2
