"""The ratio, and the tolerance that the rule picks for itself."""

import numpy as np
import pytest
from known_groups import known_group_scores
from known_optimum import World
from problems import warns

from fair_ssl_pipeline import FairClassifier, audit, fit_many
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.methods.fair_classifier.problem import Aim, pose
from fair_ssl_pipeline.methods.fair_classifier.rule import content_hash
from fair_ssl_pipeline.methods.fair_classifier.threshold_solver import ThresholdSolver
from fair_ssl_pipeline.methods.fair_classifier.tolerance import PlannedAudit, choose, pass_chance

WORLD = World(2)
X, Y, S = WORLD.draw(1900, seed=0)
NEW_X, NEW_Y, NEW_S = WORLD.draw(20_000, seed=1)


def scores(X, s):
    return known_group_scores(WORLD.outcome(X, s), s, content_hash(X))


def posed(rows, seed=0):
    """A problem with the true probabilities, which needs no model."""
    X, y, s = WORLD.draw(rows, seed)
    return pose(scores(X, s), y, s, np.ones((1, 2), dtype=bool), solver=ThresholdSolver())


def picked(rows=20_000, **more):
    audit = PlannedAudit(**more)
    return choose(posed(rows), Aim(1.0, min_ratio=audit.requirement.min_ratio), audit)


@pytest.mark.parametrize("selection_rate", [0.02, 0.3, None])
def test_the_ratio_binds_at_its_limit_however_few_are_selected(selection_rate):
    problem = posed(20_000)
    rule, free = (problem.solve(Aim(1.0, "mcc", selection_rate, each)) for each in (0.8, None))
    ratios = [
        min(rates) / max(rates) for rates in (d @ problem.measured for _, d, _ in (rule, free))
    ]
    assert rule[0].ratio == pytest.approx(ratios[0]) == pytest.approx(0.8, abs=0.02)
    assert ratios[1] < 0.5


@pytest.mark.parametrize("constraint", ["demographic_parity", "equal_opportunity"])
def test_the_ratio_holds_beside_the_tolerance_and_1_is_unconstrained(constraint):
    model = FairClassifier(constraint, 0.2, min_ratio=0.9, selection_rate=0.2, random_state=0)
    curve = model.fit(X, Y, S).tradeoff(NEW_X, NEW_Y, NEW_S).set_index("tolerance")
    assert curve.ratio[0.2] > 0.75 > 0.5 > curve.ratio[1]
    assert model.rule_.ratio > 0.88
    assert curve.gap[0.2] < 0.25
    assert model.with_tolerance(1).min_ratio is None


def test_a_tolerance_of_1_leaves_the_ratio_alone():
    model = FairClassifier(tolerance=1, min_ratio=0.7, random_state=0).fit(X, Y, S)
    assert model.tradeoff(NEW_X, NEW_Y, NEW_S).ratio.iloc[-1] == pytest.approx(0.7, abs=0.06)


@pytest.mark.parametrize("objective", ["mcc", "balanced_accuracy"])
def test_the_search_treats_a_weight_as_so_many_copies(objective):
    weight = np.random.default_rng(0).integers(1, 4, len(X)) + 4 * (X[:, 0] > S)
    copies, both = np.arange(len(X)).repeat(weight), np.ones((1, 2), dtype=bool)
    weighted, repeated, plain = (
        pose(scores(X[rows], S[rows]), Y[rows], S[rows], both, each, solver=ThresholdSolver())
        .solve(Aim(0.02, objective))
        .rule
        for rows, each in ((slice(None), weight), (copies, None), (slice(None), None))
    )
    assert weighted.shifts[0] == pytest.approx(repeated.shifts[0], abs=1e-4)
    assert weighted.threshold == pytest.approx(repeated.threshold, abs=1e-4)
    assert weighted.shifts[0] != pytest.approx(plain.shifts[0], abs=0.02)


def test_more_evidence_lets_auto_spend_more_of_the_room():
    some, more, most = (picked(share=share).aim.tolerance for share in (0.1, 1, 30))
    assert 0 == some < 0.015 < more < most < 0.05
    assert picked(requirement=Requirement(confidence=0.999)).aim.tolerance < more
    assert picked(has_blanks=True).aim.tolerance <= more
    assert picked(max_tolerance=0.0123).aim.tolerance == 0.0123


def test_auto_keeps_a_margin_on_the_ratio():
    ratio_alone = Requirement(max_gap=None, min_ratio=0.8)
    some, more = (picked(requirement=ratio_alone, share=share).aim for share in (0.1, 1))
    assert 0.82 < more.min_ratio < some.min_ratio and some.tolerance < more.tolerance < 1


@pytest.mark.slow
@pytest.mark.parametrize("tolerance", [0, 0.03])
def test_the_estimated_chance_is_that_of_real_audits(tolerance):
    requirement, passes, chances = Requirement(max_gap=0.08), [], []
    for seed in range(40):
        problem = posed(3000, seed)
        rule, decisions, _ = problem.solve(Aim(tolerance))
        chances.append(pass_chance(problem, decisions, PlannedAudit(requirement)))
        X, _, s = WORLD.draw(3000, 100 + seed)
        passes.append(audit(rule.margin(scores(X, s)) > 0, s, max_gap=0.08).verdict == "pass")
    assert np.mean(passes) == pytest.approx(np.mean(chances), abs=0.15)
    assert (np.mean(chances) > 0.85) == (tolerance == 0)


def test_the_estimator_takes_the_audit_to_come_and_stores_its_choice():
    model = FairClassifier(tolerance="auto", max_gap=0.2, random_state=0)
    fit_many([model], [(X, Y, S, {"audit_share": 2, "requirement": Requirement(confidence=0.9)})])
    assert 0.1 < model.tolerance_ < 0.17 and model.tolerance == "auto"
    assert model.pass_chance_ >= 0.9
    assert model.with_tolerance(model.tolerance_).rule_ == model.rule_
    assert audit(model.predict(NEW_X[:3800]), NEW_S[:3800], max_gap=0.2).verdict == "pass"


def test_when_no_pass_is_in_reach_it_says_so_and_keeps_half_of_the_room():
    with warns("pass_out_of_reach"):
        model = FairClassifier(tolerance="auto", random_state=0).fit(X[:500], Y[:500], S[:500])
    assert 0 < model.tolerance_ <= 0.025 and model.pass_chance_ < 0.05
