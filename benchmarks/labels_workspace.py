"""Does a workspace's reported MCC stay true after five rounds of `suggest`? And how fast is it?

    python benchmarks/labels_workspace.py [--runs 40] [--release-1 SRC]

Each run starts from an export with no outcome, and fills in five sheets of 20 rows for training
and 80 as evidence: 200 test outcomes in all. The truth is the same model's MCC on 20,000 new rows.
With --release-1, the folder of that release's package, it only times a choice among a million rows.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import matthews_corrcoef

import fair_ssl_pipeline
from fair_ssl_pipeline import FairClassifier

FEATURES = ["a", "b", "c", "proxy"]


def population(rows, rng):
    """About a fifth have the favourable outcome, and the model of the choice is not quite right."""
    s, (a, b, c, noise) = rng.integers(2, size=rows), rng.normal(size=(4, rows))
    log_odds = -2.4 + 1.4 * a - 0.9 * b + 0.6 * a * c + 0.6 * s
    y = np.where(rng.logistic(size=rows) < log_odds, "yes", "no")
    columns = {"a": a, "b": b, "c": c, "proxy": s + noise, "s": s, "y": y}
    return pd.DataFrame({"id": np.arange(rows), **columns})


def one_run(seed, root):
    from fair_ssl_pipeline.data.description import TableDescription
    from fair_ssl_pipeline.lifecycle.config import DatasetSettings, SplitSettings
    from fair_ssl_pipeline.lifecycle.labeling.sheet import SHEET
    from fair_ssl_pipeline.lifecycle.labeling.suggesting import suggest
    from fair_ssl_pipeline.lifecycle.tables import load_table, split_table

    rng, dataset, split = np.random.default_rng(seed), DatasetSettings(), SplitSettings(seed=seed)
    truth, new = population(2_000, rng), population(20_000, rng)
    table = TableDescription.parse(
        {"target": "y", "positive": "yes", "negative": "no", "sensitive": "s", "id": "id"}
        | {"features": dict.fromkeys(FEATURES, "number")}
    )
    export = truth.assign(y=None)
    for _ in range(5):
        suggest(root, export, dataset, table, split, 100, evidence=80)
        sheet = pd.read_csv(root / SHEET)
        sheet.assign(y=truth.y[sheet.id].to_numpy()).to_csv(root / SHEET, index=False)
    train, _, test, _ = split_table(load_table(export, dataset, table, root), split)
    test, hidden = test.take(test.labeled), truth.y[train.table.id.astype(int)].to_numpy()
    assert (len(test), train.chosen.sum()) == (200, 100)

    def fitted(y):
        return FairClassifier(tolerance=0, random_state=seed).fit(train.X, y, train.s)

    model = fitted(train.y)
    decisions = model.predict(new[FEATURES])
    true = matthews_corrcoef(new.y, decisions)
    found = {
        "true MCC": true,
        "reported, less the true": matthews_corrcoef(test.y, model.predict(test.X)) - true,
        "selection rate, chosen labels": np.mean(decisions == "yes"),
    }
    if seed % 2 == 0:
        at_random = np.where(rng.permutation(len(train)) < 100, hidden, None)
        for name, y in (("random labels", at_random), ("every label", hidden)):
            rate = np.mean(fitted(y).predict(new[FEATURES][:4_000]) == "yes")
            found[f"selection rate, {name}"] = rate
    return found


def timed(what):
    """CPU-seconds to score a million rows, or to choose 200 of them."""
    rows = population(1_000_000, np.random.default_rng(0))
    X, y = rows[FEATURES], rows.y.where(rows.id < 100)
    model = FairClassifier(random_state=0).fit(X[:10_000], y[:10_000], rows.s[:10_000])
    start = time.process_time()
    if what == "score":
        model.predict(X)
    else:
        fair_ssl_pipeline.rows_to_label(model, X, y, 200, sensitive_features=rows.s)
    print(f"To {what}: {time.process_time() - start:.2f} CPU-seconds", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--release-1")
    parser.add_argument("--score", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.score:
        return timed("score")
    if options.release_1:
        old = os.environ | {"PYTHONPATH": options.release_1}
        subprocess.run([sys.executable, __file__, "--score"], env=old, check=True)
        return timed("choose")
    found = []
    for seed in range(options.runs):
        with tempfile.TemporaryDirectory() as folder:
            found.append(one_run(seed, Path(folder)))
        if len(found) % 20 == 0 or len(found) == options.runs:
            print(pd.DataFrame(found).agg(["count", "mean", "sem", "std"]).T.round(4), flush=True)
    return None


if __name__ == "__main__":
    main()
