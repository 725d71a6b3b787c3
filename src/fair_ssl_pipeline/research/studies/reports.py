"""The reports that a study can name."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from fair_ssl_pipeline.errors import InputError, listing, require_choice
from fair_ssl_pipeline.research.studies import cgl, fairswirl, general, illustrations
from fair_ssl_pipeline.research.studies.report import Parts, Report
from fair_ssl_pipeline.research.sweeps.plan import Plan
from fair_ssl_pipeline.workflow.study_config import Study


class Kind(NamedTuple):
    """How a report is made, and the axes that its study's grid must have. None allows any."""

    make: Callable[[Plan, pd.DataFrame], Parts]
    axes: tuple[str, ...] | None = None


REPORTS = {
    "curves": Kind(general.curves),
    "table": Kind(general.table),
    "toy": Kind(illustrations.toy, ()),
    "tsne": Kind(illustrations.tsne, ()),
    "heads": Kind(fairswirl.heads, ("labels", "head")),
    "competitors": Kind(fairswirl.competitors, ("labels",)),
    "biased": Kind(fairswirl.biased, ()),
    "tuned_forest": Kind(fairswirl.tuned_forest, ("labels",)),
    "epochs": Kind(cgl.epochs, ("group_share", "epochs")),
    "proposals": Kind(cgl.proposals, ("group_share", "epochs")),
    "baselines": Kind(cgl.baselines, ("group_share",)),
}


def check_report(study: Study) -> None:
    """Refuse a report that could not be made, before any cell runs."""
    require_choice("A study's report", study.report, REPORTS)
    if (axes := REPORTS[study.report].axes) is not None and set(axes) != set(study.grid):
        raise InputError(
            f"The report {study.report!r} needs a grid of {listing(axes) or 'no axis'}, and this "
            f"one has {listing(study.grid) or 'none'}. The report 'curves' takes any grid."
        )
    if study.report == "tsne" and not study.datasets:
        raise InputError("The report 'tsne' draws single rows, so it is for the built-in tables.")
    if study.datasets == {} and study.report != "toy":
        raise InputError("The study's datasets are empty. Name one, or use null for your table.")


def make_report(name: str, plan: Plan, cells: pd.DataFrame) -> Report:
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
    return Report(name, summary, cells, parts)
