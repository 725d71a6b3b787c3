"""Chance gaps and the order of the rows do not shape a rule."""

import numpy as np
import pandas as pd
import pytest

from fair_ssl_pipeline import FairClassifier, FairScorecard
from fair_ssl_pipeline.methods.fair_classifier import training


def people(rows, shift=0.0):
    rng = np.random.default_rng(1)
    X, s = pd.DataFrame(rng.normal(size=(rows, 4))).add_prefix("x"), rng.integers(5, size=rows)
    X["x0"] += shift * (s == 0)
    return X, (2 * X.x0 + X.x1 + rng.logistic(size=rows) > 0).to_numpy() * 1, s


def test_the_limit_costs_nothing_for_a_group_that_nothing_predicts(monkeypatch):
    X, y, s = people(6000)

    def mcc_lost():
        model = FairClassifier(random_state=0).fit(X[:1000], y[:1000], s[:1000])
        rules = model.predict_by_tolerance(X[1000:])
        return np.subtract(*(np.corrcoef(rules[at], y[1000:])[0, 1] for at in (1, 0.01)))

    assert mcc_lost() < 0.01
    monkeypatch.setattr(training, "credibility", lambda *_: 1.0)
    assert mcc_lost() > 0.02


def test_one_group_in_five_that_scores_higher_is_still_constrained():
    X, y, s = people(12_000, shift=0.6)
    rules = FairClassifier(random_state=0).fit(X[:1500], y[:1500], s[:1500]).predict_by_tolerance(X)
    free, held = (np.ptp(pd.Series(rules[at]).groupby(s).mean()) for at in (1, 0.01))
    assert held < free / 2 and free > 0.15


@pytest.mark.parametrize("method", [FairClassifier, FairScorecard])
def test_the_same_rows_in_another_order_give_the_same_model(method):
    X, y, s = people(400, shift=1.0)
    y = np.where(np.arange(400) < 150, y, np.nan)

    def fitted(rows):
        return method(random_state=0).fit(X.iloc[rows], y[rows], s[rows]).decision_function(X)

    first = fitted(np.arange(400))
    assert fitted(np.random.default_rng(0).permutation(400)) == pytest.approx(first)
    assert fitted(np.arange(1, 400)) != pytest.approx(first)
