"""What every method does with frames, weights and the models that a user hands it."""

import pickle
import warnings
from copy import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from problems import refuses, warns
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from small_tables import biased_table, keep_first

from fair_ssl_pipeline import (
    CGL,
    FESF,
    LBC,
    MFD,
    VFAE,
    FairClassifier,
    FairSSL,
    FairSwiRL,
    GroupClassifier,
    TableEncoder,
    fit_many,
)
from fair_ssl_pipeline.errors import DataWarning, InputError
from fair_ssl_pipeline.methods.base import takes_weights
from fair_ssl_pipeline.methods.heads import make_head
from fair_ssl_pipeline.methods.privacy import stores_rows
from fair_ssl_pipeline.methods.reference import Forest
from fair_ssl_pipeline.sample import typed

pytestmark = pytest.mark.filterwarnings("ignore::pandas.errors.Pandas4Warning")

X, Y, S = biased_table(400)
NUMBERS = X[["skill", "proxy"]]
BOTH = pd.DataFrame({"a": S, "b": (X.skill > 0.5) * 1})
SMALL = {"hidden": (8,), "epochs": 8, "learning_rate": 0.05, "random_state": 0}
GUESS = {"group_classifier": GroupClassifier(**SMALL), "random_state": 0}
FOR_YES = np.where(Y == 1, 50.0, 1.0)


def named(model):
    return " ".join(repr(model).split())[:60]


def groups_for(model):
    return keep_first(S, 300) if isinstance(model, CGL) else S


@pytest.mark.parametrize(
    "model",
    [
        MFD(0, **SMALL),
        CGL(MFD(0, **SMALL), "gini", **GUESS),
        CGL(LBC(0, rounds=2, **SMALL), "known_only", random_state=0),
    ],
    ids=named,
)
def test_weights_are_used(model):
    plain = clone(model).fit(X, Y, groups_for(model))
    weighted = clone(model).fit(X, Y, groups_for(model), sample_weight=pl.Series(FOR_YES))
    assert takes_weights(model)
    assert weighted.predict(X).mean() > plain.predict(X).mean() + 0.15


def test_the_forest_learns_nothing_from_a_row_without_weight():
    flipped, weight = np.where(X.index < 250, 1 - Y, Y), X.index >= 250
    assert Forest(random_state=0).fit(X, flipped, sample_weight=weight).score(X, Y) > 0.5
    with refuses("too_few_weighted_classes"):
        Forest().fit(X, Y, sample_weight=Y)


@pytest.mark.parametrize(
    "model",
    [
        FESF(),
        FairSSL(),
        VFAE(),
        FairSwiRL(),
        GroupClassifier(),
        CGL(FESF()),
        CGL(ThresholdOptimizer()),
    ],
    ids=named,
)
def test_weights_are_refused(model):
    assert not takes_weights(model)
    with refuses("weights_unsupported", name="sample_weight"):
        model.fit(X, Y, S, sample_weight=FOR_YES)
    with refuses("weights_unsupported", name="fairness_weight"):
        fit_many([model], [(X, Y, S, {"fairness_weight": FOR_YES})])


def test_equal_weights_ask_nothing_of_a_method():
    assert FESF(n_models=1).fit(X, Y, S, sample_weight=[2] * 400).score(X, Y) > 0.3


def test_a_class_weight_is_in_the_users_labels():
    def share(class_weight, y):
        head = make_pipeline(LogisticRegression(class_weight=class_weight))
        return (
            FESF(n_models=1, head=head, random_state=0).fit(X, y, S).predict(X) == max(y)
        ).mean()

    words = np.array(["no", "yes"])[Y]
    assert share({"yes": 30}, words) == share({1: 30}, words) > 0.7
    assert share({1: 30}, Y + 1) < 0.3
    with refuses("unknown_class_weight", keys=["Yes"]):
        share({"Yes": 30}, words)


@pytest.mark.parametrize(
    "model",
    [FESF(n_models=1, group_aware=True), CGL(FESF(n_models=1, group_aware=True), **GUESS)],
    ids=named,
)
@pytest.mark.filterwarnings("ignore:FESF skipped")
def test_sensitive_columns_are_matched_by_name(model):
    towns = X[["town"]]
    model.fit(pl.from_pandas(towns), pl.Series(S), pl.from_pandas(BOTH))
    assert np.array_equal(model.predict(towns, BOTH[["b", "a"]].assign(c=1)), S)
    assert np.array_equal(model.predict(towns, BOTH[["b", "a"]].to_numpy()), BOTH.b)


def test_a_shuffled_index_is_warned_of_and_one_shared_order_is_not():
    model, order = CGL(FESF(n_models=1), "random"), np.random.default_rng(0).permutation(400)
    y, s = pd.Series(Y).iloc[order], pd.Series(keep_first(S, 300)).iloc[order]
    with warnings.catch_warnings(action="error", category=DataWarning):
        model.fit(X.iloc[order], y, s)
    with pytest.warns(DataWarning, match="X and y have the same index"):
        model.fit(X, y, s)


