"""FairSwiRL's quality on the test rows: mean MCC / SAD over the seeds, and their spread.

    python benchmarks/fairswirl.py [STUDY ...] [--seeds N]

blind: the default (protocol A). cgl: CGL, then the default (protocol C). ablation: the default less
each of its two added terms. leak: MCC_s, how well a fresh forest recovers s from the embedding.
The group-aware default and the authors' recipe are the study `fairswirl_recipe`.
"""

import argparse

import pandas as pd
from common import FIVE_SETS, load_split
from seeds import score_models
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import matthews_corrcoef

from fair_ssl_pipeline import CGL, FairSwiRL

STUDIES = {
    "blind": ("A", FIVE_SETS, {"default": FairSwiRL()}),
    "cgl": ("C", FIVE_SETS, {"CGL, then default": CGL(FairSwiRL())}),
    "ablation": (
        "A",
        FIVE_SETS,
        {"no teacher": FairSwiRL(w_teacher=0), "no mean term": FairSwiRL(w_mean=0)},
    ),
}


def quality(study: str, seeds: range) -> pd.DataFrame:
    protocol, names, models = STUDIES[study]
    results = pd.concat(
        score_models({label: model}, name, protocol, seeds)
        for label, model in models.items()
        for name in names
    )
    figures = ["mcc", "sad", "dis_mcc"]
    by_set = results.groupby(["model", "data"], sort=False)[figures].agg(["mean", "std"])
    by_seed = results.assign(data="mean").groupby(["model", "data", "seed"])[figures].mean()
    return pd.concat([by_set, by_seed.groupby(["model", "data"]).agg(["mean", "std"])])


def leak(name: str, seed: int) -> float:
    split = load_split(name, "A", seed)
    train, test = split.train, split.test
    model = FairSwiRL(group_aware=True, random_state=seed).fit(train.X, train.y, train.s)
    probe = RandomForestClassifier(random_state=seed).fit(
        model.transform(train.X, train.s), train.s
    )
    return abs(matthews_corrcoef(test.s, probe.predict(model.transform(test.X, test.s))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=["blind", "cgl"])
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    seeds = range(options.seeds)
    for study in options.studies:
        if study == "leak":
            table = pd.DataFrame({name: [leak(name, seed) for seed in seeds] for name in FIVE_SETS})
            table = table.mean().rename("|MCC_s|").to_frame()
        else:
            table = quality(study, seeds)
        print(table.round(3).to_string(), flush=True)
