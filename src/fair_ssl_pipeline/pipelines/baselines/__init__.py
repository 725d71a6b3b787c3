"""Train FairSwiRL's competitors and the reference points."""

from kedro.pipeline import Pipeline

from fair_ssl_pipeline.pipelines.training import training_node
from fair_ssl_pipeline.pipelines.wiring import namespaced


def create_pipeline() -> Pipeline:
    """Train the entries of `models` that name this pipeline."""
    return namespaced("baselines", "training", training_node("baselines"))
