"""FairClassifier with several columns, small groups, probabilities, a ratio and "auto".

    python benchmarks/fair_classifier_limits.py STUDY... [--seeds N] [--first 0]

Each study prints a Markdown table of means. Every figure is on rows that the fit did not see,
with their true groups. The defaults were chosen with `--first 100`.
"""

import argparse
import warnings
from functools import cache

import numpy as np
import pandas as pd
from common import FIVE_SETS, load_split
from scipy.special import softmax
from sklearn.metrics import matthews_corrcoef

from fair_ssl_pipeline import FairClassifier, audit
from fair_ssl_pipeline.data.built_in import data_folder, load_dataset
from fair_ssl_pipeline.sample import intersect

ROWS, OUTCOMES, KNOWN = 4000, 150, 0.15


@cache
def adult(races):
    """Adult's largest races. Neither sensitive column is a feature."""
    table = load_dataset("adult", data_folder())
    table = table[table.race.isin(table.race.value_counts().index[:races])].reset_index(drop=True)
    sensitive = ["sex", "race"]
    return (
        table.drop(columns=["id", "income", *sensitive]),
        table.income == ">50K",
        table[sensitive],
    )


class Thin:
    """4,000 Adult rows with 150 outcomes, in which each column is known on its own 15%."""

    def __init__(self, seed, races=3):
        self.seed, self.rng = seed, np.random.default_rng(seed)
        X, y, s = adult(races)
        train, test = np.split(self.rng.permutation(len(X)), [ROWS])
        self.X, self.true = X.iloc[train], s.iloc[train]
        self.y = y.iloc[train].astype(float).where(np.arange(ROWS) < OUTCOMES)
        self.s = self.true.where(self.rng.random((ROWS, 2)) < KNOWN)
        self.test = X.iloc[test], y.iloc[test], s.iloc[test]

    def fit(self, s, group_proba=None, **settings):
        model = FairClassifier(random_state=self.seed, **settings)
        return model.fit(self.X, self.y, s, group_proba=group_proba)

    def score(self, decisions):
        _, y, s = self.test
        rates = {name: pd.Series(decisions, s.index).groupby(s[name]).mean() for name in s}
        gaps = {f"Gap by {name}": np.ptp(each) for name, each in rates.items()}
        return {"MCC": matthews_corrcoef(y, decisions)} | gaps


def columns(seed):
    thin = Thin(seed)
    decisions = thin.fit(thin.s).predict_by_tolerance(thin.test[0])
    yield "The default", thin.score(decisions[0.01])
    joined = thin.fit(intersect(thin.s), min_group_size=30)
    yield "One column of intersections, from 30 rows", thin.score(joined.predict(thin.test[0]))
    yield "Unconstrained", thin.score(decisions[1])


def small_groups(seed):
    """All five races, of which two have about five known rows."""
    thin = Thin(seed, races=5)
    for size in (None, 30):
        model = thin.fit(thin.s, min_group_size=size)
        yield f"min_group_size={size}", thin.score(model.predict(thin.test[0]))


def probabilities(seed):
    """Race as probabilities, from a generated clue. It is right unless it follows the features."""
    thin = Thin(seed)
    members = pd.get_dummies(thin.true.race).astype(float)
    clue = 2 * members + thin.rng.normal(size=members.shape)
    logs = np.log(members.mean()) + 2 * clue
    educated = (thin.X.education_num - thin.X.education_num.mean()) / thin.X.education_num.std()
    skewed = logs.assign(Black=logs.Black + 0.5 * educated)
    for label, given, s in (
        ("Right probabilities", logs, None),
        ("Skewed probabilities", skewed, None),
        ("Skewed, and 15% known", skewed, thin.s.race),
    ):
        proba = pd.DataFrame(softmax(given, axis=1), given.index, given.columns)
        decisions = thin.fit(s, proba).predict_by_tolerance(thin.test[0])
        yield label, thin.score(decisions[0.01])
    yield "Unconstrained", thin.score(decisions[1])


def ratio(seed):
    for name in FIVE_SETS:
        split = load_split(name, "A", seed)
        model = FairClassifier(min_ratio=0.8, selection_rate=0.1, random_state=seed)
        model.fit(split.train.X, split.train.y, split.train.s)
        curve = model.tradeoff(split.test.X, split.test.y, split.test.s).set_index("tolerance")
        # At this selection rate, a tolerance of 0.2 leaves the ratio alone to bind.
        rules = {"default": 0.01, "ratio alone": 0.2, "unconstrained": 1}
        figures = {"Ratio": curve.ratio, "MCC": curve.mcc}
        yield name, {f"{f}, {r}": by[at] for f, by in figures.items() for r, at in rules.items()}


def auto(seed):
    """The test rows are as many as the training rows, which is what "auto" assumes."""
    for name in FIVE_SETS:
        for max_gap in (0.05, 0.1):
            split = load_split(name, "A", seed)
            model = FairClassifier(tolerance="auto", max_gap=max_gap, random_state=seed)
            model.fit(split.train.X, split.train.y, split.train.s)
            decisions = model.predict_by_tolerance(split.test.X)
            both = decisions[0], decisions[model.tolerance_]
            tight, loose = (audit(d, split.test.s, max_gap=max_gap).verdict == "pass" for d in both)
            figures = {
                "Tolerance": model.tolerance_,
                "Pass at 0": tight,
                "Pass at auto": loose,
                "Expected": model.pass_chance_,
                "Auto, where 0 passes": loose if tight else np.nan,
                "MCC at 0": split.test.score(both[0])["mcc"],
                "MCC at auto": split.test.score(both[1])["mcc"],
            }
            yield f"max_gap={max_gap}: {name}", figures
            yield f"max_gap={max_gap}: all", figures


STUDIES = {columns: 20, small_groups: 10, probabilities: 10, ratio: 10, auto: 10}


def main():
    by_name = {study.__name__: study for study in STUDIES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=by_name)
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--first", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for study in map(by_name.get, options.studies):
        seeds = range(options.first, options.first + (options.seeds or STUDIES[study]))
        labels, figures = zip(*(line for seed in seeds for line in study(seed)), strict=True)
        runs = pd.DataFrame(figures, pd.Index(labels), dtype=float)
        means = runs.groupby(level=0, sort=False).mean()
        if study is ratio:
            means.loc["Mean"] = means.mean()
        print(
            f"\n| {study.__name__} |",
            " | ".join(means),
            "|\n" + "|---" * (means.shape[1] + 1) + "|",
        )
        for label, row in means.iterrows():
            print(f"| {label} |", " | ".join(f"{value:.3f}" for value in row), "|", flush=True)


if __name__ == "__main__":
    main()
