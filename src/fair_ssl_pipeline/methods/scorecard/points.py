"""Fit the bins' points under the limits: by Newton steps, and then by local search.

Each Newton step is a bounded least squares. A feature's values are coded as the steps between its
bins, so that a direction is a bound. The rates are those of softened decisions, and each step
sees them as linear in the values.

Rounding to whole points moves the rates, and so do totals that many rows share, which soft
decisions split. So a local search then moves points, edges and the cutoff while that clearly helps.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear
from scipy.sparse import csr_array
from scipy.special import expit

from fair_ssl_pipeline.methods.fair_classifier.dual import MIN_RIDGE, SHRINKAGE
from fair_ssl_pipeline.methods.fair_classifier.problem import (
    OVERSHOOT_COST,
    RATE_COST,
    TINY,
    Aim,
    FairProblem,
    allowed,
    measure_decisions,
    overshoot,
)
from fair_ssl_pipeline.methods.scorecard.binning import PRIOR_ROWS, Loss
from fair_ssl_pipeline.methods.scorecard.card import add_up
from fair_ssl_pipeline.methods.scorecard.constraints import FeatureConstraint, Steps

# Of the softened decisions at each step, in standard deviations of the total.
WIDTHS = (0.2, 0.1, 0.1, 0.05, 0.05, 0.03, 0.03)
MAX_MOVE = 0.3  # in the same unit: a larger step leaves the rows that it was worked out on
HALVINGS = 6
# Any gap closes if nearly everybody gets one decision. So the rarer decision must go to this share
# of the rows that get it with no constraint, and a limit that needs fewer is out of reach.
MIN_RARER_SIDE = 0.5
MIN_RARER_SIDE_AT_A_COST = 0.2  # since selecting fewer may then be the cheapest way to the limit
COLLAPSE_COST = 50.0  # of the merit, for each share of the rows short of that: more than it buys
LEEWAY_COST = 2.0  # of the merit, for each unit of a miss that is within the leeway
# Of the local search:
MOVES = 12  # at most
MIN_GAIN = 0.001  # of the merit: less is noise, and would only make the points look odd
NUDGES = (1, -1, 2, -2, 3, -3, 5, -5, 8, -8, 13, -13)  # points
SLIDES = (1, 2, 3)  # cells
TRIES = 4  # of the most promising moves, since their promise is an estimate
SIZE_COST = 1e-5  # of the merit for each point, so that the smaller of two like moves wins


@dataclass(frozen=True, eq=False)
class CardRows:
    """The training rows. Rates are measured on all, and the points are fitted to a sample."""

    cells: np.ndarray  # (features, rows)
    sample: np.ndarray  # positions of the sampled rows
    sampled: np.ndarray  # (features, sampled rows) their cells
    share: np.ndarray  # (sampled rows,) their weights, which add up to 1
    modelled: np.ndarray  # (sampled rows, rates) their parts in the rates, by the features alone

    @classmethod
    def of(cls, problem: FairProblem, cells: np.ndarray, most: int) -> Self:
        """Sample no more than `most` rows."""
        rows = cells.shape[1]
        sample = np.sort(np.random.default_rng(0).permutation(rows)[:most])
        weight = problem.weight[sample]
        modelled = problem.modelled[sample] * rows / weight.sum()
        cells = np.ascontiguousarray(cells, dtype=np.intp)  # which indexes without a copy
        sampled = cells.take(sample, axis=1)
        return cls(cells, sample, sampled, weight / weight.sum(), modelled)


@dataclass(frozen=True, eq=False)
class CardGoal:
    """An aim, less what the threshold rule leaves of it, since that would be to chase noise."""

    problem: FairProblem
    aim: Aim
    excused: np.ndarray  # (rates,)
    floor: float  # of the modelled recall
    # What the labels add to that recall. It is the rule's, whose scores of them are out of fold.
    correction: float
    rarest: float  # the least share of the rows that either decision may get
    leeway: float = 0.0  # a miss up to this size has the lower `LEEWAY_COST`

    @classmethod
    def of(
        cls, problem: FairProblem, aim: Aim, decisions: np.ndarray, floor: float, free_rate: float
    ) -> Self:
        """Excuse each rate by as much as it lies outside its band under these decisions.

        `free_rate` is the selection rate with no constraint.
        """
        rates = decisions @ problem.measured
        reach = allowed(problem, rates, aim) / 2
        centre = (problem.highest(rates - reach) - problem.highest(-rates - reach)) / 2
        correction = float(decisions @ (problem.recall.measured - problem.recall.modelled))
        excused = rates - rates.clip(centre - reach, centre + reach)
        kept = MIN_RARER_SIDE if aim.cost_ratio is None else MIN_RARER_SIDE_AT_A_COST
        rarest = kept * min(free_rate, 1 - free_rate) if aim.selection_rate is None else 0.0
        return cls(problem, aim, excused, floor, correction, rarest)

    def rates(self, decisions: np.ndarray) -> np.ndarray:
        """(rates,) those that must lie within `reach` of their block's centre."""
        return decisions @ self.problem.measured - self.excused

    def reach(self, rates: np.ndarray) -> np.ndarray:
        """(rates,) half of each band's width."""
        return allowed(self.problem, rates, self.aim) / 2

    def selected(self, decisions: np.ndarray) -> float:
        """The overall selection rate."""
        return float(np.average(decisions, weights=self.problem.weight))

    def recall(self, decisions: np.ndarray) -> float:
        """The modelled recall."""
        return float(decisions @ self.problem.recall.modelled)

    @property
    def overall(self) -> np.ndarray:
        """(rows,) how much each counts toward the operating point: a recall, or else a rate."""
        outcome = self.problem.outcome
        return outcome / self.problem.mean(outcome) if self.floor else np.ones(len(outcome))

    @property
    def band(self) -> tuple[float, float]:
        """The centre and the half width of the values of that which would do."""
        if self.floor:
            return self.floor + 1, 1.0
        wanted = self.aim.selection_rate
        return (0.5, 0.5 - self.rarest) if wanted is None else (wanted, 0.0)

    def collapse(self, selected: Any) -> Any:
        """What it costs that these selection rates leave too few rows one of the decisions."""
        return COLLAPSE_COST * np.maximum(self.rarest - np.minimum(selected, 1 - selected), 0)

    def missed(self, decisions: np.ndarray) -> float:
        """How far the decisions are from the limits, and from the operating point."""
        return self._judge(decisions)[1]

    def merit(self, decisions: np.ndarray) -> tuple[bool, float]:
        """Higher is better, by the measure of the threshold solver."""
        value, missed = self._judge(decisions)
        return self.aim.admits(decisions), value - self.cost_of(missed)

    def cost_of(self, missed: Any) -> Any:
        """The objective that is worth giving up to avoid these misses."""
        within = np.minimum(missed, self.leeway)
        return LEEWAY_COST * within + OVERSHOOT_COST * (missed - within)

    def _judge(self, decisions: np.ndarray) -> tuple[float, float]:
        rates, selected, value = measure_decisions(self.problem, decisions, self.aim)
        missed = self._missed(rates - self.excused, selected, self.recall(decisions))
        return value - self.collapse(selected), missed

    def value_of(self, shares: np.ndarray) -> float:
        """The objective, from the shares of the rows that are selected, and are so rightly."""
        (selected, hits), favourable = shares, self.problem.totals[1] / self.problem.totals[0]
        table = [[1 - favourable - selected + hits, selected - hits], [favourable - hits, hits]]
        return self.aim.value(np.array([[*table, [0, 0]]]).clip(min=TINY))

    def miss_of(self, sums: np.ndarray) -> float:
        """How far off the rates are, which those two shares follow, or how near to a collapse."""
        selected, recall = sums[-2], sums[-1] * self.problem.totals[0] / self.problem.totals[1]
        return self._missed(sums[:-2], selected, recall) + self.collapse(selected) / OVERSHOOT_COST

    def _missed(self, rates: np.ndarray, selected: float, recall: float) -> float:
        missed = overshoot(self.problem, rates, self.aim)
        if self.aim.selection_rate is not None:
            return missed + RATE_COST * abs(selected - self.aim.selection_rate)
        return missed + RATE_COST * max(self.floor - recall, 0)


