from kedro.pipeline import Pipeline

from fair_ssl_pipeline.pipelines.register import nodes
from fair_ssl_pipeline.pipelines.wiring import ESTIMATORS, REQUIREMENT, namespaced, step


def create_pipeline() -> Pipeline:
    """From the selected model and its audit to a version, and perhaps a new champion."""
    inputs = {
        "selection": "selected_model",
        "audit": "audit",
        "table": "table",
        "validation": "validation_rows",
        "test": "test_rows",
        "files": "champion_files",
        "root": "project_root",
    }
    # commands/run.py turns `fit_to_serve` into the exit code.
    outputs = ["final_audit", "final_report", "fit_to_serve"]
    uses = [*REQUIREMENT, *ESTIMATORS, "cgl", "register"]
    return namespaced("register", "registry", step(nodes.register_model, inputs, outputs, uses))
