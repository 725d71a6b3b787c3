import json
import os
import pickle
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
import skops.io
from problems import refuses, warns
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

import fair_ssl_pipeline as fair
from fair_ssl_pipeline.data.built_in import loans
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.lifecycle import bundle
from fair_ssl_pipeline.methods.cgl.group_classifier import GroupClassifier
from fair_ssl_pipeline.serving import model as saved
from fair_ssl_pipeline.serving.model import Decider
from fair_ssl_pipeline.serving.saving import FORMAT_VERSION, load_object, save_object

pytestmark = pytest.mark.filterwarnings("ignore::fair_ssl_pipeline.errors.DataWarning")

FEATURES = {"income": "number", "years_employed": "number", "sector": "category", "day": "date"}
QUICK = {"epochs": 2, "device": "cpu"}


@pytest.fixture(scope="module")
def table():
    rows = loans(0, 500)
    rng = np.random.default_rng(0)
    repaid = rows.income + rng.normal(0, 8_000, len(rows)) > 36_000
    return rows.assign(
        outcome=pd.Series(np.where(repaid, "repaid", "defaulted")).where(rows.index < 150),
        known_sex=rng.choice(["female", "male"], len(rows)),
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, len(rows)), "D"),
    )


def describe(positive="repaid", negative="defaulted", sensitive="known_sex"):
    return TableDescription(
        target="outcome",
        positive=positive,
        negative=negative,
        sensitive=sensitive,
        features=FEATURES,
    )


def shared_classifier(table):
    return FrozenEstimator(GroupClassifier(**QUICK).fit(table[list(FEATURES)], table[["sex"]]))


METHODS = {
    "FairClassifier": lambda _: fair.FairClassifier(pos_label="repaid"),
    "FairClassifier, aware": lambda _: fair.FairClassifier("equalized_odds", group_aware=True),
    "FairScorecard": lambda _: fair.FairScorecard(monotone={"income": 1}, pos_label="repaid"),
    **{
        f"FairSwiRL, {head}": lambda _, head=head: fair.FairSwiRL(head=head, steps=20)
        for head in ("rf", "knn", "lr", "svc", "nn")
    },
    "VFAE": lambda _: fair.VFAE(head="lr", **QUICK),
    "FESF": lambda _: fair.FESF(n_models=4),
    "FairSSL": lambda _: fair.FairSSL(),
    "MFD": lambda _: fair.MFD(**QUICK),
    "FairHSIC": lambda _: fair.FairHSIC(**QUICK),
    "LBC": lambda _: fair.LBC(rounds=2, **QUICK),
    "CGL, aware": lambda table: fair.CGL(
        fair.MFD(group_aware=True, **QUICK), group_classifier=shared_classifier(table)
    ),
}


def test_every_exported_method_is_tried():
    methods = {name.split(",")[0] for name in METHODS}
    exported = {name for name in fair.__all__ if hasattr(getattr(fair, name), "proba_and_margin")}
    assert methods == exported - {"GroupClassifier"}


@pytest.mark.parametrize("name", METHODS)
def test_a_saved_method_decides_as_the_estimator_does(name, table, tmp_path, monkeypatch):
    description = describe(sensitive="sex" if name.endswith("aware") else "known_sex")
    X, s = table[list(FEATURES)], table[description.sensitive]
    estimator = METHODS[name](table).set_params(random_state=0).fit(X, table.outcome, s)
    aware = estimator.group_aware
    save_object(Decider(estimator, description.model_dump(), aware), tmp_path / "model.skops")

    needs_torch = any(
        pin.startswith("torch==") for pin in bundle.needs(tmp_path / "model.skops")[1]
    )
    assert needs_torch == (
        not name.startswith(("FairClassifier", "FESF", "FairSSL", "FairScorecard"))
    )

    with zipfile.ZipFile(tmp_path / "model.skops") as archive:
        has_foreign = re.search(rb'"(sklearn|lightgbm)\.', archive.read("schema.json"))
    if name.startswith(("FairClassifier", "FairScorecard", "FESF")):
        assert bool(has_foreign) == (name == "FESF")

    monkeypatch.setattr(saved, "_CHUNK_ROWS", 300)
    decider = load_object(tmp_path / "model.skops")
    decided = decider.decide(decider.read(table).table)
    inputs = (X, s) if aware else (X,)
    assert list(decided.decision) == list(estimator.predict(*inputs))
    assert list(decided.score > 0) == list(decided.decision == "repaid")
    assert decided.probability.to_numpy() == pytest.approx(
        estimator.predict_proba(*inputs)[:, 1], abs=1e-5
    )


