"""Chosen labels against random ones and scikit-activeml's, on protocol A's rows.

    pip install scikit-activeml
    python benchmarks/labels.py --screen                 # which two of its strategies do best
    python benchmarks/labels.py [--seeds 10] [--runs FILE] [--plot FILE] [--only JOB ...]

Every method starts from the same 20 random labels, and takes batches of 20 up to 200 labels and
then of 100. FairClassifier(tolerance=0) is scored on the test rows. `--runs` keeps every figure,
and an interrupted run resumes from it. It takes about 15 minutes of one core.
"""

import argparse
import json
import warnings
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import FIVE_SETS, load_split
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from fair_ssl_pipeline import FairClassifier, TableEncoder
from fair_ssl_pipeline.methods import labeling
from fair_ssl_pipeline.methods.fair_classifier.additive import Additive, Basis
from fair_ssl_pipeline.methods.labeling import CANDIDATES, expected_gain, rows_to_label
from fair_ssl_pipeline.report import png, style

FIRST, SCREENING_SEEDS = 20, range(100, 103)
STRATEGIES = [
    "UncertaintySampling",
    "Badge",
    "Falcun",
    "Clue",
    "CoreSet",
    "TypiClust",
    "MaxHerding",
]
PEERS = ("MaxHerding", "Badge")  # the best two of --screen
OURS, RANDOM = "rows_to_label", "Random"


class Run:
    """One table and seed. `order` is the random choice, and every method's first labels."""

    def __init__(self, name, seed):
        self.split, self.seed = load_split(name, "A", seed), seed
        self.truth = self.split.truth
        self.order = np.random.default_rng(seed).permutation(len(self.truth.y))

    def y(self, labeled):
        return self.truth.y.where(self.truth.y.index.isin(labeled))

    def score(self, labeled):
        s = self.truth.s
        share = min(s[labeled].eq(g).mean() / s.eq(g).mean() for g in (0, 1))
        if self.truth.y[labeled].nunique() < 2:
            return {"labels": len(labeled), "mcc": 0, "sad": 0, "rate": 0, "share": share}
        model = FairClassifier(tolerance=0, random_state=self.seed)
        decisions = model.fit(self.truth.X, self.y(labeled), s).predict(self.split.test.X)
        found = self.split.test.score(decisions)
        figures = {"mcc": found["mcc"], "sad": found["sad"], "rate": decisions.mean()}
        return {"labels": len(labeled), "share": share, **figures}

    def grow(self, choose, sizes, batch=None):
        """The labeled rows at each of these sizes."""
        labeled = self.order[:FIRST]
        for size in sizes:
            while len(labeled) < size:
                n = batch or (20 if len(labeled) < 200 else 100)
                labeled = np.append(labeled, choose(labeled, n))
            yield labeled

    def ours(self, labeled, n):
        """As `fair-ssl suggest` calls it: with the groups, and with no model."""
        X, y, s = self.truth.X, self.y(labeled), self.truth.s
        return rows_to_label(None, X, y, n, sensitive_features=s, random_state=self.seed)

    @cached_property
    def columns(self):
        """The peers get the columns that our method reads, and a model with the same prior."""
        encoder = TableEncoder().fit(self.truth.X)
        basis = Basis.fit(encoded := encoder.transform(self.truth.X))
        return basis.transform(encoded), basis.transform(encoder.transform(self.split.test.X))

    def peer(self, name, labeled, n):
        from skactiveml import pool
        from skactiveml.classifier import SklearnClassifier

        blank = np.setdiff1d(self.order, labeled)
        drawn = np.random.default_rng([self.seed, len(labeled)]).permutation(blank)[:CANDIDATES]
        rows, inputs = np.append(labeled, drawn), {}
        if name not in ("CoreSet", "TypiClust", "MaxHerding"):
            model = LogisticRegression(C=labeling.PRIOR_VARIANCE, tol=1e-3)
            model = SklearnClassifier(model, classes=[0, 1], random_state=self.seed)
            inputs = {"estimator" if name == "Clue" else "clf": model}
        X, y = self.columns[0][rows], self.y(labeled).to_numpy()[rows]
        return rows[getattr(pool, name)(random_state=self.seed).query(X, y, batch_size=n, **inputs)]


def at_random(run):
    for size in (20, 60, 100, 200):
        yield RANDOM, run.score(run.order[:size])


def chosen(run):
    for labeled in run.grow(run.ours, (60, 100, 200)):
        yield OURS, run.score(labeled) | forecast(run, labeled, (100,))
    yield "One batch", run.score(*run.grow(run.ours, [100], batch=80))


def to_a_thousand(run):
    for size in (400, 1000):
        yield RANDOM, run.score(run.order[:size])
    for labeled in run.grow(run.ours, (400, 500, 1000)):
        yield OURS, run.score(labeled) | forecast(run, labeled, (400,))


