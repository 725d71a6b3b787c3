"""The fitter finds the posterior's mode, also where a plain Newton step would overshoot."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from fair_ssl_pipeline.core import logistic
from fair_ssl_pipeline.core.logistic import fit_logistic

RNG = np.random.default_rng(0)
X, WEIGHT = RNG.normal(size=(400, 3)), RNG.exponential(size=400)
Y = RNG.random(400) < expit(X @ [2, -1, 0])


def test_it_agrees_with_scikit_learn():
    theirs = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-10).fit(X, Y, WEIGHT).coef_[0]
    assert fit_logistic(X, Y, WEIGHT, precision=2) == pytest.approx(theirs, abs=1e-5)
    assert fit_logistic(X, Y, precision=2) != pytest.approx(theirs, abs=1e-2)


def test_a_share_counts_as_its_rows():
    rows = fit_logistic(np.ones((8, 1)), np.arange(8) < 2, precision=1)
    share = fit_logistic(np.ones((1, 1)), np.array([0.25]), np.array([8.0]), precision=1)
    assert share == pytest.approx(rows)


def test_without_rows_it_returns_the_priors_mean():
    assert fit_logistic(X[:0], Y[:0], precision=1, prior_mean=[1, 2, 3]).tolist() == [1, 2, 3]


def test_a_bound_moves_the_other_coefficients_too():
    design = X + X[:, :1]

    def loss(at):
        return np.sum(np.logaddexp(0, design @ at) - Y * (design @ at)) + at @ at / 2

    best = minimize(loss, np.zeros(3), bounds=[(0, None)] * 3, tol=1e-14).x
    assert fit_logistic(design, Y, precision=1, lower=0) == pytest.approx(best, abs=1e-4)
    assert fit_logistic(design, Y, precision=1).clip(min=0) != pytest.approx(best, abs=0.1)


def test_it_converges_from_far_away(monkeypatch):
    near = fit_logistic(X, Y, precision=1e-6)
    assert fit_logistic(X, Y, precision=1e-6, prior_mean=-9) == pytest.approx(near, abs=1e-4)
    monkeypatch.setattr(logistic, "SAFE_STEP", np.inf)
    assert fit_logistic(X, Y, precision=1e-6, prior_mean=-9) != pytest.approx(near, abs=1)


def test_separable_classes_stop_where_the_prior_balances_them():
    side = X[:, 0] > 0
    found = fit_logistic(X, side, precision=1e-3)
    assert (side - expit(X @ found)) @ X == pytest.approx(1e-3 * found, abs=1e-5)
