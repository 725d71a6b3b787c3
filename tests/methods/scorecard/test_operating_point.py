"""Costs, a least recall and an incumbent, for the scorecard and for the rule behind it."""

import warnings

import numpy as np
import pandas as pd
import pytest
from known_groups import known_group_scores
from problems import warns
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from fair_ssl_pipeline import DataWarning, FairClassifier, FairScorecard, InputError
from fair_ssl_pipeline.methods.fair_classifier.incumbent import covered_rows
from fair_ssl_pipeline.methods.fair_classifier.problem import Aim, pose
from fair_ssl_pipeline.methods.fair_classifier.recall import Recall
from fair_ssl_pipeline.methods.fair_classifier.rule import content_hash
from fair_ssl_pipeline.methods.fair_classifier.threshold_solver import ThresholdSolver
from fair_ssl_pipeline.serving.saving import load_object, save_object

both = pytest.mark.parametrize("method", [FairClassifier, FairScorecard])


def people(rows, seed):
    """Nobody in arrears is approved, so the approved rows cannot show what arrears mean."""
    rng = np.random.default_rng(seed)
    s, arrears = rng.integers(2, size=rows), rng.random(rows) < 0.25
    X = pd.DataFrame({"income": rng.normal(s), "age": rng.normal(size=rows), "late": arrears * 1})
    odds = X.income + X.age - 4 * X.late + 0.5
    old = (X.income + 0.3 * X.age - 5 * X.late).to_numpy()
    return X, pd.Series(np.where(rng.random(rows) < expit(odds), "good", "poor")), s, old


X, Y, S, OLD = people(1500, 0)
NEW_X, NEW_Y, NEW_S, NEW_OLD = people(8000, 1)
SOME_Y, APPROVED, GOOD = Y.where(Y.index < 600), OLD > 0, (NEW_Y == "good").to_numpy()


def fit(method, y=SOME_Y, incumbent=None, weight=None, **settings):
    return method(pos_label="good", random_state=0, **settings).fit(X, y, S, weight, incumbent)


def selected(model):
    return model.predict(NEW_X) == "good"


def auc(model):
    return roc_auc_score(GOOD, model.predict_proba(NEW_X)[:, 0])


@both
@pytest.mark.slow
def test_a_cost_ratio_lowers_that_cost_within_the_gap(method):
    model, control = fit(method, cost_ratio=4), fit(method)
    cost, other = (np.mean(4 * (d & ~GOOD) + (GOOD & ~d)) for d in map(selected, (model, control)))
    assert cost < min(other - 0.04, GOOD.mean() - 0.03)
    point = model.tradeoff(NEW_X, NEW_Y, NEW_S).iloc[0]
    assert point.cost == pytest.approx(cost) == -model.score(NEW_X, NEW_Y)
    assert point.gap < 0.06


@both
@pytest.mark.slow
@pytest.mark.parametrize("constraint", ["demographic_parity", "equalized_odds"])
def test_a_least_recall_is_reached_with_little_to_spare(method, constraint):
    weight = 1 + (X.age > 0)
    model = fit(method, weight=weight, constraint=constraint, min_recall=0.9, cost_ratio=4)
    curve = model.tradeoff(NEW_X, NEW_Y, NEW_S, 1 + (NEW_X.age > 0))
    assert curve.recall.between(0.9, 0.96).all()
    assert curve.gap[0] < 0.12


def test_a_recall_that_is_met_anyway_changes_nothing():
    plain, easy, hard = (selected(fit(FairClassifier, min_recall=r)) for r in (None, 0.3, 0.98))
    assert (easy == plain).all() and hard.sum() > plain.sum()


def test_the_gap_holds_when_a_small_group_has_much_of_the_recall():
    rng = np.random.default_rng(0)
    s = (rng.random(4000) < 0.03).astype(int)
    outcome = expit(rng.normal(3.5 * s - 2.5, 0.5))
    scores = known_group_scores(outcome, s, content_hash(outcome[:, None]))
    problem = pose(
        scores, np.full(4000, -1), s, np.ones((1, 2), dtype=bool), solver=ThresholdSolver()
    )
    rule = problem.solve(Aim(0.01, min_recall=0.7)).rule
    assert rule.gap < 0.03 and rule.recall > 0.7


def test_labels_correct_the_recall_of_overconfident_probabilities():
    rng = np.random.default_rng(0)
    odds, ones = rng.normal(size=20_000), np.ones(20_000)
    y, sure = (rng.random(20_000) < expit(odds)).astype(int), expit(3 * odds)
    reached = []
    for recall in Recall.of(sure, ones, y), Recall.of(sure, ones):
        reached.append((sure > recall.cut(sure, recall.floor(sure, 0.8)))[y == 1].mean())
    assert 0.82 > reached[0] > 0.8 > reached[1]


