"""The best rule for three or more classes: Xian and Zhao's LinearPost, by its dual.

It is the two-class dual with a price for each rate of each *share*: a class, or "at least this
grade". A row takes the class with the highest gain less prices, softened to a softmax.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import logsumexp, softmax

from fair_ssl_pipeline.methods.fair_classifier import checks
from fair_ssl_pipeline.methods.fair_classifier.dual import (
    DAMPING,
    MIN_SLOPE,
    MIN_SPREAD,
    SETTLED,
    STEPS,
    WIDTHS,
    jitter_cost,
    newton_step,
    ridge,
)
from fair_ssl_pipeline.methods.fair_classifier.problem import (
    OVERSHOOT_COST,
    TINY,
    Aim,
    FairProblem,
    Solution,
    allowed,
    overshoot,
)
from fair_ssl_pipeline.methods.fair_classifier.rule import ClassRule
from fair_ssl_pipeline.sample import one_hot


@dataclass(frozen=True)
class ClassSolver:
    """Finds a `ClassRule`. Its problem's `outcome` and `jitter` are (rows, classes)."""

    class_names: list[str]
    relaxation = None

    def solve(self, problem: FairProblem, aim: Aim) -> Solution:
        """See `Solver`."""
        return _best(problem, aim)

    def check(
        self, problem: FairProblem, aim: Aim, rule: ClassRule, min_ratio: float | None
    ) -> None:
        """See `Solver`."""
        checks.check_classes_are_used(rule, self.class_names)
        checks.check_limits(problem, aim, rule, min_ratio)


def _best(problem: FairProblem, aim: Aim) -> Solution:
    """The best of the hard rules on the way."""
    counted, cost_of_jitter = problem.counted, jitter_cost(problem)
    weighted = problem.outcome.T * problem.weight
    scales = np.ones(len(counted))
    if aim.objective == "balanced_accuracy":
        scales /= len(counted) * _means(problem, problem.outcome).clip(min=TINY)
    best, best_merit = None, (False, -np.inf)
    for prices, offsets, scores, width in _iterates(problem, aim, scales):
        for tie_break in {0.0, width}:
            taken = one_hot((scores + tie_break * problem.jitter).argmax(axis=1), len(counted))
            decisions = taken @ counted
            rates, shares = decisions.T @ problem.measured, _means(problem, taken)
            missed = max(overshoot(problem, own, aim) for own in rates - ridge(problem) * prices)
            counts = np.vstack([weighted @ taken, np.zeros(len(counted))])[None]
            value = aim.value(counts) - cost_of_jitter * (tie_break > 0)
            merit = (bool(np.count_nonzero(shares) > 1), value - OVERSHOOT_COST * missed)
            if best is None or merit > best_merit:
                shifts = counted @ np.vstack([problem.shifts(own) for own in prices])
                ratios = [problem.lowest_ratio(own) or 0.0 for own in rates if own.any()]
                rule = ClassRule(
                    scales,
                    offsets,
                    shifts,
                    tie_break,
                    gap=max(map(problem.widest_gap, rates)),
                    shares=shares,
                    ratio=min(ratios, default=None) if aim.min_ratio else None,
                    min_ratio=aim.min_ratio,
                )
                best, best_merit = Solution(rule, decisions > 0), merit
    assert best is not None
    return best


