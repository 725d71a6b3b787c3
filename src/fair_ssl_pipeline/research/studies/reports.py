"""The reports that a study can name, with the two that suit any study on any table."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from fair_ssl_pipeline.errors import InputError, Setting, require_choice
from fair_ssl_pipeline.lifecycle.study_config import Study
from fair_ssl_pipeline.report import png
from fair_ssl_pipeline.research.plan import ROW_AXES, SweepPlan
from fair_ssl_pipeline.research.studies import cgl, drawing, fairswirl
from fair_ssl_pipeline.research.studies.document import Parts, StudyReport, title
from fair_ssl_pipeline.research.studies.statistics import SeedInterval, differences, summarise

_FIGURES = ("mcc", "accuracy", "gap")
# A share means more to its owner as a number of rows.
_COUNTED = {"label_share": "labeled_rows", "group_share": "grouped_rows"}


def table(plan: SweepPlan, cells: pd.DataFrame) -> Parts:
    """Every place in the grid."""
    places = [*_datasets(cells), "model", *plan.study.grid]
    figures = [*_FIGURES, "dis_mcc"]
    if plan.study.mcc_s:
        figures.append("mcc_s")
    return {"Mean ± standard deviation over seeds": summarise(cells, places, figures)}


def curves(plan: SweepPlan, cells: pd.DataFrame) -> Parts:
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
            name: SeedInterval.of(differences(rows, name, x, (after, before)))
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
    with png.figure(8.5, 0.6 + 2.9 * len(datasets)) as figure:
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


class ReportKind(NamedTuple):
    """How a report is made, and the axes that its study's grid must have. None allows any."""

    make: Callable[[SweepPlan, pd.DataFrame], Parts]
    axes: tuple[str, ...] | None = None


REPORTS = {
    "curves": ReportKind(curves),
    "table": ReportKind(table),
    "toy": ReportKind(fairswirl.toy, ()),
    "tsne": ReportKind(fairswirl.tsne, ()),
    "heads": ReportKind(fairswirl.heads, ("labels", "head")),
    "competitors": ReportKind(fairswirl.competitors, ("labels",)),
    "biased": ReportKind(fairswirl.biased, ()),
    "tuned_forest": ReportKind(fairswirl.tuned_forest, ("labels",)),
    "epochs": ReportKind(cgl.epochs, ("group_share", "epochs")),
    "proposals": ReportKind(cgl.proposals, ("group_share", "epochs")),
    "baselines": ReportKind(cgl.baselines, ("group_share",)),
}


def check_report(study: Study) -> None:
    """Refuse a report that could not be made, before any cell runs."""
    require_choice("A study's report", study.report, REPORTS)
    if (axes := REPORTS[study.report].axes) is not None and set(axes) != set(study.grid):
        raise InputError(
            "The report {report!r} needs a grid of {needed}, and this one has {given}. "
            "The report 'curves' takes any grid.",
            code="report_needs_other_grid",
            report=study.report,
            needed=list(axes) or "no axis",
            given=list(study.grid) or "none",
        )
    if study.report == "tsne" and not study.datasets:
        raise InputError(
            "The report 'tsne' draws single rows, so it is for the built-in tables.",
            code="report_needs_built_in_table",
        )
    if study.datasets == {} and study.report != "toy":
        raise InputError(
            "The study's {setting} are empty. Name one, or use null for your table.",
            code="study_without_datasets",
            setting=Setting("datasets"),
        )


def make_report(name: str, plan: SweepPlan, cells: pd.DataFrame) -> StudyReport:
    """The study's own tables and figures, and then its failures."""
    parts = REPORTS[plan.study.report].make(plan, cells)
    parts = {key: part for key, part in parts.items() if not getattr(part, "empty", False)}
    first, *later = plan.seeds
    summary = f"Seeds {first} to {later[-1]}." if later else f"Seed {first}."
    if len(cells):
        failed, distinct = cells[cells["problem"] != ""], cells.drop_duplicates("cell")
        summary += (
            f" {len(cells):,} cells, scored on the {plan.study.scored_on} rows, of which "
            f"{len(failed):,} failed. They took {distinct['cpu_seconds'].sum():,.0f} CPU seconds."
        )
        if len(failed):
            counts = failed.groupby(["dataset", "model", "problem"], sort=False).size()
            parts["Failed cells, left out of the means"] = counts.reset_index(name="Cells")
    return StudyReport(name, summary, cells, parts)
