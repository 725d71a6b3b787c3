from kedro.pipeline import Pipeline

from fair_ssl_pipeline.pipelines.tune import nodes
from fair_ssl_pipeline.pipelines.wiring import ESTIMATORS, REQUIREMENT, namespaced, step


def create_pipeline() -> Pipeline:
    """From the table to one model's settings. The search is never handed the test rows."""
    sources = {"source": "raw_table", "root": "project_root"}
    rows = {"train": "tuning_train_rows", "validation": "tuning_validation_rows"}
    outputs, uses = (
        ["tuning_trials", "tuned_parameters"],
        [*ESTIMATORS, *REQUIREMENT, "cgl", "tune"],
    )
    return namespaced(
        "tune",
        "research",
        step(nodes.split_for_tuning, sources, list(rows.values()), ["dataset", "table", "split"]),
        step(nodes.search_settings, rows | {"folder": "cell_store"}, outputs, uses),
    )
