"""FairClassifier on every protocol, and its peers beside it on protocol A.

    python benchmarks/fair_classifier_quality.py [--seeds 10] [--runs FILE] [--plot FILE]

Prints three Markdown tables. `--runs` keeps every fit's figures, and an interrupted run resumes
from it. It takes about 5 minutes of one core.

OxonFair and LinearPost only set thresholds. They are given FairClassifier's own probabilities,
so those rows compare the rules alone.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import FIVE_SETS, load_split
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from post_processors import linear_post, oxonfair
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from fair_ssl_pipeline import FairClassifier, TableEncoder
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.methods.fair_classifier.ensemble import Ensemble
from fair_ssl_pipeline.methods.fair_classifier.rule import content_hash
from fair_ssl_pipeline.report import png, style
from fair_ssl_pipeline.sample import UNKNOWN

BLIND, AWARE = "FairClassifier", "FairClassifier, group-aware"
FOREST = "Random forest, no fairness"
LABELED = "Fairlearn reduction, labeled rows"
PSEUDO = "Fairlearn reduction, pseudo-labeled rows"
THRESHOLD = "Fairlearn ThresholdOptimizer, group-aware"
OXON, OXON_PSEUDO = "OxonFair, labeled rows", "OxonFair, pseudo-labeled rows"
POST, POST_PLAIN = "LinearPost", "LinearPost on logistic regression"
ALSO_AWARE = "{}, group-aware".format
BIASED, BOTH = "A, biased labels, group-aware", "C"


def fitted(split, seed, **settings):
    model = FairClassifier(tolerance=0, random_state=seed, **settings)
    return model.fit(split.train.X, split.train.y, split.train.s)


def few_outcomes(name, seed):
    """Protocol A. A group-aware fit holds the blind model too, so one fit serves both."""
    split = load_split(name, "A", seed)
    model, test = fitted(split, seed, group_aware=True), split.test
    for method in (AWARE, BLIND):
        model.set_params(group_aware=method == AWARE)
        for point in model.tradeoff(test.X, test.y, test.s).itertuples():
            yield method, {"tolerance": point.tolerance, "mcc": point.mcc, "sad": point.gap}


def peers(name, seed):
    split = load_split(name, "A", seed)
    encoder = TableEncoder().fit(split.train.X)
    X, new = (encoder.transform(rows.X).astype(float) for rows in (split.train, split.test))
    known = split.train.y.notna().to_numpy()
    y, s = split.train.y[known].to_numpy(int), split.train.s.to_numpy(int)
    forest = RandomForestClassifier(random_state=seed).fit(X[known], y)
    yield FOREST, split.test.score(forest.predict(new))

    filled = forest.predict(X)
    filled[known] = y
    for method, rows in ((LABELED, known), (PSEUDO, slice(None))):
        reduction = ExponentiatedGradient(LogisticRegression(), DemographicParity())
        reduction.fit(X[rows], filled[rows], sensitive_features=s[rows])
        yield method, split.test.score(reduction.predict(new, random_state=seed))

    model = ThresholdOptimizer(estimator=LogisticRegression(), objective="balanced_accuracy_score")
    try:
        model.fit(X[known], y, sensitive_features=s[known])
    except ValueError:  # a group whose labeled rows have one outcome
        yield THRESHOLD, {"failed": True}
    else:
        groups = split.test.s.to_numpy(int)
        decisions = model.predict(new, sensitive_features=groups, random_state=seed)
        yield THRESHOLD, split.test.score(decisions)


def post_processors(name, seed):
    split = load_split(name, "A", seed)
    encoder = TableEncoder().fit(split.train.X)
    X, new = (encoder.transform(rows.X) for rows in (split.train, split.test))
    y, s = split.train.y.fillna(UNKNOWN).to_numpy(int), split.train.s.to_numpy(int)
    known, lots = y != UNKNOWN, np.random.default_rng([seed, 1]).random(len(y))

    def learn(X, codes, new):
        """The probabilities of the training rows, out of fold, and of the test rows."""
        scorer, proba = Ensemble.fit(X, codes, content_hash(X), seed)
        return proba[:, 1], scorer.predict_proba(new)[:, 1]

    groups = s.astype(float), split.test.s.to_numpy()
    wide, new_wide = (np.c_[each, own, 1 - own] for each, own in zip((X, new), groups, strict=True))
    for is_aware, (p, new_p), (g, new_g) in (
        (True, learn(wide, y, new_wide), groups),
        (False, learn(X, y, new), learn(X, s, new)),
    ):
        rules = {
            OXON: oxonfair(p[known], g[known], y[known], s[known], is_aware=is_aware),
            OXON_PSEUDO: oxonfair(p, g, np.where(known, y, lots < p), s, is_aware=is_aware),
            POST: linear_post(p, g, p.mean()),
        }
        for method, decide in rules.items():
            yield ALSO_AWARE(method) if is_aware else method, split.test.score(decide(new_p, new_g))
    plain = LogisticRegression().fit(X[known], y[known])
    p, new_p = (plain.predict_proba(each)[:, 1] for each in (X, new))
    yield POST_PLAIN, split.test.score(linear_post(p, g, p.mean())(new_p, new_g))


def biased_labels(name, seed):
    split = load_split(name, "A", seed, biased=True)
    try:
        model = fitted(split, seed, group_aware=True)
    except InputError:  # the 100 labels hold one class
        yield BIASED, {"failed": True}
    else:
        yield BIASED, split.test.score(model.predict(split.test.X, split.test.s))


def few_of_both(name, seed):
    split = load_split(name, "C", seed)
    model = fitted(split, seed)
    yield BOTH, split.test.score(model.predict(split.test.X))
    if split.train.s.value_counts().min() < 30:
        model = fitted(split, seed, min_group_size=30)
    yield f"{BOTH}, min_group_size=30", split.test.score(model.predict(split.test.X))


def few_groups(name, seed):
    for share in (0.1, 0.01):
        split = load_split(name, "B", seed, group_share=share)
        model = fitted(split, seed, constraint="equalized_odds", objective="accuracy")
        yield f"B, {share:.0%} of groups", split.test.score(model.predict(split.test.X))


def measure(seeds, file):
    """One row for each set, seed and method."""
    records = json.loads(file.read_text()) if file and file.exists() else {}
    for job in (post_processors, few_outcomes, peers, biased_labels, few_of_both, few_groups):
        for name in ["adult_cgl"] if job is few_groups else FIVE_SETS:
            for seed in range(seeds):
                if (key := f"{job.__name__} {name} {seed}") not in records:
                    shared = {"set": name, "seed": seed, "tolerance": 0, "failed": False}
                    records[key] = [shared | row | {"method": m} for m, row in job(name, seed)]
                    if file:
                        file.write_text(json.dumps(records))
    return pd.DataFrame([row for rows in records.values() for row in rows])


def print_table(runs, methods):
    """MCC / SAD by set, and the mean of the sets. Failed fits are counted, not averaged."""
    print("\n| MCC / SAD |", " | ".join([*FIVE_SETS, "Mean", "Failed fits"]), "|")
    print("|---" * (len(FIVE_SETS) + 3) + "|")
    for method in methods:
        own = runs[(runs.method == method) & (runs.tolerance == 0)]
        means = own.groupby("set")[["mcc", "sad"]].mean().loc[list(FIVE_SETS)]
        cells = [f"{mcc:.3f} / {sad:.3f}" for mcc, sad in [*means.to_numpy(), means.mean()]]
        print("|", " | ".join([method, *cells, str(own.failed.sum())]), "|")


def plot(runs, path):
    by_set = runs.groupby(["method", "tolerance", "set"])[["sad", "mcc"]].mean()
    means = by_set.groupby(["method", "tolerance"]).mean()
    with png.figure(7, 4.8) as figure:
        axes = figure.subplots()
        for method, line in ((AWARE, "--"), (BLIND, "-")):
            curve = means.loc[method]
            look = style.method_style(method) | ({"mfc": "white"} if method == AWARE else {})
            axes.plot(curve.sad, curve.mcc, line, label=method, **look)
        looks = {
            POST: (style.PURPLE, "v"),
            OXON_PSEUDO: (style.INK, "P"),
            LABELED: (style.VERMILION, "s"),
            PSEUDO: (style.ORANGE, "D"),
            THRESHOLD: (style.GREEN, "^"),
            FOREST: (style.MUTED, "X"),
        }
        for method, (color, marker) in looks.items():
            fill = "white" if method == THRESHOLD else color
            axes.plot(*means.loc[method].iloc[0], marker, color=color, mfc=fill, label=method)
            if method in (POST, OXON_PSEUDO):
                axes.plot(*means.loc[ALSO_AWARE(method)].iloc[0], marker, color=color, mfc="white")
        axes.set_title("100 labels; means of five tables. Lines run from tolerance 0 to 1.")
        axes.set(xlabel="Gap in selection rate (SAD), lower is fairer", ylabel="MCC", xlim=0)
        axes.legend(loc="lower right", title="Hollow marks decide with the group")
        png.save(figure, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--runs", type=Path)
    parser.add_argument("--plot", default="docs/img/fair-classifier.png")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    runs = measure(options.seeds, options.runs)
    print_table(runs, (FOREST, LABELED, PSEUDO, OXON, OXON_PSEUDO, POST_PLAIN, POST, BLIND))
    print_table(runs, (THRESHOLD, *map(ALSO_AWARE, (OXON, OXON_PSEUDO, POST)), AWARE))
    print_table(runs, (BIASED, BOTH, f"{BOTH}, min_group_size=30"))
    odds = runs[runs.set == "adult_cgl"].groupby("method")
    print("\n", odds[["accuracy", "balanced_accuracy", "deo_max"]].mean().round(4))
    plot(runs, options.plot)


if __name__ == "__main__":
    main()
