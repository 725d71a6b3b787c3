"""The observed figures of one sensitive column: each group, each pair, and the gap."""

from dataclasses import replace
from typing import Any

import numpy as np

from fair_ssl_pipeline.auditing.inputs import Grouping
from fair_ssl_pipeline.intervals import (
    RATES,
    Gap,
    Rate,
    Tails,
    pair_gaps,
)
from fair_ssl_pipeline.metrics import CONSTRAINTS, ratio
from fair_ssl_pipeline.requirement import Requirement

UNKNOWN_GROUP = "(unknown)"
FOUR_FIFTHS = 0.8


def _impact_ratios(selection: Rate, references: np.ndarray, tail: float) -> np.ndarray:
    """(groups, 3): each selection rate over the highest among `references`, with its limits.

    The highest is picked from the same data, so the upper limit is corrected for the pick.
    """
    value = selection.value
    lower = selection.ratio_floor(tail)
    with np.errstate(divide="ignore"):
        upper = 1 / selection.ratio_floor(tail / max(len(references) - 1, 1)).T
    for limit in (lower, upper):
        np.fill_diagonal(limit, 1.0)
    figures = np.column_stack(
        [
            ratio(value, np.fmax.reduce(value[references], initial=0.0)),
            lower[:, references].min(axis=1, initial=np.inf),
            upper[:, references].min(axis=1, initial=np.inf),
        ]
    )
    return np.where(np.isnan(figures[:, :1]), np.nan, figures)


def _four_fifths(value: float, lower: float, upper: float) -> str | None:
    if np.isnan(value):
        return None
    return "below" if upper < FOUR_FIFTHS else "above" if lower >= FOUR_FIFTHS else "unclear"


def group_table(
    grouping: Grouping, settings: Requirement, reference: int | None
) -> list[dict[str, Any]]:
    """One record for each group, then one for the rows whose group is blank, if there are any."""
    counts, tail = grouping.counts, (1 - settings.confidence) / 2
    judged = settings.judged_groups(counts)
    status = np.array(["too small"] * len(grouping.groups) + ["unknown"], dtype=object)
    status[judged] = "judged"
    table: dict[str, Any] = {
        "group": [*grouping.groups, UNKNOWN_GROUP],
        "status": status,
        "rows": counts.sum(axis=(1, 2)),
    }

    def add(name: str, *figures: np.ndarray) -> None:
        table.update(zip((name, f"{name}_lower", f"{name}_upper"), figures, strict=True))

    shown = {}
    for name in RATES:
        shown[name] = rate = Rate.from_counts(counts, name).withheld(settings.min_group_size)
        add(name, rate.value, *np.where(rate.rows > 0, rate.limits(tail), np.nan))
        table[f"{name}_rows"] = [rows or None for rows in rate.rows]

    # In a tiny group, even having an outcome can give a decision away.
    labeled = counts[:, :-1].sum(axis=(1, 2))
    is_shown = shown["selection_rate"].rows > 0
    table["labeled_rows"] = [n if show else None for n, show in zip(labeled, is_shown, strict=True)]

    references = judged if reference is None else np.array([reference])
    ratios = _impact_ratios(shown["selection_rate"], references, tail)
    ratios[(status != "judged") | (not grouping.decisions.is_favourable)] = np.nan
    add("impact_ratio", *ratios.T)
    table["four_fifths"] = [_four_fifths(*figures) for figures in ratios]
    records = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    return [record for record in records if record["rows"]]


def judgement(gap: Gap, max_gap: float) -> dict[str, Any]:
    """A gap as the stored audit holds it."""
    return {"verdict": gap.verdict(max_gap), "gap": gap.value, "interval": [gap.lower, gap.upper]}


def other_gaps(grouping: Grouping, settings: Requirement) -> list[dict[str, Any]]:
    """The measurable gaps of the other constraints: meeting one often widens another."""
    others = [constraint for constraint in CONSTRAINTS if constraint != settings.constraint]
    if not grouping.decisions.is_favourable:
        others.remove("equal_opportunity")
    records = []
    for constraint in others:
        gap = replace(settings, constraint=constraint).gap([grouping.counts])
        if not np.isnan(gap.value):
            records.append({"constraint": constraint, **judgement(gap, settings.max_gap)})
    return records


def pair_table(grouping: Grouping, settings: Requirement, tails: Tails) -> list[dict[str, Any]]:
    """One record for each pair of judged groups and each limited rate, the widest first."""
    judged = settings.judged_groups(grouping.counts)
    rates = settings.rates(grouping.counts, judged)
    pairs = np.column_stack(np.triu_indices(len(judged), 1))
    records = []
    for name, rate in zip(settings.rate_names, rates, strict=True):
        value = rate.value
        for (i, j), gap in zip(pairs, pair_gaps(rate, tails), strict=True):
            higher, lower = judged[[j, i] if value[j] > value[i] else [i, j]]
            pair = {"higher": grouping.groups[higher], "lower": grouping.groups[lower]}
            records.append({**pair, "rate": name, **judgement(Gap(*gap), settings.max_gap)})
    return sorted(records, key=lambda record: -np.nan_to_num(record["gap"], nan=-1))
