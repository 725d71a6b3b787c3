"""The fair problem: each group's rates, estimated from rows with any blanks, and their limits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.linalg import block_diag

from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.methods.fair_classifier.recall import Recall
from fair_ssl_pipeline.methods.fair_classifier.rule import Scores
from fair_ssl_pipeline.sample import UNKNOWN, one_hot

# How far the group probabilities are expected to misstate a rate. Observed groups correct the
# rate in full when their own sampling error is well below this. A larger value for a group with
# few known rows widens its true gap: the model has already learned from those same rows.
MODEL_ERROR = 0.02
DECISION_VARIANCE = 0.15  # q (1 - q) at a selection rate near a fifth; q is not yet known
FEW_ROWS = 30  # the audit's default for a group that is too small to judge
MIN_RATE_ROWS = 2  # rows; the rate of fewer is 0 or 1, and would drag all the others there
MAX_FLOOR = 0.02  # so that noise alone never spends much of the usual limit of 0.05
MAX_CELLS = 20_000_000  # rows × rates, 160 MB an array; beyond it the search takes spaced rows
MAX_STRETCH = 20  # probabilities that say less of the group than 1 in 20 would magnify only noise
SELECTION = 2  # the term of the selection rates, where the first two are rates given the outcome
TINY = 1e-9  # keeps a rate with no rows behind it finite
# Objective given up for each unit of gap beyond the tolerance: more than a gap ever buys.
OVERSHOOT_COST = 5.0
RATE_COST = 2.0  # a missed `selection_rate` counts double, or selecting fewer would close gaps


@dataclass(frozen=True)
class Aim:
    """The limits and the goal of one rule."""

    tolerance: float
    objective: str = Goal.objective
    selection_rate: float | None = None
    min_ratio: float | None = None
    cost_ratio: float | None = None
    min_recall: float | None = None
    max_gini_loss: float | None = None  # for the path of tolerances; no solver reads it
    veto_ratio: float | None = None  # becomes `min_ratio` if the rule would otherwise miss it

    @property
    def unconstrained(self) -> "Aim":
        """The same goal, with no limit on the groups' rates."""
        return replace(self, tolerance=1.0, min_ratio=None, veto_ratio=None)

    @cached_property
    def _goal(self) -> Goal:
        return Goal(self.objective, self.cost_ratio)

    def value(self, counts: np.ndarray) -> float:
        """The objective of a `metrics.count` table. A cost is put on the scale of an accuracy."""
        value = self._goal.value(counts)
        return value if self.cost_ratio is None else value * 2 / (1 + self.cost_ratio)

    def admits(self, decisions: np.ndarray) -> bool:
        """A rule that decides everybody alike is a last resort, unless it may be the cheapest."""
        return self.cost_ratio is not None or bool(decisions.any() and not decisions.all())


class Solution(NamedTuple):
    """A rule, and its decisions on the problem's rows."""

    rule: Any  # a `Rule`, a `ClassRule` or a `Card`
    decisions: np.ndarray  # (rows,), or with three or more classes (rows, shares)
    scores: Any = None  # (rows,) by which it ranks them; None with three or more classes


class Solver(Protocol):
    """Finds the best rule of one form: thresholds, class scores or points."""

    @property
    def relaxation(self) -> "Solver | None":
        """A quicker solver of a freer form, on which `tolerance="auto"` searches first."""

    def solve(self, problem: "FairProblem", aim: Aim) -> Solution:
        """Return the rule with the best expected objective within the limits, or the nearest."""

    def check(self, problem: "FairProblem", aim: Aim, rule: Any, min_ratio: float | None) -> None:
        """Warn if the rule is constant, or misses its aim or the user's own `min_ratio`."""