def slopes_of(function: Callable[[np.ndarray], float], at: np.ndarray) -> tuple[float, np.ndarray]:
    """A function's value and its gradient, by forward differences."""
    value, step = function(at), 1e-7
    return value, (np.array(list(map(function, at + step * np.eye(len(at))))) - value) / step


def _design(steps: list[Steps], rows: CardRows) -> np.ndarray:
    parts = [each.basis[cells] for each, cells in zip(steps, rows.sampled, strict=True)]
    return np.column_stack([np.ones(len(rows.share)), *parts])


def _by_feature(steps: list[Steps], point: np.ndarray) -> list[np.ndarray]:
    """Each feature's sizes, from those of all that follow the constant."""
    return np.split(point, np.cumsum([1, *(len(each.sizes) for each in steps)])[:-1])[1:]


def fit_values(
    steps: list[Steps], constant: float, rows: CardRows, loss: Loss, goal: CardGoal
) -> Iterator[tuple[list[np.ndarray], float, np.ndarray]]:
    """Yield the values and the constant after each Newton step, and the rates' prices."""

    def values_at(point: np.ndarray) -> list[np.ndarray]:
        # Summed step by step, so that rounding cannot part a bin or reverse a direction.
        pairs = zip(steps, _by_feature(steps, point), strict=True)
        return [(each.basis * sizes).sum(axis=1) for each, sizes in pairs]

    point = np.concatenate([[constant], *(each.sizes for each in steps)])
    sign = np.concatenate([[0], *(each.signs for each in steps)])
    design, values = _design(steps, rows), values_at(point)
    loads = np.column_stack([rows.modelled, rows.share * goal.overall[rows.sample]])
    prior = PRIOR_ROWS * loss.slopes(design @ point)[1].mean() + TINY**2

    for width in WIDTHS:
        z = design @ point
        spread = max(float(z.std()), TINY)
        width *= spread
        first, second = loss.slopes(z)
        soft, everyone = expit(z / width), expit((add_up(values, rows.cells) + point[0]) / width)
        ridge = prior * (np.arange(len(point)) > 0)
        hessian = (design.T * second) @ design + np.diag(ridge + prior * 1e-3)
        # The known groups say where the rates stand, and the modelled ones how they move. A
        # card that moved by the known ones too would close the gap on these very people.
        moves = (loads.T * (soft * (1 - soft) / width)) @ design
        rates = np.append(goal.rates(everyone), goal.selected(everyone * goal.overall))
        gradient = first @ design + ridge * point
        step, prices = _newton(hessian, gradient, moves, rates, point, sign, goal)

        change = design @ step
        size = min(1.0, MAX_MOVE * spread / max(float(np.sqrt(rows.share @ change**2)), TINY))
        before = loss(z) + ridge @ point**2 / 2 + soft @ loads @ prices
        for _ in range(HALVINGS):
            moved = z + size * change
            after = loss(moved) + ridge @ (point + size * step) ** 2 / 2
            if after + expit(moved / width) @ loads @ prices <= before:
                break
            size /= 2
        point = point + size * step
        point[point * sign < 0] = 0  # by rounding
        values = values_at(point)
        yield values, float(point[0]), prices


