import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from fair_ssl_pipeline.errors import DataWarning, InputError
from fair_ssl_pipeline.lifecycle.tables import load_table
from fair_ssl_pipeline.pipelines.parameters import Parameters
from fair_ssl_pipeline.pipelines.sweep.child_runs import log_study
from fair_ssl_pipeline.research.cells import CellStore
from fair_ssl_pipeline.research.plan import ProjectSettings, SweepPlan, plan_study
from fair_ssl_pipeline.research.studies.document import SavedReport, StudyReport, readable
from fair_ssl_pipeline.research.sweep import run_sweep

logger = logging.getLogger(__name__)


def plan_cells(
    studies: dict[str, Any], source: Path | pd.DataFrame, root: Path, parameters: Parameters
) -> SweepPlan:
    """Lay out the study's grid, and refuse any bad setting in it."""
    # The reports import matplotlib, and every command imports this module.
    from fair_ssl_pipeline.research.studies.reports import check_report

    study = parameters.sweep.choose(studies)
    check_report(study)
    project = ProjectSettings(
        root,
        lambda: load_table(source, parameters.dataset, parameters.table, root),
        parameters.models,
        parameters.split,
        parameters.cgl,
        parameters.audit,
        parameters.device,
        parameters.shared(),
    )
    return plan_study(study, project, parameters.sweep.first_seed)


def run_cells(plan: SweepPlan, folder: Path, parameters: Parameters) -> pd.DataFrame:
    """Run the cells that are not stored yet."""
    cells = run_sweep(plan, CellStore(folder), parameters.sweep)
    problems = [problem for problem in cells.get("problem", ()) if problem]
    if problems and len(problems) == len(cells):
        raise InputError(
            "Every cell failed. The first: {reason}", code="every_cell_failed", reason=problems[0]
        )
    if problems:
        warning = DataWarning(
            "{count:,} cells failed. The first: {reason}",
            code="cells_failed",
            count=len(problems),
            reason=problems[0],
        )
        logger.warning("Warning: %s", warning)
    return cells


def report_study(plan: SweepPlan, cells: pd.DataFrame, parameters: Parameters) -> StudyReport:
    """Make the tables and figures, and show the first table."""
    from fair_ssl_pipeline.research.studies.reports import make_report

    report = make_report(parameters.sweep.report_name, plan, cells)
    logger.info(report.summary)
    tables = [item for item in report.parts.items() if isinstance(item[1], pd.DataFrame)]
    for heading, table in tables[:1]:
        logger.info("%s:\n%s", heading, readable(table).to_string(index=False))
    return report


def track_study(
    plan: SweepPlan, cells: pd.DataFrame, reports: Mapping[str, SavedReport], parameters: Parameters
) -> None:
    """Log the study to MLflow, and say where its report is."""
    folder = reports[parameters.sweep.report_name].folder
    log_study(plan, cells, folder, parameters.sweep)
    logger.info("Report: %s", folder / "report.md")