def _iterates(
    problem: FairProblem, aim: Aim, scales: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, float]]:
    """Yield (shares, rates) prices, the offsets, the rows' scores, and a tie-break to try."""
    gain, counted, rows = problem.outcome * scales, problem.counted, len(problem.outcome)
    variance = _means(problem, (gain - _means(problem, gain)) ** 2).sum()
    spread = max(variance**0.5, MIN_SPREAD)
    offsets = _next_offsets(problem, np.full(gain.shape, 1 / len(counted)), aim)
    for _ in range(STEPS):
        taken = one_hot((gain + offsets).argmax(axis=1), len(counted))
        offsets = _next_offsets(problem, taken, aim)
    prices = np.zeros((counted.shape[1], len(problem.shares)))
    yield prices, offsets, gain + offsets, WIDTHS[-1] * spread
    plain = counted[(gain + offsets).argmax(axis=1)].T @ problem.measured
    if not any(overshoot(problem, own, aim) for own in plain):
        return

    loads = rows * problem.modelled / problem.weight[:, None]
    blocks = [np.isin(np.arange(prices.shape[1]), block) for block in problem.blocks]
    sums = np.kron(np.eye(len(prices)), blocks)
    for level, width in enumerate(np.array(WIDTHS) * spread):
        is_coarse = level < len(WIDTHS) // 2
        for _ in range(STEPS):
            start = gain + offsets - loads @ (counted @ prices).T
            soft = softmax(start / width, axis=1)
            if is_coarse:
                offsets = _next_offsets(problem, soft, aim)
            shares = (soft @ counted).T
            rates = shares @ problem.measured
            bands = [allowed(problem, own, aim) for own in rates - ridge(problem) * prices]
            target = shares @ problem.modelled - rates
            dual = _ClassDual(
                problem, gain + offsets, loads, width, target.ravel(), np.ravel(bands) / 2
            )
            prices = dual.step(prices.ravel(), sums).reshape(prices.shape)
            scores = dual.scores(prices)
            yield prices, offsets, scores, 0.0 if is_coarse else float(width)
            if np.ptp(scores - start, axis=1).max() < SETTLED * width:
                break


@dataclass(frozen=True, eq=False)
class _ClassDual:
    """The dual at one width and one offset, as a function of the flattened prices."""

    problem: FairProblem
    gain: np.ndarray  # (rows, classes) the scores when every price is 0
    loads: np.ndarray  # (rows, rates) what each price takes off the score of a class that counts
    width: float
    target: np.ndarray
    penalty: np.ndarray

    @property
    def ridge(self) -> np.ndarray:
        return np.tile(ridge(self.problem), self.problem.counted.shape[1])

    def scores(self, at: np.ndarray) -> np.ndarray:
        """(rows, classes)."""
        counted = self.problem.counted
        return self.gain - self.loads @ (counted @ at.reshape(counted.shape[1], -1)).T

    def __call__(self, at: np.ndarray) -> float:
        best = self.width * self.problem.mean(logsumexp(self.scores(at) / self.width, axis=1))
        return best + self.target @ at + self.penalty @ np.abs(at) + self.ridge @ at**2 / 2

    def step(self, point: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Take one damped Newton step, leaving `sums @ point` as it is."""
        counted, weight = self.problem.counted, self.problem.weight / len(self.loads)
        soft = softmax(self.scores(point) / self.width, axis=1)
        shares, near = soft @ counted, soft.max(axis=1) < 1 - MIN_SLOPE
        gradient = self.target + self.ridge * point - ((shares.T * weight) @ self.loads).ravel()

        loads, soft, shares, weight = self.loads[near], soft[near], shares[near], weight[near]
        blocks = np.empty((counted.shape[1], loads.shape[1]) * 2)
        for i, j in combinations_with_replacement(range(counted.shape[1]), 2):
            covariance = soft @ (counted[:, i] * counted[:, j]) - shares[:, i] * shares[:, j]
            blocks[i, :, j] = blocks[j, :, i] = (loads.T * (weight * covariance)) @ loads
        hessian = blocks.reshape(len(point), -1) / self.width + np.diag(self.ridge + DAMPING)
        return newton_step(self, point, gradient, hessian, self.penalty, sums)


def _next_offsets(problem: FairProblem, taken: np.ndarray, aim: Aim) -> np.ndarray:
    """(classes,) what the objective's slope adds to each probability, at these decisions."""
    if aim.objective != "mcc":
        return np.zeros(taken.shape[1])
    true, decided = _means(problem, problem.outcome), _means(problem, taken)
    covariance = problem.mean((problem.outcome * taken).sum(axis=1)) - true @ decided
    return covariance / max(1 - decided @ decided, TINY**0.5) * decided - true


def _means(problem: FairProblem, values: np.ndarray) -> np.ndarray:
    return problem.weight @ values / problem.weight.sum()
