"""An estimator checks the rows that Python gives it, as a workspace checks a file."""

import warnings

import numpy as np
import pandas as pd
import pytest
from problems import refuses, warns
from sklearn.linear_model import LogisticRegression

from fair_ssl_pipeline import CGL, FESF, FairClassifier, FairScorecard, audit, ratio_scorer
from fair_ssl_pipeline.data.built_in import loans

TABLE, NEW = loans(0, 800, groups=1, outcomes=1), loans(1, 300)[["income", "debt_ratio", "housing"]]
X, Y, S = TABLE[NEW.columns], (TABLE.outcome == "repaid") * 1, TABLE.sex
CHANGES = {
    "another unit": lambda rows: rows.assign(income=rows.income / 1000),
    "one row in another unit": lambda rows: rows[:1].assign(income=48.2),
    "recoded": lambda rows: rows.assign(housing=pd.factorize(rows.housing)[0]),
    "one value renamed": lambda rows: rows.replace({"housing": {"rents": "tenant"}}),
    "swapped": lambda rows: rows.rename(columns={"income": "debt_ratio", "debt_ratio": "income"}),
    "emptied": lambda rows: rows.assign(debt_ratio=np.nan),
}


@pytest.fixture(scope="module", params=[FairScorecard, FairClassifier, FESF])
def model(request):
    return request.param(random_state=0).fit(X, Y, S)


@pytest.mark.parametrize("change", CHANGES)
def test_rows_unlike_the_training_rows_get_a_warning(model, change):
    with warns("unlike_training_table"):
        model.predict(CHANGES[change](NEW))


def test_ordinary_rows_get_none_and_an_array_or_an_empty_row_does(model):
    with warnings.catch_warnings(action="error"):
        for rows in (
            NEW,
            NEW[:1],
            NEW[NEW.columns[::-1]],
            NEW.assign(housing=NEW.housing.str.upper()),
        ):
            model.predict(rows)
    with warns("columns_by_position"):
        model.predict(NEW.to_numpy())
    with warns("rows_without_features", rows=1):
        model.predict(NEW.reindex(range(-1, 300)))


@pytest.mark.parametrize("copy", [S, S.map({"male": "Mr", "female": "Ms"}), S.eq("male") * 2.5])
@pytest.mark.parametrize("method", [FairScorecard, FairClassifier])
def test_a_blind_model_leaves_out_a_copy_of_the_group(method, copy):
    y = Y | (S == "male") & (X.index % 2)
    with warns("group_in_features", columns=["title"]):
        model = method(tolerance=1, random_state=0).fit(
            X.assign(title=copy), y, S.mask(X.index < 99)
        )
    decisions = [model.predict(NEW.assign(title=each)) for each in copy.unique()]
    assert (decisions[0] == decisions[1]).all() and "title" not in model.used_features_


def test_a_copy_that_another_estimator_would_get_is_refused():
    with refuses("group_in_features"):
        FairClassifier(estimator=LogisticRegression()).fit(X.assign(sex=S), Y, S)
    with warns("group_in_features"):
        model = CGL(FESF(), random_state=0).fit(X.assign(sex=S), Y, S.mask(X.index < 99))
    assert (model.predict(NEW.assign(sex="male")) == model.predict(NEW.assign(sex="female"))).all()


def test_a_scorer_takes_the_models_favourable_label():
    model = FairClassifier(pos_label=0, tolerance=0.2, selection_rate=0.15, random_state=0)
    decisions = model.fit(X, 1 - Y, S).predict(X)
    ratios = [audit(decisions, S, pos_label=each).ratio for each in (0, 1)]
    assert (
        ratio_scorer()(model, X, 1 - Y, S) == pytest.approx(ratios[0]) != pytest.approx(ratios[1])
    )
