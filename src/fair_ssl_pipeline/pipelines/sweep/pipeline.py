from kedro.pipeline import Pipeline

from fair_ssl_pipeline.pipelines.sweep import nodes
from fair_ssl_pipeline.pipelines.wiring import ESTIMATORS, REQUIREMENT, namespaced, step


def create_pipeline() -> Pipeline:
    """From a study to its report. It makes its own splits, and changes nothing of a plain run."""
    sources = {"studies": "studies", "source": "raw_table", "root": "project_root"}
    plan, cells = {"plan": "sweep_plan"}, {"cells": "sweep_cells"}
    uses = [*ESTIMATORS, *REQUIREMENT, "split", "cgl", "sweep"]
    return namespaced(
        "sweep",
        "research",
        step(nodes.plan_cells, sources, "sweep_plan", uses),
        step(nodes.run_cells, plan | {"folder": "cell_store"}, "sweep_cells", ["sweep"]),
        step(nodes.report_study, plan | cells, "study_reports", ["sweep"]),
        step(nodes.track_study, plan | cells | {"reports": "study_reports"}, None, ["sweep"]),
    )
