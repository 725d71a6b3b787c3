from kedro.pipeline import Node, Pipeline

from fair_ssl_pipeline.pipelines.ingest.nodes import ingest_table


def create_pipeline() -> Pipeline:
    """From the file, the catalog's `raw_table` or a built-in recipe to `table`."""
    return Pipeline([Node(ingest_table, ["raw_table", "parameters"], "table", name="ingest_table")])
