"""How well the decisions and the score match the outcomes, in each group."""

from typing import Any

import numpy as np

from fair_ssl_pipeline.judging.coded import Grouping
from fair_ssl_pipeline.report.cohort import Cohort, IntervalEstimate, auc, for_each_group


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


def performance_section(
    everyone: Cohort,
    groupings: list[Grouping],
    score: np.ndarray | None = None,
    is_probability: bool = False,
) -> list[dict[str, Any]] | None:
    """For two classes. A higher `score` is more favourable. None when no outcome is known."""
    is_selected, is_good = everyone.decisions.decided == 1, everyone.decisions.y == 1
    is_scored = score is not None and not np.isnan(score).any()

    def figures(cohort: Cohort) -> dict[str, Any]:
        precision = cohort.labeled.where(is_selected).share(is_good)
        found: dict[str, Any] = {
            "labeled_rows": cohort.labeled.rows if cohort.is_shown else None,
            "selected": cohort.share(is_selected),
            "bad_rate": _complement(precision),
            "precision": precision,
            "recall": cohort.where(is_good).share(is_selected),
        }
        if score is not None and is_scored:
            found["auc"] = auc(cohort, score)
            if is_probability:
                found["calibration"] = _calibration(cohort.labeled, score)
        return found

    return for_each_group(everyone, groupings, figures) if everyone.labeled.rows else None


def accuracy_section(everyone: Cohort, groupings: list[Grouping]) -> list[dict[str, Any]] | None:
    """The same section for three or more classes, where no outcome is the favourable one."""
    is_right = everyone.decisions.decided == everyone.decisions.y

    def figures(cohort: Cohort) -> dict[str, Any]:
        return {
            "labeled_rows": cohort.labeled.rows if cohort.is_shown else None,
            "accuracy": cohort.labeled.share(is_right),
        }

    return for_each_group(everyone, groupings, figures) if everyone.labeled.rows else None
