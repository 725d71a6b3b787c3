"""Peak memory and CPU time of each of the papers' methods on 100,000 rows of Adult, resampled.

    python benchmarks/methods_memory.py [--rows N]

Each method fits, and scores its own rows, in a new process. Linux only, for its unit of memory.
"""

import argparse
import multiprocessing
import resource
import time
import warnings

import numpy as np
from common import load_split

import fair_ssl_pipeline
from fair_ssl_pipeline.errors import DataWarning

# The share of the rows that have an outcome, and a group.
KNOWN = {
    "MFD": (1, 1),
    "FairHSIC": (1, 1),
    "LBC": (1, 1),
    "CGL": (1, 0.1),
    "FESF": (0.1, 1),
    "FairSSL": (0.1, 1),
    "VFAE": (0.1, 1),
}


def measure(name: str, rows: int) -> str:
    warnings.simplefilter("ignore", DataWarning)
    truth, rng = load_split("adult", "A", 0).truth, np.random.default_rng(0)
    picked = rng.integers(len(truth.X), size=rows)
    X = truth.X.iloc[picked]
    y, s = (
        column.iloc[picked].where(rng.random(rows) < share)
        for column, share in zip((truth.y, truth.s), KNOWN[name], strict=True)
    )
    model = getattr(fair_ssl_pipeline, name)(random_state=0)
    start = time.process_time()
    model.fit(X, y, sensitive_features=s).predict(X)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return f"{name:<9} {peak:5.2f} GB {time.process_time() - start:6.1f} CPU-seconds"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    rows = parser.parse_args().rows
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in KNOWN:
            print(pool.apply(measure, (name, rows)), flush=True)
