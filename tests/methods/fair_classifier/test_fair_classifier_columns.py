"""Several sensitive columns, and probabilities in place of a group."""

import numpy as np
import pandas as pd
import pytest
from problems import refuses, warns
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from fair_ssl_pipeline import FairClassifier
from fair_ssl_pipeline.errors import DataWarning, InputError
from fair_ssl_pipeline.methods.fair_classifier import tolerance
from fair_ssl_pipeline.serving.saving import load_object, save_object

pytestmark = pytest.mark.filterwarnings("ignore::fair_ssl_pipeline.errors.DataWarning")


def people(rows, seed):
    """Each column shifts a feature of its own, and both raise the outcome."""
    rng = np.random.default_rng(seed)
    s = pd.DataFrame(rng.integers(2, size=(rows, 2)), columns=["male", "old"])
    X = rng.normal(size=(rows, 3)) + 1.5 * np.c_[s - 0.5, np.zeros(rows)]
    return X, (X @ [0.6, 0.6, 1] + rng.normal(0, 0.5, rows) > 0) * 1, s


X, Y, S = people(1900, seed=0)
NEW_X, NEW_Y, NEW_S = people(8000, seed=1)
EVEN = S.index % 2 == 0
APART = pd.DataFrame({"male": S.male.where(EVEN), "old": S.old.where(~EVEN)})


def fit(s, X=X, y=Y, group_proba=None, **settings):
    model = FairClassifier(estimator=LogisticRegression(), random_state=0, **settings)
    return model.fit(X, y, s, group_proba=group_proba)


def gap(decisions, *by):
    return np.ptp(pd.Series(decisions).groupby(list(by)).mean())


def worst(decisions):
    return max(gap(decisions, NEW_S.male), gap(decisions, NEW_S.old))


@pytest.fixture(scope="module", autouse=True)
def few_tolerances():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tolerance, "TOLERANCES", (0.1, 1.0))
        yield


@pytest.fixture(scope="module")
def aware():
    return fit(S.where(np.random.default_rng(0).random(S.shape) < 0.7), group_aware=True)


def test_each_column_is_constrained_though_no_row_has_both():
    with warns("intersections_too_small"):
        model = fit(APART)
    curve = model.tradeoff(NEW_X, NEW_Y, NEW_S).set_index("tolerance")
    assert curve.gap[0.01] == pytest.approx(worst(model.predict(NEW_X)))
    assert curve.gap[0.01] < 0.06 < 0.2 < curve.gap[1]
    assert "P(male=1 | features)" in model.describe() and "P(old=0 |" in model.describe()


@pytest.mark.slow
def test_intersections_are_constrained_where_neither_column_shows_a_gap():
    def crossed(rows, s):
        """The first feature tells only whether the two columns agree."""
        return np.c_[rows[:, 0] + 1.5 * ((s.male == s.old) * 1 - s.male), rows[:, 2]]

    rows, new = crossed(X, S), crossed(NEW_X, NEW_S)
    y = (rows.sum(axis=1) > 0) * 1
    on, off = (fit(S, rows, y, intersections=each).predict(new) for each in (True, False))
    assert gap(on, NEW_S.male, NEW_S.old) < 0.09 < 0.25 < gap(off, NEW_S.male, NEW_S.old)


def test_a_column_that_cannot_be_constrained_is_named_and_spoils_no_other():
    with pytest.warns(DataWarning, match="NOT constrained to be fair in 'old'"):
        decisions = fit(S.assign(old=np.nan)).predict(NEW_X)
    assert gap(decisions, NEW_S.male) < 0.05 < 0.2 < gap(decisions, NEW_S.old)


@pytest.mark.parametrize("blank", [[], ["male"], ["old"], ["male", "old"]])
def test_a_group_aware_model_is_fair_in_both_whichever_are_given(aware, blank):
    given = NEW_S.assign(**dict.fromkeys(blank, np.nan))
    decisions, blind = aware.predict(NEW_X, given), aware.predict(NEW_X, NEW_S * np.nan)
    # The rule for both rests on 900 rows, which leave a standard error of 0.03.
    assert worst(decisions) < 0.1 < 0.2 < worst(aware.with_tolerance(1).predict(NEW_X, given))
    assert (decisions == blind).all() == (len(blank) == 2)


