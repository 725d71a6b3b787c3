"""How a fit's time and memory grow with ten times the rows, and with ten times the members.

    python benchmarks/growth.py [--methods FairSwiRL MFD] [--members 60]

Memory is the peak above that of the same process before the fit. Linux only, for its unit.
"""

import argparse
import multiprocessing
import resource
import time

from speed import generated

import fair_ssl_pipeline

ROWS, MEMBERS = 20_000, 6
METHODS = ("FairSwiRL", "MFD")


def measure(name, rows, members):
    X, y, s = generated(0, rows)
    y = y if name == "MFD" else y.where(y.index % 100 == 0)
    method = getattr(fair_ssl_pipeline, name)
    method(random_state=0).fit(X[:2000], y[:2000], s[:2000])  # Torch imports much on first use.
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    models = [method(random_state=seed) for seed in range(members)]
    fair_ssl_pipeline.fit_many(models, [(X, y, s)] * members)
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return time.process_time() - start, grown * 1024 / 1e9


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--members", nargs="+", type=int, default=[10 * MEMBERS])
    options = parser.parse_args()
    sizes = [(ROWS, MEMBERS), (10 * ROWS, MEMBERS), *((ROWS, each) for each in options.members)]
    print("| Method | Rows | Members | CPU seconds | Times | Added GB | Times |")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in options.methods:
            results = [pool.apply(measure, (name, *size)) for size in sizes]
            for (rows, members), (seconds, memory) in zip(sizes, results, strict=True):
                print(
                    f"| {name} | {rows:,} | {members} "
                    f"| {seconds:.1f} | {seconds / results[0][0]:.1f}"
                    f" | {memory:.3f} | {memory / results[0][1]:.1f} |",
                    flush=True,
                )
