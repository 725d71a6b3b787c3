import numpy as np
import pandas as pd
import pytest
from problems import refuses, warns
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from small_tables import biased_table, keep_first

from fair_ssl_pipeline import FairClassifier, FairScorecard, rows_to_label
from fair_ssl_pipeline.methods import labeling
from fair_ssl_pipeline.methods.labeling import (
    BASE_RATE_WEIGHT,
    DesignMatrices,
    LaplacePosterior,
    VarianceReduction,
    expected_gain,
)


def logistic_table(seed, rows=1500, base=0.0, slope=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    chance = expit(base + slope * X @ [1.5, -1, 0.5, 0])
    return X, (rng.random(rows) < chance).astype(float), chance


def test_chosen_rows_teach_more_than_random_ones_and_find_a_rare_outcome():
    errors, found = np.zeros(2), np.zeros(2)
    for seed in range(6):
        X, y, chance = logistic_table(seed, base=-4)
        chosen = rows_to_label(None, X, keep_first(y, 100), 60)
        for at, more in enumerate([chosen, np.arange(100, 160)]):
            known = np.append(np.arange(100), more)
            fitted = LogisticRegression().fit(X[known], y[known]).predict_proba(X)[:, 1]
            errors[at] += np.mean((fitted - chance) ** 2)
            found[at] += y[more].sum()
    assert errors[0] < 0.8 * errors[1] and found[0] > 2 * found[1]


def test_the_planners_updates_equal_a_fresh_calculation():
    X, y, _ = logistic_table(0, rows=200)
    codes = np.where(np.arange(200) < 30, y, -1).astype(int)
    design = DesignMatrices.of(X, codes, np.ones(200), np.arange(30, 200), np.random.default_rng(0))
    posterior, Z = LaplacePosterior.fit(design), design.candidates
    planner = VarianceReduction(posterior, design, precision := posterior.outcome_variance(Z))
    slopes = design.pool * posterior.outcome_variance(design.pool)[:, None]

    def variance(rows):
        hessian = np.linalg.inv(posterior.covariance) + (Z[rows].T * precision[rows]) @ Z[rows]
        among = slopes @ np.linalg.inv(hessian) @ slopes.T
        return among.diagonal().mean() + BASE_RATE_WEIGHT * among.mean()

    planner.add(3)
    planner.add(8)
    assert planner.gains()[5] == pytest.approx(variance([3, 8]) - variance([3, 8, 5]))


@pytest.mark.parametrize("known", [[], ["no"] * 9, ["a", "b"] * 5, ["a", "b", "c"] * 4])
def test_it_returns_n_blank_rows_whatever_is_known(known):
    X = biased_table(300)[0].set_axis(range(900, 600, -1))
    y = pd.Series(known + [None] * (300 - len(known)), X.index)
    rows = rows_to_label(None, X, y, 25)
    assert len(set(rows)) == 25 and y.iloc[rows].isna().all()
    with warns("too_few_rows_to_label", available=300 - len(known)):
        assert sorted(rows_to_label(None, X, y, 999)) == list(range(len(known), 300))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::fair_ssl_pipeline.errors.DataWarning")
@pytest.mark.parametrize("model", [FairClassifier(group_aware=True), FairScorecard()])
def test_a_model_has_a_say_and_the_choice_repeats(model):
    X, y, s = biased_table(300)
    model.set_params(random_state=0).fit(X, y := keep_first(y, 40), s)
    picks = [
        rows_to_label(m, X, y, 20, sensitive_features=s).tolist() for m in (model, model, None)
    ]
    assert picks[0] == picks[1] != picks[2]


def test_no_group_is_starved():
    X, y, chance = logistic_table(0, slope=2)
    # The outcome of the large group is all but certain, and the small one is ordinary.
    s = np.where(chance < 0.02, "sure", np.where(np.arange(len(y)) % 75 == 74, "small", "rest"))
    y = keep_first(y, 60)
    for groups, is_served in ((s, True), (None, False)):
        picks = rows_to_label(None, X, y, 60, sensitive_features=groups)
        labeled = np.append(s[:60], s[picks])
        assert ((labeled == "small").sum() >= 10) == is_served
        assert not is_served or (labeled == "sure").mean() > 0.7 * (s == "sure").mean()


def test_it_keeps_to_the_rows_that_count_and_can_be_labeled(monkeypatch):
    monkeypatch.setattr(labeling, "MAX_PLANNED", 30)
    X, y, _ = logistic_table(0, rows=400)
    at, y = np.arange(400), keep_first(y, 20)
    weight = np.select([at % 4 == 0, at % 4 == 1], [0, 5], 1)
    rows = rows_to_label(None, X, y, 50, sample_weight=weight, among=at < 300)
    assert len(set(rows)) == 50 and (rows < 300).all() and weight[rows].all()
    assert (weight[rows[:30]] == 5).mean() > 0.6


def test_constant_features_still_get_an_answer():
    assert len(set(rows_to_label(None, np.ones((50, 2)), [0, 1] + [None] * 48, 5))) == 5


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"n": 2.5}, "out_of_range"),
        ({"y": [None] * 9}, "row_count_mismatch"),
        ({"among": [1, 2]}, "not_a_mask"),
        ({"model": "scorecard"}, "model_without_probabilities"),
    ],
)
def test_bad_arguments_are_refused(changes, code):
    given = {"model": None, "X": np.eye(10), "y": [None] * 10, "n": 2}
    with refuses(code):
        rows_to_label(**given | changes)


def test_the_outlook_falls_as_labels_come_and_waits_for_both_outcomes():
    X, y, _ = logistic_table(0, rows=3000)
    few, many = (expected_gain(X, keep_first(y, known), 100) for known in (40, 2500))
    assert few.gain > 0.01 > 0.002 > many.gain
    assert expected_gain(X, np.where(y == 0, 0, np.nan), 100) is None
