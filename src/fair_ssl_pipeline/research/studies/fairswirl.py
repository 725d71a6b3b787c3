"""The FairSwiRL paper (Yang et al., 2023): Figures 3 to 7, and Tables 1, 3 to 5, 7 and 8.

Cells hold no rows, so `toy` (Table 1) and `tsne` (Figures 3 and 4) fit models of their own.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.encoder import TableEncoder
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.lifecycle.config import AuditSettings
from fair_ssl_pipeline.lifecycle.fitting import fit_models
from fair_ssl_pipeline.lifecycle.scoring import group_recovery, score_decisions
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.report import png, style
from fair_ssl_pipeline.research.cells import ModelSpec, jobs_for
from fair_ssl_pipeline.research.plan import SweepPlan
from fair_ssl_pipeline.research.studies import drawing
from fair_ssl_pipeline.research.studies.document import Parts, title
from fair_ssl_pipeline.research.studies.statistics import (
    SeedInterval,
    cross,
    differences,
    ranks,
    spread,
    summarise,
    widen,
)
from fair_ssl_pipeline.sample import intersect

_TSNE_ROWS = 2_000  # More would take t-SNE longer, and only overlap in the figure.
_TSNE_COLOURS = ("#482878", "#E8C61B")  # No method's, and apart in lightness too.
_FEW_LABELS = 100  # The paper looks at the counts up to this one, and at those from it on.
_NOT_IN_THE_PAPER = "fair_classifier"


def toy_rows() -> tuple[Dataset, Dataset]:
    """Table 1 with its last four outcomes blank, and whole."""
    s, x1, x2 = np.array([[0, 0, 1, 1, 0, 0, 1, 1], [0, 0, 1, 1, 1, 1, 0, 0], [0, 1] * 4])
    x3 = np.where(s, x1 | x2, x1 & x2)  # Equation 3
    labels = pd.DataFrame({"s": s, "y": (x1 + x2 + x3 > 1).astype(int)}).astype("str")
    table = pd.DataFrame({"x1": x1, "x2": x2, "x3": x3}, dtype=float).join(labels)
    features = dict.fromkeys(("x1", "x2", "x3"), "number")
    roles = {"target": "y", "positive": "1", "negative": "0", "sensitive": "s"}
    whole = Dataset(table, TableDescription.parse(roles | {"features": features}), [], "toy", "toy")
    return replace(whole, table=table.assign(y=table["y"].where(table.index < 4))), whole


def toy(plan: SweepPlan, cells: pd.DataFrame) -> Parts:
    """Does a model find ŷ = x1, the fair rule that only the unlabeled rows reveal?"""
    train, whole = toy_rows()
    fair_rule = whole.X["x1"].astype(int).astype("str").to_numpy()
    shared = {"device": "cpu", "pos_label": "1", **plan.study.settings}
    models = [
        ModelSpec(name, entry, shared | {"random_state": seed})
        for name, entry in plan.entries.items()
        for seed in plan.seeds
    ]
    fitted = _fit([(model, train, whole) for model in models])
    decided = [("ŷ = y", 0, whole.y.to_numpy()), ("ŷ = x1", 0, fair_rule)] + [
        (model.name, model.seed, trained.decide(whole))
        for model, trained in zip(models, fitted, strict=True)
    ]
    scores = pd.DataFrame(
        {"model": name, "seed": seed, "found": (decisions == fair_rule).all()}
        | score_decisions(whole, decisions, AuditSettings(min_group_size=1).requirement(whole))
        for name, seed, decisions in decided
    )
    found = scores.groupby("model", sort=False)["found"].agg(lambda x: f"{x.sum()} of {len(x)}")
    summary = summarise(scores, ["model"], ["accuracy", "sad"])
    return {"On all eight rows": summary.assign(**{"Seeds with ŷ = x1": found.to_numpy()})}


def tsne(plan: SweepPlan, cells: pd.DataFrame) -> Parts:
    """The first seed's rows before and after the first model, and how much of s is left in them."""
    parts: Parts = {}
    recovered = []
    for dataset, rows in cells.groupby("dataset", sort=False):
        cell = next(cell for cell in plan.cells if cell.place["dataset"] == dataset)
        sides, seed = cell.masked.sides(plan.tables[cell.table]), cell.masked.seed
        train, scored = sides.train, getattr(sides, cell.scored_on)
        (trained,) = _fit([(cell.model, train, scored)])
        if not trained.has_representation:
            raise InputError(
                "The report tsne draws a representation, and {model} has none.",
                code="report_needs_representation",
                model=trained.name,
            )
        encoder = Trained("features", train.fingerprint, TableEncoder("minmax").fit(train.X))
        shown = scored.take(slice(_TSNE_ROWS))
        features = encoder.embed(shown)
        views = {
            "Features and s": np.hstack([features, pd.get_dummies(shown.s, drop_first=True)]),
            "Features without s": features,
            title(trained.name): trained.embed(shown),
        }
        parts[f"tsne_{dataset}"] = _draw_tsne(views, shown, seed)
        before = group_recovery(encoder, train, scored, seed)
        recovered.append(
            {
                "dataset": dataset,
                "Features without s, first seed": f"{before:.3f}",
                trained.name: spread(rows[rows["model"] == trained.name].get("mcc_s", pd.Series())),
            }
        )
    return {"MCC of a fresh forest that guesses s": pd.DataFrame(recovered), **parts}