@pytest.mark.parametrize("sides", [("repaid", "defaulted"), ("defaulted", "repaid")])
def test_a_tied_vote_keeps_its_decision_whichever_label_is_favourable(sides, table):
    X = table[list(FEATURES)]
    estimator = fair.FESF(n_models=2, head="knn", random_state=0).fit(
        X, table.outcome, table.known_sex
    )
    assert (estimator.predict_proba(X) == 0.5).any()
    decided = Decider(estimator, describe(*sides).model_dump(), False).decide(table)
    assert list(decided.decision) == list(estimator.predict(X))
    assert list(decided.score > 0) == list(decided.decision == sides[0])


MEMBERS = [("linear", LogisticRegression()), ("bayes", GaussianNB())]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        MLPClassifier(4, max_iter=5),
        MLPClassifier(4, max_iter=5, solver="sgd"),
        VotingClassifier(MEMBERS, voting="soft"),
        StackingClassifier(MEMBERS, cv=2),
        GridSearchCV(GaussianNB(), {}, cv=StratifiedKFold(2), scoring="roc_auc"),
        make_pipeline(SelectKBest(k=2), KNeighborsClassifier(algorithm="ball_tree", p=1)),
        GaussianProcessClassifier(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learns_classifiers_load_as_they_were_saved(estimator, tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 3))
    save_object(estimator.fit(X, X[:, 0] > 0), tmp_path / "model.skops")
    loaded = load_object(tmp_path / "model.skops")
    assert np.array_equal(loaded.predict_proba(X), estimator.predict_proba(X))


@pytest.mark.parametrize("foreign", [os.getcwd, json.JSONDecoder, save_object])
def test_functions_and_foreign_classes_are_not_loaded(foreign, tmp_path):
    save_object({"model": foreign}, tmp_path / "model.skops")
    with refuses("untrusted_class", classes=[f"{foreign.__module__}.{foreign.__name__}"]):
        load_object(tmp_path / "model.skops")


def test_a_newer_damaged_or_pickled_file_is_refused(tmp_path):
    file = tmp_path / "model.skops"
    skops.io.dump([1], file)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("fair_ssl_format", str(FORMAT_VERSION + 1))
    with refuses("newer_format", version=str(FORMAT_VERSION + 1)):
        load_object(file)

    save_object(np.arange(10_000), file)
    whole = file.read_bytes()
    overwritten = whole[:200] + b"\xff" * 50 + whole[250:]
    for content in (whole[: len(whole) // 2], overwritten, b"", pickle.dumps([1])):
        file.write_bytes(content)
        with refuses("damaged_file"):
            load_object(file)


def test_another_scikit_learns_file_says_what_to_do(tmp_path, monkeypatch):
    file, model = tmp_path / "model.skops", GaussianNB().fit([[0], [1], [5], [6]], [0, 0, 1, 1])
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.base.__version__", "1.2.3")
        save_object(model, file)
    with warns("other_scikit_learn", saver="1.2.3") as caught:
        assert load_object(file).predict([[7]]) == 1
    assert len(caught) == 1

    monkeypatch.setattr(GaussianNB, "__setstate__", lambda _, state: state["a newer field"])
    with refuses("other_scikit_learn", saver="1.2.3"):
        load_object(file)
