"""Awkward tables get a result or a message that names the cause and the remedy."""

import numpy as np
import pytest
from known_optimum import World
from problems import warns
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from fair_ssl_pipeline import FairClassifier
from fair_ssl_pipeline.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("error")
X, Y, CODES = World(2).draw(600, seed=0)
S = np.array(["f", "m"], dtype=object)[CODES]
ROW = np.arange(600)


def fit(X=X, y=Y, s=S, **settings):
    settings = {"estimator": LogisticRegression(), "random_state": 0} | settings
    return FairClassifier(**settings).fit(X, y, s)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.where(Y, 1, np.nan)}, "one class, '1'. Label more"),
        ({"y": Y + (ROW < 9) * 2, "pos_label": 1}, "4 classes.*Merge them"),
        ({"y": np.where(Y, "a", "b"), "constraint": "equal_opportunity"}, "Set pos_label"),
        ({"y": np.where(Y, "a", "b"), "selection_rate": 0.3}, "Set pos_label"),
        ({"constraint": "equalised_odds"}, "Did you mean 'equalized_odds'"),
        ({"tolerance": 5}, "tolerance must be a number from 0 to 1"),
        ({"tolerance": "Auto"}, "from 0 to 1 or 'auto'"),
        ({"y": np.where(Y, "a", "b"), "min_ratio": 0.8}, "Set pos_label"),
        ({"min_ratio": 80}, "min_ratio must be a number from 0 to 1"),
        ({"tolerance": "auto", "max_gap": None}, "max_gap must be"),
        ({"selection_rate": 1}, "selection_rate must be"),
        ({"estimator": LinearSVC()}, "predict_proba"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(InputError, match=message):
        fit(**change)


@pytest.mark.parametrize(
    ("s", "code"),
    [
        (None, "no_groups_to_compare"),
        (np.where(CODES, S, None), "no_groups_to_compare"),
        (np.where((CODES == 1) | (ROW < 6), S, None), "groups_too_small"),
    ],
)
@pytest.mark.parametrize("constraint", ["demographic_parity", "equalized_odds"])
def test_without_two_groups_it_says_that_it_is_not_fair(s, code, constraint):
    with warns(code):
        model = fit(s=s, constraint=constraint)
    assert (model.predict(X) == model.with_tolerance(1).predict(X)).all()
    assert model.score(X, Y) > 0.5
    assert "Decide '1' when" in model.describe()


def test_a_small_group_is_reported_and_does_not_bend_the_rule():
    s = np.where(np.isin(ROW, X[:, 0].argsort()[:12]), "x", S)
    with warns("groups_unconstrained", groups=["x"]):
        model = fit(s=s, group_aware=True, min_group_size=30)
    assert model.small_groups_ == ["x"]
    assert not model.predict(X, s)[s == "x"].any()
    assert model.tradeoff(X, Y, s).gap[1] < 0.03
    assert fit(s=s, group_aware=True, min_group_size=12).predict(X, s)[s == "x"].any()


@pytest.mark.slow
def test_by_default_a_small_group_bends_the_rule_as_far_as_its_rows_support():
    def shortfall(rows, **settings):
        s = np.where(np.isin(ROW, X[:, 0].argsort()[:rows]), "x", S)
        decisions = fit(s=s, group_aware=True, **settings).predict(X, s)
        return decisions[s != "x"].mean() - decisions[s == "x"].mean()

    with warns("groups_partly_constrained", groups=["x"]):
        partly = np.mean([shortfall(rows) for rows in (6, 10, 16)])
    with (
        warns("groups_unconstrained", rows=5),
        pytest.warns(DataWarning, match=r"4 row.*count as '\(rare\)'"),
    ):
        not_at_all = shortfall(4)
    assert abs(shortfall(60)) < 0.03 < partly < not_at_all / 2


def test_an_unseen_group_is_named_only_where_the_group_is_read():
    assert len(fit().predict(X[:1], sensitive_features=["x"])) == 1
    with pytest.raises(InputError, match="'x', which the fit never saw"):
        fit(group_aware=True).predict(X[:1], sensitive_features=["x"])


def test_a_group_with_no_positive_row_is_left_out_of_equal_opportunity():
    s = np.where((Y == 0) & (ROW < 100), "x", S)
    with warns("group_lacks_outcome", groups=["x"], outcome="1"):
        model = fit(s=s, constraint="equal_opportunity", group_aware=True)
    gaps = model.tradeoff(X, Y, s).gap
    assert gaps[1] < 0.04 < gaps.iloc[-1]


@pytest.mark.parametrize("aware", [False, True])
def test_a_small_group_with_no_positive_row_does_not_drag_the_others(aware):
    s = np.where((Y == 0) & (ROW < 20), "x", S)
    with pytest.warns(DataWarning):
        model = fit(s=s, constraint="equal_opportunity", group_aware=aware)
    assert model.predict(X, s)[Y == 1].mean() > 0.6 and model.score(X, Y, s) > 0.4


def test_it_warns_when_no_row_has_both_values():
    with warns("rate_is_modelled"):
        model = fit(
            y=np.where(ROW < 300, Y, np.nan),
            s=np.where(ROW < 300, None, S),
            constraint="equal_opportunity",
        )
    assert model.score(X, Y) > 0.4


def test_one_row_of_a_class_is_enough_to_fit():
    y = np.where(X[:, 0].argmax() == ROW, 1, np.where((Y == 0) & (ROW < 30), 0, np.nan))
    assert fit(y=y, estimator=None).score(X, Y) > 0.1


def test_labels_that_copy_the_group_do_not_set_the_base_rate():
    copies = (Y == CODES) & ((Y == 0) | (ROW < 25))
    with warns("labels_not_random"):
        model = fit(y=np.where(copies, Y, np.nan), group_aware=True, objective="accuracy")
    assert Y[copies].mean() < 0.06
    assert 0.2 < model.predict(X, S).mean() < 0.6


def test_a_constant_rule_is_never_silent():
    with pytest.warns(DataWarning, match="same decision.*objective='mcc'"):
        fit(y=(ROW % 10 == 0) * 1, objective="accuracy")
    with warns("constant_rule"):
        fit(X=np.ones((600, 2)), estimator=None)


def test_it_says_when_equal_rows_put_the_tolerance_out_of_reach():
    flag = (X[:, :1] > 0) * 1.0
    with pytest.warns(DataWarning, match="estimated gap of 0.[2-5].*raise tolerance"):
        model = fit(X=flag, estimator=None)
    assert set(model.predict(flag)) == {0, 1}
