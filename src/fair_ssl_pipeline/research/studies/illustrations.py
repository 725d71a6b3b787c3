"""The FairSwiRL paper's Table 1 and Figures 3 and 4. Cells hold no rows, so these fit their own."""

from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from fair_ssl_pipeline.auditing.report import style
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.encoder import TableEncoder
from fair_ssl_pipeline.data.rows import Rows
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.research.studies.names import title
from fair_ssl_pipeline.research.studies.report import Parts
from fair_ssl_pipeline.research.studies.statistics import spread, summarise
from fair_ssl_pipeline.research.sweeps.models import Model, jobs_for
from fair_ssl_pipeline.research.sweeps.plan import Plan
from fair_ssl_pipeline.sample import intersect
from fair_ssl_pipeline.workflow.config import AuditSettings
from fair_ssl_pipeline.workflow.fitting import fit_models
from fair_ssl_pipeline.workflow.scoring import group_recovery, score_decisions
from fair_ssl_pipeline.workflow.trained import Trained

_TSNE_ROWS = 2_000
_TSNE_COLOURS = ("#482878", "#E8C61B")  # No method's, and apart in lightness too.


def toy_rows() -> tuple[Rows, Rows]:
    """Table 1 with its last four outcomes blank, and whole."""
    s, x1, x2 = np.array([[0, 0, 1, 1, 0, 0, 1, 1], [0, 0, 1, 1, 1, 1, 0, 0], [0, 1] * 4])
    x3 = np.where(s, x1 | x2, x1 & x2)  # Equation 3
    labels = pd.DataFrame({"s": s, "y": (x1 + x2 + x3 > 1).astype(int)}).astype("str")
    table = pd.DataFrame({"x1": x1, "x2": x2, "x3": x3}, dtype=float).join(labels)
    features = dict.fromkeys(("x1", "x2", "x3"), "number")
    roles = {"target": "y", "positive": "1", "negative": "0", "sensitive": "s"}
    whole = Rows(table, TableDescription.parse(roles | {"features": features}), [], "toy", "toy")
    return replace(whole, table=table.assign(y=table["y"].where(table.index < 4))), whole


def toy(plan: Plan, cells: pd.DataFrame) -> Parts:
    """Does a model find ŷ = x1, the fair rule that only the unlabeled rows reveal?"""
    train, whole = toy_rows()
    fair_rule = whole.X["x1"].astype(int).astype("str").to_numpy()
    shared = {"device": "cpu", "pos_label": "1", **plan.study.settings}
    models = [
        Model(name, entry, shared | {"random_state": seed})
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


def tsne(plan: Plan, cells: pd.DataFrame) -> Parts:
    """The first seed's rows before and after the first model, and how much of s is left in them."""
    parts: Parts = {}
    recovered = []
    for dataset, rows in cells.groupby("dataset", sort=False):
        cell = next(cell for cell in plan.cells if cell.place["dataset"] == dataset)
        sides, seed = cell.draw.sides(plan.tables[cell.table]), cell.draw.seed
        train, scored = sides.train, getattr(sides, cell.scored_on)
        (trained,) = _fit([(cell.model, train, scored)])
        if not trained.has_representation:
            raise InputError(
                f"The report tsne draws a representation, and {trained.name} has none."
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


def _fit(members: list[tuple[Model, Rows, Rows]]) -> list[Trained]:
    fitted = fit_models(jobs_for(members))
    for trained in fitted:
        if trained.problem:
            raise InputError(f"The report needs {trained.name}, which {trained.problem}")
    return fitted


def _draw_tsne(views: dict[str, np.ndarray], rows: Rows, seed: int) -> Figure:
    colourings = {", ".join(rows.s.columns): intersect(rows.s), str(rows.y.name): rows.y}
    with style.figure(9, 5.4) as figure:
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