def _fit(members: list[tuple[ModelSpec, Dataset, Dataset]]) -> list[Trained]:
    fitted = fit_models(jobs_for(members))
    for trained in fitted:
        if trained.problem:
            raise InputError(
                "The report needs {model}, which {reason}",
                code="report_model_failed",
                model=trained.name,
                reason=trained.problem,
            )
    return fitted


def _draw_tsne(views: dict[str, np.ndarray], rows: Dataset, seed: int) -> Figure:
    colourings = {", ".join(rows.s.columns): intersect(rows.s), str(rows.y.name): rows.y}
    with png.figure(9, 5.4) as figure:
        panels = figure.subplots(2, len(views), subplot_kw={"xticks": [], "yticks": []})
        for column, (name, view) in zip(panels.T, views.items(), strict=True):
            model = TSNE(perplexity=min(30, len(view) / 4), random_state=seed)
            points = model.fit_transform(view.astype(float))
            column[0].set_title(name)
            for axes, values in zip(column, colourings.values(), strict=True):
                codes = pd.factorize(values, sort=True)[0]
                colours = np.take(_TSNE_COLOURS, codes[codes >= 0])
                axes.scatter(*points[codes >= 0].T, c=colours, s=4, linewidths=0)
        for row, (name, values) in zip(panels, colourings.items(), strict=True):
            for value, colour in zip(sorted(values.dropna().unique()), _TSNE_COLOURS, strict=False):
                row[-1].scatter([], [], color=colour, label=value)
            row[-1].legend(title=name, loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def competitors(plan: SweepPlan, cells: pd.DataFrame) -> Parts:
    """Figures 6 and 7, and Table 3."""
    cells = cells.assign(fairness=1 - cells["sad"], rank=ranks(cells, ["dataset", "labels"]))
    few, many = cells[cells["labels"] <= _FEW_LABELS], cells[cells["labels"] >= _FEW_LABELS]
    halves = [rows for rows in (few, many) if (rows["labels"] != _FEW_LABELS).any()]
    spans = {_span(rows): rows for rows in halves or [cells]}
    parts: Parts = {"tradeoff": _draw_tradeoff(spans), "ranks": _draw_ranks(cells)}
    for span, rows in spans.items():
        for name in ("mcc", "sad", "dis_mcc"):
            parts[f"{title(name)}, mean over {span}"] = cross(rows, ["dataset"], "model", name)
    for name in ("mcc", "sad"):
        parts[f"{title(name)}, mean over the data"] = cross(cells, ["labels"], "model", name)
    parts["The best point of the paper's methods, by MCC − SAD"] = _best_points(spans)
    heading = "Mean rank by DisMCC: the paper's methods among themselves, FairClassifier among all"
    parts[heading] = _rank_table(cells)
    cost = cells.groupby("model", sort=False)["cpu_seconds"]
    parts["Cost"] = cost.agg(**{"Cells": "size", "CPU seconds": "sum"}).round().reset_index()
    return parts


def _span(cells: pd.DataFrame) -> str:
    return f"{cells['labels'].min():,} to {cells['labels'].max():,} labels"


def _best_points(spans: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The paper's reading of its Figure 6. PD+RF is a bound, and does not compete."""
    cells = pd.concat(spans, names=["Span"]).reset_index("Span")
    cells = cells[~cells["model"].isin([_NOT_IN_THE_PAPER, "debiased_forest"])]
    places = cells.groupby(["dataset", "Span", "model", "labels"], sort=False, as_index=False)
    means = places[["mcc", "sad"]].mean().dropna()
    best = (
        (means["mcc"] - means["sad"])
        .groupby([means["dataset"], means["Span"]], sort=False)
        .idxmax()
    )
    return means.loc[best].round(3)


def _rank_table(cells: pd.DataFrame) -> pd.DataFrame:
    within = ["dataset", "labels"]
    among_theirs = ranks(cells[cells["model"] != _NOT_IN_THE_PAPER], within)
    ranked = cells.assign(rank=among_theirs.reindex(cells.index).fillna(cells["rank"]))
    means = ranked.groupby([*within, "model"], sort=False)["rank"].mean().map("{:.1f}".format)
    return widen(means.reset_index(), within, "model", "rank")


def _draw_tradeoff(spans: dict[str, pd.DataFrame]) -> Figure:
    cells = pd.concat(spans.values())
    looks, datasets = drawing.looks(list(cells["model"].unique())), cells["dataset"].unique()
    with png.figure(8.5, 0.9 + 2.2 * len(datasets)) as figure:
        panels = figure.subplots(len(datasets), len(spans), squeeze=False, sharey="row")
        for row, dataset in zip(panels, datasets, strict=True):
            for axes, (span, rows) in zip(row, spans.items(), strict=True):
                _tradeoff(axes, rows[rows["dataset"] == dataset], looks)
                axes.set_title(f"{title(dataset)}, {span}", fontsize=9.5)
            row[0].set_ylabel("1 − SAD")
        for axes in panels[-1]:
            axes.set_xlabel("MCC")
        drawing.legend(figure)
        note = "A larger marker has more labels. The dashes have slope −1 and pass the best point."
        figure.supxlabel(note, fontsize=9)
    return figure


def _tradeoff(axes: Axes, cells: pd.DataFrame, looks: dict[str, dict]) -> None:
    means = cells.groupby(["model", "labels"])[["mcc", "fairness"]].mean()
    for model in cells["model"].unique():
        points, look = means.loc[model], looks[model]
        axes.plot(*points.to_numpy().T, color=look["color"], linewidth=0.7, alpha=0.6)
        sizes = np.linspace(10, 55, len(points))
        axes.scatter(points["mcc"], points["fairness"], s=sizes, zorder=3, **look)
    if len(known := means.dropna()):
        best = known.loc[known.sum(axis=1).idxmax()]
        axes.axline(tuple(best), slope=-1, color=style.MUTED, linestyle="--", linewidth=0.8)


def _draw_ranks(cells: pd.DataFrame) -> Figure:
    looks, datasets = drawing.looks(list(cells["model"].unique())), cells["dataset"].unique()
    with png.figure(8.5, 0.7 + 2.1 * len(datasets)) as figure:
        panels = figure.subplots(len(datasets), 2, squeeze=False, sharex=True)
        for (left, right), dataset in zip(panels, datasets, strict=True):
            rows = cells[cells["dataset"] == dataset]
            for model, points in rows.groupby("model", sort=False):
                drawing.curve(left, points, "labels", "rank", looks[str(model)], band=False)
                drawing.curve(right, points, "labels", "dis_mcc", looks[str(model)])
            last = rows["model"].nunique()
            left.set(ylabel="Mean rank", ylim=(last + 0.3, 0.7), yticks=range(1, last + 1))
            right.set_ylabel("DisMCC")
            for axes in (left, right):
                axes.set_title(title(dataset), fontsize=9.5)
        for axes in panels[-1]:
            drawing.count_axis(axes, cells["labels"])
            axes.set_xlabel("Labels")
        drawing.legend(figure)
    return figure


def biased(plan: SweepPlan, cells: pd.DataFrame) -> Parts:
    """Tables 4 and 5. A selection rate near 0 or 1 gives away a model that is fair by default."""
    figures = ("sad", "mcc", "selection_rate")
    return {title(name): cross(cells, ["dataset"], "model", name) for name in figures}


def heads(plan: SweepPlan, cells: pd.DataFrame) -> Parts:
    """Figure 5. Each head has a column, with the others behind it in grey."""
    cells, names = cells.assign(fairness=1 - cells["sad"]), cells["head"].unique()
    behind = {"color": style.FAINT, "zorder": 1}
    with png.figure(1 + 1.7 * len(names), 4.4) as figure:
        panels = figure.subplots(2, len(names), squeeze=False, sharex=True, sharey="row")
        for column, head in zip(panels.T, names, strict=True):
            for axes, name in zip(column, ("mcc", "fairness"), strict=True):
                for other, rows in cells.groupby("head"):
                    look = style.method_style("fairswirl") if other == head else behind
                    drawing.curve(axes, rows, "labels", name, look, band=other == head)
            column[0].set_title(f"FairSwiRL + {title(head)}", fontsize=9.5)
            column[1].set_xlabel("Labels")
        panels[0, 0].set_ylabel("MCC")
        panels[1, 0].set_ylabel("1 − SAD")
    tables = {title(name): cross(cells, ["labels"], "head", name) for name in ("mcc", "sad")}
    return {"heads": figure, **tables}


def tuned_forest(plan: SweepPlan, cells: pd.DataFrame) -> Parts:
    """Tables 7 and 8: the study's last model against its first."""
    cells = cells.assign(**{"1 − SAD": 1 - cells["sad"]})
    figures, models = ["mcc", "1 − SAD", "dis_mcc"], list(plan.entries)
    pair, groups = (models[-1], models[0]), [*cells.groupby("labels"), ("all", cells)]
    changes = [
        {"labels": labels}
        | {
            name: SeedInterval.of(differences(rows, name, "model", pair, ["dataset", "labels"]))
            for name in figures
        }
        for labels, rows in groups
    ]
    return {
        "Mean ± standard deviation over seeds": summarise(cells, ["model", "labels"], figures),
        "What tuning changes, with its 95% interval": pd.DataFrame(changes),
    }
