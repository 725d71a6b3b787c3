"""Outcomes that only an approval reveals: which rows lack them, and what that leaves open."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fair_ssl_pipeline.core.metrics import ratio
from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report.cohort import Cohort, for_each_group
from fair_ssl_pipeline.report.section import NextStep, Section, SectionInputs
from fair_ssl_pipeline.report.settling import needs_outcomes
from fair_ssl_pipeline.sample import UNKNOWN


def _favourable_weight(cohort: Cohort, declined: np.ndarray) -> np.ndarray:
    """The least and the most of these rows' weight that can have the favourable outcome.

    Among the approved, known outcomes stand for blank ones, within their interval. Among the
    declined, a known outcome stands for itself alone.
    """
    y, approved, others = cohort.decisions.y, cohort.where(~declined), cohort.where(declined)
    seen = approved.labeled.share(y == 1)
    shares = np.array(seen["interval"] if seen else [0.0, 1.0])
    own = y[others.at]
    return approved.weights.sum() * shares + [
        others.weights @ (own == 1),
        others.weights @ (own != 0),
    ]


def bounds(cohort: Cohort, declined: np.ndarray, cost_ratio: float | None = None) -> dict[str, Any]:
    """The range of each figure over all of these rows, whatever the declined would have done."""
    is_selected = cohort.decisions.decided == 1
    selected, total = cohort.where(is_selected), cohort.weights.sum()
    found = _favourable_weight(selected, declined)
    missed = _favourable_weight(cohort.where(~is_selected), declined)
    wrong = selected.weights.sum() - found[::-1]
    recall = ratio(found, found + missed[::-1])
    ranges = {
        "wrongly_selected": wrong / total,
        "missed": missed / total,
        "bad_rate": ratio(wrong, selected.weights.sum()),
        "recall": np.where(np.isnan(recall), [0.0, 1.0], recall),
    }
    if cost_ratio is not None:
        ranges["cost"] = (cost_ratio * wrong + missed) / total
    is_shown = dict.fromkeys(ranges, cohort.is_shown) | {"bad_rate": selected.is_shown}
    return {
        name: each.clip(0).tolist() if is_shown[name] else None for name, each in ranges.items()
    }


def figures(inputs: SectionInputs) -> dict[str, Any]:
    if not (inputs.has_outcomes and inputs.is_binary and inputs.declined.any()):
        return {}
    everyone, total, declined, model = inputs.everyone, inputs.total, inputs.declined, inputs.model
    unseen = total.where(declined & (everyone.decisions.y == UNKNOWN))
    entry = {
        # The incumbent's column. None means the audited decisions themselves.
        "by": model.rows.description.incumbent if model else None,
        "declined_rows": total.where(declined).rows,
        "unseen_rows": unseen.rows,
        "unseen_selected": unseen.where(everyone.decisions.decided == 1).rows,
        "bounds": bounds(total, declined, model.goal.cost_ratio if model else None),
        "columns": for_each_group(everyone, inputs.groupings, lambda each: bounds(each, declined)),
    }
    return {"approved_only": entry}


def next_steps(audit: AuditRecord) -> Iterator[NextStep]:
    by = "today's rule" if audit["sections"]["approved_only"]["by"] else "these decisions"
    # On any other basis, the verdict takes the declined at their worst case.
    too = ", and this verdict," if needs_outcomes(audit) and audit["basis"] == "observed" else ""
    said = f"Read the error rates{too} with care: they leave out the people whom {by} declined."
    yield NextStep(said, "approved")


_KEYS = {"by", "declined_rows", "unseen_rows", "unseen_selected", "bounds", "columns"}
SECTION = Section("approved_only", {"approved_only": _KEYS}, figures, next_steps=next_steps)
