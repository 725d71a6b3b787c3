"""The search for a less discriminatory alternative: every rule that was tried, and why it lost.

All figures are from the validation rows, so that a reader may choose by them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.intervals import MIN_SHOWN
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.lifecycle.evaluation import Evaluation, evaluate_rules, gini, gini_of
from fair_ssl_pipeline.lifecycle.selection import Selection
from fair_ssl_pipeline.lifecycle.trained import Trained

_FIGURES = ("validation_score", "validation_gap", "validation_ratio")
_LATER_FIGURES = ("validation_auc", "validation_bad_rate")
COLUMNS = (
    *("model", "tolerance", "objective", *_FIGURES, "selected", "why_not"),
    *(*_LATER_FIGURES, "without"),
)

Record = dict[str, Any]


def alternatives(
    models: Sequence[Trained],
    selection: Selection,
    validation: Dataset,
    goal: Goal,
    requirement: Requirement,
) -> pd.DataFrame:
    """A row for each model and tolerance, each card without one feature, and the incumbent."""
    winner, records = selection.model and selection.model.name, []
    for model in sorted(models, key=lambda each: each.name != winner):
        standing = selection.standings[model.name]
        lost = standing["note"] or selection.passed_over.get(model.name, "")
        if "validation_score" not in standing:
            records.append({"model": model.name, "why_not": lost})
            continue
        rules = list(_rules(model, validation, goal, requirement))
        in_force = next(each for each in rules if each.pop("is_in_force", False))
        for rule in rules:
            is_chosen = rule is in_force
            why_not = lost if is_chosen else _why_not(model, rule, in_force)
            records.append(
                rule | {"selected": is_chosen and model.name == winner, "why_not": why_not}
            )
    records += _incumbent(validation, goal, requirement)
    table = pd.DataFrame(records, columns=COLUMNS).assign(objective=goal.objective)
    numbers = dict.fromkeys(("tolerance", *_FIGURES, *_LATER_FIGURES), float)
    return table.assign(selected=table["selected"].eq(True)).astype(numbers)


def _rules(model: Trained, rows: Dataset, goal: Goal, requirement: Requirement) -> Iterator[Record]:
    def record(rule: Trained, shown: Evaluation, **more: Any) -> Record:
        ranking = np.nan if rows.description.classes else gini(rule, rows)
        return {"model": model.name, **_figures(shown, ranking), **more}

    in_force = getattr(model.estimator, "tolerance_", None)
    for tolerance, shown in evaluate_rules(model, rows, requirement, goal).items():
        is_in_force = tolerance in (None, in_force)
        rule = model if is_in_force else model.varied(_at("with_tolerance", tolerance))
        yield record(rule, shown, tolerance=tolerance, is_in_force=is_in_force)
    for feature in getattr(model.estimator, "rules_without_", ()):
        rule = model.varied(_at("without", feature))
        shown = evaluate_rules(rule, rows, requirement, goal)[in_force]
        yield record(rule, shown, tolerance=in_force, without=feature)


def _at(method: str, value: Any) -> Callable[[Any], Any]:
    return lambda fit: getattr(fit, method)(value)


def _figures(shown: Evaluation, ranking: float) -> Record:
    figures = {
        "validation_score": shown.shown_objective,
        "validation_gap": shown.finding.gap.value,
        "validation_ratio": shown.finding.ratio.value,
    }
    if shown.rows.description.classes or shown.score.labeled_rows < MIN_SHOWN:
        return figures
    selected = metrics.confusion(shown.counts)[:, 1]
    is_selected = shown.decisions[shown.rows.labeled] == shown.rows.description.favourable
    bad_rate = selected[0] / selected.sum() if is_selected.sum() >= MIN_SHOWN else np.nan
    return figures | {"validation_auc": (ranking + 1) / 2, "validation_bad_rate": bad_rate}


def _incumbent(rows: Dataset, goal: Goal, requirement: Requirement) -> list[Record]:
    table = rows.description
    if rows.incumbent is None or table.classes:
        return []
    rows = rows.take(~np.isnan(rows.incumbent))
    labeled = rows.take(rows.labeled)
    ranking = np.nan if labeled.incumbent is None else gini_of(labeled.incumbent, labeled)
    record = {"model": table.incumbent, "why_not": "the rule in use today"}
    if (approved := rows.incumbent_approved) is None:
        return [record | {"validation_auc": (ranking + 1) / 2}]
    decisions = np.where(approved == 1, table.favourable, table.unfavourable)
    figures = _figures(
        Evaluation(rows, decisions, replace(requirement, blanks="group"), goal), ranking
    )
    if approved[rows.labeled].all():  # Its refusals have no outcomes to be right or wrong by.
        del figures["validation_score"]
    return [record | figures]


def _why_not(model: Trained, rule: Record, chosen: Record) -> str:
    """What another rule of a model trades, against the one in force."""
    if "without" in rule:
        reason = f"leaves out {rule['without']}"
    elif rule["tolerance"] == 1:
        reason = "has no limit on the gap"
    elif model.settings.get("tolerance") != "auto":
        reason = f"models.{model.name}.tolerance is {chosen['tolerance']:g}"
    elif rule["tolerance"] > chosen["tolerance"]:
        reason = "less likely to pass its audit"
    else:
        reason = "tighter than the settings ask for"
    more = 1000 * (rule.get("validation_bad_rate", np.nan) - chosen.get("validation_bad_rate", 0))
    if not abs(more) >= 0.5:
        return reason
    way = "more" if more > 0 else "fewer"
    return f"{reason}; {abs(more):.0f} {way} bad outcomes in every 1,000 that it selects"
