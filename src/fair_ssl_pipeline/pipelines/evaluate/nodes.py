import logging
from dataclasses import replace
from textwrap import fill

import pandas as pd

from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.errors import InputError, NoModelError
from fair_ssl_pipeline.hints import command
from fair_ssl_pipeline.lifecycle.alternatives import alternatives
from fair_ssl_pipeline.lifecycle.final_audit import audit_model
from fair_ssl_pipeline.lifecycle.labeling.suggesting import labeling_section
from fair_ssl_pipeline.lifecycle.leaderboard import leaderboard, legend, short_table
from fair_ssl_pipeline.lifecycle.registry import CANDIDATE_HEADING, scorecard_files
from fair_ssl_pipeline.lifecycle.selection import Selection, select
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.pipelines.hooks.run_log import run_provenance
from fair_ssl_pipeline.pipelines.parameters import Parameters
from fair_ssl_pipeline.pipelines.training import all_rows, current_models
from fair_ssl_pipeline.report.brief import for_terminal
from fair_ssl_pipeline.report.chart import Chart
from fair_ssl_pipeline.report.sections.leaderboard import leaderboard_chart

logger = logging.getLogger(__name__)

_TAKE_BLANK_GROUPS = {"train_fair_classifier", "train_scorecard"}


def gather_models(parameters: Parameters, train: Dataset, **stored: list[Trained]) -> list[Trained]:
    """Every stored model, by pipeline. One that is stale or missing says what to run."""
    models, behind = current_models(parameters, train.fingerprint, stored)
    if behind and not any(model.fingerprint for model in models):
        needed = ["cgl_pseudolabel"] if set(behind) - _TAKE_BLANK_GROUPS else []
        raise InputError(
            "No model was trained on the current rows. Run {command} first.",
            code="no_current_models",
            pipelines=(names := ",".join(dict.fromkeys(needed + behind))),
            command=command("kedro run", f"--pipelines {names}"),
        )
    return [_with_old_settings_noted(model, train, parameters) for model in models]


def _with_old_settings_noted(model: Trained, train: Dataset, parameters: Parameters) -> Trained:
    """A stored model's figures are right under any settings, but they may ask for another."""
    if model.problem or not (changed := parameters.changed_since(model, train)):
        return model
    hint = command("kedro run", f"--pipeline {parameters.models[model.name].pipeline}")
    warning = (
        f"{model.name} was trained under another {' and '.join(changed)}. To train it for "
        f"today's, run {hint}."
    )
    logger.warning("Warning: %s", warning)
    return replace(model, warnings=[*model.warnings, warning])


def select_model(
    models: list[Trained], train: Dataset, validation: Dataset, parameters: Parameters
) -> Selection:
    """Choose on the validation rows."""
    chosen = select(models, train, validation, parameters.selection, parameters.requirement(train))
    return replace(chosen, basis=parameters.selection_basis(models))


def list_alternatives(
    models: list[Trained], selection: Selection, validation: Dataset, parameters: Parameters
) -> pd.DataFrame:
    """Every model and tolerance on the validation rows, and why it was not chosen."""
    goal, requirement = parameters.selection.goal, parameters.requirement(validation)
    return alternatives(models, selection, validation, goal, requirement)


def write_rule(selection: Selection, audit: AuditResult, test: Dataset) -> tuple[pd.DataFrame, str]:
    """The selected scorecard as a table and as a query. Any other model leaves both empty.

    It waits for the audit, so that a run which fails leaves the old rule beside the old report.
    """
    estimator = selection.model.estimator if selection.model else None
    return scorecard_files(estimator, test.description, CANDIDATE_HEADING)


def score_models(
    models: list[Trained],
    selection: Selection,
    train: Dataset,
    test: Dataset,
    parameters: Parameters,
    cross: Dataset | None = None,
) -> tuple[pd.DataFrame, Chart]:
    """Score on the test rows, show the leaderboard, and plot MCC against the gap."""
    limit, goal = parameters.requirement(test), parameters.selection.goal
    audited = all_rows(cross, test) if selection.model and selection.model.folds else None
    board = leaderboard(models, selection, train, test, limit, parameters.seed, goal, audited)
    but = ". The selected model's gap is on all rows" if audited else ""
    has_dash = (board["gap"].isna() & board["mcc"].notna()).any()
    dash = "\nA dash stands for a figure that too few test rows bear on." if has_dash else ""
    logger.info(
        f"\nLeaderboard, on {len(test):,} test rows ({test.y.count():,} labeled){but}:\n"
        f"{short_table(board, goal)}\n{legend(limit, goal)}{dash}\n\n"
        f"{fill(selection.reason, 100)}\n"
    )
    records = board.to_dict("records")
    return board, leaderboard_chart(records, limit.constraint, limit.max_gap)


def audit_selected(
    selection: Selection,
    board: pd.DataFrame,
    validation: Dataset,
    test: Dataset,
    parameters: Parameters,
    cross: Dataset | None = None,
    tried: pd.DataFrame | None = None,
    train: Dataset | None = None,
) -> tuple[AuditResult, AuditResult]:
    """Audit the selected model, for audit.json and for report.html."""
    if selection.model is None:
        raise NoModelError(
            "There is no model to audit or serve. Any earlier report is unchanged.",
            code="no_eligible_model",
        )
    if selection.model.folds:
        test = all_rows(cross, test)
    result = audit_model(
        selection.model,
        selection.reason,
        board,
        validation,
        test,
        parameters.requirement(test),
        parameters.audit.reference_group,
        parameters.selection.goal,
        tried,
        labeling=labeling_section(train) if train else None,
    )
    result = result.with_sections(provenance=run_provenance())
    logger.info("%s\n", for_terminal(result.to_dict()))
    return result, result
