"""An additive logistic model for few labels: curves from all rows, weights from the labeled."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.exceptions import ConvergenceWarning

from fair_ssl_pipeline.data.rare import blur
from fair_ssl_pipeline.sample import one_hot

# Of the weight of a column that shows no sign of mattering: strong enough for 100 labels against
# as many columns. The evidence raises it, to at most that of an ordinary ridge.
PRIOR_VARIANCE = 0.025
FLAG_SCALE = 1.6  # not standardised, so that a rare level is shrunk more than a common one
RAMP_SCALE = 1.4  # √2, since each half of a rank has about half of its mean square
REACH = 3  # standard deviations, beyond which one odd value would steer a weight
QUANTILES = 33  # follow a rank to 3% of the rows, which is finer than few labels can tell
RARE_FLAG = 0.02  # added to a column's variance, so that a few lucky rows are no evidence
# Each column is read from a batch in turn, which is twice as fast while that is in the cache.
BATCH_CELLS = 400_000
MIN_BATCH = 500  # rows; with fewer, the overhead of a call outweighs the cache
# Of the fit on many rows:
BLOCK = 256  # neighbouring columns whose correlations are undone together
SETTLED = 1e-4  # of the loss: a step that gains less is within the weights' sampling error
MAX_STEPS = 100


@dataclass(frozen=True, eq=False)
class Basis:
    """Expand each number into its clipped value and the lower and upper half of its rank.

    None of it needs a label, so the unlabeled rows fix the shapes. Two-valued columns stay flags.
    """

    low: np.ndarray
    high: np.ndarray
    numbers: np.ndarray  # mask of the columns with more than two values
    knots: list[np.ndarray]  # for each number, (3, knots): values, scaled values, scaled ranks

    @classmethod
    def fit(cls, X: np.ndarray) -> Self:
        """Learn each column's shape from every row, labeled or not."""
        low, high = X.min(axis=0), X.max(axis=0)
        numbers = ((low < X) & (high > X)).any(axis=0)
        low[numbers] = high[numbers] = 0  # Only a flag needs them, and each is one row's value.
        return cls(low, high, numbers, [_knots(X[:, j]) for j in np.flatnonzero(numbers)])

    def transform(self, X: np.ndarray, dtype: type = float) -> np.ndarray:
        """Return (rows, flags + 3 × numbers)."""
        flags, numbers = np.flatnonzero(~self.numbers), np.flatnonzero(self.numbers)
        low, high = self.low[flags, None], self.high[flags, None]
        design: np.ndarray = np.empty((len(flags) + 3 * len(numbers), len(X)), dtype=dtype)
        for rows in batches(X):
            columns = X[rows].T
            own = design[: len(flags), rows]
            own[:] = (columns[flags].clip(low, high) - low) / np.where(high > low, high - low, 1)
            own *= FLAG_SCALE
            curves = np.empty((len(numbers), columns.shape[1]), dtype=complex)
            for curve, j, (at, values, ranks) in zip(curves, numbers, self.knots, strict=True):
                curve[:] = np.interp(columns[j], at, values + 1j * ranks)  # One search for both.
            own, ramps = design[len(flags) :, rows], RAMP_SCALE * curves.imag
            own[::3], own[1::3], own[2::3] = curves.real, ramps.clip(max=0), ramps.clip(min=0)
        return design.T


def batches(X: np.ndarray) -> list[slice]:
    """The rows, in parts that fit the cache."""
    size = max(BATCH_CELLS // X.shape[1], MIN_BATCH)
    return [slice(at, at + size) for at in range(0, len(X), size)]


def _knots(column: np.ndarray) -> np.ndarray:
    ordered = np.sort(column).astype(float)
    reach = ordered.mean() + REACH * ordered.std() * np.array([-1, 1])
    quantiles = blur(np.quantile(ordered, np.linspace(0, 1, QUANTILES)), ordered)
    at = np.union1d(quantiles, reach.clip(quantiles.min(), quantiles.max()))
    ranks = np.searchsorted(ordered, at) + np.searchsorted(ordered, at, side="right")
    curves = [at]
    for curve in (at.clip(*reach), ranks):
        seen = np.interp(ordered, at, curve)
        curves.append((curve - seen.mean()) / (seen.std() if np.ptp(seen) else 1))
    return np.array(curves)


@dataclass(frozen=True, eq=False)
class Additive:
    """Logistic regression whose ridge penalty is lighter on the columns that track the label."""

    weights: np.ndarray  # (columns, classes)
    intercepts: np.ndarray  # (classes,)

    @classmethod
    def fit(cls, design: np.ndarray, codes: np.ndarray, weight: np.ndarray | None = None) -> Self:
        """Fit on a `Basis`'s output and class codes, of which each must occur."""
        from sklearn.linear_model import LogisticRegression  # Scoring has no need of it.

        centre = np.average(design, axis=0, weights=weight)
        centred, labels = design - centre, one_hot(codes, codes.max() + 1)
        own = np.ones(len(codes)) if weight is None else weight
        spread = np.average(centred**2, axis=0, weights=own)
        scale = np.sqrt(_prior_variance((centred.T * own) @ labels, spread, labels, own))
        # The weights' own sampling error is far above this tolerance, met or not.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(tol=1e-3).fit(centred * scale, codes, weight)
        weights, intercepts = (model.coef_ * scale).T, model.intercept_
        if len(intercepts) == 1:
            weights, intercepts = weights * [0, 1], intercepts * [0, 1]
        return cls(weights, intercepts - centre @ weights)

    @classmethod
    def fit_together(cls, design: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> list[Self]:
        """`fit` many rows, once for each fold. (folds, rows) weights are 0 for those held out."""
        labels, shared = (
            one_hot(codes, codes.max() + 1),
            _CentredDesign(design, weights.sum(axis=0)),
        )
        variances = [
            _prior_variance(shared.sums(own * labels.T).T, shared.spread, labels, own)
            for own in weights
        ]
        slopes, intercepts = _fit_folds(shared, labels, weights, np.array(variances))
        return [cls(own.T, each) for own, each in zip(slopes, intercepts, strict=True)]

    def predict_proba(self, design: np.ndarray) -> np.ndarray:
        """Return (rows, classes)."""
        return softmax(design @ self.weights + self.intercepts, axis=1)


def _prior_variance(
    sums: np.ndarray, spread: np.ndarray, labels: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Of each column's weight. `sums` holds the centred columns' sums in each class."""
    # A squared z-score averages 1 by chance, which leaves the prior as it is.
    return np.minimum(PRIOR_VARIANCE * (1 + _evidence(sums, spread, labels, weight)) / 2, 1.0)


def _evidence(
    sums: np.ndarray, spread: np.ndarray, labels: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Each column's squared z-score against the classes."""
    shares = np.average(labels, axis=0, weights=weight)
    variance = weight @ weight * np.outer(spread + RARE_FLAG, shares * (1 - shares))
    return (sums**2 / variance).mean(axis=1)


class _CentredDesign:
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


def _fit_folds(
    design: _CentredDesign, labels: np.ndarray, weights: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (folds, classes, columns) slopes and (folds, classes) intercepts.

    With many rows the time goes into reading the design, so all the folds share each pass over it.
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
