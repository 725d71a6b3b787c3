"""`split.mode: cross`, and the choice of it for a new workspace."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from serving.desk import TABLE, applicants
from sklearn.linear_model import LogisticRegression

from fair_ssl_pipeline import FairClassifier
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.lifecycle.config import DatasetSettings, ModelEntry, SplitSettings
from fair_ssl_pipeline.lifecycle.evaluation import evaluate
from fair_ssl_pipeline.lifecycle.fitting import cross_fit
from fair_ssl_pipeline.lifecycle.tables import cross_rows, load_table, split_table
from fair_ssl_pipeline.workspaces.first_settings import needs_cross_fitting

CROSS, NEED = SplitSettings(mode="cross"), Requirement(pos_label="repaid")


def load(table, **settings):
    return load_table(table, DatasetSettings(), TableDescription.parse(TABLE | settings))


@pytest.fixture(scope="module")
def rows():
    table = applicants(3000, 3000)
    return cross_rows(load(table.assign(income=table.income + table.index / 1e4)), CROSS)


class Recalling:
    """Favours the rows that it trained on, and nobody else."""

    def __init__(self, tolerance=0.05):
        self.tolerance = tolerance

    def get_params(self, deep=False):
        return {"tolerance": self.tolerance}

    def fit(self, X, y, sensitive_features):
        self.seen_, self.tolerance_ = set(pd.util.hash_pandas_object(X, index=False)), 0.05
        return self

    def predict(self, X):
        seen = pd.util.hash_pandas_object(X, index=False).isin(self.seen_)
        return np.where(seen, "repaid", "defaulted")


def test_every_row_is_decided_by_a_fit_that_never_saw_it(rows):
    model = cross_fit("m", ModelEntry(method="m"), Recalling(), rows, NEED)
    assert set(model.decide(rows)) == {"defaulted"}
    assert set(replace(model, folds=()).decide(rows)) == {"repaid"}


def test_a_person_stays_in_one_fold_and_the_sides_are_those_of_the_own_split():
    table = applicants(1500).assign(id=lambda t: (t.index // 3).astype(str))
    rows = cross_rows(load(table), CROSS)
    assert pd.Series(rows.folds).groupby(rows.table.id).nunique().max() == 1
    sides = split_table(load(table), SplitSettings())
    assert [set(side.folds) for side in sides[:3]] == [{0, 1, 2}, {3}, {4}]
    assert rows.effective_rows() == pytest.approx(500)


@pytest.mark.slow
def test_the_final_fit_is_no_looser_than_any_folds(rows):
    fair = FairClassifier(tolerance="auto", max_gap=0.1, estimator=LogisticRegression())
    model = cross_fit("m", ModelEntry(method="m"), fair, rows, replace(NEED, max_gap=0.1))
    assert 0 < model.estimator.tolerance_ <= min(fit.tolerance_ for fit in model.folds)
    assert evaluate(model, rows, replace(NEED, max_gap=0.1)).is_steady


def test_a_new_workspace_crosses_only_where_a_fifth_is_too_little():
    table = applicants(3000, 600)
    assert needs_cross_fitting(load(table, max_gap=0.05))
    assert not needs_cross_fitting(load(table, max_gap=0.2))
    assert needs_cross_fitting(load(table, max_gap=0.2, constraint="equal_opportunity"))
    assert needs_cross_fitting(load(table.assign(sex=table.sex[:600]), max_gap=0.2))
    people = table.assign(id=(table.index // 5).astype(str))
    assert needs_cross_fitting(load(people, max_gap=0.2))