@dataclass(frozen=True, eq=False)
class FairProblem:
    """The rates to equalise, each a weighted mean of the decisions, and the solver to do it."""

    solver: Solver
    outcome: np.ndarray  # (rows,)
    jitter: np.ndarray  # (rows,)
    modelled: np.ndarray  # (rows, rates) weights that a rule can compute when it decides
    measured: np.ndarray  # (rows, rates) weights corrected by the observed y and s
    noise: np.ndarray  # (rates,) variance of a rate's error, given that correction
    floors: np.ndarray  # (rates,) tolerance below which a rate is not worth equalising
    shares: np.ndarray  # (rates,) share of the rows behind each rate
    constrained: np.ndarray  # (terms, groups) mask of the rates
    # The rest default to one grouping of unweighted rows, of which nothing more is known.
    weight: Any = None  # (rows,) with a mean of 1
    groupings: Any = None  # (groups,) the grouping of each group
    stretch: Any = None  # (rates, rates) already applied to both weights; see `_stretch`
    slack: Any = None  # (rates,) how far the rate of a handful of people may stray by chance
    bias: Any = None  # (rates,) the part of `noise` that is the model's error, not sampling
    evidence: Any = None  # (rates,) effective rows on which an audit could measure the rate
    sizes: Any = None  # (rates,) known rows of the rate's group
    recall: Any = None  # a `Recall`
    positions: Any = None  # (rows,) in the training table
    # With three or more classes, `outcome` and `jitter` are (rows, classes), and each rate exists
    # for each *share*: a class, or "at least this grade".
    counted: Any = None  # (classes, shares) 1 where a class counts toward a share

    def __post_init__(self) -> None:
        rates = len(self.shares)
        defaults = dict.fromkeys(("slack", "bias", "evidence", "sizes"), np.zeros(rates)) | {
            "weight": np.ones(len(self.outcome)),
            "groupings": np.zeros(self.constrained.shape[1], dtype=int),
            "positions": np.arange(len(self.outcome)),
            "stretch": np.eye(rates),
        }
        for name, default in defaults.items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, default)
        if self.recall is None:
            object.__setattr__(self, "recall", Recall.of(self.outcome, self.weight))

    def solve(self, aim: Aim, solver: Solver | None = None) -> Solution:
        """Return the best rule for this aim, by the problem's own solver unless one is given."""
        solver = solver or self.solver
        found = solver.solve(self, replace(aim, veto_ratio=None))
        if aim.veto_ratio is None or not self.constrained.any():
            return found
        rates = found.decisions @ self.measured
        highest = self.highest(rates)
        is_tighter = (1 - aim.veto_ratio) * highest < aim.tolerance
        if not (is_tighter & (rates + 2 * self.slack < aim.veto_ratio * highest)).any():
            return found
        return solver.solve(self, replace(aim, min_ratio=aim.veto_ratio, veto_ratio=None))

    def mean(self, values: np.ndarray) -> float:
        """The weighted mean of (rows,) values."""
        return float(self.weight @ values / self.weight.sum())

    @cached_property
    def tally(self) -> np.ndarray:
        """(rates + 2, rows): `measured`, `weight` and its favourable part, to sum in one pass."""
        return np.vstack([self.measured.T, self.weight, self.weight * self.outcome])

    @cached_property
    def totals(self) -> np.ndarray:
        """The sums of the last two of those over all rows."""
        return self.tally[-2:].sum(axis=1)

    @cached_property
    def largest_part(self) -> float:
        """The most that one row moves a rate."""
        return float(np.abs(self.measured).max(initial=1 / len(self.outcome)))

    @cached_property
    def terms(self) -> np.ndarray:
        """(rates,) the term of each rate."""
        return np.nonzero(self.constrained)[0]

    @cached_property
    def owners(self) -> np.ndarray:
        """(rates,) the grouping of each rate."""
        return self.groupings[np.nonzero(self.constrained)[1]]

    @cached_property
    def selects(self) -> np.ndarray:
        """(rates,) mask of the selection rates, which `min_ratio` limits."""
        return self.terms == (0 if len(self.constrained) == 1 else SELECTION)

    @cached_property
    def gapped(self) -> np.ndarray:
        """(rates,) mask of the rates whose gap the tolerance limits."""
        return self.terms != SELECTION

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        """The positions of each set of rates that are compared: one term in one grouping."""
        keys = self.owners * len(self.constrained) + self.terms
        return [np.flatnonzero(keys == key) for key in np.unique(keys)]

    def highest(self, values: np.ndarray) -> np.ndarray:
        """(rates,) the largest of the values in each rate's block."""
        highest = np.empty(len(values))
        for block in self.blocks:
            highest[block] = values[block].max()
        return highest

    def widest_gap(self, rates: np.ndarray) -> float:
        """The largest minus the smallest rate, in the worst block that the tolerance limits."""
        gaps = self.highest(rates) + self.highest(-rates)
        return float(max(gaps[self.gapped], default=np.nan))

    def lowest_ratio(self, rates: np.ndarray) -> float | None:
        """The lowest selection rate over the highest, in the worst block."""
        ratios = rates.clip(min=0) / self.highest(rates).clip(min=TINY)
        return float(ratios[self.selects].min()) if self.selects.any() else None

    def shifts(self, prices: np.ndarray) -> np.ndarray:
        """The (terms, groups) shifts of the `Rule` that charges these prices."""
        shifts = np.zeros(self.constrained.shape)
        shifts[self.constrained] = self.stretch @ prices / self.shares
        # A row's part in a selection rate is the sum of its parts in the other two.
        return shifts[:SELECTION] + shifts[SELECTION:].sum(axis=0)


