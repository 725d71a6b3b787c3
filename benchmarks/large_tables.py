"""What a large table loses when a fit draws a sample of it.

    python benchmarks/large_tables.py [--rows 600000] [--seeds 3]

The table is commands.py's. Each fit is judged on 400,000 new rows that lack nothing.
"""

import argparse
import time
from unittest import mock

import pandas as pd
from commands import invent
from common import Rows

from fair_ssl_pipeline import FairClassifier, FairScorecard
from fair_ssl_pipeline.methods.fair_classifier import table


def as_rows(loans):
    X = loans.drop(columns=["loan_id", "gender", "repaid"])
    return Rows(
        X, loans.repaid.map({"no": 0, "yes": 1}), loans.gender.map({"female": 0, "male": 1})
    )


def measure(rows, seed):
    train, test = as_rows(invent(rows, seed)), as_rows(invent(400_000, 1000 + seed, 1, 1))
    for method in (FairScorecard, FairClassifier):
        for fitted_on, limit in (("a sample", table.THIN_FROM), ("every row", rows)):
            start = time.process_time()
            with mock.patch.object(table, "THIN_FROM", limit):
                model = method(random_state=seed).fit(train.X, train.y, train.s)
            named = {"method": method.__name__, "fitted on": fitted_on}
            yield named | {"cpu_s": time.process_time() - start} | test.score(model.predict(test.X))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=600_000)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    runs = pd.DataFrame(run for seed in range(options.seeds) for run in measure(options.rows, seed))
    print(runs.groupby(["method", "fitted on"])[["mcc", "sad", "cpu_s"]].mean().round(4))
