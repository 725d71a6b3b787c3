"""No fitted object stores a value that fewer than five people have."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from marks import find_marks
from problems import warns
from sklearn.neighbors import KNeighborsClassifier

import fair_ssl_pipeline as fair
from fair_ssl_pipeline.data.drift import profile
from fair_ssl_pipeline.data.rare import RARE, blur, blur_cuts, pool_rare
from fair_ssl_pipeline.lifecycle.config import ModelEntry
from fair_ssl_pipeline.lifecycle.fitting import build
from fair_ssl_pipeline.methods.fair_classifier.additive import Basis
from fair_ssl_pipeline.methods.fair_classifier.trees import Trees
from fair_ssl_pipeline.methods.privacy import parts, pool_groups
from fair_ssl_pipeline.serving.saving import save_object

pytestmark = pytest.mark.filterwarnings("ignore::fair_ssl_pipeline.errors.DataWarning")

SETTINGS = Path(fair.__file__).parent / "conf/base/parameters_models.yml"
MODELS = yaml.safe_load(SETTINGS.read_text("utf-8"))["models"]
JOB, WRITE_IN = "lighthouse keeper", "ask Dr Okafor"


def people(rows):
    """X, y, s, and marks. With 1 + 160 k rows, every quantile that is stored falls on a person."""
    rng = np.random.default_rng(rows)
    s = pd.Series(np.resize(["female", "male"], rows), name="sex").mask(
        np.arange(rows) == 3, WRITE_IN
    )
    numbers = pd.DataFrame(
        {
            "income": rng.lognormal(10.5, 0.5, rows),
            "balance": rng.normal(0, 9e3, rows),
            "slip": np.append(7.654321987e9, rng.uniform(1e3, 2e3, rows - 1)),
            "windfall": np.append(765_432.98, np.zeros(rows - 1)),
            "seldom": np.append(654_321.87, np.full(rows - 1, np.nan)),
            "gaps": np.where(np.arange(rows) < 2, np.nan, rng.uniform(1e3, 9e3, rows)),
        }
    )
    born = pd.Series(pd.to_datetime(rng.integers(1e8, 1e9, rows), unit="s"))
    job = np.append(JOB, np.resize(["care", "care", "industry"], rows - 1))
    X = numbers.assign(born=born, job=job, S_prime=np.resize([0, 1], rows))
    X["written"] = (written := rng.uniform(1e4, 9e4, rows).round(4)).astype(str)
    y = (X.income.rank() + X.balance.rank() + born.rank() > 1.5 * rows) * 1
    shares = np.linspace(0, 1, 11)
    values = numbers.assign(written=written).quantile(shares, interpolation="nearest")
    marks = {*values.stack().dropna()} - {0} | {JOB, WRITE_IN}
    return X, y, s, [*marks, *born.quantile(shares, interpolation="nearest")]


def quick(recipe):
    """The recipe, with a few steps of training."""
    short = {"epochs": 1, "steps": 3, "rounds": 2}
    model = build(recipe, "", random_state=0, device="cpu", **short)
    if recipe["method"] == "CGL":
        model.set_params(group_classifier=fair.GroupClassifier(epochs=1, device="cpu"))
    return model


@pytest.mark.parametrize("rows", [41, 321])
@pytest.mark.parametrize("name", MODELS)
def test_no_configured_model_holds_a_mark(name, rows):
    X, y, s, marks = people(rows)
    model = quick(ModelEntry(**MODELS[name]).recipe)
    model.fit(
        X, y.mask(y.index % 5 == 4), s if model._needs_every_group else s.mask(s.index % 7 == 6)
    )
    assert find_marks(marks, pickle.dumps(model)) == []
    assert not getattr(model, "stores_rows_", False)
    assert len(model.predict(X, s)) == rows


@pytest.mark.parametrize("rows", [9, 41, 321])
@pytest.mark.parametrize("scaling", ["standard", "minmax", "quantile"])
def test_no_encoder_holds_a_number_or_gives_one_back(scaling, rows, tmp_path):
    X, *_, marks = people(rows)
    X, marks = X.drop(columns="job"), [each for each in marks if each != JOB]
    save_object(encoder := fair.TableEncoder(scaling).fit(X), tmp_path / "encoder.skops")
    ends = encoder.scaler_.inverse_transform(np.outer([0, 1], np.ones(len(encoder.medians_))))
    sums = ends[0] * rows if rows > 9 else np.empty(0)
    assert find_marks(marks, tmp_path, ends.tobytes(), sums.tobytes()) == []


def test_the_search_finds_what_scikit_learn_stores():
    X, y, s, marks = people(321)
    scaler = fair.TableEncoder("minmax").fit(X).scaler_.fit(X[["income"]])
    found = {mark for _, mark in find_marks(marks, pickle.dumps((scaler, s.unique().tolist())))}
    assert found == {X.income.min(), X.income.max(), WRITE_IN}
    neighbours = fair.FairClassifier(estimator=KNeighborsClassifier())
    assert neighbours.fit(X[["income"]], y, s).stores_rows_


@pytest.mark.parametrize("rows", [321, 3201])
def test_no_knot_or_cut_is_a_rare_value_once_scaled(rows):
    X, y, s, _ = people(rows)
    X = X.assign(income=np.argsort(np.argsort(X.income)))  # Evenly spaced, so midpoints are values.
    old_score, weight = X.balance + 50 * X.income, np.random.default_rng(0).uniform(1, 2, rows)
    model = fair.FairClassifier(random_state=0)
    model.fit(X, y.where(old_score > old_score.median()), s, weight, old_score)
    stored = []
    for part in parts(model):
        if isinstance(part, Basis):
            stored += [part.knots[0][0], part.low[:1], part.high[:1]]
        elif isinstance(part, Trees):
            stored.append(part.cuts[part.splits[1] == 0])
    stored = np.concatenate(stored)
    assert model.one_sided_ and len(stored) > 100
    assert not np.isin(stored[stored != 0], model.encoder_.transform(X)[:, 0]).any()
    assert (
        find_marks([old_score.max(), old_score.median(), weight.max()], pickle.dumps(model)) == []
    )


def test_a_cards_edges_are_no_rare_values():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"years": np.arange(36).repeat(3)})
    X["joined"] = pd.Timestamp("2020-03-02") + pd.to_timedelta(X.index // 4 // 2 * 2, "D")
    X.loc[::3, "joined"] += pd.Timedelta(days=60)
    card = fair.FairScorecard(random_state=0).fit(X, X.years > 17, rng.integers(2, size=len(X)))
    for feature, values in zip(card.features_, card.encoder_.numbers(X).T, strict=True):
        holders = (values[:, None] == feature.cuts).sum(axis=0)
        assert len(holders) > 3 and ((holders == 0) | (holders >= 5)).all()


def test_a_person_with_many_rows_counts_once():
    X, y, s, marks = people(321)
    person = X.index.repeat(6)
    X, y, s = (each.loc[person].reset_index(drop=True) for each in (X, y, s))

    def stored(person):
        model = fair.FairSwiRL(steps=3, device="cpu")
        model.fit(pool_rare(X, person), y, pool_groups(s, people=person))
        return pickle.dumps(model), json.dumps(profile(X, s.to_frame(), y, person)).encode()

    assert find_marks(marks, *stored(person)) == []
    assert all(find_marks([X.income.median(), WRITE_IN], each)[1:] for each in stored(None))


def test_a_persons_infinity_is_not_rounded_to_a_number():
    person = np.arange(20).repeat(6)
    X = pd.DataFrame({"ratio": np.where(person == 0, np.inf, person + 0.25)})
    assert np.array_equal(np.isinf(pool_rare(X, person).ratio), person == 0)


@pytest.mark.parametrize("rows", [41, 321])
def test_the_drift_profile_holds_no_mark(rows):
    X, y, s, marks = people(rows)
    assert find_marks(marks, json.dumps(profile(X, s.to_frame(), y)).encode()) == []


@pytest.mark.parametrize("method", [fair.FairClassifier, fair.FESF])
@pytest.mark.parametrize("columns", [1, 2])
def test_a_group_aware_model_decides_for_a_rare_group_that_it_cannot_name(method, columns):
    X, y, s, _ = people(321)
    s = pd.DataFrame({"sex": s, "age": np.where(X.index < 160, "young", "old")}).iloc[:, :columns]
    model = method(group_aware=True, random_state=0).fit(X, y, s)
    assert find_marks([WRITE_IN], pickle.dumps(model)) == []
    with warns("unseen_group_pooled", rows=1):
        decisions = model.predict(X, s)
    assert np.array_equal(decisions, model.predict(X, s.replace(WRITE_IN, RARE)))


def test_the_group_classifier_holds_no_mark():
    X, _, s, marks = people(321)
    classifier = fair.GroupClassifier(epochs=1, device="cpu").fit(X, s)
    assert find_marks(marks, pickle.dumps(classifier)) == []
    assert classifier.fill(X, s).tolist() == s.replace(WRITE_IN, RARE).tolist()


def test_blurring_keeps_common_values_and_moves_others_by_a_few_rows():
    ordered = np.sort(np.append(np.zeros(100), np.arange(1, 201)))
    blurred = blur(ordered, ordered)
    assert not blurred[:100].any() and not np.isin(blurred[100:], ordered).any()
    assert np.abs(blurred - ordered)[:-6].max() <= 2 and blurred.max() < ordered[-5]


def test_a_blurred_cut_keeps_a_common_value_on_its_side():
    X = np.concatenate([[-3, -2], np.zeros(60), [0.7, 0.8], np.ones(60), [5]])[:, None]
    cuts = np.array([-1, 0.35, 0.9, 3])
    blur_cuts([(np.zeros(4, dtype=int), cuts)], X)
    assert cuts[0] < 0 <= cuts[1] < 1 and 0 <= cuts[2] < 1 <= cuts[3]
