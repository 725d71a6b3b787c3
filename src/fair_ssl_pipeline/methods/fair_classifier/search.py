"""Find the best rule within a tolerance.

Each rate has a price λ, and a row is selected when its probability exceeds the threshold plus the
price of the rates that it would raise. With decisions softened to a sigmoid the prices minimise a
convex dual, which Newton's method solves while the sigmoid is sharpened.
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from fair_ssl_pipeline.methods.fair_classifier.problem import Problem
from fair_ssl_pipeline.methods.fair_classifier.rule import Rule
from fair_ssl_pipeline.metrics import OBJECTIVES

WIDTHS = (0.2, 0.05, 0.015, 0.005)  # of the sigmoid, in standard deviations of the probability
STEPS = 15  # at most, for each width
OVERSHOOT_COST = 5.0  # objective given up for each unit of gap beyond the tolerance
# A price is shrunk in proportion to its rate's noise, so that no rule chases sampling error.
SHRINKAGE = 30.0


def search(
    problem: Problem, tolerance: float, objective: str, selection_rate: float | None = None
) -> Rule:
    """Return the rule with the best expected `objective` whose gap is within `tolerance`.

    When no rule gets there, return the nearest that is not constant; its `gap` tells.
    """
    rows, allowed = len(problem.outcome), np.maximum(tolerance, problem.floors)
    # On a small table one row moves a rate a lot, and a lot would win by luck.
    lot_cost = 0.01 + OVERSHOOT_COST * np.abs(problem.measured).max(initial=1 / rows)
    best, best_merit = None, (False, -np.inf)
    for prices, threshold, margin, width in _iterates(problem, allowed, objective, selection_rate):
        for tie_break in {0.0, width}:
            decisions = margin + tie_break * problem.lots > 0
            rates, share = decisions @ problem.measured, decisions.mean()
            overshoot = np.max(problem.gaps(rates - _ridge(problem) * prices) - allowed, initial=0)
            if selection_rate is not None:
                overshoot += 2 * abs(share - selection_rate)
            value = _expected(objective, problem.outcome, decisions)
            merit = (0 < share < 1, value - OVERSHOOT_COST * overshoot - lot_cost * (tie_break > 0))
            if best is None or merit > best_merit:
                shifts = np.zeros(problem.constrained.shape)
                shifts[problem.constrained] = prices / problem.shares
                frozen = tuple(tuple(term.tolist()) for term in shifts)
                gap = float(max(problem.gaps(rates), default=np.nan))
                best = Rule(threshold, frozen, tie_break, gap, float(share))
                best_merit = merit
    assert best is not None
    return best


def _iterates(
    problem: Problem, allowed: np.ndarray, objective: str, selection_rate: float | None
) -> Iterator[tuple[np.ndarray, float, np.ndarray, float]]:
    """Yield prices, a threshold, the rows' margins, and the widest tie-break worth trying."""
    outcome, rates = problem.outcome, len(problem.shares)
    spread = max(float(outcome.std()), 1e-3)
    threshold = _plain_threshold(outcome, objective, selection_rate, WIDTHS[-1] * spread)
    prices = np.zeros(rates)
    yield prices, threshold, outcome - threshold, WIDTHS[-1] * spread
    if (problem.gaps((outcome > threshold) @ problem.measured) <= allowed).all():
        return

    # The threshold is one more price, that of the overall selection rate.
    weights = np.vstack([problem.modelled.T, np.full(len(outcome), 1 / len(outcome))]).T
    sums = [np.append(problem.terms == term, 0.0) for term in set(problem.terms)]
    if selection_rate is None:
        sums.append(np.append(prices, 1.0))
    penalty = np.append(allowed / 2, 0.0)
    ridge = np.append(_ridge(problem), 0.0)
    point = np.append(prices, threshold)
    for level, width in enumerate(np.array(WIDTHS) * spread):
        is_coarse = level < len(WIDTHS) // 2
        for _ in range(STEPS):
            start = point.copy()
            soft = expit((outcome - len(outcome) * (weights @ point)) / width)
            if is_coarse and selection_rate is None:
                point[-1] = _next_threshold(outcome, soft, objective)
            # Observed groups enter as an offset to the modelled rates, which keeps a step convex.
            offset = soft @ problem.modelled - soft @ problem.measured
            target = np.append(offset, selection_rate or 0.0)
            point = _newton(point, outcome, weights, width, target, penalty, ridge, np.array(sums))
            margin = outcome - len(outcome) * (weights @ point)
            yield point[:-1].copy(), float(point[-1]), margin, 0.0 if is_coarse else float(width)
            if len(outcome) * np.abs(weights @ (point - start)).max() < 0.2 * width:
                break


