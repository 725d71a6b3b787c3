from kedro.pipeline import Pipeline

from fair_ssl_pipeline.pipelines.evaluate import nodes
from fair_ssl_pipeline.pipelines.training import MODELS
from fair_ssl_pipeline.pipelines.wiring import ESTIMATORS, REQUIREMENT, namespaced, step


def create_pipeline() -> Pipeline:
    """From the stored models to the leaderboard, the selected model and its audit."""
    train, validation, test = ({side: f"{side}_rows"} for side in ("train", "validation", "test"))
    models, selection = {"models": "models"}, {"selection": "selected_model"}
    judged = [*REQUIREMENT, "selection", "models"]
    beside = {"board": "leaderboard", "cross": "cross_rows", "tried": "alternatives"}
    return namespaced(
        "evaluate",
        "evaluation",
        step(nodes.gather_models, train | MODELS, "models", [*ESTIMATORS, "cgl"]),
        step(nodes.select_model, models | train | validation, "selected_model", judged),
        step(nodes.list_alternatives, models | selection | validation, "alternatives", judged),
        step(
            nodes.score_models,
            models | selection | train | test | {"cross": "cross_rows"},
            ["leaderboard", "leaderboard_plot"],
            [*judged, "seed"],
        ),
        step(
            nodes.audit_selected,
            selection | validation | test | train | beside,
            ["audit", "report"],
            judged,
        ),
        step(
            nodes.write_rule,
            selection | {"audit": "audit"} | test,
            ["candidate_points", "candidate_sql"],
        ),
    )
