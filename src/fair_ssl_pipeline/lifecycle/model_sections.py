"""Ask a trained model for what the report's sections need of it."""

from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.dataset import Dataset, decision_codes
from fair_ssl_pipeline.judging.of_dataset import sample_of
from fair_ssl_pipeline.lifecycle.evaluation import Evaluation, evaluate_rules
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.report.contents import section_figures
from fair_ssl_pipeline.report.section import ModelInputs, SectionInputs


def model_sections(
    model: Trained, evaluation: Evaluation, unconstrained: np.ndarray | None
) -> dict[str, Any]:
    """What to add to the audit of a model's decisions on held-out rows, none of weight 0.

    `unconstrained` holds the same model's decisions with no constraint, if it has such a form.
    """
    rows, decisions, goal = evaluation.rows, evaluation.decisions, evaluation.goal
    table, is_binary = rows.description, rows.description.pos_label is not None
    codes = None if unconstrained is None else decision_codes(rows, unconstrained)
    shifts = _shifts(model, rows)
    inputs = SectionInputs(
        evaluation.requirement,
        lambda: evaluation.judgement,
        has_outcomes=True,
        score=model.probability(rows) if is_binary else None,
        model=ModelInputs(model.estimator, rows, goal, decisions, codes, shifts, sample_of),
    )
    if not is_binary:
        return section_figures(inputs)
    words = {"favourable": table.favourable, "unfavourable": table.unfavourable}
    return {"outcome": {"column": table.target, **words}, **section_figures(inputs)}


def _shifts(model: Trained, rows: Dataset) -> np.ndarray | dict[str, np.ndarray] | None:
    estimator, labels = model.estimator, rows.description.labels
    if not hasattr(estimator, "shifts") or hasattr(estimator, "points_"):
        return None
    if rows.description.pos_label is not None:
        return model.ask(rows, lambda fit, inputs: fit.shifts(**inputs))
    # Training rows that show only two of the classes give a rule of the other kind.
    if len(estimator.classes_) <= 2:
        return None
    # The rule in use, since a fold's fit may lack a rare class.
    shifts = estimator.shifts(**model.inputs(rows))
    columns = pd.Index(estimator.classes_).get_indexer(pd.Index(labels))
    return {label: shifts[:, at] for label, at in zip(labels, columns, strict=True) if at >= 0}


def tradeoff(
    model: Trained, validation: Dataset, test: Dataset, requirement: Requirement, goal: Goal
) -> dict[str, Any] | None:
    """A reader picks a tolerance from this curve, so it keeps off the test rows if it can.

    Under cross-fitting the verdict has every row anyway, and a tenth of them shows only noise.
    """
    if not hasattr(model.estimator, "predict_by_tolerance"):
        return None
    name, rows = ("validation rows", validation) if len(validation) else ("test rows", test)
    if model.folds:
        name, rows = "rows", test
    in_use, rules = model.estimator.tolerance_, evaluate_rules(model, rows, requirement, goal)
    points: list[dict[str, Any]] = [
        {
            "tolerance": tolerance,
            "in_use": tolerance == in_use,
            "gap": rule.finding.gap.value,
            "interval": [rule.finding.gap.lower, rule.finding.gap.upper],
            "ratio": rule.finding.ratio.value,
            "ratio_interval": [rule.finding.ratio.lower, rule.finding.ratio.upper],
            "mcc": rule.score.mcc,
            "score": rule.shown_objective,
        }
        for tolerance, rule in rules.items()
    ]
    if requirement.max_gap is None and model.settings.get("tolerance") == "auto":
        # A ratio holds that rule, and its tolerance says nothing. So its gap gives it its place.
        own = points.pop(list(rules).index(in_use))
        wider = (at for at, each in enumerate(points) if each["gap"] > own["gap"])
        points.insert(next(wider, len(points) - 1), own | {"tolerance": None})
    return {
        "ratio_in_use": getattr(getattr(model.estimator, "rule_", None), "min_ratio", None),
        "rows": name,
        "labeled_rows": rows.y.count(),
        "objective": goal.objective,
        "points": points,
    }
