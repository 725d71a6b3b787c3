"""Every rule that was tried, how it did on the validation rows, and why it was not chosen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.of_rows import judge_rows
from fair_ssl_pipeline.data.outcomes import count_all
from fair_ssl_pipeline.data.rows import Rows
from fair_ssl_pipeline.goal import Goal
from fair_ssl_pipeline.requirement import Requirement
from fair_ssl_pipeline.workflow.scoring import as_shown
from fair_ssl_pipeline.workflow.selection import Selection
from fair_ssl_pipeline.workflow.trained import Trained

_FIGURES = ("validation_score", "validation_gap", "validation_ratio")
COLUMNS = ("model", "tolerance", "objective", *_FIGURES, "selected", "why_not")


def alternatives(
    models: Sequence[Trained],
    selection: Selection,
    validation: Rows,
    goal: Goal,
    requirement: Requirement,
) -> pd.DataFrame:
    """A row for each model, and for each tolerance of a model that holds several rules."""
    # No interval is listed, so no model of the blanks is needed unless it gives the figure.
    if requirement.blanks == "either":
        requirement = replace(requirement, blanks="group")
    winner, records = selection.model and selection.model.name, []
    for model in sorted(models, key=lambda each: each.name != winner):
        standing = selection.standings[model.name]
        lost = standing["note"] or selection.passed_over.get(model.name, "")
        named = {"model": model.name, "objective": goal.objective}
        if "validation_score" not in standing:
            records.append(named | {"selected": False, "why_not": lost})
            continue
        in_force = getattr(model.estimator, "tolerance_", None)
        for tolerance, decisions in _rules(model, validation).items():
            is_in_force = tolerance in (None, in_force)
            found = judge_rows(validation, decisions, requirement)
            value = as_shown(goal, goal.value(count_all(validation, decisions)))
            records.append(
                named
                | dict(zip(_FIGURES, (value, found.gap.value, found.ratio.value), strict=True))
                | {"tolerance": tolerance, "selected": is_in_force and model.name == winner}
                | {"why_not": lost if is_in_force else _other_tolerance(model, tolerance)}
            )
    numbers = dict.fromkeys(("tolerance", *_FIGURES), float)
    return pd.DataFrame(records, columns=COLUMNS).astype(numbers)


def _rules(model: Trained, rows: Rows) -> dict[Any, np.ndarray]:
    """The decisions at each tolerance that the model and all of its folds hold."""
    nothing = np.zeros(0, object)
    if not hasattr(model.estimator, "predict_by_tolerance"):
        return {None: model.decide(rows) if len(rows) else nothing}
    in_force, fits = model.estimator.tolerance_, (model.estimator, *model.folds)
    others = set.intersection(*(set(fit.tolerances_) for fit in fits)) - {in_force}
    tolerances = sorted({in_force, *others})
    if not len(rows):
        return dict.fromkeys(tolerances, nothing)

    def decide(fit: Any, inputs: dict[str, Any]) -> np.ndarray:
        # Under "auto" each fold picks its own, and that is the rule which was judged.
        said = fit.predict_by_tolerance(**inputs)
        return np.column_stack([said[fit.tolerance_ if t == in_force else t] for t in tolerances])

    return dict(zip(tolerances, model.ask(rows, decide).T, strict=True))


def _other_tolerance(model: Trained, tolerance: float) -> str:
    in_force = model.estimator.tolerance_
    if tolerance == 1:
        return "has no limit on the gap"
    if model.settings.get("tolerance") != "auto":
        return f"models.{model.name}.tolerance is {in_force:g}"
    return "not the rule that tolerance: auto picked on the training rows"
