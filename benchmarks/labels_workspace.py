"""Does a workspace's reported MCC stay true after five rounds of `suggest`?

    python benchmarks/labels_workspace.py [--runs 40]

Each run starts from an export with no outcome, and fills in five sheets of 20 rows for training
and 80 as evidence: 200 test outcomes in all. The truth is the same model's MCC on 20,000 new rows.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import matthews_corrcoef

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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    found = []
    for seed in range(options.runs):
        with tempfile.TemporaryDirectory() as folder:
            found.append(one_run(seed, Path(folder)))
        if len(found) % 20 == 0 or len(found) == options.runs:
            print(pd.DataFrame(found).agg(["count", "mean", "sem", "std"]).T.round(4), flush=True)


if __name__ == "__main__":
    main()
