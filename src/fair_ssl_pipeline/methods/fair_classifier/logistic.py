"""Ridge logistic regressions of many rows, one for each fold, fitted at once.

With many rows the time goes into reading the design, so all the folds share each pass over it.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

BLOCK = 256  # neighbouring columns whose correlations are undone together
SETTLED = 1e-4  # of the loss: a step that gains less is within the weights' sampling error
MAX_STEPS = 100


class Design:
    """(rows, columns) numbers with their weighted means, and covariances by block."""

    def __init__(self, numbers: np.ndarray, weight: np.ndarray) -> None:
        self.columns, share = numbers.T, (weight / weight.sum()).astype(numbers.dtype)
        self.centre = self.columns @ share
        self.blocks = [slice(at, at + BLOCK) for at in range(0, len(self.centre), BLOCK)]
        self.covariances = []
        for block in self.blocks:
            root = self.columns[block] - self.centre[block, None]
            root *= np.sqrt(share)
            self.covariances.append((root @ root.T).astype(float))
        self.spread = np.concatenate([each.diagonal() for each in self.covariances])

    def sums(self, by_row: np.ndarray) -> np.ndarray:
        """(..., columns): the centred columns' products with (..., rows)."""
        flat = by_row.reshape(-1, by_row.shape[-1]).astype(self.columns.dtype, copy=False)
        sums = _product(flat, self.columns.T) - np.outer(flat.sum(axis=1), self.centre)
        return sums.reshape(*by_row.shape[:-1], -1)

    def times(self, slopes: np.ndarray) -> np.ndarray:
        """(..., rows): the columns as they are, times (..., columns)."""
        flat = slopes.reshape(-1, slopes.shape[-1]).astype(self.columns.dtype)
        return _product(flat, self.columns).reshape(*slopes.shape[:-1], -1)


def _product(few: np.ndarray, large: np.ndarray) -> np.ndarray:
    """few @ large. BLAS copies both sides of a product of matrices, which pays from four rows."""
    return few @ large if len(few) > 3 else np.array([row @ large for row in few])


def fit_folds(
    design: Design, labels: np.ndarray, weights: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (folds, classes, columns) slopes and (folds, classes) intercepts.

    `labels` is (rows, classes), `weights` (folds, rows), and the prior's `variances` (folds,
    columns). Of two classes, the first keeps its log odds at 0.
    """
    weights = weights.astype(design.columns.dtype)
    targets = np.ascontiguousarray(weights[:, None] * labels.T)
    sizes, fixed = targets.sum(axis=2, dtype=float), int(labels.shape[1] == 2)
    shares, precision = sizes / sizes.sum(axis=1, keepdims=True), 1 / variances[:, None]
    start = np.log(shares / shares[:, :1] ** fixed)[:, fixed:]

    # In units that undo the curvature at the start, a dozen steps are enough.
    curvature = (sizes * (1 - shares)).mean(axis=0)[fixed:]
    units = []
    for block, covariance in zip(design.blocks, design.covariances, strict=True):
        # The second term outweighs the rounding of a covariance, which must stay definite.
        ridge = np.outer(curvature, 1e-4 * covariance.diagonal()) + precision[:, 0, block].mean(0)
        hessians = curvature[:, None, None] * covariance + ridge[:, None] * np.eye(len(covariance))
        units.append((block, np.linalg.inv(np.linalg.cholesky(hessians))))

    def unpack(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = point.reshape(*start.shape, -1)
        parts = [np.einsum("fcj,cjk->fck", own[..., :-1][..., at], unit) for at, unit in units]
        slopes = np.dstack(parts)
        return slopes, start + own[..., -1] / np.sqrt(curvature) - slopes @ design.centre

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, intercepts = unpack(point)
        odds = np.zeros_like(targets)
        odds[:, fixed:] = design.times(slopes) + intercepts[..., None].astype(odds.dtype)
        fit, pull = log_softmax(odds, axis=1), precision * slopes
        error = weights[:, None] * np.exp(fit[:, fixed:]) - targets[:, fixed:]
        by_slope = design.sums(error) + pull
        parts = [np.einsum("fck,cjk->fcj", by_slope[..., at], unit) for at, unit in units]
        gradient = np.dstack([*parts, error.sum(axis=2) / np.sqrt(curvature)])
        return np.vdot(pull, slopes) / 2 - (targets * fit).sum(dtype=float), gradient.ravel()

    origin = np.zeros(start.size * (len(design.centre) + 1))
    options = {"ftol": SETTLED, "maxiter": MAX_STEPS}
    slopes, intercepts = unpack(
        minimize(loss, origin, jac=True, method="L-BFGS-B", options=options).x
    )
    return np.pad(slopes, [(0, 0), (fixed, 0), (0, 0)]), np.pad(intercepts, [(0, 0), (fixed, 0)])
