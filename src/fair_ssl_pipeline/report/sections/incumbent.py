"""Who gains and who loses when a model replaces the rule in use today."""

from typing import Any

import numpy as np

from fair_ssl_pipeline.judging.coded import Grouping
from fair_ssl_pipeline.report.cohort import Cohort, auc, auc_gain, for_each_group


def as_many(score: np.ndarray, selected: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """1, 0 or NaN: a score's decisions at the cutoff that selects most nearly as many."""
    known = ~np.isnan(score)
    rank = np.unique(-score[known], return_inverse=True)[1]
    above = np.append(0, np.bincount(rank, weights[known]).cumsum())
    approved = np.full(len(score), np.nan)
    approved[known] = rank < np.abs(above - weights[known] @ selected[known]).argmin()
    return approved


def swaps(
    everyone: Cohort,
    groupings: list[Grouping],
    approved: np.ndarray,
    score: np.ndarray | None,
    probability: np.ndarray | None,
) -> dict[str, Any]:
    """Compare on the rows that the incumbent decided. `approved` is 1, 0 or NaN."""
    compared, is_bad = everyone.where(~np.isnan(approved)), everyone.decisions.y == 0
    before, now = approved == 1, everyone.decisions.decided == 1
    moves = {"newly_selected": now & ~before, "newly_declined": before & ~now}

    def figures(cohort: Cohort) -> dict[str, Any]:
        found: dict[str, Any] = {"before": cohort.share(before), "now": cohort.share(now)}
        for name, mask in moves.items():
            found[name] = cohort.share(mask)
            found[f"{name}_rows"] = cohort.where(mask).rows if cohort.is_shown else None
        return found

    total = compared.for_totals(groupings)
    ours = None if probability is None else auc(total, probability)
    theirs = None if score is None else auc(total, score)
    gain = None if score is None or probability is None else auc_gain(total, probability, score)
    return {
        "rows": total.rows,
        "blank_rows": everyone.rows - compared.rows,
        "all": figures(total),
        "bad_rates": {
            name: total.labeled.where(mask).share(is_bad)
            for name, mask in {"before": before, "now": now, **moves}.items()
        },
        "auc": {"before": theirs, "now": ours, "gain": gain},
        "columns": for_each_group(compared, groupings, figures),
    }