def _newton(
    hessian: np.ndarray,
    gradient: np.ndarray,
    moves: np.ndarray,
    rates: np.ndarray,
    point: np.ndarray,
    sign: np.ndarray,
    goal: CardGoal,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best step, and the price of each rate and then of the operating point.

    Its unknowns are the step, each block's centre, and each rate's place within its band.
    """
    problem, (wanted, leeway), count = goal.problem, goal.band, len(rates)
    members = [np.isin(np.arange(count), block) for block in problem.blocks]
    centres = np.reshape(members, (len(members), count)).T.astype(float)
    reach = np.append(goal.reach(rates[:-1]), leeway) + TINY
    softness = np.sqrt(np.append(SHRINKAGE * problem.noise, 0) + MIN_RIDGE)
    misses = np.hstack([moves, -centres, -np.eye(count)]) / softness[:, None]
    wants = (np.append(np.zeros(count - 1), wanted) - rates) / softness

    root = cholesky(hessian)
    system = np.vstack([np.pad(root, [(0, 0), (0, misses.shape[1] - len(root))]), misses])
    right = np.concatenate([-solve_triangular(root, gradient, trans="T"), wants])
    free = np.full(len(members), np.inf)
    low = np.concatenate([np.where(sign > 0, -point, -np.inf), -free, -reach])
    high = np.concatenate([np.where(sign < 0, -point, np.inf), free, reach])
    found = lsq_linear(system, right, (low, high), method="bvls").x
    return found[: len(point)], (misses @ found - wants) / softness


def local_search(
    constraints: list[FeatureConstraint],
    points: list[np.ndarray],
    cutoff: int,
    rows: CardRows,
    goal: CardGoal,
) -> tuple[list[np.ndarray], int]:
    """Return the improved points and cutoff. No bin is added, and no direction is reversed."""
    points, used = list(points), [at for at, own in enumerate(points) if own.any()]
    outcome = goal.problem.outcome[rows.sample]
    parts = np.column_stack([rows.modelled, rows.share, rows.share * outcome])
    margin = add_up(points, rows.cells) - cutoff
    merit = goal.merit(margin >= 0)
    for _ in range(MOVES if used else 0):
        moves, effects = [], []
        for at in used:
            changes = _allowed_changes(constraints[at], points[at])
            moves += [(at, change) for change in changes]
            effects.append(_effects(changes, rows.sampled[at], margin[rows.sample], parts))
        promise = _promise(np.vstack(effects), margin >= 0, goal)
        promise -= SIZE_COST * np.array([np.abs(change).max() for _, change in moves])
        for best in np.argsort(-promise, kind="stable")[:TRIES]:
            at, change = moves[best]
            moved = margin + change[rows.cells[at]]
            if (new := goal.merit(moved >= 0)) > (merit[0], merit[1] + MIN_GAIN):
                points[at], margin, merit = points[at] + change, moved, new
                break
        else:
            break
    return [own - own.min() for own in points], cutoff - sum(int(own.min()) for own in points)


def _allowed_changes(constraint: FeatureConstraint, points: np.ndarray) -> np.ndarray:
    """(changes, cells) those to try that the constraint allows."""
    is_ordered = constraint.feature.kind != "category"
    moved = constraint.conform(points + np.array(list(_changes(points, is_ordered))))
    if constraint.joined is not None and is_ordered:  # No edge of the user's may slide away.
        moved = moved[((np.diff(moved[:, :-1]) != 0) == (np.diff(points[:-1]) != 0)).all(axis=1)]
    return moved[constraint.keeps_order(moved)] - points


def _changes(points: np.ndarray, is_ordered: bool) -> Iterator[np.ndarray]:
    """Each (cells,) change to try. One that moves every cell alike moves the cutoff."""
    own = points[:-1]
    steps = np.diff(own)
    bins = np.append(0, (steps != 0).cumsum()) if is_ordered else own
    masks = np.append(bins, -(2**30)) == np.unique(bins)[:, None]
    changes = np.multiply.outer(NUDGES, np.vstack([masks, np.ones(len(points), dtype=bool)]))
    changes = changes.reshape(-1, len(points))
    if not is_ordered:
        yield from changes
        return
    yield from changes[(np.diff(own + changes[:, :-1]) * steps >= 0).all(axis=1)]
    for edge in np.flatnonzero(steps) + 1:
        for cells in SLIDES:
            for span, source in (
                (slice(edge, min(edge + cells, len(own))), edge - 1),
                (slice(max(edge - cells, 0), edge), edge),
            ):
                if not np.ptp(bins[span]):
                    change = np.zeros_like(points)
                    change[span] = own[source] - own[span]
                    yield change


def _effects(
    changes: np.ndarray, cells: np.ndarray, margin: np.ndarray, parts: np.ndarray
) -> np.ndarray:
    """(changes, parts): how each change would move the sums of `parts` over the selected rows."""
    sizes, places = np.unique(np.append(changes, 0), return_inverse=True)
    shape = changes.shape[1], len(sizes) + 1
    # Each row is counted at the smallest of the sizes that would select it.
    keys = cells * shape[1] + np.searchsorted(sizes, -margin)
    rows = np.arange(len(keys) + 1)
    counter = csr_array((np.ones(len(keys)), keys, rows), (len(keys), shape[0] * shape[1]))
    sums = (counter.T @ parts).reshape(*shape, -1).cumsum(axis=1)
    sums -= sums[:, [places[-1]]]
    return sums[np.arange(shape[0]), places[:-1].reshape(changes.shape)].sum(axis=1)


def _promise(effects: np.ndarray, decisions: np.ndarray, goal: CardGoal) -> np.ndarray:
    """(moves,) about the merit after each, up to a constant."""
    problem, aim = goal.problem, goal.aim
    now, selected = goal.rates(decisions), goal.selected(decisions)
    rates, reach = now + effects[:, :-2], goal.reach(now)
    missed = np.zeros(len(effects))
    for block in problem.blocks:
        own, half = rates[:, block], reach[block]
        beyond = np.maximum((own - half).max(axis=1) - (own + half).min(axis=1), 0)
        is_ratio = aim.min_ratio and problem.selects[block[0]]
        missed += beyond / (np.clip(now[block].max(), TINY, 1) if is_ratio else 1)
    if aim.selection_rate is not None:
        missed += RATE_COST * np.abs(selected + effects[:, -2] - aim.selection_rate)

    favourable = goal.selected(problem.outcome)
    if goal.floor:
        recall = goal.recall(decisions) + effects[:, -1] / favourable
        missed += RATE_COST * np.maximum(goal.floor - recall, 0)

    # Kept off the constant rules, at which MCC has no slope.
    at = np.array([selected, goal.selected(decisions * problem.outcome)])
    at = 0.99 * at + 0.005 * np.array([1, favourable])
    slopes = slopes_of(goal.value_of, at)[1]
    collapse = goal.collapse(selected + effects[:, -2])
    return effects[:, -2:] @ slopes - collapse - goal.cost_of(missed)
