"""Each limit, measured on the decisions for new rows, beside the card that ignores it."""

import numpy as np
import pandas as pd
import pytest

from fair_ssl_pipeline import FairScorecard, fit_many
from fair_ssl_pipeline.methods.fair_classifier import problem
from fair_ssl_pipeline.methods.scorecard import points, solver

pytestmark = pytest.mark.filterwarnings("ignore::fair_ssl_pipeline.errors.DataWarning")


def people(rows, seed):
    rng = np.random.default_rng(seed)
    s = pd.DataFrame(rng.integers(2, size=(rows, 2)), columns=["sex", "race"])
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
    X[["a", "b"]] += 2 * s.to_numpy() - 1
    return X, 1.0 * (X @ [0.8, 0.8, 1.5, 1.5] + rng.logistic(size=rows) > 0.5), s


X, Y, S = people(1900, 0)
NEW = people(20_000, 1)
FEW = Y.where(Y.index < 500)


def measured(card, column=None, weight=None):
    """The rows of `tradeoff` for the card in force, and for the unconstrained one."""
    X, y, s = NEW
    curve = card.tradeoff(X, y, s[column] if column else s, weight).set_index("tolerance")
    return curve.loc[card.tolerance_], curve.loc[1]


@pytest.mark.parametrize("constraint", ["equal_opportunity", "equalized_odds"])
def test_the_constraints_on_outcomes_hold(constraint):
    card = FairScorecard(constraint, random_state=0).fit(X, Y, S.sex.where(S.index % 4 > 0))
    fair, free = measured(card, "sex")
    assert fair.gap < 0.05 < 0.08 < free.gap and fair.mcc > free.mcc - 0.06


def test_several_columns_with_blanks_and_a_selection_rate():
    s = S.where(np.random.default_rng(0).random(S.shape) < 0.7)
    card = FairScorecard(selection_rate=0.3, random_state=0).fit(X, FEW, s)
    fair, free = measured(card)
    assert fair.gap < 0.08 < 0.3 < free.gap and fair.mcc > 0.35
    assert card.predict(X).mean() == pytest.approx(0.3, abs=0.02)
    assert fair.selection_rate == pytest.approx(0.3, abs=0.04)


def test_a_ratio_alone():
    settings = {"tolerance": 0.99, "min_ratio": 0.8, "selection_rate": 0.2, "random_state": 0}
    fair, free = measured(FairScorecard(**settings).fit(X, FEW, S.sex), "sex")
    assert free.ratio < 0.55 and 0.72 < fair.ratio < 0.92


def test_weights_decide_whose_rates_are_held_together():
    def weight(X, s):
        return np.where((X.c > 0) == (s.sex == 1), 1.0, 4.0)

    weighted = FairScorecard(random_state=0).fit(X, FEW, S.sex, weight(X, S))
    own, unweighted = (measured(weighted, "sex", w)[0] for w in (weight(NEW[0], NEW[2]), None))
    assert own.gap < 0.06 < 0.12 < unweighted.gap


def test_probabilities_in_place_of_the_group():
    male = 1 / (1 + np.exp(-2 * X.a))
    card = FairScorecard(random_state=0).fit(
        X, FEW, group_proba=pd.DataFrame({0: 1 - male, 1: male})
    )
    fair, free = measured(card, "sex")
    assert fair.gap < 0.06 < 0.15 < free.gap


def test_auto_spends_what_the_audit_and_the_cap_leave():
    options = [{"audit_share": 5}, {"audit_share": 5, "max_tolerance": 0.02}]
    cards = [FairScorecard(tolerance="auto", max_gap=0.15, random_state=0) for _ in options]
    loose, capped = fit_many(cards, [(X, FEW, S.sex, each) for each in options])
    assert capped.tolerance_ == 0.02 and 0.06 < loose.tolerance_ < 0.13
    assert 0.88 <= loose.pass_chance_ < capped.pass_chance_
    assert measured(capped, "sex")[0].gap < measured(loose, "sex")[0].gap < 0.15


def test_a_huge_table_is_searched_on_a_part_of_its_rows(monkeypatch):
    monkeypatch.setattr(problem, "MAX_CELLS", 3000)
    monkeypatch.setattr(solver, "MAX_ROWS", 600)
    fair, free = measured(FairScorecard(random_state=0).fit(X, FEW, S.sex), "sex")
    assert fair.gap < 0.07 < 0.15 < free.gap and fair.mcc > 0.45


def test_the_local_search_meets_the_limits_where_many_rows_share_a_total(monkeypatch):
    def missed():
        model = FairScorecard(selection_rate=0.4, allow_reversal=True, random_state=0)
        card = model.fit(X[["a", "c"]], FEW, S.sex).rule_
        return max(card.gap - 0.01, 0) + abs(card.selection_rate - 0.4)

    mended = missed()
    monkeypatch.setattr(points, "MOVES", 0)
    assert mended < missed() / 2
