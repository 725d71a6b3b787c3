import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from problems import refuses
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import matthews_corrcoef
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from small_tables import biased_table

from fair_ssl_pipeline import FESF, BlankAwareKFold, gap_scorer, objective_scorer, ratio_scorer

X, TRUE_Y, TRUE_S = biased_table(3000)
X = X[["skill", "proxy"]]
Y = pd.Series(TRUE_Y).map({0: "refused", 1: "granted"}).where(X.index % 3 == 0)
S = pd.Series(TRUE_S).where(X.index % 2 == 0)


class Leaning(ClassifierMixin, BaseEstimator):
    """Fair at `lean` 0, and more accurate as it leans on the proxy."""

    def __init__(self, lean=0.0, cutoff=0.0):
        self.lean, self.cutoff = lean, cutoff

    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.where(X.skill + self.lean * (X.proxy - 1.5) > self.cutoff, "granted", "refused")


def rates(rows, weight):
    selected = Leaning(0.4).predict(X) == "granted"
    return [np.average(selected[rows & (g == S)], weights=weight[rows & (g == S)]) for g in (0, 1)]


@pytest.mark.parametrize(
    "weight", [None, np.where(X.skill > 0, 3.0, 1.0)], ids=["plain", "weighted"]
)
def test_each_figure_is_that_of_the_rows_that_have_it(weight):
    def score(scorer):
        return pickle.loads(pickle.dumps(scorer))(Leaning(0.4), X, Y, S, weight)

    each, known = np.ones(len(X)) if weight is None else weight, Y.notna().to_numpy()
    low, high = rates(S.notna(), each)
    mcc = matthews_corrcoef(Y[known], Leaning(0.4).predict(X)[known], sample_weight=each[known])
    side = {"pos_label": "granted"}
    assert score(gap_scorer()) == pytest.approx(low - high)
    assert score(ratio_scorer(**side)) == pytest.approx(low / high)
    recall_gap = np.ptp(rates(Y == "granted", each))
    assert score(gap_scorer("equal_opportunity", **side)) == pytest.approx(-recall_gap)
    assert score(objective_scorer()) == score(objective_scorer(max_gap=0.9)) == pytest.approx(mcc)
    assert score(objective_scorer(max_gap=0.1)) == pytest.approx(mcc - 10 * (high - low - 0.1))
    assert score(objective_scorer(min_ratio=0.8, **side)) == pytest.approx(
        mcc - 10 * (0.8 - low / high)
    )


def test_a_search_picks_the_accurate_model_unless_it_has_a_limit():
    scoring = {
        "mcc": objective_scorer(),
        "gap": gap_scorer(),
        "fair": objective_scorer(max_gap=0.1),
    }
    grid = [{"lean": [0, 0.4]}, {"cutoff": [99]}]
    search = GridSearchCV(Leaning(), grid, scoring=scoring, refit="fair", cv=BlankAwareKFold(2))
    with sklearn.config_context(enable_metadata_routing=True):
        results = search.fit(X, Y, sensitive_features=S).cv_results_
    assert [results[f"rank_test_{name}"].argmin() for name in scoring] == [1, 2, 0]


def test_the_groups_reach_a_model_that_decides_with_them():
    model = FESF(n_models=1, group_aware=True, random_state=0).fit(X, TRUE_Y, TRUE_S)
    with sklearn.config_context(enable_metadata_routing=True):
        assert gap_scorer()(make_pipeline(model), X, None, TRUE_S) < -0.1


def test_selecting_nobody_is_no_good_ratio():
    assert ratio_scorer(pos_label="granted")(Leaning(cutoff=99), X, Y, S) == 0


@pytest.mark.parametrize(
    ("scorer", "groups", "code"),
    [
        (gap_scorer(), None, "no_groups"),
        (gap_scorer(), S.where(S.index < 40), "too_few_to_score"),
        (ratio_scorer(), S, "pos_label_needed"),
    ],
)
def test_a_figure_that_cannot_be_measured_is_refused(scorer, groups, code):
    with refuses(code):
        scorer(Leaning(), X, Y, groups)
