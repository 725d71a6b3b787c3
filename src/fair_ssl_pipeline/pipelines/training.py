"""The node that all training pipelines share. Each trains the entries that name it."""

import logging
from collections.abc import Mapping
from functools import partial

from kedro.pipeline import Node

from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.encoder import TableEncoder
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.hints import command
from fair_ssl_pipeline.lifecycle.fitting import (
    CompletedGroups,
    can_cross_fit,
    cross_fit,
    expected_audit,
    fit_model,
)
from fair_ssl_pipeline.lifecycle.selection import fit_past_vetoes
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.pipelines.parameters import Parameters
from fair_ssl_pipeline.pipelines.wiring import ESTIMATORS, REQUIREMENT, step
from fair_ssl_pipeline.progress import doing
from fair_ssl_pipeline.sample import typed

logger = logging.getLogger(__name__)

# The catalog entry that each training pipeline writes.
MODELS = {
    "train_scorecard": "scorecard_models",
    "train_fair_classifier": "fair_classifier_models",
    "cgl_pseudolabel": "cgl_models",
    "train_fairswirl": "fairswirl_models",
    "baselines": "baseline_models",
}


def train_models(
    pipeline: str,
    parameters: Parameters,
    train: Dataset,
    groups: Dataset | None = None,
    group_model: Trained | None = None,
    cross: Dataset | None = None,
    validation: Dataset | None = None,
    encoder: TableEncoder | None = None,
) -> list[Trained]:
    """Fit the models that `train` in the parameters chooses for this pipeline."""
    completed = (
        CompletedGroups(typed(groups.table["group"]), group_model)
        if groups and group_model
        else None
    )
    if encoder is not None and encoder.fingerprint_ != train.fingerprint:
        encoder = None  # It is of other rows, so each model fits its own.
    models, requirement = [], parameters.requirement(train)
    for name, entry in parameters.chosen(pipeline).items():
        doing(f"Training {name}")
        estimator = parameters.estimator(name, pos_label=train.description.pos_label)
        audit = expected_audit(train, requirement)
        fit = partial(
            fit_model, name, entry, train=train, completed=completed, audit=audit, encoder=encoder
        )
        if parameters.split.mode == "cross" and name == parameters.selection.preferred:
            if can_cross_fit(estimator):
                rows = all_rows(cross, train)
                fit = partial(cross_fit, name, entry, rows=rows, requirement=requirement)
            else:
                logger.info("%s differs from fit to fit, so only the test rows can judge it.", name)
        models.append(fit_past_vetoes(fit, estimator, validation, requirement))
        is_barred = parameters.selection.explainable_only and not models[-1].gives_reasons
        announce(models[-1], quietly=is_barred)
    return models


def current_models(
    parameters: Parameters, fingerprint: str, stored: Mapping[str, list[Trained]]
) -> tuple[list[Trained], list[str]]:
    """The models for the rows with this fingerprint, and the pipelines that are behind.

    A model that is stale or missing has no estimator, and its problem says what to run.
    """
    models: dict[str, Trained] = {}
    behind = []
    for pipeline in MODELS:
        found = {model.name: model for model in stored.get(pipeline, ())}
        for name in dict.fromkeys([*parameters.chosen(pipeline), *found]):
            if name in parameters.models and parameters.models[name].pipeline != pipeline:
                continue
            model = found.get(name)
            if model is None or model.fingerprint not in (fingerprint, ""):
                state = "not trained" if model is None else "stale: trained on other rows"
                hint = command("kedro run", f"--pipeline {pipeline}")
                model = Trained(name, "", problem=f"{state}; run {hint}")
                behind.append(pipeline)
            models[name] = model
    return list(models.values()), behind


def all_rows(cross: Dataset | None, side: Dataset) -> Dataset:
    """The rows to cross-fit on, which must be from the same split as this side."""
    if cross is None or cross.fingerprint != side.fingerprint:
        raise InputError(
            "{entry} is missing or stale. Run {command} first, with the same --params.",
            command=command("kedro run", "--pipeline preprocess"),
            code="stale_entry",
            entry="cross_rows",
        )
    return cross


def announce(model: Trained, *, quietly: bool = False) -> None:
    """Log how a fit ended. The warnings of a model that is only compared would mislead."""
    if model.problem:
        logger.warning("Warning: %s: %s", model.name, model.problem)
    else:
        counts = getattr(model.estimator, "counts_", {})
        filled = f" {describe_counts(counts)}" if counts else ""
        how = f" on all rows, and without each of {len(model.folds)} folds," if model.folds else ""
        logger.info("Trained %s%s in %.1f s.%s", model.name, how, model.seconds, filled)
    level = logging.DEBUG if quietly else logging.WARNING
    for warning in model.warnings:
        logger.log(level, "Warning: %s: %s", model.name, warning)


def describe_counts(counts: dict[str, int]) -> str:
    """What CGL did with the training rows' groups."""
    parts = [f"{rows:,} {what.replace('_', ' ')}" for what, rows in counts.items() if rows]
    return f"Groups: {', '.join(parts)}."


def training_node(pipeline: str, *, completed_groups: bool = True) -> Node:
    """The node that trains one pipeline's models."""
    inputs = {"train": "train_rows", "cross": "cross_rows"}
    if completed_groups:
        inputs |= {"groups": "completed_groups", "group_model": "group_model", "encoder": "encoder"}
    else:  # The rules that take blank groups as they are can also constrain the intersections.
        inputs["validation"] = "validation_rows"
    uses, output = [*ESTIMATORS, *REQUIREMENT, "split"], MODELS[pipeline]
    return step(train_models, inputs, output, uses, name=f"fit_{output}", pipeline=pipeline)
