"""What a user would write in our place: pandas with Arrow, two LightGBM models and OxonFair.

    python benchmarks/plain_script.py FILE

It is the yardstick of commands.py, on whose table it runs. It checks nothing, audits nothing and
stores nothing. It prints the seconds to train and to score, each with the imports and the reading.
"""

import os
import sys
import time

STARTED = time.perf_counter()

import pandas as pd  # noqa: E402
from lightgbm import LGBMClassifier  # noqa: E402
from oxonfair import DataDict, FairPredictor, group_metrics  # noqa: E402


def read():
    table = pd.read_csv(sys.argv[1], engine="pyarrow", dtype={"loan_id": str})
    codes = {name: table[name].astype("category").cat.codes for name in table.filter(like="kind")}
    X = table.assign(applied_on=pd.to_datetime(table.applied_on).astype("int64"), **codes)
    return table, X.drop(columns=["loan_id", "gender", "repaid"]).to_numpy("float32")


def train(table, X):
    y, s = (table.repaid == "yes").to_numpy(int), (table.gender == "male").to_numpy(int)
    has_y, has_s, is_fitted = table.repaid.notna(), table.gender.notna(), table.index % 5 < 3
    outcome, group = (
        LGBMClassifier(verbose=-1).fit(X[known & is_fitted], codes[known & is_fitted])
        for codes, known in ((y, has_y), (s, has_s))
    )
    rows = has_y & has_s & ~is_fitted
    rule = FairPredictor(outcome, DataDict(y[rows], X[rows], s[rows]), inferred_groups=group)
    rule.fit(group_metrics.accuracy, group_metrics.demographic_parity, 0.01)
    return rule


if __name__ == "__main__":
    imported = time.perf_counter()
    rule = train(*read())
    trained = time.perf_counter()
    table, X = read()
    table[["loan_id"]].assign(decision=rule.predict({"data": X})).to_csv(os.devnull, index=False)
    print(trained - STARTED, time.perf_counter() - trained + imported - STARTED)
