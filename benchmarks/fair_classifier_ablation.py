"""What each part of FairClassifier adds, and what three further ideas would.

    python benchmarks/fair_classifier_ablation.py [--seeds 10] [--only TEXT]

The seeds start at 100, apart from those that are reported. Each line is a mean over the sets and
seeds, with the change from the default and its standard error.
"""

import argparse
import warnings
from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import FIVE_SETS, load_split
from sklearn.decomposition import PCA

from fair_ssl_pipeline import FairClassifier, FairSwiRL, TableEncoder
from fair_ssl_pipeline.methods.fair_classifier import additive, dual, ensemble, outcome, problem


def with_columns(split, embed):
    def wider(rows):
        return replace(rows, X=rows.X.join(pd.DataFrame(embed(rows.X)).add_prefix("learned_")))

    return replace(split, train=wider(split.train), test=wider(split.test))


def principal_components(split, seed):
    encoder = TableEncoder("quantile").fit(split.train.X)
    pca = PCA(3, random_state=seed).fit(encoder.transform(split.train.X))
    return with_columns(split, lambda X: pca.transform(encoder.transform(X)))


def embedding(split, seed):
    train = split.train
    return with_columns(
        split, FairSwiRL(random_state=seed).fit(train.X, train.y, train.s).transform
    )


def self_training(split, seed):
    """Give 300 random unlabeled rows the first model's likelier outcome, and fit again."""
    train = split.train
    first = FairClassifier(tolerance=1, random_state=seed).fit(train.X, train.y)
    rows = train.y[train.y.isna()].sample(300, random_state=seed).index
    guessed = pd.Series(first.predict(train.X.loc[rows]), rows)
    return replace(split, train=replace(train, y=train.y.fillna(guessed)))


def unchanged(model, *unused):
    return model


def same_evidence(sums, *unused):
    return np.full(len(sums), 3.0)


def alone(member):
    """Give the blend's other member no weight. A prior of 0 would let the rows bring it back."""
    calibrate = ensemble.calibrate

    def calibrate_one(logs, codes, prior, **settings):
        weight, intercepts = calibrate(logs[..., [member]], codes, np.ones(1), **settings)
        return weight * np.eye(2)[member], intercepts

    return patch.object(ensemble, "calibrate", calibrate_one)


NO_OBSERVED_GROUPS = {
    "no correction by observed groups": patch.object(problem, "MODEL_ERROR", 1e-9)
}
# By protocol: the split, the model's settings, the figures, and the variants. A variant patches
# the model or changes its data.
STUDIES = {
    "A": (
        {},
        {},
        ["mcc", "sad"],
        {
            "trees alone": alone(1),
            "additive model alone": alone(0),
            "no rank curves": patch.object(additive, "RAMP_SCALE", 0.0),
            "one penalty for all columns": patch.object(additive, "_evidence", same_evidence),
            **NO_OBSERVED_GROUPS,
            "with self-training": self_training,
            "with principal components": principal_components,
            "with FairSwiRL's embedding": embedding,
        },
    ),
    "A, biased": (
        {"biased": True},
        {"group_aware": True},
        ["mcc", "sad"],
        {"base rate as labeled": patch.object(outcome, "shrink_base_rate", unchanged)},
    ),
    "B, 1%": (
        {"group_share": 0.01},
        {"constraint": "equalized_odds", "objective": "accuracy"},
        ["accuracy", "deo_max"],
        {
            "no shrinking of noisy shifts": patch.object(dual, "SHRINKAGE", 0.0),
            "both rates closed fully": patch.object(problem, "MAX_FLOOR", 0.0),
        },
    ),
}


def score(name, protocol, seed, variant):
    options, settings, figures, _ = STUDIES[protocol]
    split = load_split(name, protocol[0], seed, **options)
    is_patch = hasattr(variant, "__enter__")
    split = split if is_patch else variant(split, seed)
    model = FairClassifier(tolerance=0, random_state=seed, **settings)
    with variant if is_patch else nullcontext():
        model.fit(split.train.X, split.train.y, split.train.s)
        found = split.test.score(model.predict(split.test.X, split.test.s))
    return [found[figure] for figure in figures]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", default="", help="a part of the variants' names")
    given = parser.parse_args()
    seeds = range(100, 100 + given.seeds)
    warnings.simplefilter("ignore")
    for protocol, (*_, figures, every) in STUDIES.items():
        if not (variants := {name: each for name, each in every.items() if given.only in name}):
            continue
        names = ["adult_cgl"] if protocol[0] == "B" else FIVE_SETS
        results = {}
        for label, variant in {"default": nullcontext(), **variants}.items():
            runs = [[score(name, protocol, seed, variant) for name in names] for seed in seeds]
            results[label] = np.mean(runs, axis=1)
            change = results[label] - results["default"]
            errors = change.std(axis=0, ddof=1) / np.sqrt(len(seeds))
            cells = zip(figures, results[label].mean(0), change.mean(0), errors, strict=True)
            shown = " | ".join("{} {:.3f} ({:+.3f} ± {:.3f})".format(*cell) for cell in cells)
            print(f"| {protocol} | {label} | {shown} |", flush=True)