def test_feature_names_can_be_set_on_a_copy():
    model = FESF(n_models=1).fit(X, Y, S)
    other = copy(model)
    other.feature_names_in_ = None
    assert other.feature_names_in_ is None and model.feature_names_in_.tolist() == list(X)
    assert np.array_equal(other.predict(X.to_numpy()), model.predict(X))
    assert other.fit(NUMBERS, Y, S).feature_names_in_.tolist() == list(NUMBERS)


def test_the_seed_reaches_every_part():
    forests = [(name, make_pipeline(RandomForestClassifier(2))) for name in "ab"]
    head = CalibratedClassifierCV(
        VotingClassifier(forests, voting="soft"), cv=KFold(2, shuffle=True)
    )
    first, same, other = (
        make_head(head, seed, 400).fit(NUMBERS, Y).predict_proba(NUMBERS) for seed in (0, 0, 7)
    )
    assert np.array_equal(first, same) and not np.array_equal(first, other)
    assert head.cv.random_state is None and forests[0][1][0].random_state is None


@pytest.mark.parametrize(
    "wrap",
    [
        make_pipeline,
        lambda model: CalibratedClassifierCV(model, cv=2),
        lambda model: VotingClassifier([("a", LogisticRegression()), ("b", model)]),
        lambda model: GridSearchCV(make_pipeline(model), {}, cv=2),
        lambda model: FrozenEstimator(model.fit(NUMBERS, Y)),
    ],
)
def test_stored_rows_are_found_in_any_wrapper(wrap):
    models = [KNeighborsClassifier(), SVC(), LogisticRegression()]
    assert [stores_rows(wrap(model).fit(NUMBERS, Y)) for model in models] == [True, True, False]


def thresholds(model):
    return ThresholdOptimizer(estimator=model, constraints="equalized_odds", grid_size=100)


def test_stored_rows_are_found_behind_cgl():
    inner = [thresholds(SVC()), FESF(n_models=1, head=make_pipeline(SVC())), FESF(n_models=1)]
    assert [CGL(each, **GUESS).fit(X, Y, S).stores_rows_ for each in inner] == [True, True, False]


@pytest.mark.slow
def test_a_users_encoder_that_keeps_one_persons_value_is_flagged():
    table = X.assign(town=X.town.mask(X.index == 0, "Quux"))
    theirs = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["town"]))
    with warns("estimator_stores_rare_values", columns=["town"]):
        model = FairClassifier(estimator=make_pipeline(theirs, LogisticRegression())).fit(
            table, Y, S
        )
    assert model.stores_rows_ and b"Quux" in pickle.dumps(model)
    model.set_params(estimator=make_pipeline(TableEncoder(), LogisticRegression())).fit(table, Y, S)
    assert not model.stores_rows_ and b"Quux" not in pickle.dumps(model)


def test_a_model_that_was_fitted_on_raw_columns_is_not_given_encoded_ones():
    fitted = LogisticRegression().fit(NUMBERS, Y)
    for model in (
        FESF(head=FrozenEstimator(fitted)),
        CGL(thresholds(FrozenEstimator(fitted))),
        CGL(ThresholdOptimizer(estimator=fitted, prefit=True)),
    ):
        with refuses("prefitted_part"):
            model.fit(NUMBERS, Y, S)


class Coin(BaseEstimator):
    """Takes batches and draws its decisions as Fairlearn does."""

    def __init__(self, shuffle=False):
        self.shuffle = shuffle

    def fit(self, X, y, *, sensitive_features):
        self.rows_ = np.column_stack([X[:, 0] > 0, y, sensitive_features])
        return self

    def predict(self, X, random_state=None):
        return random_state.rand(len(X)) < 0.3


def test_a_sorted_table_reaches_a_foreign_estimator_mixed_and_aligned():
    y = np.repeat([0, 1], 200)
    rows = CGL(Coin(), random_state=0).fit(typed(pd.DataFrame({"x": y})), y, y).estimator_.rows_
    assert 0.35 < rows[-100:, 1].mean() < 0.65 and (rows == rows[:, :1]).all()


def test_a_random_decision_follows_the_row_and_not_its_place():
    model = CGL(Coin(), random_state=0).fit(NUMBERS, Y, S)
    decisions = model.predict(NUMBERS)
    assert [model.predict(NUMBERS[i : i + 1])[0] for i in range(20)] == decisions[:20].tolist()
    assert decisions.mean() == pytest.approx(0.3, abs=0.07)
    assert model.predict(NUMBERS.iloc[[0] * 2000]).mean() == pytest.approx(0.3, abs=0.04)

    model = CGL(thresholds(LogisticRegression()), **GUESS).fit(X, Y, S)
    assert np.array_equal(model.predict(X[::-1], S[::-1])[::-1], model.predict(X, S))


@pytest.mark.parametrize("strategy", ["threshold", "random"])
@pytest.mark.filterwarnings("ignore:FESF skipped")
def test_columns_that_are_seldom_known_together_are_named(strategy):
    def fit(overlap):
        s = {"a": BOTH.a.where(X.index < 200 + overlap), "b": BOTH.b.where(X.index >= 200)}
        return CGL(FESF(n_models=1), strategy, **GUESS).fit(X, Y, s)

    with pytest.raises(InputError, match="in which every sensitive column is known"):
        fit(0)
    with warns("thin_intersections", rows=12, columns=["a", "b"]):
        fit(12)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "CGL learns")
        fit(150)
