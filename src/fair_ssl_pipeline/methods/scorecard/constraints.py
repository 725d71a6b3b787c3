"""What every card of a fit must obey, beside the limits on the groups' rates.

To close a gap, an unrestricted card rewards whatever the disadvantaged group has more of. Three
restrictions keep its points true to the outcome:

- A feature gets points only with evidence of a link to the outcome, given the other features.
- A fair card keeps the unconstrained card's bins, in their order. It may close the step between
  two of them, and never turn it round.
- A blank without evidence of its own is *neutral*: it gets the feature's average points.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit, ndtri

from fair_ssl_pipeline.core.logistic import fit_logistic
from fair_ssl_pipeline.methods.fair_classifier.ensemble import effective_weights
from fair_ssl_pipeline.methods.fair_classifier.problem import TINY
from fair_ssl_pipeline.methods.fair_classifier.table import TrainingTable
from fair_ssl_pipeline.methods.scorecard.features import Feature
from fair_ssl_pipeline.sample import UNKNOWN

MIN_BIN_ROWS = 10  # with fewer, the blank or "any other value" is neutral, whatever their outcomes
# Of the screening:
EFFECT_SD = 0.4  # in log odds: the prior of what a real feature adds to a row
MIN_SPREAD = 0.15  # of an indicator, or a rare one would be expected to have a huge effect
WAVES = 4  # cosines along a number, beside its trend: enough for a threshold or an arch
# The Bayes factor that a feature needs is 1 for every `FEW_OUTCOMES`, from 1 up to this. Few
# outcomes prove little, and there a real feature that is left out costs more than a false one.
MAX_BAYES_FACTOR = 4.0
FEW_OUTCOMES = 100
MAX_SCREENED = 10_000  # rows of each outcome; an effect that they miss would not earn a bin
SUREST = 0.001  # of a probability: a row that the model is surer of would carry no weight


class Steps(NamedTuple):
    """A feature's values as the steps between its bins, so that a direction is a bound."""

    basis: np.ndarray  # (cells, steps), centred on the training rows
    sizes: np.ndarray  # (steps,)
    signs: np.ndarray  # (steps,) that each must keep; 0 for either


@dataclass(frozen=True, eq=False)
class FeatureConstraint:
    """The shapes that one feature's points may take."""

    feature: Feature
    rows: np.ndarray  # (cells,) training rows
    direction: int  # 1 or -1 where its points must rise or fall, else 0
    joined: np.ndarray | None  # (cells,) equal where the user's `bins` join them; None without any
    is_linked: bool = True  # whether its values may get points, and not only its blank
    is_blank_linked: bool = True
    free: np.ndarray | None = None  # (cells,) the unconstrained points, whose order is to be kept

    @classmethod
    def of(
        cls, feature: Feature, cells: np.ndarray, direction: int, joined: np.ndarray | None
    ) -> Self:
        """From the (rows,) cells of the training rows, before any screening."""
        return cls(feature, np.bincount(cells, minlength=len(feature)), direction, joined)

    @property
    def neutral(self) -> np.ndarray:
        """(cells,) mask of those that get the average points of the others."""
        neutral = np.zeros(len(self.rows), dtype=bool)
        neutral[-1] = self.rows[-1] < MIN_BIN_ROWS or not self.is_blank_linked
        if self.feature.kind == "category" and self.is_linked:
            neutral[-2] = self.rows[-2] < MIN_BIN_ROWS
        return neutral

    def average(self, values: np.ndarray) -> np.ndarray:
        """Of (..., cells) values, the (...) mean over the training rows that are not neutral."""
        held = self.rows * ~self.neutral
        return values @ held / max(held.sum(), 1)

    def steps(self, values: np.ndarray) -> Steps:
        """Code (cells,) values. A number keeps its directions, and under `free` any feature."""
        neutral = self.neutral
        if self.free is None and self.feature.kind != "category":
            edges = np.flatnonzero(np.diff(values[:-1]))
            basis, sizes = np.arange(len(values))[:, None] > edges, np.diff(values)[edges]
            signs = np.sign(sizes)
            if values.any() and not neutral[-1]:
                basis = np.column_stack([basis, np.arange(len(values)) == len(values) - 1])
                sizes, signs = np.append(sizes, values[-1] - values[-2]), np.append(signs, 0)
        else:
            heights = np.unique(values[~neutral])
            basis, sizes = values[:, None] >= heights[1:], np.diff(heights)
            signs = np.full(len(sizes), self.free is not None)
        return Steps((basis - self.average(basis.T)) * ~neutral[:, None], sizes, signs)

    def conform(self, points: np.ndarray) -> np.ndarray:
        """(..., cells) whole points, with the neutral cells and the blank put right."""
        points = points.copy()
        if self.free is not None:  # A blank may not lead the best value by more than it does there.
            lead = max(self.free[-1] - self.free[:-1].max(), 0)
            points[..., -1] = np.minimum(points[..., -1], points[..., :-1].max(axis=-1) + lead)
        points[..., self.neutral] = np.rint(self.average(points))[..., None]
        return points

    def keeps_order(self, points: np.ndarray) -> np.ndarray:
        """Which of the (options, cells) points are a flattening of `free`, if there is one."""
        if self.free is None:
            return np.ones(len(points), dtype=bool)
        cells = np.flatnonzero(~self.neutral)
        order = cells[np.argsort(self.free[cells])]
        steps = np.diff(points[:, order])
        is_kept = np.where(np.diff(self.free[order]) > 0, steps >= 0, steps == 0)
        return np.asarray(is_kept.all(axis=1))


