from kedro.pipeline import Node, Pipeline

from fair_ssl_pipeline.pipelines.register.nodes import register_model


def create_pipeline() -> Pipeline:
    """From the selected model and its audit to a version, and perhaps a new champion."""
    inputs = ["selected_model", "audit", "table", "validation_rows", "test_rows", "parameters"]
    inputs += ["champion_files", "project_root"]
    # commands/run.py turns `fit_to_serve` into the exit code.
    outputs = ["final_audit", "final_report", "fit_to_serve"]
    return Pipeline([Node(register_model, inputs, outputs, name="register_model")])
