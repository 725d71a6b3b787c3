"""Fit several models on several seeds' splits, for the benchmarks of the papers' methods."""

import time
import warnings

import pandas as pd
from common import load_split
from sklearn.base import clone

from fair_ssl_pipeline import fit_many
from fair_ssl_pipeline.errors import DataWarning


def score_models(models: dict, name: str, protocol: str, seeds: range, **split) -> pd.DataFrame:
    """One row of test figures for each model and seed. The models are fitted as one call."""
    splits = {seed: load_split(name, protocol, seed, **split) for seed in seeds}
    # A split whose labels are all of one class is refused by every method, as it should be.
    usable = [seed for seed in seeds if splits[seed].train.y.nunique() > 1]
    fits = [(label, seed) for label in models for seed in usable]
    trains = [splits[seed].train for _, seed in fits]
    start = time.process_time()
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        fitted = fit_many(
            [clone(models[label]).set_params(random_state=seed) for label, seed in fits],
            [(train.X, train.y, train.s) for train in trains],
        )
    seconds = (time.process_time() - start) / len(fits)
    rows = []
    for (label, seed), model in zip(fits, fitted, strict=True):
        test = splits[seed].test
        figures = test.score(model.predict(test.X, sensitive_features=test.s))
        rows.append({"model": label, "data": name, "seed": seed, "cpu_s": seconds, **figures})
    return pd.DataFrame(rows)
