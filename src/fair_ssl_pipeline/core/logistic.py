"""Logistic regression of a yes-or-no target under a normal prior, by Newton's method."""

import numpy as np
import scipy  # It loads `optimize` only when that is used.
from numpy.typing import ArrayLike
from scipy.special import expit

MAX_STEPS = 50  # about six are usual; separable classes under a weak prior take a few dozen
# Of a step, in any row's log odds. Convergence is quadratic, so about its square then remains.
CONVERGED = 1e-2
# In the same unit. The curvature changes so little along a shorter step that the loss must fall.
SAFE_STEP = 1.5


def fit_logistic(
    design: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray | None = None,
    *,
    precision: ArrayLike,
    prior_mean: ArrayLike = 0.0,
    lower: ArrayLike = -np.inf,
) -> np.ndarray:
    """Return the (columns,) coefficients at the posterior's mode.

    `design` is (rows, columns), with the intercept's column if one is wanted. `target` (rows,)
    holds 0 and 1, or shares. The prior's `precision`, which is above 0, its mean and the `lower`
    bounds are each one number, or one for each column. With no rows the result is that mean.
    """
    columns = design.shape[1]
    precision, mean, lower = (
        np.full(columns, each, float) for each in (precision, prior_mean, lower)
    )
    by_row = 1.0 if weight is None else weight

    def gradient_at(coefficients: np.ndarray, p: np.ndarray) -> np.ndarray:
        return (by_row * (p - target)) @ design + precision * (coefficients - mean)

    coefficients = np.maximum(mean, lower)
    log_odds = design @ coefficients
    p = expit(log_odds)
    gradient = gradient_at(coefficients, p)
    for _ in range(MAX_STEPS):
        hessian = (design.T * (by_row * p * (1 - p))) @ design + np.diag(precision)
        step = _newton_step(hessian, gradient, lower - coefficients)
        move = design @ step
        length = np.abs(move).max(initial=0)
        if length < CONVERGED:
            return coefficients + step
        while True:
            p = expit(log_odds + move)
            gradient = gradient_at(coefficients + step, p)
            # The loss is convex, so it has fallen if it still falls at the step's end.
            if not (length > SAFE_STEP and gradient @ step > 0):
                break
            step, move, length = step / 2, move / 2, length / 2
        coefficients, log_odds = coefficients + step, log_odds + move
    return coefficients


def _newton_step(hessian: np.ndarray, gradient: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    """The minimum of the loss's quadratic model, among the steps of at least `lowest`."""
    step = np.linalg.solve(hessian, -gradient)
    if not (step < lowest).any():
        return step
    root = np.linalg.cholesky(hessian).T
    return scipy.optimize.lsq_linear(root, root @ step, (lowest, np.inf), method="bvls").x
