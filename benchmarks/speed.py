"""Whole fits, timed beside the plain PyTorch baseline in one run.

    python benchmarks/speed.py [fairswirl|mfd] [--stacks 1 8 64 256] [--threads N] [--epochs N]
    PYTHONPATH=src python benchmarks/speed.py --generated --device cuda

A fit runs from the raw table to a model that can decide. Each measurement has a new process, and a
baseline fit comes before each stack size, so that a slow spell of the machine falls on both.
The baseline gets whichever thread count is fastest for it, and always runs on the CPU.
With `--generated` the script needs no data files, and neither Kedro nor MLflow.
Linux only, for its unit of memory.
"""

import argparse
import multiprocessing
import os
import resource
import time

import numpy as np
import pandas as pd
import torch
from plain_torch import PlainFairSwiRL, PlainMFD
from threadpoolctl import threadpool_limits

from fair_ssl_pipeline import MFD, FairSwiRL, fit_many
from fair_ssl_pipeline.core import metrics

SPLITS = 10  # Member i has the seed i, and the split of the seed i % 10.
MFD_STEPS = 1500  # What the default MFD takes on either table.
OURS = {"fairswirl": ("paper", "default"), "mfd": ("MFD",)}
SHOWN = {"fairswirl": ["mcc", "sad", "dis_mcc"], "mfd": ["accuracy", "deo_max"]}


def generated(seed, rows):
    """A table about as wide as Adult once it is encoded."""
    rng = np.random.default_rng(seed)
    s, numbers = rng.integers(2, size=rows), rng.normal(size=(rows, 5))
    numbers[:, 0] += s
    X = pd.DataFrame(numbers).add_prefix("x")
    X = X.assign(**{f"kind_{i}": pd.Categorical(rng.integers(20, size=rows)) for i in range(5)})
    y = numbers[:, :2].sum(axis=1) + rng.normal(size=rows) > 1
    return X, pd.Series(y, dtype=float), pd.Series(s, dtype=float)


def load(options, seed):
    """The training and the test rows, each as (X, y, s)."""
    few_labels = options.method == "fairswirl"
    if options.generated:
        X, y, s = generated(seed, 10_100 if few_labels else 36_000)
        return (X, y.where(y.index < 100) if few_labels else y, s), generated(1000 + seed, 10_000)
    from common import load_split

    name, protocol = ("adult", "A") if few_labels else ("adult_cgl", "B")
    split = load_split(name, protocol, seed, group_share=1.0)
    return [(rows.X, rows.y, rows.s) for rows in (split.train, split.test)]


def build(options, name, seed, brief):
    """`brief` shortens the training, to warm up or to compare thread counts."""
    epochs, ours = 2 if brief else options.epochs, {"device": options.device, "random_state": seed}
    if name == "baseline" and options.method == "mfd":
        return PlainMFD(200 if brief else MFD_STEPS, MFD().strength, seed)
    if name == "baseline":
        return PlainFairSwiRL(epochs, seed)
    if name == "MFD":
        return MFD(epochs=1 if brief else None, **ours)
    return FairSwiRL(name, group_aware=True, epochs=epochs if name == "paper" else None, **ours)


def measure(options, name, seeds, threads, brief=False):
    """Seconds per model, peak memory and mean quality of fitting one model for each seed."""
    splits = {seed: load(options, seed) for seed in {seed % SPLITS for seed in seeds}}
    trains, tests = zip(*(splits[seed % SPLITS] for seed in seeds), strict=True)

    def fit(seeds, brief):
        models = [build(options, name, seed, brief) for seed in seeds]
        if name == "baseline":
            return [models[0].fit(*trains[0])]
        return fit_many(models, trains[: len(models)])

    torch.set_num_threads(threads)
    with threadpool_limits(1, user_api="blas"):
        fit(seeds[:1], brief=True)  # Torch imports much on first use.
        start = time.perf_counter()
        models = fit(seeds, brief)
        seconds = (time.perf_counter() - start) / len(seeds)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    figures = [
        metrics.summary(metrics.count(*np.array([s, y, model.predict(X, s)], dtype=int), 2, 2))
        for model, (X, y, s) in zip(models, tests, strict=True)
    ]
    quality = pd.DataFrame(figures)[SHOWN[options.method]].mean()
    return {"model": name, "stack": len(seeds), "seconds": seconds, "peak_gb": peak, **quality}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", nargs="?", choices=OURS, default="fairswirl")
    parser.add_argument("--stacks", type=int, nargs="+", default=[1, 8, 64, 256])
    parser.add_argument("--threads", type=int, default=1, help="of our fits")
    parser.add_argument(
        "--epochs", type=int, default=200, help="of the paper preset, on both sides"
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--generated", action="store_true")
    options = parser.parse_args()

    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:

        def run(*arguments):
            return pool.apply(measure, (options, *arguments))

        counts = {1, min(4, os.cpu_count())}
        best = min(counts, key=lambda threads: run("baseline", [0], threads, True)["seconds"])
        print(f"The baseline is fastest on {best} thread(s).", flush=True)
        results = []
        for seed, size in enumerate(options.stacks):
            results.append(run("baseline", [seed], best))
            results += [run(name, range(size), options.threads) for name in OURS[options.method]]
    table = pd.DataFrame(results)
    baseline = table.seconds[table.model == "baseline"].mean()
    print(table.assign(times_faster=baseline / table.seconds).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
