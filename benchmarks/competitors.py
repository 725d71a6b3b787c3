"""FESF, FairSSL and VFAE on the five sets (protocol A): mean MCC / SAD on the test rows.

    python benchmarks/competitors.py defaults|presets|scarce [--seeds N] [--sets NAME ...]

defaults: 100 labels, deciding without the group. presets: the authors' tuned settings, deciding
with it. scarce: the defaults on 10 labels, 20 labels and 100 biased labels. `--minmax` scales
numbers to [0, 1], as the FairSwiRL authors do.
"""

import argparse

import pandas as pd
from common import FIVE_SETS
from seeds import score_models

from fair_ssl_pipeline import FESF, VFAE, FairSSL

SPLITS = {
    "defaults": {"100": {}},
    "presets": {"100": {}},
    "scarce": {"10": {"labels": 10}, "20": {"labels": 20}, "100 biased": {"biased": True}},
}


def models(study: str, name: str) -> list:
    if study == "presets":
        return [method(f"paper_{name}", group_aware=True) for method in (FESF, FairSSL)]
    return [FESF(), FairSSL(), VFAE()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=SPLITS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--sets", nargs="+", choices=FIVE_SETS, default=list(FIVE_SETS))
    parser.add_argument("--minmax", action="store_true")
    options = parser.parse_args()
    if options.minmax:
        FESF._scaling = FairSSL._scaling = "minmax"
    seeds = range(options.seeds)
    results = pd.concat(
        score_models({type(model).__name__: model}, name, "A", seeds, **split).assign(labels=labels)
        for labels, split in SPLITS[options.study].items()
        for name in options.sets
        for model in models(options.study, name)
    )
    means = results.groupby(["labels", "model", "data"], sort=False)[["mcc", "sad"]].mean()
    cells = means["mcc"].map("{:.3f}".format) + " / " + means["sad"].map("{:.3f}".format)
    by_model = results.groupby(["labels", "model"])
    table = cells.unstack()[options.sets]
    print(table.assign(fits=by_model.size(), cpu_s=by_model["cpu_s"].mean().round(1)).to_string())