def is_reversed(feature: Feature, points: np.ndarray, free: np.ndarray) -> bool:
    """Whether the points run against the unconstrained ones, or reward what those do not."""
    own, unconstrained = points[:-1], free[:-1]
    if np.ptp(own) and not np.ptp(unconstrained):
        return True
    if points[-1] > own.max() and free[-1] <= unconstrained.max():
        return True
    if feature.kind != "category":
        return bool((np.diff(own) * _step_signs(unconstrained) < 0).any())
    # The named levels alone: any other value may be neutral.
    order = np.lexsort([own[:-1], unconstrained[:-1]])
    return bool((np.diff(own[order]) < 0).any())


def _step_signs(points: np.ndarray) -> np.ndarray:
    """The direction of a number at each cut. Inside a bin it is that on both sides, or else 0."""
    steps = np.sign(np.diff(points))
    if not (edges := np.flatnonzero(steps)).size:
        return steps
    places = np.arange(len(steps))
    before = edges[(edges.searchsorted(places, "right") - 1).clip(min=0)]
    after = edges[edges.searchsorted(places).clip(max=len(edges) - 1)]
    return np.where(steps[before] == steps[after], steps[before], 0)


def screen(
    constraints: list[FeatureConstraint],
    cells: np.ndarray,
    table: TrainingTable,
    outcome: np.ndarray,
) -> list[FeatureConstraint]:
    """Mark which features, and which of their blanks, have evidence of a link to the outcome.

    `cells` is (features, rows), and `outcome` the model's probability. Where only the rows that an
    older score approved have an outcome, a link to that approval counts too.
    """
    terms = [
        (basis, own)
        for constraint, own in zip(constraints, cells, strict=True)
        for basis in _effects(constraint)
    ]
    linked = _linked(terms, table.y, table.weight, outcome)
    if table.incumbent is not None:
        linked |= _linked(terms, table.covered.astype(int), table.weight)
    return [
        replace(constraint, is_linked=values, is_blank_linked=blank)
        for constraint, (values, blank) in zip(
            constraints, linked.reshape(-1, 2).tolist(), strict=True
        )
    ]


