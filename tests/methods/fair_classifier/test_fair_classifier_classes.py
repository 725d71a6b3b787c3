"""Three or more classes, with and without an order."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from known_groups import known_group_scores
from problems import refuses, warns
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.utils import get_tags

from fair_ssl_pipeline import FairClassifier, FairScorecard, audit
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.methods.fair_classifier import ensemble
from fair_ssl_pipeline.methods.fair_classifier.class_solver import ClassSolver
from fair_ssl_pipeline.methods.fair_classifier.problem import Aim, pose
from fair_ssl_pipeline.methods.fair_classifier.rule import class_jitter, content_hash
from fair_ssl_pipeline.methods.fair_classifier.tolerance import PlannedAudit, pass_chance
from fair_ssl_pipeline.serving.saving import load_object, save_object

GRADES = ["low", "mid", "high"]  # not their alphabetical order
AT_LEAST = np.tri(3, 2, -1)


@pytest.fixture(scope="module", autouse=True)
def quick_fits():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fair_ssl_pipeline.methods.fair_classifier.tolerance.TOLERANCES", (0.1,))
        patch.setattr(ensemble, "FOLDS", 2)
        yield


def people(rows, seed):
    rng = np.random.default_rng(seed)
    s = pd.DataFrame(rng.integers(2, size=(rows, 2)), columns=["sex", "born"])
    X = rng.normal(size=(rows, 4)) + s.to_numpy() @ [[1, 0, 3, 0], [0, 0.7, 0, 3]]
    proba = softmax(np.outer(X[:, 0] + X[:, 1] - 0.8, [-1.5, 0, 1.5]) + np.array([0, 0.7, 0]), 1)
    y = (rng.random((rows, 1)) > proba.cumsum(axis=1)).sum(axis=1)
    return X, pd.Series(np.array(GRADES)[y]), s, proba


X, Y, S, _ = people(1900, 0)
NEW_X, NEW_Y, NEW_S, _ = people(10_000, 1)
FEW_Y, SOME_S = Y.where(Y.index < 200), S.where(np.random.default_rng(0).random(S.shape) < 0.5)


def posed(rows, counted, seed=0, coarse=None):
    """A problem with the true probabilities and groups, which needs no model."""
    X, _, s, proba = people(rows, seed)
    s, content = s.sex.to_numpy(), content_hash(X)
    proba = proba if coarse is None else softmax(np.log(proba).round(coarse) / 2, axis=1)
    scores = known_group_scores(proba[:, 0], s, content)
    problem = pose(
        scores, np.full(rows, -1), s, np.ones((1, 2), dtype=bool), solver=ClassSolver(GRADES)
    )
    return replace(problem, outcome=proba, jitter=class_jitter(content, 3), counted=counted), s


@pytest.fixture(scope="module")
def graded():
    return FairClassifier(order=GRADES, random_state=0).fit(X, FEW_Y, SOME_S)


@pytest.mark.parametrize("counted", [np.eye(3), AT_LEAST])
def test_the_rule_is_as_accurate_as_the_linear_programme(counted):
    problem, s = posed(1500, counted)
    limits = [np.kron(a - b, c) for a, b in permutations(problem.measured.T) for c in counted.T]
    one_each = sparse.kron(sparse.eye(1500), np.ones((1, 3)))
    best = linprog(-problem.outcome.ravel(), limits, [0.02] * len(limits), one_each, np.ones(1500))
    reached = []
    for tolerance in 0.02, 1:
        rule = problem.solve(Aim(tolerance, "accuracy")).rule
        scores = known_group_scores(problem.outcome, s, np.zeros(1500, np.uint64))
        taken = np.eye(3)[rule.margin(scores).argmax(axis=1)]
        gap = np.ptp(problem.measured.T @ taken @ counted, axis=0).max()
        reached.append(((taken * problem.outcome).sum() / 1500, gap))
    assert reached[0] == pytest.approx((-best.fun / 1500, 0.02), abs=0.004)
    assert reached[1][1] > 0.15


def test_lots_split_tied_rows():
    problem, _ = posed(6000, np.eye(3), coarse=-1)
    rule = problem.solve(Aim(0.0, "accuracy")).rule
    assert rule.gap < 0.03 and np.count_nonzero(rule.shares) > 1


def test_a_ratio_holds_for_each_grade():
    problem, _ = posed(4000, AT_LEAST)
    limited, free = (problem.solve(Aim(1.0, min_ratio=each))[1] for each in (0.8, None))
    rates, control = (each.T @ problem.measured for each in (limited, free))
    assert (rates.min(axis=1) / rates.max(axis=1)).min() == pytest.approx(0.8, abs=0.02)
    assert (control.min(axis=1) / control.max(axis=1)).min() < 0.6


@pytest.mark.slow
def test_the_estimated_chance_is_that_of_real_audits():
    requirement, passes, chances = Requirement(max_gap=0.1, classes=(0, 1, 2)), [], []
    for seed in range(20):
        problem, _ = posed(1500, np.eye(3), seed)
        rule, decisions, _ = problem.solve(Aim(0.03))
        chances.append(pass_chance(problem, decisions, PlannedAudit(requirement)))
        new, s = posed(1500, np.eye(3), 100 + seed)
        scores = known_group_scores(new.outcome, s, np.arange(1500, dtype=np.uint64))
        decided = rule.margin(scores).argmax(axis=1)
        passes.append(audit(decided, s, max_gap=0.1).verdict == "pass")
    assert 0.3 < np.mean(chances) < 0.9
    assert np.mean(passes) == pytest.approx(np.mean(chances), abs=0.25)


def test_grades_are_fair_in_each_column_with_both_kinds_of_blank(graded):
    curve = graded.tradeoff(NEW_X, NEW_Y, NEW_S).set_index("tolerance")
    seen = audit(graded.predict(NEW_X), NEW_S, order=GRADES, judge_intersections=True)
    assert curve.gap[0.01] == pytest.approx(seen.gap)
    assert curve.gap[0.01] < 0.1 < 0.3 < curve.gap[1]
    assert curve.mcc[0.01] > 0.3


@pytest.mark.slow
def test_every_way_to_ask_gives_the_same_decision(graded, tmp_path):
    decisions, proba, margin = graded.decide(NEW_X[:300])
    scores = graded.decision_function(NEW_X[:300])
    assert (graded.classes_[scores.argmax(axis=1)] == decisions).all()
    assert margin == pytest.approx(scores.max(axis=1) - np.median(scores, axis=1))
    assert proba + graded.rule_.offsets - graded.shifts(NEW_X[:300]) == pytest.approx(scores)
    by_tolerance = graded.predict_by_tolerance(NEW_X[:300])
    assert (by_tolerance[0.01] == decisions).all()
    assert (by_tolerance[1] == graded.with_tolerance(1).predict(NEW_X[:300])).all()
    save_object(graded, tmp_path / "model")
    assert (load_object(tmp_path / "model").predict(NEW_X[:300]) == decisions).all()
    assert "'mid': p(mid)" in graded.describe()


@pytest.mark.slow
@pytest.mark.parametrize("given", [None, LogisticRegression(), LogisticRegression().fit(X, Y)])
def test_a_group_aware_rule_holds_the_weighted_gap(given):
    def weight(X, s):
        return np.where((X[:, 1] > 0) == s.sex, 4, 1)

    model = FairClassifier(group_aware=True, estimator=given, random_state=0)
    model.fit(X, FEW_Y, S.sex, weight(X, S))
    weighted, plain = (
        model.tradeoff(NEW_X, NEW_Y, NEW_S.sex, each).iloc[0]
        for each in (weight(NEW_X, NEW_S), None)
    )
    assert weighted.gap < 0.07 < 0.1 < plain.gap and weighted.mcc > 0.2


def test_a_class_that_nobody_gets_is_told():
    y = Y.mask(Y.index < 3, "rare")
    with warns("class_never_decided", classes=["rare"]):
        FairClassifier(estimator=LogisticRegression(), random_state=0).fit(X, y, S.sex)


def test_an_order_of_two_names_the_favourable_side():
    y = Y.where(Y != "mid")
    by_order, by_label = (
        FairClassifier(selection_rate=0.2, random_state=0, **side).fit(X, y, S.sex).predict(X)
        for side in ({"order": ["low", "high"]}, {"pos_label": "high"})
    )
    assert (by_order == by_label).all()


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (FairScorecard(), "on a scorecard"),
        (FairClassifier("equal_opportunity"), "under equal_opportunity"),
        (FairClassifier(min_ratio=0.8), "with min_ratio and no order"),
        (FairClassifier(pos_label="high"), "with pos_label"),
        (FairClassifier(cost_ratio=2, order=GRADES), "with cost_ratio"),
        (FairClassifier(min_recall=0.5), "with min_recall"),
        (FairClassifier(selection_rate=0.5), "with selection_rate"),
    ],
)
def test_what_needs_two_classes_is_refused(model, reason):
    assert not get_tags(model).classifier_tags.multi_class
    with refuses("needs_two_classes", reason=reason):
        model.fit(X, Y, S.sex)


def test_bad_classes_are_refused():
    with refuses("order_lacks_labels", labels=["mid"]):
        FairClassifier(order=["low", "high"]).fit(X, Y, S.sex)
    with refuses("order_lists_blank"):
        FairClassifier(order=[-1, 0, 1]).fit(X, np.arange(len(X)) % 3 - 1, S.sex)
    with refuses("needs_two_classes", reason="with an incumbent"):
        FairClassifier().fit(X, Y, S.sex, incumbent=X[:, 0])
    with refuses("class_has_no_weight"):
        FairClassifier().fit(X, Y, S.sex, Y != "mid")
    with refuses("too_many_classes", count=21, limit=20):
        FairClassifier().fit(X, np.arange(len(X)) % 21, S.sex)
