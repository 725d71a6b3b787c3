"""FESF, FairSSL, VFAE and the forests, on the few and biased labels that they are meant for."""

import numpy as np
import pytest
from problems import refuses, warns
from sklearn.linear_model import LogisticRegression
from small_tables import biased_table, figures, keep_first

from fair_ssl_pipeline import FESF, VFAE, FairSSL, fit_many
from fair_ssl_pipeline.data.built_in import load_dataset
from fair_ssl_pipeline.errors import DataWarning
from fair_ssl_pipeline.methods.reference import DebiasedForest, Forest
from fair_ssl_pipeline.methods.resampling.fairssl import FairSSLSettings, oversample, spread_labels

X, Y, S = biased_table()
TEST_X, TEST_Y, TEST_S = biased_table(4000, seed=1)
FEW = keep_first(Y, 100)


class CellCounter(LogisticRegression):
    def fit(self, X, y):
        self.cells_ = np.bincount(2 * y + (X[:, -1] > 0.5), minlength=4)
        return super().fit(X, y)


def measure(model):
    return figures(model.predict(TEST_X, sensitive_features=TEST_S), TEST_Y, TEST_S)


@pytest.mark.parametrize("method", [FESF, FairSSL])
def test_the_final_models_see_equal_cells_that_include_unlabeled_rows(method):
    model = method(head=CellCounter(), group_aware=True, random_state=0).fit(X, FEW, S)
    for final in model.voters_ if method is FESF else [model.head_]:
        assert final.cells_.min() == final.cells_.max() > 100
    assert measure(model)["mcc"] > 0.4


def test_fairssl_is_fairer_than_a_forest():
    fair, plain = (measure(each(random_state=0).fit(X, FEW, S)) for each in (FairSSL, Forest))
    assert fair["sad"] < 0.7 * plain["sad"]


def test_vfaes_mmd_narrows_the_gap():
    models = [
        VFAE(epochs=30, head="lr", random_state=0),
        VFAE(beta=0, epochs=30, head="lr", random_state=0),
    ]
    fair, plain = map(measure, fit_many(models, [(X, FEW, S)] * 2))
    assert fair["sad"] < plain["sad"] / 2
    assert fair["mcc"] > 0.3


@pytest.mark.filterwarnings("ignore::fair_ssl_pipeline.errors.DataWarning")
@pytest.mark.parametrize(
    "model",
    [
        *(FESF(n_models=3, head=head, group_aware=True) for head in ("lr", "knn", "svc")),
        *(FairSSL(head=head, group_aware=True) for head in ("lr", "knn")),
        VFAE(epochs=1, head="knn"),
    ],
    ids=repr,
)
def test_a_handful_of_labels_gives_a_model(model):
    for seed, labels in enumerate([2, 3, 10]):
        rng = np.random.default_rng(seed)
        y = np.full(300, np.nan)
        y[rng.choice(300, labels, replace=False)] = np.arange(labels) % 2
        proba = model.fit(X[:300], y, S[:300]).predict_proba(X, sensitive_features=S)
        assert proba.sum(axis=1) == pytest.approx(1)


def test_a_step_that_biased_labels_rule_out_is_a_warning():
    biased = np.where(Y == S, FEW, np.nan)
    with pytest.warns(DataWarning) as caught:
        FairSSL(random_state=0).fit(X, biased, S)
    messages = " ".join(str(warning.message) for warning in caught)
    assert "skipped situation testing" in messages
    assert "skipped balancing the labels: there is no labeled row of '0 with outcome 1'" in messages
    with warns("step_skipped", step="balancing the empty cells"):
        FESF(n_models=1).fit(X, S, S)


def test_a_setting_overrides_its_preset():
    voters = FESF("paper_synthetic", n_models=2).fit(X, FEW, S).voters_
    assert [type(voter).__name__ for voter in voters] == ["KNeighborsClassifier"] * 2


def test_labels_spread_along_the_data_and_reach_an_island():
    line = np.arange(0, 10, 0.1)
    points = np.vstack([np.column_stack([line, np.full(100, height)]) for height in (0, 2, 50)])
    # The far end of each line is nearer to the other line's seed than to its own.
    labels = spread_labels(points, np.array([0, 199]), np.array([0, 1]), 2)
    assert labels.tolist() == [0] * 100 + [1] * 200


def test_a_synthetic_row_moves_by_the_difference_of_its_neighbours():
    cell, rng = np.array([[0.0], [1.0], [10.0]]), np.random.default_rng(0)
    assert set(oversample(cell, 50, FairSSLSettings(1, 0.5, None), rng)[3:, 0]) == {-4.5, -4, 10.5}
    assert set(oversample(cell, 50, FairSSLSettings(0, 0.5, None), rng)[:, 0]) == {0, 1, 10}


def test_fairssl_samples_a_large_table_and_keeps_its_labels():
    with warns("rows_subsampled", kept=300, rows=1200):
        model = FairSSL(max_rows=300, random_state=0).fit(X, FEW, S)
    assert measure(model)["mcc"] > 0.4


def test_perfect_debiasing_leaves_no_gap():
    table = load_dataset("synthetic", None, 0, 6000)
    features = table[["X1", "X2", "X3", "S_prime"]]
    y, s = ((table[name] == "yes").to_numpy(int) for name in "YS")
    data = (features, keep_first(y, 300), s)
    debiased, plain = (
        figures(model.fit(*data).predict(features, s), y, s)
        for model in (DebiasedForest(random_state=0), Forest(random_state=0))
    )
    assert debiased["sad"] < 0.05 < 0.3 < plain["sad"]
    with refuses("proxy_column_missing"):
        DebiasedForest().fit(X, Y, S)
