"""About how many more rows would settle an inconclusive audit."""

from bisect import bisect_left
from typing import Any

import numpy as np

from fair_ssl_pipeline.auditing.inputs import Grouping
from fair_ssl_pipeline.intervals import Rate, Tails, gap_of
from fair_ssl_pipeline.requirement import Requirement

# Two significant digits, up to a billion: the estimate deserves no more.
ROUND_NUMBERS = [*range(1, 10), *(n * 10**power for power in range(8) for n in range(10, 100))]


def _grown(rate: Rate, added: np.ndarray, equal: bool) -> Rate:
    """The rates on more rows. A group with no rate yet is taken to be like the others."""
    pooled = (rate.hits.sum() + 0.5) / (rate.rows.sum() + 1)
    value = pooled if equal else np.nan_to_num(rate.value, nan=pooled)
    return Rate(value * (rate.rows + added), rate.rows + added)


def rows_needed(grouping: Grouping, settings: Requirement, tails: Tails) -> dict[str, Any]:
    """Add rows, in today's mix of groups and at today's rates, until there is a verdict.

    `rows` is None when no number would do: a lone group, or a gap that sits on the limit.
    On few rows the observed gap is mostly noise, so where it points to a fail although the rates
    may be equal, `rows_if_equal` gives the rows that equal rates would need to pass.
    """
    counts, sizes = grouping.counts, grouping.counts[:-1].sum(axis=(1, 2))
    if len(sizes) < 2:
        kind = f"rows from at least two groups of {grouping.name}"
        return {"rows": None, "kind": kind, "toward": None, "rows_if_equal": None, "scarcest": None}
    groups = settings.judged_groups(counts)
    if len(groups) < 2:
        groups = np.argsort(-sizes, kind="stable")[:2]
    share = sizes[groups] / sizes.sum()
    rates = settings.rates(counts, groups)
    if settings.needs_outcome:
        kind = f"rows where both {grouping.name} and the outcome are known"
        labeled = counts[groups, :-1].sum(axis=(1, 2))
        per_row = [share * (rate.rows + 1) / (labeled + 2) for rate in rates]
    else:
        kind = f"rows where {grouping.name} is known (they need no outcome)"
        per_row = [share]

    def verdict(more: int, equal: bool) -> str:
        if (sizes[groups] + more * share < settings.min_group_size).any():
            return "inconclusive"
        grown = [_grown(rate, more * new, equal) for rate, new in zip(rates, per_row, strict=True)]
        return settings.verdict(gap_of(grown, tails))

    def enough(equal: bool) -> int | None:
        at = bisect_left(ROUND_NUMBERS, True, key=lambda n: verdict(n, equal) != "inconclusive")
        return ROUND_NUMBERS[at] if at < len(ROUND_NUMBERS) else None

    rows = enough(equal=False)
    toward = verdict(rows, equal=False) if rows else None
    may_be_equal = toward != "pass" and gap_of(rates, tails).lower == 0
    scarcest = groups[np.min([rate.rows for rate in rates], axis=0).argmin()]
    return {
        "rows": rows,
        "kind": kind,
        "toward": toward,
        "rows_if_equal": enough(equal=True) if may_be_equal else None,
        "scarcest": grouping.groups[scarcest],
    }


def deciding_need(needs: list[dict[str, Any]]) -> dict[str, Any]:
    """The need that settles the whole audit: one column can fail it, but all must pass."""
    failing = [need for need in needs if need["toward"] == "fail"]
    if failing:
        return min(failing, key=lambda need: need["rows"])
    return max(needs, key=lambda need: need["rows"] or np.inf)
