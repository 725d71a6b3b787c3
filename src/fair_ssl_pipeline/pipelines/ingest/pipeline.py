from kedro.pipeline import Pipeline

from fair_ssl_pipeline.pipelines.ingest import nodes
from fair_ssl_pipeline.pipelines.wiring import REQUIREMENT, namespaced, step


def create_pipeline() -> Pipeline:
    """From the file, the catalog's `raw_table` or a built-in recipe to `table`."""
    inputs = {"source": "raw_table", "root": "project_root"}
    return namespaced(
        "ingest", "data", step(nodes.ingest_table, inputs, "table", [*REQUIREMENT, "split"])
    )
