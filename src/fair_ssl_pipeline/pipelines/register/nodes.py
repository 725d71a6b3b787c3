import logging
from pathlib import Path

from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.core.goal import OPERATING_POINT
from fair_ssl_pipeline.data.barred import barred_columns
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import LIMIT_FIELDS
from fair_ssl_pipeline.errors import InputError, NoModelError
from fair_ssl_pipeline.hints import command
from fair_ssl_pipeline.lifecycle.config import Limit
from fair_ssl_pipeline.lifecycle.holdout import HoldoutEvaluator
from fair_ssl_pipeline.lifecycle.promotion import Registration, register
from fair_ssl_pipeline.lifecycle.registry import ChampionFiles
from fair_ssl_pipeline.lifecycle.selection import Selection
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.pipelines.parameters import Parameters
from fair_ssl_pipeline.workspaces.defaults import describes_a_table

logger = logging.getLogger(__name__)

_FOREIGN = (
    "The model is not registered: it was trained on a built-in table, and this workspace's "
    "registry is for its own table."
)
# The audit and the gate hold a model to today's values of these, whichever it was trained for.
_AIMS = (*LIMIT_FIELDS, "intersections", "min_group_size", "objective", *OPERATING_POINT)


def register_model(
    selection: Selection,
    audit: AuditResult,
    table: Dataset,
    validation: Dataset,
    test: Dataset,
    parameters: Parameters,
    files: ChampionFiles,
    root: Path,
) -> tuple[AuditResult, AuditResult, bool]:
    """Put the selected model to the gate, and add the decision to its audit and report."""
    model = selection.model
    if model is None:
        raise NoModelError(selection.reason, code="no_eligible_model")
    if parameters.uses_built_in and describes_a_table(root):
        gate = {"promoted": False, "version": None, "reason": _FOREIGN}
        return _conclude(
            audit, Registration({"gate": gate}, parameters.gate.accepts(audit.verdict))
        )
    _require_todays_model(model, table, parameters)
    described = Limit.of(parameters.table).applied_to(table.description)
    asked, requirement = parameters.selection, parameters.requirement(table)
    barred = () if parameters.uses_built_in else list(barred_columns(table))
    holdout = HoldoutEvaluator(
        table, validation, test, requirement, asked.goal, asked.explainable_only, barred
    )
    outcome = register(
        model, described, audit.verdict, holdout, parameters.gate, files, audit.assumption
    )
    return _conclude(audit, outcome)


def _require_todays_model(model: Trained, table: Dataset, parameters: Parameters) -> None:
    if changed := [name for name in parameters.changed_since(model, table) if name not in _AIMS]:
        steps = ["cgl_pseudolabel"] if "completed_by" in model.settings else []
        steps += [parameters.models[model.name].pipeline, "evaluate"]
        raise InputError(
            "The selected model, {model}, is stale: it was trained under another {changed}. "
            "Nothing was registered. Run {command} first, with the same --params.",
            code="stale_model",
            model=model.name,
            changed=" and ".join(changed),
            pipelines=(names := ",".join(dict.fromkeys(steps))),
            command=command("kedro run", f"--pipelines {names}"),
        )


def _conclude(audit: AuditResult, outcome: Registration) -> tuple[AuditResult, AuditResult, bool]:
    logger.info(outcome.sections["gate"]["reason"])
    if not outcome.fit_to_serve:
        logger.warning("No model is fit to serve. The report says why.")
    final = audit.with_sections(**outcome.sections)
    return final, final, outcome.fit_to_serve