def _effects(constraint: FeatureConstraint) -> tuple[np.ndarray, np.ndarray]:
    """The (cells, columns) bases of the values' effect and of the blank's, each of variance 1."""
    rows, count = constraint.rows, len(constraint.rows) - 1
    share = rows[:-1] / max(rows[:-1].sum(), 1)
    if constraint.feature.kind == "category":
        basis = np.eye(count)
    else:
        waves = np.arange(1, min(WAVES, count - 1) + 1)
        trend = ndtri((share.cumsum() - share / 2).clip(SUREST, 1 - SUREST))
        along = np.pi * (np.arange(count) + 0.5) / count
        basis = np.column_stack([trend, np.cos(np.outer(along, waves)) / waves])
    basis = np.vstack([basis - share @ basis, np.zeros(basis.shape[1])])
    blank = np.eye(len(rows))[:, -1:] - rows[-1] / rows.sum()

    def scaled(columns: np.ndarray) -> np.ndarray:
        variances = rows @ columns**2 / rows.sum()
        return columns[:, variances > TINY] / max(np.sqrt(variances.sum()), MIN_SPREAD)

    return scaled(basis), scaled(blank)


def _linked(
    terms: list[tuple[np.ndarray, np.ndarray]],
    y: np.ndarray,
    weight: np.ndarray | None,
    probability: np.ndarray | None = None,
) -> np.ndarray:
    """(terms,) mask of the (basis, cells) terms that a logistic model of y needs.

    The model is one Newton step from `probability`, so that the rows are read only once.
    """
    rng = np.random.default_rng(0)
    sides = [np.flatnonzero(y == side) for side in (0, 1)]
    drawn = [rng.permutation(side)[:MAX_SCREENED] for side in sides]
    at = np.concatenate(drawn)
    design = np.hstack([*(basis[cells[at]] for basis, cells in terms), np.ones((len(at), 1))])
    precision = np.append(np.full(design.shape[1] - 1, EFFECT_SD**-2), TINY)
    own = effective_weights(weight, at)
    if probability is None:
        log_odds = design @ fit_logistic(design, y[at], own, precision=precision)
    else:  # Drawing by the outcome moves only the intercept.
        shift = np.log(len(drawn[1]) / len(sides[1]) * len(sides[0]) / len(drawn[0]))
        log_odds = logit(probability[at].clip(SUREST, 1 - SUREST)) + shift
    p, by_row = expit(log_odds), 1.0 if own is None else own
    curvature = by_row * p * (1 - p)
    score = (curvature * log_odds + by_row * (y[at] - p)) @ design
    design *= np.sqrt(curvature)[:, None]
    covariance = np.linalg.inv(design.T @ design + np.diag(precision))

    ends = np.cumsum([0, *(basis.shape[1] for basis, _ in terms)])
    needed = np.clip((y != UNKNOWN).sum() / FEW_OUTCOMES, 1, MAX_BAYES_FACTOR)
    return _eliminate(covariance @ score, covariance, list(map(slice, ends, ends[1:])), needed)


def _eliminate(
    mean: np.ndarray, covariance: np.ndarray, terms: list[slice], needed: float
) -> np.ndarray:
    """Drop terms from a normal posterior, the weakest first, until each has its Bayes factor.

    Of two features that say the same, neither has evidence given the other, until one is dropped.
    """

    def log_bayes_factor(at: int) -> float:
        """The Savage-Dickey ratio: the prior's density at 0 over the posterior's."""
        own, spread = mean[terms[at]], covariance[terms[at], terms[at]]
        return (
            own @ np.linalg.solve(spread, own) + np.linalg.slogdet(spread / EFFECT_SD**2)[1]
        ) / 2

    kept = np.array([term.stop > term.start for term in terms])
    while True:
        before = kept.sum()
        for at in sorted(np.flatnonzero(kept).tolist(), key=log_bayes_factor):
            if log_bayes_factor(at) < np.log(needed):
                term, kept[at] = terms[at], False
                pull = np.linalg.solve(covariance[term, term], covariance[term]).T
                mean, covariance = mean - pull @ mean[term], covariance - pull @ covariance[term]
        if kept.sum() == before:
            return kept
