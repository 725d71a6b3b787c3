"""CGL round this project's estimators and round other libraries'."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import EqualizedOdds, ExponentiatedGradient
from problems import refuses
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from small_tables import biased_table, figures, keep_first

from fair_ssl_pipeline import CGL, FESF, MFD, VFAE
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.methods.cgl.completion import complete_groups
from fair_ssl_pipeline.methods.cgl.group_classifier import GroupClassifier
from fair_ssl_pipeline.serving.saving import load_object, save_object

X, Y, S = biased_table()
TEST_X, TEST_Y, TEST_S = biased_table(4000, seed=1)
PARTIAL = keep_first(S, 200)
QUICK = GroupClassifier(epochs=2)


class Recorder(BaseEstimator):
    def fit(self, X, y, sensitive_features, sample_weight=None, fairness_weight=None):
        self.X_, self.y_, self.s_ = X, y, sensitive_features
        self.weights_ = {"loss": sample_weight, "fairness": fairness_weight}

    def predict(self, X):
        return np.zeros(len(X))


class AwareRecorder(Recorder):
    def predict(self, X, sensitive_features):
        return sensitive_features


@pytest.fixture(scope="module")
def shared():
    return FrozenEstimator(GroupClassifier(random_state=0).fit(X, PARTIAL))


def test_the_default_narrows_the_gap_from_a_sixth_of_the_groups():
    plain = LogisticRegression().fit(X[["skill", "proxy"]], Y).predict(TEST_X[["skill", "proxy"]])
    model = CGL(random_state=0).fit(X, Y, sensitive_features=PARTIAL)
    fair = figures(model.predict(TEST_X), TEST_Y, TEST_S)
    assert fair["deo_max"] < figures(plain, TEST_Y, TEST_S)["deo_max"] / 2
    assert fair["accuracy"] > 0.72


def test_a_shared_classifier_gives_the_column_that_was_logged(shared):
    model = CGL(Recorder(), group_classifier=shared, random_state=3).fit(X, Y, PARTIAL)
    completion = complete_groups(X, Y, PARTIAL, shared.estimator, "threshold", 3)
    assert model.group_classifier_ is shared.estimator
    assert model.estimator_.s_.tolist() == completion.groups.tolist()
    assert model.counts_ == completion.counts


@pytest.mark.parametrize("weight_on", ["loss", "fairness"])
def test_gini_weights_reach_the_chosen_term(shared, weight_on):
    model = CGL(Recorder(), "gini", weight_on=weight_on, group_classifier=shared).fit(X, Y, PARTIAL)
    weights = model.estimator_.weights_
    p = shared.predict_proba(X)[200:, 0]
    assert weights.pop(weight_on) == pytest.approx([*[1] * 200, *1 - 4 * p * (1 - p)], abs=1e-6)
    assert list(weights.values()) == [None]


def test_known_only_trains_on_the_known_rows():
    model = CGL(Recorder(), "known_only").fit(X[::-1], Y[::-1], PARTIAL[::-1])
    assert model.estimator_.y_.tolist() == Y[:200][::-1].tolist()
    assert np.corrcoef(model.estimator_.X_[:, 0], X["skill"][:200][::-1])[0, 1] > 0.999
    assert model.group_classifier_ is None


@pytest.mark.parametrize("strategy", ["threshold", "gini", "pseudo"])
def test_co_teaching_works_with_each_predicting_strategy(strategy):
    model = CGL(MFD(epochs=1), strategy, co_teaching=True, group_classifier=QUICK)
    assert model.fit(X, Y, PARTIAL).group_classifier_.co_teaching
    assert not QUICK.co_teaching


def test_a_blank_is_filled_without_a_draw_at_decision_time(shared):
    model = CGL(AwareRecorder(), "random", group_classifier=shared).fit(X, Y, PARTIAL)
    given = keep_first(1 - TEST_S, 10)
    expected = [*given[:10], *shared.predict(TEST_X)[10:]]
    assert model.predict(TEST_X, sensitive_features=given).tolist() == expected
    assert model.predict(TEST_X[-1:], sensitive_features=[None]).tolist() == expected[-1:]
    with pytest.raises(InputError, match="'7'"):
        model.predict(TEST_X[:1], sensitive_features=[7])


def test_draws_carry_no_outcome_into_a_group_aware_model(shared):
    def correlation(estimator):
        model = CGL(estimator, "random", group_classifier=shared, random_state=0).fit(X, Y, PARTIAL)
        return np.corrcoef(model.estimator_.s_[200:], Y[200:])[0, 1]

    assert abs(correlation(AwareRecorder())) < 0.1 < 0.3 < correlation(Recorder())


def test_a_group_aware_model_fills_blanks_though_training_had_none(tmp_path):
    inner = VFAE(epochs=1, head="knn", group_aware=True)
    model = CGL(inner, group_classifier=QUICK).fit(X, Y, S)
    save_object(model, tmp_path / "model")
    loaded, blank = load_object(tmp_path / "model"), [None] * len(X)
    assert np.array_equal(loaded.transform(X, blank), model.transform(X, blank))
    assert loaded.stores_rows_
    assert not hasattr(CGL(), "transform")


@pytest.mark.parametrize(
    "estimator",
    [
        ExponentiatedGradient(LogisticRegression(), EqualizedOdds(), max_iter=8),
        ThresholdOptimizer(estimator=LogisticRegression(), constraints="equalized_odds"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.filterwarnings("ignore::pandas.errors.Pandas4Warning")
def test_fairlearn_takes_raw_columns_and_the_users_labels(shared, estimator):
    labels = pd.Series(Y).map({0: "no", 1: "yes"})
    model = CGL(estimator, group_classifier=shared, random_state=0).fit(X, labels, PARTIAL)
    decisions = model.predict(TEST_X, sensitive_features=TEST_S)
    result = figures(decisions == "yes", TEST_Y, TEST_S)
    assert result["accuracy"] > 0.7
    assert result["deo_max"] < 0.15
    assert np.array_equal(decisions, model.predict(TEST_X, sensitive_features=TEST_S))
    assert type(model.estimator_) is type(estimator)


@pytest.mark.parametrize(
    ("model", "groups", "code", "values"),
    [
        (CGL(FESF(), "gini"), PARTIAL, "gini_needs_weights", {"method": "FESF"}),
        (CGL(ThresholdOptimizer(), "gini"), PARTIAL, "gini_needs_weights", {}),
        (CGL(LogisticRegression()), PARTIAL, "estimator_takes_no_groups", {}),
        (CGL(strategy="treshold"), PARTIAL, "unknown_choice", {"value": "'treshold'"}),
        (CGL(strategy="random", co_teaching=True), PARTIAL, "co_teaching_unused", {}),
        (CGL(group_classifier=LogisticRegression()), PARTIAL, "not_a_group_classifier", {}),
        (CGL(group_classifier=GroupClassifier(peer={"epoch": 2})), PARTIAL, "unknown_choice", {}),
        (CGL(MFD(strength=-1)), PARTIAL, "out_of_range", {"value": "-1"}),
        (CGL(), None, "too_few_known_groups", {"found": "none"}),
        (CGL(), np.where(S == 1, 1, np.nan), "too_few_known_groups", {"found": "only '1'"}),
        (CGL(), PARTIAL[:5], "row_count_mismatch", {"length": 5}),
    ],
)
def test_refusals_name_the_cause(model, groups, code, values):
    with refuses(code, **values):
        model.fit(X, Y, sensitive_features=groups)
