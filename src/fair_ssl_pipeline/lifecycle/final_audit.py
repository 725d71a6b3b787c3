"""The selected model's audit, with everything that its report shows beside the verdict."""

from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.audit import audit_of, check_auditable
from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.intervals import MIN_SHOWN
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.protected import is_age
from fair_ssl_pipeline.lifecycle.evaluation import (
    DEFAULT_GOAL,
    Evaluation,
    audited_rows,
    evaluate,
    gini,
    without_verdict,
)
from fair_ssl_pipeline.lifecycle.model_sections import model_sections, tradeoff
from fair_ssl_pipeline.lifecycle.scoring import score_decisions
from fair_ssl_pipeline.lifecycle.trained import Trained

# The entry that shows what fairness costs a model with no unconstrained form of its own.
BASELINE = "forest"


def check_audit(test: Dataset, requirement: Requirement, reference_group: Any = None) -> None:
    """Refuse settings that do not fit these groups, now and not after the training."""
    table = test.description
    decisions = np.resize(table.labels[::-1], len(test))
    check_auditable(Evaluation(test, decisions, requirement).judgement, reference_group)


def audit_model(
    model: Trained,
    reason: str,
    board: pd.DataFrame,
    validation: Dataset,
    test: Dataset,
    requirement: Requirement,
    reference_group: Any = None,
    goal: Goal = DEFAULT_GOAL,
    alternatives: pd.DataFrame | None = None,
    **sections: Any,
) -> AuditResult:
    """Audit a model on the test rows, which for a cross-fitted one are all rows.

    `alternatives` holds the rows of alternatives.csv, and `sections` any further entries.
    """
    left_out = test.y.count() - test.as_evidence().y.count()
    validation, test = audited_rows(validation), audited_rows(test)
    evaluation, unconstrained = evaluate(model, test, requirement, goal), None
    if hasattr(model.estimator, "with_tolerance"):
        unconstrained = model.ask(test, lambda fit, inputs: fit.with_tolerance(1).predict(**inputs))
    is_auto = model.settings.get("tolerance") == "auto" and requirement.max_gap is not None
    dates = test.split_rule.get("dates")
    result = audit_of(evaluation.judgement, reference_group).with_sections(
        model={"name": model.name, "reason": reason, "group_aware": model.group_aware},
        table={
            "target": test.description.target,
            "rows": "rows" if model.folds else "test rows",
            "outcomes_left_out": left_out,
            "validation_rows": len(validation),
        },
        dates=dates and {"column": test.description.time, **dates},
        procedure=_procedure(model, evaluation),
        fitted_to_probabilities=evaluation.is_fitted_to_probabilities or None,
        cost=_cost(evaluation, unconstrained, board),
        gini=_gini(model, test),
        age=list(filter(is_age, getattr(model.estimator, "used_features_", test.X))) or None,
        tradeoff=tradeoff(model, validation, test, requirement, goal),
        leaderboard=board.to_dict("records"),
        alternatives=None if alternatives is None else alternatives.to_dict("records"),
        warnings=[*test.warnings, *model.warnings],
        provenance={
            "Data fingerprint": test.fingerprint,
            "Split": test.split_rule,
            "Settings": model.settings,
            **({"Tolerance chosen": round(model.estimator.tolerance_, 4)} if is_auto else {}),
        },
    )
    shown = model_sections(model, evaluation, unconstrained)
    return result.with_sections(**shown).with_sections(**sections)


def _procedure(model: Trained, evaluation: Evaluation) -> dict[str, Any] | None:
    if not model.folds:
        return None
    procedure = {"folds": len(model.folds), "steady": evaluation.is_steady}
    if evaluation.judgement.is_pass_withheld and not evaluation.is_steady:
        procedure["pass_withheld"] = True
    return procedure


def _gini(model: Trained, test: Dataset) -> dict[str, float] | None:
    """How well the rule ranks, beside the same model with no constraint."""
    if not hasattr(model.estimator, "with_tolerance") or test.description.classes:
        return None
    free = gini(model.varied(lambda fit: fit.with_tolerance(1)), test)
    if np.isnan(free) or test.y.value_counts().min() < MIN_SHOWN:
        return None
    return {"model": gini(model, test), "unconstrained": free}


def _cost(
    evaluation: Evaluation, unconstrained: np.ndarray | None, board: pd.DataFrame
) -> dict[str, Any] | None:
    """What fairness costs, beside the same model with no constraint or else the baseline."""
    test = evaluation.rows
    if not test.labeled.any():
        return None
    scored = board.dropna(subset="mcc").set_index("model").to_dict("index")
    if unconstrained is not None:
        baseline, figures = (
            "the same model",
            score_decisions(test, unconstrained, without_verdict(evaluation.requirement)),
        )
    elif BASELINE in scored:
        baseline, figures = BASELINE, scored[BASELINE]
    else:
        return None
    counts, gap = evaluation.counts, evaluation.finding.gap.value
    return {
        "baseline": baseline,
        "labeled_rows": test.y.count(),
        "model": {"mcc": metrics.mcc(counts), "accuracy": metrics.accuracy(counts), "gap": gap},
        "unconstrained": {name: figures[name] for name in ("mcc", "accuracy", "gap")},
    }
