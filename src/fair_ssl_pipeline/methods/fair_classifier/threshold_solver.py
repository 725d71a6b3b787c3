"""The solver for two classes: a threshold that shifts by group, found by the dual.

On a large table only a subsample is softened. It tells how the rates move with the prices, and
the hard decisions of all rows tell where they stand.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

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
    RATE_COST,
    TINY,
    Aim,
    FairProblem,
    Solution,
    allowed,
    measure_decisions,
    next_threshold,
    overshoot,
)
from fair_ssl_pipeline.methods.fair_classifier.rule import Rule

ROWS_PER_RATE = 2_500
SAMPLE_FROM = 16_000  # rows; with fewer, a step on all of them costs little more
NEAR = 3.0  # widths from the threshold, at which a row's chance is halved
FAR = 30  # exp(-30) is lost in rounding, and smaller powers are slow to compute


class ThresholdSolver:
    """Finds a `Rule`. If none meets the limits, it takes the nearest that is not constant."""

    relaxation = None

    def solve(self, problem: FairProblem, aim: Aim) -> Solution:
        """See `Solver`."""
        found, _ = solve_with_floor(problem, aim)
        return Solution(*found)

    def check(self, problem: FairProblem, aim: Aim, rule: Rule, min_ratio: float | None) -> None:
        """See `Solver`."""
        checks.check_operating_point(problem, aim, rule)
        checks.check_limits(problem, aim, rule, min_ratio)
        checks.check_recall(problem, aim, rule)


class ThresholdFit(NamedTuple):
    """A rule, and what it does to the problem's rows."""

    rule: Rule
    decisions: np.ndarray
    margin: np.ndarray


def solve_with_floor(problem: FairProblem, aim: Aim) -> tuple[ThresholdFit, float]:
    """Return the best rule, and the modelled recall that `min_recall` comes to, or else 0.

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


def _best(problem: FairProblem, aim: Aim, floor: float = 0.0) -> ThresholdFit:
    """The best of the hard rules on the way. With a `floor`, each has just that recall."""
    cost_of_jitter = jitter_cost(problem)
    best, best_merit = None, (False, -np.inf)
    for prices, threshold, plain, width in _iterates(problem, aim, floor):
        for tie_break in {0.0, width}:
            margin = plain + tie_break * problem.jitter if tie_break else plain
            cut = problem.recall.cut(margin, floor) if floor else 0.0
            decisions = margin > cut
            rates, share, value = measure_decisions(problem, decisions, aim)
            missed = overshoot(problem, rates - ridge(problem) * prices, aim)
            if aim.selection_rate is not None:
                missed += RATE_COST * abs(share - aim.selection_rate)
            value -= cost_of_jitter * (tie_break > 0)
            merit = (aim.admits(decisions), value - OVERSHOOT_COST * missed)
            if best is None or merit > best_merit:
                shifts = tuple(tuple(term.tolist()) for term in problem.shifts(prices))
                gap = problem.widest_gap(rates)
                ratio = problem.lowest_ratio(rates) if aim.min_ratio else None
                recall = problem.recall.estimate(decisions) if aim.min_recall else None
                rule = Rule(
                    threshold + cut, shifts, tie_break, gap, share, ratio, recall, aim.min_ratio
                )
                best, best_merit = ThresholdFit(rule, decisions, margin - cut), merit
    assert best is not None
    return best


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
    sums = [np.isin(places, block) for block in problem.blocks]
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
    """Draws mostly rows near their threshold, and gives each rate its share, however small."""

    def __init__(self, problem: FairProblem) -> None:
        self.problem, rows = problem, len(problem.outcome)
        self.wanted = ROWS_PER_RATE * max(len(problem.shares), 2)
        self.is_large = rows > max(SAMPLE_FROM, 2 * self.wanted)
        if self.is_large:
            parts = np.abs(problem.modelled) @ np.ones(len(problem.shares))
            self.need = parts + problem.weight / rows
            # No usual seed, whose numbers a simulated table may have drawn its groups from.
            self.uniform = np.random.default_rng([rows, self.wanted]).random(rows)

    def near(self, distance: np.ndarray) -> Subsample:
        """Draw by each row's distance from its threshold, in widths of the sigmoid."""
        problem = self.problem
        if not self.is_large:
            return Subsample(problem, slice(None), problem)
        chance = self.need / (NEAR + np.abs(distance))
        chance *= self.wanted / chance.sum()
        at = np.flatnonzero(self.uniform < chance)
        expansion = 1 / chance[at].clip(max=1)
        expansion *= len(distance) / (problem.weight[at] @ expansion)
        some = replace(
            problem,
            outcome=problem.outcome[at],
            jitter=problem.jitter[at],
            modelled=problem.modelled[at] * expansion[:, None],
            measured=problem.measured[at] * expansion[:, None],
            weight=problem.weight[at] * expansion * len(at) / len(distance),
            positions=problem.positions[at],
        )
        return Subsample(problem, at, some)
