"""Splitting, fitting, scoring and selecting, with no Kedro."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from problems import refuses
from sklearn import metrics as reference

from fair_ssl_pipeline.lifecycle.config import (
    AuditSettings,
    CglSettings,
    DatasetSettings,
    Limit,
    ModelEntry,
    SelectionSettings,
    SplitSettings,
)
from fair_ssl_pipeline.lifecycle.evaluation import evaluate
from fair_ssl_pipeline.lifecycle.fitting import build, complete, fit_model
from fair_ssl_pipeline.lifecycle.leaderboard import leaderboard, short_table
from fair_ssl_pipeline.lifecycle.scoring import group_recovery, score, score_decisions
from fair_ssl_pipeline.lifecycle.selection import select
from fair_ssl_pipeline.lifecycle.tables import load_table, split_table
from fair_ssl_pipeline.lifecycle.trained import Trained

FOREST = "fair_ssl_pipeline.methods.reference.Forest"
AUDIT = AuditSettings()
PROTOCOL_C = SplitSettings(
    mode="paper", protocol="C", labels=100, unlabeled=500, validation=200, test=600, group_share=0.5
)


@pytest.fixture(scope="module")
def table():
    return load_table(Path(), DatasetSettings(name="synthetic", rows=1500), Limit())


@pytest.fixture(scope="module")
def sides(table):
    return split_table(table, PROTOCOL_C)


@pytest.fixture(scope="module")
def completed(sides):
    classifier = build(CglSettings(group_classifier={"epochs": 20}).recipe, "cgl", random_state=0)
    return complete(classifier, "threshold", sides.train, 0)[0]


def fit(name, train, completed=None, **entry):
    entry = ModelEntry(**entry)
    return fit_model(name, entry, build(entry.recipe, name, random_state=0), train, completed)


class Reading:
    """Decides, and represents a row, by one column."""

    classes_ = np.array(["no", "yes"])

    def __init__(self, column, cut=0.0):
        self.column, self.cut = column, cut

    def transform(self, X):
        return X[[self.column]].to_numpy()

    def predict(self, X):
        return np.where(X[self.column] > self.cut, "yes", "no")

    def predict_proba(self, X):
        yes = 1 / (1 + np.exp(self.cut - X[self.column].to_numpy()))
        return np.column_stack([1 - yes, yes])


def test_hidden_values_are_exactly_those_that_training_lacks(table, sides):
    train, truth = sides.train.table.set_index("id"), table.table.set_index("id")
    assert sides.train.y.count() == 100
    assert train.fillna(sides.hidden.table.set_index("id")).equals(truth.loc[train.index])
    assert set(sides.hidden.table["id"]) == set(train.index[train.isna().any(axis=1)])


def test_a_split_with_one_outcome_to_learn_from_is_refused(table):
    one_class = replace(table, table=table.table.assign(Y=table.y.where(table.y == "yes")))
    with refuses("one_value_to_train_on", what="outcomes", found="only 'yes'"):
        split_table(one_class, SplitSettings())


def test_models_share_one_group_classifier(sides, completed):
    aware = fit("aware", sides.train, completed, method="FESF", n_models=2, group_aware=True)
    cgl = fit("cgl", sides.train, completed, method="CGL", estimator={"method": "MFD", "epochs": 1})
    for model in (aware, cgl):
        assert model.estimator.group_classifier_ is completed.group_model.estimator
    known = sides.train.s["S"].notna()
    assert completed.groups.notna().all()
    assert (completed.groups[known] == sides.train.s["S"][known]).all()

    blank = replace(sides.test, table=sides.test.table.assign(S=None))
    filled = completed.group_model.estimator.fill(blank.X, blank.s)
    expected = aware.estimator.estimator_.predict(blank.X, sensitive_features=filled)
    assert (aware.decide(blank) == expected).all()


def test_figures_agree_with_scikit_learn_and_fairlearn(sides):
    model, test = Trained("m", "", Reading("S_prime", 0.5)), sides.test
    y, decided, groups = (
        test.y == "yes",
        model.decide(test) == "yes",
        {"sensitive_features": test.s},
    )
    figures = score(model, sides.train, evaluate(model, test, AUDIT.requirement(test)), 0)
    expected = {
        "mcc": reference.matthews_corrcoef(y, decided),
        "auc": reference.roc_auc_score(y, test.X["S_prime"]),
        "brier": reference.brier_score_loss(y, model.probability(test)),
        "sad": demographic_parity_difference(y, decided, **groups),
        "deo_max": equalized_odds_difference(y, decided, **groups),
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected)
    discount = np.exp(-30 * (figures["sad"] + abs(figures["mcc_s"])))
    assert figures["edis_mcc"] == pytest.approx(figures["mcc"] * discount, rel=1e-6, abs=0)


def test_mcc_s_is_high_only_for_a_representation_that_holds_the_group(sides):
    leaky, clean = (
        group_recovery(Trained("m", "", Reading(column)), sides.train, sides.test, 0)
        for column in ("S_prime", "X2")
    )
    assert leaky > 0.4 and abs(clean) < 0.12


def test_a_lone_group_does_not_set_the_gap(sides):
    decisions = Reading("X1").predict(sides.test.X)
    groups = sides.test.s["S"].mask(sides.test.s.index == 0, "lone")
    lone = replace(sides.test, table=sides.test.table.assign(S=groups))
    figures = score_decisions(lone, decisions, AUDIT.requirement(lone))
    assert figures["sad"] == pytest.approx(figures["gap"]) and figures["sad"] < 0.15


def test_unlabeled_rows_expose_a_gap_that_few_validation_rows_cannot(sides):
    models = [Trained("usual", "", Reading("X2")), Trained("unfair", "", Reading("S_prime", 0.5))]
    groups = sides.validation.s["S"]
    few_groups = groups.where(groups.index < 80)
    validation = replace(sides.validation, table=sides.validation.table.assign(S=few_groups))

    def selected(train):
        lenient = train.description.model_copy(update={"max_gap": 0.3})
        train = replace(train, description=lenient)
        return select(
            models,
            train,
            validation,
            SelectionSettings(preferred="usual"),
            AUDIT.requirement(train),
        )

    assert selected(sides.train).model.name == "usual"
    assert selected(sides.train.take(sides.train.y.notna().to_numpy())).model.name == "unfair"


def test_the_leaderboard_says_why_a_model_is_not_eligible(sides, completed):
    train = sides.train
    models = [
        Trained("plain", "", Reading("X1")),
        Trained("constant", "", Reading("X1", 9)),
        Trained("crashes", "", Reading("absent")),
        fit("reference", train, method=FOREST, reference=True),
        fit("aware", train, completed, method="FESF", n_models=1, group_aware=True),
        fit("knn", train, completed, method="FESF", n_models=1, head="knn"),
        fit("failed", train, method="FESF"),
        fit("slow", train, method="FESF", label_limit=99),
    ]
    selection = select(
        models, train, sides.validation, SelectionSettings(), AUDIT.requirement(train)
    )
    board = leaderboard(models, selection, train, sides.test, AUDIT.requirement(train), 0)
    assert board.query("eligible")["model"].tolist() == board.query("selected")["model"].tolist()
    assert selection.model.name == "plain"
    notes = pd.Series(board["note"].to_numpy(), board["model"])
    for name, words in {
        "constant": "same decision",
        "crashes": "KeyError",
        "reference": "reference point",
        "aware": "allow_group_aware",
        "knn": "allow_stored_rows",
        "failed": "CGL",
        "slow": "too slow for 100 labeled rows; models.slow.label_limit",
    }.items():
        assert words in notes[name]
    assert "* plain" in short_table(board)

    asked = SelectionSettings(allow_group_aware=True, allow_stored_rows=True)
    standings = select(models, train, sides.validation, asked, AUDIT.requirement(train)).standings
    assert {name for name in standings if standings[name]["eligible"]} == {"plain", "aware", "knn"}
