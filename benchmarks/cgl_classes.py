"""CGL with MFD and with FairHSIC on three classes, against the plain network.

    python benchmarks/cgl_classes.py [--seeds 5]

The tables are Adult's weekly hours in three bands, by sex, and COMPAS's three risk levels, by race.
A fifth of the rows test, and a tenth of the others have a group. Differences are paired by seed,
with a 95% t interval.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.stats import t

from fair_ssl_pipeline import CGL, MFD, FairHSIC, fit_many
from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.data.built_in import BUILT_IN, data_folder, load_dataset

FIGURES = ["accuracy", "deo_max", "deo_mean"]
KNOWN = 0.1


def tables() -> dict[str, tuple[pd.DataFrame, np.ndarray, np.ndarray]]:
    """Each table's features, and its outcome and group as codes."""
    found = {}
    for name in ("adult", "compas"):
        table, recipe = load_dataset(name, data_folder(), 0), BUILT_IN[name]
        X, s = table[recipe.features(table)], pd.factorize(table[recipe.sensitive], sort=True)[0]
        if name == "adult":
            X, y = X.drop(columns="hours_per_week"), np.digitize(X.hours_per_week, [40, 41])
        else:
            raw = pd.read_csv(data_folder() / recipe.files[0].name)
            raw = raw[raw.days_b_screening_arrest.between(-30, 30)]
            assert (raw.age.to_numpy() == X.age.to_numpy()).all()
            y = raw.score_text.map({"High": 0, "Medium": 1, "Low": 2}).to_numpy()
        found[name] = X, y, s
    return found


def scores(X: pd.DataFrame, y: np.ndarray, s: np.ndarray, seeds: range) -> pd.DataFrame:
    data, tests = [], []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        test, train = np.split(rng.permutation(len(X)), [len(X) // 5])
        groups = np.where(rng.random(len(train)) < KNOWN, s[train], np.nan)
        data.append((X.iloc[train], y[train], groups))
        tests.append(test)
    methods = {
        "plain network": lambda seed: CGL(FairHSIC(0), "random", random_state=seed),
        "CGL + MFD": lambda seed: CGL(MFD(), random_state=seed),
        "CGL + FairHSIC": lambda seed: CGL(FairHSIC(), random_state=seed),
    }
    rows = []
    for label, method in methods.items():
        fitted = fit_many([method(seed) for seed in seeds], data)
        for seed, model, test in zip(seeds, fitted, tests, strict=True):
            counts = metrics.count(s[test], y[test], model.predict(X.iloc[test]), 2, 3)
            rows.append({"model": label, "seed": seed, **metrics.summary(counts)})
    return pd.DataFrame(rows).set_index(["model", "seed"])[FIGURES]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    for name, table in tables().items():
        found = scores(*table, seeds)
        for label, own in found.groupby("model", sort=False):
            change = own.loc[label] - found.loc["plain network"]
            margin = t.ppf(0.975, len(seeds) - 1) * change.sem()
            cells = zip(FIGURES, own.mean(), change.mean(), margin, strict=True)
            shown = " | ".join("{} {:.3f} ({:+.3f} ± {:.3f})".format(*cell) for cell in cells)
            print(
                f"| {name} | {label} | {shown} | lower in {(change.deo_max < 0).sum()} |",
                flush=True,
            )
