"""FairScorecard beside FairClassifier, OptBinning's scorecard and Fairlearn's reduction.

    python benchmarks/scorecard.py [--seeds 10] [--every-label-seeds 10] [--runs FILE] [--only JOB]

Prints a Markdown table for protocol A, and one for the same rows with every label. `--runs` keeps
every fit's figures, and an interrupted run resumes from it. OptBinning comes with the extra
`benchmarks`.
"""

import argparse
import json
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from common import FIVE_SETS, load_split
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import matthews_corrcoef, roc_auc_score

from fair_ssl_pipeline import FairClassifier, FairScorecard, TableEncoder
from fair_ssl_pipeline.methods.fair_classifier import tolerance
from fair_ssl_pipeline.methods.fair_classifier.ensemble import Ensemble

FEW, EVERY = "100 labels", "Every label"
REACHED = 0.03  # the widest gap on the training rows at which a card counts as meeting its limit


def save_time():
    """Let our two methods share their scorers, and store no spare rules. No decision changes."""
    fit, fitted = Ensemble.fit, {}

    def shared(*arguments):
        if (key := joblib.hash(arguments)) not in fitted:
            if len(fitted) > 8:
                del fitted[next(iter(fitted))]
            fitted[key] = fit(*arguments)
        scorer, proba = fitted[key]
        return scorer, proba.copy()

    Ensemble.fit, tolerance.TOLERANCES = shared, ()


def scorecard(train, new, seed, **settings):
    card = FairScorecard(random_state=seed, **settings).fit(train.X, train.y, train.s)
    return card.predict(new), {
        "scores": card.total(new),
        "free_scores": card.with_tolerance(1).total(new),
        "lines": len(card.points_),
        "reversed": len(card.reversed_features_),
        "out_of_reach": card.rule_.gap > REACHED,
    }


def reversible(train, new, seed):
    return scorecard(train, new, seed, allow_reversal=True)


def within_gini(train, new, seed):
    return scorecard(train, new, seed, max_gini_loss=0.02)


def classifier(train, new, seed):
    return FairClassifier(random_state=seed).fit(train.X, train.y, train.s).predict(new), {}


def optbinning(train, new, seed):
    """It knows no fairness and sets no cutoff, so it gets the best one on its labeled rows."""
    from optbinning import BinningProcess, Scorecard

    text = [name for name, column in new.items() if not pd.api.types.is_numeric_dtype(column)]
    types = dict.fromkeys(new, float) | dict.fromkeys(text, object)
    X, y = train.X[train.y.notna()].astype(types), train.y.dropna().to_numpy(int)
    binning = BinningProcess(list(X), categorical_variables=text, max_n_bins=7)
    card = Scorecard(binning, LogisticRegression()).fit(X, y)
    own = card.predict_proba(X)[:, 1]
    cutoffs = np.quantile(own, np.linspace(0.02, 0.98, 49))
    cutoff = max(cutoffs, key=lambda at: matthews_corrcoef(y, own >= at))
    scores = card.predict_proba(new.astype(types))[:, 1]
    return scores >= cutoff, {"free_scores": scores}


def fairlearn(train, new, seed):
    from fairlearn.reductions import DemographicParity, ExponentiatedGradient

    encoder, known = TableEncoder().fit(train.X), train.y.notna().to_numpy()
    X, new = (encoder.transform(rows).astype(float) for rows in (train.X[known], new))
    reduction = ExponentiatedGradient(LogisticRegression(), DemographicParity())
    reduction.fit(X, train.y[known].to_numpy(int), sensitive_features=train.s[known].to_numpy(int))
    return reduction.predict(new, random_state=seed), {}


METHODS = {
    scorecard: "FairScorecard",
    reversible: "The same, allow_reversal=True",
    within_gini: "The same, max_gini_loss=0.02",
    classifier: "FairClassifier",
    optbinning: "OptBinning's scorecard, no fairness",
    fairlearn: "Fairlearn's reduction, logistic",
}


def measure(methods, seeds, file):
    """One row for each method, number of labels, set and seed."""
    records = json.loads(file.read_text()) if file and file.exists() else {}
    jobs = [
        (method, labels, name, seed)
        for labels in seeds
        for seed in range(seeds[labels])
        for name in FIVE_SETS
        for method in methods
    ]
    for method, labels, name, seed in jobs:
        if (key := f"{method.__name__}, {labels}, {name}, {seed}") in records:
            continue
        split = load_split(name, "A", seed)
        decisions, more = method(split.train if labels == FEW else split.truth, split.test.X, seed)
        run = {"method": METHODS[method], "labels": labels, "set": name, "seed": seed}
        for kind in ("", "free_"):
            if (scores := more.pop(f"{kind}scores", None)) is not None:
                more[f"{kind}auc"] = roc_auc_score(split.test.y, scores)
        records[key] = run | more | split.test.score(decisions)
        if file:
            file.write_text(json.dumps(records))
    return pd.DataFrame(records.values())


def print_table(runs, labels):
    def print_row(name, own, columns, pattern="{:.3f}"):
        means = own.groupby("set")[columns].mean().loc[list(FIVE_SETS)].astype(float)
        cells = [
            " / ".join(map(pattern.format, each)) for each in [*means.to_numpy(), means.mean()]
        ]
        print("|", " | ".join([name, *cells]), "|")

    print(f"\n| {labels}: MCC / gap |", " | ".join([*FIVE_SETS, "Mean"]), "|")
    print("|---" * (len(FIVE_SETS) + 2) + "|")
    by_method = {each: runs[runs.method == name] for each, name in METHODS.items()}
    by_method = {each: own for each, own in by_method.items() if len(own)}
    for method, own in by_method.items():
        print_row(METHODS[method], own, ["mcc", "sad"])
    for method in (each for each in (scorecard, optbinning) if each in by_method):
        print_row(f"AUC with no limit: {METHODS[method]}", by_method[method], ["free_auc"])
    if (own := by_method.get(within_gini)) is not None:
        lost = own.assign(loss=1 - (2 * own.auc - 1) / (2 * own.free_auc - 1))
        print_row("Gini lost under max_gini_loss=0.02", lost, ["loss"])
    for method in (each for each in (scorecard, reversible) if each in by_method):
        counts = ["reversed", "out_of_reach", "lines"]
        print_row(f"{' / '.join(counts)}: {METHODS[method]}", by_method[method], counts, "{:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--every-label-seeds", type=int, default=10)
    parser.add_argument("--runs", type=Path)
    parser.add_argument("--only", action="append", choices=[each.__name__ for each in METHODS])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    save_time()
    methods = [each for each in METHODS if each.__name__ in (options.only or [each.__name__])]
    runs = measure(methods, {FEW: options.seeds, EVERY: options.every_label_seeds}, options.runs)
    for labels, own in runs.groupby("labels"):
        print_table(own, labels)


if __name__ == "__main__":
    main()
