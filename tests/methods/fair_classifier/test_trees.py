"""The plain arrays score as the libraries that fitted them do."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

from fair_ssl_pipeline.methods.fair_classifier import trees
from fair_ssl_pipeline.methods.fair_classifier.additive import Additive, Basis
from fair_ssl_pipeline.methods.fair_classifier.ensemble import Ensemble
from fair_ssl_pipeline.methods.fair_classifier.rule import class_jitter, content_hash
from fair_ssl_pipeline.methods.fair_classifier.trees import Lookup, Trees


def table(classes, rows=900, seed=0):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(rows, 2)), rng.integers(5, size=rows), rng.random((rows, 2)) < 0.2]
    z = X[:, 0] * X[:, 1] + X[:, 2] / 2 + 2 * X[:, 3] + rng.normal(size=rows)
    return X.astype(np.float32), np.argsort(np.argsort(z)) * classes // rows


def proba_of(trees, X):
    return Lookup([trees]).proba(X).T


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(5, max_leaf_nodes=64, random_state=0),
        RandomForestClassifier(3, min_samples_leaf=900, random_state=0),
        HistGradientBoostingClassifier(max_iter=6, max_leaf_nodes=8),
    ],
    ids=["widest", "stumps", "boosted"],
)
def test_scikit_learns_trees(model, classes, monkeypatch):
    monkeypatch.setattr(trees, "BLOCK", 4)
    plain = Trees.of_scikit_learn(model.fit(*table(classes)))
    new = table(classes, seed=1)[0]
    new[np.arange(len(plain.cuts)), plain.splits[1]] = plain.cuts
    assert proba_of(plain, new) == pytest.approx(model.predict_proba(new), abs=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("can_split", [True, False])
def test_lightgbms_trees_alone_and_together(classes, can_split, monkeypatch):
    models, train = [], lightgbm.train
    monkeypatch.setattr(
        lightgbm, "train", lambda *a, **k: models.append(train(*a, **k)) or models[-1]
    )
    (X, y), new = table(classes), table(classes, seed=1)[0]
    halves = np.split(np.arange(len(X)), [600])
    grown = list(trees.boost(X * can_split, y, None, [halves, halves[::-1]], 0))
    theirs = [each.predict(new, num_iteration=each.current_iteration()) for each in models]
    theirs = [np.c_[1 - each, each] if classes == 2 else each for each in theirs]
    assert bool(len(grown[0].cuts)) == can_split
    assert proba_of(grown[0], new) == pytest.approx(theirs[0], abs=1e-12)
    assert pytest.approx(np.mean(theirs, axis=0), abs=1e-12) == Lookup(grown).proba(new).T
    assert np.array_equal(proba_of(grown[0], new[5:6]), proba_of(grown[0], new)[5:6])


@pytest.mark.parametrize("classes", [2, 3])
def test_folds_fitted_together_match_those_fitted_alone(classes):
    X, y = table(classes, 3000)
    design = Basis.fit(X).transform(X)
    weights = np.array([np.arange(3000) < 1000, (np.arange(3000) >= 1000) * (1 + (y == 0))], float)
    together = Additive.fit_together(design.astype(np.float32), y, weights)
    found = [each.predict_proba(design) for each in together]
    for own, proba in zip(weights, found, strict=True):
        alone = Additive.fit(design[own > 0], y[own > 0], own[own > 0])
        assert np.abs(proba - alone.predict_proba(design)).mean() < 0.01
    assert np.abs(found[0] - found[1]).mean() > 0.05


def test_scoring_adds_nothing_to_what_is_stored():
    X, y = table(2, 100)
    scorer = Ensemble.fit(X, y, content_hash(X), 0)[0]
    assert b"Lookup" not in (stored := pickle.dumps(scorer)) and b"sklearn" not in stored
    assert np.array_equal(pickle.loads(stored).predict_proba(X), scorer.predict_proba(X))


@pytest.mark.parametrize("columns", [1, 5])
@pytest.mark.parametrize("order", ["C", "F"])
def test_the_lots_are_those_that_stored_rules_were_fitted_with(columns, order):
    X = np.array(table(2, 1500)[0][:, :columns], order=order)
    hashes = pd.util.hash_pandas_object(pd.DataFrame(X), index=False).to_numpy()
    assert np.array_equal(content_hash(X), hashes) and len(set(hashes)) == len(X)
    assert np.isfinite(class_jitter(hashes, 3)).all() and np.array_equal(content_hash(X), hashes)
