"""Outcomes that only an approval reveals: which rows lack them, and what that leaves open."""

from typing import Any

import numpy as np
from scipy.special import bdtr

from fair_ssl_pipeline.core.metrics import ratio
from fair_ssl_pipeline.judging import imputation
from fair_ssl_pipeline.judging.coded import Grouping
from fair_ssl_pipeline.report.cohort import Cohort, for_each_group
from fair_ssl_pipeline.sample import UNKNOWN

LEVEL = 0.01
RARER = 2  # so many times rarer must an outcome be among the declined


def _is_seldom_known(known: np.ndarray, rows: np.ndarray, approved: np.ndarray) -> bool:
    own, others = int(known[rows].sum()), int(known[approved].sum())
    if not (rows.any() and others) or RARER * known[rows].mean() > known[approved].mean():
        return False
    return not own or bdtr(own, own + others, rows.sum() / (rows | approved).sum()) < LEVEL


def declined_rows(
    known: np.ndarray, approved: np.ndarray | None, score: np.ndarray | None = None
) -> np.ndarray:
    """A mask of the rows that an earlier decision or a low score kept from having an outcome.

    `approved` is 1, 0 or NaN. The mask is empty if those rows have outcomes much like the rest.
    """
    found = np.zeros(len(known), dtype=bool)
    if known.all():
        return found
    if approved is not None and _is_seldom_known(known, approved == 0, approved == 1):
        found = approved == 0
    # Outcomes may date from a time when the cutoff was higher.
    if score is not None and known[rest := ~found & ~np.isnan(score)].sum() >= imputation.MIN_KNOWN:
        steps = imputation.propensity_strata(score[rest], known[rest], np.ones(rest.sum()))
        found[rest] = steps == imputation.NO_OVERLAP
    given = approved if approved is not None else score
    if found.any() and given is not None:
        blank = np.isnan(given)
        found = found | (blank & _is_seldom_known(known, blank, ~found & ~blank))
    return found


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


def approved_only_section(
    everyone: Cohort,
    groupings: list[Grouping],
    declined: np.ndarray,
    by: str | None,
    cost_ratio: float | None = None,
) -> dict[str, Any] | None:
    """`by` names the incumbent's column; None means the audited decisions themselves."""
    if not declined.any():
        return None
    total = everyone.for_totals(groupings)
    unseen = total.where(declined & (everyone.decisions.y == UNKNOWN))
    return {
        "by": by,
        "declined_rows": total.where(declined).rows,
        "unseen_rows": unseen.rows,
        "unseen_selected": unseen.where(everyone.decisions.decided == 1).rows,
        "bounds": bounds(total, declined, cost_ratio),
        "columns": for_each_group(everyone, groupings, lambda each: bounds(each, declined)),
    }
