"""An additive logistic model for few labels: curves from all rows, weights from the labeled."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from fair_ssl_pipeline.data.blurring import blur
from fair_ssl_pipeline.methods.fair_classifier.logistic import Design, fit_folds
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
        labels, shared = one_hot(codes, codes.max() + 1), Design(design, weights.sum(axis=0))
        variances = [
            _prior_variance(shared.sums(own * labels.T).T, shared.spread, labels, own)
            for own in weights
        ]
        slopes, intercepts = fit_folds(shared, labels, weights, np.array(variances))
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
