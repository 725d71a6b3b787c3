"""CGL and FairClassifier on the faces of UTKFace (Zhang, Song and Qi, 2017).

    python benchmarks/faces.py IMAGES WORK [--only classes over_40 workspace] [--seeds 10]

IMAGES is a folder of files named AGE_SEX_RACE_*.jpg. WORK keeps the embeddings between runs.
"""

import argparse
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import matthews_corrcoef

from fair_ssl_pipeline import CGL, MFD, Embedder, FairClassifier, FairHSIC
from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.data.embedding.cache import IN_WORKSPACE

RACES = dict(zip("0123", ["white", "black", "asian", "indian"], strict=True))  # as in the paper
SHARES = (0.01, 0.05, 0.1, 0.25, 1.0)


def faces(images):
    names = pd.Series(sorted(path.name for path in images.glob("*.jpg")))
    parts = names.str.extract(r"^(\d+)_\d_(\d)_").dropna()
    table = pd.DataFrame({"photo": f"{images.resolve()}/" + names[parts.index]})
    return table.assign(age=parts[0].astype(int), race=parts[1].map(RACES)).reset_index(drop=True)


def split(table, work, seed):
    """Four fifths to train on and a fifth to test on, each with its components."""
    order = np.random.default_rng([seed, 1]).permutation(len(table))
    test, train = (
        table.iloc[at].reset_index(drop=True) for at in np.split(order, [len(order) // 5])
    )
    embedder = Embedder(images="photo", cache=work / "cache.sqlite")
    return (
        train,
        embedder.fit_transform(train[["photo"]]),
        test,
        embedder.transform(test[["photo"]]),
    )


def with_classes(table):
    table = table.dropna()
    return table.assign(y=np.digitize(table.age, [20, 41]))


def classes(table, work, seeds):
    found = []
    for seed in seeds:
        train, X, test, X_test = split(with_classes(table), work, seed)
        lot = np.random.default_rng(seed).random(len(train))
        fits = [("plain network", 1.0, MFD(strength=0, random_state=seed))] + [
            (f"CGL, {method.__name__}", share, CGL(method(random_state=seed), random_state=seed))
            for share in (SHARES if seed in seeds[:3] else [0.25])
            for method in (MFD, FairHSIC)
        ]
        for name, share, model in fits:
            model.fit(X, train.y, sensitive_features=train.race.where(lot < share))
            groups = pd.factorize(test.race)[0]
            counts = metrics.count(groups, test.y.to_numpy(), model.predict(X_test), len(RACES), 3)
            figures = (
                each(counts) for each in (metrics.accuracy, metrics.deo_mean, metrics.deo_max)
            )
            found.append((name, share, *figures))
    runs = pd.DataFrame(found, columns=["model", "known", "accuracy", "mean DEO", "max DEO"])
    print(runs.groupby(["model", "known"]).agg(["mean", "sem"]).round(3), flush=True)


def over_40(table, work, seeds):
    found = []
    table = table.assign(y=(table.age > 40) * 1.0, white=(table.race == "white") * 1.0)
    for seed in seeds:
        train, X, test, X_test = split(table, work, seed)
        known = np.random.default_rng(seed).random(len(train)) < 0.1
        y, s = train.y.where(train.index < 100), train.white.where(known)
        models = {
            "FairClassifier": FairClassifier(random_state=seed).fit(X, y, sensitive_features=s),
            "logistic": LogisticRegression().fit(X[:100] / X.std().max(), y[:100]),
        }
        for name, model in models.items():
            decided = model.predict(X_test / X.std().max() if name == "logistic" else X_test)
            gap = np.ptp(pd.Series(decided).groupby(test.white).mean())
            found.append((name, matthews_corrcoef(test.y, decided), gap))
    runs = pd.DataFrame(found, columns=["model", "mcc", "gap"])
    print(runs.groupby("model").agg(["mean", "sem"]).round(3), flush=True)


def workspace(table, work, seeds):
    """From `init` to `predict`, at each share of known groups."""
    table = with_classes(table)
    split(table, work, 0)
    lot = np.random.default_rng(0).random(len(table))
    for share in SHARES:
        data, folder = work.resolve() / f"faces_{share}.csv", work / f"workspace_{share}"
        table.assign(race=table.race.where(lot < share)).drop(columns="age").to_csv(
            data, index=False
        )
        flags = "--target y --classes --sensitive race --image photo --constraint equalized_odds"
        init = ["fair-ssl", "init", folder, "--data", data, *flags.split()]
        subprocess.run(init, check=True, capture_output=True)
        (folder / IN_WORKSPACE).parent.mkdir(parents=True)
        (folder / IN_WORKSPACE).hardlink_to(work / "cache.sqlite")
        # The gate may hold the model back, so `predict` names its version.
        for more in ([], ["--pipeline", "predict", "--params", f"input={data},model=1"]):
            subprocess.run(["kedro", "run", *more], cwd=folder, capture_output=True, check=False)
        board = pd.read_csv(folder / "data/08_reporting/leaderboard.csv", index_col="model")
        scored = pd.read_csv(folder / "data/07_model_output/predictions.csv")
        print(f"{share:.0%} known; {scored.decision.count():,} rows scored")
        print(board[["accuracy", "deo_mean", "deo_max"]].round(3), flush=True)


def main():
    parts = {each.__name__: each for each in (over_40, classes, workspace)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=100)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for name in options.only:
        parts[name](faces(options.images), options.work, seeds)


if __name__ == "__main__":
    main()
