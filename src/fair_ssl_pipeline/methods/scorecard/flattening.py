"""Meet the limits by flattening the unconstrained card: each of its steps may shrink, or grow.

A card that may reverse nothing cannot imitate the best fair rule, so this climbs the objective
itself. Decisions are softened so that it has a slope, and a miss of the limits is penalised. Each
stage makes the decisions sharper and the penalty steeper.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from fair_ssl_pipeline.methods.fair_classifier.problem import TINY
from fair_ssl_pipeline.methods.scorecard.card import add_up
from fair_ssl_pipeline.methods.scorecard.constraints import Steps
from fair_ssl_pipeline.methods.scorecard.points import CardGoal, CardRows, slopes_of

# Each stage has the softness of the decisions, in standard deviations of the total, and the weight
# of a miss. The first schedule is the more accurate. Where many rows share a total it can stall on
# a plateau short of the limits, which the second crosses while the decisions are still soft.
SCHEDULES = (
    ((0.2, 5.0), (0.1, 40.0), (0.05, 150.0), (0.05, 150.0), (0.03, 400.0)),
    ((0.5, 100.0), (0.3, 1000.0), (0.15, 1000.0), (0.07, 1000.0)),
)
ITERATIONS = 25  # of L-BFGS in each stage


def flatten(
    steps: list[Steps],
    selection_rate: float,
    rows: CardRows,
    goal: CardGoal,
    stages: Sequence[tuple[float, float]],
) -> Iterator[tuple[list[np.ndarray], float]]:
    """Yield each feature's values and the constant, after each stage."""
    design = np.hstack([each.basis[at] for each, at in zip(steps, rows.sampled, strict=True)])
    centre = rows.share @ design
    design = design - centre
    # On one scale, the steps are equally easy to move.
    scale = np.sqrt(rows.share @ design**2).clip(min=TINY)
    design /= scale
    covariance = (design.T * rows.share) @ design
    outcome = goal.problem.outcome[rows.sample]
    parts = np.column_stack([rows.modelled, rows.share, rows.share * outcome])

    def standardised(sizes: np.ndarray) -> np.ndarray:
        return sizes / np.sqrt(sizes @ covariance @ sizes + TINY)

    def values_at(point: np.ndarray) -> tuple[list[np.ndarray], float]:
        sizes = standardised(point[1:]) / scale
        ends = np.cumsum([len(each.sizes) for each in steps])[:-1]
        pairs = zip(steps, np.split(sizes, ends), strict=True)
        # Summed step by step, so that rounding cannot part a bin or reverse a direction.
        return [(each.basis * own).sum(axis=1) for each, own in pairs], point[0] - centre @ sizes

    def loss(
        point: np.ndarray, width: float, penalty: float, offset: np.ndarray
    ) -> tuple[float, np.ndarray]:
        spread = np.sqrt(point[1:] @ covariance @ point[1:] + TINY)
        sizes = point[1:] / spread
        soft = expit((design @ sizes + point[0]) / width)
        sums, by_sum = soft @ parts + offset, np.zeros(parts.shape[1])
        if missed := goal.miss_of(sums):
            by_sum = 2 * penalty * missed * slopes_of(goal.miss_of, sums)[1]
        value, by_share = slopes_of(goal.value_of, sums[-2:])
        by_sum[-2:] -= by_share
        slope = parts @ by_sum * soft * (1 - soft) / width
        by_size = slope @ design
        by_size = (by_size - (by_size @ sizes) * (covariance @ sizes)) / spread
        return penalty * missed**2 - value, np.append(slope.sum(), by_size)

    sizes = standardised(np.concatenate([each.sizes for each in steps]) * scale)
    point = np.append(-np.quantile(design @ sizes, 1 - selection_rate), sizes)
    bounds = [(None, None), *[(0, None)] * len(sizes)]
    for width, penalty in stages:
        # The known groups say where the rates stand, and the modelled ones how they move. A card
        # that moved by the known ones too would close the gap on these very people.
        values, constant = values_at(point)
        soft = expit((add_up(values, rows.cells) + constant) / width)
        offset = np.append(goal.rates(soft) - soft[rows.sample] @ rows.modelled, [0, 0])
        options = {"maxiter": ITERATIONS, "maxfun": 2 * ITERATIONS, "ftol": 1e-5}
        point = minimize(
            loss, point, (width, penalty, offset), "L-BFGS-B", True, bounds=bounds, options=options
        ).x
        point[1:] = standardised(point[1:])
        yield values_at(point)
