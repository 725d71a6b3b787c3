"""The operating point and `explainable_only`, from the settings through selection to the gate."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from problems import refuses

from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.judging.operating_point import reached
from fair_ssl_pipeline.lifecycle.alternatives import alternatives
from fair_ssl_pipeline.lifecycle.config import SelectionSettings
from fair_ssl_pipeline.lifecycle.selection import paired_interval, select
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.pipelines.parameters import Parameters

TABLE = {"target": "y", "positive": "good", "negative": "bad", "sensitive": "s"}
DESCRIPTION = TableDescription.parse(TABLE | {"features": {"p": "number"}})
REQUIREMENT = Requirement(max_gap=0.2, pos_label="good")
MODELS = {"a": {"method": "FairClassifier"}, "b": {"method": "FairScorecard"}}


def chances(size=3000, seed=0, **described):
    """Rows whose one feature is the chance of a good outcome."""
    rng = np.random.default_rng(seed)
    p = rng.random(size)
    table = {"p": p, "s": rng.choice(["f", "m"], size), "w": np.where(p > 0.5, 3.0, 1.0)}
    table["y"] = np.where(rng.random(size) < p, "good", "bad")
    return Dataset(pd.DataFrame(table), DESCRIPTION.model_copy(update=described))


class Cutoff:
    classes_ = ("bad", "good")

    def __init__(self, at, **settings):
        vars(self).update(settings, at=at)

    def predict(self, X):
        return np.where(X.p > self.at, "good", "bad")

    def proba_and_margin(self, X):
        return None, X.p - self.at


def selected(estimators, **settings):
    models = [Trained(name, "", each) for name, each in estimators.items()]
    asked, rows = SelectionSettings(preferred=models[0].name, **settings), chances()
    selection = select(models, rows, rows, asked, REQUIREMENT)
    tried = alternatives(models, selection, rows, asked.goal, REQUIREMENT).set_index("model")
    return selection.model.name, tried


def test_selection_minimises_the_cost_that_was_asked_for():
    rules = {"even": Cutoff(0.5), "strict": Cutoff(5 / 6)}
    assert selected(rules)[0] == "even"
    name, tried = selected(rules, cost_ratio=5)
    assert name == "strict"
    # The integrals of p below a cutoff, and of 5 (1 - p) above it.
    assert tried.validation_score.to_dict() == pytest.approx(
        {"even": 0.75, "strict": 5 / 12}, abs=0.06
    )
    assert tried.why_not.to_dict() == {"strict": "", "even": "not shown to be better than strict"}


def test_a_model_that_ignores_the_operating_point_cannot_win():
    rules = {"few": Cutoff(0.9, selection_rate=0.1), "better": Cutoff(0.5)}
    assert selected(rules)[0] == "better"
    name, tried = selected(rules, selection_rate=0.1)
    assert (name, tried.why_not["better"]) == (
        "few",
        "was not trained for selection.selection_rate",
    )


def test_a_better_model_without_reasons_is_listed_but_not_selected():
    rules = {"card": Cutoff(0.9, reasons=None), "better": Cutoff(0.5)}
    assert selected(rules)[0] == "better"
    name, tried = selected(rules, explainable_only=True)
    assert name == "card" and tried.why_not["better"].startswith("gives no reasons")
    assert tried.validation_score["better"] > tried.validation_score["card"] + 0.1


def test_the_paired_interval_takes_three_classes():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=600)
    first, second = (np.where(rng.random(600) < wrong, 2, y) for wrong in (0.2, 0.4))
    draws = rng.integers(0, 600, (2000, 600))
    differences = (first == y)[draws].mean(axis=1) - (second == y)[draws].mean(axis=1)
    limits = paired_interval(y, first, second, Goal("accuracy"), 0.025)
    assert limits == pytest.approx(np.quantile(differences, [0.025, 0.975]), abs=0.008)


@pytest.mark.parametrize(
    ("goal", "is_missed"),
    [
        (Goal(selection_rate=0.5), False),
        (Goal(selection_rate=0.4), True),
        (Goal(selection_rate=0.6), True),
        (Goal(min_recall=0.5), False),
        (Goal(min_recall=0.75), False),
        (Goal(min_recall=0.8), True),
    ],
)
def test_a_goal_is_missed_only_when_the_rows_show_it(goal, is_missed):
    rows = chances()
    (shown,) = reached(rows, Cutoff(0.5).predict(rows.X), goal, 0.95)
    assert shown.is_missed == is_missed
    assert shown.value == pytest.approx(0.75 if goal.min_recall else 0.5, abs=0.03)


def test_the_operating_point_is_weighted_and_needs_no_outcome_to_be_unknown():
    rows = chances(weight="w")
    decisions = Cutoff(0.5).predict(rows.X)
    (rate,) = reached(rows, decisions, Goal(selection_rate=0.75), 0.95)
    assert rate.value == pytest.approx(0.75, abs=0.02)
    blank = replace(rows, table=rows.table.assign(y=None))
    (recall,) = reached(blank, decisions, Goal(min_recall=0.99), 0.95)
    assert np.isnan(recall.value) and not recall.is_missed


def parameters(models=MODELS, **selection):
    given = {"models": models, "train": ["a"], "selection": {"preferred": "b", **selection}}
    return Parameters.parse(given)


def test_the_goal_reaches_every_model_that_takes_it():
    asked = parameters(cost_ratio=5, min_recall=0.7)
    assert [(each.cost_ratio, each.min_recall) for each in map(asked.estimator, "ab")] == [
        (5, 0.7)
    ] * 2
    assert parameters().estimator("a").cost_ratio is None


def test_a_preferred_models_own_cost_is_what_selection_compares():
    own = MODELS | {"b": MODELS["b"] | {"cost_ratio": 3}}
    assert parameters(own).selection.goal == Goal("cost", 3)
    assert parameters().selection.goal == Goal()


def test_the_only_kind_of_model_that_may_be_selected_always_trains():
    assert list(parameters(explainable_only=True).chosen("baselines")) == ["a", "b"]
    assert list(parameters().chosen("baselines")) == ["a"]


@pytest.mark.parametrize(
    "selection",
    [{"objective": "cost"}, {"objective": "accuracy", "cost_ratio": 2}, {"selection_rate": 30}],
)
def test_a_bad_goal_is_refused_before_any_work(selection):
    with refuses("invalid_goal"):
        parameters(**selection)
