"""A fit on a sample of a huge table still speaks for the whole of it."""

import numpy as np
import pandas as pd
import pytest

from fair_ssl_pipeline import FairClassifier, TableEncoder
from fair_ssl_pipeline.methods.fair_classifier import table, threshold_solver
from fair_ssl_pipeline.methods.fair_classifier.problem import Aim, measure_decisions, pose
from fair_ssl_pipeline.methods.fair_classifier.rule import Scores
from fair_ssl_pipeline.methods.fair_classifier.threshold_solver import ThresholdSolver
from fair_ssl_pipeline.sample import UNKNOWN, one_hot

ROWS = 40_000
pytestmark = pytest.mark.filterwarnings("ignore::fair_ssl_pipeline.errors.DataWarning")


@pytest.fixture(scope="module")
def people():
    """Few favourable outcomes, and a small group."""
    rng = np.random.default_rng(0)
    s = rng.choice(3, ROWS, p=[0.6, 0.39, 0.01])
    X = pd.DataFrame({"skill": rng.normal(s / 2), "noise": rng.normal(size=ROWS)})
    y = (X.skill + rng.logistic(size=ROWS) > 3).to_numpy(float)
    return X, np.where(rng.random(ROWS) < 0.3, y, np.nan), s


@pytest.fixture
def thin(monkeypatch):
    monkeypatch.setattr(table, "THIN_FROM", 1000)
    monkeypatch.setattr(table, "PER_SET", 1500)


def table_of(model, *data, **options):
    model.set_params(random_state=0)._prepare(*data, **options)
    return model._pending[0]


def test_small_sets_keep_every_row_and_the_weights_stand_for_the_rest(people, thin):
    X, y, s = people
    table = table_of(FairClassifier(), X, y, s)
    groups = table.codes[:, 0]
    assert len(table.y) < ROWS / 4
    assert (groups == 2).sum() == (s == 2).sum() and (table.y == 1).sum() == (y == 1).sum()
    assert np.bincount(groups, table.weight) == pytest.approx(np.bincount(s), rel=0.05)
    known = table.y != UNKNOWN
    rate = np.average(table.y[known], weights=table.weight[known])
    assert rate == pytest.approx(np.nanmean(y), abs=0.005) and table.y[known].mean() > 2 * rate

    # The audit to come has every row, however few the fit looks at.
    scores = Scores(np.full(len(groups), 0.1), one_hot(groups, 3)[:, None], table.rows.content)
    problem = pose(
        scores,
        table.y,
        groups,
        np.ones((1, 3), bool),
        table.weight,
        drawn=table.drawn,
        solver=ThresholdSolver(),
    )
    for rows in (problem.sizes, problem.evidence):
        assert rows == pytest.approx(np.bincount(s), rel=0.05)


def test_heavy_rows_stay_and_a_users_estimator_gets_all(people, thin):
    from sklearn.linear_model import LogisticRegression

    weight = np.where(np.arange(ROWS) < 100, 1000, 1)
    table = table_of(FairClassifier(), *people, sample_weight=weight)
    assert set(table.rows.raw.index) >= set(range(100)) and len(table.y) < ROWS / 4
    assert len(table_of(FairClassifier(estimator=LogisticRegression()), *people).y) == ROWS


@pytest.mark.slow
def test_only_the_sample_is_encoded_and_its_rule_holds_on_all_rows(people, thin, monkeypatch):
    X, y, s = people
    sizes, transform = [], TableEncoder.transform
    monkeypatch.setattr(
        TableEncoder, "transform", lambda self, X: sizes.append(len(X)) or transform(self, X)
    )
    model = FairClassifier(group_aware=True, random_state=0).fit(X, y, s)
    assert max(sizes) < ROWS / 4
    assert model.predict_proba(X, s)[:, 1].mean() == pytest.approx(np.nanmean(y), abs=0.01)
    fair, free = (
        np.ptp(pd.Series(each.predict(X, s)).groupby(s).mean())
        for each in (model, model.with_tolerance(1))
    )
    assert fair < 0.03 and free > 0.15


@pytest.mark.parametrize(
    "aim", [Aim(0.02), Aim(0.02, selection_rate=0.03), Aim(0.02, min_recall=0.9)], ids=str
)
def test_a_search_on_sampled_rows_finds_as_good_a_rule(aim, people, monkeypatch):
    X, _, s = people
    outcome = 1 / (1 + np.exp(1 - X.skill.to_numpy()))
    scores = Scores(outcome, one_hot(s, 3)[:, None].astype(float), np.arange(ROWS, dtype="u8"))
    problem = pose(
        scores, np.full(ROWS, UNKNOWN), s, np.ones((1, 3), bool), solver=ThresholdSolver()
    )
    assert threshold_solver.Subsampler(problem).is_large
    rule, decisions, _ = problem.solve(aim)
    monkeypatch.setattr(threshold_solver, "SAMPLE_FROM", ROWS)
    exact, best, _ = problem.solve(aim)
    assert rule.gap == pytest.approx(exact.gap, abs=0.002)
    assert rule.selection_rate == pytest.approx(exact.selection_rate, abs=0.01)
    value, best_value = (measure_decisions(problem, each, aim)[2] for each in (decisions, best))
    assert value > best_value - 0.002
