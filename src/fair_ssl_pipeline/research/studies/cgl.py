"""The follow-up to CGL (Han et al., 2024): its Figure 2, and the two changes that it proposes.

A model is named `<variant>_<method>`, and is compared with `cgl_<method>` on the same seeds.
"""

import pandas as pd
from matplotlib.figure import Figure

from fair_ssl_pipeline.report import png, style
from fair_ssl_pipeline.research.plan import SweepPlan
from fair_ssl_pipeline.research.studies import drawing
from fair_ssl_pipeline.research.studies.document import VARIANTS, Parts, title
from fair_ssl_pipeline.research.studies.statistics import (
    SeedInterval,
    cross,
    differences,
    summarise,
)

_FIGURES = ("accuracy", "deo_max")
_COMPARED = ("accuracy", "balanced_accuracy", "deo_max", "group_accuracy")


def epochs(plan: SweepPlan, cells: pd.DataFrame) -> Parts:
    """Figure 2, and whether its swings are the epochs' or the seeds'."""
    counts, shares = sorted(set(cells["epochs"])), sorted(set(cells["group_share"]))
    longest, ends = counts[-1], (counts[-1], counts[0])
    effects, noise = [], []
    for model, rows in cells.groupby("model", sort=False):

        def change(name: str, pair: tuple[int, int], rows: pd.DataFrame = rows) -> pd.Series:
            return differences(rows, name, "epochs", pair, ["dataset", "group_share"])

        at = dict(list(rows.groupby("group_share")))
        contrasts = {
            f"{longest} − {fewer} epochs": {
                name: change(name, (longest, fewer)) for name in _FIGURES
            }
            for fewer in counts[:-1]
        }
        for share in shares if len(counts) > 1 else ():
            contrasts[f"{longest} − {counts[0]} epochs, at {100 * share:g}%"] = {
                name: change(name, ends, at[share]) for name in _FIGURES
            }
        if len(counts) > 1 and len(shares) > 1:
            contrasts[f"That effect at {100 * shares[0]:g}%, less at {100 * shares[-1]:g}%"] = {
                name: change(name, ends, at[shares[0]]) - change(name, ends, at[shares[-1]])
                for name in _FIGURES
            }
        effects += [
            {"model": model, "Contrast": contrast}
            | {k: SeedInterval.of(v) for k, v in seeds.items()}
            for contrast, seeds in contrasts.items()
        ]
        noise += [{"model": model, "Figure": name, **_ranges(rows, name)} for name in _FIGURES]
    return {
        "epochs": drawing.heat_maps(cells, list(cells["model"].unique())),
        "Paired effects of epochs, with 95% intervals": pd.DataFrame(effects),
        "Epochs against seeds, mean over the group shares": pd.DataFrame(noise),
    }


def _ranges(cells: pd.DataFrame, figure: str) -> dict[str, str]:
    """The swing that one run of the grid shows, what is left of it in the mean, and the seeds'."""
    by_place = cells.groupby(["dataset", "group_share", "epochs"])[figure]
    one_seed = cells.groupby(["dataset", "group_share", "seed"])[figure]
    of_means = by_place.mean().groupby(["dataset", "group_share"])
    sizes = {
        "Range over epochs, one seed": one_seed.max() - one_seed.min(),
        "Range over epochs, mean of seeds": of_means.max() - of_means.min(),
        "Range over seeds, same epochs": by_place.max() - by_place.min(),
    }
    return {name: f"{values.mean():.3f}" for name, values in sizes.items()}


def proposals(plan: SweepPlan, cells: pd.DataFrame) -> Parts:
    """Figure 2 again for each variant, and its difference from CGL over the whole grid."""
    method = cells["model"].str.rpartition("_")[2]
    parts: Parts = {
        f"proposals_{name}": drawing.heat_maps(cells, list(models.unique()))
        for name, models in cells["model"].groupby(method, sort=False)
    }
    parts["Variant − CGL over the grid, with 95% intervals"] = _against_cgl(plan, cells)
    for axis in ("group_share", "epochs"):
        parts[f"Variant − CGL in DEO max, by {title(axis).lower()}"] = _gap_by(plan, cells, axis)
    return parts


def baselines(plan: SweepPlan, cells: pd.DataFrame) -> Parts:
    """The variants beside CGL's own baselines, and beside any other model."""
    return {
        "baselines": _draw(cells),
        "Mean over the group shares": summarise(cells, ["model"], _COMPARED[:3]),
        "Variant − CGL over the group shares, with 95% intervals": _against_cgl(plan, cells),
        "Variant − CGL in DEO max, by share of the groups": _gap_by(plan, cells, "group_share"),
        "DEO max by share of the groups": cross(cells, ["model"], "group_share", "deo_max"),
    }


def _pairs(plan: SweepPlan) -> list[tuple[str, str]]:
    pairs = [(model, f"cgl_{model.rpartition('_')[2]}") for model in plan.entries]
    return [(model, plain) for model, plain in pairs if model != plain and plain in plan.entries]


def _change(
    plan: SweepPlan, cells: pd.DataFrame, figure: str, pair: tuple[str, str]
) -> SeedInterval:
    return SeedInterval.of(differences(cells, figure, "model", pair, ["dataset", *plan.study.grid]))


def _against_cgl(plan: SweepPlan, cells: pd.DataFrame) -> pd.DataFrame:
    figures = [name for name in _COMPARED if name in cells]
    return pd.DataFrame(
        {"model": pair[0]} | {name: _change(plan, cells, name, pair) for name in figures}
        for pair in _pairs(plan)
    )


def _gap_by(plan: SweepPlan, cells: pd.DataFrame, axis: str) -> pd.DataFrame:
    return pd.DataFrame(
        {"model": pair[0]}
        | {value: _change(plan, rows, "deo_max", pair) for value, rows in cells.groupby(axis)}
        for pair in _pairs(plan)
    )


def _draw(cells: pd.DataFrame) -> Figure:
    """A row for each variant, with its methods side by side, and a column for each share."""
    parts = cells["model"].str.rpartition("_")
    is_variant = parts[0].isin(VARIANTS)
    cells = cells.assign(
        row=parts[0].map(VARIANTS).fillna(cells["model"].map(title)),
        method=parts[2].where(is_variant, cells["model"]),
    )
    rows, shares = list(cells["row"].unique()), sorted(set(cells["group_share"]))
    shifts = {"mfd": -0.17, "fairhsic": 0.17}
    with png.figure(2.2 + 1.8 * len(shares), 1.7 + 0.55 * len(rows)) as figure:
        panels = figure.subplots(2, len(shares), squeeze=False, sharex="row", sharey=True)
        for line, name in zip(panels, _FIGURES, strict=True):
            for axes, share in zip(line, shares, strict=True):
                for method, own in cells[cells["group_share"] == share].groupby(
                    "method", sort=False
                ):
                    found = own.groupby("row")[name].agg(["mean", "std"]) * 100
                    y = [rows.index(row) + shifts.get(str(method), 0) for row in found.index]
                    look = style.method_style(str(method)) | {"label": title(method), "ls": ""}
                    axes.errorbar(found["mean"], y, xerr=found["std"], markersize=5, **look)
                axes.set_title(f"{100 * share:g}% of the groups", fontsize=9.5)
                axes.set_xlabel(f"{title(name)}, %")
        panels[0, 0].set_yticks(range(len(rows)), rows)
        panels[0, 0].invert_yaxis()
        drawing.legend(figure)
    return figure
