"""MFD, FairHSIC and LBC: the gap, the plain network, and row weights."""

import numpy as np
import pytest
from problems import warns
from small_tables import biased_table, figures, keep_first

from fair_ssl_pipeline import LBC, MFD, FairHSIC, fit_many

X, Y, S = biased_table(2000)
TEST_X, TEST_Y, TEST_S = biased_table(6000, seed=1)
SMALL = {"hidden": (16,), "epochs": 10, "learning_rate": 0.02, "random_state": 0}

each_method = pytest.mark.parametrize("method", [MFD, FairHSIC, LBC])


@each_method
def test_strength_narrows_the_gap_and_weights_decide_which_rows_count(method):
    rng, half = np.random.default_rng(0), np.arange(len(X)) < len(X) // 2
    unrelated = rng.permutation(S)
    cases = {
        "plain": (method(0, **SMALL), (X, Y, S)),
        "fair": (method(**SMALL), (X, Y, S)),
        # Half of the rows have the wrong group, which hides the gap unless they weigh nothing.
        "misled": (method(**SMALL), (X, Y, np.where(half, S, 1 - S))),
        "discounted": (
            method(**SMALL),
            (X, Y, np.where(half, S, 1 - S), {"fairness_weight": half}),
        ),
        "wrong outcomes": (
            method(**SMALL),
            (X, np.where(half, Y, 1 - Y), np.where(half, S, unrelated), {"sample_weight": half}),
        ),
    }
    models = fit_many(*zip(*cases.values(), strict=True))
    result = {
        name: figures(model.predict(TEST_X), TEST_Y, TEST_S)
        for name, model in zip(cases, models, strict=True)
    }
    limit = 0.7 * result["plain"]["deo_max"]
    assert result["misled"]["deo_max"] > limit
    for name in ("fair", "discounted", "wrong outcomes"):
        assert result[name]["deo_max"] < limit, name
        assert result[name]["accuracy"] > 0.7, name


def test_strength_zero_is_one_plain_network_that_ignores_the_groups():
    settings = {**SMALL, "epochs": 2}
    mfd = MFD(0, **settings).fit(X, Y, S).predict_proba(X)
    assert FairHSIC(0, **settings).fit(X, Y, S[::-1]).predict_proba(X) == pytest.approx(
        mfd, abs=1e-4
    )
    assert not LBC(0, **settings).fit(X, Y, S).multipliers_.any()


def test_lbc_raises_the_cells_with_low_recall():
    multipliers = LBC(**SMALL).fit(X, Y, S).multipliers_
    assert np.sign(multipliers).tolist() == [[-1, 1], [1, -1]]


@pytest.mark.parametrize("method", [MFD, FairHSIC])
def test_the_balanced_loss_favours_the_rare_class(method):
    rare = (Y == 1) & (np.random.default_rng(0).random(len(Y)) < 0.3)
    rates = [
        method(1, balanced_loss=balanced, **{**SMALL, "epochs": 3})
        .fit(X, rare, S)
        .predict(X)
        .mean()
        for balanced in (False, True)
    ]
    assert rates[1] > rates[0] + 0.2


@each_method
def test_rows_without_an_outcome_are_counted_in_a_warning(method):
    with warns("unlabeled_rows_left_out", labeled=300, unlabeled=1700):
        method(epochs=1).fit(X, keep_first(Y, 300), S)
