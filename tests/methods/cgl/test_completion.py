"""The group classifier, its threshold, and the rules that complete a group column."""

import numpy as np
import pandas as pd
import pytest
import torch
from problems import refuses, warns
from small_tables import biased_table, keep_first

from fair_ssl_pipeline import fit_many
from fair_ssl_pipeline.engine.layers import MLP
from fair_ssl_pipeline.engine.stack import Stack
from fair_ssl_pipeline.methods.cgl.completion import STRATEGIES, complete_groups, gini_weights
from fair_ssl_pipeline.methods.cgl.group_classifier import (
    CoTeaching,
    GroupClassifier,
    best_threshold,
)

X, Y, S = biased_table()
KNOWN = 400
PARTIAL = keep_first(S, KNOWN)


@pytest.fixture(scope="module")
def classifier():
    return GroupClassifier(random_state=0).fit(X, PARTIAL)


def test_the_threshold_matches_brute_force():
    rng = np.random.default_rng(0)
    for _ in range(200):
        confidence = rng.integers(5, 11, rng.integers(1, 30)) / 10
        right = rng.random(len(confidence)) < rng.random()
        taus = np.array([best_threshold(confidence, right), *np.arange(0.45, 1.1, 0.1)])
        found, *tried = ((confidence >= taus[:, None]) == right).sum(axis=1)
        assert found == max(tried)


def test_with_no_wrong_row_every_prediction_is_kept():
    assert best_threshold(np.array([0.8, 0.9]), np.array([True, True])) == 0


def test_gini_weights_match_the_papers_examples():
    pairs = np.array([[0.9, 0.1], [0.999, 0.001], [0.5, 0.5]])
    assert gini_weights(pairs) == pytest.approx([0.64, 0.996, 0], abs=1e-5)
    assert gini_weights(np.array([[1 / 3] * 3, [0, 1, 0]])) == pytest.approx([0, 1])


def test_the_classifier_reports_on_a_fifth_of_the_known_rows(classifier):
    right, wrong = classifier.confidence_counts_.sum(axis=1)
    assert right + wrong == pytest.approx(KNOWN / 5, abs=2)
    assert classifier.accuracy_ == right / (right + wrong) > 0.85


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_known_groups_are_never_overwritten(classifier, strategy):
    contrary = keep_first(1 - S, KNOWN)  # The classifier disagrees with nearly all of these.
    completion = complete_groups(X, Y, contrary, classifier, strategy, 0)
    assert completion.groups[:KNOWN].tolist() == contrary[:KNOWN].tolist()
    assert (completion.weight[:KNOWN] == 1).all()
    counts = completion.counts
    assert counts["known"] == KNOWN
    assert counts["kept"] + counts["drawn"] + counts["left_out"] == len(X) - KNOWN
    assert completion.groups.isna().sum() == counts["left_out"]
    assert (counts["left_out"] > 0) == (strategy == "known_only")
    assert (counts["down_weighted"] > 0) == (strategy == "gini")


def test_confident_rows_are_kept_and_the_others_drawn(classifier, monkeypatch):
    monkeypatch.setattr(classifier, "threshold_", 0.95)
    completion = complete_groups(X, Y, PARTIAL, classifier, "threshold", 0)
    confident = classifier.predict_proba(X).max(axis=1)[KNOWN:] >= 0.95
    as_predicted = (completion.groups.to_numpy() == classifier.predict(X))[KNOWN:]
    assert completion.counts["drawn"] == (~confident).sum() > 50
    assert as_predicted[confident].all()
    assert as_predicted[~confident].mean() < 0.7


def test_draws_follow_the_group_given_the_outcome():
    known_y = ([0] * 10 + [1] * 10) * 5
    known_s = [*"aaaaaaabbc", *"abbbbbbbbb"] * 5
    y = np.array([*known_y, *np.repeat([0, 1, np.nan, 2], 5000)])
    groups = complete_groups(None, y, known_s + [None] * 20_000, None, "random", 0).groups
    drawn = groups[100:].to_numpy().reshape(4, -1)
    shares = np.array([(drawn == group).mean(axis=1) for group in "abc"]).T
    overall = [0.4, 0.55, 0.05]  # For a blank outcome, and for one that no known row has.
    assert shares == pytest.approx(
        np.array([[0.7, 0.2, 0.1], [0.1, 0.9, 0], overall, overall]), abs=0.02
    )
    assert shares[1, 2] == 0


@pytest.mark.parametrize("strategy", ["pseudo", "random"])
def test_a_row_keeps_the_sensitive_columns_that_it_has(strategy):
    sex = np.random.default_rng(0).choice(["f", "m (cis & trans)"], len(X))
    columns = pd.DataFrame({"sex": sex, "band": PARTIAL})
    classifier = GroupClassifier(epochs=2, random_state=0).fit(X, columns)
    groups = complete_groups(X, Y, columns, classifier, strategy, 0).groups
    assert [group.rpartition(" & ")[0] for group in groups] == sex.tolist()
    assert [group[0] for group in classifier.fill(X, columns)] == [each[0] for each in sex]


def test_a_classifier_of_other_groups_is_refused(classifier):
    with refuses("group_classifier_mismatch"):
        complete_groups(X, Y, PARTIAL + 1, classifier)


def test_one_known_row_a_group_is_a_warning():
    with warns("group_classifier_unchecked"):
        classifier = GroupClassifier(epochs=2).fit(X[:4], ["a", "b", None, None])
    assert np.isnan(classifier.accuracy_)
    assert classifier.threshold_ == 0


def test_each_co_teacher_learns_from_the_rows_that_the_other_fits_best():
    stack = Stack([0], "cpu")
    networks = [MLP(stack, [3, 2]) for _ in range(2)]
    x = torch.randn(1, 10, 3, generator=torch.Generator().manual_seed(0))
    target = torch.eye(2)[torch.arange(10) % 2][None]
    first, second = (-(each(x).log_softmax(-1) * target).sum(-1)[0] for each in networks)
    for step, kept in {0: 10, 2: 8, 4: 6, 99: 6}.items():
        found = CoTeaching(networks, 0.45, 4, 0)(
            {"x": x, "target": target, "step": torch.tensor(step)}
        )
        expected = first[second.argsort()[:kept]].mean() + second[first.argsort()[:kept]].mean()
        assert found["loss"].item() == pytest.approx(expected.item() / 2, rel=1e-5)


def test_co_teaching_resists_wrong_group_labels():
    rng = np.random.default_rng(0)
    s = rng.integers(2, size=3000)
    features = rng.normal(size=(3000, 20)) + 0.8 * s[:, None]
    data = [(features, keep_first(s ^ (rng.random(3000) < 0.3), 800), None) for _ in range(3)]

    def accuracy(**settings):
        models = [GroupClassifier(epochs=50, random_state=seed, **settings) for seed in range(3)]
        return np.mean([model.predict(features) == s for model in fit_many(models, data)])

    assert accuracy(co_teaching=True, forget_rate=0.3) > accuracy() + 0.05


def test_the_better_of_two_unlike_co_teachers_is_kept():
    peer = {"learning_rate": 0.01, "hidden": [8], "epochs": 20}
    model = GroupClassifier(co_teaching=True, peer=peer, learning_rate=0, epochs=2, random_state=0)
    assert model.fit(X, PARTIAL).network_.weights[0].shape[1] == 8
    assert model.accuracy_ > 0.85
