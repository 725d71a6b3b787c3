from kedro.pipeline import Node, Pipeline

from fair_ssl_pipeline.pipelines.evaluate import nodes
from fair_ssl_pipeline.pipelines.training import MODELS


def create_pipeline() -> Pipeline:
    """From the stored models to the leaderboard, the selected model and its audit."""
    return Pipeline(
        [
            Node(
                nodes.gather_models,
                {"parameters": "parameters", "train": "train_rows", **MODELS},
                "models",
                name="gather_models",
            ),
            Node(
                nodes.select_model,
                ["models", "train_rows", "validation_rows", "parameters"],
                "selected_model",
                name="select_model",
            ),
            Node(
                nodes.list_alternatives,
                ["models", "selected_model", "validation_rows", "parameters"],
                "alternatives",
                name="list_alternatives",
            ),
            Node(
                nodes.score_models,
                ["models", "selected_model", "train_rows", "test_rows", "parameters"],
                ["leaderboard", "leaderboard_plot"],
                name="score_models",
            ),
            Node(
                nodes.audit_selected,
                [
                    "selected_model",
                    "leaderboard",
                    "validation_rows",
                    "test_rows",
                    "parameters",
                    "cross_rows",
                    "alternatives",
                    "train_rows",
                ],
                ["audit", "report"],
                name="audit_selected",
            ),
            Node(
                nodes.write_rule,
                ["selected_model", "audit", "test_rows"],
                ["candidate_points", "candidate_sql"],
                name="write_rule",
            ),
        ]
    )
