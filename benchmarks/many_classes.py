"""FairClassifier on three or more classes, beside LinearPost solved as a linear programme.

    python benchmarks/many_classes.py [--seeds 20] [--first-seed 0]

Both aim at accuracy with no gap. The programme gets FairClassifier's own probabilities of the
classes and of the groups. Prints a Markdown table of figures on new rows.
"""

import argparse
import sys
import warnings
from functools import cache, lru_cache

import numpy as np
import pandas as pd
from common import _load
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import softmax
from scorecard import save_time

from fair_ssl_pipeline import FairClassifier
from fair_ssl_pipeline.data.built_in import BUILT_IN, data_folder, fetch
from fair_ssl_pipeline.methods.fair_classifier.ensemble import Ensemble
from fair_ssl_pipeline.methods.fair_classifier.training import Training

TRAINING_ROWS, LABELS, GROUP_SHARE = {"compas": 4000, "adult": 6000, "generated": 6000}, 200, 0.1
TEST_ROWS = {"compas": 2172, "adult": 15_000, "generated": 100_000}
POSED = []


@cache
def compas():
    """The three risk levels that COMPAS gave."""
    X, _, s = _load("compas", 0)
    raw = pd.read_csv(fetch(BUILT_IN["compas"].files[0], data_folder()))
    raw = raw[raw.days_b_screening_arrest.between(-30, 30) & (raw.is_recid != -1)]
    return X, raw.score_text.map({"Low": 0, "Medium": 1, "High": 2}).to_numpy(), s


@cache
def adult():
    """Weekly hours: under 35, 35 to 40, 41 to 50, and more."""
    X, _, s = _load("adult", 0)
    (hours,) = X.filter(like="hours")
    return X.drop(columns=hours), np.digitize(X[hours], [35, 41, 51]), s


def generated(seed):
    """Five grades, and a group of 35% that the features show in part."""
    rng, rows = np.random.default_rng(seed), TRAINING_ROWS["generated"] + TEST_ROWS["generated"]
    s = (rng.random(rows) < 0.35).astype(int)
    X = rng.normal(size=(rows, 6)) + np.outer(s, [1, 0, 0, 1.5, 0.5, 0])
    merit = X[:, 0] + X[:, 1] + 0.5 * X[:, 2] * X[:, 5]
    grades = np.arange(-2, 3)
    proba = softmax(np.outer(merit, grades) - grades**2 / 2, axis=1)
    return pd.DataFrame(X), (rng.random((rows, 1)) > proba.cumsum(axis=1)).sum(axis=1), s


def share_work():
    """Keep each posed problem, and score the same rows only once. No decision changes."""
    pose, predict, given = Training.pose, Ensemble.predict_proba, {}

    def kept(*arguments):
        POSED[:] = [pose(*arguments)]
        return POSED[0]

    @lru_cache(4)
    def scored(scorer, key):
        return predict(scorer, given.pop(key))

    def once(scorer, X):
        given.clear()
        given[key := hash(X.tobytes())] = X
        return scored(scorer, key)

    Training.pose, Ensemble.predict_proba = kept, once


def linear_post(model, X):
    """The decisions of the programme's rule: each score less its multiplier times P(s | x)."""
    problem = POSED[0]
    rows, classes = problem.outcome.shape
    lean = rows * (problem.modelled[:, 0] - problem.modelled[:, 1])
    # The last class's rates are equal once all the others' are.
    equal = sparse.kron(lean[None], sparse.eye(classes - 1, classes))
    one_each = sparse.kron(sparse.eye(rows), np.ones((1, classes)))
    found = linprog(
        -problem.outcome.ravel(),
        A_eq=sparse.vstack([equal, one_each]),
        b_eq=np.append(np.zeros(classes - 1), np.ones(rows)),
        method="highs-ipm",
    )
    prices = np.append(-found.eqlin.marginals[: classes - 1], 0)
    (groups,) = model.groupings_.proba(model._inputs(X, None)[0])
    lean = groups @ (np.array([1, -1]) / problem.shares)
    return (model.predict_proba(X) - np.outer(lean, prices)).argmax(axis=1)


def runs(name, seed):
    X, y, s = generated(seed) if name == "generated" else {"compas": compas, "adult": adult}[name]()
    rng, classes = np.random.default_rng(seed), y.max() + 1
    train, test, _ = np.split(
        rng.permutation(len(y)), np.cumsum([TRAINING_ROWS[name], TEST_ROWS[name]])
    )
    few = np.where(np.arange(len(train)) < LABELS, y[train], np.nan)
    some = np.where(rng.random(len(train)) < GROUP_SHARE, s[train], np.nan)
    new, truth, second = X.iloc[test], y[test], s[test] == 1

    def figures(decisions, is_ordered=False):
        taken = np.eye(classes)[decisions.astype(int)]
        taken = taken @ np.tri(classes, classes - 1, -1) if is_ordered else taken
        return np.mean(decisions == truth), taken[second].mean(axis=0) - taken[~second].mean(axis=0)

    for known, given in (("all", (y[train], s[train])), ("200 labels, 10% of groups", (few, some))):
        for order in (list(range(classes)), None):
            model = FairClassifier(tolerance=0, objective="accuracy", order=order)
            model.set_params(random_state=seed).fit(X.iloc[train], *given)
            method = "FairClassifier, `order`" if order else "FairClassifier"
            yield known, method, *figures(model.predict(new), bool(order))
        yield known, "LinearPost's programme", *figures(linear_post(model, new))
        yield known, "No limit", *figures(model.with_tolerance(1).predict(new))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    save_time()
    share_work()
    records = []
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        records += [(name, *run) for name in TRAINING_ROWS for run in runs(name, seed)]
        print(f"Seed {seed} is done.", file=sys.stderr, flush=True)
    table = pd.DataFrame(records, columns=["set", "known", "method", "accuracy", "gaps"])
    print("| Known | Accuracy / signed gap / largest gap |", " | ".join(TRAINING_ROWS), "|")
    print("|---" * (len(TRAINING_ROWS) + 2) + "|")
    for key, own in table.groupby(["known", "method"], sort=False):
        cells = []
        for _, each in own.groupby("set", sort=False):
            gaps = np.vstack(each.gaps)
            signed, largest = np.abs(gaps.mean(axis=0)).max(), np.abs(gaps).max(axis=1).mean()
            cells.append(f"{each.accuracy.mean():.3f} / {signed:.3f} / {largest:.3f}")
        print("|", " | ".join([*key, *cells]), "|")


if __name__ == "__main__":
    main()
