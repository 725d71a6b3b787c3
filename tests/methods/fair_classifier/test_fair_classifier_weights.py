"""Weights count everywhere, and what the user's estimator cannot take is refused."""

import numpy as np
import pytest
from known_optimum import World
from problems import refuses, warns
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fair_ssl_pipeline import FairClassifier
from fair_ssl_pipeline.errors import InputError

X, Y, S = World(2).draw(4500, seed=0)
NEW_X, NEW_Y, NEW_S = World(2).draw(8000, seed=1)
# A survey that misses most favourable outcomes of one group.
CHANCE = np.where((S == 1) & (Y == 1), 0.2, 1.0)
ASKED = np.random.default_rng(0).random(len(Y)) < CHANCE
SURVEY = X[ASKED], Y[ASKED], S[ASKED]
FEW = X[:400], Y[:400], S[:400]


def gap(decisions):
    return abs(decisions[NEW_S == 0].mean() - decisions[NEW_S == 1].mean())


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [None, make_pipeline(StandardScaler(), LogisticRegression())])
def test_a_weighted_survey_gives_the_populations_rule(estimator):
    model = FairClassifier(selection_rate=0.4, estimator=estimator, random_state=0)
    weighted, plain = clone(model).fit(*SURVEY, 1 / CHANCE[ASKED]), model.fit(*SURVEY)
    assert gap(weighted.predict(NEW_X)) < 0.05 < 0.1 < gap(plain.predict(NEW_X))
    assert weighted.predict(NEW_X).mean() == pytest.approx(0.4, abs=0.025)
    errors = [abs(m.predict_proba(NEW_X)[:, 1].mean() - NEW_Y.mean()) for m in (weighted, plain)]
    assert errors[0] < 0.025 < 0.05 < errors[1]
    curves = [weighted.tradeoff(*SURVEY, weight) for weight in (1 / CHANCE[ASKED], None)]
    assert curves[0].gap[1] < 0.04 < curves[1].gap[1]


@pytest.mark.slow
def test_only_the_weights_proportions_count_and_a_row_of_none_is_left_out():
    def margins(*data):
        model = FairClassifier(estimator=make_pipeline(LogisticRegression()), random_state=0)
        return model.fit(*data).decision_function(NEW_X[:500])

    weight = np.random.default_rng(0).integers(1, 4, 400)
    found = margins(*FEW, weight)
    assert margins(*FEW, weight * 1024) == pytest.approx(found)
    assert margins(*FEW, np.full(400, 7)) == pytest.approx(margins(*FEW))
    assert margins(*FEW) != pytest.approx(found, abs=0.01)
    wrong = np.r_[X[:400], X[:400]], np.r_[Y[:400], 1 - Y[:400]], np.r_[S[:400], 1 - S[:400]]
    assert margins(*wrong, np.r_[weight, 0 * weight]) == pytest.approx(found, abs=0.01)
    with pytest.raises(InputError, match="above 0 for labeled rows of two classes"):
        margins(*FEW, Y[:400])


def test_an_estimator_that_takes_no_weights_is_refused_unless_it_is_fitted():
    weight, inner = 1 + S[:400], make_pipeline(KNeighborsClassifier(25))
    with refuses("estimator_takes_no_weights", name="KNeighborsClassifier"):
        FairClassifier(estimator=inner).fit(*FEW, weight)
    model = FairClassifier(estimator=inner.fit(X[400:], Y[400:]), random_state=0).fit(*FEW, weight)
    assert model.score(NEW_X, NEW_Y) > 0.3


def test_class_weight_reaches_the_scores_under_the_users_labels_and_the_user_is_told():
    inner = LogisticRegression(class_weight={1: 9})
    with warns("class_weight_is_undone", weights=["class_weight"]):
        model = FairClassifier(estimator=inner, random_state=0).fit(X[:400], Y[:400] + 1, S[:400])
    assert model.predict_proba(NEW_X)[:, 0].mean() > (NEW_Y == 0).mean() + 0.15


def test_a_clone_keeps_a_fitted_estimator_and_copies_an_unfitted_one():
    existing = LogisticRegression().fit(X[:20], Y[:20])
    model = clone(clone(FairClassifier(estimator=existing, random_state=0))).fit(*FEW)
    assert model.predict_proba(NEW_X) == pytest.approx(existing.predict_proba(NEW_X))
    with pytest.raises(ValueError, match="frozen"):
        model.set_params(estimator__C=2)
    assert clone(FairClassifier(estimator=LogisticRegression())).set_params(estimator__C=2)
