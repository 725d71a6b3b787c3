"""Join each feature's cells into a few bins, by fitting an additive model one feature at a time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit

from fair_ssl_pipeline.methods.scorecard.constraints import FeatureConstraint

MAX_BINS = 7  # and the blank's makes eight
SOFTNESS = 0.2  # in standard deviations of the margin: rows so near 0 count for both sides
# These four are shares of the loss of a card with no bins.
BIN_COST = 0.0007  # what one more line of the table must gain
FINE_BIN_COST = 0.0002  # the same where fair cards may only reweigh these bins, and so need more
TURN_COST = 0.01  # and one change of direction along a number
LEVEL_COST = 0.0001  # and naming a level, which could stay among "any other value"
TURN_LABELS = 1.0  # over the labels, added to `TURN_COST`: few labels bend a curve by chance
PRIOR_ROWS = 2.0  # average rows that every cell is taken to hold, at the feature's mean
SWEEPS = 5
MAX_STEP = 3.0  # in log odds; Newton's method overshoots in a cell whose rows all agree


@dataclass(frozen=True, eq=False)
class Loss:
    """A logistic loss that is least where the log odds have the sign of the margin."""

    gain: np.ndarray  # (rows,) the weight of the row as a favourable example
    stake: np.ndarray  # (rows,) that, and its weight as an unfavourable one

    @classmethod
    def of(cls, margin: np.ndarray, share: np.ndarray) -> Self:
        """The two weights of a row differ by its margin, times its share of the rows."""
        spread = np.sqrt(share @ (margin - share @ margin) ** 2)
        softness = SOFTNESS * max(spread, abs(share @ margin) / 2, 1e-6)
        gain, loss = (softness * np.logaddexp(0, side * margin / softness) for side in (1, -1))
        return cls(share * gain, share * (gain + loss))

    def __call__(self, z: np.ndarray) -> float:
        return float(self.stake @ np.logaddexp(0, z) - self.gain @ z)

    def slopes(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(rows,) each: the first and the second derivative."""
        p = expit(z)
        return self.stake * p - self.gain, self.stake * p * (1 - p)

    @property
    def constant(self) -> float:
        """The best log odds for all rows alike."""
        return float(np.log(self.gain.sum() / (self.stake - self.gain).sum()))


def fit_bins(
    constraints: list[FeatureConstraint],
    cells: np.ndarray,
    loss: Loss,
    labels: int,
    bin_cost: float,
) -> tuple[list[np.ndarray], float]:
    """Return the log odds of each feature's cells, equal within a bin, and a constant."""
    constant, rows = loss.constant, cells.shape[1]
    features = [each.feature for each in constraints]
    z, values = np.full(rows, constant), [np.zeros(len(each)) for each in features]
    unit = loss(z)
    costs = np.array([bin_cost, TURN_COST + TURN_LABELS / labels, LEVEL_COST]) * unit
    sizes = [np.bincount(cells[at], minlength=len(each)) for at, each in enumerate(features)]

    def refit(at: int, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, float, float]:
        slope, weight = (np.bincount(cells[at], each, len(sizes[at])) for each in (first, second))
        goal = values[at] - (slope / np.maximum(weight, 1e-300)).clip(-MAX_STEP, MAX_STEP)
        prior = PRIOR_ROWS * weight.sum() / rows + 1e-300
        new = _smooth(constraints[at], goal, weight, prior, costs)
        mean = sizes[at] @ new / rows
        return new - mean, mean, weight @ (goal**2 - (goal - new) ** 2)

    # The strongest go first, so that of two features that say the same, one can stay out.
    slopes = loss.slopes(z)
    linked = [at for at, each in enumerate(constraints) if each.is_linked or each.is_blank_linked]
    order = sorted(linked, key=lambda at: -refit(at, *slopes)[2])
    for _ in range(SWEEPS):
        for at in order:
            new, mean, _ = refit(at, *slopes)
            if new.any() or values[at].any():
                z += (new + mean - values[at])[cells[at]]
                values[at], constant, slopes = new, constant + mean, loss.slopes(z)
    return values, constant