def allowed(problem: FairProblem, rates: np.ndarray, aim: Aim) -> np.ndarray:
    """(rates,) the width of the band about its block's centre in which each rate must lie."""
    width = np.where(problem.gapped, np.maximum(aim.tolerance, problem.floors), 1.0)
    if aim.min_ratio:
        by_ratio = (1 - aim.min_ratio) * problem.highest(rates).clip(min=0)
        width = np.where(problem.selects, np.minimum(width, by_ratio), width)
    return width + 2 * problem.slack


def overshoot(problem: FairProblem, rates: np.ndarray, aim: Aim) -> float:
    """How far the rates are from the aim: the sum over the groupings of their worst block's."""
    reach = allowed(problem, rates, aim) / 2
    beyond = np.maximum(problem.highest(rates - reach) + problem.highest(-rates - reach), 0)
    if aim.min_ratio:
        # Where few are selected, a miss that is nothing as a gap is much as a ratio.
        beyond /= np.where(problem.selects, problem.highest(rates).clip(TINY, 1), 1)
    worst = np.zeros(len(problem.groupings))
    np.maximum.at(worst, problem.owners, beyond)
    return float(worst.sum())


def measure_decisions(
    problem: FairProblem, decisions: np.ndarray, aim: Aim
) -> tuple[np.ndarray, float, float]:
    """Return the (rates,), the overall selection rate and the expected objective."""
    sums, totals = problem.tally @ decisions.astype(float), problem.totals
    # Where all are selected, rounding must not leave a sliver of a row on the other side.
    rows, favourable = np.column_stack([(totals - sums[-2:]) * (not decisions.all()), sums[-2:]])
    value = aim.value(np.array([[rows - favourable, favourable, [0, 0]]]).clip(min=0))
    return sums[:-2], float(rows[1] / rows.sum()), value


def next_threshold(problem: FairProblem, decisions: np.ndarray, aim: Aim) -> float:
    """The probability at which selecting one more row leaves the objective unchanged."""
    if aim.cost_ratio is not None:
        return aim.cost_ratio / (1 + aim.cost_ratio)
    if aim.objective == "accuracy":
        return 0.5
    if aim.objective == "balanced_accuracy" or not decisions.any() or (decisions == 1).all():
        return problem.mean(problem.outcome)
    # For MCC it lies halfway between the mean probabilities of the two sides.
    rows, favourable = problem.tally[-2:] @ np.array([decisions, 1.0 - decisions]).T
    return float((favourable / rows).mean())