@both
@pytest.mark.slow
def test_goals_that_clash_get_the_nearest_that_do_not(method):
    # Two features give a flattened card too few totals to select any share exactly.
    free = {"allow_reversal": True} if method is FairScorecard else {}
    with warns("recall_missed") as told:
        model = fit(method, selection_rate=0.2, min_recall=0.8, **free)
    assert (model.predict(X) == "good").mean() == pytest.approx(0.2, abs=0.02)
    advice = told[-1].message.values
    recall, rate = advice["assured"], advice["needed_rate"]
    assert 0.25 < recall < 0.4 < rate < 0.7
    with warnings.catch_warnings(action="error"):
        fit(method, selection_rate=0.2, min_recall=recall, **free)
        fit(method, selection_rate=rate, min_recall=0.8, **free)


@both
def test_a_goal_that_decides_everybody_alike_says_why(method):
    with pytest.warns(DataWarning, match="cost_ratio of 5000, that costs least.*About 5%"):
        assert not selected(fit(method, cost_ratio=5000)).any()
    with pytest.warns(DataWarning, match="Lower min_recall"):
        assert selected(fit(method, min_recall=1)).all()


@pytest.mark.parametrize("goal", [{"cost_ratio": 2}, {"min_recall": 0.5}])
def test_a_goal_needs_the_favourable_side(goal):
    with pytest.raises(InputError, match="Set pos_label"):
        FairClassifier(**goal).fit(X, Y, S)


def test_a_row_is_selected_when_it_clears_its_shift():
    model = fit(FairClassifier)
    shifts = model.shifts(NEW_X)
    cleared = model.predict_proba(NEW_X)[:, 0] > model.rule_.threshold + shifts
    assert (cleared == selected(model)).all()
    assert shifts[NEW_S == 1].mean() > 0.02 > -0.02 > shifts[NEW_S == 0].mean()
    assert model.with_tolerance(1).shifts(NEW_X) == pytest.approx(0)


def test_points_by_feature_add_up():
    card = fit(FairScorecard)
    points = card.points_by_feature(NEW_X)
    assert list(points) == list(card.points_["feature"].unique())
    assert (points.sum(axis=1) == card.total(NEW_X)).all()


@pytest.fixture(scope="module")
def extended():
    return fit(FairClassifier, Y.where(APPROVED), OLD)


def test_an_incumbent_teaches_what_the_approved_rows_cannot(extended, tmp_path):
    control = fit(FairClassifier, Y.where(APPROVED))
    assert auc(extended) > roc_auc_score(GOOD, NEW_OLD) > auc(control) + 0.05
    assert extended.one_sided_ and not control.one_sided_
    card = fit(FairScorecard, Y.where(APPROVED), OLD)
    assert selected(card)[NEW_X.late == 1].mean() < 0.2 < selected(control)[NEW_X.late == 1].mean()
    save_object(extended, tmp_path / "model")
    assert (selected(load_object(tmp_path / "model")) == selected(extended)).all()


@pytest.mark.parametrize(
    ("column", "warning"),
    [
        (-OLD, "incumbent_is_reversed"),
        (APPROVED, "incumbent_is_decisions"),
        (np.where(APPROVED, "good", "poor"), "incumbent_is_decisions"),
        (np.where(np.arange(len(OLD)) % 4, np.exp(OLD), np.nan), None),
    ],
)
def test_other_forms_of_an_incumbent_do_nearly_as_well(extended, column, warning):
    with warns(warning) if warning else warnings.catch_warnings():
        model = fit(FairClassifier, Y.where(APPROVED), column)
    assert auc(model) > auc(extended) - 0.05


@pytest.mark.filterwarnings("ignore:A higher incumbent")
def test_the_labels_can_show_that_the_side_with_outcomes_is_the_worse():
    flagged = Y.where(~APPROVED)
    assert auc(fit(FairClassifier, flagged, OLD)) > roc_auc_score(GOOD, NEW_OLD)


def test_an_incumbent_changes_nothing_when_both_sides_have_outcomes():
    model, plain = fit(FairClassifier, incumbent=-OLD), fit(FairClassifier)
    assert (model.decision_function(NEW_X) == plain.decision_function(NEW_X)).all()
    rng = np.random.default_rng(0)
    for rows, share in [(60, 0.3), (2000, 0.01), (2000, 0.5), (2000, 1)] * 10:
        assert covered_rows(rng.normal(size=rows), rng.random(rows) < share) is None


def test_what_rests_on_the_declined_rows_is_told():
    with warns("declined_rows_are_modelled", limits="equal_opportunity"):
        fit(FairClassifier, Y.where(APPROVED), OLD, constraint="equal_opportunity")
    with warns("incumbent_is_unused"):
        fit(FairClassifier, Y.where(APPROVED), OLD, estimator=LogisticRegression().fit(X, Y))


@pytest.mark.parametrize(
    ("column", "message"),
    [(OLD[1:], "has 1,499"), (["maybe"] * 1500, "'maybe'"), (OLD + np.inf, "infinity")],
)
def test_a_bad_incumbent_is_refused(column, message):
    with pytest.raises(InputError, match=message):
        fit(FairClassifier, incumbent=column)
