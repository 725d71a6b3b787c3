from kedro.pipeline import Pipeline

from fair_ssl_pipeline.pipelines.preprocess import nodes
from fair_ssl_pipeline.pipelines.wiring import namespaced, step


def create_pipeline() -> Pipeline:
    """From `table` to its sides. No training node reads `test_rows` or `hidden_values`."""
    sides = ["train_rows", "validation_rows", "test_rows", "hidden_values"]
    return namespaced(
        "preprocess",
        "data",
        step(nodes.split_rows, {"table": "table"}, sides, ["split"]),
        step(nodes.rows_to_cross, {"table": "table"}, "cross_rows", ["split"]),
        step(nodes.fit_encoder, {"train": "train_rows"}, "encoder"),
    )