def pose(
    scores: Scores,
    y: np.ndarray,
    s: np.ndarray,
    constrained: np.ndarray,
    weight: np.ndarray | None = None,
    *,
    solver: Solver,
    informed: np.ndarray | None = None,
    adapt: bool = False,
    every: int | None = None,
    drawn: Any = 1.0,
    credibility: float = 1.0,
) -> FairProblem:
    """Build one grouping's problem from out-of-fold scores, y (1 is favourable) and the groups.

    `s` holds codes, where one past the last group marks a row known to be in none of them, or
    (rows, groups) probabilities, NaN for a blank. `informed` replaces `scores.group` where more
    is known in training than a rule will see. `adapt` gives a handful of rows some slack.
    `drawn` is each row's chance of being in this sample of the table. `credibility` is the share
    of a gap on these rows that is taken for real.
    """
    every = every or spacing(scores.group.size)
    rows, is_proxy = slice(None, None, every), s.ndim == 2
    scores = Scores(scores.outcome[rows], scores.group[rows], scores.content[rows])
    y, s, drawn = y[rows], s[rows], np.broadcast_to(drawn, len(y))[rows] / every
    weight = np.ones(len(y)) if weight is None else weight[rows] / weight[rows].mean()
    known = ~np.isnan(s[:, 0]) if is_proxy else s != UNKNOWN
    members = np.nan_to_num(s) if is_proxy else one_hot(s, constrained.shape[1])

    def by_term(cells: np.ndarray) -> np.ndarray:
        if len(constrained) > SELECTION:
            return np.concatenate([cells, cells.sum(axis=1, keepdims=True)], axis=1)
        return cells

    def by_rate(cells: np.ndarray) -> np.ndarray:
        return by_term(cells)[:, constrained] * weight[:, None]

    best = scores if informed is None else replace(scores, group=informed[rows])
    cells = best.cells(np.where(y == UNKNOWN, scores.outcome, y))
    constrained = constrained & (by_term(cells).sum(axis=0) >= (MIN_RATE_ROWS if adapt else TINY))
    constrained &= constrained.sum(axis=1, keepdims=True) > 1
    # Within its recorded group, a row is split between the terms as the model would split it.
    split = cells / np.maximum(cells.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    expected, observed = by_rate(cells), by_rate(split * members[:, None, :])
    error = (observed - expected) * (known / max(np.average(known, weights=weight), TINY))[:, None]

    noise = DECISION_VARIANCE * (error**2).sum(axis=0) / _totals(expected) ** 2
    # With nobody observed in a rate, the correction would only cancel its weights.
    trust = MODEL_ERROR**2 / (MODEL_ERROR**2 + noise) * observed.any(axis=0)
    noise = (1 - trust) * MODEL_ERROR**2
    measured, modelled = expected + trust * error, by_rate(scores.cells())

    stretch = _stretch(members, weight, constrained) if is_proxy else np.eye(len(noise))
    magnified = stretch.diagonal().clip(min=1)
    stretch = stretch @ _shrinkage(_totals(expected), constrained, credibility)
    behind = _effective(expected, weight) / magnified
    seen = observed * ((y != UNKNOWN)[:, None] | _needs_no_outcome(constrained))
    return FairProblem(
        solver,
        scores.outcome,
        scores.jitter,
        modelled / _totals(modelled) @ stretch,
        measured / _totals(measured) @ stretch,
        noise * magnified**2,
        _floors(noise + DECISION_VARIANCE / behind, constrained),
        _totals(modelled) / len(y),
        constrained,
        weight,
        stretch=stretch,
        slack=adapt * _slack(behind),
        bias=(1 - trust) * noise,
        evidence=_effective(seen, weight * drawn) / magnified,
        sizes=(1 / drawn @ members)[np.nonzero(constrained)[1]],
    )


def spacing(cells: int) -> int:
    """Every how many rows the search takes one, for this many rows × rates."""
    return 1 + cells // MAX_CELLS


def join(problems: Sequence[FairProblem]) -> FairProblem:
    """One problem from those of several groupings of the same rows."""
    order = np.argsort(np.concatenate([each.terms for each in problems]), kind="stable")
    names = (
        "modelled",
        "measured",
        "noise",
        "floors",
        "shares",
        "slack",
        "bias",
        "evidence",
        "sizes",
    )
    by_rate: dict[str, Any] = {
        name: np.hstack([getattr(each, name) for each in problems])[..., order] for name in names
    }
    groups = [each.constrained.shape[1] for each in problems]
    return replace(
        problems[0],
        constrained=np.hstack([each.constrained for each in problems]),
        groupings=np.arange(len(problems)).repeat(groups),
        stretch=block_diag(*(each.stretch for each in problems))[np.ix_(order, order)],
        **by_rate,
    )


def _stretch(members: np.ndarray, weight: np.ndarray, constrained: np.ndarray) -> np.ndarray:
    """The matrix that turns probability-weighted rates into those of the linear estimate.

    Weighting by probabilities mixes the groups, and so understates a gap. The audit judges the
    unmixed rates, so the rule holds those together.
    """
    mixed = (members * weight[:, None]).T @ members
    blocks = []
    for groups in constrained:
        mix = mixed[np.ix_(groups, groups)]
        mix = mix / np.maximum(mix.sum(axis=0), TINY)
        blocks.append(np.linalg.inv(mix + (np.eye(len(mix)) - mix) / MAX_STRETCH))
    return block_diag(*blocks)


def _shrinkage(sizes: np.ndarray, constrained: np.ndarray, kept: float) -> np.ndarray:
    """The matrix that keeps this share of each rate's distance from the mean of its term."""
    terms = np.nonzero(constrained)[0]
    pooled = (terms[:, None] == terms) * sizes[:, None]
    return kept * np.eye(len(terms)) + (1 - kept) * pooled / pooled.sum(axis=0)


def _slack(rows: np.ndarray) -> np.ndarray:
    """The standard error of a rate on so many rows, beyond that which `FEW_ROWS` would have."""
    return np.sqrt(DECISION_VARIANCE * np.maximum(1 / np.maximum(rows, 1) - 1 / FEW_ROWS, 0))


def _effective(parts: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(rates,) Kish's effective sample size of each rate's weighted `parts`."""
    return _totals(parts) ** 2 / np.maximum(weight @ parts, TINY)


def _needs_no_outcome(constrained: np.ndarray) -> np.ndarray:
    return (np.nonzero(constrained)[0] == SELECTION) | (len(constrained) == 1)


def _floors(variance: np.ndarray, constrained: np.ndarray) -> np.ndarray:
    """Let the better known of two terms keep a gap of the other's standard error.

    The worse of the two gaps is what counts, so closing it further would cost and gain little.
    """
    terms = np.nonzero(constrained)[0]
    errors = np.sqrt([np.sort(variance[terms == term])[-2:].sum() for term in range(SELECTION)])
    floors = np.where(errors < errors.max(), min(errors.max(), MAX_FLOOR), 0.0)
    return np.append(floors, 0.0)[terms]


def _totals(weights: np.ndarray) -> np.ndarray:
    return np.maximum(weights.sum(axis=0), TINY)
