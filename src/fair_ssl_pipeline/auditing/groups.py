"""The observed figures of one sensitive column: each group, each pair, and the gap."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from fair_ssl_pipeline import moved
from fair_ssl_pipeline.auditing.coded import Grouping
from fair_ssl_pipeline.auditing.estimates.evidence import SELECTION, Evidence
from fair_ssl_pipeline.auditing.estimates.observed import observed_rate
from fair_ssl_pipeline.auditing.records import GroupRecord, OtherGap, PairRecord
from fair_ssl_pipeline.intervals import (
    FOUR_FIFTHS,
    RATES,
    Rate,
    gap_of,
    pair_gaps,
    pair_ratios,
    spanning,
)
from fair_ssl_pipeline.metrics import CONSTRAINTS, ratio
from fair_ssl_pipeline.requirement import BASES, Requirement

UNKNOWN_GROUP = "(unknown)"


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


def group_records(
    grouping: Grouping, requirement: Requirement, reference: int | None
) -> list[GroupRecord]:
    """One record for each group, then one for the rows whose group is blank, if there are any."""
    counts, tail = grouping.counts, (1 - requirement.confidence) / 2
    judged = requirement.judged_groups(counts)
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
        shown[name] = rate = observed_rate(grouping, name, requirement.min_group_size)
        add(name, rate.value, *np.where(rate.rows > 0, rate.limits(tail), np.nan))
        behind = Rate.from_counts(counts, name).rows * (rate.rows > 0)
        table[f"{name}_rows"] = [rows or None for rows in behind]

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
    return [cast(GroupRecord, record) for record in records if record["rows"]]


def other_gap_records(grouping: Grouping, requirement: Requirement) -> list[OtherGap]:
    """The observed gaps of the other constraints: meeting one often widens another."""
    constraints = [each for each in CONSTRAINTS if each != requirement.constraint]
    if not grouping.decisions.is_favourable:
        constraints.remove("equal_opportunity")
    judged, size = requirement.judged_groups(grouping.counts), requirement.min_group_size
    records = []
    for other in (replace(requirement, constraint=each) for each in constraints):
        rates = [observed_rate(grouping, name, size).take(judged) for name in other.rate_names]
        gap = gap_of(rates, other.tails([grouping.counts]))
        if not np.isnan(gap.value):
            records.append(
                OtherGap(
                    constraint=other.constraint,
                    verdict=other.gap_verdict(gap),
                    gap=gap.value,
                    interval=[gap.lower, gap.upper],
                )
            )
    return records


def pair_records(evidence: Evidence) -> list[PairRecord]:
    """One record for each pair of judged groups and each judged rate, the widest gap first."""
    requirement, tails = evidence.requirement, evidence.tails
    estimates = [evidence.estimate(name) for name in BASES[evidence.basis]]
    names = [evidence.grouping.groups[at] for at in evidence.groups]
    pairs = np.column_stack(np.triu_indices(len(names), 1))
    records = []
    for rate in requirement.rate_names:
        low, high = estimates[0][rate].extremes
        gaps = np.stack([pair_gaps(each[rate], tails) for each in estimates], axis=1)
        ratios = np.stack([pair_ratios(each[SELECTION], tails) for each in estimates], axis=1)
        for (i, j), of_gap, of_ratio in zip(pairs, gaps, ratios, strict=True):
            higher, lower = (j, i) if high[j] - low[i] > high[i] - low[j] else (i, j)
            gap = spanning(of_gap)
            records.append(
                PairRecord(
                    higher=names[higher],
                    lower=names[lower],
                    rate=rate,
                    verdict=requirement.verdict(gap, spanning(of_ratio)),
                    gap=gap.value,
                    interval=[gap.lower, gap.upper],
                )
            )
    return sorted(records, key=lambda record: -np.nan_to_num(record["gap"], nan=-1))


__getattr__ = moved.forward(__name__)
