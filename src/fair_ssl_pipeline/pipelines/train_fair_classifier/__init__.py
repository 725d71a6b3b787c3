"""Train FairClassifier, which takes the blank groups as they are."""

from kedro.pipeline import Pipeline

from fair_ssl_pipeline.pipelines import train_scorecard
from fair_ssl_pipeline.pipelines.training import training_node
from fair_ssl_pipeline.pipelines.wiring import namespaced


def create_pipeline() -> Pipeline:
    """Train the entries of `models` that name this pipeline, and any scorecard in `train`.

    A script that runs this and `evaluate` must get a model that a new workspace may select.
    """
    own = training_node("train_fair_classifier", completed_groups=False)
    return namespaced("train_fair_classifier", "training", own) + train_scorecard.create_pipeline()