def _newton(
    point: np.ndarray,
    outcome: np.ndarray,
    weights: np.ndarray,
    width: float,
    target: np.ndarray,
    penalty: np.ndarray,
    ridge: np.ndarray,
    sums: np.ndarray,
) -> np.ndarray:
    """Take one damped step on the dual, leaving `sums @ point` as it is."""
    rows = len(outcome)

    def dual(at: np.ndarray) -> float:
        z = (outcome - rows * (weights @ at)) / width
        softplus = np.maximum(z, 0) + np.log1p(np.exp(-np.minimum(np.abs(z), 30)))
        return width * softplus.mean() + target @ at + penalty @ np.abs(at) + ridge @ at**2 / 2

    soft = expit((outcome - rows * (weights @ point)) / width)
    slope = soft * (1 - soft)
    near = weights[slope > 1e-6]
    hessian = rows / width * (near.T * slope[slope > 1e-6]) @ near + np.diag(ridge + 1e-3)
    gradient = target + ridge * point - soft @ weights

    system = np.block([[hessian, sums.T], [sums, np.zeros((len(sums), len(sums)))]])
    right = np.concatenate([hessian @ point - gradient, sums @ point])
    goal, diagonal = np.linalg.solve(system, right)[: len(point)], np.diag_indices(len(point))
    # Reweighted least squares turns the ‖λ‖₁ penalty into a few more linear solves.
    for _ in range(20 if penalty.any() else 0):
        system[diagonal] = hessian.diagonal() + penalty / (np.abs(goal) + 1e-9)
        goal = np.linalg.solve(system, right)[: len(point)]

    before = dual(point)
    for halvings in range(16):
        candidate = point + (goal - point) / 2**halvings
        if dual(candidate) < before:
            return candidate
    return point


def _ridge(problem: Problem) -> np.ndarray:
    return SHRINKAGE * problem.noise + 1e-4


def _plain_threshold(
    outcome: np.ndarray, objective: str, selection_rate: float | None, width: float
) -> float:
    """The best threshold when fairness is ignored."""
    if selection_rate is not None:
        return brentq(lambda at: expit((outcome - at) / width).mean() - selection_rate, -9, 9)
    threshold = float(outcome.mean())
    for _ in range(2 * STEPS):
        threshold = _next_threshold(outcome, outcome > threshold, objective)
    return threshold


def _next_threshold(outcome: np.ndarray, decisions: np.ndarray, objective: str) -> float:
    """The probability at which selecting one more row leaves the objective unchanged."""
    if objective == "accuracy":
        return 0.5
    if objective == "balanced_accuracy" or not 0 < decisions.mean() < 1:
        return float(outcome.mean())
    # For MCC it lies halfway between the mean probabilities of the two sides.
    selected = np.average(outcome, weights=decisions)
    return float(selected + np.average(outcome, weights=1.0 - decisions)) / 2


def _expected(objective: str, outcome: np.ndarray, decisions: np.ndarray) -> float:
    """The objective's value if the probabilities are right."""
    hits, selected = outcome @ decisions, decisions.sum()
    by_decision = np.array([len(outcome) - selected, selected])
    favourable = np.array([outcome.sum() - hits, hits])
    return OBJECTIVES[objective](np.array([[by_decision - favourable, favourable, [0, 0]]]))
