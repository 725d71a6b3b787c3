"""Whether a model reached the selection rate or the recall that was asked of it."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from fair_ssl_pipeline.judging import operating_point
from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report.section import NextStep, Section, SectionInputs
from fair_ssl_pipeline.report.sections.approved_only import bounds
from fair_ssl_pipeline.report.terms import percent


def figures(inputs: SectionInputs) -> dict[str, Any]:
    """The fields of the `Goal`, and what was reached of them."""
    if not (model := inputs.model):
        return {}
    if not inputs.is_binary:
        return {"goal": asdict(model.goal) | {"reached": []}}
    everyone, confidence, reached = inputs.everyone, inputs.requirement.confidence, []
    # Recall among the approved says little of everyone's, so bounds then take its place.
    recall_range = (
        bounds(inputs.total, inputs.declined)["recall"] if inputs.declined.any() else None
    )
    not_aimed_at = operating_point.not_aimed_at(model.estimator, model.goal)
    rows, decisions = model.rows.take(inputs.total.at), model.decisions[inputs.total.at]
    for each in operating_point.reached(rows, decisions, model.goal, confidence):
        is_recall = each.name == "min_recall"
        if is_recall and not everyone.where(everyone.decisions.y == 1).is_shown:
            each = each._replace(value=np.nan, lower=0.0, upper=1.0)
        if is_recall and recall_range:
            each = each._replace(lower=recall_range[0], upper=recall_range[1])
        exact = each._replace(lower=each.value, upper=each.value)
        is_met = each.lower >= each.asked if is_recall else not exact.is_missed
        reached.append(
            {
                "name": each.name,
                "asked": each.asked,
                "value": each.value,
                "interval": [each.lower, each.upper],
                "is_bounded": is_recall and bool(recall_range),
                "status": "missed" if each.is_missed else "met" if is_met else "open",
                "aimed_at": each.name not in not_aimed_at,
            }
        )
    return {"goal": asdict(model.goal) | {"reached": reached}}


def next_steps(audit: AuditRecord) -> Iterator[NextStep]:
    for each in audit["sections"]["goal"]["reached"]:
        if each["status"] != "met":
            what = "recall" if each["name"] == "min_recall" else "selection rate"
            how = "was missed" if each["status"] == "missed" else "is not shown to be met"
            goal = f"a {what} of {percent(each['asked'])}%"
            yield NextStep(f"Do not count on {goal}: that goal {how}.", "goal")


SECTION = Section(
    "goal",
    {"goal": {"objective", "cost_ratio", "reached"}},
    figures,
    next_steps=next_steps,
    is_folded=False,
)
