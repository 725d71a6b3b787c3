"""The selected model's audit, with everything that its report shows beside the verdict."""

from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.audit import audit
from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.auditing.sections import calibration_bins
from fair_ssl_pipeline.data.rows import Rows
from fair_ssl_pipeline.experiments.config import AuditSettings
from fair_ssl_pipeline.experiments.scoring import outcome_codes, score_decisions
from fair_ssl_pipeline.experiments.trained import Trained

# The entry that shows what fairness costs a model with no unconstrained form of its own.
BASELINE = "forest"


def check_audit(test: Rows, settings: AuditSettings) -> None:
    """Refuse settings that do not fit these groups, now and not after the training."""
    audit(np.arange(len(test)) % 2, test.s, **settings.model_dump())


def audit_model(
    model: Trained,
    reason: str,
    board: pd.DataFrame,
    validation: Rows,
    test: Rows,
    settings: AuditSettings,
) -> AuditResult:
    """Audit a model on the test rows."""
    description = test.description
    result = audit(
        model.decide(test),
        test.s,
        y_true=test.y,
        constraint=description.constraint,
        max_gap=description.max_gap,
        pos_label=description.favourable,
        X=test.X,
        **settings.model_dump(),
    )
    labeled = test.take(test.labeled)
    probability = model.probability(labeled) if len(labeled) else np.zeros(0)
    return result.with_sections(
        model={"name": model.name, "reason": reason, "group_aware": model.group_aware},
        table={"target": description.target, "rows": "test rows"},
        cost=_cost(model, board, test, settings),
        tradeoff=_tradeoff(model, validation, test),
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
    model: Trained, board: pd.DataFrame, test: Rows, settings: AuditSettings
) -> dict[str, Any] | None:
    scored = board.dropna(subset="mcc").set_index("model").to_dict("index")
    if model.name not in scored:
        return None
    if hasattr(model.estimator, "with_tolerance"):
        decisions = model.estimator.with_tolerance(1).predict(**model.inputs(test))
        baseline, free = "the same model", score_decisions(test, decisions, settings)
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


def _tradeoff(model: Trained, validation: Rows, test: Rows) -> dict[str, Any] | None:
    """A reader picks a tolerance from this curve, so it is on validation rows if there are any."""
    if not hasattr(model.estimator, "tradeoff"):
        return None
    name, rows = ("validation rows", validation) if len(validation) else ("test rows", test)
    curve = model.estimator.tradeoff(rows.X, rows.y, sensitive_features=rows.s)
    return {"rows": name, "points": curve[["tolerance", "gap", "mcc"]].to_dict("records")}
