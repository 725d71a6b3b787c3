"""FairClassifier on every protocol, and Fairlearn beside it on protocol A.

    python benchmarks/fair_classifier_quality.py [--seeds 10] [--runs FILE] [--plot FILE]

Prints two Markdown tables. `--runs` keeps every fit's figures, and an interrupted run resumes
from it. It takes about 5 minutes of one core.
"""

import argparse
import json
import warnings
from pathlib import Path

import pandas as pd
from common import FIVE_SETS, load_split
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from fair_ssl_pipeline import FairClassifier, TableEncoder
from fair_ssl_pipeline.auditing.report import style
from fair_ssl_pipeline.errors import InputError

BLIND, AWARE = "FairClassifier", "FairClassifier, group-aware"
FOREST = "Random forest, no fairness"
LABELED = "Fairlearn reduction, labeled rows"
PSEUDO = "Fairlearn reduction, pseudo-labeled rows"
THRESHOLD = "Fairlearn ThresholdOptimizer, group-aware"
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
    for job in (few_outcomes, biased_labels, few_of_both, few_groups, peers):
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
    with style.figure(7, 4) as figure:
        axes = figure.subplots()
        for method, line in ((AWARE, "--"), (BLIND, "-")):
            curve = means.loc[method]
            axes.plot(curve.sad, curve.mcc, line, label=method, **style.method_style(method))
        looks = (style.VERMILION, "s"), (style.ORANGE, "D"), (style.GREEN, "^"), (style.MUTED, "X")
        for method, (color, marker) in zip(
            (LABELED, PSEUDO, THRESHOLD, FOREST), looks, strict=True
        ):
            axes.plot(*means.loc[method].iloc[0], marker, color=color, label=method)
        axes.set_title("100 labels; means of five tables. Lines run from tolerance 0 to 1.")
        axes.set(xlabel="Gap in selection rate (SAD), lower is fairer", ylabel="MCC", xlim=0)
        axes.legend(loc="lower right")
        style.save(figure, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--runs", type=Path)
    parser.add_argument("--plot", default="docs/img/fair-classifier.png")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    runs = measure(options.seeds, options.runs)
    print_table(runs, (BLIND, LABELED, PSEUDO, FOREST, AWARE, THRESHOLD))
    print_table(runs, (BIASED, BOTH, f"{BOTH}, min_group_size=30"))
    odds = runs[runs.set == "adult_cgl"].groupby("method")
    print("\n", odds[["accuracy", "balanced_accuracy", "deo_max"]].mean().round(4))
    plot(runs, options.plot)


if __name__ == "__main__":
    main()
