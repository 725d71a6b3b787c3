"""How well the decisions and the score match the outcomes, in each group."""

from typing import Any

import numpy as np

from fair_ssl_pipeline.judging.coded import GroupedDecisions
from fair_ssl_pipeline.report.cohort import Cohort, IntervalEstimate, auc, for_each_group
from fair_ssl_pipeline.report.section import Section, SectionInputs
from fair_ssl_pipeline.report.sections.calibration import calibration_bins


def figures(inputs: SectionInputs) -> dict[str, Any]:
    """Each group's figures. A model's calibration in each group comes with that of all rows."""
    if not inputs.has_outcomes:
        return {}
    everyone, groupings, score = inputs.everyone, inputs.groupings, inputs.score
    if not inputs.is_binary:
        return {"performance": _multiclass_performance(everyone, groupings)}
    entries: dict[str, Any] = {
        "outcome": inputs.outcome if everyone.labeled.rows else None,
        "performance": binary_performance(everyone, groupings, score, bool(inputs.model)),
    }
    if inputs.model and score is not None:
        at = inputs.total.labeled.at
        known = everyone.decisions.take(at)
        entries["calibration"] = calibration_bins(score[at], known.y, known.weight, known.clusters)
    return entries


def _complement(figure: IntervalEstimate | None) -> IntervalEstimate | None:
    if figure is None:
        return None
    return IntervalEstimate(
        value=1 - figure["value"], interval=[1 - end for end in figure["interval"][::-1]]
    )


def _calibration(labeled: Cohort, probability: np.ndarray) -> dict[str, Any] | None:
    """The mean probability beside the share of favourable outcomes, on the same rows."""
    is_good = labeled.decisions.y == 1
    if (observed := labeled.share(is_good)) is None:
        return None
    predicted = np.average(probability[labeled.at], weights=labeled.weights)
    return {
        "predicted": float(predicted),
        "observed": observed,
        "error": labeled.mean(probability - is_good),
    }


def binary_performance(
    everyone: Cohort,
    groupings: list[GroupedDecisions],
    score: np.ndarray | None = None,
    is_probability: bool = False,
) -> list[dict[str, Any]] | None:
    """For two classes. A higher `score` is more favourable. None when no outcome is known."""
    is_selected, is_good = everyone.decisions.decided == 1, everyone.decisions.y == 1
    is_scored = score is not None and not np.isnan(score).any()

    def of_group(cohort: Cohort) -> dict[str, Any]:
        precision = cohort.labeled.where(is_selected).share(is_good)
        found: dict[str, Any] = {
            "labeled_rows": cohort.labeled.rows if cohort.is_shown else None,
            "selected": cohort.share(is_selected),
            "bad_rate": _complement(precision),
            "precision": precision,
            "recall": cohort.with_outcome(1).share(is_selected),
        }
        if score is not None and is_scored:
            found["auc"] = auc(cohort, score)
            if is_probability:
                found["calibration"] = _calibration(cohort.labeled, score)
        return found

    return for_each_group(everyone, groupings, of_group) if everyone.labeled.rows else None


def _multiclass_performance(
    everyone: Cohort, groupings: list[GroupedDecisions]
) -> list[dict[str, Any]] | None:
    """For three or more classes, where no outcome is the favourable one."""
    is_right = everyone.decisions.decided == everyone.decisions.y

    def of_group(cohort: Cohort) -> dict[str, Any]:
        return {
            "labeled_rows": cohort.labeled.rows if cohort.is_shown else None,
            "accuracy": cohort.labeled.share(is_right),
        }

    return for_each_group(everyone, groupings, of_group) if everyone.labeled.rows else None


SECTION = Section("performance", {"performance": set()}, figures)
