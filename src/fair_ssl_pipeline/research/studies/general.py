"""Reports for any study, on any table."""

from itertools import pairwise

import pandas as pd
from matplotlib.figure import Figure

from fair_ssl_pipeline.auditing.report import style
from fair_ssl_pipeline.research.studies import drawing
from fair_ssl_pipeline.research.studies.names import title
from fair_ssl_pipeline.research.studies.report import Parts
from fair_ssl_pipeline.research.studies.statistics import Interval, differences, summarise
from fair_ssl_pipeline.research.sweeps.plan import ROW_AXES, Plan

_FIGURES = ("mcc", "accuracy", "gap")
# A share means more to its owner as a number of rows.
_COUNTED = {"label_share": "labeled_rows", "group_share": "grouped_rows"}


def table(plan: Plan, cells: pd.DataFrame) -> Parts:
    """Every place in the grid."""
    places = [*_datasets(cells), "model", *plan.study.grid]
    figures = [*_FIGURES, "dis_mcc", *["mcc_s"] * plan.study.mcc_s]
    return {"Mean ± standard deviation over seeds": summarise(cells, places, figures)}


def curves(plan: Plan, cells: pd.DataFrame) -> Parts:
    """MCC and the gap along the grid's first axis, and what each step along it changes."""
    if not plan.study.grid:
        return table(plan, cells)
    axis, *others = plan.study.grid
    x = _COUNTED.get(axis, axis)
    if x != axis:
        counts = cells.groupby(["dataset", axis])[x].transform("mean").round()
        cells = cells.assign(**{x: counts}).dropna(subset=x).astype({x: int})
        cells = cells.drop_duplicates(["dataset", "model", *others, x, "seed"])
    lines = [*_datasets(cells), "model", *others]
    steps = [
        dict(zip(lines, line, strict=True))
        | {"From": before, "To": after}
        | {
            name: Interval.of(differences(rows, name, x, (after, before)))
            for name in ("mcc", "gap")
        }
        for line, rows in cells.groupby(lines, sort=False)
        for before, after in pairwise(rows[x].unique().tolist())
    ]
    parts: Parts = {
        "Mean ± standard deviation over seeds": summarise(cells, [*lines, x], _FIGURES),
        "curves": _draw(cells, x, others, counted=axis in ROW_AXES),
    }
    if steps:
        parts[f"What each step in {title(x).lower()} changes, with its 95% interval"] = (
            pd.DataFrame(steps)
        )
    return parts


def _datasets(cells: pd.DataFrame) -> list[str]:
    return ["dataset"] if cells["dataset"].nunique() > 1 else []


def _draw(cells: pd.DataFrame, x: str, others: list[str], counted: bool) -> Figure:
    line = cells["model"].map(title)
    for axis in others:
        line += cells[axis].map(lambda value, axis=axis: f", {axis} {title(value)}")
    looks, datasets = drawing.looks(list(line.unique())), cells["dataset"].unique()
    with style.figure(8.5, 0.6 + 2.9 * len(datasets)) as figure:
        panels = figure.subplots(len(datasets), 2, squeeze=False)
        for row, dataset in zip(panels, datasets, strict=True):
            rows = cells[cells["dataset"] == dataset]
            for axes, (name, better) in zip(
                row, [("mcc", "higher"), ("gap", "lower")], strict=True
            ):
                for label, points in rows.groupby(line, sort=False):
                    drawing.curve(axes, points, x, name, looks[str(label)])
                if counted:
                    drawing.count_axis(axes, rows[x])
                axes.set(xlabel=title(x), ylabel=f"{title(name)} ({better} is better)")
                axes.set_title(title(dataset) if len(datasets) > 1 else "")
            row[1].set_ylim(bottom=0)
        figure.supxlabel("Means over the seeds, with bands of one standard deviation.", fontsize=9)
        drawing.legend(figure, columns=3 if others else 5)
    return figure
