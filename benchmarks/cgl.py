"""CGL and its fair models on Adult (protocol B).

    python benchmarks/cgl.py target|strengths|noise [--seeds N] [--picture FILE]

target: CGL + MFD with 10% of the groups known. strengths: the gap against each method's strength.
noise: co-teaching on 30% wrong group labels.
"""

import argparse

import numpy as np
import pandas as pd
from common import load_split
from seeds import score_models

from fair_ssl_pipeline import CGL, LBC, MFD, FairHSIC, fit_many
from fair_ssl_pipeline.methods.cgl.group_classifier import GroupClassifier
from fair_ssl_pipeline.report import png, style

FIGURES = ["accuracy", "balanced_accuracy", "deo_max", "deo_mean"]
STRENGTHS = {MFD: (0, 1, 3, 10, 30), FairHSIC: (0, 1, 10, 100), LBC: (0, 0.3, 1, 3, 10)}


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    by_model = results.groupby("model", sort=False)
    return by_model[[*FIGURES, "cpu_s"]].mean().assign(deo_max_sd=by_model["deo_max"].std())


def target(seeds: range) -> pd.DataFrame:
    return summarise(score_models({"CGL + MFD": CGL(MFD())}, "adult_cgl", "B", seeds))


def strengths(seeds: range) -> pd.DataFrame:
    tables = {}
    for method, values in STRENGTHS.items():
        models = {value: method(value) for value in values}
        results = score_models(models, "adult_cgl", "B", seeds, group_share=1.0)
        tables[method.__name__] = summarise(results)
    return pd.concat(tables, names=["method", "strength"])


def noise(seeds: range) -> pd.DataFrame:
    """Accuracy on the test rows' true groups, after 30% of the known groups were flipped."""
    splits = [load_split("adult_cgl", "B", seed) for seed in seeds]
    data = []
    for seed, split in zip(seeds, splits, strict=True):
        flipped = np.random.default_rng(seed).random(len(split.train.s)) < 0.3
        data.append((split.train.X, split.train.s.mask(flipped, 1 - split.train.s), None))
    rows = []
    for epochs in (None, 50):
        for co_teaching in (False, True):
            settings = {"co_teaching": co_teaching, "epochs": epochs}
            models = [GroupClassifier(**settings, random_state=seed) for seed in seeds]
            for model, split in zip(fit_many(models, data), splits, strict=True):
                accuracy = (model.predict(split.test.X) == split.test.s).mean()
                rows.append({**settings, "epochs": str(epochs), "accuracy": accuracy})
    return pd.DataFrame(rows).groupby(["epochs", "co_teaching"])["accuracy"].agg(["mean", "std"])


def draw_strengths(table: pd.DataFrame, path: str) -> None:
    with png.figure(7.5, 4) as figure:
        axes = figure.subplots(2, len(STRENGTHS), sharex="col", sharey="row")
        for column, (name, rows) in zip(axes.T, table.groupby("method", sort=False), strict=True):
            ticks = [f"{value:g}" for value in rows.index.get_level_values("strength")]
            for plot, figure_name in zip(column, ("deo_max", "accuracy"), strict=True):
                values = rows[figure_name].to_numpy()
                plot.axhline(values[0], color=style.MUTED, linestyle="--", label="plain network")
                plot.plot(ticks, values, **style.method_style(name))
            column[0].set_title(name)
            column[1].set_xlabel("strength")
        axes[0, 0].set(ylabel="DEO max", ylim=(0, 1.1 * table["deo_max"].max()))
        axes[1, 0].set(ylabel="accuracy", ylim=(0.83, 0.87))
        axes[0, 0].legend(loc="lower left")
    png.save(figure, path)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (target, strengths, noise)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--picture", help="where to draw the strengths")
    options = parser.parse_args()
    result = studies[options.study](range(options.seeds))
    print(result.round(3).to_string())
    if options.picture and options.study == "strengths":
        draw_strengths(result, options.picture)