@pytest.mark.slow
def test_columns_are_matched_by_name_also_after_saving(aware, tmp_path):
    save_object(aware, tmp_path / "model")
    loaded, decisions = load_object(tmp_path / "model"), aware.predict(NEW_X, NEW_S)
    assert (loaded.predict(NEW_X, NEW_S[["old", "male"]]) == decisions).all()
    assert (loaded.predict(NEW_X, NEW_S.to_numpy()) == decisions).all()
    assert (loaded.predict(NEW_X, NEW_S.to_numpy()[:, ::-1]) != decisions).any()
    with pytest.raises(InputError, match="lacks 'old'"):
        loaded.predict(NEW_X, NEW_S[["male"]])


def test_the_written_rule_for_both_columns_gives_the_decisions(aware):
    rule = aware.describe().split("when\n")[1].split("\nor")[0].replace("\n", "")
    rule = rule.replace("[", "(s.").replace(" is ", " == ").replace("]", ")")
    text = aware.describe().split("set to ")[1].split()
    z = aware.outcome_model_.model.decision_function(aware.encoder_.transform(NEW_X))
    names = {"p": expit(float(text[0]) * z + float(text[2].rstrip("."))), "s": NEW_S}
    assert (eval(rule, names) == aware.predict(NEW_X, NEW_S)).mean() > 0.998


def surnames(s, seed=2):
    """Right probabilities from a clue that the features do not hold."""
    clue = np.random.default_rng(seed).normal(1.5 * (s - 0.5))
    return pd.DataFrame({1: expit(1.5 * clue), 0: expit(-1.5 * clue)})


@pytest.mark.parametrize("s", [None, S.male * np.nan, S.male.where(S.index < 10)])
def test_probabilities_stand_in_for_a_group_and_only_the_fit_needs_them(s):
    with warns("fitted_to_probabilities"):
        model = fit(s, group_proba=surnames(S.male))
    fair, loose = (gap(model.with_tolerance(t).predict(NEW_X), NEW_S.male) for t in (0.01, 0.1))
    # Held to the probability-weighted rates, which understate a gap, 0.1 would not bind at all.
    assert fair < 0.07 and loose < 0.16 < 0.22 < model.tradeoff(NEW_X, NEW_Y, NEW_S.male).gap.max()


def test_a_group_aware_model_says_when_it_has_only_probabilities():
    with warns("no_groups_to_read"):
        fit(None, X[:300], Y[:300], surnames(S.male[:300]), group_aware=True)


def test_known_groups_overrule_probabilities_that_are_wrong():
    wrong = surnames(S.old)
    checked, alone = (fit(s, group_proba=wrong) for s in (S.male.where(EVEN), None))
    assert gap(checked.predict(NEW_X), NEW_S.male) < 0.07
    assert gap(alone.predict(NEW_X), NEW_S.male) > 0.2


def test_a_known_group_may_lack_probabilities_and_the_reverse():
    s = S.male.where(EVEN).mask(S.index % 20 == 0, 2)
    with warns("groups_unconstrained", groups=["never"]):
        model = fit(s, group_proba=(0.9 * surnames(S.male)).assign(never=0.1))
    assert "P(2 | features)" in model.describe()
    assert gap(model.predict(NEW_X), NEW_S.male) < 0.07 and model.score(NEW_X, NEW_Y) > 0.5


def test_a_group_that_never_has_the_other_column_does_not_drag_the_rule_for_both():
    rare = S.index < 40
    s = pd.DataFrame({"male": S.male.mask(rare), "old": S.old.mask(rare, 2)})
    model = fit(s, group_aware=True, intersections=False, min_group_size=30)
    assert model.predict(NEW_X, NEW_S).mean() == pytest.approx(0.5, abs=0.1)


def test_one_column_may_be_known_and_another_have_probabilities_with_blanks():
    proba = surnames(S.old).where(S.old.index.to_series() % 10 > 0, axis=0)
    model = fit(S[["male"]], group_proba={"old": proba}, group_aware=True)
    assert worst(model.predict(NEW_X, NEW_S[["male"]])) < 0.08


@pytest.mark.parametrize(
    ("s", "proba", "code"),
    [
        (S, surnames(S.male), "group_proba_needs_columns"),
        (None, surnames(S.male).to_numpy(), "group_proba_not_a_frame"),
        (None, surnames(S.male) * 100, "group_proba_not_shares"),
        (None, surnames(S.male)[[1]], "group_proba_needs_two_groups"),
        (None, surnames(S.male).assign(other="x"), "group_proba_not_numbers"),
        (S.male, surnames(S.male).add_prefix("p_"), "group_proba_names_no_group"),
    ],
)
def test_bad_probabilities_are_refused(s, proba, code):
    with refuses(code):
        fit(s, group_proba=proba)


def test_probabilities_of_other_rows_are_refused():
    with pytest.raises(InputError, match="has 9"):
        fit(None, group_proba=surnames(S.male)[:9])
