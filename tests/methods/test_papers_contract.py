"""What all of the papers' methods promise as scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from problems import refuses
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from small_tables import biased_table, keep_first

from fair_ssl_pipeline import (
    CGL,
    FESF,
    LBC,
    MFD,
    VFAE,
    FairHSIC,
    FairSSL,
    FairSwiRL,
    TableEncoder,
    fit_many,
)
from fair_ssl_pipeline.methods.cgl.group_classifier import GroupClassifier
from fair_ssl_pipeline.methods.reference import Forest
from fair_ssl_pipeline.methods.scorecard.estimator import FairScorecard
from fair_ssl_pipeline.serving.saving import load_object, save_object

pytestmark = pytest.mark.filterwarnings("ignore::fair_ssl_pipeline.errors.DataWarning")

X, Y, S = biased_table(400, n_classes=3, n_groups=3)
GRADES = np.array(["low", "mid", "top"])[Y]
NETWORK = {"hidden": (16,), "epochs": 8, "learning_rate": 0.03, "random_state": 0}
METHODS = [
    MFD(1, **NETWORK),
    FairHSIC(1, **NETWORK),
    LBC(rounds=2, **NETWORK),
    VFAE(beta=10, head="lr", **NETWORK),
    FESF(n_models=3, random_state=0),
    FairSSL(random_state=0),
    FairSwiRL(steps=40, w_fair=1, w_mean=1, random_state=0),
]
WRAPPED = CGL(LBC(rounds=2, **NETWORK), group_classifier=GroupClassifier(epochs=2), random_state=0)


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


def groups_for(model):
    return keep_first(S, 200) if isinstance(model, CGL) else S


@each([*METHODS, WRAPPED])
def test_three_classes_and_groups_survive_stacking_and_saving(model, tmp_path):
    data = (X, GRADES, groups_for(model))
    alone = clone(model).fit(*data)
    proba = alone.predict_proba(X)
    assert alone.classes_.tolist() == ["low", "mid", "top"]
    assert (alone.predict(X) == GRADES).mean() > 0.5
    assert alone.predict_proba(X[7:8]) == pytest.approx(proba[7:8])

    wider = (X.assign(extra=S), *data[1:])
    _, member = fit_many([clone(model).set_params(random_state=1), clone(model)], [wider, data])
    assert member.predict_proba(X) == pytest.approx(proba, abs=0.01)

    save_object(alone, tmp_path / "model")
    for copy in (load_object(tmp_path / "model"), pickle.loads(pickle.dumps(alone))):
        assert np.array_equal(copy.predict_proba(X), proba)


@each([*METHODS, WRAPPED])
def test_a_grid_search_routes_the_groups_through_a_pipeline(model):
    pipeline = make_pipeline(TableEncoder(), model)
    grid = {f"{pipeline.steps[-1][0]}__random_state": [0]}
    folds = KFold(2, shuffle=True, random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(pipeline, grid, cv=folds, refit=False, error_score="raise")
        assert search.fit(X, Y, sensitive_features=groups_for(model)).best_score_ > 0.15


@each(METHODS)
def test_blank_groups_and_a_single_class_are_refused(model):
    with refuses("blank_groups"):
        clone(model).fit(X, Y, keep_first(S, 200))
    with refuses("too_few_classes"):
        clone(model).fit(X, np.where(Y == 1, 1, np.nan), S)


@each([ThresholdOptimizer(), ExponentiatedGradient(None, DemographicParity()), FairScorecard()])
def test_cgl_refuses_three_classes_for_a_two_class_method_before_it_trains(model, monkeypatch):
    monkeypatch.setattr(GroupClassifier, "_train", None)
    assert get_tags(WRAPPED).classifier_tags.multi_class
    assert not get_tags(CGL(model)).classifier_tags.multi_class
    with refuses("estimator_needs_two_classes", classes=["low", "mid", "top"]):
        CGL(model).fit(X, GRADES, keep_first(S, 200))


@each([*METHODS, Forest(random_state=0)])
def test_a_class_with_one_labeled_row_is_kept(model):
    grades = pd.Series(GRADES).where(np.arange(len(X)) < 150).mask(GRADES == "mid")
    grades[200] = "mid"
    fitted = clone(model).fit(X, grades, S)
    assert fitted.predict_proba(X).sum(axis=1) == pytest.approx(np.ones(len(X)), abs=1e-5)
    assert fitted.classes_.tolist() == ["low", "mid", "top"]
    assert (fitted.predict(X) == GRADES)[GRADES != "mid"].mean() > 0.55
