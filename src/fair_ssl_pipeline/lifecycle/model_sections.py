"""Ask a trained model for what the report's sections need of it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.dataset import Dataset, decision_codes
from fair_ssl_pipeline.judging.of_dataset import sample_of
from fair_ssl_pipeline.lifecycle.evaluation import Evaluation
from fair_ssl_pipeline.lifecycle.scoring import score_decisions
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
    fits, in_use = model.folds or [model.estimator], model.estimator.tolerance_
    tolerances = sorted(set.intersection(*(set(fit.tolerances_) for fit in fits)) | {in_use})

    def decide(fit: Any, inputs: dict[str, Any]) -> np.ndarray:
        by_tolerance = fit.predict_by_tolerance(**inputs)
        # Under "auto", each fold's fit chose a tolerance of its own.
        by_tolerance[in_use] = by_tolerance[fit.tolerance_]
        return np.column_stack([by_tolerance[tolerance] for tolerance in tolerances])

    # A model of the blanks for each point would take as long as so many audits.
    observed = (
        requirement if requirement.blanks == "features" else replace(requirement, blanks="group")
    )
    points = []
    for tolerance, decisions in zip(tolerances, model.ask(rows, decide).T, strict=True):
        figures = score_decisions(rows, decisions, observed)
        points.append(
            {
                "tolerance": tolerance,
                "in_use": tolerance == in_use,
                "gap": figures["gap"],
                "interval": [figures["gap_lower"], figures["gap_upper"]],
                "ratio": figures["ratio"],
                "ratio_interval": [figures["ratio_lower"], figures["ratio_upper"]],
                "mcc": figures["mcc"],
                "score": Evaluation(rows, decisions, observed, goal).shown_objective,
            }
        )
    if requirement.max_gap is None and model.settings.get("tolerance") == "auto":
        # A ratio holds that rule, and its tolerance says nothing. So its gap gives it its place.
        own = points.pop(tolerances.index(in_use))
        wider = (at for at, each in enumerate(points) if each["gap"] > own["gap"])
        points.insert(next(wider, len(points) - 1), own | {"tolerance": None})
    return {
        "ratio_in_use": getattr(getattr(model.estimator, "rule_", None), "min_ratio", None),
        "rows": name,
        "labeled_rows": rows.y.count(),
        "objective": goal.objective,
        "points": points,
    }
