"""An additive logistic model for few labels: curves from all rows, weights from the labeled."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from fair_ssl_pipeline.sample import one_hot

# Of the weight of a column that shows no sign of mattering: strong enough for 100 labels against
# as many columns. The evidence raises it, to at most that of an ordinary ridge.
PRIOR_VARIANCE = 0.025
FLAG_SCALE = 1.6  # not standardised, so that a rare level is shrunk more than a common one
RAMP_SCALE = 1.4  # √2, since each half of a rank has about half of its mean square
REACH = 3  # standard deviations, beyond which one odd value would steer a weight
QUANTILES = 33  # follow a rank to 3% of the rows, which is finer than few labels can tell
RARE_FLAG = 0.02  # added to a column's variance, so that a few lucky rows are no evidence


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
        return cls(low, high, numbers, [_knots(X[:, j]) for j in np.flatnonzero(numbers)])

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Return (rows, flags + 3 × numbers)."""
        low, high = self.low[~self.numbers], self.high[~self.numbers]
        flags = (X[:, ~self.numbers].clip(low, high) - low) / np.where(high > low, high - low, 1)
        columns = [FLAG_SCALE * flags.astype(float)]
        for column, (at, values, ranks) in zip(X[:, self.numbers].T, self.knots, strict=True):
            ramp = RAMP_SCALE * np.interp(column, at, ranks)
            columns += [np.interp(column, at, values), ramp.clip(max=0), ramp.clip(min=0)]
        return np.column_stack(columns)


def _knots(column: np.ndarray) -> np.ndarray:
    ordered = np.sort(column).astype(float)
    reach = ordered.mean() + REACH * ordered.std() * np.array([-1, 1])
    # Quantiles, not the rows' own values, so that the model holds aggregates.
    quantiles = np.quantile(ordered, np.linspace(0, 1, QUANTILES))
    at = np.union1d(quantiles, reach.clip(*ordered[[0, -1]]))
    ranks = np.searchsorted(ordered, at) + np.searchsorted(ordered, at, side="right")
    curves = [at]
    for curve in (at.clip(*reach), ranks):
        seen = np.interp(ordered, at, curve)
        curves.append((curve - seen.mean()) / seen.std())
    return np.array(curves)


@dataclass(frozen=True, eq=False)
class Additive:
    """Logistic regression whose ridge penalty is lighter on the columns that track the label."""

    weights: np.ndarray  # (columns, classes)
    intercepts: np.ndarray  # (classes,)

    @classmethod
    def fit(cls, design: np.ndarray, codes: np.ndarray, weight: np.ndarray | None = None) -> Self:
        """Fit on a `Basis`'s output and class codes, of which each must occur."""
        centre = np.average(design, axis=0, weights=weight)
        centred, labels = design - centre, one_hot(codes, codes.max() + 1)
        # A squared z-score averages 1 by chance, which leaves the prior as it is.
        variance = PRIOR_VARIANCE * (1 + _evidence(centred, labels, weight)) / 2
        scale = np.sqrt(np.minimum(variance, 1.0))
        # The weights' own sampling error is far above this tolerance, met or not.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(tol=1e-3).fit(centred * scale, codes, weight)
        weights, intercepts = (model.coef_ * scale).T, model.intercept_
        if len(intercepts) == 1:
            weights, intercepts = weights * [0, 1], intercepts * [0, 1]
        return cls(weights, intercepts - centre @ weights)

    def predict_proba(self, design: np.ndarray) -> np.ndarray:
        """Return (rows, classes)."""
        return softmax(design @ self.weights + self.intercepts, axis=1)


def _evidence(centred: np.ndarray, labels: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Each column's squared z-score against the classes."""
    weight = np.ones(len(labels)) if weight is None else weight
    shares = np.average(labels, axis=0, weights=weight)
    spread = np.average(centred**2, axis=0, weights=weight) + RARE_FLAG
    variance = weight @ weight * np.outer(spread, shares * (1 - shares))
    return (((centred.T * weight) @ labels) ** 2 / variance).mean(axis=1)
