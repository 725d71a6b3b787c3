"""The selected model's audit, with everything that its report shows beside the verdict."""

from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.audit import audit
from fair_ssl_pipeline.auditing.of_rows import audit_rows
from fair_ssl_pipeline.auditing.report.sections import calibration_bins
from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.data.rows import Rows
from fair_ssl_pipeline.requirement import Requirement
from fair_ssl_pipeline.workflow.scoring import outcome_codes, score_decisions
from fair_ssl_pipeline.workflow.trained import Trained

# The entry that shows what fairness costs a model with no unconstrained form of its own.
BASELINE = "forest"


def check_audit(test: Rows, requirement: Requirement, reference_group: Any = None) -> None:
    """Refuse settings that do not fit these groups, now and not after the training."""
    table = test.description
    decisions = np.resize([table.favourable, table.unfavourable], len(test))
    audit(decisions, test.s, y_true=test.y, reference_group=reference_group, **requirement.keywords)


def audit_model(
    model: Trained,
    reason: str,
    board: pd.DataFrame,
    validation: Rows,
    test: Rows,
    requirement: Requirement,
    reference_group: Any = None,
) -> AuditResult:
    """Audit a model on the test rows."""
    result = audit_rows(test, model.decide(test), requirement, reference_group)
    labeled = test.take(test.labeled)
    probability = model.probability(labeled) if len(labeled) else np.zeros(0)
    return result.with_sections(
        model={"name": model.name, "reason": reason, "group_aware": model.group_aware},
        table={"target": test.description.target, "rows": "test rows"},
        cost=_cost(model, board, test, requirement),
        tradeoff=_tradeoff(model, validation, test, requirement),
        calibration=calibration_bins(probability, outcome_codes(labeled)),
        leaderboard=board.to_dict("records"),
        warnings=[*test.warnings, *model.warnings],
        provenance={
            "Data fingerprint": test.fingerprint,
            "Split": test.split_rule,
            "Settings": model.settings,
        },
    )


def _cost(
    model: Trained, board: pd.DataFrame, test: Rows, requirement: Requirement
) -> dict[str, Any] | None:
    scored = board.dropna(subset="mcc").set_index("model").to_dict("index")
    if model.name not in scored:
        return None
    if hasattr(model.estimator, "with_tolerance"):
        decisions = model.estimator.with_tolerance(1).predict(**model.inputs(test))
        baseline, free = "the same model", score_decisions(test, decisions, requirement)
    elif BASELINE in scored:
        baseline, free = BASELINE, scored[BASELINE]
    else:
        return None
    shown = ("mcc", "accuracy", "gap")
    return {
        "baseline": baseline,
        "labeled_rows": test.y.count(),
        "model": {name: scored[model.name][name] for name in shown},
        "unconstrained": {name: free[name] for name in shown},
    }


def _tradeoff(
    model: Trained, validation: Rows, test: Rows, requirement: Requirement
) -> dict[str, Any] | None:
    """A reader picks a tolerance from this curve, so it is on validation rows if there are any."""
    if not hasattr(model.estimator, "predict_by_tolerance"):
        return None
    name, rows = ("validation rows", validation) if len(validation) else ("test rows", test)
    points = []
    for tolerance, decisions in model.estimator.predict_by_tolerance(**model.inputs(rows)).items():
        figures = score_decisions(rows, decisions, requirement)
        points.append({"tolerance": tolerance, "gap": figures["gap"], "mcc": figures["mcc"]})
    return {"rows": name, "points": points}
