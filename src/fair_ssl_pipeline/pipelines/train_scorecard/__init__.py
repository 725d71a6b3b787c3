"""Train the scorecard, which takes the blank groups as they are."""

from kedro.pipeline import Pipeline

from fair_ssl_pipeline.pipelines.training import training_node
from fair_ssl_pipeline.pipelines.wiring import namespaced


def create_pipeline() -> Pipeline:
    """Train the entries of `models` that name this pipeline."""
    node = training_node("train_scorecard", completed_groups=False)
    return namespaced("train_scorecard", "training", node)
