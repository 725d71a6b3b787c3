from kedro.pipeline import Node, Pipeline

from fair_ssl_pipeline.pipelines.preprocess.nodes import fit_encoder, rows_to_cross, split_rows


def create_pipeline() -> Pipeline:
    """From `table` to its sides. No training node reads `test_rows` or `hidden_values`."""
    sides = ["train_rows", "validation_rows", "test_rows", "hidden_values"]
    return Pipeline(
        [
            Node(split_rows, ["table", "parameters"], sides, name="split_rows"),
            Node(rows_to_cross, ["table", "parameters"], "cross_rows", name="rows_to_cross"),
            Node(fit_encoder, "train_rows", "encoder", name="fit_encoder"),
        ]
    )
