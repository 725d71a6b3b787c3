"""The node that all four training pipelines share. Each trains the entries that name it."""

import logging
from functools import partial, update_wrapper

from kedro.pipeline import Node

from fair_ssl_pipeline.data.rows import Rows
from fair_ssl_pipeline.pipelines.parameters import Parameters
from fair_ssl_pipeline.workflow.fitting import Completed, fit_model
from fair_ssl_pipeline.workflow.trained import Trained

logger = logging.getLogger(__name__)

# The catalog entry that each training pipeline writes.
MODELS = {
    "train_fair_classifier": "fair_classifier_models",
    "cgl_pseudolabel": "cgl_models",
    "train_fairswirl": "fairswirl_models",
    "baselines": "baseline_models",
}


def train_models(
    pipeline: str,
    parameters: Parameters,
    train: Rows,
    groups: Rows | None = None,
    group_model: Trained | None = None,
) -> list[Trained]:
    """Fit the models that `train` in the parameters chooses for this pipeline."""
    completed = Completed(groups.table["group"], group_model) if groups and group_model else None
    models = []
    for name, entry in parameters.chosen(pipeline).items():
        estimator = parameters.estimator(name, pos_label=train.description.favourable)
        models.append(fit_model(name, entry, estimator, train, completed))
        announce(models[-1])
    return models


def announce(model: Trained) -> None:
    """Log how a fit ended."""
    if model.problem:
        logger.warning("Warning: %s: %s", model.name, model.problem)
    else:
        counts = getattr(model.estimator, "counts_", {})
        filled = f" {describe_counts(counts)}" if counts else ""
        logger.info("Trained %s in %.1f s.%s", model.name, model.seconds, filled)
    for warning in model.warnings:
        logger.warning("Warning: %s: %s", model.name, warning)


def describe_counts(counts: dict[str, int]) -> str:
    """What CGL did with the training rows' groups."""
    parts = [f"{rows:,} {what.replace('_', ' ')}" for what, rows in counts.items() if rows]
    return f"Groups: {', '.join(parts)}."


def training_node(pipeline: str, *, completed_groups: bool = True) -> Node:
    """The node that trains one pipeline's models."""
    inputs = ["parameters", "train_rows"]
    inputs += ["completed_groups", "group_model"] if completed_groups else []
    train = update_wrapper(partial(train_models, pipeline), train_models)
    del train.__wrapped__  # Kedro would check the inputs against the unbound signature.
    return Node(train, inputs, MODELS[pipeline], name=f"fit_{MODELS[pipeline]}")
