from kedro.pipeline import Node, Pipeline

from fair_ssl_pipeline.pipelines.cgl_pseudolabel.nodes import complete_group_column, plot_confidence
from fair_ssl_pipeline.pipelines.training import training_node


def create_pipeline() -> Pipeline:
    """From `train_rows` to one completed group column, which the later pipelines share."""
    return Pipeline(
        [
            Node(
                complete_group_column,
                ["train_rows", "parameters"],
                ["completed_groups", "group_model", "group_figures"],
                name="complete_group_column",
            ),
            Node(plot_confidence, "group_model", "confidence_plot", name="plot_confidence"),
            training_node("cgl_pseudolabel"),
        ]
    )