def peers(run):
    for name in PEERS:
        # Each pick of MaxHerding reads all pairs of rows: 1,000 would take most of the time.
        sizes = (100, 200) if name == "MaxHerding" else (100, 200, 1000)
        for labeled in run.grow(partial(run.peer, name), sizes):
            yield name, run.score(labeled)


JOBS = {job.__name__: job for job in (at_random, chosen, peers, to_a_thousand)}


def forecast(run, labeled, sizes):
    found = len(labeled) in sizes and expected_gain(run.truth.X, run.y(labeled), 100)
    return found._asdict() if found else {}


def screen():
    """On other seeds, by the test AUC of FairClassifier's additive model at 100 labels."""
    rows = []
    for run in (Run(name, seed) for name in FIVE_SETS for seed in SCREENING_SEEDS):
        (train, test), found = run.columns, {}
        for name in STRATEGIES:
            (labeled,) = run.grow(partial(run.peer, name), [100])
            model = Additive.fit(train[labeled], run.truth.y[labeled].to_numpy(int))
            found[name] = roc_auc_score(run.split.test.y, model.predict_proba(test)[:, 1])
        rows.append(found)
    print(pd.DataFrame(rows).mean().sort_values(ascending=False).round(4))


def measure(seeds, file, jobs):
    """One row for each set, seed, method and number of labels."""
    records = json.loads(file.read_text()) if file and file.exists() else {}
    for seed in seeds:
        for name in FIVE_SETS:
            run = Run(name, seed)
            for job in jobs:
                if (key := f"{job} {name} {seed}") not in records:
                    shared = {"set": name, "seed": seed}
                    records[key] = [shared | row | {"method": m} for m, row in JOBS[job](run)]
                    if file:
                        file.write_text(json.dumps(records))
    keys = (f"{job} {name} {seed}" for job in jobs for name in FIVE_SETS for seed in seeds)
    return pd.DataFrame([row for key in keys for row in records[key]])


def report(runs):
    by = runs.groupby(["method", "labels"])
    print(by[["mcc", "sad", "rate", "share"]].mean().join(by.size().rename("runs")).round(4))
    for figure in ("mcc", "rate", "share"):
        print(figure, runs.pivot_table(figure, ["method", "labels"], "set").round(3), sep="\n")
    wide = runs.set_index(["set", "seed", "method", "labels"]).unstack(["method", "labels"])
    pairs = [((m, 100), (RANDOM, 100)) for m in runs.method.unique() if m != RANDOM]
    pairs += [((OURS, a), (RANDOM, b)) for a, b in ((100, 200), (60, 60), (60, 100))]
    for figure in ("mcc", "sad"):
        for first, second in pairs:
            if second in wide[figure]:
                gains = (wide[figure][first] - wide[figure][second]).dropna()
                print(f"{figure}: {first} - {second}: {gains.mean():+.4f} ± {gains.sem():.4f}")
    if (RANDOM, 1000) in wide.rate:
        off = wide.rate.sub(wide.rate[RANDOM, 1000], axis=0)[[(OURS, 100), (RANDOM, 100)]]
        print("Selection rate, less that of 1,000 random labels:", off.mean(), off.abs().mean())
    for size in (100, 400):
        if (OURS, size + 100) in wide.mcc:
            real = wide.mcc[OURS, size + 100] - wide.mcc[OURS, size]
            gain, low, high = (wide[name][OURS, size] for name in ("gain", "low", "high"))
            both = pd.DataFrame({"forecast": gain, "real": real, "within": real.between(low, high)})
            both = both.dropna().astype(float)
            print(
                f"From {size} labels:", both.groupby("set").mean().round(3), both.mean(), sep="\n"
            )


def plot(runs, path):
    means = runs.groupby(["method", "labels"]).mcc.mean()
    looks = {OURS: (style.BLUE, "o"), RANDOM: (style.MUTED, "X")}
    looks |= zip(PEERS, ((style.VERMILION, "s"), (style.GREEN, "^")), strict=True)
    with png.figure(7, 4) as figure:
        axes = figure.subplots()
        for method, (color, marker) in looks.items():
            if method in means:
                curve = means[RANDOM][:1].combine_first(means[method])
                label = f"scikit-activeml's {method}" if method in PEERS else method
                axes.plot(curve.index, curve, color=color, marker=marker, label=label)
        axes.set(xscale="log", xlabel="Training labels", ylabel="MCC on the test rows")
        axes.set_xticks(ticks := [20, 60, 100, 200, 400, 1000], [f"{n:,}" for n in ticks])
        axes.minorticks_off()
        axes.set_title("FairClassifier with no gap allowed; means of five tables")
        axes.legend(loc="lower right")
        png.save(figure, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--screen", action="store_true")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", nargs="*", choices=JOBS, default=list(JOBS))
    parser.add_argument("--runs", type=Path)
    parser.add_argument("--plot", default="docs/img/labels.png")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.screen:
        return screen()
    runs = measure(range(options.seeds), options.runs, options.only)
    report(runs)
    return plot(runs, options.plot) if {*JOBS} == {*options.only} else None


if __name__ == "__main__":
    main()
