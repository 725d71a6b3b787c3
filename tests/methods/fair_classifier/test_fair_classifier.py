"""FairClassifier as a scikit-learn estimator, and its options."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from known_optimum import World
from problems import refuses
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_classifiers_train, check_estimator

from fair_ssl_pipeline import FairClassifier
from fair_ssl_pipeline.sample import intersect
from fair_ssl_pipeline.serving.saving import load_object, save_object


def people(rows, seed):
    X, y, s = World(2).draw(rows, seed)
    town = np.random.default_rng(seed).choice(["Bath", "Hull", None], rows)
    table = pd.DataFrame({"income": X[:, 0], "tenure": X[:, 1], "town": town})
    return table, pd.Series(np.where(y, "approved", "denied")), pd.Series(np.where(s, "m", "f"))


X, Y, S = people(4000, seed=0)
FEW_Y, SOME_S = Y.where(Y.index < 150), S.where(S.index % 2 == 0)
NEW_X, NEW_Y, NEW_S = people(6000, seed=1)
NUMBERS = ["income", "tenure"]


def parity_gap(decisions):
    return np.ptp(pd.Series(decisions == "approved").groupby(NEW_S).mean())


def fit(y=FEW_Y, s=SOME_S, **settings):
    return FairClassifier(pos_label="approved", random_state=0, **settings).fit(X, y, s)


@pytest.fixture(scope="module")
def blind():
    return fit()


@pytest.fixture(scope="module")
def aware():
    return fit(group_aware=True)


@pytest.fixture(scope="module")
def tied():
    """A stump gives two scores, which no pair of thresholds can make fair."""
    return fit(Y, S, group_aware=True, estimator=DecisionTreeClassifier(max_depth=1))


def test_it_is_fair_with_blanks_in_both_columns(blind):
    assert parity_gap(blind.predict(NEW_X)) < 0.05
    assert parity_gap(blind.with_tolerance(1).predict(NEW_X)) > 0.15
    assert blind.score(NEW_X, NEW_Y) > 0.4


def test_a_300_row_table_is_enough():
    model = FairClassifier(random_state=0).fit(X[:300], Y[:300], S[:300])
    assert parity_gap(model.predict(NEW_X)) < parity_gap(model.with_tolerance(1).predict(NEW_X)) / 2
    assert model.score(NEW_X, NEW_Y) > 0.4


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_a_group_aware_model_is_fair_whatever_share_of_groups_is_given(aware, share):
    given = NEW_S.where(NEW_S.index < share * len(NEW_S))
    assert parity_gap(aware.predict(NEW_X, sensitive_features=given)) < 0.05


def test_tied_scores_are_split_by_content_and_only_when_needed(tied, blind):
    assert tied.rule_.tie_break > 0 == blind.rule_.tie_break
    assert parity_gap(tied.predict(NEW_X, sensitive_features=NEW_S)) < 0.05


@pytest.mark.parametrize("name", ["blind", "aware", "tied"])
def test_a_decision_is_the_same_alone_shuffled_and_pickled(name, request):
    model, rows, groups = request.getfixturevalue(name), NEW_X[:500], NEW_S[:500]
    decisions = model.predict(rows, groups)
    order = np.random.default_rng(0).permutation(500)
    assert (model.predict(rows.iloc[order], groups.iloc[order]) == decisions[order]).all()
    for row in np.abs(model.decision_function(rows, groups)).argsort()[:3]:
        assert model.predict(rows.iloc[[row]], groups.iloc[[row]]) == decisions[row]
    assert (pickle.loads(pickle.dumps(model)).predict(rows, groups) == decisions).all()


def test_a_saved_model_decides_the_same_in_another_process(tied, tmp_path):
    save_object(tied, tmp_path / "model")
    NEW_X.assign(group=NEW_S).to_parquet(tmp_path / "rows")
    script = (
        "import pandas as pd; from fair_ssl_pipeline.serving.saving import load_object;"
        "rows = pd.read_parquet('rows'); print(*load_object('model').predict(rows, rows.group))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.split() == tied.predict(NEW_X, NEW_S).tolist()
    assert load_object(tmp_path / "model").rule_ == tied.rule_


def test_the_margin_decides_and_the_probability_may_disagree(blind):
    decisions, margin = blind.predict(NEW_X), blind.decision_function(NEW_X)
    assert (decisions == blind.classes_[(margin > 0).astype(int)]).all()
    proba = blind.predict_proba(NEW_X)
    assert 0.75 < (blind.classes_[proba.argmax(axis=1)] == decisions).mean() < 1
    assert proba[:, 0].mean() == pytest.approx((NEW_Y == "approved").mean(), abs=0.06)


def test_the_written_rule_gives_the_decisions(aware):
    rule = aware.describe().split("when\n")[1].split("\nor,")[0].replace("\n", "")
    for group in "fm":
        rule = rule.replace(f"[group is {group}]", f"(s == '{group}')")
    names = {"p": aware.predict_proba(NEW_X, NEW_S)[:, 0], "s": NEW_S}
    agrees = eval(rule, names) == (aware.predict(NEW_X, NEW_S) == "approved")
    assert agrees.mean() > 0.999  # the text rounds to four places


def test_the_curve_matches_a_refit_and_trades_the_gap_for_the_objective(blind):
    curve = blind.tradeoff(NEW_X, NEW_Y, NEW_S).set_index("tolerance")
    refit = clone(blind).set_params(tolerance=0.1).fit(X, FEW_Y, SOME_S)
    assert refit.rule_ == blind.with_tolerance(0.1).rule_ != blind.rule_
    assert curve.gap[0.1] == pytest.approx(parity_gap(refit.predict(NEW_X)))
    assert curve.mcc[0.1] == pytest.approx(refit.score(NEW_X, NEW_Y))
    assert curve.gap[0.01] < curve.gap[0.1] < curve.gap[1]
    assert curve.mcc[0.01] < curve.mcc[1]
    with refuses("tolerance_not_stored", value=0.3):
        blind.with_tolerance(0.3)


@pytest.mark.parametrize("label", ["approved", "denied"])
def test_selection_rate_counts_the_favourable_label(label):
    model = FairClassifier(selection_rate=0.15, pos_label=label, estimator=LogisticRegression())
    decisions = model.set_params(random_state=0).fit(X[:1900], Y[:1900], S[:1900]).predict(NEW_X)
    assert (decisions == label).mean() == pytest.approx(0.15, abs=0.025)
    assert (NEW_Y[decisions == label] == label).mean() > 0.8


def test_an_existing_model_is_made_fair_and_left_as_it_is():
    columns = make_column_transformer((StandardScaler(), NUMBERS))
    # The weights skew its probabilities, which must not skew the threshold.
    existing = make_pipeline(columns, LogisticRegression(class_weight={"approved": 9})).fit(X, Y)
    before = existing.predict_proba(NEW_X)
    model = clone(FairClassifier(estimator=FrozenEstimator(existing), objective="accuracy"))
    model.set_params(random_state=0).fit(X, FEW_Y, SOME_S)
    assert model.predict_proba(NEW_X) == pytest.approx(before)
    assert (existing.predict_proba(NEW_X) == before).all()
    assert parity_gap(model.predict(NEW_X)) < 0.05 < parity_gap(existing.predict(NEW_X))
    assert model.score(NEW_X, NEW_Y) > existing.score(NEW_X, NEW_Y)
    with refuses("estimator_has_other_classes", fitted=["approved", "denied"]):
        FairClassifier(estimator=existing).fit(X, Y == "approved", S)


def test_a_model_that_memorises_is_searched_out_of_fold_and_flagged(blind):
    model = fit(Y, S, estimator=KNeighborsClassifier(15, weights="distance"), selection_rate=0.2)
    assert (model.predict(NEW_X) == "approved").mean() == pytest.approx(0.2, abs=0.03)
    assert model.stores_rows_ and not blind.stores_rows_


def test_several_columns_are_fair_in_their_intersections():
    def both(rows, s):
        return pd.DataFrame({"sex": s, "settled": rows.tenure + rows.income > 0})

    model = fit(s=both(X, S), group_aware=True, estimator=LogisticRegression())
    gaps = model.tradeoff(NEW_X, NEW_Y, both(NEW_X, NEW_S)).set_index("tolerance").gap
    assert len(model.groups_) == 4
    assert gaps[0.01] < 0.1 < 0.3 < gaps[1]
    apart = both(NEW_X, NEW_S)
    assert (model.predict(NEW_X, intersect(apart)) == model.predict(NEW_X, apart)).all()


def test_grid_search_over_a_pipeline_routes_the_groups():
    model = FairClassifier(group_aware=True, estimator=LogisticRegression(), random_state=0)
    grid = {"fairclassifier__tolerance": [0.01, 1]}
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=KFold(2))
    y = Y[:600].where(Y.index[:600] % 3 > 0)
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(X[NUMBERS][:600], y, sensitive_features=S[:600])
        decisions = search.best_estimator_.predict(NEW_X[NUMBERS], sensitive_features=NEW_S)
    assert search.best_params_ == {"fairclassifier__tolerance": 1}
    assert parity_gap(decisions) > 0.15


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_estimator_checks():
    # They pass no groups, so they fit the unconstrained rule.
    reason = "As in a forest, a row's copies would fall in several folds and samples."
    known = {
        "check_sample_weight_equivalence_on_dense_data": reason,
        "check_sample_weight_equivalence_on_sparse_data": reason,
        "check_classifiers_train": "Only the best rule for accuracy takes the likeliest class.",
    }
    check_classifiers_train("FairClassifier", FairClassifier(objective="accuracy"))
    results = check_estimator(FairClassifier(), expected_failed_checks=known, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
