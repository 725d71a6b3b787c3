from kedro.pipeline import Node, Pipeline

from fair_ssl_pipeline.pipelines.predict.nodes import score_file


def create_pipeline() -> Pipeline:
    """From the file that `input` names to the one that `output` names."""
    inputs = ["project_root", "parameters"]
    return Pipeline([Node(score_file, inputs, None, name="score_file")])
