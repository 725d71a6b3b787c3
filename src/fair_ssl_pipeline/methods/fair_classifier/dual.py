"""What the solvers share of the dual that the package's docstring states.

With decisions softened to a sigmoid the dual is smooth and convex. Newton's method solves it while
the sigmoid is sharpened, and the best of the hard rules on the way is kept.
"""

from collections.abc import Callable

import numpy as np

from fair_ssl_pipeline.methods.fair_classifier.problem import OVERSHOOT_COST, TINY, FairProblem

# Of the sigmoid, in standard deviations of the probability. Each is near enough to the last for
# Newton's method to start from its result, and the final one softens about 1% of the rows.
WIDTHS = (0.2, 0.05, 0.015, 0.005)
STEPS = 15  # at most, for each width; a handful is usual, and tied scores may never settle
SETTLED = 0.2  # of the width: a step that moves no margin further changes next to no decision
MIN_SPREAD = 1e-3  # gives a constant probability a sigmoid of some width
JITTER_COST = 0.01  # of the objective: a random tie-break is hard to explain, so it must beat noise
# A price is shrunk in proportion to its rate's noise, so that no rule chases sampling error.
# At a noise of `MODEL_ERROR`² and a price of 1, that leaves about 0.01 of the rate uncorrected.
SHRINKAGE = 30.0
MIN_RIDGE = 1e-4  # keeps the prices finite where no rule can close the gap
DAMPING = 1e-3  # keeps a step finite where no row is near the threshold, or rates coincide
MIN_SLOPE = 1e-6  # rows further from the threshold add only time to the Hessian
REWEIGHTINGS = 20  # each shrinks a price that belongs at 0 by a constant factor
HALVINGS = 16  # a step 65,000 times too long means that the minimum is reached


def ridge(problem: FairProblem) -> np.ndarray:
    """(rates,) how much of a rate's distance a price of 1 leaves uncorrected."""
    return SHRINKAGE * problem.noise + MIN_RIDGE


def jitter_cost(problem: FairProblem) -> float:
    """What a rule must gain by breaking ties at random."""
    # On a small table one row moves a rate far, and the jitter would win by luck.
    return JITTER_COST + OVERSHOOT_COST * problem.largest_part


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
