"""A card that a credit officer can defend: no reversal, no noise, and the user's own words."""

import numpy as np
import pandas as pd
import pytest
from problems import refuses, warns
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from fair_ssl_pipeline import FairClassifier, FairScorecard


def borrowers(rows, seed):
    """Income and a record both help repayment and go with the group. The sector only tracks it."""
    rng = np.random.default_rng(seed)
    s = rng.integers(2, size=rows)
    X = pd.DataFrame(
        {
            "income": (40 + 10 * rng.normal(1.5 * s)).round(),
            "record": rng.normal(0.6 * s),
            "owns": rng.integers(2, size=rows),
            "purpose": rng.choice(["car", "home", "debt"], rows),
            "sector": np.where(rng.random(rows) < 0.2 + 0.6 * s, "mining", "care"),
            "noise": rng.normal(size=rows),
        }
    )
    odds = 0.04 * (X.income - 40) + 1.5 * X.record + X.owns - (X.purpose == "debt")
    return X, (odds + rng.logistic(size=rows) > 0.6).to_numpy(int), s


X, Y, S = borrowers(3000, 0)
NEW_X, NEW_Y, NEW_S = borrowers(10_000, 1)


def fit(**settings):
    return FairScorecard(random_state=0, **settings).fit(X, Y, S)


def gain_from_income(card):
    low, high = card.total(X[:2].assign(**X.iloc[0]).assign(income=[25, 70]))
    return high - low


def test_fairness_flattens_and_only_the_old_search_reverses():
    card, turned = fit(), fit(allow_reversal=True)
    assert gain_from_income(card.with_tolerance(1)) > 0
    assert gain_from_income(card) >= 0
    assert not card.reversed_features_ and "sector" in turned.reversed_features_
    assert not {"sector", "noise"} & set(card.with_tolerance(1).used_features_)
    curve = card.tradeoff(NEW_X, NEW_Y, NEW_S)
    assert card.rule_.gap < 0.05
    assert curve.gap[0] < 0.1 < 0.25 < curve.gap.iloc[-1] and curve.mcc[0] > 0.2


@pytest.mark.parametrize("seed", [3, 7])
def test_a_gap_beyond_the_noise_is_never_traded_for_accuracy(seed):
    """On these rows, a card with a gap of .12 or more has nearly three times the MCC."""
    card = FairScorecard(tolerance=0, random_state=0).fit(*borrowers(3000, seed))
    assert card.rule_.gap < 0.05 < card.with_tolerance(1).rule_.gap


def test_a_limit_that_is_out_of_reach_gives_the_fairest_card_and_says_so():
    with warns("card_misses_aim"):
        card = FairScorecard(random_state=0).fit(X[["income", "record"]], Y, S)
    turned = clone(card).set_params(allow_reversal=True).fit(X[["income", "record"]], Y, S)
    assert turned.reversed_features_ == ["income"] and turned.rule_.gap < 0.03
    curve = card.tradeoff(NEW_X[["income", "record"]], NEW_Y, NEW_S)
    assert 0.05 < curve.gap[0] < curve.gap.iloc[-1] and 0.15 < curve.selection_rate[0] < 0.85
    assert not card.reversed_features_


@pytest.mark.parametrize("method", [FairScorecard, FairClassifier])
def test_max_gini_loss_gives_the_fairest_rule_within_it(method):
    with warns("limit_costs_too_much"):
        model = method(max_gini_loss=0.05, random_state=0).fit(X, Y, S)
    curve = model.tradeoff(NEW_X, NEW_Y, NEW_S).set_index("tolerance")
    own, free = curve.loc[model.tolerance_], curve.loc[1]
    assert own.auc == pytest.approx(roc_auc_score(NEW_Y, model.decision_function(NEW_X)))
    assert own.bad_rate == pytest.approx(1 - NEW_Y[model.predict(NEW_X) == 1].mean())
    assert 1 - (2 * own.auc - 1) / (2 * free.auc - 1) < 0.07 and own.gap < free.gap - 0.05
    if method is FairScorecard:
        assert "record" in set(model.used_features_) - set(model.without("record").used_features_)


def test_the_users_bins_and_words():
    bins = {"income": [35, 50], "purpose": [["car", "debt"]]}
    card = fit(tolerance=1, bins=bins, reason_text={"record": "R12"})
    table = card.points_.set_index(["feature", "bin"])
    assert list(table.loc["income"].index) == [
        "under 35",
        "35 to under 50",
        "50 or more",
        "(blank)",
    ]
    assert list(table.loc["owns"].index[:2]) == ["no", "yes"]
    assert "car, debt" in table.loc["purpose"].index or "debt, car" in table.loc["purpose"].index
    low = table.loc["income", "under 35"]
    assert low.rows == (X.income < 35).sum()
    assert low.bad_rate == pytest.approx(1 - Y[X.income < 35].mean(), abs=0.001)

    reasons, is_refused = card.reasons(NEW_X, detail=True), card.predict(NEW_X) == 0
    assert reasons.reason_1.notna().equals(pd.Series(is_refused))
    assert "R12" in set(reasons.reason_1) and "record" not in set(reasons.reason_1)
    said = reasons.eq("income is under 35").any(axis=1)
    assert said.any() and (NEW_X.income[said] < 35).all()
    assert card.reasons(NEW_X, selected=True).reason_1.notna().equals(pd.Series(~is_refused))
    with refuses("bins_names_no_feature"):
        fit(bins={"incme": [35]})


def test_a_blank_that_training_hardly_had_gets_the_average_points():
    points = fit(tolerance=1).points_.query("feature == 'record'")
    *values, blank = points.itertuples()
    average = np.average([each.points for each in values], weights=[each.rows for each in values])
    assert blank.points == round(average) and blank.rows == 0
