from kedro.pipeline import Pipeline

from fair_ssl_pipeline.pipelines.cgl_pseudolabel import nodes
from fair_ssl_pipeline.pipelines.training import training_node
from fair_ssl_pipeline.pipelines.wiring import ESTIMATORS, namespaced, step


def create_pipeline() -> Pipeline:
    """From `train_rows` to one completed group column, which the later pipelines share."""
    outputs = ["completed_groups", "group_model", "group_figures"]
    return namespaced(
        "cgl_pseudolabel",
        "training",
        step(nodes.complete_group_column, {"train": "train_rows"}, outputs, [*ESTIMATORS, "cgl"]),
        step(nodes.plot_confidence, {"group_model": "group_model"}, "confidence_plot"),
        training_node("cgl_pseudolabel"),
    )
