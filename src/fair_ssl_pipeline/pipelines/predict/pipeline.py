from kedro.pipeline import Pipeline

from fair_ssl_pipeline.pipelines.predict import nodes
from fair_ssl_pipeline.pipelines.wiring import namespaced, step


def create_pipeline() -> Pipeline:
    """From `rows_to_score` to `predictions`, by a registered version."""
    inputs = {"source": "rows_to_score", "root": "project_root"}
    uses = ["register", "model", "table", "allow_mismatch"]
    return namespaced("predict", "scoring", step(nodes.score_file, inputs, "predictions", uses))
