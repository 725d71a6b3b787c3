"""Who gains and who loses when a model replaces the rule in use today."""

from dataclasses import replace
from typing import Any

import numpy as np

from fair_ssl_pipeline.judging.coded import GroupedDecisions
from fair_ssl_pipeline.judging.judge import judge
from fair_ssl_pipeline.report.cohort import Cohort, auc, auc_gain, for_each_group
from fair_ssl_pipeline.report.section import Section, SectionInputs


def figures(inputs: SectionInputs) -> dict[str, Any]:
    if not ((model := inputs.model) and inputs.is_binary):
        return {}
    everyone, table, score = inputs.everyone, model.rows.description, model.incumbent_score
    rule, approved = "decisions" if score is None else "cutoff", model.rows.incumbent_approved
    if approved is None and score is not None:
        rule = "as many"
        approved = select_as_many(score, everyone.decisions.decided, everyone.weights)
    if approved is None or not everyone.where(is_given := ~np.isnan(approved)).is_shown:
        return {}
    requirement = inputs.requirement
    if inputs.declined.any():
        # Every row with an outcome was approved, so the incumbent's error rates would all be 100%.
        requirement = replace(requirement, constraint="demographic_parity")
    sample = model.sample_of(model.rows.take(is_given))
    gaps: dict[str, Any] = {"constraint": requirement.constraint}
    for name, decisions in {"before": approved, "now": everyone.decisions.decided}.items():
        found = judge(sample, decisions[is_given].astype(int), requirement).finding
        gaps[name] = {
            key: None if np.isnan(each.value) else {"value": each.value, "interval": each[1:]}
            for key, each in {"gap": found.gap, "ratio": found.ratio}.items()
        }
    entry = {
        "column": table.incumbent,
        "rule": rule,
        "cutoff": table.incumbent_cutoff,
        "gaps": gaps,
    }
    swaps = _swap_sets(everyone, inputs.total, inputs.groupings, approved, score, inputs.score)
    return {"incumbent": entry | swaps}


def select_as_many(score: np.ndarray, selected: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """1, 0 or NaN: a score's decisions at the cutoff that selects most nearly as many."""
    known = ~np.isnan(score)
    rank = np.unique(-score[known], return_inverse=True)[1]
    above = np.append(0, np.bincount(rank, weights[known]).cumsum())
    approved = np.full(len(score), np.nan)
    approved[known] = rank < np.abs(above - weights[known] @ selected[known]).argmin()
    return approved


def _swap_sets(
    everyone: Cohort,
    total: Cohort,
    groupings: list[GroupedDecisions],
    approved: np.ndarray,
    score: np.ndarray | None,
    probability: np.ndarray | None,
) -> dict[str, Any]:
    """Compare on the rows that the incumbent decided. `approved` is 1, 0 or NaN."""
    compared, is_bad = everyone.where(~np.isnan(approved)), everyone.decisions.y == 0
    before, now = approved == 1, everyone.decisions.decided == 1
    moves = {"newly_selected": now & ~before, "newly_declined": before & ~now}

    def of_group(cohort: Cohort) -> dict[str, Any]:
        found: dict[str, Any] = {"before": cohort.share(before), "now": cohort.share(now)}
        for name, mask in moves.items():
            found[name] = cohort.share(mask)
            found[f"{name}_rows"] = cohort.where(mask).rows if cohort.is_shown else None
        return found

    total = total.where(~np.isnan(approved))
    ours = None if probability is None else auc(total, probability)
    theirs = None if score is None else auc(total, score)
    gain = None if score is None or probability is None else auc_gain(total, probability, score)
    return {
        "rows": total.rows,
        "blank_rows": everyone.rows - compared.rows,
        "all": of_group(total),
        "bad_rates": {
            name: total.labeled.where(mask).share(is_bad)
            for name, mask in {"before": before, "now": now, **moves}.items()
        },
        "auc": {"before": theirs, "now": ours, "gain": gain},
        "columns": for_each_group(compared, groupings, of_group),
    }


_KEYS = {"column", "rule", "blank_rows", "all", "bad_rates", "auc", "columns", "gaps"}
SECTION = Section("incumbent", {"incumbent": _KEYS}, figures)