def _smooth(
    constraint: FeatureConstraint,
    goal: np.ndarray,
    weight: np.ndarray,
    prior: float,
    costs: np.ndarray,
) -> np.ndarray:
    """The binned values that are nearest to each cell's goal, given what a bin costs."""
    centre = weight @ goal / (weight.sum() + 1e-300)
    own, held, neutral = goal[:-1] - centre, weight[:-1], constraint.neutral
    if not constraint.is_linked:
        binned = np.full(len(own), held @ own / (held.sum() + prior))
    elif constraint.feature.kind == "category":
        binned = _bin_levels(constraint, own, held, prior, costs)
    else:
        # A range borrows from its neighbours, so it needs no pull toward the mean.
        binned = _bin_ranges(constraint, own, held + prior / len(goal), costs)
    blank = (goal[-1] - centre) * weight[-1] / (weight[-1] + prior)
    blank_gain = 0 if neutral[-1] else (weight[-1] + prior) * (blank - binned[0]) ** 2 / 2
    if not np.ptp(binned) and blank_gain < costs[0]:
        return np.zeros(len(goal))
    values = np.append(binned, blank) + centre
    return np.where(neutral, constraint.average(values), values)


def _bin_levels(
    constraint: FeatureConstraint,
    own: np.ndarray,
    weight: np.ndarray,
    prior: float,
    costs: np.ndarray,
) -> np.ndarray:
    bin_cost, _, level_cost = costs
    # Levels that the user has joined get equal values, which no run parts.
    sets = np.arange(len(own)) if constraint.joined is None else constraint.joined[:-1]
    held = np.bincount(sets, weight)[sets] + prior
    own = np.bincount(sets, weight * own)[sets] / held
    order = np.argsort(own, kind="stable")
    most = MAX_BINS - constraint.neutral[-2]  # A neutral "any other value" has a line of its own.
    each = held / np.bincount(sets)[sets]
    binned = _runs(own[order], each[order], bin_cost, most)[np.argsort(order)]
    harm = held * ((own - binned[-1]) ** 2 - (own - binned) ** 2) / 2
    return np.where(harm < level_cost, binned[-1], binned)


def _bin_ranges(
    constraint: FeatureConstraint, own: np.ndarray, held: np.ndarray, costs: np.ndarray
) -> np.ndarray:
    (bin_cost, turn_cost, _), direction, most = costs, constraint.direction, MAX_BINS
    if constraint.joined is not None:  # The user has asked for each of these bins.
        bin_cost, most = 0.0, len(own)
    ways = [direction > 0] if direction else [True, False]
    shapes = [isotonic_regression(own, weights=held, increasing=way).x for way in ways]
    options = [_runs(shape, held, bin_cost, most) for shape in shapes]
    if not direction:
        options += [_runs(own, held, cost, most) for cost in (bin_cost, turn_cost)]

    def cost(option: np.ndarray) -> float:
        steps = np.sign(np.diff(option)[np.diff(option) != 0])
        turns = np.count_nonzero(np.diff(steps))
        return held @ (option - own) ** 2 / 2 + bin_cost * len(steps) + turn_cost * turns

    return min(options, key=cost)


def _runs(values: np.ndarray, weight: np.ndarray, cost: float, most: int = MAX_BINS) -> np.ndarray:
    """Replace the values by their means in the best few runs, found by dynamic programming."""
    mean = weight @ values / weight.sum()
    if weight @ (values - mean) ** 2 / 2 < cost:  # As for most features: no cut can pay.
        return np.full(len(values), mean)
    edges = np.concatenate([[0], np.flatnonzero(np.diff(values)) + 1, [len(values)]])
    held, sums = (np.append(0, each.cumsum())[edges] for each in (weight, weight * values))
    spans = held - held[:, None]
    means = (sums - sums[:, None]) / np.where(spans > 0, spans, 1)
    gains = np.where(np.tri(len(edges), dtype=bool), -np.inf, spans * means**2 / 2 - cost)
    best = [gains[0]]  # for each number of runs, the most that those up to each edge can gain
    for _ in range(min(most, len(edges) - 1) - 1):
        best.append((best[-1][:, None] + gains).max(axis=0))
    found, end = np.empty(len(values)), len(edges) - 1
    for runs in range(int(np.argmax([each[-1] for each in best])), -1, -1):
        start = int(np.argmax(best[runs - 1] + gains[:, end])) if runs else 0
        found[edges[start] : edges[end]], end = means[start, end], start
    return found
